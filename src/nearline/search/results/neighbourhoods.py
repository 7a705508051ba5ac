"""The rows within a radius of each query: collecting them, sorting them, and putting batches together."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.runtime.errors import NearlineError
from nearline.runtime.kernels.compile import inline, kernel, methods
from nearline.runtime.parallel import threads as pool
from nearline.runtime.simd import bit_count, bits, fill, load, store
from nearline.search.results.nearest import NO_ROW, Nearest
from nearline.search.results.ordering import sort

# The most neighbours in one answer: 8 GB of distances and row numbers.
MOST_NEIGHBOURS = 1 << 29
# Up to here, counting each row's rank with vectors is quicker than quicksort.
_LONGEST_RANKED = 128
_LANES = 16


class Neighbourhoods(NamedTuple):
    """Query i has the entries from `starts[i]` to `starts[i + 1]`."""

    starts: Array
    distances: Array
    rows: Array

    @classmethod
    def of_table(cls, distances: Array, rows: Array) -> "Neighbourhoods":
        """From arrays of shape (queries, k)."""
        return cls(np.arange(0, rows.size + 1, rows.shape[1]), distances.ravel(), rows.ravel())

    @classmethod
    def empty(cls, queries: int) -> "Neighbourhoods":
        return cls(np.zeros(queries + 1, np.int64), np.empty(0), np.empty(0, np.int64))

    @classmethod
    def of_parts(cls, parts: "Sequence[tuple[Array, Neighbourhoods]]") -> "Neighbourhoods":
        """From the numbers of some queries with their entries, which between them cover all."""
        if len(parts) == 1:
            return parts[0][1]
        owners = np.concatenate([places[found.owners()] for places, found in parts])
        order, count = np.argsort(owners, kind="stable"), sum(len(places) for places, _ in parts)
        distances, rows = (np.concatenate([found[field] for _, found in parts])[order] for field in (1, 2))
        return cls(np.searchsorted(owners[order], np.arange(count + 1)), distances, rows)

    @staticmethod
    def check_size(neighbours: float) -> None:
        check_size(neighbours)

    def table(self, k: int) -> tuple[Array, Array]:
        return self.distances.reshape(-1, k), self.rows.reshape(-1, k)

    def table_of_others(self, k: int, first_row: int = 0) -> tuple[Array, Array]:
        distances, rows = self.table(k + 1)
        others = rows != np.arange(first_row, first_row + len(rows))[:, None]
        others[others.all(axis=1), -1] = False  # crowded out by earlier copies
        return distances[others].reshape(-1, k), rows[others].reshape(-1, k)

    def require(self, k: int) -> None:
        fewest = int(np.diff(self.starts).min(initial=k))
        if fewest < k:
            raise too_few(k, fewest)

    def by_row(self) -> "Neighbourhoods":
        order = np.lexsort((self.rows, self.owners()))
        return Neighbourhoods(self.starts, self.distances[order], self.rows[order])

    def owners(self) -> Array:
        """The query of each entry."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def keeping(self, mask: Array) -> "Neighbourhoods":
        """Only the entries in `mask`."""
        starts = np.concatenate([[0], np.cumsum(mask)])[self.starts]
        return Neighbourhoods(starts, self.distances[mask], self.rows[mask])

    def split(self, values: Array) -> Array:
        """One value for each entry, as an object array with an array for each query."""
        return np.fromiter(
            (values[a:b] for a, b in pairwise(self.starts.tolist())), object, len(self.starts) - 1
        )


def too_few(k: int, found: int) -> ValueError:
    return NearlineError(
        f"{k} neighbors per samples are required, but some have only {found} to choose from; lower n_neighbors. "
        "Rows of weight 0, and those that a precomputed graph leaves out, do not count"
    )


def check_size(neighbours: float) -> None:
    """Refuse an answer that is too large to hold."""
    if neighbours > MOST_NEIGHBOURS:
        raise NearlineError(
            f"the answer would hold over {MOST_NEIGHBOURS:,} neighbours; ask for fewer, or for fewer queries at a time"
        )


@methods
class Within(NamedTuple):
    """Collects for one query as `Nearest` does, but every row within a radius. Beyond its room it only counts."""

    distances: Array
    rows: Array
    filled: Array  # one number
    radius: float
    k: int  # how many copies of a row it has use for: all
    certain: float = -1.0  # when only counting: a total up to which a row is certainly within the radius

    @classmethod
    def of_size(cls, size: int) -> "Within":
        return cls(np.empty(size), np.empty(size, np.int64), np.zeros(1, np.int64), 0.0, 0)

    def emptied(self, places: Array, counts: Array) -> "Batch":
        """What has been collected for these queries."""
        total = int(counts.sum())
        return Batch(places, counts, self.distances[:total].copy(), self.rows[:total].copy())

    def worst(self) -> float:
        return self.radius

    def takes_whole(self, farthest: float, size: int) -> bool:
        """Count all rows of a cell at once, if none has a total above `certain`."""
        self.filled[0] += size * (farthest <= self.certain)
        return farthest <= self.certain

    def only_counts(self) -> bool:
        return self.certain >= 0

    def offer(self, distance: float, row: int) -> None:
        place = self.filled[0]
        if place < len(self.rows):
            self.distances[place], self.rows[place] = distance, row
        self.filled[0] = place + (distance <= self.radius)


