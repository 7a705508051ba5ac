"""The reference distances: the one definition of each metric, which every search returns bit for bit.

All arithmetic is float64, sums run from the first column to the last, and nothing is fused.

An Lp metric has four parts, so that vector code can share the work:

- `add(total, difference)` builds a *total* column by column, on scalars or vectors alike;
- `reach(distance)` is a total that no row within that distance exceeds;
- `sure(distance)` is a total that no row beyond that distance is within;
- `finish(total, point, query)` turns a row's total into its distance.

`add` never decreases when |difference| or `total` grows, rounding included. So the total of the gaps between
a query and a box is at most the total of any row inside the box, with no allowance for error.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.kernels.compile import inline, methods, outline
from nearline.runtime.simd import Vector, maximum

# A sum of powers below TINY may have lost digits to underflow, and is taken again on scaled differences.
TINY = 2.0**-900
_RESCALE = 2.0**600
# Below this cosine distance, 1 − cos has lost a third of its digits to cancellation.
_NEARLY_PARALLEL = 2.0**-16


@methods
class Point(NamedTuple):
    """A stored row, wherever it lies: coordinate j is `values[start + j * stride]`."""

    values: Array
    start: int
    stride: int

    def at(self, j: int) -> float:
        return np.float64(self.values[self.start + j * self.stride])


@inline
def _measure(metric: Any, point: Point, query: Array) -> float:
    total = 0.0
    for j in range(len(query)):
        total = metric.add(total, point.at(j) - query[j])
    return metric.finish(total, point, query)


@methods
class Manhattan(NamedTuple):
    """Σ |x_j − q_j|."""

    p: float = 1.0

    def add(self, total: Vector, difference: Vector) -> Vector:
        return total + abs(difference)

    def reach(self, distance: float) -> float:
        return distance

    def sure(self, distance: float) -> float:
        return distance

    def finish(self, total: float, point: Point, query: Array) -> float:
        return total

    def measure(self, point: Point, query: Array) -> float:
        return _measure(self, point, query)


@methods
class Chebyshev(NamedTuple):
    """max |x_j − q_j|."""

    p: float = math.inf

    def add(self, total: Vector, difference: Vector) -> Vector:
        return maximum(total, abs(difference))

    def reach(self, distance: float) -> float:
        return distance

    def sure(self, distance: float) -> float:
        return distance

    def finish(self, total: float, point: Point, query: Array) -> float:
        return total

    def measure(self, point: Point, query: Array) -> float:
        return _measure(self, point, query)


@methods
class Euclidean(NamedTuple):
    """√Σ (x_j − q_j)², with the differences scaled by 2^±600 where the sum overflows or is below TINY."""

    p: float = 2.0

    def add(self, total: Vector, difference: Vector) -> Vector:
        return total + difference * difference

    def reach(self, distance: float) -> float:
        # A rounded root of at most D has a total of at most D²(1 + 2^-51). A total that overflowed has a
        # distance of at least 2^512, whose square overflows too.
        return distance * distance * (1 + 2.0**-49) + TINY

    def sure(self, distance: float) -> float:
        return min(distance * distance * (1 - 2.0**-49), 2.0**1000) - 2 * TINY

    def finish(self, total: float, point: Point, query: Array) -> float:
        if TINY <= total < math.inf:
            return math.sqrt(total)
        return _scaled_euclidean(point, query, _RESCALE if total < TINY else 1 / _RESCALE)

    def measure(self, point: Point, query: Array) -> float:
        return _measure(self, point, query)


@outline
def _scaled_euclidean(point: Point, query: Array, scale: float) -> float:
    total = 0.0
    for j in range(len(query)):
        difference = (point.at(j) - query[j]) * scale
        total += difference * difference
    return math.sqrt(total) / scale


@methods
class Minkowski(NamedTuple):
    """(Σ |x_j − q_j|^p)^(1/p), with the differences divided by the largest where the sum is out of range.

    Powers are slow and have no vector instruction. So the total is that of a cheaper `gauge`, whose ball of
    radius `stretch` holds our unit ball, and only the rows that it lets through are raised to the power p.
    """

    p: float
    gauge: Any
    stretch: float

    def add(self, total: Vector, difference: Vector) -> Vector:
        return self.gauge.add(total, difference)

    def reach(self, distance: float) -> float:
        return self.gauge.reach((distance + TINY) * self.stretch)  # TINY covers a subnormal's rounding

    def sure(self, distance: float) -> float:
        return -1.0

    def finish(self, total: float, point: Point, query: Array) -> float:
        return self.measure(point, query)

    def measure(self, point: Point, query: Array) -> float:
        total = _power_sum(point, query, self.p, 1.0)
        if TINY <= total < math.inf:
            return total ** (1 / self.p)
        largest = Chebyshev(math.inf).measure(point, query)
        if largest == 0 or largest == math.inf:
            return largest
        return largest * _power_sum(point, query, self.p, largest) ** (1 / self.p)


@outline
def _power_sum(point: Point, query: Array, p: float, unit: float) -> float:
    total = 0.0
    for j in range(len(query)):
        total += (abs(point.at(j) - query[j]) / unit) ** p
    return total


@methods
class Cosine(NamedTuple):
    """1 − x·q / √(x·x q·q), at most 2, and 1 if either vector is zero.

    Where that is below 2^-16, or a squared length is outside 2^±500, it is ½ Σ (x_j/‖x‖ − q_j/‖q‖)² instead,
    after dividing each vector by its largest element. That keeps small angles apart, and puts exact multiples
    at exactly 0.
    """

    p: float = 2.0  # it ranks unit vectors as this Lp distance does

    def measure(self, point: Point, query: Array) -> float:
        product = point_square = query_square = 0.0
        for j in range(len(query)):
            product += point.at(j) * query[j]
            point_square += point.at(j) * point.at(j)
            query_square += query[j] * query[j]
        return self.from_sums(product, point_square, query_square, point, query)

    def from_sums(
        self, product: float, point_square: float, query_square: float, point: Point, query: Array
    ) -> float:
        if is_ordinary_square(point_square) and is_ordinary_square(query_square):
            distance = 1 - product / math.sqrt(point_square * query_square)
            if distance >= _NEARLY_PARALLEL:
                return min(distance, 2.0)
        return _half_squared_chord(point, Point(query, 0, 1), len(query))


@inline
def is_ordinary_square(square: float) -> bool:
    """Whether a squared length is far enough from overflow and underflow to be multiplied by another."""
    return 2.0**-500 < square < 2.0**500


@outline
def _half_squared_chord(point: Point, query: Point, columns: int) -> float:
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
def _unit_and_length(point: Point, columns: int) -> tuple[float, float]:
    unit = square = 0.0
    for j in range(columns):
        unit = maximum(unit, abs(point.at(j)))
    for j in range(columns):
        square += (point.at(j) / unit) * (point.at(j) / unit)
    return unit, math.sqrt(square)


Lp: TypeAlias = Manhattan | Euclidean | Chebyshev | Minkowski
Metric: TypeAlias = Lp | Cosine

_GAUGES: dict[float, Lp] = {1: Manhattan(), 2: Euclidean(), math.inf: Chebyshev()}


def minkowski(p: float, columns: int) -> Lp:
    """The Lp metric, for any p > 0."""
    if p in _GAUGES:
        return _GAUGES[p]

    def stretch(g: float) -> float:  # Hölder: ‖v‖_g ≤ stretch · ‖v‖_p
        return float(columns ** max(0.0, 1 / g - 1 / p))

    def log_volume(g: float) -> float:  # of the gauge's ball that holds our unit ball
        return columns * (math.log(stretch(g)) + math.lgamma(1 + 1 / g)) - math.lgamma(1 + columns / g)

    g = min(_GAUGES, key=log_volume)
    # Relative errors, in units of 2^-52: `columns` for the gauge's sum, (columns + 1) / p for the root of
    # ours, and |ln distance| ≤ 745 for the rounding of 1/p. This allows sixteen times as much.
    rounding = math.exp(min((columns + 1024) * 2.0**-47 / min(p, 1), 700))
    return Minkowski(float(p), _GAUGES[g], stretch(g) * rounding if rounding < 2 else math.inf)
