"""Finding the header among the first rows of a text file or a sheet.

Titles and remarks may stand above it. The header is the row that has the most of the column names that the caller
wants. If no row has any, it is the first row that is about as full as most rows are, since a title fills few cells.
A header that is mostly numbers is more likely a row of data, and then the user is asked.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from nearline.runtime.errors import DataError, LimitError, option
from nearline.tables.reading.options import Reading
from nearline.tables.reading.table import canonical

MOST_COLUMNS = 100_000
HEAD_ROWS = 200  # the first rows, among which the header is sought
_NUMBER = re.compile(r"[-+]?[\d.,]*\d[.,]?([eE][-+]?\d+)?")


class Header(NamedTuple):
    """The row that names the columns, and the evidence for it. Without such a row, the names are 1, 2, …."""

    line: int  # the data begins below this line
    names: list[str]  # "" for a blank cell
    wanted_names: int  # how many of the names that the caller wants it has
    rows_as_wide: int  # how many of the first rows, from this one down, have as many cells


class _HeaderMerit(NamedTuple):
    """How well a row would serve as the header. The fields are compared in order."""

    wanted_names: int
    is_full: bool
    # These decide only among rows with wanted names. Among other full rows, the first wins.
    has_no_number: bool = False
    filled_cells: int = 0


def find_header(
    source: str, head: Sequence[list[str]], wanted: Sequence[str], reading: Reading
) -> Header | None:
    """The likeliest header in `head`, the trimmed cells of the first lines. None if they are all empty."""
    rows = {line: cells for line, cells in enumerate(head, 1) if any(cells)}
    if not rows:
        return None
    width = max(map(len, rows.values()))
    if width > MOST_COLUMNS:
        raise LimitError(f"{source} has {width:,} columns; the limit is {MOST_COLUMNS:,}")

    sought = set() if reading.header is False else set(map(canonical, wanted))
    usually_filled = sorted(map(_filled_cells, rows.values()))[len(rows) // 2]
    merits = {line: _merit(cells, sought, usually_filled) for line, cells in rows.items()}
    line = max(merits, key=merits.__getitem__)
    names = rows[line]
    rows_as_wide = sum(len(cells) == len(names) for other, cells in rows.items() if other >= line)

    header = Header(line, names, merits[line].wanted_names, rows_as_wide)
    return _numbered_instead(header, head) if reading.header is False else header


def _filled_cells(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def _merit(cells: list[str], sought: set[str], usually_filled: int) -> _HeaderMerit:
    wanted_names = len(sought.intersection(map(canonical, cells)))
    filled = _filled_cells(cells)
    # A header may leave one name blank, but one cell alone above wider rows is a title.
    is_full = filled >= max(usually_filled - 1, min(usually_filled, 2))
    if not wanted_names:
        return _HeaderMerit(wanted_names, is_full)
    has_no_number = not any(map(_NUMBER.fullmatch, cells))
    return _HeaderMerit(wanted_names, is_full, has_no_number, filled)


def _numbered_instead(header: Header, head: Sequence[list[str]]) -> Header:
    """The stand-in for a header that the table lacks. The data begins at the first row with more than one cell."""
    full_lines = (line for line, cells in enumerate(head[: header.line], 1) if _filled_cells(cells) > 1)
    first_line = next(full_lines, header.line)
    names = [str(number) for number in range(1, len(header.names) + 1)]
    return header._replace(line=first_line - 1, names=names)


def check_header(source: str, header: Header, reading: Reading) -> None:
    """Refuse a header that looks like a row of data, unless the user has said whether there is one."""
    if reading.header is None and _looks_like_data(header):
        raise DataError(
            f"{source}: line {header.line} holds numbers where the column names should be; "
            f"use {option('header', value=False)} to name the columns 1, 2, …, "
            f"or {option('header', value=True)} if these are their names"
        )


def _looks_like_data(header: Header) -> bool:
    """Whether a header is mostly numbers. Those that name columns, as years do, rise or fall steadily."""
    numbers = [name for name in header.names if _NUMBER.fullmatch(name)]
    if len(numbers) <= _filled_cells(header.names) / 2:
        return False
    try:
        steps = [float(later) - float(earlier) for earlier, later in pairwise(numbers)]
    except ValueError:  # from `float`, for a decimal comma or a thousands separator
        return True
    is_steady = bool(steps) and (min(steps) > 0 or max(steps) < 0)
    return not (header.wanted_names and is_steady)
