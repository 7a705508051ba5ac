"""Writing to terminals and files, so that a user's text stays text."""

import json
import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TextIO

from nearline.runtime.atomic import descriptor_of
from nearline.runtime.errors import ArgumentError
from nearline.runtime.text import columns_of, printable
from nearline.tables.reading.files import find_files

STANDARD_OUTPUT = 1  # its descriptor
_ERASE_LINE = "\x1b[K"
_SECONDS_BEFORE_PROGRESS = 1  # quicker work would only flicker
_is_standard_output_taken = ContextVar("is_standard_output_taken", default=False)


@contextmanager
def keeping_clear_of(outputs: Sequence[Path | None]) -> Iterator[None]:
    """Print results on standard error if one of the `outputs` is standard output, so that they do not spoil it."""
    is_taken = any(output and descriptor_of(output) == STANDARD_OUTPUT for output in outputs)
    token = _is_standard_output_taken.set(is_taken)
    try:
        yield
    finally:
        _is_standard_output_taken.reset(token)


def _result_stream() -> TextIO:
    return sys.stderr if _is_standard_output_taken.get() else sys.stdout


def say(line: str = "") -> None:
    """Print a line of the result."""
    stream = _result_stream()
    encoding = stream.encoding or "utf-8"
    print(printable(line).encode(encoding, "backslashreplace").decode(encoding), file=stream)


def tell(line: str) -> None:
    """Print a line about the result on standard error, in place of any progress that is showing."""
    erase = _ERASE_LINE if sys.stderr.isatty() else ""
    print(erase + printable(line), file=sys.stderr)


def write_json(fields: dict[str, Any]) -> None:
    """Print one object of strict JSON, which has no NaN or infinity: they become null."""
    stream = _result_stream()
    json.dump(_strict(fields), stream, indent=2, default=str)
    print(file=stream)


def _strict(value: object) -> object:
    """`value` with None for each number that is not finite. Only what holds such a number is copied."""
    if _is_strict(value):
        return value
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    return list(map(_strict, value)) if isinstance(value, list | tuple) else None


def _is_strict(value: object) -> bool:
    if isinstance(value, dict):
        return all(map(_is_strict, value.values()))
    if isinstance(value, list | tuple):
        return all(map(_is_strict, value))
    return not isinstance(value, float) or math.isfinite(value)


def say_table(cells: Sequence[Sequence[str]], align: str = "<") -> None:
    """Print rows of cells, indented and lined up. `align` has "<" or ">" for each of the first columns."""
    for line in columns_of(cells, align):
        say(f"  {line}")


@contextmanager
def progress_line() -> Iterator[Callable[[str], None]]:
    """Yield a function that shows the present step, on a terminal only, once the work has lasted a second."""
    start = time.monotonic()
    is_terminal = sys.stderr.isatty()

    def show(step: str) -> None:
        if is_terminal and (not step or time.monotonic() - start > _SECONDS_BEFORE_PROGRESS):
            print(f"\r{_ERASE_LINE}{step}\r", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        show("")


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[str | Path]) -> None:
    """Refuse, before any work is done, an output that cannot be written or would destroy an input."""
    paths = [output for output in outputs if output is not None]
    if len({path.resolve() for path in paths}) < len(paths):
        raise ArgumentError(f"{paths[0]} is named for two outputs")
    for output in paths:
        if descriptor_of(output) is not None and not output.exists():
            raise ArgumentError(f"cannot write {output}: that descriptor is not open")
        if output.is_dir():
            raise ArgumentError(f"cannot write {output}: it is a folder")
        if not output.absolute().parent.is_dir():
            raise ArgumentError(f"cannot write {output}: its folder does not exist")
        if output.exists() and _is_among(output, inputs):
            raise ArgumentError(f"{output} is also an input; choose another output")


def _is_among(output: Path, inputs: Sequence[str | Path]) -> bool:
    """Whether a file is one of those that the paths, folders and globs in `inputs` stand for."""
    files = (Path(file.name) for file in find_files(list(map(str, inputs))).files)
    return any(file.exists() and output.samefile(file) for file in files)
