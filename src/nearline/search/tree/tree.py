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
from nearline.runtime.kernels.compile import inline, kernel
from nearline.runtime.parallel import threads as pool
from nearline.runtime.simd import kernel_view, maximum, minimum
from nearline.search.results.nearest import reusable_list
from nearline.search.results.radius import RadiusCollector, Receiver
from nearline.search.results.requests import NearestRequest, RadiusRequest
from nearline.search.tree.partition import FANOUT, NodeCells, join, partition
from nearline.search.tree.traversal import LEAF_SIZE, Trail, TreeLayout, answer_queries, collect_within

_BRANCH_BYTES = 1 << 20
_SMALLEST_BRANCH = 4096  # rows; below this the calls cost more than the cache saves
# Queries that lie close together are answered together, so that their leaves stay in the cache. That
# pays once the tree outgrows the cache and there are enough queries to have close ones.
_QUERY_GROUP = 128
_FEWEST_GROUPED = 8 * _QUERY_GROUP
_CACHED_BYTES = 1 << 20
# Each thread gets several batches, so that all finish together, within these numbers of queries.
_BATCHES_PER_THREAD = 8
_LARGEST_BATCH = 4096
_SMALLEST_BATCH = 32
_FIRST_ROOM = 1 << 15  # for the rows within a radius, of many queries together
# A kernel call returns after measuring about this many coordinates, some tens of milliseconds.
_VALUES_PER_CALL = 1 << 26
_FIRST_PLACE = np.zeros(1, np.int32)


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
        data = _computable(data)
        points = np.zeros(data.size + LEAF_SIZE, data.dtype)  # the last vector reads past the last row
        order, cells, boxes = _build(data, points, threads)
        depths = np.zeros(len(boxes), np.int32)
        _enclose_children(cells, boxes, depths)
        self.leaves = int(np.count_nonzero(cells.size) - np.count_nonzero(cells.child))
        self._budget = max(1, _VALUES_PER_CALL // (LEAF_SIZE * data.shape[1]))
        self._depth = int(depths[0]) + 1
        self._layout = TreeLayout(
            kernel_view(frozen(points, self._dtype)),
            frozen(order),
            frozen(boxes),
            NodeCells(*map(frozen, cells)),
        )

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
        if len(queries) == 1:  # then sharing out the work would cost more than the search
            query = queries if queries.dtype == np.float64 else frozen(queries, np.float64)
            _, visited = self._answer_some(request, query, _FIRST_PLACE, distances, rows)
            return visited
        order = self._by_locality(queries, request.threads)
        visits = []

        def answer(span: slice) -> Iterator[None]:
            places = order[span]
            batch = frozen(queries.take(places, axis=0), np.float64)
            while len(places):
                done, visited = self._answer_some(request, batch, places, distances, rows)
                batch = batch[done:]
                places = places[done:]
                visits.append(visited)
                yield

        pool.run(answer, _batches(len(queries), request.threads), request.threads)
        return sum(visits)

    def _answer_some(
        self, request: NearestRequest, batch: Array, places: Array, distances: Array, rows: Array
    ) -> tuple[int, int]:
        """Answer the first queries of a batch, for a bounded time. Return how many, and the visits that they made."""
        found = reusable_list(request.k, request.selection.admission)
        trail = _thread_trail.of(self._depth)
        return answer_queries(
            self._layout,
            request.metric,
            batch,
            request.max_distance,
            found,
            trail,
            self._budget,
            places,
            distances,
            rows,
        )

    def within(self, request: RadiusRequest, receive: Receiver) -> int:
        """Hand `receive` the rows within each radius, or only their counts. Return the nodes and leaves visited."""
        order = self._by_locality(request.queries, request.threads)
        visits = []

        def collect(span: slice) -> Iterator[None]:
            places = order[span]
            batch = frozen(request.queries.take(places, axis=0), np.float64)
            radii = frozen(request.radii.take(places))
            size = 0 if request.counts_only else _FIRST_ROOM
            while len(places):
                room = RadiusCollector.with_room(size, request.selection.admission)
                counts = np.zeros(len(places), np.int64)
                trail = _thread_trail.of(self._depth)
                done, visited = collect_within(
                    self._layout, request.metric, batch, radii, places, trail, self._budget, room, counts
                )
                receive(room.as_batch(places[:done], counts[:done]))
                if size:
                    size = max(size, 2 * int(counts.max()))  # so that a query that overflowed now fits
                batch = batch[done:]
                radii = radii[done:]
                places = places[done:]
                visits.append(visited)
                yield

        pool.run(collect, _batches(len(order), request.threads), request.threads)
        return sum(visits)

    def _by_locality(self, queries: Array, threads: int) -> Array:
        """The order in which to answer the queries."""
        if len(queries) > _FEWEST_GROUPED and self._layout.points.nbytes > _CACHED_BYTES:
            # Any order would do. In the type of the boxes, the kernel that built the tree serves again.
            with np.errstate(all="ignore"):
                rounded = frozen(queries, self._layout.boxes.dtype)
            if rounded.dtype == queries.dtype or is_finite(rounded):
                order, _ = partition(rounded, _QUERY_GROUP, threads)
                return order
        return np.arange(len(queries), dtype=np.int32)


def locality_order(data: Array) -> Array:
    """The row numbers, in an order that keeps near rows together."""
    order, _ = partition(_computable(data), LEAF_SIZE, threads=1)
    return order


def _computable(data: Array) -> Array:
    """The data in a type that the kernels of a build can compare."""
    return frozen(data, np.float32) if data.dtype == np.float16 else data


def _batches(queries: int, threads: int) -> list[slice]:
    size = queries // (_BATCHES_PER_THREAD * threads)
    return pool.spans(queries, min(_LARGEST_BATCH, max(_SMALLEST_BATCH, size)))


class _Subtree(NamedTuple):
    order: Array  # the row numbers, leaf by leaf
    cells: NodeCells
    boxes: Array  # so far only those of the leaves


def _build(data: Array, points: Array, threads: int) -> _Subtree:
    """Partition the rows, and copy them into `points`.

    Splitting reads a cell's rows from all over the data. So only a trunk is split in place, down to
    branches that fit in the cache, and each branch is gathered and finished on its own.
    """
    columns = data.shape[1]
    branch_size = max(_SMALLEST_BRANCH, _BRANCH_BYTES // data[0].nbytes)
    if len(data) <= branch_size:
        return _build_branch(data, points)
    order, trunk = partition(data, branch_size, threads)
    is_tip = (trunk.size > 0) & (trunk.child == 0)
    starts = trunk.start[is_tip].tolist()
    sizes = trunk.size[is_tip].tolist()
    grown: dict[int, _Subtree] = {}

    def grow(tip: int) -> None:
        rows = order[starts[tip] : starts[tip] + sizes[tip]]
        branch = _build_branch(frozen(data.take(rows, axis=0)), points[starts[tip] * columns :])
        rows[:] = rows.take(branch.order)
        grown[tip] = branch._replace(order=rows)

    pool.run(grow, range(len(starts)), threads)
    branches = [grown[tip] for tip in range(len(starts))]
    parts = [_Subtree(order, trunk, _empty_boxes(trunk, data)), *branches]
    roots = np.cumsum([len(part.boxes) for part in parts[:-1]])  # each branch's first node, in the whole tree
    trunk.child[is_tip] = roots
    for branch, start, root in zip(branches, starts, roots, strict=True):
        branch.cells.start[:] += start
        branch.cells.child[branch.cells.child > 0] += root
    return _Subtree(
        order, join([part.cells for part in parts]), np.concatenate([part.boxes for part in parts])
    )


def _build_branch(data: Array, points: Array) -> _Subtree:
    order, cells = partition(data, LEAF_SIZE, threads=1)
    boxes = _empty_boxes(cells, data)
    _fill_leaves(data, order, cells, points, boxes)
    return _Subtree(order, cells, boxes)


def _empty_boxes(cells: NodeCells, data: Array) -> Array:
    return np.zeros((len(cells.size), data.shape[1], 2, FANOUT), data.dtype)


@kernel
def _fill_leaves(data: Array, order: Array, cells: NodeCells, points: Array, boxes: Array) -> None:
    """Copy each leaf's rows in, column by column, and take their box."""
    columns = data.shape[1]
    for node in range(len(boxes)):
        for cell in range(FANOUT):
            start = cells.start[node, cell]
            size = cells.size[node, cell]
            if size == 0 or cells.child[node, cell]:
                continue
            for j in range(columns):
                low = high = data[order[start], j]
                for i in range(size):
                    value = data[np.uint32(order[np.uint64(start + i)]), j]
                    points[np.uint64(start * columns + j * size + i)] = value
                    low = minimum(low, value)
                    high = maximum(high, value)
                boxes[node, j, 0, cell] = low
                boxes[node, j, 1, cell] = high


@kernel
def _enclose_children(cells: NodeCells, boxes: Array, depths: Array) -> None:
    """Give each cell that has a child the box around that child's boxes, and count the levels below each node."""
    for node in range(len(boxes) - 1, -1, -1):
        for cell in range(FANOUT):
            child = cells.child[node, cell]
            if child:
                depths[node] = max(depths[node], depths[child] + 1)
                for j in range(boxes.shape[1]):
                    low, high = _extent(boxes[child, j], cells.size[child])
                    boxes[node, j, 0, cell] = low
                    boxes[node, j, 1, cell] = high


@inline
def _extent(sides: Array, sizes: Array) -> tuple[float, float]:
    """The lowest and the highest side, in one column, of the boxes of a node's cells."""
    low = sides[0, 0]
    high = sides[1, 0]
    for cell in range(FANOUT):
        if sizes[cell]:
            low = minimum(low, sides[0, cell])
            high = maximum(high, sides[1, cell])
    return low, high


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
