"""Finding the separator and the header of a text file, from its first rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice, pairwise
from typing import NamedTuple

from nearline.runtime.errors import NearlineError
from nearline.runtime.text import listed, quoted
from nearline.tables.reading.options import Reading
from nearline.tables.reading.table import fold

MOST_COLUMNS = 100_000
HEAD_ROWS = 200
_SEPARATORS = ",;\t|"
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "blank": " "}
_NUMBER = re.compile(r"[-+]?[\d.,]*\d[.,]?([eE][-+]?\d+)?")


class Layout(NamedTuple):
    """How a file is laid out. A blank for `separator` stands for any run of blanks."""

    separator: str
    header_line: int  # or, without a header, the line above the data
    names: list[str]
    evidence: tuple[int, bool, int]  # wanted names found, more than one column, rows of the header's width


def with_tabs(text: str) -> str:
    """Blank-separated text as tab-separated."""
    pieces = re.split(r'("[^"\r\n]*")', re.sub(r"(?<![^\r\n])[ \t]+|(?<![ \t])[ \t]+(?![^\r\n])", "", text))
    pieces[::2] = [re.sub(r"[ \t]+", "\t", piece) for piece in pieces[::2]]
    return "".join(pieces)


def first_records(text: str, separator: str) -> list[list[str]]:
    """The trimmed cells of the first rows."""
    text, separator = (with_tabs(text), "\t") if separator == " " else (text, separator)
    found, reader = [], csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):  # an endless cell: what came before it is enough to judge by
        for record in islice(reader, HEAD_ROWS):
            found.append([cell.strip() for cell in record])
    return found


def find_layout(name: str, head: str, wanted: Sequence[str], reading: Reading) -> Layout:
    sep = reading.sep
    if sep is not None:
        sep = _SEPARATOR_NAMES.get(sep, sep)
        if len(sep) != 1 or not sep.isascii() or sep in '"\r\n':
            raise NearlineError(f'--sep must be one character, "tab" or "space"; got {quoted(sep)}')
    names = {fold(name) for name in wanted if reading.header is not False}
    layouts = [
        layout for separator in sep or _SEPARATORS if (layout := _layout_with(name, separator, head, names))
    ]
    if not layouts:
        raise NearlineError(f"{name} is empty")
    best = max(layouts, key=lambda layout: layout.evidence)
    if sep is None and not best.evidence[0]:
        best = _or_blanks(best, _layout_with(name, " ", head, names))
    rivals = [layout.separator for layout in layouts if layout.evidence == best.evidence]
    if len(rivals) > 1 and len(best.names) > 1:
        raise NearlineError(f"{name}: the separator could be any of {listed(rivals)}; choose with --sep")
    if reading.header is False:
        return _without_header(head, best)
    if reading.header is None and _is_data(best):
        raise NearlineError(
            f"{name}: line {best.header_line} holds numbers where the column names should be; "
            "use --no-header to name the columns 1, 2, …, or --header if these are their names"
        )
    if not best.evidence[0] and len(best.names) == 1 and sep is None and names:
        raise NearlineError(
            f"{name} reads as the single column {quoted(best.names[0])}; name its separator with --sep"
        )
    return best


def _or_blanks(best: Layout, blanks: Layout | None) -> Layout:
    """Blanks also occur inside cells, so they separate only where nothing else does."""
    if blanks and (len(best.names) == 1 or blanks.evidence[0]) and blanks.evidence[:2] >= best.evidence[:2]:
        return blanks if len(blanks.names) > 1 and 2 * blanks.evidence[2] > best.evidence[2] else best
    return best


def _is_data(layout: Layout) -> bool:
    """Whether a header is mostly numbers. Those that name columns, as years do, rise or fall steadily."""
    numbers = [name for name in layout.names if _NUMBER.fullmatch(name)]
    if 2 * len(numbers) <= sum(map(bool, layout.names)):
        return False
    try:
        steps = [float(b) - float(a) for a, b in pairwise(numbers)]
    except ValueError:
        return True
    return not (layout.evidence[0] and steps and (min(steps) > 0 or max(steps) < 0))


def _without_header(head: str, layout: Layout) -> Layout:
    """The data begins at the first row with more than a title's one cell."""
    rows = first_records(head, layout.separator)
    first = next(
        (i for i, row in enumerate(rows[: layout.header_line]) if sum(map(bool, row)) > 1),
        layout.header_line - 1,
    )
    return layout._replace(header_line=first, names=[str(j) for j in range(1, len(layout.names) + 1)])


def _layout_with(name: str, separator: str, head: str, wanted: set[str]) -> Layout | None:
    """The header is the row with the most wanted names, or else the first that is about as full as the data."""
    rows = [(line, cells) for line, cells in enumerate(first_records(head, separator), 1) if any(cells)]
    if not rows:
        return None
    if (width := max(len(cells) for _, cells in rows)) > MOST_COLUMNS:
        raise NearlineError(f"{name} has {width:,} columns; the limit is {MOST_COLUMNS:,}")
    filled = [sum(map(bool, cells)) for _, cells in rows]
    usual = sorted(filled)[len(filled) // 2]

    def merit(i: int) -> tuple[int, bool, bool, int]:
        found = len(wanted.intersection(map(fold, rows[i][1])))
        is_full = filled[i] >= max(min(usual, 2), usual - 1)
        if not found:
            return 0, is_full, False, 0
        return found, is_full, not any(map(_NUMBER.fullmatch, rows[i][1])), filled[i]

    header = max(range(len(rows)), key=merit)
    line, names = rows[header]
    widths = Counter(len(cells) for _, cells in rows[header:])
    return Layout(separator, line, names, (merit(header)[0], len(names) > 1, widths[len(names)]))
