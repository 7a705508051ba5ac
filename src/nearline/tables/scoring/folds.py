"""Dealing rows into folds, so that no row is predicted from a copy of itself or from its own group.

Whole groups are dealt. They are shuffled, and then sorted by size and by stratum: the class, or the decile of a
numeric target, of a group's first row. Large groups each go to the fold that has least of their stratum. The
small ones then take turns, which gives each fold its share of each stratum.
"""

from typing import NamedTuple, Self

import numpy as np

from nearline.runtime.arrays import Array

FOLDS = 5
_STRATA = 10  # of a numeric target
# A group is large if it has more than one in so many of the rows. That also bounds the loop over such groups.
_MOST_LARGE_GROUPS = 2000
_UNUSED_BITS = np.uint64(8)  # of a key, at the low end; the jackknife's parts depend on them


class FoldAssigner(NamedTuple):
    """Gives the fold of any row from its key, a 64-bit word that the rows of one group share.

    The keys of the sample, which in memory are all the keys, are dealt by `assign_folds`. Any other key is a hash, and
    its fold is the remainder of its higher bits by the number of folds.
    """

    keys: Array  # of the sample, sorted and distinct
    folds: Array  # of each of those keys
    n_folds: int

    @classmethod
    def of_sample(cls, y: Array, keys: Array, *, are_classes: bool, seed: int) -> Self:
        distinct, firsts, groups = distinct_keys(keys)
        folds = assign_folds(y, groups, are_classes=are_classes, seed=seed)
        return cls(distinct, folds[firsts], int(folds.max()) + 1)

    def folds_of(self, keys: Array) -> Array:
        """The fold of each key."""
        if np.array_equal(keys, self.keys):
            return self.folds
        groups = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        by_hash = (keys >> _UNUSED_BITS).astype(np.intp) % self.n_folds
        return np.where(self.keys[groups] == keys, self.folds[groups], by_hash)


def distinct_keys(keys: Array) -> tuple[Array, Array, Array]:
    """The distinct keys in order, the first row of each, and each row's place among them."""
    if (keys[1:] > keys[:-1]).all():  # as they do where every row is a group by itself
        places = np.arange(len(keys))
        return keys, places, places
    return np.unique(keys, return_index=True, return_inverse=True)


def _deciles(y: Array) -> Array:
    """The tenth of the sorted values in which each one first occurs."""
    ends = np.sort(y)[-(-np.arange(1, _STRATA) * len(y) // _STRATA) - 1]
    return sum((y > end for end in ends), np.zeros(len(y), np.int8))


def assign_folds(y: Array, groups: Array, *, are_classes: bool, seed: int, n_folds: int = FOLDS) -> Array:
    """The fold of each row. There are fewer than `n_folds` if there are fewer groups."""
    _, firsts, groups = distinct_keys(groups)
    sizes = np.bincount(groups)
    n_folds = min(n_folds, len(sizes))
    strata = (y if are_classes else _deciles(y))[firsts].astype(np.int16)  # which NumPy sorts by radix
    order = np.random.default_rng(seed).permutation(len(sizes))
    order = order[np.argsort(strata[order], kind="stable")]
    if len(sizes) < len(y):
        order = order[np.argsort(-sizes[order], kind="stable")]
    large = order[: np.count_nonzero(sizes > max(1, len(y) // _MOST_LARGE_GROUPS))]
    small = order[len(large) :]

    dealt = np.empty(len(sizes), np.int32)
    totals = [0] * n_folds
    loads_by_stratum = [[0] * n_folds for _ in range(strata.max() + 1)]
    for group, stratum, size in zip(
        large.tolist(), strata[large].tolist(), sizes[large].tolist(), strict=True
    ):
        loads = loads_by_stratum[stratum]
        _, _, fold = min(zip(loads, totals, range(n_folds), strict=True))
        dealt[group] = fold
        loads[fold] += size
        totals[fold] += size
    emptiest_first = np.argsort(totals, kind="stable")
    dealt[small] = np.tile(emptiest_first, len(small) // n_folds + 1)[: len(small)]
    return dealt[groups]
