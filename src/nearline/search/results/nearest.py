"""The k best rows seen so far, ordered by (distance, row number), so that no order of visits can matter."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.kernels.compile import inline, kernel, methods, outline
from nearline.runtime.simd import REGISTER_BITS, fill, load, shift_in, store, where
from nearline.search.results.ordering import STACK_SIZE, select, sort

_LANES = 8 if REGISTER_BITS == 512 else 4
# Up to here a sorted list, shifted by vectors with no branch, is quicker than a pool and its final sort.
_LONGEST_SORTED = 12 * _LANES
# Stands for no row. It sorts after every row, so that even one at an infinite distance takes its place.
NO_ROW = 2**31 - 1


@methods
class Nearest(NamedTuple):
    """A sorted list where k is small. Else a pool in no order, which is cut down to the k best when it is full.

    The last place of a pool holds its limit and its count.
    """

    distances: Array
    rows: Array
    k: int

    def clear(self, within: float) -> None:
        """Empty the list. It will accept rows at a distance of up to `within`."""
        if self.k > _LONGEST_SORTED:
            self.distances[-1], self.rows[-1] = within, 0
            return
        for i in range(len(self.rows)):
            self.distances[i], self.rows[i] = within, NO_ROW

    def worst(self) -> float:
        """A distance beyond which no row can enter."""
        return self.distances[self.k - 1 if self.k <= _LONGEST_SORTED else len(self.rows) - 1]

    def tighten(self) -> None:
        """Make `worst` the k-th best distance, if there are k rows."""
        if self.k > _LONGEST_SORTED and self.rows[-1] >= self.k:
            _cut_pool(self)

    def only_counts(self) -> bool:
        return False

    def takes_whole(self, farthest: float, size: int) -> bool:
        return False

    def offer(self, distance: float, row: int) -> None:
        if self.k <= _LONGEST_SORTED:
            _insert_sorted(self, distance, np.int64(row))
            return
        last = np.uint64(len(self.rows) - 1)
        count = np.uint64(self.rows[last])
        self.distances[count], self.rows[count] = distance, row
        self.rows[last] += distance <= self.distances[last]
        if self.rows[last] == len(self.rows) - 1:
            _cut_pool(self)

    def write(self, distances: Array, rows: Array) -> None:
        """Write the answer, nearest first. A place that no row has taken is (inf, NO_ROW)."""
        if self.k > _LONGEST_SORTED:
            _sort_pool(self)
        for i in range(self.k):
            distances[i] = math.inf if self.rows[i] == NO_ROW else self.distances[i]
            rows[i] = self.rows[i]

    def of(self, query: int) -> "Nearest":
        """The list of one query, where this holds a row for each."""
        return Nearest(self.distances[query], self.rows[query], self.k)


def empty_lists(queries: int, k: int, within: float) -> Nearest:
    """A list for each query. Their padding to whole vectors holds runners-up, which are never read."""
    if k > _LONGEST_SORTED:
        shape = (queries, k + k // 3 + STACK_SIZE + 1)
        lists = Nearest(np.empty(shape), np.empty(shape, np.int64), k)
        lists.distances[:, -1], lists.rows[:, -1] = within, 0
        return lists
    shape = (queries, -(-k // _LANES) * _LANES)
    return Nearest(np.full(shape, within), np.full(shape, NO_ROW, np.int64), k)


def limits_of(lists: Nearest) -> Array:
    """The `worst` of each query."""
    return lists.distances[:, lists.k - 1 if lists.k <= _LONGEST_SORTED else -1]


@inline
def _insert_sorted(nearest: Nearest, distance: float, row: Any) -> None:
    """Each place that the new row precedes takes the later of the new row and the place before."""
    carried_distances, carried_rows = fill(distance, _LANES, 1), fill(row, _LANES, 1)
    for start in range(0, nearest.k, _LANES):
        distances, rows = load(nearest.distances, start, _LANES), load(nearest.rows, start, _LANES)
        moves = (distance < distances) | ((distance == distances) & (row < rows))
        later_distances, later_rows = where(moves, distances, distance), where(moves, rows, row)
        store(nearest.distances, start, where(moves, shift_in(carried_distances, later_distances), distances))
        store(nearest.rows, start, where(moves, shift_in(carried_rows, later_rows), rows))
        carried_distances, carried_rows = later_distances, later_rows


@outline
def _cut_pool(pool: Nearest) -> None:
    select(pool.distances, pool.rows, pool.rows[-1], pool.k)
    pool.distances[-1], pool.rows[-1] = pool.distances[pool.k - 1], pool.k


@outline
def _sort_pool(pool: Nearest) -> None:
    if pool.rows[-1] > pool.k:
        _cut_pool(pool)
    sort(pool.distances, pool.rows, pool.rows[-1], pool.rows[pool.k :])
    for i in range(pool.rows[-1], pool.k):
        pool.rows[i] = NO_ROW


@kernel
def write_lists(lists: Nearest, distances: Array, rows: Array) -> None:
    """Write the answer of every query."""
    for query in range(len(rows)):
        lists.of(query).write(distances[query], rows[query])


def merge(answers: Sequence[tuple[Array, Array]], k: int) -> tuple[Array, Array]:
    """The k best of several (distances, rows) answers to the same queries, from disjoint sets of rows."""
    distances, rows = (np.hstack(field) for field in zip(*answers, strict=True))
    best = np.lexsort((rows, distances))[:, :k]
    return np.take_along_axis(distances, best, 1), np.take_along_axis(rows, best, 1)
