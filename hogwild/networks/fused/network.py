"""The buffers of the fused passes, and their traffic with a torch model's weights and gradients."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor, nn

from hogwild.engine.protocols import Observation
from hogwild.networks.actor_critic import RecurrentActorCritic
from hogwild.networks.features import FixedFeatures
from hogwild.networks.fused.lanes import LANES, aligned_zeros, padded
from hogwild.networks.fused.passes import backward, carry, forward
from hogwild.networks.fused.products import transpose


def can_fuse(model: nn.Module) -> bool:
    """True for the built-in GRU model with fixed features, discrete actions and widths in whole lanes."""
    return (
        type(model) is RecurrentActorCritic
        and isinstance(model.features, FixedFeatures)
        and isinstance(model.core, nn.GRUCell)
        and model.heads.log_std is None
        and all(layer.out_features % LANES == 0 for layer in model.encoder if isinstance(layer, nn.Linear))
        and model.state_size % LANES == 0
    )


class FusedNetwork:
    """Runs `model` for `steps` steps of `batch` rows, keeping what the backward pass needs.

    Step number `steps` is spare, for forward passes that get no gradient.
    """

    def __init__(self, model: nn.Module, steps: int, batch: int) -> None:
        assert isinstance(model, RecurrentActorCritic) and isinstance(model.features, FixedFeatures)
        self._features = model.features
        core, heads = model.core, model.heads
        # Each layer's weights and biases; the two heads share one product.
        self._layers: list[Sequence[tuple[Tensor, Tensor]]] = [
            *([(layer.weight, layer.bias)] for layer in model.encoder if isinstance(layer, nn.Linear)),
            [(core.weight_ih, core.bias_ih)],
            [(core.weight_hh, core.bias_hh)],
            [(heads.policy.weight, heads.policy.bias), (heads.value.weight, heads.value.bias)],
        ]
        sizes = [(parts[0][0].shape[1], sum(len(bias) for _, bias in parts)) for parts in self._layers]
        self._sizes = np.array(sizes)
        self._weights = tuple(aligned_zeros(-(-i // 4) * 4 + 1, padded(o)) for i, o in sizes)
        self._gradients = tuple(aligned_zeros(*weights.shape) for weights in self._weights)
        self._transposed = tuple(aligned_zeros(o + 1, padded(i)) for i, o in sizes)
        self._inputs = tuple(aligned_zeros(steps + 1, batch, padded(i)) for i, _ in sizes)

        memory, actions = model.state_size, heads.policy.out_features
        self._scratch = tuple(aligned_zeros(batch, padded(o)) for o in [*self._sizes[:-1, 1], memory])
        self._gates = aligned_zeros(steps + 1, batch, padded(4 * memory))
        self._d_state = aligned_zeros(2, batch, padded(memory))
        self.actions = actions
        # [T + 1, B, padded]: the logits, then the value. `d_outputs` takes the loss's gradient for them.
        self.outputs = aligned_zeros(steps + 1, batch, padded(actions + 1))
        self.d_outputs = aligned_zeros(*self.outputs.shape)
        self.states_before = self._inputs[-2][..., :memory]
        self.states_after = self._inputs[-1][..., :memory]

    def load_weights(self) -> None:
        """Take the model's current weights; they must stay the same until after `backward`."""
        for parts, (inputs, outputs), weights, transposed in zip(
            self._layers, self._sizes, self._weights, self._transposed, strict=True
        ):
            start = 0
            for weight, bias in parts:
                rows = slice(start, start := start + len(bias))
                transposed[rows, :inputs] = weight.detach().numpy()
                weights[-1, rows] = bias.detach().numpy()
            transpose(transposed, weights, outputs, inputs)

    def carry_state(self, source: int, t: int, ended: np.ndarray) -> None:
        """Start step `t` from the state after step `source`, or from zeros in rows that `ended`."""
        carry(self._inputs[-1][source], self._inputs[-2][t], ended)

    def step(self, t: int, observation: Observation, rows: int) -> None:
        self._features.write(observation, self._inputs[0][t, :rows])
        forward(self._sizes, self._weights, self._inputs, self._gates, self.outputs, self._scratch, t, rows)

    def backward(self, ended: np.ndarray) -> None:
        """Backpropagate `d_outputs` through time, and set the `.grad` of the model's parameters."""
        for array in (*self._gradients, self._d_state):
            array.fill(0)
        backward(
            self._sizes,
            self._transposed,
            self._gradients,
            self._inputs,
            self._gates,
            self.d_outputs,
            ended,
            self._scratch,
            self._d_state,
        )
        for parts, gradients in zip(self._layers, self._gradients, strict=True):
            start = 0
            for weight, bias in parts:
                columns = slice(start, start := start + len(bias))
                part = gradients if columns.start == 0 else np.ascontiguousarray(gradients[:, columns])
                transpose(part, _gradient_of(weight), weight.shape[1], len(bias))
                _gradient_of(bias)[:] = gradients[-1, columns]


def _gradient_of(parameter: Tensor) -> np.ndarray:
    if parameter.grad is None:
        parameter.grad = parameter.new_zeros(parameter.shape)
    return parameter.grad.numpy()
