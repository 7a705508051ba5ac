"""The decorators that turn Python into machine code.

Compiled code is serial, releases the GIL, follows IEEE arithmetic to the letter and never allocates: the
caller passes in all working memory, which also spares the reference counting of every array it touches.
It has no bounds checks, so validate first. A kernel is specialised by the types of its arguments, never
by closures, which Numba cannot cache.
"""

import functools
import inspect
import os
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

import numba
from numba.core import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, overload_method

from nearline.runtime.alerts import sparing_filters
from nearline.runtime.kernels.cache import KernelCache, cache_trouble
from nearline.runtime.kernels.steps import StepCompiler
from nearline.runtime.parallel.threads import run_interruptibly

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type)

_OPTIONS = {"fastmath": False, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INNER = {**_OPTIONS, "no_cpython_wrapper": True, "pipeline_class": StepCompiler}
_CHECKS_KEYS = bool(numba.config.BOUNDSCHECK)
_parameters: dict[str, list[str]] = {}  # of each method name
_classes_with_methods: set[type] = set()

if numba.config.DISABLE_JIT:
    raise ImportError("nearline's kernels must be compiled, but NUMBA_DISABLE_JIT is set; unset it")

# A child forked while another thread compiles would inherit a lock that nobody releases.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def kernel(function: F) -> F:
    """Make a function an entry point from Python, compiled on first use and cached on disk."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    compile_here = dispatcher.compile

    def compile_interruptibly(signature: Any) -> Any:
        """Compile on another thread: LLVM calls back into Python, where a Ctrl-C would be printed and then lost."""
        work = functools.partial(compile_here, signature)
        if global_compiler_lock.is_locked():  # this is the compiling thread already
            return work()
        with sparing_filters():
            compiled = run_interruptibly(work)
        cache_trouble.tell()
        return compiled

    dispatcher.compile = compile_interruptibly
    return cast(F, dispatcher)


class KeyedCalls:
    """Calls a kernel without working out the types of its arguments each time.

    That takes Numba over a microsecond for each named tuple, which is more than a small search. So the caller gives a
    key that settles every type, except whether an array is read-only. With NUMBA_BOUNDSCHECK, each call checks that.
    """

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher
        self._entries: dict[Hashable, Callable[..., Any]] = {}
        self._signatures: dict[Hashable, str] = {}

    def __call__(self, key: Hashable, *arguments: Any) -> Any:
        entry = self._entries.get(key)
        if entry is None or _CHECKS_KEYS:
            signature = tuple(map(numba.typeof, arguments))
            spelling = " ".join(map(str, signature)).replace("readonly ", "")
            if self._signatures.setdefault(key, spelling) != spelling:
                raise TypeError(f"the key {key} does not settle the types of {self._dispatcher.__name__}")
            entry = self._entries[key] = self._dispatcher.compile(signature)
        return entry(*arguments)


def inline(function: F) -> F:
    """Make a function a step of a kernel, merged into its caller. It cannot be called from Python."""
    return cast(F, numba.njit(forceinline=True, **_INNER)(function))


def outline(function: F) -> F:
    """Make a function a long or rare step of a kernel, left as a call. It cannot be called from Python."""
    return cast(F, numba.njit(**_INNER)(function))


def methods(cls: C) -> C:
    """Let kernels call the methods of a `NamedTuple`.

    The call is resolved by class at compile time and inlined, so one traversal serves every metric at no
    cost. Methods that share a name must share their parameter names, whatever their class. Numba cannot
    call a method of a tuple that has no fields.
    """
    _classes_with_methods.add(cls)
    for name, function in vars(cls).items():
        if inspect.isfunction(function) and not name.startswith("_"):
            own = list(inspect.signature(function).parameters)
            if name not in _parameters:
                _register(name, function)
            if _parameters.setdefault(name, own) != own:
                raise TypeError(f"{cls.__name__}.{name} must take {_parameters[name]}, as its namesakes do")
    return cls


def _register(name: str, example: Callable[..., Any]) -> None:
    @functools.wraps(example)
    def resolve(self: Any, *arguments: Any) -> Any:
        method = getattr(self.instance_class, name, None)
        return method if inspect.isfunction(method) else None

    options = {**_INNER, "forceinline": True}
    overload_method(types.BaseNamedTuple, _registered_name(name), jit_options=options, strict=False)(resolve)


def _registered_name(name: str) -> str:
    """Numba registers a method for all named tuples at once, so ours get names that no program can spell."""
    return f"nearline.{name}"


@infer_getattr
class _OwnMethods(AttributeTemplate):
    """Leads from a method's plain name to its registered one, for our classes only."""

    key = types.BaseNamedTuple

    def generic_resolve(self, tuple_type: Any, name: str) -> Any:
        cls = tuple_type.instance_class
        if cls in _classes_with_methods and name in _parameters and name not in cls._fields:
            return self.context.resolve_getattr(tuple_type, _registered_name(name))
        return None