class Batch(NamedTuple):
    """The neighbours of the queries numbered `places`, one query after another."""

    places: Array
    counts: Array
    distances: Array
    rows: Array

    @classmethod
    def of_pairs(cls, places: Array, parts: Sequence[Sequence[Array]]) -> "Batch":
        """From parts of (position in `places`, distance, row), in any order."""
        owners, distances, rows = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(owners.astype(np.min_scalar_type(len(places))), kind="stable")
        return cls(places, np.bincount(owners, minlength=len(places)), distances[order], rows[order])


def sort_each(counts: Array, distances: Array, rows: Array, by_row: bool) -> None:
    """Sort each query's entries in place: by (distance, row), or by row."""
    scratch = Nearest(np.empty(_LONGEST_RANKED + _LANES), np.empty(_LONGEST_RANKED + _LANES, np.int32), 0)
    _sort_each(frozen(counts, np.int64), distances, rows, by_row, scratch)


@kernel
def _sort_each(counts: Array, distances: Array, rows: Array, by_row: bool, scratch: Nearest) -> None:
    start = 0
    for count in counts:
        own, start = (
            Nearest(distances[start : start + count], rows[start : start + count], count),
            start + count,
        )
        if count <= _LONGEST_RANKED:
            _sort_by_rank(own, by_row, scratch)
            continue
        for i in range(count if by_row else 0):  # the row becomes the key, and carries the distance's bits
            own.distances[i], own.rows[i] = own.rows[i], np.float64(own.distances[i]).view(np.int64)
        sort(own.distances, own.rows, count, scratch.rows)
        for i in range(count if by_row else 0):
            own.distances[i], own.rows[i] = np.int64(own.rows[i]).view(np.float64), own.distances[i]


@inline
def _sort_by_rank(own: Nearest, by_row: bool, scratch: Nearest) -> None:
    for i in range(own.k):
        scratch.distances[i], scratch.rows[i] = own.distances[i], own.rows[i]
    store(scratch.distances, own.k, fill(np.nan, _LANES, 1))
    store(scratch.rows, own.k, fill(np.int32(NO_ROW), _LANES, 1))
    for i in range(own.k):
        distance, row, rank = scratch.distances[i], scratch.rows[i], 0
        for first in range(0, own.k, _LANES):
            precedes = load(scratch.rows, first, _LANES) < row
            if not by_row:
                others = load(scratch.distances, first, _LANES)
                precedes = (others < distance) | ((others == distance) & precedes)
            rank += bit_count(bits(precedes))
        own.distances[rank], own.rows[rank] = distance, row


def assemble(batches: Sequence[Batch], queries: int, threads: int) -> Neighbourhoods:
    """Put sorted batches in the order of the queries."""
    starts = np.zeros(queries + 1, np.int64)
    for batch in batches:
        starts[1:][batch.places] = batch.counts
    np.cumsum(starts, out=starts)
    result = Neighbourhoods(starts, np.empty(starts[-1]), np.empty(starts[-1], np.int64))

    def place(batch: Batch) -> None:
        _place(frozen(batch.places, np.int64), frozen(batch.distances), frozen(batch.rows), result)

    pool.run(place, batches, threads)
    return result


@kernel
def _place(places: Array, distances: Array, rows: Array, result: Neighbourhoods) -> None:
    at = 0
    for query in places:
        for target in range(result.starts[query], result.starts[query + 1]):
            result.rows[target], result.distances[target] = rows[at], distances[at]
            at += 1


class Gatherer:
    """Receives batches from several threads: to count them, or to sort and keep them."""

    def __init__(self, queries: int, keeps: bool, by_row: bool = False) -> None:
        self.counts, self.keeps, self._by_row = np.zeros(queries, np.int64), keeps, by_row
        self._batches: list[Batch] = []
        self._total = 0  # a lost update only delays the refusal

    def add(self, batch: Batch) -> None:
        """Take a batch, whose entries may be in any order within each query."""
        self.counts[batch.places] = batch.counts
        if self.keeps:
            self._total += len(batch.rows)
            check_size(self._total)
            sort_each(batch.counts, batch.distances, batch.rows, self._by_row)
            self._batches.append(batch)

    def result(self, threads: int) -> Neighbourhoods:
        return assemble(self._batches, len(self.counts), threads)
