"""The base of the algorithms with a replay, built in or a user's own.

Each worker takes one step of its environments, stores it in its shard of the shared replay, and then makes
its share of updates from the steps of all the workers.
"""

import inspect
import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from hogwild.algorithms.common.actors import as_tensors
from hogwild.algorithms.common.config import ReplayConfig
from hogwild.algorithms.common.context import BaseAlgorithm, BuildContext, ModelMaker
from hogwild.algorithms.common.environments import Arrays, Environments, StepCount
from hogwild.algorithms.common.replay.buffer import ReplayBatch, ReplayBuffer, ShardWriter
from hogwild.algorithms.common.replay.layout import ReplayLayout, SlotContents
from hogwild.engine.protocols import Observation, WorkerContext
from hogwild.fused.autograd import fuse
from hogwild.networks.blocks import MLP
from hogwild.networks.masks import masked_array, random_legal
from hogwild.processes.shared_memory import ArraySpec
from hogwild_envs.errors import InputError

log = logging.getLogger("hogwild")

DEFAULT_CAPACITY = 1_000_000
UNEVEN_SHARDS = 2  # one worker may take this many times its share of a run's steps


class OffPolicyAlgorithm(BaseAlgorithm):
    """A subclass gives `groups` and `build_learner`, and is itself the `build` of its `AlgorithmSpec`.

    The parent makes it, and each worker gets a copy.
    """

    def __init__(self, context: BuildContext, make_model: ModelMaker) -> None:
        super().__init__(context, make_model)
        self.replay_settings = replay = context.get(ReplayConfig)
        steps = context.steps
        self.capacity = replay.capacity or min(DEFAULT_CAPACITY, UNEVEN_SHARDS * (steps or DEFAULT_CAPACITY))
        if steps and steps <= replay.seed_steps:
            log.warning(
                "Nothing will be learned: all %s steps are random, as --replay.seed-steps is %s",
                *(f"{count:,}" for count in (steps, replay.seed_steps)),
            )
        self.envs = context.training_envs()

    @abstractmethod
    def build_learner(self, model: Any, context: WorkerContext) -> "OffPolicyLearner":
        """Called in each worker, with its own copy of the model."""

    def extra_columns(self) -> Mapping[str, ArraySpec]:
        """What `OffPolicyLearner.choose` stores with each step."""
        return {}

    def fuses(self, model: nn.Module) -> bool:
        return self._context.fused and any(isinstance(module, MLP) for module in model.modules())

    def build_replay(self, model: nn.Module, workers: int) -> ReplayBuffer:
        return ReplayBuffer(self.replay_layout(workers))

    def replay_layout(self, workers: int) -> ReplayLayout:
        settings, frames = self.replay_settings, self.envs.stacked_frames
        layout = ReplayLayout.holding(
            self.capacity,
            SlotContents.of(self.spaces, stacked_frames=frames, extras=self.extra_columns()),
            shards=workers,
            envs_per_shard=self.envs_per_worker,
            priority_exponent=settings.priority_exponent if settings.prioritised else 0.0,
        )
        layout.check_budget(settings.memory_mb)
        return layout

    def build_worker(
        self, model: nn.Module, context: WorkerContext
    ) -> tuple["ReplayCollector", "OffPolicyLearner"]:
        if self.fuses(model):
            fuse(model, np.random.default_rng(context.seeds.spawn(1)[0]))
        learner = self.build_learner(model, context)
        return ReplayCollector(self, learner, context), learner


class Transitions(NamedTuple):
    """A batch for a TD target: `returns + discounts * value(next_observations)`."""

    observations: dict[str, Tensor]  # [B, ...]
    actions: Tensor  # [B, parts]: indices from 0, or numbers with ±1 for the bounds
    returns: Tensor  # [B]: the discounted sum of up to n rewards
    discounts: Tensor  # [B]: 0 where the episode terminated, but not at a time limit
    next_observations: dict[str, Tensor]  # after those rewards
    weights: Tensor  # [B]: importance weights, all 1 unless the replay is prioritised
    windows: ReplayBatch  # what they were made from


