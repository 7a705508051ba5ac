"""Reading the column to be predicted, and telling classification from regression."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearline.runtime.arrays import Array
from nearline.runtime.errors import NearlineError
from nearline.runtime.text import counted, listed, quoted
from nearline.tables.columns.cells import MISSING, ColumnReader
from nearline.tables.columns.features import without_zero_fraction

# Whole numbers with more different values than this are a quantity, not labels.
_MOST_NUMBERED_CLASSES = 20
MOST_CLASSES = 2000


class Target(NamedTuple):
    """The rows that have a target, and their values: numbers, or positions in `classes`."""

    task: str
    positions: Array
    values: Array
    classes: Array | None
    notes: list[str]


def read_target(
    cells: ColumnReader, name: str, task: str | None, known: Sequence[str] | None = None
) -> Target:
    """Read the column `name` for this task, or for the one that it suggests. A fitted model has `known` labels."""
    task = task or infer_task(cells, name)
    if task == "regression":
        numbers = cells.numbers(name, ", or the column as labels with --task classification")
        positions = np.flatnonzero(~np.isnan(numbers))
        return Target(task, positions, numbers[positions], None, [])
    column = cells.table.columns[name]
    notes: list[str] = []
    if cells.has_number_type(name) or pa.types.is_boolean(column.type):
        missing = cells.missing(name)
    else:
        column, (missing, notes) = cells.strings(name), _missing_labels(cells, name, known or ())
    positions = np.flatnonzero(~missing)
    labels = column.take(positions)
    if pa.types.is_string(labels.type) and not known:
        labels = _whole_numbers_alike(labels, notes)
    classes = pc.unique(labels).sort()
    check_class_count(cells.table.source, name, len(classes))
    if pa.types.is_string(classes.type):
        texts = classes.to_pylist()
        with suppress(ValueError):  # in the order that they would have as numbers in a Parquet file
            classes = classes.take(np.argsort([float(text) for text in texts], kind="stable"))
        spellings = Counter(text.casefold() for text in texts)
        if alike := [text for text in texts if spellings[text.casefold()] > 1]:
            notes.append(f"the labels {listed(alike)} differ only in case, and are kept apart")
    codes = pc.index_in(labels, classes).to_numpy().astype(np.intp)
    as_given = classes.cast(pa.string()) if pa.types.is_decimal(classes.type) else classes
    return Target(task, positions, codes, as_given.to_numpy(zero_copy_only=False), notes)


def _whole_numbers_alike(labels: pa.Array, notes: list[str]) -> pa.Array:
    """Where the labels are whole numbers, and some are written both as 1 and as 1.0, those are one class."""
    encoded = labels.dictionary_encode()
    plain = [without_zero_fraction(text) for text in encoded.dictionary.to_pylist()]
    if len(set(plain)) == len(plain) or not all(text.removeprefix("-").isdecimal() for text in plain):
        return labels
    notes.append("labels such as 1 and 1.0 are read as one class")
    return pa.array(plain).take(encoded.indices)


def check_class_count(source: str, name: str, count: int) -> None:
    if count > MOST_CLASSES:
        raise NearlineError(
            f"{source}: the target {quoted(name)} has {count:,} different labels, and the limit is "
            f"{MOST_CLASSES:,}; choose another column, or --task regression"
        )


def infer_task(cells: ColumnReader, name: str) -> str:
    share = cells.number_share(name)
    filled = cells.strings(name).filter(~cells.missing(name))
    distinct = len(pc.unique(filled))
    if share <= 0.5:
        if distinct > _MOST_NUMBERED_CLASSES:
            cells.refuse_units(name, "--task classification")
        return "classification"
    if share < 1:  # stray text among many different numbers is a bad cell, which reading will name
        return (
            "regression"
            if distinct > _MOST_NUMBERED_CLASSES or distinct > 0.9 * len(filled)
            else "classification"
        )
    numbers = cells.numbers(name)
    is_whole = not (numbers % 1 > 0).any()
    few = distinct <= min(_MOST_NUMBERED_CLASSES, max(2, len(filled) / 2))
    return "classification" if is_whole and few else "regression"


def _missing_labels(cells: ColumnReader, name: str, known: Sequence[str]) -> tuple[Array, list[str]]:
    """`NA` may be Namibia. It is missing only where this table's columns of numbers use it so."""
    spellings, notes = ["", *cells.codes], []
    for text in pc.unique(cells.strings(name)).to_pylist():
        if known and text.lower() in MISSING and text not in known:
            spellings.append(text.lower())
        elif not known and text.lower() in MISSING and text.lower() not in spellings:
            others = (other for other in cells.table.columns if other != name)
            texts = (other for other in others if pa.types.is_string(cells.table.columns[other].type))
            witness = next(
                (o for o in texts if cells.number_share(o) > 0.5 and cells.spelt_as(o, [text.lower()]).any()),
                None,
            )
            rows = counted(int(cells.spelt_as(name, [text.lower()]).sum()), "row")
            if witness is None:
                notes.append(
                    f"{quoted(text)} in the target ({rows}) is read as a label; if it means missing, use --na"
                )
            else:
                notes.append(
                    f"{quoted(text)} in the target ({rows}) is read as missing, as in column {quoted(witness)}"
                )
                spellings.append(text.lower())
    return cells.spelt_as(name, spellings), notes
