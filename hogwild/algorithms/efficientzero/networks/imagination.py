"""The networks as a model for the search, in torch."""

import numpy as np
import torch

from hogwild.algorithms.efficientzero.networks.parts import Networks
from hogwild.algorithms.efficientzero.networks.support import Support
from hogwild.algorithms.efficientzero.search.planner import Outcome


class Imagination:
    """Keeps each node's state. A reward is the growth of the value prefix, which restarts as in training."""

    def __init__(self, networks: Networks, support: Support, prefix_steps: int) -> None:
        self._networks, self._support, self._prefix_steps = networks, support, prefix_steps
        self._one_hot = torch.eye(networks.actions)

    def begin(self, roots: np.ndarray, simulations: int) -> "Imagination":
        self._trees, shape = np.arange(len(roots)), (simulations + 1, len(roots))
        self._latents = np.empty((*shape, roots.shape[1]), np.float32)
        self._latents[0] = roots
        self._memories = np.zeros((*shape, 2 * self._networks.prefix.size), np.float32)
        self._prefixes, self._depths = np.zeros(shape, np.float32), np.zeros(shape, int)
        return self

    @torch.no_grad()
    def __call__(self, new: int, parents: np.ndarray, actions: np.ndarray) -> Outcome:
        networks, support, above = self._networks, self._support, (parents, self._trees)
        latent = networks.dynamics(
            torch.from_numpy(self._latents[above]), self._one_hot[torch.tensor(actions)]
        )
        prefix_logits, memory = networks.prefix(latent, torch.from_numpy(self._memories[above]))
        prefixes, predictions = support.values(prefix_logits.numpy()), networks.prediction(latent).numpy()
        self._latents[new], self._depths[new] = latent.numpy(), self._depths[above] + 1
        goes_on = self._depths[new] % self._prefix_steps > 0
        self._memories[new], self._prefixes[new] = memory.numpy() * goes_on[:, None], prefixes * goes_on
        return Outcome(
            prefixes - self._prefixes[above], support.values(predictions), predictions[:, support.bins :]
        )
