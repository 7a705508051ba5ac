"""The standard errors, tests and intervals of the regressors that have them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from nearline.estimators.base import by_partition
from nearline.estimators.linear.entries import LINEAR_ENTRIES
from nearline.estimators.linear.regression.uncertain import UncertainRegressor
from nearline.estimators.linear.regression_diagnostics import InversePrediction, RegressionDiagnostics
from nearline.estimators.linear.regression_summary import RegressionSummary
from nearline.estimators.targets import row_weights
from nearline.linear.design.design import Design
from nearline.linear.regression.inference import Uncertainty
from nearline.linear.regression.inversion import CalibrationCurve, MonotonicCurve
from nearline.linear.regression.residual_checks import (
    NO_TEST,
    ClusterScores,
    CurvatureSums,
    Sandwich,
    VarianceSums,
    WhitenedRows,
)
from nearline.runtime import arguments
from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array, check_finite, real_array
from nearline.runtime.docstrings import documented
from nearline.runtime.errors import ArgumentError, DataError
from nearline.runtime.hints import Floats, Matrix
from nearline.runtime.parallel.parts import merge_in_tree
from nearline.runtime.parallel.sharing import query
from nearline.runtime.text import counted

_SAME_WEIGHT = 0.01  # changes the width of an interval by half a percent
# How far a calibration is followed beyond its standards, in multiples of their range.
_REACH_OF_LINE = 1e9
_REACH_OF_CURVE = 1


@documented(LINEAR_ENTRIES)
class RegressorWithInference(UncertainRegressor):
    """A regressor with standard errors, tests and intervals. They assume independent errors of variance σ² / weight."""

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
        $confidence_level
        $target_number

        Returns
        -------
        RegressionSummary
            It prints as a table, in a terminal or a notebook, and `to_table()` gives its columns. Its fields `names`,
            `coef`, `stderr`, `t` and `p` have the shape (n_terms,), with the intercept first; `conf_int` is
            (n_terms, 2), and `covariance` is (n_terms, n_terms). It also has `level`, `r2`, `adjusted_r2`, `f`, `f_p`,
            `aic`, `bic`, `residual_std`, `df_resid`, `n_samples` and `notes`.
        """
        return RegressionSummary.of(self._inference(target), self._term_names(), level)

    @query
    def robust_summary(
        self,
        X: Matrix,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        level: float = 0.95,
        target: int | None = None,
    ) -> RegressionSummary:
        """Tabulate the coefficients with errors that hold under unequal variances (HC3), or within groups too.

        Parameters
        ----------
        $rows_of_the_fit
        groups : array-like of shape (n_samples,), optional
            A label for each row. The errors are then clustered by it, and t has one degree of freedom fewer than
            there are groups.
        $weights_of_the_fit
        $confidence_level
        $target_number

        Returns
        -------
        RegressionSummary
            What `summary` gives, with these errors and the tests that follow from them.
        """
        inference = self._inference(target)
        uncertainty = inference.uncertainty
        if uncertainty.is_penalised:
            raise ArgumentError("robust errors are for a fit without a penalty; fit again with alpha=0")
        runs = self._whitened_training_rows(X, y, sample_weight, target)
        if groups is None:
            sandwich = Sandwich(reduce(np.add, (run.hc3_filling() for run in runs)), uncertainty.freedom)
        else:
            keys = _group_numbers(groups, rows=np.shape(y)[0])
            scores = merge_in_tree(_cluster_scores(runs, keys), ClusterScores.merge)
            if len(scores.keys) < 2:
                raise DataError("clustered errors need at least two groups, and all rows are in one")
            sandwich = Sandwich.of_clusters(scores, uncertainty)
        return RegressionSummary.of(inference.with_sandwich(sandwich), self._term_names(), level)

    @query
    def diagnostics(
        self, X: Matrix, y: ArrayLike, *, sample_weight: ArrayLike | None = None, target: int | None = None
    ) -> RegressionDiagnostics:
        """Measure each row's influence on the fit, and check the residuals for unequal variance and for curvature.

        `nearline.plots.diagnostics` draws them. Under a penalty there are no checks, and only the leverage is exact.

        Parameters
        ----------
        $rows_of_the_fit
        $weights_of_the_fit
        $target_number

        Returns
        -------
        RegressionDiagnostics
            Its fields `fitted`, `residuals`, `leverage`, `studentized_residuals` and `cooks_distance` have the shape
            (n_samples,). The checks `unequal_variance` and `curvature` each have a `statistic`, `df` and `p`.
        """
        uncertainty = self._inference(target).uncertainty
        centre = self._plane.levels[target or 0]
        unit = uncertainty.total_norms[0] / np.sqrt(uncertainty.rows * uncertainty.mean_weight) or 1
        by_run = []
        variances: list[VarianceSums] = []
        curvatures = []
        for run in self._whitened_training_rows(X, y, sample_weight, target):
            studentized = run.studentized_residuals(uncertainty.freedom)
            by_run.append([run.fitted, run.leverage, studentized, run.cooks_distance(uncertainty.parameters)])
            variances = [reduce(VarianceSums.merge, variances, VarianceSums.of(run))]
            curvatures.append(CurvatureSums.of(run, centre, unit))
        fitted, leverage, studentized, distances = np.hstack(by_run)
        unequal_variance = curvature = NO_TEST
        if uncertainty.is_exact()[0]:
            studentized = distances = np.full(len(fitted), np.nan)
        elif not uncertainty.is_penalised:
            unequal_variance = variances[0].along_features()
            curvature = reduce(CurvatureSums.merge, curvatures).test(uncertainty.freedom)
        residuals = np.asarray(y, np.float64).reshape(len(fitted), -1)[:, target or 0] - fitted
        return RegressionDiagnostics(
            fitted, residuals, leverage, studentized, distances, unequal_variance, curvature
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
        noise = _noise_of_new_rows(uncertainty, weights, ', or kind="mean"') if kind == "prediction" else 0.0
        uncertainty.check_rows_to_spare()
        middle = design.project(self._plane)
        half = uncertainty.half_widths(design, self._plane.origin, level, noise)
        limits = np.stack([middle - half, middle + half], axis=-1)
        return limits[:, 0] if self._is_vector else limits

    @query
    def predict_inverse(
        self,
        y: ArrayLike,
        level: float = 0.95,
        *,
        replicates: ArrayLike = 1,
        sample_weight: ArrayLike | None = None,
    ) -> InversePrediction:
        """Read x off a calibration curve in one variable, with the interval of the x that could have given y.

        The curve must be monotonic over the range of the fit's rows. A warning says if an x lies outside that range.

        Parameters
        ----------
        y : float, or array-like of shape (n_unknowns,) or (n_unknowns, n_replicates)
            The reading of each unknown, or a row of readings, of which the mean is taken.
        level : float, default 0.95
            The probability that an interval holds the true x, between 0 and 1.
        replicates : int or array-like of shape (n_unknowns,), default 1
            How many readings each value of y is already the mean of.
        sample_weight : float or array-like of shape (n_unknowns,), optional
            The weight of a single reading of each unknown, on the scale of the fit's weights. By default all are 1.

        Returns
        -------
        InversePrediction
            The tuple of `x`, `lower` and `upper`, each with a value for each unknown. A limit is infinite, with a
            warning, where the curve is too flat or too uncertain to set one.
        """
        uncertainty = self._checked_uncertainty()
        level = arguments.number("level", level, 0, 1, "()")
        if self.n_features_in_ != 1 or len(self._coefficients) != 1:
            raise ArgumentError(
                f"predict_inverse is for a curve of one column and one target, and this fit has "
                f"{counted(self.n_features_in_, 'column')} and {counted(len(self._coefficients), 'target')}"
            )
        uncertainty.check_rows_to_spare()
        readings, counts = _mean_readings(y, replicates)
        noise = _noise_of_new_rows(uncertainty, row_weights(sample_weight, len(readings))) / counts
        curve = self._monotonic_curve(uncertainty)
        x = curve.inverse(readings)
        limits = curve.limits(readings, x, noise, uncertainty.quantile(level) * uncertainty.deviations[0])
        least, most = self._rows_seen.extent
        if outside := int(np.sum((x < least) | (x > most))):
            warn(
                f"x is outside the range of the standards, {least:g} to {most:g}, for {counted(outside, 'reading')}; "
                "the curve may not hold there"
            )
        if unbounded := int(np.isinf(limits).any(axis=1).sum()):
            warn(f"the curve is too flat or too uncertain to bound x for {counted(unbounded, 'reading')}")
        figures = [x, *limits.T]
        return InversePrediction(*(values if np.ndim(y) else values[0] for values in figures))

    def _monotonic_curve(self, uncertainty: Uncertainty) -> MonotonicCurve:
        plane = self._plane

        def design(x: Array) -> Design:
            return self._design(x.reshape(-1, 1))

        curve = CalibrationCurve(
            height=lambda x: design(x).project(plane).reshape(x.shape),
            variance=lambda x: uncertainty.variances_of_mean(design(x), plane.origin).reshape(x.shape),
        )
        is_line = self._basis is None or (self._width() == 1 and hasattr(self._basis, "powers_"))
        least, most = self._rows_seen.extent
        if np.isnan(least):
            raise DataError("this model does not know the range of its rows; fit it again, to dense rows")
        return MonotonicCurve.of(curve, least, most, _REACH_OF_LINE if is_line else _REACH_OF_CURVE)


def _noise_of_new_rows(
    uncertainty: Uncertainty, weights: Array | None, other_remedy: str = ""
) -> Array | float:
    """The variance of new observations of these weights, over σ². It warns if a weight of 1 is unlike the fit's."""
    if weights is not None:
        return np.divide(1, weights, out=np.full(len(weights), np.inf), where=weights > 0)
    if abs(uncertainty.mean_weight - 1) > _SAME_WEIGHT:
        warn(
            f"the intervals are for a new row of weight 1, but the rows of the fit weigh {uncertainty.mean_weight:.3g} "
            f"on average; give sample_weight{other_remedy}"
        )
    return 1.0


def _mean_readings(y: ArrayLike, replicates: ArrayLike) -> tuple[Array, Array]:
    """For each unknown, the mean of its readings and their number."""
    readings = np.atleast_1d(real_array(y, "y")).astype(np.float64)
    if readings.ndim > 2 or not readings.size:
        raise DataError(
            f"y must hold a reading, or a row of them, for each unknown; its shape is {readings.shape}"
        )
    check_finite(readings, "y")
    readings = readings.reshape(len(readings), -1)
    counts = real_array(replicates, "replicates")
    if counts.shape not in ((), readings.shape[:1]):
        raise ArgumentError(
            f"replicates must be one number, or one for each of {counted(len(readings), 'unknown')}"
        )
    if not (np.isfinite(counts) & (counts >= 1) & (counts == np.floor(counts))).all():
        raise ArgumentError(f"replicates must be at least 1, and whole; got {replicates!r}")
    return readings.mean(axis=1), np.full(len(readings), readings.shape[1]) * counts


def _group_numbers(groups: ArrayLike, rows: int) -> Array:
    """A number for each row's group."""
    labels = np.asarray(groups)
    if labels.shape != (rows,):
        raise DataError(f"groups must have the shape ({rows},); got {labels.shape}")
    numbers: dict[object, int] = {}
    for row, label in enumerate(labels.tolist()):
        if label is None or str(label) in ("nan", "NaT", "<NA>"):
            raise DataError(f"groups is missing at row {row}")
        numbers.setdefault(label, len(numbers))
    return np.array([numbers[label] for label in labels.tolist()])


def _cluster_scores(runs: Iterator[WhitenedRows], keys: Array) -> Iterator[ClusterScores]:
    start = 0
    for run in runs:
        stop = start + len(run.residuals)
        yield ClusterScores.of(run, keys[start:stop])
        start = stop
