"""The disk cache of compiled kernels.

Numba's own cache returns stale code after an edit to a callee in another file, fails at import where no
folder is writable, and lets two processes that update its index pair a signature with the wrong code.
Here a compiled kernel is one file, written atomically and named by a hash of everything that went into it,
so there is no index and nothing to invalidate. A file that is missing, damaged or unwritable only costs a
compilation.
"""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, serialize

from nearline.runtime.atomic import replacing

_PACKAGE = Path(__file__).parents[2]
_KERNEL_PACKAGES = ("runtime", "search", "linear")
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_folder() -> Path:
    """Where compiled kernels are kept."""
    if own := os.environ.get("NEARLINE_CACHE_DIR"):
        return Path(own)
    shared = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    return (Path(shared) if shared else Path.home() / ".cache") / "nearline"


def _fingerprint() -> str | None:
    """A hash of all kernel sources, and of the tools and settings that turn them into machine code."""
    sources = [path for package in _KERNEL_PACKAGES for path in sorted((_PACKAGE / package).rglob("*.py"))]
    tools = (sys.version, np.__version__, numba.__version__, llvmlite.__version__)
    digest = hashlib.sha256(repr((tools, numba.config.BOUNDSCHECK, numba.config.OPT)).encode())
    for source in sources:
        digest.update(source.read_bytes())
    return digest.hexdigest()[:24] if sources else None  # None when imported from a zip


_AT_IMPORT = _fingerprint()


class KernelCache(caching.NullCache):
    """The cache of one kernel, in the shape that a Numba dispatcher expects."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"

    def _path(self, signature: Any, codegen: Any) -> Path:
        variant = hashlib.sha256(repr((str(signature), codegen.magic_tuple())).encode()).hexdigest()[:24]
        if _AT_IMPORT is None or _fingerprint() != _AT_IMPORT:
            raise OSError("the sources on disk may not be the ones that were imported")
        return cache_folder() / _AT_IMPORT / f"{self._name}-{variant}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            stored = self._path(signature, context.codegen()).read_bytes()
        except (OSError, RuntimeError):  # RuntimeError: the user has no home folder
            return None
        checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        context.refresh()
        return compiler.CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # it holds addresses that are valid in this process only
            return
        payload = serialize.dumps(compiled._reduce())
        with suppress(OSError, RuntimeError):
            path = self._path(signature, compiled.codegen)
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with replacing(path) as stream:
                stream.write(hashlib.sha256(payload).digest() + payload)
