"""A table in memory: named columns that remember where their rows came from."""

import difflib
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearline.runtime.arrays import Array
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

    def __len__(self) -> int:
        return len(self.rows)

    def find(self, name: str) -> str | None:
        """The column that `name` stands for, if there is one."""
        if name in self.columns:
            return name
        matches = [column for column in self.columns if fold(column) == fold(name)]
        if len(matches) > 1:
            raise ValueError(f"{self.source}: {quoted(name)} could mean any of the columns {listed(matches)}")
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
        raise ValueError(f"{self.source} has no column {quoted(name)}; {hint}")

    def require_all(self, names: Iterable[str]) -> list[str]:
        """The columns named, where one entry may also list several with commas between them."""
        pieces = ([name] if self.find(name) is not None else name.split(",") for name in names)
        return [self.require(name) for piece in pieces for name in piece]

    def place(self, position: int, column: str) -> str:
        """A cell's address, for a message."""
        line = "" if self.lines is None else f" (line {self.lines[position]})"
        return f"{self.source}, column {quoted(column)}, row {self.rows[position]}{line}"

    def take(self, positions: Array) -> "Table":
        """The rows at these positions."""
        columns = {name: cells.take(positions) for name, cells in self.columns.items()}
        lines = None if self.lines is None else self.lines[positions]
        return replace(
            self, columns=columns, rows=self.rows[positions], broken=self.broken[positions], lines=lines
        )


def name_columns(source: str, names: Sequence[str], columns: Sequence[pa.Array]) -> dict[str, pa.Array]:
    """Pair names with columns. A column without a name is called "column N", or dropped if it is empty."""
    named = {}
    for number, (name, cells) in enumerate(zip(names, columns, strict=True), 1):
        if (
            not name.strip()
            and pa.types.is_string(cells.type)
            and not pc.any(pc.not_equal(cells, "")).as_py()
        ):
            continue
        name = name.strip() or f"column {number}"
        if name in named:
            raise ValueError(f"{source} has two columns named {quoted(name)}; rename one")
        named[name] = cells
    return named


def _decoded(cells: pa.DictionaryArray) -> pa.Array:
    values = cells.dictionary
    return (values.cast(pa.string()) if pa.types.is_string_view(values.type) else values).take(cells.indices)


def from_arrow(source: str, table: pa.Table) -> Table:
    """A table whose columns already have types."""
    columns = [column.combine_chunks() for column in table.columns]
    columns = [_decoded(cells) if pa.types.is_dictionary(cells.type) else cells for cells in columns]
    is_text = (pa.types.is_large_string, pa.types.is_string_view, pa.types.is_null)
    columns = [
        cells.cast(pa.string()) if any(test(cells.type) for test in is_text) else cells for cells in columns
    ]
    named = name_columns(source, table.column_names, columns)
    return Table(source, named, np.arange(1, len(table) + 1), np.zeros(len(table), bool))
