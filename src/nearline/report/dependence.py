"""How a model's average prediction moves with one column, in the table's own units: its partial dependence.

The column is set to each of some values in turn, in a sample of rows that keep their other cells.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.tables.columns.encoding.categories import MISSING_LABEL
from nearline.tables.columns.encoding.dates import as_moments
from nearline.tables.columns.features import Column, Text, take
from nearline.tables.columns.zones import local_days
from nearline.tables.prediction.known_rows import KnownRows
from nearline.tables.prediction.predictor import Predictor

# The sample has so many rows, or fewer where they would take more than so many values to answer for.
_ROWS = 300
_VALUES = 150_000
_FEWEST_ROWS = 20
_POINTS = 32
_TAIL = 0.01  # of the rows, at either end, are beyond the curve
_MOST_CATEGORIES = 15  # the commonest
_MOST_AS_POINTS = 4  # values of a number; so few are drawn as categories are
_LEAST_SHOWN_SHARE = 0.25
_LEAST_PROBABILITY = 1e-6  # in a logarithm
_DAYS_PER_WEEK = 7


class Curve(NamedTuple):
    """The average output at some values of a column."""

    name: str
    grid: Array  # numbers, dates or categories as the user wrote them; a last NaN or NaT stands for missing
    is_categorical: bool
    means: Array  # of shape (grid, outputs): the prediction, or the probability of each class
    is_mostly_hidden: bool  # the rows move in different ways, which the average does not show


def curve_of(name: str, predictor: Predictor, rows: KnownRows) -> Curve:
    """The partial dependence on a feature, at values that these rows have."""
    count = min(_ROWS, max(_FEWEST_ROWS, _VALUES // predictor.working_values()))
    chosen = np.random.default_rng(0).permutation(len(rows.y))[:count]
    sample = {other: take(column, chosen) for other, column in rows.columns.items()}
    column = rows.columns[name]
    if isinstance(column, Text):
        codes, firsts, counts = np.unique(column.codes, return_index=True, return_counts=True)
        commonest = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES])
        spellings = rows.written[name].take(firsts[commonest]).to_pylist()
        grid = np.array([spelling or MISSING_LABEL for spelling in spellings], object)
        settings: Iterator[Column] = (
            Text(np.full(len(chosen), code), column.categories) for code in codes[commonest]
        )
    elif predictor.kinds[name] == "date":
        days = local_days(column)
        values = _usual_values(days)
        grid = as_moments(values)
        settings = (_moved_dates(days[chosen], value, values) for value in values)
    else:
        grid = _usual_values(column)
        settings = (np.full(len(chosen), value) for value in grid)
    outputs = np.array([_outputs(predictor, sample | {name: setting}) for setting in settings])
    means = np.sum(outputs / len(chosen), axis=1)
    is_categorical = isinstance(column, Text) or len(grid) <= _MOST_AS_POINTS
    return Curve(name, grid, is_categorical, means, _is_mostly_hidden(outputs))


def _is_mostly_hidden(outputs: Array) -> bool:
    """Whether the rows' outputs move far more along the grid than their average. Classes are judged by log-odds."""
    if outputs.shape[2] > 1:
        logs = np.log(outputs + _LEAST_PROBABILITY)
        outputs = logs - logs.mean(axis=2, keepdims=True)
    of_average = outputs.mean(axis=1).var(axis=0).sum()
    return bool(of_average < _LEAST_SHOWN_SHARE * outputs.var(axis=0).mean(axis=0).sum())


def _usual_values(column: Array) -> Array:
    """Some of a column's values, spread as its rows are, and last NaN if it is often missing."""
    known = column[~np.isnan(column)]
    values = np.unique(known)
    if len(values) > _POINTS:
        values = np.unique(np.quantile(known, np.linspace(_TAIL, 1 - _TAIL, _POINTS), method="nearest"))
    return np.append(values, np.nan) if len(known) < (1 - _TAIL) * len(column) else values


def _moved_dates(own: Array, day: float, grid: Array) -> Array:
    """Dates at a day. On a coarse grid they move by whole weeks, so that a curve does not jump with the weekday."""
    if np.isnan(day) or np.nanmax(grid) - np.nanmin(grid) < _DAYS_PER_WEEK * _POINTS / 2:
        return np.full(len(own), day)
    return np.nan_to_num(own + _DAYS_PER_WEEK * np.round((day - own) / _DAYS_PER_WEEK), nan=day)


def _outputs(predictor: Predictor, columns: dict[str, Column]) -> Array:
    """For each row, its prediction or the probability of each class, of shape (rows, outputs)."""
    model = predictor.model
    X = model.encoding.matrix(columns)
    if predictor.classes is None:
        return model.predict(X)[:, None]
    if predictor.has_probabilities:
        return model.probabilities(X)
    return model.predict(X)[:, None] == np.arange(len(predictor.classes))
