"""Exact dot products of codes, in three widths of integer. The rules for Euclidean and inner products rest on them.

A vector a is rounded to â = step · c, where the *code* c holds whole numbers, and each vector has its own step, which
is the length of one unit of code. Each kind of product chooses the finest step at which it cannot overflow.

**The error e**, which bounds the distance from the true vector to â, is measured for each vector. It has three parts:

- the length of the remainders that rounding to whole numbers left. They are exact, and their float32 sum is short by
  under 2^-11, which SUM_ALLOWANCE makes up;
- 3u‖a‖, for dividing by the step in float32, where u is ROUNDOFF, 2^-24. That takes 2u, and the third covers any
  squared remainders that underflow, as ‖a‖ is taken to be at least 2^-54;
- the error bound that the vector came with, from its frame and any projection.

**The shift.** x86 multiplies unsigned bytes by signed ones, so `shift` is added to a row's codes. That adds
shift · Σ c to the dot product with a query's codes c, so the query's total starts that much lower. Sums wrap round, so
only the final one must fit. In int32 it does, as a code is at most 32,128 long in 2^16 columns.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from nearline.runtime.arrays import Array, rounded_up
from nearline.runtime.kernels.compile import inline, methods
from nearline.runtime.simd import (
    BYTE_SHIFT,
    REGISTER_BITS,
    Vector,
    add_byte_products,
    add_pair_products,
    add_word_products,
    fill,
    lane_numbers,
    lane_sum,
    lane_sums,
    load,
    load_rows,
    multiply_add,
    prefetch,
    store,
    to_integer,
    where,
)
from nearline.search.filters.codes import ROUNDOFF, CodeFormat, EncodedVectors, rounded
from nearline.search.filters.frames import LANES, SUM_ALLOWANCE, NormAndError
from nearline.search.filters.tiles import NARROW_LANES, TILE_ROWS, score_tile

_LONGEST_CODE = 32000.0
_SMALLEST_STEP = 2.0**-60
_ROW_LANES = 16 if REGISTER_BITS == 512 else 8  # words that are taken at once against a single query
ROWS_AHEAD = 3 * TILE_ROWS

# `PairProducts` sums this many words, of four columns each, in 16 bits.
_CHUNK_WORDS = 16
_CHUNK_COLUMNS = 4 * _CHUNK_WORDS
_LONGEST_HALF = 178.0
_TWO_ONES = 0x10001  # a lane of two int16

_BYTES = CodeFormat(np.int8, np.int32, cycles=1 / 100)
_PAIRS = CodeFormat(np.int8, np.int32, cycles=1 / 75)
_WORDS = CodeFormat(np.int16, np.int32, cycles=1 / 45)


@methods
class ByteProducts(NamedTuple):
    """Codes of up to ±127, for a processor that adds four of their products to an int32 at once."""

    shift: int = BYTE_SHIFT

    @property
    def code_format(self) -> CodeFormat:
        return _BYTES

    def panel_words(self, queries: EncodedVectors, columns: int) -> Array:
        return queries.words_in_use(columns)

    def finest_step(self, values: Array, size: NormAndError) -> float:
        return size.largest / 127

    def tile_totals(
        self, rows: EncodedVectors, top: int, queries: EncodedVectors, panels: Array, panel: int
    ) -> Vector:
        starts = load(queries.sums, panel * NARROW_LANES, NARROW_LANES) * -self.shift
        return score_tile(
            self, fill(np.int32(0), NARROW_LANES, TILE_ROWS) + starts, rows.packed, top, panels, panel
        )

    def add_terms(self, totals: Vector, rows: Vector, queries: Vector) -> Vector:
        return add_byte_products(totals, rows, queries)


@methods
class PairProducts(NamedTuple):
    """Codes of up to ±90, for an x86 processor without VNNI, which adds only pairs of their products, in int16.

    A shifted code is at most 180, so such a pair is at most 2 · 180 · 90 = 32,400, and fits. Each int16 half of a lane
    goes on adding its two columns of every four, for a *chunk* of 64 columns, before it is widened. It starts from
    −shift · Σ c and wraps round, so it ends as the dot product of the unshifted codes, modulo 2^16. That fits if the 32
    codes of each vector are at most 181 long, by the Cauchy–Schwarz inequality, as 181² < 2^15. The step makes them at
    most 178.001 long before they are rounded, and rounding adds at most √32 / 2 < 2.83.
    """

    shift: int = 90

    @property
    def code_format(self) -> CodeFormat:
        return _PAIRS

    def panel_words(self, queries: EncodedVectors, columns: int) -> Array:
        """Each chunk's words, after one word with the two int16 from which its sums start."""
        words = queries.words_in_use(columns)
        count, width = words.shape
        chunks = np.zeros((count, rounded_up(width, _CHUNK_WORDS)), np.int32)
        chunks[:, :width] = words
        codes = chunks.view(np.int8).reshape(count, -1, _CHUNK_WORDS, 2, 2)
        pairs = codes[..., 0].astype(np.int16) + codes[..., 1]
        starts = np.einsum("qcwh->qch", pairs) * np.int16(-self.shift)
        with_starts = np.concatenate([starts.view(np.int32), chunks.reshape(count, -1, _CHUNK_WORDS)], axis=2)
        return with_starts.reshape(count, -1)[:, : width + starts.shape[1]]

    def finest_step(self, values: Array, size: NormAndError) -> float:
        is_low_half = (lane_numbers(LANES) & 2) == 0
        longest = np.float32(0)
        for first in range(0, len(values), _CHUNK_COLUMNS):
            squares = fill(np.float32(0), LANES, 1)
            for j in range(first, min(first + _CHUNK_COLUMNS, len(values)), LANES):
                squares = multiply_add(load(values, j, LANES), load(values, j, LANES), squares)
            low = lane_sum(where(is_low_half, squares, 0.0))
            high = lane_sum(where(is_low_half, 0.0, squares))
            longest = max(longest, low, high)
        # The last term is for squares that underflow.
        return max(size.largest / self.shift, (math.sqrt(longest) + 2.0**-59) / _LONGEST_HALF)

    def tile_totals(
        self, rows: EncodedVectors, top: int, queries: EncodedVectors, panels: Array, panel: int
    ) -> Vector:
        totals = fill(np.int32(0), NARROW_LANES, TILE_ROWS)
        starts = rows.starts[
            top:
        ]  # given a stride in their place, the compiler works them out again for every word
        word = 0
        stop = (panel + 1) * panels.shape[1]
        for first in range(panel * panels.shape[1], stop, _CHUNK_WORDS + 1):
            halves = fill(np.int32(0), NARROW_LANES, TILE_ROWS) + load(
                panels, first * NARROW_LANES, NARROW_LANES
            )
            for j in range(first + 1, min(first + 1 + _CHUNK_WORDS, stop)):
                of_rows = load_rows(rows.packed, starts, word, TILE_ROWS, 1)
                halves = add_pair_products(halves, of_rows, load(panels, j * NARROW_LANES, NARROW_LANES))
                word += 1
            totals = add_word_products(totals, halves, _TWO_ONES)
        return totals

    def add_terms(self, totals: Vector, rows: Vector, queries: Vector) -> Vector:
        return add_word_products(totals, add_pair_products(0, rows, queries), _TWO_ONES)


