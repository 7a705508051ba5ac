"""Reading the column to be predicted, and telling classification from regression.

Text and a few different whole numbers are labels, and any other numbers are a quantity. Unlike the categories of a
feature, labels are kept as they were typed, since they are given back as predictions.
"""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearline.runtime.arrays import Array
from nearline.runtime.errors import LimitError, option
from nearline.runtime.text import counted, listed, quoted
from nearline.tables.columns.cells import ColumnReader
from nearline.tables.columns.features import without_zero_fraction
from nearline.tables.columns.spellings.numerals import matches
from nearline.tables.columns.spellings.reader import MAJORITY
from nearline.tables.reading.table import MISSING

MOST_CLASSES = 2000
# Whole numbers with more different values than this are a quantity, not labels.
_MOST_NUMBERED_CLASSES = 20
# Labels repeat. Where more than this share of the cells differ, a little text among numbers is a slip.
_MOST_DISTINCT_SHARE = 0.9


class Target(NamedTuple):
    """The column to be predicted, in the rows that have a value there."""

    task: str
    positions: Array  # of those rows
    values: Array  # numbers, or positions in `classes`
    classes: Array | None  # None for regression
    notes: list[str]


def read_target(
    cells: ColumnReader, name: str, task: str | None, known: Sequence[str] | None = None
) -> Target:
    """Read the column `name` for this task, or for the one that it suggests. A fitted model has `known` labels."""
    task = task or infer_task(cells, name)
    if task != "regression":
        return _read_labels(cells, name, known or ())
    numbers = cells.numbers(name, "" if cells.trained else _as_labels())
    positions = np.flatnonzero(~np.isnan(numbers))
    return Target(task, positions, numbers[positions], classes=None, notes=[])


def infer_task(cells: ColumnReader, name: str) -> Literal["classification", "regression"]:
    """The task that a target's type or values suggest."""
    if name in cells.table.categorical:
        return "classification"
    if pa.types.is_duration(cells.table.columns[name].type):
        return "regression"
    if cells.number_share(name) == 1 and not cells.odd_cells(name).any():
        numbers = cells.numbers(name, _as_labels())
        numbers = numbers[~np.isnan(numbers)]
        if (np.floor(numbers) < numbers).any():
            return "regression"
        distinct = len(np.unique(numbers))
        is_quantity = distinct > _MOST_NUMBERED_CLASSES or distinct > max(2, len(numbers) / 2)
        return "regression" if is_quantity else "classification"
    # In a quantity, the cells that are no numbers are bad, and reading will name them.
    filled = cells.strings(name).filter(~cells.missing(name))
    distinct = len(pc.unique(filled))
    has_many_values = distinct > _MOST_NUMBERED_CLASSES
    seldom_repeats = distinct > _MOST_DISTINCT_SHARE * len(filled)
    if cells.number_share(name) > MAJORITY:
        is_quantity = has_many_values or seldom_repeats
    else:
        is_like_an_amount = matches(filled, r"\d") & ~matches(filled, r"^\pL[\w -]*$")  # and not like a code
        is_quantity = has_many_values and seldom_repeats and is_like_an_amount.mean() > MAJORITY
    return "regression" if is_quantity else "classification"


def _as_labels() -> str:
    return f", or read the column as labels with {option('task', 'classification')}"


def loose_label(label: object) -> str:
    """A label as text, in a form that is the same for 1 and 1.0, and for True and TRUE."""
    text = str(label)
    return without_zero_fraction(text.lower() if text.lower() in ("true", "false") else text)


def check_class_count(source: str, name: str, count: int) -> None:
    """Refuse a target with more classes than the limit."""
    if count > MOST_CLASSES:
        raise LimitError(
            f"{source}: the target {quoted(name)} has {count:,} different labels, and the limit is "
            f"{MOST_CLASSES:,}; choose another column, or {option('task', 'regression')}"
        )