class OffPolicyLearner(ABC):
    """An algorithm's part of one worker. A subclass gives `act` and `update`."""

    def __init__(self, algorithm: OffPolicyAlgorithm, model: Any, context: WorkerContext) -> None:
        if not inspect.isgeneratorfunction(self.update):
            raise InputError(
                f"{type(self).__name__}.update never yields. After each backward pass, yield the name of "
                "the group that it trained."
            )
        self.algorithm, self.model, self.context = algorithm, model, context
        self.random, self.stage = np.random.default_rng(context.seeds.spawn(1)[0]), context.telemetry.stage
        self._replay: ReplayBuffer = context.replay
        self._groups = algorithm.groups()
        self._begun, self._updates_due = False, 0.0

    def act(self, observation: dict[str, Tensor]) -> Tensor | np.ndarray:
        """[B] or [B, parts] actions for training, exploration included. No gradient is recorded."""
        raise NotImplementedError(f"{type(self).__name__} needs a method act(self, observation).")

    @abstractmethod
    def update(self) -> Iterator[str]:
        """Learn from one batch. After each backward pass, yield the name of the group that it trained.

        The engine then steps that group's optimizer, moves its target, and pulls newer weights.
        """

    def transitions(self, gamma: float, n_step: int = 1) -> Transitions:
        """Draw a batch of steps, each with the `n_step` rewards that followed it within its episode."""
        windows = self.windows(n_step, observe=(0, n_step))
        with self.stage("n-step buffering"):
            returns, discounts = windows.n_step_returns(gamma)
        with self.stage("device transfer"):
            return Transitions(
                observations=as_tensors(windows.observation(0)),
                actions=torch.from_numpy(windows.actions[0]),
                returns=torch.from_numpy(returns),
                discounts=torch.from_numpy(discounts),
                next_observations=as_tensors(windows.observation(1)),
                weights=torch.from_numpy(windows.weights),
                windows=windows,
            )

    def windows(
        self, steps: int, *, observe: Sequence[int] | None = None, count: int | None = None
    ) -> ReplayBatch:
        """Draw runs of consecutive steps, as `ReplayBuffer.sample` does; by default, a batch of them."""
        settings = self.algorithm.replay_settings
        beta = settings.priority_beta + (1 - settings.priority_beta) * min(1.0, self.progress)
        with self.stage("replay sampling"):
            count = count or settings.batch_size
            windows = self._replay.sample(count, steps, self.random, beta=beta, observe=observe)
            windows.rewards[...] *= self.context.statistics.reward_factor  # the replay keeps them raw
            return windows

    def set_priorities(self, batch: Transitions | ReplayBatch, errors: Tensor | np.ndarray) -> None:
        """Under --replay.prioritised, the size of its [B] error decides how often a step is drawn."""
        with self.stage("priority update"):
            self._replay.set_priorities(
                batch.windows if isinstance(batch, Transitions) else batch,
                errors.detach().numpy() if isinstance(errors, Tensor) else errors,
            )

    def log(self, name: str, value: float | Tensor) -> None:
        """Logged as the mean over the workers and the logging interval."""
        self.context.telemetry.mean(name, value.item() if isinstance(value, Tensor) else value)

    @property
    def env_steps(self) -> int:
        """Of the whole run so far."""
        return self.context.env_steps()

    @property
    def progress(self) -> float:
        """The share of the run's steps or minutes that is spent."""
        return self.context.progress()

    def choose(self, observation: Observation, seeding: bool) -> tuple[np.ndarray | None, Arrays]:
        """[B, parts] choices, or None for random ones, and the extra columns to store with them."""
        if seeding:
            return None, {}
        with torch.no_grad():
            choices = self.act(as_tensors(observation))
        choices = choices.numpy() if isinstance(choices, Tensor) else choices
        return choices.reshape(len(choices), -1), {}

    def learn(self, collected: StepCount) -> Iterator[str]:
        """Each worker makes the updates for its own steps, so their ratio holds for any number of workers."""
        self._begun = self._begun or self._has_enough_steps()
        if self._begun:
            self._updates_due += collected.env_steps * self.algorithm.replay_settings.updates_per_step
            while self._updates_due >= 1:
                self._updates_due -= 1
                for group in self.update():
                    if group not in self._groups:
                        raise InputError(
                            f"{type(self).__name__}.update yielded {group!r:.80}; yield the name of one of "
                            f"the algorithm's groups: {', '.join(self._groups)}."
                        )
                    yield group

    def _has_enough_steps(self) -> bool:
        """A resumed run may have lost its replay. Time limits and other nodes take some of the seed steps."""
        seed_steps = self.algorithm.replay_settings.seed_steps
        least = min(seed_steps, self.algorithm.capacity) * self._replay.layout.shards / self.context.count / 4
        return self.env_steps >= seed_steps and len(self._replay) > least


