"""Running the networks in torch: unrolled for training, and step by step for the search.

`fused.py` has compiled twins of `AutogradPasses` and `Imagination`.
"""

from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from hogwild.algorithms.common.actors import as_tensors
from hogwild.algorithms.efficientzero.networks import EfficientZeroNetworks, Support
from hogwild.algorithms.efficientzero.search import SearchStep
from hogwild.engine.protocols import Observation

FEWEST_PAIRS = 2  # for the consistency loss's batch norm


class UnrollInputs(NamedTuple):
    """B real beginnings, and K actions to imagine from each."""

    observation: Observation  # [B, ...]
    actions: np.ndarray  # [K, B]
    compared: np.ndarray  # [K, B]: the steps whose real result is known and wanted
    results: Observation  # of those steps, in order


class Unrolled(NamedTuple):
    """The outputs of an unroll, or their gradients. Logits may be followed by columns of padding."""

    predictions: np.ndarray  # [(K + 1) × B, bins + A]
    prefixes: np.ndarray  # [K × B, bins]
    cosines: np.ndarray  # one for each compared step


class Passes(Protocol):
    """The networks as functions of arrays. Results may be overwritten by the next call."""

    def load_weights(self) -> None:
        """Call it after the networks' weights have changed."""
        ...

    def encode(self, observation: Observation) -> np.ndarray: ...

    def predict(self, latent: np.ndarray) -> np.ndarray: ...

    def unroll(self, inputs: UnrollInputs, prefix_steps: int) -> Unrolled: ...

    def backward(self, gradients: Unrolled) -> None:
        """Leave the last unroll's gradient in the networks. It is halved at each imagined state."""
        ...


class AutogradPasses:
    """Batch norm uses its running statistics, except in an unroll."""

    def __init__(self, networks: EfficientZeroNetworks) -> None:
        self._networks, self._one_hot = networks.eval(), torch.eye(networks.actions)
        self._outputs: list[Tensor] = []

    def load_weights(self) -> None:
        pass

    @torch.no_grad()
    def encode(self, observation: Observation) -> np.ndarray:
        return self._networks.representation(as_tensors(observation)).numpy()

    @torch.no_grad()
    def predict(self, latent: np.ndarray) -> np.ndarray:
        return self._networks.prediction(torch.from_numpy(latent)).numpy()

    def unroll(self, inputs: UnrollInputs, prefix_steps: int) -> Unrolled:
        networks = self._networks.train()
        latents, prefixes = [networks.representation(as_tensors(inputs.observation))], []
        for step, actions in enumerate(self._one_hot[torch.tensor(inputs.actions)]):
            latents.append(networks.dynamics(latents[-1], actions))
            latents[-1].register_hook(lambda gradient: gradient / 2)
            if step % prefix_steps == 0:
                memory = torch.zeros(len(actions), 2 * networks.prefix.size)
            prefix, memory = networks.prefix(latents[-1], memory)
            prefixes.append(prefix)
        cosines = torch.zeros(int(inputs.compared.sum()), requires_grad=True)
        if len(cosines) >= FEWEST_PAIRS:
            with torch.no_grad():
                real = networks.representation(as_tensors(inputs.results))
            cosines = networks.consistency(torch.stack(latents[1:])[torch.from_numpy(inputs.compared)], real)
        self._outputs = [networks.prediction(torch.cat(latents)), torch.cat(prefixes), cosines]
        networks.eval()
        return Unrolled(*(output.detach().numpy() for output in self._outputs))

    def backward(self, gradients: Unrolled) -> None:
        torch.autograd.backward(self._outputs, [torch.from_numpy(gradient) for gradient in gradients])
        self._outputs = []


class Imagination:
    """The networks as a `SearchModel`.

    It keeps each node's state. A reward is the growth of the value prefix, which restarts as in training.
    """

    def __init__(self, networks: EfficientZeroNetworks, support: Support, prefix_steps: int) -> None:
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
    def __call__(self, new: int, parents: np.ndarray, actions: np.ndarray) -> SearchStep:
        networks, support, above = self._networks, self._support, (parents, self._trees)
        latent = networks.dynamics(
            torch.from_numpy(self._latents[above]), self._one_hot[torch.tensor(actions)]
        )
        prefix_logits, memory = networks.prefix(latent, torch.from_numpy(self._memories[above]))
        prefixes, predictions = support.values(prefix_logits.numpy()), networks.prediction(latent).numpy()
        self._latents[new], self._depths[new] = latent.numpy(), self._depths[above] + 1
        goes_on = self._depths[new] % self._prefix_steps > 0
        self._memories[new], self._prefixes[new] = memory.numpy() * goes_on[:, None], prefixes * goes_on
        return SearchStep(
            prefixes - self._prefixes[above], support.values(predictions), predictions[:, support.bins :]
        )
