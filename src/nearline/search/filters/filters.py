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

A scan encodes its queries once, in `scorer_of`. Then it calls the scorer's `fill_block` on one block of rows after
another, and its `next_hit` to find the pairs whose scores are within their limits.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nearline.runtime.arrays import Array, aligned, first_numbers, frozen
from nearline.runtime.kernels.compile import KeyedCalls, inline, kernel, methods
from nearline.runtime.simd import bits, load, load_column, lowest_of_rows, store
from nearline.search.filters.codes import EncodedVectors, FilterRule
from nearline.search.filters.encoding import StoredCodes, copy_codes, encode_points
from nearline.search.filters.frames import FramedPoints, padded
from nearline.search.filters.products import ROWS_AHEAD, products_with_one
from nearline.search.filters.tiles import NARROW_LANES, PANEL_BYTES, TILE_ROWS, block_rows, in_panels
from nearline.search.metrics.protocol import FilteredMetric

_REFERENCE_ROUNDING = 1 + 2.0**-18
_SINGLE_LANES = 8  # of the scores of one tile's rows against one query


class Filter(NamedTuple):
    """A rule, and the source of the codes that it scores in place of the rows."""

    metric: FilteredMetric
    rule: FilterRule
    rows: FramedPoints  # these are encoded for each batch, unless there are stored codes
    stored: StoredCodes

    @property
    def key(self) -> tuple[Any, ...]:
        """What settles its types, for `KeyedCalls`."""
        products = getattr(self.rule, "products", None)
        return type(self.metric), type(self.rule), type(products), self.rows.points.dtype


class QueryPoints(NamedTuple):
    """Queries as a filter takes them. A row within D of query i is within scales[i] · norm_radius(D) + shifts[i]."""

    framed: FramedPoints
    scales: Array | float
    shifts: Array | float

    @classmethod
    def of_norm(cls, framed: FramedPoints, scale: float) -> "QueryPoints":
        """The queries, where two points are at most `scale` times as far apart in the frame as their rows."""
        return cls(framed, scale * _REFERENCE_ROUNDING, 0.0)


class ScoringRoom(NamedTuple):
    """One batch of encoded queries, and room for a block of rows."""

    queries: EncodedVectors
    scales: Array
    shifts: Array
    limits: Array  # for each lane of the panels. The padding's is NaN, which no score is within
    block: EncodedVectors
    values: Array  # scratch: one vector in the frame
    tile: Array  # (TILE_ROWS or more, lanes): the scores of the tile at which `next_hit` stopped

    @classmethod
    def of_shape(cls, rule: FilterRule, count: int, columns: int, *, singly: bool) -> "ScoringRoom":
        """Room for this many queries."""
        encoded = EncodedVectors.of_shape(rule, count if singly else count + NARROW_LANES, columns)
        return cls(
            queries=encoded,
            scales=np.empty(count),
            shifts=np.empty(count),
            limits=np.full(len(encoded.errors), math.nan, np.float32),
            block=EncodedVectors.of_shape(
                rule, block_rows(encoded.codes[0].nbytes), 1 if singly else columns
            ),
            values=aligned((padded(columns),), np.float32),
            tile=aligned(
                (_SINGLE_LANES, 1 if singly else PANEL_BYTES // encoded.packed.itemsize), np.float32
            ),
        )


@methods
class PanelScorer(NamedTuple):
    """Scores a tile of rows against a panel of queries at once."""

    panels: Array

    def panel_count(self) -> int:
        return len(self.panels)

    def fill_block(self, filter: Filter, numbers: Array, block: EncodedVectors, values: Array) -> None:
        """Make ready the first rows with these numbers, as many as the block holds."""
        rows = numbers[: len(block.errors)]
        if len(filter.stored.steps):
            copy_codes(filter.stored, rows, block)
        else:
            encode_points(filter.rule, filter.rows, rows, filter.rule.shift, values, block)
        end_block(block, len(rows))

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
    """Scores stored codes where they lie, a tile against one query at a time. Each query is a panel of one lane."""

    queries: int
    packed: Array
    starts: Array  # where the code of each row of the block begins, and those of some rows after it

    def panel_count(self) -> int:
        return self.queries

    def fill_block(self, filter: Filter, numbers: Array, block: EncodedVectors, values: Array) -> None:
        for i in range(len(self.starts)):
            self.starts[i] = numbers[np.uint64(min(i, len(numbers) - 1))] * self.packed.shape[1]
        rows = numbers[: len(block.errors)]
        for i in range(len(rows)):
            block.steps[i] = filter.stored.steps[np.uint32(rows[i])]
            block.offsets[i] = filter.stored.offsets[np.uint32(rows[i])]
        end_block(block, len(rows))

    def next_hit(self, rule: Any, room: ScoringRoom, panel: int, first: int, stop: int) -> tuple[int, int]:
        block = room.block
        of_query = room.queries.steps[panel], room.queries.offsets[panel]
        for top in range(first, stop, TILE_ROWS):
            totals = products_with_one(rule.products, self.packed, self.starts[top:], room.queries, panel)
            of_rows = load(block.steps, top, _SINGLE_LANES), load(block.offsets, top, _SINGLE_LANES)
            scores = rule.scores_of(totals, of_rows, of_query)
            if bits(scores <= room.limits[panel]) & ((1 << TILE_ROWS) - 1):
                store(room.tile, 0, scores)
                return top, 1
        return stop, 0


Scorer: TypeAlias = PanelScorer | SingleScorer


def scorer_of(
    filter: Filter, queries: QueryPoints, distances: Array, room: ScoringRoom, *, singly: bool
) -> Scorer:
    """Encode into the room some queries that want the rows within these distances, and return their scorer."""
    rule = filter.rule
    count, columns = queries.framed.points.shape
    room.scales[:] = queries.scales
    room.shifts[:] = queries.shifts
    key = filter.key, queries.framed.points.dtype
    _encode_queries(key, filter.metric, rule, queries.framed, first_numbers(count), frozen(distances), room)
    if singly:
        return SingleScorer(
            count, filter.stored.packed, np.empty(len(room.block.errors) + ROWS_AHEAD, np.int64)
        )
    return PanelScorer(in_panels(rule.panel_words(room.queries, columns)[:count]))


@kernel
def _encode_with_limits(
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


_encode_queries = KeyedCalls(_encode_with_limits)


@inline
def end_block(block: EncodedVectors, rows: int) -> None:
    """Make the rest of the last tile, after this many rows, be within no limit."""
    for i in range(rows, rows + TILE_ROWS):
        block.offsets[i] = math.nan


@inline
def set_limit(
    metric: FilteredMetric, rule: FilterRule, room: ScoringRoom, query: int, distance: float
) -> None:
    """Make the query's limit a score that no row at a reference distance of up to `distance` exceeds."""
    radius = metric.norm_radius(distance) * room.scales[query] + room.shifts[query]
    room.limits[query] = rule.score_limit(radius, room.queries, query)
