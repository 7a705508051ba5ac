"""The filtered scan: score every pair in float32, and measure only the rows that `bounds` cannot exclude.

A row that passes goes on its query's shortlist. Most are excluded later, as the limit tightens, so the
reference distance is taken about k times for a query.
"""

from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import LINE_BYTES, Array, frozen
from nearline.runtime.compile import inline, kernel, outline
from nearline.runtime.simd import bits, fill, first_bit, load, load_column, lowest_of_rows, prefetch, store
from nearline.search.bounds import Frame, Framed, put_in_frame
from nearline.search.metrics import Metric, Point
from nearline.search.nearest import Nearest, empty_lists
from nearline.search.tiles import TILE_ROWS, empty_block, in_panels, padded_limits, score_tile

LANES = LINE_BYTES // 4
# Measuring one pair alone costs about as much as the plain scan spends on this many.
_VERIFY_COST = 24


class _Shortlists(NamedTuple):
    """For each query, the rows not yet excluded."""

    scores: Array
    rows: Array
    lengths: Array
    highs: Nearest  # the k smallest upper bounds on a score
    limits: Array  # no row with a higher score can be a neighbour
    slacks: Array


class _Problem(NamedTuple):
    metric: Metric
    data: Array
    queries: Array
    found: Nearest


def framed_queries(frame: Frame, queries: Array) -> tuple[Framed, Array]:
    """The queries in the frame, and their panels."""
    framed = Framed.around(np.empty(queries.shape, np.float32))
    put_in_frame(frame, queries, frozen(np.arange(len(queries), dtype=np.int32)), framed)
    return framed, in_panels(np.multiply(framed.values, frame.rule.query_factor, out=framed.values))


class FilteredScan:
    """One batch of queries, to be shown the rows part by part and then finished."""

    def __init__(self, metric: Metric, frame: Frame, data: Array, queries: Array, found: Nearest) -> None:
        count, room = len(queries), 2 * found.k + 64
        framed, self._panels = framed_queries(frame, queries)
        self._frame, self._problem = frame, _Problem(metric, data, queries, found)
        self._lists = _Shortlists(
            np.empty((count, room), np.float32),
            np.empty((count, room), np.int32),
            np.zeros(count, np.int64),
            empty_lists(count, found.k, np.inf),
            padded_limits(count, np.inf, np.float32),
            framed.slacks,
        )
        self._block = Framed.around(empty_block(data.shape[1], np.float32))
        self._tile = np.empty((TILE_ROWS, LANES), np.float32)
        self._shown = self._verified = 0

    def show(self, rows: Array) -> None:
        """Take these row numbers into account."""
        self._verified += _sweep(
            self._problem, self._frame, rows, self._panels, self._lists, self._block, self._tile
        )
        self._shown += len(rows)

    def is_pruning(self) -> bool:
        """Whether the bound has so far excluded enough rows to be worth its while."""
        queries, room = self._lists.rows.shape
        return self._verified <= queries * max(room, self._shown / _VERIFY_COST)

    def finish(self) -> None:
        """Measure what is left on the shortlists."""
        _verify_all(self._problem, self._lists)


@kernel
def _sweep(
    problem: _Problem,
    frame: Frame,
    row_numbers: Array,
    panels: Array,
    lists: _Shortlists,
    block: Framed,
    tile: Array,
) -> int:
    """Return how many pairs had to be measured to make room on the shortlists."""
    verified = 0
    for first in range(0, len(row_numbers), len(block.values)):
        rows = row_numbers[first : first + len(block.values)]
        put_in_frame(frame, problem.data, rows, block)
        for panel in range(len(panels)):
            top = 0
            while top < len(rows):
                top, hits = next_hit(frame, block, top, len(rows), panels, panel, lists.limits, tile)
                while hits:
                    lane = first_bit(hits)
                    query, hits = panel * LANES + lane, hits & (hits - 1)
                    for i in range(top, min(top + TILE_ROWS, len(rows))):
                        if tile[i - top, lane] <= lists.limits[query]:
                            _shortlist(lists, query, rows[i], tile[i - top, lane], block.slacks[i])
                            if lists.lengths[query] == lists.rows.shape[1]:
                                verified += _settle(problem, lists, query, lists.rows.shape[1] * 3 // 4)
                top += TILE_ROWS
    return verified


@inline
def next_hit(
    frame: Frame, block: Framed, first: int, stop: int, panels: Array, panel: int, limits: Array, tile: Array
) -> tuple[int, int]:
    """Score tiles until one has a score within its query's limit. Return its top row and those lanes."""
    for top in range(first, stop, TILE_ROWS):
        scores = score_tile(
            frame.rule, fill(np.float32(0), LANES, TILE_ROWS), block.values, top, panels, panel
        )
        scores = scores + load_column(block.offsets, top, 1, TILE_ROWS)
        hits = bits(lowest_of_rows(scores) <= load(limits, panel * LANES, LANES))
        if hits:
            store(tile, 0, scores)
            return top, hits
    return stop, 0


@inline
def _shortlist(lists: _Shortlists, query: int, row: int, score: float, slack: float) -> None:
    place = lists.lengths[query]
    lists.scores[query, place], lists.rows[query, place], lists.lengths[query] = score, row, place + 1
    if slack < np.inf:
        highs = lists.highs.of(query)
        highs.offer(score + 2 * slack, row)
        # Rounding keeps order, so a float32 score within the exact limit is within the rounded one.
        lists.limits[query] = highs.worst() + 2 * lists.slacks[query]


@outline
def _settle(problem: _Problem, lists: _Shortlists, query: int, most: int) -> int:
    """Drop the rows that the limit now excludes. If more than `most` remain, measure them all."""
    scores, rows, kept = lists.scores[query], lists.rows[query], 0
    for i in range(lists.lengths[query]):
        scores[kept], rows[kept] = scores[i], rows[i]
        kept += scores[i] <= lists.limits[query]
    lists.lengths[query] = kept if kept <= most else 0
    if kept <= most:
        return 0
    for i in range(kept):
        prefetch(problem.data, rows[min(i + 1, kept - 1)] * problem.data.shape[1])
        distance = problem.metric.measure(Point(problem.data[rows[i]], 0, 1), problem.queries[query])
        problem.found.of(query).offer(distance, rows[i])
    return kept


@kernel
def _verify_all(problem: _Problem, lists: _Shortlists) -> None:
    for query in range(len(problem.queries)):
        _settle(problem, lists, query, 0)
