"""The filters' rules: a quick score for each pair of row and query, and a proven limit on it.

A rule turns a vector in a frame (see `frames`) into codes, and scores codes against each other in a register tile.
Its promise: **if a row a is within R of a query b, its score is at most `score_limit(R)`**. So a row above the limit
of the k-th best distance is no neighbour, whatever its number. Below, n ≤ 2^16 counts the columns and u = 2^-24.

A limit is worked out in float64 with room to spare and then rounded to float32, which keeps order. A vector with an
infinite doubt has an infinite error: as a row it scores −inf, and as a query its limit is +inf.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nearline.runtime.arrays import Array, aligned
from nearline.runtime.kernels.compile import inline, methods
from nearline.runtime.simd import (
    Vector,
    add_byte_gaps,
    add_byte_products,
    add_word_products,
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
from nearline.search.filters.frames import LANES, Size, padded
from nearline.search.filters.tiles import PANEL_BYTES, TILE_ROWS

MOST_COLUMNS = 1 << 16
_U = 2.0**-24
_ROUNDER = np.float32(1.5 * 2**23)  # adding and subtracting it rounds a small float32 to a whole number
_LONGEST_CODE = 32000.0  # so that no dot product of two codes, or of their first parts, leaves int32
_NARROW, _WIDE = PANEL_BYTES // 4, PANEL_BYTES // 8  # lanes of 32 and 64 bits


class Coded(NamedTuple):
    """Encoded vectors."""

    codes: Array
    words: Array  # the same bytes, in the type of a tile's lane
    starts: Array  # what a row's integer total starts from
    steps: Array  # the length of one unit of code
    offsets: Array  # what is added to a row's score
    errors: Array  # bounds the distance from the true vector to its code
    squares: Array  # the code's squared length

    @classmethod
    def of_shape(cls, rule: Any, count: int, columns: int) -> "Coded":
        code, word = STORAGE[type(rule)]
        codes = aligned((count, padded(columns)), code)
        return cls(
            codes,
            codes.view(word),
            np.zeros(count, np.int32),
            *np.zeros((2, count), np.float32),
            *np.zeros((2, count)),
        )


@inline
def _rounded(values: Vector) -> Vector:
    return (values + _ROUNDER) - _ROUNDER


# Euclidean and cosine.
#
# The code of a is â = step · c, for whole numbers c, and e(a) ≥ ‖a − â‖ is measured: the remainders are exact, their
# float32 sum is short by under 2^-11, and dividing by the step adds 3u‖a‖. If ‖a − b‖ ≤ R then
# ‖â − b̂‖ ≤ R + e(b) + e(a), and since 2xy ≤ t x² + y²/t for any t > 0, the rule's `balance`,
#
#     ‖â‖² − (1 + 1/t) e(a)² − 2 â·b̂  ≤  (1 + t)(R + e(b))² − ‖b̂‖².
#
# The left side is the score, and the right the limit. The dot product of the codes is exact. The three roundings
# of its scaling add under 3.1u (‖â‖² + ‖b̂‖²), that of the offset u|offset|, and the last keeps order. Taking 8u off
# both squared lengths, and adding 8u to both terms in e, covers them. A step is at least 2^-60, so nothing underflows.


@inline
def _encode_products(rule: Any, values: Array, size: Size, coded: Coded, i: int) -> None:
    step = np.float32(max(size.largest / rule.largest_code, size.norm / _LONGEST_CODE, 2.0**-60))
    inverse, remainders = np.float32(1) / step, fill(np.float32(0), LANES, 1)
    sums = squares = fill(np.int32(0), LANES, 1)
    for j in range(0, len(values), LANES):
        exact = load(values, j, LANES) * inverse
        rest, whole = exact - _rounded(exact), to_integer(_rounded(exact), np.int32)
        store(coded.codes, i * len(values) + j, to_integer(whole, coded.codes.dtype))
        remainders, sums, squares = (
            multiply_add(rest, rest, remainders),
            sums + whole,
            squares + whole * whole,
        )
    error = math.sqrt(lane_sum(remainders)) * (1 + 2.0**-11) * step + 3 * _U * size.norm + size.doubt
    square = np.float64(step) * np.float64(step) * lane_sum(squares) * (1 - 8 * _U)
    coded.steps[i], coded.errors[i], coded.squares[i] = step, error, square
    coded.starts[i] = -rule.shift * lane_sum(sums)
    coded.offsets[i] = square - (1 + 1 / rule.balance) * (1 + 8 * _U) * error * error


@inline
def _product_scores(totals: Vector, rows: Coded, top: int, queries: Coded, first: int) -> Vector:
    products = to_float(totals, np.float32) * load_column(rows.steps, top, 1, TILE_ROWS)
    return multiply_add(
        products, load(queries.steps, first, totals) * -2.0, load_column(rows.offsets, top, 1, TILE_ROWS)
    )


@inline
def _product_limit(rule: Any, reach: float, queries: Coded, i: int) -> float:
    return (1 + rule.balance) * (1 + 8 * _U) * (reach + queries.errors[i]) ** 2 - queries.squares[i]


@methods
class ByteProducts(NamedTuple):
    """8-bit codes. The instruction wants one side unsigned, so queries are shifted, and rows' totals start lower."""

    balance: float = 1 / 64  # sharpest at e/R; e is about ‖a‖/140, and R is taken to be near ‖a‖/2
    largest_code: float = 127.0
    shift: int = 128

    def encode(self, values: Array, size: Size, coded: Coded, i: int) -> None:
        _encode_products(self, values, size, coded, i)

    def first_totals(self, rows: Coded, top: int) -> Vector:
        return fill(np.int32(0), _NARROW, TILE_ROWS) + load_column(rows.starts, top, 1, TILE_ROWS)

    def step(self, totals: Vector, rows: Vector, queries: Vector) -> Vector:
        return add_byte_products(totals, queries, rows)

    def scores_of(self, totals: Vector, rows: Coded, top: int, queries: Coded, first: int) -> Vector:
        return _product_scores(totals, rows, top, queries, first)

    def score_limit(self, reach: float, queries: Coded, i: int) -> float:
        return _product_limit(self, reach, queries, i)


