"""The k-d tree: its layout in memory, and a batch of queries against it.

Every cell keeps the tight box of its rows, which prunes better than the planes alone on clustered data. A
node stores its boxes side by side, and a leaf its rows column by column, so one pass of vector
instructions measures a whole node or leaf. The leaves are the only copy of the data, in its own type.
"""

import threading
from collections.abc import Callable, Iterator

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.runtime.kernels.compile import inline, kernel
from nearline.runtime.parallel import threads as pool
from nearline.runtime.simd import maximum, minimum
from nearline.search.metrics.reference import Lp
from nearline.search.results.nearest import Nearest, empty_lists
from nearline.search.results.neighbourhoods import Batch, Within
from nearline.search.tree.partition import FANOUT, Cells, join, partition
from nearline.search.tree.traversal import LEAF_SIZE, Layout, Trail, answer_queries, collect_within

_BRANCH_BYTES = 1 << 20
_SMALLEST_BRANCH = 4096  # rows; below this the calls cost more than the cache saves
# Queries that lie close together are answered together, so that their leaves stay in the cache. That
# pays once the tree outgrows the cache and there are enough queries to have close ones.
_QUERY_GROUP = 128
_CACHED_BYTES = 1 << 20
_LARGEST_BATCH = 4096
_SMALLEST_BATCH = 32
_FIRST_ROOM = 1 << 15  # for the rows within a radius, of many queries together
# A kernel call returns after measuring about this many coordinates, some tens of milliseconds.
_VALUES_PER_CALL = 1 << 26


class _Scratch(threading.local):
    """Each thread's working memory for a search, kept from one kernel call to the next."""

    shape = (0, 0)

    def of(self, k: int, depth: int) -> tuple[Nearest, Trail]:
        if self.shape != (k, depth):
            self.memory, self.shape = (empty_lists(1, k, 0.0), Trail.of_depth(depth)), (k, depth)
        return self.memory


_scratch, _FIRST = _Scratch(), np.zeros(1, np.int32)


