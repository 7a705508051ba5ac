"""Checks of what a picture is given, and questions to a model about points that are not the user's rows."""

from importlib import import_module
from importlib.util import find_spec
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from nearline.estimators.targets import exact_labels
from nearline.linear.summary.summarise import MOST_VALUES
from nearline.runtime.alerts import sparing_filters
from nearline.runtime.arrays import Array, check_finite, real_array
from nearline.runtime.errors import ArgumentError, NearlineError
from nearline.runtime.text import counted, listed, quoted

_REACH_BATCH = 1024  # points whose neighbourhoods are held at once


class Rows(NamedTuple):
    values: Array  # finite float64, (rows, columns)
    names: list[str]
    frame: Any  # the class of the user's data frame, if it was one


def check_model(model: Any, is_right_kind: bool, wanted: str) -> None:
    if not is_right_kind:
        raise ArgumentError(f"model must be {wanted}; got {type(model).__name__}")
    check_is_fitted(model)


def read_rows(X: Any, columns: int | None = None, model: Any = None, name: str = "X") -> Rows:
    """`X`, which must have so many `columns` for the picture, and those that the `model` was fitted on."""
    given = list(getattr(X, "column_names", getattr(X, "columns", [])))
    given = given if all(isinstance(each, str) for each in given) else []
    if sparse.issparse(X):
        if X.shape[0] * X.shape[-1] > MOST_VALUES:
            raise NearlineError(f"sparse {name} is made dense here, and the limit is {MOST_VALUES:,} cells")
        X = X.toarray()
    values, fitted = real_array(X, name), list(getattr(model, "feature_names_in_", []))
    if values.ndim == 1 and columns == 1:
        values, given = values[:, None], [own] if (own := name_of(X, "")) else []
    if values.ndim != 2 or not values.size:
        raise NearlineError(
            f"{name} must be a table of at least one row and column; its shape is {values.shape}"
        )
    width = values.shape[1]
    if columns is not None and columns != width:
        remedy = f"choose {columns}" + ("" if model is None else " and fit the model again")
        raise NearlineError(
            f"this picture needs {counted(columns, 'column')}, and {name} has {width}"
            + (f"; {remedy}" if width > columns else "")
        )
    known = model.n_features_in_ if hasattr(model, "n_features_in_") else width
    if known != width:
        raise NearlineError(f"the model was fitted on {counted(known, 'column')}, and {name} has {width}")
    if given and fitted and given != fitted:
        raise NearlineError(
            f"the model was fitted on the columns {listed(fitted)}, and {name} has {listed(given)}"
        )
    check_finite(values, name)
    names = given or fitted or [f"x{j}" for j in range(width)]
    return Rows(values.astype(np.float64, copy=False), names, type(X) if hasattr(X, "columns") else None)


def name_of(column: Any, default: str) -> str:
    """The name of a series."""
    name = getattr(column, "name", None)
    return name if isinstance(name, str) and name else default


def _vector(values: Array, name: str, count: int | None) -> Array:
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1 or not len(values):
        raise NearlineError(f"{name} must be one column of at least one value; its shape is {values.shape}")
    if count not in (None, len(values)):
        raise NearlineError(
            f"{name} must have one value for each of the {count:,} rows; it has {len(values):,}"
        )
    return values


def read_numbers(y: Any, name: str, count: int | None = None) -> Array:
    """A finite float64 vector."""
    values = _vector(real_array(y, name), name, count)
    check_finite(values, name)
    return values.astype(np.float64, copy=False)


def read_codes(y: Any, classes: Array, count: int) -> Array:
    """Each label's place among the model's `classes`."""
    labels = _vector(np.asarray(exact_labels(y, "y")), "y", count)
    if (codes := places(labels, classes)).min() < 0:
        row = int(codes.argmin())
        raise NearlineError(
            f"y holds {quoted(labels[row])} at row {row}, which is none of the model's classes: {listed(classes)}"
        )
    return codes


def places(labels: Array, classes: Array) -> Array:
    """Each label's place among `classes`, or −1."""
    place = {label: code for code, label in enumerate(classes.tolist())}
    return np.fromiter(map(place.get, labels.tolist(), repeat(-1)), np.intp, len(labels))


def ask(model: Any, method: str, points: Array, like: Rows, **options: Any) -> Array:
    """A method's answer for `points`, whose columns are those of the user's rows."""
    if not hasattr(model, "feature_names_in_"):
        return np.asarray(getattr(model, method)(points, **options))
    # The model expects its names, and a pipeline may pick its columns by them.
    frame = like.frame or _usual_frame()
    build = getattr(
        frame, "from_pydict", frame
    )  # pandas and Polars take a dict, and Arrow has a method for it
    with sparing_filters():
        table = build(dict(zip(like.names, points.T, strict=True)))
    return np.asarray(getattr(model, method)(table, **options))


def _usual_frame() -> Any:
    """A class of data frame, for a user who gave none: pandas', which every model takes, if it is installed."""
    return import_module("pandas").DataFrame if find_spec("pandas") else import_module("pyarrow").Table


def within_reach(model: Any, points: Array, like: Rows) -> Array:
    """Which `points` the model has an answer for: all, unless it needs a neighbour within a radius."""
    if getattr(model, "radius", None) is None or not hasattr(model, "radius_neighbors"):
        return np.ones(len(points), bool)
    batches = np.array_split(points, -(-len(points) // _REACH_BATCH))
    found = (ask(model, "radius_neighbors", batch, like, return_distance=False) for batch in batches)
    return np.array([len(neighbors) > 0 for batch in found for neighbors in batch])
