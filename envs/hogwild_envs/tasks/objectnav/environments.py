"""ObjectNav as Gymnasium environments and as fixed episodes, with its baselines."""

import functools
from collections.abc import Callable

from hogwild_envs.scenes.scene import Floats
from hogwild_envs.tasks.core.baselines import Oracle, RandomActions, ScriptedPolicy
from hogwild_envs.tasks.core.environments import NavigationEnv, NavigationVectorEnv
from hogwild_envs.tasks.core.fixed import FixedEpisodes, draw_episodes
from hogwild_envs.tasks.objectnav.rules import ObjectNavListingRules, ObjectNavRules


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
BASELINES: dict[str, Callable[[FixedEpisodes], ScriptedPolicy]] = {"random": RandomActions, "oracle": Oracle}
