"""A Gymnasium task's evaluation episodes, each of which is known by its seed."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from hogwild.algorithms.common.finite import Cleaner
from hogwild.algorithms.common.infos import InfoNumbers
from hogwild.algorithms.common.wrapper_state import State, WrapperState
from hogwild.engine.protocols import Observation
from hogwild.networks.distributions import distribution_for
from hogwild.networks.masks import random_legal
from hogwild.networks.spaces import ObservationReader, Spaces
from hogwild.tasks.gymnasium.source import EnvSource
from hogwild.tasks.task import NON_FINITE_REWARD, Row, info_columns

MAX_EPISODES = 10**6
EVAL_SEEDS = 2**31  # training environments take theirs from below this
GOLDEN_RATIO = 0x9E3779B97F4A7C15  # its fraction, in 64 bits


def first_episode_seed(seed: int) -> int:
    """Episodes count on from it. Golden steps keep any seeds' episodes apart, within 32 bits."""
    return EVAL_SEEDS + (seed * GOLDEN_RATIO % 2**64) * (EVAL_SEEDS - MAX_EPISODES) // 2**64


@dataclass(frozen=True)
class GymnasiumEpisodes:
    source: EnvSource
    batches: list[range]
    seed: int
    max_steps: int
    infinity: bool = False
    stays_open: bool = False  # one instance plays them all in turn, as a simulator may be slow to start
    idle: list[VectorEnv] = field(default_factory=list, init=False)  # that instance, between episodes

    def open(self, indices: range, heartbeat: Callable[[], None]) -> "FirstEpisodes":
        return FirstEpisodes(self, indices, heartbeat)


class FirstEpisodes:
    """The first episode of each of several environments."""

    def __init__(self, episodes: GymnasiumEpisodes, indices: range, heartbeat: Callable[[], None]) -> None:
        self._episodes, self._indices, self._heartbeat = episodes, indices, heartbeat
        self.wrapper_state: State = {}

    def __len__(self) -> int:
        return len(self._indices)

    def reset(self) -> Observation:
        episodes = self._episodes
        self.envs = (
            episodes.idle.pop() if episodes.idle else episodes.source.batch(len(self), self._heartbeat)
        )
        WrapperState(self.envs).restore(self.wrapper_state)
        self._returns, self._steps = np.zeros(len(self)), np.zeros(len(self), int)
        self._done, self._cut = np.zeros(len(self), bool), np.zeros(len(self), bool)
        self._infos = InfoNumbers(len(self))
        observation, _ = self.envs.reset(seed=first_episode_seed(episodes.seed) + self._indices.start)
        space = self.envs.single_observation_space
        self.spaces = Spaces.of(space, self.envs.single_action_space, masks=episodes.source.masks)
        self._read, self._clean = ObservationReader(space), Cleaner(space if episodes.infinity else None)
        return self._finite(observation)

    def step(self, actions: np.ndarray) -> tuple[Observation, np.ndarray]:
        observation, reward, terminated, truncated, info = self.envs.step(actions)
        with np.errstate(over="ignore"):  # finite as training sees it, in 32 bits
            self._returns += np.where(
                self._done, 0, np.where(np.isfinite(np.float32(reward)), reward, np.nan)
            )
        self._steps += ~self._done
        self._infos.add(info, ~self._done)
        ended = np.logical_or(terminated, truncated)
        at_limit = self._steps >= self._episodes.max_steps
        self._cut |= at_limit & ~(ended | self._done | bool(self._episodes.source.step_limit))
        self._done |= ended | at_limit
        mode = AutoresetMode(self.envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        if mode is AutoresetMode.DISABLED and ended.any():
            observation, _ = self.envs.reset(options={"reset_mask": ended})
        return self._finite(observation), self._done

    def results(self) -> list[Row]:
        if self._episodes.stays_open and self._indices != self._episodes.batches[-1]:
            self._episodes.idle.append(self.envs)
        else:
            self.envs.close()
        return [{"episode_id": str(index), **self._outcome(row)} for row, index in enumerate(self._indices)]

    def _outcome(self, row: int) -> Row:
        total, steps = float(self._returns[row]), int(self._steps[row])
        if math.isnan(total):
            return {"return": None, "steps": steps, "invalid": NON_FINITE_REWARD}
        cut = {"cut": True} if self._cut[row] else {}
        return {"return": total, "steps": steps, **cut, **info_columns(self._infos.end_episode(row))}

    def _finite(self, observation: Any) -> Observation:
        return self._clean(self._read(observation))[0]


class RandomPolicy:
    """Uniform over the legal actions, or a unit Gaussian, clipped to the bounds, over continuous ones."""

    def __init__(self, batch: FirstEpisodes) -> None:
        self._distribution, self._mask = distribution_for(batch.spaces.action), batch.spaces.mask
        self.noise_size = self._distribution.noise_size

    def initial_state(self, batch: int) -> np.ndarray:
        return np.zeros((batch, 0))

    def act(
        self, observation: Observation, state: np.ndarray, noise: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        choices = random_legal(self._distribution, observation, self._mask, noise)
        return self._distribution.to_action(choices), state
