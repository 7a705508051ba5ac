"""The bases φ as kernels see them: each fills a *block* with the features of up to BLOCK rows.

A block is (features, BLOCK), so that the rows of one feature lie side by side in vectors. It stays in the
cache, and no expanded matrix is ever held whole. An expansion has three methods:

- `fill(rows, block, scratch)` writes the features;
- `fill_exactly(rows, block, low, scratch)` also writes what they lost to rounding;
- `with_low(total, low, at, factor)` adds that loss, times a factor, to a total.

Places beyond the last row hold finite leftovers, which callers give a weight of 0.
"""

import math
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from nearline.linear.numerics.extended import times, two_sum
from nearline.runtime.arrays import Array, aligned
from nearline.runtime.kernels.compile import inline, methods
from nearline.runtime.simd import Vector, fill, load, load_tile, multiply_add, store, store_tile, transposed

# An odd number of cache lines, so that the features do not compete for the same places in the cache.
BLOCK = 264
LANES = 8
_TILE = 4  # the side of the squares that are transposed in registers

# The entries of a step of `Polynomials`, and of a line of its recipe.
SHIFT, DAMPING, GAIN = range(3)
_PARENT, _VARIABLE, _DEGREE = range(3)
NO_PARENT = -1


@inline
def transpose_into(rows: Array, block: Array, first: int) -> None:
    """Copy the columns of `rows` to the block, from feature `first` on, and zero the unused places."""
    count, columns = rows.shape
    tiled_rows = count - count % _TILE
    tiled_columns = columns - columns % _TILE
    for i in range(0, tiled_rows, _TILE):
        for j in range(0, tiled_columns, _TILE):
            tile = load_tile(rows, i * columns + j, columns, _TILE, _TILE)
            store_tile(block, (first + j) * BLOCK + i, BLOCK, transposed(tile))
    for j in range(columns):
        for i in range(tiled_rows if j < tiled_columns else 0, count):
            block[first + j, i] = rows[i, j]
        for i in range(count, BLOCK):
            block[first + j, i] = 0.0


@methods
class PlainColumns(NamedTuple):
    """The basis whose features are the columns themselves."""

    width: int
    scratch_rows: int = 0

    def fill(self, rows: Array, block: Array, scratch: Array) -> None:
        transpose_into(rows, block, 0)

    def fill_exactly(self, rows: Array, block: Array, low: Array, scratch: Array) -> None:
        transpose_into(rows, block, 0)

    def with_low(self, total: Vector, low: Array, at: int, factor: Vector) -> Vector:
        return total


@methods
class Gaussians(NamedTuple):
    """exp(−‖x − μ‖² / 2s²) for each centre μ. The features are these floats, so nothing is lost."""

    width: int
    scratch_rows: int
    centers: Array
    inverse_width: float

    def fill(self, rows: Array, block: Array, scratch: Array) -> None:
        transpose_into(rows, scratch, 0)
        for center in range(self.width):
            for i in range(0, BLOCK, LANES):
                square = fill(0.0, LANES, 1)
                for j in range(rows.shape[1]):
                    gap = (load(scratch, j * BLOCK + i, LANES) - self.centers[center, j]) * self.inverse_width
                    square = square + gap * gap
                store(block, center * BLOCK + i, square)
            for i in range(BLOCK):
                block[center, i] = math.exp(-0.5 * block[center, i]) if i < len(rows) else 0.0

    def fill_exactly(self, rows: Array, block: Array, low: Array, scratch: Array) -> None:
        self.fill(rows, block, scratch)

    def with_low(self, total: Vector, low: Array, at: int, factor: Vector) -> Vector:
        return total


