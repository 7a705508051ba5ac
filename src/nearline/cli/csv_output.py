"""Writing CSV in which each of a user's cells stays one cell, and stays text."""

import codecs
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Protocol

from nearline.cli.output import STANDARD_OUTPUT, check_outputs
from nearline.runtime.atomic import replacing, writing_to
from nearline.runtime.errors import ArgumentError
from nearline.runtime.text import printable

_OTHER_FORMATS = {
    ".xlsx",
    ".xls",
    ".ods",
    ".parquet",
    ".feather",
    ".fvecs",
    ".bvecs",
    ".ivecs",
    ".npy",
    ".npz",
    ".json",
    ".html",
    ".gz",
    ".zip",
}
# Whatever some reader takes for the end of a cell or of a row. Python's `csv` quotes only its own.
_NEEDS_QUOTES = re.compile('[",;|\x00-\x1f\x85\u2028\u2029]')
# A spreadsheet may pass over blanks and control characters before the sign, and may take its full-width form.
_FORMULA_START = re.compile(r"[\t\r\n]|[\s\x00-\x1f\ufeff]*[-=+@－＝＋＠]")
_NUMBER = re.compile(r" *[-+][$€£¥]?[.,]?\d[\d.,]*([eE][-+]?\d+)?%? *")
_NUMBER_TYPES = {int, float, bool}


class _TextOutput(Protocol):
    """What `write_csv` needs of a stream."""

    def write(self, text: str, /) -> object: ...

    def flush(self) -> None: ...

    def isatty(self) -> bool: ...


def check_csv_output(output: Path | None, inputs: Sequence[str | Path]) -> None:
    """Refuse what `check_outputs` refuses, and a name that promises another format."""
    check_outputs([output], inputs)
    if output and output.suffix.lower() in _OTHER_FORMATS:
        raise ArgumentError(
            f"cannot write {output}: the output is CSV, so name it {output.with_suffix('.csv')}"
        )


def write_csv(parts: Iterable[Mapping[str, Sequence[object]]], output: Path | None, *, raw: bool) -> None:
    """Write parts with the same columns as UTF-8 CSV. Unless `raw`, no cell opens as a formula."""
    separator = "\t" if output is not None and output.suffix.lower() == ".tsv" else ","
    with _text_stream(output) as stream:
        as_cell = partial(_as_cell, raw=raw, is_for_terminal=stream.isatty())
        for number, columns in enumerate(parts):
            if number == 0:
                stream.write(separator.join(map(as_cell, columns)) + "\n")
            cells = [
                map(str if _has_only_numbers(column) else as_cell, column) for column in columns.values()
            ]
            stream.write("".join([separator.join(row) + "\n" for row in zip(*cells, strict=True)]))
            stream.flush()  # so that warnings on the same terminal or log come after their rows


def _has_only_numbers(column: Sequence[object]) -> bool:
    """Whether a column needs no quoting or escaping, which is far quicker to find out than to do."""
    return set(map(type, column)) <= _NUMBER_TYPES


def _as_cell(value: object, *, raw: bool, is_for_terminal: bool) -> str:
    if value is None:
        return ""
    text = str(value)
    if type(value) in _NUMBER_TYPES:
        return text
    if not raw and len(text) > 1 and _FORMULA_START.match(text) and not _NUMBER.fullmatch(text):
        text = "'" + text
    if is_for_terminal:
        text = printable(text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


@contextmanager
def _text_stream(output: Path | None) -> Iterator[_TextOutput]:
    """A stream that writes UTF-8 and translates no line end, without a change to `sys.stdout`."""
    as_text = codecs.getwriter("utf-8")
    if output is not None:
        with replacing(output) as binary:
            yield as_text(binary)
    elif not sys.stdout.isatty() and sys.stdout is sys.__stdout__:
        with writing_to(STANDARD_OUTPUT) as binary:  # so that a closed pipe leaves nothing in its buffer
            yield as_text(binary)
    else:  # a terminal, or a stream of the calling program's, which may take only text
        sys.stdout.flush()
        yield as_text(sys.stdout.buffer) if hasattr(sys.stdout, "buffer") else sys.stdout
