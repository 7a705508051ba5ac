"""The cosine distance, with all that a search needs to know of it."""

import math
from typing import Any, NamedTuple

from nearline.runtime.arrays import Array
from nearline.runtime.kernels.compile import inline, methods, outline
from nearline.runtime.simd import Vector, fill, maximum, store
from nearline.search.metrics.lp_sparse import MOST_SLACK, sparse_slack
from nearline.search.metrics.protocol import GROUP, Collector, MetricTraits, Point

# Below this cosine distance, 1 − cos has lost a third of its digits to cancellation.
_NEARLY_PARALLEL = 2.0**-16

_TRAITS = MetricTraits(
    is_measured=True,
    has_group_sums=True,
    has_sparse_bound=True,
    filter_norm=2,
    ignores_length=True,
    zero_query_distance=1.0,
)


@methods
class Cosine(NamedTuple):
    """The distance 1 − x·q / √(x·x q·q), at most 2, and 1 if either vector is zero.

    Where that is below 2^-16, or a squared length is outside 2^±500, it is ½ Σ (x_j/‖x‖ − q_j/‖q‖)² instead,
    after dividing each vector by its largest element. That keeps small angles apart, and puts exact multiples
    at exactly 0.
    """

    p: float = 2.0  # it ranks unit vectors as this Lp distance does

    @property
    def traits(self) -> MetricTraits:
        return _TRAITS

    @property
    def group_sums(self) -> "CosineSums":
        return CosineSums()

    def sparse_bound(self, entries: int) -> "CosineSparseBound":
        return CosineSparseBound(sparse_slack(self.p, entries))

    def measure(self, point: Point, query: Array) -> float:
        product = point_square = query_square = 0.0
        for j in range(len(query)):
            product += point.at(j) * query[j]
            point_square += point.at(j) * point.at(j)
            query_square += query[j] * query[j]
        return cosine_distance((product, point_square, query_square), point, Point(query, 0, 1), len(query))

    def norm_radius(self, distance: float) -> float:
        """Between unit vectors, ‖x − q‖² is twice the cosine distance."""
        return math.sqrt(2 * distance)


@methods
class CosineSums(NamedTuple):
    """The `GroupSums` of cosine: x·q and x·x for each row, and q·q."""

    unused: int = 0  # Numba cannot call a method of a tuple without fields

    def first_sums(self, data: Array, starts: Array, query: Array) -> Any:
        return fill(0.0, GROUP, 1), fill(0.0, GROUP, 1), 0.0

    def with_column(self, sums: Any, values: Vector, q: float) -> Any:
        products, squares, query_square = sums
        return products + values * q, squares + values * values, query_square + q * q

    def offer_group(
        self, sums: Any, scratch: Array, data: Array, rows: Array, query: Array, found: Collector
    ) -> None:
        products, squares, query_square = sums
        store(scratch, 0, products)
        store(scratch, GROUP, squares)
        for i in range(len(rows)):
            point = Point(data[rows[i]], 0, 1)
            own_sums = (scratch[i], scratch[GROUP + i], query_square)
            distance = cosine_distance(own_sums, point, Point(query, 0, 1), len(query))
            if distance <= found.worst():
                found.offer(distance, rows[i])


@methods
class CosineSparseBound(NamedTuple):
    """The `SparseBound` of cosine. Sizes are squared lengths, and the shared sum is x·q.

    If no row has over m entries, 1 − x·q/(‖x‖‖q‖) is within (4m + 16) 2^-53 of the reference, and `slack` is many
    times that. To spare a root for each row, the limit is the least that the signed square of the cosine can be.
    """

    slack: float

    def size_term(self, value: float) -> float:
        return value * value

    def shared_term(self, x: float, q: float) -> float:
        return x * q

    def exclusion_limit(self, distance: float) -> float:
        cosine = 1 - distance - self.slack
        return cosine * abs(cosine) - self.slack**2

    def excludes(self, row_size: float, query_size: float, shared: float, limit: float) -> bool:
        are_ordinary = is_ordinary_square(row_size) and is_ordinary_square(query_size)
        return (
            are_ordinary and shared * abs(shared) < limit * row_size * query_size and self.slack < MOST_SLACK
        )


@inline
def is_ordinary_square(square: float) -> bool:
    """Whether a squared length is far enough from overflow and underflow to be multiplied by another."""
    return 2.0**-500 < square < 2.0**500


@inline
def cosine_distance(sums: tuple[float, float, float], point: Any, query: Any, columns: int) -> float:
    """The distance between two vectors that have `at`, from their sums x·q, x·x and q·q."""
    product, point_square, query_square = sums
    if is_ordinary_square(point_square) and is_ordinary_square(query_square):
        distance = 1 - product / math.sqrt(point_square * query_square)
        if distance >= _NEARLY_PARALLEL:
            return min(distance, 2.0)
    return _half_squared_chord(point, query, columns)


@outline
def _half_squared_chord(point: Any, query: Any, columns: int) -> float:
    point_unit, point_length = _unit_and_length(point, columns)
    query_unit, query_length = _unit_and_length(query, columns)
    if point_unit == 0 or query_unit == 0:
        return 1.0
    total = 0.0
    for j in range(columns):
        difference = point.at(j) / point_unit / point_length - query.at(j) / query_unit / query_length
        total += difference * difference
    return min(total / 2, 2.0)


@inline
def _unit_and_length(point: Any, columns: int) -> tuple[float, float]:
    """The size of the largest element, and the vector's length in that unit."""
    unit = square = 0.0
    for j in range(columns):
        unit = maximum(unit, abs(point.at(j)))
    for j in range(columns):
        square += (point.at(j) / unit) * (point.at(j) / unit)
    return unit, math.sqrt(square)
