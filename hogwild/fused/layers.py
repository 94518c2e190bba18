"""The fused twins of torch's layers, and sequences of them.

A linear layer has two forms, which differ in who multiplies. `PackedLinear` lays its weights out for
`matmul.py` once, and suits many small batches between updates. `BlasLinear` leaves them where torch keeps
them, and suits large batches and weights that change between calls.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from torch import Tensor, nn

from hogwild.fused.elementwise import (
    add_bias,
    add_bias_backward,
    affine,
    affine_backward,
    batch_norm,
    batch_norm_backward,
    layer_norm,
    layer_norm_backward,
    relu,
    relu_backward,
)
from hogwild.fused.fixed_point import extra_rows, round_weights
from hogwild.fused.matmul import LANES, add_outer_products, padded, product, transpose, whole_lanes
from hogwild.fused.rounded import (
    IS_FIXED_POINT,
    ROWS_MULTIPLE,
    Pairs,
    add_rounded_outer_products,
    rounded_product,
)
from hogwild.networks.blocks import NoisyLinear
from hogwild_envs.jit import FAST_MATH, kernel
from hogwild_envs.sim.lanes import aligned_zeros

NOT_WANTED = np.zeros((0, 0), np.float32)  # in place of `dx`, for a linear layer
_NO_GRADIENT = np.zeros(0, np.float32)  # of a parameter that does not learn
_ROWS_AT_ONCE = 16  # through several kernels, so that they stay in the nearest cache


class FusedLayer:
    """Works in the caller's buffers, which have a row for each example."""

    outputs: int
    is_linear = False  # if not, `dx` may be the same array as `dy`
    reads_input, reads_result = False, True  # whether the backward pass needs `x`, and `y`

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
    """With a `PackedLinear`'s weights. With `pairs`, the factors are rounded where that is possible."""
    are_ready = not IS_FIXED_POINT or len(weights) > -(-inputs // LANES) * LANES + 1
    if pairs is not None and len(x) % ROWS_MULTIPLE == 0 and are_ready:
        rounded_product(x, weights, y, len(x), inputs, outputs, pairs)
    else:
        product(x, weights, y, len(x), inputs, outputs)


@kernel(_nrt=False)
def add_weight_gradient(
    x: np.ndarray, dy: np.ndarray, gradients: np.ndarray, inputs: int, outputs: int, pairs: Pairs | None
) -> None:
    """With `pairs`, the rows have to be a multiple of `ROWS_MULTIPLE`."""
    if pairs is not None:
        add_rounded_outer_products(x, dy, gradients, len(x), inputs, outputs, pairs)
    else:
        add_outer_products(x, dy, gradients, len(x), inputs, outputs)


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
    add_weight_gradient(x, dy, gradients, inputs, outputs, pairs)
    linear(dy[: len(x)], transposed, dx, outputs, min(inputs, dx.shape[1]), pairs)


class PackedLinear(FusedLayer):
    """`parts` are (weight, bias) pairs that share their input, and so one product. A later one may
    have a bias alone.

    `weights` is [inputs + the bias, outputs], and `transposed` is [outputs + a row of zeros, inputs].
    With `rounds`, both may have `extra_rows` for products in fixed point.
    A convolution's inputs are its window, ordered by row, column and channel if `channels_last`.
    """

    is_linear, reads_input, reads_result = True, True, False

    def __init__(
        self,
        parts: Sequence[tuple[Tensor | None, Tensor]],
        *,
        channels_last: bool = False,
        rounds: bool = False,
        zeros: Callable[..., np.ndarray] = aligned_zeros,
    ) -> None:
        self._channels_last, self._parts, self.outputs = channels_last, [], 0
        for weight, bias in parts:
            span = slice(self.outputs, self.outputs + len(bias))
            self._parts.append((None if weight is None else _Views(weight), _Views(bias), span))
            self.outputs = span.stop
        assert parts[0][0] is not None
        self.inputs = parts[0][0][0].numel()
        self.gradients = zeros(whole_lanes(self.inputs) + 1, padded(self.outputs))
        self._rounded: list[tuple[np.ndarray, int, int]] = []

        def matrix(inner: int, columns: int) -> np.ndarray:
            extra = extra_rows(inner) if rounds and IS_FIXED_POINT else 0
            made = zeros(whole_lanes(inner) + extra + 1, padded(columns))
            self._rounded += [(made, inner, columns)] if extra else []
            return made

        self.weights, self.transposed = matrix(self.inputs, self.outputs), matrix(self.outputs, self.inputs)

    def forward(self, x: np.ndarray, y: np.ndarray) -> None:
        product(x, self.weights, y, len(x), self.inputs, self.outputs)

    def backward(self, x: np.ndarray, y: np.ndarray, saved: None, dy: np.ndarray, dx: np.ndarray) -> None:
        linear_backward(x, self.transposed, self.gradients, dy, dx, self.inputs, self.outputs, None)

    def load_weights(self) -> None:
        """Take the model's current weights; they must stay the same until after the backward pass."""
        for weight, bias, rows in self._parts:
            self.weights[-1, rows] = bias.value()
            if weight:
                self.transposed[rows, : self.inputs] = self._ordered(weight.value()).reshape(-1, self.inputs)
        transpose(self.transposed, self.weights, self.outputs, self.inputs)
        for each in self._rounded:
            round_weights(*each)

    def store_gradients(self) -> None:
        """Set the `.grad` of the model's parameters, and clear the sums for the next pass."""
        for weight, bias, columns in self._parts:
            bias.gradient()[:] = self.gradients[-1, columns]
            if weight:
                gradient = self._ordered(weight.gradient())
                if gradient.ndim == 2 and not columns.start:
                    transpose(self.gradients, gradient, self.inputs, columns.stop)
                else:
                    gradient[:] = self.gradients[: self.inputs, columns].T.reshape(gradient.shape)
        self.gradients.fill(0)

    def _ordered(self, weight: np.ndarray) -> np.ndarray:
        return weight.transpose(0, 2, 3, 1) if self._channels_last else weight


def gradient_of(parameter: Tensor) -> np.ndarray:
    if parameter.grad is None:
        parameter.grad = parameter.new_zeros(parameter.shape)
    return parameter.grad.numpy()


class _Views:
    """A parameter and its `.grad` as arrays, which are made anew only if either has moved."""

    def __init__(self, parameter: Tensor) -> None:
        self._parameter, self._address, self._value = parameter, 0, _NO_GRADIENT
        self._grad: Tensor | None = None
        self._gradient = _NO_GRADIENT

    def value(self) -> np.ndarray:
        if (address := self._parameter.data_ptr()) != self._address:
            self._address, self._value = address, self._parameter.detach().numpy()
        return self._value

    def gradient(self) -> np.ndarray:
        if self._grad is None or self._parameter.grad is not self._grad:
            self._gradient, self._grad = gradient_of(self._parameter), self._parameter.grad
        return self._gradient


class _Parameter:
    """Views of a parameter and of its `.grad`, both of which must stay where they are."""

    def __init__(self, parameter: Tensor) -> None:
        self.tensor, self.value = parameter, parameter.detach().numpy()
        self.gradient = gradient_of(parameter) if parameter.requires_grad else _NO_GRADIENT


class BlasLinear(FusedLayer):
    """It needs no padding. It learns from a forward pass during which its weight requires a gradient."""

    is_linear, reads_input, reads_result = True, True, False

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self.weight, self.bias = _Parameter(weight), _Parameter(bias)
        self.outputs, self.inputs = weight.shape

    def forward(self, x: np.ndarray, y: np.ndarray) -> Any:
        weight, bias, noise = self._draw_weights()
        _multiply(_unpadded(x, self.inputs), weight.T, y)
        add_bias(y, bias)
        return weight, noise, self.weight.tensor.requires_grad

    def backward(self, x: np.ndarray, y: np.ndarray, saved: Any, dy: np.ndarray, dx: np.ndarray) -> None:
        (weight, noise, learns), d_sums = saved, _unpadded(dy, self.outputs)
        if learns:
            self._add_gradients(d_sums.T.dot(_unpadded(x, self.inputs)), dy, noise)
        if dx is not NOT_WANTED:
            _multiply(d_sums, weight, dx)

    def _draw_weights(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The weight and bias for one pass, and any noise that went into them."""
        return self.weight.value, self.bias.value, None

    def _add_gradients(self, d_weight: np.ndarray, dy: np.ndarray, noise: np.ndarray | None) -> None:
        self.weight.gradient += d_weight
        add_bias_backward(dy, self.bias.gradient)


def _multiply(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """`dot` costs less to call, but cannot write around padding."""
    if out.shape[1] == b.shape[1]:
        a.dot(b, out)
    else:
        np.matmul(a, b, out[:, : b.shape[1]])


def _unpadded(matrix: np.ndarray, width: int) -> np.ndarray:
    return matrix if matrix.shape[1] == width else matrix[:, :width]


class NoisyBlasLinear(BlasLinear):
    def __init__(self, module: NoisyLinear, random: np.random.Generator) -> None:
        super().__init__(module.weight, module.bias)
        self._module, self._random = module, random
        self._deviation = _Parameter(module.weight_deviation)
        self._bias_deviation = _Parameter(module.bias_deviation)

    def _draw_weights(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        if not self._module.training:
            return super()._draw_weights()
        noise = self._random.standard_normal(self.outputs + self.inputs, np.float32)
        weight, bias = _perturbed(
            self.weight.value, self.bias.value, self._deviation.value, self._bias_deviation.value, noise
        )
        return weight, bias, noise

    def _add_gradients(self, d_weight: np.ndarray, dy: np.ndarray, noise: np.ndarray | None) -> None:
        super()._add_gradients(d_weight, dy, noise)
        if noise is not None:
            _add_to_deviations(d_weight, dy, noise, self._deviation.gradient, self._bias_deviation.gradient)


@kernel(fastmath=FAST_MATH)
def _perturbed(
    weight: np.ndarray, bias: np.ndarray, deviation: np.ndarray, bias_deviation: np.ndarray, noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A noisy layer's weight and bias. `noise`, for outputs then inputs, is squashed in place."""
    for i in range(len(noise)):
        noise[i] = np.sign(noise[i]) * np.sqrt(np.abs(noise[i]))
    after, before, result = noise[: len(bias)], noise[len(bias) :], np.empty_like(weight)
    for row in range(len(weight)):
        factor = after[row]
        for i in range(len(before)):
            result[row, i] = weight[row, i] + deviation[row, i] * factor * before[i]
    return result, bias + bias_deviation * after


@kernel(fastmath=FAST_MATH)
def _add_to_deviations(
    d_weight: np.ndarray,
    dy: np.ndarray,
    noise: np.ndarray,
    d_deviation: np.ndarray,
    d_bias_deviation: np.ndarray,
) -> None:
    d_bias, before = np.zeros_like(d_bias_deviation), noise[len(d_bias_deviation) :]
    add_bias_backward(dy, d_bias)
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
    """Without a learned gain or shift."""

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


class FusedNormReLU(FusedLayer):
    """A layer norm with a learned gain and shift, and a ReLU. Apart, they would cost three calls."""

    reads_input = True  # which it normalises in place, so it has to follow a linear layer

    def __init__(self, norm: nn.LayerNorm) -> None:
        self._gain, self._shift = _Parameter(norm.weight), _Parameter(norm.bias)
        self.outputs = len(norm.weight)

    def forward(self, x: np.ndarray, y: np.ndarray) -> Any:
        scales = np.empty(len(x), np.float32)
        _norm_relu(x, y, scales, self._gain.value, self._shift.value)
        return scales, self._gain.tensor.requires_grad

    def backward(self, x: np.ndarray, y: np.ndarray, saved: Any, dy: np.ndarray, dx: np.ndarray) -> None:
        scales, learns = saved
        gradients = (self._gain.gradient, self._shift.gradient) if learns else (_NO_GRADIENT, _NO_GRADIENT)
        _norm_relu_backward(x, y, dy, dx, scales, self._gain.value, *gradients)


@kernel(_nrt=False)
def _norm_relu(x: np.ndarray, y: np.ndarray, scales: np.ndarray, gain: np.ndarray, shift: np.ndarray) -> None:
    for start in range(0, len(x), _ROWS_AT_ONCE):
        stop = start + _ROWS_AT_ONCE
        normed, result = x[start:stop], y[start:stop]
        layer_norm(normed, normed, scales[start:stop], len(gain))
        affine(normed, result, gain, shift)
        relu(result, result, len(gain))


@kernel(_nrt=False)
def _norm_relu_backward(
    x: np.ndarray,
    y: np.ndarray,
    dy: np.ndarray,
    dx: np.ndarray,
    scales: np.ndarray,
    gain: np.ndarray,
    d_gain: np.ndarray,
    d_shift: np.ndarray,
) -> None:
    for start in range(0, len(x), _ROWS_AT_ONCE):
        stop = start + _ROWS_AT_ONCE
        normed, d = x[start:stop], dx[start:stop]
        relu_backward(y[start:stop], dy[start:stop], d, len(gain))
        affine_backward(normed, d, gain, d_gain, d_shift)
        layer_norm_backward(normed, d, d, scales[start:stop], len(gain))


# Sequences of layers.

NewBuffer = Callable[[tuple[int, int]], np.ndarray]  # from its shape


class FusedSequential:
    """The twin of a sequence of torch layers. `make_linear` gives that of each linear one.

    A pass works in a list of buffers: the input, and then each layer's result.
    """

    def __init__(
        self, modules: Iterable[nn.Module], inputs: int, make_linear: Callable[[Any], FusedLayer]
    ) -> None:
        self.layers: list[FusedLayer] = []
        self.inputs = self.outputs = inputs
        rest, follows_linear = iter(modules), False
        for module in rest:
            layer: FusedLayer
            if isinstance(module, nn.Linear | NoisyLinear):
                layer = make_linear(module)
            elif isinstance(module, nn.ReLU):
                layer = FusedReLU(self.outputs)
            elif isinstance(module, nn.LayerNorm) and not module.elementwise_affine:
                layer = FusedLayerNorm(self.outputs)
            elif (
                isinstance(module, nn.LayerNorm) and follows_linear and isinstance(next(rest, None), nn.ReLU)
            ):
                layer = FusedNormReLU(module)
            elif isinstance(module, nn.BatchNorm1d) and not (module.affine or module.track_running_stats):
                layer = FusedBatchNorm(self.outputs)
            else:
                raise TypeError(f"{module} has no fused form.")
            self.layers.append(layer)
            self.outputs, follows_linear = layer.outputs, layer.is_linear
        # For each pair of layers, the width of a new buffer between them; or 0 where the second works in
        # place, because neither backward pass reads what that overwrites.
        neighbours = [(whole_lanes(a.outputs), a, b) for a, b in pairwise(self.layers)]
        self._value_widths = [width if a.reads_result or b.reads_input else 0 for width, a, b in neighbours]
        self._gradient_widths = [width if b.is_linear else 0 for width, _, b in neighbours]

    def value_buffers(self, x: np.ndarray, y: np.ndarray, new: NewBuffer) -> list[np.ndarray]:
        return _buffers(x, y, self._value_widths, new)

    def gradient_buffers(self, dx: np.ndarray, dy: np.ndarray, new: NewBuffer) -> list[np.ndarray]:
        return _buffers(dx, dy, self._gradient_widths, new)

    def forward(self, values: Sequence[np.ndarray]) -> list[Any]:
        """Returns what each layer saved for the backward pass."""
        return [layer.forward(values[index], values[index + 1]) for index, layer in enumerate(self.layers)]

    def backward(
        self, values: Sequence[np.ndarray], saved: Sequence[Any], gradients: Sequence[np.ndarray]
    ) -> None:
        for index in reversed(range(len(self.layers))):
            x, y, dx, dy = values[index], values[index + 1], gradients[index], gradients[index + 1]
            self.layers[index].backward(x, y, saved[index], dy, dx)


def _buffers(first: np.ndarray, last: np.ndarray, widths: Sequence[int], new: NewBuffer) -> list[np.ndarray]:
    buffers, rows = [last], len(last)
    for width in reversed(widths):
        buffers.append(new((rows, width)) if width else buffers[-1])
    return [first, *buffers[::-1]]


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
        def new(shape: tuple[int, int]) -> np.ndarray:
            return aligned_zeros(shape[0], padded(shape[1]))

        sequence = self._sequence
        first, last = (rows, sequence.inputs), (rows, sequence.outputs)
        self._values = sequence.value_buffers(new(first), new(last), new)
        self._gradients = sequence.gradient_buffers(new(first), new(last), new)
        self.input, self.d_output = self._values[0], self._gradients[-1]
