"""The keywords that `TableModel`'s methods share: their types, and their checks."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypedDict, TypeVar, cast

from nearline.runtime import arguments
from nearline.tables.hints import Cluster, Dates, Decimal, Memory
from nearline.tables.reading.options import Reading

F = TypeVar("F", bound=Callable[..., Any])


class TableKeywords(TypedDict, total=False):
    """The keywords with which a fitted model reads a table, for the overloads of its methods."""

    na: Sequence[str] | None
    memory: Memory
    cluster: Cluster
    sep: str | None
    decimal: Decimal
    encoding: str
    sheet: str | int | None
    header: bool | None
    dates: Dates
    skip_bad_rows: bool


class OutputKeywords(TableKeywords, total=False):
    """The keywords of `TableModel.predict_table`, for its overloads."""

    interval: float | None
    reject: float | None
    keep: Sequence[str]
    explain: bool


def checking_keywords(method: F) -> F:
    """Refuse an unknown keyword with an `ArgumentError`. Python's own `TypeError` would be no `ValueError`."""
    known = set(inspect.signature(method).parameters)

    @functools.wraps(method)
    def checked(*positional: Any, **keywords: Any) -> Any:
        for name in keywords:
            if name not in known:
                arguments.choice("a reading option", name, Reading._fields)
        return method(*positional, **keywords)

    return cast(F, checked)


def checked_reading(reading: Reading) -> Reading:
    """The reading options of a call, once their values have been checked."""
    return Reading.of(reading._asdict())
