"""Lp distances with a weight for each column, and the squared Euclidean distance. All are embedded metrics.

A weighted distance is the plain formula wherever that stays in the range of float64. Elsewhere it is worked out again
by slower steps, which leave the range only if the result does.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nearline.runtime import arguments
from nearline.runtime.arrays import Array, frozen
from nearline.runtime.errors import ArgumentError
from nearline.runtime.kernels.compile import inline, methods, outline
from nearline.search.metrics.embedded.embedding import EMBEDDED, checked_parameter, widened
from nearline.search.metrics.lp import Euclidean, Lp, minkowski
from nearline.search.metrics.protocol import TINY, MetricTraits, Point

_LEAST_NORMAL = 2.0**-1022
_LARGEST = float(np.finfo(np.float64).max)
# A power that underflows is wrong by up to 2^-1074. A weight within this factor of 1 leaves that far below the last
# digit of a sum of at least TINY, and cannot by itself take a sum out of range.
_MODERATE = 2.0**100
# Embedded coordinates are cut off here, which leaves room to add up their differences over 2^22 columns.
_FARTHEST = 2.0**1000


@methods
class WeightedMinkowski(NamedTuple):
    """The distance (Σ w_j |x_j − q_j|^p)^(1/p). For p = ∞, the largest difference in a column of positive weight.

    It is embedded by scaling column j by w_j^(1/p).
    """

    p: float
    weights: Array
    are_moderate: bool  # whether every positive weight is within a factor _MODERATE of 1
    least_total: float  # the least Σ w_j |d_j|^p that no underflow of a power can have spoilt

    @classmethod
    def of(cls, p: float, weights: Array) -> "WeightedMinkowski":
        heaviest = float(weights.max())
        lightest = float(weights.min(where=weights > 0, initial=1))
        are_moderate = lightest >= 1 / _MODERATE and heaviest <= _MODERATE
        return cls(p, weights, are_moderate, TINY * max(1.0, heaviest / _MODERATE))

    @property
    def traits(self) -> MetricTraits:
        return EMBEDDED

    def measure(self, point: Point, query: Array) -> float:
        if self.are_moderate or self.p == math.inf:
            distance = _lp_of_gaps(self, point, query)
            if distance < math.inf or self.p == math.inf:
                return distance
        else:
            total, _ = _power_sum(self, point, query, 1.0)
            if self.least_total <= total < math.inf:
                return _root(total, self.p)
        return _lp_of_weighted_gaps(self.p, self.weights, point, query)

    def embed(self, rows: Array, origin: Array) -> Array:
        # A smaller scale, or a coordinate that is cut off, only brings rows closer, so the bound still holds.
        # A subnormal scale is dropped because it may have been rounded up by far more than the slack.
        scales = np.minimum(self.weights ** (1 / self.p), _LARGEST)
        scales[(self.weights == 0) | (scales < _LEAST_NORMAL)] = 0
        points = rows - origin
        np.clip(points, -_LARGEST, _LARGEST, out=points)
        points *= scales
        return np.clip(points, -_FARTHEST, _FARTHEST, out=points)

    def inner_metric(self, columns: int) -> Lp:
        return minkowski(self.p, columns)

    def inner_radii(self, radii: Array, queries: Array, origin: Array) -> Array:
        sizes = np.abs(self.embed(queries, origin)).sum(axis=1)
        radii = widened(radii, sizes, len(origin), self.p)
        if self.p >= 1:
            return radii
        # Below p = 1 errors do not add in the distance but in its p-th power.
        return (radii**self.p + len(origin) * ((sizes + radii) * 2.0**-48) ** self.p) ** (1 / self.p)

    def separating_columns(self) -> Array | None:
        return self.weights > 0


def weighted_minkowski(p: float, w: ArrayLike, columns: int) -> WeightedMinkowski:
    """The weighted Lp metric, given a weight of at least 0 for each column."""
    return WeightedMinkowski.of(arguments.number("p", p, ends="(]"), checked_parameter("w", w, (columns,)))


def standardised_euclidean(V: ArrayLike, columns: int) -> WeightedMinkowski:
    """The Euclidean metric in which each column's weight is the inverse of its variance."""
    variances = checked_parameter("V", V, (columns,))
    if variances.min() == 0:
        raise ArgumentError(
            f"V must be positive, but column {variances.argmin()} has no variance; drop that column"
        )
    if variances.min() <= 1 / _LARGEST:
        raise ArgumentError(
            f"V is so small in column {variances.argmin()} that its inverse overflows float64; scale that column up"
        )
    return WeightedMinkowski.of(2.0, frozen(1 / variances))


