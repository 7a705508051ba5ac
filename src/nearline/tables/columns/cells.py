"""What the cells of a column mean: numbers in their many spellings, text, or nothing.

A column of strings is first rid of currency signs and their like, and each cell is then matched against two patterns,
one for each decimal mark. A cell that fits only one, such as `1,5`, is a witness for that mark, and the column is read
with the mark that has the most witnesses. A cell such as `1,234` fits both. If a column has only such cells, the mark
comes from its earlier blocks, the other columns or the training table, in that order; failing these, the user is asked.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError, option
from nearline.runtime.text import quoted
from nearline.tables.reading.options import DecimalMark, Reading
from nearline.tables.reading.table import Table

MISSING = (
    *("", "na", "n/a", "n.a.", "nan", "null", "none", "nil", "missing", "<na>", "#n/a", "\\n"),
    *("?", "-", "--", "–", "—", "."),
)
MAJORITY = 0.5  # a column is of the kind that more than this share of its filled cells are

_MARKS: tuple[DecimalMark, ...] = (".", ",")
_OTHER_MARK: dict[DecimalMark, DecimalMark] = {".": ",", ",": "."}
_THOUSANDS_SEPARATORS = {mark: _OTHER_MARK[mark] + " '’\u00a0\u202f" for mark in _MARKS}
_WITH_UNIT = r"^[-+]?\d[\d.,]*[ \x{a0}]?[\pL°℃℉][\pL/²³]{0,6}$"
_HAS_DECORATION = r"[$€£¥₹−(%]"
_DECORATIONS = {
    r"[\s\x{a0}]*[$€£¥₹][\s\x{a0}]*": "",
    "^−": "-",
    r"^\((.*)\)$": r"-\1",  # an accountant's minus
    r"[\s\x{a0}]+%$": "%",
}


def _number_pattern(mark: DecimalMark) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{_THOUSANDS_SEPARATORS[mark]}]\d{{3}})+)"
    return rf"^[-+]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+|%)?$"


class _Spellings(NamedTuple):
    """A column of strings without decorations, and which of them are missing, or numbers with each decimal mark."""

    cells: pa.Array
    missing: Array
    fits: dict[DecimalMark, Array]

    @property
    def is_number(self) -> Array:
        """Which cells are numbers with either mark."""
        return self.fits["."] | self.fits[","]

    def witnesses(self, mark: DecimalMark) -> Array:
        """Which cells are numbers only with this mark."""
        return self.fits[mark] & ~self.fits[_OTHER_MARK[mark]]


class ColumnReader:
    """Reads the columns of one table, and keeps what it finds out on the way.

    Parameters
    ----------
    table : Table
        A whole table, or a block of one.
    na : sequence of str
        The user's own spellings of a missing value.
    reading : Reading
        The user's options.
    training_formats : Reading, optional
        The decimal mark and date order to assume where this table does not show its own.
    column_formats : dict, optional
        The decimal mark or date order in which each column has been read. It is filled in, and the blocks of a file
        share it, so that no two of them read a column differently.

    Attributes
    ----------
    bad : array of bool
        The rows to be skipped. With `skip_bad_rows`, a bad cell reads as missing, and its row is marked here.
    date_order : str or None
        The order of day and month that was given, or that the last column of dates showed.
    notes : list of str
        The choices made in reading that the user should hear of.
    """

    def __init__(
        self,
        table: Table,
        na: Sequence[str],
        reading: Reading,
        training_formats: Reading | None = None,
        column_formats: dict[str, str] | None = None,
    ) -> None:
        self.table = table
        self.na = [str(spelling).strip().lower() for spelling in na]
        self.reading = reading
        self.training_formats = training_formats or Reading()
        self.column_formats = {} if column_formats is None else column_formats
        self.bad = table.broken.copy()
        self.date_order = reading.dates
        self.notes: list[str] = []
        self._known_spellings: dict[str, _Spellings] = {}

    def has_number_type(self, name: str) -> bool:
        """Whether the file itself says that this column holds numbers."""
        kind = self.table.columns[name].type
        return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))

    def has_string_type(self, name: str) -> bool:
        """Whether this column came as text, whatever its cells mean."""
        return bool(pa.types.is_string(self.table.columns[name].type))

    def strings(self, name: str) -> pa.Array:
        """The column as trimmed text, with "" for a null."""
        cells = self.table.columns[name]
        try:
            return pc.utf8_trim_whitespace(cells.cast(pa.string())).fill_null("")
        except pa.ArrowException:
            raise DataError(
                f"{self.table.source}: column {quoted(name)} holds {cells.type}; leave it out with {option('drop')}"
            ) from None

    def spelt_as(self, name: str, spellings: Sequence[str]) -> Array:
        """Which cells are one of these lower-case spellings."""
        return _mask(pc.is_in(pc.utf8_lower(self.strings(name)), pa.array(spellings, pa.string())))

    def missing(self, name: str) -> Array:
        """Which cells hold nothing."""
        return np.isnan(self.numbers(name)) if self.has_number_type(name) else self._spellings(name).missing

    def number_share(self, name: str) -> float:
        """The share of the filled cells that are numbers."""
        if self.has_number_type(name):
            return 1.0
        column = self._spellings(name)
        return float(column.is_number.sum() / max(1, (~column.missing).sum()))

    def holds_numbers(self, name: str) -> bool:
        """Whether most of the filled cells are numbers."""
        return self.number_share(name) > MAJORITY

    def numbers(self, name: str, remedy: str = "") -> Array:
        """The column as float64, NaN where missing. Any other cell is bad, and `remedy` is added to its error."""
        if self.has_number_type(name):
            values = _as_float64(self.table.columns[name])
        elif (plain := self._plain_numbers(name)) is not None:
            values = plain
        else:
            values = self._parsed_numbers(name, remedy)
        if na_numbers := _numbers_among(self.na):
            values = np.where(np.isin(values, na_numbers), np.nan, values)
        is_infinite = np.isinf(values)
        self.reject(
            name, is_infinite, f"is not a finite number; fix it, or treat it as missing with {option('na')}"
        )
        return np.where(is_infinite, np.nan, values) if self.reading.skip_bad_rows else values

    @cached_property
    def decimal(self) -> DecimalMark | None:
        """The decimal mark that was given, or the only one that the table's columns of numbers show."""
        if self.reading.decimal:
            return self.reading.decimal
        columns = [
            self._spellings(name)
            for name in self.table.columns
            if self.has_string_type(name) and self.number_share(name) >= MAJORITY
        ]
        shown = [mark for mark in _MARKS if any(column.witnesses(mark).any() for column in columns)]
        return shown[0] if len(shown) == 1 else None

    def fix_format(self, name: str, shown: str, witnesses: Array, *, matter: str, keyword: str) -> str:
        """Fix a column's decimal mark or date order as its `witnesses` show it, and return the format to use.

        If earlier rows were read otherwise, the error names the `matter`, and the option `keyword` that decides it.
        """
        fixed = self.column_formats.setdefault(name, shown)
        if fixed != shown:
            complaint = f"has another {matter} than other rows were read with; choose with {option(keyword)}"
            self.refuse(name, witnesses, complaint)
        return fixed

    def refuse_units(self, name: str, remedy: str) -> None:
        """Refuse a column of numbers with a unit: they are no categories, and another file may use another unit."""
        column = self._spellings(name)
        has_unit = _matches(column.cells, _WITH_UNIT)
        if has_unit.sum() > MAJORITY * (~column.missing).sum():
            self.refuse(
                name, has_unit, f"is a number with a unit; move the unit to the header, or use {remedy}"
            )

    def reject(self, name: str, bad: Array, complaint: str) -> None:
        """Mark the rows of the `bad` cells to be skipped, if the user allows it. If not, refuse them."""
        if not self.reading.skip_bad_rows:
            self.refuse(name, bad, f"{complaint}, or use {option('skip_bad_rows', value=True)}")
        self.bad |= bad

    def refuse(self, name: str, bad: Array, complaint: str) -> None:
        """Raise an error that names the first of the `bad` cells, if there is one, and ends with the `complaint`."""
        if bad.any():
            position = int(np.argmax(bad))
            value = self.table.columns[name][position].as_py()
            raise DataError(f"{self.table.place(position, name)}: {quoted(value)} {complaint}")

    def _spellings(self, name: str) -> _Spellings:
        if name not in self._known_spellings:
            cells = _undecorated(self.strings(name))
            missing = self.spelt_as(name, [*MISSING, *self.na])
            fits = {mark: _matches(cells, _number_pattern(mark)) & ~missing for mark in _MARKS}
            self._known_spellings[name] = _Spellings(cells, missing, fits)
        return self._known_spellings[name]

    def _plain_numbers(self, name: str) -> Array | None:
        """The column, if each cell is empty or a plain number whose mark is not in doubt. That is far quicker."""
        if not self.has_string_type(name):
            return None
        cells = self.table.columns[name]
        mark = self.reading.decimal or self.column_formats.get(name)
        if mark != "." and pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        is_empty = pc.equal(cells, "")
        if is_empty.true_count:
            cells = pc.if_else(is_empty, None, cells)
        try:
            numbers = cells.cast(pa.float64())
        except pa.ArrowInvalid:
            return None
        return numbers.to_numpy(zero_copy_only=False) if pc.all(pc.is_finite(numbers)).as_py() else None

    def _parsed_numbers(self, name: str, remedy: str) -> Array:
        column = self._spellings(name)
        mark = self._decimal_mark(name, column)
        if (column.is_number | column.missing).all():
            complaint = (
                f"is not a number with the decimal mark {quoted(mark)}; "
                f"fix it, or choose the mark with {option('decimal')}"
            )
        else:
            complaint = f"is not a number; fix it, or treat it as missing with {option('na')}{remedy}"
        self.reject(name, ~column.fits[mark] & ~column.missing, complaint)

        cells = pc.if_else(column.fits[mark], column.cells, None)
        separators = _THOUSANDS_SEPARATORS[mark]
        if mark == "," or _has_match(cells, f"[{separators}%+]"):
            cells = _rewritten(cells, {f"[{separators}+]": "", ",": ".", "%": "e-2"})
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)

    def _decimal_mark(self, name: str, column: _Spellings) -> DecimalMark:
        """The mark with which to read a column, found as the module's docstring says."""
        if self.reading.decimal:
            return self.reading.decimal
        mark = max(_MARKS, key=lambda mark: np.count_nonzero(column.witnesses(mark)))
        if (witnesses := column.witnesses(mark)).any():
            return _as_mark(self.fix_format(name, mark, witnesses, matter="decimal mark", keyword="decimal"))

        is_unclear = column.fits["."] & _matches(column.cells, "[.,]")
        if not is_unclear.any():
            return "."
        if assumed := self.column_formats.get(name) or self.decimal or self.training_formats.decimal:
            return _as_mark(self.column_formats.setdefault(name, assumed))
        # A point is taken for the mark, except among semicolons, the sign of a country with decimal commas.
        if self.table.separator != ";":
            is_unclear &= _mask(pc.match_substring(column.cells, ","))
        complaint = f"could have a decimal mark or a thousands separator; say which with {option('decimal')}"
        self.refuse(name, is_unclear, complaint)
        self.column_formats[name] = "."
        return "."


def _as_mark(column_format: str) -> DecimalMark:
    return "," if column_format == "," else "."


def _mask(flags: pa.Array) -> Array:
    return flags.to_numpy(zero_copy_only=False)


def _matches(cells: pa.Array, pattern: str) -> Array:
    return _mask(pc.match_substring_regex(cells, pattern))


def _has_match(cells: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())


def _rewritten(cells: pa.Array, replacements: dict[str, str]) -> pa.Array:
    for pattern, replacement in replacements.items():
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def _undecorated(cells: pa.Array) -> pa.Array:
    """Strings with ordinary digits and minus signs, and without currency signs."""
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        has_wide_digits = pc.match_substring_regex(cells, "[０-９]")
        cells = pc.if_else(has_wide_digits, pc.utf8_normalize(cells, "NFKC"), cells)
    return _rewritten(cells, _DECORATIONS) if _has_match(cells, _HAS_DECORATION) else cells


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
