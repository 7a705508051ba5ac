"""Least squares, with or without a ridge penalty, from a summary; refined on the rows where they are at hand."""

from fractions import Fraction
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, optimize

from nearline.linear.design.powers import ROUNDING_FLOOR, Conversion
from nearline.linear.numerics import dense
from nearline.linear.numerics.extended import exact, exact_dot, norms, rounded
from nearline.linear.regression import residuals
from nearline.linear.summary.rank import ROUNDOFF, independent_columns, smallest_coefficients
from nearline.linear.summary.summarise import Sample
from nearline.linear.summary.summary import Summary
from nearline.runtime.arrays import Array
from nearline.runtime.errors import NearlineError
from nearline.runtime.parallel.parts import Parts
from nearline.runtime.saved import Fields, saved_array

_MOST_CORRECTIONS = 8
# Refining costs a pass for each target. With more than this many, or on a cluster, it is done only where digits are
# at stake.
_FEW_TARGETS = 4
_WELL_CONDITIONED = 30


class Plane(NamedTuple):
    """The fitted function (φ − origin)·weights + levels, for each target."""

    origin: Array  # (width,)
    weights: Array  # (targets, width)
    levels: Array  # (targets,)

    @classmethod
    def restored(cls, state: Fields, width: int) -> Self:
        weights = saved_array(state, "weights", (None, width))
        return cls(
            saved_array(state, "origin", (width,)), weights, saved_array(state, "levels", (len(weights),))
        )


class Fit(NamedTuple):
    """A solution, with what inference needs."""

    plane: Plane
    user: Array  # (targets, width + 1): the coefficients as the user knows them, and the intercept
    residual_norms: Array  # (targets,)
    spread: Array  # (width, rank): the covariance of the plane's weights is σ² spread·spreadᵀ
    parameters: float  # the trace of the hat matrix, intercept included


