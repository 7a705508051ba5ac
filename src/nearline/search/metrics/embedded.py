"""Metrics that are searched through an embedding: a map e of the rows under which a plain Lp search bounds them.

Each has its reference distance, `measure`, and for `EmbeddedIndex`:

- `embed(rows, origin)`, the map, in float64;
- `inner(columns)`, the Lp metric to use on its result;
- `inner_radii(radii, queries, origin)`: a row within a radius is within this inner distance of the query, the
  rounding of the embedding and of both distances included.

The allowances for rounding are relative, by _SLACK, and absolute, in proportion to the query's own size. The latter
also covers the row's, since a row within reach is no larger than the query plus that reach.
"""

import math
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nearline.runtime import arguments
from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array, check_finite, frozen, real_array
from nearline.runtime.errors import NearlineError
from nearline.runtime.kernels.compile import inline, methods, outline
from nearline.runtime.parallel.threads import run_interruptibly
from nearline.search.metrics.reference import TINY, Euclidean, Lp, Point, minkowski

# Thousands of times the rounding of a sum over a thousand columns, and still too small to cost any search time.
_SLACK = 2.0**-30
_LEAST_NORMAL = 2.0**-1022
_LARGEST = float(np.finfo(np.float64).max)
# A power that underflows is wrong by up to 2^-1074. A weight within this factor of 1 leaves that far below the last
# digit of a sum of at least TINY, and cannot by itself take a sum out of range.
_MODERATE = 2.0**100
# Embedded coordinates are cut off here, which leaves room to add up their differences over 2^22 columns.
_FARTHEST = 2.0**1000


@outline
def _lp_of(metric: Any, point: Point, query: Array) -> float:
    """(Σ w_j |d_j|^p)^(1/p) of the metric's gaps d and weights w; out of range, on d over the largest."""
    total, largest = _power_sum(metric, point, query, 1.0)
    if metric.p == math.inf:
        return largest
    if TINY <= total < math.inf:
        return _root(total, metric.p)
    if largest == 0 or largest == math.inf:
        return largest
    return largest * _root(_power_sum(metric, point, query, largest)[0], metric.p)


@inline
def _power_sum(metric: Any, point: Point, query: Array, unit: float) -> tuple[float, float]:
    total = largest = 0.0
    for j in range(len(query)):
        gap, weight = metric.gap(point.at(j), query[j], j)
        if weight > 0:
            largest, gap = max(largest, gap), gap / unit
            total += weight * (
                gap * gap if metric.p == 2 else gap if metric.p in (1.0, math.inf) else gap**metric.p
            )
    return total, largest


@inline
def _root(total: float, p: float) -> float:
    return math.sqrt(total) if p == 2 else total if p == 1 else total ** (1 / p)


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


def _widened(radii: Array, sizes: Array | float, columns: int, p: float = 2) -> Array:
    slack = _SLACK * (1 + columns / 1000) / min(p, 1)
    return (radii + TINY) * (1 + slack) + sizes * 2.0**-48


@methods
class WeightedMinkowski(NamedTuple):
    """(Σ w_j |x_j − q_j|^p)^(1/p); for p = ∞, the largest difference among the columns of positive weight."""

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

    def gap(self, x: float, q: float, j: int) -> tuple[float, float]:
        return abs(x - q), self.weights[j]

    def measure(self, point: Point, query: Array) -> float:
        if self.are_moderate or self.p == math.inf:
            distance = _lp_of(self, point, query)
            if distance < math.inf or self.p == math.inf:
                return distance
        else:
            total = _power_sum(self, point, query, 1.0)[0]
            if self.least_total <= total < math.inf:
                return _root(total, self.p)
        return _lp_of_weighted_gaps(self.p, self.weights, point, query)

    def embed(self, rows: Array, origin: Array) -> Array:
        # A smaller scale, or a coordinate that is cut off, only brings rows closer, so the bound still holds.
        # A subnormal scale is dropped because it may have been rounded up by far more than _SLACK.
        scales = np.minimum(self.weights ** (1 / self.p), _LARGEST)
        scales[(self.weights == 0) | (scales < _LEAST_NORMAL)] = 0
        points = rows - origin
        np.clip(points, -_LARGEST, _LARGEST, out=points)
        points *= scales
        return np.clip(points, -_FARTHEST, _FARTHEST, out=points)

    def inner(self, columns: int) -> Lp:
        return minkowski(self.p, columns)

    def inner_radii(self, radii: Array, queries: Array, origin: Array) -> Array:
        size = np.abs(self.embed(queries, origin)).sum(axis=1)
        radii = _widened(radii, size, len(origin), self.p)
        # Below p = 1 errors do not add in the distance but in its p-th power.
        return (
            radii
            if self.p >= 1
            else (radii**self.p + len(origin) * ((size + radii) * 2.0**-48) ** self.p) ** (1 / self.p)
        )


