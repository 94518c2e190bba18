"""SIMD vectors of float32, int32 or int16, which kernels treat as one number.

LLVM keeps a vector in as many registers as the processor needs. A plain loop may not be vectorised at all,
and if it is, it goes through memory and checks for overlap and a remainder each time.

Operations take their width from their operands, and a plain number stands for itself in every lane. What
has no vector to go by, such as a load, is made for one width: `load, store, element = row_access(8)`.
A comparison gives a *mask*: int32 lanes of all ones or all zeros. Nothing checks bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike, NDArray

_CACHE_LINE_BYTES = 64
_BYTE, _WORD, _SIZE = ir.IntType(8), ir.IntType(32), ir.IntType(64)

Emit = Callable[..., Any]  # from an IR builder and operands to the result


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"{width}x{dtype}")

    @property
    def llvm_type(self) -> Any:
        lane = ir.FloatType() if self.dtype == types.float32 else ir.IntType(self.dtype.bitwidth)
        return ir.VectorType(lane, self.width)


register_model(Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm_type))


def aligned_zeros(*shape: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """An array that starts on a cache line, so that no vector of it lies across two."""
    size, itemsize = math.prod(shape), np.dtype(dtype).itemsize
    spare = np.zeros(size + _CACHE_LINE_BYTES // itemsize, dtype)
    start = -spare.ctypes.data % _CACHE_LINE_BYTES // itemsize
    return spare[start : start + size].reshape(shape)


def broadcast(context: Any, builder: Any, value: Any, kind: Any, wanted: Vector) -> Any:
    """For code generators: a vector as it is, or a number in every lane."""
    if isinstance(kind, Vector):
        return value
    number = context.cast(builder, value, kind, wanted.dtype)
    first = builder.insert_element(wanted.llvm_type(None), number, _WORD(0))
    return builder.shuffle_vector(first, first, _words(first)(None))


def _words(vector: Any) -> Any:
    """The LLVM type of int32 lanes, as many as a value has."""
    return ir.VectorType(_WORD, vector.type.count)


def _common_type(*kinds: Any) -> Vector | None:
    """As wide as the vectors among `kinds`, and float32 if any of them is a float."""
    widths = {kind.width for kind in kinds if isinstance(kind, Vector)}
    return Vector(_common_dtype(*kinds), widths.pop()) if len(widths) == 1 else None


def _common_dtype(*kinds: Any) -> Any:
    if any(isinstance(kind, Vector) and kind.dtype == types.int16 for kind in kinds):
        return types.int16
    dtypes = (kind.dtype if isinstance(kind, Vector) else kind for kind in kinds)
    return types.float32 if any(isinstance(dtype, types.Float) for dtype in dtypes) else types.int32


def _as_int32(kind: Vector) -> Vector:
    return Vector(types.int32, kind.width)


def _unchanged(kind: Vector) -> Vector:
    return kind


# Arithmetic and comparisons.


def _lanewise(on_floats: Emit | None, on_ints: Emit | None) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind: Any = _common_type(*signature.args)
        emit: Any = on_floats if kind.dtype == types.float32 else on_ints
        operands = zip(args, signature.args, strict=True)
        return emit(builder, *(broadcast(context, builder, *operand, kind) for operand in operands))

    return generate


def _operator(
    function: Any, on_floats: Emit | None, on_ints: Emit | None, result: Callable[[Vector], Any] = _unchanged
) -> None:
    type_callable(function)(lambda context: lambda a, b: (kind := _common_type(a, b)) and result(kind))
    for kinds in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(function, *kinds)(_lanewise(on_floats, on_ints))


def _contracted(emit: Emit) -> Emit:
    """Allows fused multiply-adds. numba adds no fast-math flags to an instruction that has one already."""
    return lambda builder, a, b: emit(builder, a, b, flags=("contract",))


def _comparison(function: Any, sign: str) -> None:
    _operator(
        function,
        lambda builder, a, b: builder.sext(builder.fcmp_ordered(sign, a, b), _words(a)),
        lambda builder, a, b: builder.sext(builder.icmp_signed(sign, a, b), _words(a)),
        _as_int32,
    )


_operator(operator.add, _contracted(ir.IRBuilder.fadd), ir.IRBuilder.add)
_operator(operator.iadd, _contracted(ir.IRBuilder.fadd), ir.IRBuilder.add)
_operator(operator.sub, _contracted(ir.IRBuilder.fsub), ir.IRBuilder.sub)
_operator(operator.mul, _contracted(ir.IRBuilder.fmul), ir.IRBuilder.mul)
_operator(operator.truediv, _contracted(ir.IRBuilder.fdiv), None)
_operator(operator.and_, None, ir.IRBuilder.and_)
_operator(operator.or_, None, ir.IRBuilder.or_)
_operator(operator.lshift, None, ir.IRBuilder.shl)
_operator(operator.rshift, None, ir.IRBuilder.lshr)
_comparison(operator.lt, "<")
_comparison(operator.le, "<=")
_comparison(operator.gt, ">")
_comparison(operator.ge, ">=")


def _extreme(sign: str) -> Any:
    generate = _lanewise(
        lambda builder, a, b: builder.select(builder.fcmp_ordered(sign, a, b), a, b),
        lambda builder, a, b: builder.select(builder.icmp_signed(sign, a, b), a, b),
    )
    return intrinsic(lambda _, a, b: (kind := _common_type(a, b)) and (kind(a, b), generate))


# Where either is NaN, these give the second.
smaller, larger = _extreme("<"), _extreme(">")


def _unary(result: Callable[[Vector], Any], emit: Emit) -> Any:
    return intrinsic(lambda _, a: (result(a)(a), _lanewise(emit, emit)))


def _call(builder: Any, name: str, result: Any, argument: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [argument])


def _float_function(name: str) -> Any:
    return _unary(_unchanged, lambda builder, a: _call(builder, f"llvm.{name}.v{a.type.count}f32", a.type, a))


fabs, floor, ceil, sqrt = map(_float_function, ("fabs", "floor", "ceil", "sqrt"))
float_bits = _unary(_as_int32, lambda builder, a: builder.bitcast(a, _words(a)))
from_bits = _unary(
    lambda kind: Vector(types.float32, kind.width),
    lambda builder, a: builder.bitcast(a, ir.VectorType(ir.FloatType(), a.type.count)),
)
truncated = _unary(_as_int32, lambda builder, a: builder.fptosi(a, _words(a)))
largest_int = _unary(
    lambda _: types.int32,
    lambda builder, a: _call(builder, f"llvm.vector.reduce.smax.v{a.type.count}i32", _WORD, a),
)


# Masks. A lane counts as set if it is negative.


def _is_set(builder: Any, mask: Any) -> Any:
    return builder.icmp_signed("<", mask, mask.type(None))


def _lane_bits(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(_is_set(builder, mask), ir.IntType(mask.type.count)), _SIZE)


# An integer with one bit for each lane.
lane_bits = _unary(lambda _: types.int64, _lane_bits)
any_lane = _unary(
    lambda _: types.boolean,
    lambda builder, mask: builder.icmp_unsigned("!=", _lane_bits(builder, mask), _SIZE(0)),
)


@intrinsic
def first_lane(_: Any, bits: Any) -> Any:
    """The number of the lowest bit that is set; there must be one."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.uint64(types.int64), generate


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """`a` in the lanes of `mask` that are set, and `b` in the others."""
    kind = Vector(_common_dtype(a, b), mask.width)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        choices = broadcast(context, builder, args[1], a, kind), broadcast(context, builder, args[2], b, kind)
        return builder.select(_is_set(builder, args[0]), *choices)

    return kind(mask, a, b), generate


