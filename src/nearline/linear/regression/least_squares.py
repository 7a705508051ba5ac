"""Least squares, with or without a ridge penalty, from a summary; refined on the rows where they are at hand.

The summary's factor stands in for the rows. The solver keeps its independent columns, solves the triangle for them (or
under a penalty, the triangle stacked on the penalty), and spreads the answer over all columns with the minimum norm.
The intercept is that of the plane through the means. It is kept as a fraction with the weights until the very end, so
that neither refinement nor the conversion to the user's powers rounds it.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from nearline.linear.design.plane import Plane
from nearline.linear.design.powers import ROUNDING_FLOOR, PowerConversion
from nearline.linear.numerics import dense
from nearline.linear.numerics.extended import exact, exact_dot, norms, rounded
from nearline.linear.regression.refinement import ExactSolution, Refiner
from nearline.linear.summary.observations import Observations
from nearline.linear.summary.rank import independent_columns, minimum_norm_map
from nearline.linear.summary.summary import Summary
from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError
from nearline.runtime.parallel.parts import Parts

# Refining costs a pass for each target. With more than this many, or on a cluster, it is done only where digits are
# at stake: where the condition number, or the target's length over the residual's, is more than _WELL_CONDITIONED.
_FEW_TARGETS = 4
_WELL_CONDITIONED = 30
_LEAST_RECIPROCAL_CONDITION = 1e-300  # keeps the condition number finite
_NNLS_STEPS_PER_COLUMN = 30  # ten times SciPy's default


class LeastSquaresFit(NamedTuple):
    """A solution, with what inference needs."""

    plane: Plane
    coefficients: Array  # (targets, width + 1): as the user knows them, with the intercept last
    residual_norms: Array  # (targets,)
    covariance_root: Array  # R, (width, rank): the covariance of the plane's weights is σ² R·Rᵀ
    parameters: float  # the trace of the hat matrix, intercept included


class _ReducedFit(NamedTuple):
    """A solution on the independent columns alone, without the intercept."""

    weights: Array  # (rank, targets)
    covariance_root: Array  # (rank, rank)
    residual_norms: Array
    parameters: float


def check_coefficients_in_range(coefficients: Array) -> None:
    """Refuse coefficients that have overflowed."""
    if not np.isfinite(coefficients).all():
        raise DataError(
            "the coefficients are beyond the range of float64; bring X and y to more similar scales"
        )


class Solver:
    """One summary, factorised and ready to be solved with any penalty.

    A `conversion` says that the features are conditioned polynomials, while the penalty and the minimum norm are of
    the coefficients of the user's powers.
    """

    def __init__(
        self, summary: Summary, *, intercept: bool = True, conversion: PowerConversion | None = None
    ) -> None:
        if not intercept:
            summary = summary.about_zero()
        self.summary = summary
        self.intercept = intercept
        self.conversion = conversion
        self.width = summary.width
        self.columns = independent_columns(summary, ROUNDING_FLOOR if conversion else 0.0)
        self.rank = len(self.columns.kept)
        self.to_user = None if conversion is None else conversion.to_user()
        self.to_all_columns = minimum_norm_map(
            self.columns,
            to_user=None if self.to_user is None else self.to_user[:-1],
            from_user=conversion.from_user() if conversion and self.rank < self.width else None,
        )
        targets = summary.factor[:, self.width :]
        self.target_count = len(summary.remainder)
        self.projected = self.columns.rotation.T @ targets  # the targets' parts in the span of the columns
        outside_span = targets - self.columns.rotation @ self.projected
        self.unexplained = np.hypot(summary.remainder, norms(outside_span))
        self.total_norms = np.hypot(summary.remainder, norms(targets))
        self.condition = 1.0
        if self.rank:
            reciprocal, _ = linalg.lapack.dtrcon(self.columns.triangle)
            self.condition = 1 / max(reciprocal, _LEAST_RECIPROCAL_CONDITION)

    def solve(
        self, alpha: float, parts: Parts[Observations] | None = None, targets: Array | None = None
    ) -> LeastSquaresFit:
        """Minimise Σ ω (y − f(x))² + alpha·‖coefficients‖², for all targets or those numbered in `targets`.

        The `parts` are the rows that were summarised. If they are given, the solution is refined on them.
        """
        if targets is None:
            targets = np.arange(self.target_count)
        reduced = (
            self._solve_plain(targets) if alpha == 0 or self.rank == 0 else self._solve_ridge(alpha, targets)
        )
        weights = self.to_all_columns(reduced.weights).T
        covariance_root = self.to_all_columns(reduced.covariance_root)
        check_coefficients_in_range(weights)
        check_coefficients_in_range(covariance_root)
        residual_norms = reduced.residual_norms
        solutions = [
            self._with_intercept(w, target) for w, target in zip(weights, targets.tolist(), strict=True)
        ]
        # Refinement knows only a penalty on the plane's own weights.
        if parts is not None and self.rank and not (alpha and self.conversion):
            refiner = Refiner(parts, self.summary, self.intercept, alpha, covariance_root, self.condition)
            for i, target in enumerate(targets.tolist()):
                if self._is_worth_refining(parts, target, residual_norms[i]):
                    start = ExactSolution(solutions[i], residual_norms[i])
                    solutions[i], residual_norms[i] = refiner.refine(start, target, self.total_norms[target])
        return self._fit(solutions, residual_norms, covariance_root, reduced.parameters)

    def solve_each(self, alphas: Array, parts: Parts[Observations] | None) -> LeastSquaresFit:
        """Solve with one alpha for each target. If they differ, only the plane and coefficients hold for them all."""
        if (alphas == alphas[0]).all():
            return self.solve(alphas[0], parts)
        groups = [np.flatnonzero(alphas == alpha) for alpha in np.unique(alphas)]
        fits = [self.solve(alphas[group[0]], parts, group) for group in groups]
        order = np.argsort(np.concatenate(groups))
        plane = Plane(
            origin=fits[0].plane.origin,
            weights=np.concatenate([fit.plane.weights for fit in fits])[order],
            levels=np.concatenate([fit.plane.levels for fit in fits])[order],
        )
        coefficients = np.concatenate([fit.coefficients for fit in fits])[order]
        return fits[0]._replace(plane=plane, coefficients=coefficients)

    def solve_positive(self, alphas: Array) -> LeastSquaresFit:
        """Solve with no coefficient below 0, and one alpha for each target."""
        columns = self.columns
        varies = np.ones(self.width, bool)
        varies[columns.dropped] = columns.combinations.any(axis=0)
        # Dependent columns are rebuilt from the others, or the solver would fit their rounding with huge coefficients.
        features = np.empty((self.rank, self.width))
        features[:, columns.kept] = columns.triangle * columns.lengths
        features[:, columns.dropped] = features[:, columns.kept] @ columns.combinations
        weights = np.zeros((len(alphas), self.width))
        lengths = norms(features[:, varies])
        for target, alpha in enumerate(alphas):
            unit = self.total_norms[target]
            if not (unit and varies.any()):
                continue
            scales = np.hypot(lengths, np.sqrt(alpha))
            matrix = features[:, varies] / scales
            if alpha:
                matrix = np.vstack([matrix, np.diag(np.sqrt(alpha) / scales)])
            wanted = np.append(self.projected[:, target] / unit, np.zeros(len(matrix) - self.rank))
            scaled, _ = optimize.nnls(matrix, wanted, maxiter=_NNLS_STEPS_PER_COLUMN * self.width)
            weights[target, varies] = scaled * unit / scales
        factor = self.summary.factor
        misfit = factor[:, self.width :] - factor[:, : self.width] @ weights.T
        residual_norms = np.hypot(self.summary.remainder, norms(misfit))
        solutions = [self._with_intercept(w, target) for target, w in enumerate(weights)]
        return self._fit(solutions, residual_norms, np.empty((self.width, 0)), np.nan)

    def _solve_plain(self, targets: Array) -> _ReducedFit:
        """Solve the triangle, without a penalty."""
        return _ReducedFit(
            weights=self.columns.coordinates(self.projected[:, targets]),
            covariance_root=self.columns.coordinates(np.eye(self.rank)),
            residual_norms=self.unexplained[targets],
            parameters=float(self.rank),
        )

    def _solve_ridge(self, alpha: float, targets: Array) -> _ReducedFit:
        """Factorise the data stacked on the penalty. Sorting rows and pivoting keeps the lighter of the two."""
        projected = self.projected[:, targets]
        penalty = np.eye(self.rank) if self.to_all_columns.penalty is None else self.to_all_columns.penalty
        stacked = np.vstack([self.columns.triangle, np.sqrt(alpha) * penalty / self.columns.lengths])
        order = np.argsort(-np.abs(stacked).max(axis=1), kind="stable")
        rotation, triangle, pivots = dense.qr(stacked[order], mode="economic", pivoting=True)
        data_rows = rotation[np.argsort(order)[: self.rank]]  # the hat matrix is data_rows · data_rowsᵀ
        rotated = data_rows.T @ projected
        solved = dense.solve_triangular(triangle, np.hstack([rotated, np.eye(self.rank)]))
        solved = solved[np.argsort(pivots)] / self.columns.lengths[:, None]
        return _ReducedFit(
            weights=solved[:, : len(targets)],
            covariance_root=solved[:, len(targets) :],
            residual_norms=np.hypot(self.unexplained[targets], norms(projected - data_rows @ rotated)),
            parameters=float((data_rows**2).sum()),
        )

    def _is_worth_refining(self, parts: Parts[Observations], target: int, residual_norm: float) -> bool:
        is_cheap = parts.is_local and self.target_count <= _FEW_TARGETS
        if is_cheap or self.condition > _WELL_CONDITIONED:
            return True
        return residual_norm * _WELL_CONDITIONED < self.total_norms[target]

    def _with_intercept(self, weights: Array, target: int) -> Array:
        """[weights, intercept] as fractions, for the plane through the means."""
        origin = self.summary.origin[0]
        offset = self.summary.offset[0]
        factors = np.zeros(len(origin))
        factors[: self.width] = -weights
        factors[self.width + target] = 1
        intercept = exact_dot(origin, factors) + exact_dot(offset, factors)
        return np.array([*exact(weights), intercept], object)

    def _fit(
        self, solutions: list[Array], residual_norms: Array, covariance_root: Array, parameters: float
    ) -> LeastSquaresFit:
        """Round the exact [weights, intercept] of each target: to a plane about the means, and for the user."""
        origin = (self.summary.origin + self.summary.offset)[0, : self.width]
        fractions = np.array(solutions)
        coefficients = rounded(fractions)
        levels = [row[-1] + exact_dot(row[:-1], origin) for row in fractions]
        plane = Plane(origin, coefficients[:, :-1].copy(), rounded(np.array(levels)))
        if self.conversion is not None:
            coefficients = rounded(np.array([self.conversion.apply(row) for row in fractions]))
        return LeastSquaresFit(
            plane, coefficients, residual_norms, covariance_root, parameters + self.intercept
        )
