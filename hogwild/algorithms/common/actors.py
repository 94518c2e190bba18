"""A model acting during a rollout, through autograd or the fused kernels, and keeping its forward pass."""

import math
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from hogwild.engine.protocols import Observation
from hogwild.fused.network import FusedNetwork
from hogwild.networks.actor_critic import state_size
from hogwild.networks.distributions import Distribution
from hogwild_envs.jit import FAST_MATH, kernel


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
    """For the models that the compiled kernels can run, with discrete actions."""

    def __init__(self, model: nn.Module, steps: int, batch: int, *, bfloat16: bool = False) -> None:
        self.network = FusedNetwork(model, steps, batch, bfloat16=bfloat16)
        self._steps, self._batch = steps, batch
        self._choices = np.zeros((batch, 1), np.int64)

    def begin(self) -> None:
        self.network.load_weights()
        carried = self.network.states_after[self._steps - 1]
        carried[np.isnan(carried)] = 0

    def act(self, t: int, observation: Observation, ended: np.ndarray, noise: np.ndarray) -> np.ndarray:
        network = self.network
        network.carry_state((t - 1) % self._steps, t, ended)
        network.step(t, observation, self._batch)
        sample(network.outputs, t, network.actions, noise, self._choices)
        return self._choices

    def first_state(self) -> np.ndarray:
        return self.network.states_before[0]

    def outputs(self) -> np.ndarray:
        return self.network.outputs[: self._steps, :, : self.network.actions]

    def values(self) -> np.ndarray:
        return self.network.outputs[: self._steps, :, self.network.actions].copy()

    def values_after(self, t: np.ndarray, rows: np.ndarray, observation: Observation) -> np.ndarray:
        network, spare = self.network, self._steps
        network.states_before[spare, : len(rows)] = network.states_after[t, rows]
        network.step(spare, observation, len(rows))
        return network.outputs[spare, : len(rows), network.actions]


@kernel(fastmath=FAST_MATH)
def sample(outputs: np.ndarray, t: int, actions: int, noise: np.ndarray, choices: np.ndarray) -> None:
    """Draw each row's choice from the `actions` logits in `outputs[t, row]`, with uniform `noise`."""
    cumulative = np.empty(actions, np.float32)
    for row in range(len(choices)):
        highest, total = outputs[t, row, 0], np.float32(0)
        for action in range(1, actions):
            highest = max(highest, outputs[t, row, action])
        for action in range(actions):
            total += math.exp(outputs[t, row, action] - highest)
            cumulative[action] = total
        choice = 0
        for action in range(actions - 1):
            choice += cumulative[action] <= noise[row, 0] * total
        choices[row, 0] = choice


@kernel(fastmath=FAST_MATH, _nrt=False)
def softmax(outputs: np.ndarray, t: int, row: int, probabilities: np.ndarray) -> tuple[Any, Any]:
    """Fill `probabilities` from the logits in `outputs[t, row]`; return their log-sum-exp and entropy."""
    highest, total, weighted = outputs[t, row, 0], np.float32(0), np.float32(0)
    for action in range(1, len(probabilities)):
        highest = max(highest, outputs[t, row, action])
    for action in range(len(probabilities)):
        probabilities[action] = math.exp(outputs[t, row, action] - highest)
        total += probabilities[action]
        weighted += probabilities[action] * (outputs[t, row, action] - highest)
    for action in range(len(probabilities)):
        probabilities[action] /= total
    log_total = math.log(total)
    return highest + log_total, log_total - weighted / total
