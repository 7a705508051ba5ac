"""What is unusual about a row that is to be predicted."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.text import counted, listed, quoted
from nearline.tables.columns.cells import ColumnReader
from nearline.tables.columns.encoding import Coded, Encoding, OneHot, Scaled
from nearline.tables.columns.features import Column, Text


class FlagKey(NamedTuple):
    """The flags with one key are counted together, and make one warning."""

    what: str
    column: str | None


class Flag(NamedTuple):
    """One kind of oddity, and the rows that have it."""

    what: str
    rows: Array  # a mask
    column: str | None = None
    detail: str = ""

    @property
    def key(self) -> FlagKey:
        return FlagKey(self.what, self.column)


def column_flags(encoding: Encoding, columns: dict[str, Column]) -> Iterator[Flag]:
    """The flags for cells that are unlike those of the training table. Some may have no rows."""
    for name, feature in encoding.features.items():
        column = columns[name]
        if isinstance(feature, OneHot | Coded):
            assert isinstance(column, Text)
            is_unseen = feature.is_unseen(column)
            unseen = listed(column.categories[code] for code in np.unique(column.codes[is_unseen]))
            yield Flag("unseen category", is_unseen, name, unseen)
            continue
        assert not isinstance(column, Text)
        if isinstance(feature, Scaled):
            yield Flag("filled in", np.isnan(column), name, "with the mean")
        else:
            effect = "the effect that it had in training" if feature.has_missing else "the average effect"
            yield Flag("missing", np.isnan(column), name, f"given {effect}")
        yield Flag("far outside the training data", feature.is_far(column), name, feature.range_in_words())


def format_flags(cells: ColumnReader) -> Iterator[Flag]:
    """The flags for cells that have been read although they have another unit, or another form of time."""
    for name, rows in cells.disagreeing.items():
        if rows.any():
            example = cells.strings(name)[int(rows.argmax())].as_py()
            yield Flag("written otherwise than in training", rows, name, quoted(example))


def flag_cells(flags: list[Flag], count: int) -> Array:
    """The text of each row's flags, such as "filled in: mass, age; tied vote"."""
    by_kind: dict[str, list[Flag]] = {}
    for flag in flags:
        by_kind.setdefault(flag.what, []).append(flag)
    cells = np.full(count, "", object)
    for what, alike in by_kind.items():
        is_said = np.zeros(count, bool)
        for flag in alike:
            is_first = flag.rows & ~is_said
            cells[flag.rows & is_said] += f", {flag.column}"
            cells[is_first & (cells != "")] += "; "
            cells[is_first] += what if flag.column is None else f"{what}: {flag.column}"
            is_said |= flag.rows
    return cells


class FlagCount(NamedTuple):
    """How often a flag was raised in many blocks, and where first."""

    rows: int
    first: str
    detail: str

    @classmethod
    def of(cls, flag: Flag, row_numbers: Array, file: str | None) -> "FlagCount":
        first = f"row {row_numbers[np.argmax(flag.rows)]}"
        if file:
            first += f" of {file}"
        return cls(int(flag.rows.sum()), first, flag.detail)

    def merge(self, later: "FlagCount") -> "FlagCount":
        covers_both = later.detail == self.detail or self.detail.endswith("…")
        return FlagCount(
            self.rows + later.rows, self.first, self.detail if covers_both else f"{self.detail}, …"
        )

    def in_words(self, key: FlagKey) -> str:
        """The warning for the flags with this key."""
        where = "" if key.column is None else f"column {quoted(key.column)}: "
        detail = f" ({self.detail})" if self.detail else ""
        return f"{where}{key.what}{detail} in {counted(self.rows, 'row')}, first in {self.first}"
