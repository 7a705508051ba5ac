"""A table in memory: named columns that remember where their rows came from."""

import difflib
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError, option
from nearline.runtime.text import listed, quoted


def canonical(text: str) -> str:
    """The form in which names and categories are compared, where case, spacing and width do not count."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


@dataclass(frozen=True)
class Table:
    """Rows in memory, as named Arrow arrays: all the rows of a source, or a block of them.

    The columns of a text file or a workbook are all trimmed strings, and never null. A row has three addresses. Its
    position is its index in these arrays, its number counts the rows of data from 1, and its line is where a
    spreadsheet shows it.
    """

    source: str  # what messages call the table
    columns: dict[str, pa.Array]
    rows: Array  # each row's number
    broken: Array  # whether each row had the wrong number of cells, and is therefore empty
    lines: Array | None = None  # each row's line, in a text file or a workbook
    separator: str | None = None  # of a text file
    notes: tuple[str, ...] = ()  # what was passed over in reading it
    nameless: tuple[str, ...] = ()  # the columns that the header leaves blank, and that may prove to be empty
    files: dict[int, str] = field(default_factory=dict)  # their names, by the number of rows before each

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def size(self) -> int:
        """The bytes that the columns take."""
        return sum(cells.nbytes for cells in self.columns.values())

    def find(self, name: str) -> str | None:
        """The column that `name` stands for, or None if there is none."""
        if name in self.columns:
            return name
        sought = canonical(name)
        matches = [column for column in self.columns if canonical(column) == sought]
        if len(matches) > 1:
            raise DataError(f"{self.source}: {quoted(name)} could mean any of the columns {listed(matches)}")
        return matches[0] if matches else None

    def require(self, name: str) -> str:
        """The column that `name` stands for. If there is none, the error suggests one."""
        if (column := self.find(name)) is not None:
            return column
        close = difflib.get_close_matches(name, self.columns, n=1)
        hint = f"did you mean {quoted(close[0])}?" if close else f"its columns are {listed(self.columns)}"
        if name.isdecimal() and self.lines is not None and "1" not in self.columns:
            hint += f", or use {option('header', value=False)}"
        raise DataError(f"{self.source} has no column {quoted(name)}; {hint}")

    def require_all(self, names: Iterable[str]) -> list[str]:
        """The columns that `names` stand for, where one entry may also list several with commas between them."""
        columns: list[str] = []
        for entry in names:
            is_one_name = self.find(entry) is not None
            columns += map(self.require, [entry] if is_one_name else entry.split(","))
        return columns

    def place(self, position: int, column: str) -> str:
        """A cell's address, for a message."""
        line = "" if self.lines is None else f" (line {self.lines[position]})"
        file, row = self.origin(position)
        return f"{file}, column {quoted(column)}, row {row}{line}"

    def origin(self, position: int) -> tuple[str, int]:
        """The file that a row came from, and the row's number in that file."""
        row = int(self.rows[position])
        rows_before = max((count for count in self.files if count < row), default=0)
        return self.files.get(rows_before, self.source), row - rows_before

    def take(self, positions: Array | slice) -> "Table":
        """The table of the rows at these positions."""
        columns = {
            name: cells[positions] if isinstance(positions, slice) else cells.take(positions)
            for name, cells in self.columns.items()
        }
        lines = None if self.lines is None else self.lines[positions]
        return replace(
            self, columns=columns, rows=self.rows[positions], broken=self.broken[positions], lines=lines
        )


def column_names(source: str, header: Sequence[str]) -> list[str]:
    """The names in a header, which must all differ. A column without a name is called "column N"."""
    names = [name.strip() or f"column {number}" for number, name in enumerate(header, 1)]
    for name, count in Counter(names).items():
        if count > 1:
            raise DataError(f"{source} has two columns named {quoted(name)}; rename one")
    return names


def has_text(cells: pa.Array) -> bool:
    """Whether any cell of a column of strings is filled."""
    return bool(pc.any(pc.not_equal(cells, "")).as_py())


def from_arrow(source: str, table: pa.Table, rows_before: int = 0) -> Table:
    """A `Table` of columns that already have types, without those that have neither a name nor any text."""
    names = column_names(source, table.column_names)
    columns = {}
    for name, given, chunks in zip(names, table.column_names, table.columns, strict=True):
        cells = _plain_array(chunks)
        if given.strip() or not pa.types.is_string(cells.type) or has_text(cells):
            columns[name] = cells
    rows = rows_before + np.arange(1, len(table) + 1)
    return Table(source, columns, rows, broken=np.zeros(len(table), bool))


def _plain_array(column: pa.ChunkedArray) -> pa.Array:
    """A column as one array without a dictionary, and with one type for all of Arrow's kinds of text."""
    cells = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_dictionary(cells.type):
        values = cells.dictionary
        if pa.types.is_string_view(values.type):  # which has no `take`
            values = values.cast(pa.string())
        cells = values.take(cells.indices)
    kind = cells.type
    if pa.types.is_large_string(kind) or pa.types.is_string_view(kind) or pa.types.is_null(kind):
        return cells.cast(pa.string())
    return cells
