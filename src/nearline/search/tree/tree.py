"""The k-d tree: its layout in memory, and a batch of queries against it.

Every cell keeps the tight box of its rows, which prunes better than the planes alone on clustered data. A
node stores its boxes side by side, and a leaf its rows column by column, so one pass of vector
instructions measures a whole node or leaf. The leaves are the only copy of the data, in its own type.
"""

import threading
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array, frozen, is_finite
from nearline.runtime.kernels.compile import KeyedCalls, kernel
from nearline.runtime.parallel import threads as pool
from nearline.runtime.simd import kernel_view
from nearline.search.metrics.protocol import AdditiveMetric, kernel_key
from nearline.search.results.nearest import reusable_list
from nearline.search.results.radius import USUAL_ROOM, RadiusCollector, Receiver, reusable_collector
from nearline.search.results.requests import NearestRequest, RadiusRequest
from nearline.search.tree.building import build
from nearline.search.tree.partition import FANOUT, partition
from nearline.search.tree.traversal import (
    LEAF_SIZE,
    Trail,
    TreeLayout,
    answer_queries,
    collect_around,
    collect_within,
)

# Queries that lie close together are answered together, so that their leaves stay in the cache. That
# pays once the tree outgrows the cache and there are enough queries to have close ones.
_QUERY_GROUP = 128
_FEWEST_GROUPED = 8 * _QUERY_GROUP
_CACHED_BYTES = 1 << 20
# Each thread gets several batches, so that all finish together, within these numbers of queries.
_BATCHES_PER_THREAD = 8
_LARGEST_BATCH = 4096
_SMALLEST_BATCH = 32
# A kernel call returns after measuring about this many coordinates, some tens of milliseconds.
_VALUES_PER_CALL = 1 << 26
_SHORT_SEARCHES_PER_CALL = 128  # so a short search takes some hundreds of microseconds
_IN_ORDER = np.arange(_LARGEST_BATCH, dtype=np.int32)

_answer_queries = KeyedCalls(answer_queries)
_collect_within = KeyedCalls(collect_within)
_collect_around = KeyedCalls(collect_around)


class _ThreadTrail(threading.local):
    """Each thread's trail, kept from one kernel call to the next."""

    depth = 0

    def of(self, depth: int) -> Trail:
        if self.depth < depth:
            self.trail = Trail.of_depth(depth)
            self.depth = depth
        return self.trail


_thread_trail = _ThreadTrail()


class _LeafPlaces(NamedTuple):
    """Where each row lies in the leaves."""

    places: Array  # of each row, in the order of the leaves
    leaf_starts: Array  # the place of each leaf's first row, in increasing order, and then the number of rows


