"""The buffers of the fused passes over the built-in recurrent model."""

from typing import Any

import numpy as np
from torch import nn

from hogwild.engine.protocols import Observation
from hogwild.fused.bfloat16 import (
    ROWS_MULTIPLE,
    Pairs,
    add_rounded_outer_products,
    room_for_factors,
    rounded_product,
)
from hogwild.fused.cnn import FusedCNN, can_fuse_cnn
from hogwild.fused.lanes import LANES, aligned_zeros, at_least, at_most, load, padded, store, where_positive
from hogwild.fused.layers import Dense
from hogwild.fused.matmul import add_outer_products, product
from hogwild.networks.actor_critic import RecurrentActorCritic
from hogwild.networks.features import FixedFeatures
from hogwild.networks.navigation_features import ImageAndVectorFeatures
from hogwild.networks.vision import PatchCNN
from hogwild_envs.jit import kernel


def can_fuse(model: nn.Module) -> bool:
    """True for the built-in GRU model with discrete actions, widths in whole lanes and no ResNet."""
    return (
        type(model) is RecurrentActorCritic
        and (
            isinstance(model.features, FixedFeatures)
            or (
                type(model.features) is ImageAndVectorFeatures
                and all(map(can_fuse_cnn, model.features.images))
            )
        )
        and isinstance(model.core, nn.GRUCell)
        and model.heads.log_std is None
        and all(layer.out_features % LANES == 0 for layer in model.encoder if isinstance(layer, nn.Linear))
        and model.state_size % LANES == 0
    )


class FusedNetwork:
    """Runs `model` for `steps` steps of `batch` rows, keeping what the backward pass needs.

    Step number `steps` is spare, for forward passes that get no gradient.
    """

    def __init__(self, model: nn.Module, steps: int, batch: int, *, bfloat16: bool = False) -> None:
        assert isinstance(model, RecurrentActorCritic)
        features, core, heads = model.features, model.core, model.heads
        self._cnns, self._learned_features = [], 0
        if isinstance(features, ImageAndVectorFeatures):
            for network in features.images:
                assert isinstance(network, PatchCNN)
                self._cnns.append(FusedCNN(network, self._learned_features, steps, batch))
                self._learned_features += network.size
            features = features.vectors
        assert isinstance(features, FixedFeatures)
        self.fixed_features = features
        self._d_features = aligned_zeros(steps, batch, self._learned_features)

        layers = [
            *(Dense([(layer.weight, layer.bias)]) for layer in model.encoder if isinstance(layer, nn.Linear)),
            Dense([(core.weight_ih, core.bias_ih)]),
            Dense([(core.weight_hh, core.bias_hh)]),
            Dense([(heads.policy.weight, heads.policy.bias), (heads.value.weight, heads.value.bias)]),
        ]
        self._layers = layers + [layer for cnn in self._cnns for layer in cnn.layers]
        self._sizes = np.array([(layer.inputs, layer.outputs) for layer in layers])
        self._weights = tuple(layer.weights for layer in layers)
        self._gradients = tuple(layer.gradients for layer in layers)
        self._transposed = tuple(layer.transposed for layer in layers)
        self._inputs = tuple(aligned_zeros(steps + 1, batch, padded(layer.inputs)) for layer in layers)

        memory, actions = model.state_size, heads.policy.out_features
        self._scratch = tuple(aligned_zeros(batch, padded(o)) for o in [*self._sizes[:-1, 1], memory])
        self._gates = aligned_zeros(steps + 1, batch, padded(4 * memory))
        self._d_state = aligned_zeros(2, batch, padded(memory))
        self._pairs = room_for_factors(batch * bfloat16, int(self._sizes.max()))
        self.actions = actions
        # [T + 1, B, padded]: the logits, then the value. `d_outputs` takes the loss's gradient for them.
        self.outputs = aligned_zeros(steps + 1, batch, padded(actions + 1))
        self.d_outputs = aligned_zeros(*self.outputs.shape)
        self.buffers = (
            self._sizes,
            self._weights,
            self._inputs,
            self._gates,
            self.outputs,
            self._scratch,
            self._pairs,
        )
        self.states_before = self._inputs[-2][..., :memory]
        self.states_after = self._inputs[-1][..., :memory]

    def load_weights(self) -> None:
        """Take the model's current weights; they must stay the same until after `backward`."""
        for layer in self._layers:
            layer.load_weights()

    def carry_state(self, source: int, t: int, ended: np.ndarray) -> None:
        """Start step `t` from the state after step `source`, or from zeros in rows that `ended`."""
        carry(self._inputs[-1][source], self._inputs[-2][t], ended)

    def step(self, t: int, observation: Observation, rows: int) -> None:
        features = self._inputs[0][t, :rows]
        for cnn in self._cnns:
            cnn.write(t, observation, features)
        self.fixed_features.write(observation, features, self._learned_features)
        forward(*self.buffers, t, rows)

    def backward(self, ended: np.ndarray) -> None:
        """Backpropagate `d_outputs` through time, and set the `.grad` of the model's parameters."""
        self._d_state.fill(0)
        backward(
            self._sizes,
            self._transposed,
            self._gradients,
            self._inputs,
            self._gates,
            self.d_outputs,
            ended,
            self._scratch,
            self._pairs,
            self._d_state,
            self._d_features,
        )
        for cnn in self._cnns:
            cnn.backward(self._d_features[: len(ended)])
        for layer in self._layers:
            layer.store_gradients()


