"""The filtered scan: score every pair by a quick rule, and measure only the rows that its limit cannot exclude.

A row that passes goes on its query's *shortlist*. Now and then the list is *settled*: its most promising rows are
measured, which tightens the limit and so excludes most of the others unmeasured.
"""

import math
import threading
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.kernels.compile import KeyedCalls, inline, kernel, outline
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
from nearline.search.filters.cascade import StageUse
from nearline.search.filters.filters import Filter, Scorer, ScoringRoom, scorer_of, set_limit
from nearline.search.filters.tiles import TILE_ROWS
from nearline.search.metrics.protocol import GROUP
from nearline.search.results.nearest import worst_distances
from nearline.search.scan.verify import QueryBatch, verify

_LANES = 16
_PADDING = 2 * _LANES  # past a shortlist's room, for the rows of one more tile and a vector of NaN
_CUT_TRIES = 8
_MOST_KEPT_BYTES = 1 << 20

# The more it costs to measure a row, the longer it pays to wait before settling. A list waits for 3k new rows, and for
# k more with every 48 columns, up to 8k. It has a spare place for each column, up to 768.
_LEAST_WAIT = 3
_MOST_WAIT = 8
_COLUMNS_PER_WAIT = 48
_MOST_EXTRA_ROOM = 768


class _Shortlists(NamedTuple):
    """For each query, the rows that are neither excluded nor measured."""

    scores: Array
    rows: Array
    lengths: Array
    due: Array  # the length at which a list is next settled
    chosen: Array  # scratch: the rows to measure, and in its last GROUP places the rows of the present tile


def shortlist_room(k: int, columns: int) -> int:
    """The most rows that a shortlist holds."""
    return _fresh_rows(k, columns) + k + _LANES + min(columns, _MOST_EXTRA_ROOM)


