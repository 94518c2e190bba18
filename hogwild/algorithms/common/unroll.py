"""Runs a model again over whole sequences of a rollout, through autograd."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hogwild.algorithms.common.actors import as_tensors
from hogwild.algorithms.common.environments import Arrays
from hogwild.algorithms.common.rollout import RolloutBuffer
from hogwild.networks.actor_critic import FeedForwardActorCritic, RecurrentActorCritic
from hogwild.networks.masks import masked


class Sequences(NamedTuple):
    """Whole rollouts of some environments."""

    observations: Arrays  # [T, B, ...]
    first_state: np.ndarray  # [B, state_size]
    ended: np.ndarray  # [T, B]: the memory is cleared after these steps

    @classmethod
    def of(cls, rollout: RolloutBuffer, first_state: np.ndarray, rows: np.ndarray) -> "Sequences":
        return cls(
            {name: array[:-1].take(rows, 1) for name, array in rollout.observations.items()},
            first_state[rows],
            (rollout.terminated | rollout.truncated).take(rows, 1),
        )


class Unrolled(NamedTuple):
    hidden: Tensor  # [T, B, hidden_size]; of a user's own model, its recurrent state
    outputs: Tensor  # [T, B, size]
    values: Tensor  # [T, B]


def unroll(model: nn.Module, sequences: Sequences, mask: str | None = None) -> Unrolled:
    """What needs no memory takes all the steps at once."""
    observations, state = as_tensors(sequences.observations), torch.from_numpy(sequences.first_state)
    ended, shape = torch.from_numpy(sequences.ended).unsqueeze(2), sequences.ended.shape
    together = {name: tensor.flatten(0, 1) for name, tensor in observations.items()}
    if type(model) is FeedForwardActorCritic:
        outputs, values, hidden = model.with_hidden(together)
    elif not state.numel():
        outputs, values, hidden = model(together, state.new_zeros(ended.numel(), 0))
    elif type(model) is RecurrentActorCritic:
        hidden = _run_cell(model.core, model.encoder(model.features(together)), state, ended)
        outputs, values = model.heads(hidden, hidden)
    else:
        steps = []
        for t, forget in enumerate(ended):
            steps.append(model({name: tensor[t] for name, tensor in observations.items()}, state))
            state = steps[-1][2].masked_fill(forget, 0)
        outputs, values, hidden = map(torch.cat, zip(*steps, strict=True))
    return Unrolled(*(part.unflatten(0, shape) for part in (hidden, masked(outputs, together, mask), values)))


def _run_cell(core: nn.Module, encoded: Tensor, state: Tensor, ended: Tensor) -> Tensor:
    """A GRU or LSTM cell's [T × B, memory] outputs for [T × B, width] inputs."""
    lstm, hidden = isinstance(core, nn.LSTMCell), []
    parts: Sequence[Tensor] = state.chunk(2, 1) if lstm else [state]
    for step, forget in zip(encoded.split(len(state)), ended, strict=True):
        parts = core(step, tuple(parts)) if lstm else [core(step, parts[0])]
        hidden.append(parts[0])
        if forget.any():
            parts = [part.masked_fill(forget, 0) for part in parts]
    return torch.cat(hidden)
