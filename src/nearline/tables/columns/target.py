"""Reading the column to be predicted, and telling classification from regression.

Text and a few different whole numbers are labels, and any other numbers are a quantity. Unlike the categories of a
feature, labels are kept as they were typed, since they are given back as predictions.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearline.runtime.arrays import Array
from nearline.runtime.errors import LimitError, option
from nearline.runtime.text import counted, listed, quoted
from nearline.tables.columns.cells import MISSING, ColumnReader
from nearline.tables.columns.features import without_zero_fraction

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
    numbers = cells.numbers(name, f", or the column as labels with {option('task', 'classification')}")
    positions = np.flatnonzero(~np.isnan(numbers))
    return Target(task, positions, numbers[positions], classes=None, notes=[])


def infer_task(cells: ColumnReader, name: str) -> Literal["classification", "regression"]:
    """The task that a target's values suggest."""
    filled = cells.strings(name).filter(~cells.missing(name))
    distinct = len(pc.unique(filled))
    has_many_values = distinct > _MOST_NUMBERED_CLASSES
    if not cells.holds_numbers(name):
        if has_many_values:
            cells.refuse_units(name, option("task", "classification"))
        return "classification"
    if cells.number_share(name) < 1:  # in a quantity the text is a bad cell, which reading will name
        is_quantity = has_many_values or distinct > _MOST_DISTINCT_SHARE * len(filled)
    else:
        has_fractions = bool((cells.numbers(name) % 1 > 0).any())
        seldom_repeats = distinct > max(2, len(filled) / 2)
        is_quantity = has_many_values or has_fractions or seldom_repeats
    return "regression" if is_quantity else "classification"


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
    spellings = ["", *cells.na]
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
        if (witness := _number_column_with(cells, spelling, other_than=name)) is None:
            notes.append(f"{subject} is read as a label; if it means missing, use {option('na')}")
        else:
            notes.append(f"{subject} is read as missing, as in column {quoted(witness)}")
            spellings.append(spelling)
    return spellings, notes


def _number_column_with(cells: ColumnReader, spelling: str, other_than: str) -> str | None:
    """The first column of numbers that has a cell of this spelling."""
    for name in cells.table.columns:
        is_candidate = name != other_than and cells.has_string_type(name) and cells.holds_numbers(name)
        if is_candidate and cells.spelt_as(name, [spelling]).any():
            return name
    return None
