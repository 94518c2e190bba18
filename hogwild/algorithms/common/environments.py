"""A worker's batch of Gymnasium environments, which behaves the same in every autoreset mode."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array
from torch import Tensor, nn

from hogwild.algorithms.common.episode_log import EpisodeLog
from hogwild.algorithms.common.finite import Arrays, Cleaner
from hogwild.algorithms.common.infos import InfoNumbers
from hogwild.algorithms.common.wrapper_state import WrapperState
from hogwild.engine.protocols import Group, Learner, WorkerContext
from hogwild.metrics.telemetry import Telemetry
from hogwild.networks.spaces import ObservationReader
from hogwild_envs.errors import InputError

FAULT_WINDOW = 2000  # steps; the run stops if most of so many are not finite
LIFE_LOST = "life_lost"  # in a step's info: its episode has ended, but the game goes on


class EnvStep(NamedTuple):
    """One step of each environment. The arrays may be overwritten by the next step."""

    observation: Arrays  # the next to act on: after an episode's end, the first of another
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray  # never together with `terminated`, which wins
    valid: np.ndarray  # false for a step that only reset its environment, or was not finite
    final_observation: Arrays | None  # of the truncated rows, in order


class StepCount(NamedTuple):
    """The `Experience` of a source whose steps reach the learner another way, such as through a replay."""

    env_steps: int


class FrontEnd(Protocol):
    """The part of a task's own model that runs with the environments, and feeds a smaller policy."""

    def groups(self) -> dict[str, Group]:
        """Whatever it learns for itself."""
        ...

    def losses(self) -> Mapping[str, Callable[[Any], Tensor]]:
        """Extra terms of the policy's loss, each from a `LossBatch`."""
        ...

    def policy(self, model: Any) -> nn.Module: ...

    def wrap(
        self, envs: "EnvFactory", learner: Learner, model: Any, context: WorkerContext
    ) -> tuple["EnvFactory", Learner]:
        """Environments that add the policy's observations, and a learner around the policy's."""
        ...


@dataclass(frozen=True)
class EnvFactory:
    """How a task makes a worker's environments."""

    make: Callable[[int, WorkerContext], VectorEnv]
    # In its place, if that gives a native batch and each episode has to be seeded.
    make_singles: Callable[[int, WorkerContext], VectorEnv] | None = None
    finite: bool = False  # they are known never to give NaN or infinity, so nothing need check
    infinity: bool = False  # where their space allows it, it is an ordinary reading
    episode_metrics: tuple[str, ...] = ()  # keys of an episode's last info to log
    # Unless this is None, all the other numbers in their infos are logged too, but for these.
    unlogged_infos: tuple[str, ...] | None = None
    caches_scenes: bool = False  # they are navigation environments, whose `cache_stats` are logged
    clip_rewards: bool = False  # learners get them within ±1; returns are logged as they came
    episodic_life: bool = False  # their infos have LIFE_LOST; whole games are logged
    stacked_frames: int = 1  # the observation's first axis holds so many, oldest first; the first repeats
    initial_states: int | None = None  # each episode is seeded with its number modulo this
    has_expert: bool = False  # their `expert_actions` can say what to do with this body
    # Takes the `Environments`, the actor and the rollout buffer, and returns `FusedSteps` or None.
    fused_rollout_for: Callable[..., Any] | None = None
    front_end: FrontEnd | None = None  # for A3C and PPO


