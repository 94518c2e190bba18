"""Compiling a kernel for other kernels alone, at half the cost.

numba optimises each function and turns it into machine code. It then does both again in every caller, into
which it copies the function. So for a callee, only the copy is kept.
"""

from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _CalleeLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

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
