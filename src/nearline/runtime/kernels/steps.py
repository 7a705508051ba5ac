"""Compiling a step of a kernel no further than its callers need.

Numba optimises every function and gives it machine code of its own, although a step is only ever copied into its
callers. A step that calls others holds their code too, so that work would be done again at every level.
"""

from typing import Any

from llvmlite import binding
from numba.core import codegen, compiler


class _StepLibrary(codegen.JITCodeLibrary):
    """The code of a step, which can be linked into others and never run."""

    def _optimize_final_module(self) -> None:
        """That is left to the kernel, which sees all of its steps at once."""

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True
        # Numba goes on to store a pointer in the function's environment variable, which must therefore exist.
        names = [each.name for each in self._final_module.global_variables if "NumbaEnv" in each.name]
        variables = "\n".join(f'@"{name}" = common global i8* null' for name in names)
        self.codegen._add_module(binding.parse_assembly(variables))
        self.codegen._engine.finalize_object()


class StepCompiler(compiler.Compiler):
    """Numba's `pipeline_class` for a function that Python never calls."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _StepLibrary(self.state.targetctx.codegen(), "step")
