"""A filter: a rule, the points that it scores in place of the rows, and the steps that every filtered scan takes."""

import math
from typing import Any, NamedTuple

import numpy as np

from nearline.runtime.arrays import Array, aligned, frozen
from nearline.runtime.kernels.compile import inline, kernel, outline
from nearline.runtime.simd import bits, load, lowest_of_rows, prefetch, store
from nearline.search.filters.bounds import Coded
from nearline.search.filters.frames import Frame, Size, into_frame
from nearline.search.filters.tiles import PANEL_BYTES, TILE_ROWS, block_rows, in_panels, score_tile

NO_DOUBTS = frozen(np.empty(0, np.float32))
_ROWS_AHEAD = 4


class Filter(NamedTuple):
    """`points` are the rows, or their projections, which then come with their own `doubts`."""

    rule: Any
    frame: Frame
    points: Array
    doubts: Array
    stretch: float  # two points are at most this many times as far apart, in the frame, as their rows
    is_cosine: bool


class Workspace(NamedTuple):
    """One batch of encoded queries, and room for a block of rows."""

    queries: Coded
    panels: Array
    limits: Array  # for each lane of the panels. The padding's is NaN, which no score is within
    block: Coded
    values: Array
    tile: Array

    @classmethod
    def of(cls, filter: Filter, points: Array, doubts: Array, distances: Array) -> "Workspace":
        """For queries with these points and doubts, that want the rows within these distances."""
        (count, columns), rule = points.shape, filter.rule
        queries = Coded.of_shape(rule, count + PANEL_BYTES // 4, columns)
        values, limits = (
            aligned(queries.codes.shape[1:], np.float32),
            np.full(len(queries.codes), np.nan, np.float32),
        )
        asked = filter._replace(points=frozen(points, np.float64), doubts=doubts)
        _encode_queries(
            asked, frozen(np.arange(count, dtype=np.int32)), frozen(distances), values, queries, limits
        )
        if rule.shift:
            queries.codes.view(np.uint8)[:] += rule.shift
        panels = in_panels(
            queries.words[:count, : -(-columns * queries.codes.itemsize // queries.words.itemsize)]
        )
        block = Coded.of_shape(rule, block_rows(queries.codes[0].nbytes), columns)
        return cls(queries, panels, limits, block, values, aligned((TILE_ROWS, panels.shape[2]), np.float32))


@kernel
def _encode_queries(
    filter: Filter, numbers: Array, distances: Array, values: Array, coded: Coded, limits: Array
) -> None:
    encode(filter, numbers, values, coded)
    for query in range(len(numbers)):
        limits[query] = limit_of(filter, distances[query], coded, query)


@outline
def encode(filter: Filter, rows: Array, values: Array, coded: Coded) -> None:
    """Encode these points."""
    columns = filter.points.shape[1]
    for i in range(len(rows)):
        for j in range(0, min(columns, 256), 64 // filter.points.itemsize):
            prefetch(filter.points, rows[min(i + _ROWS_AHEAD, len(rows) - 1)] * columns + j)
        norm, largest, doubt = into_frame(filter.frame, filter.points[rows[i]], values)
        doubt += filter.doubts[rows[i]] if len(filter.doubts) else 0.0
        filter.rule.encode(values, Size(norm, largest, doubt), coded, i)
    for i in range(len(rows), min(len(rows) + TILE_ROWS, len(coded.offsets))):
        coded.offsets[i] = math.nan  # so that the rest of the last tile is within no limit


@inline
def limit_of(filter: Filter, distance: float, queries: Coded, query: int) -> float:
    """A score that no row at a reference distance of up to `distance` exceeds.

    That distance is short of the true one by under 2^-19 of itself (the worst case is a cosine distance of 2^-16 in
    2^16 columns), or by what a subnormal loses.
    """
    reach = math.sqrt(2 * distance) if filter.is_cosine else distance + 2.0**-1070
    return filter.rule.score_limit(reach * filter.stretch * (1 + 2.0**-18), queries, query)


@inline
def next_hit(rule: Any, space: Workspace, panel: int, first: int, stop: int) -> tuple[int, int]:
    """Score tiles until one has a score within its query's limit. Return its top row and those lanes."""
    first_query = panel * space.panels.shape[2]
    for top in range(first, stop, TILE_ROWS):
        totals = score_tile(
            rule, rule.first_totals(space.block, top), space.block.words, top, space.panels, panel
        )
        scores = rule.scores_of(totals, space.block, top, space.queries, first_query)
        hits = bits(lowest_of_rows(scores) <= load(space.limits, first_query, scores))
        if hits:
            store(space.tile, 0, scores)
            return top, hits
    return stop, 0
