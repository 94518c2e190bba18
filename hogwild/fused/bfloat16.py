"""The products of `matmul.py`, with factors rounded to bfloat16 and sums in float32.

Two rounded factors share a 32-bit word. AMD's processors multiply and add both with one AVX-512
instruction, and Intel's matrix unit (AMX) does so for whole tiles of 16×16 words. `rounded_product` and
`add_rounded_outer_products`, at the end, are whichever this processor has.
"""

import ctypes
import sys
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from hogwild.fused.matmul import LANES, element, load, padded, store
from hogwild_envs.jit import kernel
from hogwild_envs.sim.lanes import Vector, aligned_zeros, broadcast, matrix_address, square_transposer

_, PROCESSOR, _FEATURES = cpu_target.target_context.codegen().magic_tuple()
# Intel's processors may have the dot product too, but gain nothing from it.
HAS_DOT_PRODUCT = PROCESSOR.startswith("znver") and "+avx512bf16" in _FEATURES
HAS_AMX = "+amx-bf16" in _FEATURES and sys.platform == "linux"

_DOT_ROWS = 8
ROWS_MULTIPLE = LANES if HAS_AMX else _DOT_ROWS  # a batch must be a multiple of it

_FLOATS = Vector(types.float32, LANES)
_LLVM_FLOATS = _FLOATS.llvm_type
_WORDS = ir.VectorType(ir.IntType(32), LANES)
_HALF, _HIGH, _ROUNDING = (_WORDS([value] * LANES) for value in (16, -(2**16), 2**15))

Pairs = tuple[np.ndarray, np.ndarray]  # scratch memory for both rounded factors


def is_faster() -> bool:
    return HAS_AMX or HAS_DOT_PRODUCT


def room_for_factors(batch: int, widest: int) -> Pairs:
    """Empty where the products have to stay in float32. Call it in the process that will multiply."""
    longest = padded(max(batch, widest))
    if not HAS_AMX:
        return aligned_zeros(batch, padded(widest)), aligned_zeros(longest, LANES)
    side = longest if batch and request_amx() else 0
    return aligned_zeros(side, side), aligned_zeros(side, side)


class _Bfloat(ir.Type):
    """llvmlite lacks it."""

    def _to_string(self) -> str:
        return "bfloat"


_HALVES = ir.VectorType(_Bfloat(), 2 * LANES)


@intrinsic
def pair(_: Any, low: Any, high: Any) -> Any:
    """Round two vectors, and pack them into the halves of one vector's words."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first, second = (builder.add(builder.bitcast(value, _WORDS), _ROUNDING) for value in values)
        return builder.bitcast(
            builder.or_(builder.lshr(first, _HALF), builder.and_(second, _HIGH)), _LLVM_FLOATS
        )

    return _FLOATS(low, high), generate


# With AVX-512's dot product of pairs, which other processors emulate.


@intrinsic
def _add_pairs(_: Any, total: Any, pairs: Any, word: Any) -> Any:
    """total + pairs.low × word.low + pairs.high × word.high, on any processor."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result, factors = values[0], (values[1], broadcast(context, builder, values[2], word, _FLOATS))
        if HAS_DOT_PRODUCT:
            kind = ir.FunctionType(_LLVM_FLOATS, [_LLVM_FLOATS, _HALVES, _HALVES])
            dot = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx512bf16.dpbf16ps.512")
            return builder.call(dot, [result, *(builder.bitcast(factor, _HALVES) for factor in factors)])
        words = [builder.bitcast(factor, _WORDS) for factor in factors]
        for halves in ([builder.shl(w, _HALF) for w in words], [builder.and_(w, _HIGH) for w in words]):
            result = builder.fadd(
                result, builder.fmul(*(builder.bitcast(half, _LLVM_FLOATS) for half in halves))
            )
        return result

    return _FLOATS(total, pairs, word), generate


