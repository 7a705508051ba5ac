"""The rows that have passed a filter, and are yet to be measured.

A row that passes goes on its query's *shortlist*. Now and then the list is *settled*: its most promising rows are
measured, which tightens the limit and so excludes most of the others unmeasured. A `batch` here is a `QueryBatch`, or
anything with its `found` and `verify_for`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.kernels.compile import inline, outline
from nearline.runtime.simd import (
    bit_count,
    bits,
    fill,
    first_bit,
    highest,
    load,
    load_first,
    lowest,
    maximum,
    minimum,
    store,
    where,
    without_first_bit,
)
from nearline.search.filters.filters import Filter, ScoringRoom, set_limit
from nearline.search.filters.tiles import TILE_ROWS
from nearline.search.metrics.protocol import GROUP

_LANES = 16
_PADDING = 2 * _LANES  # past a shortlist's room, for the rows of one more tile and a vector of NaN
_CUT_TRIES = 8


class Shortlists(NamedTuple):
    """For each query, the rows that are neither excluded nor measured."""

    scores: Array
    rows: Array
    lengths: Array
    due: Array  # the length at which a list is next settled
    fresh: int  # how many rows join a list before it is settled again
    chosen: Array  # scratch: the rows to measure, and in its last GROUP places the rows of the present tile

    @classmethod
    def of_shape(cls, queries: int, room: int, fresh: int) -> "Shortlists":
        """Empty lists, each with room for this many rows, which is at least `fresh`."""
        width = room + _PADDING
        return cls(
            scores=np.empty((queries, width), np.float32),
            rows=np.empty((queries, width), np.int32),
            lengths=np.zeros(queries, np.int64),
            due=np.full(queries, fresh),
            fresh=fresh,
            chosen=np.empty(width, np.int32),
        )


def excess_share(measured: float, shown: int, k: int) -> float:
    """The share of a query's rows that were measured, beyond those that even a perfect filter would let through."""
    return (measured - (k + GROUP) * math.log2(2 + shown / k)) / shown


@inline
def add_tile(
    batch: Any, filter: Filter, room: ScoringRoom, lists: Shortlists, first_query: int, hits: int, rows: Array
) -> int:
    """Shortlist those of the first `rows` that pass in the room's tile, for each query that has a bit in `hits`.

    Return how many were measured. To spare a branch every row is written, and counted only if it is within the limit.
    """
    measured = 0
    store(lists.chosen, len(lists.chosen) - GROUP, load_first(rows, 0, min(TILE_ROWS, len(rows)), GROUP))
    while hits:
        lane = np.uint64(first_bit(hits))
        query = np.uint64(first_query) + lane
        hits = without_first_bit(hits)
        length = np.uint64(lists.lengths[query])
        limit = room.limits[query]
        for i in range(TILE_ROWS):
            score = room.tile[i, lane]
            lists.scores[query, length] = score
            lists.rows[query, length] = lists.chosen[np.uint64(len(lists.chosen) - GROUP + i)]
            length += np.uint64(score <= limit)
        lists.lengths[query] = length
        measured += settle_if_due(batch, filter, room, lists, int(np.int64(query)))
    return measured


@inline
def add_row(lists: Shortlists, query: int, row: int, score: float) -> None:
    """Shortlist one row."""
    own = np.uint64(query)
    length = np.uint64(lists.lengths[own])
    lists.scores[own, length] = score
    lists.rows[own, length] = row
    lists.lengths[own] += 1


@inline
def settle_if_due(batch: Any, filter: Filter, room: ScoringRoom, lists: Shortlists, query: int) -> int:
    """Return how many rows were measured."""
    own = np.uint64(query)
    if lists.lengths[own] < lists.due[own]:
        return 0
    longest = lists.rows.shape[1] - _PADDING
    measured = settle(batch, filter, room, lists, query, longest // 2)
    lists.due[own] = min(2 * lists.lengths[own] + lists.fresh, longest)
    return measured


@outline
def settle(batch: Any, filter: Filter, room: ScoringRoom, lists: Shortlists, query: Any, most: Any) -> int:
    """Measure the best on the list and drop what that excludes, until at most `most` are left.

    Return how many were measured. Both inner loops write every entry and count the wanted ones, to spare a branch.
    """
    scores = lists.scores[query]
    rows = lists.rows[query]
    length = lists.lengths[query]
    found = batch.found.of(query)
    wanted = found.k
    verified = 0
    while length:
        cut = _cut(scores, length, wanted)
        chosen = np.uint64(0)
        for i in range(length):
            lists.chosen[chosen] = rows[i]
            chosen += np.uint64(scores[i] <= cut)
        batch.verify_for(query, lists.chosen[:chosen], found)
        found.tighten()
        set_limit(filter.metric, filter.rule, room, query, found.worst())
        limit = room.limits[query]  # as rounded to float32
        kept = np.uint64(0)
        for i in range(length):
            score = scores[i]
            scores[kept] = score
            rows[kept] = rows[i]
            kept += np.uint64((score > cut) & (score <= limit))
        length = int(np.int64(kept))
        wanted = 2 * wanted + GROUP
        verified += int(np.int64(chosen))
        if length <= most:
            break
    lists.lengths[query] = length
    return verified


@inline
def _cut(scores: Array, length: int, wanted: int) -> Any:
    """A score that at least `wanted` of the list are within, or all. If bisection finds one soon, not many more are."""
    enough = (wanted + wanted // 4 + GROUP - 1) // GROUP * GROUP  # a quarter more, in whole groups
    if length <= enough:
        return np.float32(math.inf)
    store(scores, length, fill(np.float32(math.nan), _LANES, 1))
    lows = fill(np.float32(math.inf), _LANES, 1)
    highs = fill(np.float32(-math.inf), _LANES, 1)
    for i in range(0, length, _LANES):
        some = load(scores, i, _LANES)
        lows = minimum(where(some > -math.inf, some, lows), lows)
        highs = maximum(some, highs)
    low = lowest(lows)
    high = highest(highs)
    for _ in range(_CUT_TRIES):
        middle = np.float32(0.5) * (low + high)
        count = 0
        for i in range(0, length, _LANES):
            count += bit_count(bits(load(scores, i, _LANES) <= middle))
        if wanted <= count <= enough:
            return middle
        if count < wanted:
            low = middle
        else:
            high = middle
    return high
