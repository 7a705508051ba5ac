"""The rules for the Manhattan and Chebyshev norms. They score a pair by the gaps between its codes.

If a row a is within R of a query b, then as `codes` explains, in the norm at hand,

    ‖â − b̂‖ − e(a)   ≤   R + e(b).

The left side is the score, in which −e(a) is the row's `offset`. The right side is the limit.

Here e bounds, in that norm, how far a vector is from its code. The error bound that a vector comes with is Euclidean.
It holds for Chebyshev as it is, and for Manhattan when multiplied by √n.

Rounding must never raise a score. So e(a) is enlarged by 2u before it is stored in float32, and each rule says below
how it allows for the rounding of ‖â − b̂‖. The rounding of the final sum keeps order.
"""

import math
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.kernels.compile import inline, methods
from nearline.runtime.simd import (
    Vector,
    add_byte_gaps,
    fill,
    lane_sum,
    load,
    load_column,
    maximum,
    minimum,
    multiply_add,
    store,
    to_float,
    to_integer,
)
from nearline.search.filters.codes import ROUNDOFF, CodeFormat, EncodedVectors, rounded
from nearline.search.filters.frames import LANES, SUM_ALLOWANCE, NormAndError
from nearline.search.filters.tiles import NARROW_LANES, TILE_ROWS, WIDE_LANES

_BYTES = CodeFormat(np.uint8, np.int64, cycles=1 / 55)
_FLOATS = CodeFormat(np.float32, np.float32, cycles=1 / 10)


@methods
class ByteGaps(NamedTuple):
    """The rule for Manhattan on values that are clipped to [0, 255] and rounded to bytes.

    Clipping brings no two values further apart, so it adds nothing to e. That is the measured rounding, plus √n times
    the error bound. The sum of the gaps is exact, and being below 2^24 it stays exact in float32.
    """

    shift: int = 0

    @property
    def code_format(self) -> CodeFormat:
        return _BYTES

    def encode(self, values: Array, size: NormAndError, encoded: EncodedVectors, i: int) -> None:
        remainders = fill(np.float32(0), LANES, 1)
        for j in range(0, len(values), LANES):
            clipped = minimum(maximum(load(values, j, LANES), 0.0), 255.0)
            store(encoded.codes, i * len(values) + j, to_integer(rounded(clipped), np.uint8))
            remainders = remainders + abs(clipped - rounded(clipped))
        error = lane_sum(remainders) * SUM_ALLOWANCE + math.sqrt(len(values)) * size.error_bound
        _record_error(error, encoded, i)

    def first_totals(self, rows: EncodedVectors, top: int) -> Vector:
        return fill(np.int64(0), WIDE_LANES, TILE_ROWS)

    def add_terms(self, totals: Vector, rows: Vector, queries: Vector) -> Vector:
        return add_byte_gaps(totals, queries, rows)

    def scores_of(
        self, totals: Vector, rows: EncodedVectors, top: int, queries: EncodedVectors, first: int
    ) -> Vector:
        gaps = to_float(to_integer(totals, np.int32), np.float32)
        return gaps + load_column(rows.offsets, top, 1, TILE_ROWS)

    def score_limit(self, radius: float, queries: EncodedVectors, i: int) -> float:
        return radius + queries.errors[i]


@methods
class FloatGaps(NamedTuple):
    """The rule for Manhattan on the float32 values themselves, so that e is just √n times the error bound.

    The float32 sum of the gaps is too large by under 1.01 (n + 1) u of itself, and is shrunk by a little more.
    """

    shift: int = 0

    @property
    def code_format(self) -> CodeFormat:
        return _FLOATS

    def encode(self, values: Array, size: NormAndError, encoded: EncodedVectors, i: int) -> None:
        _keep_floats(values, encoded, i)
        _record_error(math.sqrt(len(values)) * size.error_bound, encoded, i)

    def first_totals(self, rows: EncodedVectors, top: int) -> Vector:
        return fill(np.float32(0), NARROW_LANES, TILE_ROWS)

    def add_terms(self, totals: Vector, rows: Vector, queries: Vector) -> Vector:
        return totals + abs(rows - queries)

    def scores_of(
        self, totals: Vector, rows: EncodedVectors, top: int, queries: EncodedVectors, first: int
    ) -> Vector:
        shrinkage = 1 - 1.01 * (rows.codes.shape[1] + 4) * ROUNDOFF
        return multiply_add(totals, shrinkage, load_column(rows.offsets, top, 1, TILE_ROWS))

    def score_limit(self, radius: float, queries: EncodedVectors, i: int) -> float:
        return radius + queries.errors[i]


@methods
class LargestGap(NamedTuple):
    """The rule for Chebyshev on the float32 values themselves, so that e is just the error bound.

    The one subtraction that counts is too large by under u of itself, and is shrunk by 4u.
    """

    shift: int = 0

    @property
    def code_format(self) -> CodeFormat:
        return _FLOATS

    def encode(self, values: Array, size: NormAndError, encoded: EncodedVectors, i: int) -> None:
        _keep_floats(values, encoded, i)
        _record_error(size.error_bound, encoded, i)

    def first_totals(self, rows: EncodedVectors, top: int) -> Vector:
        return fill(np.float32(0), NARROW_LANES, TILE_ROWS)

    def add_terms(self, totals: Vector, rows: Vector, queries: Vector) -> Vector:
        return maximum(totals, abs(rows - queries))

    def scores_of(
        self, totals: Vector, rows: EncodedVectors, top: int, queries: EncodedVectors, first: int
    ) -> Vector:
        return multiply_add(totals, 1 - 4 * ROUNDOFF, load_column(rows.offsets, top, 1, TILE_ROWS))

    def score_limit(self, radius: float, queries: EncodedVectors, i: int) -> float:
        return radius + queries.errors[i]


@inline
def _keep_floats(values: Array, encoded: EncodedVectors, i: int) -> None:
    for j in range(0, len(values), LANES):
        store(encoded.codes, i * len(values) + j, load(values, j, LANES))


@inline
def _record_error(error: float, encoded: EncodedVectors, i: int) -> None:
    encoded.errors[i] = error
    encoded.offsets[i] = -error * (1 + 2 * ROUNDOFF)
