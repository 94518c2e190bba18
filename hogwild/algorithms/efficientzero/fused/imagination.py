"""A search's imagined step as one compiled call: at this size, Python between the layers costs most."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hogwild.algorithms.efficientzero.fused.kernels import layer_norm, lstm, relu
from hogwild.algorithms.efficientzero.networks import Support, compiled_unsquashed
from hogwild.algorithms.efficientzero.search import Outcome
from hogwild.fused.lanes import LANES, aligned_zeros, at_least, at_most, load, padded, store
from hogwild.fused.layers import Dense
from hogwild.fused.matmul import product
from hogwild_envs.jit import FAST_MATH, kernel

ROWS = 48  # at once, so that each layer's result stays in the nearest cache

Arrays = tuple[np.ndarray, ...]


class FusedImagination:
    """The twin of `Imagination`, for one search after another.

    `layers` are the dynamics' two, the LSTM's gates, the value prefix's head and the prediction's two.
    """

    def __init__(self, layers: Sequence[Dense], support: Support, prefix_steps: int) -> None:
        self._weights = tuple(layer.weights for layer in layers)
        self._sizes = np.array([(layer.inputs, layer.outputs) for layer in layers])
        latent, memory = layers[1].outputs, layers[3].inputs
        widths = (latent + memory, memory, memory, LANES, *(layer.outputs for layer in layers))
        self._scratch = tuple(aligned_zeros(ROWS, padded(width)) for width in widths)
        self._bins = aligned_zeros(3, padded(support.bins))  # each column's point, weight and penalty
        self._bins[0, : support.bins], self._bins[1, : support.bins] = support.points, 1
        self._bins[2, support.bins :] = -1e30
        self._prefix_steps, self._latent = prefix_steps, latent
        self._actions = layers[5].outputs - support.bins
        self._states = aligned_zeros(0, latent + 2 * memory + LANES)

    def begin(self, roots: np.ndarray, simulations: int) -> "FusedImagination":
        """A row of `_states` has the state, the LSTM's two, the value prefix and the steps within it."""
        if len(self._states) < (rows := len(roots) * (simulations + 1)):
            self._states = aligned_zeros(rows, self._states.shape[1])
        self._states[: len(roots), : self._latent] = roots
        self._states[: len(roots), self._latent :] = 0
        rewards, values = np.empty((2, len(roots)), np.float32)
        self._outcome = Outcome(rewards, values, np.empty((len(roots), self._actions), np.float32))
        return self

    def __call__(self, new: int, parents: np.ndarray, actions: np.ndarray) -> Outcome:
        network = self._weights, self._sizes, self._scratch, self._bins, self._prefix_steps
        moves = (np.ascontiguousarray(part, np.int32) for part in (parents, actions))
        _imagine(*network, self._states, new, *moves, *self._outcome)
        return self._outcome


@kernel(_nrt=False)
def _imagine(
    weights: Arrays,
    sizes: np.ndarray,
    scratch: Arrays,
    bins: np.ndarray,
    prefix_steps: int,
    states: np.ndarray,
    new: int,
    parents: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    values: np.ndarray,
    logits: np.ndarray,
) -> None:
    read, cell, hidden, spare, inner, change, gates, prefix, trunk, prediction = scratch
    width, latent, memory, classes = sizes[0, 1], sizes[1, 1], sizes[3, 0], sizes[3, 1]
    trees, tail = len(parents), latent + 2 * memory
    for first in range(0, trees, ROWS):
        rows = min(ROWS, trees - first)
        for i in range(rows):
            above = parents[first + i] * trees + first + i
            _copy(states, above, 0, read, i, 0, latent + memory)
            _copy(states, above, latent + memory, cell, i, 0, memory)

        product(read, weights[0], inner, rows, latent, width)
        for i in range(rows):
            for j in range(0, width, LANES):  # a one-hot action picks a row of the weights
                store(
                    inner,
                    i,
                    j,
                    at_least(load(inner, i, j) + load(weights[0], latent + actions[first + i], j), 0.0),
                )
        product(inner, weights[1], change, rows, width, latent)
        for i in range(rows):
            for j in range(0, latent, LANES):
                store(change, i, j, load(change, i, j) + load(read, i, j))
        layer_norm(change[:rows], read, trunk.reshape(-1), latent)

        product(read, weights[2], gates, rows, latent + memory, 4 * memory)
        lstm(gates[:rows], cell, hidden, memory)
        product(hidden, weights[3], prefix, rows, memory, classes)
        product(read, weights[4], trunk, rows, latent, width)
        relu(trunk[:rows], trunk, width)
        product(trunk, weights[5], prediction, rows, width, sizes[5, 1])

        for i in range(rows):
            tree = first + i
            above, here = parents[tree] * trees + tree, new * trees + tree
            total = _value(prefix, i, classes, bins, spare)
            rewards[tree] = total - states[above, tail]
            values[tree] = _value(prediction, i, classes, bins, spare)
            for action in range(logits.shape[1]):
                logits[tree, action] = prediction[i, classes + action]
            _copy(read, i, 0, states, here, 0, latent)
            if states[above, tail + 1] + 1 < prefix_steps:
                _copy(hidden, i, 0, states, here, latent, memory)
                _copy(cell, i, 0, states, here, latent + memory, memory)
                states[here, tail], states[here, tail + 1] = total, states[above, tail + 1] + 1
            else:
                for j in range(latent, tail + LANES, LANES):
                    store(states, here, j, 0.0)


@kernel(_nrt=False)
def _copy(source: np.ndarray, i: int, j: int, target: np.ndarray, row: int, column: int, count: int) -> None:
    for k in range(0, count, LANES):
        store(target, row, column + k, load(source, i, j + k))


@kernel(_nrt=False, fastmath=FAST_MATH)
def _value(logits: np.ndarray, row: int, classes: int, bins: np.ndarray, spare: np.ndarray) -> float:
    tops = load(logits, row, 0) + load(bins, 2, 0)
    for j in range(LANES, classes, LANES):
        tops = at_least(tops, load(logits, row, j) + load(bins, 2, j))
    store(spare, 0, 0, tops)
    top = spare[0, 0]
    for lane in range(1, LANES):
        top = max(top, spare[0, lane])
    totals = sums = load(bins, 1, 0) * 0.0
    for j in range(0, classes, LANES):
        shares = _exp(load(logits, row, j) - top) * load(bins, 1, j)
        totals, sums = totals + shares, sums + shares * load(bins, 0, j)
    store(spare, 0, 0, totals)
    store(spare, 1, 0, sums)
    total = weighted = np.float32(0)
    for lane in range(LANES):
        total, weighted = total + spare[0, lane], weighted + spare[1, lane]
    return compiled_unsquashed(weighted / total)


@kernel(_nrt=False)
def _exp(x: Any) -> Any:
    """For x up to 0, within 1e-6: Taylor's series of exp(x / 16), squared four times."""
    x = at_most(at_least(x, -24.0), 0.0) * (1 / 16)
    y = (((((x * (1 / 720) + 1 / 120) * x + 1 / 24) * x + 1 / 6) * x + 0.5) * x + 1.0) * x + 1.0
    y = y * y
    y = y * y
    y = y * y
    return y * y
