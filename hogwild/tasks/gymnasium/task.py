"""Any registered Gymnasium environment. The parent never builds one, since it might hang or crash."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from hogwild.algorithms.common.environments import EnvFactory
from hogwild.config.run import TrainConfig
from hogwild.engine.protocols import Observation, WorkerContext
from hogwild.imports import import_user_module
from hogwild.networks.distributions import distribution_for
from hogwild.networks.features import Features, features_for
from hogwild.networks.spaces import ObservationReader, Spaces
from hogwild.processes.pool import run_requests
from hogwild.tasks.task import NON_FINITE_REWARD, Baselines, Row, Task, in_batches
from hogwild_envs.errors import InputError, import_extra, suggest

EVAL_BATCH = 10
MAX_EPISODES = 10**6
EVAL_SEEDS = 2**31  # training environments take theirs from below this
GOLDEN_RATIO = 0x9E3779B97F4A7C15  # its fraction, in 64 bits
MUJOCO = "gymnasium.envs.mujoco"


class GymnasiumTask(Task):
    metrics: tuple[str, ...] = ("return", "steps")
    greedy = True
    test_episodes = 100

    def __init__(self, config: TrainConfig) -> None:
        self._id, self._max_steps = config.task, config.eval_max_steps
        self._hang_seconds, self._inline = config.hang_seconds, config.num_processes == 0

    @functools.cached_property
    def _spec(self) -> EnvSpec:
        return self._look_up()

    def _look_up(self) -> EnvSpec:
        """This runs in the parent, which knows the ids that a script or a notebook has registered."""
        module, _, name = self._id.rpartition(":")
        if module:
            import_user_module(module, f"--task {self._id}")
        versions = [
            spec for spec in gymnasium.registry.values() if name in (spec.id, spec.id.rpartition("-v")[0])
        ]
        if not versions:
            hint = suggest(name, ["pointnav", *gymnasium.registry])
            if not hint.startswith("Did"):  # the whole registry is too long to list
                hint = "Use pointnav or a Gymnasium id."
            raise InputError(
                f"There is no task {name!r}. {hint} "
                f"If a module registers it, name that too: --task my_module:{name}."
            )
        spec = max(versions, key=lambda spec: spec.version or 0)
        for field in ("entry_point", "vector_entry_point"):  # a child has another __main__
            if isinstance(entry := getattr(spec, field), str) and entry.startswith("__main__:"):
                spec = replace(spec, **{field: load_env_creator(entry)})  # type: ignore[arg-type]
        if str(spec.entry_point).startswith(MUJOCO):
            for needed in ("mujoco", MUJOCO):
                import_extra(needed, extra="mujoco", needed_for=f"--task {self._id}")
        return spec

    def batch_size(self, active_workers: int) -> int:
        return 4 if active_workers > 4 else 16

    def find_spaces(self) -> Spaces:
        names = [] if self._inline else ["environment check"]
        return run_requests(_probe, [self._spec], names, hang_seconds=self._hang_seconds)[0]

    def features(self, spaces: Spaces) -> Features:
        return features_for(spaces)

    def training_envs(self) -> EnvFactory:
        return EnvFactory(functools.partial(_training_envs, self._spec))

    def episodes(self, scenes: str | None, episodes: int | Path, seed: int) -> "GymnasiumEpisodes":
        if scenes is not None or not isinstance(episodes, int):
            raise InputError(
                f"{self._id} has no scenes or episode files; give --episodes a count, and no --scenes."
            )
        max_steps = self._spec.max_episode_steps or self._max_steps
        return GymnasiumEpisodes(self._spec, in_batches(episodes, EVAL_BATCH), seed, max_steps)

    def baselines(self) -> Baselines:
        return {"random": _RandomPolicy}


class _Watched(gymnasium.Wrapper):
    """Shows progress after each call, and drops infos, which Gymnasium cannot always batch."""

    def __init__(self, spec: EnvSpec, heartbeat: Callable[[], None]) -> None:
        super().__init__(gymnasium.make(spec, disable_env_checker=True))
        self.metadata = dict(self.env.metadata)  # a vector environment writes to its first member's
        self._heartbeat = heartbeat
        heartbeat()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observation, _ = self.env.reset(seed=seed, options=options or None)
        self._heartbeat()
        return observation, {}

    def step(self, action: Any) -> Any:
        *outcome, _ = self.env.step(action)
        self._heartbeat()
        return *outcome, {}


def _vector_env(spec: EnvSpec, count: int, heartbeat: Callable[[], None]) -> VectorEnv:
    if spec.entry_point is None:
        return gymnasium.make_vec(spec, count, vectorization_mode="vector_entry_point")
    # Resetting is left to us: an environment that reuses its array would overwrite a final observation.
    makers = [functools.partial(_Watched, spec, heartbeat)] * count
    return SyncVectorEnv(makers, copy=False, autoreset_mode=AutoresetMode.DISABLED)


def _training_envs(spec: EnvSpec, count: int, context: WorkerContext) -> VectorEnv:
    return _vector_env(spec, count, context.heartbeat)


def _probe(spec: EnvSpec, heartbeat: Callable[[], None]) -> Spaces:
    try:
        envs = _vector_env(spec, 1, heartbeat)
    except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
        raise InputError(f"{spec.id} needs something that is not installed: {error}") from None
    envs.close()
    return Spaces.of(envs.single_observation_space, envs.single_action_space)


@dataclass(frozen=True)
class GymnasiumEpisodes:
    spec: EnvSpec
    batches: list[range]
    seed: int
    max_steps: int

    @property
    def first_seed(self) -> int:
        """Episodes count on from it. Golden steps keep any seeds' episodes apart, within 32 bits."""
        return EVAL_SEEDS + (self.seed * GOLDEN_RATIO % 2**64) * (EVAL_SEEDS - MAX_EPISODES) // 2**64

    def open(self, indices: range, heartbeat: Callable[[], None]) -> "_FirstEpisodes":
        return _FirstEpisodes(self, indices, heartbeat)


