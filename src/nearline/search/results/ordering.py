"""Quickselect and quicksort, in place, of entries (distance, row) that lie in two arrays. No two entries are equal."""

from typing import Any

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.kernels.compile import inline, outline

STACK_SIZE = 64  # the smaller side goes first, so 2^31 entries need 31 pairs
_LONGEST_UNSORTED = 10  # quicksort leaves runs of this length to one last pass of insertion sort


@inline
def precedes(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    """Whether the first entry comes before the other. `|` and `&` spare a branch."""
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@inline
def _swap(distances: Array, rows: Array, i: Any, j: Any) -> None:
    distances[i], distances[j], rows[i], rows[j] = distances[j], distances[i], rows[j], rows[i]


@inline
def _median_of_three(distances: Array, rows: Array, low: Any, high: Any) -> Any:
    """The place of a pivot in [low, high). The three are spaced unevenly, so that no natural order is a bad case."""
    span = high - low
    a = low + span * 19 // 101
    b = low + span * 53 // 101
    c = low + span * 83 // 101
    ab = precedes(distances[a], rows[a], distances[b], rows[b])
    bc = precedes(distances[b], rows[b], distances[c], rows[c])
    ac = precedes(distances[a], rows[a], distances[c], rows[c])
    if ab == bc:
        return b
    return c if ab == ac else a


@outline
def _partition(distances: Array, rows: Array, low: Any, high: Any) -> Any:
    """Put a pivot from [low, high) in its final place, which is returned, with the smaller entries before it."""
    last = np.uint64(high - 1)
    front = np.uint64(low)
    _swap(distances, rows, _median_of_three(distances, rows, low, high), last)
    pivot = distances[last]
    pivot_row = rows[last]
    for i in range(front, last):  # every entry is swapped, which costs less than a mispredicted branch
        is_before = precedes(distances[i], rows[i], pivot, pivot_row)
        _swap(distances, rows, i, front)
        front += np.uint64(is_before)
    _swap(distances, rows, front, last)
    return int(np.int64(front))


@outline
def select(distances: Array, rows: Array, count: int, k: int) -> None:
    """Move the k smallest of the first `count` entries to the front, with the largest of them last."""
    low = np.int64(0)
    high = np.int64(count)
    while high - low > 1:
        place = _partition(distances, rows, low, high)
        if place == k - 1:
            return
        if place < k - 1:
            low = place + 1
        else:
            high = place


@outline
def sort(distances: Array, rows: Array, count: int, stack: Array) -> None:
    """Sort the first `count` entries. `stack` is scratch, of STACK_SIZE integers."""
    low = np.int64(0)
    high = np.int64(count)
    depth = 0
    while high - low > _LONGEST_UNSORTED or depth:
        if high - low <= _LONGEST_UNSORTED:
            depth -= 2
            low = np.int64(stack[depth])
            high = np.int64(stack[depth + 1])
            continue
        place = _partition(distances, rows, low, high)
        if place - low < high - place:
            stack[depth] = place + 1
            stack[depth + 1] = high
            high = place
        else:
            stack[depth] = low
            stack[depth + 1] = place
            low = place + 1
        depth += 2
    _insertion_sort(distances, rows, count)


@inline
def _insertion_sort(distances: Array, rows: Array, count: int) -> None:
    one = np.uint64(1)  # unsigned places spare Numba's test for a negative index
    for i in range(1, count):
        distance = distances[i]
        row = rows[i]
        at = np.uint64(i)
        while at and precedes(distance, row, distances[at - one], rows[at - one]):
            distances[at] = distances[at - one]
            rows[at] = rows[at - one]
            at -= one
        distances[at] = distance
        rows[at] = row
