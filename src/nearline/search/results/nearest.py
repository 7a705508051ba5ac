"""The k best rows seen so far, ordered by (distance, row number), so that no order of visits can matter."""

import math
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nearline.runtime.arrays import Array, aligned, rounded_up
from nearline.runtime.kernels.compile import inline, kernel, methods, outline
from nearline.runtime.simd import REGISTER_BITS, fill, load, shift_in, store, where
from nearline.search.results.ordering import STACK_SIZE, precedes, select, sort
from nearline.search.results.selection import EVERY_ROW, Admission

_LANES = 8 if REGISTER_BITS == 512 else 4
# Up to here a sorted list, shifted by vectors with no branch, is quicker than a pool and its final sort.
_LONGEST_SORTED = 12 * _LANES
# Stands for no row. It sorts after every row, so that even one at an infinite distance takes its place.
NO_ROW = 2**31 - 1


@methods
class TopK(NamedTuple):
    """The `Collector` of the k nearest rows of one query, or with 2-D arrays a list for each of many queries.

    Where k is small it is a sorted list. Otherwise it is a *pool* in no order, which is cut down to the k best when
    it is full. The last place of a pool holds its limit, in `distances`, and its count, in `rows`.
    """

    distances: Array
    rows: Array
    k: int
    admission: Admission
    query: int  # the number by which the admission knows the list's query

    def of(self, query: int) -> "TopK":
        """The list of one query, where this holds a list for each."""
        return TopK(self.distances[query], self.rows[query], self.k, self.admission, query)

    def reused_for(self, query: int) -> "TopK":
        """The first list, in the service of this query. It has yet to be cleared."""
        return TopK(self.distances[0], self.rows[0], self.k, self.admission, query)

    def clear(self, max_distance: float) -> None:
        """Empty the list. It will accept rows at a distance of up to `max_distance`."""
        if self.k > _LONGEST_SORTED:
            self.distances[-1] = max_distance
            self.rows[-1] = 0
            return
        for start in range(0, self.k, _LANES):
            store(self.distances, start, fill(max_distance, _LANES, 1))
            store(self.rows, start, fill(np.int64(NO_ROW), _LANES, 1))

    def worst(self) -> float:
        """A distance beyond which no row can enter."""
        return self.distances[self.k - 1 if self.k <= _LONGEST_SORTED else len(self.rows) - 1]

    def tighten(self) -> None:
        """Make `worst` the k-th best distance, if there are k rows."""
        if self.k > _LONGEST_SORTED and self.rows[-1] >= self.k:
            _cut_pool(self)

    def only_counts(self) -> bool:
        """Whether a number of rows would do in place of the rows. Only a `RadiusCollector` says yes."""
        return False

    def takes_whole(self, farthest: float, size: int) -> bool:
        """Whether a whole cell of the tree has been taken without its rows. Only a `RadiusCollector` does that."""
        return False

    def is_blank(self) -> bool:
        """Whether this is a sorted list that is empty and admits every row, so that it can take rows by `append`."""
        return self.k <= _LONGEST_SORTED and self.admission.is_open and self.rows[0] == NO_ROW

    def append(self, count: int, distance: float, row: int) -> int:
        """Offer a row to a list that has `count` rows, under k, and return its new count.

        This is far quicker than `offer` for a row that belongs at the end, and slower for any other.
        """
        one = np.uint64(1)  # unsigned places spare Numba's test for a negative index
        at = np.uint64(count)
        if distance > self.distances[at]:
            return count
        while at and precedes(distance, row, self.distances[at - one], self.rows[at - one]):
            self.distances[at] = self.distances[at - one]
            self.rows[at] = self.rows[at - one]
            at -= one
        self.distances[at] = distance
        self.rows[at] = row
        return count + 1

    def offer(self, distance: float, row: int) -> None:
        """Take the row if it is admitted, and among the k best so far."""
        if not self.admission.admits(self.query, row):
            return
        if self.k <= _LONGEST_SORTED:
            _insert_sorted(self, distance, np.int64(row))
            return
        last = np.uint64(len(self.rows) - 1)
        count = np.uint64(self.rows[last])
        # To spare a branch the row is always written, and counted only if it is within the limit.
        self.distances[count] = distance
        self.rows[count] = row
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


