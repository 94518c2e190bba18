"""Scripted policies to compare with."""

from collections.abc import Callable, Mapping

import numpy as np

from hogwild_envs.tasks.core.baselines import Actions, Baseline
from hogwild_envs.tasks.core.fixed import FixedEpisodes
from hogwild_envs.tasks.core.oracle import Oracle


class RandomActions:
    """Any action with equal chance, stop included, as nothing tells it when it has arrived."""

    noise_size = 1

    def __init__(self, episodes: FixedEpisodes) -> None:
        self._actions = len(episodes.game.moves)

    def initial_state(self, batch: int) -> np.ndarray:
        return np.zeros((batch, 0), np.float32)

    def act(
        self, observation: Mapping[str, np.ndarray], state: np.ndarray, noise: np.ndarray
    ) -> tuple[Actions, np.ndarray]:
        return (noise[:, 0].astype(np.float64) * self._actions).astype(np.int64), state


BASELINES: dict[str, Callable[[FixedEpisodes], Baseline]] = {"random": RandomActions, "oracle": Oracle}
