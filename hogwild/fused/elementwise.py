"""All that lies between the matrix products, with each backward pass beside its forward one.

A kernel reads `x` and writes `y`; its backward pass reads the gradient `dy` and writes `dx`. Either pair may
be one array. It covers the first `width` columns of as many rows as its first argument has, and may
overwrite their padding. A NaN in `x` reaches `y`, so that the engine sees a broken gradient and refuses it.
"""

import math
from typing import Any

import numpy as np

from hogwild.fused.matmul import LANES, load, store
from hogwild_envs.jit import FAST_MATH, kernel
from hogwild_envs.sim.lanes import larger, smaller, where

NORM_EPSILON, COSINE_EPSILON = 1e-5, 1e-8  # torch's defaults
TANH_LIMIT = 6.2  # beyond it the fraction would pass 1


# Functions of one vector.


@kernel(_nrt=False)
def tanh(x: Any) -> Any:
    """Lambert's continued fraction, cut where its error is below 1e-5."""
    x = smaller(TANH_LIMIT, larger(-TANH_LIMIT, x))
    s = x * x
    above = (((s + 990.0) * s + 135135.0) * s + 4729725.0) * s + 34459425.0
    below = (((45.0 * s + 13860.0) * s + 945945.0) * s + 16216200.0) * s + 34459425.0
    return x * above / below


@kernel(_nrt=False)
def sigmoid(x: Any) -> Any:
    return 0.5 * tanh(0.5 * x) + 0.5


@kernel(_nrt=False)
def softmax_exp(x: Any) -> Any:
    """exp(x) for x up to 0, within 1e-6: Taylor's series of exp(x / 16), squared four times."""
    x = smaller(0.0, larger(-24.0, x)) * (1 / 16)
    y = (((((x * (1 / 720) + 1 / 120) * x + 1 / 24) * x + 1 / 6) * x + 0.5) * x + 1.0) * x + 1.0
    y = y * y
    y = y * y
    y = y * y
    return y * y


# Activations and norms.


@kernel(_nrt=False)
def relu(x: np.ndarray, y: np.ndarray, width: int) -> None:
    for i in range(len(x)):
        for j in range(0, width, LANES):
            store(y, i, j, larger(0.0, load(x, i, j)))


@kernel(_nrt=False)
def relu_backward(y: np.ndarray, dy: np.ndarray, dx: np.ndarray, width: int) -> None:
    for i in range(len(y)):
        for j in range(0, width, LANES):
            store(dx, i, j, where(load(y, i, j) > 0.0, load(dy, i, j), 0.0))


@kernel(_nrt=False)
def squash(x: np.ndarray, y: np.ndarray, width: int) -> None:
    """The activation tanh."""
    for i in range(len(x)):
        for j in range(0, width, LANES):
            store(y, i, j, tanh(load(x, i, j)))


@kernel(_nrt=False)
def squash_backward(y: np.ndarray, dy: np.ndarray, dx: np.ndarray, width: int) -> None:
    for i in range(len(y)):
        for j in range(0, width, LANES):
            store(dx, i, j, load(dy, i, j) * (1.0 - load(y, i, j) * load(y, i, j)))


@kernel(_nrt=False, fastmath=FAST_MATH)
def layer_norm(x: np.ndarray, y: np.ndarray, scales: np.ndarray, width: int) -> None:
    """`scales` gets one over each row's deviation, for the backward pass."""
    for i in range(len(x)):
        total = squares = np.float32(0)
        for j in range(width):
            total += x[i, j]
        mean = total / np.float32(width)
        for j in range(width):
            squares += (x[i, j] - mean) * (x[i, j] - mean)
        scales[i] = scale = np.float32(1 / math.sqrt(squares / width + NORM_EPSILON))
        for j in range(0, width, LANES):
            store(y, i, j, (load(x, i, j) - mean) * scale)


@kernel(_nrt=False, fastmath=FAST_MATH)
def layer_norm_backward(
    y: np.ndarray, dy: np.ndarray, dx: np.ndarray, scales: np.ndarray, width: int
) -> None:
    for i in range(len(y)):
        total = along = np.float32(0)
        for j in range(width):
            total += dy[i, j]
            along += dy[i, j] * y[i, j]
        for j in range(0, width, LANES):
            store(dx, i, j, (load(dy, i, j) - total / width - load(y, i, j) * (along / width)) * scales[i])


