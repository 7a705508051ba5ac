"""The rows within a radius, on their way from a kernel to an answer.

A kernel offers rows to a `RadiusCollector`. What that holds for some queries is handed on as a `NeighbourBatch`, from
any thread and in any order. A `Gatherer` sorts each batch as it arrives, and at the end lays all out by query.
"""

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.runtime.kernels.compile import inline, kernel, methods
from nearline.runtime.parallel import threads as pool
from nearline.runtime.simd import bit_count, bits, fill, load, store
from nearline.search.results.nearest import NO_ROW
from nearline.search.results.neighbourhoods import Neighbourhoods
from nearline.search.results.ordering import sort
from nearline.search.results.selection import EVERY_ROW, Admission

# Up to here, counting each row's rank with vectors is quicker than quicksort.
_LONGEST_RANKED = 128
_LANES = 16
_ENTRIES_PER_THREAD = 1 << 17
USUAL_ROOM = 1 << 15  # for the rows within a radius, of many queries together
# As `RadiusCollector.certain`: no reduced distance is this small, so every row is offered by itself.
NEVER_CERTAIN = -1.0


class FoundPairs(NamedTuple):
    """Neighbours in any order. `owners` has the position of each one's query in its batch."""

    owners: Array
    distances: Array
    rows: Array


class NeighbourBatch(NamedTuple):
    """All neighbours of the queries numbered `places`, one query after another, in any order within each.

    Where only counts were asked for, `distances` and `rows` may be empty.
    """

    places: Array
    counts: Array
    distances: Array
    rows: Array

    @classmethod
    def of_pairs(cls, places: Array, parts: Sequence[FoundPairs]) -> "NeighbourBatch":
        """The batch that holds all these pairs."""
        owners = np.concatenate([part.owners for part in parts])
        order = np.argsort(
            owners.astype(np.min_scalar_type(len(places))), kind="stable"
        )  # narrow, for a radix sort
        distances = np.concatenate([part.distances for part in parts])[order]
        rows = np.concatenate([part.rows for part in parts])[order]
        return cls(places, np.bincount(owners, minlength=len(places)), distances, rows)

    @classmethod
    def of_counts(cls, places: Array, counts: Array) -> "NeighbourBatch":
        """The batch that only says how many neighbours each query has."""
        return cls(places, counts, np.empty(0), np.empty(0, np.int64))


# Takes batches, from any thread. Each query comes in exactly one batch.
Receiver: TypeAlias = Callable[[NeighbourBatch], None]


@methods
class RadiusCollector(NamedTuple):
    """The `Collector` of every row within a radius of one query. Beyond the room in its arrays, it only counts.

    Successive queries share the arrays, each going on where the last stopped.
    """

    distances: Array
    rows: Array
    filled: Array  # one number: the rows so far
    radius: float
    k: int  # how many copies of one point it has use for: NO_ROW, for all
    certain: float  # when only counting: a reduced distance up to which a row is certainly within the radius
    admission: Admission
    query: int  # the number by which the admission knows the query

    @classmethod
    def with_room(cls, size: int, admission: Admission) -> "RadiusCollector":
        """The arrays for this many rows. A kernel calls `around` for each query."""
        filled = np.zeros(1, np.int64)
        return cls(np.empty(size), np.empty(size, np.int64), filled, 0.0, NO_ROW, NEVER_CERTAIN, admission, 0)

    def around(self, query: int, radius: float, certain: float) -> "RadiusCollector":
        """The collector of one query, in the same arrays."""
        return RadiusCollector(
            self.distances, self.rows, self.filled, radius, self.k, certain, self.admission, query
        )

    def as_batch(self, places: Array, counts: Array) -> NeighbourBatch:
        """A copy of what has been collected for these queries."""
        total = int(counts.sum())
        return NeighbourBatch(places, counts, self.distances[:total].copy(), self.rows[:total].copy())

    def copied(self, count: int) -> tuple[Array, Array] | None:
        """A copy of the distances and rows of one query that has this many, or None if they had no room."""
        return (self.distances[:count].copy(), self.rows[:count].copy()) if count < len(self.rows) else None

    def worst(self) -> float:
        return self.radius

    def only_counts(self) -> bool:
        """Whether a number of rows would do in place of the rows."""
        return self.certain >= 0

    def takes_whole(self, farthest: float, size: int) -> bool:
        """Count all rows of a cell at once, if even the `farthest` reduced distance in it is certain."""
        is_inside = farthest <= self.certain
        self.filled[0] += size * is_inside  # a product, to spare a branch
        return is_inside

    def is_blank(self) -> bool:
        """Only a `TopK` gains by getting its first rows in order."""
        return False

    def append(self, count: int, distance: float, row: int) -> int:
        return count

    def offer(self, distance: float, row: int) -> None:
        if not self.admission.admits(self.query, row):
            return
        # To spare a branch the row is always written, and counted only if it is within the radius.
        place = self.filled[0]
        if place < len(self.rows):
            self.distances[place] = distance
            self.rows[place] = row
        self.filled[0] = place + (distance <= self.radius)


