"""The walk of one query through the tree: nearest cell first, entering only those that could hold a better row.

The cells of a node and the rows of a leaf are both taken in order of their reduced distances (see `metrics.protocol`).
To pick the next one without a branch, each reduced distance becomes an int32 *key*: its leading bits, with its lane
number in the last five. Keys only order the visits and end them early. They round down while the limit's
key rounds up, so nothing within the limit is passed over, and the exact reduced distance decides.

One walk serves both kinds of search, which differ only in the collector that is offered the rows.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from nearline.runtime.arrays import Array, aligned
from nearline.runtime.kernels.compile import inline, kernel
from nearline.runtime.simd import (
    REGISTER_BITS,
    Vector,
    as_double,
    bit_count,
    bits,
    fill,
    first_bit,
    high_word,
    lane_numbers,
    load,
    lowest,
    prefetch,
    store,
    where,
    without_first_bit,
)
from nearline.search.metrics.protocol import AdditiveMetric, Point
from nearline.search.results.nearest import NO_ROW, TopK
from nearline.search.results.radius import NEVER_CERTAIN, RadiusCollector
from nearline.search.results.selection import EVERY_ROW
from nearline.search.tree.partition import FANOUT, NodeCells

LEAF_SIZE = 32
_PASS = (
    LEAF_SIZE if REGISTER_BITS == 512 else LEAF_SIZE // 2
)  # the rows of a leaf that fit the registers at once
_LANE_BITS = LEAF_SIZE - 1  # of a key
_SPARE_OFFERS = 2  # picking a row out costs about as much as offering it
_MOST_PICKED = (
    2  # for a larger k, ordering all rows of the first leaf is quicker than picking one after another
)
_SPENT = 2**31 - 1  # the key of what has been taken: above that of infinity
_FLOATS_PER_LINE = 8  # of the cache

_Found: TypeAlias = TopK | RadiusCollector


class TreeLayout(NamedTuple):
    """The arrays of a built tree."""

    points: Array  # a flat `kernel_view`; the leaf at `start` is a (columns, size) block at start × columns
    order: Array  # the row number of each point
    boxes: Array  # (nodes, columns, low and high, FANOUT)
    cells: NodeCells


class _Leaf(NamedTuple):
    start: int
    size: int
    next_start: int  # of the cell that is likely to be visited next


class Trail(NamedTuple):
    """The way from the root to the present node, with what is left to visit at each level."""

    nodes: Array
    keys: Array
    next_keys: Array  # the lowest of those
    bounds: Array  # the reduced distance to each cell's box
    leaf_reduced: Array  # the reduced distance to each row of the present leaf
    leaf_order: Array  # its lanes by their keys, and then scratch

    @classmethod
    def of_depth(cls, depth: int) -> "Trail":
        return cls(
            nodes=np.empty(depth, np.int64),
            keys=aligned((depth, FANOUT), np.int32),
            next_keys=np.empty(depth, np.int32),
            bounds=aligned((depth * FANOUT,), np.float64),
            leaf_reduced=aligned((LEAF_SIZE,), np.float64),
            leaf_order=aligned((2 * LEAF_SIZE,), np.int32),
        )


@kernel
def answer_queries(
    tree: TreeLayout,
    metric: AdditiveMetric,
    queries: Array,
    max_distance: float,
    lists: TopK,
    trail: Trail,
    budget: int,
    places: Array,
    distances: Array,
    rows: Array,
) -> tuple[int, int]:
    """Answer query i in row `places[i]`, until `budget` visits are spent. Return the queries done and visits made."""
    done = visits = 0
    while done < len(queries) and visits < budget:
        place = int(np.int64(places[done]))
        for at in (place * lists.k, (place + 1) * lists.k - 1):
            prefetch(distances, at)
            prefetch(rows, at)
        found = lists.reused_for(place)
        found.clear(max_distance)
        visits += _search(tree, metric, queries[done], found, trail)
        found.write(distances[place], rows[place])
        done += 1
    return done, visits


@kernel
def collect_within(
    tree: TreeLayout,
    metric: AdditiveMetric,
    queries: Array,
    radii: Array,
    places: Array,
    trail: Trail,
    budget: int,
    room: RadiusCollector,
    counts: Array,
) -> tuple[int, int]:
    """Collect and count the rows of one query after another. Return the queries done and visits made.

    Query i has the radius `radii[places[i]]`. This stops once `budget` visits are spent, or at a query that overflows
    the room, which is counted but not done. With no room at all, it only counts.
    """
    done = visits = 0
    room.filled[0] = 0
    while done < len(queries) and visits < budget:
        before = room.filled[0]
        counts_cells = room.admission.is_open and not len(room.rows)
        place = int(np.int64(places[done]))
        certain = metric.reduced_lower_bound(radii[place]) if counts_cells else NEVER_CERTAIN
        found = room.around(place, radii[place], certain)
        visits += _search(tree, metric, queries[done], found, trail)
        counts[done] = room.filled[0] - before
        if not found.only_counts():  # a pile is one visit, but each of its rows is work
            visits += counts[done] // LEAF_SIZE
        if room.filled[0] >= len(room.rows) > 0:
            break
        done += 1
    return done, visits


@kernel
def collect_around(
    tree: TreeLayout,
    metric: AdditiveMetric,
    query: Array,
    radius: float,
    trail: Trail,
    distances: Array,
    rows: Array,
    filled: Array,
) -> int:
    """Collect the rows of one query, as far as the arrays have room. Return how many there are."""
    filled[0] = 0
    found = RadiusCollector(distances, rows, filled, radius, NO_ROW, NEVER_CERTAIN, EVERY_ROW, 0)
    _search(tree, metric, query, found, trail)
    return filled[0]


@inline
def _search(tree: TreeLayout, metric: AdditiveMetric, query: Array, found: _Found, trail: Trail) -> int:
    """Offer every row that could be wanted. Return the number of nodes and leaves visited."""
    limit = metric.reduced_upper_bound(found.worst())
    level = node = int(np.int64(0))  # for a plain 0, the steps that take them would be compiled twice
    visits = 1
    keys = _measure_node(tree, metric, query, node, trail.bounds, level)
    key = lowest(keys)
    while True:
        if key > _key_of_limit(limit):  # nothing more here: back up
            if level == 0:
                return visits
            level -= 1
            node = trail.nodes[level]
            keys = load(trail.keys, level * FANOUT, FANOUT)
            key = trail.next_keys[level]
            continue
        keys = where(keys == key, _SPENT, keys)
        cell = key & _LANE_BITS
        key = lowest(keys)  # of the cell after this one
        if trail.bounds[level * FANOUT + cell] > limit:
            continue
        visits += 1
        size = tree.cells.size[node, cell]
        if found.only_counts() and found.takes_whole(_farthest(tree, metric, query, node, cell), size):
            continue
        child = tree.cells.child[node, cell]
        if child:
            trail.nodes[level] = node
            trail.next_keys[level] = key
            store(trail.keys, level * FANOUT, keys)
            level += 1
            node = child
            keys = _measure_node(tree, metric, query, node, trail.bounds, level)
            key = lowest(keys)
        else:
            following = key & _LANE_BITS if key <= _key_of_limit(limit) else cell
            leaf = _Leaf(tree.cells.start[node, cell], size, tree.cells.start[node, following])
            limit = _search_leaf(tree, metric, query, leaf, found, limit, trail)


@inline
def _keys(reduced: Vector, in_use: Vector) -> Vector:
    return where(in_use, high_word(reduced) & ~_LANE_BITS | lane_numbers(reduced), _SPENT)


@inline
def _key_of_limit(limit: float) -> int:
    return high_word(limit) | _LANE_BITS


@inline
def _measure_node(
    tree: TreeLayout, metric: AdditiveMetric, query: Array, node: int, bounds: Array, level: int
) -> Vector:
    """Store the least reduced distance that a row in each cell could have, and return their keys."""
    space = metric.space()
    reduced = fill(0.0, FANOUT, 1)
    for j in range(len(query)):
        at = (node * len(query) + j) * 2 * FANOUT
        low = as_double(load(tree.boxes, at, FANOUT))
        high = as_double(load(tree.boxes, at + FANOUT, FANOUT))
        reduced = metric.accumulate(reduced, space.box_gap(low, high, space.placed(query[j], j), j))
    prefetch(tree.cells.start, node * FANOUT)
    prefetch(tree.cells.child, node * FANOUT)
    store(bounds, level * FANOUT, reduced)
    return _keys(reduced, load(tree.cells.size, node * FANOUT, FANOUT) > 0)


@inline
def _farthest(tree: TreeLayout, metric: AdditiveMetric, query: Array, node: int, cell: int) -> float:
    """The greatest reduced distance that a row in the cell could have."""
    reduced = 0.0
    for j in range(len(query)):
        low = tree.boxes[node, j, 0, cell]
        high = tree.boxes[node, j, 1, cell]
        q = metric.space().placed(query[j], j)
        reduced = metric.accumulate(reduced, max(q - low, high - q))
    return reduced


@inline
def _measure_leaf(
    tree: TreeLayout, metric: AdditiveMetric, query: Array, leaf: _Leaf, limit: float, reduced: Array
) -> int:
    """Store the reduced distance of each row, and return a bit for each that is within the limit."""
    space = metric.space()
    first = leaf.start * len(query)
    ahead = leaf.next_start * len(query)
    hits = 0
    for lane in range(0, LEAF_SIZE, _PASS):
        some = fill(0.0, _PASS, 1)
        for j in range(len(query)):
            column = as_double(load(tree.points, first + j * leaf.size + lane, _PASS))
            some = metric.accumulate(some, space.gap(column, space.placed(query[j], j), j))
            # Spread over this leaf's arithmetic, the next leaf's fetch is free.
            for line in range(0, _PASS, _FLOATS_PER_LINE):
                prefetch(tree.points, ahead + line)
            ahead += _PASS
        store(reduced, lane, some)
        hits |= bits(some <= limit) << lane
    return hits & ((1 << leaf.size) - 1)


@inline
def _search_leaf(
    tree: TreeLayout,
    metric: AdditiveMetric,
    query: Array,
    leaf: _Leaf,
    found: _Found,
    limit: float,
    trail: Trail,
) -> float:
    """Offer the leaf's rows that are within the limit, and return the new limit."""
    reduced = trail.leaf_reduced
    if leaf.size > LEAF_SIZE:
        _offer_pile(tree, metric, query, leaf, found)
        return metric.reduced_upper_bound(found.worst())
    prefetch(tree.order, leaf.start)
    prefetch(tree.order, leaf.start + leaf.size - 1)
    hits = _measure_leaf(tree, metric, query, leaf, limit, reduced)
    if hits == 0:
        return limit
    # Once the k nearest have been taken, the others seldom need an offer.
    if found.k > _MOST_PICKED and found.is_blank():
        _order_lanes(_leaf_keys(reduced, leaf), trail.leaf_order)
        taken = 0
        for i in trail.leaf_order[: min(found.k, leaf.size)]:
            distance, row = _entry(tree, metric, query, leaf, int(np.int64(i)), reduced)
            taken = found.append(taken, distance, row)
            hits &= ~(1 << i)
        hits &= bits(load(reduced, 0, LEAF_SIZE) <= metric.reduced_upper_bound(found.worst()))
    elif bit_count(hits) > found.k + _SPARE_OFFERS:
        keys = _leaf_keys(reduced, leaf)
        for _ in range(found.k):
            key = lowest(keys)
            keys = where(keys == key, _SPENT, keys)
            distance, row = _entry(tree, metric, query, leaf, key & _LANE_BITS, reduced)
            found.offer(distance, row)
            hits &= ~(1 << (key & _LANE_BITS))
        hits &= bits(load(reduced, 0, LEAF_SIZE) <= metric.reduced_upper_bound(found.worst()))
    while hits:
        distance, row = _entry(tree, metric, query, leaf, first_bit(hits), reduced)
        found.offer(distance, row)
        hits = without_first_bit(hits)
    return metric.reduced_upper_bound(found.worst())


