"""The passes of `--model mlp` without autograd. A learned image encoder in front of them stays in torch."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from hogwild.algorithms.common.actors import as_tensors
from hogwild.algorithms.efficientzero.networks import MlpNetworks, Support, compiled_unsquashed
from hogwild.algorithms.efficientzero.passes import FEWEST_PAIRS, Unrolled, UnrollInputs
from hogwild.algorithms.efficientzero.search import SearchStep
from hogwild.engine.protocols import Observation
from hogwild.fused.elementwise import cosine, layer_norm, lstm, lstm_backward, relu, softmax_exp
from hogwild.fused.layers import BufferedSequential, PackedLinear
from hogwild.fused.matmul import LANES, load, padded, product, store
from hogwild.networks.features import FixedFeatures
from hogwild_envs.jit import FAST_MATH, kernel
from hogwild_envs.sim.lanes import aligned_zeros, larger

ROWS_AT_ONCE = 48  # of a search's step, so that each layer's result stays in the nearest cache


def can_fuse_networks(networks: MlpNetworks) -> bool:
    return networks.prefix.size % LANES == 0 and networks.dynamics.norm.normalized_shape[0] % LANES == 0


class FusedPasses:
    """The twin of `AutogradPasses`."""

    def __init__(self, networks: MlpNetworks) -> None:
        self._features = networks.representation.features.eval()
        self._encoder = BufferedSequential(networks.representation.layers, self._features.size)
        self._latent = latent = self._encoder.outputs
        self._hidden = networks.prefix.size
        self._dynamics = BufferedSequential(networks.dynamics.change, latent + networks.actions)
        self._norm = BufferedSequential([networks.dynamics.norm], latent)
        self._prediction = BufferedSequential(networks.prediction, latent)
        self._gates = BufferedSequential([networks.prefix.gates], latent + self._hidden)
        self._head = BufferedSequential(networks.prefix.head, self._hidden)
        self._projector = BufferedSequential(networks.consistency.projector, latent)
        self._predictor = BufferedSequential(networks.consistency.predictor, self._projector.outputs)
        self._per_step = (self._dynamics, self._norm, self._gates, self._head)
        self.search_layers = [layer for part in (*self._per_step, self._prediction) for layer in part.linears]
        self._linears = (
            self._encoder.linears + self.search_layers + self._projector.linears + self._predictor.linears
        )
        self._one_hot = np.eye(networks.actions, dtype=np.float32)
        self._learned_features: Tensor | None = None
        self.load_weights()

    def load_weights(self) -> None:
        for layer in self._linears:
            layer.load_weights()

    def encode(self, observation: Observation, *, training: bool = False) -> np.ndarray:
        rows = self._encoder.rows(len(next(iter(observation.values()))))
        if isinstance(self._features, FixedFeatures):
            self._features.write(observation, self._encoder.input[rows])
        else:
            with torch.set_grad_enabled(training):
                self._learned_features = features = self._features(as_tensors(observation))
            self._encoder.input[rows, : self._features.size] = features.detach().numpy()
        return self._encoder.forward(rows)[:, : self._latent]

    def predict(self, latent: np.ndarray) -> np.ndarray:
        rows = self._prediction.rows(len(latent))
        self._prediction.input[rows, : self._latent] = latent
        return self._prediction.forward(rows)

    def unroll(self, inputs: UnrollInputs, prefix_steps: int) -> Unrolled:
        steps, batch = inputs.actions.shape
        for part in self._per_step:
            all_rows = part.rows(steps * batch)
        self._unroll_inputs, self._prefix_steps = inputs, prefix_steps
        self._compares = np.count_nonzero(inputs.compared) >= FEWEST_PAIRS
        # First, since the backward pass needs the buffers as the imagined states leave them.
        real = self._project(self.encode(inputs.results)).copy() if self._compares else None

        latents = np.empty((steps + 1, batch, self._latent), np.float32)
        latents[0] = self.encode(inputs.observation, training=True)
        self._saved = []
        for step, actions in enumerate(inputs.actions):
            if step % prefix_steps == 0:
                hidden, cell = aligned_zeros(2, batch, self._hidden)
            rows, previous_cell = slice(step * batch, (step + 1) * batch), cell.copy()
            latents[step + 1], hidden, gates = self._advance(rows, latents[step], actions, hidden, cell)
            self._saved.append((rows, gates, previous_cell))

        cosines = np.zeros(np.count_nonzero(inputs.compared), np.float32)
        if real is not None:
            rows = self._predictor.rows(len(real))
            self._predictor.input[rows] = self._project(latents[1:][inputs.compared])
            predicted = self._predictor.forward(rows)
            cosine(predicted, real, cosines, self._predictor.d_output, self._predictor.outputs)
        return Unrolled(
            self.predict(latents.reshape(-1, self._latent)), self._head.forward(all_rows), cosines
        )

    def backward(self, gradients: Unrolled) -> None:
        (steps, batch), latent, size = self._unroll_inputs.actions.shape, self._latent, self._hidden
        d_predicted = _backward_from(self._prediction, gradients.predictions)
        d_latents = d_predicted[:, :latent].reshape(steps + 1, batch, latent)
        if self._compares:
            slopes = self._predictor.d_output[: len(gradients.cosines)] * gradients.cosines[:, None]
            d_compared = _backward_from(self._projector, _backward_from(self._predictor, slopes))
            d_latents[1:][self._unroll_inputs.compared] += d_compared[:, :latent]
        d_hidden = _backward_from(self._head, gradients.prefixes)
        d_cell = aligned_zeros(batch, size)
        for step, (rows, gates, previous_cell) in reversed(list(enumerate(self._saved))):
            lstm_backward(gates, previous_cell, d_hidden[rows], d_cell, self._gates.d_output[rows], size)
            d_gates_input = self._gates.backward(rows)
            if step % self._prefix_steps:
                d_hidden[rows.start - batch : rows.start, :size] += d_gates_input[:, latent : latent + size]
            else:
                d_cell.fill(0)
            # The gradient is halved at each imagined state.
            self._norm.d_output[rows, :latent] = (d_latents[step + 1] + d_gates_input[:, :latent]) / 2
            self._dynamics.d_output[rows] = d_sum = self._norm.backward(rows)
            d_latents[step] += d_sum[:, :latent] + self._dynamics.backward(rows)[:, :latent]

        learned = self._learned_features
        trains_features = learned is not None and learned.requires_grad
        d_features = _backward_from(self._encoder, d_latents[0], to_input=trains_features)
        if learned is not None and trains_features:
            learned.backward(torch.from_numpy(d_features[:, : self._features.size].copy()))
        for layer in self._linears:
            layer.store_gradients()

    def _advance(
        self, rows: slice, latent: np.ndarray, actions: np.ndarray, hidden: np.ndarray, cell: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """The next state, the LSTM's next hidden state and its gates. `cell` is moved on in place."""
        width, size = self._latent, self._hidden
        dynamics_input, gates_input = self._dynamics.input[rows], self._gates.input[rows]
        next_hidden = self._head.input[rows]
        dynamics_input[:, :width] = latent
        dynamics_input[:, width : width + len(self._one_hot)] = self._one_hot[actions]
        np.add(self._dynamics.forward(rows)[:, :width], latent, out=self._norm.input[rows, :width])
        gates_input[:, :width] = latent = self._norm.forward(rows)[:, :width]
        gates_input[:, width : width + size] = hidden
        gates = self._gates.forward(rows)
        lstm(gates, cell, next_hidden, size)
        return latent, next_hidden[:, :size], gates

    def _project(self, latent: np.ndarray) -> np.ndarray:
        rows = self._projector.rows(len(latent))
        self._projector.input[rows, : self._latent] = latent
        return self._projector.forward(rows)


