"""The Lp distances. Each is an `AdditiveMetric`; `protocol` says what its methods promise."""

import math
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from nearline.runtime.arrays import Array
from nearline.runtime.kernels.compile import inline, methods, outline
from nearline.runtime.simd import Vector, bits, fill, first_bit, maximum, store, without_first_bit
from nearline.search.metrics.lp_sparse import LpSparseBound
from nearline.search.metrics.protocol import (
    GROUP,
    TINY,
    AdditiveMetric,
    Collector,
    MetricTraits,
    OpenSpace,
    Point,
)

_RESCALE = 2.0**600  # brings a difference whose square left the range back into it

_LP = MetricTraits(
    is_measured=True, is_additive=True, prunes_boxes=True, has_group_sums=True, has_sparse_bound=True
)
_MANHATTAN = replace(_LP, filter_norm=1)
_EUCLIDEAN = replace(_LP, filter_norm=2)
_CHEBYSHEV = replace(_LP, filter_norm=math.inf)
_OTHER_NORM = replace(_LP, takes_powers=True)
_BELOW_ONE = replace(_OTHER_NORM, prunes_boxes=False)


@methods
class LpSums(NamedTuple):
    """The `GroupSums` of an additive metric: the reduced distance of each row."""

    metric: AdditiveMetric

    def first_sums(self, data: Array, starts: Array, query: Array) -> Any:
        return fill(0.0, GROUP, 1)

    def with_column(self, sums: Any, values: Vector, q: float) -> Any:
        return self.metric.accumulate(sums, values - q)

    def offer_group(
        self, sums: Any, scratch: Array, data: Array, rows: Array, query: Array, found: Collector
    ) -> None:
        hits = bits(sums <= self.metric.reduced_upper_bound(found.worst())) & ((1 << len(rows)) - 1)
        store(scratch, 0, sums)
        while hits:
            i = first_bit(hits)
            hits = without_first_bit(hits)
            found.offer(self.metric.from_reduced(scratch[i], Point(data[rows[i]], 0, 1), query), rows[i])


@inline
def _measure(metric: AdditiveMetric, point: Point, query: Array) -> float:
    reduced = 0.0
    for j in range(len(query)):
        reduced = metric.accumulate(reduced, point.at(j) - query[j])
    return metric.from_reduced(reduced, point, query)


@inline
def _norm_radius(distance: float) -> float:
    """Where the metric is the filters' norm itself, all to be added is what a subnormal distance has lost."""
    return distance + 2.0**-1070


@methods
class Manhattan(NamedTuple):
    """The distance Σ |x_j − q_j|."""

    p: float = 1.0

    @property
    def traits(self) -> MetricTraits:
        return _MANHATTAN

    @property
    def group_sums(self) -> LpSums:
        return LpSums(self)

    def sparse_bound(self, entries: int) -> LpSparseBound:
        return LpSparseBound.of(self.p, entries)

    def space(self) -> OpenSpace:
        return OpenSpace(0)

    def measure(self, point: Point, query: Array) -> float:
        return _measure(self, point, query)

    def accumulate(self, reduced: Vector, difference: Vector) -> Vector:
        return reduced + abs(difference)

    def reduced_upper_bound(self, distance: float) -> float:
        return distance

    def reduced_lower_bound(self, distance: float) -> float:
        return distance

    def from_reduced(self, reduced: float, point: Point, query: Array) -> float:
        return reduced

    def norm_radius(self, distance: float) -> float:
        return _norm_radius(distance)


@methods
class Chebyshev(NamedTuple):
    """The distance max |x_j − q_j|."""

    p: float = math.inf

    @property
    def traits(self) -> MetricTraits:
        return _CHEBYSHEV

    @property
    def group_sums(self) -> LpSums:
        return LpSums(self)

    def sparse_bound(self, entries: int) -> LpSparseBound:
        return LpSparseBound.of(self.p, entries)

    def space(self) -> OpenSpace:
        return OpenSpace(0)

    def measure(self, point: Point, query: Array) -> float:
        return _measure(self, point, query)

    def accumulate(self, reduced: Vector, difference: Vector) -> Vector:
        return maximum(reduced, abs(difference))

    def reduced_upper_bound(self, distance: float) -> float:
        return distance

    def reduced_lower_bound(self, distance: float) -> float:
        return distance

    def from_reduced(self, reduced: float, point: Point, query: Array) -> float:
        return reduced

    def norm_radius(self, distance: float) -> float:
        return _norm_radius(distance)


