"""Building a tree: partition the rows, copy them into the leaves, and put a box around each cell."""

from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.runtime.kernels.compile import inline, kernel
from nearline.runtime.simd import kernel_view, maximum, minimum
from nearline.search.tree.partition import FANOUT, NodeCells, grafted, partition
from nearline.search.tree.traversal import LEAF_SIZE, TreeLayout

_BRANCH_BYTES = 1 << 20
_SMALLEST_BRANCH = 4096  # rows; below this the calls cost more than the cache saves


def build(data: Array, threads: int) -> tuple[TreeLayout, int]:
    """The tree of these rows, and its number of levels."""
    rows = _computable(data)
    points = np.zeros(rows.size + LEAF_SIZE, rows.dtype)  # the last vector reads past the last row
    order, cells, boxes = _subtree(rows, points, threads)
    depths = np.zeros(len(boxes), np.int32)
    _enclose_children(cells, boxes, depths)
    points = kernel_view(points.astype(data.dtype, copy=False))
    for array in (points, order, boxes, *cells):
        array.setflags(write=False)
    return TreeLayout(points, order, boxes, cells), depths.item(0) + 1


def locality_order(data: Array) -> Array:
    """The row numbers, in an order that keeps near rows together."""
    order, _ = partition(_computable(data), LEAF_SIZE, threads=1)
    return order


def _computable(data: Array) -> Array:
    """The data in a type that the kernels of a build can compare."""
    return frozen(data, np.float32) if data.dtype.char == "e" else data


class _Subtree(NamedTuple):
    order: Array  # the row numbers, leaf by leaf
    cells: NodeCells
    boxes: Array  # so far only those of the leaves


def _subtree(data: Array, points: Array, threads: int) -> _Subtree:
    """Partition the rows, and copy them into `points`.

    Splitting reads a cell's rows from all over the data. So only a trunk is split in place, down to
    branches that fit in the cache, and each branch is gathered and finished on its own.
    """
    columns = data.shape[1]
    branch_size = max(_SMALLEST_BRANCH, _BRANCH_BYTES // (columns * data.itemsize))
    if len(data) <= branch_size:
        return _branch(data, points)
    order, trunk = partition(data, branch_size, threads)
    boxes = {-1: _empty_boxes(trunk, data)}

    def grow(tip: int, span: slice) -> NodeCells:
        rows = order[span]
        branch = _branch(frozen(data.take(rows, axis=0)), points[span.start * columns :])
        rows[:] = rows.take(branch.order)
        boxes[tip] = branch.boxes
        return branch.cells

    cells = grafted(trunk, (trunk.size > 0) & (trunk.child == 0), grow, threads)
    return _Subtree(order, cells, np.concatenate([boxes[tip] for tip in sorted(boxes)]))


def _branch(data: Array, points: Array) -> _Subtree:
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
