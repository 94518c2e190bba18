"""Compiling a kernel for other kernels alone.

numba turns each function into machine code, and then does so again in every caller, into which it copies the
function. So for a callee, only the copy is kept. An innermost loop is still optimised in its own function
first, or it might not be vectorised.
"""

import dis
from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_LOOPS = "callee with a loop"  # as the name of its library, which the cache keeps


class _CalleeLibrary(JITCodeLibrary):
    has_own_loop = True

    def _optimize_final_module(self) -> None:
        calls_a_loop = any(library.name == _LOOPS for library in self._linking_libraries)
        if self.has_own_loop or calls_a_loop:
            self._name = _LOOPS
        if self.has_own_loop and not calls_a_loop:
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
        self.state.library.has_own_loop = any(
            "BACKWARD" in each.opname for each in dis.get_instructions(function)
        )
        return super().compile_extra(function)
