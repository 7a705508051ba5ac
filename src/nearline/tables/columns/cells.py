"""What the cells of a column mean: numbers, text, or nothing."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearline.runtime.arrays import Array
from nearline.runtime.errors import option
from nearline.runtime.text import quoted
from nearline.tables.columns.spellings.formats import TrainingFormats
from nearline.tables.columns.spellings.numerals import (
    is_factor,
    is_symbol,
    matches,
    shows_point,
)
from nearline.tables.columns.spellings.reader import MAJORITY, MOST_SLIP_SPELLINGS, CellReader
from nearline.tables.columns.spellings.settling import decimal_mark, refused_units
from nearline.tables.reading.table import canonical

FEW_CATEGORIES = 12  # up to this many different values may be categories, however few rows there are
_SLIPS = 0.05  # cells that are no numbers, and are under this share, are slips
_DURATION_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}


class ColumnReader(CellReader):
    """Reads the numbers of one table's columns. `CellReader` has its parameters and attributes."""

    others: "ColumnReader"

    def missing(self, name: str) -> Array:
        return np.isnan(self.numbers(name)) if self.has_number_type(name) else super().missing(name)

    def column_that_lacks(self, spelling: str, other_than: str) -> str | None:
        """The first column of numbers in which a cell of just this spelling stands for a missing one."""
        for name, cells in self.table.columns.items():
            has_it = (
                name != other_than
                and self.has_string_type(name)
                and pc.any(pc.equal(cells, spelling)).as_py()
            )
            if has_it and self.holds_numbers(name):
                return name
        return None

    def odd_cells(self, name: str) -> Array:
        """The filled cells that are no numbers, or have a word for a unit that is not the column's."""
        if self.has_number_type(name) or self.plain(name) is not None:
            return np.zeros(len(self.table), bool)
        numerals = self.numerals(name)
        units = ["", numerals.usual_unit(), *filter(is_symbol, numerals.unit_counts)]
        return ~numerals.missing & ~numerals.with_units(units)

    def holds_numbers(self, name: str) -> bool:
        """Whether most of the filled cells are numbers, and the others are slips and not values of their own."""
        if self.number_share(name) <= MAJORITY:
            return False
        if self._holds_few_codes(name):
            return False
        is_odd = self.odd_cells(name)
        if not is_odd.any():
            return True
        numerals = self.numerals(name)
        words = [unit for unit in numerals.unit_counts if unit and not is_symbol(unit)]
        are_many = is_odd.sum() > _SLIPS * (~numerals.missing).sum()
        if len(numerals.sizes(~numerals.missing)) <= FEW_CATEGORIES:  # such as 0, 1, 2 and 3+, or 1st and 2nd
            return not (numerals.usual_unit() in words or (are_many and numerals.sizes(is_odd).min() > 1))
        spellings = len(words) + len(numerals.sizes(is_odd & ~numerals.is_number))
        return not (are_many and spellings > MOST_SLIP_SPELLINGS)

    def _holds_few_codes(self, name: str) -> bool:
        """Whether a column has only a few values, such as 3G and 4G, or 4th and 5th."""
        if self.has_number_type(name) or self.plain(name) is not None:
            return False
        distinct = self.strings(name).filter(~self.missing(name)).unique()
        return len(distinct) <= FEW_CATEGORIES and bool(matches(distinct, r"^\d+([a-zA-Z]|th)$").all())

    def numbers(self, name: str, remedy: str = "") -> Array:
        """The column as float64, NaN where missing. Any other cell is bad, and `remedy` is added to its error."""
        cells = self.table.columns[name]
        if self.has_number_type(name):
            values = _as_float64(cells)
            self.settle(name, unit="", mark="." if self.was_parsed_with_points(name) else None)
        elif pa.types.is_duration(cells.type):
            values = self._counted_durations(name)
        elif (plain := self._clear_plain(name)) is not None:
            values = plain
        else:
            values = self._parsed_numbers(name, remedy)
        if na_numbers := _numbers_among(self.na_of(name)):
            values = np.where(np.isin(values, na_numbers), np.nan, values)
        is_infinite = np.isinf(values)
        if not is_infinite.any():
            return values
        self.reject(name, is_infinite, f"is not a finite number; {self.remedies(name, is_infinite)}")
        return np.where(is_infinite, np.nan, values)

    def _counted_durations(self, name: str) -> Array:
        """Durations as counts of the training table's unit of time, or else of their own."""
        cells = self.table.columns[name]
        units = {word: unit for unit, word in _DURATION_UNITS.items()}
        unit = units.get(self.trained_format(name).unit or "")
        if unit is None:
            unit = cells.type.unit
            self.notes.append(f"column {quoted(name)}: durations are counted in {_DURATION_UNITS[unit]}")
        self.settle(name, unit=_DURATION_UNITS[unit])
        return cells.to_numpy(zero_copy_only=False) / np.ones((), f"timedelta64[{unit}]")

    def _clear_plain(self, name: str) -> Array | None:
        """The column's plain numbers, if it has such and neither its mark nor its unit is in doubt."""
        plain = self.plain(name)
        if plain is None or is_factor(self.trained_format(name).unit or ""):
            return None
        fixed = self.reading.decimal or self.column_formats.get(name)
        is_shown = shows_point(self.strings(name))
        if is_shown is not False:
            if not (fixed == "." or (is_shown and fixed is None)):
                return None
            self.column_formats[name] = "."
            self.settle(name, mark=".")
        self.settle(name, unit="")
        return plain

    def _parsed_numbers(self, name: str, remedy: str) -> Array:
        numerals = self.numerals(name)
        is_text = ~numerals.is_number & ~numerals.missing
        self.reject(name, is_text, f"is not a number; {self.remedies(name, is_text)}{remedy}")
        mark = decimal_mark(self, name, numerals, remedy)
        if numerals.digits_match("[.,]").any():
            self.settle(name, mark=mark)
        misfits = numerals.is_number & ~numerals.fits[mark]
        other_way = "" if self.reading.decimal else f", or choose the mark with {option('decimal')}"
        self.reject(
            name, misfits, f"is not a number with the decimal mark {quoted(mark)}; fix it{other_way}{remedy}"
        )
        values = numerals.values(mark)
        values[refused_units(self, name, numerals, values, remedy)] = np.nan
        return values


def formats_shown(*readers: ColumnReader) -> TrainingFormats:
    """All that the readers of one table have settled."""
    columns = {canonical(name): each for reader in readers for name, each in reader.formats.items()}
    orders = [each.order for each in columns.values() if each.order]
    first = readers[0]
    return TrainingFormats(columns, first.decimal, first.reading.dates or (orders[-1] if orders else None))


def _as_float64(cells: pa.Array) -> Array:
    """Typed numbers as float64. A float32 or a decimal gets the value with which a text file would write it."""
    if cells.type == pa.float32() or pa.types.is_decimal(cells.type):
        cells = cells.cast(pa.string())
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _numbers_among(texts: Iterable[str]) -> list[float]:
    numbers = []
    for text in texts:
        with suppress(ValueError):  # from `float`, for a word
            numbers.append(float(text))
    return numbers
