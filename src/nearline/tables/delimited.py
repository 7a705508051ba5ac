"""Reading separated text: every cell as a string, and only the rows that hold data.

Types are never left to the parser, which would turn the labels `01` and `NA` into something else.
"""

import csv
import io
import re
from collections.abc import Sequence
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from nearline.runtime.arrays import Array
from nearline.runtime.text import counted, quoted
from nearline.tables.layout import Layout, find_layout, records, with_tabs
from nearline.tables.reading import Reading
from nearline.tables.table import Table, fold, name_columns

_HEAD_CHARACTERS = 1 << 22
_BLOCK_BYTES = 1 << 24  # also the longest row
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|合计|总计):?")


class TextSource(NamedTuple):
    name: str
    content: str | pa.Buffer  # a path, or the bytes themselves
    compression: str | None
    encoding: str

    def open(self) -> pa.NativeFile:
        return pa.input_stream(self.content, compression=self.compression)

    def open_text(self) -> IO[str]:
        return io.TextIOWrapper(self.open(), self.encoding, newline="")


def read_delimited(source: TextSource, wanted: Sequence[str], reading: Reading) -> Table:
    """Read text in which the columns `wanted` are expected."""
    with source.open_text() as stream:
        head = stream.read(_HEAD_CHARACTERS).removeprefix("\ufeff")
    if "\0" in head:
        raise UnicodeError
    layout = find_layout(source.name, head, wanted, reading)
    if layout.separator == " ":
        with source.open_text() as stream:
            tabbed = with_tabs(stream.read().removeprefix("\ufeff"))
        source, layout = (
            TextSource(source.name, pa.py_buffer(tabbed.encode()), None, "utf-8"),
            layout._replace(separator="\t"),
        )
    cells, lines, ragged = _read_cells(source, layout)
    if any(pc.any(pc.match_substring_regex(column, "[\r\n]")).as_py() for column in cells):
        _check_quotes(source, layout)
    cells = [_trimmed(column) for column in cells]
    keep, notes = _data_rows(cells, lines, layout, reading.header is not False)
    broken = np.isin(lines[keep], list(ragged))
    if broken.any() and not reading.skip_bad_rows:
        raise ValueError(f"{ragged[lines[keep][broken][0]]}; fix it, or use --skip-bad-rows")
    cells = [
        pc.if_else(broken, "", column.take(keep)) if broken.any() else column.take(keep) for column in cells
    ]
    columns = name_columns(source.name, layout.names, cells)
    return Table(
        source.name, columns, np.arange(1, len(keep) + 1), broken, lines[keep], layout.separator, tuple(notes)
    )


def _data_rows(
    cells: list[pa.Array], lines: Array, layout: Layout, has_header: bool
) -> tuple[Array, list[str]]:
    """The positions of the rows that hold data, and notes on the others."""
    filled = sum(pc.not_equal(column, "").to_numpy(zero_copy_only=False).astype(np.int32) for column in cells)
    below, empty = lines > layout.header_line, np.equal(filled, 0)
    repeats = _rows_equal_to(cells, layout.names) & (len(cells) > 1 and has_header)
    titles, used = np.zeros(len(lines), bool), np.flatnonzero(~empty)
    titles[used[:-1]] = repeats[used[1:]] & np.equal(filled, 1)[used[:-1]] & (len(cells) > 2)
    keep, notes = np.flatnonzero(below & ~empty & ~repeats & ~titles), []
    for what, skipped in (("empty row", empty), ("title", titles), ("repeated header", repeats)):
        if len(found := lines[skipped & below & (lines < lines[keep].max(initial=0))]):
            notes.append(f"skipped {counted(len(found), what)}, first on line {found[0]}")
    if len(keep) > 2 and _is_total(cells, keep[-1]):
        notes.append(f"skipped the row of totals on line {lines[keep[-1]]}")
        keep = keep[:-1]
    return keep, notes


def _read_cells(source: TextSource, layout: Layout) -> tuple[list[pa.Array], Array, dict[int, str]]:
    """All rows at the header's width, their line numbers, and what is wrong with those of another width."""
    width, odd_rows = len(layout.names), []
    keys = [str(i) for i in range(width)]

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        odd_rows.append(row)
        return "skip"

    table = arrow_csv.read_csv(
        source.open(),
        arrow_csv.ReadOptions(
            column_names=keys, encoding=source.encoding, use_threads=False, block_size=_BLOCK_BYTES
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
    mended, ragged, named = {}, {}, max(i for i, name in enumerate(layout.names, 1) if name)
    for row in (row for row in odd_rows if row.number > layout.header_line):
        # A row may only seem to have another width: blank, padded before a quote, or with a spare separator.
        cells = next(iter(records(row.text, layout.separator)), ["?"])
        mended[row.number] = (cells + [""] * width)[:width]
        if any(cells) and (len(cells) < named or any(cells[width:])):
            mended[row.number][0] = mended[row.number][0] or "?"  # so that it is not taken for an empty row
            size = f"{counted(len(cells), 'cell')} where the header has {named}"
            ragged[row.number] = f"{source.name}, line {row.number}: {size}: {quoted(row.text)}"
    if mended:
        extra = pa.table(
            [pa.array(column, pa.string()) for column in zip(*mended.values(), strict=True)], keys
        )
        lines = np.concatenate([lines, list(mended)])
        order = np.argsort(lines)
        table, lines = pa.concat_tables([table, extra]).take(order), lines[order]
    return [column.combine_chunks() for column in table.columns], lines, ragged


def _check_quotes(source: TextSource, layout: Layout) -> None:
    """A cell holds a line break. If a stray quote is the reason, it has swallowed the rows after it."""
    with source.open_text() as stream:
        reader, line = csv.reader(stream, delimiter=layout.separator, skipinitialspace=True, strict=True), 0
        try:
            for _ in reader:
                line = reader.line_num
        except csv.Error:
            raise ValueError(
                f"{source.name}, line {line + 1}: a quote is opened and not properly closed"
            ) from None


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
