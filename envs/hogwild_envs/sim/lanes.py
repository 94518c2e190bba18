"""A vector of float32 that kernels treat as one number.

LLVM keeps it in as many SIMD registers as the processor needs. A vectorised loop would go through
memory instead, and check for overlap and a remainder each time. Comparisons give an integer with one
bit for each lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 32

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INDEX = ir.IntType(32)


class _LanesType(types.Type):
    pass


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: Any) -> None:
        super().__init__(manager, lanes_type, _VECTOR)


_LANES = _LanesType("lanes")


def _widen(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    first = builder.insert_element(
        _VECTOR(None), context.cast(builder, value, kind, types.float32), _INDEX(0)
    )
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)(None))


def _generator(build: Callable[..., Any]) -> Callable[..., Any]:
    """Code for an operation on two vectors; a plain number stands for itself in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b = (_widen(context, builder, *pair) for pair in zip(args, signature.args, strict=True))
        return build(builder, a, b)

    return generate


def _function(build: Callable[..., Any]) -> Any:
    return intrinsic(lambda typing_context, a, b: (_LANES(a, b), _generator(build)))


def _operator(function: Callable[..., Any], result: Any, build: Callable[..., Any]) -> None:
    type_callable(function)(lambda context: lambda a, b: result if _LANES in (a, b) else None)
    for kinds in (_LANES, _LANES), (_LANES, types.Number), (types.Number, _LANES):
        lower_builtin(function, *kinds)(_generator(build))


def _bits(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))


_operator(operator.add, _LANES, lambda builder, a, b: builder.fadd(a, b, flags=("contract",)))
_operator(operator.sub, _LANES, lambda builder, a, b: builder.fsub(a, b, flags=("contract",)))
_operator(operator.mul, _LANES, lambda builder, a, b: builder.fmul(a, b, flags=("contract",)))
_operator(operator.truediv, _LANES, lambda builder, a, b: builder.fdiv(a, b))
_operator(operator.lt, types.int64, lambda builder, a, b: _bits(builder, builder.fcmp_ordered("<", a, b)))
_operator(operator.le, types.int64, lambda builder, a, b: _bits(builder, builder.fcmp_ordered("<=", a, b)))

smaller = _function(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
larger = _function(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
# a in the lanes where b is not negative, and zero in the others
unless_negative = _function(
    lambda builder, a, b: builder.select(builder.fcmp_ordered(">=", b, _VECTOR(None)), a, _VECTOR(None))
)


def _row_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    row = context.cast(builder, args[1], signature.args[1], types.int64)
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [row])


@intrinsic
def load(typing_context: Any, rows: Any, row: Any) -> Any:
    """A row of a contiguous float32 array of shape [.., LANES]."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_row_pointer(context, builder, signature, args), align=4)

    return _LANES(rows, row), generate


@intrinsic
def store(typing_context: Any, rows: Any, row: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _row_pointer(context, builder, signature, args), align=4)
        return context.get_dummy_value()

    return types.none(rows, row, values), generate


@intrinsic
def first_lane(typing_context: Any, bits: Any) -> Any:
    """The number of the lowest bit that is set; there must be one."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.uint64(types.int64), generate
