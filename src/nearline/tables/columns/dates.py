"""Dates as days since 1970, and times of day as hours.

Each different text of a column is matched against the known spellings, which cut it into named fields. In a date such
as 03/10/04 the fields are only `first`, `second` and `third`, and their order is decided for the whole column: a
number over 12 must be the day, and dots mean that the day is first. Failing that, the order is that of the column's
earlier blocks or of the training table, or else the user is asked.

A time such as 55:00 is hours and minutes, unless its column shows that it is minutes and seconds, as 1:01:00 beside it
does. A column whose type is a date or a duration is not read as text at all.
"""

import re
from datetime import date
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearline.runtime.arrays import Array
from nearline.runtime.errors import option
from nearline.runtime.text import quoted
from nearline.tables.columns.cells import ColumnReader
from nearline.tables.columns.spellings.formats import HOURS_AND_MINUTES, MINUTES_AND_SECONDS
from nearline.tables.columns.spellings.reader import MAJORITY
from nearline.tables.columns.zones import zoned

TemporalKind: TypeAlias = Literal["date", "time"]
_Fields: TypeAlias = dict[str, str]  # the groups of a pattern that have matched

_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_WEEKDAY = r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_CLOCK = (
    r"(?P<hours>\d{1,5}):(?P<minutes>\d\d)(:(?P<seconds>\d\d([.,]\d+)?)|(?P<fraction>[.,]\d+))? ?"
    r"(?P<am_pm>[ap])?(?(am_pm)\.?m\.?) ?"
    r"(z|utc|(?P<zone_hours>[-+]\d\d):?(?P<zone_minutes>\d\d)?)?"
)
_DAYS = (
    r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
    r"(?P<year>(19|20)\d\d)[-/](?P<month>0\d|1[012])",
    r"(?P<year>(19|20)\d\d)[- ]?q(?P<quarter>[1-4])",
    r"q(?P<quarter>[1-4])[- /](?P<year>(19|20)\d\d)",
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
_HOURS_ALONE = re.compile(r"-?\d+(\.\d+)?(e-\d+)?")
_FIELD_NAMES = {"d": "day", "m": "month", "y": "year"}
_HOURS_PER_DAY = 24  # a time alone may have more, since it may be a duration
_FIRST_HOURS = 3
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


def read_temporal(cells: ColumnReader, name: str, kind: TemporalKind, remedy: str = "") -> Array:
    """A column of dates as days since 1970, or of times as hours. It is NaN where missing.

    `remedy` is added to the error for a cell that is neither.
    """
    given = cells.table.columns[name]
    if pa.types.is_duration(given.type) and kind == "time":
        return given.to_numpy(zero_copy_only=False) / np.timedelta64(1, "h")
    if pa.types.is_timestamp(given.type) and kind == "date" and not cells.na_of(name):
        return _days_of_moments(given)
    missing = cells.missing(name)
    encoded = cells.strings(name).dictionary_encode()
    spellings = encoded.dictionary.to_pylist()
    texts = [_fields_of(text, kind) for text in spellings]
    column = _MatchedColumn(texts, encoded.indices.to_numpy())
    if kind == "time":
        texts = _by_the_columns_clock(cells, name, column)
    order = _date_order(cells, name, column)
    values = np.array([_value(fields, kind, order) for fields in texts], np.float64)[column.codes]
    if kind == "time" and cells.table.is_sheet:  # whose durations are numbers of hours
        hours = [float(text) if _HOURS_ALONE.fullmatch(text) else np.nan for text in spellings]
        values = np.where(np.isnan(values), np.array(hours, np.float64)[column.codes], values)

    is_bad = np.isnan(values) & ~missing
    fault = f"is not a {kind};"
    if column.unordered():
        fault = f"is not a {kind} in the order {order}; choose another with {option('dates')}, or"
        if cells.reading.dates or name in cells.column_formats:
            cells.settle(name, order=order)
    cells.reject(name, is_bad, f"{fault} {cells.remedies(name, is_bad)}{remedy}")
    values = np.where(missing, np.nan, values)
    if kind == "time":
        return values
    offsets = np.array([_zone_hours(fields or {}) / 24 for fields in texts], np.float64)
    return zoned(values, offsets[column.codes])


def _days_of_moments(moments: pa.Array) -> Array:
    """Timestamps as days since 1970, to the same bits as if they were written out, or nearly."""
    instants = moments.to_numpy(zero_copy_only=False)
    local = pc.local_timestamp(moments).to_numpy(zero_copy_only=False) if moments.type.tz else instants
    midnights = local.astype("datetime64[D]")
    hour = np.timedelta64(1, "h")
    ahead = np.nan_to_num((local - instants) / hour)
    days = (midnights - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
    return zoned(days + ((local - midnights) / hour - ahead) / 24, ahead / 24)


def _by_the_columns_clock(cells: ColumnReader, name: str, column: _MatchedColumn) -> list[_Fields | None]:
    """The fields of a column's times, with those of two numbers as minutes and seconds if that is what they are."""
    is_short = [
        fields is not None and fields.keys() <= {"hours", "minutes", "fraction"} for fields in column.texts
    ]
    short = [fields for fields, is_own in zip(column.texts, is_short, strict=True) if fields and is_own]
    is_long = np.array([fields is not None and "seconds" in fields for fields in column.texts], bool)
    clock = cells.trained_format(name).clock
    if clock == HOURS_AND_MINUTES:
        cells.disagreeing[name] = is_long[column.codes]
    elif clock is None and cells.trained is not None and is_long.any():
        hours = np.array([int(fields["hours"]) if fields else 0 for fields in column.texts])
        cells.disagreeing[name] = (is_short & (hours > _HOURS_PER_DAY))[column.codes]
    elif cells.trained is None and short:
        long = [fields for fields in column.texts if fields and "seconds" in fields]
        clock = _clock_shown(short, long)
        if clock == MINUTES_AND_SECONDS or long:
            meaning = "minutes and seconds" if clock == MINUTES_AND_SECONDS else "hours and minutes"
            example = f"{short[0]['hours']}:{short[0]['minutes']}"
            cells.notes.append(f"column {quoted(name)}: a time such as {example} is read as {meaning}")
    cells.settle(name, clock=clock)
    if clock != MINUTES_AND_SECONDS:
        return column.texts
    return [
        _as_minutes(each) if each and is_own else each
        for each, is_own in zip(column.texts, is_short, strict=True)
    ]


def _clock_shown(short: list[_Fields], long: list[_Fields]) -> str | None:
    """What the times of two numbers are, beside those of three. It is None if they are plainly times of day."""
    firsts = [int(fields["hours"]) for fields in short]
    if any("fraction" in fields for fields in short):
        return MINUTES_AND_SECONDS
    if not long:
        return HOURS_AND_MINUTES if max(firsts) > _HOURS_PER_DAY else None
    # A stopwatch shows the hours once there are any, so they begin at 1, below most of the minutes.
    hours = [int(fields["hours"]) for fields in long]
    is_stopwatch = max(firsts) > _HOURS_PER_DAY or max(hours) < min(_FIRST_HOURS, np.median(firsts) / 2)
    return MINUTES_AND_SECONDS if is_stopwatch and max(firsts) < 60 else None


def _as_minutes(fields: _Fields) -> _Fields:
    hours, minutes = divmod(int(fields["hours"]), 60)
    return {
        "hours": str(hours),
        "minutes": str(minutes),
        "seconds": fields["minutes"] + fields.get("fraction", ""),
    }


def _fields_of(text: str, kind: TemporalKind) -> _Fields | None:
    """The fields of the first pattern that a text fits, with a month's name as its number."""
    text = " ".join(text.lower().split())
    for pattern in _PATTERNS[kind]:
        if match := pattern.fullmatch(text):
            fields = {name: value for name, value in match.groupdict().items() if value}
            if "quarter" in fields:
                return fields | {"month": str(3 * int(fields["quarter"]) - 2)}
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
        # The year might be first, but hardly if training has settled this very order.
        if len(unordered[0]["third"]) == 2 and order != cells.trained_format(name).order:
            cells.notes.append(
                f"column {quoted(name)}: dates are read as {order}; if not, use {option('dates')}"
            )
        return order

    if name in cells.column_formats:
        return cells.column_formats[name]
    order_matters = (firsts != seconds)[column.codes]
    trained = cells.trained_format(name).order or (cells.trained and cells.trained.dates)
    if order_matters.any() and trained:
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
    if "fraction" in fields:  # only seconds have one
        return np.nan
    most_hours = 12 if "am_pm" in fields else _HOURS_PER_DAY if kind == "date" else np.inf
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
