"""The plain scan: the reduced distances themselves, in float64 tiles. It serves any additive metric on any data.

The data is a `kernel_view`.
"""

from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array, aligned
from nearline.runtime.kernels.compile import inline, kernel, methods
from nearline.runtime.simd import (
    Vector,
    as_double,
    bits,
    fill,
    first_bit,
    load,
    lowest_of_rows,
    store,
    unstacked,
    without_first_bit,
)
from nearline.search.filters.tiles import TILE_ROWS, WIDE_LANES, block_rows, in_panels, score_tile
from nearline.search.metrics.protocol import AdditiveMetric, Point
from nearline.search.results.nearest import TopK


@methods
class _ReducedDistances(NamedTuple):
    """The rule of `score_tile` whose totals are a metric's reduced distances."""

    metric: AdditiveMetric

    def add_terms(self, totals: Vector, rows: Vector, queries: Vector) -> Vector:
        return self.metric.accumulate(totals, rows - queries)


class PlainScan:
    """The plain scan of one batch of queries, which is to be shown the rows part by part."""

    def __init__(self, metric: AdditiveMetric, data: Array, queries: Array, found: TopK) -> None:
        self._metric = metric
        self._data = data
        self._queries = queries
        self._found = found
        self._panels = in_panels(queries)
        self._limits = _unreachable_limits(len(queries))
        self._limits[: len(queries)] = np.inf
        self._block = _empty_block(queries)
        self._tile = np.empty((TILE_ROWS, WIDE_LANES))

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


def mark_plainly(
    metric: AdditiveMetric, data: Array, rows: Array, queries: Array, radii: Array, pairs: Array
) -> int:
    """List in `pairs` each (query, row) whose reduced distance may be within the radius, and return how many."""
    limits = _unreachable_limits(len(queries))
    return _mark(metric, data, rows, in_panels(queries), radii, limits, _empty_block(queries), pairs)


def _unreachable_limits(queries: int) -> Array:
    """A limit of NaN, which nothing is within, for each query and for the lanes that pad the last panel."""
    return np.full(queries + WIDE_LANES, np.nan)


def _empty_block(queries: Array) -> Array:
    return aligned((block_rows(queries[0].nbytes), queries.shape[1]), np.float64)


@kernel
def _sweep(
    metric: AdditiveMetric,
    data: Array,
    row_numbers: Array,
    queries: Array,
    panels: Array,
    limits: Array,
    found: TopK,
    block: Array,
    tile: Array,
) -> None:
    for first in range(0, len(row_numbers), len(block)):
        rows = row_numbers[first : first + len(block)]
        _fill_block(data, rows, block)
        for panel in range(len(panels)):
            for top in range(0, len(rows), TILE_ROWS):
                reduced = _reduced_tile(metric, block, top, panels, panel)
                hits = bits(lowest_of_rows(reduced) <= load(limits, panel * WIDE_LANES, WIDE_LANES))
                if hits:
                    store(tile, 0, reduced)
                while hits:
                    lane = first_bit(hits)
                    query = panel * WIDE_LANES + lane
                    hits = without_first_bit(hits)
                    for i in range(min(TILE_ROWS, len(rows) - top)):
                        if tile[i, lane] <= limits[query]:
                            point = Point(block[top + i], 0, 1)
                            distance = metric.from_reduced(tile[i, lane], point, queries[query])
                            best = found.of(query)
                            best.offer(distance, rows[top + i])
                            limits[query] = metric.reduced_upper_bound(best.worst())


@kernel
def _mark(
    metric: AdditiveMetric,
    data: Array,
    row_numbers: Array,
    panels: Array,
    radii: Array,
    limits: Array,
    block: Array,
    pairs: Array,
) -> int:
    count = 0
    for query in range(len(radii)):
        limits[query] = metric.reduced_upper_bound(radii[query])
    for first in range(0, len(row_numbers), len(block)):
        rows = row_numbers[first : first + len(block)]
        _fill_block(data, rows, block)
        for panel in range(len(panels)):
            for top in range(0, len(rows), TILE_ROWS):
                by_row = unstacked(_reduced_tile(metric, block, top, panels, panel))
                for i in range(min(TILE_ROWS, len(rows) - top)):
                    hits = bits(by_row[i] <= load(limits, panel * WIDE_LANES, WIDE_LANES))
                    while hits:
                        pairs[0, count] = panel * WIDE_LANES + first_bit(hits)
                        pairs[1, count] = rows[top + i]
                        count += 1
                        hits = without_first_bit(hits)
    return count


@inline
def _fill_block(data: Array, rows: Array, block: Array) -> None:
    for i in range(len(rows)):
        source = data[rows[i]]
        target = block[i]
        for j in range(len(source)):
            target[j] = as_double(source[j])


@inline
def _reduced_tile(metric: AdditiveMetric, block: Array, top: int, panels: Array, panel: int) -> Vector:
    return score_tile(_ReducedDistances(metric), fill(0.0, WIDE_LANES, TILE_ROWS), block, top, panels, panel)
