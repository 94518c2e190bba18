"""One set of networks, ready to search with."""

from dataclasses import dataclass

import numpy as np

from hogwild.algorithms.efficientzero.networks.fused.imagination import FusedImagination
from hogwild.algorithms.efficientzero.networks.fused.passes import FusedPasses, can_fuse
from hogwild.algorithms.efficientzero.networks.imagination import Imagination
from hogwild.algorithms.efficientzero.networks.mlp import MlpNetworks
from hogwild.algorithms.efficientzero.networks.parts import Networks
from hogwild.algorithms.efficientzero.networks.passes import AutogradPasses, Passes
from hogwild.algorithms.efficientzero.networks.support import Support
from hogwild.algorithms.efficientzero.search.planner import Plan, Planner
from hogwild.networks.distributions import Distribution

ROOTS_AT_ONCE = 512  # bounds the memory that imagined states take


@dataclass(frozen=True, kw_only=True)
class Planning:
    """How the networks are used."""

    planner: Planner
    support: Support
    distribution: Distribution
    prefix_steps: int  # 1 predicts single rewards
    fused: bool

    def fuses(self, networks: Networks) -> bool:
        return self.fused and isinstance(networks, MlpNetworks) and can_fuse(networks)


class Searcher:
    passes: Passes
    imagination: Imagination | FusedImagination

    def __init__(self, networks: Networks, planning: Planning) -> None:
        self.planner, self.support = planning.planner, planning.support
        self.actions, self.prefix_steps = networks.actions, planning.prefix_steps
        if isinstance(networks, MlpNetworks) and planning.fuses(networks):
            self.passes = passes = FusedPasses(networks)
            self.imagination = FusedImagination(passes.imagining, self.support, self.prefix_steps)
        else:
            self.passes = AutogradPasses(networks)
            self.imagination = Imagination(networks, self.support, self.prefix_steps)

    def values(self, latent: np.ndarray) -> np.ndarray:
        """The prediction network's, without a search."""
        return self.support.values(self.passes.predict(latent))

    def plan(self, latent: np.ndarray, random: np.random.Generator | None, temperature: float = 1.0) -> Plan:
        plans = []
        for first in range(0, len(latent), ROOTS_AT_ONCE):
            roots = latent[first : first + ROOTS_AT_ONCE]
            model, predictions = (
                self.imagination.begin(roots, self.planner.simulations),
                self.passes.predict(roots),
            )
            plans.append(self.planner.plan(model, *self.read(predictions), random, temperature))
        return Plan(*map(np.concatenate, zip(*plans, strict=True)))

    def read(self, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values, and the policy's logits."""
        bins = self.support.bins
        return self.support.values(predictions), predictions[:, bins : bins + self.actions]