@methods
class WordProducts(NamedTuple):
    """16-bit codes."""

    balance: float = 1 / 256  # e is about ‖a‖/10,000, and this rule is needed where R is small
    largest_code: float = _LONGEST_CODE
    shift: int = 0

    def encode(self, values: Array, size: Size, coded: Coded, i: int) -> None:
        _encode_products(self, values, size, coded, i)

    def first_totals(self, rows: Coded, top: int) -> Vector:
        return fill(np.int32(0), _NARROW, TILE_ROWS)

    def step(self, totals: Vector, rows: Vector, queries: Vector) -> Vector:
        return add_word_products(totals, queries, rows)

    def scores_of(self, totals: Vector, rows: Coded, top: int, queries: Coded, first: int) -> Vector:
        return _product_scores(totals, rows, top, queries, first)

    def score_limit(self, reach: float, queries: Coded, i: int) -> float:
        return _product_limit(self, reach, queries, i)


# Manhattan and Chebyshev.
#
# The score is the distance between the codes less e(a), and the limit is R + e(b), where e bounds in that distance
# how far a vector is from its code, plus its share of the rounding of the score.


@methods
class ByteGaps(NamedTuple):
    """Manhattan on values clipped to [0, 255] and rounded. Clipping brings no two values further apart.

    e is the measured rounding plus √n times the doubt. The sum of the gaps is exact, and below 2^24.
    """

    shift: int = 0

    def encode(self, values: Array, size: Size, coded: Coded, i: int) -> None:
        remainders = fill(np.float32(0), LANES, 1)
        for j in range(0, len(values), LANES):
            clipped = minimum(maximum(load(values, j, LANES), 0.0), 255.0)
            store(coded.codes, i * len(values) + j, to_integer(_rounded(clipped), np.uint8))
            remainders = remainders + abs(clipped - _rounded(clipped))
        error = lane_sum(remainders) * (1 + 2.0**-11) + math.sqrt(len(values)) * size.doubt
        coded.errors[i], coded.offsets[i] = error, -error * (1 + 2 * _U)

    def first_totals(self, rows: Coded, top: int) -> Vector:
        return fill(np.int64(0), _WIDE, TILE_ROWS)

    def step(self, totals: Vector, rows: Vector, queries: Vector) -> Vector:
        return add_byte_gaps(totals, queries, rows)

    def scores_of(self, totals: Vector, rows: Coded, top: int, queries: Coded, first: int) -> Vector:
        return to_float(to_integer(totals, np.int32), np.float32) + load_column(
            rows.offsets, top, 1, TILE_ROWS
        )

    def score_limit(self, reach: float, queries: Coded, i: int) -> float:
        return reach + queries.errors[i]