class Tree:
    """A k-d tree that owns a copy of `data`."""

    def __init__(self, data: Array, threads: int) -> None:
        self.shape: tuple[int, int] = data.shape
        self._dtype = data.dtype
        self._layout, self._depth = build(data, threads)
        self._budget = max(1, _VALUES_PER_CALL // (LEAF_SIZE * data.shape[1]))
        self._first_budget = 1 + self._budget // _SHORT_SEARCHES_PER_CALL

    @property
    def leaves(self) -> int:
        cells = self._layout.cells
        return int(np.count_nonzero(cells.size) - np.count_nonzero(cells.child))

    def rows(self) -> Array:
        """The data as it was given, gathered from the leaves."""
        data = np.empty(self.shape, self._dtype)
        _gather_leaves(self._layout, kernel_view(data))
        return frozen(data)

    def some_rows(self, numbers: Array) -> Array:
        """The rows with these numbers, at a cost that does not grow with the others."""
        places, leaf_starts = self._leaf_places
        own = places[numbers].astype(np.intp)
        leaves = leaf_starts.searchsorted(own, "right") - 1
        starts = leaf_starts[leaves]
        columns = self.shape[1]
        firsts = starts * (columns - 1) + own
        strides = leaf_starts[leaves + 1] - starts
        return frozen(
            self._layout.points.view(self._dtype)[firsts[:, None] + strides[:, None] * np.arange(columns)]
        )

    @cached_property
    def _leaf_places(self) -> _LeafPlaces:
        count = self.shape[0]
        places = np.empty(count, np.int32)
        places[self._layout.order] = np.arange(count, dtype=np.int32)
        cells = self._layout.cells
        starts = np.sort(cells.start[(cells.size > 0) & (cells.child == 0)])
        return _LeafPlaces(places, np.append(starts, count).astype(np.intp))

    def nearest(self, request: NearestRequest, distances: Array, rows: Array) -> int:
        """Fill `distances` and `rows`, both (queries, k). Return the number of nodes and leaves visited."""
        queries = request.queries
        count = len(queries)
        if self._begins_alone(count):
            batch = queries if queries.dtype == np.float64 else frozen(queries, np.float64)
            done, visited = self._answer_some(
                request, batch, _IN_ORDER[:count], self._first_budget, distances, rows
            )
            if done == count:
                return visited
            order = _IN_ORDER[done:count]
            threads = min(request.threads, 1 + len(order) // done)
        else:
            visited = 0
            order = self._by_locality(queries, request.threads)
            threads = request.threads
        visits = [visited]

        def answer(span: slice) -> Iterator[None]:
            places = order[span]
            batch = frozen(queries.take(places, axis=0), np.float64)
            while len(places):
                done, visited = self._answer_some(request, batch, places, self._budget, distances, rows)
                batch = batch[done:]
                places = places[done:]
                visits.append(visited)
                yield

        pool.run(answer, _batches(len(order), threads), threads)
        return sum(visits)

    def _answer_some(
        self, request: NearestRequest, batch: Array, places: Array, budget: int, distances: Array, rows: Array
    ) -> tuple[int, int]:
        """Answer the first queries of a batch, for so many visits. Return how many, and the visits that they made."""
        found = reusable_list(request.k, request.selection.admission)
        trail = _thread_trail.of(self._depth)
        key = kernel_key(request.metric, self._layout.points)
        return _answer_queries(
            key,
            self._layout,
            request.metric,
            batch,
            request.max_distance,
            found,
            trail,
            budget,
            places,
            distances,
            rows,
        )

    def around(self, metric: AdditiveMetric, query: Array, radius: float) -> tuple[Array, Array] | None:
        """The distances and rows within a radius of one query, in any order. None if they are very many."""
        room = reusable_collector()
        trail = _thread_trail.of(self._depth)
        key = kernel_key(metric, self._layout.points)
        count = _collect_around(
            key, self._layout, metric, query, radius, trail, room.distances, room.rows, room.filled
        )
        return room.copied(count)

    def within(self, request: RadiusRequest, receive: Receiver) -> int:
        """Hand `receive` the rows within each radius, or only their counts. Return the nodes and leaves visited."""
        queries = request.queries
        count = len(queries)
        size = 0 if request.counts_only else USUAL_ROOM
        if self._begins_alone(count):
            batch = frozen(queries, np.float64)
            _, done, visited = self._collect_some(
                request, batch, _IN_ORDER[:count], size, self._first_budget, receive
            )
            if done == count:
                return visited
            order = _IN_ORDER[done:count]
            threads = min(request.threads, 1 + len(order) // max(done, 1))
        else:
            visited = 0
            order = self._by_locality(queries, request.threads)
            threads = request.threads
        visits = [visited]

        def collect(span: slice) -> Iterator[None]:
            places = order[span]
            batch = frozen(queries.take(places, axis=0), np.float64)
            room = size
            while len(places):
                counts, done, visited = self._collect_some(
                    request, batch, places, room, self._budget, receive
                )
                if room:
                    room = max(room, 2 * int(counts.max()))  # so that a query that overflowed now fits
                batch = batch[done:]
                places = places[done:]
                visits.append(visited)
                yield

        pool.run(collect, _batches(len(order), threads), threads)
        return sum(visits)

    def _collect_some(
        self, request: RadiusRequest, batch: Array, places: Array, size: int, budget: int, receive: Receiver
    ) -> tuple[Array, int, int]:
        """Hand on the rows of the first queries of a batch. Return the counts, the queries done and the visits made."""
        admission = request.selection.admission
        room = (
            reusable_collector(admission)
            if size == USUAL_ROOM
            else RadiusCollector.with_room(size, admission)
        )
        counts = np.zeros(len(places), np.int64)
        trail = _thread_trail.of(self._depth)
        key = kernel_key(request.metric, self._layout.points)
        done, visited = _collect_within(
            key, self._layout, request.metric, batch, request.radii, places, trail, budget, room, counts
        )
        receive(room.as_batch(places[:done], counts[:done].copy()))
        return counts, done, visited

    def _begins_alone(self, queries: int) -> bool:
        """Whether the search may be so short that it is over before another thread has woken."""
        return queries <= _LARGEST_BATCH and not self._is_worth_ordering(queries)

    def _is_worth_ordering(self, queries: int) -> bool:
        return queries > _FEWEST_GROUPED and self._layout.points.nbytes > _CACHED_BYTES

    def _by_locality(self, queries: Array, threads: int) -> Array:
        """The order in which to answer the queries."""
        if self._is_worth_ordering(len(queries)):
            # Any order would do. In the type of the boxes, the kernel that built the tree serves again.
            with np.errstate(all="ignore"):
                rounded = frozen(queries, self._layout.boxes.dtype)
            if rounded.dtype == queries.dtype or is_finite(rounded):
                order, _ = partition(rounded, _QUERY_GROUP, threads)
                return order
        return np.arange(len(queries), dtype=np.int32)


def _batches(queries: int, threads: int) -> list[slice]:
    size = queries if threads == 1 else queries // (_BATCHES_PER_THREAD * threads)
    return pool.spans(queries, min(_LARGEST_BATCH, max(_SMALLEST_BATCH, size)))


@kernel
def _gather_leaves(tree: TreeLayout, data: Array) -> None:
    columns = data.shape[1]
    for node in range(len(tree.boxes)):
        for cell in range(FANOUT):
            if tree.cells.child[node, cell]:
                continue
            start = tree.cells.start[node, cell]
            size = tree.cells.size[node, cell]
            for i in range(size):
                for j in range(columns):
                    data[tree.order[start + i], j] = tree.points[start * columns + j * size + i]
