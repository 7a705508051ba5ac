"""The disk cache of compiled kernels.

Numba's own cache returns stale code after an edit to a callee in another file, fails at import where no
folder is writable, and lets two processes that update its index pair a signature with the wrong code.
Here a compiled kernel is one file, written atomically and named by a hash of everything that went into it,
so there is no index and nothing to invalidate. A file that is missing, damaged or unwritable only costs a
compilation.

Everyone may read the cache, so that one that root has filled serves other users. It is used only where `trust` allows.
"""

import hashlib
import os
import pickle
import re
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, serialize

from nearline.runtime.alerts import NearlineWarning
from nearline.runtime.atomic import replacing
from nearline.runtime.kernels.trust import check_trusted

_PACKAGE = Path(__file__).parents[2]
_IMPORT_OF_DECORATORS = b"nearline.runtime.kernels"
_IMPORTED_PACKAGE = re.compile(rb"(?:from|import) nearline(?:\.| import )(\w+)")
_NAME_DIGITS = 24  # of a hash, in a file's name
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_FOLDER_MODE = 0o755
_FILE_MODE = 0o644


def cache_folder() -> Path:
    """Where compiled kernels are kept."""
    if own := os.environ.get("NEARLINE_CACHE_DIR"):
        return Path(own)
    shared = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    return (Path(shared) if shared else Path.home() / ".cache") / "nearline"


def _kernel_sources() -> list[Path]:
    """The files of every package that defines a kernel, and of every package that those import."""
    files = {folder.name: sorted(folder.rglob("*.py")) for folder in _PACKAGE.glob("*")}
    texts = {package: b"".join(path.read_bytes() for path in paths) for package, paths in files.items()}
    waiting = {package for package, text in texts.items() if _IMPORT_OF_DECORATORS in text}
    packages: set[str] = set()
    while waiting:
        package = waiting.pop()
        packages.add(package)
        imported = {name.decode() for name in _IMPORTED_PACKAGE.findall(texts[package])}
        waiting |= (imported & texts.keys()) - packages
    return [path for package in sorted(packages) for path in files[package]]


def _fingerprint(sources: list[Path]) -> str:
    """A hash of the sources, and of the tools and settings that turn them into machine code."""
    tools = (sys.version, np.__version__, numba.__version__, llvmlite.__version__)
    digest = hashlib.sha256(repr((tools, numba.config.BOUNDSCHECK, numba.config.OPT)).encode())
    for source in sources:
        digest.update(source.read_bytes())
    return digest.hexdigest()[:_NAME_DIGITS]


def _stamps(sources: list[Path]) -> list[tuple[int, int]]:
    """The time and size of each source, which show an upgrade at a fraction of the cost of a hash."""
    return [(status.st_mtime_ns, status.st_size) for status in map(Path.stat, sources)]


_SOURCES = _kernel_sources()  # there are none when nearline is imported from a zip file
_STAMPS = _stamps(_SOURCES)
_FINGERPRINT = _fingerprint(_SOURCES)


class _Trouble:
    """The first reason for which the cache could not be used, which is told once."""

    reason: str | None = None
    is_told = False

    def note(self, error: OSError | RuntimeError) -> None:
        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.errno else error
        self.reason = self.reason or str(cause)

    def tell(self) -> None:
        """Warn directly. This is no affair of the model that is being fitted, whose warnings may be collected."""
        if self.reason and not self.is_told:
            self.is_told = True
            warnings.warn(
                f"the kernel cache cannot be used, so each process compiles for itself ({self.reason}). "
                "NEARLINE_CACHE_DIR can name another folder",
                NearlineWarning,
                stacklevel=1,
            )


cache_trouble = _Trouble()


class KernelCache(caching.NullCache):
    """The cache of one kernel, in the shape that a Numba dispatcher expects."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"
        self._is_ours = self._name.startswith("nearline.")  # the fingerprint covers no other

    def _path(self, signature: Any, codegen: Any) -> Path:
        variant = hashlib.sha256(repr((str(signature), codegen.magic_tuple())).encode()).hexdigest()
        if not _SOURCES or _stamps(_SOURCES) != _STAMPS:
            raise OSError("nearline's files have changed since it was imported, or are in an archive")
        return cache_folder() / _FINGERPRINT / f"{self._name}-{variant[:_NAME_DIGITS]}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        if not self._is_ours:
            return None
        try:
            path = self._path(signature, context.codegen())
            check_trusted(path)
            stored = path.read_bytes()
        except FileNotFoundError:
            return None
        except (OSError, RuntimeError) as error:  # RuntimeError: the user has no home folder
            cache_trouble.note(error)
            return None
        checksum = stored[:_CHECKSUM_BYTES]
        payload = stored[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        context.refresh()
        return compiler.CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # Dynamic globals are addresses that are valid in this process only.
        if compiled.library.has_dynamic_globals or not self._is_ours:
            return
        payload = serialize.dumps(compiled._reduce())
        try:
            path = self._path(signature, compiled.codegen)
            with suppress(FileNotFoundError):
                check_trusted(path)
            _make_folder(path.parent)
            with replacing(path, _FILE_MODE) as stream:
                stream.write(hashlib.sha256(payload).digest() + payload)
        except (OSError, RuntimeError) as error:
            cache_trouble.note(error)


def _make_folder(folder: Path) -> None:
    """Make a folder and any above it, which all may read and only we may write to, whatever the umask."""
    if folder.is_dir():
        return
    _make_folder(folder.parent)
    folder.mkdir(_FOLDER_MODE, exist_ok=True)
    folder.chmod(_FOLDER_MODE)
