"""The fused twins of torch's layers, and sequences of them.

A linear layer has two forms, which differ in who multiplies. `PackedLinear` lays its weights out for
`matmul.py` once, and suits many small batches between updates. `BlasLinear` leaves them where torch keeps
them, and suits large batches and weights that change between calls.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from torch import Tensor, nn

from hogwild.fused.bfloat16 import ROWS_MULTIPLE, Pairs, add_rounded_outer_products, rounded_product
from hogwild.fused.elementwise import (
    add_bias,
    affine,
    affine_backward,
    batch_norm,
    batch_norm_backward,
    column_sums,
    layer_norm,
    layer_norm_backward,
    relu,
    relu_backward,
)
from hogwild.fused.matmul import add_outer_products, padded, product, transpose, whole_lanes
from hogwild.networks.blocks import NoisyLinear
from hogwild_envs.jit import FAST_MATH, kernel
from hogwild_envs.sim.lanes import aligned_zeros

NOT_WANTED = np.zeros((0, 0), np.float32)  # in place of `dx`, for a linear layer


class FusedLayer:
    """Works in the caller's buffers, which have a row for each example."""

    outputs: int
    needs_input = False  # whether the backward pass reads `x`; otherwise it reads `y`

    def forward(self, x: np.ndarray, y: np.ndarray) -> Any:
        """Fill `y`, and return whatever else the backward pass needs."""
        raise NotImplementedError

    def backward(self, x: np.ndarray, y: np.ndarray, saved: Any, dy: np.ndarray, dx: np.ndarray) -> None:
        """Fill `dx`, and add to the gradients of any parameters."""
        raise NotImplementedError


# Linear layers.


@kernel(_nrt=False)
def linear(
    x: np.ndarray, weights: np.ndarray, y: np.ndarray, inputs: int, outputs: int, pairs: Pairs | None
) -> None:
    """With a `PackedLinear`'s weights. In bfloat16 if `pairs` has room for the factors."""
    if pairs is not None and len(pairs[0]) and len(x) % ROWS_MULTIPLE == 0:
        rounded_product(x, weights, y, len(x), inputs, outputs, pairs)
    else:
        product(x, weights, y, len(x), inputs, outputs)


@kernel(_nrt=False)
def linear_backward(
    x: np.ndarray,
    transposed: np.ndarray,
    gradients: np.ndarray,
    dy: np.ndarray,
    dx: np.ndarray,
    inputs: int,
    outputs: int,
    pairs: Pairs | None,
) -> None:
    """Adds to `gradients`. `dx` gets the gradient of as many inputs as it has columns for."""
    if pairs is not None and len(pairs[0]) and len(x) % ROWS_MULTIPLE == 0:
        add_rounded_outer_products(x, dy, gradients, len(x), inputs, outputs, pairs)
    else:
        add_outer_products(x, dy, gradients, len(x), inputs, outputs)
    linear(dy[: len(x)], transposed, dx, outputs, min(inputs, dx.shape[1]), pairs)


