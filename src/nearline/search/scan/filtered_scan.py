"""The filtered scan: score every pair by a quick rule, and measure only the rows that its limit cannot exclude.

A row that passes goes on its query's shortlist. Now and then the most promising of those are measured, which
tightens the limit and so excludes most of the others unmeasured.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.kernels.compile import inline, kernel, outline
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
from nearline.search.filters.filters import Filter, Workspace, encode, limit_of, next_hit
from nearline.search.filters.tiles import TILE_ROWS
from nearline.search.results.nearest import limits_of
from nearline.search.scan.verify import GROUP, Problem, verify

_LANES = 16
_CUT_TRIES = 8


class _Shortlists(NamedTuple):
    """For each query, the rows that are neither excluded nor measured."""

    scores: Array
    rows: Array
    lengths: Array
    due: Array  # the length at which a list is next settled
    chosen: Array  # scratch


def shortlist_room(k: int, columns: int) -> int:
    """The more it costs to measure a row, the longer it pays to wait."""
    return _fresh_rows(k, columns) + k + 16 + min(columns, 768)


class FilteredScan:
    """One batch of queries, to be shown the rows part by part and then finished."""

    def __init__(self, problem: Problem, filter: Filter, points: Array, doubts: Array) -> None:
        """`points` and `doubts` are those of the queries."""
        count, k = len(points), problem.found.k
        self._problem, self._filter, self._fresh = problem, filter, _fresh_rows(k, problem.data.shape[1])
        self._space = Workspace.of(filter, points, doubts, limits_of(problem.found))
        shape = (count, shortlist_room(k, problem.data.shape[1]) + 2 * _LANES)
        self._lists = _Shortlists(
            np.empty(shape, np.float32),
            np.empty(shape, np.int32),
            np.zeros(count, np.int64),
            np.full(count, self._fresh),
            np.empty(shape[1], np.int32),
        )
        self._shown = self._verified = 0

    def show(self, rows: Array) -> None:
        """Take these row numbers into account."""
        self._verified += _sweep(self._problem, self._filter, self._space, self._lists, rows, self._fresh)
        self._shown += len(rows)

    def measured_share(self) -> float:
        """The share of pairs measured so far, beyond those that even a perfect filter would let through."""
        k = self._problem.found.k
        usual = (k + GROUP) * math.log2(2 + self._shown / k)
        return (self._verified / len(self._problem.queries) - usual) / self._shown

    def finish(self) -> None:
        """Settle what is left on the shortlists."""
        _settle_all(self._problem, self._filter, self._space, self._lists)


def _fresh_rows(k: int, columns: int) -> int:
    """How many rows join a list before it is settled again."""
    return (3 + min(columns // 48, 5)) * k + 2 * GROUP


@kernel
def _sweep(
    problem: Problem, filter: Filter, space: Workspace, lists: _Shortlists, numbers: Array, fresh: int
) -> int:
    """Return how many pairs were measured."""
    verified, lanes, room = 0, space.panels.shape[2], lists.rows.shape[1] - 2 * _LANES
    for first in range(0, len(numbers), len(space.block.codes)):
        rows = numbers[first : first + len(space.block.codes)]
        encode(filter, rows, space.values, space.block)
        for panel in range(len(space.panels)):
            top = 0
            while top < len(rows):
                top, hits = next_hit(filter.rule, space, panel, top, len(rows))
                listed = (
                    load_first(rows, top, min(TILE_ROWS, len(rows) - top), GROUP)
                    if hits
                    else fill(np.int32(0), GROUP, 1)
                )
                store(lists.chosen, len(lists.chosen) - GROUP, listed)
                while hits:
                    lane = np.uint64(first_bit(hits))
                    query = np.uint64(panel * lanes) + lane
                    hits = without_first_bit(hits)
                    if _shortlist(lists, query, space, lane) >= lists.due[query]:
                        verified += _settle(problem, filter, space, lists, np.int64(query), room // 2)
                        lists.due[query] = min(2 * lists.lengths[query] + fresh, room)
                top += TILE_ROWS
    return verified


@inline
def _shortlist(lists: _Shortlists, query: Any, space: Workspace, lane: Any) -> Any:
    """Add the tile's rows that are within the limit, with no branch to mispredict. Return the new length."""
    length, limit = np.uint64(lists.lengths[query]), space.limits[query]
    for i in range(TILE_ROWS):
        score = space.tile[i, lane]
        lists.scores[query, length], lists.rows[query, length] = (
            score,
            lists.chosen[np.uint64(len(lists.chosen) - GROUP + i)],
        )
        length += np.uint64(score <= limit)
    lists.lengths[query] = length
    return np.int64(length)


@outline
def _settle(
    problem: Problem, filter: Filter, space: Workspace, lists: _Shortlists, query: Any, most: Any
) -> int:
    """Measure the best on the list and drop what that excludes, until at most `most` are left. Return how many."""
    scores, rows, length = lists.scores[query], lists.rows[query], lists.lengths[query]
    wanted, verified = problem.found.k, 0
    while length:
        cut, chosen, kept = _cut(scores, length, wanted), np.uint64(0), np.uint64(0)
        for i in range(length):
            lists.chosen[chosen] = rows[i]
            chosen += np.uint64(scores[i] <= cut)
        verify(problem, query, lists.chosen[:chosen])
        problem.found.of(query).tighten()
        space.limits[query] = limit_of(filter, problem.found.of(query).worst(), space.queries, query)
        limit = space.limits[query]
        for i in range(length):
            score = scores[kept] = scores[i]
            rows[kept] = rows[i]
            kept += np.uint64((score > cut) & (score <= limit))
        length, wanted, verified = int(np.int64(kept)), 2 * wanted + GROUP, verified + int(np.int64(chosen))
        if length <= most:
            break
    lists.lengths[query] = length
    return verified


@inline
def _cut(scores: Array, length: int, wanted: int) -> Any:
    """A score that at least `wanted` are within, or all; if halving finds one soon, not many more."""
    enough = (wanted + wanted // 4 + GROUP - 1) // GROUP * GROUP
    if length <= enough:
        return np.float32(math.inf)
    store(scores, length, fill(np.float32(math.nan), _LANES, 1))
    lows, highs = fill(np.float32(math.inf), _LANES, 1), fill(np.float32(-math.inf), _LANES, 1)
    for i in range(0, length, _LANES):
        some = load(scores, i, _LANES)
        lows, highs = minimum(where(some > -math.inf, some, lows), lows), maximum(some, highs)
    low, high = lowest(lows), highest(highs)
    for _ in range(_CUT_TRIES):
        middle, count = np.float32(0.5) * (low + high), 0
        for i in range(0, length, _LANES):
            count += bit_count(bits(load(scores, i, _LANES) <= middle))
        if wanted <= count <= enough:
            return middle
        low, high = (middle, high) if count < wanted else (low, middle)
    return high


@kernel
def _settle_all(problem: Problem, filter: Filter, space: Workspace, lists: _Shortlists) -> None:
    for query in range(len(problem.queries)):
        _settle(problem, filter, space, lists, query, np.int64(0))
