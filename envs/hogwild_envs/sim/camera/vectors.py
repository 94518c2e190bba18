"""Eight floats, or eight 32-bit words, that kernels treat as one number.

Eight is a run of pixels or the children of a node; the range sensors' wider lanes would mostly be
empty here. A plain number stands for itself in every lane. A comparison gives words of all ones or all
zeros. Nothing checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 8

_BYTE, _WORD, _SIZE = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_FLOAT_VECTOR, _WORD_VECTOR = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(_WORD, WIDTH)


class _VectorType(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"{WIDTH}x{element}")


_FLOATS, _WORDS = _VectorType(types.float32), _VectorType(types.int32)
register_model(_VectorType)(
    lambda manager, kind: models.PrimitiveModel(
        manager, kind, _FLOAT_VECTOR if kind == _FLOATS else _WORD_VECTOR
    )
)


def _common(*kinds: Any) -> Any:
    return _FLOATS if any(kind == _FLOATS or isinstance(kind, types.Float) for kind in kinds) else _WORDS


def _spread(context: Any, builder: Any, value: Any, kind: Any, wanted: Any) -> Any:
    if isinstance(kind, _VectorType):
        return value
    number = context.cast(builder, value, kind, wanted.element)
    first = builder.insert_element(context.get_value_type(wanted)(None), number, _WORD(0))
    return builder.shuffle_vector(first, first, _WORD_VECTOR(None))


def _lanewise(on_floats: Any, on_words: Any) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = _common(*signature.args)
        values = (_spread(context, builder, *pair, kind) for pair in zip(args, signature.args, strict=True))
        return (on_floats if kind == _FLOATS else on_words)(builder, *values)

    return generate


def _operator(function: Any, on_floats: Any, on_words: Any, result: Any = None) -> None:
    def typer(a: Any, b: Any) -> Any:
        is_ours = isinstance(a, _VectorType) or isinstance(b, _VectorType)
        return (result or _common(a, b)) if is_ours else None

    type_callable(function)(lambda context: typer)
    for kinds in (_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType):
        lower_builtin(function, *kinds)(_lanewise(on_floats, on_words))


def _fusable(instruction: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",))


def _comparison(function: Any, sign: str) -> None:
    _operator(
        function,
        lambda builder, a, b: builder.sext(builder.fcmp_ordered(sign, a, b), _WORD_VECTOR),
        lambda builder, a, b: builder.sext(builder.icmp_signed(sign, a, b), _WORD_VECTOR),
        _WORDS,
    )


_operator(operator.add, _fusable("fadd"), ir.IRBuilder.add)
_operator(operator.sub, _fusable("fsub"), ir.IRBuilder.sub)
_operator(operator.mul, _fusable("fmul"), ir.IRBuilder.mul)
_operator(operator.truediv, ir.IRBuilder.fdiv, None)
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
    return intrinsic(lambda typing_context, a, b: (_common(a, b)(a, b), generate))


# Where either is NaN, these give the second.
smaller, larger = _extreme("<"), _extreme(">")


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _unary(result: Any, build: Callable[..., Any]) -> Any:
    return intrinsic(lambda typing_context, a: (result(a), _lanewise(build, build)))


def _float_function(name: str) -> Any:
    return _unary(_FLOATS, lambda builder, a: _call(builder, f"llvm.{name}.v{WIDTH}f32", a.type, a))


def _is_set(builder: Any, mask: Any) -> Any:
    return builder.icmp_signed("<", mask, _WORD_VECTOR(None))


def _any_lane(builder: Any, mask: Any) -> Any:
    flags = builder.bitcast(_is_set(builder, mask), ir.IntType(WIDTH))
    return builder.icmp_unsigned("!=", flags, flags.type(0))


absolute, floor, ceil, root = map(_float_function, ("fabs", "floor", "ceil", "sqrt"))
floats = _unary(_FLOATS, lambda builder, a: a)
as_words = _unary(_WORDS, lambda builder, a: builder.bitcast(a, _WORD_VECTOR))
truncated = _unary(_WORDS, lambda builder, a: builder.fptosi(a, _WORD_VECTOR))
any_lane = _unary(types.boolean, _any_lane)
largest_word = _unary(
    types.int32, lambda builder, a: _call(builder, f"llvm.vector.reduce.smax.v{WIDTH}i32", _WORD, a)
)


@intrinsic
def lane_numbers(typing_context: Any) -> Any:
    return _WORDS(), lambda *_: _WORD_VECTOR(list(range(WIDTH)))


@intrinsic
def where(typing_context: Any, mask: Any, a: Any, b: Any) -> Any:
    """`a` in the lanes whose word of `mask` is negative, and `b` in the others."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args[1:], signature.args[1:], strict=True)
        choices = (_spread(context, builder, *pair, signature.return_type) for pair in pairs)
        return builder.select(_is_set(builder, args[0]), *choices)

    return _common(a, b)(mask, a, b), generate