@inline
def _keep_floats(values: Array, error: float, coded: Coded, i: int) -> None:
    for j in range(0, len(values), LANES):
        store(coded.codes, i * len(values) + j, load(values, j, LANES))
    coded.errors[i], coded.offsets[i] = error, -error * (1 + 2 * _U)


@methods
class FloatGaps(NamedTuple):
    """Manhattan in float32. e is √n times the doubt; the sum is too large by under 1.01 (n + 1) u of itself."""

    shift: int = 0

    def encode(self, values: Array, size: Size, coded: Coded, i: int) -> None:
        _keep_floats(values, math.sqrt(len(values)) * size.doubt, coded, i)

    def first_totals(self, rows: Coded, top: int) -> Vector:
        return fill(np.float32(0), _NARROW, TILE_ROWS)

    def step(self, totals: Vector, rows: Vector, queries: Vector) -> Vector:
        return totals + abs(rows - queries)

    def scores_of(self, totals: Vector, rows: Coded, top: int, queries: Coded, first: int) -> Vector:
        return multiply_add(totals, _shrinkage(rows), load_column(rows.offsets, top, 1, TILE_ROWS))

    def score_limit(self, reach: float, queries: Coded, i: int) -> float:
        return reach + queries.errors[i]


@inline
def _shrinkage(rows: Coded) -> float:
    return 1 - 1.01 * (rows.codes.shape[1] + 4) * _U


@methods
class LargestGap(NamedTuple):
    """Chebyshev in float32. e is the doubt; the one subtraction that counts is too large by under u of itself."""

    shift: int = 0

    def encode(self, values: Array, size: Size, coded: Coded, i: int) -> None:
        _keep_floats(values, size.doubt, coded, i)

    def first_totals(self, rows: Coded, top: int) -> Vector:
        return fill(np.float32(0), _NARROW, TILE_ROWS)

    def step(self, totals: Vector, rows: Vector, queries: Vector) -> Vector:
        return maximum(totals, abs(rows - queries))

    def scores_of(self, totals: Vector, rows: Coded, top: int, queries: Coded, first: int) -> Vector:
        return multiply_add(totals, 1 - 4 * _U, load_column(rows.offsets, top, 1, TILE_ROWS))

    def score_limit(self, reach: float, queries: Coded, i: int) -> float:
        return reach + queries.errors[i]


Rule: TypeAlias = ByteProducts | WordProducts | ByteGaps | FloatGaps | LargestGap

# The types of a code, and of the lane that holds one or several.
STORAGE: dict[type, tuple[Any, Any]] = {
    ByteProducts: (np.int8, np.int32),
    WordProducts: (np.int16, np.int32),
    ByteGaps: (np.uint8, np.int64),
    FloatGaps: (np.float32, np.float32),
    LargestGap: (np.float32, np.float32),
}
