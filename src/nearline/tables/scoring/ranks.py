"""How well the probabilities of a positive class rank the rows: the area under the ROC curve, and precision.

These need the rows in order, which no sum can give. So each row's probability is kept, up to a limit. Past that,
probabilities are rounded to a fine grid of log-odds, and equal ones are counted together.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import special

from nearline.estimators.measures import JACKKNIFE_PARTS, Jackknifed, parts_of
from nearline.runtime.arrays import Array

_MOST_EXACT_ROWS = 1 << 18
# The grid's step in log-odds, and its reach on either side. It moves an area by under 1e-4.
_STEP = 1 / 32
_REACH = 16
_CELLS = 2 * JACKKNIFE_PARTS


class RankCurve(NamedTuple):
    """For each distinct probability, the highest first, how many rows of each class have at least that."""

    thresholds: Array
    found: Array  # of the positive class
    false_alarms: Array

    def area(self) -> float:
        """The area under the ROC curve: the chance that a positive row outranks a negative one. A tie counts half."""
        found_before = np.append(0, self.found[:-1])
        pairs = np.diff(self.false_alarms, prepend=0) @ (self.found + found_before) / 2
        return float(pairs / (self.found[-1] * self.false_alarms[-1]))

    def precisions(self) -> Array:
        """At each threshold, the share of the rows that reach it that are positive."""
        return self.found / np.maximum(self.found + self.false_alarms, np.finfo(float).tiny)

    def average_precision(self) -> float:
        """The mean precision at the thresholds of the positive rows."""
        return float(np.diff(self.found, prepend=0) @ self.precisions() / self.found[-1])


class RankSums(NamedTuple):
    """The probabilities that some rows were given of the positive class. They can be merged."""

    probabilities: Array
    cells: Array  # twice the part of the jackknife, and one more for a positive row
    counts: Array  # of the rows that each entry stands for

    @classmethod
    def of(
        cls, probabilities: Array, is_positive: Array, groups: Array, weights: Array | None = None
    ) -> "RankSums":
        cells = (2 * parts_of(groups) + is_positive).astype(np.uint8)
        return cls(probabilities, cells, np.ones(len(cells)) if weights is None else weights)._within_limit()

    def merge(self, other: Self) -> "RankSums":
        """Those of both sets of rows together."""
        return RankSums(*map(np.concatenate, zip(self, other, strict=True)))._within_limit()

    def _within_limit(self) -> "RankSums":
        if self.counts.sum() <= _MOST_EXACT_ROWS:
            return self
        steps = np.rint((np.clip(special.logit(self.probabilities), -_REACH, _REACH) + _REACH) / _STEP)
        counts = np.bincount(steps.astype(np.intp) * _CELLS + self.cells, self.counts)
        used = np.flatnonzero(counts)
        steps, cells = np.divmod(used, _CELLS)
        return RankSums(special.expit(steps * _STEP - _REACH), cells.astype(np.uint8), counts[used])

    def curve(self) -> RankCurve:
        """The curve of all rows."""
        lowered, places = np.unique(-self.probabilities, return_inverse=True)
        return self._curve(-lowered, places, self.counts)

    def _curve(self, thresholds: Array, places: Array, counts: Array) -> RankCurve:
        by_class = np.bincount(2 * places + self.cells % 2, counts, 2 * len(thresholds)).reshape(-1, 2)
        false_alarms, found = by_class.cumsum(axis=0).T
        return RankCurve(thresholds, found, false_alarms)

    def value(self, measure: str) -> float:
        """The "roc_auc" or the "average_precision" of all rows. It is NaN where a class is absent."""
        return _measured(self.curve(), measure)

    def jackknifed(self, measure: str) -> Jackknifed:
        """That value, and the same without each part that has any rows."""
        lowered, places = np.unique(-self.probabilities, return_inverse=True)
        parts = self.cells // 2
        replicates = [
            _measured(self._curve(-lowered, places, np.where(parts == part, 0, self.counts)), measure)
            for part in np.unique(parts)
        ]
        return Jackknifed(
            _measured(self._curve(-lowered, places, self.counts), measure), np.array(replicates)
        )


def _measured(curve: RankCurve, measure: str) -> float:
    with np.errstate(all="ignore"):
        return curve.area() if measure == "roc_auc" else curve.average_precision()
