"""ObjectNav: find any object of a named category, and stop where it can be seen from nearby."""

import functools
from collections.abc import Callable

from hogwild_envs.scenes.scene import Floats
from hogwild_envs.tasks.core.baselines import Baseline, Oracle, RandomActions
from hogwild_envs.tasks.core.environments import NavigationEnv, NavigationVectorEnv
from hogwild_envs.tasks.core.fixed import FixedEpisodes, draw_episodes
from hogwild_envs.tasks.objectnav.rules import ObjectNavListingRules, ObjectNavRules

__all__ = [
    "BASELINES",
    "ObjectNavEnv",
    "ObjectNavEpisodes",
    "ObjectNavRules",
    "ObjectNavVectorEnv",
    "sample_episodes",
]


class ObjectNavVectorEnv(NavigationVectorEnv):
    rules = ObjectNavRules


class ObjectNavEnv(NavigationEnv):
    vector = ObjectNavVectorEnv


class ObjectNavEpisodes(FixedEpisodes):
    rules = ObjectNavRules
    task: ObjectNavRules

    def caption(self, row: int) -> str:
        return f"Find: {self.episodes[row].object_category.replace('_', ' ')}"

    def goal_outlines(self, row: int) -> list[Floats]:
        instances = None if row in self._invalid else self.task.instances(row)
        return [thing.footprint() for thing in instances.objects.values()] if instances else []


sample_episodes = functools.partial(draw_episodes, ObjectNavListingRules)
BASELINES: dict[str, Callable[[FixedEpisodes], Baseline]] = {"random": RandomActions, "oracle": Oracle}
