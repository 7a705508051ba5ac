"""Fewer columns to score: where the data spreads mostly along a few directions, a filter looks only at those.

For a basis P, ‖P(a − b)‖ ≤ σ‖a − b‖ where σ² is the largest absolute row sum of PPᵀ, so a limit on the projections
excludes no row within reach. In float32 each coordinate of Pa is wrong by at most 1.01 n 2^-24 ‖P_i‖ ‖a‖, in any order
of summation, and ‖P_i‖ ≤ σ. That, with σ times the frame's doubt, is a point's doubt. Nothing else is asked of P.
"""

import math
from typing import NamedTuple

import numpy as np

from nearline.runtime import threads as pool
from nearline.runtime.arrays import Array, frozen
from nearline.runtime.compile import kernel
from nearline.search.frames import Frame, into_frame, padded, spread_rows

FEWEST_COLUMNS = 96
_FIRST_LOOK, _SAMPLE_ROWS, _HELD_OUT = 48, 2048, 64
_MOST_LEFT_OUT = 0.3  # of the spread; beyond that a projection excludes too little
_BLOCK_VALUES = 1 << 17


class Projection(NamedTuple):
    frame: Frame
    basis: Array  # (padded columns, rank)
    stretch: float  # σ

    def points(self, data: Array, threads: int = 1) -> tuple[Array, Array]:
        """The projections of the rows, and their doubts."""
        points, doubts = (
            np.empty((len(data), self.basis.shape[1]), np.float32),
            np.empty(len(data), np.float32),
        )
        rounding = 1.01 * math.sqrt(self.basis.shape[1]) * len(self.basis) * 2.0**-24

        def project(span: slice) -> None:
            values, sizes = _framed(self.frame, data[span])
            np.matmul(values, self.basis, out=points[span])
            doubts[span] = (sizes[:, 0] * rounding + sizes[:, 1]) * self.stretch * (1 + 2.0**-20)

        with pool.serial_blas():
            pool.run(project, pool.spans(len(data), max(64, _BLOCK_VALUES // len(self.basis))), threads)
        return frozen(points), frozen(doubts)


def find_projection(frame: Frame, data: Array, rank: int) -> Projection | None:
    """Directions that hold most of the spread of a sample, if there are any such."""
    with pool.serial_blas():
        if _dimension(_directions(frame, data, _FIRST_LOOK)) > rank / 2:
            return None
        sample = _directions(frame, data, _SAMPLE_ROWS)
        held_out, sample = (
            sample[:: len(sample) // _HELD_OUT + 1],
            np.delete(sample, np.s_[:: len(sample) // _HELD_OUT + 1], 0),
        )
        random = np.random.default_rng(0)
        basis = _orthonormal(sample.T @ random.standard_normal((len(sample), rank), np.float32))
        basis = _orthonormal(sample.T @ (sample @ basis))
        if np.sum((held_out @ basis) ** 2) <= (1 - _MOST_LEFT_OUT) * np.sum(held_out**2):
            return None
        # Turned at random, every coordinate has a like share of the spread, which suits small integer codes.
        return projection_on(frame, basis @ _orthonormal(random.standard_normal((rank, rank))))


def projection_on(frame: Frame, basis: Array) -> Projection:
    """For any float32 basis."""
    exact = basis.astype(np.float64)
    return Projection(
        frame, frozen(basis), math.sqrt(np.abs(exact.T @ exact).sum(axis=1).max()) * (1 + 2.0**-20)
    )


def _directions(frame: Frame, data: Array, count: int) -> Array:
    """Some rows in the frame, at length 1 so that no outlier rules them."""
    values, sizes = _framed(frame, data[spread_rows(len(data), count)])
    return values / np.maximum(sizes[:, :1], 2.0**-54).astype(np.float32)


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
    """The rows in the frame, and the norm and doubt of each."""
    values, sizes = np.empty((len(rows), padded(rows.shape[1])), np.float32), np.empty((len(rows), 2))
    _frame_rows(frame, frozen(rows), values, sizes)
    return values, sizes


@kernel
def _frame_rows(frame: Frame, rows: Array, values: Array, sizes: Array) -> None:
    for i in range(len(rows)):
        sizes[i, 0], _, sizes[i, 1] = into_frame(frame, rows[i], values[i])
