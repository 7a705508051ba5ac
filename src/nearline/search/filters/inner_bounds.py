"""The bound on an inner product, which is no norm, and so has steps 3 and 4 of its own.

**From a distance to a radius.** The frame moves a row x to a = s(x − c). A query q is only scaled, to b = gq, where g
is the power of two that brings its largest value into [½, 1), or 2^900 if that is less. In exact arithmetic, a
row at the distance D = −x·q has

    −a·b  =  sg D + s c·b.

The right side is the *radius* R. It grows with D, also as it is rounded, so the bound need only be shown for the row's
own distance. In n columns that distance is wrong by under n 2^-52 ‖x‖‖q‖ + n 2^-1074, and c·b by under
n 2^-52 ‖c‖‖b‖ + n 2^-1074. Working out R takes three more roundings of numbers no larger than s(‖x‖ + ‖c‖)‖b‖. Since
s‖x‖ ≤ s‖c‖ + ‖a‖, all these come to less than

    (n + 4) 2^-50 (s‖c‖ + ‖a‖) ‖b‖  +  2^-1000 (sg + s + 1).

The part in ‖a‖ is under 2^-33 ‖a‖‖b‖, and is left to the score. The rest is added to R. An entry of b that
underflows loses under 2^-1074, for which that sum has room to spare in c·b, and the frame's floor in a·b.

**From the radius to a limit.** Let â and b̂ be what the codes stand for, within the errors e that `products` measures.
Then a·b − â·b̂ = (a − â)·b + â·(b − b̂), which is at most e(a) N(b) + N(a) e(b), where N is the length of the code plus
e, and so bounds both lengths. For any `balance` t > 0, the Cauchy–Schwarz inequality bounds that by m(a) m(b), where

    m = √(e²/t + t N²)

is a vector's *margin*. Nothing is lost where t = e/N for both. So a row within R has

    −â·b̂ − m(a) m(b)  ≤  R.

The left side is the score, and the limit is R itself. A vector's `offset` is minus its margin.

**The rounding of the score.** The dot product of the codes is exact. Scaling it by the two steps takes three roundings,
which add under 3.1u N(a) N(b), where u is ROUNDOFF. Adding 4u N to each e covers that, and the part of R that was left
over. Each margin is raised by 4u, which covers its own rounding and that of their product. The rounding of the final
sum keeps order. A step and an error are each at least 2^-60, so nothing underflows, and an infinite margin never
meets one of 0.
"""

import math
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.runtime.kernels.compile import kernel, methods
from nearline.runtime.simd import Vector, maximum, multiply_add, to_float
from nearline.search.filters.codes import ROUNDOFF, CodeFormat, EncodedVectors, Factors
from nearline.search.filters.filters import QueryPoints
from nearline.search.filters.frames import Frame, FramedPoints, NormAndError, identity_frame
from nearline.search.filters.products import Products, round_to_code

_LARGEST_EXPONENT = 900  # of g
# Where sg is not within this factor of 1, or the radius is shifted by more, a query gets an infinite error bound.
_LARGEST = 2.0**_LARGEST_EXPONENT


def place_for_inner_product(frame: Frame, queries: Array) -> QueryPoints:
    """The float64 queries as points b, each with the map from a distance to its radius, for rows in this frame."""
    count, columns = queries.shape
    points = np.empty((count, columns))
    error_bounds = np.empty(count, np.float32)
    scales, shifts = np.empty((2, count))
    _place(frame.center, frame.scale, queries, points, error_bounds, scales, shifts)
    return QueryPoints(
        FramedPoints(identity_frame(columns), frozen(points), frozen(error_bounds)), scales, shifts
    )


@kernel
def _place(
    center: Array,
    scale: float,
    queries: Array,
    points: Array,
    error_bounds: Array,
    scales: Array,
    shifts: Array,
) -> None:
    columns = queries.shape[1]
    center_size = 0.0  # Σ |c_j| bounds ‖c‖ without a square that could underflow, and √n bounds ‖b‖
    for j in range(columns):
        center_size += abs(center[j])
    rounding = (columns + 4) * 2.0**-50 * (scale * center_size) * math.sqrt(columns)
    for i in range(len(queries)):
        largest = product = 0.0
        for j in range(columns):
            largest = maximum(largest, abs(queries[i, j]))
        _, exponent = math.frexp(largest)
        g = math.ldexp(1.0, min(-exponent, _LARGEST_EXPONENT))
        for j in range(columns):
            points[i, j] = queries[i, j] * g
            product += points[i, j] * center[j]
        shift = scale * product + (rounding + 2.0**-1000 * (scale * g + scale + 1))
        is_in_range = 1 / _LARGEST <= scale * g <= _LARGEST and abs(shift) < _LARGEST
        error_bounds[i] = 0 if is_in_range else math.inf
        scales[i] = scale * g if is_in_range else 1
        shifts[i] = shift if is_in_range else 0


@methods
class InnerProductRule(NamedTuple):
    """The `FilterRule` of the inner product."""

    products: Products
    balance: float
    shift: int
    scores_singly: bool = True

    @property
    def code_format(self) -> CodeFormat:
        return self.products.code_format

    def panel_words(self, queries: EncodedVectors, columns: int) -> Array:
        return self.products.panel_words(queries, columns)

    def encode(self, values: Array, size: NormAndError, shift: int, encoded: EncodedVectors, i: int) -> None:
        error, square = round_to_code(self.products, values, size, shift, encoded, i)
        length = math.sqrt(square) + error
        error += 4 * ROUNDOFF * length
        margin = math.sqrt(error * error / self.balance + self.balance * length * length)
        encoded.offsets[i] = -margin * (1 + 4 * ROUNDOFF)

    def tile_totals(
        self, rows: EncodedVectors, top: int, queries: EncodedVectors, panels: Array, panel: int
    ) -> Vector:
        return self.products.tile_totals(rows, top, queries, panels, panel)

    def scores_of(self, totals: Vector, rows: Factors, queries: Factors) -> Vector:
        """The left side of the bound, −â·b̂ − m(a) m(b)."""
        steps, offsets = rows
        query_steps, query_offsets = queries
        margins = offsets * (query_offsets * -1.0)
        return multiply_add(to_float(totals, np.float32) * steps, query_steps * -1.0, margins)

    def score_limit(self, radius: float, queries: EncodedVectors, i: int) -> float:
        return radius
