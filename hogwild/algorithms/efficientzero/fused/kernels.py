"""All that is not a matrix product, forward and backward. Rows are padded to whole lanes, with zeros."""

import math
from typing import Any

import numpy as np

from hogwild.fused.lanes import LANES, at_least, load, store, where_positive
from hogwild.fused.network import tanh
from hogwild_envs.jit import FAST_MATH, kernel

NORM_EPSILON, COSINE_EPSILON = 1e-5, 1e-8  # torch's


@kernel(_nrt=False)
def relu(x: np.ndarray, y: np.ndarray, width: int) -> None:
    for i in range(len(x)):
        for j in range(0, width, LANES):
            store(y, i, j, at_least(load(x, i, j), 0.0))


@kernel(_nrt=False)
def relu_backward(y: np.ndarray, dy: np.ndarray, dx: np.ndarray, width: int) -> None:
    for i in range(len(y)):
        for j in range(0, width, LANES):
            store(dx, i, j, where_positive(load(dy, i, j), load(y, i, j)))


@kernel(_nrt=False, fastmath=FAST_MATH)
def layer_norm(x: np.ndarray, y: np.ndarray, scales: np.ndarray, width: int) -> None:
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
    """`scales` is one row."""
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


@kernel(_nrt=False)
def _sigmoid(x: Any) -> Any:
    return 0.5 * tanh(0.5 * x) + 0.5


@kernel(_nrt=False)
def lstm(gates: np.ndarray, cell: np.ndarray, hidden: np.ndarray, size: int) -> None:
    """Move `cell` on, and leave in `gates` their values after the sigmoid or tanh."""
    for i in range(len(gates)):
        for j in range(0, 3 * size, LANES):
            store(gates, i, j, _sigmoid(load(gates, i, j)))
        for j in range(0, size, LANES):
            new = tanh(load(gates, i, 3 * size + j))
            state = load(gates, i, size + j) * load(cell, i, j) + load(gates, i, j) * new
            store(gates, i, 3 * size + j, new)
            store(cell, i, j, state)
            store(hidden, i, j, load(gates, i, 2 * size + j) * tanh(state))


@kernel(_nrt=False)
def lstm_backward(
    gates: np.ndarray,
    earlier_cell: np.ndarray,
    d_hidden: np.ndarray,
    d_cell: np.ndarray,
    d_gates: np.ndarray,
    size: int,
) -> None:
    """`d_cell` goes back one step."""
    for i in range(len(gates)):
        for j in range(0, size, LANES):
            admit, keep, earlier = load(gates, i, j), load(gates, i, size + j), load(earlier_cell, i, j)
            show, new = load(gates, i, 2 * size + j), load(gates, i, 3 * size + j)
            shown, d_shown = tanh(keep * earlier + admit * new), load(d_hidden, i, j)
            d_state = load(d_cell, i, j) + d_shown * show * (1.0 - shown * shown)
            store(d_gates, i, j, d_state * new * admit * (1.0 - admit))
            store(d_gates, i, size + j, d_state * earlier * keep * (1.0 - keep))
            store(d_gates, i, 2 * size + j, d_shown * shown * show * (1.0 - show))
            store(d_gates, i, 3 * size + j, d_state * admit * (1.0 - new * new))
            store(d_cell, i, j, d_state * keep)


@kernel(_nrt=False, fastmath=FAST_MATH)
def cosine(a: np.ndarray, b: np.ndarray, cosines: np.ndarray, slopes: np.ndarray, width: int) -> None:
    """Also each cosine's gradient with respect to its row of `a`."""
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
