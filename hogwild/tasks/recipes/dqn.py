"""`--algo dqn` and `--algo rainbow`."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch
from gymnasium.spaces import Discrete
from torch import nn

from hogwild.algorithms.dqn.algorithm import DQN, DQNSettings
from hogwild.algorithms.dqn.networks import QModel, QNetwork
from hogwild.config.run import TrainConfig
from hogwild.config.typed import plain
from hogwild.engine.optimizers import Optimizer
from hogwild.networks.spaces import Spaces
from hogwild.tasks.gymnasium.atari import is_atari
from hogwild.tasks.recipes.off_policy import BASE, NAVIGATION, check_model, common_parts, layered, taken_from
from hogwild.tasks.task import Task
from hogwild_envs.errors import InputError

# Tuned on the classic control tasks.
COMMON: dict[str, Any] = {
    "lr": 2e-3,
    "network": {"widths": (64, 64)},
    "optimizer": {"eps": 1e-6, "max_norm": 10.0},
    "replay": {"updates_per_step": 0.125},
    "dqn": {
        "gamma": 0.99,
        "huber_delta": 30.0,  # at 1, a rare terminal step hardly moves a value of 100
        "target_period": 20,
        "atoms": 51,
        "return_range": (-100.0, 100.0),
        "noise_scale": 0.2,
        "epsilon": 0.02,
        "epsilon_steps": 8000,
        "temperature": 0.03,
    },
}
FOR_NAVIGATION: dict[str, Any] = {
    "steps": 10_000_000,
    "network": {"widths": (128, 128)},
    "replay": {"seed_steps": 10_000, "batch_size": 256, "updates_per_step": 1 / 128},
    "dqn": {
        "gamma": 0.98,
        "atoms": 21,
        "return_range": (-2.0, 8.0),
        "target_period": 50,
        "epsilon_steps": 500_000,
    },
}
# Rainbow's paper, which counts a target's period in steps: four for each update.
FOR_ATARI: dict[str, Any] = {
    "steps": 10_000_000,
    "lr": 6.25e-5,
    "network": {"widths": (512,)},
    "optimizer": {"kind": "adam", "schedule": "constant", "eps": 1.5e-4},
    "replay": {"seed_steps": 20_000, "batch_size": 32, "updates_per_step": 0.25},
    "dqn": {
        "huber_delta": 1.0,
        "target_period": 2000,
        "return_range": (-10.0, 10.0),
        "noise_scale": 0.1,
        "epsilon": 0.1,
        "epsilon_steps": 1_000_000,
    },
}
FOR_ATARI_DQN: dict[str, Any] = {"replay": {"seed_steps": 50_000}, "dqn": {"target_period": 2500}}


def defaults(config: TrainConfig) -> Mapping[str, Any]:
    on = config.algo == "rainbow"
    switches = {"double": on, "dueling": on, "distributional": on, "noisy": on, "n_step": 3 if on else 1}
    special = FOR_NAVIGATION if config.task in NAVIGATION else {}
    if is_atari(config.task):
        special = layered(FOR_ATARI, {} if on else FOR_ATARI_DQN)
    return layered(BASE, COMMON, special, {"dqn": switches, "replay": {"prioritised": on}})


def model_maker(config: TrainConfig, task: Task, spaces: Spaces) -> Callable[[], nn.Module]:
    check_model(config)
    if not isinstance(spaces.action, Discrete):
        raise InputError(
            f"--algo {config.algo} chooses one of a few actions, and {config.task} takes {spaces.action}. "
            "Choose --algo ppo or a3c, or for continuous actions, sac or svg."
        )
    return functools.partial(_model, config, task, spaces, int(spaces.action.n))


def _model(config: TrainConfig, task: Task, spaces: Spaces, actions: int) -> QModel:
    dqn = plain(config.dqn)
    low, high = dqn["return_range"]
    support = torch.linspace(low, high, dqn["atoms"]) if dqn["distributional"] else None
    online = QNetwork(
        task.features(spaces),
        actions,
        widths=config.network.widths or (),
        atoms=1 if support is None else len(support),
        dueling=dqn["dueling"],
        noise_scale=dqn["noise_scale"] if dqn["noisy"] else None,
    )
    return QModel(online, support, temperature=dqn["temperature"])


def build(config: TrainConfig, task: Task, spaces: Spaces, active_workers: int) -> DQN:
    assert config.lr is not None
    return DQN(
        make_model=model_maker(config, task, spaces),
        settings=taken_from(config.dqn, DQNSettings),
        optimizer=Optimizer(lr=config.lr, **plain(config.optimizer)),
        **common_parts(config, task, spaces, envs_per_worker=64 if config.task in NAVIGATION else 8),
    )
