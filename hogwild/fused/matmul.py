"""Small matrix products. BLAS would repack the weights on every call, which at this size costs a fifth.

Here and in the other kernels, a matrix is C-ordered float32, and its rows are padded to whole vectors.
"""

from typing import Any

import numpy as np

from hogwild_envs.jit import kernel
from hogwild_envs.sim.lanes import filler, matrix_access, prefetch, square_transposer

LANES = 16  # one AVX-512 register, two of AVX2 or four of NEON
load, store, element = matrix_access(LANES)
_filled = filler(LANES)
_ROWS_AHEAD = 16  # of the next columns of weights, which each tile fetches
SQUARE = 8
_transpose_square = square_transposer(SQUARE)


def whole_lanes(width: int) -> int:
    return -(-width // LANES) * LANES


def padded(width: int) -> int:
    """An odd number of cache lines: rows an even number apart would compete for a few cache sets."""
    return whole_lanes(width) | LANES


@kernel(_nrt=False)
def product(a: np.ndarray, b: np.ndarray, out: np.ndarray, rows: int, inner: int, columns: int) -> None:
    """out = a[:rows, :inner] @ b[:inner, :columns] + b[-1]: the last row of `b` is a bias.

    Tiles of six rows fill AVX2's registers; four is the fewest that keeps both multipliers busy.
    """
    for j in range(0, columns, LANES):
        bias = load(b, len(b) - 1, j)
        i = ahead = 0
        while rows - i >= 6 and rows - i != 8:
            for k in range(ahead, min(ahead + _ROWS_AHEAD, inner)):
                prefetch(b, k, j + LANES)
            ahead += _ROWS_AHEAD
            for row in range(i, i + 6):
                prefetch(out, row, j)
            c0 = c1 = c2 = c3 = c4 = c5 = bias
            for k in range(inner):
                w = load(b, k, j)
                c0 += w * element(a, i, k)
                c1 += w * element(a, i + 1, k)
                c2 += w * element(a, i + 2, k)
                c3 += w * element(a, i + 3, k)
                c4 += w * element(a, i + 4, k)
                c5 += w * element(a, i + 5, k)
            store(out, i, j, c0)
            store(out, i + 1, j, c1)
            store(out, i + 2, j, c2)
            store(out, i + 3, j, c3)
            store(out, i + 4, j, c4)
            store(out, i + 5, j, c5)
            i += 6
        while rows - i >= 4:
            c0 = c1 = c2 = c3 = bias
            for k in range(inner):
                w = load(b, k, j)
                c0 += w * element(a, i, k)
                c1 += w * element(a, i + 1, k)
                c2 += w * element(a, i + 2, k)
                c3 += w * element(a, i + 3, k)
            store(out, i, j, c0)
            store(out, i + 1, j, c1)
            store(out, i + 2, j, c2)
            store(out, i + 3, j, c3)
            i += 4
        for last in range(i, rows):
            c0 = bias
            for k in range(inner):
                c0 += load(b, k, j) * element(a, last, k)
            store(out, last, j, c0)


@kernel(_nrt=False)
def add_outer_products(
    a: np.ndarray, b: np.ndarray, out: np.ndarray, rows: int, inner: int, columns: int
) -> None:
    """The gradient of `product`'s second argument, added to `out`; `b` is that of its result.

    `out` has rows for `inner` rounded up to a multiple of four, and then the bias.
    """
    in_sixes = (inner + 3) // 12 * 12
    for j in range(0, columns, LANES):
        for i in range(0, in_sixes, 6):
            c0 = c1 = c2 = c3 = c4 = c5 = _zeros_for(out, i, j, 6)
            for k in range(rows):
                w = load(b, k, j)
                c0 += w * element(a, k, i)
                c1 += w * element(a, k, i + 1)
                c2 += w * element(a, k, i + 2)
                c3 += w * element(a, k, i + 3)
                c4 += w * element(a, k, i + 4)
                c5 += w * element(a, k, i + 5)
            _add_to_rows(out, i, j, (c0, c1, c2, c3, c4, c5))
        for i in range(in_sixes, inner, 4):
            c0 = c1 = c2 = c3 = _zeros_for(out, i, j, 4)
            for k in range(rows):
                w = load(b, k, j)
                c0 += w * element(a, k, i)
                c1 += w * element(a, k, i + 1)
                c2 += w * element(a, k, i + 2)
                c3 += w * element(a, k, i + 3)
            _add_to_rows(out, i, j, (c0, c1, c2, c3))
        even, odd = load(out, len(out) - 1, j), load(b, rows - 1, j) if rows % 2 else _filled(0.0)
        for k in range(1, rows, 2):
            even, odd = even + load(b, k - 1, j), odd + load(b, k, j)
        store(out, len(out) - 1, j, even + odd)


@kernel(_nrt=False, forceinline=True)
def _zeros_for(out: np.ndarray, i: int, j: int, rows: int) -> Any:
    """Sums start from zero and are added to a tile at the end, by when it has come into the cache."""
    for row in range(i, i + rows):
        prefetch(out, row, j)
    return _filled(0.0)


@kernel(_nrt=False, forceinline=True)
def _add_to_rows(out: np.ndarray, i: int, j: int, sums: Any) -> None:
    for row in range(len(sums)):
        store(out, i + row, j, load(out, i + row, j) + sums[row])


@kernel(_nrt=False)
def transpose(source: np.ndarray, out: np.ndarray, rows: int, columns: int) -> None:
    """out[:columns, :rows] = source[:rows, :columns].T, in squares and then along the edges."""
    whole_rows, whole_columns = rows - rows % SQUARE, columns - columns % SQUARE
    for i in range(0, whole_rows, SQUARE):
        for j in range(0, whole_columns, SQUARE):
            _transpose_square(source, i, j, out, j, i)
    for i in range(rows):
        for j in range(whole_columns if i < whole_rows else 0, columns):
            out[np.uint64(j), np.uint64(i)] = element(source, i, j)
