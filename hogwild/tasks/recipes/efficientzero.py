"""`--algo efficientzero`."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from torch import nn

from hogwild.algorithms.efficientzero.algorithm import EfficientZero
from hogwild.algorithms.efficientzero.model import EfficientZeroModel, Planning
from hogwild.algorithms.efficientzero.networks import MlpNetworks, Networks, ResNetworks, Sizes, Support
from hogwild.algorithms.efficientzero.search import Gumbel, Planner, Puct
from hogwild.algorithms.efficientzero.settings import Settings
from hogwild.config.run import TrainConfig
from hogwild.config.typed import plain
from hogwild.engine.optimizers import Optimizer
from hogwild.networks.distributions import distribution_for
from hogwild.networks.features import FlatFeatures
from hogwild.networks.spaces import Spaces
from hogwild.tasks.recipes.off_policy import common_parts, layered
from hogwild.tasks.task import Task
from hogwild_envs.errors import InputError

MODELS = ("mlp", "resnet")
GOAL_TASKS = ("pointnav", "objectnav")
LARGEST_BOARD_SIDE = 16  # a smaller image is a board: mlp reads each cell, and nothing shifts it
CORRECTION_SHARE = 0.3  # of a run's steps

GENERAL: dict[str, Any] = {
    "model": "mlp",
    "steps": 100_000,
    "lr": 4e-3,
    "network": {"widths": (64,), "memory": 16},
    "optimizer": {
        "kind": "soap",
        "schedule": "linear",
        "beta1": 0.9,
        "beta2": 0.99,
        "eps": 1e-8,
        "max_norm": 5.0,
        "weight_decay": 0.01,
    },
    "replay": {
        "seed_steps": 500,
        "batch_size": 64,
        "updates_per_step": 0.3,
        "prioritised": True,
        "priority_exponent": 0.3,
        "priority_beta": 0.4,
    },
    "efficientzero": {
        "search": "gumbel",
        "simulations": 8,
        "candidates": 16,
        "value_scale": 0.01,
        "noise_share": 0.25,
        "temperatures": (1.0, 1.0, 0.5, 0.25),
        "gamma": 0.997,
        "unroll_steps": 5,
        "td_steps": 15,
        "reanalyse_share": 1.0,
        "search_values": False,
        "target_period": 5,
        "value_prefix": True,
        "prefix_steps": 5,
        "consistency": True,
        "correction": True,
        "augment": True,
        "value_weight": 1.0,
        "consistency_weight": 2.0,
        "support": 20.0,
        "bins": 41,
        "latent": 32,
        "projector": (32,),
    },
}
FOR_GOALS: dict[str, Any] = {
    "steps": 200_000,
    "lr": 2e-3,
    "network": {"widths": (128, 64)},
    "optimizer": {"weight_decay": 0.1},
    "replay": {"seed_steps": 2000, "updates_per_step": 0.07},
    "efficientzero": {
        "value_scale": 0.1,
        "gamma": 0.97,
        "td_steps": 10,
        "target_period": 25,
        "augment": False,  # a shifted view would disagree with the goal's bearing
        "support": 3.0,
        "bins": 28,
    },
}


def defaults(config: TrainConfig) -> Mapping[str, Any]:
    tuned = layered(GENERAL, FOR_GOALS if config.task in GOAL_TASKS else {})
    age = max(1, round(CORRECTION_SHARE * (config.steps or tuned["steps"])))
    simulations = {"simulations": 50} if config.efficientzero.search == "puct" else {}
    return layered(tuned, {"efficientzero": {"correction_age": age, **simulations}})


def model_maker(config: TrainConfig, task: Task, spaces: Spaces) -> Callable[[], nn.Module]:
    _check(config, spaces)
    return functools.partial(_model, config, task, spaces)


def build(config: TrainConfig, task: Task, spaces: Spaces, active_workers: int) -> EfficientZero:
    make_model, chosen = model_maker(config, task, spaces), plain(config.efficientzero)
    pictures = tuple(name for name in _pictures(spaces) if name != "semantic")  # its bytes are categories
    chosen |= {
        "augmented": pictures if chosen["augment"] else (),
        "correction_age": chosen["correction_age"] if chosen["correction"] else None,
        "consistency_weight": chosen["consistency_weight"] * chosen["consistency"],
    }
    assert config.lr is not None
    return EfficientZero(
        settings=Settings(**{field.name: chosen[field.name] for field in dataclasses.fields(Settings)}),
        optimizer=Optimizer(lr=config.lr, **plain(config.optimizer)),
        make_model=make_model,
        **common_parts(config, task, spaces, envs_per_worker=64 if config.task in GOAL_TASKS else 2),
    )


def _check(config: TrainConfig, spaces: Spaces) -> None:
    if not isinstance(spaces.action, Discrete):
        raise InputError(
            f"--algo efficientzero searches over Discrete actions, and {config.task} has {spaces.action}. "
            "Choose --algo ppo, or for continuous actions sac or svg."
        )
    if config.model not in MODELS:
        raise InputError(
            f"--algo efficientzero has no --model {config.model}. Choose mlp, or for a single image resnet."
        )
    if config.model == "resnet":
        if [len(shape) > 1 for shape in spaces.shapes.values()] != [True]:
            raise InputError(
                f"--model resnet reads one image and nothing else, and {config.task} gives {spaces.shapes}. "
                "Choose --model mlp, which reads any mix."
            )
        if config.replay.batch_size == 1:
            raise InputError("--model resnet's batch norm needs a --replay.batch-size of 2 or more.")


def _pictures(spaces: Spaces) -> list[str]:
    """The observations that are images, and larger than boards."""
    return [
        name
        for name, shape in spaces.shapes.items()
        if len(shape) > (1 if spaces.observation[name].dtype == np.uint8 else 2)
        and sorted(shape)[-2] > LARGEST_BOARD_SIDE
    ]


def _model(config: TrainConfig, task: Task, spaces: Spaces) -> EfficientZeroModel:
    chosen, distribution = plain(config.efficientzero), distribution_for(spaces.action)
    assert config.network.widths and config.network.memory
    sizes = Sizes(
        actions=distribution.size,
        bins=chosen["bins"],
        latent=chosen["latent"],
        widths=config.network.widths,
        memory=config.network.memory,
        projector=chosen["projector"],
    )
    networks: Networks
    if config.model == "resnet":
        networks = ResNetworks(*next(iter(spaces.shapes.items())), sizes)
    elif config.task in GOAL_TASKS or _pictures(spaces):
        networks = MlpNetworks(task.features(spaces), sizes)
    else:
        networks = MlpNetworks(FlatFeatures(spaces.shapes), sizes)
    planning = Planning(
        planner=_planner(chosen),
        support=Support(chosen["support"], chosen["bins"]),
        distribution=distribution,
        prefix_steps=min(chosen["prefix_steps"], chosen["unroll_steps"]) if chosen["value_prefix"] else 1,
        fused=config.fused,
    )
    return EfficientZeroModel(networks, planning)


def _planner(chosen: Mapping[str, Any]) -> Planner:
    common = {"simulations": chosen["simulations"], "discount": chosen["gamma"]}
    if chosen["search"] == "puct":
        return Puct(noise_share=chosen["noise_share"], **common)
    return Gumbel(candidates=chosen["candidates"], value_scale=chosen["value_scale"], **common)