# Making vectors of a given width.


def filler(width: int) -> Any:
    """A function from a number to float32 lanes that all hold it."""
    kind = Vector(types.float32, width)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return broadcast(context, builder, args[0], signature.args[0], kind)

    return intrinsic(lambda _, number: (kind(number), generate))


def lane_counter(width: int) -> Any:
    """A function that gives the int32 lanes 0, 1, 2 and so on."""
    kind = Vector(types.int32, width)
    return intrinsic(lambda _: (kind(), lambda *_: kind.llvm_type(list(range(width)))))


def row_access(width: int) -> tuple[Any, Any, Any]:
    """`load(rows, row)`, `store(rows, row, value)` and `element(rows, row, lane)`, for [.., width] arrays."""

    def address(context: Any, builder: Any, kind: Any, rows: Any, row: Any, lane: Any = None) -> Any:
        first = builder.mul(row, _SIZE(width))
        index = first if lane is None else builder.add(first, lane)
        return builder.gep(_data(context, builder, kind, rows), [index])

    load, store, element = _accessors(width, address)
    return (
        intrinsic(lambda _, rows, row: load(rows, types.intp)),
        intrinsic(lambda _, rows, row, value: store(rows, types.intp, value=value)),
        intrinsic(lambda _, rows, row, lane: element(rows, types.intp, types.intp)),
    )


def matrix_access(width: int) -> tuple[Any, Any, Any]:
    """Like `row_access`, for rows of any length: each function takes a column after the row."""
    load, store, element = _accessors(width, matrix_address)
    return (
        intrinsic(lambda _, matrix, row, column: load(matrix, types.intp, types.intp)),
        intrinsic(lambda _, matrix, row, column, value: store(matrix, types.intp, types.intp, value=value)),
        intrinsic(lambda _, matrix, row, column: element(matrix, types.intp, types.intp)),
    )


def matrix_address(context: Any, builder: Any, kind: Any, matrix: Any, row: Any, column: Any) -> Any:
    """For code generators: a pointer to `matrix[row, column]`, without the tests for negative indices."""
    array = context.make_array(kind)(context, builder, matrix)
    index = builder.add(builder.mul(row, builder.extract_value(array.shape, 1)), column)
    return builder.gep(array.data, [index], inbounds=True)


