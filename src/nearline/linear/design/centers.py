"""Where Gaussian basis functions go, on a grid or by k-means, and how wide they are."""

import itertools

import numpy as np
from scipy import sparse

from nearline.runtime.arrays import Array
from nearline.runtime.errors import ArgumentError
from nearline.search import Index, make_metric

# Centres need only be well spread, so Lloyd's algorithm stops after this many steps, or once the centres' squared
# moves add up to this share of a column's variance, as in scikit-learn.
_MOST_STEPS = 40
_SETTLED = 1e-4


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
    euclidean = make_metric("euclidean", points.shape[1])
    for _ in range(_MOST_STEPS):
        _, nearest = Index(centers, euclidean, "scan").nearest(points, 1)
        members = sparse.csc_array(
            (weights, nearest[:, 0], np.arange(len(points) + 1)), (len(centers), len(points))
        )
        totals = members.sum(axis=1)[:, None]
        means = np.divide(members @ points, totals, out=centers.copy(), where=totals > 0)
        moves = np.sum((means - centers) ** 2)
        centers = means
        if moves <= settled:
            break
    return centers


def default_width(centers: Array, low: Array, high: Array) -> float:
    """The mean distance from a centre to the next, so that neighbours overlap. Failing that, the box's radius."""
    distinct = np.unique(centers, axis=0)
    if len(distinct) == 1:
        return float(np.hypot.reduce(high / 2 - low / 2)) or 1.0
    distances, _ = Index(distinct, make_metric("euclidean", distinct.shape[1])).nearest(distinct, 2)
    return float(distances[:, 1].mean())
