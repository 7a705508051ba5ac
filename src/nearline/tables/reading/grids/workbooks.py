"""Reading a sheet of a workbook.

Calamine hands over each cell with its type, and the cells go straight into a `Grid`. From there the header and the
rows of data are found as in a text file. A type belongs to a cell and not to its column, which may mix numbers, dates
and text, and a number may be a label. So each cell is spelt according to its type, so that it cannot be misread.

A merged cell's value belongs to all its rows and columns.
"""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import date, time, timedelta
from functools import cache, partial
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import python_calamine as calamine

from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError, LimitError, option, option_name
from nearline.runtime.text import listed, quoted
from nearline.tables.reading.grids.grid import Grid, data_blocks, trimmed
from nearline.tables.reading.grids.header import HEAD_ROWS, check_header, find_header, with_further_rows
from nearline.tables.reading.grids.xlsx import DAMAGE, ZIP_MAGIC, SheetSurvey, refuse_archive, surveyed
from nearline.tables.reading.options import DecimalMark, Reading
from nearline.tables.reading.table import Table, canonical

WORKBOOK_MAGICS = (ZIP_MAGIC, b"\xd0\xcf\x11\xe0")
_LIKE_THOUSANDS = re.compile(r"-?\d{1,3}\.\d{3}")
_HOUR = timedelta(hours=1)
_LINE_END_CHARACTERS = 2

SheetCell: TypeAlias = str | bool | int | float | date | time | timedelta  # an empty cell is ""
# The first and the last cell, as row and column from 0.
_Range: TypeAlias = tuple[tuple[int, int], tuple[int, int]]


class _Sheet(NamedTuple):
    """A sheet's typed cells. The rows begin at line 1, and are all equally wide."""

    source: str  # what messages call it
    rows: list[list[SheetCell]]
    notes: tuple[str, ...]
    merged: list[_Range]


def read_workbook(
    name: str, path: str, wanted: Sequence[str], reading: Reading, size: int
) -> Iterator[Table]:
    """The rows of the sheet asked for, or else of the first that has the columns `wanted`.

    They come in blocks of about `size` characters.
    """
    sheet = _load_sheet(name, path, wanted, reading)
    mark = reading.decimal or "."
    _fill_down(sheet)
    head = [[_spelt(cell, mark).strip() for cell in row] for row in sheet.rows[:HEAD_ROWS]]
    header = find_header(sheet.source, head, wanted, reading)
    if header is None:
        raise DataError(f"{sheet.source} is empty")
    check_header(sheet.source, header, reading)
    header = with_further_rows(header, head, reading)
    _fill_across(sheet, header.line)

    columns = [
        pa.array([_spelt(cell, mark) for cell in cells], pa.string())
        for cells in zip(*sheet.rows, strict=True)
    ]
    _refuse_nul(sheet.source, columns)
    blocks = data_blocks(sheet.source, header, partial(_grids, columns, size), reading)
    first = next(blocks)
    yield replace(first, notes=(*sheet.notes, *first.notes))
    yield from blocks


def _load_sheet(name: str, path: str, wanted: Sequence[str], reading: Reading) -> _Sheet:
    with pa.input_stream(path, compression=None) as stream:
        content = stream.read()
    try:
        # Given a path, Calamine would go by its suffix.
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        titles = book.sheet_names
        if not titles:
            raise DataError(f"{name} has no sheets")
        survey = cache(partial(surveyed, content))
        if reading.sheet is None:
            title = _likeliest_sheet(book, wanted, survey)
        else:
            title = _named_sheet(name, titles, reading.sheet)
        source = f"{name}, sheet {quoted(title)}"
        if far_cell := survey(title).far_cell:
            raise LimitError(
                f"{source}: the cell {far_cell} lies too far from the others; delete its row or column"
            )
        sheet, merged = _sheet_and_merged_cells(book, title)
        rows = sheet.to_python(skip_empty_area=False)
    except (calamine.CalamineError, *DAMAGE) as error:
        refuse_archive(name, content)
        raise DataError(f"{name} cannot be read as a workbook: {error}") from error
    for row, column, text in survey(title).errors:
        if row < len(rows) and column < len(rows[row]):
            rows[row][column] = text
    notes: tuple[str, ...] = ()
    if reading.sheet is None and len(titles) > 1:
        notes = (f"read the sheet {quoted(title)} of {len(titles)}; choose another with {option('sheet')}",)
    return _Sheet(source, rows, notes, merged)


