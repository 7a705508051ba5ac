"""The k-d partition: split rows by axis-parallel planes until every cell is small or holds one point.

A node of the tree is about four levels of binary splits, and has up to FANOUT cells. Only row numbers
move, and they keep their order within a cell. Equal values never straddle a plane, so all copies of a
point end in one cell, lowest row first: a *pile*, which is never split however large it is.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import GOLDEN, Array
from nearline.runtime.kernels.compile import inline, kernel, outline
from nearline.runtime.parallel import threads as pool
from nearline.runtime.simd import bit_count, bits, fill, highest, load, lowest, maximum, minimum, store

FANOUT = 16
# Rows sampled to choose a plane. Their median cuts a cell within about 9% of its middle.
_SAMPLE = 32
# Cells come out at about 0.7 of the size aimed at, so aiming at this share of a node about fills its places.
_GROWTH = 14
# Cells up to this size are cut where their leaves come out nearly full: halving leaves them 3/4 full.
_PACKED_ROWS = 256
_PACKING_TRIES = 6
_ROWS_PER_TASK = 1 << 16
_UNDONE = -1  # as the child of a cell that has yet to be split
_NO_COLUMN = -1  # no plane divides a pile


class NodeCells(NamedTuple):
    """The cells of each node, in arrays of shape (nodes, FANOUT). A node is numbered before its children."""

    start: Array  # where the cell's rows begin in the order
    size: Array  # 0 in an unused place
    child: Array  # the node that splits it further; 0 for a leaf or a pile


def partition(data: Array, leaf_size: int, threads: int) -> tuple[Array, NodeCells]:
    """The row numbers of `data` in the order of the leaves, and the cells. `leaf_size` is at least _SAMPLE."""
    order = np.arange(len(data), dtype=np.int32)
    return order, _split(data, order, leaf_size, threads, only_root=len(data) > _ROWS_PER_TASK)


def _split(data: Array, rows: Array, leaf_size: int, threads: int, *, only_root: bool = False) -> NodeCells:
    """Reorder these row numbers, and return their cells. Each cell that one kernel call leaves undone is a task."""
    room = np.zeros((3, 1 if only_root else 1 + len(rows) // leaf_size, FANOUT), np.int32)
    sample = np.empty((data.shape[1], _SAMPLE))
    line = np.empty(_PACKED_ROWS + _SAMPLE)
    nodes, is_done = _split_nodes(data, rows, np.empty_like(rows), room, leaf_size, sample, line)
    used = room[:, :nodes].copy()
    trunk = NodeCells(used[0], used[1], used[2])
    if is_done:
        return trunk
    return grafted(
        trunk, trunk.child == _UNDONE, lambda _, span: _split(data, rows[span], leaf_size, 1), threads
    )


def grafted(
    trunk: NodeCells, is_tip: Array, grow: Callable[[int, slice], NodeCells], threads: int
) -> NodeCells:
    """The trunk's nodes, and then those of a branch below each cell in the mask.

    `grow` makes a branch from its number and the places of its rows.
    """
    starts = trunk.start[is_tip].tolist()
    sizes = trunk.size[is_tip].tolist()
    grown: dict[int, NodeCells] = {}

    def grow_tip(tip: int) -> None:
        grown[tip] = grow(tip, slice(starts[tip], starts[tip] + sizes[tip]))

    pool.run(grow_tip, range(len(starts)), threads)
    branches = [grown[tip] for tip in range(len(starts))]
    roots = np.cumsum([len(part.size) for part in (trunk, *branches[:-1])])
    trunk.child[is_tip] = roots
    for branch, start, root in zip(branches, starts, roots, strict=True):
        branch.start[:] += start
        branch.child[branch.child > 0] += root
    return NodeCells(*(np.concatenate(field) for field in zip(trunk, *branches, strict=True)))


@kernel
def _split_nodes(
    data: Array, order: Array, spare: Array, room: Array, leaf_size: int, sample: Array, line: Array
) -> tuple[int, bool]:
    """Split node after node, in the zeroed fields of a `NodeCells`. Return their number, and whether all had room."""
    cells = NodeCells(room[0], room[1], room[2])
    cells.size[0, 0] = len(order)
    node = 0
    nodes = 1
    is_done = True
    while node < nodes:
        _split_node(data, order, spare, cells, node, leaf_size, sample, line)
        for cell in range(FANOUT):
            if cells.child[node, cell] and nodes == len(cells.child):
                cells.child[node, cell] = _UNDONE
                is_done = False
            elif cells.child[node, cell]:
                cells.child[node, cell] = nodes
                cells.start[nodes, 0] = cells.start[node, cell]
                cells.size[nodes, 0] = cells.size[node, cell]
                nodes += 1
        node += 1
    return nodes, is_done


@inline
def _split_node(
    data: Array,
    order: Array,
    spare: Array,
    cells: NodeCells,
    node: int,
    leaf_size: int,
    sample: Array,
    line: Array,
) -> None:
    """Halve the node's largest cell until it has enough. Set `child` to 1 where more splits are due."""
    start = cells.start[node]
    size = cells.size[node]
    divisible = cells.child[node]
    aim = leaf_size
    while aim * _GROWTH < size[0]:
        aim *= _GROWTH
    divisible[0] = size[0] > leaf_size
    used = 1
    while used < FANOUT:
        cell = _largest_divisible(size, divisible, used)
        if not divisible[cell] or size[cell] <= aim:
            break
        rows = order[start[cell] : start[cell] + size[cell]]
        column, plane = _choose_plane(data, rows, sample)
        if column == _NO_COLUMN:
            divisible[cell] = False
            continue
        if len(rows) <= _PACKED_ROWS:
            plane = _pack_leaves(data, rows, column, plane, leaf_size, line)
        below = _divide(data, rows, spare, column, plane)
        start[used] = start[cell] + below
        size[used] = size[cell] - below
        size[cell] = below
        divisible[cell] = size[cell] > leaf_size
        divisible[used] = size[used] > leaf_size
        used += 1


