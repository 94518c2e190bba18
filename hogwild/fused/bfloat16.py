"""The products of `products.py`, with factors rounded to bfloat16 and sums in float32.

Two rounded factors share a 32-bit word, and one instruction multiplies and adds both.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from hogwild.fused.lanes import LANES, LANES_TYPE, VECTOR, element, load, spread, store
from hogwild_envs.jit import kernel

TILE = 8  # rows; every product here has a multiple of it
_WORDS = ir.VectorType(ir.IntType(32), LANES)
_HALF, _HIGH, _ROUNDING = (_WORDS([value] * LANES) for value in (16, -(2**16), 2**15))

Pairs = tuple[np.ndarray, np.ndarray]  # room for both factors


def is_faster() -> bool:
    """AMD's processors with the instruction. Intel's gain nothing from it, and have `amx.py`."""
    _, name, features = cpu_target.target_context.codegen().magic_tuple()
    return name.startswith("znver") and "+avx512bf16" in features


class _Bfloat(ir.Type):
    """llvmlite lacks it."""

    def _to_string(self) -> str:
        return "bfloat"


_HALVES = ir.VectorType(_Bfloat(), 2 * LANES)


@intrinsic
def pair(_: Any, low: Any, high: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first, second = (builder.add(builder.bitcast(value, _WORDS), _ROUNDING) for value in values)
        return builder.bitcast(builder.or_(builder.lshr(first, _HALF), builder.and_(second, _HIGH)), VECTOR)

    return LANES_TYPE(low, high), generate


@intrinsic
def _add_pairs(_: Any, total: Any, pairs: Any, word: Any) -> Any:
    """total + pairs.low × word.low + pairs.high × word.high, on any processor."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result, factors = values[0], (values[1], spread(context, builder, values[2], types.float32))
        if is_faster():
            kind = ir.FunctionType(VECTOR, [VECTOR, _HALVES, _HALVES])
            dot = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx512bf16.dpbf16ps.512")
            return builder.call(dot, [result, *(builder.bitcast(factor, _HALVES) for factor in factors)])
        words = [builder.bitcast(factor, _WORDS) for factor in factors]
        for halves in ([builder.shl(w, _HALF) for w in words], [builder.and_(w, _HIGH) for w in words]):
            result = builder.fadd(result, builder.fmul(*(builder.bitcast(half, VECTOR) for half in halves)))
        return result

    return LANES_TYPE(total, pairs, word), generate


@kernel(_nrt=False)
def rounded_product(
    a: np.ndarray, b: np.ndarray, out: np.ndarray, rows: int, inner: int, columns: int, pairs: Pairs
) -> None:
    """Term k of each sum is paired with term `half` + k. The padding of `a` must be finite."""
    left, right = pairs
    half = -(-inner // (2 * LANES)) * LANES
    for i in range(rows if columns else 0):
        for k in range(0, half, LANES):
            low = load(a, i, k)
            store(left, i, k, pair(low, load(a, i, half + k) if half + k < inner else low * 0.0))
    for j in range(0, columns, LANES):
        for k in range(min(half, inner)):
            low = load(b, k, j)
            store(right, k, 0, pair(low, load(b, half + k, j) if half + k < inner else low * 0.0))
        for i in range(0, rows, TILE):
            c0 = c1 = c2 = c3 = c4 = c5 = c6 = c7 = load(b, len(b) - 1, j)
            for k in range(min(half, inner)):
                w = load(right, k, 0)
                c0 = _add_pairs(c0, w, element(left, i, k))
                c1 = _add_pairs(c1, w, element(left, i + 1, k))
                c2 = _add_pairs(c2, w, element(left, i + 2, k))
                c3 = _add_pairs(c3, w, element(left, i + 3, k))
                c4 = _add_pairs(c4, w, element(left, i + 4, k))
                c5 = _add_pairs(c5, w, element(left, i + 5, k))
                c6 = _add_pairs(c6, w, element(left, i + 6, k))
                c7 = _add_pairs(c7, w, element(left, i + 7, k))
            _store_tile(out, i, j, (c0, c1, c2, c3, c4, c5, c6, c7))


@kernel(_nrt=False)
def add_rounded_outer_products(
    a: np.ndarray, b: np.ndarray, out: np.ndarray, rows: int, inner: int, columns: int, pairs: Pairs
) -> None:
    """Neighbouring rows are paired. `out` has rows for `inner` rounded up to whole tiles, then the bias."""
    left, right = pairs
    for k in range(rows // 2):
        for i in range(0, inner, LANES):
            store(left, k, i, pair(load(a, 2 * k, i), load(a, 2 * k + 1, i)))
    for j in range(0, columns, LANES):
        bias = load(out, len(out) - 1, j)
        for k in range(rows // 2):
            low, high = load(b, 2 * k, j), load(b, 2 * k + 1, j)
            bias += low + high
            store(right, k, 0, pair(low, high))
        store(out, len(out) - 1, j, bias)
        for i in range(0, inner, TILE):
            c0, c1, c2, c3 = load(out, i, j), load(out, i + 1, j), load(out, i + 2, j), load(out, i + 3, j)
            c4, c5 = load(out, i + 4, j), load(out, i + 5, j)
            c6, c7 = load(out, i + 6, j), load(out, i + 7, j)
            for k in range(rows // 2):
                w = load(right, k, 0)
                c0 = _add_pairs(c0, w, element(left, k, i))
                c1 = _add_pairs(c1, w, element(left, k, i + 1))
                c2 = _add_pairs(c2, w, element(left, k, i + 2))
                c3 = _add_pairs(c3, w, element(left, k, i + 3))
                c4 = _add_pairs(c4, w, element(left, k, i + 4))
                c5 = _add_pairs(c5, w, element(left, k, i + 5))
                c6 = _add_pairs(c6, w, element(left, k, i + 6))
                c7 = _add_pairs(c7, w, element(left, k, i + 7))
            _store_tile(out, i, j, (c0, c1, c2, c3, c4, c5, c6, c7))


@kernel(_nrt=False, forceinline=True)
def _store_tile(out: np.ndarray, i: int, j: int, tile: Any) -> None:
    for row in range(TILE):
        store(out, i + row, j, tile[row])