@kernel(_nrt=False)
def dot_product(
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
        for i in range(0, rows, _DOT_ROWS):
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
            _store_rows(out, i, j, (c0, c1, c2, c3, c4, c5, c6, c7))


@kernel(_nrt=False)
def add_dot_outer_products(
    a: np.ndarray, b: np.ndarray, out: np.ndarray, rows: int, inner: int, columns: int, pairs: Pairs
) -> None:
    """Pairs neighbouring rows. `out` has rows for `inner` rounded up to a multiple of 8, then the bias."""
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
        for i in range(0, inner, _DOT_ROWS):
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
            _store_rows(out, i, j, (c0, c1, c2, c3, c4, c5, c6, c7))


@kernel(_nrt=False, forceinline=True)
def _store_rows(out: np.ndarray, i: int, j: int, sums: Any) -> None:
    for row in range(_DOT_ROWS):
        store(out, i + row, j, sums[row])


# With the matrix unit.

_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA = 158, 0x1023, 18
# The palette, then the bytes in a row of each of the eight tiles, then their rows.
_SHAPES = bytearray([1] + [0] * 15 + [4 * LANES, 0] * 8 + [0] * 16 + [LANES] * 8 + [0] * 8)

if HAS_AMX:
    binding.initialize_native_asmparser()


def request_amx() -> bool:
    """Ask Linux for this process's use of the tiles. Without it, their first instruction is fatal."""
    return HAS_AMX and ctypes.CDLL(None).syscall(_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA) == 0


def _emit(builder: Any, instruction: str, *operands: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
    builder.asm(kind, instruction, "r," * len(operands) + "~{memory}", operands, side_effect=True)


@intrinsic
def _shape_tiles(_: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shapes = context.insert_const_bytes(builder.module, bytes(_SHAPES))
        _emit(builder, "ldtilecfg ($0)", shapes)

    return types.void(), generate


def _transfer(instruction: str, *, same_row: bool = False) -> Any:
    @intrinsic(prefer_literal=True)
    def transfer(_: Any, tile: Any, matrix: Any, row: Any, column: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            strides = context.make_array(matrix)(context, builder, values[1]).strides
            stride = ir.IntType(64)(0) if same_row else builder.extract_value(strides, 0)
            start = matrix_address(context, builder, matrix, *values[1:])
            _emit(builder, instruction.format(tile.literal_value), start, stride)

        return types.void(tile, matrix, types.intp, types.intp), generate

    return transfer


_load_tile = _transfer("tileloadd ($0,$1), %tmm{}")
_repeat_row = _transfer("tileloadd ($0,$1), %tmm{}", same_row=True)
_store_tile = _transfer("tilestored %tmm{}, ($0,$1)")


@intrinsic(prefer_literal=True)
def _multiply(_: Any, total: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _emit(builder, "tdpbf16ps " + ", ".join(f"%tmm{tile.literal_value}" for tile in (right, left, total)))

    return types.void(total, left, right), generate


_transpose_square = square_transposer(LANES)


@kernel(_nrt=False, forceinline=True)
def _finish_strip(pairs: Pairs, out: np.ndarray, i: int, j: int, words: int, columns: int) -> None:
    """Add the products to tiles 0 to 3, as far as there are columns for them, and store them."""
    left, right = pairs
    for k in range(0, words, LANES):
        _load_tile(4, left, i, k)
        _load_tile(5, right, k, j)
        _multiply(0, 4, 5)
        if j + LANES < columns:
            _load_tile(6, right, k, j + LANES)
            _multiply(1, 4, 6)
        if j + 2 * LANES < columns:
            _load_tile(7, right, k, j + 2 * LANES)
            _multiply(2, 4, 7)
        if j + 3 * LANES < columns:
            _load_tile(5, right, k, j + 3 * LANES)
            _multiply(3, 4, 5)
    _store_tile(0, out, i, j)
    if j + LANES < columns:
        _store_tile(1, out, i, j + LANES)
    if j + 2 * LANES < columns:
        _store_tile(2, out, i, j + 2 * LANES)
    if j + 3 * LANES < columns:
        _store_tile(3, out, i, j + 3 * LANES)


@kernel(_nrt=False)
def tiled_product(
    a: np.ndarray, b: np.ndarray, out: np.ndarray, rows: int, inner: int, columns: int, pairs: Pairs
) -> None:
    """`dot_product`, for a multiple of 16 rows."""
    left, right = pairs
    half = -(-inner // (2 * LANES)) * LANES
    for i in range(rows if columns else 0):
        for k in range(0, half, LANES):
            low = load(a, i, k)
            store(left, i, k, pair(low, load(a, i, half + k) if half + k < inner else low * 0.0))
    for k in range(half):
        for j in range(0, columns, LANES):
            low = load(b, k, j) if k < inner else load(b, 0, j) * 0.0
            store(right, k, j, pair(low, load(b, half + k, j) if half + k < inner else low * 0.0))
    _shape_tiles()
    last = (columns - 1) // LANES * LANES
    for j in range(0, columns, 4 * LANES):
        for i in range(0, rows, LANES):
            _repeat_row(0, b, len(b) - 1, j)
            _repeat_row(1, b, len(b) - 1, min(j + LANES, last))
            _repeat_row(2, b, len(b) - 1, min(j + 2 * LANES, last))
            _repeat_row(3, b, len(b) - 1, min(j + 3 * LANES, last))
            _finish_strip(pairs, out, i, j, half, columns)


@kernel(_nrt=False)
def add_tiled_outer_products(
    a: np.ndarray, b: np.ndarray, out: np.ndarray, rows: int, inner: int, columns: int, pairs: Pairs
) -> None:
    """`add_dot_outer_products`, where `out` has rows for `inner` rounded up to a multiple of 16."""
    left, right = pairs
    words = -(-rows // (2 * LANES)) * LANES
    for i in range(0, inner, LANES):
        for start in range(0, words, LANES):
            for k in range(start, start + LANES):
                if 2 * k < rows:
                    store(left, i + k - start, start, pair(load(a, 2 * k, i), load(a, 2 * k + 1, i)))
                else:
                    store(left, i + k - start, start, 0.0)
            _transpose_square(left, i, start, left, i, start)
    for j in range(0, columns, LANES):
        bias = load(out, len(out) - 1, j)
        for k in range(rows // 2):
            low, high = load(b, 2 * k, j), load(b, 2 * k + 1, j)
            bias += low + high
            store(right, k, j, pair(low, high))
        for k in range(rows // 2, words):
            store(right, k, j, 0.0)
        store(out, len(out) - 1, j, bias)
    _shape_tiles()
    last = (columns - 1) // LANES * LANES
    for j in range(0, columns, 4 * LANES):
        for i in range(0, inner, LANES):
            _load_tile(0, out, i, j)
            _load_tile(1, out, i, min(j + LANES, last))
            _load_tile(2, out, i, min(j + 2 * LANES, last))
            _load_tile(3, out, i, min(j + 3 * LANES, last))
            _finish_strip(pairs, out, i, j, words, columns)


rounded_product = tiled_product if HAS_AMX else dot_product
add_rounded_outer_products = add_tiled_outer_products if HAS_AMX else add_dot_outer_products
