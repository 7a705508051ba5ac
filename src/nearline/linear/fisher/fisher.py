"""Fisher's discriminant from a summary: whiten the scatter within the classes, then look at their means.

Singular scatter is taken apart on purpose. A direction along which no row differs from any other carries
nothing, and gets the weight of minimum norm. One with no spread inside the classes, but a gap between them,
is *perfect*: its criterion is infinite, and it decides before any other.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearline.linear.design.design import Design, batches_of_rows
from nearline.linear.design.powers import ROUNDING_FLOOR, Conversion
from nearline.linear.numerics import dense
from nearline.linear.numerics.extended import norms
from nearline.linear.regression.least_squares import Plane
from nearline.linear.summary.rank import independent_columns, smallest_coefficients
from nearline.linear.summary.summary import Summary, triangular
from nearline.runtime.arrays import Array, frozen
from nearline.runtime.kernels.compile import kernel

# A perfect direction is given this spread, as a share of that between the classes, so that scores stay finite.
_LEAST_SPREAD = 1e-6
# The log prior of a class that cannot occur.
_NEVER = -1e300


class Whitening(NamedTuple):
    """Directions (width, count) along which the covariance within the classes is the identity."""

    perfect: Array
    regular: Array
    dependent: Array  # a mask of the columns that are constant, or tied to others, over all rows


class Discriminants(NamedTuple):
    plane: Plane  # one discriminant for two classes, else one for each
    scalings: Array  # (width, directions), best first
    centers: Array  # (classes, directions): the class means along them, measured from the plane's origin
    perfect: int  # how many of them are


def class_gaps(summary: Summary, shares: Array) -> tuple[Array, Array, Array]:
    """The mean of the class means, as a rounded value and the rest, and each class's gap from it."""
    first = summary.origin[np.argmax(summary.weights)]
    rounded = first + shares @ ((summary.origin - first) + summary.offset)
    has_rows = summary.weights[:, None] > 0
    gaps = np.where(has_rows, (summary.origin - rounded) + summary.offset, 0.0)
    rest = shares @ gaps
    return rounded, rest, np.where(has_rows, gaps - rest, 0.0)


def whiten(summary: Summary, conversion: Conversion | None = None) -> Whitening:
    """For the scatter as it is. No result depends on the units, except which of equal fits is smallest."""
    total, floor = summary.weights.sum(), ROUNDING_FLOOR if conversion else 0.0
    between = np.sqrt(summary.weights)[:, None] * class_gaps(summary, summary.weights / total)[2]
    overall = summary._replace(factor=triangular(np.vstack([summary.factor, between]), 0)[0])
    columns = independent_columns(overall, floor)
    kept, is_full = columns.basis, len(columns.basis) == summary.width
    if not is_full:
        summary = summary._replace(
            origin=summary.origin[:, kept], offset=summary.offset[:, kept], factor=summary.factor[:, kept]
        )
    within = independent_columns(summary, floor)
    regular = np.zeros((len(kept), len(within.basis)))
    regular[within.basis] = within.coordinates(np.eye(len(within.basis))) * np.sqrt(total)
    perfect = np.zeros((len(kept), len(within.others)))
    if perfect.size:
        perfect[within.basis] = -within.ties
        perfect[within.others] = np.eye(len(within.others))
        # Adding a perfect direction to another changes no spread within the classes, so they can be made
        # orthogonal between them too.
        between = between[:, kept] / np.sqrt(total)
        perfect /= columns.lengths[within.others]
        left, sizes, right = dense.svd(between @ perfect)
        real = np.flatnonzero(sizes > 0)[: np.count_nonzero(summary.weights) - 1]
        perfect = perfect @ right[real].T / sizes[real]
        regular -= perfect @ (left[:, real].T @ (between @ regular))
    lift = smallest_coefficients(
        columns, None, conversion.from_user() if conversion and not is_full else None
    )
    return Whitening(lift(perfect) / _LEAST_SPREAD, lift(regular), columns.involved)


def whiten_shrunk(summary: Summary, ridge: Array) -> Whitening:
    """For the scatter factorᵀ·factor + diag(ridge²), within the span of the rows: no width × width matrix."""
    total = summary.weights.sum()
    between = np.sqrt(summary.weights)[:, None] * class_gaps(summary, summary.weights / total)[2]
    rows = np.vstack([summary.factor, between])
    spreads = norms(rows)
    live = spreads > 0
    units = np.where(ridge > 0, ridge, _LEAST_SPREAD * spreads)[live]
    rows = rows[:, live] / units
    span = np.eye(len(units)) if len(units) <= len(rows) else dense.qr(rows.T, mode="economic")[0]
    triangle = triangular(np.vstack([rows[: len(summary.factor)] @ span, np.eye(span.shape[1])]), 0)[0]
    regular = np.zeros((summary.width, len(triangle)))
    regular[live] = dense.solve_triangular(triangle, span.T, trans="T").T * np.sqrt(total) / units[:, None]
    return Whitening(regular[:, :0], regular, np.zeros(summary.width, bool))