@methods
class Polynomials(NamedTuple):
    """Products of polynomials in one variable each, which follow p_0 = 1 and

        p_(k+1) = ((x − shift_k) · scale · p_k − damping_k · p_(k−1)) · gain_k.

    Scales and gains are powers of two. With no shift or damping these are the ordinary powers.
    """

    width: int
    scratch_rows: int  # every x, then p_1 … p_degree of each, then their low parts
    scales: Array  # (variables,)
    steps: Array  # (variables, degree, 3): SHIFT, DAMPING and GAIN
    recipe: Array  # (width, 3): the earlier feature to multiply or NO_PARENT, a variable, and its degree

    def fill(self, rows: Array, block: Array, scratch: Array) -> None:
        variables, degree = self.steps.shape[:2]
        _load_variables(self, rows, scratch)
        for j in range(variables):
            for i in range(0, BLOCK, LANES):
                x = load(scratch, j * BLOCK + i, LANES)
                before = fill(0.0, LANES, 1)
                now = fill(1.0, LANES, 1)
                for k in range(degree):
                    shift, damping, gain = _step(self, j, k)
                    following = ((x - shift) * self.scales[j] * now - before * damping) * gain
                    before = now
                    now = following
                    store(scratch, _place(self, j, k + 1) + i, now)
        for term in range(self.width):
            parent = self.recipe[term, _PARENT]
            factor = _place(self, self.recipe[term, _VARIABLE], self.recipe[term, _DEGREE])
            for i in range(0, BLOCK, LANES):
                value = load(scratch, factor + i, LANES)
                if parent >= 0:
                    value = value * load(block, parent * BLOCK + i, LANES)
                store(block, term * BLOCK + i, value)

    def fill_exactly(self, rows: Array, block: Array, low: Array, scratch: Array) -> None:
        variables, degree = self.steps.shape[:2]
        lows = variables * degree * BLOCK
        _load_variables(self, rows, scratch)
        for j in range(variables):
            for i in range(0, BLOCK, LANES):
                x = load(scratch, j * BLOCK + i, LANES)
                now = fill(1.0, LANES, 1)
                now_low = before = before_low = fill(0.0, LANES, 1)
                for k in range(degree):
                    shift, damping, gain = _step(self, j, k)
                    moved, moved_low = two_sum(x, -shift)
                    rising, rising_low = times(
                        moved * self.scales[j], moved_low * self.scales[j], now, now_low
                    )
                    falling, falling_low = times(before, before_low, -damping, 0.0)
                    total, error = two_sum(rising, falling)
                    before = now
                    before_low = now_low
                    now, now_low = two_sum(total * gain, (error + rising_low + falling_low) * gain)
                    store(scratch, _place(self, j, k + 1) + i, now)
                    store(scratch, _place(self, j, k + 1) + lows + i, now_low)
        for term in range(self.width):
            parent = self.recipe[term, _PARENT]
            factor = _place(self, self.recipe[term, _VARIABLE], self.recipe[term, _DEGREE])
            for i in range(0, BLOCK, LANES):
                value = load(scratch, factor + i, LANES)
                value_low = load(scratch, factor + lows + i, LANES)
                if parent >= 0:
                    at = parent * BLOCK + i
                    value, value_low = times(value, value_low, load(block, at, LANES), load(low, at, LANES))
                store(block, term * BLOCK + i, value)
                store(low, term * BLOCK + i, value_low)

    def with_low(self, total: Vector, low: Array, at: int, factor: Vector) -> Vector:
        return multiply_add(load(low, at, total), factor, total)


@inline
def _step(polynomials: Polynomials, variable: int, k: int) -> tuple[float, float, float]:
    """The shift, damping and gain that lead from p_k of a variable to p_(k+1)."""
    steps = polynomials.steps
    return steps[variable, k, SHIFT], steps[variable, k, DAMPING], steps[variable, k, GAIN]


@inline
def _place(polynomials: Polynomials, variable: int, degree: int) -> int:
    """Where in the scratch memory the values of one variable's p_degree begin."""
    return (len(polynomials.scales) + variable * polynomials.steps.shape[1] + degree - 1) * BLOCK


@inline
def _load_variables(polynomials: Polynomials, rows: Array, scratch: Array) -> None:
    transpose_into(rows, scratch, 0)
    for j in range(rows.shape[1]):
        for i in range(len(rows), BLOCK):  # a zero far from the data could overflow
            scratch[j, i] = polynomials.steps[j, 0, SHIFT]


Expansion: TypeAlias = PlainColumns | Gaussians | Polynomials


class ExpansionBuffers(NamedTuple):
    """The memory in which a kernel expands rows."""

    block: Array
    low: Array
    scratch: Array

    @classmethod
    def of(cls, expansion: Expansion, extra: int = 0) -> Self:
        """New buffers for an expansion, with room in the block for `extra` more features after its own."""
        lows = expansion.width if isinstance(expansion, Polynomials) else 0
        return cls(
            block=aligned((expansion.width + extra, BLOCK), np.float64),
            low=aligned((lows, BLOCK), np.float64),
            scratch=aligned((expansion.scratch_rows, BLOCK), np.float64),
        )
