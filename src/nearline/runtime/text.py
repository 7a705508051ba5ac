"""Users' text in messages and on terminals, where it must stay text."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

# Control characters, line separators, and the marks that reverse the direction of text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_LONGEST_QUOTE = 60
_LONGEST_LIST = 20
_IN_FULL_FROM = 100
_TOO_LONG_IN_FULL = 1e12


def printable(text: str) -> str:
    """`text` on one line, with nothing that a terminal would act on."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def quoted(text: object) -> str:
    """A user's text for a message: in quotes, on one line, and cut short if long."""
    text = str(text)
    if len(text) > _LONGEST_QUOTE:
        text = text[:_LONGEST_QUOTE] + "…"
    return printable(json.dumps(text, ensure_ascii=False))


def listed(texts: Iterable[object]) -> str:
    """Several of a user's texts for a message, each `quoted`. A long list is cut short."""
    texts = list(texts)
    more = f" and {len(texts) - _LONGEST_LIST} more" if len(texts) > _LONGEST_LIST else ""
    return ", ".join(map(quoted, texts[:_LONGEST_LIST])) + more


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1 row" and "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def figure(value: float, has_unit: bool = True) -> str:
    """A score or its error: to three decimals, or with a unit to about three digits."""
    if not math.isfinite(value):
        return "undefined"
    if abs(value) >= _TOO_LONG_IN_FULL or (has_unit and abs(value) < 0.1):
        return f"{value:.3g}"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:z.3f}"


def amount(value: float) -> str:
    """A quantity for a sentence: to three digits, or in full from 100."""
    return f"{value:,.0f}" if _IN_FULL_FROM <= abs(value) < _TOO_LONG_IN_FULL else f"{value:z.3g}"


def columns_of(table: Sequence[Sequence[str]], align: str = "<") -> list[str]:
    """Lines with the cells lined up: as `align` says for the first columns, and to the right for the others."""
    cells = [[printable(cell) for cell in row] for row in table]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def padded(cell: str, width: int, side: str) -> str:
        gap = " " * (width - _width(cell))
        return cell + gap if side == "<" else gap + cell

    return ["  ".join(map(padded, row, widths, align.ljust(len(row), ">"))).rstrip() for row in cells]


def _width(text: str) -> int:
    """How many cells of a terminal the text takes."""
    visible = (character for character in text if not unicodedata.combining(character))
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in visible)