def log_priors(priors: Array) -> Array:
    return np.log(priors, out=np.full(len(priors), _NEVER), where=priors > 0)


def discriminants(summary: Summary, whitening: Whitening, priors: Array) -> Discriminants:
    """The log posteriors of Gaussian classes with one covariance, and Fisher's directions."""
    origin, rest, gaps = class_gaps(summary, priors)
    axes = np.hstack([whitening.perfect, whitening.regular])
    centers, odds = gaps @ axes, log_priors(priors)
    if len(priors) == 2:
        apart = centers[1:] - centers[:1]
        weights, levels = apart @ axes.T, odds[1] - odds[0] - apart @ centers.mean(axis=0)
    else:
        weights, levels = centers @ axes.T, odds - (centers**2).sum(axis=1) / 2
    # Perfect directions tie at an infinite criterion. The shortest, whose gaps are widest, come first.
    perfect = whitening.perfect @ _principal_axes(whitening.perfect)[:, ::-1]
    regular = whitening.regular @ _principal_axes(np.sqrt(priors)[:, None] * gaps @ whitening.regular)
    scalings = np.hstack([perfect, regular])[:, : np.count_nonzero(summary.weights) - 1]
    scalings = scalings * _signs(gaps @ scalings) + 0.0
    plane = Plane(origin, weights + 0.0, levels - weights @ rest)
    return Discriminants(plane, scalings, (gaps + rest) @ scalings, perfect.shape[1])


def _principal_axes(matrix: Array) -> Array:
    if not matrix.size:
        return np.empty((matrix.shape[1], 0))
    return dense.svd(matrix)[2].T


def _signs(centers: Array) -> Array:
    """Along each direction, the last class that stands clear of the mean is on the positive side."""
    clear = np.abs(centers) >= 1e-6 * np.abs(centers).max(axis=0)
    last = len(centers) - 1 - np.argmax(clear[::-1], axis=0)
    return np.where(centers[last, np.arange(len(last))] < 0, -1.0, 1.0)


def scores_by_distance(design: Design, found: Discriminants, priors: Array) -> Iterator[Array]:
    """The log posteriors, less a constant in each row, for one batch of rows at a time: (rows, classes).

    They are measured from the nearest class's, since along a perfect direction, classes that share a mean cancel.
    """
    centers = frozen(found.centers.T, np.float64)
    odds = log_priors(priors)
    batches = batches_of_rows(design.count, len(priors))
    projections = design.projections(found.plane.origin, found.scalings.T, np.zeros(len(centers)), batches)
    for batch, places in zip(batches, projections, strict=True):
        scores = np.empty((len(places), centers.shape[1]))
        _score_from_nearest(frozen(places), centers, scores)
        scores += odds
        design.check_result(scores, batch)
        yield scores


@kernel
def _score_from_nearest(places: Array, centers: Array, scores: Array) -> None:
    """(‖x − nearest‖² − ‖x − center‖²) / 2 for each row x of `places` and each column of `centers`."""
    directions, classes = centers.shape
    for i in range(len(places)):
        row = scores[i]  # it holds the squared distances first
        for c in range(classes):
            row[c] = 0.0
        for j in range(directions):
            place = places[i, j]
            for c in range(classes):
                gap = place - centers[j, c]
                row[c] += gap * gap
        nearest = 0
        least = row[0]
        for c in range(classes):
            if row[c] < least:
                nearest = c
                least = row[c]
            row[c] = 0.0
        for j in range(directions):
            start = centers[j, nearest]
            offset = places[i, j] - start
            for c in range(classes):
                step = centers[j, c] - start
                row[c] += step * (offset - step / 2)


def least_error_cut(scores: Array, is_positive: Array, weights: Array | None) -> float:
    """The cut with the least weight of rows on its wrong side: halfway between two scores, and nearest to 0."""
    rows = np.arange(len(scores)) if weights is None else np.flatnonzero(weights)
    values, places = np.unique(scores[rows], return_inverse=True)
    gains = np.where(is_positive[rows], 1.0, -1.0) * (1 if weights is None else weights[rows])
    errors = np.concatenate([[0], np.bincount(places, gains).cumsum()])  # less those of the lowest cut
    beyond = 1 + np.abs(values).max()
    cuts = np.concatenate([[-beyond], values[:-1] / 2 + values[1:] / 2, [beyond]])
    best = cuts[errors <= errors.min() + 1e-14 * np.abs(gains).sum()]
    return float(best[np.argmin(np.abs(best))])
