"""ObjectNav on the built-in simulator."""

from collections.abc import Callable, Mapping
from typing import Any

from hogwild.config.run import TrainConfig
from hogwild.config.typed import plain
from hogwild.engine.protocols import Policy
from hogwild.networks.features import Features
from hogwild.networks.navigation_features import navigator_features
from hogwild.networks.spaces import Spaces
from hogwild.tasks.navigation.task import NavigationTask
from hogwild.tasks.pointnav.task import PointNav
from hogwild_envs.categories import category_id
from hogwild_envs.config import ObjectNavConfig
from hogwild_envs.tasks import objectnav


class ObjectNav(NavigationTask):
    vector = objectnav.ObjectNavVectorEnv
    fixed = objectnav.ObjectNavEpisodes
    seeks_objects = True

    @staticmethod
    def defaults(config: TrainConfig) -> Mapping[str, Any]:
        rules = objectnav.ObjectNavRules
        return {
            **PointNav.defaults(config),
            "sensors": rules.default_sensors,
            "sim": plain(rules.default_config),
            "objectnav": plain(rules.default_settings),
            "eval_episodes": 200,
            "steps": 20_000_000,
            "lr": 3e-3,
            "network": {"widths": (128, 64), "memory": 128},
        }

    def __init__(self, config: TrainConfig) -> None:
        super().__init__(config, ObjectNavConfig(**plain(config.objectnav)))

    def features(self, spaces: Spaces) -> Features:
        goals = tuple(category_id(name) for name in self._settings.categories)
        return navigator_features(spaces, self._network, success_m=self._sim.success_m, goal_categories=goals)

    def baselines(self) -> Mapping[str, Callable[[Any], Policy]]:
        return objectnav.BASELINES
