"""The walk of one query through the tree: nearest cell first, entering only those that could hold a better row.

The cells of a node and the rows of a leaf are both taken in order of their totals (see `metrics`).
To pick the next one without a branch, each total becomes an int32 *key*: its leading bits, with its lane
number in the last five. Keys only order the visits and end them early. They round down while the limit's
key rounds up, so nothing within the limit is passed over, and the exact total decides.
"""

from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.kernels.compile import inline, kernel
from nearline.runtime.simd import (
    Vector,
    bit_count,
    bits,
    fill,
    first_bit,
    high_word,
    lane_numbers,
    load,
    lowest,
    maximum,
    minimum,
    prefetch,
    store,
    to_float,
    where,
    without_first_bit,
)
from nearline.search.metrics.reference import Lp, Point
from nearline.search.results.nearest import NO_ROW, Nearest
from nearline.search.results.neighbourhoods import Within
from nearline.search.tree.partition import FANOUT, Cells

LEAF_SIZE = 32
_HALF = LEAF_SIZE // 2  # a whole leaf at once would spill registers
_LANE = LEAF_SIZE - 1
_SPARE_OFFERS = 2  # picking a row out costs about as much as offering it
_SPENT = 2**31 - 1  # above the key of infinity


class Layout(NamedTuple):
    """A built tree."""

    points: Array  # flat; the leaf at `start` is a (columns, size) block at start × columns
    order: Array  # the row number of each point
    boxes: Array  # (nodes, columns, low and high, FANOUT)
    cells: Cells


class _Leaf(NamedTuple):
    start: int
    size: int
    next_start: int  # of the cell that is likely to be visited next


class Trail(NamedTuple):
    """The way from the root to the present node, with what is left to visit at each level."""

    nodes: Array
    keys: Array
    bounds: Array
    leaf_totals: Array

    @classmethod
    def of_depth(cls, depth: int) -> "Trail":
        keys, bounds = np.empty((depth, FANOUT), np.int32), np.empty(depth * FANOUT)
        return cls(np.empty(depth, np.int64), keys, bounds, np.empty(LEAF_SIZE))


@kernel
def answer_queries(
    tree: Layout,
    metric: Lp,
    queries: Array,
    within: float,
    lists: Nearest,
    trail: Trail,
    budget: int,
    places: Array,
    distances: Array,
    rows: Array,
) -> tuple[int, int]:
    """Answer query i in row `places[i]`, until `budget` visits are spent. Return the queries and visits made."""
    found, done, visits = lists.of(0), 0, 0
    while done < len(queries) and visits < budget:
        place = places[done]
        for at in (place * found.k, (place + 1) * found.k - 1):
            prefetch(distances, at)
            prefetch(rows, at)
        found.clear(within)
        visits += _search(tree, metric, queries[done], found, trail)
        found.write(distances[place], rows[place])
        done += 1
    return done, visits


@kernel
def collect_within(
    tree: Layout,
    metric: Lp,
    queries: Array,
    radii: Array,
    trail: Trail,
    budget: int,
    room: Within,
    counts: Array,
) -> tuple[int, int]:
    """Collect for one query after another until `budget` or the room, if there is any, is spent. Count for each."""
    done = visits = 0
    room.filled[0] = 0
    while done < len(queries) and visits < budget:
        before = room.filled[0]
        sure = -1.0 if len(room.rows) else metric.sure(radii[done])
        found = Within(room.distances, room.rows, room.filled, radii[done], NO_ROW, sure)
        visits += _search(tree, metric, queries[done], found, trail)
        counts[done] = room.filled[0] - before
        visits += counts[done] // LEAF_SIZE * (sure < 0)
        if room.filled[0] >= len(room.rows) > 0:
            break
        done += 1
    return done, visits


@inline
def _search(tree: Layout, metric: Lp, query: Array, found: Nearest | Within, trail: Trail) -> int:
    limit, level, node, visits = metric.reach(found.worst()), 0, 0, 1
    keys = _measure_node(tree, metric, query, node, trail.bounds, level)
    while True:
        key = lowest(keys)
        if key > high_word(limit) | _LANE:  # nothing more here: back up
            if level == 0:
                return visits
            level -= 1
            node, keys = trail.nodes[level], load(trail.keys, level * FANOUT, FANOUT)
            continue
        keys, cell = where(keys == key, _SPENT, keys), key & _LANE
        if trail.bounds[level * FANOUT + cell] > limit:
            continue
        visits += 1
        size = tree.cells.size[node, cell]
        if found.only_counts() and found.takes_whole(_farthest(tree, metric, query, node, cell), size):
            continue
        child = tree.cells.child[node, cell]
        if child:
            trail.nodes[level] = node
            store(trail.keys, level * FANOUT, keys)
            level, node = level + 1, child
            keys = _measure_node(tree, metric, query, node, trail.bounds, level)
        else:
            key = lowest(keys)
            following = key & _LANE if key <= high_word(limit) | _LANE else cell
            leaf = _Leaf(tree.cells.start[node, cell], size, tree.cells.start[node, following])
            limit = _search_leaf(tree, metric, query, leaf, found, limit, trail.leaf_totals)


