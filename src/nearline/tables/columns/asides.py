"""What is read beside the features: the group, the time, the weights, unused columns, and cells as written."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError, option_name
from nearline.runtime.saved import Fields
from nearline.runtime.text import quoted
from nearline.tables.columns.cells import ColumnReader
from nearline.tables.columns.features import Bystander, is_named_as_id, kind_of, read_column

_MOST_BYSTANDERS = 100  # of the columns that the user has left out
_GLANCED_ROWS = 1000
_LONGEST_NAME = 60  # of a row
_TIME_KINDS = ("number", "date", "time")


class Dependence(NamedTuple):
    """The columns that the user has named as saying how rows depend on each other, and how much each counts."""

    group: str | None = None
    time: str | None = None
    time_kind: str = "number"
    weight: str | None = None
    mean_weight: float = 1.0  # of the training rows, or of their sample; all weights are divided by it

    @classmethod
    def of(cls, cells: ColumnReader, group: str | None, time: str | None, weight: str | None) -> Self:
        """The columns, as the table spells them."""
        group, time, weight = (
            None if name is None else cells.table.require(str(name)) for name in (group, time, weight)
        )
        if time is None:
            return cls(group, weight=weight)
        kind = "number" if cells.has_number_type(time) else kind_of(cells, time)
        if kind not in _TIME_KINDS:
            filled = cells.strings(time).filter(~cells.missing(time))
            holds = f"holds text such as {quoted(filled[0].as_py())}" if len(filled) else "is empty"
            raise DataError(
                f"{cells.table.source}: {option_name('time')} needs dates or numbers, and column {quoted(time)} {holds}"
            )
        return cls(group, time, kind, weight)

    def times(self, cells: ColumnReader) -> Array | None:
        """Each row's time as a number, or NaN. It is None if no time was named."""
        if self.time is None:
            return None
        return np.asarray(read_column(cells, cells.table.require(self.time), self.time_kind))

    def weights(self, cells: ColumnReader, is_used: Array | bool = True) -> Array | None:
        """Each row's weight, or None if no column was named. A row that is used is bad if it lacks one."""
        if self.weight is None:
            return None
        name = cells.table.require(self.weight)
        weights = cells.numbers(name)
        cells.reject(
            name, ~(weights >= 0) & ~cells.bad & is_used, "is no weight; write a number of at least 0"
        )
        return weights / self.mean_weight

    def saved(self) -> Fields:
        return self._asdict()

    @classmethod
    def restored(cls, state: Fields) -> Self:
        group, time, weight = (
            None if state[role] is None else str(state[role]) for role in ("group", "time", "weight")
        )
        kind = arguments.choice("the kind of the time", state["time_kind"], _TIME_KINDS)
        return cls(
            group, time, kind, weight, arguments.number("the mean weight", state["mean_weight"], ends="()")
        )


def read_bystanders(cells: ColumnReader, names: list[str]) -> dict[str, Bystander]:
    """Some columns that the user has left out. One that cannot be read is passed over, and marks no row as bad."""
    aside = ColumnReader(cells.table, cells.na, cells.reading._replace(skip_bad_rows=False))
    bystanders = {}
    for name in names[:_MOST_BYSTANDERS]:
        with suppress(DataError):
            kind = kind_of(aside, name)
            bystanders[name] = Bystander.of(read_column(aside, name, kind), kind)
    return bystanders


def written_cells(
    cells: ColumnReader, kinds: Mapping[str, str], others: Iterable[str]
) -> dict[str, pa.Array]:
    """As they were written, the cells of the first of the `others` that names the rows, and of text and dates."""
    written = {}
    first = next(iter(cells.table.columns))
    for name in sorted(others, key=lambda name: not is_named_as_id(name)):
        with suppress(DataError):  # for a type that has no text
            if is_named_as_id(name) or (name == first and _holds_names(cells, name)):
                written = {name: cells.strings(name)}
                break
    for name, kind in kinds.items():
        if kind != "number":
            written[name] = cells.strings(cells.table.require(name)).dictionary_encode()
    return written


def _holds_names(cells: ColumnReader, name: str) -> bool:
    """Whether a column begins with short texts that all differ, as the names of rows do."""
    if cells.holds_numbers(name):
        return False
    texts = cells.strings(name)[:_GLANCED_ROWS].to_pylist()
    return len(set(texts)) == len(texts) and max(map(len, texts), default=0) <= _LONGEST_NAME
