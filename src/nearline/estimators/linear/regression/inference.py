"""The standard errors, tests and intervals of the regressors that have them."""

from __future__ import annotations

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from nearline.estimators.base import by_partition
from nearline.estimators.linear.entries import LINEAR_ENTRIES
from nearline.estimators.linear.regression.plane_regressor import PlaneRegressor
from nearline.estimators.linear.regression_summary import RegressionSummary, summary_table
from nearline.estimators.targets import row_weights
from nearline.linear.regression.inference import Uncertainty
from nearline.runtime import arguments
from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array
from nearline.runtime.docstrings import documented
from nearline.runtime.errors import ArgumentError, DataError
from nearline.runtime.hints import Floats, Matrix
from nearline.runtime.parallel.sharing import query
from nearline.runtime.saved import Fields

_SAME_WEIGHT = 0.01  # changes the width of an interval by half a percent


class _NoStandardErrors(DataError, AttributeError):
    """The fit has no standard errors. Methods and attributes alike raise it, so that `hasattr` works."""


@documented(LINEAR_ENTRIES)
class RegressorWithInference(PlaneRegressor):
    """A regressor with standard errors, tests and intervals. They assume independent errors of variance σ² / weight."""

    _uncertainty: Uncertainty | None

    def _checked_uncertainty(self) -> Uncertainty:
        check_is_fitted(self)
        if self._uncertainty is None:
            raise _NoStandardErrors(
                "there are no standard errors with positive=True, or for sparse input too wide for a summary"
            )
        return self._uncertainty

    @property
    @query
    def coef_stderr_(self) -> Floats:
        """The standard errors of `coef_`, with NaN where the data does not determine a coefficient."""
        uncertainty = self._checked_uncertainty()
        return self._squeezed(np.outer(uncertainty.deviations, uncertainty.unit_errors[:-1]))

    @property
    @query
    def intercept_stderr_(self) -> float | Floats:
        """The standard error of `intercept_`."""
        uncertainty = self._checked_uncertainty()
        return self._squeezed(uncertainty.deviations * uncertainty.unit_errors[-1])

    @query
    def summary(self, level: float = 0.95, target: int | None = None) -> RegressionSummary:
        """Tabulate the coefficients with their errors, tests and confidence intervals, and R² and F.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level of the intervals, between 0 and 1.
        target : int, optional
            The number of the target to report on. It is needed if there are several.

        Returns
        -------
        RegressionSummary
            It prints as a table, in a terminal or a notebook. Its fields `names`, `coef`, `stderr`, `t` and `p` have
            the shape (n_terms,), with the intercept first; `conf_int` is (n_terms, 2), and `covariance` is
            (n_terms, n_terms). It also has `level`, `r2`, `adjusted_r2`, `f`, `f_p`, `residual_std`, `df_resid`,
            `n_samples` and `notes`.
        """
        uncertainty = self._checked_uncertainty()
        level = arguments.number("level", level, 0, 1, "()")
        targets = len(self._coefficients)
        if not (target in range(targets) or (target is None and targets == 1)):
            raise ArgumentError(f"target must be a number from 0 to {targets - 1}; got {target!r}")
        target = target or 0
        conversion = self._conversion()
        to_user = None if conversion is None else conversion.to_user()
        covariance = uncertainty.covariance(self._plane.origin, to_user, target)
        return summary_table(
            self._term_names(),
            self._coefficients[target],
            covariance,
            uncertainty,
            target=target,
            level=level,
        )

    @by_partition
    def predict_interval(
        self,
        X: Matrix,
        level: float = 0.95,
        kind: Literal["prediction", "mean"] = "prediction",
        sample_weight: ArrayLike | None = None,
    ) -> Floats:
        """Give the limits that hold a new observation at each row, or the true mean there.

        Parameters
        ----------
        $X_query
        level : float, default 0.95
            The probability that an interval holds its value, between 0 and 1.
        kind : {"prediction", "mean"}, default "prediction"
            Whether the intervals are for a new observation, or for the true mean.
        sample_weight : float or array-like of shape (n_queries,), optional
            The weight of each new observation, whose variance is σ² over it. By default all are 1.

        Returns
        -------
        array of shape (n_queries, 2) or (n_queries, n_targets, 2)
            The lower and the upper limit.
        """
        uncertainty = self._checked_uncertainty()
        level = arguments.number("level", level, 0, 1, "()")
        arguments.choice("kind", kind, ["prediction", "mean"])
        design = self._design(self._fitted_input(X))
        weights = row_weights(sample_weight, design.count)
        noise = _noise_of_new_rows(uncertainty, weights) if kind == "prediction" else 0.0
        if np.isnan(uncertainty.deviations).all():
            raise DataError(
                "the fit has as many parameters as rows, so its errors cannot be estimated; add rows"
            )
        middle = design.project(self._plane)
        half = uncertainty.half_widths(design, self._plane.origin, level, noise)
        limits = np.stack([middle - half, middle + half], axis=-1)
        return limits[:, 0] if self._is_vector else limits

    def _state(self) -> Fields:
        return super()._state() | {
            "uncertainty": None if self._uncertainty is None else self._uncertainty.saved()
        }

    def _restore(self, state: Fields) -> None:
        super()._restore(state)
        targets, width = self._plane.weights.shape
        stored = state["uncertainty"]
        self._uncertainty = Uncertainty.restored(stored, width=width, targets=targets) if stored else None


def _noise_of_new_rows(uncertainty: Uncertainty, weights: Array | None) -> Array | float:
    """The variance of new observations of these weights, over σ². It warns if a weight of 1 is unlike the fit's."""
    if weights is not None:
        return np.divide(1, weights, out=np.full(len(weights), np.inf), where=weights > 0)
    if abs(uncertainty.mean_weight - 1) > _SAME_WEIGHT:
        warn(
            f"the intervals are for a new row of weight 1, but the rows of the fit weigh {uncertainty.mean_weight:.3g} "
            'on average; give sample_weight, or kind="mean"'
        )
    return 1.0
