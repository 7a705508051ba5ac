"""The float32 filter: a quick score for each pair of row and query, and a proven bound on its error.

Rows and queries are first moved to a common *frame*, a = s(x − c) and b = s(q − c), with c near the middle
of the data and s a power of two, so that offsets and units cost no digits. For cosine, x and q are unit
vectors, between which ‖x − q‖² is twice the distance. Let n be the number of columns and u = 2^-24.

    rule        true score T         size |v|    error factor e
    Products    ‖a‖² − 2 a·b         ‖v‖₂²       n + 8
    Sums        ‖a − b‖₁             ‖v‖₁        n + 8
    Largest     ‖a − b‖∞             ‖v‖₁        8

For one query, T grows with the distance. A vector's *slack* is σ(v) = 1.25 e u |v| + floor, and the kernel
computes S, the float32 value of T − σ(a).

Claim: S − σ(b) < T < S + 2σ(a) + σ(b), with room to spare for the rounding of the reference distance.

Proof. Write M = |a| + |b|. A coordinate reaches float32 with a relative error of u, plus 2^-53 from x − c.
- Products: each of the n terms of the dot product carries two such errors and at most n roundings, fused
  or not, in all (n + 2) u · 2‖a‖‖b‖ ≤ (n + 2) u M. Rounding the row's offset ‖a‖² − σ(a) adds u M, and
  adding it to the dot product 2 u M.
- Sums: the coordinates add u M, the subtractions u M, the summation n u M, and the offset 2 u M.
- Largest: the same without the summation, since ‖v‖∞ ≤ ‖v‖₁.
So the error is at most (e − 3) u M to first order. Where e u ≤ 1/16, higher orders and the offset's own σ(a)
multiply it by less than 1.25, which leaves over 3 u M unspent. That covers everything done in float64: the
sizes, the limits, and the reference distance, whose relative error (n + 4) 2^-53 < u / 100 applies to a total
of at most 2M. The floor covers the errors that are absolute: under 2^-125 for each operation that underflows
in float32, even if flushed to zero (a coordinate's, times the other vector, is within 2^-60 M + 2^-190);
2^-1074 s ≤ 2^-174 for a subnormal reference distance; and, for cosine, 16 (n + 4) 2^-53 from making unit vectors
and from the reference formula. Nothing overflows, since a vector larger than 2^100 is not scored but always
verified, and s ≥ 2^-900 keeps all other distances finite. ∎

Hence, with H the k-th smallest S + 2σ(a) seen so far, a row with S > H + 2σ(b) has k rows at a strictly smaller
returned distance, and is no neighbour whatever its number.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.runtime.compile import inline, kernel, methods
from nearline.runtime.simd import Vector, fill, lane_sum, load, maximum, multiply_add, store, to_float
from nearline.search.metrics import Chebyshev, Cosine, Euclidean, Manhattan, Metric, is_ordinary_square

_UNIT_ROUNDOFF = 2.0**-24
_LARGEST_SIZE = 2.0**100
_MOST_COLUMNS = 2**20 - 8  # so that e u ≤ 1/16
_SAMPLE_ROWS = 65
_LANES = 8


@methods
class Products(NamedTuple):
    """Euclidean and cosine. Queries are multiplied by −2 beforehand, which is exact."""

    query_factor: float = -2.0

    def step(self, totals: Vector, rows: Vector, queries: Vector) -> Vector:
        return multiply_add(rows, queries, totals)

    def grow(self, size: Vector, value: Vector) -> Vector:
        return multiply_add(value, value, size)

    def offset(self, size: float) -> float:
        return size


@methods
class Sums(NamedTuple):
    """Manhattan."""

    query_factor: float = 1.0

    def step(self, totals: Vector, rows: Vector, queries: Vector) -> Vector:
        return totals + abs(rows - queries)

    def grow(self, size: Vector, value: Vector) -> Vector:
        return size + abs(value)

    def offset(self, size: float) -> float:
        return 0.0


@methods
class Largest(NamedTuple):
    """Chebyshev."""

    query_factor: float = 1.0

    def step(self, totals: Vector, rows: Vector, queries: Vector) -> Vector:
        return maximum(totals, abs(rows - queries))

    def grow(self, size: Vector, value: Vector) -> Vector:
        return size + abs(value)

    def offset(self, size: float) -> float:
        return 0.0


Rule: TypeAlias = Products | Sums | Largest

_RULES: dict[type, Rule] = {
    Euclidean: Products(),
    Cosine: Products(),
    Manhattan: Sums(),
    Chebyshev: Largest(),
}


class Frame(NamedTuple):
    """How to bring a vector to float32, and what slack to give it."""

    rule: Any
    center: Array
    scale: float
    to_unit_length: bool
    relative_slack: float
    floor: float


def frame_for(metric: Metric, data: Array) -> Frame | None:
    """A frame that suits the bulk of `data`, or None where there is no filter. Any frame would be correct."""
    rule, columns, cosine = _RULES.get(type(metric)), data.shape[1], isinstance(metric, Cosine)
    if rule is None or columns > _MOST_COLUMNS:
        return None
    sample = data[np.linspace(0, len(data) - 1, min(len(data), _SAMPLE_ROWS)).astype(np.intp)].astype(
        np.float64
    )
    with np.errstate(all="ignore"):
        if cosine:
            sample = np.nan_to_num(sample / np.linalg.norm(sample, axis=1, keepdims=True), posinf=0, neginf=0)
        center = np.sort(sample, axis=0)[len(sample) // 2]
        extents = np.sort(np.abs(sample - center).max(axis=1))
    extents = extents[extents > 0]
    exponent = 0 if cosine or not len(extents) else math.frexp(min(extents[len(extents) // 2], 2.0**900))[1]
    factor = 8 if isinstance(rule, Largest) else columns + 8
    floor = (columns + 8) * (2.0**-48 if cosine else 2.0**-120)
    return Frame(
        rule,
        frozen(center),
        2.0 ** -min(max(exponent, -900), 900),
        cosine,
        1.25 * factor * _UNIT_ROUNDOFF,
        floor,
    )


class Framed(NamedTuple):
    """Vectors in a frame. One that cannot be scored has zeros, an offset of −inf and an infinite slack."""

    values: Array
    offsets: Array
    slacks: Array
    sizes: Array

    @classmethod
    def around(cls, values: Array) -> "Framed":
        return cls(values, np.zeros(len(values), np.float32), np.zeros(len(values)), np.zeros(len(values)))


def radius_limits(frame: Frame, queries: Framed, radii: Array) -> Array:
    """For each query, a score that no row within its radius exceeds: the radius's own T, plus σ(b)."""
    if frame.to_unit_length:
        true = 2 * radii - queries.sizes
    else:
        true = (
            (radii * frame.scale) ** 2 - queries.sizes
            if isinstance(frame.rule, Products)
            else radii * frame.scale
        )
    return true + 2.0**-40 * (np.abs(true) + queries.sizes) + queries.slacks


