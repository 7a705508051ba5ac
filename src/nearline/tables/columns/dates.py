"""Dates as days since 1970, and times of day as hours.

Each different text of a column is matched against the known spellings, which cut it into named fields. In a date such
as 03/10/04 the fields are only `first`, `second` and `third`, and their order is decided for the whole column: a
number over 12 must be the day, and dots mean that the day is first. Failing that, the order is that of the column's
earlier blocks or of the training table, or else the user is asked.
"""

import re
from datetime import date
from typing import Literal, NamedTuple, TypeAlias, cast

import numpy as np
import pyarrow as pa

from nearline.runtime.arrays import Array
from nearline.runtime.errors import option
from nearline.runtime.text import quoted
from nearline.tables.columns.cells import MAJORITY, ColumnReader
from nearline.tables.columns.zones import zoned
from nearline.tables.reading.options import DateOrder

TemporalKind: TypeAlias = Literal["date", "time"]
_Fields: TypeAlias = dict[str, str]  # the groups of a pattern that have matched

_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_WEEKDAY = r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_CLOCK = (
    r"(?P<hours>\d\d?):(?P<minutes>\d\d)(:(?P<seconds>\d\d([.,]\d+)?))? ?"
    r"(?P<am_pm>[ap])?(?(am_pm)\.?m\.?) ?"
    r"(z|utc|(?P<zone_hours>[-+]\d\d):?(?P<zone_minutes>\d\d)?)?"
)
_DAYS = (
    r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
    r"(?P<year>(19|20)\d\d)[-/](?P<month>0\d|1[012])",
    r"(?P<year>\d{4}) ?[年년] ?(?P<month>\d\d?) ?[月월] ?(?P<day>\d\d?) ?[日일]?",
    r"(?P<first>\d\d?)(?P<mark>[-/.]) ?(?P<second>\d\d?)(?P=mark) ?(?P<third>\d{4}|\d\d)",
    r"(?P<day>\d\d?)(st|nd|rd|th|\.)?[- /]?(?P<month>[a-z]{3,9})[.,]?[- /]?(?P<year>\d{4}|\d\d)",
    r"(?P<month>[a-z]{3,9})\.?[- ](?P<day>\d\d?)(st|nd|rd|th)?,?[- ](?P<year>\d{4}|\d\d)",
    r"(?P<month>[a-z]{3,9})\.?[- ](?P<year>\d{4})",
)
_PATTERNS: dict[TemporalKind, list[re.Pattern[str]]] = {
    "date": [re.compile(rf"{_WEEKDAY}{day}(,?[ t]{_CLOCK})?") for day in _DAYS],
    "time": [re.compile(_CLOCK)],
}
_FIELD_NAMES = {"d": "day", "m": "month", "y": "year"}
_MOST_HOURS = {"date": 24, "time": 99}  # a time alone may be a duration
_CENTURY_PIVOT = 69  # as in POSIX, the year 68 is 2068, and 69 is 1969
_EPOCH = date(1970, 1, 1).toordinal()
_CELLS_SAMPLED = 200  # enough to tell a column's kind, and quick to match in Python


class _MatchedColumn(NamedTuple):
    """The fields of each different text in a column, or None where it fits no pattern. Row i has text `codes[i]`."""

    texts: list[_Fields | None]
    codes: Array

    def unordered(self) -> list[_Fields]:
        """The texts whose spelling does not say which number is the day."""
        return [fields for fields in self.texts if fields and "first" in fields]

    def numbers_at(self, place: Literal["first", "second"]) -> Array:
        """For each text, its number at this place, or 0 if it is not one of the unordered."""
        return np.array([int(fields.get(place, 0)) if fields else 0 for fields in self.texts], np.int64)


def temporal_kind(cells: ColumnReader, name: str) -> TemporalKind | None:
    """Whether most of a column's filled cells are dates, or times. None if they are neither."""
    arrow_type = cells.table.columns[name].type
    if pa.types.is_temporal(arrow_type):
        return "date" if pa.types.is_date(arrow_type) or pa.types.is_timestamp(arrow_type) else "time"
    filled = np.flatnonzero(~cells.missing(name))
    step = len(filled) // _CELLS_SAMPLED + 1
    sample = cells.strings(name).take(filled[::step]).to_pylist()
    for kind in _PATTERNS:
        if sum(_fields_of(text, kind) is not None for text in sample) > MAJORITY * len(sample):
            return kind
    return None


