"""What is unusual about a row that is to be predicted."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.text import counted, listed, quoted
from nearline.tables.columns.encoding import Encoding, OneHot, Scaled
from nearline.tables.columns.features import Column, Text


class Flag(NamedTuple):
    what: str
    rows: Array  # a mask
    column: str | None = None
    detail: str = ""


def column_flags(encoding: Encoding, columns: dict[str, Column]) -> Iterator[Flag]:
    for name, coding in encoding.features.items():
        column = columns[name]
        if isinstance(coding, OneHot) and isinstance(column, Text):
            unseen = coding.places(column) < -1
            yield Flag(
                "unseen category",
                unseen,
                name,
                listed(column.categories[c] for c in np.unique(column.codes[unseen])),
            )
        elif isinstance(coding, Scaled) and not isinstance(column, Text):
            yield Flag("filled in", np.isnan(column), name, "with the mean")
            yield Flag(
                "far outside the training data",
                coding.is_far(column),
                name,
                f"{coding.least:g} to {coding.most:g}",
            )


def flag_cells(flags: list[Flag], count: int) -> Array:
    """For each row, such as "filled in: mass, age; tied vote"."""
    cells = np.full(count, "", object)
    for what in dict.fromkeys(flag.what for flag in flags):
        said = np.zeros(count, bool)
        for flag in (flag for flag in flags if flag.what == what):
            first = flag.rows & ~said
            cells[flag.rows & said] += f", {flag.column}"
            cells[first & (cells != "")] += "; "
            cells[first] += what if flag.column is None else f"{what}: {flag.column}"
            said |= flag.rows
    return cells


class FlagCount(NamedTuple):
    """A flag over many blocks."""

    rows: int
    first: str
    detail: str

    @classmethod
    def of(cls, flag: Flag, numbers: Array, file: str | None) -> "FlagCount":
        first = f"row {numbers[np.argmax(flag.rows)]}" + (f" of {file}" if file else "")
        return cls(int(flag.rows.sum()), first, flag.detail)

    def merge(self, later: "FlagCount") -> "FlagCount":
        is_all = later.detail == self.detail or self.detail.endswith("…")
        return FlagCount(self.rows + later.rows, self.first, self.detail if is_all else f"{self.detail}, …")

    def in_words(self, what: str, column: str | None) -> str:
        where = "" if column is None else f"column {quoted(column)}: "
        detail = f" ({self.detail})" if self.detail else ""
        return f"{where}{what}{detail} in {counted(self.rows, 'row')}, first in {self.first}"
