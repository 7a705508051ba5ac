"""Writing a file so that it is either whole or untouched."""

import io
import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, NoReturn

# What /dev/stdout and its like lead to: on macOS and BSD, and on Linux.
_DESCRIPTOR = re.compile(r"(?:/dev|(?P<process>/proc/\d+)(?:/task/\d+)?)/fd/(?P<number>\d+)")
_MOST_LINKS = 40  # as many as Linux follows


class _Sequential(io.FileIO):
    """A file that is written like a pipe. A writer that went back to mend a header would append it instead."""

    def seekable(self) -> bool:
        return False

    def tell(self) -> NoReturn:
        raise io.UnsupportedOperation("tell")


@contextmanager
def replacing(path: str | os.PathLike[str], mode: int | None = None) -> Iterator[IO[bytes]]:
    """Yield a new file that takes the place of `path` only if the block ends without an error.

    A pipe, a device or an open descriptor such as /dev/stdout cannot be replaced, and is written to as it is.
    The file has the permissions `mode`, or by default those of the one that it replaces.
    """
    path = os.fspath(path)
    if (descriptor := descriptor_of(path)) is not None:
        with _errors_naming(path), writing_to(descriptor) as stream:
            yield stream
    elif _descriptor_link(path) or (Path(path).exists() and not Path(path).is_file()):
        with _errors_naming(path), io.BufferedWriter(_Sequential(path, "a")) as stream:
            yield stream
    else:
        with _drafted(path, mode) as stream:
            yield stream


def descriptor_of(path: str | os.PathLike[str]) -> int | None:
    """The descriptor of this process that `path` stands for, such as 1 for /dev/stdout, or else None."""
    link = _descriptor_link(path)
    if link is None or link["process"] not in (None, os.path.realpath("/proc/self")):
        return None
    return int(link["number"])


def writing_to(descriptor: int) -> IO[bytes]:
    """A stream that goes on where an open descriptor stands, and leaves it open."""
    standard = {1: sys.__stdout__, 2: sys.__stderr__}.get(descriptor)
    if standard is not None and not standard.closed:
        standard.flush()  # what was printed earlier comes first
    return io.BufferedWriter(_Sequential(descriptor, "w", closefd=False))


def _descriptor_link(path: str | os.PathLike[str]) -> re.Match[str] | None:
    """Follow links as far as a descriptor of any process. `resolve` would go on to the file behind it."""
    place = Path(path)
    for _ in range(_MOST_LINKS):
        place = Path(os.path.realpath(place.parent)) / place.name
        link = _DESCRIPTOR.fullmatch(str(place))
        if link or not place.is_symlink():
            return link
        place = place.parent / place.readlink()
    return None


@contextmanager
def _drafted(path: str, mode: int | None) -> Iterator[IO[bytes]]:
    target = Path(path).resolve()
    draft = target.with_name(f".nearline-{secrets.token_hex(8)}.tmp")
    try:
        with _errors_naming(path, str(draft)):
            with open(draft, "xb", opener=partial(os.open, mode=mode or 0o666)) as stream:
                if mode is not None:
                    draft.chmod(mode)  # which the umask may have narrowed
                elif target.exists():
                    shutil.copymode(target, draft)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(target)
    finally:
        if draft.exists():
            draft.unlink()


@contextmanager
def _errors_naming(path: str, draft: str | None = None) -> Iterator[None]:
    """Put the user's `path` into an error that names no file, or only the draft."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename in (None, draft):
            raise OSError(error.errno, error.strerror, path) from error
        raise