@kernel(_nrt=False)
def batch_norm(x: np.ndarray, y: np.ndarray, scales: np.ndarray, width: int) -> None:
    """`scales` is one row, which gets one over each column's deviation."""
    rows = len(x)
    for j in range(0, width, LANES):
        mean = squares = load(x, 0, j) * 0.0
        for i in range(rows):
            mean += load(x, i, j)
        mean = mean / rows
        for i in range(rows):
            squares += (load(x, i, j) - mean) * (load(x, i, j) - mean)
        store(scales, 0, j, squares / rows + NORM_EPSILON)
        for lane in range(j, j + LANES):
            scales[0, lane] = 1 / math.sqrt(scales[0, lane])
        for i in range(rows):
            store(y, i, j, (load(x, i, j) - mean) * load(scales, 0, j))


@kernel(_nrt=False)
def batch_norm_backward(
    y: np.ndarray, dy: np.ndarray, dx: np.ndarray, scales: np.ndarray, width: int
) -> None:
    rows = len(y)
    for j in range(0, width, LANES):
        mean = along = load(y, 0, j) * 0.0
        for i in range(rows):
            mean += load(dy, i, j)
            along += load(dy, i, j) * load(y, i, j)
        mean, along = mean / rows, along / rows
        for i in range(rows):
            store(dx, i, j, (load(dy, i, j) - mean - load(y, i, j) * along) * load(scales, 0, j))


# These take torch's own parameters, which have no padding, so they leave vectorising to the compiler.


@kernel(_nrt=False, fastmath=FAST_MATH)
def add_bias(y: np.ndarray, bias: np.ndarray) -> None:
    for i in range(len(y)):
        for j in range(len(bias)):
            y[i, j] += bias[j]


@kernel(_nrt=False, fastmath=FAST_MATH)
def add_bias_backward(dy: np.ndarray, d_bias: np.ndarray) -> None:
    """Adds to `d_bias`."""
    for i in range(len(dy)):
        for j in range(len(d_bias)):
            d_bias[j] += dy[i, j]


@kernel(_nrt=False, fastmath=FAST_MATH)
def affine(x: np.ndarray, y: np.ndarray, gain: np.ndarray, shift: np.ndarray) -> None:
    for i in range(len(x)):
        for j in range(len(gain)):
            y[i, j] = x[i, j] * gain[j] + shift[j]


@kernel(_nrt=False, fastmath=FAST_MATH)
def affine_backward(
    x: np.ndarray, d: np.ndarray, gain: np.ndarray, d_gain: np.ndarray, d_shift: np.ndarray
) -> None:
    """Turns `d` from `dy` into `dx`, and adds to `d_gain` and `d_shift`, which may be empty."""
    add_bias_backward(d, d_shift)
    for i in range(len(x)):
        for j in range(len(d_gain)):
            d_gain[j] += d[i, j] * x[i, j]
        for j in range(len(gain)):
            d[i, j] *= gain[j]


# Recurrent cells, whose `size` is a multiple of LANES. Their gates lie side by side in a row.


@kernel(_nrt=False)
def gru(
    from_input: np.ndarray,
    from_state: np.ndarray,
    state: np.ndarray,
    gates: np.ndarray,
    hidden: np.ndarray,
    size: int,
) -> None:
    """torch's GRU, from the linear maps W x of the input and U h of the state.

        r = σ(Wr x + Ur h)   z = σ(Wz x + Uz h)   n = tanh(Wn x + r Un h)   h' = n + z (h − n)

    `hidden` gets h', and `gates` gets r, z, n and Un h for the backward pass.
    """
    for i in range(len(from_input)):
        for j in range(0, 2 * size, LANES):
            store(gates, i, j, sigmoid(load(from_input, i, j) + load(from_state, i, j)))
        for j in range(0, size, LANES):
            recurrent = load(from_state, i, 2 * size + j)
            new = tanh(load(from_input, i, 2 * size + j) + load(gates, i, j) * recurrent)
            store(gates, i, 2 * size + j, new)
            store(gates, i, 3 * size + j, recurrent)
            store(hidden, i, j, new + load(gates, i, size + j) * (load(state, i, j) - new))