def _sheet_and_merged_cells(
    book: calamine.CalamineWorkbook, title: str
) -> tuple[calamine.CalamineSheet, list[_Range]]:
    """A sheet, and the ranges of its merged cells. Calamine cannot give those of an OpenDocument file."""
    try:
        sheet = book.get_sheet_by_name(title, load_merged_cells=True)
    except calamine.MergedCellsNotSupported:
        return book.get_sheet_by_name(title, load_merged_cells=False), []
    return sheet, sheet.merged_cell_ranges


def _likeliest_sheet(
    book: calamine.CalamineWorkbook, wanted: Sequence[str], survey: Callable[[str], SheetSurvey]
) -> str:
    """The title of the first sheet with the most wanted names. A visible one with any beats one that is hidden."""
    if len(book.sheet_names) == 1:
        return book.sheet_names[0]

    def merit(sheet: calamine.SheetMetadata) -> tuple[float, bool, int, bool]:
        is_visible = sheet.visible == calamine.SheetVisibleEnum.Visible
        # Such a sheet cannot be looked at, and may have the names if no other does.
        if survey(sheet.name).far_cell:
            return 0.5, is_visible, 0, True
        head = book.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python(nrows=HEAD_ROWS)
        cells = {canonical(_spelt(cell, ".")) for cell in chain.from_iterable(head)}
        found = sum(canonical(name) in cells for name in wanted)
        return min(found, 1), is_visible, found, len(head) > 1

    return max(book.sheets_metadata, key=merit).name


def _fill_down(sheet: _Sheet) -> None:
    """Give each merged cell's value to its other rows."""
    for (top, left), (bottom, _) in sheet.merged:
        for row in sheet.rows[top + 1 : bottom + 1]:
            row[left : left + 1] = sheet.rows[top][left : left + 1]


def _fill_across(sheet: _Sheet, header_line: int) -> None:
    """Give each merged cell's value to its other columns, in the rows of data. One that fills its row is a title."""
    for (top, left), (bottom, right) in sheet.merged:
        for row in sheet.rows[max(top, header_line) : bottom + 1]:
            if len(row) - row.count("") > 1:
                row[left : right + 1] = row[left : left + 1] * len(row[left : right + 1])


def _named_sheet(name: str, titles: list[str], asked: str | int) -> str:
    """The title of the sheet that the user has named or numbered. A title that is a number goes first."""
    by_number = {str(number): title for number, title in enumerate(titles, 1)}
    by_title = {canonical(title): title for title in titles}
    title = (by_number | by_title).get(canonical(str(asked)))
    if title is None:
        raise DataError(
            f"{name} has no sheet {quoted(asked)}; {option_name('sheet')} can be {listed(titles)}, or a number from 1"
        )
    return title


def _spelt(cell: SheetCell, mark: DecimalMark) -> str:
    """A cell's text: a number with all its digits, a duration in hours, and a date or a time in ISO's order."""
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        if _LIKE_THOUSANDS.fullmatch(text):  # 1.234 could mean 1234, but 1.2340 cannot
            text += "0"
        return text.replace(".", mark)
    if isinstance(cell, timedelta):
        return _spelt(cell / _HOUR, mark)
    return str(cell).replace("\ufeff", "")  # a sheet imported from text may have kept the byte order mark


def _refuse_nul(source: str, columns: list[pa.Array]) -> None:
    """Refuse a sheet that holds a NUL, as a text file is refused."""
    firsts = (pc.index(pc.match_substring(cells, "\0"), value=True).as_py() for cells in columns)
    if positions := [position for position in firsts if position >= 0]:
        raise DataError(
            f"{source}, line {min(positions) + 1}: there is a NUL character (a zero byte); remove it"
        )


def _grids(columns: list[pa.Array], size: int) -> Iterator[Grid]:
    """A sheet's lines in blocks of about `size` characters."""
    line_ends = np.cumsum(_line_sizes(columns), dtype=np.int64)
    start = 0
    while start < len(line_ends):
        characters_before = line_ends[start - 1] if start else 0
        whole_lines = int(np.searchsorted(line_ends, characters_before + size, side="right"))
        stop = min(whole_lines + 1, len(line_ends))
        block = [trimmed(cells[start:stop]) for cells in columns]
        yield Grid(block, np.arange(start + 1, stop + 1), ragged={}, is_last=stop == len(line_ends))
        start = stop


def _line_sizes(columns: list[pa.Array]) -> Array:
    """The characters that each line would take in a text file, so that a block's size means the same for both."""
    separators = len(columns) - 1
    sizes = np.full(len(columns[0]), separators + _LINE_END_CHARACTERS)
    for cells in columns:
        sizes += pc.utf8_length(cells).to_numpy() + pc.count_substring(cells, '"').to_numpy()
        needs_quotes = pc.match_substring_regex(cells, '[",\r\n]').to_numpy(zero_copy_only=False)
        sizes[needs_quotes] += len('""')
    return sizes
