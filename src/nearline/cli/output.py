"""Writing to terminals and files, so that a user's text stays text."""

import csv
import io
import json
import math
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from nearline.runtime.atomic import replacing
from nearline.runtime.text import printable

_NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def say(line: str = "") -> None:
    """A line of the result."""
    encoding = sys.stdout.encoding or "utf-8"
    print(printable(line).encode(encoding, "backslashreplace").decode(encoding))


def tell(line: str) -> None:
    """A line about the result."""
    print(printable(line), file=sys.stderr)


def write_json(fields: Mapping[str, Any]) -> None:
    """One object of strict JSON, which has no NaN or infinity: they become null."""

    def strict(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: strict(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [strict(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(strict(fields), indent=2, default=str))


def check_output(output: Path | None, *inputs: str | Path) -> None:
    """Refuse, before any work is done, an output that cannot be written or would destroy an input."""
    if output is None:
        return
    if output.is_dir() or not output.absolute().parent.is_dir():
        raise ValueError(
            f"cannot write {output}: "
            + ("it is a folder" if output.is_dir() else "its folder does not exist")
        )
    if output.exists() and any(Path(path).exists() and output.samefile(path) for path in inputs):
        raise ValueError(f"{output} is also an input; choose another output")


def write_csv(parts: Iterable[Mapping[str, Any]], output: Path | None, raw: bool) -> None:
    """Write parts with the same array columns as UTF-8 CSV. Unless `raw`, no cell opens as a formula."""
    on_terminal = output is None and sys.stdout.isatty()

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
        writer = csv.writer(stream, lineterminator="\n")
        for number, columns in enumerate(parts):
            if number == 0:
                writer.writerow(map(cell, columns))
            cells = (
                c.tolist() if c.dtype.kind in "biuf" else map(cell, c.tolist()) for c in columns.values()
            )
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