@methods
class SquaredEuclidean(NamedTuple):
    """The distance Σ (x_j − q_j)². It is not a true metric, but it orders rows as the Euclidean one does."""

    p: float = 2.0

    @property
    def traits(self) -> MetricTraits:
        return EMBEDDED

    def measure(self, point: Point, query: Array) -> float:
        total = 0.0
        for j in range(len(query)):
            total += (point.at(j) - query[j]) * (point.at(j) - query[j])
        return total

    def embed(self, rows: Array, origin: Array) -> Array:
        return rows

    def inner_metric(self, columns: int) -> Lp:
        return Euclidean()

    def inner_radii(self, radii: Array, queries: Array, origin: Array) -> Array:
        return np.sqrt(widened(radii, 0, len(origin)))

    def separating_columns(self) -> Array | None:
        return None


@outline
def _lp_of_gaps(metric: WeightedMinkowski, point: Point, query: Array) -> float:
    """(Σ w_j d_j^p)^(1/p), where d = |x − q|. Out of range, d is divided by the largest."""
    total, largest = _power_sum(metric, point, query, 1.0)
    if metric.p == math.inf:
        return largest
    if TINY <= total < math.inf:
        return _root(total, metric.p)
    if largest == 0 or largest == math.inf:
        return largest
    total, _ = _power_sum(metric, point, query, largest)
    return largest * _root(total, metric.p)


@inline
def _power_sum(metric: WeightedMinkowski, point: Point, query: Array, unit: float) -> tuple[float, float]:
    """Σ w_j (d_j / unit)^p, and the largest gap, both over the columns of positive weight."""
    total = largest = 0.0
    for j in range(len(query)):
        gap = abs(point.at(j) - query[j])
        weight = metric.weights[j]
        if weight > 0:
            largest = max(largest, gap)
            total += weight * _power(gap / unit, metric.p)
    return total, largest


@inline
def _power(gap: float, p: float) -> float:
    if p == 2:
        return gap * gap
    if p in (1.0, math.inf):  # for ∞ the sum is not used
        return gap
    return gap**p


@inline
def _root(total: float, p: float) -> float:
    if p == 2:
        return math.sqrt(total)
    if p == 1:
        return total
    return total ** (1 / p)


@outline
def _lp_of_weighted_gaps(p: float, weights: Array, point: Point, query: Array) -> float:
    """(Σ w_j |d_j|^p)^(1/p) for finite p and any weights, by steps that leave the range only if the result does."""
    largest = total = 0.0
    for j in range(len(query)):
        gap = _weighted_gap(p, weights[j], point.at(j), query[j])
        largest = max(largest, gap)
        total += gap
    if p <= 1:
        return _root(total, p)
    if largest == 0 or largest == math.inf:
        return largest
    total = 0.0
    for j in range(len(query)):
        total += (_weighted_gap(p, weights[j], point.at(j), query[j]) / largest) ** p
    return largest * _root(total, p)


@outline
def _weighted_gap(p: float, weight: float, x: float, q: float) -> float:
    """w^(1/p) |x − q| for p ≥ 1, and w |x − q|^p below that. Either way no exponent is above 1."""
    if weight == 0 or x == q:
        return 0.0
    gap = abs(x - q)
    unit = 1.0
    if gap == math.inf:
        gap = abs(x / 2 - q / 2)
        unit = 2.0
    if p >= 1:
        return _power_times(weight, 1 / p, gap) * unit
    return _power_times(gap, p, weight) * unit**p


@inline
def _power_times(base: float, exponent: float, factor: float) -> float:
    """base^exponent · factor, for an exponent of at most 1, without rounding the power to a subnormal number."""
    if base >= _LEAST_NORMAL:
        return base**exponent * factor
    lift = 2.0**64  # makes every subnormal number normal
    return (base * lift) ** exponent * factor / lift**exponent