class PackedLinear(FusedLayer):
    """`parts` are (weight, bias) pairs that share their input, and so one product.

    `weights` is [inputs + the bias, outputs], and `transposed` is [outputs + a row of zeros, inputs].
    A convolution's inputs are its window, ordered by row, column and channel if `channels_last`.
    """

    needs_input = True

    def __init__(self, parts: Sequence[tuple[Tensor, Tensor]], *, channels_last: bool = False) -> None:
        self._parts, self._channels_last = parts, channels_last
        self.inputs, self.outputs = parts[0][0][0].numel(), sum(len(bias) for _, bias in parts)
        self.weights = aligned_zeros(whole_lanes(self.inputs) + 1, padded(self.outputs))
        self.gradients = aligned_zeros(*self.weights.shape)
        self.transposed = aligned_zeros(self.outputs + 1, padded(self.inputs))

    def forward(self, x: np.ndarray, y: np.ndarray) -> None:
        linear(x, self.weights, y, self.inputs, self.outputs, None)

    def backward(self, x: np.ndarray, y: np.ndarray, saved: None, dy: np.ndarray, dx: np.ndarray) -> None:
        linear_backward(x, self.transposed, self.gradients, dy, dx, self.inputs, self.outputs, None)

    def load_weights(self) -> None:
        """Take the model's current weights; they must stay the same until after the backward pass."""
        start = 0
        for weight, bias in self._parts:
            rows = slice(start, start := start + len(bias))
            ordered = self._ordered(weight.detach().numpy())
            self.transposed[rows, : self.inputs] = ordered.reshape(len(bias), -1)
            self.weights[-1, rows] = bias.detach().numpy()
        transpose(self.transposed, self.weights, self.outputs, self.inputs)

    def store_gradients(self) -> None:
        """Set the `.grad` of the model's parameters, and clear the sums for the next pass."""
        start = 0
        for weight, bias in self._parts:
            columns = slice(start, start := start + len(bias))
            gradient = self._ordered(_gradient_of(weight))
            if gradient.ndim == 2 and not columns.start:
                transpose(self.gradients, gradient, self.inputs, len(bias))
            else:
                gradient[:] = self.gradients[: self.inputs, columns].T.reshape(gradient.shape)
            _gradient_of(bias)[:] = self.gradients[-1, columns]
        self.gradients.fill(0)

    def _ordered(self, weight: np.ndarray) -> np.ndarray:
        return weight.transpose(0, 2, 3, 1) if self._channels_last else weight


def _gradient_of(parameter: Tensor) -> np.ndarray:
    if parameter.grad is None:
        parameter.grad = parameter.new_zeros(parameter.shape)
    return parameter.grad.numpy()


class _Parameter:
    """Views of a parameter and of its `.grad`, both of which must stay where they are."""

    def __init__(self, parameter: Tensor) -> None:
        self.tensor, self.value = parameter, parameter.detach().numpy()
        self.gradient = _gradient_of(parameter) if parameter.requires_grad else NOT_WANTED


