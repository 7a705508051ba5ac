"""What is read beside the features: the group and the time, unused columns, and cells as they were written."""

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
_TIME_KINDS = ("number", "date", "time")


class Dependence(NamedTuple):
    """The columns that the user has named as saying which rows are not independent, as the table spells them."""

    group: str | None = None
    time: str | None = None
    time_kind: str = "number"

    @classmethod
    def of(cls, cells: ColumnReader, group: str | None, time: str | None) -> Self:
        group = None if group is None else cells.table.require(str(group))
        if time is None:
            return cls(group)
        time = cells.table.require(str(time))
        kind = "number" if cells.has_number_type(time) else kind_of(cells, time)
        if kind not in _TIME_KINDS:
            filled = cells.strings(time).filter(~cells.missing(time))
            holds = f"holds text such as {quoted(filled[0].as_py())}" if len(filled) else "is empty"
            raise DataError(
                f"{cells.table.source}: {option_name('time')} needs dates or numbers, and column {quoted(time)} {holds}"
            )
        return cls(group, time, kind)

    def times(self, cells: ColumnReader) -> Array | None:
        """Each row's time as a number, or NaN. It is None if no time was named."""
        if self.time is None:
            return None
        return np.asarray(read_column(cells, cells.table.require(self.time), self.time_kind))

    def saved(self) -> Fields:
        return {"group": self.group, "time": self.time, "time_kind": self.time_kind}

    @classmethod
    def restored(cls, state: Fields) -> Self:
        group, time = (None if state[role] is None else str(state[role]) for role in ("group", "time"))
        return cls(group, time, arguments.choice("the kind of the time", state["time_kind"], _TIME_KINDS))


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
    """As they were written, the cells of the first of the `others` that is named as an ID, and of text and dates."""
    written = {}
    for name in filter(is_named_as_id, others):
        with suppress(DataError):  # for a type that has no text
            written = {name: cells.strings(name)}
            break
    for name, kind in kinds.items():
        if kind != "number":
            written[name] = cells.strings(cells.table.require(name)).dictionary_encode()
    return written
