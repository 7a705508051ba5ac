"""Which columns a model uses, and as what.

A column is read as numbers, dates or times if most of its filled cells are, and otherwise as categories. Unless the
user has named the features, those that can teach a model nothing are then left out: empty and constant columns, IDs,
row numbers and free text.
"""

import re
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pyarrow.compute as pc

from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError, option
from nearline.runtime.text import quoted
from nearline.tables.columns.cells import ColumnReader
from nearline.tables.columns.dates import TemporalKind, read_temporal, temporal_kind
from nearline.tables.columns.zones import take_numbers
from nearline.tables.reading.table import canonical

ColumnKind: TypeAlias = Literal["number", "text"] | TemporalKind

_ID_NAME = re.compile(r"(.*[ _.-])?(id|index|idx|uuid|key)|no\.?|#|row|column 1|unnamed: 0|__index_level_0__")
_BEFORE_CAMEL_CASE_ID = re.compile("(?<=[a-z])(?=I[dD]$)")  # as in PassengerId
_ZERO_FRACTION = re.compile(r"^(-?\d+)[.,]0$")
# Up to this many different values, text is taken for categories however few rows there are.
_FEW_CATEGORIES = 12
# A mostly empty column holds remarks if its values have more words than this on average, and are more than a few.
_MOST_WORDS_IN_CATEGORY = 3
_FEW_REMARKS = 5


class Text(NamedTuple):
    """A column of categories. Row i holds `categories[codes[i]]`, and "" is missing."""

    codes: Array
    categories: list[str]


Column: TypeAlias = Array | Text  # an array holds numbers, with NaN for missing


class FeatureChoice(NamedTuple):
    """The columns that are chosen as features, the kind of each, and the reason for each that is left out."""

    columns: dict[str, Column]
    kinds: dict[str, str]
    left_out: dict[str, str]
    unused: dict[str, "Bystander"]  # those of the others that vary


class Bystander(NamedTuple):
    """A column that the model does not use. Its values are numbers, or for text its codes, with NaN for missing."""

    values: Array
    kind: str

    @classmethod
    def of(cls, column: Column, kind: str) -> "Bystander":
        if not isinstance(column, Text):
            return cls(np.asarray(column), kind)
        is_missing = np.array([not category for category in column.categories], bool)[column.codes]
        return cls(np.where(is_missing, np.nan, column.codes), kind)


def take(column: Column, positions: Array | slice) -> Column:
    """Some rows of a column."""
    if isinstance(column, Text):
        return Text(column.codes[positions], column.categories)
    return take_numbers(column, positions)


def read_text(cells: ColumnReader, name: str) -> Text:
    """A column as categories, whatever their case and spacing."""
    encoded = pc.if_else(cells.missing(name), "", cells.strings(name)).dictionary_encode()
    category_of_text = [without_zero_fraction(canonical(text)) for text in encoded.dictionary.to_pylist()]
    categories = sorted(set(category_of_text))
    codes = {category: code for code, category in enumerate(categories)}
    code_of_text = np.array([codes[category] for category in category_of_text], np.intp)
    return Text(code_of_text[encoded.indices.to_numpy()], categories)


def without_zero_fraction(text: str) -> str:
    """A text with 3.0 as 3, since that is how a program writes whole numbers that it has held as floats."""
    return _ZERO_FRACTION.sub(r"\1", text)


def read_column(cells: ColumnReader, name: str, kind: str, remedy: str = "") -> Column:
    """A column, read as this `ColumnKind`. `remedy` is added to the error for a cell that is not a number."""
    if kind == "number":
        return cells.numbers(name, remedy)
    if kind == "text":
        return read_text(cells, name)
    return read_temporal(cells, name, "date" if kind == "date" else "time")


