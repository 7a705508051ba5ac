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
from nearline.linear.separability.centered_rows import units_of
from nearline.runtime.arrays import Array
from nearline.runtime.parallel.threads import run_interruptibly

_TOLERANCE = 1e-9  # of HiGHS, and the distance below which the hulls seem to meet
_LARGEST_ENTRY = 1e300  # of a normal, which must stay finite

# The columns of the exact method's table.
_SOLUTION = 0
_INVERSE = slice(1, -1)
_NUDGE = -1
_LARGEST_NUDGE = 1 << 30  # so large that two ratios hardly ever tie

# Rough costs of Python's integers, in products of two machine words.
_CONVERSION_COST = 1000  # of a cell, from a float
_ENTRY_COST = 100  # of an entry of the table in a pivot, however short it is
_PRODUCTS_PER_ENTRY = 3  # two multiplications and a division
_WORD_BITS = 30
_PRICING_COST = 50  # of an entry of the program, however short the prices are
_PRICING_BITS = 10  # of a price, that cost one more


class HullGap(NamedTuple):
    """The solution of the linear program."""

    weights: Array  # for each row
    normal: Array | None  # None where the hulls meet


class NoProof(Exception):
    """Neither verdict can be proved. The message says why."""


def estimated_gap(centered: Array, is_positive: Array) -> HullGap:
    """Solve the program in floating point, by HiGHS. Nothing that it says is taken as proof."""
    count, width = centered.shape
    units = units_of(centered)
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
        return HullGap(np.ones(count), None)
    normal = -result.eqlin.marginals[:width] / units if result.fun > _TOLERANCE else None
    return HullGap(result.x[:count], normal)


class ExactSimplex:
    """The simplex method for the same program, in integers, so that a distance of 0 is a proof.

    Its table is det·[solution | B⁻¹ | nudge] for the basis B, whose entries stay integers from pivot to pivot
    (Edmonds, 1967). The nudge is a random change to the solution, infinitely small, that breaks ties so that the method
    does not cycle.
    """

    def __init__(self, budget: float) -> None:
        self._budget = budget  # in products of two machine words, over all calls

    def gap(self, rows: Array, is_positive: Array) -> HullGap:
        """Solve the program for these rows. It raises `NoProof` once the budget is spent."""
        varying = np.flatnonzero((rows != rows[0]).any(axis=0))
        count = len(rows)
        width = len(varying)
        self._spend(_CONVERSION_COST * count * width + _ENTRY_COST * width**3)
        points, denominators = _as_integers(rows[:, varying])
        lengths = [int(top).bit_length() for top in np.abs(points).max(axis=0)]
        slack = np.eye(width + 2, width, dtype=int)
        classes = np.array([is_positive, ~is_positive], int)
        columns = np.hstack([np.vstack([points.T * (2 * classes[0] - 1), classes]), slack, -slack])
        slack_costs = [
            1 << (max(lengths) - length) for length in lengths
        ]  # each column in units of its range
        costs = np.array([0] * count + slack_costs + slack_costs, object)
        self._start(
            columns, count, positive=int(np.argmax(is_positive)), negative=int(np.argmin(is_positive))
        )
        while True:
            distance, *prices = costs[self._basis] @ self._table[:, :_NUDGE]
            if distance == 0:
                break
            reduced = costs * self._det - np.array(prices, object) @ columns
            self._spend(columns.size * (_PRICING_COST + self._det.bit_length() // _PRICING_BITS))
            if reduced.min() >= 0:
                break
            self._enter(columns, int(np.argmin(reduced)))
        weights = np.zeros(columns.shape[1])
        weights[self._basis] = rounded(self._table[:, _SOLUTION] * Fraction(1, self._det))
        if distance == 0:
            return HullGap(weights[:count], None)
        unit = Fraction(1, self._det << max(lengths))
        normal = np.zeros(rows.shape[1])
        normal[varying] = rounded(-np.array(prices[:width], object) * denominators * unit)
        return HullGap(weights[:count], normal.clip(-_LARGEST_ENTRY, _LARGEST_ENTRY))

    def _start(self, columns: Array, count: int, positive: int, negative: int) -> None:
        """Begin with a basis of one row of each class, and slacks for their difference."""
        width = len(columns) - 2
        self._det = 1
        self._table = np.zeros((width + 2, width + 4), int).astype(object)
        self._table[width:, _SOLUTION] = 1
        self._table[:, _INVERSE] = np.eye(width + 2, dtype=int)
        self._basis = np.array([*range(count, count + width), positive, negative])
        for place in (width, width + 1):
            self._pivot(self._table[:, _INVERSE] @ columns[:, self._basis[place]], place)
        is_negative = self._table[:, _SOLUTION] < 0  # these take the slack of the other sign
        self._table[is_negative] *= -1
        self._basis[is_negative] += width
        self._table[:, _NUDGE] = np.random.default_rng(0).integers(1, _LARGEST_NUDGE, width + 2).tolist()

    def _enter(self, columns: Array, entering: int) -> None:
        """Bring a column into the basis, in place of the one whose (solution, nudge) first reaches 0."""
        column = self._table[:, _INVERSE] @ columns[:, entering]
        values = self._table[:, [_SOLUTION, _NUDGE]]
        leaving, *others = np.flatnonzero(column > 0)
        for other in others:
            if list(values[other] * column[leaving]) < list(values[leaving] * column[other]):
                leaving = other
        self._pivot(column, int(leaving))
        self._basis[leaving] = entering

    def _pivot(self, column: Array, place: int) -> None:
        words = self._det.bit_length() // _WORD_BITS
        self._spend(self._table.size * (_ENTRY_COST + _PRODUCTS_PER_ENTRY * words**2))
        kept = self._table[place]
        self._table = (self._table * column[place] - np.outer(column, kept)) // self._det
        self._table[place] = kept
        self._det = column[place]

    def _spend(self, work: float) -> None:
        self._budget -= work
        if self._budget < 0:
            raise NoProof(
                "floating point cannot settle it, and exact arithmetic would take too long; use fewer columns"
            )


def _as_integers(rows: Array) -> tuple[Array, Array]:
    """(rows − rows[0]) · denominators, and those denominators: for each column, a power of two that makes it whole."""
    fractions = exact(rows)
    denominators = np.array([max(value.denominator for value in column) for column in fractions.T], object)
    return np.frompyfunc(int, 1, 1)((fractions - fractions[0]) * denominators), denominators
