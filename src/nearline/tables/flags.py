"""What is unusual about a row that is to be predicted."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.text import counted, listed, quoted
from nearline.tables.encoding import Encoding, OneHot, Scaled
from nearline.tables.features import Column, Text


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


def flag_summary(flag: Flag, numbers: Array) -> str:
    where = "" if flag.column is None else f"column {quoted(flag.column)}: "
    rows = f"{counted(int(flag.rows.sum()), 'row')}, first in row {numbers[np.argmax(flag.rows)]}"
    return f"{where}{flag.what}{f' ({flag.detail})' if flag.detail else ''} in {rows}"
