"""Repeated rows: only the first k copies of a point can ever be neighbours."""

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.compile import inline, kernel

_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 divided by the golden ratio


def earlier_copies(data: Array) -> Array:
    """For each row, at most the number of earlier rows equal to it, and nearly always exactly that."""
    counts = np.zeros(len(data), np.int32)
    _count_copies(data, np.full(1 << len(data).bit_length(), -1, np.int32), counts)
    return counts


@kernel
def _count_copies(data: Array, latest: Array, counts: Array) -> None:
    """`latest` is a hash table of row numbers. A row that has been repeated is not evicted by a newcomer."""
    for row in range(len(data)):
        slot = int(np.int64(_hash(data[row]) >> np.uint64(32))) & (len(latest) - 1)
        for probe in range(slot, min(slot + 4, len(latest))):
            other = latest[probe]
            same = other >= 0 and _equal(data[row], data[other])
            if same or other < 0 or (probe == slot + 3 and counts[other] == 0):
                latest[probe], counts[row] = row, counts[other] + 1 if same else 0
                break


@inline
def _hash(row: Array) -> np.uint64:
    state = np.uint64(0)
    for value in row:
        state = (state ^ np.float64(value + 0.0).view(np.uint64)) * _MIXER  # + 0.0 makes −0.0 equal 0.0
        state ^= state >> np.uint64(29)
    return state * _MIXER


@inline
def _equal(row: Array, other: Array) -> bool:
    j = 0
    while j < len(row) and row[j] == other[j]:
        j += 1
    return j == len(row)
