"""Sparse least squares in standard units, solved by iterations whose answer is checked.

No stop code is trusted. An answer is optimal if its residual, computed afresh, is at right angles to every column,
or with non-negative coefficients, to every column that is free to move. Cosines are the same in any units.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsmr

from nearline.linear.numerics.extended import ROUNDOFF
from nearline.linear.regression.sparse.columns import StandardColumns
from nearline.runtime.arrays import Array

# LSMR aims at this. It is about the least that rounding lets it reach, and its tests are of the matrix as a whole.
_LSMR_TOLERANCE = 1e-14
# The largest cosine of an optimal answer, which leaves LSMR's tolerance three digits of room.
_OPTIMAL_COSINE = 1e-11
# A residual is only known to this share of the terms that were summed to get it...
_RESIDUAL_ROUNDING = 256 * ROUNDOFF
# ... but huge coefficients excuse no more than this share of the target.
_MOST_EXCUSED = 1e-6
# A second run removes the drift of the first. If the fourth has not reached the answer, no more will.
_MOST_RUNS = 4
# LSMR's iterations on a set of positive coefficients that is still changing: few, since most are undone.
_TRIAL_ITERATIONS = 10
_SUFFICIENT_DECREASE = 0.01  # of what the slope promises, as in Moré and Toraldo
_MOST_HALVINGS = 50  # a step is then lost in rounding


class SparseSolution(NamedTuple):
    """Coefficients in the units of a `SparseProblem`."""

    coefficients: Array
    iterations: int
    is_optimal: bool


class SparseProblem:
    """Minimise ‖target − matrix · z‖, where the matrix is the columns stacked on a diagonal of penalties.

    Each stacked column has length 1, and z is the user's coefficients times `lengths`.
    """

    def __init__(self, columns: StandardColumns, root_alpha: float, limit: int) -> None:
        """Pose the problem, with `root_alpha` for weights that sum to 1, and a `limit` on any method's iterations."""
        self.columns = columns
        self.limit = limit
        self.rows = len(columns.roots)
        self.width = len(columns.spreads)
        self.lengths = np.where(columns.spreads > 0, np.hypot(columns.spreads, root_alpha), 1)
        self._data_scales = columns.spreads / self.lengths
        self.penalties = np.where(columns.spreads > 0, root_alpha / self.lengths, 0)
        self._is_penalised = root_alpha > 0

    def stacked(self, y: Array) -> Array:
        """The target: the centred, weighted `y`, and then a 0 for each penalty."""
        return np.append(y, np.zeros(self.width)) if self._is_penalised else y

    def times(self, z: Array) -> Array:
        """The matrix times a vector."""
        fitted = self.columns.times(self._data_scales * z)
        return np.append(fitted, self.penalties * z) if self._is_penalised else fitted

    def products(self, residuals: Array) -> Array:
        """The inner product of each stacked column with a vector. For the residuals, it is minus the gradient."""
        products = self._data_scales * self.columns.products(residuals[: self.rows])
        return products + self.penalties * residuals[self.rows :] if self._is_penalised else products

    def run_lsmr(self, target: Array, scales: Array, limit: int, enough: float = 0.0) -> tuple[Array, int]:
        """The z of least ‖z / scales‖ that fits `target` best, unchecked, and the number of iterations.

        A scale of 0 leaves its column out. The run may stop once the residual is as short as `enough`.
        """
        size = float(np.linalg.norm(target))
        if size == 0:
            return np.zeros(self.width), 0
        matrix = LinearOperator(
            (len(target), self.width),
            lambda z: self.times(scales * z),
            lambda residuals: scales * self.products(residuals),
            dtype=np.float64,
        )
        relative = max(_LSMR_TOLERANCE, enough / size)
        z, _, iterations, *_ = lsmr(
            matrix, target, atol=_LSMR_TOLERANCE, btol=relative, conlim=0, maxiter=limit
        )
        return scales * z, iterations

    def is_optimal(self, target: Array, z: Array) -> bool:
        """Whether the true residuals of `z` are at right angles to every column."""
        residuals = target - self.times(z)
        return _is_flat(self.products(residuals), residuals, target, z)

    def solve(self, target: Array, start: Array, movable: Array) -> SparseSolution:
        """Correct the `movable` coefficients of `start` by runs of LSMR on the true residuals."""
        z = start
        iterations = 0
        is_optimal = self.is_optimal(target, z)
        for _ in range(_MOST_RUNS):
            if is_optimal or iterations >= self.limit:
                break
            residuals = target - self.times(z)
            step, taken = self.run_lsmr(residuals, movable, self.limit - iterations, _exact_enough(target))
            z = z + step
            iterations += taken
            is_optimal = self.is_optimal(target, z)
        return SparseSolution(z, iterations, is_optimal)

    def solve_positive(self, target: Array) -> SparseSolution:
        """The best z ≥ 0, by gradient projection and conjugate gradients (Moré and Toraldo, 1991).

        A projected gradient step chooses which coefficients are positive, and LSMR then works on those alone.
        """
        z = np.zeros(self.width)
        iterations = 0
        budget = _TRIAL_ITERATIONS
        while True:
            residuals = target - self.times(z)
            slopes = self.products(residuals)
            slopes[(z == 0) & (slopes < 0)] = 0  # these are held by the bound
            is_optimal = _is_flat(slopes, residuals, target, z)
            if is_optimal or iterations >= self.limit:
                return SparseSolution(z, iterations, is_optimal)
            best_length = (np.linalg.norm(slopes) / np.linalg.norm(self.times(slopes))) ** 2
            z = self._projected_step(z, best_length * slopes, residuals)
            residuals = target - self.times(z)
            allowed = min(budget, self.limit - iterations)
            step, taken = self.run_lsmr(residuals, z > 0, allowed, _exact_enough(target))
            iterations += max(taken, 1)
            budget = 2 * budget if (z + step >= 0).all() else max(_TRIAL_ITERATIONS, budget // 2)
            z = self._projected_step(z, step, residuals)

    def _projected_step(self, z: Array, step: Array, residuals: Array) -> Array:
        """Move by `step`, stopping coefficients at 0, and halve it until the loss falls enough."""
        for _ in range(_MOST_HALVINGS):
            moved = np.maximum(z + step, 0)
            change = self.times(moved - z)
            promised = change @ residuals
            if promised - change @ change / 2 > _SUFFICIENT_DECREASE * promised:
                return moved
            step = step / 2
        return z


def _exact_enough(target: Array) -> float:
    """The length of a residual that is not worth fitting."""
    return _LSMR_TOLERANCE * float(np.linalg.norm(target))


def _is_flat(slopes: Array, residuals: Array, target: Array, z: Array) -> bool:
    """Whether all `slopes`, the products of the residuals with unit columns, are as good as 0."""
    size = np.linalg.norm(target)
    rounding = min(_RESIDUAL_ROUNDING * (size + np.linalg.norm(z)), _MOST_EXCUSED * size)
    return bool(np.abs(slopes).max() <= _OPTIMAL_COSINE * np.linalg.norm(residuals) + rounding)
