"""The rules for the Euclidean norm, and so for cosine. They score a pair by one dot product of small integers.

**The code.** A vector a is rounded to â = step · c, where the code c holds whole numbers, and each vector has its own
step, which is the length of one unit of code.

**The bound.** If a row a is within R of a query b, then as `codes` explains

    ‖â − b̂‖  ≤  x + y,    where x = R + e(b) and y = e(a).

Squaring that would give a term 2xy, which mixes the query with the row. But 2xy ≤ t x² + y²/t for any t > 0, so

    ‖â − b̂‖²  ≤  (1 + t) x² + (1 + 1/t) y².

The rule's `balance` is t. Any t > 0 is correct, and t = y/x loses nothing. Now write the left side as
‖â‖² − 2 â·b̂ + ‖b̂‖², and move all that concerns the row to the left:

    ‖â‖² − (1 + 1/t) e(a)² − 2 â·b̂   ≤   (1 + t)(R + e(b))² − ‖b̂‖².

The left side is the score. Its first two terms are the row's `offset`, which is worked out once. The right side is the
limit.

**The error e** is measured for each vector, and is the sum of three parts:

- the length of the remainders that rounding to whole numbers left. They are exact, and their float32 sum is short by
  under 2^-11, which SUM_ALLOWANCE makes up;
- 3u‖a‖, for dividing by the step in float32, where u is ROUNDOFF, 2^-24;
- the error bound that the vector came with, from its frame and any projection.

**The rounding of the score.** The dot product of the codes is exact, in integers. Scaling it by the two steps takes
three roundings, which add under 3.1u (‖â‖² + ‖b̂‖²). Rounding the offset adds u|offset|. The rounding of the final sum
keeps order. Taking 8u off both squared lengths, and adding 8u to both terms in e, covers all of these. A step is at
least 2^-60, so nothing underflows.
"""

import math
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.kernels.compile import inline, methods
from nearline.runtime.simd import (
    Vector,
    add_byte_products,
    add_word_products,
    fill,
    lane_sum,
    load,
    load_column,
    multiply_add,
    store,
    to_float,
    to_integer,
)
from nearline.search.filters.codes import ROUNDOFF, CodeFormat, EncodedVectors, rounded
from nearline.search.filters.frames import LANES, SUM_ALLOWANCE, NormAndError
from nearline.search.filters.tiles import NARROW_LANES, TILE_ROWS

_LONGEST_CODE = 32000.0  # so that no dot product of two codes, or of their first parts, leaves int32
_SMALLEST_STEP = 2.0**-60
_SCORE_ROUNDING = 8 * ROUNDOFF

_BYTES = CodeFormat(np.int8, np.int32, cycles=1 / 100)
_WORDS = CodeFormat(np.int16, np.int32, cycles=1 / 45)


@methods
class ByteProducts(NamedTuple):
    """The rule with 8-bit codes.

    The instruction wants one side unsigned, so `shift` is added to a query's codes. That adds shift · Σ c to the dot
    product with a row's codes c, so the row's total starts that much lower. It stays inside int32 all the way: in
    2^16 columns a code is at most 32,128 long, so its product with another and shift · Σ |c| are each under 2^30.
    """

    balance: float = 1 / 64  # sharpest at e/R; e is about ‖a‖/140, and R is taken to be near ‖a‖/2
    largest_code: float = 127.0
    shift: int = 128

    @property
    def code_format(self) -> CodeFormat:
        return _BYTES

    def encode(self, values: Array, size: NormAndError, encoded: EncodedVectors, i: int) -> None:
        _encode(self, values, size, encoded, i)

    def first_totals(self, rows: EncodedVectors, top: int) -> Vector:
        return fill(np.int32(0), NARROW_LANES, TILE_ROWS) + load_column(rows.starts, top, 1, TILE_ROWS)

    def add_terms(self, totals: Vector, rows: Vector, queries: Vector) -> Vector:
        return add_byte_products(totals, queries, rows)

    def scores_of(
        self, totals: Vector, rows: EncodedVectors, top: int, queries: EncodedVectors, first: int
    ) -> Vector:
        return _scores(totals, rows, top, queries, first)

    def score_limit(self, radius: float, queries: EncodedVectors, i: int) -> float:
        return _limit(self.balance, radius, queries, i)