class BlasLinear(FusedLayer):
    """It needs no padding. It learns from a forward pass during which its weight requires a gradient."""

    needs_input = True

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self.weight, self.bias = _Parameter(weight), _Parameter(bias)
        self.outputs, self.inputs = weight.shape

    def forward(self, x: np.ndarray, y: np.ndarray) -> Any:
        weight, bias, noise = self._draw_weights()
        np.matmul(x[:, : self.inputs], weight.T, out=y[:, : self.outputs])
        add_bias(y, bias)
        return weight, noise, self.weight.tensor.requires_grad

    def backward(self, x: np.ndarray, y: np.ndarray, saved: Any, dy: np.ndarray, dx: np.ndarray) -> None:
        (weight, noise, learns), d_sums = saved, dy[:, : self.outputs]
        if learns:
            self._add_gradients(d_sums.T @ x[:, : self.inputs], column_sums(dy, self.outputs), noise)
        if dx is not NOT_WANTED:
            multiply = np.multiply if self.outputs == 1 else np.matmul  # matmul is slow at outer products
            multiply(d_sums, weight, out=dx[:, : self.inputs])

    def _draw_weights(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The weight and bias for one pass, and any noise that went into them."""
        return self.weight.value, self.bias.value, None

    def _add_gradients(self, d_weight: np.ndarray, d_bias: np.ndarray, noise: np.ndarray | None) -> None:
        self.weight.gradient += d_weight
        self.bias.gradient += d_bias


class NoisyBlasLinear(BlasLinear):
    def __init__(self, module: NoisyLinear, random: np.random.Generator) -> None:
        super().__init__(module.weight, module.bias)
        self._module, self._random = module, random
        self._deviations = _Parameter(module.weight_deviation), _Parameter(module.bias_deviation)

    def _draw_weights(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        if not self._module.training:
            return super()._draw_weights()
        noise = self._random.standard_normal(self.outputs + self.inputs, np.float32)
        deviations = (deviation.value for deviation in self._deviations)
        weight, bias = _perturbed(self.weight.value, self.bias.value, *deviations, noise)
        return weight, bias, noise

    def _add_gradients(self, d_weight: np.ndarray, d_bias: np.ndarray, noise: np.ndarray | None) -> None:
        super()._add_gradients(d_weight, d_bias, noise)
        if noise is not None:
            _add_to_deviations(d_weight, d_bias, noise, *(each.gradient for each in self._deviations))


@kernel(fastmath=FAST_MATH)
def _perturbed(
    weight: np.ndarray, bias: np.ndarray, deviation: np.ndarray, bias_deviation: np.ndarray, noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A noisy layer's weight and bias. `noise`, for outputs then inputs, is squashed in place."""
    noise[:] = np.sign(noise) * np.sqrt(np.abs(noise))
    after, before, result = noise[: len(bias)], noise[len(bias) :], np.empty_like(weight)
    for row in range(len(weight)):
        factor = after[row]
        for i in range(len(before)):
            result[row, i] = weight[row, i] + deviation[row, i] * factor * before[i]
    return result, bias + bias_deviation * after


@kernel(fastmath=FAST_MATH)
def _add_to_deviations(
    d_weight: np.ndarray,
    d_bias: np.ndarray,
    noise: np.ndarray,
    d_deviation: np.ndarray,
    d_bias_deviation: np.ndarray,
) -> None:
    before = noise[len(d_bias) :]
    for row in range(len(d_bias)):
        factor = noise[row]
        d_bias_deviation[row] += d_bias[row] * factor
        for i in range(len(before)):
            d_deviation[row, i] += d_weight[row, i] * factor * before[i]


# Layers that keep their width.


class FusedReLU(FusedLayer):
    def __init__(self, width: int) -> None:
        self.outputs = width

    def forward(self, x: np.ndarray, y: np.ndarray) -> None:
        relu(x, y, self.outputs)

    def backward(self, x: np.ndarray, y: np.ndarray, saved: None, dy: np.ndarray, dx: np.ndarray) -> None:
        relu_backward(y, dy, dx, self.outputs)


class FusedLayerNorm(FusedLayer):
    def __init__(self, width: int) -> None:
        self.outputs = width

    def forward(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        scales = np.empty(len(x), np.float32)
        layer_norm(x, y, scales, self.outputs)
        return scales

    def backward(self, x: np.ndarray, y: np.ndarray, saved: Any, dy: np.ndarray, dx: np.ndarray) -> None:
        layer_norm_backward(y, dy, dx, saved, self.outputs)


class FusedBatchNorm(FusedLayer):
    """By the batch's own statistics; it keeps none."""

    def __init__(self, width: int) -> None:
        self.outputs = width

    def forward(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        scales = np.empty((1, x.shape[1]), np.float32)
        batch_norm(x, y, scales, self.outputs)
        return scales

    def backward(self, x: np.ndarray, y: np.ndarray, saved: Any, dy: np.ndarray, dx: np.ndarray) -> None:
        batch_norm_backward(y, dy, dx, saved, self.outputs)


class FusedAffine(FusedLayer):
    """The learned gain and shift that follow a norm."""

    needs_input = True

    def __init__(self, gain: Tensor, shift: Tensor) -> None:
        self._gain, self._shift = _Parameter(gain), _Parameter(shift)
        self.outputs = len(gain)

    def forward(self, x: np.ndarray, y: np.ndarray) -> bool:
        """Returns whether it learns from this pass."""
        affine(x, y, self._gain.value, self._shift.value)
        return self._gain.tensor.requires_grad

    def backward(self, x: np.ndarray, y: np.ndarray, saved: bool, dy: np.ndarray, dx: np.ndarray) -> None:
        d_gain, d_shift = affine_backward(x, dy, dx, self._gain.value)
        if saved:
            self._gain.gradient += d_gain
            self._shift.gradient += d_shift


# Sequences of layers.


class FusedSequential:
    """The twin of a sequence of torch layers. `make_linear` gives that of each linear one.

    A pass works in a list of buffers: the input, and then each layer's result.
    """

    def __init__(
        self, modules: Iterable[nn.Module], inputs: int, make_linear: Callable[[Any], FusedLayer]
    ) -> None:
        self.layers: list[FusedLayer] = []
        self.inputs = self.outputs = inputs
        for module in modules:
            if isinstance(module, nn.Linear | NoisyLinear):
                self.layers.append(make_linear(module))
            elif isinstance(module, nn.ReLU):
                self.layers.append(FusedReLU(self.outputs))
            elif isinstance(module, nn.LayerNorm):
                self.layers.append(FusedLayerNorm(self.outputs))
                if module.elementwise_affine:
                    self.layers.append(FusedAffine(module.weight, module.bias))
            elif isinstance(module, nn.BatchNorm1d) and not (module.affine or module.track_running_stats):
                self.layers.append(FusedBatchNorm(self.outputs))
            else:
                raise TypeError(f"{module} has no fused form.")
            self.outputs = self.layers[-1].outputs

    def buffers(
        self, first: np.ndarray, last: np.ndarray, new: Callable[[int], np.ndarray]
    ) -> list[np.ndarray]:
        """The list from `first` to `last`, for values or for gradients. `new` makes a buffer of a width.

        A layer works in place where neither its own backward pass nor the one before needs its input.
        """
        buffers = [last]
        for before, layer in zip(self.layers[-2::-1], self.layers[::-1], strict=False):
            in_place = before.needs_input and not layer.needs_input
            buffers.append(buffers[-1] if in_place else new(before.outputs))
        return [first, *buffers[::-1]]

    def forward(self, values: Sequence[np.ndarray]) -> list[Any]:
        """Returns what each layer saved for the backward pass."""
        return [layer.forward(values[index], values[index + 1]) for index, layer in enumerate(self.layers)]

    def backward(
        self, values: Sequence[np.ndarray], saved: Sequence[Any], gradients: Sequence[np.ndarray]
    ) -> None:
        for index in reversed(range(len(self.layers))):
            x, y, dx, dy = values[index], values[index + 1], gradients[index], gradients[index + 1]
            self.layers[index].backward(x, y, saved[index], dy, dx)


class BufferedSequential:
    """A `FusedSequential` with packed weights, and buffers that last from one pass to the next.

    The caller fills rows of `input` and runs them forward; later it fills the same rows of `d_output`, and
    runs them backward. So the steps of an unroll can share one, each in its own rows.
    """

    def __init__(self, modules: Iterable[nn.Module], inputs: int) -> None:
        self._sequence = FusedSequential(
            modules, inputs, lambda each: PackedLinear([(each.weight, each.bias)])
        )
        self.linears = [layer for layer in self._sequence.layers if isinstance(layer, PackedLinear)]
        self.outputs = self._sequence.outputs
        self._saved: dict[int, list[Any]] = {}  # by a pass's first row
        self._allocate(0)

    def rows(self, count: int) -> slice:
        """Make room for so many rows, which may clear the buffers."""
        if count > len(self.input):
            self._allocate(count)
        return slice(0, count)

    def forward(self, rows: slice) -> np.ndarray:
        values = [buffer[rows] for buffer in self._values]
        self._saved[rows.start] = self._sequence.forward(values)
        return values[-1]

    def backward(self, rows: slice, *, to_input: bool = True) -> np.ndarray:
        """Returns the input's gradient, if that is wanted."""
        gradients = [buffer[rows] for buffer in self._gradients]
        if not to_input:
            gradients[0] = NOT_WANTED
        self._sequence.backward([buffer[rows] for buffer in self._values], self._saved[rows.start], gradients)
        return gradients[0]

    def _allocate(self, rows: int) -> None:
        def new(width: int) -> np.ndarray:
            return aligned_zeros(rows, padded(width))

        sequence = self._sequence
        self._values = sequence.buffers(new(sequence.inputs), new(sequence.outputs), new)
        self._gradients = sequence.buffers(new(sequence.inputs), new(sequence.outputs), new)
        self.input, self.d_output = self._values[0], self._gradients[-1]
