"""What the algorithms with a replay share: workers that act, store, and then learn from anyone's steps."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from gymnasium.spaces import Box
from torch import nn

from hogwild.algorithms.common.config import ReplayConfig
from hogwild.algorithms.common.context import BuildContext, ModelMaker
from hogwild.algorithms.common.environments import Arrays, EnvFactory, Environments
from hogwild.algorithms.common.replay.buffer import Moments, Replay, Sample, ShardWriter
from hogwild.algorithms.common.replay.layout import Contents, Layout
from hogwild.engine.protocols import Algorithm, ModelWithPolicy, Observation, Policy, WorkerContext
from hogwild.fused.autograd import fuse
from hogwild.networks.actor_critic import ModelPolicy
from hogwild.networks.blocks import MLP
from hogwild.networks.distributions import Distribution, distribution_for
from hogwild.networks.spaces import Spaces
from hogwild.processes.shared_memory import Shape

log = logging.getLogger("hogwild")

CAPACITY = 1_000_000
UNEVEN_SHARDS = 2  # one worker may take this many times its share of a run's steps


class Student(Protocol):
    """An algorithm's part of one worker."""

    def choose(self, observation: Observation, seeding: bool) -> tuple[np.ndarray | None, Arrays]:
        """[B, parts] choices, or None for random ones, and the extra columns to store with them."""
        ...

    def update(self) -> Iterator[str]:
        """Learn from one batch, as `Learner.learn` does."""
        ...


class Batches:
    """A worker's draws from the replay, traced."""

    def __init__(self, settings: ReplayConfig, context: WorkerContext) -> None:
        self.replay: Replay = context.replay
        self._settings, self._context = settings, context
        self._random = np.random.default_rng(context.seeds.spawn(1)[0])

    def draw(self, steps: int, *, observe: Sequence[int] | None = None, count: int | None = None) -> Sample:
        first = self._settings.priority_beta
        beta = first + (1 - first) * min(1.0, self._context.progress())
        with self._context.telemetry.stage("replay sampling"):
            return self.replay.sample(
                count or self._settings.batch_size, steps, self._random, beta=beta, observe=observe
            )

    def set_priorities(self, sample: Sample, errors: np.ndarray) -> None:
        with self._context.telemetry.stage("priority update"):
            self.replay.set_priorities(sample, errors)


@dataclass(frozen=True, kw_only=True)
class OffPolicy(Algorithm):
    """An `Algorithm`, once a subclass has given it groups and a student."""

    replay: ReplayConfig
    spaces: Spaces
    make_model: Callable[[], nn.Module]
    envs: EnvFactory
    envs_per_worker: int
    fused: bool = False

    @classmethod
    def of(cls, context: BuildContext, make_model: ModelMaker, **fields: Any) -> Self:
        replay, steps = context.get(ReplayConfig), context.steps
        if steps and steps <= replay.seed_steps:
            log.warning(
                "Nothing will be learned: all %s steps are random, as --replay.seed-steps is %s",
                *(f"{count:,}" for count in (steps, replay.seed_steps)),
            )
        return cls(
            replay=replay.changed(
                capacity=replay.capacity or min(CAPACITY, UNEVEN_SHARDS * (steps or CAPACITY))
            ),
            spaces=context.spaces,
            make_model=make_model,
            envs=context.training_envs(),
            envs_per_worker=context.envs_per_worker,
            fused=context.fused,
            **fields,
        )

    def extra_columns(self) -> Mapping[str, Shape]:
        """What `Student.choose` stores with each step."""
        return {}

    def build_moments(self, model: nn.Module, workers: int) -> Moments | None:
        return None

    def build_student(self, model: nn.Module, batches: Batches, context: WorkerContext) -> Student:
        raise NotImplementedError

    def build_model(self) -> nn.Module:
        return self.make_model()

    def build_policy(self, model: nn.Module, *, greedy: bool) -> Policy:
        if isinstance(model, ModelWithPolicy):
            return model.own_policy(greedy=greedy)
        return ModelPolicy(model, distribution_for(self.spaces.action), greedy=greedy)

    def fuses(self, model: nn.Module) -> bool:
        return self.fused and any(isinstance(module, MLP) for module in model.modules())

    def build_replay(self, model: nn.Module, workers: int) -> Replay:
        settings = self.replay
        layout = Layout.holding(
            settings.capacity or CAPACITY,
            Contents.of(self.spaces, stacked_frames=self.envs.stacked_frames, extras=self.extra_columns()),
            shards=workers,
            envs_per_shard=self.envs_per_worker,
            priority_exponent=settings.priority_exponent if settings.prioritised else 0.0,
        )
        layout.check_budget(settings.memory_mb)
        return Replay(layout, moments=self.build_moments(model, workers))

    def build_worker(self, model: nn.Module, context: WorkerContext) -> tuple["Gatherer", "Pacer"]:
        if self.fuses(model):
            fuse(model, np.random.default_rng(context.seeds.spawn(1)[0]))
        student = self.build_student(model, Batches(self.replay, context), context)
        return Gatherer(self, student, context), Pacer(self.replay, student, context)


