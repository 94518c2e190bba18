"""What scripted policies have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Protocol

import numpy as np

from hogwild_envs.tasks.core.fixed import FixedEpisodes

Actions = np.ndarray  # [B] moves, or [B, 2] velocity commands


class Baseline(Protocol):
    noise_size: int

    def initial_state(self, batch: int) -> np.ndarray: ...

    def act(
        self, observation: Mapping[str, np.ndarray], state: np.ndarray, noise: np.ndarray
    ) -> tuple[Actions, np.ndarray]:
        """`noise` is [B, noise_size] uniform draws from [0, 1)."""


class ScriptedPolicy(ABC):
    """A policy for one batch of episodes. `initial_state` begins each play of them."""

    noise_size = 0

    def __init__(self, episodes: FixedEpisodes) -> None:
        self.episodes = episodes

    def initial_state(self, batch: int) -> np.ndarray:
        return np.zeros((batch, 0), np.float32)

    def act(
        self, observation: Mapping[str, np.ndarray], state: np.ndarray, noise: np.ndarray
    ) -> tuple[Actions, np.ndarray]:
        return self.choose(noise), state

    @abstractmethod
    def choose(self, noise: np.ndarray) -> Actions:
        """`noise` is [B, noise_size] uniform draws from [0, 1)."""


class RandomActions(ScriptedPolicy):
    """Any of the task's actions with equal chance, stop included: nothing tells it when it has arrived."""

    noise_size = 1

    def choose(self, noise: np.ndarray) -> Actions:
        return (noise[:, 0].astype(np.float64) * len(self.episodes.task.moves)).astype(np.int64)