@inline
def _largest_divisible(size: Array, divisible: Array, used: int) -> int:
    """The largest cell that can be divided, or the first if none can. The products spare a branch."""
    cell = 0
    for other in range(used):
        if size[other] * divisible[other] > size[cell] * divisible[cell]:
            cell = other
    return cell


@inline
def _choose_plane(data: Array, rows: Array, sample: Array) -> tuple[int, float]:
    """A column and a value with rows both below it and at or above it: the median of a sample's widest column."""
    step = len(rows) / _SAMPLE
    for i in range(_SAMPLE):
        jitter = i * GOLDEN - int(i * GOLDEN)  # a fixed stride would keep in step with gridded data
        row = rows[int((i + jitter) * step)]
        for j in range(data.shape[1]):
            sample[j, i] = data[row, j]
    column = _NO_COLUMN
    widest = 0.0
    for j in range(data.shape[1]):
        values = load(sample, j * _SAMPLE, _SAMPLE)
        spread = highest(values) - lowest(values)
        if spread > widest:
            column = j
            widest = spread
    if column == _NO_COLUMN:
        return _plane_beside_pile(data, rows, sample)
    # To spare a branch, each value's unevenness and place make one number, of which the least is kept. The smallest
    # value is the least even choice of all, so it never wins.
    values = load(sample, column * _SAMPLE, _SAMPLE)
    best = 2 * _SAMPLE * _SAMPLE
    for i in range(_SAMPLE):
        unevenness = abs(2 * bit_count(bits(values < sample[column, i])) - _SAMPLE)
        best = min(best, unevenness * _SAMPLE + i)
    return column, sample[column, best % _SAMPLE]


@inline
def _pack_leaves(data: Array, rows: Array, column: int, plane: float, leaf_size: int, line: Array) -> float:
    """Move the plane, by interpolating in the counts, until its two sides need no more leaves than the whole."""
    leaves = (len(rows) + leaf_size - 1) // leaf_size
    most = leaves // 2 * leaf_size  # rows below the plane
    least = len(rows) - (leaves - leaves // 2) * leaf_size
    low = math.inf
    high = -math.inf
    for i in range(len(rows)):
        line[i] = data[np.uint32(rows[i]), column]
        low = minimum(low, line[i])
        high = maximum(high, line[i])
    store(line, len(rows), fill(math.inf, _SAMPLE, 1))
    below_low = 0
    below_high = len(rows)
    trial = plane
    for _ in range(_PACKING_TRIES):
        below = 0
        for i in range(0, len(rows), _SAMPLE):
            below += bit_count(bits(load(line, i, _SAMPLE) < trial))
        if least <= below <= most:
            return trial
        if below < least:
            low = trial
            below_low = below
        else:
            high = trial
            below_high = below
        trial = low + (high - low) * ((least + most) / 2 - below_low) / (below_high - below_low)
    return plane


@outline
def _plane_beside_pile(data: Array, rows: Array, sample: Array) -> tuple[int, float]:
    """For a sample that is all one point, a plane as close to it as possible, on the side of any other row."""
    for row in rows:
        for j in range(data.shape[1]):
            if data[row, j] < sample[j, 0]:
                return j, sample[j, 0]
            if data[row, j] > sample[j, 0]:
                return j, np.nextafter(sample[j, 0], math.inf)
    return _NO_COLUMN, 0.0


@inline
def _divide(data: Array, rows: Array, spare: Array, column: int, plane: float) -> int:
    """Move the rows below the plane to the front, keeping their order, and return how many there are.

    To spare a branch every row is written to both sides, and counted on one.
    """
    below = np.uint64(0)
    for i in range(np.uint64(len(rows))):
        row = rows[i]
        rows[below] = row
        spare[i - below] = row
        below += np.uint64(data[np.uint32(row), column] < plane)
    for i in range(below, np.uint64(len(rows))):
        rows[i] = spare[i - below]
    return int(np.int64(below))