@methods
class WordProducts(NamedTuple):
    """The rule with 16-bit codes."""

    balance: float = 1 / 256  # e is about ‖a‖/10,000, and this rule is needed where R is small
    largest_code: float = _LONGEST_CODE
    shift: int = 0

    @property
    def code_format(self) -> CodeFormat:
        return _WORDS

    def encode(self, values: Array, size: NormAndError, encoded: EncodedVectors, i: int) -> None:
        _encode(self, values, size, encoded, i)

    def first_totals(self, rows: EncodedVectors, top: int) -> Vector:
        return fill(np.int32(0), NARROW_LANES, TILE_ROWS)

    def add_terms(self, totals: Vector, rows: Vector, queries: Vector) -> Vector:
        return add_word_products(totals, queries, rows)

    def scores_of(
        self, totals: Vector, rows: EncodedVectors, top: int, queries: EncodedVectors, first: int
    ) -> Vector:
        return _scores(totals, rows, top, queries, first)

    def score_limit(self, radius: float, queries: EncodedVectors, i: int) -> float:
        return _limit(self.balance, radius, queries, i)


@inline
def _encode(
    rule: ByteProducts | WordProducts, values: Array, size: NormAndError, encoded: EncodedVectors, i: int
) -> None:
    """Round a vector with the finest step at which its codes fit, and record its e, ‖â‖² and offset."""
    step = np.float32(max(size.largest / rule.largest_code, size.norm / _LONGEST_CODE, _SMALLEST_STEP))
    inverse = np.float32(1) / step
    remainder_squares = fill(np.float32(0), LANES, 1)
    code_sums = code_squares = fill(np.int32(0), LANES, 1)
    for j in range(0, len(values), LANES):
        in_steps = load(values, j, LANES) * inverse
        remainders = in_steps - rounded(in_steps)
        codes = to_integer(rounded(in_steps), np.int32)
        store(encoded.codes, i * len(values) + j, to_integer(codes, encoded.codes.dtype))
        remainder_squares = multiply_add(remainders, remainders, remainder_squares)
        code_sums = code_sums + codes
        code_squares = code_squares + codes * codes
    remainder = math.sqrt(lane_sum(remainder_squares)) * SUM_ALLOWANCE * step
    error = remainder + 3 * ROUNDOFF * size.norm + size.error_bound
    square = np.float64(step) * np.float64(step) * lane_sum(code_squares) * (1 - _SCORE_ROUNDING)
    encoded.steps[i] = step
    encoded.errors[i] = error
    encoded.squares[i] = square
    encoded.starts[i] = -rule.shift * lane_sum(code_sums)
    encoded.offsets[i] = square - (1 + 1 / rule.balance) * (1 + _SCORE_ROUNDING) * error * error


@inline
def _scores(totals: Vector, rows: EncodedVectors, top: int, queries: EncodedVectors, first: int) -> Vector:
    """The left side of the bound, offset − 2 â·b̂, where `totals` are the dot products of the whole numbers."""
    products = to_float(totals, np.float32) * load_column(rows.steps, top, 1, TILE_ROWS)
    return multiply_add(
        products, load(queries.steps, first, totals) * -2.0, load_column(rows.offsets, top, 1, TILE_ROWS)
    )


@inline
def _limit(balance: float, radius: float, queries: EncodedVectors, i: int) -> float:
    """The right side of the bound, (1 + t)(R + e(b))² − ‖b̂‖²."""
    return (1 + balance) * (1 + _SCORE_ROUNDING) * (radius + queries.errors[i]) ** 2 - queries.squares[i]
