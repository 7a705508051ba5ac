"""The walk of one query through the tree: nearest cell first, entering only those that could hold a better row.

The cells of a node and the rows of a leaf are both taken in order of their totals (see `metrics`).
To pick the next one without a branch, each total becomes an int32 *key*: its leading bits, with its lane
number in the last five. Keys only order the visits and end them early. They round down while the limit's
key rounds up, so nothing within the limit is passed over, and the exact total decides.
"""

from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.compile import inline, kernel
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
)
from nearline.search.metrics import Lp, Point
from nearline.search.nearest import Nearest
from nearline.search.partition import FANOUT, Cells

LEAF_SIZE = 32
_LANE = LEAF_SIZE - 1
_SPARE_OFFERS = 2  # picking a row out costs about as much as offering it
_SPENT = 2**31 - 1  # above the key of infinity


class Layout(NamedTuple):
    """A built tree."""

    points: Array  # flat; the leaf at `start` is a (columns, size) block at start × columns
    order: Array  # the row number of each point
    boxes: Array  # (nodes, columns, low and high, FANOUT)
    cells: Cells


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


@inline
def _search(tree: Layout, metric: Lp, query: Array, found: Nearest, trail: Trail) -> int:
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
        child = tree.cells.child[node, cell]
        if child:
            trail.nodes[level] = node
            store(trail.keys, level * FANOUT, keys)
            level, node = level + 1, child
            keys = _measure_node(tree, metric, query, node, trail.bounds, level)
        else:
            start, size = tree.cells.start[node, cell], tree.cells.size[node, cell]
            limit = _search_leaf(tree, metric, query, start, size, found, limit, trail.leaf_totals)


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
    store(bounds, level * FANOUT, totals)
    return _keys(totals, load(tree.cells.size, node * FANOUT, FANOUT) > 0)


@inline
def _search_leaf(
    tree: Layout, metric: Lp, query: Array, start: int, size: int, found: Nearest, limit: float, spare: Array
) -> float:
    """Offer the leaf's rows that are within the limit, and return the new limit."""
    first = start * len(query)
    if size > LEAF_SIZE:  # a pile: one distance, and no use for more than k copies
        distance = metric.measure(Point(tree.points, first, size), query)
        for i in range(min(size, found.k)):
            found.offer(distance, tree.order[start + i])
        return metric.reach(found.worst())
    prefetch(tree.order, start)
    prefetch(tree.order, start + size - 1)
    totals = fill(0.0, LEAF_SIZE, 1)
    for j in range(len(query)):
        totals = metric.add(
            totals, to_float(load(tree.points, first + j * size, LEAF_SIZE), np.float64) - query[j]
        )
    hits = bits(totals <= limit) & ((1 << size) - 1)
    if hits == 0:
        return limit
    store(spare, 0, totals)
    if bit_count(hits) > found.k + _SPARE_OFFERS:  # pick out the k nearest, so that the others need no offer
        keys = _keys(totals, lane_numbers(LEAF_SIZE) < size)
        for _ in range(found.k):
            key = lowest(keys)
            keys, i = where(keys == key, _SPENT, keys), key & _LANE
            found.offer(
                metric.finish(spare[i], Point(tree.points, first + i, size), query), tree.order[start + i]
            )
            hits &= ~(1 << i)
        hits &= bits(totals <= metric.reach(found.worst()))
    while hits:
        i, hits = first_bit(hits), hits & (hits - 1)
        found.offer(
            metric.finish(spare[i], Point(tree.points, first + i, size), query), tree.order[start + i]
        )
    return metric.reach(found.worst())