class ReplayCollector:
    """The `Source`: one step of each of the worker's environments, into its shard."""

    def __init__(
        self, algorithm: OffPolicyAlgorithm, learner: OffPolicyLearner, context: WorkerContext
    ) -> None:
        self._algorithm, self._learner, self._context = algorithm, learner, context
        self._distribution, self._mask = algorithm.distribution, algorithm.spaces.mask
        self._random = np.random.default_rng(context.seeds.spawn(1)[0])
        self._environments = Environments(algorithm.envs, algorithm.envs_per_worker, context)
        with context.telemetry.stage("simulation"):
            self._observation = self._environments.reset()
        self._writer = ShardWriter(context.replay, context.shard, self._observation)
        context.telemetry.before_report(self._record_shard)

    def collect(self) -> StepCount:
        stage = self._context.telemetry.stage
        seeding = self._context.env_steps() < self._algorithm.replay_settings.seed_steps
        with stage("acting"):
            choices, extras = self._learner.choose(self._observation, seeding)
            choices = self._random_choices() if choices is None else self._made_legal(choices)
        with stage("simulation"):
            step = self._environments.step(self._distribution.to_action(choices))
        with stage("replay write"):
            rewards = np.asarray(step.reward, np.float32)
            self._environments.episodes.add_steps(rewards[None], step.terminated[None], step.truncated[None])
            if self._algorithm.envs.clip_rewards:
                step = step._replace(reward=rewards.clip(-1, 1))
            self._context.statistics.add_rewards(rewards[None], step.terminated[None])
            self._writer.add(choices, step, extras)
        self._observation = step.observation
        return StepCount(self._environments.count - self._environments.take_reset_steps())

    def close(self) -> None:
        self._environments.close()

    def _random_choices(self) -> np.ndarray:
        noise = self._random.random((self._environments.count, self._distribution.noise_size))
        if isinstance(self._algorithm.spaces.action, Box):
            return (2 * noise - 1).astype(np.float32)
        return random_legal(self._distribution, self._observation, self._mask, noise)

    def _made_legal(self, choices: np.ndarray) -> np.ndarray:
        """A learner may explore without regard to the mask. Its illegal choices become random legal ones."""
        if self._mask is None:
            return choices
        chosen = self._distribution.encode(torch.as_tensor(choices, dtype=torch.int64)).numpy()
        illegal = (masked_array(chosen, self._observation, self._mask) * chosen < 0).any(1, keepdims=True)
        return np.where(illegal, self._random_choices(), choices)

    def _record_shard(self) -> None:
        replay, telemetry = self._context.replay, self._context.telemetry
        held = int(replay.arrays["held"][self._context.shard, 0])
        telemetry.level("replay/steps", held)
        telemetry.level("replay/bytes", held * replay.layout.nbytes / replay.layout.slots)