class Environments:
    """Steps a vector environment, and gives its observations as named arrays.

    To have returns and lengths logged, the caller passes the steps that it has stored to `episodes`.
    """

    def __init__(self, factory: EnvFactory, count: int, context: WorkerContext) -> None:
        make = factory.make_singles if factory.initial_states else None
        self.batch = envs = (make or factory.make)(count, context)
        self._context, self._telemetry = context, context.telemetry
        self._mode = AutoresetMode(envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._factory = factory
        self._infos = None if factory.unlogged_infos is None else InfoNumbers(count, factory.unlogged_infos)
        self._wrappers = WrapperState(envs)
        self._wrappers.restore(context.wrapper_state)
        self._telemetry.before_report(self._record)
        self._all_valid, self._resetting = np.ones(count, bool), np.zeros(count, bool)
        self._reset_steps = 0
        self.episodes = EpisodeLog(
            count,
            factory.episode_metrics,
            context,
            clipped=factory.clip_rewards,
            reset_steps=self._mode is AutoresetMode.NEXT_STEP,
        )
        self._cache_totals = {"hits": 0.0, "loads": 0.0}
        if factory.caches_scenes:
            self._telemetry.before_report(self._record_cache)
        self.clip_rewards, self.fused_rollout_for = factory.clip_rewards, factory.fused_rollout_for
        self.count, self._initial_states = count, factory.initial_states
        self._episode_numbers = context.index * count + np.arange(count)
        if self._initial_states and self._mode is not AutoresetMode.DISABLED:
            raise InputError(
                "--sac.num-initial-states seeds each episode, which an environment that is itself a batch "
                "does not allow; leave it out."
            )

    def reset(self) -> Arrays:
        seed = int(self._context.seeds.spawn(1)[0].generate_state(1)[0]) >> 1
        raw, _ = self.batch.reset(seed=self._episode_seeds() or seed)
        space = self.batch.single_observation_space  # only now is it known whether that has a mask
        cleaner = Cleaner(space if self._factory.infinity else None)
        self._guard = None if self._factory.finite else _FiniteGuard(self.count, self._telemetry, cleaner)
        self._read = ObservationReader(space)
        observation = self._read(raw)
        return self._counted(self._guard.first(observation) if self._guard else observation)

    def step(self, actions: np.ndarray) -> EnvStep:
        raw, reward, terminated, truncated, info = self.batch.step(actions)
        self._context.heartbeat()
        terminated, valid = np.asarray(terminated, bool), self._all_valid
        ended = terminated | np.asarray(truncated, bool)
        truncated = ended ^ terminated
        observation = self._read(raw)
        final = self._final_observation(observation, truncated, info) if np.count_nonzero(truncated) else None
        self._note(info, ended)
        if self._mode is AutoresetMode.DISABLED and ended.any():
            reward, terminated = np.array(reward), terminated.copy()  # a reset may clear them in place
            self._episode_numbers += ended
            options = {"reset_mask": ended.copy()}
            observation = self._read(self.batch.reset(seed=self._episode_seeds(), options=options)[0])
        elif self._mode is AutoresetMode.NEXT_STEP:
            # The step that resets ignores its action. Marked as an end, it also clears the policy's memory.
            valid, terminated = ~self._resetting, terminated | self._resetting
            self._reset_steps += int(np.count_nonzero(self._resetting))
            reward, self._resetting = np.where(valid, reward, 0), ended  # a wrapper may have paid for it
        transition = EnvStep(observation, reward, terminated, truncated, valid, final)
        if self._guard:
            transition = self._guard.check(transition)
        self._counted(transition.observation)
        return transition

    def take_reset_steps(self) -> int:
        """How many steps since the last call only reset their environment. They are no part of --steps."""
        count, self._reset_steps = self._reset_steps, 0
        return count

    def _counted(self, observation: Arrays) -> Arrays:
        """Add it to the statistics that all workers share."""
        self._context.statistics.add_observations(
            observation, ~self._guard.spoiled if self._guard else self._all_valid
        )
        return observation

    def _note(self, info: dict[str, Any], ended: np.ndarray) -> None:
        if self._infos:
            self._infos.add(info, ~self._resetting)
        if self._factory.episodic_life:
            lost = np.broadcast_to(info.get(LIFE_LOST, 0), self.count) == 1  # a wrapper may drop it
            self.episodes.add_lost_lives(lost)
            ended = ended & ~lost
        if np.count_nonzero(ended):
            self.episodes.add_scores(info.get("final_info", info), ended)
            if self._infos:
                self.episodes.add_infos(map(self._infos.end_episode, ended.nonzero()[0].tolist()))

    def _record(self) -> None:
        self._telemetry.save_wrapper_state(self._wrappers.read())
        for name, (total, count) in self._infos.drain().items() if self._infos else ():
            self._telemetry.mean(f"info/{name}", total / count, weight=count)

    def _episode_seeds(self) -> Any:
        return (self._episode_numbers % self._initial_states).tolist() if self._initial_states else None

    def _record_cache(self) -> None:
        navigation: Any = self.batch.unwrapped
        latest = navigation.cache_stats()
        for name, before in self._cache_totals.items():
            self._telemetry.count(f"cache/{name}", latest[name] - before)
            self._cache_totals[name] = latest[name]
        self._telemetry.level("cache/bytes", latest["bytes"])

    def close(self) -> None:
        self.batch.close()

    def _final_observation(self, observation: Arrays, truncated: np.ndarray, info: dict[str, Any]) -> Arrays:
        if self._mode is not AutoresetMode.SAME_STEP:
            return {name: array[truncated] for name, array in observation.items()}
        finals = info["final_obs"]
        if not (isinstance(finals, np.ndarray) and finals.dtype == object):  # already batched
            return {name: array[truncated] for name, array in self._read(finals).items()}
        space, rows = self.batch.single_observation_space, list(finals[truncated])
        batch: Any = create_empty_array(space, len(rows))
        return self._read(concatenate(space, rows, batch))


class _FiniteGuard:
    """Zeroes what is not finite, and marks each step that it touches as not to be learned from."""

    def __init__(self, count: int, telemetry: Telemetry, cleaner: Cleaner) -> None:
        self._telemetry, self._cleaners = telemetry, {"observations": cleaner, "rewards": Cleaner()}
        self.spoiled = np.zeros(count, bool)  # rows whose current observation was not finite
        self._steps, self._faults = 0, 0
        self._causes: set[str] = set()

    def first(self, observation: Arrays) -> Arrays:
        observation, self.spoiled = self._clean(observation, "observations")
        return observation

    def check(self, step: EnvStep) -> EnvStep:
        observation, spoiled = self._clean(step.observation, "observations")
        rewards, bad_reward = self._clean({"reward": np.asarray(step.reward, np.float32)}, "rewards")
        faulty = self.spoiled | bad_reward | (spoiled & ~step.terminated & ~step.truncated)
        final = step.final_observation
        if final:
            final, bad_final = self._clean(final, "observations")
            faulty[step.truncated] |= bad_final
        self.spoiled = spoiled
        self._stop_if_mostly_faulty(faulty)
        return step._replace(
            observation=observation,
            reward=rewards["reward"],
            valid=step.valid & ~faulty,
            final_observation=final,
        )

    def _clean(self, arrays: Arrays, kind: str) -> tuple[Arrays, np.ndarray]:
        bad = np.zeros(len(next(iter(arrays.values()))), bool)
        arrays, faults = self._cleaners[kind](arrays)
        for name, rows in faults.items():
            bad |= rows
            self._causes.add(kind if kind == f"{name}s" else f"{kind} ({name})")
        if count := np.count_nonzero(bad):
            self._telemetry.count(f"non_finite/{kind}", int(count))
        return arrays, bad

    def _stop_if_mostly_faulty(self, faulty: np.ndarray) -> None:
        self._steps += len(faulty)
        self._faults += int(np.count_nonzero(faulty))
        if self._faults > FAULT_WINDOW / 2 and self._faults > self._steps / 2:
            raise FloatingPointError(
                f"the environment's {' and '.join(sorted(self._causes))} were NaN or infinite in "
                f"{self._faults} of the last {self._steps} steps. None of it was learned from; mend "
                "the environment, or add --env.infinity if your model can read that."
            )
        if self._steps >= FAULT_WINDOW:
            self._steps, self._faults, self._causes = 0, 0, set()
