"""The products of `matmul.py`, with factors rounded to 16-bit whole numbers and exact sums.

Two factors share a 32-bit word, and one AVX2 instruction multiplies both. Each row or column of activations
has a scale of its own, and each matrix of weights has one. A scale leaves as many bits as a sum can hold
without overflowing: about twelve, where bfloat16 keeps eight.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from hogwild.fused.matmul import LANES, element, load, padded, store
from hogwild_envs.jit import kernel
from hogwild_envs.sim.lanes import (
    Vector,
    aligned_zeros,
    broadcast,
    fabs,
    float_bits,
    from_bits,
    larger,
    largest_int,
    matrix_address,
    prefetch,
)

ROWS_MULTIPLE = 4
MOST_TERMS = 1024  # in a longer sum, too few bits would be left
LEAST_MAGNITUDE = 1e-20  # keeps a scale finite

_WORDS, _FLOATS = Vector(types.int32, LANES), Vector(types.float32, LANES)
_SHORT, _WORD = ir.IntType(16), ir.IntType(32)

Room = tuple[np.ndarray, np.ndarray, np.ndarray]  # scratch: the words of both factors, and their scales


def room_for_factors(batch: int, widest: int) -> Room:
    width = padded(max(batch, widest))
    return aligned_zeros(batch, width), aligned_zeros(batch, LANES), aligned_zeros(1, width)


def extra_rows(inner: int) -> int:
    """Those that a matrix of weights needs just before its bias, for `round_weights`."""
    return (inner + 1) // 2 + 1 if inner <= MOST_TERMS else 0


# Words are kept in float32 arrays, and in vectors of floats, like all the other operands.


def _nearest(builder: Any, floats: Any) -> Any:
    rint = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(floats.type, [floats.type]), f"llvm.rint.v{LANES}f32"
    )
    return builder.fptosi(builder.call(rint, [floats]), _WORDS.llvm_type)


@intrinsic
def _pair(_: Any, low: Any, high: Any) -> Any:
    """Round two vectors into the halves of one vector's words."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first, second = (_nearest(builder, value) for value in values)
        halves = (
            builder.and_(first, first.type([0xFFFF] * LANES)),
            builder.shl(second, first.type([16] * LANES)),
        )
        return builder.bitcast(builder.or_(*halves), _FLOATS.llvm_type)

    return _FLOATS(low, high), generate


@intrinsic
def _store_neighbours(_: Any, matrix: Any, row: Any, column: Any, floats: Any) -> Any:
    """Round a vector into half as many words, from that column on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        shorts = builder.trunc(_nearest(builder, values[3]), ir.VectorType(_SHORT, LANES))
        address = matrix_address(context, builder, matrix, *values[:3])
        builder.store(shorts, builder.bitcast(address, shorts.type.as_pointer()), align=4)

    return types.void(matrix, types.intp, types.intp, floats), generate


@intrinsic
def _add_pairs(_: Any, total: Any, pairs: Any, word: Any) -> Any:
    """total + pairs.low × word.low + pairs.high × word.high, in the form that LLVM knows as one multiply."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        factors = values[1], broadcast(context, builder, values[2], word, _FLOATS)
        shorts = (builder.bitcast(factor, ir.VectorType(_SHORT, 2 * LANES)) for factor in factors)
        products = builder.mul(*(builder.sext(each, ir.VectorType(_WORD, 2 * LANES)) for each in shorts))
        lows, highs = (_WORDS.llvm_type(list(range(first, 2 * LANES, 2))) for first in (0, 1))
        halves = (builder.shuffle_vector(products, products, lanes) for lanes in (lows, highs))
        return builder.add(values[0], builder.add(*halves))

    return _WORDS(total, pairs, word), generate


@intrinsic
def _as_floats(_: Any, sums: Any) -> Any:
    return _FLOATS(sums), lambda _, builder, __, values: builder.sitofp(values[0], _FLOATS.llvm_type)


@kernel(_nrt=False)
def _levels(terms: int) -> np.float32:
    """The largest factor with which a sum of so many terms fits in 32 bits."""
    return np.float32(min(32000.0, math.sqrt(2**31 / (terms + 1)) - 1))


@kernel(_nrt=False, forceinline=True)
def _greater(magnitudes: Any, values: Any) -> Any:
    """As bits, among which NaN is the greatest. So it spoils the scale, and with that the result."""
    return larger(magnitudes, float_bits(fabs(values)))


@kernel(_nrt=False, forceinline=True)
def _least(like: Any) -> Any:
    return float_bits(from_bits(float_bits(like) & 0) + LEAST_MAGNITUDE)


