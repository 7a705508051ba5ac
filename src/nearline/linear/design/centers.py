"""Where Gaussian basis functions go, on a grid or by k-means, and how wide they are."""

import itertools
import math

import numpy as np

from nearline.runtime.arrays import Array, frozen, rounded_up
from nearline.runtime.errors import ArgumentError
from nearline.runtime.kernels.compile import kernel
from nearline.runtime.parallel.threads import spans
from nearline.runtime.simd import bits, fill, first_bit, load, lowest
from nearline.search import Index, make_metric

# Centres need only be well spread, so Lloyd's algorithm stops after this many steps, or once the centres' squared
# moves add up to this share of a column's variance, as in scikit-learn.
_MOST_STEPS = 40
_SETTLED = 1e-4
_LANES = 16
_VALUES_PER_CALL = 1 << 27  # some tens of milliseconds, after which Ctrl-C is heard


def grid(low: Array, high: Array, count: int) -> Array:
    """The finest even grid over a box that has at most `count` points."""
    varying = int((high > low).sum())
    side = next(n for n in itertools.count(1) if (n + 1) ** max(varying, 1) > count)
    if side == 1 and count > 1:
        raise ArgumentError(
            f'a grid in {varying} variables needs at least {2**varying:,} centres; use centers="kmeans"'
        )
    axes = [
        np.linspace(a, b, side) if b > a and side > 1 else [a / 2 + b / 2]
        for a, b in zip(low, high, strict=True)
    ]
    return np.array(list(itertools.product(*axes)))


def lloyd(points: Array, weights: Array, centers: Array) -> Array:
    """The centres of k-means, from these first ones: each moves to the weighted mean of its points, again and again.

    scikit-learn's would set the thread limits of the whole process, and its sums depend on the number of threads.
    """
    settled = _SETTLED * points.var(axis=0).mean()
    for _ in range(_MOST_STEPS):
        sums, totals = _sums_by_nearest(points, weights, centers)
        means = np.divide(sums, totals[:, None], out=centers.copy(), where=totals[:, None] > 0)
        moves = np.sum((means - centers) ** 2)
        centers = means
        if moves <= settled:
            break
    return centers


def _sums_by_nearest(points: Array, weights: Array, centers: Array) -> tuple[Array, Array]:
    """For each centre, the weighted sum and the total weight of the points nearest to it.

    An index would cost several times as much on so few rows.
    """
    by_column = np.full((centers.shape[1], rounded_up(len(centers), _LANES)), math.inf)
    by_column[:, : len(centers)] = centers.T
    sums = np.zeros(centers.shape)
    totals = np.zeros(len(centers))
    for span in spans(len(points), _VALUES_PER_CALL // by_column.size):
        _add_to_nearest(
            frozen(points[span]), frozen(weights[span], np.float64), frozen(by_column), sums, totals
        )
    return sums, totals


@kernel
def _add_to_nearest(points: Array, weights: Array, by_column: Array, sums: Array, totals: Array) -> None:
    """`by_column` has the centres side by side, padded with infinity, which is never the nearest."""
    columns, room = by_column.shape
    for i in range(len(points)):
        least = math.inf
        nearest = 0
        for first in range(0, room, _LANES):
            squares = fill(0.0, _LANES, 1)
            for j in range(columns):
                gaps = load(by_column, j * room + first, _LANES) - points[i, j]
                squares = squares + gaps * gaps
            if bits(squares < least):
                least = lowest(squares)
                nearest = first + first_bit(bits(squares == least))
        totals[nearest] += weights[i]
        for j in range(columns):
            sums[nearest, j] += weights[i] * points[i, j]


def default_width(centers: Array, low: Array, high: Array) -> float:
    """The mean distance from a centre to the next, so that neighbours overlap. Failing that, the box's radius."""
    distinct = np.unique(centers, axis=0)
    if len(distinct) == 1:
        return float(np.hypot.reduce(high / 2 - low / 2)) or 1.0
    distances, _ = Index(distinct, make_metric("euclidean", distinct.shape[1])).nearest(distinct, 2)
    return float(distances[:, 1].mean())
