"""F tests of several coefficients at once, with the plain covariance or a robust one."""

from typing import NamedTuple

import numpy as np
from scipy import special

from nearline.linear.numerics import dense
from nearline.linear.regression.residual_checks import HypothesisTest, Sandwich
from nearline.runtime.arrays import Array

_SINGULAR = 1e-10  # the ratio of a robust covariance's least variance to its largest, in whitened coordinates


class Estimates(NamedTuple):
    """Coefficients whose covariance is root·rootᵀ, or with a sandwich root·filling·rootᵀ."""

    values: Array
    root: Array  # it has a row of NaN for a coefficient that the data does not determine
    residual_freedom: float
    sandwich: Sandwich | None = None
    plain_errors: Array | None = None  # the standard errors without a sandwich, if the fit has found them

    @property
    def freedom(self) -> float:
        """The degrees of freedom of a t test."""
        return self.residual_freedom if self.sandwich is None else self.sandwich.freedom

    def covariance(self) -> Array:
        """The covariance of the coefficients."""
        with np.errstate(over="ignore", invalid="ignore"):
            return self._filled(self.root) @ self.root.T

    def standard_errors(self) -> Array:
        """The roots of its diagonal, which are found without squares that might overflow."""
        if self.sandwich is None and self.plain_errors is not None:
            return self.plain_errors
        units = np.abs(self.root).max(axis=1)
        scaled = self.root / np.where(units > 0, units, 1)[:, None]
        return units * np.sqrt(np.maximum(np.einsum("ij,ij->i", self._filled(scaled), scaled), 0))

    def _filled(self, rows: Array) -> Array:
        return rows if self.sandwich is None else rows @ self.sandwich.filling

    def combined(self, matrix: Array) -> "Estimates":
        """The estimates of some linear combinations of the coefficients, one for each row of a matrix."""
        root = matrix @ np.nan_to_num(self.root)
        root[abs(matrix) @ np.isnan(self.root).any(axis=1) > 0] = np.nan
        return self._replace(values=matrix @ self.values, root=root, plain_errors=None)

    def f_test(self, tested: Array, relatives: Array) -> HypothesisTest:
        """The test that the coefficients at some places are 0, given that those at the places of `relatives` are.

        With the terms that contain a term as its relatives, this is the term's test of type II.
        """
        df = len(tested)
        f = np.maximum(self._wald(np.append(relatives, tested)) - self._wald(relatives), 0) / (df or np.nan)
        return HypothesisTest(float(f), df, float(special.fdtrc(df, self.freedom, f)))

    def _wald(self, places: Array) -> float:
        """Wald's statistic for some coefficients, or NaN if their covariance is unknown or singular."""
        if not len(places):
            return 0.0
        root = self.root[places]
        if not (np.isfinite(root).all() and root.any(axis=1).all()):
            return np.nan
        axes, triangle = dense.qr(root.T, mode="economic")
        whitened = dense.solve_triangular(triangle, self.values[places, None], transposed=True)[:, 0]
        if self.sandwich is None:
            return float(whitened @ whitened)
        variances, directions = np.linalg.eigh(self._filled(axes.T) @ axes)
        if variances[0] <= _SINGULAR * variances[-1]:
            return np.nan
        return float(np.sum((whitened @ directions) ** 2 / variances))
