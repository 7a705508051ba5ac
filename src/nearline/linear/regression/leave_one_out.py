"""Leave-one-out residuals of ridge regression in closed form, for many penalties in one pass.

In coordinates u where the rows are orthonormal and the penalty is diagonal with roots s, a penalty α leaves
the share t = αs²/(1 + αs²) of each direction unfitted. Row i then has the residual e⁰ + Σ u t c and the
leverage h⁰ − Σ u² t, where e⁰ and h⁰ are those without a penalty and c is the target. Written so, nothing
cancels when the fit nearly interpolates. Left out, the row's residual is e / (1 − h).
"""

import operator
from collections.abc import Iterator

import numpy as np
from scipy import linalg

from nearline.linear.numerics import dense
from nearline.linear.regression.least_squares import Solver
from nearline.linear.summary.observations import Observations
from nearline.runtime.arrays import Array
from nearline.runtime.parallel.parts import Parts

# A row whose leverage is this close to 1 is fitted exactly, by a direction that no other row has.
_FULL_LEVERAGE_GAP = 1e-11
# Where the singular values span no more than this, the usual SVD gives the least of them nine digits.
_PLAIN_SVD_RANGE = 1e7


def left_out_squares(solver: Solver, parts: Parts[Observations], alphas: Array) -> tuple[Array, int]:
    """The weighted sums of the squares of `left_out_residuals`, (targets, alphas), and the number of rows."""

    def work(observations: Observations) -> tuple[Array, int]:
        squares = np.zeros((observations.targets.shape[1], len(alphas)))
        for span, residuals in left_out_residuals(solver, observations, alphas):
            weights = observations.weights_of(span)
            with np.errstate(over="ignore"):
                squares += np.tensordot(weights[weights > 0], residuals[weights > 0] ** 2, 1)
        return squares, observations.design.count

    return parts.map_reduce(work, lambda left, right: tuple(map(operator.add, left, right)))


def left_out_residuals(
    solver: Solver, observations: Observations, alphas: Array
) -> Iterator[tuple[slice, Array]]:
    """For one run of rows after another, y minus the prediction made without that row: (rows, targets, alphas)."""
    summary = solver.summary
    penalty = solver.to_all_columns.penalty
    whitening = solver.columns.coordinates(np.eye(solver.rank))
    roots, directions = _diagonalise(whitening if penalty is None else penalty @ whitening)
    with np.errstate(divide="ignore", over="ignore"):
        unfitted = 1 / (1 + 1 / (np.sqrt(alphas) * roots[:, None]) ** 2)  # t, (rank, alphas)
    whitening = whitening @ directions
    targets = directions.T @ solver.projected  # c, (rank, targets)
    unfitted_targets = targets[:, :, None] * unfitted[:, None, :]
    unfitted_targets = unfitted_targets.reshape(solver.rank, targets.shape[1] * len(alphas))
    mean_leverage = 1 / summary.weights[0] if solver.intercept else 0.0
    for span in observations.design.chunks(expanded=True):
        values = observations.values(span) - summary.origin - summary.offset
        weights = observations.weights_of(span)[:, None]
        u = values[:, solver.columns.kept] @ whitening
        plain_gaps = 1 - weights * ((u**2).sum(axis=1, keepdims=True) + mean_leverage)  # 1 − h⁰
        is_interpolated = plain_gaps < _FULL_LEVERAGE_GAP * solver.condition
        plain_residuals = np.where(is_interpolated, 0, values[:, solver.width :] - u @ targets)
        residuals = plain_residuals[:, :, None] + (u @ unfitted_targets).reshape(len(u), -1, len(alphas))
        gaps = (np.where(is_interpolated, 0, plain_gaps) + weights * (u**2 @ unfitted))[:, None, :]  # 1 − h
        yield span, np.divide(residuals, gaps, out=np.full_like(residuals, np.inf), where=gaps > 0)


def _diagonalise(penalty: Array) -> tuple[Array, Array]:
    """The singular values and right singular vectors. Jacobi's method keeps the small ones that units would drown."""
    if not penalty.size:
        return np.empty(0), penalty.T
    _, roots, directions = dense.svd(penalty)
    if roots[-1] * _PLAIN_SVD_RANGE > roots[0]:
        return roots, directions.T
    roots, _, directions, work, _, _ = linalg.lapack.dgejsv(penalty, joba=2, jobu=3, jobv=0, jobr=0, jobp=1)
    return roots * (work[0] / work[1]), directions  # LAPACK returns the values scaled by that ratio
