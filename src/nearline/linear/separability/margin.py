"""The plane of greatest margin between separable classes, and the perceptron's mistake bound.

That plane's normal is the shortest vector between the two convex hulls, found by Wolfe's method (1976). It keeps a few
*active* rows with positive weights, and the shortest vector between their hulls. It takes in the row that stands
furthest into the gap, lets go of rows whose weights would turn negative, and ends when no row is in the gap.
"""

from typing import NamedTuple

import numpy as np

from nearline.linear.numerics.extended import ROUNDOFF, norm, norms
from nearline.linear.separability.centered_rows import CenteredRows, units_of
from nearline.linear.separability.witnesses import Separator, halfway_separator
from nearline.runtime.arrays import Array

_NEGLIGIBLE_INTRUSION = 1e-12  # as a share of the gap
_PROJECTIONS = 3  # what is left of a vector may be far shorter than the rounding of the first
# The mistake bound is raised by this much for each column and for each of a few more operations, to cover rounding.
_BOUND_ROUNDING = 8 * ROUNDOFF
_BOUND_OPERATIONS = 8


class _ActiveSet(NamedTuple):
    """Some rows of both classes, and the shortest vector between their hulls."""

    numbers: Array
    weights: Array  # they sum to 1 in each class
    apart: Array  # from the negative rows' weighted mean to the positive rows'


def widest(rows: CenteredRows, is_positive: Array, known: Separator) -> tuple[Separator, float]:
    """The plane of greatest margin, and a ceiling on any margin: half a distance between the two hulls."""
    signs = np.where(is_positive, 1.0, -1.0)
    (unit,) = units_of(rows.reach[:, None])
    pair = np.array([np.argmin(is_positive), np.argmax(is_positive)])
    apart, _ = _nearest_in_affine_hulls(rows.centered(pair) / unit, is_positive[pair])
    active = _ActiveSet(pair, np.ones(2), apart)
    seen = set()
    while True:
        normal = rows.in_range(active.apart)
        places = rows.along(normal)
        active_places = places[active.numbers]
        negative_edge = active_places[~is_positive[active.numbers]].mean()
        positive_edge = active_places[is_positive[active.numbers]].mean()
        intrusions = (np.where(is_positive, positive_edge, negative_edge) - places) * signs
        intrusions[active.numbers] = 0
        entering = int(np.argmax(intrusions))
        is_clear = intrusions[entering] <= _NEGLIGIBLE_INTRUSION * abs(positive_edge - negative_edge)
        if is_clear or frozenset(active.numbers) in seen:  # rounding can make the method cycle
            break
        seen.add(frozenset(active.numbers))
        try:
            active = _take_in(rows, is_positive, active, entering, unit)
        except np.linalg.LinAlgError:  # the row adds nothing but rounding
            break
    found = halfway_separator(rows, is_positive, normal, places)
    best = found if found and found.margin > known.margin else known
    return best, float(norm(active.apart) * unit / 2)


def _take_in(
    rows: CenteredRows, is_positive: Array, active: _ActiveSet, entering: int, unit: float
) -> _ActiveSet:
    """The active set with one more row, and without those whose weights reach 0 on the way to the best ones."""
    numbers = np.append(active.numbers, entering)
    weights = np.append(active.weights, 0)
    while True:
        apart, wanted = _nearest_in_affine_hulls(rows.centered(numbers) / unit, is_positive[numbers])
        negative = np.flatnonzero(wanted < 0)
        if not len(negative):
            return _ActiveSet(numbers, wanted, apart)
        steps = weights[negative] / (weights[negative] - wanted[negative])
        leaving = negative[np.argmin(steps)]
        weights = np.delete(np.maximum(weights + steps.min() * (wanted - weights), 0), leaving)
        numbers = np.delete(numbers, leaving)


def _nearest_in_affine_hulls(rows: Array, is_positive: Array) -> tuple[Array, Array]:
    """The shortest vector from the negative rows' affine hull to the positive rows', and the rows' weights in it."""
    anchors = np.array([np.argmin(is_positive), np.argmax(is_positive)])
    others = np.setdiff1d(np.arange(len(rows)), anchors)
    sides = is_positive[others].astype(np.intp)
    edges = (rows[others] - rows[anchors[sides]]).T * (2 * sides - 1)
    apart = rows[anchors[1]] - rows[anchors[0]]
    # Taking the largest columns first keeps the digits of small ones.
    order = np.argsort(-np.abs(edges).max(axis=1, initial=0))
    rotation, triangle = np.linalg.qr(edges[order])
    weights = np.zeros(len(rows))
    weights[others] = -np.linalg.solve(triangle, rotation.T @ apart[order])
    weights[anchors] = 1 - np.bincount(sides, weights[others], 2)
    for _ in range(_PROJECTIONS):
        apart[order] -= rotation @ (rotation.T @ apart[order])
    return apart, weights


def mistake_bound(rows: CenteredRows, separator: Separator) -> float:
    """Novikoff's bound (R/γ)² on a perceptron's updates, for the rows (x, 1), rounded up."""
    design = rows.design
    radius = np.hypot(1, max(norms(design.rows(span).T).max() for span in design.chunks(expanded=True)))
    length = norm(np.append(separator.coef, separator.intercept))
    allowance = 1 + (rows.width + _BOUND_OPERATIONS) * _BOUND_ROUNDING
    with np.errstate(over="ignore"):
        return float((radius * (length / separator.least_score)) ** 2 * allowance)
