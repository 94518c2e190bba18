"""Scripted explorers to compare with."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hogwild_envs.tasks.explore.evaluation import ExploreEpisodes
from hogwild_envs.tasks.explore.frontier import Frontier
from hogwild_envs.tasks.explore.oracle import Oracle
from hogwild_envs.tasks.explore.scripted import GO_FORWARD, TURN_LEFT, Actions, Scripted


class RandomActions(Scripted):
    noise_size = 1

    def choose(self, noise: np.ndarray) -> Actions:
        return (noise[:, 0].astype(np.float64) * len(self.episodes.action_names)).astype(np.int64)


class Forward(Scripted):
    def choose(self, noise: np.ndarray) -> Actions:
        return np.full(len(noise), GO_FORWARD)


class ForwardPlus(Scripted):
    """Turns left after a collision."""

    def choose(self, noise: np.ndarray) -> Actions:
        return np.where(self.episodes.collided(), TURN_LEFT, GO_FORWARD)


BASELINES: Mapping[str, Callable[[ExploreEpisodes], Any]] = {
    "random": RandomActions,
    "forward": Forward,
    "forward-plus": ForwardPlus,
    "frontier": Frontier,
    "oracle": Oracle,
}
