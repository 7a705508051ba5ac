"""Standard errors and intervals of a least-squares fit.

Weights are precisions: a row of weight ω has variance σ²/ω, and counts once in the degrees of freedom. Under a
penalty the covariance is σ²(XᵀWX + αI)⁻¹, that of the posterior for the normal prior the penalty stands for.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from nearline.linear.design.design import Design
from nearline.linear.numerics.extended import norms
from nearline.linear.regression.least_squares import Fit, Solver
from nearline.runtime.arrays import Array
from nearline.runtime.saved import Fields, saved_array


class Uncertainty(NamedTuple):
    """All that is needed for standard errors, tests and intervals, for each target."""

    rows: int
    mean_weight: float
    parameters: float
    mean_variance: float  # of the fit at the mean of the rows, over σ²; 0 without an intercept
    penalised: bool
    residual_norms: Array
    total_norms: Array
    unit_errors: Array  # (width + 1,): the standard errors over σ; NaN where the data does not determine one
    spread: Array

    @classmethod
    def of(cls, solver: Solver, fit: Fit, penalised: bool) -> Self:
        mean_variance = solver.intercept / float(solver.summary.weights[0])
        errors = norms(_user_spread(fit.spread, fit.plane.origin, mean_variance, solver.to_user).T)
        if not penalised and solver.columns.involved.any():
            errors[undetermined(solver, _at_zero(fit.plane.origin, solver.to_user))] = np.nan
        summary = solver.summary
        return cls(
            summary.rows,
            float(summary.weights[0]) / summary.rows,
            fit.parameters,
            mean_variance,
            penalised,
            fit.residual_norms,
            solver.total_norms,
            errors,
            fit.spread,
        )

    @classmethod
    def restored(cls, state: Fields, width: int, targets: int) -> Self:
        return cls(
            int(state["rows"]),
            float(state["mean_weight"]),
            float(state["parameters"]),
            float(state["mean_variance"]),
            bool(state["penalised"]),
            saved_array(state, "residual_norms", (targets,)),
            saved_array(state, "total_norms", (targets,)),
            saved_array(state, "unit_errors", (width + 1,)),
            saved_array(state, "spread", (width, None)),
        )

    @property
    def freedom(self) -> float:
        """The residual degrees of freedom."""
        return self.rows - self.parameters

    @property
    def deviations(self) -> Array:
        """σ for each target. NaN where the fit has no rows to spare."""
        return self.residual_norms / (np.sqrt(self.freedom) if self.freedom > 1e-9 else np.nan)

    def covariance(self, origin: Array, to_user: Any, target: int) -> Array:
        """Of the user's [coefficients, intercept], with NaN for those that the data does not determine."""
        root = self.deviations[target] * _user_spread(self.spread, origin, self.mean_variance, to_user)
        root[np.isnan(self.unit_errors)] = np.nan
        with np.errstate(over="ignore", invalid="ignore"):
            return root @ root.T

    def quantile(self, level: float) -> float:
        """Student's t for a two-sided interval."""
        return -float(special.stdtrit(self.freedom, (1 - level) / 2))

    def half_widths(self, design: Design, origin: Array, level: float, noise: Array | float) -> Array:
        """Of the intervals, (rows, targets). `noise` is each row's own variance over σ², or 0 for the mean."""
        variances = np.empty(design.count)
        for span in design.chunks(expanded=True):
            variances[span] = (((design.features(span) - origin) @ self.spread) ** 2).sum(axis=1)
        return (
            self.quantile(level) * np.sqrt(variances + self.mean_variance + noise)[:, None] * self.deviations
        )


def _at_zero(origin: Array, to_user: Any) -> Array:
    """What each of the plane's weights adds to the user's intercept."""
    return -origin if to_user is None else to_user[[-1]].toarray()[0] - origin


def _user_spread(spread: Array, origin: Array, mean_variance: float, to_user: Any) -> Array:
    """R, where σ²RRᵀ is the covariance of the user's [coefficients, intercept]."""
    root = np.zeros((len(spread) + 1, spread.shape[1] + 1))
    root[:-1, :-1] = spread if to_user is None else to_user[:-1] @ spread
    root[-1] = np.append(_at_zero(origin, to_user) @ spread, np.sqrt(mean_variance))
    return root


def undetermined(solver: Solver, at_zero: Array | None = None) -> Array:
    """A mask of the user's [coefficients, intercept] that can change without changing the fit."""
    columns = solver.columns
    mask = np.append(columns.involved, False)
    if solver.to_user is not None:  # a feature's coefficient is shared out among all its lower powers
        mask[:-1] = abs(solver.to_user[:-1]) @ columns.involved > 0
    if at_zero is not None:
        drift = at_zero[columns.others] - at_zero[columns.basis] @ columns.ties
        sizes = np.abs(at_zero[columns.others]) + np.abs(at_zero[columns.basis]) @ np.abs(columns.ties)
        mask[-1] = (np.abs(drift) > 1e-9 * sizes).any()
    return mask
