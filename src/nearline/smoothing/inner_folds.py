"""Holding out whole groups of training rows, and finding their neighbours among the other rows."""

from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.progress import tick
from nearline.search import Index, make_metric

_FOLDS = 5
# More folds are held out until they have the first number of rows, and no more than the second are asked about. That
# is some fifty rows for each of a few dozen weights, and it bounds the time of a search.
_ENOUGH_QUERIES = 2000
_MOST_QUERIES = 3000


class InnerFold(NamedTuple):
    """The positions of some held-out rows, and of all rows outside their fold."""

    queries: Array
    others: Array


def inner_folds(groups: Array) -> list[InnerFold]:
    """As many folds as give enough queries. There are none if all rows are in one group.

    `groups` has a number for each row. The groups are dealt in turn, largest first and otherwise at random.
    """
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return []
    random = np.random.default_rng(0)
    order = random.permutation(len(sizes))
    order = order[np.argsort(-sizes[order], kind="stable")]
    fold_of_row = (np.argsort(order) % _FOLDS)[groups]
    folds = []
    asked = 0
    for number in reversed(range(min(_FOLDS, len(sizes)))):  # the largest group is the last to be held out
        queries = random.permutation(np.flatnonzero(fold_of_row == number))[: _MOST_QUERIES - asked]
        folds.append(InnerFold(queries, np.flatnonzero(fold_of_row != number)))
        asked += len(queries)
        if asked >= _ENOUGH_QUERIES:
            break
    return folds


def euclidean_index(points: Array, threads: int) -> Index:
    """An index of points whose coordinates are already scaled."""
    return Index(points, make_metric("euclidean", points.shape[1]), threads=threads)


def nearest_others(points: Array, scales: Array, folds: list[InnerFold], k: int, threads: int) -> Array:
    """The k nearest points outside its fold for each query of each fold, or as many as every fold has."""
    k = min(k, *(len(fold.others) for fold in folds))
    scales = scales.astype(np.float32)
    found = []
    for fold in folds:
        tick()
        index = euclidean_index(points[fold.others] * scales, threads)
        _, places = index.nearest(points[fold.queries] * scales, k, threads=threads)
        found.append(fold.others[places])
    return np.concatenate(found)