def _backward_from(part: BufferedSequential, gradient: np.ndarray, *, to_input: bool = True) -> np.ndarray:
    rows, columns = gradient.shape
    part.d_output[:rows, :columns] = gradient
    return part.backward(slice(0, rows), to_input=to_input)


class FusedImagination:
    """The twin of `Imagination`, for one search after another.

    An imagined step is one compiled call: at this size, Python between the layers would cost most.
    `layers` are the dynamics' two, the LSTM's gates, the value prefix's head and the prediction's two.
    """

    def __init__(self, layers: Sequence[PackedLinear], support: Support, prefix_steps: int) -> None:
        self._weights = tuple(layer.weights for layer in layers)
        self._sizes = np.array([(layer.inputs, layer.outputs) for layer in layers])
        latent, memory = layers[1].outputs, layers[3].inputs
        widths = (latent + memory, memory, memory, LANES, *(layer.outputs for layer in layers))
        self._scratch = tuple(aligned_zeros(ROWS_AT_ONCE, padded(width)) for width in widths)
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
        self._outcome = SearchStep(rewards, values, np.empty((len(roots), self._actions), np.float32))
        return self

    def __call__(self, new: int, parents: np.ndarray, actions: np.ndarray) -> SearchStep:
        network = self._weights, self._sizes, self._scratch, self._bins, self._prefix_steps
        moves = (np.ascontiguousarray(part, np.int32) for part in (parents, actions))
        _imagine(*network, self._states, new, *moves, *self._outcome)
        return self._outcome