class Tree:
    """A k-d tree that owns a copy of `data`."""

    def __init__(self, data: Array, threads: int) -> None:
        self.shape: tuple[int, int] = data.shape
        points = np.zeros(data.size + LEAF_SIZE, data.dtype)  # the last vector reads past the last row
        order, cells, boxes = _build(data, points, threads)
        depths = np.zeros(len(boxes), np.int32)
        _enclose_children(cells, boxes, depths)
        self.leaves = int(np.count_nonzero(cells.size) - np.count_nonzero(cells.child))
        self._budget = max(1, _VALUES_PER_CALL // (LEAF_SIZE * data.shape[1]))
        self._depth = int(depths[0]) + 1
        self._layout = Layout(frozen(points), frozen(order), frozen(boxes), Cells(*map(frozen, cells)))

    def rows(self) -> Array:
        """The data as it was given."""
        data = np.empty(self.shape, self._layout.points.dtype)
        _empty_leaves(self._layout, data)
        return frozen(data)

    def nearest(
        self, metric: Lp, queries: Array, within: float, distances: Array, rows: Array, threads: int
    ) -> int:
        """Fill `distances` and `rows`, both (queries, k). Return the number of nodes and leaves measured."""
        if len(queries) == 1:  # then all that follows would cost more than the search
            found, trail = _scratch.of(rows.shape[1], self._depth)
            query = queries if queries.dtype == np.float64 else frozen(queries, np.float64)
            return answer_queries(
                self._layout, metric, query, within, found, trail, 1, _FIRST, distances, rows
            )[1]
        order, visits = self._by_locality(queries, threads), []

        def answer(span: slice) -> Iterator[None]:
            places = order[span]
            batch = frozen(queries.take(places, axis=0), np.float64)
            while len(places):
                found, trail = _scratch.of(rows.shape[1], self._depth)
                done, measured = answer_queries(
                    self._layout, metric, batch, within, found, trail, self._budget, places, distances, rows
                )
                batch, places = batch[done:], places[done:]
                visits.append(measured)
                yield

        pool.run(answer, _batches(len(queries), threads), threads)
        return sum(visits)

    def visit(
        self,
        metric: Lp,
        queries: Array,
        radii: Array,
        threads: int,
        receive: Callable[[Batch], None],
        keep: bool,
    ) -> int:
        """Hand `receive` the rows within each radius, unsorted, or only their counts. Return the visits."""
        order, visits = self._by_locality(queries, threads), []

        def collect(span: slice) -> Iterator[None]:
            places, trail, size = order[span], Trail.of_depth(self._depth), _FIRST_ROOM * keep
            batch, reach = frozen(queries.take(places, axis=0), np.float64), frozen(radii.take(places))
            while len(places):
                room = Within.of_size(size)
                counts = np.zeros(len(places), np.int64)
                done, measured = collect_within(
                    self._layout, metric, batch, reach, trail, self._budget, room, counts
                )
                receive(room.emptied(places[:done], counts[:done]))
                size = max(size, 2 * int(counts.max()) * keep)
                batch, reach, places = batch[done:], reach[done:], places[done:]
                visits.append(measured)
                yield

        pool.run(collect, _batches(len(queries), threads), threads)
        return sum(visits)

    def _by_locality(self, queries: Array, threads: int) -> Array:
        if len(queries) > 8 * _QUERY_GROUP and self._layout.points.nbytes > _CACHED_BYTES:
            return partition(queries, _QUERY_GROUP, threads)[0]
        return np.arange(len(queries), dtype=np.int32)


def _batches(queries: int, threads: int) -> list[slice]:
    return pool.spans(queries, min(_LARGEST_BATCH, max(_SMALLEST_BATCH, queries // (8 * threads))))


def _build(data: Array, points: Array, threads: int) -> tuple[Array, Cells, Array]:
    """Fill `points`, and return the order, the cells and the boxes of the leaves.

    Splitting reads a cell's rows from all over the data. So only a trunk is split in place, down to
    branches that fit in the cache, and each branch is gathered and finished on its own.
    """
    columns, branch_size = data.shape[1], max(_SMALLEST_BRANCH, _BRANCH_BYTES // data[0].nbytes)
    if len(data) <= branch_size:
        return _build_branch(data, points)
    order, trunk = partition(data, branch_size, threads)
    tips = (trunk.size > 0) & (trunk.child == 0)
    starts, sizes = trunk.start[tips].tolist(), trunk.size[tips].tolist()
    branches: dict[int, tuple[Cells, Array]] = {}

    def grow(tip: int) -> None:
        rows = order[starts[tip] : starts[tip] + sizes[tip]]
        inner_order, cells, boxes = _build_branch(
            frozen(data.take(rows, axis=0)), points[starts[tip] * columns :]
        )
        rows[:], branches[tip] = rows.take(inner_order), (cells, boxes)

    pool.run(grow, range(len(starts)), threads)
    parts = [(trunk, np.zeros((len(tips), columns, 2, FANOUT), data.dtype))]
    parts += [branches[tip] for tip in range(len(starts))]
    roots = np.cumsum([len(boxes) for _, boxes in parts[:-1]])
    trunk.child[tips] = roots
    for tip, (cells, _) in branches.items():
        cells.start[:] += starts[tip]
        cells.child[cells.child > 0] += roots[tip]
    return order, join([cells for cells, _ in parts]), np.concatenate([boxes for _, boxes in parts])


def _build_branch(data: Array, points: Array) -> tuple[Array, Cells, Array]:
    order, cells = partition(data, LEAF_SIZE, 1)
    boxes = np.zeros((len(cells.size), data.shape[1], 2, FANOUT), data.dtype)
    _fill_leaves(data, order, cells, points, boxes)
    return order, cells, boxes


@kernel
def _fill_leaves(data: Array, order: Array, cells: Cells, points: Array, boxes: Array) -> None:
    """Copy each leaf's rows in, column by column, and take their box."""
    columns = data.shape[1]
    for node in range(len(boxes)):
        for cell in range(FANOUT):
            start, size = cells.start[node, cell], cells.size[node, cell]
            if size == 0 or cells.child[node, cell]:
                continue
            for j in range(columns):
                low = high = data[order[start], j]
                for i in range(size):
                    value = data[np.uint32(order[np.uint64(start + i)]), j]
                    points[np.uint64(start * columns + j * size + i)] = value
                    low, high = minimum(low, value), maximum(high, value)
                boxes[node, j, 0, cell], boxes[node, j, 1, cell] = low, high


@kernel
def _enclose_children(cells: Cells, boxes: Array, depths: Array) -> None:
    """Give every other cell the box around its child's boxes, and count the levels below each node."""
    for node in range(len(boxes) - 1, -1, -1):
        for cell in range(FANOUT):
            child = cells.child[node, cell]
            if child:
                depths[node] = max(depths[node], depths[child] + 1)
                for j in range(boxes.shape[1]):
                    boxes[node, j, 0, cell], boxes[node, j, 1, cell] = _extent(
                        boxes[child, j], cells.size[child]
                    )


@inline
def _extent(sides: Array, sizes: Array) -> tuple[float, float]:
    low, high = sides[0, 0], sides[1, 0]
    for cell in range(FANOUT):
        if sizes[cell]:
            low, high = minimum(low, sides[0, cell]), maximum(high, sides[1, cell])
    return low, high


@kernel
def _empty_leaves(tree: Layout, data: Array) -> None:
    columns = data.shape[1]
    for node in range(len(tree.boxes)):
        for cell in range(FANOUT):
            start, size = tree.cells.start[node, cell], tree.cells.size[node, cell]
            for i in range(0 if tree.cells.child[node, cell] else size):
                for j in range(columns):
                    data[tree.order[start + i], j] = tree.points[start * columns + j * size + i]
