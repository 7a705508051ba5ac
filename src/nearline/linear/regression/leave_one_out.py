"""Leave-one-out residuals of ridge regression in closed form, for many penalties in one pass.

In coordinates u where the rows are orthonormal and the penalty is diagonal with roots s, a penalty α leaves
the share t = αs²/(1 + αs²) of each direction unfitted. Row i then has the residual e⁰ + Σ u t c and the
leverage h⁰ − Σ u² t, where e⁰ and h⁰ are those without a penalty and c is the target. Written so, nothing
cancels when the fit nearly interpolates. Left out, the row's residual is e / (1 − h).
"""

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from nearline.linear.numerics import dense
from nearline.linear.regression.least_squares import Solver
from nearline.linear.summary.summarise import Sample
from nearline.runtime.arrays import Array
from nearline.runtime.parallel.parts import Parts

# A row whose leverage is this close to 1 is fitted exactly, by a direction that no other row has.
_ALONE = 1e-11
_PLAIN_SVD_RANGE = 1e7


def left_out_squares(solver: Solver, samples: Parts[Sample], alphas: Array) -> tuple[Array, int]:
    """The weighted sums of the squares of `left_out_residuals`, (targets, alphas), and the number of rows."""

    def work(sample: Sample) -> tuple[Array, int]:
        squares = np.zeros((sample.targets.shape[1], len(alphas)))
        for span, residuals in left_out_residuals(solver, sample, alphas):
            weights = sample.weights_of(span)
            with np.errstate(over="ignore"):
                squares += np.tensordot(weights[weights > 0], residuals[weights > 0] ** 2, 1)
        return squares, sample.design.count

    return samples.map_reduce(work, lambda a, b: (a[0] + b[0], a[1] + b[1]))


def left_out_residuals(solver: Solver, sample: Sample, alphas: Array) -> Iterator[tuple[slice, Array]]:
    """For one run of rows after another, y minus the prediction made without that row: (rows, targets, alphas)."""
    summary, columns, width = solver.summary, solver.columns, solver.width
    whitening = columns.coordinates(np.eye(solver.rank))
    roots, directions = _diagonalise(
        whitening if solver.lift.penalty is None else solver.lift.penalty @ whitening
    )
    with np.errstate(divide="ignore", over="ignore"):
        unfitted = 1 / (1 + 1 / (np.sqrt(alphas) * roots[:, None]) ** 2)
    whitening, targets = whitening @ directions, directions.T @ solver.projected
    kept = (targets[:, :, None] * unfitted[:, None, :]).reshape(solver.rank, targets.shape[1] * len(alphas))
    for span in sample.design.chunks(expanded=True):
        values, weights = (
            sample.values(span) - summary.origin - summary.offset,
            sample.weights_of(span)[:, None],
        )
        u = values[:, columns.basis] @ whitening
        free = 1 - weights * ((u**2).sum(axis=1, keepdims=True) + solver.intercept / summary.weights[0])
        alone = free < _ALONE * solver.condition
        plain = np.where(alone, 0, values[:, width:] - u @ targets)
        residuals = plain[:, :, None] + (u @ kept).reshape(len(u), -1, len(alphas))
        free = (np.where(alone, 0, free) + weights * (u**2 @ unfitted))[:, None, :]
        yield span, np.divide(residuals, free, out=np.full_like(residuals, np.inf), where=free > 0)


def _diagonalise(penalty: Array) -> tuple[Array, Array]:
    """Singular values and right singular vectors. Jacobi's method keeps the small ones that units would drown."""
    _, roots, directions = dense.svd(penalty) if penalty.size else (None, np.empty(0), penalty)
    if not len(roots) or roots[-1] * _PLAIN_SVD_RANGE > roots[0]:
        return roots, directions.T
    roots, _, directions, work, _, _ = linalg.lapack.dgejsv(penalty, joba=2, jobu=3, jobv=0, jobr=0, jobp=1)
    return roots * (work[0] / work[1]), directions
