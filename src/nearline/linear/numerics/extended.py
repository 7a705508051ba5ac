"""Arithmetic beyond float64: twice its precision, exact fractions, and lengths that do not overflow.

An *extended* number is an unevaluated sum high + low of two floats. The rounding error of a sum or a product of floats
is itself a float, and can be computed, so it is carried along in `low`. NumPy's `longdouble` would not do: on some
platforms it is plain float64.
"""

import math
from fractions import Fraction

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.runtime.kernels.compile import inline, kernel
from nearline.runtime.simd import Vector, fused_multiply_add

ROUNDOFF = 2.0**-53  # the largest relative error of one rounding
# Up to this size, NumPy's calls take longer than their arithmetic, and its pairwise sums gain nothing.
_FEW_VALUES = 1024


@inline
def two_sum(a: Vector, b: Vector) -> tuple[Vector, Vector]:
    """a + b rounded, and its exact error (Knuth)."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


@inline
def two_product(a: Vector, b: Vector) -> tuple[Vector, Vector]:
    """a·b rounded, and its exact error."""
    product = a * b
    return product, fused_multiply_add(a, b, -1.0 * product)


@inline
def times(a: Vector, a_low: Vector, b: Vector, b_low: Vector) -> tuple[Vector, Vector]:
    """The product of two extended numbers."""
    product, error = two_product(a, b)
    return product, fused_multiply_add(a, b_low, fused_multiply_add(a_low, b, error))


@inline
def add_product(total: Vector, low: Vector, a: Vector, b: Vector, b_low: Vector) -> tuple[Vector, Vector]:
    """(total + low) + a·(b + b_low). The errors gather in `low`, which is not renormalised."""
    product, product_error = two_product(a, b)
    total, sum_error = two_sum(total, product)
    return total, low + (fused_multiply_add(a, b_low, product_error) + sum_error)


def _nearest_float(value: Fraction) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def exact(values: Array) -> Array:
    """Finite floats as an array of fractions, for the few sums that must not round at all."""
    return np.asarray(np.frompyfunc(Fraction, 1, 1)(values))


def rounded(fractions: Array) -> Array:
    """The floats nearest to an array of fractions."""
    return np.asarray(np.frompyfunc(_nearest_float, 1, 1)(fractions), np.float64)


def exact_dot(a: Array, b: Array) -> Fraction:
    """The inner product of finite floats, or of sums of them as fractions, with no rounding.

    Every denominator is a power of two, so the largest is common to all, and only the total needs reducing.
    """
    total = 0
    common = 1
    for left, right in zip(a.tolist(), b.tolist(), strict=True):
        left_top, left_bottom = left.as_integer_ratio()
        right_top, right_bottom = right.as_integer_ratio()
        bottom = left_bottom * right_bottom
        if bottom > common:
            total *= bottom // common
            common = bottom
        total += left_top * right_top * (common // bottom)
    return Fraction(total, common)


def power_of_two_below(magnitudes: Array | float) -> Array:
    """For each magnitude, the largest power of two that is no greater, or ½ for 0. Dividing by it is exact."""
    return np.ldexp(0.5, np.frexp(magnitudes)[1])


def norm(vector: Array) -> np.float64:
    """The length of a vector, without overflow or underflow."""
    return norms(vector[:, None])[0]


def norms(matrix: Array) -> Array:
    """The length of each column, without overflow or underflow."""
    if matrix.ndim == 2 and matrix.size <= _FEW_VALUES:
        lengths = np.empty(matrix.shape[1])
        _norms(frozen(matrix, np.float64), lengths)
        return lengths
    units = power_of_two_below(np.abs(matrix).max(axis=0, initial=0))
    return np.linalg.norm(matrix / units, axis=0) * units


@kernel
def _norms(matrix: Array, lengths: Array) -> None:
    for j in range(len(lengths)):
        peak = 0.0
        for i in range(len(matrix)):
            peak = max(peak, abs(matrix[i, j]))
        unit = math.ldexp(0.5, math.frexp(peak)[1])
        squares = 0.0
        for i in range(len(matrix)):
            scaled = matrix[i, j] / unit
            squares += scaled * scaled
        lengths[j] = math.sqrt(squares) * unit
