"""Which columns are independent, and how to share a fit among those that are not.

Rank is decided on centred columns of unit length, so that units cannot matter. A column is dependent if
the others reproduce it to within the rounding of the factorisation and of the data itself: degrees Celsius
and kelvin are the same column, although adding 273.15 has rounded.
"""

from typing import Any, NamedTuple

import numpy as np

from nearline.linear.numerics import dense
from nearline.linear.numerics.extended import norms
from nearline.linear.summary.summary import Summary
from nearline.runtime.arrays import Array

ROUNDOFF = 2.0**-53
# A tie of this size in the user's units costs the minimum norm about three digits, and so does a pivot this small.
_LARGEST_TIE = 1e3
_LEAST_PIVOT = 1e-3
_MOST_EXCHANGES = 256  # each is a pass over all ties; together they cost about as much as the factorisation


class Independent(NamedTuple):
    """factor[:, basis] = rotation · triangle · diag(lengths), and factor[:, others] ≈ factor[:, basis] · ties."""

    basis: Array
    others: Array
    lengths: Array
    rotation: Array
    triangle: Array
    ties: Array
    involved: Array  # a mask of all columns that take part in a dependence

    def coordinates(self, projected: Array) -> Array:
        """The coefficients b on the basis columns, from their image under `triangle · diag(lengths)`."""
        return dense.solve_triangular(self.triangle, projected) / self.lengths[:, None]


def independent_columns(summary: Summary, floor: float = 0.0) -> Independent:
    """`floor` is an absolute rounding error that every value of a computed feature may carry."""
    width = summary.width
    factor = summary.factor[:, :width]
    lengths = norms(factor)
    # Rounding errors in the factor add up like a random walk over rows and columns.
    base = ROUNDOFF * (32 + 2 * np.sqrt(summary.rows) + 4 * np.sqrt(width))
    means = np.sqrt(summary.weights)[:, None] * (summary.origin + summary.offset)[:, :width]
    noise = base * lengths + 2 * ROUNDOFF * norms(means) + floor * np.sqrt(summary.weights.sum())
    live = np.flatnonzero(lengths > noise)
    if len(live) == width == len(factor) and _is_plainly_independent(
        triangle := factor / lengths, noise / lengths
    ):
        return Independent(
            live, live[:0], lengths, np.eye(width), triangle, np.empty((width, 0)), np.zeros(width, bool)
        )
    unit, relative = np.zeros_like(factor), np.zeros(width)
    unit[:, live], relative[live] = factor[:, live] / lengths[live], noise[live] / lengths[live]
    basis = live[_choose_basis(unit[:, live], relative[live], base)]
    others = np.delete(np.arange(width), basis)
    rotation, triangle, ties, significant = _factorise(unit, relative, basis, others)
    if exchanged := _prefer_long_columns(ties, lengths, basis, others):
        basis, others = exchanged
        rotation, triangle, ties, significant = _factorise(unit, relative, basis, others)
    involved = np.ones(width, bool)
    involved[basis] = significant.any(axis=1)
    ties = np.where(ties == 0, 0, ties * lengths[others] / lengths[basis, None])
    return Independent(basis, others, lengths[basis], rotation, triangle, ties, involved)


def _inverse(triangle: Array) -> Array:
    return dense.solve_triangular(triangle, np.eye(len(triangle)))


def _is_plainly_independent(unit: Array, noise: Array) -> bool:
    """Whether the square `unit` is a triangle already, of which `_choose_basis` would keep every column.

    In whatever order it takes them, what it compares with 1 is at most the Frobenius norm of diag(noise)·unit⁻¹.
    Asking for half of that leaves room for rounding.
    """
    if not (unit.diagonal().all() and (dense.upper(unit) == unit).all()):
        return False
    magnified = _inverse(unit) * noise[:, None]
    return bool(np.abs(magnified).max(initial=0) * len(unit) < 0.5)


def _choose_basis(unit: Array, noise: Array, base: float) -> Array:
    """Take columns by pivoted QR, and keep those whose new direction is longer than its own noise."""
    if unit.size == 0:
        return np.empty(0, np.intp)
    triangle, order = dense.qr(unit, mode="r", pivoting=True)
    count = int(np.count_nonzero(np.abs(triangle.diagonal()) > base))
    sound = norms(_inverse(triangle[:count, :count]) * noise[order[:count], None]) < 1
    return np.sort(order[:count][sound])


