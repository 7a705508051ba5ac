"""Which columns are independent, and how to share a fit among those that are not.

Rank is decided on centred columns of unit length, so that units cannot matter. A column is dependent if
the others reproduce it to within the rounding of the factorisation and of the data itself: degrees Celsius
and kelvin are the same column, although adding 273.15 has rounded.

A pivoted QR factorisation chooses the columns to keep. Each dropped column is then written as a *combination* of the
kept ones. A model is solved on the kept columns alone, and `MinimumNormMap` spreads its coefficients over all.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearline.linear.numerics import dense
from nearline.linear.numerics.extended import ROUNDOFF, norms
from nearline.linear.summary.summary import Summary
from nearline.runtime.arrays import Array

# Rounding errors in the factor add up like a random walk over rows and columns. In roundoffs, they are taken to be
# a fixed part, plus these multiples of the roots of the two counts.
_FIXED_NOISE = 32
_ROW_NOISE = 2
_COLUMN_NOISE = 4
# Dropping terms from a combination is harmless if that moves it by no more than this many times its noise.
_HARMLESS_NOISES = 4
# A term of this size in the user's units costs the minimum norm about three digits, and so does a pivot this small.
_LARGEST_TERM = 1e3
_LEAST_PIVOT = 1e-3
_MOST_EXCHANGES = (
    256  # each is a pass over all combinations; together they cost about as much as the factorisation
)


class IndependentColumns(NamedTuple):
    """The columns of a summary's factor, divided into independent ones that are kept, and the rest.

    factor[:, kept] = rotation · triangle · diag(lengths), and factor[:, dropped] ≈ factor[:, kept] · combinations.
    """

    kept: Array
    dropped: Array
    lengths: Array
    rotation: Array
    triangle: Array
    combinations: Array  # (kept, dropped)
    involved: Array  # a mask of all columns that take part in a dependence

    def coordinates(self, projected: Array) -> Array:
        """The coefficients b on the kept columns, from their image under `triangle · diag(lengths)`."""
        return dense.solve_triangular(self.triangle, projected) / self.lengths[:, None]


class _UnitFactors(NamedTuple):
    """The factors of the kept columns and the combinations for the dropped ones, with all columns of length 1."""

    rotation: Array
    triangle: Array
    combinations: Array
    is_significant: Array  # which terms of the combinations are more than noise


def independent_columns(summary: Summary, floor: float = 0.0) -> IndependentColumns:
    """Find the independent features. `floor` is an absolute rounding error that each of their values may carry."""
    width = summary.width
    factor = summary.factor[:, :width]
    lengths = norms(factor)
    factor_noise = ROUNDOFF * (
        _FIXED_NOISE + _ROW_NOISE * np.sqrt(summary.rows) + _COLUMN_NOISE * np.sqrt(width)
    )
    means = np.sqrt(summary.weights)[:, None] * (summary.origin + summary.offset)[:, :width]
    noise = factor_noise * lengths + 2 * ROUNDOFF * norms(means) + floor * np.sqrt(summary.weights.sum())
    varying = np.flatnonzero(lengths > noise)
    if len(varying) == width == len(factor):
        triangle = factor / lengths
        if _is_plainly_independent(triangle, noise / lengths):
            return IndependentColumns(
                kept=varying,
                dropped=varying[:0],
                lengths=lengths,
                rotation=np.eye(width),
                triangle=triangle,
                combinations=np.empty((width, 0)),
                involved=np.zeros(width, bool),
            )
    unit = np.zeros_like(factor)
    unit[:, varying] = factor[:, varying] / lengths[varying]
    unit_noise = np.zeros(width)
    unit_noise[varying] = noise[varying] / lengths[varying]
    kept = varying[_columns_to_keep(unit[:, varying], unit_noise[varying], factor_noise)]
    dropped = np.delete(np.arange(width), kept)
    factors = _factorise(unit, unit_noise, kept, dropped)
    if exchanged := _prefer_long_columns(factors.combinations, lengths, kept, dropped):
        kept, dropped = exchanged
        factors = _factorise(unit, unit_noise, kept, dropped)
    involved = np.ones(width, bool)
    involved[kept] = factors.is_significant.any(axis=1)
    terms = factors.combinations
    combinations = np.where(terms == 0, 0, terms * lengths[dropped] / lengths[kept, None])
    return IndependentColumns(
        kept, dropped, lengths[kept], factors.rotation, factors.triangle, combinations, involved
    )


def _is_plainly_independent(unit: Array, noise: Array) -> bool:
    """Whether the square `unit` is a triangle already, of which `_columns_to_keep` would keep every column.

    In whatever order it takes them, what it compares with 1 is at most the Frobenius norm of diag(noise)·unit⁻¹.
    Asking for half of that leaves room for rounding.
    """
    if not (unit.diagonal().all() and (dense.upper(unit) == unit).all()):
        return False
    magnified = dense.inverse_triangle(unit) * noise[:, None]
    return bool(np.abs(magnified).max(initial=0) * len(unit) < 0.5)


def _columns_to_keep(unit: Array, noise: Array, least_pivot: float) -> Array:
    """Take columns by pivoted QR, and keep those whose new direction is longer than its own noise."""
    if unit.size == 0:
        return np.empty(0, np.intp)
    triangle, order = dense.qr(unit, mode="r", pivoting=True)
    count = int(np.count_nonzero(np.abs(triangle.diagonal()) > least_pivot))
    is_sound = norms(dense.inverse_triangle(triangle[:count, :count]) * noise[order[:count], None]) < 1
    return np.sort(order[:count][is_sound])


def _factorise(unit: Array, noise: Array, kept: Array, dropped: Array) -> _UnitFactors:
    """Factorise the kept columns, and write each dropped one as a combination of them.

    Terms that are only noise are set to 0 where the column is reproduced as well without them. In the user's units
    they could be huge, and would link columns that have nothing to do with each other.
    """
    rotation, triangle = dense.qr(unit[:, kept], mode="economic")
    terms = dense.solve_triangular(triangle, rotation.T @ unit[:, dropped])
    if not terms.size:
        return _UnitFactors(rotation, triangle, terms, terms != 0)
    total_noise = np.hypot(noise[dropped], norms(terms * noise[kept, None]))
    is_large = np.abs(terms) > norms(dense.inverse_triangle(triangle).T)[:, None] * total_noise
    is_harmless = norms(triangle @ np.where(is_large, 0, terms)) <= _HARMLESS_NOISES * total_noise
    is_significant = is_large | ~is_harmless
    return _UnitFactors(rotation, triangle, np.where(is_significant, terms, 0), is_significant)


def _prefer_long_columns(
    combinations: Array, lengths: Array, kept: Array, dropped: Array
) -> tuple[Array, Array] | None:
    """The kept and dropped columns after exchanges that leave no huge term in the user's units, or None if none is due.

    The minimum norm puts the fit on long columns. Moving it there from a far shorter one would cancel its digits.
    `combinations` are of unit columns, and each exchange is a step of Gauss–Jordan elimination on them.
    """
    if not combinations.any():
        return None
    if np.abs(combinations).max() * lengths[dropped].max() / _LARGEST_TERM <= lengths[kept].min():
        return None
    terms = combinations.copy()
    new_kept = kept.copy()
    new_dropped = dropped.copy()
    logs = np.log(lengths, out=np.zeros(len(lengths)), where=lengths > 0)
    for _ in range(min(_MOST_EXCHANGES, len(kept))):
        sizes = np.log(np.abs(terms), out=np.full(terms.shape, -np.inf), where=np.abs(terms) > _LEAST_PIVOT)
        sizes += logs[new_dropped] - logs[new_kept, None]
        i, j = np.unravel_index(np.argmax(sizes), sizes.shape)
        if sizes[i, j] <= np.log(_LARGEST_TERM):
            break
        column = terms[:, j].copy()
        terms[:, j] = np.arange(len(terms)) == i  # the column that is no longer kept takes this place
        row = terms[i] / column[i]
        terms -= np.outer(column, row)
        terms[i] = row
        new_kept[i], new_dropped[j] = new_dropped[j], new_kept[i]
    return None if np.array_equal(new_kept, kept) else (np.sort(new_kept), np.sort(new_dropped))


class MinimumNormMap(NamedTuple):
    """Takes coefficients b on the kept columns to the smallest ones on all columns that fit as b does.

    Those are `matrix · b`, and their size is ‖penalty · b‖. None stands for the identity.
    """

    matrix: Array | None
    penalty: Array | None

    def __call__(self, b: Array) -> Array:
        return b if self.matrix is None else self.matrix @ b


def minimum_norm_map(
    columns: IndependentColumns,
    *,
    to_user: sparse.csr_array | None = None,
    from_user: sparse.csr_array | None = None,
) -> MinimumNormMap:
    """The map to the coefficients w that are smallest as the user sees them, which is as `to_user · w` if given."""
    rank = len(columns.kept)
    width = len(columns.involved)
    if rank == width:
        return MinimumNormMap(None, None if to_user is None else to_user.toarray())
    fit = np.zeros((width, rank))  # b = fitᵀ · w
    fit[columns.kept] = np.eye(rank)
    fit[columns.dropped] = columns.combinations.T
    user_fit = fit if from_user is None else from_user.T @ fit
    # With the kept columns first, reflections mix only columns that depend on each other.
    order = np.concatenate([columns.kept, columns.dropped])
    rotation, triangle = dense.qr(user_fit[order], mode="economic")
    penalty = dense.inverse_triangle(triangle).T
    matrix = np.empty((width, rank))
    matrix[order] = rotation @ penalty
    if from_user is not None:
        matrix = from_user @ matrix
    # However the sharing has rounded, the fit stays that of b.
    matrix[columns.kept] = np.eye(rank) - columns.combinations @ matrix[columns.dropped]
    return MinimumNormMap(matrix, penalty)
