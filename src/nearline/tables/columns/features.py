"""Which columns a model uses, and as what."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow.compute as pc

from nearline.runtime.arrays import Array
from nearline.runtime.errors import NearlineError
from nearline.runtime.text import quoted
from nearline.tables.columns.cells import ColumnReader
from nearline.tables.columns.dates import read_temporal, temporal_kind
from nearline.tables.reading.table import fold

_ID_NAME = re.compile(r"(.*[ _.-])?(id|index|idx|uuid|key)|no\.?|#|row|column 1|unnamed: 0|__index_level_0__")
# Up to this many different values, text is taken for categories however few rows there are.
_FEW_CATEGORIES = 12


class Text(NamedTuple):
    """A column of categories. Row i holds `categories[codes[i]]`, and "" is missing."""

    codes: Array
    categories: list[str]


Column: TypeAlias = Array | Text  # an array holds numbers, with NaN for missing


def take(column: Column, positions: Array | slice) -> Column:
    """Some rows of a column."""
    return Text(column.codes[positions], column.categories) if isinstance(column, Text) else column[positions]


def read_text(cells: ColumnReader, name: str) -> Text:
    """A column as categories, whatever their case and spacing."""
    encoded = pc.if_else(cells.missing(name), "", cells.strings(name)).dictionary_encode()
    folded = [without_zero_fraction(fold(text)) for text in encoded.dictionary.to_pylist()]
    places = {category: place for place, category in enumerate(sorted(set(folded)))}
    return Text(
        np.array([places[text] for text in folded], np.intp)[encoded.indices.to_numpy()], list(places)
    )


def without_zero_fraction(text: str) -> str:
    """A program that has held whole numbers as floats writes 3 as 3.0."""
    return re.sub(r"^(-?\d+)[.,]0$", r"\1", text)


def read_column(cells: ColumnReader, name: str, kind: str, remedy: str = "") -> Column:
    """As "number", "date", "time" or "text"."""
    if kind == "number":
        return cells.numbers(name, remedy)
    return read_text(cells, name) if kind == "text" else read_temporal(cells, name, kind)


class Choice(NamedTuple):
    columns: dict[str, Column]
    kinds: dict[str, str]
    left_out: dict[str, str]  # with the reason


def choose_features(
    cells: ColumnReader, names: Sequence[str], categorical: Collection[str], insist: bool, is_sample: bool
) -> Choice:
    """Read the columns `names`, and keep those worth using, or all if we `insist`.

    A column that is constant in a sample may not be so in the whole table, and is kept for now.
    """
    used, kinds, left_out = {}, {}, {}
    for name in names:
        is_declared = name in categorical
        kinds[name] = (
            "text"
            if is_declared
            else "number"
            if cells.number_share(name) > 0.5
            else temporal_kind(cells, name) or "text"
        )
        column = read_column(cells, name, kinds[name], ", or the column as text with --categorical")
        if isinstance(column, Text) and not is_declared and len(column.categories) > _FEW_CATEGORIES:
            cells.refuse_units(name, "--categorical or --drop")
        reason = None if insist else _reason_to_leave_out(cells, name, column, is_declared)
        if (
            insist
            and is_sample
            and isinstance(column, Text)
            and not is_declared
            and column.categories == [""]
        ):
            raise NearlineError(
                f"{cells.table.source}: column {quoted(name)} is empty in the sample, so its kind is unknown; "
                "leave it out, raise --memory, or read it as text with --categorical"
            )
        if reason and not (is_sample and reason == "constant"):
            left_out[name] = reason + " in the sample" * is_sample
        else:
            used[name] = column
    counter = next(iter(cells.table.columns))
    if not insist and len(used) > 1 and _counts_rows(cells, used.get(counter)):
        left_out[counter] = "a row number"
        del used[counter]
    return Choice(used, {name: kinds[name] for name in used}, left_out)


def _reason_to_leave_out(cells: ColumnReader, name: str, column: Column, is_declared: bool) -> str | None:
    if isinstance(column, Text):
        filled = int((~cells.missing(name)).sum())
        distinct = len(column.categories) - (filled < len(column.codes))
        if distinct > max(_FEW_CATEGORIES, filled / 2) and not is_declared:
            return "an ID or free text"
        words = sum(len(category.split()) for category in column.categories) / len(column.categories)
        if words > 3 and 2 * filled < len(column.codes) and distinct > 5 and not is_declared:
            return "free text"  # remarks on a few rows
        return "empty" if not filled else "constant" if len(column.categories) == 1 else None
    values = column[~np.isnan(column)]
    if not len(values):
        return "empty"
    if values.min() == values.max():
        return "constant"
    return "an ID" if _is_id(name, values) else None


def _is_id(name: str, values: Array) -> bool:
    is_named_id = _ID_NAME.fullmatch(fold(re.sub("(?<=[a-z])(?=I[dD]$)", " ", name)))
    return bool(is_named_id and (values == np.round(values)).all() and len(np.unique(values)) == len(values))


def is_identifier(cells: ColumnReader, name: str) -> bool:
    """Whether a number column is named as an ID, and holds whole numbers that all differ."""
    return _is_id(name, cells.numbers(name))


def _counts_rows(cells: ColumnReader, column: Column | None) -> bool:
    rows = cells.table.rows
    return isinstance(column, np.ndarray) and bool((column == rows).all() or (column == rows - 1).all())
