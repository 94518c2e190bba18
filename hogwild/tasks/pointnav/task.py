"""PointNav on the built-in simulator."""

import dataclasses

from hogwild.algorithms.common.environments import EnvFactory
from hogwild.tasks.navigation.task import NavigationTask
from hogwild.tasks.pointnav.rollout import fused_rollout_for
from hogwild.tasks.task import Baselines
from hogwild_envs.tasks import pointnav
from hogwild_envs.tasks.pointnav.baselines import baselines_for


class PointNav(NavigationTask):
    training_class = pointnav.PointNavVectorEnv
    episodes_class = pointnav.PointNavEpisodes

    def training_envs(self) -> EnvFactory:
        return dataclasses.replace(super().training_envs(), fused_rollout_for=fused_rollout_for)

    def baselines(self) -> Baselines:
        return baselines_for(self.embodiment.body)