@methods
class WordProducts(NamedTuple):
    """Codes of 16 bits."""

    shift: int = 0

    @property
    def code_format(self) -> CodeFormat:
        return _WORDS

    def panel_words(self, queries: EncodedVectors, columns: int) -> Array:
        return queries.words_in_use(columns)

    def finest_step(self, values: Array, size: NormAndError) -> float:
        return 0.0  # the limit on any code's length is the only one

    def tile_totals(
        self, rows: EncodedVectors, top: int, queries: EncodedVectors, panels: Array, panel: int
    ) -> Vector:
        return score_tile(self, fill(np.int32(0), NARROW_LANES, TILE_ROWS), rows.packed, top, panels, panel)

    def add_terms(self, totals: Vector, rows: Vector, queries: Vector) -> Vector:
        return add_word_products(totals, rows, queries)


Products: TypeAlias = ByteProducts | PairProducts | WordProducts


@inline
def round_to_code(
    products: Products, values: Array, size: NormAndError, shift: int, encoded: EncodedVectors, i: int
) -> tuple[float, float]:
    """Record a vector's code, step and sum as entry i. Return its e and ‖â‖²."""
    step = np.float32(max(products.finest_step(values, size), size.norm / _LONGEST_CODE, _SMALLEST_STEP))
    inverse = np.float32(1) / step
    remainder_squares = fill(np.float32(0), LANES, 1)
    code_sums = code_squares = fill(np.int32(0), LANES, 1)
    for j in range(0, len(values), LANES):
        in_steps = load(values, j, LANES) * inverse
        remainders = in_steps - rounded(in_steps)
        codes = to_integer(rounded(in_steps), np.int32)
        store(encoded.codes, i * len(values) + j, to_integer(codes + shift, encoded.codes.dtype))
        remainder_squares = multiply_add(remainders, remainders, remainder_squares)
        code_sums = code_sums + codes
        code_squares = code_squares + codes * codes
    encoded.steps[i] = step
    encoded.sums[i] = lane_sum(code_sums)
    remainder = math.sqrt(lane_sum(remainder_squares)) * SUM_ALLOWANCE * step
    error = remainder + 3 * ROUNDOFF * size.norm + size.error_bound
    return float(error), np.float64(step) * np.float64(step) * lane_sum(code_squares)


@inline
def products_with_one(
    products: Products, packed: Array, starts: Array, queries: EncodedVectors, query: int
) -> Vector:
    """The dot products with one query's code of the TILE_ROWS codes that begin at `starts`, in the first of 8 lanes.

    The last step may read into the next row. The query has zeros there. `starts` goes on for ROWS_AHEAD more rows, and
    the last of those are fetched.
    """
    words = packed.shape[1]
    totals = fill(np.int32(0), _ROW_LANES, TILE_ROWS)
    for j in range(0, words, _ROW_LANES):
        for i in range(ROWS_AHEAD, ROWS_AHEAD + TILE_ROWS):
            prefetch(packed, starts[i] + j)
        of_query = where(
            lane_numbers(_ROW_LANES) < words - j, load(queries.packed, query * words + j, _ROW_LANES), 0
        )
        totals = products.add_terms(totals, load_rows(packed, starts, j, TILE_ROWS, _ROW_LANES), of_query)
    return lane_sums(totals) - products.shift * queries.sums[query]
