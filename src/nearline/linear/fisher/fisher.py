"""Fisher's discriminant from a summary: whiten the scatter within the classes, then look at their means.

Once the covariance within the classes is the identity, the best class for a row is the one with the nearest mean, after
allowing for the priors, and Fisher's directions are the principal axes of the class means.

Singular scatter is taken apart on purpose. A direction along which no row differs from any other carries
nothing, and gets the weight of minimum norm. One with no spread inside the classes, but a gap between them,
is *perfect*: its criterion is infinite, and it decides before any other.
"""

from typing import NamedTuple

import numpy as np

from nearline.linear.design.plane import Plane
from nearline.linear.design.powers import ROUNDING_FLOOR, PowerConversion
from nearline.linear.numerics import dense
from nearline.linear.numerics.extended import norms
from nearline.linear.summary.rank import independent_columns, minimum_norm_map
from nearline.linear.summary.summary import Summary
from nearline.runtime.arrays import Array

# A perfect direction is given this spread, as a share of that between the classes, so that scores stay finite.
_LEAST_SPREAD = 1e-6
# The log prior of a class that cannot occur.
_NEVER = -1e300
# A class mean nearer than this share of the furthest to the overall mean may be on either side of it by rounding.
_CLEAR_OF_MEAN = 1e-6


class ClassMeans(NamedTuple):
    """The class means, as gaps from their own weighted mean, which is origin + rest."""

    origin: Array  # (width,)
    rest: Array  # what the origin has lost to rounding
    gaps: Array  # (classes, width); 0 for a class without rows


class Whitening(NamedTuple):
    """Directions (width, count) along which the covariance within the classes is the identity."""

    perfect: Array
    regular: Array
    dependent: Array  # a mask of the columns that are constant, or depend on others, over all rows


class FisherSolution(NamedTuple):
    """The discriminants, and Fisher's directions."""

    plane: Plane  # one discriminant for two classes, else one for each
    scalings: Array  # (width, directions), best first
    centers: Array  # (classes, directions): the class means along them, measured from the plane's origin
    perfect_count: int  # how many of the directions are perfect


def class_means(summary: Summary, shares: Array) -> ClassMeans:
    """The means of a summary's classes, about their mean with these `shares`."""
    heaviest = summary.origin[np.argmax(summary.weights)]
    origin = heaviest + shares @ ((summary.origin - heaviest) + summary.offset)
    has_rows = summary.weights[:, None] > 0
    gaps = np.where(has_rows, (summary.origin - origin) + summary.offset, 0.0)
    rest = shares @ gaps
    return ClassMeans(origin, rest, np.where(has_rows, gaps - rest, 0.0))


def _between_factor(summary: Summary) -> Array:
    """A row for each class, whose products sum to the scatter between the classes."""
    gaps = class_means(summary, summary.weights / summary.weights.sum()).gaps
    return np.sqrt(summary.weights)[:, None] * gaps


def whiten(summary: Summary, conversion: PowerConversion | None = None) -> Whitening:
    """Whiten the scatter as it is. No result depends on the units, except which of equal fits is smallest."""
    total = summary.weights.sum()
    floor = ROUNDING_FLOOR if conversion else 0.0
    between = _between_factor(summary)
    overall = summary._replace(factor=dense.triangularise(np.vstack([summary.factor, between])).factor)
    columns = independent_columns(overall, floor)
    kept = columns.kept
    has_full_rank = len(kept) == summary.width
    if not has_full_rank:
        summary = summary._replace(
            origin=summary.origin[:, kept], offset=summary.offset[:, kept], factor=summary.factor[:, kept]
        )
    # A column that is independent over all rows, but dependent within the classes, gives a perfect direction.
    within = independent_columns(summary, floor)
    regular = np.zeros((len(kept), len(within.kept)))
    regular[within.kept] = within.coordinates(np.eye(len(within.kept))) * np.sqrt(total)
    perfect = np.zeros((len(kept), len(within.dropped)))
    if perfect.size:
        perfect[within.kept] = -within.combinations
        perfect[within.dropped] = np.eye(len(within.dropped))
        # Adding a perfect direction to another changes no spread within the classes, so they can be made
        # orthogonal between them too.
        between = between[:, kept] / np.sqrt(total)
        perfect /= columns.lengths[within.dropped]
        left, sizes, right = dense.svd(between @ perfect)
        real = np.flatnonzero(sizes > 0)[: np.count_nonzero(summary.weights) - 1]
        perfect = perfect @ right[real].T / sizes[real]
        regular -= perfect @ (left[:, real].T @ (between @ regular))
    from_user = conversion.from_user() if conversion and not has_full_rank else None
    to_all_columns = minimum_norm_map(columns, from_user=from_user)
    return Whitening(to_all_columns(perfect) / _LEAST_SPREAD, to_all_columns(regular), columns.involved)


