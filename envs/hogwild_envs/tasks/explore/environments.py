"""Exploration as Gymnasium environments, and as a fixed list of episodes for scoring."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from gymnasium.vector import VectorEnv
from numpy.typing import ArrayLike, NDArray

from hogwild_envs.errors import InputError
from hogwild_envs.scenes.scene import Floats
from hogwild_envs.sim.bundle import Flags
from hogwild_envs.sim.mapping import Occupancy
from hogwild_envs.sim.sensors import Observation
from hogwild_envs.tasks.core.environments import NavigationEnv, NavigationVectorEnv
from hogwild_envs.tasks.core.fixed import FixedEpisodes
from hogwild_envs.tasks.explore.coverage import REWARD_TERMS, CoverageTracker
from hogwild_envs.tasks.explore.rules import METRICS, ExploreRules, ScoredExploreRules

CURVE_POINTS = 20


class ExploreVectorEnv(NavigationVectorEnv):
    rules: ClassVar[type[ExploreRules]] = ScoredExploreRules
    task: ExploreRules


class ExploreEnv(NavigationEnv):
    vector = ExploreVectorEnv


class ExploreTrainingEnv(ExploreVectorEnv):
    """Cuts the first episodes to different lengths, or all agents would run out of new floor at once."""

    rules = ExploreRules
    _is_staggered = False

    def _restart(self, rows: Flags) -> None:
        super()._restart(rows)
        if not self._is_staggered:
            self.task.batch.agents["steps"] = np.arange(len(rows)) * self.config.max_steps // len(rows)
            self._is_staggered = True


def exploration_rewards(envs: VectorEnv) -> Mapping[str, np.ndarray]:
    """An array for each of REWARD_TERMS, which every step of `envs` overwrites. Ask before any reset."""
    inner = envs.unwrapped
    if isinstance(inner, ExploreVectorEnv):
        return inner.task.coverage.terms
    if not isinstance(inner, NavigationVectorEnv):
        raise InputError(
            f"The rewards {', '.join(REWARD_TERMS)} need an agent in a building, and {type(inner).__name__} "
            "has none. Use a navigation task, or the reward curiosity."
        )
    tracker = CoverageTracker(inner.task)
    inner.observers.append(tracker)
    return tracker.terms


class _MetricCurves:
    """Metrics at the start and at evenly spaced steps, as results called `area_m2@25` and so on."""

    def __init__(self, max_steps: int, scores: Floats) -> None:
        """`scores` are [METRICS, episodes], here and after each step."""
        self._due = set(np.linspace(0, max_steps, CURVE_POINTS + 1).round().astype(int).tolist())
        self._steps, self._points = 0, {0: scores.copy()}

    def stepped(self, scores: Floats) -> None:
        self._steps += 1
        if self._steps in self._due:
            self._points[self._steps] = scores.copy()

    def of(self, row: int) -> dict[str, float]:
        return {
            f"{name}@{step}": float(scores[metric, row])
            for metric, name in enumerate(METRICS)
            for step, scores in self._points.items()
        }


class ExploreEpisodes(FixedEpisodes):
    """Every agent keeps a map, shown to it or not, for the frontier baseline and for pictures."""

    rules = ScoredExploreRules
    task: ScoredExploreRules

    def reset(self) -> Observation:
        self.task.keeps_map = True
        observation = super().reset()
        self._curves = _MetricCurves(self.config.max_steps, self.batch.scores)
        return observation

    def step(self, actions: ArrayLike) -> tuple[Observation, NDArray[np.bool_]]:
        result = super().step(actions)
        self._curves.stepped(self.batch.scores)
        return result

    def results(self) -> list[dict[str, Any]]:
        rows = super().results()
        return [row if "invalid" in row else row | self._curves.of(k) for k, row in enumerate(rows)]

    def verdict(self, row: int) -> tuple[str, bool]:
        area_m2, coverage, *_ = self.batch.scores[:, row]
        return f"{area_m2:.0f} sq m seen: {coverage:.0%}", True

    def own_map(self, row: int) -> Occupancy:
        return self.task.mapper.occupancy(row)

    def own_poses(self) -> Floats:
        """[B, 3] by odometry: x ahead of the start, y to its left, and the heading."""
        return self.task.own_poses.copy()

    def collided(self) -> NDArray[np.bool_]:
        return self.batch.agents["collided"] != 0
