"""Step 4 of the bound: what a filter's rule is, and what it promises.

A rule rounds a vector in a frame to a *code*, and records an *error* e that bounds how far the code is from the true
vector. It gives each pair of codes a *score*, which is small for near pairs. Its one promise is this:

    If a row a is within R of a query b, the pair's score is at most `score_limit(R)`.

So a row whose score is above the limit for the k-th best distance is strictly further than that distance. It cannot
even tie, and is no neighbour whatever its row number.

Every rule for a norm keeps its promise by the triangle inequality. Let â and b̂ be the vectors that the codes of a
and b stand for. If a is within R of b, then

    ‖â − b̂‖  ≤  R + e(b) + e(a).

The rule moves all that depends on the row to the left, and calls it the score. What stays on the right depends only on
the query and R, and is the limit. A scan then needs one comparison for each pair.

A limit is worked out in float64 with room to spare, and then rounded to float32. That is safe because rounding keeps
order, and the score is a float32 too. A vector with an infinite error bound has an infinite e: as a row it scores −inf,
and as a query its limit is +inf or all its scores are −inf, so it is never excluded.

In the proofs, n is the number of columns, at most MOST_COLUMNS, and u is ROUNDOFF.
"""

from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from nearline.runtime.arrays import Array, aligned
from nearline.runtime.kernels.compile import inline
from nearline.runtime.simd import Vector
from nearline.search.filters.frames import NormAndError, padded

MOST_COLUMNS = 1 << 16
SPARE_ROWS = 8  # after the last of any codes, so that a whole vector can be read or written anywhere in a row
ROUNDOFF = 2.0**-24  # the largest relative error of one operation in float32
_ROUNDER = np.float32(1.5 * 2**23)  # adding and subtracting it rounds a small float32 to a whole number


class CodeFormat(NamedTuple):
    """How a rule's codes are stored, and what they cost."""

    code_type: Any  # of one column's code
    lane_type: Any  # of a tile's lane, which holds the codes of one or several columns
    cycles: float  # of the processor, to score one column of one pair with AVX-512. They matter only to speed


class EncodedVectors(NamedTuple):
    """The codes of some rows or queries. Each array has an entry for each vector, and some have spare ones."""

    codes: Array
    packed: Array  # the same bytes, in the type of a tile's lane
    starts: Array  # where each vector begins in those
    sums: Array  # of the code's whole numbers, before any shift
    steps: Array  # the length of one unit of code
    offsets: Array  # the part of a score that depends on this vector alone
    errors: Array  # e, which bounds the distance from the true vector to its code
    squares: Array  # the code's squared length, a little reduced

    @classmethod
    def of_shape(cls, rule: "FilterRule", count: int, columns: int) -> "EncodedVectors":
        """Room for this many vectors."""
        code_type, lane_type, _ = rule.code_format
        codes = aligned((count + SPARE_ROWS, padded(columns)), code_type)
        packed = codes.view(lane_type)
        return cls(
            codes=codes,
            packed=packed,
            starts=np.arange(0, packed.size, packed.shape[1], dtype=np.int64),
            sums=np.zeros(count, np.int32),
            steps=np.zeros(count + SPARE_ROWS, np.float32),
            offsets=np.zeros(count + SPARE_ROWS, np.float32),
            errors=np.zeros(count),
            squares=np.zeros(count),
        )

    def words_in_use(self, columns: int) -> Array:
        """The packed codes, without the lanes that hold only padding."""
        return self.packed[: len(self.errors), : -(-columns * self.codes.itemsize // self.packed.itemsize)]


# The steps and the offsets of some vectors, in a shape that broadcasts against their totals.
Factors: TypeAlias = tuple[Vector, Vector]


class FilterRule(Protocol):
    """A way to encode vectors and to score pairs of them, with a proven limit on the score."""

    @property
    def code_format(self) -> CodeFormat:
        """How its codes are stored."""

    @property
    def shift(self) -> int:
        """What is added to every code of a row, for an instruction that wants it unsigned."""

    @property
    def scores_singly(self) -> bool:
        """Whether it has `products`, from which `products_with_one` gives the totals against a single query."""

    def panel_words(self, queries: EncodedVectors, columns: int) -> Array:
        """What a panel holds for each query, in the type of a lane. Kernels do not call this."""

    def encode(self, values: Array, size: NormAndError, shift: int, encoded: EncodedVectors, i: int) -> None:
        """Encode the float32 `values` of a vector in a frame, as entry i, with `shift` added to each code."""

    def tile_totals(
        self, rows: EncodedVectors, top: int, queries: EncodedVectors, panels: Array, panel: int
    ) -> Vector:
        """The totals of TILE_ROWS rows from `top` on, against one panel of queries."""

    def scores_of(self, totals: Vector, rows: Factors, queries: Factors) -> Vector:
        """The float32 scores of the pairs that have these totals."""

    def score_limit(self, radius: float, queries: EncodedVectors, i: int) -> float:
        """A score that no row within `radius` of query i exceeds."""


@inline
def rounded(values: Vector) -> Vector:
    """The nearest whole numbers to small float32 values."""
    return (values + _ROUNDER) - _ROUNDER
