"""Asking a model about points that are not the user's rows, such as those of a grid."""

import math
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from nearline.plots.drawing.inputs import PlottedRows
from nearline.runtime.alerts import sparing_filters
from nearline.runtime.arrays import Array

_RADIUS_BATCH = 1024  # points whose neighbourhoods are held at once; each may hold every training row


def ask(model: object, method: str, points: Array, like: PlottedRows, **options: Any) -> Array:
    """Return the answer of a model's `method` for `points`, whose columns are those of the user's rows `like`."""
    # A model that was fitted on named columns expects them, and a pipeline may pick its columns by name.
    X = _as_frame(points, like) if hasattr(model, "feature_names_in_") else points
    return np.asarray(getattr(model, method)(X, **options))


def _as_frame(points: Array, like: PlottedRows) -> object:
    frame_class = like.frame_class or _usual_frame_class()
    # pandas and Polars take a dict, and Arrow has a method for it.
    from_dict = getattr(frame_class, "from_pydict", frame_class)
    with sparing_filters():
        return from_dict(dict(zip(like.names, points.T, strict=True)))


def _usual_frame_class() -> type:
    """A class of data frame, for a user who gave none: pandas', which every model takes, if it is installed."""
    return import_module("pandas").DataFrame if find_spec("pandas") else import_module("pyarrow").Table


def answerable(model: object, points: Array, like: PlottedRows) -> Array:
    """A mask of the `points` that the model has an answer for: all, unless it needs a neighbour within a radius."""
    if getattr(model, "radius", None) is None or not hasattr(model, "radius_neighbors"):
        return np.ones(len(points), bool)
    has_neighbors = []
    for batch in np.array_split(points, math.ceil(len(points) / _RADIUS_BATCH)):
        neighborhoods = ask(model, "radius_neighbors", batch, like, return_distance=False)
        has_neighbors += [len(neighbors) > 0 for neighbors in neighborhoods]
    return np.array(has_neighbors)
