"""Accuracy, R² and their relatives, from sums that can be merged, and the jackknife's standard error.

Each formula is written once, at the top. Two kinds of sums feed them. `AccuracySums` and `R2Sums` serve the estimators:
they take weights and several outputs, and add up in scikit-learn's order, so that scores tie where its scores do.
`ScoreSums` serves tables: it keeps its sums apart for each part of a jackknife, so that one pass gives a score and its
standard error. `MeanSums` does the same for a loss that each row has on its own.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nearline.runtime.arrays import Array
from nearline.runtime.parallel.threads import spans

_OF_CLASSES = ("accuracy", "balanced_accuracy", "f1_macro")
JACKKNIFE_PARTS = 100  # the standard error is then itself right to about 7%
# A unit is at least this share of the largest prediction, so that no error's square overflows, and is never 0.
_LEAST_UNIT_SHARE = 1e-100
_LEAST_UNIT = 1e-300
_ROWS_AT_ONCE = 1 << 14  # so that the arrays on the way stay in the cache


class Score(NamedTuple):
    """A score, for which higher is better, and its standard error. Either is NaN where it is undefined."""

    value: float
    stderr: float


class Jackknifed(NamedTuple):
    """A measure of some rows, and its value with each part of them left out in turn."""

    value: float
    replicates: Array

    def score(self) -> Score:
        """The measure with its standard error."""
        with np.errstate(all="ignore"):
            return Score(self.value, jackknife_error(self.replicates))

    def lead_over(self, other: "Jackknifed") -> Score:
        """The difference from another measure of the same rows, with the standard error of that difference."""
        with np.errstate(all="ignore"):
            return Jackknifed(self.value - other.value, self.replicates - other.replicates).score()


def _accuracy(right: ArrayLike, total: ArrayLike) -> Array:
    """The share of the weight that is on rightly predicted rows."""
    return np.divide(right, total)


def _r2(squared_errors: Array, spread: Array, if_constant: ArrayLike) -> Array:
    """R², from the sums of squares of the errors and of the targets about their mean."""
    is_constant = spread <= 0
    return np.where(is_constant, if_constant, 1 - squared_errors / np.where(is_constant, 1, spread))


def jackknife_error(replicates: Array) -> float:
    """The standard error of a score, from its values with each part of the rows left out in turn."""
    count = len(replicates)
    return float(replicates.std() * np.sqrt(count - 1)) if count > 1 else np.nan


def error_of_mean(values: Array, weights: Array | None, groups: Array) -> float:
    """The jackknife's standard error of a weighted mean, leaving out each of at least two groups, numbered from 0.

    Leaving out a group moves the mean by that group's share of the deviations, times groups / (groups − 1). That is
    exact for groups of equal weight, and right to first order for others.
    """
    deviations = values - np.average(values, weights=weights)
    deviations *= 1 / len(values) if weights is None else weights / weights.sum()
    shifts = np.bincount(groups, deviations)
    return jackknife_error(shifts) * len(shifts) / (len(shifts) - 1)


class AccuracySums(NamedTuple):
    """The weight of the rightly predicted rows, and that of all."""

    right: float
    weight: float

    @classmethod
    def of(cls, is_right: Array, weights: Array | None) -> "AccuracySums":
        if weights is None:
            return cls(int(np.count_nonzero(is_right)), len(is_right))
        return cls((is_right * weights).sum(), weights.sum())

    def merge(self, other: "AccuracySums") -> "AccuracySums":
        """The sums of both sets of rows together."""
        return AccuracySums(self.right + other.right, self.weight + other.weight)

    def value(self) -> float:
        """The accuracy."""
        return float(_accuracy(self.right, self.weight))


class R2Sums(NamedTuple):
    """The weighted sums behind R². Each array has an entry for each output."""

    weight: float
    origin: Array | float  # the mean of the targets is origin + offset, which keeps twice the digits
    offset: Array
    spread: Array  # the sum of squares of the targets about their mean
    squared_errors: Array

    @classmethod
    def of(cls, y: Array, predictions: Array, weights: Array | None, origin: Array | None = None) -> "R2Sums":
        """The sums for arrays of shape (rows, outputs).

        Sums that are to be merged should have one of the rows of `y` as their `origin`. A constant target then has no
        spread at all, however the rows are divided.
        """
        total = len(y) if weights is None else weights.sum()
        shifted = y if origin is None else y - origin
        offset = np.average(shifted, axis=0, weights=weights) if total else np.zeros(y.shape[1])
        deviations = (shifted - offset) ** 2
        errors = (y - predictions) ** 2
        if weights is not None:
            deviations *= weights[:, None]
            errors *= weights[:, None]
        return cls(total, 0.0 if origin is None else origin, offset, deviations.sum(0), errors.sum(0))

    def merge(self, other: "R2Sums") -> "R2Sums":
        """The sums of both sets of rows together. The gap between the two means adds to the spread."""
        if other.weight > self.weight:
            return other.merge(self)
        if not other.weight:
            return self
        weight = self.weight + other.weight
        share = other.weight / weight
        gap = (other.origin - self.origin) + (other.offset - self.offset)
        spread = self.spread + other.spread + self.weight * share * gap**2
        squared_errors = self.squared_errors + other.squared_errors
        return R2Sums(weight, self.origin, self.offset + share * gap, spread, squared_errors)

    def value(self) -> float:
        """The mean R² of the outputs. As in scikit-learn, a constant one scores 1 if predicted exactly, else 0."""
        return float(_r2(self.squared_errors, self.spread, if_constant=self.squared_errors == 0).mean())


class MeanSums(NamedTuple):
    """The rows and the sum of their values, for each part of the jackknife. They can be merged."""

    rows: Array
    totals: Array

    @classmethod
    def of(cls, values: Array, groups: Array, weights: Array | None = None) -> "MeanSums":
        parts = parts_of(groups)
        return cls(
            *(np.bincount(parts, _weighted(term, weights), JACKKNIFE_PARTS) for term in (None, values))
        )

    def merge(self, other: "MeanSums") -> "MeanSums":
        """The sums of both sets of rows together."""
        return MeanSums(self.rows + other.rows, self.totals + other.totals)

    def jackknifed(self) -> Jackknifed:
        """The mean of all rows, and without each part that has any."""
        rows = self.rows[self.rows > 0]
        totals = self.totals[self.rows > 0]
        with np.errstate(all="ignore"):
            return Jackknifed(float(totals.sum() / rows.sum()), (totals.sum() - totals) / (rows.sum() - rows))


def parts_of(groups: Array) -> Array:
    """The part of the jackknife that each row is in. The rows of a group share one."""
    remainders = groups - groups // JACKKNIFE_PARTS * JACKKNIFE_PARTS  # NumPy's % is far slower
    return remainders.astype(np.intp, copy=False)


def _weighted(values: Array | None, weights: Array | None) -> Array | None:
    """The product of two arrays, either of which may be None for all ones."""
    if values is None or weights is None:
        return weights if values is None else values
    return values * weights


def _largest(values: Array) -> float:
    return float(np.maximum(values.max(), -values.min()))


class ScoreSums(NamedTuple):
    """All that a task's scores need of some predictions, for each part of the jackknife. They can be merged.

    For classes, the sums are how often each is true, predicted, and both. For numbers, in `unit`s, they are the rows,
    the sums of the target less `center` and of its square, and those of the errors' sizes and squares.
    """

    sums: Array  # (3, parts, classes) or (5, parts)
    center: float = 0.0
    unit: float = 1.0

    @classmethod
    def of(
        cls, scoring: str, y: Array, predictions: Array, groups: Array, weights: Array | None = None
    ) -> "ScoreSums":
        """The sums for class numbers or for numbers, as `scoring` says. A row counts as often as its weight says."""
        if scoring not in _OF_CLASSES and len(y) > _ROWS_AT_ONCE:
            runs = (
                cls.of(
                    scoring, y[run], predictions[run], groups[run], None if weights is None else weights[run]
                )
                for run in spans(len(y), _ROWS_AT_ONCE)
            )
            return reduce(cls.merge, runs)
        parts = parts_of(groups)
        if scoring in _OF_CLASSES:
            classes = int(max(y.max(), predictions.max())) + 1

            def counted(labels: Array, is_counted: Array | None = None) -> Array:
                cells = np.bincount(
                    parts * classes + labels, _weighted(is_counted, weights), JACKKNIFE_PARTS * classes
                )
                return cells.reshape(JACKKNIFE_PARTS, classes)

            return cls(np.stack([counted(y), counted(predictions), counted(y, y == predictions)]))
        unit = float(max(_largest(y), _largest(predictions) * _LEAST_UNIT_SHARE, _LEAST_UNIT))
        scaled = y / unit
        center = np.mean(scaled)
        deviations = scaled - center
        errors = scaled - predictions / unit
        terms = (None, deviations, deviations**2, np.abs(errors), errors**2)
        sums = np.stack([np.bincount(parts, _weighted(term, weights), JACKKNIFE_PARTS) for term in terms])
        return cls(sums, center * unit, unit)

    def merge(self, other: "ScoreSums") -> "ScoreSums":
        """The sums of both sets of rows together."""
        if self.sums.ndim == 3:
            narrow, wide = sorted((self.sums, other.sums), key=np.size)
            return ScoreSums(wide + np.pad(narrow, ((0, 0), (0, 0), (0, wide.shape[2] - narrow.shape[2]))))
        if other.unit > self.unit:
            return other.merge(self)
        ratio = other.unit / self.unit
        gap = other.center / self.unit - self.center / self.unit
        degrees = np.array([[0], [1], [2], [1], [2]])  # of each sum, in the unit
        rows, linear, squares, absolute, squared = other.sums * ratio**degrees
        shifted = [rows, linear + rows * gap, squares + gap * (2 * linear + rows * gap), absolute, squared]
        return self._replace(sums=self.sums + shifted)

    def class_counts(self) -> Array:
        """For each part that has any rows, how many are of each class."""
        true = self.sums[0]
        return true[true.any(axis=1)]

    def counts_of(self, label: int) -> tuple[float, float, float]:
        """How often the class of this number is true, predicted, and both."""
        true, predicted, both = self.sums[:, :, label : label + 1].sum(axis=(1, 2))
        return float(true), float(predicted), float(both)

    def score(self, scoring: str) -> Score:
        """The score of all rows, and its standard error."""
        return self.jackknifed(scoring).score()

    def jackknifed(self, scoring: str) -> Jackknifed:
        """The score of all rows, and without each part that has any."""
        has_rows = self.sums[0].reshape(JACKKNIFE_PARTS, -1).any(axis=1)
        sums = self.sums[:, has_rows]
        total = sums.sum(axis=1, keepdims=True)
        with np.errstate(all="ignore"):
            (value,) = self._values(scoring, total)
            return Jackknifed(float(value), self._values(scoring, total - sums))

    def _values(self, scoring: str, sums: Array) -> Array:
        """A score for each entry along the second axis of `sums`."""
        if scoring in _OF_CLASSES:
            true, predicted, right = sums
            if scoring == "accuracy":
                return _accuracy(right.sum(axis=1), true.sum(axis=1))
            sizes = true if scoring == "balanced_accuracy" else (true + predicted) / 2
            return np.nansum(right / sizes, axis=1) / (sizes > 0).sum(axis=1)
        rows, linear, squares, absolute, squared = sums
        if scoring == "r2":
            return _r2(squared, squares - linear**2 / rows, if_constant=np.nan)
        if scoring == "neg_mean_absolute_error":
            return -self.unit * (absolute / rows)
        return -self.unit * np.sqrt(squared / rows)
