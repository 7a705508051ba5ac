"""The columns of a sparse matrix in standard units: centred, weighted and of length 1, yet still sparse.

A mean is taken off implicitly, after each product with the matrix. That cancels digits where the mean is large beside
the spread, as with times since the epoch. But a column like that has hardly any zeros, so it is shifted cell by cell.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from nearline.linear.numerics.extended import ROUNDOFF, power_of_two_below
from nearline.runtime.arrays import Array

# A mean of up to this many deviations costs two bits. Beyond it, 16/17 of the weight is in cells that are not 0.
_LARGEST_IMPLICIT_MEAN = 4


class StandardColumns(NamedTuple):
    """The matrix diag(roots) · (cells − means), which is diag(roots) · (X − origin − rest) / spreads."""

    cells: sparse.csc_array
    means: Array
    roots: Array  # of each row's share of the weight
    origin: Array  # the means of X, rounded
    rest: Array  # what they lost to rounding
    spreads: Array  # 0 for a constant column, which is all zeros here

    @classmethod
    def of(cls, X: sparse.csr_array, shares: Array, *, centre: bool) -> Self:
        """Standardise `X`, whose rows have positive `shares` that sum to 1. Unless told to `centre`, means are 0."""
        cells = sparse.csc_array(X, copy=True)
        units = power_of_two_below(abs(cells).max(axis=0).toarray().ravel())
        cells.data /= _for_each_cell(cells, units)  # exact, and now no square overflows
        means, spreads = _moments(cells, shares, centre=centre)
        shifts = np.where(np.abs(means) > _LARGEST_IMPLICIT_MEAN * spreads, means, 0)
        if shifts.any():
            cells = cells - sparse.csc_array(np.ones((len(shares), 1))) @ sparse.csc_array(shifts[None])
            means, spreads = _moments(cells, shares, centre=centre)
        origin = shifts + means
        spreads[spreads <= 2 * ROUNDOFF * np.abs(origin)] = 0  # no more than the rounding of the data
        scales = np.divide(1, spreads, out=np.zeros(len(spreads)), where=spreads > 0)
        cells.data *= _for_each_cell(cells, scales)
        rest = (shifts - origin) + means
        return cls(cells, means * scales, np.sqrt(shares), origin * units, rest * units, spreads * units)

    def times(self, coefficients: Array) -> Array:
        """The matrix times a vector."""
        return self.roots * (self.cells @ coefficients - _dot(self.means, coefficients))

    def products(self, residuals: Array) -> Array:
        """The inner product of each column with a vector."""
        weighted = self.roots * residuals
        return weighted @ self.cells - self.means * weighted.sum()


def _dot(a: Array, b: Array) -> float:
    """The inner product, without BLAS, whose threads take longer to wake than this takes to do."""
    return float(np.einsum("i,i", a, b))


def _for_each_cell(cells: sparse.csc_array, by_column: Array) -> Array:
    """The value of each stored cell's column."""
    return np.repeat(by_column, np.diff(cells.indptr))


def _moments(cells: sparse.csc_array, shares: Array, *, centre: bool) -> tuple[Array, Array]:
    """The mean of each column, and the root of its mean square about that."""
    width = cells.shape[1]
    means = shares @ cells if centre else np.zeros(width)
    columns = _for_each_cell(cells, np.arange(width))
    cell_shares = shares[cells.indices]
    squares = np.bincount(columns, cell_shares * (cells.data - means[columns]) ** 2, width)
    empty_shares = np.maximum(1 - np.bincount(columns, cell_shares, width), 0)
    empty_shares[np.diff(cells.indptr) == len(shares)] = 0
    return means, np.sqrt(squares + empty_shares * means**2)