@methods
class SquaredEuclidean(NamedTuple):
    """Σ (x_j − q_j)²."""

    p: float = 2.0

    def measure(self, point: Point, query: Array) -> float:
        total = 0.0
        for j in range(len(query)):
            total += (point.at(j) - query[j]) * (point.at(j) - query[j])
        return total

    def embed(self, rows: Array, origin: Array) -> Array:
        return rows

    def inner(self, columns: int) -> Lp:
        return Euclidean()

    def inner_radii(self, radii: Array, queries: Array, origin: Array) -> Array:
        return np.sqrt(_widened(radii, 0, len(origin)))


@methods
class Mahalanobis(NamedTuple):
    """√(Σ_i d_i Σ_j VI_ij d_j) for d = x − q, or 0 if that sum is negative; out of range, scaled by a power of 4."""

    inverse: Array
    whitening: Array  # W, for which VI − WWᵀ stays positive semi-definite under the rounding of that sum
    condition: float  # bounds |d|·|W| over ‖dW‖; 0 where VI is too near singular for any such W

    def measure(self, point: Point, query: Array) -> float:
        total = _quadratic_form(self.inverse, point, query)
        if TINY <= abs(total) < math.inf:
            return math.sqrt(max(total, 0.0))
        return _rescaled_mahalanobis(self.inverse, point, query)

    def embed(self, rows: Array, origin: Array) -> Array:
        return (rows - origin) @ self.whitening

    def inner(self, columns: int) -> Lp:
        return Euclidean()

    def inner_radii(self, radii: Array, queries: Array, origin: Array) -> Array:
        # A product of n terms is wrong by at most (n + 1) 2^-53 |x − origin|·|W| in each coordinate.
        sizes = (np.abs(queries - origin) @ np.abs(self.whitening)).sum(axis=1)
        growth = 1 + (len(origin) + 1) * self.condition * 2.0**-50
        return _widened(radii, (len(origin) + 1) * sizes, len(origin)) * growth


@outline
def _quadratic_form(matrix: Array, point: Point, query: Array) -> float:
    total = 0.0
    for i in range(len(query)):
        inner = 0.0
        for j in range(len(query)):
            inner += matrix[i, j] * (point.at(j) - query[j])
        total += (point.at(i) - query[i]) * inner
    return total


@outline
def _rescaled_mahalanobis(matrix: Array, point: Point, query: Array) -> float:
    """The root of `_quadratic_form`, with the same roundings, but with each factor's exponent kept apart."""
    half = _largest_exponent(matrix, point, query) // 2  # the sum is taken in units of 4^half
    total = 0.0
    for i in range(len(query)):
        left, left_exponent = _split_difference(point.at(i), query[i])
        if left == 0:
            continue
        inner = 0.0
        for j in range(len(query)):
            entry, entry_exponent = math.frexp(matrix[i, j])
            right, right_exponent = _split_difference(point.at(j), query[j])
            inner += math.ldexp(entry * right, left_exponent + entry_exponent + right_exponent - 2 * half)
        total += left * inner
    return math.ldexp(math.sqrt(max(total, 0.0)), half)


