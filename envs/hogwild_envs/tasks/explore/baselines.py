"""Scripted explorers to compare with."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hogwild_envs.tasks.core.baselines import Actions, RandomActions
from hogwild_envs.tasks.explore.evaluation import ExploreEpisodes
from hogwild_envs.tasks.explore.frontier import Frontier
from hogwild_envs.tasks.explore.oracle import Oracle
from hogwild_envs.tasks.explore.scripted import GO_FORWARD, TURN_LEFT, Explorer


class Forward(Explorer):
    def choose(self, noise: np.ndarray) -> Actions:
        return np.full(len(noise), GO_FORWARD)


class ForwardPlus(Explorer):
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
