"""The buffers of the fused passes over the built-in recurrent model."""

import numpy as np
from torch import nn

from hogwild.engine.protocols import Observation
from hogwild.fused.cnn import FusedCNN, can_fuse_cnn
from hogwild.fused.dense import Dense
from hogwild.fused.lanes import LANES, aligned_zeros, padded
from hogwild.fused.passes import backward, carry, forward
from hogwild.fused.rounding import room_for_factors
from hogwild.networks.actor_critic import RecurrentActorCritic
from hogwild.networks.features import FixedFeatures
from hogwild.networks.navigator_features import SightedFeatures
from hogwild.networks.vision.patch_cnn import PatchCNN


def can_fuse(model: nn.Module) -> bool:
    """True for the built-in GRU model with discrete actions, widths in whole lanes and no ResNet."""
    return (
        type(model) is RecurrentActorCritic
        and (
            isinstance(model.features, FixedFeatures)
            or (type(model.features) is SightedFeatures and all(map(can_fuse_cnn, model.features.images)))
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
        if isinstance(features, SightedFeatures):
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