class Solver:
    """One summary, ready to be solved with any penalty."""

    def __init__(
        self, summary: Summary, intercept: bool = True, conversion: Conversion | None = None
    ) -> None:
        self.summary = summary = summary if intercept else summary.about_zero()
        self.intercept, self.conversion, self.width = intercept, conversion, summary.width
        self.columns = independent_columns(summary, ROUNDING_FLOOR if conversion else 0.0)
        self.rank = len(self.columns.basis)
        self.to_user = None if conversion is None else conversion.to_user()
        self.lift = smallest_coefficients(
            self.columns,
            None if self.to_user is None else self.to_user[:-1],
            conversion.from_user() if conversion and self.rank < self.width else None,
        )
        targets = summary.factor[:, self.width :]
        self.projected = self.columns.rotation.T @ targets
        self.unexplained = np.hypot(
            summary.remainder, norms(targets - self.columns.rotation @ self.projected)
        )
        self.total_norms = np.hypot(summary.remainder, norms(targets))
        self.condition = 1 / max(linalg.lapack.dtrcon(self.columns.triangle)[0], 1e-300) if self.rank else 1.0

    def solve(self, alpha: float, samples: Parts[Sample] | None = None, targets: Array | None = None) -> Fit:
        """Minimise Σ ω (y − f(x))² + alpha·‖coefficients‖², for all targets or those numbered in `targets`."""
        targets = np.arange(len(self.unexplained)) if targets is None else targets
        projected, unexplained = self.projected[:, targets], self.unexplained[targets]
        if alpha == 0 or self.rank == 0:
            b, root = self.columns.coordinates(projected), self.columns.coordinates(np.eye(self.rank))
            parameters = float(self.rank)
        else:
            b, root, top = self._solve_ridge(alpha, projected)
            unexplained, parameters = (
                np.hypot(unexplained, norms(projected - top @ (top.T @ projected))),
                float((top**2).sum()),
            )
        weights, spread = self.lift(b).T, self.lift(root)
        if not (np.isfinite(weights).all() and np.isfinite(spread).all()):
            raise NearlineError(
                "the coefficients are beyond the range of float64; bring X and y to more similar scales"
            )
        solutions = [
            self._with_intercept(w, target) for w, target in zip(weights, targets.tolist(), strict=True)
        ]
        if samples is not None and self.rank and not (alpha and self.conversion):
            for i, target in enumerate(targets.tolist()):
                at_stake = (
                    self.condition > _WELL_CONDITIONED
                    or unexplained[i] * _WELL_CONDITIONED < self.total_norms[target]
                )
                if at_stake or (samples.is_local and len(self.unexplained) <= _FEW_TARGETS):
                    solutions[i], unexplained[i] = self._refine(
                        samples, target, alpha, spread, solutions[i], unexplained[i]
                    )
        return self._fit(solutions, unexplained, spread, parameters)

    def solve_positive(self, alphas: Array) -> Fit:
        """The same with no coefficient below 0, and one alpha for each target."""
        factor, live = self.summary.factor, np.ones(self.width, bool)
        live[self.columns.others] = self.columns.ties.any(axis=0)
        # Dependent columns are rebuilt from their ties, or the solver would fit their rounding with huge coefficients.
        columns = self.columns
        features = np.empty((self.rank, self.width))
        features[:, columns.basis] = columns.triangle * columns.lengths
        features[:, columns.others] = features[:, columns.basis] @ columns.ties
        weights = np.zeros((len(alphas), self.width))
        lengths = norms(features[:, live])
        for target, alpha in enumerate(alphas):
            if live.any() and (unit := self.total_norms[target]):
                scales = np.hypot(lengths, np.sqrt(alpha))
                matrix = features[:, live] / scales
                matrix = np.vstack([matrix, np.diag(np.sqrt(alpha) / scales)]) if alpha else matrix
                wanted = np.append(self.projected[:, target] / unit, np.zeros(len(matrix) - self.rank))
                weights[target, live] = (
                    optimize.nnls(matrix, wanted, maxiter=30 * self.width)[0] * unit / scales
                )
        left = np.hypot(
            self.summary.remainder, norms(factor[:, self.width :] - factor[:, : self.width] @ weights.T)
        )
        solutions = [self._with_intercept(w, target) for target, w in enumerate(weights)]
        return self._fit(solutions, left, np.empty((self.width, 0)), np.nan)

    def _solve_ridge(self, alpha: float, projected: Array) -> tuple[Array, Array, Array]:
        """Factorise the data stacked on the penalty. Sorting rows and pivoting keeps the lighter of the two."""
        penalty = np.eye(self.rank) if self.lift.penalty is None else self.lift.penalty
        stacked = np.vstack([self.columns.triangle, np.sqrt(alpha) * penalty / self.columns.lengths])
        order = np.argsort(-np.abs(stacked).max(axis=1), kind="stable")
        rotation, triangle, pivots = dense.qr(stacked[order], mode="economic", pivoting=True)
        top = rotation[np.argsort(order)[: self.rank]]
        solved = dense.solve_triangular(triangle, np.hstack([top.T @ projected, np.eye(self.rank)]))
        solved = solved[np.argsort(pivots)] / self.columns.lengths[:, None]
        return solved[:, : projected.shape[1]], solved[:, projected.shape[1] :], top

    def _with_intercept(self, weights: Array, target: int) -> Array:
        """[weights, intercept] as fractions, for the plane through the means."""
        origin = self.summary.origin[0]
        offset = self.summary.offset[0]
        factors = np.zeros(len(origin))
        factors[: self.width] = -weights
        factors[self.width + target] = 1
        intercept = exact_dot(origin, factors) + exact_dot(offset, factors)
        return np.array([*exact(weights), intercept], object)

    def _refine(
        self,
        samples: Parts[Sample],
        target: int,
        alpha: float,
        spread: Array,
        solution: Array,
        residual_norm: float,
    ) -> tuple[Array, float]:
        """Correct the solution until the next correction could not show, or does not help."""
        means = exact(self.summary.origin[0, : self.width]) + exact(self.summary.offset[0, : self.width])
        weight = float(self.summary.weights[0])
        unit = float(np.ldexp(0.5, np.frexp(self.total_norms[target] / np.sqrt(weight))[1]))
        shrinkage = min(
            1.0, 64 * ROUNDOFF * self.condition * min(self.condition, 1e3)
        )  # of the error, by a step
        best, last_step = (solution, residual_norm), np.inf
        for _ in range(_MOST_CORRECTIONS):
            high = rounded(solution)
            if not np.isfinite(high).all():
                break
            sums = residuals.gradient(samples, target, high, rounded(solution - exact(high)), unit)
            if sums is None:
                break
            (*slopes, total), squares = sums
            pull = Fraction(alpha) * solution[:-1] / Fraction(unit)
            step = spread.T @ rounded(slopes - means * total - pull)
            size = float(np.linalg.norm(step))
            if not size < last_step:
                break
            change, lift = spread @ step * unit, total * self.intercept / Fraction(weight)
            best, last_step = (solution, unit * np.sqrt(squares)), size
            solution = solution + np.append(exact(change), lift * Fraction(unit) - means @ exact(change))
            if shrinkage * size * self.condition <= 1e-20 * self.total_norms[target] / unit:
                moved = change / unit
                gained = size**2 + weight * float(lift) ** 2  # by the objective, of which the penalty is part
                gained += alpha and alpha * moved @ (2 * high[:-1] / unit + moved)
                return solution, unit * np.sqrt(max(squares - gained, 0.0))
        return best

    def _fit(self, solutions: list[Array], residual_norms: Array, spread: Array, parameters: float) -> Fit:
        origin = (self.summary.origin + self.summary.offset)[0, : self.width]
        internal = np.array(solutions)
        user = rounded(internal)
        levels = [row[-1] + exact_dot(row[:-1], origin) for row in internal]
        plane = Plane(origin, user[:, :-1].copy(), rounded(np.array(levels)))
        if self.conversion is not None:
            user = rounded(np.array([self.conversion.apply(row) for row in internal]))
        return Fit(plane, user, residual_norms, spread, parameters + self.intercept)
