"""The bound on an inner product, which is no norm, and so has steps 3 and 4 of its own.

**From a distance to a radius.** The frame moves a row x to a = s(x − c). A query q is only scaled, to b = gq, where g
is the power of two that brings its largest value into [½, 1). In exact arithmetic, a row at the distance D = −x·q has

    −a·b  =  sg D + s c·b.

The right side is the *radius* R. It grows with D, also as it is rounded, so the bound need only be shown for the row's
own distance. In n columns that distance is wrong by under n 2^-52 ‖x‖‖q‖ + n 2^-1074, and c·b by under
n 2^-52 ‖c‖‖b‖ + n 2^-1074. Working out R takes three more roundings of numbers no larger than s(‖x‖ + ‖c‖)‖b‖. Since
s‖x‖ ≤ s‖c‖ + ‖a‖, all these come to less than

    (n + 4) 2^-50 (s‖c‖ + ‖a‖) ‖b‖  +  2^-1000 (sg + s + 1).

The part in ‖a‖ is under 2^-33 ‖a‖‖b‖, and is left to the score. The rest is added to R.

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
sum keeps order. A step and an error are each at least 2^-60, so nothing underflows.
"""

import math
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.runtime.kernels.compile import methods
from nearline.runtime.simd import Vector, multiply_add, to_float
from nearline.search.filters.codes import ROUNDOFF, CodeFormat, EncodedVectors, Factors
from nearline.search.filters.filters import QueryPoints
from nearline.search.filters.frames import Frame, FramedPoints, NormAndError, identity_frame
from nearline.search.filters.products import Products, round_to_code

_LARGEST_EXPONENT = 900  # of sg. Beyond it a query gets an infinite error bound, and so excludes no row


def place_for_inner_product(frame: Frame, queries: Array) -> QueryPoints:
    """The float64 queries as points b, each with the map from a distance to its radius, for rows in this frame."""
    columns = queries.shape[1]
    _, exponents = np.frexp(np.abs(queries).max(axis=1))
    points = np.ldexp(queries, -exponents[:, None])
    scale_exponents = round(math.log2(frame.scale)) - exponents
    is_in_range = np.abs(scale_exponents) <= _LARGEST_EXPONENT
    scales = np.ldexp(1.0, np.where(is_in_range, scale_exponents, 0))
    center = frame.center[:columns]
    with np.errstate(over="ignore", invalid="ignore"):
        # Σ |c_j| bounds ‖c‖ without a square that could underflow, and √n bounds ‖b‖.
        rounding = (columns + 4) * 2.0**-50 * (frame.scale * np.abs(center).sum()) * math.sqrt(columns)
        underflow = 2.0**-1000 * (scales + frame.scale + 1)
        shifts = frame.scale * np.einsum("ij,j->i", points, center) + (rounding + underflow)
    is_in_range &= np.abs(shifts) < 2.0**_LARGEST_EXPONENT
    error_bounds = np.where(is_in_range, np.float32(0), np.float32(math.inf))
    framed = FramedPoints(identity_frame(columns), frozen(points), frozen(error_bounds))
    return QueryPoints(framed, scales, np.where(is_in_range, shifts, 0.0))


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
