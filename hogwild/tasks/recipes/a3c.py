"""`--algo a3c`."""

from collections.abc import Mapping
from typing import Any

from hogwild.algorithms.a3c.algorithm import A3C, Settings
from hogwild.config.schema import TrainConfig
from hogwild.config.typed import plain
from hogwild.engine.optimizers import Optimizer
from hogwild.networks.spaces import Spaces
from hogwild.tasks.models import model_maker
from hogwild.tasks.task import Task


def defaults(config: TrainConfig) -> Mapping[str, Any]:
    return {}  # each task holds its own


def build(config: TrainConfig, task: Task, spaces: Spaces, active_workers: int) -> A3C:
    assert config.lr is not None
    return A3C(
        settings=Settings(**plain(config.a3c)),
        optimizer=Optimizer(lr=config.lr, **plain(config.optimizer)),
        spaces=spaces,
        make_model=model_maker(config, task, spaces),
        envs=task.training_envs(),
        envs_per_worker=config.envs_per_worker or task.batch_size(active_workers),
        fused=config.fused,
    )
