"""What the cells of a column mean: numbers in their many spellings, text, or nothing."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearline.runtime.arrays import Array
from nearline.runtime.errors import NearlineError
from nearline.runtime.text import quoted
from nearline.tables.reading.options import Reading
from nearline.tables.reading.table import Table

MISSING = (
    "",
    "na",
    "n/a",
    "n.a.",
    "nan",
    "null",
    "none",
    "nil",
    "missing",
    "<na>",
    "#n/a",
    "\\n",
    "?",
    "-",
    "--",
    "–",
    "—",
    ".",
)
_SPACES = " '’\u00a0\u202f"
_GROUPS = {".": "," + _SPACES, ",": "." + _SPACES}
_CURRENCY = r"[\s\x{a0}]*[$€£¥₹][\s\x{a0}]*"
_WITH_UNIT = r"^[-+]?\d[\d.,]*[ \x{a0}]?[\pL°℃℉][\pL/²³]{0,6}$"


def _pattern(decimal: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{_GROUPS[decimal]}]\d{{3}})+)"
    return rf"^[-+]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+|%)?$"


def _mask(flags: pa.Array) -> Array:
    return flags.to_numpy(zero_copy_only=False)


class _Spellings(NamedTuple):
    """A column of strings, and which of them are numbers with each decimal mark."""

    cells: pa.Array
    missing: Array
    fits: dict[str, Array]

    def witnesses(self, decimal: str) -> int:
        """How many cells are numbers only with this mark."""
        return int((self.fits[decimal] & ~self.fits["." if decimal == "," else ","]).sum())


class ColumnReader:
    """Reads the columns of one table. `training_formats` are the decimal mark and date order to assume.

    With `skip_bad_rows`, a bad cell reads as missing and its row is marked in `bad`. The blocks of a file share
    `column_formats`, the mark or order in which each column has been read, so that no two of them read it differently.
    """

    def __init__(
        self,
        table: Table,
        na: Sequence[str],
        reading: Reading,
        training_formats: Reading | None = None,
        column_formats: dict[str, str] | None = None,
    ) -> None:
        self.table, self.reading, self.training_formats = table, reading, training_formats or Reading()
        self.codes = [str(code).strip().lower() for code in na]
        self.bad = table.broken.copy()
        self.column_formats = {} if column_formats is None else column_formats
        self.notes: list[str] = []
        self.date_order = reading.dates
        self._spellings: dict[str, _Spellings] = {}

    def has_number_type(self, name: str) -> bool:
        """Whether the file itself says that this column holds numbers."""
        kind = self.table.columns[name].type
        return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))

    def strings(self, name: str) -> pa.Array:
        """The column as trimmed text, with "" for a null."""
        cells = self.table.columns[name]
        try:
            return pc.utf8_trim_whitespace(cells.cast(pa.string())).fill_null("")
        except pa.ArrowException:
            raise NearlineError(
                f"{self.table.source}: column {quoted(name)} holds {cells.type}; leave it out with --drop"
            ) from None

    def spelt_as(self, name: str, spellings: Sequence[str]) -> Array:
        """Which cells are one of these lower-case spellings."""
        return _mask(pc.is_in(pc.utf8_lower(self.strings(name)), pa.array(spellings, pa.string())))

    def missing(self, name: str) -> Array:
        """Which cells hold nothing."""
        return np.isnan(self.numbers(name)) if self.has_number_type(name) else self._spelling(name).missing

    def number_share(self, name: str) -> float:
        """The share of the filled cells that are numbers."""
        if self.has_number_type(name):
            return 1.0
        _, missing, fits = self._spelling(name)
        return float((fits["."] | fits[","]).sum() / max(1, (~missing).sum()))

    def refuse_units(self, name: str, remedy: str) -> None:
        """Numbers with a unit in each cell are neither categories nor safe to compare with another file's."""
        cells, missing, _ = self._spelling(name)
        with_unit = _mask(pc.match_substring_regex(cells, _WITH_UNIT))
        if with_unit.sum() > (~missing).sum() / 2:
            advice = f"is a number with a unit; move the unit to the header, or use {remedy}"
            self.refuse(name, with_unit, advice)

    def numbers(self, name: str, remedy: str = "") -> Array:
        """The column as float64, NaN where missing. Any other cell is an error that ends with `remedy`."""
        if self.has_number_type(name):
            cells = self.table.columns[name]
            if cells.type == pa.float32() or pa.types.is_decimal(
                cells.type
            ):  # as it would be written in a text file
                cells = cells.cast(pa.string())
            values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        elif (values := self._plain_numbers(name)) is None:
            values = self._parse(name, remedy)
        codes = [float(code) for code in self.codes if _is_float(code)]
        values = np.where(np.isin(values, codes), np.nan, values) if codes else values
        self.reject(
            name, np.isinf(values), "is not a finite number; fix it, or treat it as missing with --na"
        )
        return np.where(np.isinf(values), np.nan, values) if self.reading.skip_bad_rows else values

    @cached_property
    def decimal(self) -> str | None:
        """The decimal mark that was given, or that the table's columns of numbers show."""
        if self.reading.decimal:
            return self.reading.decimal
        columns = [
            self._spelling(name)
            for name, cells in self.table.columns.items()
            if pa.types.is_string(cells.type) and self.number_share(name) >= 0.5
        ]
        shown = [mark for mark in ".," if any(column.witnesses(mark) for column in columns)]
        return shown[0] if len(shown) == 1 else None

    def _spelling(self, name: str) -> _Spellings:
        if name not in self._spellings:
            cells, missing = self.strings(name), self.spelt_as(name, [*MISSING, *self.codes])
            if not pc.all(pc.string_is_ascii(cells)).as_py():
                cells = pc.if_else(
                    pc.match_substring_regex(cells, "[０-９]"), pc.utf8_normalize(cells, "NFKC"), cells
                )
            if pc.any(pc.match_substring_regex(cells, r"[$€£¥₹−(%]")).as_py():
                for old, new in (
                    (_CURRENCY, ""),
                    ("^−", "-"),
                    (r"^\((.*)\)$", r"-\1"),
                    (r"[\s\x{a0}]+%$", "%"),
                ):
                    cells = pc.replace_substring_regex(cells, old, new)
            fits = {mark: _mask(pc.match_substring_regex(cells, _pattern(mark))) & ~missing for mark in ".,"}
            self._spellings[name] = _Spellings(cells, missing, fits)
        return self._spellings[name]

    def _plain_numbers(self, name: str) -> Any:
        """The column, if each cell is empty or a plain number whose mark is not in doubt. That is far quicker."""
        cells, mark = self.table.columns[name], self.reading.decimal or self.column_formats.get(name)
        if not pa.types.is_string(cells.type) or (
            mark != "." and pc.any(pc.match_substring(cells, ".")).as_py()
        ):
            return None
        empty = pc.equal(cells, "")
        try:
            numbers = (pc.if_else(empty, None, cells) if empty.true_count else cells).cast(pa.float64())
        except pa.ArrowInvalid:
            return None
        return numbers.to_numpy(zero_copy_only=False) if pc.all(pc.is_finite(numbers)).as_py() else None

    def settle(self, name: str, shown: str, witnesses: Array, matter: str, flag: str) -> str:
        """Read the column as these cells show, unless other rows have already been read otherwise."""
        if self.column_formats.setdefault(name, shown) != shown:
            self.refuse(
                name, witnesses, f"has another {matter} than other rows were read with; choose with {flag}"
            )
        return self.column_formats[name]

    def _parse(self, name: str, remedy: str) -> Array:
        column = self._spelling(name)
        mark = self._decimal_of(name, column)
        advice = f"is not a number; fix it, or treat it as missing with --na{remedy}"
        if (column.fits["."] | column.fits[","] | column.missing).all():
            advice = f"is not a number with the decimal mark {quoted(mark)}; fix it, or choose the mark with --decimal"
        self.reject(name, ~column.fits[mark] & ~column.missing, advice)
        cells = pc.if_else(column.fits[mark], column.cells, None)
        if mark == "," or pc.any(pc.match_substring_regex(cells, f"[{_GROUPS[mark]}%+]")).as_py():
            for old, new in ((rf"[{_GROUPS[mark]}+]", ""), (",", "."), ("%", "e-2")):
                cells = pc.replace_substring_regex(cells, old, new)
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)

    def _decimal_of(self, name: str, column: _Spellings) -> str:
        """Each column speaks for itself where it can. `1,234` and `1.234` need the rest of the table."""
        if self.reading.decimal:
            return self.reading.decimal
        if column.witnesses(".") or column.witnesses(","):
            mark, other = sorted(".,", key=column.witnesses, reverse=True)
            return self.settle(
                name, mark, column.fits[mark] & ~column.fits[other], "decimal mark", "--decimal"
            )
        unclear = column.fits["."] & _mask(pc.match_substring_regex(column.cells, "[.,]"))
        if not unclear.any():
            return "."
        if assumed := self.column_formats.get(name) or self.decimal or self.training_formats.decimal:
            return self.column_formats.setdefault(name, assumed)
        if self.table.separator != ";":  # semicolons are the sign of a country with decimal commas
            unclear &= _mask(pc.match_substring(column.cells, ","))
        self.refuse(
            name, unclear, "could have a decimal mark or a thousands separator; say which with --decimal"
        )
        return self.column_formats.setdefault(name, ".")

    def reject(self, name: str, bad: Array, complaint: str) -> None:
        """Refuse the bad cells, unless their rows are to be skipped."""
        if not self.reading.skip_bad_rows:
            self.refuse(name, bad, f"{complaint}, or use --skip-bad-rows")
        self.bad |= bad

    def refuse(self, name: str, bad: Array, complaint: str) -> None:
        if bad.any():
            position = int(np.argmax(bad))
            value: Any = self.table.columns[name][position].as_py()
            raise NearlineError(f"{self.table.place(position, name)}: {quoted(value)} {complaint}")


def _is_float(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
