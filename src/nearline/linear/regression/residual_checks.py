"""What the residuals of a least-squares fit show: influence, robust covariances, unequal variance and curvature.

All of it is computed in whitened coordinates, in which the weighted design has orthonormal columns. So nothing here is
worse conditioned than the fit itself. A robust covariance is a sandwich σ² R·M·Rᵀ, where σ² R·Rᵀ is the plain one. Its
filling M is near the identity if the errors are independent and of one size.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from nearline.linear.design.plane import Plane
from nearline.linear.regression.inference import Uncertainty
from nearline.linear.summary.observations import Observations
from nearline.runtime.arrays import Array

# A row determines a parameter alone, and its residual is only rounding, if its leverage is within the first of these of
# 1. It also does within the second, unless its residual is at least the third times its own deviation.
_ALONE = 1e-13
_NEARLY_ALONE = 1e-9
_REAL_RESIDUAL = 1e-3
# A regressor of a test counts if this share of its squared length is left beside the others.
_LEAST_NEW_SHARE = 1e-10


class HypothesisTest(NamedTuple):
    """A test's statistic, its degrees of freedom, and its p-value. The first and last are NaN if it cannot be made."""

    statistic: float
    df: int
    p: float


NO_TEST = HypothesisTest(np.nan, 0, np.nan)


class WhitenedRows(NamedTuple):
    """Some of the rows of a fit, for one target."""

    coordinates: (
        Array  # (rows, rank + 1): √weight times the whitened features, and then the whitened constant
    )
    residuals: Array  # √weight times the residual, over σ
    fitted: Array
    root_weights: Array
    leverage: Array

    @classmethod
    def runs(cls, rows: Observations, plane: Plane, uncertainty: Uncertainty) -> Iterator[Self]:
        """The rows, a few at a time. They, the plane and the uncertainty have just one target."""
        for span in rows.design.chunks(expanded=True):
            features = rows.design.features(span) - plane.origin
            root_weights = np.sqrt(rows.weights_of(span))
            coordinates = np.empty((len(features), uncertainty.covariance_root.shape[1] + 1))
            coordinates[:, :-1] = features @ uncertainty.covariance_root
            coordinates[:, -1] = np.sqrt(uncertainty.mean_variance)
            coordinates *= root_weights[:, None]
            rises = features @ plane.weights[0]
            errors = (rows.targets[span, 0] - plane.levels[0]) - rises
            residuals = root_weights * errors / (uncertainty.deviations[0] or 1)
            leverage = np.minimum(np.einsum("ij,ij->i", coordinates, coordinates), 1)
            yield cls(coordinates, residuals, rises + plane.levels[0], root_weights, leverage)

    @property
    def _spare(self) -> Array:
        """1 − leverage, or NaN for a row that determines a parameter alone."""
        spare = 1 - self.leverage
        has_residual = self.residuals**2 >= _REAL_RESIDUAL**2 * spare
        return np.where(spare > np.where(has_residual, _ALONE, _NEARLY_ALONE), spare, np.nan)

    def is_alone(self) -> Array:
        """A mask of the rows that determine a parameter alone."""
        return np.isnan(self._spare)

    def studentized_residuals(self, freedom: float) -> Array:
        """Each residual over its deviation, with σ estimated from the other rows."""
        if freedom <= 1:  # the other rows are fitted exactly
            return np.full(len(self.residuals), np.nan)
        internal = self.residuals / np.sqrt(self._spare)
        with np.errstate(divide="ignore", invalid="ignore"):
            return internal * np.sqrt((freedom - 1) / np.maximum(freedom - internal**2, 0))

    def cooks_distance(self, parameters: float) -> Array:
        """How far the fit moves without each row, in units of its own confidence region."""
        return (self.residuals / self._spare) ** 2 * self.leverage / parameters

    def hc3_filling(self) -> Array:
        """These rows' part of the sandwich's filling, by HC3. A row without a residual is given the plain variance."""
        scores = self.coordinates * np.nan_to_num(self.residuals / self._spare, nan=1.0)[:, None]
        return scores.T @ scores


class ClusterScores(NamedTuple):
    """For each cluster of rows, the sum of their coordinates times their residuals. They can be merged."""

    keys: Array
    sums: Array

    @classmethod
    def of(cls, rows: WhitenedRows, keys: Array) -> "ClusterScores":
        counts = rows.root_weights > 0
        scores = rows.coordinates[counts] * rows.residuals[counts, None]
        return cls(keys[counts], scores).gathered()

    def gathered(self) -> "ClusterScores":
        """The same, with each key once."""
        order = np.argsort(self.keys, kind="stable")
        keys, starts = np.unique(self.keys[order], return_index=True)
        return ClusterScores(keys, np.add.reduceat(self.sums[order], starts, axis=0))

    def merge(self, other: "ClusterScores") -> "ClusterScores":
        """Those of both sets of rows together."""
        return ClusterScores(*map(np.concatenate, zip(self, other, strict=True))).gathered()


