"""Step 3 of the bound, from a reference distance to a limit on the score, and the steps that every filtered scan takes.

Take a row at a reference distance of up to D from a query, and map both by the frame and any projection, in exact
arithmetic. What float32 loses on the way is in their error bounds, which the rule adds. The two are then within

    R = norm_radius(D) · scale · (1 + 2^-18).

The metric's `norm_radius` turns D into a distance in the filter's norm. It is D itself for an Lp metric, plus what a
subnormal number loses, and √(2D) for cosine. The `scale` is the frame's scale, times σ if there is a
projection. The last factor is there because the reference distance is itself rounded. It is short of the true distance
by under 2^-19 of itself, and the worst case is a cosine distance of 2^-16 in 2^16 columns. Below 2^-16, cosine is
worked out from unit vectors, and the frame's floor covers the rounding of those.

The inner product is no norm. `inner_bounds` has its radius, which is another linear function of D.

A scan encodes its queries once, in `workspace_of`. Then it calls `fill_block` on one block of rows after another, and
the workspace's `next_hit` to find the pairs whose scores are within their limits.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nearline.runtime.arrays import Array, aligned, frozen
from nearline.runtime.kernels.compile import inline, kernel, methods
from nearline.runtime.simd import bits, load, load_column, lowest_of_rows, store
from nearline.search.filters.codes import EncodedVectors, FilterRule
from nearline.search.filters.encoding import StoredCodes, copy_codes, encode_points
from nearline.search.filters.frames import FramedPoints, padded
from nearline.search.filters.products import products_with_one
from nearline.search.filters.tiles import NARROW_LANES, PANEL_BYTES, TILE_ROWS, block_rows, in_panels
from nearline.search.metrics.protocol import FilteredMetric

_REFERENCE_ROUNDING = 1 + 2.0**-18
_SINGLE_LANES = 8  # of the scores of one tile's rows against one query
_SINGLY_SCORED_BYTES = 1 << 14  # of a block for single queries, which stays in the level-1 cache


class Filter(NamedTuple):
    """A rule, and the source of the codes that it scores in place of the rows."""

    metric: FilteredMetric
    rule: FilterRule
    rows: FramedPoints  # these are encoded for each batch, unless there are stored codes
    stored: StoredCodes


class QueryPoints(NamedTuple):
    """Queries as a filter takes them. A row within D of query i is within scales[i] · norm_radius(D) + shifts[i]."""

    framed: FramedPoints
    scales: Array
    shifts: Array

    @classmethod
    def of_norm(cls, framed: FramedPoints, scale: float) -> "QueryPoints":
        """The queries, where two points are at most `scale` times as far apart in the frame as their rows."""
        count = len(framed.points)
        return cls(framed, np.full(count, scale * _REFERENCE_ROUNDING), np.zeros(count))


class ScoringRoom(NamedTuple):
    """One batch of encoded queries, and room for a block of rows."""

    queries: EncodedVectors
    scales: Array
    shifts: Array
    limits: Array  # for each lane of the panels. The padding's is NaN, which no score is within
    block: EncodedVectors
    values: Array  # scratch: one vector in the frame
    tile: Array  # (TILE_ROWS or more, lanes): the scores of the tile at which `next_hit` stopped


@methods
class PanelScorer(NamedTuple):
    """Scores a tile of rows against a panel of queries at once."""

    panels: Array

    def panel_count(self) -> int:
        return len(self.panels)

    def next_hit(
        self, rule: FilterRule, room: ScoringRoom, panel: int, first: int, stop: int
    ) -> tuple[int, int]:
        """Score the block's tiles from row `first` on, until one has a score within its query's limit.

        Return that tile's top row, and a bit for each such query of the panel. If there is none, return (stop, 0).
        """
        block = room.block
        queries = room.queries
        query = panel * self.panels.shape[2]
        for top in range(first, stop, TILE_ROWS):
            totals = rule.tile_totals(block, top, queries, self.panels, panel)
            of_rows = (
                load_column(block.steps, top, 1, TILE_ROWS),
                load_column(block.offsets, top, 1, TILE_ROWS),
            )
            of_queries = load(queries.steps, query, totals), load(queries.offsets, query, totals)
            scores = rule.scores_of(totals, of_rows, of_queries)
            hits = bits(lowest_of_rows(scores) <= load(room.limits, query, scores))
            if hits:
                store(room.tile, 0, scores)
                return top, hits
        return stop, 0


@methods
class SingleScorer(NamedTuple):
    """Scores a tile of rows against one query, along the columns. Each query is a panel of one lane."""

    queries: int

    def panel_count(self) -> int:
        return self.queries

    def next_hit(self, rule: Any, room: ScoringRoom, panel: int, first: int, stop: int) -> tuple[int, int]:
        block = room.block
        of_query = room.queries.steps[panel], room.queries.offsets[panel]
        for top in range(first, stop, TILE_ROWS):
            totals = products_with_one(rule.products, block, top, room.queries, panel)
            of_rows = load(block.steps, top, _SINGLE_LANES), load(block.offsets, top, _SINGLE_LANES)
            scores = rule.scores_of(totals, of_rows, of_query)
            if bits(scores <= room.limits[panel]) & ((1 << TILE_ROWS) - 1):
                store(room.tile, 0, scores)
                return top, 1
        return stop, 0


Scorer: TypeAlias = PanelScorer | SingleScorer


def workspace_of(
    filter: Filter, queries: QueryPoints, distances: Array, *, singly: bool
) -> tuple[Scorer, ScoringRoom]:
    """The scorer and the room for queries that want the rows within these distances."""
    rule = filter.rule
    count, columns = queries.framed.points.shape
    encoded = EncodedVectors.of_shape(rule, count if singly else count + NARROW_LANES, columns)
    row_bytes = encoded.codes[0].nbytes
    rows = (
        TILE_ROWS * max(1, _SINGLY_SCORED_BYTES // (TILE_ROWS * row_bytes))
        if singly
        else block_rows(row_bytes)
    )
    room = ScoringRoom(
        queries=encoded,
        scales=queries.scales,
        shifts=queries.shifts,
        limits=np.full(len(encoded.errors), math.nan, np.float32),
        block=EncodedVectors.of_shape(rule, rows, columns),
        values=aligned((padded(columns),), np.float32),
        tile=aligned((_SINGLE_LANES, 1 if singly else PANEL_BYTES // encoded.packed.itemsize), np.float32),
    )
    numbers = frozen(np.arange(count, dtype=np.int32))
    _encode_queries(filter.metric, rule, queries.framed, numbers, frozen(distances), room)
    if singly:
        return SingleScorer(count), room
    return PanelScorer(in_panels(rule.panel_words(encoded, columns)[:count])), room


@kernel
def _encode_queries(
    metric: FilteredMetric,
    rule: FilterRule,
    framed: FramedPoints,
    numbers: Array,
    distances: Array,
    room: ScoringRoom,
) -> None:
    encode_points(rule, framed, numbers, int(np.int64(0)), room.values, room.queries)
    for query in range(len(numbers)):
        set_limit(metric, rule, room, query, distances[query])


@inline
def fill_block(filter: Filter, rows: Array, room: ScoringRoom) -> None:
    """Put the codes of the rows with these numbers into the block."""
    if len(filter.stored.steps):
        copy_codes(filter.stored, rows, room.block)
    else:
        encode_points(filter.rule, filter.rows, rows, filter.rule.shift, room.values, room.block)
    for i in range(len(rows), len(rows) + TILE_ROWS):
        room.block.offsets[i] = math.nan  # so that the rest of the last tile is within no limit


@inline
def set_limit(
    metric: FilteredMetric, rule: FilterRule, room: ScoringRoom, query: int, distance: float
) -> None:
    """Make the query's limit a score that no row at a reference distance of up to `distance` exceeds."""
    radius = metric.norm_radius(distance) * room.scales[query] + room.shifts[query]
    room.limits[query] = rule.score_limit(radius, room.queries, query)
