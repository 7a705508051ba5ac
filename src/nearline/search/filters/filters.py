"""Step 3 of the bound, from a reference distance to a limit on the score, and the steps that every filtered scan takes.

Take a row at a reference distance of up to D from a query, and map both by the frame and any projection, in exact
arithmetic. What float32 loses on the way is in their error bounds, which the rule adds. The two are then within

    R = norm_radius(D) · scale · (1 + 2^-18).

The metric's `norm_radius` turns D into a distance in the filter's norm. It is D itself for an Lp metric, plus what a
subnormal number loses, and √(2D) for cosine. The filter's `scale` is the frame's scale, times σ if there is a
projection. The last factor is there because the reference distance is itself rounded. It is short of the true distance
by under 2^-19 of itself, and the worst case is a cosine distance of 2^-16 in 2^16 columns. Below 2^-16, cosine is
worked out from unit vectors, and the frame's floor covers the rounding of those.

A scan encodes its queries once, in `FilterWorkspace.of`. Then it calls `encode_rows` on one block of rows after
another, and `next_hit` to find the pairs whose scores are within their limits.
"""

import math
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import LINE_BYTES, Array, aligned, frozen
from nearline.runtime.kernels.compile import inline, kernel, outline
from nearline.runtime.simd import bits, load, lowest_of_rows, prefetch, store
from nearline.search.filters.codes import EncodedVectors, FilterRule
from nearline.search.filters.frames import Frame, NormAndError, into_frame
from nearline.search.filters.tiles import NARROW_LANES, TILE_ROWS, block_rows, in_panels, score_tile
from nearline.search.metrics.protocol import FilteredMetric

# The error bounds of points that are the rows themselves, and so have no error yet.
NO_ERRORS = frozen(np.empty(0, np.float32))
_REFERENCE_ROUNDING = 1 + 2.0**-18
# While one row is encoded, the start of a later one is fetched. The processor follows a long row by itself.
_ROWS_AHEAD = 4
_COLUMNS_AHEAD = 256


class Filter(NamedTuple):
    """A rule, and the points that it scores in place of the rows: the rows themselves, or their projections."""

    metric: FilteredMetric
    rule: FilterRule
    frame: Frame
    points: Array
    error_bounds: (
        Array  # how far each point already is from its true place, in the frame's units, or NO_ERRORS
    )
    scale: float  # two points are at most this many times as far apart, in the frame, as their rows


class FilterWorkspace(NamedTuple):
    """One batch of encoded queries, and room for a block of rows."""

    queries: EncodedVectors
    panels: Array  # the queries' codes
    limits: Array  # for each lane of the panels. The padding's is NaN, which no score is within
    block: EncodedVectors
    values: Array  # scratch: one vector in the frame
    tile: Array  # the scores of the tile at which `next_hit` stopped

    @classmethod
    def of(cls, filter: Filter, points: Array, error_bounds: Array, distances: Array) -> "FilterWorkspace":
        """The workspace of queries that have these points and error bounds, and want rows within these distances."""
        count, columns = points.shape
        rule = filter.rule
        queries = EncodedVectors.of_shape(rule, count + NARROW_LANES, columns)
        values = aligned(queries.codes.shape[1:], np.float32)
        limits = np.full(len(queries.codes), np.nan, np.float32)
        of_queries = filter._replace(points=frozen(points, np.float64), error_bounds=error_bounds)
        numbers = frozen(np.arange(count, dtype=np.int32))
        _encode_queries(of_queries, numbers, frozen(distances), values, queries, limits)
        if rule.shift:
            queries.codes.view(np.uint8)[:] += rule.shift
        lanes_in_use = -(-columns * queries.codes.itemsize // queries.packed.itemsize)
        panels = in_panels(queries.packed[:count, :lanes_in_use])
        block = EncodedVectors.of_shape(rule, block_rows(queries.codes[0].nbytes), columns)
        return cls(queries, panels, limits, block, values, aligned((TILE_ROWS, panels.shape[2]), np.float32))


@kernel
def _encode_queries(
    filter: Filter, numbers: Array, distances: Array, values: Array, encoded: EncodedVectors, limits: Array
) -> None:
    encode_rows(filter, numbers, values, encoded)
    for query in range(len(numbers)):
        limits[query] = limit_of(filter, distances[query], encoded, query)


@outline
def encode_rows(filter: Filter, rows: Array, values: Array, encoded: EncodedVectors) -> None:
    """Bring the points with these numbers into the frame, and encode them. `values` is scratch."""
    columns = filter.points.shape[1]
    for i in range(len(rows)):
        for j in range(0, min(columns, _COLUMNS_AHEAD), LINE_BYTES // filter.points.itemsize):
            prefetch(filter.points, rows[min(i + _ROWS_AHEAD, len(rows) - 1)] * columns + j)
        size = into_frame(filter.frame, filter.points[rows[i]], values)
        earlier_error = filter.error_bounds[rows[i]] if len(filter.error_bounds) else 0.0
        size = NormAndError(size.norm, size.largest, size.error_bound + earlier_error)
        filter.rule.encode(values, size, encoded, i)
    for i in range(len(rows), min(len(rows) + TILE_ROWS, len(encoded.offsets))):
        encoded.offsets[i] = math.nan  # so that the rest of the last tile is within no limit


@inline
def limit_of(filter: Filter, distance: float, queries: EncodedVectors, query: int) -> float:
    """A score that no row at a reference distance of up to `distance` from the query exceeds."""
    radius = filter.metric.norm_radius(distance) * filter.scale * _REFERENCE_ROUNDING
    return filter.rule.score_limit(radius, queries, query)


@inline
def next_hit(rule: FilterRule, space: FilterWorkspace, panel: int, first: int, stop: int) -> tuple[int, int]:
    """Score the block's tiles from row `first` on, until one has a score within its query's limit.

    Return that tile's top row, and a bit for each such query of the panel. If there is none, return (stop, 0).
    """
    first_query = panel * space.panels.shape[2]
    for top in range(first, stop, TILE_ROWS):
        totals = rule.first_totals(space.block, top)
        totals = score_tile(rule, totals, space.block.packed, top, space.panels, panel)
        scores = rule.scores_of(totals, space.block, top, space.queries, first_query)
        hits = bits(lowest_of_rows(scores) <= load(space.limits, first_query, scores))
        if hits:
            store(space.tile, 0, scores)
            return top, hits
    return stop, 0
