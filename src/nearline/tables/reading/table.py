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
from nearline.runtime.errors import NearlineError
from nearline.runtime.text import listed, quoted


def fold(text: str) -> str:
    """The form in which names and categories are compared: case, spacing and width do not count."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


@dataclass(frozen=True)
class Table:
    """Columns are Arrow arrays. From a text file they are all trimmed strings, never null."""

    source: str
    columns: dict[str, pa.Array]
    rows: Array  # each row's number among the file's data rows, from 1
    broken: Array  # whether it had the wrong number of cells, and is therefore empty
    lines: Array | None = None  # and its number as a spreadsheet shows it
    separator: str | None = None
    notes: tuple[str, ...] = ()  # what was passed over in reading it
    nameless: tuple[str, ...] = ()  # the columns that the header leaves blank, and that may prove to be empty
    files: dict[int, str] = field(default_factory=dict)  # where there are several, by the rows before each

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def size(self) -> int:
        """In bytes."""
        return sum(cells.nbytes for cells in self.columns.values())

    def find(self, name: str) -> str | None:
        """The column that `name` stands for, if there is one."""
        if name in self.columns:
            return name
        matches = [column for column in self.columns if fold(column) == fold(name)]
        if len(matches) > 1:
            raise NearlineError(
                f"{self.source}: {quoted(name)} could mean any of the columns {listed(matches)}"
            )
        return matches[0] if matches else None

    def require(self, name: str) -> str:
        """The column that `name` stands for."""
        if (column := self.find(name)) is not None:
            return column
        close = difflib.get_close_matches(name, self.columns, 1)
        hint = f"did you mean {quoted(close[0])}?" if close else f"its columns are {listed(self.columns)}"
        hint += (
            ", or use --no-header"
            if name.isdecimal() and self.lines is not None and "1" not in self.columns
            else ""
        )
        raise NearlineError(f"{self.source} has no column {quoted(name)}; {hint}")

    def require_all(self, names: Iterable[str]) -> list[str]:
        """The columns named, where one entry may also list several with commas between them."""
        pieces = ([name] if self.find(name) is not None else name.split(",") for name in names)
        return [self.require(name) for piece in pieces for name in piece]

    def place(self, position: int, column: str) -> str:
        """A cell's address, for a message."""
        line = "" if self.lines is None else f" (line {self.lines[position]})"
        file, row = self.origin(position)
        return f"{file}, column {quoted(column)}, row {row}{line}"

    def origin(self, position: int) -> tuple[str, int]:
        """A row's file, and its number there."""
        first = max((first for first in self.files if first < self.rows[position]), default=0)
        return self.files.get(first, self.source), int(self.rows[position]) - first

    def take(self, positions: Array | slice) -> "Table":
        """The rows at these positions."""
        columns = {
            name: cells[positions] if isinstance(positions, slice) else cells.take(positions)
            for name, cells in self.columns.items()
        }
        lines = None if self.lines is None else self.lines[positions]
        return replace(
            self, columns=columns, rows=self.rows[positions], broken=self.broken[positions], lines=lines
        )


def column_names(source: str, names: Sequence[str]) -> list[str]:
    """A column without a name is called "column N"."""
    names = [name.strip() or f"column {number}" for number, name in enumerate(names, 1)]
    for name, count in Counter(names).items():
        if count > 1:
            raise NearlineError(f"{source} has two columns named {quoted(name)}; rename one")
    return names


def name_columns(source: str, names: Sequence[str], columns: Sequence[pa.Array]) -> dict[str, pa.Array]:
    """Pair names with whole columns, and drop those that have neither a name nor any text."""
    return {
        name: cells
        for name, given, cells in zip(column_names(source, names), names, columns, strict=True)
        if given.strip() or not pa.types.is_string(cells.type) or pc.any(pc.not_equal(cells, "")).as_py()
    }


def _decoded(cells: pa.DictionaryArray) -> pa.Array:
    values = cells.dictionary
    return (values.cast(pa.string()) if pa.types.is_string_view(values.type) else values).take(cells.indices)


def from_arrow(source: str, table: pa.Table, first: int = 0) -> Table:
    """A table whose columns already have types. `first` rows of its file come before it."""
    columns = [
        column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns
    ]
    columns = [_decoded(cells) if pa.types.is_dictionary(cells.type) else cells for cells in columns]
    is_text = (pa.types.is_large_string, pa.types.is_string_view, pa.types.is_null)
    columns = [
        cells.cast(pa.string()) if any(test(cells.type) for test in is_text) else cells for cells in columns
    ]
    named = name_columns(source, table.column_names, columns)
    return Table(source, named, first + np.arange(1, len(table) + 1), np.zeros(len(table), bool))
