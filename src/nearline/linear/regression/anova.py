"""F tests of several coefficients at once, with the plain covariance or a robust one."""

from typing import NamedTuple

import numpy as np
from scipy import special

from nearline.linear.numerics import dense
from nearline.linear.regression.null_space import NullSpace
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

    def f_test(self, tested: Array, relatives: Array, null_space: NullSpace | None = None) -> HypothesisTest:
        """The test that the coefficients at some places are 0, given that those at the places of `relatives` are.

        With the terms that contain a term as its relatives, this is the term's test of type II. With a `null_space`
        it tests what the data determines of them, as a comparison of the fits with and without them would.
        """
        both, given = (
            self._determined(places, null_space) for places in (np.append(relatives, tested), relatives)
        )
        df = len(both.values) - len(given.values)
        f = np.maximum(both._wald() - given._wald(), 0) / (df or np.nan)
        return HypothesisTest(float(f), df, float(special.fdtrc(df, self.freedom, f)))

    def _determined(self, places: Array, null_space: NullSpace | None) -> "Estimates":
        if null_space is None:
            return self._replace(values=self.values[places], root=self.root[places], plain_errors=None)
        contrasts = null_space.determined_among(places)
        return self._replace(values=contrasts @ self.values, root=contrasts @ self.root, plain_errors=None)

    def _wald(self) -> float:
        """Wald's statistic for all the coefficients, or NaN if their covariance is unknown or singular."""
        if not len(self.values):
            return 0.0
        root = self.root
        if not (np.isfinite(root).all() and root.any(axis=1).all()):
            return np.nan
        axes, triangle = dense.qr(root.T, mode="economic")
        whitened = dense.solve_triangular(triangle, self.values[:, None], transposed=True)[:, 0]
        if self.sandwich is None:
            return float(whitened @ whitened)
        variances, directions = np.linalg.eigh(self._filled(axes.T) @ axes)
        if variances[0] <= _SINGULAR * variances[-1]:
            return np.nan
        return float(np.sum((whitened @ directions) ** 2 / variances))