@kernel
def put_in_frame(frame: Frame, data: Array, rows: Array, framed: Framed) -> None:
    """Convert the given rows of `data`."""
    for i in range(len(rows)):
        row, values = data[rows[i]], framed.values[i]
        size = _convert(frame, row, _inverse_length(row) if frame.to_unit_length else 1.0, values)
        if size <= _LARGEST_SIZE:
            framed.sizes[i] = size
            framed.slacks[i] = frame.relative_slack * size + frame.floor
            framed.offsets[i] = frame.rule.offset(size) - framed.slacks[i]
        else:
            framed.slacks[i], framed.offsets[i] = math.inf, -math.inf
            for j in range(len(values)):
                values[j] = 0


@inline
def _convert(frame: Frame, row: Array, factor: float, values: Array) -> float:
    sizes, whole = fill(0.0, _LANES, 1), len(row) - len(row) % _LANES
    for j in range(0, whole, _LANES):
        moved = (
            to_float(load(row, j, _LANES), np.float64) * factor - load(frame.center, j, _LANES)
        ) * frame.scale
        store(values, j, to_float(moved, np.float32))
        sizes = frame.rule.grow(sizes, moved)
    size = lane_sum(sizes)
    for j in range(whole, len(row)):
        moved = (row[j] * factor - frame.center[j]) * frame.scale
        values[j], size = moved, frame.rule.grow(size, moved)
    return size


@inline
def _inverse_length(row: Array) -> float:
    """NaN for a row that has no direction, or is too long or short to be squared."""
    squares, whole = fill(0.0, _LANES, 1), len(row) - len(row) % _LANES
    for j in range(0, whole, _LANES):
        values = to_float(load(row, j, _LANES), np.float64)
        squares = multiply_add(values, values, squares)
    square = lane_sum(squares)
    for j in range(whole, len(row)):
        square += np.float64(row[j]) * np.float64(row[j])
    return 1 / math.sqrt(square) if is_ordinary_square(square) else math.nan