Arrays = tuple[np.ndarray, ...]
TANH_LIMIT = 6.2  # beyond it the fraction would pass 1


@kernel(_nrt=False)
def tanh(x: Any) -> Any:
    """Lambert's continued fraction, cut where its error is below 1e-5."""
    x = at_most(at_least(x, -TANH_LIMIT), TANH_LIMIT)
    s = x * x
    above = (((s + 990.0) * s + 135135.0) * s + 4729725.0) * s + 34459425.0
    below = (((45.0 * s + 13860.0) * s + 945945.0) * s + 16216200.0) * s + 34459425.0
    return x * above / below


@kernel(_nrt=False)
def _product(
    a: np.ndarray, b: np.ndarray, out: np.ndarray, rows: int, inner: int, columns: int, pairs: Pairs
) -> None:
    if len(pairs[0]) and rows % ROWS_MULTIPLE == 0:
        rounded_product(a, b, out, rows, inner, columns, pairs)
    else:
        product(a, b, out, rows, inner, columns)


@kernel(_nrt=False)
def _add_outer_products(
    a: np.ndarray, b: np.ndarray, out: np.ndarray, rows: int, inner: int, columns: int, pairs: Pairs
) -> None:
    if len(pairs[0]) and rows % ROWS_MULTIPLE == 0:
        add_rounded_outer_products(a, b, out, rows, inner, columns, pairs)
    else:
        add_outer_products(a, b, out, rows, inner, columns)


@kernel(_nrt=False)
def carry(hidden: np.ndarray, state: np.ndarray, ended: np.ndarray) -> None:
    for i in range(len(ended)):
        for j in range(0, state.shape[1], LANES):
            store(state, i, j, where_positive(load(hidden, i, j), 1 - ended[i]))


@kernel(_nrt=False)
def forward(
    sizes: np.ndarray,
    weights: Arrays,
    inputs: Arrays,
    gates: np.ndarray,
    outputs: np.ndarray,
    scratch: Arrays,
    pairs: Pairs,
    t: int,
    rows: int,
) -> None:
    """From the features and the state in `inputs` at step `t`, fill the rest of that step."""
    depth = len(weights) - 3
    for layer in range(depth):
        result = inputs[layer + 1][t]
        _product(inputs[layer][t], weights[layer], result, rows, sizes[layer, 0], sizes[layer, 1], pairs)
        for i in range(rows):
            for j in range(0, sizes[layer, 1], LANES):
                store(result, i, j, at_least(load(result, i, j), 0.0))

    memory = sizes[depth + 1, 0]
    from_input, from_state = scratch[depth], scratch[depth + 1]
    state, hidden, saved = inputs[depth + 1][t], inputs[depth + 2][t], gates[t]
    _product(inputs[depth][t], weights[depth], from_input, rows, sizes[depth, 0], 3 * memory, pairs)
    _product(state, weights[depth + 1], from_state, rows, memory, 3 * memory, pairs)
    for i in range(rows):
        for j in range(0, 2 * memory, LANES):
            store(saved, i, j, 0.5 * tanh(0.5 * (load(from_input, i, j) + load(from_state, i, j))) + 0.5)
        for j in range(0, memory, LANES):
            recalled = load(from_state, i, 2 * memory + j)
            new = tanh(load(from_input, i, 2 * memory + j) + load(saved, i, j) * recalled)
            store(saved, i, 2 * memory + j, new)
            store(saved, i, 3 * memory + j, recalled)
            store(hidden, i, j, new + load(saved, i, memory + j) * (load(state, i, j) - new))
    _product(hidden, weights[depth + 2], outputs[t], rows, memory, sizes[depth + 2, 1], pairs)


