"""What the recipes of A3C and PPO share."""

from typing import Any

from hogwild.config.run import TrainConfig
from hogwild.config.typed import plain
from hogwild.engine.optimizers import Optimizer
from hogwild.networks.spaces import Spaces
from hogwild.tasks.recipes.rewards import build_mixture, model_maker
from hogwild.tasks.task import Task


def common_parts(config: TrainConfig, task: Task, spaces: Spaces, active_workers: int) -> dict[str, Any]:
    """Every field of `OnPolicy` but its settings."""
    assert config.lr is not None
    return {
        "mixture": build_mixture(config, task),
        "optimizer": Optimizer(lr=config.lr, **plain(config.optimizer)),
        "spaces": spaces,
        "make_model": model_maker(config, task, spaces),
        "envs": task.training_envs(),
        "envs_per_worker": config.envs_per_worker or task.batch_size(active_workers),
        "fused": config.fused,
    }
