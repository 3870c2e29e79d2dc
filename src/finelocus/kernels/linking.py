"""Compile each kernel, with the subkernels below it, as one closed unit.

Left to itself, numba optimises a subkernel again for every function above it. It then lets all callers share the copy
that was loaded first, and the copies round their sums differently, so a fresh compilation and a cached one would give
different answers from one seed. Optimising once also takes a third off the first run's time.
"""

from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Closed(JITCodeLibrary):
    """Machine code that keeps its own copy of all that it calls."""

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self.codegen._data_layout

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = "internal"
        passes, builder = self.codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _Part(JITCodeLibrary):
    """Code that is only ever linked into a kernel."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        # numba stores a pointer in each function's environment, so that much has to exist.
        code = self._final_module
        environments = (str(variable) for variable in code.global_variables if "NumbaEnv" in variable.name)
        self._final_module = llvm.parse_assembly("\n".join(environments))
        super()._finalize_final_module()
        self._final_module = code


class KernelCompiler(Compiler):
    """numba's compiler, writing to one of the two kinds of library."""

    def compile_extra(self, func: Any) -> Any:
        kind = _Part if self.state.flags.no_cpython_wrapper else _Closed
        self.state.library = kind(self.state.targetctx.codegen(), func.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(func)