@inline
def _largest_exponent(matrix: Array, point: Point, query: Array) -> int:
    """The largest binary exponent among the terms d_i VI_ij d_j that are not 0, to within 2."""
    largest = -3 * 1074  # that of three factors which are each the least float64
    for i in range(len(query)):
        left, left_exponent = _split_difference(point.at(i), query[i])
        if left == 0:
            continue
        for j in range(len(query)):
            entry, entry_exponent = math.frexp(matrix[i, j])
            right, right_exponent = _split_difference(point.at(j), query[j])
            if entry != 0 and right != 0:
                largest = max(largest, left_exponent + entry_exponent + right_exponent)
    return largest


@inline
def _split_difference(x: float, q: float) -> tuple[float, int]:
    """The mantissa and exponent of x − q, even where that overflows."""
    overflows = abs(x - q) == math.inf
    mantissa, exponent = math.frexp(x / 2 - q / 2 if overflows else x - q)
    return mantissa, exponent + 1 if overflows else exponent


def check_radians(rows: Array) -> None:
    """Refuse (latitude, longitude) that can only be degrees."""
    if (beyond := (np.abs(rows) > np.array([math.pi / 2, 2 * math.pi]) + 1e-6).any(axis=1)).any():
        raise NearlineError(
            f"haversine needs (latitude, longitude) in radians, but a row holds {rows[np.argmax(beyond)].tolist()}; "
            "put latitude first, and convert degrees with numpy.radians"
        )


@methods
class Haversine(NamedTuple):
    """2 arcsin √(sin²(Δlat / 2) + cos lat₁ cos lat₂ sin²(Δlon / 2)). Embedded on the unit sphere."""

    p: float = 2.0

    def measure(self, point: Point, query: Array) -> float:
        up, across = math.sin((point.at(0) - query[0]) / 2), math.sin((point.at(1) - query[1]) / 2)
        square = up * up + math.cos(point.at(0)) * math.cos(query[0]) * (across * across)
        return 2 * math.asin(math.sqrt(min(max(square, 0.0), 1.0)))

    def embed(self, rows: Array, origin: Array) -> Array:
        check_radians(rows)
        latitude, longitude = rows.astype(np.float64).T
        ring = np.cos(latitude)
        return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])

    def inner(self, columns: int) -> Lp:
        return Euclidean()

    def inner_radii(self, radii: Array, queries: Array, origin: Array) -> Array:
        # Just past a pole, as float32 can be, the two terms of the formula cancel; 2^-36 covers that too.
        return _widened(2 * np.sin(np.minimum(radii, math.pi) / 2), 2.0**12, 3)


@methods
class Periodic(NamedTuple):
    """Lp of the shorter way round in each column of positive size. Such a column is embedded as a circle."""

    p: float
    sizes: Array

    def gap(self, x: float, q: float, j: int) -> tuple[float, float]:
        gap, size = abs(x - q), self.sizes[j]
        if size > 0:
            gap = np.fmod(gap, size) if gap >= size else gap
            gap = min(gap, size - gap) if gap == gap else 0.0
        return gap, 1.0

    def measure(self, point: Point, query: Array) -> float:
        return _lp_of(self, point, query)

    def embed(self, rows: Array, origin: Array) -> Array:
        sizes, wraps = self.sizes[self.sizes > 0], self.sizes > 0
        angles = np.fmod(rows[:, wraps], sizes) / sizes * math.tau
        return np.hstack(
            [np.cos(angles) * (sizes / math.tau), np.sin(angles) * (sizes / math.tau), rows[:, ~wraps]]
        )

    def inner(self, columns: int) -> Lp:
        return Euclidean()

    def inner_radii(self, radii: Array, queries: Array, origin: Array) -> Array:
        # A chord is shorter than its arc, and ‖v‖₂ ≤ stretch·‖v‖_p. The rows lie inside the box.
        stretch, wraps = len(origin) ** max(0, 1 / 2 - 1 / self.p), self.sizes > 0
        return _widened(
            radii * stretch, self.sizes.sum() + np.abs(queries[:, wraps]).sum(axis=1), len(origin)
        )


EmbeddedMetric: TypeAlias = WeightedMinkowski | SquaredEuclidean | Mahalanobis | Haversine | Periodic


