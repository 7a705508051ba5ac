"""Which columns a model uses, and as what."""

import re
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow.compute as pc

from nearline.runtime.arrays import Array
from nearline.tables.cells import Cells
from nearline.tables.table import fold

_ID_NAME = re.compile(r"(.*[ _.-])?(id|index|idx|uuid|key)|no\.?|#|row|column 1|unnamed: 0|__index_level_0__")
# Up to this many different values, text is taken for categories however few rows there are.
_FEW_CATEGORIES = 12


class Text(NamedTuple):
    """A column of categories. Row i holds `categories[codes[i]]`, and "" is missing."""

    codes: Array
    categories: list[str]


Column: TypeAlias = Array | Text  # an array holds numbers, with NaN for missing


def take(column: Column, positions: Array) -> Column:
    """Some rows of a column."""
    return Text(column.codes[positions], column.categories) if isinstance(column, Text) else column[positions]


def read_text(cells: Cells, name: str) -> Text:
    """A column as categories, whatever their case and spacing."""
    encoded = pc.if_else(cells.missing(name), "", cells.strings(name)).dictionary_encode()
    folded = [fold(text) for text in encoded.dictionary.to_pylist()]
    places = {category: place for place, category in enumerate(sorted(set(folded)))}
    return Text(
        np.array([places[text] for text in folded], np.intp)[encoded.indices.to_numpy()], list(places)
    )


def choose_features(
    cells: Cells, names: Sequence[str], categorical: Sequence[str], insist: bool
) -> tuple[dict[str, Column], dict[str, str]]:
    """Read the columns `names`. Return those worth using, or all if we `insist`, and why the others are not."""
    used, left_out = {}, {}
    for name in names:
        is_number = name not in categorical and cells.number_share(name) > 0.5
        column = (
            cells.numbers(name, ", or the column as text with --categorical")
            if is_number
            else read_text(cells, name)
        )
        if isinstance(column, Text) and name not in categorical and len(column.categories) > _FEW_CATEGORIES:
            cells.refuse_units(name, "--categorical or --drop")
        reason = None if insist else _reason_to_leave_out(cells, name, column, name in categorical)
        if reason:
            left_out[name] = reason
        else:
            used[name] = column
    counter = next(iter(cells.table.columns))
    if not insist and len(used) > 1 and _counts_rows(cells, used.get(counter)):
        left_out[counter] = "a row number"
        del used[counter]
    return used, left_out


def _reason_to_leave_out(cells: Cells, name: str, column: Column, is_declared: bool) -> str | None:
    if isinstance(column, Text):
        filled = int((~cells.missing(name)).sum())
        distinct = len(column.categories) - (filled < len(column.codes))
        if distinct > max(_FEW_CATEGORIES, filled / 2) and not is_declared:
            return "an ID or free text"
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


def is_identifier(cells: Cells, name: str) -> bool:
    """Whether a number column is named as an ID, and holds whole numbers that all differ."""
    return _is_id(name, cells.numbers(name))


def _counts_rows(cells: Cells, column: Column | None) -> bool:
    rows = cells.table.rows
    return isinstance(column, np.ndarray) and bool((column == rows).all() or (column == rows - 1).all())
