"""PointNav on the built-in simulator."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from hogwild.algorithms.common.environments import EnvFactory
from hogwild.engine.protocols import Policy
from hogwild.tasks.navigation.task import NavigationTask
from hogwild.tasks.pointnav.rollout import stretch_for
from hogwild_envs.tasks import pointnav


class PointNav(NavigationTask):
    vector = pointnav.PointNavVectorEnv
    fixed = pointnav.PointNavEpisodes

    def training_envs(self) -> EnvFactory:
        return dataclasses.replace(super().training_envs(), stretch_for=stretch_for)

    def baselines(self) -> Mapping[str, Callable[[Any], Policy]]:
        return pointnav.BASELINES
