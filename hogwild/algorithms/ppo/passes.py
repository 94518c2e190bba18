"""The two ways to run stored sequences again and take the loss's gradient: autograd, or fused kernels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hogwild.algorithms.common.actors import as_tensors
from hogwild.algorithms.common.environments import Arrays
from hogwild.algorithms.ppo.loss import Coefficients, Lesson, Terms, clipped_loss, loss_gradient
from hogwild.fused.network import FusedNetwork
from hogwild.networks.actor_critic import RecurrentActorCritic
from hogwild.networks.distributions import Distribution


class Sequences(NamedTuple):
    """Whole rollouts of some environments."""

    observations: Arrays  # [T, B, ...]
    first_state: np.ndarray  # [B, state_size]
    ended: np.ndarray  # [T, B]: the memory is cleared after these steps


class AutogradPass:
    def __init__(self, model: nn.Module, distribution: Distribution) -> None:
        self._model, self._distribution = model, distribution

    def forward(self, sequences: Sequences, lesson: Lesson, coefficients: Coefficients) -> Terms:
        outputs, values = unroll(self._model, sequences)
        log_prob, entropy = self._distribution.score(outputs, torch.from_numpy(lesson.choices))
        self._loss, terms = clipped_loss(log_prob, entropy, values, lesson, coefficients)
        return terms

    def backward(self) -> None:
        self._loss.backward()


class FusedPass:
    def __init__(self, model: nn.Module) -> None:
        self._model = model
        self._networks: dict[tuple[int, ...], FusedNetwork] = {}  # minibatches may differ by one row

    def forward(self, sequences: Sequences, lesson: Lesson, coefficients: Coefficients) -> Terms:
        steps, rows = shape = sequences.ended.shape
        if shape not in self._networks:
            self._networks[shape] = FusedNetwork(self._model, steps, rows)
        network, self._ended = self._networks[shape], sequences.ended
        network.load_weights()
        network.states_before[0] = sequences.first_state
        for t in range(steps):
            if t:
                network.carry_state(t - 1, t, sequences.ended[t - 1])
            network.step(t, {name: array[t] for name, array in sequences.observations.items()}, rows)
        return Terms(
            *loss_gradient(network.outputs, network.actions, lesson, coefficients, network.d_outputs)
        )

    def backward(self) -> None:
        self._networks[self._ended.shape].backward(self._ended)


def unroll(model: nn.Module, sequences: Sequences) -> tuple[Tensor, Tensor]:
    """[T, B, size] outputs and [T, B] values. What needs no memory takes all the steps at once."""
    observations, state = as_tensors(sequences.observations), torch.from_numpy(sequences.first_state)
    ended, shape = torch.from_numpy(sequences.ended).unsqueeze(2), sequences.ended.shape
    together = {name: tensor.flatten(0, 1) for name, tensor in observations.items()}
    if not state.numel():
        outputs, values, _ = model(together, state.new_zeros(ended.numel(), 0))
    elif type(model) is RecurrentActorCritic:
        hidden = _remember(model.core, model.encoder(model.features(together)), state, ended)
        outputs, values = model.heads(hidden, hidden)
    else:
        steps = []
        for t, forget in enumerate(ended):
            *results, state = model({name: tensor[t] for name, tensor in observations.items()}, state)
            steps.append(results)
            state = state.masked_fill(forget, 0)
        outputs, values = map(torch.cat, zip(*steps, strict=True))
    return outputs.unflatten(0, shape), values.unflatten(0, shape)


def _remember(core: nn.Module, encoded: Tensor, state: Tensor, ended: Tensor) -> Tensor:
    """A GRU or LSTM cell's [T × B, memory] outputs for [T × B, width] inputs."""
    lstm, hidden = isinstance(core, nn.LSTMCell), []
    parts: Sequence[Tensor] = state.chunk(2, 1) if lstm else [state]
    for step, forget in zip(encoded.split(len(state)), ended, strict=True):
        parts = core(step, tuple(parts)) if lstm else [core(step, parts[0])]
        hidden.append(parts[0])
        if forget.any():
            parts = [part.masked_fill(forget, 0) for part in parts]
    return torch.cat(hidden)
