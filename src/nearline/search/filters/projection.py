"""Step 2 of the bound: where the data spreads mostly along a few directions, a filter looks only at those.

Dropping directions can only shorten a distance. So rows that are far apart in the directions that are kept are far
apart in truth, and there are fewer columns to score.

**The bound.** Let the rows of P be those directions. They need not be exactly orthonormal, since for any P

    ‖P(a − b)‖ ≤ σ ‖a − b‖,    where σ² is the largest absolute row sum of PPᵀ.

Here a is a row and b a query, both in the frame. So if they are within r of each other, their projections are within
σr. σ is the projection's `stretch`, and the number of directions is its `rank`.

**The rounding.** In float32, each coordinate of Pa is wrong by at most 1.01 n 2^-24 ‖P_i‖ ‖a‖ in any order of
summation, where n counts the columns, and row i of P has ‖P_i‖ ≤ σ. Over all coordinates that is √rank times as much.
The error that a came with from its frame is stretched by at most σ. The sum of the two is a projected point's error
bound.

**The second frame.** A filter brings every point into a frame before it encodes it. For projected points that
has centre 0 and scale 1, so their error bounds carry over unscaled. That frame's floor also covers any
products that underflow in Pa, which the bound above leaves out.

Nothing else is asked of P, so the way in which `find_projection` chooses it matters only to speed.
"""

import math
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array, frozen, rounded_up
from nearline.runtime.kernels.compile import kernel, methods
from nearline.runtime.parallel import threads as pool
from nearline.runtime.simd import Vector, fill, kernel_view, multiply_add, store_tile
from nearline.search.filters.frames import (
    Frame,
    FramedPoints,
    identity_frame,
    into_frame,
    padded,
    spread_rows,
)
from nearline.search.filters.tiles import NARROW_LANES, TILE_ROWS, in_panels, score_tile

FEWEST_COLUMNS = 96  # with fewer, a projection would save too few of them
_FIRST_LOOK = 48  # rows, which are enough to tell data that spreads in all directions
_SAMPLE_ROWS = 2048
_HELD_OUT = 64  # rows of the sample, on which the directions are judged
_MOST_LEFT_OUT = 0.3  # of the spread; beyond that a projection excludes too little
# Rows are projected in blocks of about this many values, which stay in the cache, but of no fewer rows than this.
_BLOCK_VALUES = 1 << 17
_FEWEST_BLOCK_ROWS = 64
_ROUNDED_UP = 1 + 2.0**-20  # keeps a bound true through its own rounding, to float32 at worst