def _fresh_rows(k: int, columns: int) -> int:
    """How many rows join a list before it is settled again."""
    return min(_LEAST_WAIT + columns // _COLUMNS_PER_WAIT, _MOST_WAIT) * k + 2 * GROUP


class _Workspace(NamedTuple):
    shape: Hashable  # all that its arrays depend on
    room: ScoringRoom
    lists: _Shortlists


class _SpareWorkspace(threading.local):
    """The workspace of a thread's last scan, if that was small. Making one would be much of such a scan's time."""

    kept: _Workspace | None = None

    def take(self, use: StageUse, count: int, width: int) -> _Workspace:
        """A workspace for this many queries, with shortlists of this width, which are empty."""
        rule = use.stage.filter.rule
        shape = rule.code_format, use.stage.columns, use.singly, count, width
        kept = self.kept
        self.kept = None
        if kept is not None and kept.shape == shape:
            return kept
        lists = _Shortlists(
            scores=np.empty((count, width), np.float32),
            rows=np.empty((count, width), np.int32),
            lengths=np.zeros(count, np.int64),
            due=np.empty(count, np.int64),
            chosen=np.empty(width, np.int32),
        )
        return _Workspace(
            shape, ScoringRoom.of_shape(rule, count, use.stage.columns, singly=use.singly), lists
        )

    def put_back(self, workspace: _Workspace) -> None:
        _, room, lists = workspace
        if 2 * lists.scores.nbytes + room.queries.codes.nbytes + room.block.codes.nbytes <= _MOST_KEPT_BYTES:
            self.kept = workspace


_spare_workspace = _SpareWorkspace()


class FilteredScan:
    """The filtered scan of one batch of queries, which is to be shown the rows part by part, and then finished."""

    def __init__(self, batch: QueryBatch, use: StageUse) -> None:
        count, columns = batch.queries.shape
        k = batch.found.k
        self._batch = batch
        self._filter = use.stage.filter
        self._key = self._filter.key, use.singly
        self._fresh = _fresh_rows(k, columns)
        self._workspace = _spare_workspace.take(use, count, shortlist_room(k, columns) + _PADDING)
        _, self._room, self._lists = self._workspace
        self._lists.due[:] = self._fresh
        points = use.stage.place(batch.queries)
        self._scorer = scorer_of(
            self._filter, points, worst_distances(batch.found), self._room, singly=use.singly
        )
        self._shown = 0
        self._verified = 0

    def show(self, rows: Array) -> None:
        """Take these row numbers into account."""
        self._verified += _keyed_sweep(
            self._key, self._batch, self._filter, self._scorer, self._room, self._lists, rows, self._fresh
        )
        self._shown += len(rows)

    def measured_share(self) -> float:
        """The share of pairs measured so far, beyond those that even a perfect filter would let through."""
        k = self._batch.found.k
        usual = (k + GROUP) * math.log2(2 + self._shown / k)
        return (self._verified / len(self._batch.queries) - usual) / self._shown

    def finish(self) -> None:
        """Settle what is left on the shortlists."""
        _keyed_settle_all(self._filter.key, self._batch, self._filter, self._room, self._lists)
        _spare_workspace.put_back(self._workspace)


@kernel
def _sweep(
    batch: QueryBatch,
    filter: Filter,
    scorer: Scorer,
    room: ScoringRoom,
    lists: _Shortlists,
    numbers: Array,
    fresh: int,
) -> int:
    """Score these rows against every query, and shortlist those that pass. Return how many pairs were measured."""
    verified = 0
    lanes = room.tile.shape[1]
    longest = lists.rows.shape[1] - _PADDING
    for first in range(0, len(numbers), len(room.block.errors)):
        rows = numbers[first : first + len(room.block.errors)]
        scorer.fill_block(filter, numbers[first:], room.block, room.values)
        for panel in range(scorer.panel_count()):
            top = 0
            while top < len(rows):
                top, hits = scorer.next_hit(filter.rule, room, panel, top, len(rows))
                tile_rows = (
                    load_first(rows, top, min(TILE_ROWS, len(rows) - top), GROUP)
                    if hits
                    else fill(np.int32(0), GROUP, 1)
                )
                store(lists.chosen, len(lists.chosen) - GROUP, tile_rows)
                while hits:
                    lane = np.uint64(first_bit(hits))
                    query = np.uint64(panel * lanes) + lane
                    hits = without_first_bit(hits)
                    if _shortlist(lists, query, room, lane) >= lists.due[query]:
                        verified += _settle(batch, filter, room, lists, np.int64(query), longest // 2)
                        lists.due[query] = min(2 * lists.lengths[query] + fresh, longest)
                top += TILE_ROWS
    return verified


@inline
def _shortlist(lists: _Shortlists, query: Any, room: ScoringRoom, lane: Any) -> Any:
    """Add the tile's rows that are within the query's limit, and return the new length.

    To spare a branch every row is written, and counted only if it is within the limit.
    """
    length = np.uint64(lists.lengths[query])
    limit = room.limits[query]
    for i in range(TILE_ROWS):
        score = room.tile[i, lane]
        row = lists.chosen[np.uint64(len(lists.chosen) - GROUP + i)]
        lists.scores[query, length] = score
        lists.rows[query, length] = row
        length += np.uint64(score <= limit)
    lists.lengths[query] = length
    return np.int64(length)


@outline
def _settle(
    batch: QueryBatch, filter: Filter, room: ScoringRoom, lists: _Shortlists, query: Any, most: Any
) -> int:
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
        verify(batch, batch.queries[query], lists.chosen[:chosen], found)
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


@kernel
def _settle_all(batch: QueryBatch, filter: Filter, room: ScoringRoom, lists: _Shortlists) -> None:
    for query in range(len(batch.queries)):
        _settle(batch, filter, room, lists, query, np.int64(0))


_keyed_sweep = KeyedCalls(_sweep)
_keyed_settle_all = KeyedCalls(_settle_all)
