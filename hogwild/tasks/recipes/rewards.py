"""From `--reward` and its settings to a `Mixture`, and to a model that carries curiosity's."""

import functools
import logging
from collections.abc import Callable
from typing import Any

from torch import nn

from hogwild.algorithms.rewards.concept_predictor import CURE, read_predictor
from hogwild.algorithms.rewards.config import reward_weights
from hogwild.algorithms.rewards.curiosity import CURIOSITY, ForwardModel, ImageNetSummary, SensorSummary
from hogwild.algorithms.rewards.mixture import RECONSTRUCTION, Mixture
from hogwild.algorithms.rewards.reconstruction import Payments, Reconstruction
from hogwild.config.run import TrainConfig
from hogwild.config.typed import filled, plain
from hogwild.engine.optimizers import Optimizer
from hogwild.networks.distributions import distribution_for
from hogwild.networks.spaces import Spaces
from hogwild.tasks import models
from hogwild.tasks.task import Task
from hogwild_envs.errors import InputError

log = logging.getLogger("hogwild")

SECTIONS = {
    CURIOSITY: {"features": "sensors", "width": 64, "blocks": 2, "lr": 1e-3},
    RECONSTRUCTION: {"queries": 100, "every": 5, "skip": 20},
}


def reward_defaults(config: TrainConfig) -> dict[str, Any]:
    names = reward_weights(config.reward)
    return (
        {"reward_scale": 1.0} | {name: SECTIONS[name] for name in names if name in SECTIONS} if names else {}
    )


def model_maker(config: TrainConfig, task: Task, spaces: Spaces) -> Callable[[], nn.Module]:
    """The forward model is a part of the policy's model, and so is shared and saved with it."""
    make = models.model_maker(config, task, spaces)
    if CURIOSITY not in reward_weights(config.reward):
        return make
    return functools.partial(_curious_model, make, filled(config, reward_defaults(config)), spaces)


def _curious_model(make: Callable[[], nn.Module], config: TrainConfig, spaces: Spaces) -> nn.Module:
    model, settings = make(), config.curiosity
    assert settings.width and settings.blocks
    if settings.features == "sensors":
        features: SensorSummary | ImageNetSummary = SensorSummary(spaces)
    elif "rgb" in spaces.shapes:
        features = ImageNetSummary(config.network.pretrained)
    else:
        raise InputError(
            f"--curiosity.features {settings.features} reads colour images; add rgb to --sensors."
        )
    actions = distribution_for(spaces.action).encoded_size
    model.add_module(CURIOSITY, ForwardModel(features, actions, width=settings.width, blocks=settings.blocks))
    return model


def build_mixture(config: TrainConfig, task: Task) -> Mixture | None:
    config, weights = filled(config, reward_defaults(config)), reward_weights(config.reward)
    _check(config, weights)
    if not weights:
        return None
    assert config.reward_scale is not None
    if config.reward_scale == 1 and "success" in task.metrics:
        log.warning("--reward-scale is 1, so reaching the goal earns nothing; lower it for a bonus")
    optimizer = make_reconstruction = None
    if config.curiosity.lr:
        optimizer = Optimizer(kind="adam", lr=config.curiosity.lr)
    if RECONSTRUCTION in weights:
        settings = plain(config.reconstruction)
        if config.reconstruction.predictor is None:
            raise InputError(f"--reward reconstruction needs a pretrained predictor. {CURE}")
        del settings["predictor"]
        predictor, payments = read_predictor(config.reconstruction.predictor), Payments(**settings)
        make_reconstruction = functools.partial(Reconstruction, predictor=predictor, payments=payments)
    return Mixture(
        weights=weights,
        scale=config.reward_scale,
        curiosity_optimizer=optimizer,
        make_reconstruction=make_reconstruction,
    )


def _check(config: TrainConfig, weights: dict[str, float]) -> None:
    if config.reward_scale is not None and not weights:
        raise InputError("--reward-scale blends in what --reward names; add that, as in --reward novelty.")
    for name in SECTIONS:
        if (given := plain(getattr(config, name))) and name not in weights:
            raise InputError(f"--{name}.{next(iter(given))} has no effect without --reward {name}; add that.")
    if config.scenes is None and (needs_scenes := [name for name in weights if name != CURIOSITY]):
        raise InputError(
            f"--reward {needs_scenes[0]} is for navigation; {config.task} can have only curiosity."
        )
