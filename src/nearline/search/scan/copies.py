"""Finding repeated rows, by a hash table. Only the first k copies of a point can ever be among the k nearest."""

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.runtime.kernels.compile import inline, kernel
from nearline.runtime.simd import as_double, bits, fill, kernel_view, lane_sum, load
from nearline.search.filters.frames import spread_rows

_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 divided by the golden ratio
_LANES = 8
_ALL_LANES = (1 << _LANES) - 1
_PROBES = 4  # slots of the table that a row may try
# A point with this many earlier copies in a sample of this size makes up about one row in a hundred.
_SAMPLE_ROWS = 256
_SAMPLED_COPIES = 3


def earlier_copies(data: Array) -> Array:
    """For each row, at most the number of earlier rows equal to it, and nearly always exactly that."""
    counts = np.zeros(len(data), np.int32)
    weights = frozen(np.sin(np.arange(1.0, data.shape[1] + 1) ** 2))  # any numbers without a pattern would do
    latest = np.full(1 << len(data).bit_length(), -1, np.int32)
    _count_copies(kernel_view(data), weights, latest, counts)
    return counts


def has_large_piles(data: Array) -> bool:
    """Whether some point seems to make up one row in a hundred."""
    sample = frozen(data[spread_rows(len(data), _SAMPLE_ROWS)])
    return bool(earlier_copies(sample).max() >= _SAMPLED_COPIES)


@kernel
def _count_copies(data: Array, weights: Array, latest: Array, counts: Array) -> None:
    """`latest` is a hash table of row numbers. A row that has been repeated is not evicted by a newcomer."""
    for row in range(len(data)):
        slot = int(np.int64(_hash(data[row], weights) >> np.uint64(32))) & (len(latest) - 1)
        for probe in range(slot, min(slot + _PROBES, len(latest))):
            other = latest[probe]
            is_same = other >= 0 and _equal(data[row], data[other])
            if is_same or other < 0 or (probe == slot + _PROBES - 1 and counts[other] == 0):
                latest[probe] = row
                counts[row] = counts[other] + 1 if is_same else 0
                break


@inline
def _hash(row: Array, weights: Array) -> np.uint64:
    """The bits of a weighted sum, mixed. Starting from 0 makes −0.0 equal 0.0."""
    sums = fill(0.0, _LANES, 1)
    whole = len(row) - len(row) % _LANES
    for j in range(0, whole, _LANES):
        sums = sums + as_double(load(row, j, _LANES)) * load(weights, j, _LANES)
    total = lane_sum(sums)
    for j in range(whole, len(row)):
        total += as_double(row[j]) * weights[j]
    state = np.float64(total).view(np.uint64) * _MIXER
    return (state ^ (state >> np.uint64(29))) * _MIXER


@inline
def _equal(row: Array, other: Array) -> bool:
    j = 0
    while j + _LANES <= len(row) and bits(load(row, j, _LANES) == load(other, j, _LANES)) == _ALL_LANES:
        j += _LANES
    while j < len(row) and row[j] == other[j]:
        j += 1
    return j == len(row)
