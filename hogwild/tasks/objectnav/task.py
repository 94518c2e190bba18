"""ObjectNav on the built-in simulator."""

from hogwild.networks.features import Features
from hogwild.networks.navigation_features import build_navigation_features
from hogwild.networks.spaces import Spaces
from hogwild.tasks.navigation.task import NavigationTask
from hogwild.tasks.task import Baselines
from hogwild_envs.categories import category_id
from hogwild_envs.tasks.objectnav.config import ObjectNavConfig
from hogwild_envs.tasks.objectnav.environments import BASELINES, ObjectNavEpisodes, ObjectNavVectorEnv


class ObjectNav(NavigationTask):
    training_class = ObjectNavVectorEnv
    episodes_class = ObjectNavEpisodes
    own_section = ObjectNavConfig
    seeks_objects = True

    def features(self, spaces: Spaces) -> Features:
        goals = tuple(category_id(name) for name in self._settings.categories)
        return build_navigation_features(
            spaces, self._network, self.embodiment.encodings, goal_categories=goals
        )

    def baselines(self) -> Baselines:
        return BASELINES
