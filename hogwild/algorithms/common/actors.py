"""A model acting during a rollout, through autograd or the fused kernels, and keeping its forward pass."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from hogwild.engine.protocols import Observation
from hogwild.fused.distributions import FusedDistribution
from hogwild.fused.network import FusedNetwork
from hogwild.networks.actor_critic import state_size
from hogwild.networks.distributions import Distribution


def as_tensors(observation: Observation) -> dict[str, Tensor]:
    return {name: torch.from_numpy(array) for name, array in observation.items()}


class Actor(Protocol):
    """A model acting for a batch. It keeps the recurrent state, and its forward passes for learning."""

    def begin(self) -> None:
        """Start a rollout with the model's current weights."""
        ...

    def act(self, t: int, observation: Observation, ended: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Choose for step `t`, first forgetting the past in rows whose last step `ended` an episode."""
        ...

    def first_state(self) -> np.ndarray:
        """[B, state_size]: the memory with which the rollout began."""
        ...

    def outputs(self) -> np.ndarray:
        """[T, B, size]: the distributions that the choices were drawn from."""
        ...

    def values(self) -> np.ndarray:
        """[T, B], as estimated while acting."""
        ...

    def values_after(self, t: np.ndarray, rows: np.ndarray, observation: Observation) -> np.ndarray:
        """The values of up to B observations, each seen after step `t[i]` of row `rows[i]`."""
        ...


class AutogradActor:
    """For any model. With `keep_graph`, a learner can differentiate the acting pass itself."""

    def __init__(
        self, model: nn.Module, distribution: Distribution, batch: int, *, keep_graph: bool = True
    ) -> None:
        self._model, self._distribution, self._keep_graph = model, distribution, keep_graph
        self._state = self._first_state = torch.zeros(batch, state_size(model))
        self._steps: list[tuple[Tensor, Tensor, Tensor]] = []

    def begin(self) -> None:
        self._state = self._state.detach().nan_to_num(0, 0, 0)
        self._steps.clear()

    def act(self, t: int, observation: Observation, ended: np.ndarray, noise: np.ndarray) -> np.ndarray:
        if self._state.numel() and np.count_nonzero(ended):
            self._state = self._state.masked_fill(torch.from_numpy(ended[:, None].copy()), 0)
        if t == 0:
            self._first_state = self._state
        with torch.set_grad_enabled(self._keep_graph):
            outputs, value, self._state = self._model(as_tensors(observation), self._state)
        self._steps.append((outputs, value, self._state))
        return self._distribution.choose(outputs.detach().numpy(), noise)

    def graph(self) -> tuple[Tensor, Tensor]:
        """[T, B, size] outputs and [T, B] values, with their history."""
        outputs, values, _ = zip(*self._steps, strict=True)
        return torch.stack(outputs), torch.stack(values)

    def first_state(self) -> np.ndarray:
        return self._first_state.numpy()

    def outputs(self) -> np.ndarray:
        return np.stack([outputs.detach().numpy() for outputs, _, _ in self._steps])

    def values(self) -> np.ndarray:
        return np.stack([value.detach().numpy() for _, value, _ in self._steps])

    def values_after(self, t: np.ndarray, rows: np.ndarray, observation: Observation) -> np.ndarray:
        states = np.stack([state.detach().numpy() for _, _, state in self._steps])[t, rows]
        # Batch norm cannot train on a lone row, and must not change what the graph has saved.
        self._model.eval()
        with torch.no_grad():
            values = self._model(as_tensors(observation), torch.from_numpy(states))[1]
        self._model.train()
        return values.numpy()


class FusedActor:
    """For the models that the compiled kernels can run."""

    def __init__(self, network: FusedNetwork, distribution: Distribution) -> None:
        self.network, self.distribution = network, FusedDistribution(distribution)
        self._steps, self._batch = network.steps, network.batch
        self._choices: np.ndarray = np.zeros((self._batch, distribution.noise_size), distribution.choice_type)

    def begin(self) -> None:
        self.network.load_weights()
        carried = self.network.states_after[self._steps - 1]
        carried[np.isnan(carried)] = 0

    def act(self, t: int, observation: Observation, ended: np.ndarray, noise: np.ndarray) -> np.ndarray:
        network = self.network
        network.carry_state((t - 1) % self._steps, t, ended)
        network.step(t, observation, self._batch)
        head = self.distribution
        head.sample(head.ends, network.outputs[t], head.own_noise(noise), self._choices)
        return self._choices

    def first_state(self) -> np.ndarray:
        return self.network.states_before[0]

    def outputs(self) -> np.ndarray:
        return self.network.outputs[: self._steps, :, : self.network.size]

    def values(self) -> np.ndarray:
        return self.network.outputs[: self._steps, :, self.network.size].copy()

    def values_after(self, t: np.ndarray, rows: np.ndarray, observation: Observation) -> np.ndarray:
        network, spare = self.network, self._steps
        network.states_before[spare, : len(rows)] = network.states_after[t, rows]
        network.step(spare, observation, len(rows))
        return network.outputs[spare, : len(rows), network.size]
