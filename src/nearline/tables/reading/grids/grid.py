"""Picking the rows that hold data from the cells of a text file or a sheet, a block at a time.

Below the header, people also leave empty rows, repeat the header (perhaps under a new title), and end with a row of
totals. These are passed over, with a note. A title is known by the row after it, and a row of totals by being the last,
so the last row of data in a block is held back, with all below it, and judged again with the next block. The result
then does not depend on where the blocks end.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError
from nearline.runtime.text import counted
from nearline.tables.reading.grids.header import Header
from nearline.tables.reading.options import Reading
from nearline.tables.reading.table import Table, canonical, column_names, discarding

_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|合计|总计):?")
_FEWEST_ROWS_TOTALLED = 2
_MOST_NOTES = 3  # on the parsing of one file


class Grid(NamedTuple):
    """The cells of some consecutive lines, as trimmed strings, before it is known which lines hold data."""

    columns: list[pa.Array]  # as many as the header has
    lines: Array
    ragged: dict[int, str]  # what is wrong with each line that had another number of cells
    is_last: bool  # whether the file or sheet ends here
    notes: tuple[str, ...] = ()  # on how these lines were parsed

    def since(self, position: int) -> "Grid":
        """The rows from this position on."""
        ragged = {line: fault for line, fault in self.ragged.items() if line >= self.lines[position]}
        return Grid([cells[position:] for cells in self.columns], self.lines[position:], ragged, self.is_last)

    def followed_by(self, later: "Grid") -> "Grid":
        """These rows, and then the `later` ones."""
        columns = [pa.concat_arrays(pair) for pair in zip(self.columns, later.columns, strict=True)]
        lines = np.concatenate([self.lines, later.lines])
        return Grid(columns, lines, self.ragged | later.ragged, later.is_last)


def trimmed(cells: pa.Array) -> pa.Array:
    """A column of strings without padding, and without the quotes around a padded cell."""
    if pc.any(pc.starts_with(cells, " ")).as_py():
        cells = pc.replace_substring_regex(cells, r'^\s+"(.*)"\s*$', r"\1")
    return pc.utf8_trim_whitespace(cells)


def data_blocks(
    source: str,
    header: Header,
    read_grids: Callable[[], Iterable[Grid]],
    reading: Reading,
    separator: str | None = None,
) -> Iterator[Table]:
    """The rows of data, in at least one block. The last block has the notes.

    `read_grids` gives all the lines from the first, each time that it is called.
    """
    names = column_names(source, header.names)
    nameless = tuple(name for name, given in zip(names, header.names, strict=True) if not given)
    passed_over = _PassedOver()
    rows_before = 0
    held_back: Grid | None = None
    of_parsing: list[str] = []
    for fresh in read_grids():
        of_parsing += fresh.notes[: _MOST_NOTES - len(of_parsing)]
        grid = fresh if held_back is None else held_back.followed_by(fresh)
        positions, other_rows = _sort_rows(grid, header, reading)
        last = positions[-1] if len(positions) else 0
        for kind, mask in other_rows.items():
            passed_over.add(kind, grid.lines[:last][mask[:last]])

        notes = []
        if grid.is_last:
            notes = [*header.notes, *of_parsing, *passed_over.notes()]
            could_be_totals = rows_before + len(positions) > _FEWEST_ROWS_TOTALLED
            if could_be_totals and _is_row_of_totals(grid, last, read_grids):
                notes.append(f"skipped the row of totals on line {grid.lines[last]}")
                positions = positions[:-1]
        else:
            held_back = grid.since(last)
            positions = positions[:-1]

        if len(positions) or grid.is_last:
            broken = _broken_rows(grid, positions, reading, are_all=grid.is_last and not rows_before)
            yield Table(
                source,
                columns=dict(zip(names, _cells_at(grid, positions, broken), strict=True)),
                rows=rows_before + np.arange(1, len(positions) + 1),
                broken=broken,
                lines=grid.lines[positions],
                separator=separator,
                notes=tuple(notes),
                nameless=nameless,
            )
            rows_before += len(positions)


class _PassedOver:
    """How many rows of each kind were passed over, and the line of the first."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first_lines: dict[str, int] = {}

    def add(self, kind: str, lines: Array) -> None:
        if len(lines):
            self._counts[kind] += len(lines)
            self._first_lines.setdefault(kind, lines[0])

    def notes(self) -> list[str]:
        return [
            f"skipped {counted(count, kind)}, first on line {self._first_lines[kind]}"
            for kind, count in self._counts.items()
        ]


