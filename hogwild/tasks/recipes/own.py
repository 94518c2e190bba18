"""`--algo module:function`. Only `build` imports it, so a checkpoint can be scored without it."""

import inspect
from collections.abc import Mapping
from typing import Any

from hogwild.algorithms.custom.algorithm import OwnAlgorithm
from hogwild.config.run import TrainConfig
from hogwild.config.typed import plain
from hogwild.engine.optimizers import Optimizer
from hogwild.imports import import_user_module
from hogwild.networks.spaces import Spaces
from hogwild.tasks.models import model_maker
from hogwild.tasks.task import Task
from hogwild_envs.errors import InputError

__all__ = ["build", "defaults", "model_maker"]


def defaults(config: TrainConfig) -> Mapping[str, Any]:
    return {}


def build(config: TrainConfig, task: Task, spaces: Spaces, active_workers: int) -> OwnAlgorithm:
    assert config.algo and config.lr is not None
    module, _, name = config.algo.partition(":")
    function: Any = getattr(import_user_module(module, f"--algo {config.algo}"), name, None)
    if not inspect.isgeneratorfunction(function):
        raise InputError(
            f"--algo {config.algo}: {module} has no generator function called {name!r}. Write "
            f"`def {name}(model, worker)`, and after each backward pass, yield the steps that it took."
        )
    return OwnAlgorithm(
        function=function,
        optimizer=Optimizer(lr=config.lr, **plain(config.optimizer)),
        spaces=spaces,
        make_model=model_maker(config, task, spaces),
        envs=task.training_envs() if spaces.parts else None,
        envs_per_worker=config.envs_per_worker or task.batch_size(active_workers),
    )
