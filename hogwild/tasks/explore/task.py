"""Exploration on the built-in simulator."""

import torch
from torch import nn

from hogwild.tasks.navigation.task import NavigationTask
from hogwild.tasks.task import Baselines
from hogwild_envs.tasks.explore.baselines import BASELINES
from hogwild_envs.tasks.explore.config import ExploreConfig
from hogwild_envs.tasks.explore.environments import ExploreEpisodes, ExploreTrainingEnv
from hogwild_envs.tasks.explore.rules import METRICS

FORWARD_BIAS = 1.0  # a new policy that turned two steps in three would hardly leave its room


class Explore(NavigationTask):
    training_class = ExploreTrainingEnv
    episodes_class = ExploreEpisodes
    own_section = ExploreConfig
    metrics = METRICS
    episode_metrics = ("area_m2", "collisions")
    test_episodes = 200
    eval_batch = 25  # its episodes are long, so a few are a fair share for a process or a hurried report

    def prepare_model(self, model: nn.Module) -> None:
        with torch.no_grad():
            model.get_parameter("heads.policy.bias")[0] = FORWARD_BIAS

    def baselines(self) -> Baselines:
        return {
            name: make for name, make in BASELINES.items() if name != "oracle" or self._backend.has_levels
        }
