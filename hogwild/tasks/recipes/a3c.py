"""`--algo a3c`."""

from collections.abc import Mapping
from typing import Any

from hogwild.algorithms.a3c.algorithm import A3C
from hogwild.algorithms.common.on_policy import Settings
from hogwild.config.run import TrainConfig
from hogwild.config.typed import plain
from hogwild.fused import bfloat16
from hogwild.networks.spaces import Spaces
from hogwild.tasks.recipes.on_policy import common_parts
from hogwild.tasks.recipes.rewards import model_maker, reward_defaults
from hogwild.tasks.task import Task

__all__ = ["build", "defaults", "model_maker"]


def defaults(config: TrainConfig) -> Mapping[str, Any]:
    return reward_defaults(config)  # each task holds the rest


def build(config: TrainConfig, task: Task, spaces: Spaces, active_workers: int) -> A3C:
    return A3C(
        settings=Settings(**plain(config.a3c)),
        bfloat16=config.bfloat16 and bfloat16.is_faster(),
        **common_parts(config, task, spaces, active_workers),
    )