class _ThreadCollector(threading.local):
    def __init__(self) -> None:
        self.own = RadiusCollector.with_room(USUAL_ROOM, EVERY_ROW)


_thread_collector = _ThreadCollector()


def reusable_collector(admission: Admission = EVERY_ROW) -> RadiusCollector:
    """This thread's collector, with USUAL_ROOM, for one kernel call. New memory would take as long as filling it."""
    own = _thread_collector.own
    return own if admission is EVERY_ROW else own._replace(admission=admission)


class Gatherer:
    """Receives batches from several threads, and makes one answer of them."""

    def __init__(self, queries: int, *, by_row: bool) -> None:
        self._queries = queries
        self._by_row = by_row
        self._batches: list[NeighbourBatch] = []
        self._total = 0  # a lost update only delays the refusal

    def add(self, batch: NeighbourBatch) -> None:
        """Sort a batch in place, and keep it."""
        self._total += len(batch.rows)
        Neighbourhoods.check_size(self._total)
        sort_each(batch.counts, batch.distances, batch.rows, by_row=self._by_row)
        self._batches.append(batch)

    def result(self, threads: int) -> Neighbourhoods:
        """All batches, in the order of the queries."""
        starts = np.zeros(self._queries + 1, np.int64)
        if len(self._batches) == 1 and _are_in_order(self._batches[0].places):
            _, counts, distances, rows = self._batches[0]
            counts.cumsum(out=starts[1:])
            return Neighbourhoods(starts, distances, rows)
        for batch in self._batches:
            starts[1:][batch.places] = batch.counts
        np.cumsum(starts, out=starts)
        result = Neighbourhoods(starts, np.empty(starts[-1]), np.empty(starts[-1], np.int64))

        def place(batch: NeighbourBatch) -> None:
            _place(frozen(batch.places, np.int64), frozen(batch.distances), frozen(batch.rows), result)

        pool.run(place, self._batches, threads_to_place(self._total, threads))
        return result


def threads_to_place(entries: int, threads: int) -> int:
    """How many of these threads are worth waking to copy this many entries."""
    return min(threads, 1 + entries // _ENTRIES_PER_THREAD)


def _are_in_order(places: Array) -> bool:
    return bool((places[:-1] < places[1:]).all())


@kernel
def _place(places: Array, distances: Array, rows: Array, result: Neighbourhoods) -> None:
    at = 0
    for query in places:
        for target in range(result.starts[query], result.starts[query + 1]):
            result.rows[target] = rows[at]
            result.distances[target] = distances[at]
            at += 1


class _Entries(NamedTuple):
    distances: Array
    rows: Array


def sort_each(counts: Array, distances: Array, rows: Array, *, by_row: bool) -> None:
    """Sort each query's entries in place: by (distance, row), or by row."""
    room = _LONGEST_RANKED + _LANES
    scratch = _Entries(np.empty(room), np.empty(room, np.int32))
    _sort_each(frozen(counts, np.int64), distances, rows, by_row, scratch)


@kernel
def _sort_each(counts: Array, distances: Array, rows: Array, by_row: bool, scratch: _Entries) -> None:
    start = 0
    for count in counts:
        own = _Entries(distances[start : start + count], rows[start : start + count])
        start += count
        if count <= _LONGEST_RANKED:
            _sort_by_rank(own, count, by_row, scratch)
            continue
        if by_row:  # the row becomes the key, and carries the distance's bits
            for i in range(count):
                own.distances[i], own.rows[i] = own.rows[i], np.float64(own.distances[i]).view(np.int64)
        sort(own.distances, own.rows, count, scratch.rows)
        if by_row:
            for i in range(count):
                own.distances[i], own.rows[i] = np.int64(own.rows[i]).view(np.float64), own.distances[i]


@inline
def _sort_by_rank(own: _Entries, count: int, by_row: bool, scratch: _Entries) -> None:
    """Put each entry at its rank, which is the number of entries that precede it."""
    for i in range(count):
        scratch.distances[i] = own.distances[i]
        scratch.rows[i] = own.rows[i]
    store(scratch.distances, count, fill(np.nan, _LANES, 1))  # padding that precedes nothing
    store(scratch.rows, count, fill(np.int32(NO_ROW), _LANES, 1))
    for i in range(count):
        distance = scratch.distances[i]
        row = scratch.rows[i]
        rank = 0
        for first in range(0, count, _LANES):
            precedes = load(scratch.rows, first, _LANES) < row
            if not by_row:
                others = load(scratch.distances, first, _LANES)
                precedes = (others < distance) | ((others == distance) & precedes)
            rank += bit_count(bits(precedes))
        own.distances[rank] = distance
        own.rows[rank] = row
