"""Calls from one kernel to another by its address.

An ordinary call copies the callee into its caller, which is then optimised and compiled all over again.
For a large callee that costs seconds, and gains nothing.
"""

from typing import Any

from llvmlite import ir
from numba import typeof, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

_POINTER = ir.IntType(8).as_pointer()


class Linked:
    """`kernel`, compiled for arguments like these. As a field of a bundle, `call(field, (a, b))` runs it."""

    nbytes = 0

    def __init__(self, kernel: Any, *examples: Any) -> None:
        arguments = tuple(map(typeof, examples))
        kernel.compile(arguments)
        compiled = kernel.overloads[arguments]
        self._numba_type_ = _LinkedType(compiled.signature)
        self.address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


class _LinkedType(types.Type):
    def __init__(self, signature: Any) -> None:
        self.signature = signature
        super().__init__(f"Linked[{signature}]")


register_model(_LinkedType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _POINTER))


@intrinsic
def call(_: Any, linked: Any, arguments: Any) -> Any:
    result, wanted = linked.signature.return_type, linked.signature.args

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, given = context.call_conv, cgutils.unpack_tuple(builder, values[1])
        function = builder.bitcast(values[0], convention.get_function_type(result, wanted).as_pointer())
        cast = [context.cast(builder, *each) for each in zip(given, arguments, wanted, strict=True)]
        status, value = convention.call_function(builder, function, result, wanted, cast)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return value

    return result(linked, arguments), generate
