"""PointNav on the built-in simulator."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from hogwild.algorithms.common.environments import EnvFactory
from hogwild.config.run import TrainConfig
from hogwild.engine.protocols import Policy
from hogwild.tasks.navigation.task import TUNED_OPTIMIZER, NavigationTask
from hogwild.tasks.pointnav.rollout import stretch_for
from hogwild_envs.config import CAMERAS
from hogwild_envs.tasks import pointnav


class PointNav(NavigationTask):
    vector = pointnav.PointNavVectorEnv
    fixed = pointnav.PointNavEpisodes

    @staticmethod
    def defaults(config: TrainConfig) -> Mapping[str, Any]:
        tuned = {
            "model": "gru",
            "sensors": ("scan",),
            "scenes": "generated:train",
            "eval_scenes": "generated:val",
            "eval_episodes": 500,
            "steps": 60_000_000,
            "lr": 4e-3,
            "network": {"widths": (128, 64), "memory": 64},
            "optimizer": dict(TUNED_OPTIMIZER),
            "a3c": {
                "rollout_steps": 32,
                "gamma": 0.99,
                "gae_lambda": 0.9,
                "value_lambda": 0.95,
                "value_weight": 0.5,
                "entropy_weight": 0.02,
            },
        }
        if config.network.encoder in (None, "cnn") and set(config.sensors or ()) & set(CAMERAS):
            tuned |= {"steps": 20_000_000, "sim": {"image_width": 32, "image_height": 32}}
        return tuned

    def training_envs(self) -> EnvFactory:
        return dataclasses.replace(super().training_envs(), stretch_for=stretch_for)

    def baselines(self) -> Mapping[str, Callable[[Any], Policy]]:
        return pointnav.BASELINES
