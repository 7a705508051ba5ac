"""Selecting and sorting (distance, row) entries in place. No two are equal. Partitioning takes no branch."""

from typing import Any

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.kernels.compile import inline, outline

STACK_SIZE = 64  # the smaller side goes first, so 2^31 entries need 31 pairs
_SHORT = 10


@inline
def precedes(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@inline
def _swap(distances: Array, rows: Array, i: Any, j: Any) -> None:
    distances[i], distances[j], rows[i], rows[j] = distances[j], distances[i], rows[j], rows[i]


@outline
def _divide(distances: Array, rows: Array, low: Any, high: Any) -> Any:
    """Put the median of three entries from [low, high) in its place, which is returned. Their positions are uneven,
    so that no natural order of the entries is a bad case."""
    span = high - low
    a, b, c = low + span * 19 // 101, low + span * 53 // 101, low + span * 83 // 101
    ab = precedes(distances[a], rows[a], distances[b], rows[b])
    bc = precedes(distances[b], rows[b], distances[c], rows[c])
    ac = precedes(distances[a], rows[a], distances[c], rows[c])
    last, front = np.uint64(high - 1), np.uint64(low)
    _swap(distances, rows, b if ab == bc else c if ab == ac else a, last)
    pivot, pivot_row = distances[last], rows[last]
    for i in range(front, last):
        is_before = precedes(distances[i], rows[i], pivot, pivot_row)
        _swap(distances, rows, i, front)
        front += np.uint64(is_before)
    _swap(distances, rows, front, last)
    return int(np.int64(front))


@outline
def select(distances: Array, rows: Array, count: int, k: int) -> None:
    """Move the k smallest of the first `count` to the front, with the largest of them last."""
    low, high = np.int64(0), np.int64(count)
    while high - low > 1:
        place = _divide(distances, rows, low, high)
        if place == k - 1:
            return
        low, high = (place + 1, high) if place < k - 1 else (low, place)


@outline
def sort(distances: Array, rows: Array, count: int, stack: Array) -> None:
    """Quicksort the first `count`. `stack` is scratch."""
    low, high, depth = np.int64(0), np.int64(count), 0
    while high - low > _SHORT or depth:
        if high - low <= _SHORT:
            depth -= 2
            low, high = np.int64(stack[depth]), np.int64(stack[depth + 1])
            continue
        place = _divide(distances, rows, low, high)
        if place - low < high - place:
            stack[depth], stack[depth + 1], high = place + 1, high, place
        else:
            stack[depth], stack[depth + 1], low = low, place, place + 1
        depth += 2
    for i in range(1, count):  # each entry is now close to its place
        distance, row, at = distances[i], rows[i], np.uint64(i)
        while at and precedes(distance, row, distances[at - np.uint64(1)], rows[at - np.uint64(1)]):
            distances[at], rows[at] = distances[at - np.uint64(1)], rows[at - np.uint64(1)]
            at -= np.uint64(1)
        distances[at], rows[at] = distance, row