class _FirstEpisodes:
    """The first episode of each of several environments."""

    def __init__(self, episodes: GymnasiumEpisodes, indices: range, heartbeat: Callable[[], None]) -> None:
        self._episodes, self._indices, self._heartbeat = episodes, indices, heartbeat

    def __len__(self) -> int:
        return len(self._indices)

    def reset(self) -> Observation:
        self.envs = _vector_env(self._episodes.spec, len(self), self._heartbeat)
        self._read = ObservationReader(self.envs.single_observation_space)
        self._returns, self._steps = np.zeros(len(self)), np.zeros(len(self), int)
        self._done, self._cut = np.zeros(len(self), bool), np.zeros(len(self), bool)
        return self._finite(self.envs.reset(seed=self._episodes.first_seed + self._indices.start)[0])

    def step(self, actions: np.ndarray) -> tuple[Observation, np.ndarray]:
        observation, reward, terminated, truncated, _ = self.envs.step(actions)
        with np.errstate(over="ignore"):  # finite as training sees it, in 32 bits
            self._returns += np.where(
                self._done, 0, np.where(np.isfinite(np.float32(reward)), reward, np.nan)
            )
        self._steps += ~self._done
        ended = np.logical_or(terminated, truncated)
        at_limit = self._steps >= self._episodes.max_steps
        self._cut |= at_limit & ~(ended | self._done | bool(self._episodes.spec.max_episode_steps))
        self._done |= ended | at_limit
        mode = AutoresetMode(self.envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        if mode is AutoresetMode.DISABLED and ended.any():
            observation, _ = self.envs.reset(options={"reset_mask": ended})
        return self._finite(observation), self._done

    def results(self) -> list[Row]:
        self.envs.close()
        return [{"episode_id": str(index), **self._outcome(row)} for row, index in enumerate(self._indices)]

    def _outcome(self, row: int) -> Row:
        total, steps = float(self._returns[row]), int(self._steps[row])
        if math.isnan(total):
            return {"return": None, "steps": steps, "invalid": NON_FINITE_REWARD}
        return {"return": total, "steps": steps, **({"cut": True} if self._cut[row] else {})}

    def _finite(self, observation: Any) -> Observation:
        return {
            name: np.nan_to_num(array, posinf=0, neginf=0) for name, array in self._read(observation).items()
        }


class _RandomPolicy:
    """Uniform over discrete actions, and a unit Gaussian, clipped to the bounds, over continuous ones."""

    def __init__(self, batch: _FirstEpisodes) -> None:
        self._distribution = distribution_for(batch.envs.single_action_space)
        self.noise_size = self._distribution.noise_size

    def initial_state(self, batch: int) -> np.ndarray:
        return np.zeros((batch, 0))

    def act(
        self, observation: Observation, state: np.ndarray, noise: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        choices = self._distribution.choose(np.zeros((len(noise), self._distribution.size)), noise)
        return self._distribution.to_action(choices), state
