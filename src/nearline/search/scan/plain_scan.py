"""The plain scan: the reference totals themselves, in float64 tiles. It serves any Lp metric on any data."""

from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array, aligned
from nearline.runtime.kernels.compile import inline, kernel, methods
from nearline.runtime.simd import (
    Vector,
    bits,
    fill,
    first_bit,
    load,
    lowest_of_rows,
    store,
    unstacked,
    without_first_bit,
)
from nearline.search.filters.tiles import PANEL_BYTES, TILE_ROWS, block_rows, in_panels, score_tile
from nearline.search.metrics.reference import Lp, Point
from nearline.search.results.nearest import Nearest

_LANES = PANEL_BYTES // 8


@methods
class _Totals(NamedTuple):
    metric: Lp

    def step(self, totals: Vector, rows: Vector, queries: Vector) -> Vector:
        return self.metric.add(totals, rows - queries)


class PlainScan:
    """One batch of queries, to be shown the rows part by part."""

    def __init__(self, metric: Lp, data: Array, queries: Array, found: Nearest) -> None:
        self._metric, self._data, self._queries, self._found = metric, data, queries, found
        self._panels, self._limits = in_panels(queries), np.full(len(queries) + _LANES, np.nan)
        self._limits[: len(queries)] = np.inf  # no total is within the padding's
        self._block = aligned((block_rows(queries[0].nbytes), data.shape[1]), np.float64)
        self._tile = np.empty((TILE_ROWS, _LANES))

    def show(self, rows: Array) -> None:
        """Take these row numbers into account."""
        _sweep(
            self._metric,
            self._data,
            rows,
            self._queries,
            self._panels,
            self._limits,
            self._found,
            self._block,
            self._tile,
        )


@kernel
def _sweep(
    metric: Lp,
    data: Array,
    row_numbers: Array,
    queries: Array,
    panels: Array,
    limits: Array,
    found: Nearest,
    block: Array,
    tile: Array,
) -> None:
    for first in range(0, len(row_numbers), len(block)):
        rows = row_numbers[first : first + len(block)]
        _fill_block(data, rows, block)
        for panel in range(len(panels)):
            for top in range(0, len(rows), TILE_ROWS):
                totals = score_tile(_Totals(metric), fill(0.0, _LANES, TILE_ROWS), block, top, panels, panel)
                hits = bits(lowest_of_rows(totals) <= load(limits, panel * _LANES, _LANES))
                if hits:
                    store(tile, 0, totals)
                while hits:
                    lane = first_bit(hits)
                    query = panel * _LANES + lane
                    hits = without_first_bit(hits)
                    for i in range(min(TILE_ROWS, len(rows) - top)):
                        if tile[i, lane] <= limits[query]:
                            distance = metric.finish(
                                tile[i, lane], Point(block[top + i], 0, 1), queries[query]
                            )
                            limits[query] = _offer(metric, found.of(query), distance, rows[top + i])


@inline
def _fill_block(data: Array, rows: Array, block: Array) -> None:
    for i in range(len(rows)):
        source, target = data[rows[i]], block[i]
        for j in range(len(source)):
            target[j] = source[j]


def mark_plainly(metric: Lp, data: Array, rows: Array, queries: Array, radii: Array, pairs: Array) -> int:
    """List the (query, row) pairs whose totals are within reach of the radii, and return how many."""
    block = aligned((block_rows(queries[0].nbytes), data.shape[1]), np.float64)
    return _mark(
        metric, data, rows, in_panels(queries), radii, np.full(len(radii) + _LANES, np.nan), block, pairs
    )


@kernel
def _mark(
    metric: Lp,
    data: Array,
    numbers: Array,
    panels: Array,
    radii: Array,
    limits: Array,
    block: Array,
    pairs: Array,
) -> int:
    count = 0
    for query in range(len(radii)):
        limits[query] = metric.reach(radii[query])
    for first in range(0, len(numbers), len(block)):
        rows = numbers[first : first + len(block)]
        _fill_block(data, rows, block)
        for panel in range(len(panels)):
            for top in range(0, len(rows), TILE_ROWS):
                totals = unstacked(
                    score_tile(_Totals(metric), fill(0.0, _LANES, TILE_ROWS), block, top, panels, panel)
                )
                for i in range(min(TILE_ROWS, len(rows) - top)):
                    hits = bits(totals[i] <= load(limits, panel * _LANES, _LANES))
                    while hits:
                        pairs[0, count], pairs[1, count] = panel * _LANES + first_bit(hits), rows[top + i]
                        count += 1
                        hits = without_first_bit(hits)
    return count


@inline
def _offer(metric: Lp, found: Nearest, distance: float, row: int) -> float:
    found.offer(distance, row)
    return metric.reach(found.worst())
