"""Fewer columns to score: where the data spreads mostly along a few directions, a filter looks only at those.

For a basis P, ‖P(a − b)‖ ≤ σ‖a − b‖ where σ² is the largest absolute row sum of PPᵀ, so a limit on the projections
excludes no row within reach. In float32 each coordinate of Pa is wrong by at most 1.01 n 2^-24 ‖P_i‖ ‖a‖, in any order
of summation, and ‖P_i‖ ≤ σ. That, with σ times the frame's doubt, is a point's doubt. Nothing else is asked of P.
"""

import math
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array, frozen, rounded_up
from nearline.runtime.kernels.compile import kernel, methods
from nearline.runtime.parallel import threads as pool
from nearline.runtime.simd import Vector, fill, multiply_add, store_tile
from nearline.search.filters.frames import Frame, into_frame, padded, spread_rows
from nearline.search.filters.tiles import PANEL_BYTES, TILE_ROWS, in_panels, score_tile

FEWEST_COLUMNS = 96
_FIRST_LOOK, _SAMPLE_ROWS, _HELD_OUT = 48, 2048, 64
_MOST_LEFT_OUT = 0.3  # of the spread; beyond that a projection excludes too little
_BLOCK_VALUES = 1 << 17
_LANES = PANEL_BYTES // 4


class Projection(NamedTuple):
    frame: Frame
    panels: Array  # the directions of the basis, laid out as queries are
    rank: int
    stretch: float  # σ

    def points(self, data: Array, threads: int = 1) -> tuple[Array, Array]:
        """The projections of the rows, and their doubts."""
        points = np.empty((len(data), self.rank), np.float32)
        doubts = np.empty(len(data), np.float32)
        columns = self.panels.shape[1]
        rounding = 1.01 * math.sqrt(self.rank) * columns * 2.0**-24

        def project(span: slice) -> None:
            values, sizes = _framed(self.frame, data[span])
            products = np.empty((len(values), len(self.panels) * _LANES), np.float32)
            _multiply(values, self.panels, products)
            points[span] = products[: len(sizes), : self.rank]
            doubts[span] = (sizes[:, 0] * rounding + sizes[:, 1]) * self.stretch * (1 + 2.0**-20)

        pool.run(project, pool.spans(len(data), max(64, _BLOCK_VALUES // columns)), threads)
        return frozen(points), frozen(doubts)


@methods
class _DotProducts(NamedTuple):
    unused: int = 0  # Numba cannot call a method of a tuple without fields

    def step(self, totals: Vector, rows: Vector, queries: Vector) -> Vector:
        return multiply_add(rows, queries, totals)


@kernel
def _multiply(values: Array, panels: Array, products: Array) -> None:
    """The matrix product of whole tiles of rows with the basis.

    BLAS would start threads of its own from each of ours, and only a setting of the whole process stops that.
    """
    width = products.shape[1]
    for panel in range(len(panels)):
        for top in range(0, len(values), TILE_ROWS):
            zeros = fill(np.float32(0), _LANES, TILE_ROWS)
            totals = score_tile(_DotProducts(0), zeros, values, top, panels, panel)
            store_tile(products, top * width + panel * _LANES, width, totals)


def find_projection(frame: Frame, data: Array, rank: int) -> Projection | None:
    """Directions that hold most of the spread of a sample, if there are any such."""
    if _dimension(_directions(frame, data, _FIRST_LOOK)) > rank / 2:
        return None
    directions = _directions(frame, data, _SAMPLE_ROWS)
    held_out_rows = np.s_[:: len(directions) // _HELD_OUT + 1]
    held_out = directions[held_out_rows]
    sample = np.delete(directions, held_out_rows, axis=0)
    random = np.random.default_rng(0)
    basis = _orthonormal(sample.T @ random.standard_normal((len(sample), rank), np.float32))
    basis = _orthonormal(sample.T @ (sample @ basis))
    if np.sum((held_out @ basis) ** 2) <= (1 - _MOST_LEFT_OUT) * np.sum(held_out**2):
        return None
    # Turned at random, every coordinate has a like share of the spread, which suits small integer codes.
    return projection_on(frame, basis @ _orthonormal(random.standard_normal((rank, rank))))


def projection_on(frame: Frame, basis: Array) -> Projection:
    """The projection on any float32 basis, of shape (padded columns, rank)."""
    exact = basis.astype(np.float64)
    stretch = math.sqrt(np.abs(exact.T @ exact).sum(axis=1).max()) * (1 + 2.0**-20)
    return Projection(frame, in_panels(basis.T), basis.shape[1], stretch)


def _directions(frame: Frame, data: Array, count: int) -> Array:
    """Some rows in the frame, at length 1 so that no outlier rules them."""
    values, sizes = _framed(frame, data[spread_rows(len(data), count)])
    return values[: len(sizes)] / np.maximum(sizes[:, :1], 2.0**-54).astype(np.float32)


def _dimension(directions: Array) -> float:
    """In d equally wide dimensions, the mean squared cosine between two rows is 1/d."""
    cosines = np.triu(directions @ directions.T, 1)
    return len(cosines) * (len(cosines) - 1) / 2 / max(float(np.sum(cosines**2)), 1e-30)


def _orthonormal(vectors: Array) -> Array:
    """Nearly orthonormal float32 columns that span these. Any that are dependent come out short."""
    exact = vectors.astype(np.float64)
    gram = exact.T @ exact
    gram[np.diag_indices_from(gram)] += np.trace(gram) * 1e-13 + 1e-300
    return (exact @ np.linalg.inv(np.linalg.cholesky(gram)).T).astype(np.float32)


def _framed(frame: Frame, rows: Array) -> tuple[Array, Array]:
    """The rows in the frame, padded with zeros to whole tiles, and the norm and doubt of each."""
    values = np.empty((rounded_up(len(rows), TILE_ROWS), padded(rows.shape[1])), np.float32)
    values[len(rows) :] = 0
    sizes = np.empty((len(rows), 2))
    _frame_rows(frame, frozen(rows), values, sizes)
    return values, sizes


@kernel
def _frame_rows(frame: Frame, rows: Array, values: Array, sizes: Array) -> None:
    for i in range(len(rows)):
        sizes[i, 0], _, sizes[i, 1] = into_frame(frame, rows[i], values[i])
