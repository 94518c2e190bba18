"""All that a checkpoint of EfficientZero holds, and the policy that searches with it."""

import copy
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from hogwild.algorithms.efficientzero.networks.parts import Networks
from hogwild.algorithms.efficientzero.networks.searcher import Planning, Searcher
from hogwild.engine.protocols import Observation
from hogwild.networks.distributions import Distribution


class EfficientZeroModel(nn.Module):
    stamp: Tensor | None

    def __init__(self, networks: Networks, planning: Planning) -> None:
        super().__init__()
        self.online, self.target = networks, copy.deepcopy(networks).requires_grad_(False)
        self.planning = planning
        keeps_statistics = any(True for _ in networks.buffers())
        self.register_buffer("stamp", self._target_stamp().clone() if keeps_statistics else None)

    def forward(self, observation: Mapping[str, Tensor], state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The priors and the value, without a search."""
        support, predictions = (
            self.planning.support,
            self.online.prediction(self.online.representation(observation)),
        )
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
        plan = self._searcher.plan(self._searcher.passes.encode(observation), None)
        choices = plan.actions[:, None]
        if not self._greedy:
            choices = self._distribution.choose(np.log(np.maximum(plan.policy, 1e-30)), noise)
        return self._distribution.to_action(choices), state
