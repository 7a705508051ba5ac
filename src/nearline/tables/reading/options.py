"""What the user can say about how a table is written."""

import codecs
from typing import Any, NamedTuple

from nearline.runtime import arguments
from nearline.runtime.errors import NearlineError
from nearline.runtime.text import quoted


class Reading(NamedTuple):
    """None leaves a matter to what the table itself shows."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    sheet: str | int | None = None
    header: bool | None = None
    dates: str | None = None
    skip_bad_rows: bool = False

    @classmethod
    def of(cls, options: dict[str, Any]) -> "Reading":
        for name in options:
            arguments.choice("a reading option", name, cls._fields)
        reading = cls(**options)
        if reading.decimal not in (None, ".", ","):
            raise NearlineError(f'--decimal must be "." or ","; got {quoted(reading.decimal)}')
        arguments.choice("dates", reading.dates, [None, "dmy", "mdy", "ymd"])
        try:
            codecs.lookup(reading.encoding)
        except LookupError:
            raise NearlineError(f"--encoding {quoted(reading.encoding)} is not a known encoding") from None
        return reading
