"""The rule for the Euclidean norm, and so for cosine and correlation. It scores a pair by a dot product of codes.

**The bound.** Let â and b̂ be what the codes of a row a and a query b stand for, within the errors e that `products`
measures. If a is within R of b, then as `codes` explains

    ‖â − b̂‖  ≤  x + y,    where x = R + e(b) and y = e(a).

Squaring that would give a term 2xy, which mixes the query with the row. But 2xy ≤ t x² + y²/t for any t > 0, so

    ‖â − b̂‖²  ≤  (1 + t) x² + (1 + 1/t) y².

The rule's `balance` is t. Any t > 0 is correct, and t = y/x loses nothing. Now write the left side as
‖â‖² − 2 â·b̂ + ‖b̂‖², and move all that concerns the row to the left:

    ‖â‖² − (1 + 1/t) e(a)² − 2 â·b̂   ≤   (1 + t)(R + e(b))² − ‖b̂‖².

The left side is the score. Its first two terms are the row's `offset`, which is worked out once. The right side is the
limit.

**The rounding of the score.** The dot product of the codes is exact, in integers. Scaling it by the two steps takes
three roundings, which add under 3.1u (‖â‖² + ‖b̂‖²). Rounding the offset adds u|offset|. The rounding of the final sum
keeps order. Taking 8u off both squared lengths, and adding 8u to both terms in e, covers all of these. A step is at
least 2^-60, so nothing underflows.
"""

from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.kernels.compile import methods
from nearline.runtime.simd import Vector, multiply_add, to_float
from nearline.search.filters.codes import ROUNDOFF, CodeFormat, EncodedVectors, Factors
from nearline.search.filters.frames import NormAndError
from nearline.search.filters.products import Products, round_to_code

_SCORE_ROUNDING = 8 * ROUNDOFF


@methods
class EuclideanRule(NamedTuple):
    """The `FilterRule` of the Euclidean norm."""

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
        square *= 1 - _SCORE_ROUNDING
        encoded.errors[i] = error
        encoded.squares[i] = square
        encoded.offsets[i] = square - (1 + 1 / self.balance) * (1 + _SCORE_ROUNDING) * error * error

    def tile_totals(
        self, rows: EncodedVectors, top: int, queries: EncodedVectors, panels: Array, panel: int
    ) -> Vector:
        return self.products.tile_totals(rows, top, queries, panels, panel)

    def scores_of(self, totals: Vector, rows: Factors, queries: Factors) -> Vector:
        """The left side of the bound, offset − 2 â·b̂."""
        steps, offsets = rows
        query_steps, _ = queries
        return multiply_add(to_float(totals, np.float32) * steps, query_steps * -2.0, offsets)

    def score_limit(self, radius: float, queries: EncodedVectors, i: int) -> float:
        """The right side of the bound, (1 + t)(R + e(b))² − ‖b̂‖²."""
        reach = radius + queries.errors[i]
        return (1 + self.balance) * (1 + _SCORE_ROUNDING) * reach * reach - queries.squares[i]
