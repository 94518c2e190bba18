"""PointNav on the built-in simulator."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from hogwild.algorithms.common.environments import EnvFactory
from hogwild.engine.protocols import Policy
from hogwild.tasks.navigation.task import NavigationTask
from hogwild.tasks.pointnav.rollout import fused_rollout_for
from hogwild_envs.tasks import pointnav
from hogwild_envs.tasks.pointnav.baselines import baselines_for


class PointNav(NavigationTask):
    vector = pointnav.PointNavVectorEnv
    fixed = pointnav.PointNavEpisodes

    def training_envs(self) -> EnvFactory:
        return dataclasses.replace(super().training_envs(), fused_rollout_for=fused_rollout_for)

    def baselines(self) -> Mapping[str, Callable[[Any], Policy]]:
        return baselines_for(self.embodiment.body)
