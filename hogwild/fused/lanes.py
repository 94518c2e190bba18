"""Sixteen floats as one value in compiled code, with arithmetic.

LLVM maps it to whatever the processor has: one AVX-512 register, two of AVX2 or four of NEON. Kernels
written with it are vectorised for certain, which a loop over several arrays is not.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


LANES_TYPE = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR))


def padded(width: int) -> int:
    """An odd number of cache lines: rows an even number apart would compete for a few cache sets."""
    return (-(-width // LANES) | 1) * LANES


def aligned_zeros(*shape: int) -> np.ndarray:
    """A float32 array that starts on a cache line."""
    spare = np.zeros(math.prod(shape) + LANES, np.float32)
    start = -spare.ctypes.data // spare.itemsize % LANES
    return spare[start : start + math.prod(shape)].reshape(shape)


def address(context: Any, builder: Any, kind: Any, values: Any) -> Any:
    array = context.make_array(kind)(context, builder, values[0])
    width = builder.extract_value(array.shape, 1)
    return builder.gep(array.data, [builder.add(builder.mul(values[1], width), values[2])], inbounds=True)


def spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == LANES_TYPE:
        return value
    scalar = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(VECTOR(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _is_matrix(kind: Any) -> bool:
    return isinstance(kind, types.Array) and (kind.ndim, kind.layout, kind.dtype) == (2, "C", types.float32)


@intrinsic
def element(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """`matrix[row, column]`, without the test for a negative index."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(address(context, builder, matrix, values))

    return (types.float32(matrix, types.intp, types.intp), generate) if _is_matrix(matrix) else None


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """`matrix[row, column : column + LANES]`. Nothing checks the bounds."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = builder.bitcast(address(context, builder, matrix, values), VECTOR.as_pointer())
        return builder.load(start, align=4)

    return (LANES_TYPE(matrix, types.intp, types.intp), generate) if _is_matrix(matrix) else None


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = builder.bitcast(address(context, builder, matrix, values), VECTOR.as_pointer())
        builder.store(spread(context, builder, values[3], value), start, align=4)

    return (types.void(matrix, types.intp, types.intp, value), generate) if _is_matrix(matrix) else None


@intrinsic
def transpose_square(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """In place, the LANES × LANES block that starts there: four perfect shuffles of its rows."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = ((values[0], builder.add(values[1], values[1].type(n)), values[2]) for n in range(LANES))
        starts = [
            builder.bitcast(address(context, builder, matrix, at), VECTOR.as_pointer()) for at in places
        ]
        rows, half = [builder.load(start, align=4) for start in starts], LANES // 2
        order = ir.VectorType(ir.IntType(32), LANES)
        zips = [order([first + n // 2 + n % 2 * LANES for n in range(LANES)]) for first in (0, half)]
        for _ in range(4):
            rows = [builder.shuffle_vector(rows[n], rows[half + n], by) for n in range(half) for by in zips]
        for start, vector in zip(starts, rows, strict=True):
            builder.store(vector, start, align=4)

    return (types.void(matrix, types.intp, types.intp), generate) if _is_matrix(matrix) else None


def _lanewise(emit: Any) -> Any:
    """A two-argument operation; either argument may be a scalar."""

    @intrinsic
    def operation(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = zip(values, (left, right), strict=True)
            return emit(builder, *(spread(context, builder, value, kind) for value, kind in pairs))

        return LANES_TYPE(left, right), generate

    return operation


def _overload(operators: tuple[Any, ...], instruction: str) -> None:
    operation = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",)))

    def choose(left: Any, right: Any) -> Any:
        return (lambda left, right: operation(left, right)) if LANES_TYPE in (left, right) else None

    for each in operators:
        overload(each, strict=False)(choose)


_overload((operator.add, operator.iadd), "fadd")
_overload((operator.sub,), "fsub")
_overload((operator.mul,), "fmul")
_overload((operator.truediv,), "fdiv")

# A NaN in the first argument survives these, so that a broken gradient is seen and refused.
at_least = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))
at_most = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), b, a))
where_positive = _lanewise(
    lambda builder, a, b: builder.select(builder.fcmp_ordered(">", b, VECTOR(None)), a, VECTOR(None))
)