@inline
def _keys(totals: Vector, in_use: Vector) -> Vector:
    return where(in_use, high_word(totals) & ~_LANE | lane_numbers(totals), _SPENT)


@inline
def _measure_node(tree: Layout, metric: Lp, query: Array, node: int, bounds: Array, level: int) -> Vector:
    """Store the least total that a row in each cell could have, and return their keys."""
    totals = fill(0.0, FANOUT, 1)
    for j in range(len(query)):
        at = (node * len(query) + j) * 2 * FANOUT
        low = to_float(load(tree.boxes, at, FANOUT), np.float64)
        high = to_float(load(tree.boxes, at + FANOUT, FANOUT), np.float64)
        totals = metric.add(totals, minimum(maximum(low, query[j]), high) - query[j])
    prefetch(tree.cells.start, node * FANOUT)
    prefetch(tree.cells.child, node * FANOUT)
    store(bounds, level * FANOUT, totals)
    return _keys(totals, load(tree.cells.size, node * FANOUT, FANOUT) > 0)


@inline
def _farthest(tree: Layout, metric: Lp, query: Array, node: int, cell: int) -> float:
    """The greatest total that a row in the cell could have."""
    total = 0.0
    for j in range(len(query)):
        low, high = tree.boxes[node, j, 0, cell], tree.boxes[node, j, 1, cell]
        total = metric.add(total, max(query[j] - low, high - query[j]))
    return total


@inline
def _measure_leaf(tree: Layout, metric: Lp, query: Array, leaf: _Leaf, limit: float, totals: Array) -> int:
    """Store the total of each row, and return a bit for each that is within the limit."""
    first, ahead, hits = leaf.start * len(query), leaf.next_start * len(query), 0
    for lane in range(0, LEAF_SIZE, _HALF):
        half = fill(0.0, _HALF, 1)
        for j in range(len(query)):
            column = to_float(load(tree.points, first + j * leaf.size + lane, _HALF), np.float64)
            half = metric.add(half, column - query[j])
            prefetch(tree.points, ahead)  # spread over this leaf's arithmetic, the next leaf's fetch is free
            prefetch(tree.points, ahead + 8)
            ahead += _HALF
        store(totals, lane, half)
        hits |= bits(half <= limit) << lane
    return hits & ((1 << leaf.size) - 1)


@inline
def _search_leaf(
    tree: Layout, metric: Lp, query: Array, leaf: _Leaf, found: Nearest | Within, limit: float, totals: Array
) -> float:
    """Offer the leaf's rows that are within the limit, and return the new limit."""
    if leaf.size > LEAF_SIZE:  # a pile: one distance, and no use for more than k copies
        distance = metric.measure(Point(tree.points, leaf.start * len(query), leaf.size), query)
        for i in range(min(leaf.size, found.k)):
            found.offer(distance, tree.order[leaf.start + i])
        return metric.reach(found.worst())
    prefetch(tree.order, leaf.start)
    prefetch(tree.order, leaf.start + leaf.size - 1)
    hits = _measure_leaf(tree, metric, query, leaf, limit, totals)
    if hits == 0:
        return limit
    if bit_count(hits) > found.k + _SPARE_OFFERS:  # pick out the k nearest, so that the others need no offer
        keys = _keys(load(totals, 0, LEAF_SIZE), lane_numbers(LEAF_SIZE) < leaf.size)
        for _ in range(found.k):
            key = lowest(keys)
            keys, i = where(keys == key, _SPENT, keys), key & _LANE
            _offer(tree, metric, query, leaf, i, totals[i], found)
            hits &= ~(1 << i)
        hits &= bits(load(totals, 0, LEAF_SIZE) <= metric.reach(found.worst()))
    while hits:
        i = first_bit(hits)
        hits = without_first_bit(hits)
        _offer(tree, metric, query, leaf, i, totals[i], found)
    return metric.reach(found.worst())


@inline
def _offer(
    tree: Layout, metric: Lp, query: Array, leaf: _Leaf, i: int, total: float, found: Nearest | Within
) -> None:
    point = Point(tree.points, leaf.start * len(query) + i, leaf.size)
    found.offer(metric.finish(total, point, query), tree.order[leaf.start + i])
