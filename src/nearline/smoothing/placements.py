"""Turning columns of numbers and categories, with missing values, into the coordinates of a distance.

A *placement* maps one column to a few coordinates, which share one weight in the metric. A column may have several:
its own order, whether it is missing, and its effect in another model, by which values that act alike are near.
"""

from typing import NamedTuple, Self

import numpy as np

from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.errors import ModelFileError
from nearline.runtime.saved import Fields, saved_array

# The quantiles at which a number's place is fixed. Beyond the ends it counts as the nearer end, so no outlier is alone.
_KNOT_LEVELS = np.linspace(0.002, 0.998, 65)
_CATEGORY_WIDTH = 4  # coordinates. Twice as many gave the same errors on real tables
_LEAST_MISSING = 0.01  # the share of the rows that must lack a number for that to be a coordinate
_EFFECT_WIDTH = 2  # coordinates, of an effect on many classes
_LEAST_SPREAD = 1e-9  # of places that are at most 1 in size; less is rounding
# No coordinate of a model from a file is larger, so that float32 holds the sum of all their squares.
LARGEST_COORDINATE = 1e12


class Placement(NamedTuple):
    """The coordinates of one column's values. A number between two keys is placed between their places."""

    column: int
    is_categorical: bool
    keys: Array  # rising: knots, or categories
    places: Array  # (keys + 1, width). The last is for a missing value, or an unknown category

    @property
    def width(self) -> int:
        """The number of coordinates."""
        return self.places.shape[1]

    def of_values(self, values: Array) -> Array:
        """The coordinates of some values of the column, (values, width)."""
        keys = self.keys
        if self.is_categorical:
            slots = np.minimum(np.searchsorted(keys, values), len(keys) - 1)
            return self.places[np.where(keys[slots] == values, slots, len(keys))]
        unit = max(abs(keys[0]), abs(keys[-1])) or 1  # so that no gap between keys overflows
        positions = np.interp(np.clip(values, keys[0], keys[-1]) / unit, keys / unit, np.arange(len(keys)))
        is_missing = np.isnan(values)
        positions = np.where(is_missing, len(keys), np.fmin(positions, len(keys) - 1))
        slots = np.arange(len(self.places))
        return np.column_stack([np.interp(positions, slots, places) for places in self.places.T])

    def standardised(self, values: Array) -> Self | None:
        """The placement under which these values have the mean 0 and a total variance of 1, if they vary."""
        unit = np.abs(self.places).max() or 1
        placed = self.of_values(values) / unit
        spread = np.sqrt(placed.var(axis=0).sum())
        if spread < _LEAST_SPREAD:
            return None
        return self._replace(places=(self.places / unit - placed.mean(axis=0)) / spread)

    def saved(self) -> Fields:
        return self._asdict()

    @classmethod
    def restored(cls, fields: Fields, columns: int) -> Self:
        """The inverse of `saved`, for rows of so many columns. It trusts nothing in the fields."""
        column = arguments.integer("a placement's column", fields["column"], 0)
        keys = saved_array(fields, "keys", (None,)).astype(np.float64)
        places = saved_array(fields, "places", (len(keys) + 1, None)).astype(np.float64)
        are_keys_rising = len(keys) > 0 and np.isfinite(keys).all() and (keys[1:] > keys[:-1]).all()
        are_places_bounded = places.size > 0 and (np.abs(places) <= LARGEST_COORDINATE).all()
        if column >= columns or not are_keys_rising or not are_places_bounded:
            raise ModelFileError("the neighbours' coordinates do not fit the columns")
        return cls(column, arguments.boolean("is_categorical", fields["is_categorical"]), keys, places)


def coordinates(placements: list[Placement], X: Array) -> Array:
    """The coordinates of rows under each placement, side by side."""
    points = np.empty((len(X), sum(placement.width for placement in placements)), np.float32)
    start = 0
    for placement in placements:
        points[:, start : start + placement.width] = placement.of_values(X[:, placement.column])
        start += placement.width
    return points


def by_order(column: int, known: Array) -> Placement:
    """Numbers, placed halfway between their standard score and that of their rank. A missing one is at the median.

    `known` has the column's values that are not missing. Ranks alone would hide gaps, and values alone would crowd most
    of a skewed column together.
    """
    known = np.sort(known)
    keys = np.unique(known[np.rint(_KNOT_LEVELS * (len(known) - 1)).astype(np.intp)])
    if len(keys) == 1:  # nearly all rows have one value
        keys = np.unique([known[0], keys[0], known[-1]])
    unit = np.abs(keys).max() or 1
    spread = np.std(np.clip(known, keys[0], keys[-1]) / unit) or 1
    ranks = (np.searchsorted(known, keys) + np.searchsorted(known, keys, "right")) / (2 * len(known))
    places = (keys / unit - keys[0] / unit) / spread + ranks * np.sqrt(12)
    return Placement(column, False, keys, np.append(places, np.interp(0.5, ranks, places))[:, None])


def by_presence(column: int, values: Array) -> Placement | None:
    """Whether a number is missing, if enough are."""
    if np.isnan(values).mean() < _LEAST_MISSING:
        return None
    return Placement(column, False, np.zeros(1), np.array([[0.0], [1.0]]))


def by_identity(column: int, known: Array) -> Placement:
    """Categories, all about equally far apart. The commonest have an axis each, and the others random directions."""
    keys, counts = np.unique(known, return_counts=True)
    if len(keys) <= 2:
        return Placement(column, True, keys, np.append([-1.0, 1.0][: len(keys)], 0)[:, None])
    width = min(len(keys), _CATEGORY_WIDTH)
    places = np.random.default_rng(column).normal(size=(len(keys) + 1, width))
    places /= np.linalg.norm(places, axis=1, keepdims=True)
    places[np.argsort(-counts, kind="stable")[:width]] = np.eye(width)
    places[-1] = 0
    return Placement(column, True, keys, places)


def by_effect(column: int, keys: Array, effects: Array, *, is_categorical: bool) -> Placement:
    """Values, placed at their effects, (keys + 1, outputs), or at the main components of those."""
    return Placement(
        column, is_categorical, keys, np.einsum("ko,oc->kc", effects, main_axes(effects, _EFFECT_WIDTH))
    )


def main_axes(values: Array, most: int) -> Array:
    """The directions in which rows of values are largest, (columns, at most `most`)."""
    if values.shape[1] == 1:
        return np.ones((1, 1))
    return np.linalg.svd(values, full_matrices=False)[2][:most].T
