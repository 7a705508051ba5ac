"""Step 4 of the bound: what a filter's rule is, and what it promises.

A rule rounds a vector in a frame to a *code*, and records an *error* e that bounds how far the code is from the true
vector. It gives each pair of codes a *score*, which is small for near pairs. Its one promise is this:

    If a row a is within R of a query b, the pair's score is at most `score_limit(R)`.

So a row whose score is above the limit for the k-th best distance is strictly further than that distance. It cannot
even tie, and is no neighbour whatever its row number.

Every rule keeps its promise by the triangle inequality. Let â and b̂ be the vectors that the codes of a and b stand
for. If a is within R of b, then

    ‖â − b̂‖  ≤  R + e(b) + e(a).

The rule moves all that depends on the row to the left, and calls it the score. What stays on the right depends only on
the query and R, and is the limit. A scan then needs one comparison for each pair.

A limit is worked out in float64 with room to spare, and then rounded to float32. That is safe because rounding keeps
order, and the score is a float32 too. A vector with an infinite error bound has an infinite e: as a row it scores −inf,
and as a query its limit is +inf, so it is never excluded.

In the proofs, n is the number of columns, at most MOST_COLUMNS, and u is ROUNDOFF.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from nearline.runtime.arrays import Array, aligned
from nearline.runtime.kernels.compile import inline
from nearline.runtime.simd import Vector
from nearline.search.filters.frames import NormAndError, padded

MOST_COLUMNS = 1 << 16
ROUNDOFF = 2.0**-24  # the largest relative error of one operation in float32
_ROUNDER = np.float32(1.5 * 2**23)  # adding and subtracting it rounds a small float32 to a whole number


class CodeFormat(NamedTuple):
    """How a rule's codes are stored, and what they cost."""

    code_type: Any  # of one column's code
    lane_type: Any  # of a tile's lane, which holds the codes of one or several columns
    cycles: float  # of the processor, to score one column of one pair with AVX-512. They matter only to speed


class EncodedVectors(NamedTuple):
    """The codes of some rows or queries. Each array has one entry for each vector."""

    codes: Array
    packed: Array  # the same bytes, in the type of a tile's lane
    starts: Array  # what a row's integer total starts from
    steps: Array  # the length of one unit of code
    offsets: Array  # the part of a score that depends on the row alone
    errors: Array  # e, which bounds the distance from the true vector to its code
    squares: Array  # the code's squared length, a little reduced

    @classmethod
    def of_shape(cls, rule: "FilterRule", count: int, columns: int) -> "EncodedVectors":
        """Room for this many vectors."""
        code_type, lane_type, _ = rule.code_format
        codes = aligned((count, padded(columns)), code_type)
        return cls(
            codes=codes,
            packed=codes.view(lane_type),
            starts=np.zeros(count, np.int32),
            steps=np.zeros(count, np.float32),
            offsets=np.zeros(count, np.float32),
            errors=np.zeros(count),
            squares=np.zeros(count),
        )


class FilterRule(Protocol):
    """A way to encode vectors and to score pairs of them, with a proven limit on the score."""

    @property
    def code_format(self) -> CodeFormat:
        """How its codes are stored."""

    @property
    def shift(self) -> int:
        """What is added to every code of a query, for an instruction that wants it unsigned."""

    def encode(self, values: Array, size: NormAndError, encoded: EncodedVectors, i: int) -> None:
        """Encode the float32 `values` of a vector in a frame, as entry i."""

    def first_totals(self, rows: EncodedVectors, top: int) -> Vector:
        """The tile before any column, for the rows from `top` on."""

    def add_terms(self, totals: Vector, rows: Vector, queries: Vector) -> Vector:
        """The tile after one more word of codes, which is as many as one lane holds."""

    def scores_of(
        self, totals: Vector, rows: EncodedVectors, top: int, queries: EncodedVectors, first: int
    ) -> Vector:
        """The float32 scores of a finished tile, of the rows from `top` on against the queries from `first` on."""

    def score_limit(self, radius: float, queries: EncodedVectors, i: int) -> float:
        """A score that no row within `radius` of query i exceeds."""


@inline
def rounded(values: Vector) -> Vector:
    """The nearest whole numbers to small float32 values."""
    return (values + _ROUNDER) - _ROUNDER
