"""Dates as days since 1970, and times of day as hours."""

import re
from contextlib import suppress
from datetime import date

import numpy as np
import pyarrow as pa

from nearline.runtime.arrays import Array
from nearline.runtime.text import quoted
from nearline.tables.columns.cells import ColumnReader

_MONTHS = (
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
)
_CLOCK = (
    r"(?P<h>\d\d?):(?P<min>\d\d)(:(?P<s>\d\d([.,]\d+)?))? ?"
    r"(?P<half>[ap])?(?(half)\.?m\.?) ?(z|utc|(?P<zone>[-+]\d\d):?(?P<zmin>\d\d)?)?"
)
_TIME = re.compile(_CLOCK)
_DATES = [
    re.compile(rf"((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?{day}(,?[ t]{_CLOCK})?")
    for day in (
        r"(?P<y>\d{4})(?P<mark>[-/.])(?P<m>\d\d?)(?P=mark)(?P<d>\d\d?)",
        r"(?P<y>(19|20)\d\d)[-/](?P<m>0\d|1[012])",
        r"(?P<y>\d{4}) ?[年년] ?(?P<m>\d\d?) ?[月월] ?(?P<d>\d\d?) ?[日일]?",
        r"(?P<a>\d\d?)(?P<mark>[-/.]) ?(?P<b>\d\d?)(?P=mark) ?(?P<c>\d{4}|\d\d)",
        r"(?P<d>\d\d?)(st|nd|rd|th|\.)?[- /]?(?P<m>[a-z]{3,9})[.,]?[- /]?(?P<y>\d{4}|\d\d)",
        r"(?P<m>[a-z]{3,9})\.?[- ](?P<d>\d\d?)(st|nd|rd|th)?,?[- ](?P<y>\d{4}|\d\d)",
        r"(?P<m>[a-z]{3,9})\.?[- ](?P<y>\d{4})",
    )
]
_EPOCH = date(1970, 1, 1).toordinal()
_SAMPLE = 200
Parts = dict[str, str]


def _parts(text: str, kind: str) -> Parts | None:
    text = " ".join(text.lower().split())
    for pattern in _DATES if kind == "date" else [_TIME]:
        if match := pattern.fullmatch(text):
            parts = {name: value for name, value in match.groupdict().items() if value}
            if parts.get("m", "").isalpha():
                months = [str(i) for i, month in enumerate(_MONTHS, 1) if month.startswith(parts["m"])]
                return parts | {"m": months[0]} if months else None
            return parts
    return None


def temporal_kind(cells: ColumnReader, name: str) -> str | None:
    """ "date" or "time", if most of the column is that."""
    arrow_type = cells.table.columns[name].type
    if pa.types.is_temporal(arrow_type):
        return "date" if pa.types.is_date(arrow_type) or pa.types.is_timestamp(arrow_type) else "time"
    filled = np.flatnonzero(~cells.missing(name))
    sample = cells.strings(name).take(filled[:: len(filled) // _SAMPLE + 1]).to_pylist()
    kinds = (
        kind
        for kind in ("date", "time")
        if 2 * sum(_parts(text, kind) is not None for text in sample) > len(sample)
    )
    return next(kinds, None)


def read_temporal(cells: ColumnReader, name: str, kind: str) -> Array:
    """The column as numbers, NaN where missing."""
    column, missing = cells.table.columns[name], cells.missing(name)
    if pa.types.is_duration(column.type) and kind == "time":
        return column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "h")
    encoded = cells.strings(name).dictionary_encode()
    parsed, codes = (
        [_parts(text, kind) for text in encoded.dictionary.to_pylist()],
        encoded.indices.to_numpy(),
    )
    order = _order(cells, name, parsed, codes)
    values = np.array([_number(parts, order, kind) for parts in parsed], np.float64)[codes]
    advice = (
        f"is not a {kind}; fix it, or treat it as missing with --na, or the column as text with --categorical"
    )
    if any(parts and "a" in parts for parts in parsed):
        advice = advice.replace(
            "; fix it,", f" in the order {order}; choose another with --dates, or fix it,"
        )
    cells.reject(name, np.isnan(values) & ~missing, advice)
    return np.where(missing, np.nan, values)


def _order(cells: ColumnReader, name: str, parsed: list[Parts | None], codes: Array) -> str:
    """Of day, month and year in dates such as 03/10/04."""
    unclear = [parts for parts in parsed if parts and "a" in parts]
    if cells.reading.dates or not unclear:
        return cells.reading.dates or "dmy"
    day_first, month_first = (sum(int(parts[place]) > 12 for parts in unclear) for place in "ab")
    if day_first or month_first or all(parts["mark"] == "." for parts in unclear):
        place = "b" if month_first > day_first else "a"
        witnesses = np.array([bool(parts and int(parts.get(place, 0)) > 12) for parts in parsed])[codes]
        cells.date_order = cells.settle(
            name, "mdy" if place == "b" else "dmy", witnesses, "order of day and month", "--dates"
        )
        if len(unclear[0]["c"]) == 2:
            cells.notes.append(
                f"column {quoted(name)}: dates are read as {cells.date_order}; if not, use --dates"
            )
        return cells.date_order
    if name in cells.column_formats:
        return cells.column_formats[name]
    differ = np.array(
        [bool(parts and "a" in parts and int(parts["a"]) != int(parts["b"])) for parts in parsed]
    )[codes]
    if differ.any() and cells.training_formats.dates:
        cells.notes.append(
            f"column {quoted(name)}: dates are read as {cells.training_formats.dates}, as in training; if not, use --dates"
        )
        return cells.column_formats.setdefault(name, cells.training_formats.dates)
    cells.refuse(
        name, differ, "could have the day or the month first; say which with --dates dmy or --dates mdy"
    )
    return "dmy"


def _number(parts: Parts | None, order: str, kind: str) -> float:
    if parts is None:
        return np.nan
    hour, minute, second = (float(parts.get(name, "0").replace(",", ".")) for name in ("h", "min", "s"))
    if minute >= 60 or second >= 61 or hour > (12 if "half" in parts else 24 if kind == "date" else 99):
        return np.nan
    hours = (
        (hour % 12 + 12 * (parts["half"] == "p") if "half" in parts else hour) + minute / 60 + second / 3600
    )
    if "zone" in parts:
        hours -= float(parts["zone"]) + float(parts["zone"][0] + parts.get("zmin", "0")) / 60
    if kind == "time":
        return hours
    parts = parts | {field: parts[place] for field, place in zip(order, "abc", strict=True) if place in parts}
    year = int(parts["y"]) + (0 if len(parts["y"]) == 4 else 2000 if int(parts["y"]) < 69 else 1900)
    with suppress(ValueError):
        return date(year, int(parts["m"]), int(parts.get("d", "1"))).toordinal() - _EPOCH + hours / 24
    return np.nan
