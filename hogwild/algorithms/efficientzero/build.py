"""From EfficientZero's settings to its model and its algorithm."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from hogwild.algorithms.common.config import ReplayConfig
from hogwild.algorithms.common.context import BuildContext, ModelMaker
from hogwild.algorithms.efficientzero.algorithm import EfficientZero
from hogwild.algorithms.efficientzero.config import EfficientZeroConfig
from hogwild.algorithms.efficientzero.model import EfficientZeroModel, Planning
from hogwild.algorithms.efficientzero.networks import MlpNetworks, Networks, ResNetworks, Sizes, Support
from hogwild.algorithms.efficientzero.search import Gumbel, Planner, Puct
from hogwild.algorithms.efficientzero.settings import Settings
from hogwild.networks.distributions import distribution_for
from hogwild.networks.features import FlatFeatures
from hogwild.networks.spaces import Spaces
from hogwild.specs import Offer
from hogwild_envs.errors import InputError

LARGEST_BOARD_SIDE = 16  # a smaller image is a board: mlp reads each cell, and nothing shifts it


def build(context: BuildContext, make_model: ModelMaker) -> EfficientZero:
    if context.model == "resnet" and context.get(ReplayConfig).batch_size == 1:
        raise InputError("--model resnet's batch norm needs a --replay.batch-size of 2 or more.")
    chosen = dict(vars(context.get(EfficientZeroConfig)))
    pictures = tuple(name for name in _pictures(context.spaces) if name != "semantic")  # those are categories
    chosen |= {
        "augmented": pictures if chosen["augment"] else (),
        "correction_age": chosen["correction_age"] if chosen["correction"] else None,
        "consistency_weight": chosen["consistency_weight"] * chosen["consistency"],
    }
    settings = Settings(**{field.name: chosen[field.name] for field in dataclasses.fields(Settings)})
    return EfficientZero.of(context, make_model, settings=settings, optimizer=context.optimizer)


def _pictures(spaces: Spaces) -> list[str]:
    """The observations that are images, and larger than boards."""
    return [
        name
        for name, shape in spaces.shapes.items()
        if len(shape) > (1 if spaces.observation[name].dtype == np.uint8 else 2)
        and sorted(shape)[-2] > LARGEST_BOARD_SIDE
    ]


def build_model(context: BuildContext) -> EfficientZeroModel:
    spaces = context.spaces
    if context.model == "resnet" and [len(shape) > 1 for shape in spaces.shapes.values()] != [True]:
        raise InputError(
            f"--model resnet reads one image and nothing else, and this task gives {spaces.shapes}. "
            "Choose --model mlp, which reads any mix."
        )
    chosen, distribution = vars(context.get(EfficientZeroConfig)), distribution_for(spaces.action)
    sizes = Sizes(
        actions=distribution.size,
        bins=chosen["bins"],
        latent=chosen["latent"],
        widths=context.network.widths,
        memory=context.network.memory,
        projector=chosen["projector"],
    )
    networks: Networks
    if context.model == "resnet":
        networks = ResNetworks(*next(iter(spaces.shapes.items())), sizes)
    elif Offer.SCENES in context.offers or _pictures(spaces):
        networks = MlpNetworks(context.features(), sizes)
    else:
        networks = MlpNetworks(FlatFeatures(spaces.shapes), sizes)
    planning = Planning(
        planner=_planner(chosen),
        support=Support(chosen["support"], chosen["bins"]),
        distribution=distribution,
        prefix_steps=min(chosen["prefix_steps"], chosen["unroll_steps"]) if chosen["value_prefix"] else 1,
        fused=context.fused,
    )
    return EfficientZeroModel(networks, planning)


def _planner(chosen: Mapping[str, Any]) -> Planner:
    common = {"simulations": chosen["simulations"], "discount": chosen["gamma"]}
    if chosen["search"] == "puct":
        return Puct(noise_share=chosen["noise_share"], **common)
    return Gumbel(candidates=chosen["candidates"], value_scale=chosen["value_scale"], **common)