def _read_labels(cells: ColumnReader, name: str, known: Sequence[str]) -> Target:
    column = cells.table.columns[name]
    notes: list[str] = []
    is_text = not (cells.has_number_type(name) or pa.types.is_boolean(column.type))
    if is_text:
        column = cells.strings(name)
        spellings, notes = _spellings_of_missing(cells, name, known)
        missing = cells.spelt_as(name, spellings)
    else:
        missing = cells.missing(name)
    positions = np.flatnonzero(~missing)
    labels = column.take(positions)
    if is_text:
        labels = _in_one_unicode_form(labels, known)
    if is_text and not known and (merged := _whole_numbers_merged(labels)) is not None:
        labels = merged
        notes.append("labels such as 1 and 1.0 are read as one class")

    classes = pc.unique(labels).sort()
    check_class_count(cells.table.source, name, len(classes))
    if is_text:
        if alike := _differing_only_in_case(classes.to_pylist()):
            notes.append(f"the labels {listed(alike)} differ only in case, and are kept apart")
        classes = _in_numeric_order(classes)
    codes = pc.index_in(labels, classes).to_numpy().astype(np.intp)
    if pa.types.is_decimal(classes.type):
        classes = classes.cast(pa.string())
    return Target("classification", positions, codes, classes.to_numpy(zero_copy_only=False), notes)


def _in_one_unicode_form(labels: pa.Array, known: Sequence[str]) -> pa.Array:
    """The labels with one spelling for those that Unicode takes for the same: a known one, or else the composed one."""
    if pc.all(pc.string_is_ascii(labels)).as_py() is not False:
        return labels
    encoded = labels.dictionary_encode()
    texts = encoded.dictionary.to_pylist()
    compose = partial(unicodedata.normalize, "NFC")
    is_known = set(known)
    spellings = {
        compose(text): text for text in (*sorted(texts, key=lambda text: text == compose(text)), *known)
    }
    return pa.array([text if text in is_known else spellings[compose(text)] for text in texts]).take(
        encoded.indices
    )


def _whole_numbers_merged(labels: pa.Array) -> pa.Array | None:
    """The labels with 1.0 as 1, if all are whole numbers and some are written both ways. Otherwise None."""
    encoded = labels.dictionary_encode()
    plain = [without_zero_fraction(text) for text in encoded.dictionary.to_pylist()]
    if len(set(plain)) == len(plain) or not all(text.removeprefix("-").isdecimal() for text in plain):
        return None
    return pa.array(plain).take(encoded.indices)


def _differing_only_in_case(texts: list[str]) -> list[str]:
    counts = Counter(text.casefold() for text in texts)
    return [text for text in texts if counts[text.casefold()] > 1]


def _in_numeric_order(classes: pa.Array) -> pa.Array:
    """Labels that are all numbers, in the order that they would have in a Parquet file. Others stay as they are."""
    try:
        numbers = [float(text) for text in classes.to_pylist()]
    except ValueError:  # from `float`, for a word
        return classes
    return classes.take(np.argsort(numbers, kind="stable"))


def _spellings_of_missing(
    cells: ColumnReader, name: str, known: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The lower-case spellings that mean a missing label, and notes on those that were in doubt.

    `NA` may be Namibia. In training it is missing only if a column of numbers in the same table uses it so, and
    afterwards only if the model has no such class.
    """
    spellings = ["", *cells.na_of(name)]
    doubtful = [text for text in pc.unique(cells.strings(name)).to_pylist() if text.lower() in MISSING]
    if known:
        return spellings + [text.lower() for text in doubtful if text not in known], []
    notes = []
    for text in doubtful:
        spelling = text.lower()
        if spelling in spellings:
            continue
        rows = counted(int(cells.spelt_as(name, [spelling]).sum()), "row")
        subject = f"{quoted(text)} in the target ({rows})"
        if (witness := cells.column_that_lacks(text, other_than=name)) is None:
            notes.append(
                f"{subject} is read as a label; if it means missing, use {option('na', [f'{name}={text}'])}"
            )
        else:
            notes.append(f"{subject} is read as missing, as in column {quoted(witness)}")
            spellings.append(spelling)
    return spellings, notes
