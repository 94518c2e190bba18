"""Compiling a kernel for other kernels alone.

numba turns each function into machine code, and then does so again in every caller, into which it copies the
function. So for a callee, only the copy is kept. One with a loop is still optimised by itself first, or the
loop might not be vectorised.
"""

import dis
from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _CalleeLibrary(JITCodeLibrary):
    has_loop = True

    def _optimize_final_module(self) -> None:
        if self.has_loop:
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        """Give the engine only the variables that numba sets after compiling."""
        self._finalize_dynamic_globals()
        self._finalized = True
        variables = self._get_module_for_linking().global_variables
        environments = [str(each) for each in variables if "NumbaEnv" in each.name]
        empty = self.codegen._create_empty_module(self.name)
        self._final_module = binding.parse_assembly("\n".join([str(empty), *environments]))
        super()._finalize_final_module()


class CalleeCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        if library is None:
            library = _CalleeLibrary(target.codegen(), "callee")
            library.enable_object_caching()
        super().__init__(typing, target, library, *rest)

    def compile_extra(self, function: Any) -> Any:
        self.state.library.has_loop = any(
            "BACKWARD" in each.opname for each in dis.get_instructions(function)
        )
        return super().compile_extra(function)