def _data(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return context.make_array(signature.args[0])(context, builder, args[0]).data


def _row(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = _data(context, builder, signature, args)
    return builder.gep(builder.bitcast(data, ir.VectorType(data.type.pointee, WIDTH).as_pointer()), [args[1]])


@intrinsic
def load(typing_context: Any, rows: Any, row: Any) -> Any:
    """A row of a contiguous float32 or int32 array of shape [.., WIDTH]."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_row(context, builder, signature, args), align=4)

    return _common(rows.dtype)(rows, types.intp), generate


@intrinsic
def store(typing_context: Any, rows: Any, row: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = _spread(context, builder, args[2], values, _common(rows.dtype))
        builder.store(vector, _row(context, builder, signature, args), align=4)

    return types.void(rows, types.intp, values), generate


@intrinsic
def pick(typing_context: Any, rows: Any, row: Any, lane: Any) -> Any:
    """`rows[row, lane]`, without the tests for negative indices."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        index = builder.add(builder.mul(args[1], _SIZE(WIDTH)), args[2])
        return builder.load(builder.gep(_data(context, builder, signature, args), [index]))

    return rows.dtype(rows, types.intp, types.intp), generate


@intrinsic
def look_up(typing_context: Any, table: Any, indices: Any) -> Any:
    """The entries of a uint8 table, as words."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data, result = _data(context, builder, signature, args), ir.VectorType(_BYTE, WIDTH)(None)
        for lane in map(_WORD, range(WIDTH)):
            index = builder.zext(builder.extract_element(args[1], lane), _SIZE)
            result = builder.insert_element(result, builder.load(builder.gep(data, [index])), lane)
        return builder.zext(result, _WORD_VECTOR)

    return _WORDS(table, indices), generate


def _pixel_writer(pixel_bytes: int) -> Any:
    """Writes the low bytes of the first `count` lanes, or of all, to an image from pixel `first` on."""
    kept = [4 * lane + byte for lane in range(WIDTH) for byte in range(pixel_bytes)]

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _, first, values, count = args
        data = builder.bitcast(_data(context, builder, signature, args), _BYTE.as_pointer())
        target = builder.gep(data, [builder.mul(first, _SIZE(pixel_bytes))])
        raw = builder.bitcast(values, ir.VectorType(_BYTE, 4 * WIDTH))
        packed = builder.shuffle_vector(raw, raw, ir.VectorType(_WORD, len(kept))(kept))
        with builder.if_else(builder.icmp_signed(">=", count, _SIZE(WIDTH)), likely=True) as (whole, part):
            with whole:
                builder.store(packed, builder.bitcast(target, packed.type.as_pointer()), align=1)
            # Byte by byte: a call to memcpy would push the caller's constants out of their registers.
            with part, cgutils.for_range(builder, builder.mul(count, _SIZE(pixel_bytes))) as loop:
                byte = builder.extract_element(packed, loop.index)
                builder.store_atomic(byte, builder.gep(target, [loop.index]), "monotonic", 1)

    return intrinsic(
        lambda _, image, first, values, count: (types.void(image, types.intp, values, types.intp), generate)
    )


write_words, write_colours = _pixel_writer(4), _pixel_writer(3)
