"""A whole `MLP` or GRU cell as one node of autograd's graph, which spares most of a small network's time.

Each writes its parameters' gradients itself, adding to the `.grad` that they had when it was made.
"""

from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from hogwild.fused import elementwise
from hogwild.networks.blocks import MLP, GRUCell, NoisyLinear


def fuse(model: nn.Module, random: np.random.Generator) -> None:
    """For a worker's own model, once its parameters and gradients are in their final places."""
    for module in model.modules():
        if isinstance(module, MLP):
            module.fused = _Shortcut(_Stack(module, random), next(module.parameters()))
        elif isinstance(module, GRUCell):
            module.fused = _Shortcut(_Gru(module), module.weight_ih)


class _Passes(Protocol):
    def forward(self, *inputs: np.ndarray) -> tuple[np.ndarray, Any]:
        """The result, and what the backward pass needs."""
        ...

    def backward(self, kept: Any, gradient: np.ndarray, *, learns: bool, passes_on: bool) -> tuple[Any, ...]:
        """The gradient of each input. `gradient` may be overwritten."""
        ...


class _Shortcut:
    """`anchor` stands for all the parameters: they learn if it requires a gradient."""

    def __init__(self, passes: _Passes, anchor: Tensor) -> None:
        self._passes, self._anchor = passes, anchor

    def __call__(self, *inputs: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            return _Node.apply(self._passes, self._anchor, *inputs)
        return torch.from_numpy(self._passes.forward(*(each.detach().numpy() for each in inputs))[0])


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, passes: _Passes, anchor: Tensor, *inputs: Tensor) -> Tensor:
        context.passes = passes
        result, context.kept = passes.forward(*(each.detach().numpy() for each in inputs))
        return torch.from_numpy(result)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        _, learns, *wanted = context.needs_input_grad
        own = np.array(gradient.numpy(), order="C")
        results = context.passes.backward(context.kept, own, learns=learns, passes_on=any(wanted))
        return None, None, *(None if each is None else torch.from_numpy(each) for each in results)


class _Views:
    def __init__(self, parameter: Tensor) -> None:
        if parameter.grad is None and parameter.requires_grad:
            parameter.grad = torch.zeros_like(parameter)
        self.value = parameter.detach().numpy()
        self.gradient: Any = None if parameter.grad is None else parameter.grad.numpy()


class _Layer:
    """A linear map, and if it is `hidden`, any layer norm and a ReLU."""

    def __init__(self, linear: Any, norm: nn.LayerNorm | None, *, hidden: bool) -> None:
        self.weight, self.bias, self.hidden = _Views(linear.weight), _Views(linear.bias), hidden
        self.norm = (_Views(norm.weight), _Views(norm.bias), norm.eps) if norm else None
        self.noisy = linear if isinstance(linear, NoisyLinear) else None
        if self.noisy:
            self.deviations = _Views(linear.weight_deviation), _Views(linear.bias_deviation)


class _Stack:
    def __init__(self, mlp: MLP, random: np.random.Generator) -> None:
        self._random, self._layers = random, []
        parts = [*mlp, None]
        for linear, after in zip(mlp, parts[1:], strict=True):
            if isinstance(linear, nn.Linear | NoisyLinear):
                norm = after if isinstance(after, nn.LayerNorm) else None
                self._layers.append(_Layer(linear, norm, hidden=after is not None))

    def forward(self, *inputs: np.ndarray) -> tuple[np.ndarray, Any]:
        values, kept = inputs[0], []
        for layer in self._layers:
            weight, bias, noise, normed = layer.weight.value, layer.bias.value, None, None
            if layer.noisy and layer.noisy.training:
                noise = self._random.standard_normal(sum(weight.shape), np.float32)
                weight, bias = elementwise.perturbed(
                    weight, bias, *(each.value for each in layer.deviations), noise
                )
            before, values = values, values @ weight.T
            if layer.norm:
                gain, shift, eps = layer.norm
                normed = values
                values, scales = elementwise.norm_and_relu(normed, bias, gain.value, shift.value, eps)
                kept.append((before, weight, noise, values, normed, scales))
                continue
            values += bias
            if layer.hidden:
                np.maximum(values, 0, out=values)
            kept.append((before, weight, noise, values if layer.hidden else None, None, None))
        return values, kept

    def backward(self, kept: Any, gradient: np.ndarray, *, learns: bool, passes_on: bool) -> tuple[Any, ...]:
        for layer, (before, weight, noise, after, normed, scales) in zip(
            self._layers[::-1], kept[::-1], strict=True
        ):
            if layer.norm:
                gain, shift, _ = layer.norm
                d_gain, d_shift = elementwise.through_norm(gradient, after, normed, scales, gain.value)
                if learns:
                    gain.gradient += d_gain
                    shift.gradient += d_shift
            elif layer.hidden:
                elementwise.through_relu(gradient, after)
            if learns:
                d_weight, d_bias = gradient.T @ before, elementwise.column_sums(gradient)
                layer.weight.gradient += d_weight
                layer.bias.gradient += d_bias
                if noise is not None:
                    elementwise.add_to_deviations(
                        d_weight, d_bias, noise, *(each.gradient for each in layer.deviations)
                    )
            if layer is self._layers[0] and not passes_on:
                return (None,)
            gradient = gradient * weight if len(weight) == 1 else gradient @ weight
        return (gradient,)


class _Gru:
    def __init__(self, cell: GRUCell) -> None:
        self._inner = _Views(cell.weight_ih), _Views(cell.bias_ih)
        self._recurrent = _Views(cell.weight_hh), _Views(cell.bias_hh)

    def forward(self, *inputs: np.ndarray) -> tuple[np.ndarray, Any]:
        """Without a second input, the memory is zero."""
        (weight, bias), (recurrent, recurrent_bias) = self._inner, self._recurrent
        size, memory = len(bias.value) // 3, inputs[1] if len(inputs) > 1 else None
        seen = inputs[0] @ weight.value.T + bias.value
        held = recurrent_bias.value[None] + (0 if memory is None else memory @ recurrent.value.T)
        gates = 0.5 + 0.5 * np.tanh(0.5 * (seen[:, : 2 * size] + held[:, : 2 * size]))
        reset, keep, recalled = gates[:, :size], gates[:, size:], held[:, 2 * size :]
        fresh = np.tanh(seen[:, 2 * size :] + reset * recalled)
        change = -fresh if memory is None else memory - fresh
        return fresh + keep * change, (inputs, gates, np.ascontiguousarray(recalled), fresh, change)

    def backward(self, kept: Any, gradient: np.ndarray, *, learns: bool, passes_on: bool) -> tuple[Any, ...]:
        inputs, *parts = kept
        d_seen, d_held = elementwise.through_gates(gradient, *parts)
        if learns:
            for (weight, bias), d_sums, index in ((self._inner, d_seen, 0), (self._recurrent, d_held, 1)):
                bias.gradient += elementwise.column_sums(d_sums)
                if index < len(inputs):
                    weight.gradient += d_sums.T @ inputs[index]
        d_input = d_seen @ self._inner[0].value
        return (d_input,) if len(inputs) == 1 else (d_input, gradient + d_held @ self._recurrent[0].value)
