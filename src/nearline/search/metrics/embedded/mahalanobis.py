"""The Mahalanobis distance. It is embedded by whitening, under which it becomes the Euclidean distance."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array, check_finite, frozen, real_array
from nearline.runtime.errors import ArgumentError
from nearline.runtime.kernels.compile import inline, methods, outline
from nearline.runtime.parallel.threads import run_interruptibly
from nearline.search.metrics.embedded.embedding import EMBEDDED, checked_parameter, widened
from nearline.search.metrics.lp import Euclidean, Lp
from nearline.search.metrics.protocol import TINY, MetricTraits, Point

# Entries of the unit-diagonal matrix are cut off here, so that its eigenvalues cannot overflow.
_LARGEST_ENTRY = 2.0**100
# A negative eigenvalue within this share of the largest is taken for the rounding of whoever inverted the covariance.
_ROUNDED_EIGENVALUE = 1e-8


@methods
class Mahalanobis(NamedTuple):
    """The distance √(Σ_i d_i Σ_j VI_ij d_j) for d = x − q, or 0 if that sum is negative.

    Where the sum is out of range, it is scaled by a power of 4.
    """

    inverse: Array  # VI
    whitening: Array  # W, for which VI − WWᵀ stays positive semi-definite under the rounding of that sum
    condition: float  # bounds |d|·|W| over ‖dW‖; 0 where VI is too near singular for any such W

    @property
    def traits(self) -> MetricTraits:
        return EMBEDDED

    def measure(self, point: Point, query: Array) -> float:
        total = _quadratic_form(self.inverse, point, query)
        if TINY <= abs(total) < math.inf:
            return math.sqrt(max(total, 0.0))
        return _rescaled_mahalanobis(self.inverse, point, query)

    def embed(self, rows: Array, origin: Array) -> Array:
        return (rows - origin) @ self.whitening

    def inner_metric(self, columns: int) -> Lp:
        return Euclidean()

    def inner_radii(self, radii: Array, queries: Array, origin: Array) -> Array:
        # A product of n terms is wrong by at most (n + 1) 2^-53 |x − origin|·|W| in each coordinate.
        sizes = (np.abs(queries - origin) @ np.abs(self.whitening)).sum(axis=1)
        growth = 1 + (len(origin) + 1) * self.condition * 2.0**-50
        return widened(radii, (len(origin) + 1) * sizes, len(origin)) * growth

    def separating_columns(self) -> Array | None:
        # Under a singular VI, rows that differ can truly be at distance 0.
        return np.ones(len(self.inverse), bool) if self.condition > 0 else None


def mahalanobis(VI: ArrayLike, columns: int) -> Mahalanobis:
    """The Mahalanobis metric of an inverse covariance matrix."""
    inverse = checked_parameter("VI", VI, (columns, columns))
    units = np.sqrt(np.abs(inverse.diagonal()))
    units[units == 0] = 1
    with np.errstate(over="ignore"):
        # No entry of a positive semi-definite matrix is now beyond 1. One that is cut off leaves nothing excluded.
        balanced = np.clip(inverse / units / units[:, None], -_LARGEST_ENTRY, _LARGEST_ENTRY)
    values, vectors = run_interruptibly(partial(np.linalg.eigh, (balanced + balanced.T) / 2))
    # This bounds, on the unit-diagonal matrix, the rounding of the eigenvalues and of the reference's double sum.
    error_bound = (columns + 4) * 2.0**-48 * np.linalg.norm(balanced)
    if values[0] < -max(error_bound, _ROUNDED_EIGENVALUE * values[-1]):
        warn("VI is not positive semi-definite, as an inverse covariance is; a negative square counts as 0")
    if values[0] <= 2 * error_bound:  # nothing can be excluded, so every row is measured
        return Mahalanobis(inverse, whitening=frozen(np.zeros((columns, 1))), condition=0.0)
    roots = np.sqrt(values - error_bound)
    whitening = frozen(units[:, None] * vectors * roots)
    return Mahalanobis(inverse, whitening, condition=float(columns * roots[-1] / roots[0]))


def inverse_covariance(V: ArrayLike) -> Array:
    """The inverse of a covariance matrix that a user has given."""
    covariance = real_array(V, "V")
    check_finite(covariance, "V")
    try:
        inverse = run_interruptibly(partial(np.linalg.inv, covariance))
    except np.linalg.LinAlgError:
        raise ArgumentError("V must be a square covariance matrix that has an inverse") from None
    if not np.isfinite(inverse).all():
        raise ArgumentError("V is so small that its inverse overflows float64; scale the columns up")
    return inverse


@outline
def _quadratic_form(matrix: Array, point: Point, query: Array) -> float:
    total = 0.0
    for i in range(len(query)):
        inner = 0.0
        for j in range(len(query)):
            inner += matrix[i, j] * (point.at(j) - query[j])
        total += (point.at(i) - query[i]) * inner
    return total


@outline
def _rescaled_mahalanobis(matrix: Array, point: Point, query: Array) -> float:
    """The root of `_quadratic_form`, with the same roundings, but with each factor's exponent kept apart."""
    half = _largest_exponent(matrix, point, query) // 2  # the sum is taken in units of 4^half
    total = 0.0
    for i in range(len(query)):
        left, left_exponent = _split_difference(point.at(i), query[i])
        if left == 0:
            continue
        inner = 0.0
        for j in range(len(query)):
            entry, entry_exponent = math.frexp(matrix[i, j])
            right, right_exponent = _split_difference(point.at(j), query[j])
            inner += math.ldexp(entry * right, left_exponent + entry_exponent + right_exponent - 2 * half)
        total += left * inner
    return math.ldexp(math.sqrt(max(total, 0.0)), half)


@inline
def _largest_exponent(matrix: Array, point: Point, query: Array) -> int:
    """The largest binary exponent among the terms d_i VI_ij d_j that are not 0, to within 2."""
    largest = -3 * 1074  # that of three factors which are each the least float64
    for i in range(len(query)):
        left, left_exponent = _split_difference(point.at(i), query[i])
        if left == 0:
            continue
        for j in range(len(query)):
            entry, entry_exponent = math.frexp(matrix[i, j])
            right, right_exponent = _split_difference(point.at(j), query[j])
            if entry != 0 and right != 0:
                largest = max(largest, left_exponent + entry_exponent + right_exponent)
    return largest


@inline
def _split_difference(x: float, q: float) -> tuple[float, int]:
    """The mantissa and exponent of x − q, even where that overflows."""
    overflows = abs(x - q) == math.inf
    mantissa, exponent = math.frexp(x / 2 - q / 2 if overflows else x - q)
    return mantissa, exponent + 1 if overflows else exponent
