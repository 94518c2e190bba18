"""A whole `MLP` or `GRUCell` as one node of autograd's graph, which spares most of a small network's time.

A node writes its parameters' gradients itself, adding to the `.grad` that they had when it was made.
"""

from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from hogwild.fused.elementwise import add_bias_backward, gru, gru_backward
from hogwild.fused.layers import NOT_WANTED, BlasLinear, FusedSequential, NoisyBlasLinear
from hogwild.fused.matmul import whole_lanes
from hogwild.networks.blocks import MLP, GRUCell, NoisyLinear
from hogwild.networks.navigation_features import NavigationFeatures


def _empty(shape: tuple[int, ...]) -> np.ndarray:
    return np.empty(shape, np.float32)


def fuse(model: nn.Module, random: np.random.Generator) -> None:
    """For a worker's own model, once its parameters and gradients are in their final places."""
    for module in model.modules():
        if isinstance(module, MLP):
            module.fused = _FusedCall(_MlpPasses(module, random), next(module.parameters()))
        elif isinstance(module, GRUCell):
            module.fused = _FusedCall(_GruPasses(module), module.weight_ih)
        elif isinstance(module, NavigationFeatures):
            module.fused = True


class _Passes(Protocol):
    def forward(self, *inputs: np.ndarray) -> tuple[np.ndarray, Any]:
        """The result, and what the backward pass needs."""
        ...

    def backward(self, saved: Any, dy: np.ndarray, *, to_inputs: bool) -> tuple[np.ndarray, ...]:
        """The gradient of each input. It may be NOT_WANTED unless `to_inputs`."""
        ...


class _FusedCall:
    """`parameter` stands for all of them in the graph, so that the backward pass runs if they learn."""

    def __init__(self, passes: _Passes, parameter: Tensor) -> None:
        self._passes, self._parameter = passes, parameter

    def __call__(self, *inputs: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            return _Node.apply(self._passes, self._parameter, *inputs)
        return torch.from_numpy(self._passes.forward(*map(Tensor.numpy, inputs))[0])


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, passes: _Passes, parameter: Tensor, *inputs: Tensor) -> Tensor:
        context.passes = passes
        result, context.saved = passes.forward(*map(Tensor.numpy, inputs))
        return torch.from_numpy(result)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        dy, to_inputs = np.ascontiguousarray(gradient.numpy()), any(context.needs_input_grad[2:])
        results = context.passes.backward(context.saved, dy, to_inputs=to_inputs)
        return None, None, *[None if each is NOT_WANTED else torch.from_numpy(each) for each in results]


class _MlpPasses:
    """Each call has buffers of its own, since a graph may hold several calls of one network."""

    def __init__(self, mlp: MLP, random: np.random.Generator) -> None:
        def make_linear(module: Any) -> BlasLinear:
            if isinstance(module, NoisyLinear):
                return NoisyBlasLinear(module, random)
            return BlasLinear(module.weight, module.bias)

        self._sequence = FusedSequential(mlp, mlp.get_parameter("0.weight").shape[1], make_linear)

    def forward(self, *inputs: np.ndarray) -> tuple[np.ndarray, Any]:
        (x,) = inputs
        values = self._sequence.value_buffers(x, _empty((len(x), self._sequence.outputs)), _empty)
        return values[-1], (values, self._sequence.forward(values))

    def backward(self, saved: Any, dy: np.ndarray, *, to_inputs: bool) -> tuple[np.ndarray, ...]:
        dx = _empty((len(dy), self._sequence.inputs)) if to_inputs else NOT_WANTED
        values, by_layer = saved
        self._sequence.backward(values, by_layer, self._sequence.gradient_buffers(dx, dy, _empty))
        return (dx,)


class _GruPasses:
    def __init__(self, cell: GRUCell) -> None:
        self._input = BlasLinear(cell.weight_ih, cell.bias_ih)
        self._recurrent = BlasLinear(cell.weight_hh, cell.bias_hh)
        self._size, self._width = cell.hidden_size, whole_lanes(cell.hidden_size)

    def forward(self, *inputs: np.ndarray) -> tuple[np.ndarray, Any]:
        """Without a second input the state is zero, which spares its products."""
        x, rows = inputs[0], len(inputs[0])
        from_input, from_state = _empty((2, rows, 3 * self._size))
        saved = [self._input.forward(x, from_input)]
        if len(inputs) > 1:
            saved.append(self._recurrent.forward(inputs[1], from_state))
            state = self._padded(inputs[1])
        else:
            saved.append(self._recurrent.bias.tensor.requires_grad)
            from_state[:], state = self._recurrent.bias.value, np.zeros((rows, self._width), np.float32)
        gates, hidden = _empty((rows, 4 * self._width)), _empty((rows, self._width))
        gru(self._padded(from_input), self._padded(from_state), state, gates, hidden, self._width)
        return self._unpadded(hidden), (inputs, state, gates, *saved)

    def backward(self, saved: Any, dy: np.ndarray, *, to_inputs: bool) -> tuple[np.ndarray, ...]:
        inputs, state, gates, of_input, of_state = saved
        results = *_empty((2, len(dy), 3 * self._width)), np.empty_like(state)
        gru_backward(gates, state, self._padded(dy), *results, self._width)
        d_from_input, d_from_state, direct = map(self._unpadded, results)
        dx = _empty(inputs[0].shape)
        self._input.backward(inputs[0], NOT_WANTED, of_input, d_from_input, dx)
        if len(inputs) == 1:
            if of_state:
                add_bias_backward(d_from_state, self._recurrent.bias.gradient)
            return (dx,)
        through_gates = np.empty_like(direct)
        self._recurrent.backward(inputs[1], NOT_WANTED, of_state, d_from_state, through_gates)
        return dx, direct + through_gates

    def _padded(self, gates: np.ndarray) -> np.ndarray:
        """With each gate widened to whole vectors, as the kernels need it."""
        if self._size == self._width:
            return np.ascontiguousarray(gates)
        result = np.zeros((len(gates), gates.shape[1] // self._size, self._width), np.float32)
        result[..., : self._size] = gates.reshape(len(gates), -1, self._size)
        return result.reshape(len(gates), -1)

    def _unpadded(self, gates: np.ndarray) -> np.ndarray:
        if self._size == self._width:
            return gates
        return gates.reshape(len(gates), -1, self._width)[..., : self._size].copy().reshape(len(gates), -1)
