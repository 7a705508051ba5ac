"""A table in memory: named columns that remember where their rows came from."""

import difflib
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError, option
from nearline.runtime.text import counted, listed, quoted

# The spellings, in lower case, that mean a missing number or date.
MISSING = (
    *("", "na", "n/a", "n.a.", "nan", "null", "none", "nil", "missing", "<na>", "#n/a", "\\n"),
    *("?", "-", "--", "–", "—", "."),
)


def canonical(text: str) -> str:
    """The form in which names and categories are compared, where case, spacing and width do not count."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def bare_name(name: str) -> str:
    """The canonical form of a column's name, without the "#" with which NumPy begins a header."""
    return canonical(name).removeprefix("#").strip() or canonical(name)


def matching_names(columns: Collection[str], name: str) -> list[str]:
    """The columns that a name may stand for: the one spelt just so, or else those that are spelt alike."""
    if name in columns:
        return [name]
    sought = canonical(name)
    matches = [column for column in columns if canonical(column) == sought]
    return matches or [column for column in columns if bare_name(column) == bare_name(name)]


@dataclass(frozen=True)
class Table:
    """Rows in memory, as named Arrow arrays: all the rows of a source, or a block of them.

    The columns of a text file or a workbook are trimmed strings, and never null, unless they have been converted as
    plain numbers. A row has three addresses. Its position is its index in these arrays, its number counts the rows of
    data from 1, and its line is where a spreadsheet shows it.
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
    categorical: frozenset[str] = frozenset()  # the columns whose type says that they hold categories
    is_whole: bool = False  # and not a block or a sample

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def size(self) -> int:
        """The bytes that the columns take."""
        return sum(cells.nbytes for cells in self.columns.values())

    @property
    def is_sheet(self) -> bool:
        """Whether it is from a workbook, whose typed cells have been spelt so that they cannot be misread."""
        return self.lines is not None and self.separator is None

    def find(self, name: str) -> str | None:
        """The column that `name` stands for, or None if there is none."""
        matches = matching_names(self.columns, name)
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


def discarding(bad: Array, *, are_all: bool) -> str:
    """The advice to skip the rows of this mask, with its cost. The rows may not be all of their table."""
    count = int(bad.sum())
    cost = f"{count:,} of {counted(len(bad), 'row')}" if are_all else f"at least {counted(count, 'row')}"
    return f"use {option('skip_bad_rows', value=True)}, which discards {cost}"
