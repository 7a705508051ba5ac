"""The correlation distance: the cosine distance between two rows, once each has had its own mean taken off."""

import math
from typing import Any, NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.kernels.compile import inline, methods
from nearline.runtime.simd import Vector, as_double, fill, load_rows, store, transposed
from nearline.search.metrics.cosine import cosine_distance
from nearline.search.metrics.protocol import GROUP, Collector, MetricTraits, Point, summed_over_columns


def _constant_rows(values: Any) -> Array:
    """The numbers of the rows, dense or sparse, that have one value throughout, and so no correlation."""
    if not isinstance(values, np.ndarray):
        return np.flatnonzero(values.min(axis=1).toarray() == values.max(axis=1).toarray())
    suspects = np.flatnonzero(values[:, 0] == values[:, -1])
    for column in values.T:  # one at a time, as few suspects outlast the first few
        if not len(suspects):
            break
        suspects = suspects[column[suspects] == values[suspects, 0]]
    return suspects


_TRAITS = MetricTraits(
    is_measured=True,
    has_group_sums=True,
    filter_norm=2,
    ignores_length=True,
    takes_off_mean=True,
    find_undefined=_constant_rows,
)


@methods
class _CenteredPoint(NamedTuple):
    """A vector less its first value, and then less the mean of what that leaves."""

    point: Point
    first: float
    mean: float

    def at(self, j: int) -> float:
        return self.point.at(j) - self.first - self.mean


@inline
def _centered(point: Point, columns: int) -> _CenteredPoint:
    total = 0.0
    for j in range(columns):
        total += point.at(j) - point.at(0)
    return _CenteredPoint(point, point.at(0), total / columns)


@methods
class Correlation(NamedTuple):
    """The cosine distance between the centred vectors, and infinite if either is constant or cannot be centred.

    A vector x is centred to z − (Σ z_j)/n, where z = x − x₀. So an offset costs no digit, and a constant vector
    becomes exactly 0.
    """

    p: float = 2.0

    @property
    def traits(self) -> MetricTraits:
        return _TRAITS

    @property
    def group_sums(self) -> "CorrelationSums":
        return CorrelationSums()

    def measure(self, point: Point, query: Array) -> float:
        x = _centered(point, len(query))
        q = _centered(Point(query, 0, 1), len(query))
        product = point_square = query_square = 0.0
        for j in range(len(query)):
            product += x.at(j) * q.at(j)
            point_square += x.at(j) * x.at(j)
            query_square += q.at(j) * q.at(j)
        return _distance((product, point_square, query_square), x, q, len(query))

    def norm_radius(self, distance: float) -> float:
        return math.sqrt(2 * distance)


@methods
class _Totals(NamedTuple):
    """The first pass over the columns, which sums each vector's differences from its first value."""

    firsts: Vector
    query_first: float

    def with_column(self, sums: Any, values: Vector, q: float) -> Any:
        totals, query_total = sums
        return totals + (values - self.firsts), query_total + (q - self.query_first)


@methods
class CorrelationSums(NamedTuple):
    """The `GroupSums` of correlation: the first values and the means, and then cosine's three sums."""

    unused: int = 0  # Numba cannot call a method of a tuple without fields

    def first_sums(self, data: Array, starts: Array, query: Array) -> Any:
        zeros = fill(0.0, GROUP, 1)
        firsts = as_double(transposed(load_rows(data, starts, 0, GROUP, 1)))
        totals, query_total = summed_over_columns(
            _Totals(firsts, query[0]), (zeros, 0.0), data, starts, query
        )
        return (firsts, totals / len(query), query[0], query_total / len(query)), zeros, zeros, 0.0

    def with_column(self, sums: Any, values: Vector, q: float) -> Any:
        centers, products, squares, query_square = sums
        firsts, means, query_first, query_mean = centers
        values = values - firsts - means
        q = q - query_first - query_mean
        return centers, products + values * q, squares + values * values, query_square + q * q

    def offer_group(
        self, sums: Any, scratch: Array, data: Array, rows: Array, query: Array, found: Collector
    ) -> None:
        (_, means, query_first, query_mean), products, squares, query_square = sums
        store(scratch, 0, products)
        store(scratch, GROUP, squares)
        store(scratch, 2 * GROUP, means)
        q = _CenteredPoint(Point(query, 0, 1), query_first, query_mean)
        for i in range(len(rows)):
            point = Point(data[rows[i]], 0, 1)
            x = _CenteredPoint(point, point.at(0), scratch[2 * GROUP + i])
            distance = _distance((scratch[i], scratch[GROUP + i], query_square), x, q, len(query))
            if distance <= found.worst():
                found.offer(distance, rows[i])


@inline
def _distance(sums: tuple[float, float, float], x: _CenteredPoint, q: _CenteredPoint, columns: int) -> float:
    _, point_square, query_square = sums
    if (point_square == 0 and _is_zero(x, columns)) or (query_square == 0 and _is_zero(q, columns)):
        return math.inf
    distance = cosine_distance(sums, x, q, columns)
    return math.inf if math.isnan(distance) else distance


@inline
def _is_zero(x: _CenteredPoint, columns: int) -> bool:
    j = 0
    while j < columns and x.at(j) == 0:
        j += 1
    return j == columns