@kernel(_nrt=False)
def backward(
    sizes: np.ndarray,
    transposed: Arrays,
    gradients: Arrays,
    inputs: Arrays,
    gates: np.ndarray,
    d_outputs: np.ndarray,
    ended: np.ndarray,
    scratch: Arrays,
    pairs: Pairs,
    d_state: np.ndarray,
    d_features: np.ndarray,
) -> None:
    """Add the weights' gradients to `gradients`. None flows from a step into one that `ended`.

    `scratch[layer]` holds the gradient of that layer's result, but the last holds that of the heads'
    input; `d_state` is [2, B, memory], for the state's two routes, and starts as zeros. `d_features` gets
    the gradient of as many of the first features as it has columns.
    """
    steps, rows = ended.shape
    depth = len(gradients) - 3
    memory = sizes[depth + 1, 0]
    d_from_input, d_from_state, d_hidden = scratch[depth], scratch[depth + 1], scratch[depth + 2]
    direct, through_gates = d_state[0], d_state[1]
    for t in range(steps - 1, -1, -1):
        state, saved, heads = inputs[depth + 1][t], gates[t], sizes[depth + 2, 1]
        _add_outer_products(
            inputs[depth + 2][t], d_outputs[t], gradients[depth + 2], rows, memory, heads, pairs
        )
        _product(d_outputs[t], transposed[depth + 2], d_hidden, rows, heads, memory, pairs)
        for i in range(rows):
            carried = 0.0 if ended[t, i] else 1.0
            for j in range(0, memory, LANES):
                d = load(d_hidden, i, j) + carried * (load(direct, i, j) + load(through_gates, i, j))
                reset, update = load(saved, i, j), load(saved, i, memory + j)
                new, recalled = load(saved, i, 2 * memory + j), load(saved, i, 3 * memory + j)
                d_new = d * (1.0 - update) * (1.0 - new * new)
                d_reset = d_new * recalled * reset * (1.0 - reset)
                d_update = d * (load(state, i, j) - new) * update * (1.0 - update)
                store(d_from_input, i, j, d_reset)
                store(d_from_input, i, memory + j, d_update)
                store(d_from_input, i, 2 * memory + j, d_new)
                store(d_from_state, i, j, d_reset)
                store(d_from_state, i, memory + j, d_update)
                store(d_from_state, i, 2 * memory + j, d_new * reset)
                store(direct, i, j, d * update)
        _add_outer_products(state, d_from_state, gradients[depth + 1], rows, memory, 3 * memory, pairs)
        _product(d_from_state, transposed[depth + 1], through_gates, rows, 3 * memory, memory, pairs)

        for layer in range(depth, -1, -1):
            given, width, results = inputs[layer][t], sizes[layer, 0], sizes[layer, 1]
            _add_outer_products(given, scratch[layer], gradients[layer], rows, width, results, pairs)
            if layer:
                below = scratch[layer - 1]
                _product(scratch[layer], transposed[layer], below, rows, results, width, pairs)
                for i in range(rows):
                    for j in range(0, width, LANES):
                        store(below, i, j, where_positive(load(below, i, j), load(given, i, j)))
        _product(scratch[0], transposed[0], d_features[t], rows, sizes[0, 1], d_features.shape[2], pairs)
