"""Dates that were written with a time zone.

They are counted in UTC, so that they are in order whatever their zones. But people live by the local clock, so the
weekday and the hour come from the time as it was written.
"""

from typing import Any

import numpy as np

from nearline.runtime.arrays import Array


class ZonedDays(np.ndarray):
    """An array of days since 1970 in UTC, whose `offsets` say by how many days each row's clock was ahead of that.

    It serves wherever a column of numbers does. Only `take_numbers` and pickling carry the offsets along.
    """

    offsets: Array | None = None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """What is computed from the days is a plain array or number."""
        plain = array.view(np.ndarray)
        return plain if plain.ndim else plain[()]

    def __reduce_ex__(self, protocol: Any) -> Any:
        return zoned, (np.asarray(self), self.offsets)


def zoned(days: Array, offsets: Array | None) -> Array:
    """A column of these days in UTC, which keeps the offsets if any is not zero."""
    if offsets is None or not offsets.any():
        return np.asarray(days)
    column = days.view(ZonedDays)
    column.offsets = offsets
    return column


def take_numbers(column: Array, positions: Array | slice) -> Array:
    """Some rows of a column of numbers, with their offsets if it has any."""
    offsets = _offsets(column)
    return column[positions] if offsets is None else zoned(column[positions], offsets[positions])


def local_days(column: Array) -> Array:
    """A column of dates as days since 1970 by each row's own clock."""
    offsets = _offsets(column)
    return column if offsets is None else column + offsets


def _offsets(column: Array) -> Array | None:
    return column.offsets if isinstance(column, ZonedDays) else None
