"""Reading a large, tidy text file of mostly numbers in one call, several times as fast as by its cells' text.

The first rows show which columns are plain numbers, and Arrow then converts those as it parses, on all threads.
Whatever would make the usual reading differ ends the attempt: a bad cell, an empty or ragged row, a cell of several
lines, or a row of totals. So the numbers are the same either way, and only the usual reading has to explain a fault.
"""

import codecs
import re
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from nearline.runtime.parallel.threads import run_interruptibly, thread_count
from nearline.tables.reading.grids.delimited import BLANKS, TextFile, find_dialect
from nearline.tables.reading.grids.grid import is_word_for_totals, trimmed
from nearline.tables.reading.options import Reading
from nearline.tables.reading.table import Table, bare_name, column_names

_WHOLE = re.compile(r"0|-?[1-9]\d{0,14}")
_DECIMAL = re.compile(r"-?\d+(\.\d+)?([eE][-+]?\d+)?")
_SHOWS_POINT = re.compile(r"-?(0\.\d+|\d{4,}\.\d+|\d+\.(\d{1,2}|\d{4,}))([eE].*)?")  # it cannot be thousands
_NEEDS_CARE = r"[\r\n\x00\x{feff}]"


def read_plain(
    file: TextFile, wanted: Sequence[str], reading: Reading, as_text: Collection[str]
) -> Table | None:
    """The whole file, or None if it is untidy. The columns `as_text` stay text, as do wanted whole numbers."""
    if codecs.lookup(reading.encoding).name != "utf-8" or reading.decimal == ",":
        return None
    dialect = find_dialect(file, wanted, reading)
    header = dialect.header
    if dialect.separator == BLANKS or header.line > 1 or header.notes or not all(header.names):
        return None
    names = column_names(file.name, header.names)
    rows = [row for row in dialect.first_rows[header.line : -1] if len(row) == len(names)]
    kept = {bare_name(part) for entry in as_text for part in (entry, *entry.split(","))}
    labels = set(map(bare_name, wanted))  # whole numbers may be those, and 01 is not 1
    types = {
        name: pa.string()
        if bare_name(name) in kept
        else _type_of(cells, may_be_labels=bare_name(name) in labels)
        for name, cells in zip(names, zip(*rows, strict=True), strict=False)
    }
    has_numbers = [kind != pa.string() for kind in types.values()]
    # A header that came again would pass for data if it were numbers.
    is_odd_header = any("\n" in name or "\r" in name or _DECIMAL.fullmatch(name) for name in names)
    if not any(has_numbers) or (header.line and is_odd_header):
        return None
    try:
        table = run_interruptibly(lambda: _parsed(file, dialect.separator, header.line, types))
    except pa.ArrowInvalid:
        return None
    columns = {name: table[name].combine_chunks() for name in names}
    texts = [name for name, is_number in zip(names, has_numbers, strict=True) if not is_number]
    columns |= {name: trimmed(columns[name]) for name in texts}
    if not _is_tidy(columns, texts):
        return None
    numbers = np.arange(1, len(table) + 1)
    return Table(
        file.name, columns, numbers, np.zeros(len(table), bool), numbers + header.line, dialect.separator
    )


def _type_of(cells: Sequence[str], *, may_be_labels: bool) -> pa.DataType:
    """The type of a column that begins with these cells."""
    filled = list(filter(None, cells))
    if filled and not may_be_labels and all(map(_WHOLE.fullmatch, filled)):
        return pa.int64()
    has_fractions = all(map(_DECIMAL.fullmatch, filled)) and any(float(cell) % 1 for cell in filled)
    return pa.float64() if has_fractions and any(map(_SHOWS_POINT.fullmatch, filled)) else pa.string()


def _parsed(file: TextFile, separator: str, header_lines: int, types: dict[str, pa.DataType]) -> pa.Table:
    with pa.input_stream(file.path, compression=file.compression) as stream:
        return arrow_csv.read_csv(
            stream,
            arrow_csv.ReadOptions(
                column_names=list(types), skip_rows=header_lines, use_threads=thread_count(None) > 1
            ),
            arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(column_types=types, null_values=[""]),
        )


def _is_tidy(columns: dict[str, pa.Array], texts: list[str]) -> bool:
    """Whether every row has a number, every number is finite, and no text is more than one cell of data."""
    numbers = [cells for name, cells in columns.items() if name not in texts]
    if all(cells.null_count for cells in numbers):
        has_number = np.any([cells.is_valid().to_numpy(zero_copy_only=False) for cells in numbers], axis=0)
        if not has_number.all():
            return False
    if not all(pc.all(pc.is_finite(cells)).as_py() for cells in numbers):
        return False
    for cells in map(columns.get, texts):
        assert cells is not None
        if (
            is_word_for_totals(cells[-1].as_py())
            or pc.any(pc.match_substring_regex(cells.unique(), _NEEDS_CARE)).as_py()
        ):
            return False
    return True
