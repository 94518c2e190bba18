"""ObjectNav on the built-in simulator."""

from collections.abc import Callable, Mapping
from typing import Any

from hogwild.engine.protocols import Policy
from hogwild.networks.features import Features
from hogwild.networks.navigation_features import build_navigation_features
from hogwild.networks.spaces import Spaces
from hogwild.tasks.navigation.task import NavigationTask
from hogwild_envs.categories import category_id
from hogwild_envs.tasks.objectnav.config import ObjectNavConfig
from hogwild_envs.tasks.objectnav.environments import BASELINES, ObjectNavEpisodes, ObjectNavVectorEnv


class ObjectNav(NavigationTask):
    vector = ObjectNavVectorEnv
    fixed = ObjectNavEpisodes
    own_section = ObjectNavConfig
    seeks_objects = True

    def features(self, spaces: Spaces) -> Features:
        goals = tuple(category_id(name) for name in self._settings.categories)
        return build_navigation_features(
            spaces, self._network, self.embodiment.encodings, goal_categories=goals
        )

    def baselines(self) -> Mapping[str, Callable[[Any], Policy]]:
        return BASELINES
