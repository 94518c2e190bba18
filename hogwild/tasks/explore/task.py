"""Exploration on the built-in simulator."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from hogwild.engine.protocols import Policy
from hogwild.tasks.navigation.task import NavigationEpisodes, NavigationTask
from hogwild.tasks.task import in_batches
from hogwild_envs.tasks.explore.baselines import BASELINES
from hogwild_envs.tasks.explore.config import ExploreConfig
from hogwild_envs.tasks.explore.environments import ExploreEpisodes, ExploreTrainingEnv
from hogwild_envs.tasks.explore.rules import METRICS

FORWARD_BIAS = 1.0  # a new policy that turned two steps in three would hardly leave its room
EVAL_BATCH = 25  # its episodes are long, so a few make a fair share for a process, or for a hurried report


class _InSmallBatches(NavigationEpisodes):
    @property
    def batches(self) -> list[range]:
        return in_batches(len(self.episodes), EVAL_BATCH)


class Explore(NavigationTask):
    vector = ExploreTrainingEnv
    fixed = ExploreEpisodes
    own_section = ExploreConfig
    metrics = METRICS
    episode_metrics = ("area_m2", "collisions")
    test_episodes = 200

    def prepare_model(self, model: nn.Module) -> None:
        with torch.no_grad():
            model.get_parameter("heads.policy.bias")[0] = FORWARD_BIAS

    def episodes(self, scenes: str | None, episodes: int | Path, seed: int) -> NavigationEpisodes:
        return _InSmallBatches(**vars(super().episodes(scenes, episodes, seed)))

    def baselines(self) -> Mapping[str, Callable[[Any], Policy]]:
        return BASELINES
