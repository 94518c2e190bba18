"""The products of `bfloat16.py` on Intel's matrix unit, which multiplies whole tiles of 16×16 words."""

import ctypes
import sys
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from hogwild.fused.bfloat16 import Pairs, pair
from hogwild.fused.lanes import LANES, address, load, store, transpose_square
from hogwild_envs.jit import kernel

PRESENT = "+amx-bf16" in cpu_target.target_context.codegen().magic_tuple()[2] and sys.platform == "linux"
ARCH_PRCTL, REQUEST_PERMISSION, TILE_DATA = 158, 0x1023, 18
# The palette, then the bytes in a row of each of the eight tiles, then their rows.
_SHAPES = bytearray([1] + [0] * 15 + [4 * LANES, 0] * 8 + [0] * 16 + [LANES] * 8 + [0] * 8)

if PRESENT:
    binding.initialize_native_asmparser()


def permitted() -> bool:
    """Ask Linux for this process's use of the tiles. Without it, their first instruction is fatal."""
    return PRESENT and ctypes.CDLL(None).syscall(ARCH_PRCTL, REQUEST_PERMISSION, TILE_DATA) == 0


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
            start = address(context, builder, matrix, values[1:])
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
    """`rounded_product`, for a multiple of 16 rows."""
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
    """`add_rounded_outer_products`, where `out` has rows for `inner` rounded up to a multiple of 16."""
    left, right = pairs
    words = -(-rows // (2 * LANES)) * LANES
    for i in range(0, inner, LANES):
        for start in range(0, words, LANES):
            for k in range(start, start + LANES):
                if 2 * k < rows:
                    store(left, i + k - start, start, pair(load(a, 2 * k, i), load(a, 2 * k + 1, i)))
                else:
                    store(left, i + k - start, start, 0.0)
            transpose_square(left, i, start)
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
