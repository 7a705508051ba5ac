"""Step 1 of the bound: bring rows and queries to float32, and bound what that loses.

float32 has seven digits, which a large offset would use up, and a narrow range. So a *frame* first moves each vector x
to a = s(x − c), where the centre c is near the middle of the data and the scale s brings it to a handy size. The shift
changes no distance, and the scale multiplies all by s. So any frame is correct, and a good one only makes the filters
sharper. For a metric that ignores length, x is first made a unit vector. For correlation its own mean is taken off
before that.

The *true* a is the result of that map in exact arithmetic. The float32 values differ from it by a Euclidean
distance of at most

    error_bound = 2^-23 ‖a‖ + floor.

The first term holds because each value has a relative error of 2^-24 + 2^-52, from float32 and from the float64 steps
before it. The frame's `floor` covers underflow. For unit vectors in n columns, it also covers the (n + 8) 2^-52 of
making them, both here and in the reference distance.

For correlation, x above stands for the y of the reference distance, as that rounds it: y = z − m, where z = x − x₀ and
m is the mean of z. The frame has the same z, but adds it up in another order. Each mean is wrong by under
n 2^-52 max |z_j|, and max |z_j| ≤ 2‖y‖ since z₀ = 0. So the two y differ by under (n^1.5 + 1) 2^-50 ‖y‖, and their unit
vectors by twice that share, which the floor of such a frame covers too. Only an ordinary square of ‖y‖ is accepted, so
neither mean has overflowed, or lost anything that matters to underflow.

A vector that is too long for float32, or has no direction where one is needed, gets an infinite error bound. No filter
can then exclude it.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import GOLDEN, Array, frozen, rounded_up
from nearline.runtime.kernels.compile import inline
from nearline.runtime.simd import (
    Vector,
    as_double,
    fill,
    highest,
    lane_numbers,
    lane_sum,
    load,
    load_first,
    maximum,
    multiply_add,
    store,
    to_float,
    where,
)
from nearline.search.metrics.cosine import is_ordinary_square

LANES = 16
# A float32 sum of up to 2^16 terms, none negative, or its root, is raised by this factor to cover what rounding has
# lost. The terms are spread over LANES sums, so each meets about 2^12 roundings at most, which lose under 2^-11 in all.
SUM_ALLOWANCE = 1 + 2.0**-11
_LARGEST_NORM = 2.0**50  # products of two such vectors are still far inside float32's range
_LARGEST_EXPONENT = 900  # of a scale, which must stay well inside float64's range

# A frame is chosen on this many rows. A byte frame needs more, since it must find the ends of the data.
_SAMPLE_ROWS = 65
_BYTE_SAMPLE_ROWS = 257
_ROWS_PER_OUTLIER = 256  # a byte frame lets one row in so many fall outside each end of a column


class Frame(NamedTuple):
    """The map from x to scale · (x − center)."""

    center: Array  # padded with zeros to a multiple of LANES
    scale: float
    to_unit_length: bool  # whether x is first divided by its length
    takes_off_mean: bool  # whether, before that, its own mean is taken off
    floor: float  # the part of every error bound that does not shrink with the vector


# The error bounds of points that have no error yet.
NO_ERRORS = frozen(np.empty(0, np.float32))


class FramedPoints(NamedTuple):
    """Some vectors, and the frame into which they are brought before they are encoded."""

    frame: Frame
    points: Array  # a `kernel_view`
    error_bounds: Array = NO_ERRORS  # how far each already is from its true place, in the frame's units


class NormAndError(NamedTuple):
    """What is known of a vector in a frame. One that cannot be scored has zeros for values, and an infinite bound."""

    norm: float  # at least its Euclidean length
    largest: float  # the size of its largest value
    error_bound: float  # at least the Euclidean distance from its float32 values to the true vector


def padded(columns: int) -> int:
    """The number of columns, rounded up to a multiple of LANES, so that they fill whole SIMD vectors."""
    return rounded_up(columns, LANES)


def make_frame(center: Array, scale: float, *, to_unit_length: bool, takes_off_mean: bool = False) -> Frame:
    """The frame with this centre and scale."""
    padded_center = np.zeros(padded(len(center)))
    padded_center[: len(center)] = center
    floor = (len(center) + 8) * 2.0**-48 if to_unit_length else 2.0**-60
    if takes_off_mean:
        floor += (len(center) ** 1.5 + 1) * 2.0**-48
    return Frame(frozen(padded_center), scale, to_unit_length, takes_off_mean, floor)


@lru_cache(maxsize=16)
def identity_frame(columns: int) -> Frame:
    """The frame that leaves a vector where it is."""
    return make_frame(np.zeros(columns), 1.0, to_unit_length=False)


def spread_rows(count: int, wanted: int) -> Array:
    """The numbers of some rows from all over the data, at no fixed stride."""
    wanted = min(count, wanted)
    return ((np.arange(wanted) + np.arange(wanted) * GOLDEN % 1) * (count / wanted)).astype(np.int32)


def centered_frame(data: Array, *, to_unit_length: bool, takes_off_mean: bool = False) -> Frame:
    """A frame that puts the bulk of the data around 0, with a size near 1. Outliers have no say in it."""
    sample = data[spread_rows(len(data), _SAMPLE_ROWS)].astype(np.float64)
    with np.errstate(all="ignore"):
        if takes_off_mean:
            sample -= sample.mean(axis=1, keepdims=True)
        if to_unit_length:
            sample = np.nan_to_num(sample / np.linalg.norm(sample, axis=1, keepdims=True), posinf=0, neginf=0)
        quarter = len(sample) // 4
        middle = np.sort(sample, axis=0)[quarter : len(sample) - quarter]
        # The mean of each column's middle half. Clipping makes it exact where those values are all equal.
        center = np.clip((middle / len(middle)).sum(axis=0), middle[0], middle[-1])
        extents = np.sort(np.abs(sample - center).max(axis=1))
    extents = extents[extents > 0]
    if to_unit_length or not len(extents):
        return make_frame(center, 1.0, to_unit_length=to_unit_length, takes_off_mean=takes_off_mean)
    _, exponent = math.frexp(min(extents[len(extents) // 2], 2.0**_LARGEST_EXPONENT))
    scale = 2.0 ** -min(max(exponent, -_LARGEST_EXPONENT), _LARGEST_EXPONENT)
    return make_frame(center, scale, to_unit_length=False)


def byte_frame(data: Array) -> Frame | None:
    """A frame that puts nearly all of the data between 0 and 255, with one scale for all columns.

    None if the columns have no width to speak of, or one that is out of range.
    """
    sample = np.sort(data[spread_rows(len(data), _BYTE_SAMPLE_ROWS)].astype(np.float64), axis=0)
    outliers = len(sample) // _ROWS_PER_OUTLIER
    low = sample[outliers]
    middle = sample[len(sample) // 2]
    high = sample[-1 - outliers]
    with np.errstate(all="ignore"):
        width = np.sort(high - low)[(len(low) * 19) // 20]  # 19 columns in 20 fit whole
    if not 2.0**-_LARGEST_EXPONENT < width < 2.0**_LARGEST_EXPONENT:
        return None
    start = np.maximum(low, np.minimum(middle - width / 2, high - width))
    return make_frame(start, float(255 / width), to_unit_length=False)


@inline
def into_frame(frame: Frame, row: Array, values: Array) -> NormAndError:
    """Write the row, as the frame maps it, into the float32 `values`, which are padded to a multiple of LANES."""
    mean = _mean_from_first(row) if frame.takes_off_mean else 0.0
    factor = _inverse_length(frame, row, mean) if frame.to_unit_length else 1.0
    squares = fill(np.float32(0), LANES, 1)
    largest = fill(np.float32(0), LANES, 1)
    for j in range(0, len(row), LANES):
        shifted = multiply_add(
            _load_padded(row, j, frame.takes_off_mean, mean), factor, load(frame.center, j, LANES) * -1.0
        )
        moved = to_float(shifted * frame.scale, np.float32)
        store(values, j, moved)
        squares = multiply_add(moved, moved, squares)
        largest = maximum(largest, abs(moved))
    # The last term is for squares that underflow.
    norm = math.sqrt(lane_sum(squares)) * SUM_ALLOWANCE + 2.0**-54
    if norm <= _LARGEST_NORM:  # which NaN is not
        return NormAndError(norm, np.float64(highest(largest)), norm * 2.0**-23 + frame.floor)
    for j in range(len(values)):
        values[j] = 0
    return NormAndError(0.0, 0.0, math.inf)


@inline
def _load_padded(row: Array, j: int, is_lowered: bool, mean: float) -> Vector:
    """LANES values from column j on, in float64, with zeros past the end of the row.

    If `is_lowered`, the row's first value and then `mean` are taken off each.
    """
    rest = len(row) - j
    values = as_double(load(row, j, LANES) if rest >= LANES else load_first(row, j, rest, LANES))
    if is_lowered:
        return where(lane_numbers(LANES) < rest, values - as_double(row[0]) - mean, 0.0)
    return values


@inline
def _mean_from_first(row: Array) -> float:
    """The mean of the differences between the row's values and its first."""
    totals = fill(0.0, LANES, 1)
    for j in range(0, len(row), LANES):
        totals = totals + _load_padded(row, j, bool(np.bool_(True)), np.float64(0))
    return lane_sum(totals) / len(row)


@inline
def _inverse_length(frame: Frame, row: Array, mean: float) -> float:
    """1/‖row‖, or NaN for a row that has no direction, or is too long or short to be squared."""
    squares = fill(0.0, LANES, 1)
    for j in range(0, len(row), LANES):
        values = _load_padded(row, j, frame.takes_off_mean, mean)
        squares = multiply_add(values, values, squares)
    square = lane_sum(squares)
    return 1 / math.sqrt(square) if is_ordinary_square(square) else math.nan