class Gathered(NamedTuple):
    env_steps: int


class Gatherer:
    """The `Source`: one step of each of the worker's environments, into its shard."""

    def __init__(self, algorithm: OffPolicy, student: Student, context: WorkerContext) -> None:
        self._algorithm, self._student, self._context = algorithm, student, context
        self._distribution: Distribution = distribution_for(algorithm.spaces.action)
        self._random = np.random.default_rng(context.seeds.spawn(1)[0])
        self._environments = Environments(algorithm.envs, algorithm.envs_per_worker, context)
        with context.telemetry.stage("simulation"):
            self._observation = self._environments.reset()
        self._writer = ShardWriter(context.replay, context.shard, self._observation)
        context.telemetry.before_report(self._record_shard)

    def collect(self) -> Gathered:
        stage, seeding = (
            self._context.telemetry.stage,
            self._context.env_steps() < self._algorithm.replay.seed_steps,
        )
        with stage("acting"):
            choices, extras = self._student.choose(self._observation, seeding)
            choices = self._random_choices() if choices is None else choices
        with stage("simulation"):
            step = self._environments.step(self._distribution.to_action(choices))
        with stage("replay write"):
            rewards = np.asarray(step.reward, np.float32)
            self._environments.episodes.add_steps(rewards[None], step.terminated[None], step.truncated[None])
            if self._algorithm.envs.clip_rewards:
                step = step._replace(reward=rewards.clip(-1, 1))
            self._writer.add(choices, step, extras)
        self._observation = step.observation
        return Gathered(self._environments.count)

    def close(self) -> None:
        self._environments.close()

    def _random_choices(self) -> np.ndarray:
        noise = self._random.random((self._environments.count, self._distribution.noise_size))
        if isinstance(self._algorithm.spaces.action, Box):
            return (2 * noise - 1).astype(np.float32)
        return self._distribution.choose(np.zeros((len(noise), self._distribution.size)), noise)

    def _record_shard(self) -> None:
        replay, telemetry = self._context.replay, self._context.telemetry
        held = int(replay.arrays["held"][self._context.shard, 0])
        telemetry.level("replay/steps", held)
        telemetry.level("replay/bytes", held * replay.layout.nbytes / replay.layout.slots)


class Pacer:
    """The `Learner`: each worker pays for its own steps in updates, so the ratio holds for any number."""

    def __init__(self, settings: ReplayConfig, student: Student, context: WorkerContext) -> None:
        self._settings, self._student, self._context = settings, student, context
        self._begun, self._owed = False, 0.0

    def learn(self, gathered: Gathered) -> Iterator[str]:
        self._begun = self._begun or self._is_stocked()
        if self._begun:
            self._owed += gathered.env_steps * self._settings.updates_per_step
            while self._owed >= 1:
                self._owed -= 1
                yield from self._student.update()

    def _is_stocked(self) -> bool:
        """A resumed run may have lost its replay. Time limits and other nodes take some of the seed steps."""
        settings, context = self._settings, self._context
        least = (
            min(settings.seed_steps, settings.capacity or CAPACITY)
            * context.replay.layout.shards
            / context.count
            / 4
        )
        return context.env_steps() >= settings.seed_steps and len(context.replay) > least