def read_temporal(cells: ColumnReader, name: str, kind: TemporalKind) -> Array:
    """A column of dates as days since 1970, or of times as hours. It is NaN where missing."""
    given = cells.table.columns[name]
    missing = cells.missing(name)
    if pa.types.is_duration(given.type) and kind == "time":
        return given.to_numpy(zero_copy_only=False) / np.timedelta64(1, "h")
    encoded = cells.strings(name).dictionary_encode()
    texts = [_fields_of(text, kind) for text in encoded.dictionary.to_pylist()]
    column = _MatchedColumn(texts, encoded.indices.to_numpy())
    order = _date_order(cells, name, column)
    values = np.array([_value(fields, kind, order) for fields in texts], np.float64)[column.codes]

    if column.unordered():
        fault = f"is not a {kind} in the order {order}; choose another with {option('dates')}, or fix it"
    else:
        fault = f"is not a {kind}; fix it"
    remedies = f"treat it as missing with {option('na')}, or the column as text with {option('categorical')}"
    cells.reject(name, np.isnan(values) & ~missing, f"{fault}, or {remedies}")
    values = np.where(missing, np.nan, values)
    if kind == "time":
        return values
    offsets = np.array([_zone_hours(fields or {}) / 24 for fields in texts], np.float64)
    return zoned(values, offsets[column.codes])


def _fields_of(text: str, kind: TemporalKind) -> _Fields | None:
    """The fields of the first pattern that a text fits, with a month's name as its number."""
    text = " ".join(text.lower().split())
    for pattern in _PATTERNS[kind]:
        if match := pattern.fullmatch(text):
            fields = {name: value for name, value in match.groupdict().items() if value}
            return _with_month_number(fields) if fields.get("month", "").isalpha() else fields
    return None


def _with_month_number(fields: _Fields) -> _Fields | None:
    for number, month in enumerate(_MONTHS, 1):
        if month.startswith(fields["month"]):
            return fields | {"month": str(number)}
    return None


def _date_order(cells: ColumnReader, name: str, column: _MatchedColumn) -> str:
    """The order of day, month and year in a column's dates such as 03/10/04, found as the module's docstring says."""
    if cells.reading.dates:
        return cells.reading.dates
    unordered = column.unordered()
    if not unordered:
        return "dmy"  # any will do
    firsts = column.numbers_at("first")
    seconds = column.numbers_at("second")
    shows_day_first = firsts > len(_MONTHS)
    shows_month_first = seconds > len(_MONTHS)

    if shows_day_first.any() or shows_month_first.any() or all(fields["mark"] == "." for fields in unordered):
        is_month_first = shows_month_first.sum() > shows_day_first.sum()
        witnesses = (shows_month_first if is_month_first else shows_day_first)[column.codes]
        shown = "mdy" if is_month_first else "dmy"
        order = cells.fix_format(name, shown, witnesses, matter="order of day and month", keyword="dates")
        cells.date_order = cast(DateOrder, order)
        if len(unordered[0]["third"]) == 2:  # the year might be first
            cells.notes.append(
                f"column {quoted(name)}: dates are read as {order}; if not, use {option('dates')}"
            )
        return order

    if name in cells.column_formats:
        return cells.column_formats[name]
    order_matters = (firsts != seconds)[column.codes]
    if order_matters.any() and (trained := cells.training_formats.dates):
        cells.notes.append(
            f"column {quoted(name)}: dates are read as {trained}, as in training; if not, use {option('dates')}"
        )
        cells.column_formats[name] = trained
        return trained
    remedy = f"say which with {option('dates', 'dmy')} or {option('dates', 'mdy')}"
    cells.refuse(name, order_matters, f"could have the day or the month first; {remedy}")
    return "dmy"


def _value(fields: _Fields | None, kind: TemporalKind, order: str) -> float:
    """A date as days since 1970, or a time as hours. NaN if there is no such date or time."""
    if fields is None:
        return np.nan
    hours = _hours(fields, kind)
    return hours if kind == "time" else _days(fields, order) + hours / 24


def _hours(fields: _Fields, kind: TemporalKind) -> float:
    """The hours since midnight, in UTC if a zone is given. NaN if no clock shows this time."""
    hours = float(fields.get("hours", "0"))
    minutes = float(fields.get("minutes", "0"))
    seconds = float(fields.get("seconds", "0").replace(",", "."))
    most_hours = 12 if "am_pm" in fields else _MOST_HOURS[kind]
    if hours > most_hours or minutes >= 60 or seconds >= 61:  # a minute may have a leap second
        return np.nan
    if "am_pm" in fields:
        hours = hours % 12 + (12 if fields["am_pm"] == "p" else 0)
    return hours + minutes / 60 + seconds / 3600 - _zone_hours(fields)


def _zone_hours(fields: _Fields) -> float:
    """The hours by which the clock is ahead of UTC, or 0 if no zone is given."""
    zone = fields.get("zone_hours")
    if zone is None:
        return 0.0
    sign = zone[0]
    return float(zone) + float(sign + fields.get("zone_minutes", "0")) / 60


def _days(fields: _Fields, order: str) -> float:
    """The whole days since 1970. NaN if the calendar has no such day."""
    if "first" in fields:
        numbers = (fields["first"], fields["second"], fields["third"])
        fields = {_FIELD_NAMES[letter]: number for letter, number in zip(order, numbers, strict=True)}
    year = int(fields["year"])
    if len(fields["year"]) < 4:
        year += 2000 if year < _CENTURY_PIVOT else 1900
    try:
        return date(year, int(fields["month"]), int(fields.get("day", "1"))).toordinal() - _EPOCH
    except ValueError:  # from `date`, for 30 February and its like
        return np.nan
