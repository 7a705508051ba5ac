"""The Lp distances in a box whose sides wrap round. The tree searches such a box as it does open space."""

import math
from typing import Any, NamedTuple

import numpy as np

from nearline.runtime import arguments
from nearline.runtime.arrays import Array, frozen
from nearline.runtime.errors import ArgumentError
from nearline.runtime.kernels.compile import methods
from nearline.runtime.simd import Vector, maximum, minimum
from nearline.search.metrics.embedded.embedding import checked_parameter
from nearline.search.metrics.lp import Lp, minkowski
from nearline.search.metrics.protocol import MetricTraits, Point

_TRAITS = MetricTraits(is_measured=True, is_additive=True, prunes_boxes=True)
_LARGEST_SIZE = 2.0**1023  # so that 1.5 periods do not overflow


@methods
class PeriodicSpace(NamedTuple):
    """The `Space` in which a gap is taken the shorter way round. Rows must lie inside the box, but queries need not.

    A query is moved by whole periods to within [−size/2, size), which rounds nothing. It is then under 1.5 periods from
    any row, so if they differ by d, their gap is d or |size − d|. The second has the rounding of d, which is up to an
    ulp of the size. Where an infinite size makes it NaN, `minimum` and `maximum` give their second argument.
    """

    sizes: Array  # infinite in a column that does not wrap

    def placed(self, q: float, j: int) -> float:
        size = self.sizes[j]
        if -size / 2 <= q < size:
            return q
        remainder = np.fmod(q, size)
        return remainder + size if remainder < -size / 2 else remainder

    def gap(self, x: Vector, q: float, j: int) -> Vector:
        return minimum(abs(self.sizes[j] - abs(x - q)), abs(x - q))

    def box_gap(self, low: Vector, high: Vector, q: float, j: int) -> Vector:
        """Rounding keeps order, so the d of every row in the box is between `nearest` and `farthest`."""
        nearest = abs(minimum(maximum(low, q), high) - q)
        farthest = maximum(high - q, q - low)
        other_way = maximum(self.sizes[j] - farthest, nearest - self.sizes[j])
        return minimum(maximum(other_way, 0.0), nearest)


@methods
class _Gaps(NamedTuple):
    """The gaps between a row and a query, as a point."""

    space: PeriodicSpace
    point: Point
    query: Array

    def at(self, j: int) -> float:
        return self.space.gap(self.point.at(j), self.space.placed(self.query[j], j), j)


@methods
class Periodic(NamedTuple):
    """The `AdditiveMetric` that is the plain Lp distance from the vector of gaps to the origin."""

    p: float
    plain: Lp
    box: PeriodicSpace
    origin: Array

    @property
    def traits(self) -> MetricTraits:
        return _TRAITS

    def space(self) -> PeriodicSpace:
        return self.box

    def measure(self, point: Point, query: Array) -> float:
        gaps: Any = _Gaps(self.box, point, query)
        return self.plain.measure(gaps, self.origin)

    def accumulate(self, reduced: Vector, difference: Vector) -> Vector:
        return self.plain.accumulate(reduced, difference)

    def reduced_upper_bound(self, distance: float) -> float:
        return self.plain.reduced_upper_bound(distance)

    def reduced_lower_bound(self, distance: float) -> float:
        return self.plain.reduced_lower_bound(distance)

    def from_reduced(self, reduced: float, point: Point, query: Array) -> float:
        gaps: Any = _Gaps(self.box, point, query)
        return self.plain.from_reduced(reduced, gaps, self.origin)


def periodic(p: float, boxsize: Any, columns: int) -> Periodic:
    """The Lp metric in a box that has one size, or one for each column. A column of size 0 does not wrap."""
    power = arguments.number("p", p, 1, ends="[]")
    given = np.full(columns, boxsize) if np.shape(boxsize) in ((), (1,)) else boxsize
    sizes = checked_parameter("boxsize", given, (columns,))
    if sizes.max() > _LARGEST_SIZE:
        raise ArgumentError(
            f"boxsize must be at most {_LARGEST_SIZE:.3g}; a size of 0 means that a column does not wrap"
        )
    box = PeriodicSpace(frozen(np.where(sizes > 0, sizes, math.inf)))
    return Periodic(power, minkowski(power, columns), box, frozen(np.zeros(columns)))
