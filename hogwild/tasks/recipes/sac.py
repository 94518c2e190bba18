"""`--algo sac` and `--algo svg`."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

from gymnasium.spaces import Box
from torch import nn

from hogwild.algorithms.sac.algorithm import SAC, SACSettings
from hogwild.algorithms.sac.networks import SoftActorCritic
from hogwild.algorithms.sac.svg import SVG, SVGSettings
from hogwild.config.run import TrainConfig
from hogwild.config.typed import plain
from hogwild.engine.optimizers import Optimizer
from hogwild.networks.distributions import Gaussian
from hogwild.networks.spaces import Spaces
from hogwild.tasks.recipes.off_policy import BASE, NAVIGATION, check_model, common_parts, layered, taken_from
from hogwild.tasks.task import Task
from hogwild_envs.errors import InputError

COMMON: dict[str, Any] = {
    "lr": 3e-3,
    "network": {"widths": (64, 64)},
    "optimizer": {"eps": 1e-8, "max_norm": 1e4},
    "replay": {"updates_per_step": 0.25, "prioritised": False},
    "sac": {
        "gamma": 0.99,
        "n_step": 1,
        "target_rate": 0.02,
        "temperature": 0.1,
        "temperature_lr": 1e-3,
        "entropy_start": -1.0,
        "entropy_end": -1.0,
        "entropy_decay": 1.0,
        "normalise": True,
    },
}
WORLD = {
    "horizon": 3,
    "model_free_steps": 0,
    "width": 64,
    "lr": 2e-3,
    "batch_size": 128,
    "dynamics_updates": 1,
}
FOR_NAVIGATION: dict[str, Any] = {
    "steps": 10_000_000,
    "replay": {"seed_steps": 10_000, "batch_size": 256, "updates_per_step": 1 / 128},
    "sac": {"n_step": 8, "target_rate": 0.05, "temperature": 0.02},
}


def defaults(config: TrainConfig) -> Mapping[str, Any]:
    return layered(
        BASE,
        COMMON,
        FOR_NAVIGATION if config.task in NAVIGATION else {},
        {"sim": {"control": "velocity"}} if config.task == "pointnav" else {},
        {"svg": WORLD} if config.algo == "svg" else {},
    )


def model_maker(config: TrainConfig, task: Task, spaces: Spaces) -> Callable[[], nn.Module]:
    check_model(config)
    if config.task in NAVIGATION and config.sac.num_initial_states:
        raise InputError(
            "--sac.num-initial-states is for Gymnasium tasks; leave it out, and narrow --scenes instead."
        )
    if not isinstance(spaces.action, Box):
        raise InputError(
            f"--algo {config.algo} needs continuous actions, and {config.task} takes {spaces.action}. "
            "Choose --algo ppo or a3c, or for one of a few actions, dqn, rainbow or efficientzero."
        )
    return functools.partial(_model, config, task, spaces, Gaussian(spaces.action))


def _model(config: TrainConfig, task: Task, spaces: Spaces, distribution: Gaussian) -> SoftActorCritic:
    assert config.network.widths and config.sac.temperature
    return SoftActorCritic(
        task.features(spaces),
        distribution,
        widths=config.network.widths,
        temperature=config.sac.temperature,
        world_width=config.svg.width,
    )


def build(config: TrainConfig, task: Task, spaces: Spaces, active_workers: int) -> SAC:
    assert config.lr is not None
    parts = {
        "make_model": model_maker(config, task, spaces),
        "settings": taken_from(config.sac, SACSettings),
        "optimizer": Optimizer(lr=config.lr, **plain(config.optimizer)),
        **common_parts(config, task, spaces, envs_per_worker=64 if config.task in NAVIGATION else 2),
    }
    parts["envs"] = dataclasses.replace(parts["envs"], initial_states=config.sac.num_initial_states)
    return SVG(world=taken_from(config.svg, SVGSettings), **parts) if config.algo == "svg" else SAC(**parts)
