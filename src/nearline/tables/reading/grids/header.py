"""Finding the header among the first rows of a text file or a sheet.

Titles and remarks may stand above it. The header is the row that has the most of the column names that the caller
wants. If no row has any, it is the first row that is about as full as most rows are, since a title fills few cells.
A header that is mostly numbers is more likely a row of data, and then the user is asked. Below it may stand further
rows that describe the columns, such as a survey's questions, or units.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from nearline.runtime.errors import DataError, LimitError, option
from nearline.runtime.text import counted
from nearline.tables.reading.options import Reading
from nearline.tables.reading.table import MISSING, bare_name

MOST_COLUMNS = 100_000
HEAD_ROWS = 200  # the first rows, among which the header is sought
_NUMBER = re.compile(r"[-+]?[\d.,]*\d[.,]?([eE][-+]?\d+)?")
_CODE = re.compile(r"[^\W\d]+[-.]?\d\w*")  # such as gene17
_QUESTION_OR_CODE = re.compile(r"\?|\S+\s+\S+\s+\S|[^\W\d]\d|[{_]")

# Up to so many further header rows are known by differing from at least so many rows below, in so many columns. In
# those, at most this share of the rows have a value that no other has.
_MOST_FURTHER_ROWS = 3
_FEWEST_BODY_ROWS = 6
_FEWEST_TELLING_COLUMNS = 2
_RARE_SHARE = 0.02


class Header(NamedTuple):
    """The row that names the columns, and the evidence for it. Without such a row, the names are 1, 2, …."""

    line: int  # the data begins below this line
    names: list[str]  # "" for a blank cell
    wanted_names: int  # how many of the names that the caller wants it has
    rows_as_wide: int  # how many of the first rows, from this one down, have as many cells
    notes: tuple[str, ...] = ()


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

    rows = {line: _uncommented(cells, rows.get(line + 1)) for line, cells in rows.items()}
    sought = set() if reading.header is False else set(map(bare_name, wanted))
    usually_filled = sorted(map(_filled_cells, rows.values()))[len(rows) // 2]
    merits = {line: _merit(cells, sought, usually_filled) for line, cells in rows.items()}
    line = max(merits, key=merits.__getitem__)
    names = rows[line]
    rows_as_wide = sum(len(cells) == len(names) for other, cells in rows.items() if other >= line)

    header = Header(line, names, merits[line].wanted_names, rows_as_wide)
    return _numbered_instead(header, head) if reading.header is False else header


def _uncommented(cells: list[str], below: list[str] | None) -> list[str]:
    """A row's cells. If it is a comment, as NumPy writes a header, with a word for each cell below, they are those."""
    if not cells[0].startswith("#") or len(cells) == len(below or ()):
        return cells
    words = re.split(r"[\s,;]+", " ".join(cells).lstrip("# "))
    return words if len(words) == len(below or ()) > 1 else cells


def with_row_names(header: Header, head: Sequence[list[str]], *, are_quoted: bool) -> Header:
    """The header with a blank name in front, if each row begins with a name of its own, as R writes them.

    Those must count upwards, be codes, or be in quotes, since a stray separator in every row looks much the same.
    """
    rows = [cells for cells in head[header.line : -1] if any(cells)]  # the last may be cut short
    if (
        not rows
        or {len(cells) for cells in rows} != {len(header.names) + 1}
        or not any(cells[-1] for cells in rows)
    ):
        return header
    firsts = [cells[0] for cells in rows]
    do_count = all(map(str.isdecimal, firsts)) and all(int(a) < int(b) for a, b in pairwise(firsts))
    if len(set(firsts)) < len(firsts) or not (are_quoted or do_count or all(map(_CODE.fullmatch, firsts))):
        return header
    note = "the header is one name short, so the first cell of each row is taken for the row's name"
    return header._replace(names=["", *header.names], rows_as_wide=len(rows) + 1, notes=(note,))


def with_further_rows(header: Header, head: Sequence[list[str]], reading: Reading) -> Header:
    """The header with any rows below it that describe the columns. Such a row is like no other in any of its cells."""
    width = len(header.names)
    rows = head[header.line :]
    body = [cells for cells in rows[_MOST_FURTHER_ROWS:] if len(cells) == width and any(cells)]
    if reading.header is False or len(body) < _FEWEST_BODY_ROWS:
        return header
    count = len(
        list(
            takewhile(
                lambda cells: len(cells) == width and _describes(cells, body), rows[:_MOST_FURTHER_ROWS]
            )
        )
    )
    if not count:
        return header
    note = f"skipped {counted(count, 'further header row')}, first on line {header.line + 1}"
    return header._replace(line=header.line + count, notes=(*header.notes, note))


def _describes(row: list[str], body: list[list[str]]) -> bool:
    """Whether a row has no value of any column, and words of its own where others have numbers or repeat."""
    telling = 0
    has_form = any(map(_QUESTION_OR_CODE.search, row))  # of a header, which a row of rare categories lacks
    for column, cell in enumerate(row):
        counts = Counter(cells[column] for cells in body if cells[column])
        if cell in counts or _NUMBER.fullmatch(cell):
            return False
        if not cell or not counts:
            continue
        if all(map(_NUMBER.fullmatch, counts)):
            if re.search(r"(?<![^\W\d_])\d", cell) or cell.lower() in MISSING:
                return False
            telling += 1
            has_form = True
        else:
            telling += list(counts.values()).count(1) <= _RARE_SHARE * counts.total()
    return has_form and telling >= _FEWEST_TELLING_COLUMNS


def _filled_cells(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def _merit(cells: list[str], sought: set[str], usually_filled: int) -> _HeaderMerit:
    wanted_names = len(sought.intersection(map(bare_name, cells)))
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
