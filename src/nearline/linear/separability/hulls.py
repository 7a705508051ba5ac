"""How far apart the convex hulls of two classes are, for a few rows at a time.

The linear program: choose weights λ ≥ 0 that sum to 1 in each class, so as to minimise the L1 distance between
the two weighted means, with each column in units of its range. A distance of 0 shows that no plane separates
the classes. Otherwise its dual solution is the normal of one that does.
"""

from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from nearline.linear.numerics.extended import exact, rounded
from nearline.runtime.arrays import Array
from nearline.runtime.parallel.threads import run_interruptibly

_TOLERANCE = 1e-9


class Gap(NamedTuple):
    weights: Array  # for each row
    normal: Array | None  # None where the hulls meet


class TooHard(Exception):
    """Neither verdict can be proved. The message says why."""


def units_of(centered: Array) -> Array:
    """A power of two for each column, near its largest magnitude."""
    return np.ldexp(1.0, np.frexp(np.abs(centered).max(axis=0))[1].clip(-1000, 1000))


def estimated_gap(centered: Array, is_positive: Array) -> Gap:
    """In floating point, by HiGHS. Nothing that it says is taken as proof."""
    (count, width), units = centered.shape, units_of(centered)
    signs = np.where(is_positive, 1.0, -1.0)
    slack = sparse.eye_array(width + 2, width)
    points = sparse.csc_array(np.vstack([(centered / units).T * signs, is_positive, ~is_positive]))
    solve = partial(
        optimize.linprog,
        np.repeat([0.0, 1.0], [count, 2 * width]),
        A_eq=sparse.hstack([points, slack, -slack]),
        b_eq=np.repeat([0.0, 1.0], [width, 2]),
        method="highs-ds",
        options={
            "presolve": False,
            "primal_feasibility_tolerance": _TOLERANCE,
            "dual_feasibility_tolerance": _TOLERANCE,
        },
    )
    result = run_interruptibly(solve)
    if not result.success:
        return Gap(np.ones(count), None)
    return Gap(result.x[:count], -result.eqlin.marginals[:width] / units if result.fun > _TOLERANCE else None)


class ExactSimplex:
    """The same program in integers, so that a distance of 0 is a proof.

    It keeps det·B⁻¹ for the basis B, whose entries stay integers from pivot to pivot (Edmonds, 1967).
    """

    def __init__(self, budget: float) -> None:
        self._budget = budget  # in products of two machine words, over all calls

    def gap(self, rows: Array, is_positive: Array) -> Gap:
        varying = np.flatnonzero((rows != rows[0]).any(axis=0))
        count, width = len(rows), len(varying)
        self._spend(1000 * count * width + 100 * width**3)
        points, denominators = _as_integers(rows[:, varying])
        lengths = [int(top).bit_length() for top in np.abs(points).max(axis=0)]
        slack = np.eye(width + 2, width, dtype=int)
        classes = np.array([is_positive, ~is_positive], int)
        columns = np.hstack([np.vstack([points.T * (2 * classes[0] - 1), classes]), slack, -slack])
        costs = np.array([0] * count + [1 << (max(lengths) - length) for length in lengths] * 2, object)
        self._start(columns, count, int(np.argmax(is_positive)), int(np.argmin(is_positive)))
        while True:
            distance, *prices = costs[self._basis] @ self._table[:, :-1]
            if distance == 0:
                break
            reduced = costs * self._det - np.array(prices, object) @ columns
            self._spend(columns.size * (50 + self._det.bit_length() // 10))
            if reduced.min() >= 0:
                break
            self._enter(columns, int(np.argmin(reduced)))
        weights, normal = np.zeros(columns.shape[1]), np.zeros(rows.shape[1])
        weights[self._basis] = rounded(self._table[:, 0] * Fraction(1, self._det))
        if distance == 0:
            return Gap(weights[:count], None)
        unit = Fraction(1, self._det << max(lengths))
        normal[varying] = rounded(-np.array(prices[:width], object) * denominators * unit).clip(-1e300, 1e300)
        return Gap(weights[:count], normal)

    def _start(self, columns: Array, count: int, positive: int, negative: int) -> None:
        """One row of each class, and slacks for their difference.

        The table is [solution | inverse | nudge]. The nudge is a random change to the solution, infinitely small,
        that breaks ties so that the method does not cycle.
        """
        width = len(columns) - 2
        self._table, self._det = np.zeros((width + 2, width + 4), int).astype(object), 1
        self._table[width:, 0], self._table[:, 1:-1] = 1, np.eye(width + 2, dtype=int)
        self._basis = np.array([*range(count, count + width), positive, negative])
        for place in (width, width + 1):
            self._pivot(self._table[:, 1:-1] @ columns[:, self._basis[place]], place)
        below = self._table[:, 0] < 0
        self._table[below] *= -1
        self._basis[below] += width
        self._table[:, -1] = np.random.default_rng(0).integers(1, 1 << 30, width + 2).tolist()

    def _enter(self, columns: Array, entering: int) -> None:
        column, table = self._table[:, 1:-1] @ columns[:, entering], self._table
        first, *others = np.flatnonzero(column > 0)
        for other in others:
            if list(table[other, [0, -1]] * column[first]) < list(table[first, [0, -1]] * column[other]):
                first = other
        self._pivot(column, int(first))
        self._basis[first] = entering

    def _pivot(self, column: Array, place: int) -> None:
        self._spend(self._table.size * (100 + 3 * (self._det.bit_length() // 30) ** 2))
        kept = self._table[place]
        self._table = (self._table * column[place] - np.outer(column, kept)) // self._det
        self._table[place], self._det = kept, column[place]

    def _spend(self, work: float) -> None:
        self._budget -= work
        if self._budget < 0:
            raise TooHard(
                "floating point cannot settle it, and exact arithmetic would take too long; use fewer columns"
            )


def _as_integers(rows: Array) -> tuple[Array, Array]:
    """(rows − rows[0]) · denominators, with a power of two for each column that makes it whole."""
    fractions = exact(rows)
    denominators = np.array([max(value.denominator for value in column) for column in fractions.T], object)
    return np.frompyfunc(int, 1, 1)((fractions - fractions[0]) * denominators), denominators


def nearest_in_affine_hulls(rows: Array, is_positive: Array) -> tuple[Array, Array]:
    """The shortest vector from the negative rows' affine hull to the positive rows', and the rows' weights in it."""
    anchors = np.array([np.argmin(is_positive), np.argmax(is_positive)])
    others, weights = np.setdiff1d(np.arange(len(rows)), anchors), np.zeros(len(rows))
    sides = is_positive[others].astype(np.intp)
    edges = (rows[others] - rows[anchors[sides]]).T * (2 * sides - 1)
    apart = rows[anchors[1]] - rows[anchors[0]]
    order = np.argsort(
        -np.abs(edges).max(axis=1, initial=0)
    )  # largest first keeps the digits of small columns
    rotation, triangle = np.linalg.qr(edges[order])
    weights[others] = -np.linalg.solve(triangle, rotation.T @ apart[order])
    weights[anchors] = 1 - np.bincount(sides, weights[others], 2)
    for _ in range(3):  # what is left may be far shorter than the rounding of the first pass
        apart[order] -= rotation @ (rotation.T @ apart[order])
    return apart, weights
