"""How a table's columns are written, as its cells have shown. A model keeps that, and reads later tables by it."""

from typing import NamedTuple, Self, get_args

from nearline.runtime import arguments
from nearline.runtime.saved import Fields
from nearline.tables.reading.options import DateOrder, DecimalMark
from nearline.tables.reading.table import canonical

MINUTES_AND_SECONDS = "m:s"
HOURS_AND_MINUTES = "h:m"


class ColumnFormat(NamedTuple):
    """How one column is written. A field is None if it does not apply, or if no cell has shown it."""

    mark: DecimalMark | None = None
    unit: str | None = None  # such as "%", "€" or "kg", and "" for bare numbers
    order: DateOrder | None = None
    clock: str | None = None  # what a time such as 55:00 is, in a column that has such
    missing: tuple[str, ...] = ()  # the words that stand for an empty cell in a column of text

    def saved(self) -> Fields:
        return {name: value for name, value in self._asdict().items() if value != self._field_defaults[name]}

    @classmethod
    def restored(cls, state: Fields) -> Self:
        given = cls(**state)
        arguments.choice("a decimal mark", given.mark, [None, *get_args(DecimalMark)])
        arguments.choice("an order of dates", given.order, [None, *get_args(DateOrder)])
        arguments.choice("a clock", given.clock, [None, MINUTES_AND_SECONDS, HOURS_AND_MINUTES])
        unit = None if given.unit is None else str(given.unit)
        return given._replace(unit=unit, missing=tuple(map(str, given.missing)))


class TrainingFormats(NamedTuple):
    """The formats of a training table: those of its columns, and the mark and the order that it showed as a whole."""

    columns: dict[str, ColumnFormat]  # by their canonical names
    decimal: DecimalMark | None = None
    dates: DateOrder | None = None

    def of(self, name: str) -> ColumnFormat:
        """The format of a column. A model from an older file knows none."""
        return self.columns.get(canonical(name), ColumnFormat())

    def saved(self) -> Fields:
        columns = {name: each.saved() for name, each in self.columns.items()}
        return {"formats": columns, "decimal": self.decimal, "dates": self.dates}

    @classmethod
    def restored(cls, state: Fields) -> Self:
        whole = ColumnFormat.restored({"mark": state["decimal"], "order": state["dates"]})
        columns = {str(name): ColumnFormat.restored(each) for name, each in state["formats"].items()}
        return cls(columns, whole.mark, whole.order)
