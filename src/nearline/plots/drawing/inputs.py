"""The checks of what a picture is given: a model, rows, labels and targets."""

from itertools import repeat
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from nearline.estimators.targets import exact_labels
from nearline.linear.summary.summarise import MOST_VALUES
from nearline.runtime.arrays import Array, check_finite, real_array
from nearline.runtime.errors import ArgumentError, DataError, LimitError
from nearline.runtime.text import counted, listed, quoted

NO_CLASS = -1  # the code of a label that is none of the classes


class SupportsPredict(Protocol):
    """A fitted model in scikit-learn's manner, from any library."""

    def predict(self, X: Any, /) -> ArrayLike: ...


class PlottedRows(NamedTuple):
    """The user's rows, checked."""

    values: Array  # finite float64, (rows, columns)
    names: list[str]  # of the columns
    frame_class: type | None  # of the user's data frame, if it was one


def check_model(model: object, wanted: str, *, is_right_kind: bool) -> None:
    """Refuse a model that is not of the kind that `wanted` describes, or is not fitted."""
    if not is_right_kind:
        raise ArgumentError(f"model must be {wanted}; got {type(model).__name__}")
    check_is_fitted(model)


def read_rows(X: Any, *, columns: int | None = None, model: object = None, name: str = "X") -> PlottedRows:
    """Check a table, which must have as many `columns` as the picture needs, and those that `model` was fitted on."""
    given_names = _column_names(X)
    if sparse.issparse(X):
        if X.shape[0] * X.shape[-1] > MOST_VALUES:
            raise LimitError(f"sparse {name} is made dense here, and the limit is {MOST_VALUES:,} cells")
        X = X.toarray()
    values = real_array(X, name)
    if values.ndim == 1 and columns == 1:
        values = values[:, None]
        series_name = name_of(X, default="")
        given_names = [series_name] if series_name else []
    if values.ndim != 2 or not values.size:
        raise DataError(f"{name} must be a table of at least one row and column; its shape is {values.shape}")
    width = values.shape[1]
    _check_width(width, columns, model, name)
    fitted_names = list(getattr(model, "feature_names_in_", []))
    if given_names and fitted_names and given_names != fitted_names:
        raise DataError(
            f"the model was fitted on the columns {listed(fitted_names)}, and {name} has {listed(given_names)}"
        )
    check_finite(values, name)
    return PlottedRows(
        values=values.astype(np.float64, copy=False),
        names=given_names or fitted_names or [f"x{j}" for j in range(width)],
        frame_class=type(X) if hasattr(X, "columns") else None,
    )


def _column_names(X: object) -> list[str]:
    """The names of the columns of an Arrow table or a data frame, if they are all text, and otherwise none."""
    names = list(getattr(X, "column_names", getattr(X, "columns", [])))
    return names if all(isinstance(name, str) for name in names) else []


def _check_width(width: int, needed: int | None, model: object, name: str) -> None:
    if needed is not None and width != needed:
        message = f"this picture needs {counted(needed, 'column')}, and {name} has {width}"
        if width > needed:
            message += f"; choose {needed}"
            if model is not None:
                message += " and fit the model again"
        raise DataError(message)
    fitted_width = getattr(model, "n_features_in_", width)
    if width != fitted_width:
        raise DataError(f"the model was fitted on {counted(fitted_width, 'column')}, and {name} has {width}")


def name_of(column: object, default: str) -> str:
    """The name of a series, or `default` if `column` has none."""
    name = getattr(column, "name", None)
    return name if isinstance(name, str) and name else default


def read_numbers(y: ArrayLike, name: str, count: int | None = None) -> Array:
    """Return `y` as a finite float64 vector, which must have `count` values if that is given."""
    values = _as_vector(real_array(y, name), name, count)
    check_finite(values, name)
    return values.astype(np.float64, copy=False)


def read_codes(y: ArrayLike, classes: Array, count: int) -> Array:
    """Return the code of each of `count` labels, which must all be among the model's `classes`."""
    labels = _as_vector(np.asarray(exact_labels(y, "y")), "y", count)
    codes = class_codes(labels, classes)
    is_unknown = codes == NO_CLASS
    if is_unknown.any():
        row = int(is_unknown.argmax())
        raise DataError(
            f"y holds {quoted(labels[row])} at row {row}, which is none of the model's classes: {listed(classes)}"
        )
    return codes


def class_codes(labels: Array, classes: Array) -> Array:
    """The code of each label: its place among `classes`, or `NO_CLASS`."""
    code_of = {label: code for code, label in enumerate(classes.tolist())}
    return np.fromiter(map(code_of.get, labels.tolist(), repeat(NO_CLASS)), np.intp, len(labels))


def _as_vector(values: Array, name: str, count: int | None) -> Array:
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1 or not len(values):
        raise DataError(f"{name} must be one column of at least one value; its shape is {values.shape}")
    if count is not None and len(values) != count:
        raise DataError(f"{name} must have one value for each of the {count:,} rows; it has {len(values):,}")
    return values
