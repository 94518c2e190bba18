"""All that a checkpoint of EfficientZero holds, and how it searches to choose an action."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from hogwild.algorithms.common.context import BuildContext
from hogwild.algorithms.efficientzero.config import EfficientZeroConfig
from hogwild.algorithms.efficientzero.fused import FusedImagination, FusedPasses, can_fuse_networks
from hogwild.algorithms.efficientzero.networks import EfficientZeroNetworks, MlpNetworks, ResNetworks, Support
from hogwild.algorithms.efficientzero.passes import AutogradPasses, Imagination, Passes
from hogwild.algorithms.efficientzero.search import Gumbel, Planner, Puct, SearchResult
from hogwild.engine.protocols import ModelWithPolicy, Observation
from hogwild.networks.distributions import Distribution, distribution_for
from hogwild.networks.features import FlatFeatures
from hogwild.networks.masks import masked_array
from hogwild.networks.normalisation import Normaliser, normalised
from hogwild.networks.spaces import Spaces
from hogwild.specs import Offer
from hogwild_envs.errors import InputError

ROOTS_AT_ONCE = 512  # bounds the memory that imagined states take
SUPPORT_SHARE = 0.6  # that the largest return takes up, under --normalise.returns
LARGEST_BOARD_SIDE = 16  # a smaller image is a board: mlp reads each cell, and nothing shifts it


def build_model(context: BuildContext) -> "EfficientZeroModel":
    settings, spaces = context.get(EfficientZeroConfig), context.spaces
    distribution = distribution_for(spaces.action)
    sizes = distribution.size, settings, context.network
    networks: EfficientZeroNetworks
    if context.model == "resnet":
        if [len(shape) > 1 for shape in spaces.shapes.values()] != [True]:
            raise InputError(
                f"--model resnet reads one image and nothing else, and this task gives {spaces.shapes}. "
                "Choose --model mlp, which reads any mix."
            )
        ((name, shape),) = spaces.shapes.items()
        networks = ResNetworks(name, shape, *sizes)
        if context.normalise.observations:
            networks.representation = nn.Sequential(
                Normaliser(spaces, context.normalise.deviation), networks.representation
            )
    elif Offer.SCENES in context.offers or picture_names(spaces):
        networks = MlpNetworks(context.features(), *sizes)
    else:
        networks = MlpNetworks(normalised(FlatFeatures(spaces.shapes), spaces, context.normalise), *sizes)
    planning = Planning(
        planner=_planner(settings),
        support=Support(settings.support, settings.bins),
        distribution=distribution,
        prefix_steps=min(settings.prefix_steps, settings.unroll_steps) if settings.value_prefix else 1,
        mask=spaces.mask,
        fused=context.fused,
    )
    model, largest = EfficientZeroModel(networks, planning), SUPPORT_SHARE * planning.support.largest_value
    return context.with_return_scale(model, settings.gamma, scaled_to=largest)


def picture_names(spaces: Spaces) -> list[str]:
    """The observations that are images, and larger than boards."""
    return [
        name
        for name, shape in spaces.shapes.items()
        if len(shape) > (1 if spaces.observation[name].dtype == np.uint8 else 2)
        and sorted(shape)[-2] > LARGEST_BOARD_SIDE
    ]


def _planner(settings: EfficientZeroConfig) -> Planner:
    if settings.search == "puct":
        return Puct(
            simulations=settings.simulations, discount=settings.gamma, noise_share=settings.noise_share
        )
    return Gumbel(
        simulations=settings.simulations,
        discount=settings.gamma,
        candidates=settings.candidates,
        value_scale=settings.value_scale,
    )


@dataclass(frozen=True, kw_only=True)
class Planning:
    """How the networks are used."""

    planner: Planner
    support: Support
    distribution: Distribution
    prefix_steps: int  # 1 predicts single rewards
    mask: str | None = None  # it holds at the roots; deeper down, the priors have learned what is legal
    fused: bool

    def fuses(self, networks: EfficientZeroNetworks) -> bool:
        return self.fused and isinstance(networks, MlpNetworks) and can_fuse_networks(networks)


class Searcher:
    """Joins one set of networks, online or target, to the search."""

    passes: Passes
    imagination: Imagination | FusedImagination

    def __init__(self, networks: EfficientZeroNetworks, planning: Planning) -> None:
        self.planner, self.support = planning.planner, planning.support
        self.actions, self.prefix_steps = networks.actions, planning.prefix_steps
        self._mask = planning.mask
        if isinstance(networks, MlpNetworks) and planning.fuses(networks):
            self.passes = passes = FusedPasses(networks)
            self.imagination = FusedImagination(passes.search_layers, self.support, self.prefix_steps)
        else:
            self.passes = AutogradPasses(networks)
            self.imagination = Imagination(networks, self.support, self.prefix_steps)

    def values(self, latent: np.ndarray) -> np.ndarray:
        """The prediction network's, without a search."""
        return self.support.values(self.passes.predict(latent))

    def plan(
        self,
        observation: Observation,
        latent: np.ndarray,
        random: np.random.Generator | None,
        temperature: float = 1.0,
    ) -> SearchResult:
        """`latent` is the encoding of `observation`."""
        plans, penalties = (
            [],
            masked_array(np.zeros((len(latent), self.actions), np.float32), observation, self._mask),
        )
        for first in range(0, len(latent), ROOTS_AT_ONCE):
            roots = latent[first : first + ROOTS_AT_ONCE]
            model = self.imagination.begin(roots, self.planner.simulations)
            values, logits = self.read(self.passes.predict(roots))
            logits = logits + penalties[first : first + ROOTS_AT_ONCE]
            plans.append(self.planner.plan(model, values, logits, random, temperature))
        return SearchResult(*map(np.concatenate, zip(*plans, strict=True)))

    def read(self, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values, and the policy's logits."""
        bins = self.support.bins
        return self.support.values(predictions), predictions[:, bins : bins + self.actions]


class EfficientZeroModel(ModelWithPolicy):
    stamp: Tensor | None

    def __init__(self, networks: EfficientZeroNetworks, planning: Planning) -> None:
        super().__init__()
        self.online, self.target = networks, copy.deepcopy(networks).requires_grad_(False)
        self.planning = planning
        keeps_statistics = any(True for _ in networks.buffers())
        self.register_buffer("stamp", self._target_stamp().clone() if keeps_statistics else None)

    def forward(self, observation: Mapping[str, Tensor], state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The priors and the value, without a search."""
        support = self.planning.support
        predictions = self.online.prediction(self.online.representation(observation))
        return predictions[:, support.bins :], support.traced_values(predictions), state

    def own_policy(self, *, greedy: bool) -> "SearchPolicy":
        return SearchPolicy(Searcher(self.online, self.planning), self.planning.distribution, greedy=greedy)

    def update_target_statistics(self) -> None:
        """Give the target the batch norm's statistics, if it has got new weights since it last had them.

        The stamp is shared with the statistics, so if a slower worker puts old ones back, that is seen too.
        """
        if self.stamp is not None and not torch.equal(self.stamp, self._target_stamp()):
            self.stamp.copy_(self._target_stamp())
            for theirs, ours in zip(self.target.buffers(), self.online.buffers(), strict=True):
                theirs.copy_(ours)

    def _target_stamp(self) -> Tensor:
        """Weights that every update changes."""
        return self.target.prefix.head[-1].get_parameter("bias")


class SearchPolicy:
    """Searches without noise. Unless it is greedy, it samples the policy that the search found."""

    def __init__(self, searcher: Searcher, distribution: Distribution, *, greedy: bool) -> None:
        self._searcher, self._distribution, self._greedy = searcher, distribution, greedy
        self.noise_size = distribution.noise_size

    def initial_state(self, batch: int) -> np.ndarray:
        return np.zeros((batch, 0), np.float32)

    def act(
        self, observation: Observation, state: np.ndarray, noise: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        plan = self._searcher.plan(observation, self._searcher.passes.encode(observation), None)
        choices = plan.actions[:, None]
        if not self._greedy:
            choices = self._distribution.choose(np.log(np.maximum(plan.policy, 1e-30)), noise)
        return self._distribution.to_action(choices), state