def choose_features(
    cells: ColumnReader,
    names: Sequence[str],
    categorical: Collection[str],
    time: str | None,
    *,
    insist: bool,
    is_sample: bool,
) -> FeatureChoice:
    """Read the columns `names`, and keep those worth using, or all if we `insist`.

    The user has declared the columns `categorical` to be text, and a `time` to be no ID or row number. A column
    that is constant in a sample may not be so in the whole table, and is kept for now.
    """
    choice = FeatureChoice(columns={}, kinds={}, left_out={}, unused={})
    for name in names:
        is_declared = name in categorical
        kind = "text" if is_declared else kind_of(cells, name)
        column = read_column(cells, name, kind, f", or the column as text with {option('categorical')}")
        if isinstance(column, Text) and not is_declared:
            if len(column.categories) > _FEW_CATEGORIES:
                cells.refuse_units(name, f"{option('categorical')} or {option('drop')}")
            if insist and is_sample and column.categories == [""]:
                raise DataError(
                    f"{cells.table.source}: column {quoted(name)} is empty in the sample, so its kind is unknown; "
                    f"leave it out, raise {option('memory')}, or read it as text with {option('categorical')}"
                )
        reason = None if insist else _reason_to_leave_out(cells, name, column, is_declared=is_declared)
        if reason is None or (is_sample and reason == "constant") or (name == time and reason == "an ID"):
            choice.columns[name] = column
            choice.kinds[name] = kind
        else:
            choice.left_out[name] = f"{reason} in the sample" if is_sample else reason
            if reason not in ("empty", "constant"):
                choice.unused[name] = Bystander.of(column, kind)

    first = next(iter(cells.table.columns))
    if (
        not insist
        and first != time
        and len(choice.columns) > 1
        and _is_row_number(cells, choice.columns.get(first))
    ):
        choice.left_out[first] = "a row number"
        choice.unused[first] = Bystander.of(choice.columns.pop(first), choice.kinds.pop(first))
    return choice


def kind_of(cells: ColumnReader, name: str) -> ColumnKind:
    """What most of a column's filled cells are."""
    if cells.holds_numbers(name):
        return "number"
    return temporal_kind(cells, name) or "text"


def _reason_to_leave_out(cells: ColumnReader, name: str, column: Column, *, is_declared: bool) -> str | None:
    if isinstance(column, Text):
        filled = int((~cells.missing(name)).sum())
        if not is_declared and (reason := _reason_against_categories(column, filled)):
            return reason
        if not filled:
            return "empty"
        return "constant" if len(column.categories) == 1 else None
    values = column[~np.isnan(column)]
    if not len(values):
        return "empty"
    if values.min() == values.max():
        return "constant"
    return "an ID" if _is_id(name, values) else None


def _reason_against_categories(column: Text, filled: int) -> str | None:
    """Why a text column with so many filled cells holds no categories, or None if it does."""
    rows = len(column.codes)
    distinct = len(column.categories) if filled == rows else len(column.categories) - 1
    if distinct > _FEW_CATEGORIES and distinct > filled / 2:
        return "an ID or free text"
    mean_words = sum(len(category.split()) for category in column.categories) / len(column.categories)
    if filled < rows / 2 and mean_words > _MOST_WORDS_IN_CATEGORY and distinct > _FEW_REMARKS:
        return "free text"
    return None


def is_identifier(cells: ColumnReader, name: str) -> bool:
    """Whether a number column is named as an ID, and holds whole numbers that all differ."""
    return _is_id(name, cells.numbers(name))


def is_named_as_id(name: str) -> bool:
    """Whether a column has a name such as "id", "PassengerId" or "row"."""
    return bool(_ID_NAME.fullmatch(canonical(_BEFORE_CAMEL_CASE_ID.sub(" ", name))))


def _is_id(name: str, values: Array) -> bool:
    if not is_named_as_id(name):
        return False
    return bool((values == np.round(values)).all()) and len(np.unique(values)) == len(values)


def _is_row_number(cells: ColumnReader, column: Column | None) -> bool:
    """Whether a column counts the rows, from 1 or from 0."""
    rows = cells.table.rows
    return isinstance(column, np.ndarray) and bool((column == rows).all() or (column == rows - 1).all())