class Projection(NamedTuple):
    """The map that brings a row into `frame`, and then onto `rank` directions."""

    frame: Frame
    panels: Array  # the directions, laid out as queries are
    rank: int
    stretch: float  # σ

    def points(self, data: Array) -> FramedPoints:
        """The projections of some rows, in the second frame."""
        count = len(data)
        points = np.empty((count, self.rank), np.float32)
        error_bounds = np.empty(count, np.float32)
        columns = self.panels.shape[1]
        rounding = 1.01 * math.sqrt(self.rank) * columns * 2.0**-24
        for span in pool.spans(count, max(_FEWEST_BLOCK_ROWS, _BLOCK_VALUES // columns)):
            framed = _framed(self.frame, data[span])
            products = np.empty((len(framed.values), len(self.panels) * NARROW_LANES), np.float32)
            _multiply(framed.values, self.panels, products)
            points[span] = products[: len(framed.norms), : self.rank]
            error_bounds[span] = (framed.norms * rounding + framed.error_bounds) * self.stretch * _ROUNDED_UP
        return FramedPoints(identity_frame(self.rank), frozen(points), frozen(error_bounds))


def projection_on(frame: Frame, basis: Array) -> Projection:
    """The projection on any float32 basis, of shape (padded columns, rank)."""
    exact = basis.astype(np.float64)
    stretch = math.sqrt(np.abs(exact.T @ exact).sum(axis=1).max()) * _ROUNDED_UP
    return Projection(frame, in_panels(basis.T), basis.shape[1], stretch)


def find_projection(frame: Frame, data: Array, rank: int) -> Projection | None:
    """A projection on directions that hold most of the spread of a sample, or None if there are no such.

    The directions are those of a randomised singular value decomposition, with one round of power iteration.
    """
    if _dimension(_unit_rows(frame, data, _FIRST_LOOK)) > rank / 2:
        return None
    unit_rows = _unit_rows(frame, data, _SAMPLE_ROWS)
    held_out_rows = np.s_[:: len(unit_rows) // _HELD_OUT + 1]
    held_out = unit_rows[held_out_rows]
    sample = np.delete(unit_rows, held_out_rows, axis=0)
    random = np.random.default_rng(0)
    basis = _orthonormal(sample.T @ random.standard_normal((len(sample), rank), np.float32))
    basis = _orthonormal(sample.T @ (sample @ basis))
    if np.sum((held_out @ basis) ** 2) <= (1 - _MOST_LEFT_OUT) * np.sum(held_out**2):
        return None
    # Turned at random, every coordinate has a like share of the spread, which suits small integer codes.
    return projection_on(frame, basis @ _orthonormal(random.standard_normal((rank, rank))))


def _unit_rows(frame: Frame, data: Array, count: int) -> Array:
    """Some rows in the frame, at length 1 so that no outlier rules them."""
    framed = _framed(frame, data[spread_rows(len(data), count)])
    lengths = np.maximum(framed.norms, 2.0**-54).astype(np.float32)
    return framed.values[: len(lengths)] / lengths[:, None]


def _dimension(unit_rows: Array) -> float:
    """How many dimensions the rows seem to fill. In d equally wide ones, the mean squared cosine is 1/d."""
    # BLAS would wake its threads for this, and they would go on spinning beside the search.
    cosines = np.triu(np.einsum("ij,kj->ik", unit_rows, unit_rows), 1)
    pairs = len(cosines) * (len(cosines) - 1) / 2
    return pairs / max(float(np.sum(cosines**2)), 1e-30)


def _orthonormal(vectors: Array) -> Array:
    """Nearly orthonormal float32 columns that span these. Any that are dependent come out short."""
    exact = vectors.astype(np.float64)
    gram = exact.T @ exact
    gram[np.diag_indices_from(gram)] += np.trace(gram) * 1e-13 + 1e-300  # so that Cholesky cannot fail
    return (exact @ np.linalg.inv(np.linalg.cholesky(gram)).T).astype(np.float32)


class _FramedRows(NamedTuple):
    values: Array  # padded with zeros to whole tiles
    norms: Array
    error_bounds: Array


def _framed(frame: Frame, rows: Array) -> _FramedRows:
    values = np.empty((rounded_up(len(rows), TILE_ROWS), padded(rows.shape[1])), np.float32)
    values[len(rows) :] = 0
    framed = _FramedRows(values, np.empty(len(rows)), np.empty(len(rows)))
    _frame_rows(frame, kernel_view(frozen(rows)), framed)
    return framed


@kernel
def _frame_rows(frame: Frame, rows: Array, framed: _FramedRows) -> None:
    for i in range(len(rows)):
        size = into_frame(frame, rows[i], framed.values[i])
        framed.norms[i] = size.norm
        framed.error_bounds[i] = size.error_bound


@methods
class _DotProducts(NamedTuple):
    unused: int = 0  # Numba cannot call a method of a tuple without fields

    def add_terms(self, totals: Vector, rows: Vector, queries: Vector) -> Vector:
        return multiply_add(rows, queries, totals)


@kernel
def _multiply(values: Array, panels: Array, products: Array) -> None:
    """The matrix product of whole tiles of rows with the basis.

    BLAS would start threads of its own from each of ours, and only a setting of the whole process stops that.
    """
    width = products.shape[1]
    for panel in range(len(panels)):
        for top in range(0, len(values), TILE_ROWS):
            zeros = fill(np.float32(0), NARROW_LANES, TILE_ROWS)
            totals = score_tile(_DotProducts(0), zeros, values, top, panels, panel)
            store_tile(products, top * width + panel * NARROW_LANES, width, totals)
