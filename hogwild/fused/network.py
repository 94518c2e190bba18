"""The built-in recurrent actor-critic, fused: one step forward at a time, and a whole rollout backward."""

import numpy as np
from torch import nn

from hogwild.engine.protocols import Observation
from hogwild.fused.bfloat16 import Pairs, room_for_factors
from hogwild.fused.cnn import FusedCNN, can_fuse_cnn
from hogwild.fused.elementwise import gru, gru_backward, relu, relu_backward
from hogwild.fused.layers import PackedLinear, linear, linear_backward
from hogwild.fused.matmul import LANES, load, padded, store
from hogwild.networks.actor_critic import RecurrentActorCritic
from hogwild.networks.features import FixedFeatures
from hogwild.networks.navigation_features import ImageAndVectorFeatures
from hogwild.networks.vision import PatchCNN
from hogwild_envs.jit import kernel
from hogwild_envs.sim.lanes import aligned_zeros

_NO_GRADIENT = np.zeros((0, 0, 0), np.float32)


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
            *(
                PackedLinear([(layer.weight, layer.bias)])
                for layer in model.encoder
                if isinstance(layer, nn.Linear)
            ),
            PackedLinear([(core.weight_ih, core.bias_ih)]),
            PackedLinear([(core.weight_hh, core.bias_hh)]),
            PackedLinear([(heads.policy.weight, heads.policy.bias), (heads.value.weight, heads.value.bias)]),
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

    def backward(self, ended: np.ndarray, d_states: np.ndarray | None = None) -> None:
        """Backpropagate `d_outputs` through time, and set the `.grad` of the model's parameters.

        `d_states` is a further gradient for `states_after`.
        """
        self._d_state.fill(0)
        _backward(
            self._sizes,
            self._transposed,
            self._gradients,
            self._inputs,
            self._gates,
            self.d_outputs,
            _NO_GRADIENT if d_states is None else d_states,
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


# The kernels number the layers: the encoder's, then the GRU's on its input and on its state, then the
# heads. `sizes` has each one's inputs and outputs. `pairs` is empty unless products are in bfloat16.

ArrayTuple = tuple[np.ndarray, ...]


@kernel(_nrt=False)
def carry(hidden: np.ndarray, state: np.ndarray, ended: np.ndarray) -> None:
    """Copy `hidden` to `state`, with zeros in the rows that `ended`."""
    for i in range(len(ended)):
        for j in range(0, state.shape[1], LANES):
            if ended[i]:
                store(state, i, j, 0.0)
            else:
                store(state, i, j, load(hidden, i, j))


@kernel(_nrt=False)
def forward(
    sizes: np.ndarray,
    weights: ArrayTuple,
    inputs: ArrayTuple,
    gates: np.ndarray,
    outputs: np.ndarray,
    scratch: ArrayTuple,
    pairs: Pairs,
    t: int,
    rows: int,
) -> None:
    """From the features and the state in `inputs` at step `t`, fill the rest of that step."""
    depth = len(weights) - 3
    for layer in range(depth):
        x, y = inputs[layer][t, :rows], inputs[layer + 1][t, :rows]
        linear(x, weights[layer], y, sizes[layer, 0], sizes[layer, 1], pairs)
        relu(y, y, sizes[layer, 1])

    memory = sizes[depth + 1, 0]
    from_input, from_state = scratch[depth][:rows], scratch[depth + 1][:rows]
    state, hidden = inputs[depth + 1][t, :rows], inputs[depth + 2][t, :rows]
    linear(inputs[depth][t, :rows], weights[depth], from_input, sizes[depth, 0], 3 * memory, pairs)
    linear(state, weights[depth + 1], from_state, memory, 3 * memory, pairs)
    gru(from_input, from_state, state, gates[t], hidden, memory)
    linear(hidden, weights[depth + 2], outputs[t], memory, sizes[depth + 2, 1], pairs)


@kernel(_nrt=False)
def _backward(
    sizes: np.ndarray,
    transposed: ArrayTuple,
    gradients: ArrayTuple,
    inputs: ArrayTuple,
    gates: np.ndarray,
    d_outputs: np.ndarray,
    d_states: np.ndarray,
    ended: np.ndarray,
    scratch: ArrayTuple,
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

    def through(layer: int, t: int, dy: np.ndarray, dx: np.ndarray) -> None:
        x, width, results = inputs[layer][t], sizes[layer, 0], sizes[layer, 1]
        linear_backward(x, transposed[layer], gradients[layer], dy, dx, width, results, pairs)

    for t in range(steps - 1, -1, -1):
        through(depth + 2, t, d_outputs[t], d_hidden)
        for i in range(d_states.shape[1]):
            for j in range(memory):
                d_hidden[i, j] += d_states[t, i, j]
        for i in range(rows):
            carried = 0.0 if ended[t, i] else 1.0
            for j in range(0, memory, LANES):
                from_later = load(direct, i, j) + load(through_gates, i, j)
                store(d_hidden, i, j, load(d_hidden, i, j) + carried * from_later)
        gru_backward(gates[t], inputs[depth + 1][t], d_hidden, d_from_input, d_from_state, direct, memory)
        through(depth + 1, t, d_from_state, through_gates)
        for layer in range(depth, 0, -1):
            below = scratch[layer - 1]
            through(layer, t, scratch[layer], below)
            relu_backward(inputs[layer][t], below, below, sizes[layer, 0])
        through(0, t, scratch[0], d_features[t])
