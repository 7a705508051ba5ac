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
    maximum,
    minimum,
    store,
    to_float,
    to_integer,
)
from nearline.search.filters.codes import ROUNDOFF, CodeFormat, EncodedVectors, Factors, rounded
from nearline.search.filters.frames import LANES, SUM_ALLOWANCE, NormAndError
from nearline.search.filters.tiles import NARROW_LANES, TILE_ROWS, WIDE_LANES, score_tile

_BYTES = CodeFormat(np.uint8, np.int64, cycles=1 / 55)
_FLOATS = CodeFormat(np.float32, np.float32, cycles=1 / 10)


@methods
class ByteGaps(NamedTuple):
    """The rule for Manhattan on values that are clipped to [0, 255] and rounded to bytes.

    Clipping brings no two values further apart, so it adds nothing to e. That is the measured rounding, plus √n times
    the error bound. The sum of the gaps is exact, and being below 2^24 it stays exact in float32.
    """

    shift: int = 0
    scores_singly: bool = False

    @property
    def code_format(self) -> CodeFormat:
        return _BYTES

    def panel_words(self, queries: EncodedVectors, columns: int) -> Array:
        return queries.words_in_use(columns)

    def encode(self, values: Array, size: NormAndError, shift: int, encoded: EncodedVectors, i: int) -> None:
        remainders = fill(np.float32(0), LANES, 1)
        for j in range(0, len(values), LANES):
            clipped = minimum(maximum(load(values, j, LANES), 0.0), 255.0)
            store(encoded.codes, i * len(values) + j, to_integer(rounded(clipped), np.uint8))
            remainders = remainders + abs(clipped - rounded(clipped))
        error = lane_sum(remainders) * SUM_ALLOWANCE + math.sqrt(len(values)) * size.error_bound
        _record_error(error, encoded, i)

    def tile_totals(
        self, rows: EncodedVectors, top: int, queries: EncodedVectors, panels: Array, panel: int
    ) -> Vector:
        gaps = score_tile(self, fill(np.int64(0), WIDE_LANES, TILE_ROWS), rows.packed, top, panels, panel)
        return to_float(to_integer(gaps, np.int32), np.float32)

    def add_terms(self, totals: Vector, rows: Vector, queries: Vector) -> Vector:
        return add_byte_gaps(totals, queries, rows)

    def scores_of(self, totals: Vector, rows: Factors, queries: Factors) -> Vector:
        _, offsets = rows
        return totals + offsets

    def score_limit(self, radius: float, queries: EncodedVectors, i: int) -> float:
        return radius + queries.errors[i]


@methods
class FloatGaps(NamedTuple):
    """The rule for Manhattan on the float32 values themselves, so that e is just √n times the error bound.

    The float32 sum of the gaps is too large by under 1.01 (n + 1) u of itself, and is shrunk by a little more.
    """

    shift: int = 0
    scores_singly: bool = False

    @property
    def code_format(self) -> CodeFormat:
        return _FLOATS

    def panel_words(self, queries: EncodedVectors, columns: int) -> Array:
        return queries.words_in_use(columns)

    def encode(self, values: Array, size: NormAndError, shift: int, encoded: EncodedVectors, i: int) -> None:
        _keep_floats(values, encoded, i)
        _record_error(math.sqrt(len(values)) * size.error_bound, encoded, i)

    def tile_totals(
        self, rows: EncodedVectors, top: int, queries: EncodedVectors, panels: Array, panel: int
    ) -> Vector:
        gaps = score_tile(self, fill(np.float32(0), NARROW_LANES, TILE_ROWS), rows.packed, top, panels, panel)
        return gaps * (1 - 1.01 * (rows.codes.shape[1] + 4) * ROUNDOFF)

    def add_terms(self, totals: Vector, rows: Vector, queries: Vector) -> Vector:
        return totals + abs(rows - queries)

    def scores_of(self, totals: Vector, rows: Factors, queries: Factors) -> Vector:
        _, offsets = rows
        return totals + offsets

    def score_limit(self, radius: float, queries: EncodedVectors, i: int) -> float:
        return radius + queries.errors[i]


@methods
class LargestGap(NamedTuple):
    """The rule for Chebyshev on the float32 values themselves, so that e is just the error bound.

    The one subtraction that counts is too large by under u of itself, and is shrunk by 4u.
    """

    shift: int = 0
    scores_singly: bool = False

    @property
    def code_format(self) -> CodeFormat:
        return _FLOATS

    def panel_words(self, queries: EncodedVectors, columns: int) -> Array:
        return queries.words_in_use(columns)

    def encode(self, values: Array, size: NormAndError, shift: int, encoded: EncodedVectors, i: int) -> None:
        _keep_floats(values, encoded, i)
        _record_error(size.error_bound, encoded, i)

    def tile_totals(
        self, rows: EncodedVectors, top: int, queries: EncodedVectors, panels: Array, panel: int
    ) -> Vector:
        gaps = score_tile(self, fill(np.float32(0), NARROW_LANES, TILE_ROWS), rows.packed, top, panels, panel)
        return gaps * (1 - 4 * ROUNDOFF)

    def add_terms(self, totals: Vector, rows: Vector, queries: Vector) -> Vector:
        return maximum(totals, abs(rows - queries))

    def scores_of(self, totals: Vector, rows: Factors, queries: Factors) -> Vector:
        _, offsets = rows
        return totals + offsets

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
