"""PointNav: walk to a point given relative to the agent, and stop there."""

import functools

from hogwild_envs.sim.mapping import Occupancy
from hogwild_envs.sim.planning.obstacle_map import as_occupancy
from hogwild_envs.tasks.core.environments import NavigationEnv, NavigationVectorEnv
from hogwild_envs.tasks.core.fixed import FixedEpisodes, draw_episodes
from hogwild_envs.tasks.pointnav.baselines import BASELINES
from hogwild_envs.tasks.pointnav.rules import PointNavRules

__all__ = [
    "BASELINES",
    "PointNavEnv",
    "PointNavEpisodes",
    "PointNavRules",
    "PointNavVectorEnv",
    "sample_episodes",
]


class PointNavVectorEnv(NavigationVectorEnv):
    rules = PointNavRules


class PointNavEnv(NavigationEnv):
    vector = PointNavVectorEnv


class PointNavEpisodes(FixedEpisodes):
    rules = PointNavRules
    task: PointNavRules

    def own_map(self, row: int) -> Occupancy | None:
        return as_occupancy(self.task.own_map.planner.routes.maps, row) if self.task.own_map else None


sample_episodes = functools.partial(draw_episodes, PointNavRules)
