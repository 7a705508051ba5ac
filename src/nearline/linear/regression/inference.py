"""Standard errors and intervals of a least-squares fit.

Weights are precisions: a row of weight ω has variance σ²/ω, and counts once in the degrees of freedom. Under a
penalty the covariance is σ²(XᵀWX + αI)⁻¹, that of the posterior for the normal prior the penalty stands for.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse, special

from nearline.linear.design.design import Design
from nearline.linear.numerics.extended import norms
from nearline.linear.regression.least_squares import LeastSquaresFit, Solver
from nearline.linear.regression.null_space import NullSpace
from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError
from nearline.runtime.saved import Fields, saved_array

_NEGLIGIBLE = 1e-9  # degrees of freedom up to this are rounding, and count as 0
_EXACT = 1e-11  # residuals that are this share of the target's spread are mostly rounding


class Uncertainty(NamedTuple):
    """All that is needed for standard errors, tests and intervals, for each target."""

    rows: int
    mean_weight: float
    parameters: float
    mean_variance: float  # of the fit at the mean of the rows, over σ²; 0 without an intercept
    is_penalised: bool
    residual_norms: Array
    total_norms: Array
    unit_errors: Array  # (width + 1,): the standard errors over σ; NaN where the data does not determine one
    covariance_root: Array  # R, (width, rank): the covariance of the plane's weights is σ² R·Rᵀ
    null_space: NullSpace | None = None  # if features depend on each other; a model file does not hold it

    @classmethod
    def of(cls, solver: Solver, fit: LeastSquaresFit, *, is_penalised: bool) -> Self:
        """The uncertainty of a fit that the solver has made."""
        total_weight = float(solver.summary.weights[0])
        mean_variance = 1 / total_weight if solver.intercept else 0.0
        origin = fit.plane.origin
        errors = norms(_root_for_user(fit.covariance_root, origin, mean_variance, solver.to_user).T)
        null_space = None
        if not is_penalised and solver.columns.involved.any():
            null_space = NullSpace.of(solver)
            errors[:-1][undetermined_coefficients(solver)] = np.nan
            if null_space.moves(sparse.csr_array(_intercept_shares(origin, solver.to_user)[None])).any():
                errors[-1] = np.nan
        return cls(
            rows=solver.summary.rows,
            mean_weight=total_weight / solver.summary.rows,
            parameters=fit.parameters,
            mean_variance=mean_variance,
            is_penalised=is_penalised,
            residual_norms=fit.residual_norms,
            total_norms=solver.total_norms,
            unit_errors=errors,
            covariance_root=fit.covariance_root,
            null_space=null_space,
        )

    def saved(self) -> Fields:
        """The uncertainty as a model file holds it."""
        return {
            "rows": self.rows,
            "mean_weight": self.mean_weight,
            "parameters": self.parameters,
            "mean_variance": self.mean_variance,
            "penalised": self.is_penalised,
            "residual_norms": self.residual_norms,
            "total_norms": self.total_norms,
            "unit_errors": self.unit_errors,
            "spread": self.covariance_root,
        }

    @classmethod
    def restored(cls, state: Fields, *, width: int, targets: int) -> Self:
        """The uncertainty that a model file holds, which must have these sizes."""
        return cls(
            rows=int(state["rows"]),
            mean_weight=float(state["mean_weight"]),
            parameters=float(state["parameters"]),
            mean_variance=float(state["mean_variance"]),
            is_penalised=bool(state["penalised"]),
            residual_norms=saved_array(state, "residual_norms", (targets,)),
            total_norms=saved_array(state, "total_norms", (targets,)),
            unit_errors=saved_array(state, "unit_errors", (width + 1,)),
            covariance_root=saved_array(state, "spread", (width, None)),
        )

    @property
    def has_intercept(self) -> bool:
        """Whether the fit has an intercept."""
        return self.mean_variance > 0

    @property
    def freedom(self) -> float:
        """The residual degrees of freedom."""
        return self.rows - self.parameters

    @property
    def usable_freedom(self) -> float:
        """The residual degrees of freedom, or NaN if the fit has no rows to spare."""
        return self.freedom if self.freedom > _NEGLIGIBLE else np.nan

    @property
    def deviations(self) -> Array:
        """The estimate of σ for each target. It is NaN if the fit has no rows to spare."""
        return self.residual_norms / np.sqrt(self.usable_freedom)

    def is_exact(self) -> Array:
        """For each target, whether the fit leaves nothing but rounding."""
        return self.residual_norms <= _EXACT * self.total_norms

    def check_rows_to_spare(self) -> None:
        """Refuse a fit that has no estimate of σ."""
        if np.isnan(self.usable_freedom):
            raise DataError(
                "the fit has as many parameters as rows, so its errors cannot be estimated; add rows"
            )

    def of_target(self, target: int) -> "Uncertainty":
        """The uncertainty of one of the targets."""
        return self._replace(
            residual_norms=self.residual_norms[[target]], total_norms=self.total_norms[[target]]
        )

    def root_for_user(self, origin: Array, to_user: sparse.csr_array | None) -> Array:
        """For one target, the R for which R·Rᵀ is the covariance of the user's [coefficients, intercept].

        It has a column for each whitened feature, and one for the constant. An undetermined coefficient's row is NaN.
        """
        root = _root_for_user(self.covariance_root, origin, self.mean_variance, to_user)
        root[np.isnan(self.unit_errors)] = np.nan
        return self.deviations[0] * root

    def root_for_plane(self) -> Array:
        """The same for the plane's own weights. Those that are undetermined have the rows of the minimum norm."""
        origin = np.zeros(len(self.covariance_root))
        return self.deviations[0] * _root_for_user(self.covariance_root, origin, 0, None)[:-1]

    def quantile(self, level: float) -> float:
        """The quantile of Student's t for a two-sided interval."""
        return -float(special.stdtrit(self.freedom, (1 - level) / 2))

    def half_widths(self, design: Design, origin: Array, level: float, noise: Array | float) -> Array:
        """Half the width of each row's interval, (rows, targets).

        `noise` is each row's own variance over σ², or 0 for an interval of the mean.
        """
        variances = self.variances_of_mean(design, origin) + noise
        return self.quantile(level) * np.sqrt(variances)[:, None] * self.deviations

    def variances_of_mean(self, design: Design, origin: Array) -> Array:
        """The variance of the fitted value at each row, over σ²."""
        variances = np.empty(design.count)
        for span in design.chunks(expanded=True):
            variances[span] = (((design.features(span) - origin) @ self.covariance_root) ** 2).sum(axis=1)
        return variances + self.mean_variance


def _intercept_shares(origin: Array, to_user: sparse.csr_array | None) -> Array:
    """What a unit of each of the plane's weights adds to the user's intercept."""
    return -origin if to_user is None else to_user[[-1]].toarray()[0] - origin


def _root_for_user(
    covariance_root: Array, origin: Array, mean_variance: float, to_user: sparse.csr_array | None
) -> Array:
    """The matrix R for which σ² R·Rᵀ is the covariance of the user's [coefficients, intercept]."""
    width, rank = covariance_root.shape
    root = np.zeros((width + 1, rank + 1))
    root[:-1, :-1] = covariance_root if to_user is None else to_user[:-1] @ covariance_root
    root[-1] = np.append(_intercept_shares(origin, to_user) @ covariance_root, np.sqrt(mean_variance))
    return root


def undetermined_coefficients(solver: Solver) -> Array:
    """A mask of the user's coefficients that can change without changing the fit."""
    if solver.to_user is None:
        return solver.columns.involved
    return NullSpace.of(solver).moves(solver.to_user[:-1])
