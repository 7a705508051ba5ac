"""How one column is cut into slots: at knots, into categories, or not at all."""

from typing import NamedTuple, Self

import numpy as np

from nearline.runtime.arrays import Array

# The kinds of axis. They are numbers because kernels read them, and they are stored in model files.
CURVE = 0
LINE = 1
CATEGORIES = 2

# Cumulative shares are rounded to so many decimals, so that weights and repeated rows give the same knots.
_DECIMALS = 9
_MOST_STEPS_PER_VALUE = 1.5


class Axis(NamedTuple):
    """The slots of one column. If training had missing values, they have a last slot of their own.

    A number on a `CURVE` is shared between the knots on either side of it, and beyond the ends it counts as the nearer
    end. A `LINE` has one slot, which holds the number less the mean, over the range. Any other value, such as a new
    category, has no slot.
    """

    column: int
    kind: int
    points: Array  # rising: the knots, or the categories, or a line's least, mean and most
    has_missing: bool

    @property
    def slots(self) -> int:
        """How many coefficients it has. There is always one, even if no value falls in it."""
        return max(1, (1 if self.kind == LINE else len(self.points)) + self.has_missing)

    @property
    def entries(self) -> int:
        """How many slots a row touches."""
        return 2 if self.kind == CURVE else 1

    def grid(self) -> Array:
        """The values at which an effect is shown, with NaN last for the missing ones."""
        return np.append(self.points, np.nan) if self.has_missing else self.points


class Marginal(NamedTuple):
    """The distribution of one column among the rows of a sample."""

    column: int
    is_categorical: bool
    values: Array  # distinct and rising
    shares: Array  # of the total weight, for each value
    missing: float  # the share that has no value
    # How much of its change an earlier curve has made by each value, from 0 to 1; all 0 if there was no such curve.
    travel: Array

    @classmethod
    def of(cls, cells: Array, weights: Array, column: int, *, is_categorical: bool) -> Self:
        is_known = ~np.isnan(cells)
        values, codes = np.unique(cells[is_known], return_inverse=True)
        total = weights.sum()
        shares = np.bincount(codes, weights[is_known], len(values)) / total
        missing = float(weights[~is_known].sum() / total)
        return cls(column, is_categorical, values, shares, missing, travel=np.zeros(len(values)))

    def following(self, knots: Array, curves: Array) -> Self:
        """The same column, to be cut more finely where these curves, (knots, outputs), are steep."""
        squared_steps = np.sum(np.diff(curves, axis=0) ** 2, axis=1)
        at_knots = np.cumsum([0, *squared_steps]) / squared_steps.sum()
        ranks = np.cumsum(self.shares) - self.shares / 2
        return self._replace(travel=np.interp(ranks, ranks[np.searchsorted(self.values, knots)], at_knots))

    def axis(self, size: int) -> Axis:
        """An axis of at most `size` knots, or of that many of the commonest categories."""
        if self.is_categorical or len(self.values) < 2:
            commonest = np.argsort(-self.shares.round(_DECIMALS), kind="stable")[:size]
            return Axis(self.column, CATEGORIES, self.values[np.sort(commonest)], self.missing > 0)
        return Axis(self.column, CURVE, self._knots(size), self.missing > 0)

    def straight_axis(self, size: int) -> Axis:
        """A line for numbers, and otherwise as `axis`."""
        if self.is_categorical or len(self.values) < 2:
            return self.axis(size)
        least = self.values[0]
        most = self.values[-1]
        mean = np.clip(self.values @ (self.shares / self.shares.sum()), least, most)
        return Axis(self.column, LINE, np.array([least, mean, most]), self.missing > 0)

    def _knots(self, size: int) -> Array:
        """Quantiles of the rows and the travel together. No value counts for much more than one step between knots."""
        if len(self.values) <= size:
            return self.values
        steps = np.diff(self.travel)
        shares = self.shares / self.shares.sum() + (np.append(steps, 0) + np.append(0, steps)) / 2
        shares /= shares.sum()
        for _ in range(size):
            if shares.max() <= _MOST_STEPS_PER_VALUE / size:
                break
            shares = np.minimum(shares, 1 / size)
            shares /= shares.sum()
        ends = np.cumsum(shares).round(_DECIMALS)
        places = np.searchsorted(ends, np.linspace(0, 1, size).round(_DECIMALS)[1:-1])
        return self.values[np.unique([0, *places, len(self.values) - 1])]

    def masses(self, axis: Axis) -> Array:
        """The share of the weight that falls in each slot of a curve or of categories."""
        masses = np.zeros(axis.slots)
        if axis.kind == CURVE:
            right = np.clip(np.searchsorted(axis.points, self.values), 1, len(axis.points) - 1)
            fractions = fractions_between(self.values, axis.points[right - 1], axis.points[right])
            masses += np.bincount(right, self.shares * fractions, axis.slots)
            masses += np.bincount(right - 1, self.shares * (1 - fractions), axis.slots)
        else:
            masses[: len(axis.points)] = self.shares[np.searchsorted(self.values, axis.points)]
        if axis.has_missing:
            masses[-1] = self.missing
        return masses


def fractions_between(values: Array, low: Array | float, high: Array | float) -> Array:
    """How far each value is on the way from `low` to `high`, even where their difference would overflow."""
    scale = np.where(np.maximum(np.abs(low), np.abs(high)) > 1, 0.5, 1)
    return (values * scale - low * scale) / (high * scale - low * scale)
