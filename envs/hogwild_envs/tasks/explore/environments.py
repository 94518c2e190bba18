"""Exploration as Gymnasium environments."""

from typing import ClassVar

import numpy as np

from hogwild_envs.sim.bundle import Flags
from hogwild_envs.tasks.core.single import NavigationEnv
from hogwild_envs.tasks.core.vector import NavigationVectorEnv
from hogwild_envs.tasks.explore.rules import ExploreRules
from hogwild_envs.tasks.explore.scored import ScoredExploreRules


class ExploreVectorEnv(NavigationVectorEnv):
    rules: ClassVar[type[ExploreRules]] = ScoredExploreRules
    game: ExploreRules

    def exploration_terms(self) -> dict[str, np.ndarray]:
        return self.game.surveyor.terms


class ExploreEnv(NavigationEnv):
    vector = ExploreVectorEnv


class _StaggeredRules(ExploreRules):
    """Cuts the first episodes to different lengths. In step, all would run out of reward at once."""

    _is_staggered = False

    def begin(self, rows: Flags) -> None:
        super().begin(rows)
        if not self._is_staggered:
            self.batch.agents["steps"] = np.arange(len(rows)) * self.config.max_steps // len(rows)
            self._is_staggered = True


class ExploreTrainingEnv(ExploreVectorEnv):
    rules = _StaggeredRules
