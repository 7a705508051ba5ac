"""The k best rows seen so far, ordered by (distance, row number), so that no order of visits can matter."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.compile import inline, kernel, methods, outline
from nearline.runtime.simd import REGISTER_BITS, fill, load, shift_in, store, where

_LANES = 8 if REGISTER_BITS == 512 else 4
# Up to here a sorted list, shifted by vectors with no branch, is quicker than a heap and its final sort.
_LONGEST_SORTED = 128
# Stands for no row. It sorts after every row, so that even one at an infinite distance takes its place.
NO_ROW = 2**31 - 1


@methods
class Nearest(NamedTuple):
    """A sorted list where k is small, else a heap with the worst row on top."""

    distances: Array
    rows: Array
    k: int

    def clear(self, within: float) -> None:
        """Empty the list. It will accept rows at a distance of up to `within`."""
        for i in range(len(self.rows)):
            self.distances[i], self.rows[i] = within, NO_ROW

    def worst(self) -> float:
        """The distance beyond which no row can enter."""
        return self.distances[self.k - 1 if self.k <= _LONGEST_SORTED else 0]

    def only_counts(self) -> bool:
        return False

    def takes_whole(self, farthest: float, size: int) -> bool:
        return False

    def offer(self, distance: float, row: int) -> None:
        if self.k <= _LONGEST_SORTED:
            _insert_sorted(self, distance, np.int64(row))
        elif _precedes(distance, row, self.distances[0], self.rows[0]):
            _sink(self, 0, self.k, distance, np.int64(row))

    def write(self, distances: Array, rows: Array) -> None:
        """Write the answer, nearest first. A place that no row has taken is (inf, NO_ROW)."""
        if self.k > _LONGEST_SORTED:
            _sort_heap(self)
        for i in range(self.k):
            distances[i] = math.inf if self.rows[i] == NO_ROW else self.distances[i]
            rows[i] = self.rows[i]

    def of(self, query: int) -> "Nearest":
        """The list of one query, where this holds a row for each."""
        return Nearest(self.distances[query], self.rows[query], self.k)


def empty_lists(queries: int, k: int, within: float) -> Nearest:
    """A list for each query. Their padding to whole vectors holds runners-up, which are never read."""
    shape = (queries, -(-k // _LANES) * _LANES)
    return Nearest(np.full(shape, within), np.full(shape, NO_ROW, np.int64), k)


@inline
def _precedes(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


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
def _sink(heap: Nearest, hole: int, size: int, distance: float, row: Any) -> None:
    distances, rows = heap.distances, heap.rows
    while 2 * hole + 1 < size:
        left = 2 * hole + 1
        right = min(left + 1, size - 1)
        later = left + _precedes(distances[left], rows[left], distances[right], rows[right])
        if not _precedes(distance, row, distances[later], rows[later]):
            break
        distances[hole], rows[hole], hole = distances[later], rows[later], later
    distances[hole], rows[hole] = distance, row


@outline
def heapsort(entries: Nearest) -> None:
    """Sort k entries that are in any order."""
    for hole in range(entries.k // 2 - 1, -1, -1):
        _sink(entries, hole, entries.k, entries.distances[hole], entries.rows[hole])
    _sort_heap(entries)


@outline
def _sort_heap(heap: Nearest) -> None:
    for last in range(heap.k - 1, 0, -1):
        distance, row = heap.distances[last], heap.rows[last]
        heap.distances[last], heap.rows[last] = heap.distances[0], heap.rows[0]
        _sink(heap, 0, last, distance, row)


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