@kernel(_nrt=False)
def round_weights(b: np.ndarray, inner: int, columns: int) -> None:
    """Fill the `extra_rows`: the words of each two rows, and then the scale."""
    words, magnitudes = (inner + 1) // 2, _least(load(b, 0, 0))
    for k in range(inner):
        for j in range(0, columns, LANES):
            magnitudes = _greater(magnitudes, load(b, k, j))
    scale = from_bits((magnitudes & 0) + largest_int(magnitudes)) / _levels(inner)
    store(b, len(b) - 2, 0, scale)
    factor = 1 / scale
    for k in range(words):
        for j in range(0, columns, LANES):
            high = load(b, 2 * k + 1, j) * factor if 2 * k + 1 < inner else factor * 0.0
            store(b, len(b) - 2 - words + k, j, _pair(load(b, 2 * k, j) * factor, high))


@kernel(_nrt=False)
def fixed_product(
    a: np.ndarray, b: np.ndarray, out: np.ndarray, rows: int, inner: int, columns: int, room: Room
) -> None:
    """`product`, with weights that `round_weights` has prepared. The padding of `a` must be zero."""
    left, scales, _ = room
    words, per_level = (inner + 1) // 2, 1 / _levels(inner)
    right, least = b[len(b) - 2 - words :], _least(load(b, 0, 0))
    for i in range(rows if columns else 0):
        magnitudes = least
        for k in range(0, inner, LANES):
            magnitudes = _greater(magnitudes, load(a, i, k))
        scale = from_bits((magnitudes & 0) + largest_int(magnitudes)) * per_level
        store(scales, i, 0, scale * load(right, words, 0))
        factor = 1 / scale
        for k in range(0, inner, LANES):
            _store_neighbours(left, i, k // 2, load(a, i, k) * factor)
    for j in range(0, columns, LANES):
        for i in range(0, rows, ROWS_MULTIPLE):
            c0 = c1 = c2 = c3 = least & 0
            for row in range(i, i + ROWS_MULTIPLE):
                prefetch(out, row, j)
            for k in range(words):
                w = load(right, k, j)
                c0 = _add_pairs(c0, w, element(left, i, k))
                c1 = _add_pairs(c1, w, element(left, i + 1, k))
                c2 = _add_pairs(c2, w, element(left, i + 2, k))
                c3 = _add_pairs(c3, w, element(left, i + 3, k))
            bias, sums = load(right, words + 1, j), (c0, c1, c2, c3)
            for row in range(ROWS_MULTIPLE):
                store(out, i + row, j, _as_floats(sums[row]) * element(scales, i + row, 0) + bias)


@kernel(_nrt=False)
def _round_columns(source: np.ndarray, rows: int, first: int, words: np.ndarray, place: int) -> Any:
    """Pair the neighbouring rows of a vector's width of columns, and return their scales and their sums."""
    magnitudes, total = _least(load(source, 0, first)), from_bits(float_bits(load(source, 0, first)) & 0)
    for k in range(0, rows, 2):
        low, high = load(source, k, first), load(source, k + 1, first)
        magnitudes, total = _greater(_greater(magnitudes, low), high), total + (low + high)
    scales = from_bits(magnitudes) / _levels(rows)
    factors = 1 / scales
    for k in range(rows // 2):
        low, high = load(source, 2 * k, first), load(source, 2 * k + 1, first)
        store(words, k, place, _pair(low * factors, high * factors))
    return scales, total


@kernel(_nrt=False)
def add_fixed_outer_products(
    a: np.ndarray, b: np.ndarray, out: np.ndarray, rows: int, inner: int, columns: int, room: Room
) -> None:
    """`add_outer_products`."""
    left, right, left_scales = room
    for i in range(0, inner, LANES):
        store(left_scales, 0, i, _round_columns(a, rows, i, left, i)[0])
    for j in range(0, columns, LANES):
        scales, total = _round_columns(b, rows, j, right, np.int64(0))
        store(out, len(out) - 1, j, load(out, len(out) - 1, j) + total)
        for i in range(0, inner, ROWS_MULTIPLE):
            c0 = c1 = c2 = c3 = float_bits(scales) & 0
            for row in range(i, i + ROWS_MULTIPLE):
                prefetch(out, row, j)
            for k in range(rows // 2):
                w = load(right, k, 0)
                c0 = _add_pairs(c0, w, element(left, k, i))
                c1 = _add_pairs(c1, w, element(left, k, i + 1))
                c2 = _add_pairs(c2, w, element(left, k, i + 2))
                c3 = _add_pairs(c3, w, element(left, k, i + 3))
            sums = c0, c1, c2, c3
            for row in range(ROWS_MULTIPLE):
                scaled = _as_floats(sums[row]) * (scales * element(left_scales, 0, i + row))
                store(out, i + row, j, load(out, i + row, j) + scaled)