def whiten_shrunk(summary: Summary, ridge: Array) -> Whitening:
    """Whiten the scatter factorᵀ·factor + diag(ridge²) within the span of the rows, with no width × width matrix."""
    total = summary.weights.sum()
    rows = np.vstack([summary.factor, _between_factor(summary)])
    spreads = norms(rows)
    varies = spreads > 0
    units = np.where(ridge > 0, ridge, _LEAST_SPREAD * spreads)[varies]  # in which the ridge is the identity
    rows = rows[:, varies] / units
    if len(units) <= len(rows):
        span = np.eye(len(units))
    else:
        span, _ = dense.qr(rows.T, mode="economic")
    stacked = np.vstack([rows[: len(summary.factor)] @ span, np.eye(span.shape[1])])
    triangle = dense.triangularise(stacked).factor
    regular = np.zeros((summary.width, len(triangle)))
    directions = dense.solve_triangular(triangle, span.T, transposed=True).T
    regular[varies] = directions * np.sqrt(total) / units[:, None]
    return Whitening(regular[:, :0], regular, np.zeros(summary.width, bool))


def separations(summary: Summary, whitening: Whitening) -> Array:
    """The eigenvalues of S_w⁻¹ S_b, largest first, with classes weighted by their rows. A perfect direction's is ∞."""
    between = _between_factor(summary) @ whitening.regular / np.sqrt(summary.weights.sum())
    regular = dense.svd(between, vectors=False) ** 2 if between.size else []
    return np.append(np.full(whitening.perfect.shape[1], np.inf), regular)[
        : np.count_nonzero(summary.weights) - 1
    ]


def log_priors(priors: Array) -> Array:
    """The logarithms of the priors, which are finite even for a prior of 0."""
    return np.log(priors, out=np.full(len(priors), _NEVER), where=priors > 0)


def solve(summary: Summary, whitening: Whitening, priors: Array) -> FisherSolution:
    """Find the log posteriors of Gaussian classes with one covariance, and Fisher's directions."""
    origin, rest, gaps = class_means(summary, priors)
    axes = np.hstack([whitening.perfect, whitening.regular])
    centers = gaps @ axes
    logs = log_priors(priors)
    if len(priors) == 2:
        apart = centers[1:] - centers[:1]
        weights = apart @ axes.T
        levels = logs[1] - logs[0] - apart @ centers.mean(axis=0)
    else:
        weights = centers @ axes.T
        levels = logs - (centers**2).sum(axis=1) / 2
    # Perfect directions tie at an infinite criterion. The shortest, whose gaps are widest, come first.
    perfect = whitening.perfect @ _principal_axes(whitening.perfect)[:, ::-1]
    regular = whitening.regular @ _principal_axes(np.sqrt(priors)[:, None] * gaps @ whitening.regular)
    scalings = np.hstack([perfect, regular])[:, : np.count_nonzero(summary.weights) - 1]
    scalings = scalings * _signs(gaps @ scalings) + 0.0  # adding 0 turns −0 into 0
    plane = Plane(origin, weights + 0.0, levels - weights @ rest)
    return FisherSolution(plane, scalings, (gaps + rest) @ scalings, perfect.shape[1])


def _principal_axes(matrix: Array) -> Array:
    """The right singular vectors, as columns, with the largest first."""
    if not matrix.size:
        return np.empty((matrix.shape[1], 0))
    _, _, right = dense.svd(matrix)
    return right.T


def _signs(centers: Array) -> Array:
    """The sign for each direction that puts the last class that stands clear of the mean on the positive side."""
    is_clear = np.abs(centers) >= _CLEAR_OF_MEAN * np.abs(centers).max(axis=0)
    last = len(centers) - 1 - np.argmax(is_clear[::-1], axis=0)
    return np.where(centers[last, np.arange(len(last))] < 0, -1.0, 1.0)
