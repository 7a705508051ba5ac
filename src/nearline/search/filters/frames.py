"""A frame brings rows and queries to float32 as a = s(x − c), so that offsets and units cost no digits.

c is near the middle of the data. For cosine, x is first made a unit vector: between two of those, ‖x − q‖² is twice
the distance. Any frame is correct; a good one only makes the filters sharper.
"""

import math
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import GOLDEN, Array, frozen, rounded_up
from nearline.runtime.kernels.compile import inline
from nearline.runtime.simd import (
    Vector,
    fill,
    highest,
    lane_sum,
    load,
    load_first,
    maximum,
    multiply_add,
    store,
    to_float,
)
from nearline.search.metrics.reference import is_ordinary_square

LANES = 16
_SAMPLE_ROWS = 65
_BYTE_SAMPLE_ROWS = 257
_LARGEST_NORM = 2.0**50


class Frame(NamedTuple):
    center: Array  # padded with zeros to whole vectors
    scale: float
    to_unit_length: bool
    floor: float


class Size(NamedTuple):
    """Of a vector in a frame. One that cannot be scored has an infinite `doubt`, and zeros for values.

    `doubt` bounds the Euclidean distance from the float32 values to the true a. Each has a relative error of
    2^-24 + 2^-52. The frame's floor covers underflow, and for cosine the (n + 8) 2^-52 of making unit vectors, both
    here and in the reference distance.
    """

    norm: float
    largest: float
    doubt: float


def padded(columns: int) -> int:
    return rounded_up(columns, LANES)


def make_frame(center: Array, scale: float, to_unit_length: bool) -> Frame:
    room = np.zeros(padded(len(center)))
    room[: len(center)] = center
    return Frame(
        frozen(room), scale, to_unit_length, (len(center) + 8) * 2.0**-48 if to_unit_length else 2.0**-60
    )


def spread_rows(count: int, wanted: int) -> Array:
    """The numbers of some rows from all over the data, at no fixed stride."""
    wanted = min(count, wanted)
    return ((np.arange(wanted) + np.arange(wanted) * GOLDEN % 1) * (count / wanted)).astype(np.int32)


def centered_frame(data: Array, to_unit_length: bool) -> Frame:
    """Puts the bulk of the data around 0, with a size near 1."""
    sample = data[spread_rows(len(data), _SAMPLE_ROWS)].astype(np.float64)
    with np.errstate(all="ignore"):
        if to_unit_length:
            sample = np.nan_to_num(sample / np.linalg.norm(sample, axis=1, keepdims=True), posinf=0, neginf=0)
        middle = np.sort(sample, axis=0)[len(sample) // 4 : len(sample) - len(sample) // 4]
        center = np.clip(
            (middle / len(middle)).sum(axis=0), middle[0], middle[-1]
        )  # exact where they are equal
        extents = np.sort(np.abs(sample - center).max(axis=1))
    extents = extents[extents > 0]
    exponent = (
        0 if to_unit_length or not len(extents) else math.frexp(min(extents[len(extents) // 2], 2.0**900))[1]
    )
    return make_frame(center, 2.0 ** -min(max(exponent, -900), 900), to_unit_length)


def byte_frame(data: Array) -> Frame | None:
    """Puts nearly all of the data between 0 and 255, with one scale for all columns. None if that cannot be."""
    sample = np.sort(data[spread_rows(len(data), _BYTE_SAMPLE_ROWS)].astype(np.float64), axis=0)
    cut = len(sample) // 256
    low, middle, high = sample[cut], sample[len(sample) // 2], sample[-1 - cut]
    with np.errstate(all="ignore"):
        width = np.sort(high - low)[(len(low) * 19) // 20]
    if not 2.0**-900 < width < 2.0**900:
        return None
    return make_frame(
        np.maximum(low, np.minimum(middle - width / 2, high - width)), float(255 / width), False
    )


@inline
def _values(row: Array, j: int) -> Vector:
    if j + LANES <= len(row):
        return to_float(load(row, j, LANES), np.float64)
    return to_float(load_first(row, j, len(row) - j, LANES), np.float64)


@inline
def into_frame(frame: Frame, row: Array, values: Array) -> Size:
    """Fill `values`, which is padded to whole vectors."""
    factor = _inverse_length(row) if frame.to_unit_length else 1.0
    squares, largest = fill(np.float32(0), LANES, 1), fill(np.float32(0), LANES, 1)
    for j in range(0, len(row), LANES):
        moved = to_float(
            multiply_add(_values(row, j), factor, load(frame.center, j, LANES) * -1.0) * frame.scale,
            np.float32,
        )
        store(values, j, moved)
        squares, largest = multiply_add(moved, moved, squares), maximum(largest, abs(moved))
    # The float32 sum of up to 2^16 squares is too small by less than 2^-11 of itself, and by what underflows.
    norm = math.sqrt(lane_sum(squares)) * (1 + 2.0**-11) + 2.0**-54
    if norm <= _LARGEST_NORM:
        return Size(norm, np.float64(highest(largest)), norm * 2.0**-23 + frame.floor)
    for j in range(len(values)):
        values[j] = 0
    return Size(0.0, 0.0, math.inf)


@inline
def _inverse_length(row: Array) -> float:
    """NaN for a row that has no direction, or is too long or short to be squared."""
    squares = fill(0.0, LANES, 1)
    for j in range(0, len(row), LANES):
        values = _values(row, j)
        squares = multiply_add(values, values, squares)
    square = lane_sum(squares)
    return 1 / math.sqrt(square) if is_ordinary_square(square) else math.nan
