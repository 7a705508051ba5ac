"""Placing Gaussian basis functions."""

import itertools

import numpy as np

from nearline.runtime.arrays import Array
from nearline.search.index import Index
from nearline.search.metrics import Euclidean


def grid(low: Array, high: Array, count: int) -> Array:
    """The finest even grid over a box that has at most `count` points."""
    varying = int((high > low).sum())
    side = next(n for n in itertools.count(1) if (n + 1) ** max(varying, 1) > count)
    if side == 1 and count > 1:
        raise ValueError(
            f'a grid in {varying} variables needs at least {2**varying:,} centres; use centers="kmeans"'
        )
    axes = [
        np.linspace(a, b, side) if b > a and side > 1 else [a / 2 + b / 2]
        for a, b in zip(low, high, strict=True)
    ]
    return np.array(list(itertools.product(*axes)))


def default_width(centers: Array, low: Array, high: Array) -> float:
    """The mean distance from a centre to the next, so that neighbours overlap. Failing that, the box's radius."""
    distinct = np.unique(centers, axis=0)
    if len(distinct) == 1:
        return float(np.hypot.reduce(high / 2 - low / 2)) or 1.0
    return float(Index(distinct, Euclidean()).nearest(distinct, 2, Euclidean(), 1)[0][:, 1].mean())
