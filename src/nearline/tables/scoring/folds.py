"""Dealing rows into folds, so that no row is predicted from a copy of itself or from its own group."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from nearline.runtime.arrays import Array
from nearline.tables.columns.features import Column, Text

FOLDS = 5
_STRATA = 10  # of a numeric target
_MANY_VALUES = 20
_BY_CHANCE = 0.1  # a row that would have this many matches among independent columns is no copy of them


def find_copies(columns: dict[str, Column], y: Array) -> Array:
    """A number for each row, shared by copies of one record but not by rows that are alike by chance."""
    count, patterns, rich = len(y), np.zeros(len(y), np.int64), 0
    fields = []
    for column in (*columns.values(), y):
        values = column.codes if isinstance(column, Text) else column
        _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        patterns = np.unique(patterns * len(counts) + codes, return_inverse=True)[1]
        if patterns.max() == count - 1:
            return np.arange(count)
        rich += not isinstance(column, Text) and len(counts) > _MANY_VALUES
        fields.append(counts[codes].astype(np.int32))
    if rich < 2 and patterns.max() < count / 4:
        return np.arange(count)
    sizes = np.bincount(patterns)[patterns]
    log_matches = np.log(count) + sum(np.log((sharing - sizes + 0.05) / count) for sharing in fields)
    is_copy = (log_matches < np.log(_BY_CHANCE)) & (sizes <= max(5, count / 20))
    return _numbered(np.where(is_copy, patterns, count + np.arange(count)))


def joined_groups(first: Array, second: Array) -> Array:
    """Rows are together if a chain of groups of either kind links them."""
    size = first.max() + second.max() + 2
    links = sparse.coo_array((np.ones(len(first), bool), (first, first.max() + 1 + second)), (size, size))
    return _numbered(csgraph.connected_components(links, directed=False)[1][first])


def _numbered(labels: Array) -> Array:
    """From 0, in order of appearance, so that how the groups are spelt cannot matter."""
    _, firsts, codes = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[codes]


def assign_folds(y: Array, are_classes: bool, groups: Array, seed: int, folds: int = FOLDS) -> Array:
    """Each row's fold. Groups are shuffled, and dealt out so that each fold gets its share of each class or range."""
    _, firsts, groups, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    order, folds = np.random.default_rng(seed).permutation(len(sizes)), min(folds, len(sizes))
    strata = y if are_classes else np.searchsorted(np.sort(y), y) * _STRATA // len(y)
    strata, dealt = strata[firsts], np.empty(len(sizes), np.intp)
    order = order[np.lexsort((strata[order], -sizes[order]))]
    # Groups of one size can simply take turns. The few that are much larger each go where there is most room.
    large, totals = order[sizes[order] > max(1, len(y) // 2000)], [0] * folds
    loads = [[0] * folds for _ in range(strata.max() + 1)]
    for group, load, size in zip(
        large.tolist(), (loads[s] for s in strata[large]), sizes[large].tolist(), strict=True
    ):
        dealt[group] = fold = min(range(folds), key=lambda f: (load[f], totals[f]))
        load[fold], totals[fold] = load[fold] + size, totals[fold] + size
    dealt[order[len(large) :]] = np.argsort(totals, kind="stable")[np.arange(len(order) - len(large)) % folds]
    return dealt[groups]
