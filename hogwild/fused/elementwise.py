"""What lies between the matrix products of `stacks`, each as one pass over its arrays."""

import numpy as np

from hogwild_envs.jit import FAST_MATH, kernel

ZERO, ONE = np.float32(0), np.float32(1)


@kernel(fastmath=FAST_MATH)
def norm_and_relu(
    sums: np.ndarray, bias: np.ndarray, gain: np.ndarray, shift: np.ndarray, eps: float
) -> tuple[np.ndarray, np.ndarray]:
    """The layer's outputs and each row's 1 / deviation. `sums` become the normalised values."""
    outputs, scales, width = np.empty_like(sums), np.empty(len(sums), np.float32), sums.shape[1]
    for row in range(len(sums)):
        values, out, total, squares = sums[row], outputs[row], ZERO, ZERO
        for i in range(width):
            values[i] += bias[i]
            total += values[i]
        mean = total / np.float32(width)
        for i in range(width):
            squares += (values[i] - mean) * (values[i] - mean)
        scale = scales[row] = ONE / np.sqrt(squares / np.float32(width) + np.float32(eps))
        for i in range(width):
            values[i] = (values[i] - mean) * scale
        for i in range(width):
            value = values[i] * gain[i] + shift[i]
            out[i] = ZERO if value < ZERO else value  # a NaN survives, to be refused
    return outputs, scales


@kernel(fastmath=FAST_MATH)
def through_relu(gradient: np.ndarray, outputs: np.ndarray) -> None:
    flat, passed = gradient.ravel(), outputs.ravel()
    for i in range(len(flat)):
        flat[i] *= np.float32(passed[i] > ZERO)


@kernel(fastmath=FAST_MATH)
def through_norm(
    gradient: np.ndarray, outputs: np.ndarray, normed: np.ndarray, scales: np.ndarray, gain: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Carry `gradient` back through `norm_and_relu`, in place. Returns those of the gain and the shift."""
    through_relu(gradient, outputs)
    d_gain, d_shift, width = np.zeros_like(gain), column_sums(gradient), len(gain)
    for row in range(len(gradient)):
        d, values, total, along, scale = gradient[row], normed[row], ZERO, ZERO, scales[row]
        for i in range(width):
            d_gain[i] += d[i] * values[i]
        for i in range(width):
            total += d[i] * gain[i]
            along += d[i] * gain[i] * values[i]
        total, along = total / np.float32(width), along / np.float32(width)
        for i in range(width):
            d[i] = scale * (d[i] * gain[i] - total - values[i] * along)
    return d_gain, d_shift


@kernel(fastmath=FAST_MATH)
def column_sums(matrix: np.ndarray) -> np.ndarray:
    sums = np.zeros(matrix.shape[1], np.float32)
    for row in range(len(matrix)):
        for i in range(len(sums)):
            sums[i] += matrix[row, i]
    return sums


@kernel(fastmath=FAST_MATH)
def perturbed(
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
def add_to_deviations(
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


@kernel(fastmath=FAST_MATH)
def through_gates(
    gradient: np.ndarray, gates: np.ndarray, recalled: np.ndarray, fresh: np.ndarray, change: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The gradients of a GRU's sums from its input and from its memory, each [B, 3 * size].

    `gradient` becomes the part that reaches the memory directly. `recalled` may be one row for all.
    """
    rows, size = gradient.shape
    d_seen, d_held = np.empty((rows, 3, size), np.float32), np.empty((rows, 3, size), np.float32)
    for row in range(rows):
        d, reset, keep, old = (
            gradient[row],
            gates[row, :size],
            gates[row, size:],
            recalled[row % len(recalled)],
        )
        for i in range(size):
            d_seen[row, 2, i] = d[i] * (ONE - keep[i]) * (ONE - fresh[row, i] * fresh[row, i])
        for i in range(size):
            d_held[row, 2, i] = d_seen[row, 2, i] * reset[i]
        for i in range(size):
            d_seen[row, 0, i] = d_held[row, 0, i] = d_held[row, 2, i] * old[i] * (ONE - reset[i])
        for i in range(size):
            d[i] *= keep[i]
        for i in range(size):
            d_seen[row, 1, i] = d_held[row, 1, i] = d[i] * change[row, i] * (ONE - keep[i])
    return d_seen.reshape(rows, -1), d_held.reshape(rows, -1)
