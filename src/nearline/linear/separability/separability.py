"""Whether a plane separates two classes.

A few rows settle it, so the linear program is solved on a working set, which grows by the rows that its plane
gets most wrong. Floating point goes first. Where its answer cannot be proved, exact arithmetic carries on from
the rows that it found.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from nearline.linear.numerics.extended import exact, norms
from nearline.linear.separability.hulls import (
    ExactSimplex,
    Gap,
    TooHard,
    estimated_gap,
    nearest_in_affine_hulls,
    units_of,
)
from nearline.linear.separability.witnesses import Points, enclosed_weights, least_score
from nearline.runtime.arrays import Array

MOST_PROGRAM_VALUES = 1 << 22
_EXACT_BUDGET = 2e10  # about half a minute
# Where the gap is a few ulps of an offset, one multiple of a normal may have an intercept that another lacks.
_MULTIPLES = (1.0, 1.5, 1.25, 1.75, 1.125, 1.375, 1.625, 1.875)


class Separator(NamedTuple):
    coef: Array
    intercept: float
    least_score: float  # a proved lower bound on y (coef·x + intercept)

    @property
    def margin(self) -> float:
        return float(self.least_score / norms(self.coef[:, None])[0])


def decide(points: Points, is_positive: Array) -> Separator | Array:
    """A proved plane, or proved weights that make the class means coincide. Raises `TooHard` otherwise."""
    if points.count <= points.width + 1 and (plane := _through_every_row(points, is_positive)):
        return plane
    sides = (np.flatnonzero(is_positive == side) for side in (False, True))
    working = np.concatenate([rows[:: -(-len(rows) // _batch(points))] for rows in sides])
    working, found = _grow(
        points, is_positive, working, lambda r: estimated_gap(points.centered(r), is_positive[r])
    )
    if isinstance(found, Separator):
        return found
    working, weights = working[found.weights > 0], np.zeros(points.count)
    if (proved := enclosed_weights(points.design.rows(working), is_positive[working])) is None:
        simplex = ExactSimplex(_EXACT_BUDGET)
        working, found = _grow(
            points, is_positive, working, lambda r: simplex.gap(points.design.rows(r), is_positive[r])
        )
        if isinstance(found, Separator):
            return found
        if found.normal is not None:
            raise TooHard(
                "if the classes are separable, the gap is too thin for a plane with float64 coefficients; "
                "subtract any offset from the columns"
            )
        proved = found.weights
    weights[working] = proved
    return weights


def _batch(points: Points) -> int:
    """The rows of each class that join the working set at a time."""
    return 16 + points.width


def _grow(
    points: Points, is_positive: Array, working: Array, solve: Callable[[Array], Gap]
) -> tuple[Array, Separator | Gap]:
    """Solve until the hulls meet, a plane is proved, or no other row is in the way."""
    while True:
        if len(working) * points.width > MOST_PROGRAM_VALUES:
            raise TooHard(
                f"its linear program has more than {MOST_PROGRAM_VALUES:,} values; use fewer columns"
            )
        gap = solve(working)
        if gap.normal is None:
            return working, gap
        normal = points.in_range(gap.normal)
        places = points.along(normal)
        if plane := _halfway(points, is_positive, normal, places):
            return working, plane
        joining = []
        for side, sign in ((False, -1), (True, 1)):
            depths = np.where(is_positive == side, sign * places, np.inf)
            edge, depths[working] = depths[working].min(), np.inf
            beyond = np.flatnonzero(depths <= edge)
            joining.append(beyond[np.argsort(depths[beyond], kind="stable")[: _batch(points)]])
        if not any(map(len, joining)):
            return working, gap
        working = np.concatenate([working, *joining])


def _halfway(points: Points, is_positive: Array, normal: Array, places: Array) -> Separator | None:
    """The plane with this normal midway between the classes, if it can be proved to separate them."""
    inner = np.array(
        [np.where(is_positive, -np.inf, places).argmax(), np.where(is_positive, places, np.inf).argmin()]
    )
    ends = exact(points.design.rows(inner))
    for multiple in _MULTIPLES:
        coef = normal * multiple + 0.0
        low, high = ends @ exact(coef)
        intercept = float(-(low + high) / 2)
        if low < -Fraction(intercept) < high and (least := least_score(points, is_positive, coef, intercept)):
            return Separator(coef, intercept, least)
    return None


def _through_every_row(points: Points, is_positive: Array) -> Separator | None:
    """With no more rows than a plane has parameters, it can usually give each exactly its label."""
    centered = points.centered(np.arange(points.count))
    units = units_of(centered)
    rows = np.column_stack([centered / units, np.ones(points.count)])
    normal = points.in_range(np.linalg.lstsq(rows, 2.0 * is_positive - 1)[0][:-1] / 2**20 / units)
    return _halfway(points, is_positive, normal, points.along(normal))


def widest(points: Points, is_positive: Array, known: Separator) -> tuple[Separator, float]:
    """The plane of greatest margin, and a ceiling on any margin: half a distance between the two hulls.

    Its normal is the shortest vector between the hulls, found by Wolfe's method (1976): take in the row that
    stands furthest into the gap, and let go of rows whose weights would turn negative.
    """
    active, weights = np.array([np.argmin(is_positive), np.argmax(is_positive)]), np.ones(2)
    signs, unit, seen = np.where(is_positive, 1.0, -1.0), units_of(points.reach[:, None])[0], set()
    apart = nearest_in_affine_hulls(points.centered(active) / unit, is_positive[active])[0]
    while True:
        normal = points.in_range(apart)
        places = points.along(normal)
        edges = np.array([places[active][is_positive[active] == side].mean() for side in (False, True)])
        intrusions = (edges[is_positive.astype(np.intp)] - places) * signs
        intrusions[active] = 0
        entering = np.argmax(intrusions)
        if intrusions[entering] <= 1e-12 * abs(edges[1] - edges[0]) or frozenset(active) in seen:
            break
        seen.add(frozenset(active))
        try:
            active, weights, apart = _take_in(
                points, is_positive, np.append(active, entering), np.append(weights, 0), unit
            )
        except np.linalg.LinAlgError:  # the row adds nothing but rounding
            break
    found = _halfway(points, is_positive, normal, places)
    return found if found and found.margin > known.margin else known, float(
        norms(apart[:, None])[0] * unit / 2
    )


def _take_in(
    points: Points, is_positive: Array, active: Array, weights: Array, unit: float
) -> tuple[Array, Array, Array]:
    while True:
        apart, wanted = nearest_in_affine_hulls(points.centered(active) / unit, is_positive[active])
        if not len(negative := np.flatnonzero(wanted < 0)):
            return active, wanted, apart
        steps = weights[negative] / (weights[negative] - wanted[negative])
        leaving = negative[np.argmin(steps)]
        weights = np.maximum(weights + steps.min() * (wanted - weights), 0)
        active, weights = np.delete(active, leaving), np.delete(weights, leaving)


def mistake_bound(points: Points, plane: Separator) -> float:
    """Novikoff's (R/γ)² for the rows (x, 1), rounded up."""
    design = points.design
    radius = np.hypot(1, max(norms(design.rows(span).T).max() for span in design.chunks(expanded=True)))
    length = norms(np.append(plane.coef, plane.intercept)[:, None])[0]
    with np.errstate(over="ignore"):
        return float((radius * (length / plane.least_score)) ** 2 * (1 + (points.width + 8) * 2.0**-50))
