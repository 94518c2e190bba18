"""From `--reward` and its settings to a `Mixture`, and to a model that carries curiosity's."""

import functools
import logging

from torch import nn

from hogwild.algorithms.common.context import BuildContext
from hogwild.algorithms.rewards.concept_predictor import CURE, read_predictor
from hogwild.algorithms.rewards.config import (
    CuriosityConfig,
    ReconstructionConfig,
    RewardConfig,
    reward_weights,
)
from hogwild.algorithms.rewards.curiosity import CURIOSITY, ForwardModel, ImageNetSummary, SensorSummary
from hogwild.algorithms.rewards.mixture import RECONSTRUCTION, Mixture
from hogwild.algorithms.rewards.reconstruction import Payments, Reconstruction
from hogwild.engine.optimizers import Optimizer
from hogwild.networks.distributions import distribution_for
from hogwild.specs import Offer
from hogwild_envs.errors import InputError

log = logging.getLogger("hogwild")


def actor_critic_with_curiosity(context: BuildContext) -> nn.Module:
    """Curiosity's forward model is a part of the policy's model, and so is shared and saved with it."""
    model, settings, spaces = context.actor_critic(), context.get(CuriosityConfig), context.spaces
    if CURIOSITY not in reward_weights(context.get(RewardConfig).reward):
        return model
    if settings.features == "sensors":
        features: SensorSummary | ImageNetSummary = SensorSummary(spaces)
    elif "rgb" in spaces.shapes:
        features = ImageNetSummary(context.network.pretrained)
    else:
        raise InputError(
            f"--curiosity.features {settings.features} reads colour images; add rgb to --sensors."
        )
    actions = distribution_for(spaces.action).encoded_size
    model.add_module(CURIOSITY, ForwardModel(features, actions, width=settings.width, blocks=settings.blocks))
    return model


def build_mixture(context: BuildContext) -> Mixture | None:
    rewards = context.get(RewardConfig)
    if not (weights := reward_weights(rewards.reward)):
        return None
    if Offer.SCENES not in context.offers and (others := [name for name in weights if name != CURIOSITY]):
        raise InputError(f"--reward {others[0]} is for navigation; this task can have only curiosity.")
    if rewards.reward_scale == 1 and Offer.GOAL in context.offers:
        log.warning("--reward-scale is 1, so reaching the goal earns nothing; lower it for a bonus")
    optimizer = make_reconstruction = None
    if CURIOSITY in weights:
        optimizer = Optimizer(kind="adam", lr=context.get(CuriosityConfig).lr)
    if RECONSTRUCTION in weights:
        settings = dict(vars(context.get(ReconstructionConfig)))
        if (file := settings.pop("predictor")) is None:
            raise InputError(f"--reward reconstruction needs a pretrained predictor. {CURE}")
        predictor, payments = read_predictor(file), Payments(**settings)
        make_reconstruction = functools.partial(Reconstruction, predictor=predictor, payments=payments)
    return Mixture(
        weights=weights,
        scale=rewards.reward_scale,
        curiosity_optimizer=optimizer,
        make_reconstruction=make_reconstruction,
    )
