"""`--algo imitation`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from hogwild.algorithms.common import on_policy
from hogwild.algorithms.imitation.offline import OfflineImitation, Settings
from hogwild.algorithms.imitation.online import OnlineImitation
from hogwild.config.run import TrainConfig, flag
from hogwild.config.typed import plain
from hogwild.engine.optimizers import Optimizer
from hogwild.engine.protocols import Algorithm
from hogwild.networks.spaces import Spaces
from hogwild.processes.machine import usable_cores
from hogwild.tasks.eqa.navigators import NAVIGATORS
from hogwild.tasks.eqa.task import Eqa
from hogwild.tasks.models import model_maker
from hogwild.tasks.recipes.on_policy import common_parts
from hogwild.tasks.task import Task
from hogwild_envs.errors import InputError
from hogwild_envs.tasks.eqa.demonstrations import FRAMES

__all__ = ["build", "defaults", "model_maker"]

ONLINE_TASKS = ("pointnav", "objectnav")
ONLINE_SETTINGS = ("dagger", "inflection_weight", "rollout_steps")
REACTIVE = ("cnn", "cnn+q")


def defaults(config: TrainConfig) -> Mapping[str, Any]:
    if config.task in ONLINE_TASKS:
        return {
            "steps": 5_000_000,
            "imitation": {"dagger": 0.75, "inflection_weight": 1.0, "rollout_steps": 16},
            "a3c": {"value_weight": 0.05, "entropy_weight": 0.0},
        }
    return {
        "steps": 2_500_000,
        "lr": 3e-3,
        "optimizer": {"kind": "adamax", "beta1": 0.9, "beta2": 0.999, "max_norm": 5.0},
        "imitation": {
            "dagger": 0.0,
            "inflection_weight": 3.0,
            "batch_size": 64 if config.model in REACTIVE else 20,
            "window": 32,
            "cache": True,
            "disk_cache": False,
            "curriculum": False,
        },
    }


def build(config: TrainConfig, task: Task, spaces: Spaces, active_workers: int) -> Algorithm:
    if isinstance(task, Eqa):
        return _from_demonstrations(config, task, spaces)
    if config.sim.control == "velocity":
        raise InputError(
            "--algo imitation learns the expert's steps, not velocity commands; "
            "use --sim.control steps, or another --algo."
        )
    chosen = plain(config.imitation)
    if unused := [name for name in chosen if name not in ONLINE_SETTINGS]:
        raise InputError(
            f"{flag(f'imitation.{unused[0]}')} is for eqa's demonstrations, and {config.task} has none; "
            "leave it out."
        )
    settings = on_policy.Settings(**plain(config.a3c) | {"rollout_steps": chosen.pop("rollout_steps")})
    return OnlineImitation(settings=settings, **chosen, **common_parts(config, task, spaces, active_workers))


def _from_demonstrations(config: TrainConfig, task: Eqa, spaces: Spaces) -> OfflineImitation:
    assert config.lr and config.cache_mb
    if config.model not in NAVIGATORS:
        raise InputError(f"Imitation on eqa trains one of {', '.join(NAVIGATORS)}; give --model one of them.")
    shown, windows = task.open_dataset().demonstrations, config.model in REACTIVE
    each = usable_cores() if config.num_processes is None else config.num_processes
    if (workers := each * (config.nodes or 1)) > len(shown):
        raise InputError(f"{workers} workers cannot share {len(shown)} episodes; lower --num-processes.")
    return OfflineImitation(
        settings=Settings(
            **{f.name: getattr(config.imitation, f.name) for f in dataclasses.fields(Settings)}
        ),
        optimizer=Optimizer(lr=config.lr, **plain(config.optimizer)),
        spaces=spaces,
        make_model=model_maker(config, task, spaces),
        open_dataset=task.open_dataset,
        cache_mb=config.cache_mb,
        disk_cache=task.workshop.features_folder() if config.imitation.disk_cache else None,
        windows=windows,
        steps_per_epoch=FRAMES * len(shown) if windows else sum(map(len, shown)),
    )