@kernel(_nrt=False)
def gru_backward(
    gates: np.ndarray,
    state: np.ndarray,
    d_hidden: np.ndarray,
    d_from_input: np.ndarray,
    d_from_state: np.ndarray,
    d_state: np.ndarray,
    size: int,
) -> None:
    """`d_state` gets only the part that bypasses the gates; the rest comes through `d_from_state`."""
    for i in range(len(gates)):
        for j in range(0, size, LANES):
            d, reset, update = load(d_hidden, i, j), load(gates, i, j), load(gates, i, size + j)
            new, recurrent = load(gates, i, 2 * size + j), load(gates, i, 3 * size + j)
            d_new = d * (1.0 - update) * (1.0 - new * new)
            d_reset = d_new * recurrent * reset * (1.0 - reset)
            d_update = d * (load(state, i, j) - new) * update * (1.0 - update)
            store(d_from_input, i, j, d_reset)
            store(d_from_input, i, size + j, d_update)
            store(d_from_input, i, 2 * size + j, d_new)
            store(d_from_state, i, j, d_reset)
            store(d_from_state, i, size + j, d_update)
            store(d_from_state, i, 2 * size + j, d_new * reset)
            store(d_state, i, j, d * update)


@kernel(_nrt=False)
def lstm(gates: np.ndarray, cell: np.ndarray, hidden: np.ndarray, size: int) -> None:
    """Advance `cell` in place. `gates` are the input, forget and output gates, then the new values.

    They arrive as sums, and are left as their sigmoid or tanh for the backward pass.
    """
    for i in range(len(gates)):
        for j in range(0, 3 * size, LANES):
            store(gates, i, j, sigmoid(load(gates, i, j)))
        for j in range(0, size, LANES):
            new = tanh(load(gates, i, 3 * size + j))
            state = load(gates, i, size + j) * load(cell, i, j) + load(gates, i, j) * new
            store(gates, i, 3 * size + j, new)
            store(cell, i, j, state)
            store(hidden, i, j, load(gates, i, 2 * size + j) * tanh(state))


@kernel(_nrt=False)
def lstm_backward(
    gates: np.ndarray,
    previous_cell: np.ndarray,
    d_hidden: np.ndarray,
    d_cell: np.ndarray,
    d_gates: np.ndarray,
    size: int,
) -> None:
    """`d_cell` is carried back one step, in place."""
    for i in range(len(gates)):
        for j in range(0, size, LANES):
            input_gate, forget_gate, previous = (
                load(gates, i, j),
                load(gates, i, size + j),
                load(previous_cell, i, j),
            )
            output_gate, new = load(gates, i, 2 * size + j), load(gates, i, 3 * size + j)
            squashed, d_out = tanh(forget_gate * previous + input_gate * new), load(d_hidden, i, j)
            d_state = load(d_cell, i, j) + d_out * output_gate * (1.0 - squashed * squashed)
            store(d_gates, i, j, d_state * new * input_gate * (1.0 - input_gate))
            store(d_gates, i, size + j, d_state * previous * forget_gate * (1.0 - forget_gate))
            store(d_gates, i, 2 * size + j, d_out * squashed * output_gate * (1.0 - output_gate))
            store(d_gates, i, 3 * size + j, d_state * input_gate * (1.0 - new * new))
            store(d_cell, i, j, d_state * forget_gate)


# Losses.


@kernel(_nrt=False, fastmath=FAST_MATH)
def cosine(a: np.ndarray, b: np.ndarray, cosines: np.ndarray, slopes: np.ndarray, width: int) -> None:
    """The cosine similarity of each pair of rows. `slopes` gets its gradient with respect to `a`."""
    for i in range(len(a)):
        aa = ab = bb = np.float32(0)
        for j in range(width):
            aa += a[i, j] * a[i, j]
            ab += a[i, j] * b[i, j]
            bb += b[i, j] * b[i, j]
        length_a, length_b = max(math.sqrt(aa), COSINE_EPSILON), max(math.sqrt(bb), COSINE_EPSILON)
        cosines[i] = ab / (length_a * length_b)
        for j in range(0, width, LANES):
            store(
                slopes,
                i,
                j,
                load(b, i, j) / (length_a * length_b) - load(a, i, j) * (cosines[i] / length_a**2),
            )
