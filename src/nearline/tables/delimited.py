"""Reading separated text: find the separator and the header, then read every cell as a string.

Types are never left to the parser, which would turn the labels `01` and `NA` into something else.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from nearline.runtime.text import counted, listed, quoted
from nearline.tables.table import Table, fold, name_columns

MOST_COLUMNS = 100_000
_SEPARATORS = ",;\t|"
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t"}
_HEAD_ROWS = 200
_HEAD_CHARACTERS = 1 << 22
_BLOCK_BYTES = 1 << 24  # also the longest row
_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|合计|总计):?")


class Layout(NamedTuple):
    """How a file is laid out."""

    separator: str
    header_line: int
    names: list[str]
    evidence: tuple[int, bool, int]  # wanted names found, more than one column, rows of the header's width


def read_delimited(path: str, wanted: Sequence[str], sep: str | None, encoding: str) -> Table:
    """Read a file in which the columns `wanted` are expected."""
    with _open_text(path, encoding) as stream:
        head = stream.read(_HEAD_CHARACTERS).removeprefix("\ufeff")
    if "\0" in head:
        raise UnicodeError
    layout = _find_layout(path, head, wanted, sep)
    cells, lines = _read_cells(path, layout, encoding)
    if any(pc.any(pc.match_substring_regex(column, "[\r\n]")).as_py() for column in cells):
        _check_quotes(path, layout, encoding)
    cells = [_trimmed(column) for column in cells]
    empty = _rows_equal_to(cells, [""] * len(cells))
    repeats = _rows_equal_to(cells, layout.names) & (len(cells) > 1)
    below = lines > layout.header_line
    keep = np.flatnonzero(below & ~empty & ~repeats)
    notes = []
    for what, skipped in (("empty row", empty), ("repeated header", repeats)):
        if len(found := lines[skipped & below & (lines < lines[keep].max(initial=0))]):
            notes.append(f"skipped {counted(len(found), what)}, first on line {found[0]}")
    if len(keep) > 2 and _is_total(cells, keep[-1]):
        notes.append(f"skipped the row of totals on line {lines[keep[-1]]}")
        keep = keep[:-1]
    columns = name_columns(path, layout.names, [column.take(keep) for column in cells])
    return Table(path, columns, np.arange(1, len(keep) + 1), lines[keep], layout.separator, tuple(notes))


def _open_text(path: str, encoding: str) -> IO[str]:
    return io.TextIOWrapper(pa.input_stream(path), encoding, newline="")


def _records(text: str, separator: str) -> list[list[str]]:
    records = []
    with suppress(csv.Error):  # an endless cell: what came before it is enough to judge by
        for record in islice(
            csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True), _HEAD_ROWS
        ):
            records.append([cell.strip() for cell in record])
    return records


def _find_layout(path: str, head: str, wanted: Sequence[str], sep: str | None) -> Layout:
    if sep is not None:
        sep = _SEPARATOR_NAMES.get(sep, sep)
        if len(sep) != 1 or not sep.isascii() or sep in '"\r\n':
            raise ValueError(f'--sep must be one character, or "tab"; got {quoted(sep)}')
    names = {fold(name) for name in wanted}
    layouts = [layout for separator in sep or _SEPARATORS if (layout := _layout_with(separator, head, names))]
    if not layouts:
        raise ValueError(f"{path} is empty")
    best = max(layouts, key=lambda layout: layout.evidence)
    rivals = [layout.separator for layout in layouts if layout.evidence == best.evidence]
    if len(rivals) > 1 and len(best.names) > 1:
        raise ValueError(f"{path}: the separator could be any of {listed(rivals)}; choose with --sep")
    if len(best.names) > MOST_COLUMNS:
        raise ValueError(f"{path} has {len(best.names):,} columns; the limit is {MOST_COLUMNS:,}")
    if not best.evidence[0] and all(_NUMBER.fullmatch(name) for name in best.names if name):
        raise ValueError(
            f"{path}: line {best.header_line} holds numbers where the column names should be; add a header"
        )
    if not best.evidence[0] and len(best.names) == 1 and sep is None and names:
        raise ValueError(
            f"{path} reads as the single column {quoted(best.names[0])}; name its separator with --sep"
        )
    return best


def _layout_with(separator: str, head: str, wanted: set[str]) -> Layout | None:
    """The header is the row with the most wanted names, or else the first that is about as full as the data."""
    records = [(line, cells) for line, cells in enumerate(_records(head, separator), 1) if any(cells)]
    if not records:
        return None
    filled = [sum(map(bool, cells)) for _, cells in records]
    usual = sorted(filled)[len(filled) // 2]

    def merit(i: int) -> tuple[int, bool, bool, int]:
        found = len(wanted.intersection(map(fold, records[i][1])))
        is_full = filled[i] >= max(min(usual, 2), usual - 1)
        if not found:
            return 0, is_full, False, 0
        return found, is_full, not any(map(_NUMBER.fullmatch, records[i][1])), filled[i]

    header = max(range(len(records)), key=merit)
    line, names = records[header]
    widths = Counter(len(cells) for _, cells in records[header:])
    return Layout(separator, line, names, (merit(header)[0], len(names) > 1, widths[len(names)]))


def _read_cells(path: str, layout: Layout, encoding: str) -> tuple[list[pa.Array], np.ndarray]:
    """All rows of the header's width, with their line numbers."""
    width, odd_rows = len(layout.names), []
    keys = [str(i) for i in range(width)]

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        odd_rows.append(row)
        return "skip"

    table = arrow_csv.read_csv(
        path,
        arrow_csv.ReadOptions(
            column_names=keys, encoding=encoding, use_threads=False, block_size=_BLOCK_BYTES
        ),
        arrow_csv.ParseOptions(
            delimiter=layout.separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
    )
    lines = np.delete(np.arange(1, len(table) + len(odd_rows) + 1), [row.number - 1 for row in odd_rows])
    mended = {row.number: _mend(path, layout, row) for row in odd_rows if row.number > layout.header_line}
    if mended:
        extra = pa.table(
            [pa.array(column, pa.string()) for column in zip(*mended.values(), strict=True)], keys
        )
        lines = np.concatenate([lines, list(mended)])
        order = np.argsort(lines)
        table, lines = pa.concat_tables([table, extra]).take(order), lines[order]
    return [column.combine_chunks() for column in table.columns], lines


def _mend(path: str, layout: Layout, row: arrow_csv.InvalidRow) -> list[str]:
    """A row that only seems to have another width: blank, padded before a quote, or with a spare separator."""
    cells, width = next(iter(_records(row.text, layout.separator)), ["?"]), len(layout.names)
    named = max(i for i, name in enumerate(layout.names, 1) if name)
    if any(cells) and (len(cells) < named or any(cells[width:])):
        raise ValueError(
            f"{path}, line {row.number}: {counted(len(cells), 'cell')} where the header has {named}: {quoted(row.text)}"
        )
    return (cells + [""] * width)[:width]


def _check_quotes(path: str, layout: Layout, encoding: str) -> None:
    """A cell holds a line break. If a stray quote is the reason, it has swallowed the rows after it."""
    with _open_text(path, encoding) as stream:
        reader, line = csv.reader(stream, delimiter=layout.separator, skipinitialspace=True, strict=True), 0
        try:
            for _ in reader:
                line = reader.line_num
        except csv.Error:
            raise ValueError(f"{path}, line {line + 1}: a quote is opened and not properly closed") from None


def _trimmed(cells: pa.Array) -> pa.Array:
    """Without padding, and without the quotes that padding hid from the parser."""
    if pc.any(pc.starts_with(cells, " ")).as_py():
        cells = pc.replace_substring_regex(cells, r'^\s+"(.*)"\s*$', r"\1")
    return pc.utf8_trim_whitespace(cells)


def _is_total(columns: list[pa.Array], row: int) -> bool:
    """Whether the row begins with a word like "Total" that no other row has there."""
    cells, first = next((cells, cells[row].as_py()) for cells in columns if cells[row].as_py())
    return bool(_TOTAL.fullmatch(fold(first))) and pc.sum(pc.equal(cells, first)).as_py() == 1


def _rows_equal_to(columns: list[pa.Array], cells: list[str]) -> np.ndarray:
    equal = np.ones(len(columns[0]), bool)
    for column, cell in zip(columns, cells, strict=True):
        if equal.any():
            equal &= pc.equal(column, cell).to_numpy(zero_copy_only=False)
    return equal
