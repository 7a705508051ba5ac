"""What the user can say about how a table is written."""

import codecs
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from nearline.runtime import arguments
from nearline.runtime.errors import ArgumentError, option_name
from nearline.runtime.text import quoted

DecimalMark: TypeAlias = Literal[".", ","]
DateOrder: TypeAlias = Literal["dmy", "mdy", "ymd"]


class Reading(NamedTuple):
    """The options for reading a table. One that is None is decided from what the table itself shows."""

    sep: str | None = None
    decimal: DecimalMark | None = None
    encoding: str = "utf-8"
    sheet: str | int | None = None
    header: bool | None = None
    dates: DateOrder | None = None
    skip_bad_rows: bool = False

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Reading":
        """Check the options that a user has given by name."""
        for name in options:
            arguments.choice("a reading option", name, cls._fields)
        reading = cls(**options)
        if reading.decimal not in (None, *get_args(DecimalMark)):
            raise ArgumentError(f'{option_name("decimal")} must be "." or ","; got {quoted(reading.decimal)}')
        arguments.choice("dates", reading.dates, [None, *get_args(DateOrder)])
        try:
            codecs.lookup(reading.encoding)
        except LookupError:
            raise ArgumentError(
                f"{option_name('encoding')} {quoted(reading.encoding)} is not a known encoding"
            ) from None
        return reading