@kernel(_nrt=False)
def _imagine(
    weights: tuple[np.ndarray, ...],
    sizes: np.ndarray,
    scratch: tuple[np.ndarray, ...],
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
    gates_input, cell, hidden, spare, inner, change, gates, prefix, trunk, prediction = scratch
    width, latent, memory, classes = sizes[0, 1], sizes[1, 1], sizes[3, 0], sizes[3, 1]
    trees, tail = len(parents), latent + 2 * memory
    for first in range(0, trees, ROWS_AT_ONCE):
        rows = min(ROWS_AT_ONCE, trees - first)
        for i in range(rows):
            above = parents[first + i] * trees + first + i
            _copy(states, above, 0, gates_input, i, 0, latent + memory)
            _copy(states, above, latent + memory, cell, i, 0, memory)

        product(gates_input, weights[0], inner, rows, latent, width)
        for i in range(rows):
            for j in range(0, width, LANES):  # a one-hot action picks a row of the weights
                store(inner, i, j, load(inner, i, j) + load(weights[0], latent + actions[first + i], j))
        relu(inner[:rows], inner, width)
        product(inner, weights[1], change, rows, width, latent)
        for i in range(rows):
            for j in range(0, latent, LANES):
                store(change, i, j, load(change, i, j) + load(gates_input, i, j))
        layer_norm(change[:rows], gates_input, trunk.reshape(-1), latent)

        product(gates_input, weights[2], gates, rows, latent + memory, 4 * memory)
        lstm(gates[:rows], cell, hidden, memory)
        product(hidden, weights[3], prefix, rows, memory, classes)
        product(gates_input, weights[4], trunk, rows, latent, width)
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
            _copy(gates_input, i, 0, states, here, 0, latent)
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
    """The twin of `Support.values`, for one row."""
    tops = load(logits, row, 0) + load(bins, 2, 0)
    for j in range(LANES, classes, LANES):
        tops = larger(load(logits, row, j) + load(bins, 2, j), tops)
    store(spare, 0, 0, tops)
    top = spare[0, 0]
    for lane in range(1, LANES):
        top = max(top, spare[0, lane])
    totals = sums = load(bins, 1, 0) * 0.0
    for j in range(0, classes, LANES):
        shares = softmax_exp(load(logits, row, j) - top) * load(bins, 1, j)
        totals, sums = totals + shares, sums + shares * load(bins, 0, j)
    store(spare, 0, 0, totals)
    store(spare, 1, 0, sums)
    total = weighted = np.float32(0)
    for lane in range(LANES):
        total, weighted = total + spare[0, lane], weighted + spare[1, lane]
    return compiled_unsquashed(weighted / total)
