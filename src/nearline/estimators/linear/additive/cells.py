"""Input that may have gaps and columns of text, and its conversion to numbers, with codes for the text."""

from collections.abc import Collection, Sequence
from contextlib import nullcontext
from itertools import compress
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from sklearn.utils.validation import validate_data

from nearline.estimators.base import Estimator, refuse_dask
from nearline.runtime.alerts import sparing_filters
from nearline.runtime.arrays import Array, check_finite, real_array, refuse_masked
from nearline.runtime.errors import ArgumentError, DataError
from nearline.runtime.text import quoted

Labels: TypeAlias = dict[int, list[str]]  # for each column of text, what its codes stand for

_SPELLINGS_OF_MISSING = ("None", "nan", "<NA>", "NaT")  # of objects that are not text


class Cells(NamedTuple):
    """Checked rows."""

    numbers: Array  # float64 without an infinity; NaN for a missing value, and in a column of text
    texts: dict[int, list[str | None]]  # the cells of each column of text
    declared: frozenset[int]  # the columns whose type in a data frame is categorical

    def labels(self, is_counted: Array) -> Labels:
        """The categories that these rows have in each column of text."""
        rows = np.flatnonzero(is_counted).tolist()
        found = {column: {cells[row] for row in rows} for column, cells in self.texts.items()}
        return {column: sorted(label for label in own if label is not None) for column, own in found.items()}

    def has_missing(self, is_counted: Array) -> Array:
        """For each column, whether these rows lack a value in it."""
        found = np.asarray(np.isnan(self.numbers).any(axis=0, where=is_counted[:, None]))
        for column, cells in self.texts.items():
            found[column] = any(cell is None for cell in compress(cells, is_counted))
        return found

    def coded(self, labels: Labels, names: Sequence[str]) -> Array:
        """The rows as numbers. A text becomes its place among the labels, or −1 if it is not there."""
        for column in self.texts.keys() - labels.keys():
            raise DataError(f"column {quoted(names[column])} holds text, but held numbers in training")
        X = self.numbers.copy() if self.texts else self.numbers
        for column, own in labels.items():
            if column in self.texts:
                codes: dict[str | None, float] = {
                    None: np.nan,
                    **{label: code for code, label in enumerate(own)},
                }
                X[:, column] = [codes.get(cell, -1) for cell in self.texts[column]]
            elif not np.isnan(X[:, column]).all():
                raise DataError(f"column {quoted(names[column])} holds numbers, but held text in training")
        return X


def read_cells(model: Estimator, X: Any, *, reset: bool) -> Cells:
    """Check rows against a model's columns, or with `reset` learn those.

    Text may be in any column of a data frame. In an array it must be in one that the model's `categorical` lists, since
    an array that has any text may well have its numbers as text too.
    """
    refuse_dask(X, f"this method of {type(model).__name__}")
    with sparing_filters() if hasattr(X, "columns") else nullcontext():
        columns = _columns_if_mixed(X, may_have_text=model.get_params(deep=False)["categorical"] is not None)
    if columns is None:
        return Cells(_without_infinity(model._input(X, reset=reset)), {}, frozenset())
    with sparing_filters():
        validate_data(model, X, reset=reset, skip_check_array=True)
        return _read_mixed(model, columns, is_frame=hasattr(X, "columns"))


def _read_mixed(model: Estimator, columns: list[Any], *, is_frame: bool) -> Cells:
    may_be_text = range(len(columns)) if is_frame else listed_columns(model)
    numbers = np.full((len(columns[0]), len(columns)), np.nan)
    texts = {}
    for place, (name, column) in enumerate(zip(model._column_names(), columns, strict=True)):
        cells = _as_array(column)
        if cells.dtype.kind in "OUT":
            objects = [None if _is_missing(cell) else cell for cell in cells.tolist()]
            is_label = _is_not_number if _is_declared(column) else _is_text
            if place in may_be_text and any(map(is_label, objects)):
                texts[place] = [cell if cell is None else str(cell) for cell in objects]
                continue
            cells = np.fromiter(objects, object)
        numbers[:, place] = real_array(cells, f"column {quoted(name)}")
    declared = frozenset(place for place, column in enumerate(columns) if _is_declared(column))
    return Cells(_without_infinity(numbers), texts, declared)


def _columns_if_mixed(X: Any, *, may_have_text: bool) -> list[Any] | None:
    """The columns of rows that may hold more than numbers, or None for input that scikit-learn's checks can take."""
    if hasattr(X, "columns") and hasattr(X, "shape"):
        columns = [_column_of(X, j) for j in range(X.shape[1])]
        is_mixed = any(
            _is_declared(column) or np.asarray(column).dtype.kind not in "biuf" for column in columns
        )
        return columns if is_mixed and X.shape[0] else None
    if may_have_text and isinstance(X, np.ndarray | list | tuple):
        refuse_masked(X, "X")
        rows = X if isinstance(X, np.ndarray) else np.array(X, object)
        if rows.ndim == 2 and rows.size and rows.dtype.kind in "OUT":
            return list(rows.T)
    return None


def _column_of(frame: Any, place: int) -> Any:
    """A column of a table of pandas, Polars or Arrow."""
    if hasattr(frame, "iloc"):
        return frame.iloc[:, place]
    return frame.to_series(place) if hasattr(frame, "to_series") else frame.column(place)


def _as_array(column: Any) -> Array:
    """A column's cells. In an Arrow dictionary, NumPy's conversion would put some category in place of a null."""
    is_arrow_dictionary = hasattr(column, "to_pylist") and _is_declared(column)
    return np.asarray(column.cast(column.type.value_type) if is_arrow_dictionary else column)


def _is_declared(column: Any) -> bool:
    kind = column.dtype if hasattr(column, "dtype") else column.type
    return str(kind).lower().startswith(("categor", "enum", "dictionary"))


def _is_text(cell: object) -> bool:
    return isinstance(cell, str)


def _is_not_number(cell: object) -> bool:
    return cell is not None and not isinstance(cell, Real)


def _is_missing(cell: object) -> bool:
    return not isinstance(cell, str) and str(cell) in _SPELLINGS_OF_MISSING


def _without_infinity(X: Array) -> Array:
    if X.dtype.kind != "f":
        check_finite(X, "X")  # it warns of integers that are rounded
    with np.errstate(over="ignore"):
        X = X.astype(np.float64, copy=False)
    if np.isinf(X).any():
        check_finite(np.where(np.isnan(X), 0, X), "X")
    return X


def listed_columns(model: Estimator) -> Collection[int]:
    """The columns that a model's `categorical` lists: by number, by name or as a mask."""
    listed = model.get_params(deep=False)["categorical"]
    if listed is None:
        return ()
    names = model._column_names()
    entries = np.atleast_1d(np.array(listed, object)).tolist()
    if len(entries) == len(names) and all(isinstance(entry, bool | np.bool_) for entry in entries):
        return np.flatnonzero(entries).tolist()
    columns = set()
    for entry in entries:
        if isinstance(entry, str) and entry in names:
            columns.add(names.index(entry))
        elif isinstance(entry, Integral) and not isinstance(entry, bool) and 0 <= int(entry) < len(names):
            columns.add(int(entry))
        else:
            raise ArgumentError(
                f"categorical lists {entry!r}, which is not the name or number of a column of X"
            )
    return columns