def _sort_rows(grid: Grid, header: Header, reading: Reading) -> tuple[Array, dict[str, Array]]:
    """The positions of the rows that hold data, and a mask for each kind of other row below the header."""
    width = len(grid.columns)
    filled_cells = sum(np.minimum(pc.binary_length(cells).to_numpy(), 1) for cells in grid.columns)
    is_empty = np.equal(filled_cells, 0)

    is_repeat = np.zeros(len(grid.lines), bool)
    if reading.header is not False and width > 1:  # in a single column, the name may well be a value too
        is_repeat = _rows_equal_to(grid, header.names)

    # A title is one cell above a repeated header. In two columns, it could be a row with a missing value.
    is_title = np.zeros(len(grid.lines), bool)
    if width > 2:
        filled_rows = np.flatnonzero(~is_empty)
        upper = filled_rows[:-1]
        lower = filled_rows[1:]
        is_title[upper] = np.equal(filled_cells, 1)[upper] & is_repeat[lower]

    is_below = grid.lines > header.line
    other_rows = {
        "empty row": is_empty & is_below,
        "title": is_title & is_below,
        "repeated header": is_repeat & is_below,
    }
    return np.flatnonzero(is_below & ~is_empty & ~is_repeat & ~is_title), other_rows


def _rows_equal_to(grid: Grid, row: list[str]) -> Array:
    is_equal = np.ones(len(grid.lines), bool)
    for cells, cell in zip(grid.columns, row, strict=True):
        is_equal &= pc.equal(cells, cell).to_numpy(zero_copy_only=False)
        if not is_equal.any():
            break
    return is_equal


def is_word_for_totals(cell: str) -> bool:
    """Whether a cell is a word such as "Total"."""
    return bool(_TOTAL.fullmatch(canonical(cell)))


def _is_row_of_totals(grid: Grid, position: int, read_grids: Callable[[], Iterable[Grid]]) -> bool:
    """Whether a row begins with a word like "Total" that no other row has in that column."""
    column = next(column for column, cells in enumerate(grid.columns) if cells[position].as_py())
    word = grid.columns[column][position].as_py()
    if not is_word_for_totals(word):
        return False
    return sum(pc.equal(other.columns[column], word).true_count for other in read_grids()) == 1


def _broken_rows(grid: Grid, positions: Array, reading: Reading, *, are_all: bool) -> Array:
    """Which of these rows had the wrong number of cells. Any is an error, unless bad rows are to be skipped."""
    lines = grid.lines[positions]
    broken = np.isin(lines, list(grid.ragged))
    if broken.any() and not reading.skip_bad_rows:
        fault = grid.ragged[lines[broken][0]]
        raise DataError(f"{fault}; fix it, or {discarding(broken, are_all=are_all)}")
    return broken


def _cells_at(grid: Grid, positions: Array, broken: Array) -> list[pa.Array]:
    """The columns of these rows, with the cells of broken rows emptied."""
    are_consecutive = len(positions) and positions[-1] - positions[0] < len(positions)
    if are_consecutive:  # a slice copies nothing
        columns = [cells[positions[0] : positions[-1] + 1] for cells in grid.columns]
    else:
        columns = [cells.take(positions) for cells in grid.columns]
    return [pc.if_else(broken, "", cells) for cells in columns] if broken.any() else columns