class Sandwich(NamedTuple):
    """The filling of a robust covariance, and the degrees of freedom of its t tests."""

    filling: Array
    freedom: float
    clusters: int = 0

    @classmethod
    def of_clusters(cls, scores: ClusterScores, uncertainty: Uncertainty) -> Self:
        """That of at least two clusters, with the usual correction for few of them, which is known as CR1."""
        count = len(scores.keys)
        correction = count / (count - 1) * (uncertainty.rows - 1) / uncertainty.usable_freedom
        return cls(correction * scores.sums.T @ scores.sums, count - 1, count)


class VarianceSums(NamedTuple):
    """The products of [1, whitened features, leverage, squared residual] over some rows. They can be merged."""

    products: Array

    @classmethod
    def of(cls, rows: WhitenedRows) -> Self:
        counts = rows.root_weights > 0
        features = rows.coordinates[counts, :-1] / rows.root_weights[counts, None]
        columns = np.column_stack(
            [np.ones(len(features)), features, rows.leverage[counts], rows.residuals[counts] ** 2]
        )
        return cls(columns.T @ columns)

    def merge(self, other: "VarianceSums") -> "VarianceSums":
        """The sums of both sets of rows together."""
        return VarianceSums(self.products + other.products)

    def along_features(self) -> HypothesisTest:
        """The test of Breusch and Pagan, in Koenker's form, of a variance that changes with the features."""
        return self._test(np.arange(1, len(self.products) - 2))

    def along_leverage(self) -> HypothesisTest:
        """The same test of a variance that changes with the leverage, as it does if it grows on both sides."""
        return self._test(np.array([len(self.products) - 2]))

    def _test(self, regressors: Array) -> HypothesisTest:
        """n R² of the squared residuals on some columns."""
        count = self.products[0, 0]
        scatter = self.products - np.outer(self.products[0], self.products[0]) / count
        explained, df = _explained(
            scatter[np.ix_(regressors, regressors)],
            scatter[regressors, -1],
            self.products.diagonal()[regressors],
        )
        if not (df and scatter[-1, -1] > _LEAST_NEW_SHARE * self.products[-1, -1]):
            return NO_TEST
        statistic = count * explained / scatter[-1, -1]
        return HypothesisTest(float(statistic), df, float(special.chdtrc(df, statistic)))


class CurvatureSums(NamedTuple):
    """The products of the square and cube of the fitted values with [themselves, coordinates, residual]."""

    products: Array

    @classmethod
    def of(cls, rows: WhitenedRows, centre: float, unit: float) -> Self:
        """The sums of rows whose fitted values are about `unit` from `centre`, which is 0 without an intercept."""
        powers = ((rows.fitted[:, None] - centre) / unit) ** [2, 3] * rows.root_weights[:, None]
        return cls(powers.T @ np.column_stack([powers, rows.coordinates, rows.residuals]))

    def merge(self, other: "CurvatureSums") -> "CurvatureSums":
        """The sums of both sets of rows together."""
        return CurvatureSums(self.products + other.products)

    def test(self, freedom: float) -> HypothesisTest:
        """Ramsey's RESET: the F test of adding those two powers to the fit."""
        own = self.products[:, :2]
        along_fit = self.products[:, 2:-1]
        explained, df = _explained(own - along_fit @ along_fit.T, self.products[:, -1], own.diagonal())
        if not 0 < df < freedom:
            return NO_TEST
        left = max(freedom - explained, 0)  # in these units, the squared residuals sum to the freedom
        statistic = explained / df / (left / (freedom - df)) if left else np.inf
        return HypothesisTest(float(statistic), df, float(special.fdtrc(df, freedom - df, statistic)))


def _explained(scatter: Array, products: Array, squares: Array) -> tuple[float, int]:
    """The sum of squares that some regressors explain, and their rank.

    They have this `scatter` and these `products` with the response, beside other regressors. `squares` are their
    squared lengths before those were taken off.
    """
    lengths = np.sqrt(np.where(squares > 0, squares, 1))
    variances, axes = np.linalg.eigh(scatter / np.outer(lengths, lengths))
    is_new = variances > _LEAST_NEW_SHARE
    along_axes = (products / lengths) @ axes[:, is_new]
    return float(np.sum(along_axes**2 / variances[is_new])), int(is_new.sum())
