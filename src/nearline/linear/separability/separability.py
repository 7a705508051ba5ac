"""Whether a plane separates two classes.

A few rows settle it, so the linear program is solved on a working set, which grows by the rows that its plane
gets most wrong. Floating point goes first. Where its answer cannot be proved, exact arithmetic carries on from
the rows that it found.
"""

from collections.abc import Callable

import numpy as np

from nearline.linear.separability.centered_rows import CenteredRows, units_of
from nearline.linear.separability.hulls import ExactSimplex, HullGap, NoProof, estimated_gap
from nearline.linear.separability.witnesses import Separator, enclosed_weights, halfway_separator
from nearline.runtime.arrays import Array

MOST_PROGRAM_VALUES = 1 << 22
_EXACT_BUDGET = 2e10  # about half a minute
_SPARE_ROWS = 16  # join the working set from each class, beyond one for each column
_HEADROOM = 2**20  # a normal is divided by this before tiny units can make it overflow


def decide(rows: CenteredRows, is_positive: Array) -> Separator | Array:
    """A proved plane, or proved weights that make the class means coincide. It raises `NoProof` otherwise."""
    if rows.count <= rows.width + 1 and (separator := _through_every_row(rows, is_positive)):
        return separator

    def estimated(numbers: Array) -> HullGap:
        return estimated_gap(rows.centered(numbers), is_positive[numbers])

    sides = [np.flatnonzero(~is_positive), np.flatnonzero(is_positive)]
    working = np.concatenate([side[:: -(-len(side) // _joining_count(rows))] for side in sides])
    working, found = _grow(rows, is_positive, working, estimated)
    if isinstance(found, Separator):
        return found
    working = working[found.weights > 0]
    proved = enclosed_weights(rows.design.rows(working), is_positive[working])
    if proved is None:
        return _decide_exactly(rows, is_positive, working)
    return _for_all_rows(proved, working, rows.count)


def _decide_exactly(rows: CenteredRows, is_positive: Array, working: Array) -> Separator | Array:
    """Carry on from a working set in exact arithmetic."""
    simplex = ExactSimplex(_EXACT_BUDGET)

    def exact_gap(numbers: Array) -> HullGap:
        return simplex.gap(rows.design.rows(numbers), is_positive[numbers])

    working, found = _grow(rows, is_positive, working, exact_gap)
    if isinstance(found, Separator):
        return found
    if found.normal is not None:
        raise NoProof(
            "if the classes are separable, the gap is too thin for a plane with float64 coefficients; "
            "subtract any offset from the columns"
        )
    return _for_all_rows(found.weights, working, rows.count)


def _for_all_rows(weights: Array, working: Array, count: int) -> Array:
    """The weights of the working set, with 0 for every other row."""
    all_weights = np.zeros(count)
    all_weights[working] = weights
    return all_weights


def _joining_count(rows: CenteredRows) -> int:
    """How many rows of each class join the working set at a time."""
    return _SPARE_ROWS + rows.width


def _grow(
    rows: CenteredRows, is_positive: Array, working: Array, solve: Callable[[Array], HullGap]
) -> tuple[Array, Separator | HullGap]:
    """Grow the working set until its hulls meet, a plane is proved, or no other row is in the way."""
    while True:
        if len(working) * rows.width > MOST_PROGRAM_VALUES:
            raise NoProof(
                f"its linear program has more than {MOST_PROGRAM_VALUES:,} values; use fewer columns"
            )
        gap = solve(working)
        if gap.normal is None:
            return working, gap
        normal = rows.in_range(gap.normal)
        places = rows.along(normal)
        if separator := halfway_separator(rows, is_positive, normal, places):
            return working, separator
        joining = []
        for is_member, sign in ((~is_positive, -1), (is_positive, 1)):
            depths = np.where(is_member, sign * places, np.inf)  # into the class's own side
            edge = depths[working].min()
            depths[working] = np.inf
            beyond = np.flatnonzero(depths <= edge)
            joining.append(beyond[np.argsort(depths[beyond], kind="stable")[: _joining_count(rows)]])
        if not any(map(len, joining)):
            return working, gap
        working = np.concatenate([working, *joining])


def _through_every_row(rows: CenteredRows, is_positive: Array) -> Separator | None:
    """The plane whose score at each row is its label. One usually exists if it has as many parameters as rows."""
    centered = rows.centered(np.arange(rows.count))
    units = units_of(centered)
    matrix = np.column_stack([centered / units, np.ones(rows.count)])
    solution, *_ = np.linalg.lstsq(matrix, np.where(is_positive, 1.0, -1.0))
    normal = rows.in_range(solution[:-1] / _HEADROOM / units)
    return halfway_separator(rows, is_positive, normal, rows.along(normal))