def warn_of_underflow(metric: EmbeddedMetric, data: Any, queries: Any, distances: Array, rows: Array) -> None:
    """Warn if a query's last neighbour at distance 0 is there by rounding alone. Rows are dense or sparse."""
    if isinstance(metric, WeightedMinkowski):
        counted = metric.weights > 0
    elif isinstance(metric, Mahalanobis) and metric.condition > 0:  # a singular VI has true zeros
        counted = np.ones(data.shape[1], bool)
    else:
        return
    places = np.flatnonzero(distances[:, 0] == 0)
    if not len(places):
        return
    lasts = rows[places, (distances[places] == 0).sum(axis=1) - 1]
    if ((data[lasts] != queries[places]) @ counted).any():
        warn(
            "some distances are too small for float64 and count as 0; scale the data or the metric's weights up"
        )


def _parameter(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    array = np.array(real_array(value, name), np.float64)
    if array.shape != shape:
        raise NearlineError(f"{name} must have the shape {shape}, to match the columns; got {array.shape}")
    check_finite(array, name)
    if len(shape) == 1 and array.min() < 0:
        raise NearlineError(f"{name} cannot contain negative values")
    return frozen(array)


def weighted_minkowski(p: float, w: Any, columns: int) -> WeightedMinkowski:
    """For one weight of at least 0 for each column."""
    return WeightedMinkowski.of(arguments.number("p", p, ends="(]"), _parameter("w", w, (columns,)))


def squared_euclidean() -> SquaredEuclidean:
    """Not a true metric, but ordered as one."""
    return SquaredEuclidean()


def standardised_euclidean(V: Any, columns: int) -> WeightedMinkowski:
    """For a positive variance for each column, whose inverse is its weight."""
    variances = _parameter("V", V, (columns,))
    if variances.min() == 0:
        raise NearlineError(
            f"V must be positive, but column {variances.argmin()} has no variance; drop that column"
        )
    if variances.min() <= 1 / _LARGEST:
        raise NearlineError(
            f"V is so small in column {variances.argmin()} that its inverse overflows float64; scale that column up"
        )
    return WeightedMinkowski.of(2.0, frozen(1 / variances))


def mahalanobis(VI: Any, columns: int) -> Mahalanobis:
    """For an inverse covariance matrix."""
    inverse = _parameter("VI", VI, (columns, columns))
    units = np.sqrt(np.abs(inverse.diagonal()))
    units[units == 0] = 1
    with np.errstate(over="ignore"):
        # No entry of a positive semi-definite matrix is now beyond 1. One that is cut off leaves nothing excluded.
        balanced = np.clip(inverse / units / units[:, None], -_MODERATE, _MODERATE)
    values, vectors = run_interruptibly(partial(np.linalg.eigh, (balanced + balanced.T) / 2))
    # Bounds, on the unit-diagonal matrix, the rounding of the eigenvalues and of the reference's double sum.
    doubt = (columns + 4) * 2.0**-48 * np.linalg.norm(balanced)
    if values[0] < -max(doubt, 1e-8 * values[-1]):
        warn("VI is not positive semi-definite, as an inverse covariance is; a negative square counts as 0")
    if values[0] <= 2 * doubt:  # nothing can be excluded, so every row is measured
        return Mahalanobis(inverse, frozen(np.zeros((columns, 1))), 0.0)
    roots = np.sqrt(values - doubt)
    return Mahalanobis(
        inverse, frozen(units[:, None] * vectors * roots), float(columns * roots[-1] / roots[0])
    )


def haversine(columns: int) -> Haversine:
    """For rows of latitude and longitude."""
    if columns != 2:
        raise NearlineError(
            f"Haversine distance only valid in 2 dimensions, latitude and longitude; got {columns}"
        )
    return Haversine()


def periodic(p: float, boxsize: Any, columns: int) -> Periodic:
    """For a box of one size, or one for each column."""
    sizes = np.full(columns, boxsize) if np.shape(boxsize) in ((), (1,)) else boxsize
    return Periodic(arguments.number("p", p, 1, ends="[]"), _parameter("boxsize", sizes, (columns,)))