def empty_lists(queries: int, k: int, max_distance: float, admission: Admission = EVERY_ROW) -> TopK:
    """An empty list for each query. The padding to whole vectors holds runners-up, which are never read."""
    if k <= _LONGEST_SORTED:
        shape = (queries, rounded_up(k, _LANES))
        both = aligned((2, *shape), np.int64)
        lists = TopK(both[0].view(np.float64), both[1], k, admission, query=0)
        lists.distances.fill(max_distance)
        lists.rows.fill(NO_ROW)
        return lists
    spare = k // 3 + STACK_SIZE  # rows that enter between two cuts; the final sort keeps its stack there
    shape = (queries, k + spare + 1)
    lists = TopK(np.empty(shape), np.empty(shape, np.int64), k, admission, query=0)
    lists.distances[:, -1] = max_distance
    lists.rows[:, -1] = 0
    return lists


class _ThreadList(threading.local):
    """The list that a thread used last."""

    latest: TopK | None = None


_thread_list = _ThreadList()


def reusable_list(k: int, admission: Admission) -> TopK:
    """This thread's one list, for a kernel call that clears it for each query. Making one would show in one query."""
    found = _thread_list.latest
    if found is None or found.k != k:
        found = _thread_list.latest = empty_lists(1, k, 0.0)
    return found if admission is EVERY_ROW else TopK(found.distances, found.rows, k, admission, 0)


def insertion_cost(k: int) -> float:
    """The nanoseconds that it takes a row to enter a list. They stop growing about where lists become pools."""
    return 40 + min(k, 100) / 5


def worst_distances(lists: TopK) -> Array:
    """The `worst` of each query's list."""
    return lists.distances[:, lists.k - 1 if lists.k <= _LONGEST_SORTED else -1]


@inline
def _insert_sorted(best: TopK, distance: float, row: Any) -> None:
    """Insert with no branch: each place that the new row precedes takes the later of it and the place before."""
    carried_distances = fill(distance, _LANES, 1)
    carried_rows = fill(row, _LANES, 1)
    for start in range(0, best.k, _LANES):
        distances = load(best.distances, start, _LANES)
        rows = load(best.rows, start, _LANES)
        moves = (distance < distances) | ((distance == distances) & (row < rows))
        later_distances = where(moves, distances, distance)
        later_rows = where(moves, rows, row)
        store(best.distances, start, where(moves, shift_in(carried_distances, later_distances), distances))
        store(best.rows, start, where(moves, shift_in(carried_rows, later_rows), rows))
        carried_distances = later_distances
        carried_rows = later_rows


@outline
def _cut_pool(pool: TopK) -> None:
    select(pool.distances, pool.rows, pool.rows[-1], pool.k)
    pool.distances[-1] = pool.distances[pool.k - 1]
    pool.rows[-1] = pool.k


@outline
def _sort_pool(pool: TopK) -> None:
    if pool.rows[-1] > pool.k:
        _cut_pool(pool)
    sort(pool.distances, pool.rows, pool.rows[-1], pool.rows[pool.k :])
    for i in range(pool.rows[-1], pool.k):
        pool.rows[i] = NO_ROW


@kernel
def write_lists(lists: TopK, distances: Array, rows: Array) -> None:
    """Write the answer of every query."""
    for query in range(len(rows)):
        lists.of(query).write(distances[query], rows[query])


def merge_tables(answers: Sequence[tuple[Array, Array]], k: int) -> tuple[Array, Array]:
    """The k best of several (distances, rows) answers to the same queries, from disjoint sets of rows."""
    distances = np.hstack([own for own, _ in answers])
    rows = np.hstack([own for _, own in answers])
    best = np.lexsort((rows, distances))[:, :k]
    return np.take_along_axis(distances, best, 1), np.take_along_axis(rows, best, 1)
