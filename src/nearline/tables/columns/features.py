"""Which columns a model uses, and as what.

A column is read as numbers, dates or times if most of its filled cells are, and otherwise as categories. Unless the
user has named the features, those that can teach a model nothing are then left out: empty and constant columns, IDs,
row numbers and free text.
"""

import re
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError, option
from nearline.runtime.text import counted, quoted
from nearline.tables.columns.cells import FEW_CATEGORIES, ColumnReader
from nearline.tables.columns.dates import TemporalKind, read_temporal, temporal_kind
from nearline.tables.columns.spellings.reader import MAJORITY
from nearline.tables.columns.zones import take_numbers
from nearline.tables.reading.table import canonical

ColumnKind: TypeAlias = Literal["number", "text"] | TemporalKind

_ID_NAME = re.compile(r"(.*[ _.-])?(id|index|idx|uuid|key)|no\.?|#|row|column 1|unnamed: 0|__index_level_0__")
_CLOCK_NAME = re.compile(r"(.*[ _.-])?(t|time|day|week|month|year|hour|step|period|epoch)")
_BEFORE_CAMEL_CASE_ID = re.compile("(?<=[a-z])(?=I[dD]$)")  # as in PassengerId
_ZERO_FRACTION = re.compile(r"^(-?\d+)[.,]0$")
_WRITTEN_FOR_MISSING = ("NA", "N/A", "NaN", "NULL", "null", "#N/A", "<NA>", "\\N", "?")
# A mostly empty column holds remarks if its values have more words than this on average, and are more than a few.
_MOST_WORDS_IN_CATEGORY = 3
_FEW_REMARKS = 5


class Text(NamedTuple):
    """A column of categories. Row i holds `categories[codes[i]]`, and "" is missing."""

    codes: Array
    categories: list[str]

    def is_filled(self) -> Array:
        """A mask of the rows that are not missing."""
        return np.array([bool(category) for category in self.categories], bool)[self.codes]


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
        return cls(np.where(column.is_filled(), column.codes, np.nan), kind)


def take(column: Column, positions: Array | slice) -> Column:
    """Some rows of a column."""
    if isinstance(column, Text):
        return Text(column.codes[positions], column.categories)
    return take_numbers(column, positions)


def read_text(cells: ColumnReader, name: str) -> Text:
    """A column as categories, whatever their case and spacing. A word such as "-" or "None" is one like any other."""
    encoded = cells.strings(name).dictionary_encode()
    texts = encoded.dictionary.to_pylist()
    words = _words_for_missing(cells, name, texts)
    cells.settle(name, missing=words)
    blank = set(map(as_category, cells.na_of(name)))
    categories_of_texts = ("" if text in words else as_category(text) for text in texts)
    category_of_text = ["" if category in blank else category for category in categories_of_texts]
    categories = sorted(set(category_of_text))
    codes = {category: code for code, category in enumerate(categories)}
    code_of_text = np.array([codes[category] for category in category_of_text], np.intp)
    return Text(code_of_text[encoded.indices.to_numpy()], categories)


def as_category(text: str) -> str:
    """The category that a cell's text stands for."""
    return "" if text == "nan" else without_zero_fraction(canonical(text))  # "nan" is how Arrow writes a NaN


def _words_for_missing(cells: ColumnReader, name: str, texts: list[str]) -> tuple[str, ...]:
    """The word with which a program has filled a column's empty cells, as a column of numbers shows, if there is one.

    Missing is a category too, so that only gives it its right name.
    """
    if cells.trained is not None:
        return cells.trained_format(name).missing
    found = [text for text in texts if text in _WRITTEN_FOR_MISSING]
    is_sole = len(found) == 1 and "" not in texts
    return (found[0],) if is_sole and cells.others.column_that_lacks(found[0], other_than="") else ()


def without_zero_fraction(text: str) -> str:
    """A text with 3.0 as 3, since that is how a program writes whole numbers that it has held as floats."""
    return _ZERO_FRACTION.sub(r"\1", text)


def read_column(cells: ColumnReader, name: str, kind: str, remedy: str = "") -> Column:
    """A column, read as this `ColumnKind`. `remedy` is added to the error for a bad cell."""
    if kind == "number":
        return cells.numbers(name, remedy)
    if kind == "text":
        return read_text(cells, name)
    return read_temporal(cells, name, "date" if kind == "date" else "time", remedy)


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
        column = read_column(
            cells, name, kind, f", or read the column as text with {option('categorical', [name])}"
        )
        if isinstance(column, Text) and not is_declared:
            _note_numbers_among_text(cells, name)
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

    for name, column in list(choice.columns.items()):
        is_a_clock = name == time or (
            name != next(iter(cells.table.columns)) and _CLOCK_NAME.fullmatch(canonical(name))
        )
        if not (insist or is_a_clock) and len(choice.columns) > 1 and _is_row_number(cells, column):
            choice.left_out[name] = "a row number"
            choice.unused[name] = Bystander.of(choice.columns.pop(name), choice.kinds.pop(name))
    return choice


def kind_of(cells: ColumnReader, name: str) -> ColumnKind:
    """What a column's type says that it is, or else what most of its filled cells are."""
    if name in cells.table.categorical:
        return "text"
    if cells.holds_numbers(name):
        return "number"
    return temporal_kind(cells, name) or "text"


def _note_numbers_among_text(cells: ColumnReader, name: str) -> None:
    """Say why a column is text, if most of its cells are numbers."""
    if name in cells.table.categorical or cells.number_share(name) <= MAJORITY:
        return
    odd = np.flatnonzero(cells.odd_cells(name))
    if 0 < len(odd) < MAJORITY * len(cells.table):
        example = cells.strings(name)[odd[0]].as_py()
        cells.notes.append(
            f"column {quoted(name)} is read as text: it has {counted(len(odd), 'cell')} such as {quoted(example)} "
            "among its numbers"
        )


def _reason_to_leave_out(cells: ColumnReader, name: str, column: Column, *, is_declared: bool) -> str | None:
    if isinstance(column, Text):
        filled = int(column.is_filled().sum())
        # Its type vouches for a column, unless no value repeats.
        is_vouched_for = is_declared or (name in cells.table.categorical and len(column.categories) < filled)
        if not is_vouched_for and (reason := _reason_against_categories(column, filled)):
            return reason
        if not filled or (len(column.categories) == 1 and cells.missing(name).all()):
            return "empty"
        return "constant" if len(column.categories) == 1 else None
    least = np.fmin.reduce(column)
    if np.isnan(least):
        return "empty"
    if least == np.fmax.reduce(column):
        return "constant"
    return "an ID" if is_named_as_id(name) and _is_id(name, column[~np.isnan(column)]) else None


def _reason_against_categories(column: Text, filled: int) -> str | None:
    """Why a text column with so many filled cells holds no categories, or None if it does."""
    rows = len(column.codes)
    distinct = len(column.categories) if filled == rows else len(column.categories) - 1
    if distinct > FEW_CATEGORIES and distinct > filled / 2:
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


def _is_row_number(cells: ColumnReader, column: Column) -> bool:
    """Whether a column counts the rows, from 1 or from 0."""
    rows = cells.table.rows
    if isinstance(column, Text) or rows[0] - column[0] not in (0, 1):
        return False
    return bool((rows - column == rows[0] - column[0]).all())