def _factorise(unit: Array, noise: Array, basis: Array, others: Array) -> tuple[Array, Array, Array, Array]:
    """The rotation and triangle of the basis columns, and then the `_ties` of the others."""
    rotation, triangle = dense.qr(unit[:, basis], mode="economic")
    return rotation, triangle, *_ties(triangle, rotation.T @ unit[:, others], noise[basis], noise[others])


def _prefer_long_columns(
    ties: Array, lengths: Array, basis: Array, others: Array
) -> tuple[Array, Array] | None:
    """The basis and the others after exchanges that leave no huge tie in the user's units, or None if none is needed.

    The minimum norm puts the fit on long columns. Moving it there from a far shorter one would cancel its digits.
    `ties` are between unit columns, and each exchange is a step of Gauss–Jordan elimination on them.
    """
    if not ties.any() or np.abs(ties).max() * lengths[others].max() / _LARGEST_TIE <= lengths[basis].min():
        return None
    ties = ties.copy()
    new_basis = basis.copy()
    new_others = others.copy()
    logs = np.log(lengths, out=np.zeros(len(lengths)), where=lengths > 0)
    for _ in range(min(_MOST_EXCHANGES, len(basis))):
        sizes = np.log(np.abs(ties), out=np.full(ties.shape, -np.inf), where=np.abs(ties) > _LEAST_PIVOT)
        sizes += logs[new_others] - logs[new_basis, None]
        i, j = np.unravel_index(np.argmax(sizes), sizes.shape)
        if sizes[i, j] <= np.log(_LARGEST_TIE):
            break
        column = ties[:, j].copy()
        ties[:, j] = np.arange(len(ties)) == i  # the column that leaves the basis takes this place
        row = ties[i] / column[i]
        ties -= np.outer(column, row)
        ties[i] = row
        new_basis[i], new_others[j] = new_others[j], new_basis[i]
    return None if np.array_equal(new_basis, basis) else (np.sort(new_basis), np.sort(new_others))


def _ties(triangle: Array, projected: Array, basis_noise: Array, other_noise: Array) -> tuple[Array, Array]:
    """Each dependent column in terms of the basis, and which of those terms are more than noise.

    The rest are set to 0 where the column is reproduced as well without them. In the user's units they could
    be huge, and would tie columns together that have nothing to do with each other.
    """
    ties = dense.solve_triangular(triangle, projected)
    if not ties.size:
        return ties, ties != 0
    noise = np.hypot(other_noise, norms(ties * basis_noise[:, None]))
    significant = np.abs(ties) > norms(_inverse(triangle).T)[:, None] * noise
    harmless = norms(triangle @ np.where(significant, 0, ties)) <= 4 * noise
    return np.where(significant | ~harmless, ties, 0), significant | ~harmless


class Lift(NamedTuple):
    """Of all coefficients w that fit as b does on the basis, the smallest are `matrix · b`, of size ‖penalty · b‖.

    None stands for the identity.
    """

    matrix: Array | None
    penalty: Array | None

    def __call__(self, b: Array) -> Array:
        return b if self.matrix is None else self.matrix @ b


def smallest_coefficients(columns: Independent, to_user: Any = None, from_user: Any = None) -> Lift:
    """Size is measured in the user's coefficients, which are `to_user · w` if the features are not the user's."""
    rank, width = len(columns.basis), len(columns.involved)
    if rank == width:
        return Lift(None, None if to_user is None else to_user.toarray())
    fit = np.zeros((width, rank))  # b = fitᵀ · w
    fit[columns.basis], fit[columns.others] = np.eye(rank), columns.ties.T
    user_fit = fit if from_user is None else from_user.T @ fit
    order = np.concatenate(
        [columns.basis, columns.others]
    )  # basis first: reflections then mix only tied columns
    rotation, triangle = dense.qr(user_fit[order], mode="economic")
    penalty = _inverse(triangle).T
    matrix = np.empty((width, rank))
    matrix[order] = rotation @ penalty
    if from_user is not None:
        matrix = from_user @ matrix
    # However the sharing has rounded, the fit stays that of b.
    matrix[columns.basis] = np.eye(rank) - columns.ties @ matrix[columns.others]
    return Lift(matrix, penalty)
