"""The encoder of a date, which gives its place in the week, the year and the day beside the date itself."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.errors import ModelFileError
from nearline.runtime.saved import Fields
from nearline.tables.columns.encoding.numbers import Unscaled
from nearline.tables.columns.features import Column, Text
from nearline.tables.columns.tallies import FeatureNumbers, Numbers
from nearline.tables.columns.zones import local_days

_WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
_FIRST_WEEKDAY = _WEEKDAYS.index("Thursday")  # of 1 January 1970
_MILLISECONDS_PER_DAY = 86_400_000
_MOST_DAYS = (
    10_000_000  # from 1970. It is beyond any year of four digits, and its milliseconds are exact as floats.
)


def as_moments(days: Array) -> Array:
    """Days since 1970 as datetime64, with NaT for NaN.

    They are rounded to milliseconds. That undoes the rounding in a fraction of a day, so that one time of day gives
    one hour on whatever date.
    """
    milliseconds = np.rint(np.clip(days, -_MOST_DAYS, _MOST_DAYS) * _MILLISECONDS_PER_DAY)
    moments = np.nan_to_num(milliseconds).astype(np.int64).view("datetime64[ms]")
    moments[np.isnan(days)] = np.datetime64("NaT", "ms")
    return moments


def _weekday(moments: Array) -> Array:
    """The day of the week, from 0 for Monday."""
    return (moments.astype("datetime64[D]").view(np.int64) + _FIRST_WEEKDAY) % len(_WEEKDAYS)


def _season(moments: Array) -> Array:
    """The day of the year, from 1 for 1 January."""
    days = moments.astype("datetime64[D]")
    return (days - days.astype("datetime64[Y]")).view(np.int64) + 1


def _hour(moments: Array) -> Array:
    """The hours since midnight, with their fraction."""
    return (moments - moments.astype("datetime64[D]")) / np.timedelta64(1, "h")


class _Cycle(NamedTuple):
    """Something that repeats in the calendar, and how to find a moment's place in it."""

    days: int
    place: Callable[[Array], Array]
    labels: list[str] | None = None  # if the places are categories


_CYCLES = {
    "weekday": _Cycle(len(_WEEKDAYS), _weekday, _WEEKDAYS),
    "season": _Cycle(365, _season),
    "hour": _Cycle(1, _hour),
}


class Dated(NamedTuple):
    """The encoding of a date as days since 1970, and then as its `parts`. All are NaN for a missing date."""

    days: Unscaled
    parts: list[str]  # some of "weekday", "season" and "hour", in that order

    @property
    def width(self) -> int:
        return 1 + len(self.parts)

    @property
    def kinds(self) -> tuple[str, ...]:
        """The kinds of column that it can encode."""
        return ("date",)

    @property
    def has_missing(self) -> bool:
        """Whether any training row lacked the date."""
        return self.days.has_missing

    @classmethod
    def of(cls, tally: FeatureNumbers) -> Self:
        """The encoding with the cycles that come round within the dates' range.

        Any other cycle could not be told from the date itself. Dates without a time of day have no hour.
        """
        parts = [part for part, cycle in _CYCLES.items() if tally.most - tally.least >= cycle.days]
        if "hour" in parts and not tally.has_fractions:
            parts.remove("hour")
        return cls(Unscaled.of(tally), parts)

    def names(self, feature: str) -> list[str]:
        """The names of its columns of the matrix, such as "day" and "day (weekday)"."""
        return [feature, *(f"{feature} ({part})" for part in self.parts)]

    def labels(self) -> list[list[str] | None]:
        """For each of its columns of the matrix, what each code stands for, or None if it holds numbers."""
        return [None, *(_CYCLES[part].labels for part in self.parts)]

    def average(self, tally: Numbers) -> Array:
        """The encoding of the mean training date."""
        block = np.empty((1, self.width))
        self.write(self.days.average(tally), block)
        return block[0]

    def range_in_words(self) -> str:
        training = self.days.training
        first, last = np.datetime_as_string(as_moments(np.array([training.least, training.most])), "D")
        return f"{first} to {last}"

    def described(self) -> Fields:
        """Its entry in a model's summary."""
        return self.days.described()

    def is_far(self, values: Array) -> Array:
        """A mask of the dates that are unlike those of the training rows."""
        return self.days.is_far(values)

    def write(self, column: Column, block: Array) -> None:
        """Encode a column into its block of the matrix."""
        assert not isinstance(column, Text)
        block[:, 0] = column
        moments = as_moments(local_days(column))
        for j, part in enumerate(self.parts, 1):
            block[:, j] = _CYCLES[part].place(moments)
        block[np.isnan(column)] = np.nan

    def saved(self) -> Fields:
        return self.days.saved() | {"encoder": "dated", "parts": self.parts}

    @classmethod
    def restored(cls, fields: Fields) -> Self:
        parts = fields["parts"]
        if not isinstance(parts, list) or parts != [part for part in _CYCLES if part in parts]:
            raise ModelFileError(f"the parts of a date are not some of {', '.join(_CYCLES)}, in that order")
        return cls(Unscaled.restored(fields), list(parts))
