"""Writing to terminals and files, so that a user's text stays text."""

import csv
import io
import json
import math
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from nearline.runtime.atomic import replacing
from nearline.runtime.text import columns_of, printable
from nearline.tables.files import find_files

_OTHER_FORMATS = (
    ".xlsx",
    ".xls",
    ".ods",
    ".parquet",
    ".feather",
    ".npy",
    ".npz",
    ".json",
    ".html",
    ".gz",
    ".zip",
)
_NUMBER = re.compile(r"[-+][$€£¥]?[.,]?\d[\d.,]*([eE][-+]?\d+)?%?")


def say(line: str = "") -> None:
    """A line of the result."""
    encoding = sys.stdout.encoding or "utf-8"
    print(printable(line).encode(encoding, "backslashreplace").decode(encoding))


def tell(line: str) -> None:
    """A line about the result, in place of any progress that is showing."""
    print("\x1b[K" * sys.stderr.isatty() + printable(line), file=sys.stderr)


def write_json(fields: Mapping[str, Any]) -> None:
    """One object of strict JSON, which has no NaN or infinity: they become null."""

    def strict(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: strict(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [strict(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(strict(fields), indent=2, default=str))


def say_table(cells: Sequence[Sequence[str]], align: str = "<") -> None:
    for line in columns_of(cells, align):
        say(f"  {line}")


@contextmanager
def progress_line() -> Iterator[Callable[[str], None]]:
    """Yields a function that shows the present step, on a terminal only, once the work has lasted a second."""
    start, is_terminal = time.monotonic(), sys.stderr.isatty()

    def show(step: str) -> None:
        if is_terminal and (not step or time.monotonic() - start > 1):
            print(f"\r\x1b[K{step}\r", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        show("")


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[str | Path]) -> None:
    """Refuse, before any work is done, an output that cannot be written or would destroy an input."""
    paths = [output for output in outputs if output is not None]
    if len({path.resolve() for path in paths}) < len(paths):
        raise ValueError(f"{paths[0]} is named for two outputs")
    for output in paths:
        if output.is_dir() or not output.absolute().parent.is_dir():
            raise ValueError(
                f"cannot write {output}: "
                + ("it is a folder" if output.is_dir() else "its folder does not exist")
            )
        files = (Path(file.name) for file in find_files(list(map(str, inputs)))[0]) if output.exists() else ()
        if any(file.exists() and output.samefile(file) for file in files):
            raise ValueError(f"{output} is also an input; choose another output")


def check_csv_output(output: Path | None, inputs: Sequence[str | Path]) -> None:
    """The same, and a name that promises another format."""
    check_outputs([output], inputs)
    if output and output.suffix.lower() in _OTHER_FORMATS:
        raise ValueError(f"cannot write {output}: the output is CSV, so name it {output.with_suffix('.csv')}")


def write_csv(parts: Iterable[Mapping[str, Any]], output: Path | None, raw: bool) -> None:
    """Write parts with the same columns, which are lists, as UTF-8 CSV. Unless `raw`, no cell opens as a formula."""
    on_terminal = output is None and sys.stdout.isatty()
    is_tsv = output is not None and output.suffix.lower() == ".tsv"

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if (
            not raw
            and value.startswith(tuple("=+-@\t\r"))
            and len(value) > 1
            and not _NUMBER.fullmatch(value)
        ):
            value = "'" + value
        return printable(value) if on_terminal else value

    with _text_stream(output) as stream:
        writer = csv.writer(stream, delimiter="\t" if is_tsv else ",", lineterminator="\n")
        for number, columns in enumerate(parts):
            if number == 0:
                writer.writerow(map(cell, columns))
            cells = (map(cell, c) if str in set(map(type, c)) else c for c in columns.values())
            writer.writerows(zip(*cells, strict=True))


@contextmanager
def _text_stream(output: Path | None) -> Iterator[IO[str]]:
    if output is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        yield sys.stdout
        return
    with replacing(output) as binary:
        stream = io.TextIOWrapper(binary, "utf-8", newline="")
        yield stream
        stream.detach()