@intrinsic
def prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Start to bring the line of `matrix[row, column]` into the cache. It may lie outside the matrix."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        array, *indices = args
        line = builder.bitcast(matrix_address(context, builder, matrix, array, *indices), _BYTE.as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [line.type, _WORD, _WORD, _WORD])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [line, _WORD(0), _WORD(3), _WORD(1)])  # to read, to keep, and data

    return types.void(matrix, types.intp, types.intp), generate


def square_transposer(width: int) -> Any:
    """`transpose(source, row, column, out, row, column)`, for squares, which may be the same one."""
    half = width // 2
    zips = [
        ir.VectorType(_WORD, width)([first + n // 2 + n % 2 * width for n in range(width)])
        for first in (0, half)
    ]

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector, align = (
            Vector(signature.args[0].dtype, width).llvm_type,
            signature.args[0].dtype.bitwidth // 8,
        )

        def rows_of(kind: Any, matrix: Any, top: Any, left: Any) -> list[Any]:
            starts = (builder.add(top, _SIZE(n)) for n in range(width))
            addresses = (matrix_address(context, builder, kind, matrix, row, left) for row in starts)
            return [builder.bitcast(address, vector.as_pointer()) for address in addresses]

        rows = [builder.load(start, align=align) for start in rows_of(signature.args[0], *args[:3])]
        for _ in range(half.bit_length()):  # perfect shuffles
            rows = [builder.shuffle_vector(rows[n], rows[half + n], by) for n in range(half) for by in zips]
        for start, row in zip(rows_of(signature.args[3], *args[3:]), rows, strict=True):
            builder.store(row, start, align=align)

    place = (types.intp, types.intp)
    return intrinsic(lambda _, source, i, j, out, k, m: (types.void(source, *place, out, *place), generate))


def _data(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    return context.make_array(kind)(context, builder, array).data


def _accessors(width: int, address: Callable[..., Any]) -> tuple[Any, Any, Any]:
    """Each gives an intrinsic's signature and code generator, or None for an array that will not do."""

    def fits(array: Any) -> bool:
        return (array.ndim, array.layout) == (2, "C") and array.dtype in (
            types.float32,
            types.int32,
            types.int16,
        )

    def pointer(context: Any, builder: Any, array: Any, args: Any) -> Any:
        wanted = Vector(array.dtype, width).llvm_type.as_pointer()
        return builder.bitcast(address(context, builder, array, *args), wanted)

    def load(array: Any, *indices: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(pointer(context, builder, array, args), align=array.dtype.bitwidth // 8)

        return (Vector(array.dtype, width)(array, *indices), generate) if fits(array) else None

    def store(array: Any, *indices: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            vector = broadcast(context, builder, args[-1], value, Vector(array.dtype, width))
            builder.store(
                vector, pointer(context, builder, array, args[:-1]), align=array.dtype.bitwidth // 8
            )

        return (types.void(array, *indices, value), generate) if fits(array) else None

    def element(array: Any, *indices: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(address(context, builder, array, *args))

        return (array.dtype(array, *indices), generate) if fits(array) else None

    return load, store, element


# Bytes, for images.


@intrinsic
def gather_bytes(_: Any, table: Any, indices: Any) -> Any:
    """The entries of a uint8 table, as int32 lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data, result = _data(context, builder, table, args[0]), ir.VectorType(_BYTE, indices.width)(None)
        for lane in map(_WORD, range(indices.width)):
            index = builder.zext(builder.extract_element(args[1], lane), _SIZE)
            result = builder.insert_element(result, builder.load(builder.gep(data, [index])), lane)
        return builder.zext(result, indices.llvm_type)

    return indices(table, indices), generate


def pixel_writer(pixel_bytes: int) -> Any:
    """`write(image, first, values, count)`: the low bytes of up to `count` lanes, from pixel `first` on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        image, first, values, count = args
        width = values.type.count
        data = builder.bitcast(_data(context, builder, signature.args[0], image), _BYTE.as_pointer())
        target = builder.gep(data, [builder.mul(first, _SIZE(pixel_bytes))])
        raw = builder.bitcast(values, ir.VectorType(_BYTE, 4 * width))
        kept = [4 * lane + byte for lane in range(width) for byte in range(pixel_bytes)]
        packed = builder.shuffle_vector(raw, raw, ir.VectorType(_WORD, len(kept))(kept))
        with builder.if_else(builder.icmp_signed(">=", count, _SIZE(width)), likely=True) as (whole, part):
            with whole:
                builder.store(packed, builder.bitcast(target, packed.type.as_pointer()), align=1)
            # Byte by byte: a call to memcpy would push the caller's constants out of their registers.
            with part, cgutils.for_range(builder, builder.mul(count, _SIZE(pixel_bytes))) as loop:
                byte = builder.extract_element(packed, loop.index)
                builder.store_atomic(byte, builder.gep(target, [loop.index]), "monotonic", 1)

    return intrinsic(
        lambda _, image, first, values, count: (types.void(image, types.intp, values, types.intp), generate)
    )
