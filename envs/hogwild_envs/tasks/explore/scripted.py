"""What the scripted explorers share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from hogwild_envs.tasks.explore.evaluation import ExploreEpisodes

GO_FORWARD, TURN_LEFT, TURN_RIGHT = range(3)
Actions = NDArray[np.int64]


class Scripted(ABC):
    """A policy for one batch of episodes. `initial_state` begins each play of them."""

    noise_size = 0

    def __init__(self, episodes: ExploreEpisodes) -> None:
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