@methods
class Euclidean(NamedTuple):
    """The distance √Σ (x_j − q_j)². Where the sum overflows or is below TINY, differences are scaled by 2^±600."""

    p: float = 2.0

    @property
    def traits(self) -> MetricTraits:
        return _EUCLIDEAN

    @property
    def group_sums(self) -> LpSums:
        return LpSums(self)

    def sparse_bound(self, entries: int) -> LpSparseBound:
        return LpSparseBound.of(self.p, entries)

    def space(self) -> OpenSpace:
        return OpenSpace(0)

    def measure(self, point: Point, query: Array) -> float:
        return _measure(self, point, query)

    def accumulate(self, reduced: Vector, difference: Vector) -> Vector:
        return reduced + difference * difference

    def reduced_upper_bound(self, distance: float) -> float:
        # A rounded root of at most D comes from a sum of at most D²(1 + 2^-51). A sum that overflowed has a
        # distance of at least 2^512, whose square overflows too.
        return distance * distance * (1 + 2.0**-49) + TINY

    def reduced_lower_bound(self, distance: float) -> float:
        return min(distance * distance * (1 - 2.0**-49), 2.0**1000) - 2 * TINY

    def from_reduced(self, reduced: float, point: Point, query: Array) -> float:
        if TINY <= reduced < math.inf:
            return math.sqrt(reduced)
        return _scaled_euclidean(point, query, _RESCALE if reduced < TINY else 1 / _RESCALE)

    def norm_radius(self, distance: float) -> float:
        return _norm_radius(distance)


@outline
def _scaled_euclidean(point: Point, query: Array, scale: float) -> float:
    total = 0.0
    for j in range(len(query)):
        difference = (point.at(j) - query[j]) * scale
        total += difference * difference
    return math.sqrt(total) / scale


@methods
class Minkowski(NamedTuple):
    """The distance (Σ |x_j − q_j|^p)^(1/p). Where the sum is out of range, differences are divided by the largest.

    Powers are slow and have no vector instruction. So the reduced distance is that of a cheaper `gauge`, whose ball
    of radius `holder_factor` holds our unit ball, and only the rows that it lets through are raised to the power p.
    """

    p: float
    gauge: AdditiveMetric
    holder_factor: float

    @property
    def traits(self) -> MetricTraits:
        return _OTHER_NORM if self.p >= 1 else _BELOW_ONE

    @property
    def group_sums(self) -> LpSums:
        return LpSums(self)

    def sparse_bound(self, entries: int) -> LpSparseBound:
        return LpSparseBound.of(self.p, entries)

    def space(self) -> OpenSpace:
        return OpenSpace(0)

    def measure(self, point: Point, query: Array) -> float:
        total = _power_sum(point, query, self.p, 1.0)
        if TINY <= total < math.inf:
            return total ** (1 / self.p)
        largest = Chebyshev(math.inf).measure(point, query)
        if largest == 0 or largest == math.inf:
            return largest
        return largest * _power_sum(point, query, self.p, largest) ** (1 / self.p)

    def accumulate(self, reduced: Vector, difference: Vector) -> Vector:
        return self.gauge.accumulate(reduced, difference)

    def reduced_upper_bound(self, distance: float) -> float:
        # TINY covers the rounding of a subnormal distance.
        return self.gauge.reduced_upper_bound((distance + TINY) * self.holder_factor)

    def reduced_lower_bound(self, distance: float) -> float:
        return -1.0  # the gauge alone never shows that a row is near enough

    def from_reduced(self, reduced: float, point: Point, query: Array) -> float:
        return self.measure(point, query)


@outline
def _power_sum(point: Point, query: Array, p: float, unit: float) -> float:
    total = 0.0
    for j in range(len(query)):
        total += (abs(point.at(j) - query[j]) / unit) ** p
    return total


Lp: TypeAlias = Manhattan | Euclidean | Chebyshev | Minkowski

_GAUGES: dict[float, Lp] = {1: Manhattan(), 2: Euclidean(), math.inf: Chebyshev()}


def minkowski(p: float, columns: int) -> Lp:
    """The Lp metric, for any p > 0. Its gauge is the one whose ball around ours has the least volume."""
    if p in _GAUGES:
        return _GAUGES[p]

    def holder_factor(g: float) -> float:  # Hölder: ‖v‖_g ≤ holder_factor · ‖v‖_p
        return float(columns ** max(0.0, 1 / g - 1 / p))

    def log_volume(g: float) -> float:  # of the gauge's ball that holds our unit ball
        return columns * (math.log(holder_factor(g)) + math.lgamma(1 + 1 / g)) - math.lgamma(1 + columns / g)

    g = min(_GAUGES, key=log_volume)
    # Relative errors, in units of 2^-52: `columns` for the gauge's sum, (columns + 1) / p for the root of
    # ours, and |ln distance| ≤ 745 for the rounding of 1/p. This allows sixteen times as much.
    rounding = math.exp(min((columns + 1024) * 2.0**-47 / min(p, 1), 700))
    return Minkowski(float(p), _GAUGES[g], holder_factor(g) * rounding if rounding < 2 else math.inf)
