"""Reading a sheet of a workbook, by way of the reader for text, which finds the header."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import chain
from typing import Any

import pyarrow as pa
import python_calamine as calamine

from nearline.runtime.errors import NearlineError
from nearline.runtime.text import listed, quoted
from nearline.tables.reading.delimited import read_delimited
from nearline.tables.reading.layout import HEAD_ROWS
from nearline.tables.reading.options import Reading
from nearline.tables.reading.records import TextSource
from nearline.tables.reading.table import Table, fold

WORKBOOK_MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_LIKE_THOUSANDS = re.compile(r"-?\d{1,3}\.\d{3}")


def read_workbook(
    name: str, path: str, wanted: Sequence[str], reading: Reading, size: int
) -> Iterator[Table]:
    """The sheet asked for, or else the first that has the columns `wanted`."""
    try:
        with pa.input_stream(path, compression=None) as stream:
            book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
        if not book.sheet_names:
            raise NearlineError(f"{name} has no sheets")
        sheet = (
            _first_with(book, wanted)
            if reading.sheet is None
            else _named(name, book.sheet_names, reading.sheet)
        )
        rows = book.get_sheet_by_name(sheet).to_python(skip_empty_area=False)
    except calamine.CalamineError as error:
        raise NearlineError(f"{name} cannot be read as a workbook: {error}") from error
    text, mark = io.StringIO(), reading.decimal or "."
    csv.writer(text).writerows([_as_text(cell, mark) for cell in row] for row in rows)
    source = TextSource(
        f"{name}, sheet {quoted(sheet)}", pa.py_buffer(text.getvalue().encode()), None, "utf-8"
    )
    note = f"read the sheet {quoted(sheet)} of {len(book.sheet_names)}; choose another with --sheet"
    notes = (note,) * (reading.sheet is None and len(book.sheet_names) > 1)
    for table in read_delimited(source, wanted, reading._replace(sep=","), size):
        yield replace(table, notes=(*notes, *table.notes))
        notes = ()


def _first_with(book: Any, wanted: Sequence[str]) -> str:
    def merit(sheet: str) -> tuple[int, bool]:
        head = book.get_sheet_by_name(sheet).to_python(nrows=HEAD_ROWS)
        cells = {fold(_as_text(cell, ".")) for cell in chain(*head)}
        return sum(fold(name) in cells for name in wanted), len(head) > 1

    return max(book.sheet_names, key=merit)


def _named(name: str, sheets: list[str], asked: str | int) -> str:
    known = {str(number): sheet for number, sheet in enumerate(sheets, 1)} | {
        fold(sheet): sheet for sheet in sheets
    }
    if fold(str(asked)) not in known:
        raise NearlineError(
            f"{name} has no sheet {quoted(asked)}; --sheet can be {listed(sheets)}, or a number from 1"
        )
    return known[fold(str(asked))]


def _as_text(cell: Any, mark: str) -> str:
    if isinstance(cell, timedelta):
        cell = cell / timedelta(hours=1)
    if not isinstance(cell, float):
        return str(cell)
    text = repr(cell).removesuffix(".0")
    return (text + "0" * bool(_LIKE_THOUSANDS.fullmatch(text))).replace(".", mark)