@inline
def _offer_pile(tree: TreeLayout, metric: AdditiveMetric, query: Array, pile: _Leaf, found: _Found) -> None:
    """A pile has one distance, and there is no use for more than k of its copies."""
    distance = metric.measure(Point(tree.points, pile.start * len(query), pile.size), query)
    admitted = 0
    for row in tree.order[pile.start : pile.start + pile.size]:
        found.offer(distance, int(np.int64(row)))
        admitted += found.admission.admits(found.query, int(np.int64(row)))
        if admitted == found.k:
            break


@inline
def _leaf_keys(reduced: Array, leaf: _Leaf) -> Vector:
    return _keys(load(reduced, 0, LEAF_SIZE), lane_numbers(LEAF_SIZE) < leaf.size)


@inline
def _order_lanes(keys: Vector, order: Array) -> None:
    """List the lanes in use by their keys. Each one's place is the number of smaller keys, so nothing waits."""
    store(order, LEAF_SIZE, keys)
    places = fill(np.int32(0), LEAF_SIZE, 1)
    for i in range(LEAF_SIZE):
        places = where(keys > order[LEAF_SIZE + i], places + 1, places)
    store(order, LEAF_SIZE, places)
    for i in range(LEAF_SIZE):
        order[np.uint32(order[LEAF_SIZE + i])] = i


@inline
def _entry(
    tree: TreeLayout, metric: AdditiveMetric, query: Array, leaf: _Leaf, i: int, reduced: Array
) -> tuple[float, int]:
    """The reference distance and the number of row i of a leaf that has been measured."""
    point = Point(tree.points, leaf.start * len(query) + i, leaf.size)
    distance = metric.from_reduced(reduced[np.uint64(i)], point, query)
    return distance, int(np.int64(tree.order[np.uint64(leaf.start + i)]))
