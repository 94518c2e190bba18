"""`--algo ppo`."""

from collections.abc import Mapping
from typing import Any

from hogwild.algorithms.ppo.algorithm import PPO, PPOSettings
from hogwild.config.run import TrainConfig
from hogwild.config.typed import plain
from hogwild.networks.spaces import Spaces
from hogwild.tasks.recipes.on_policy import common_parts
from hogwild.tasks.recipes.rewards import model_maker, reward_defaults
from hogwild.tasks.task import Task

__all__ = ["build", "defaults", "model_maker"]

GOAL_TASKS = ("pointnav", "objectnav", "eqa")
GOAL_SETTINGS = {
    "rollout_steps": 64,
    "epochs": 2,
    "minibatches": 2,
    "clip": 0.2,
    "max_kl": 0.05,
    "gamma": 0.99,
    "gae_lambda": 0.9,
    "value_lambda": 0.95,
    "value_weight": 0.5,
    "entropy_weight": 0.02,
}


def defaults(config: TrainConfig) -> Mapping[str, Any]:
    """Exploration and Gymnasium tasks hold their own."""
    return reward_defaults(config) | ({"ppo": GOAL_SETTINGS} if config.task in GOAL_TASKS else {})


def build(config: TrainConfig, task: Task, spaces: Spaces, active_workers: int) -> PPO:
    return PPO(
        settings=PPOSettings(**plain(config.ppo)), **common_parts(config, task, spaces, active_workers)
    )
