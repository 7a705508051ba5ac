"""The scan for rows within a radius. The filter's limit is known from the start, so there is no shortlist.

For one span of the rows after another, the pairs that cannot be excluded are listed, and then all are measured.
"""

from collections.abc import Iterator
from typing import cast

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.runtime.kernels.compile import kernel
from nearline.runtime.parallel import threads as pool
from nearline.runtime.simd import first_bit, without_first_bit
from nearline.search.filters.cascade import Stage
from nearline.search.filters.filters import Filter, FilterWorkspace, encode_rows, next_hit
from nearline.search.filters.tiles import TILE_ROWS
from nearline.search.metrics.pairs import measure_pairs
from nearline.search.metrics.protocol import AdditiveMetric, MeasuredMetric
from nearline.search.results.radius import FoundPairs, NeighbourBatch, Receiver
from nearline.search.scan.plain_scan import mark_plainly

QUERIES_PER_BATCH = 256
# One step takes at most this many pairs, which bounds its memory, and this many pairs of values, which bounds its time.
_PAIRS_PER_CALL = 1 << 20
_FILTERED_VALUES_PER_CALL = 1 << 27
_UNFILTERED_VALUES_PER_CALL = 1 << 21
_MOST_IN_VAIN = 0.04  # of the pairs; a filter that lets more through costs more than the plain tiles


def scan_within(
    metric: MeasuredMetric,
    stage: Stage | None,
    data: Array,
    queries: Array,
    radii: Array,
    places: Array,
    receive: Receiver,
    *,
    counts_only: bool,
) -> Iterator[None]:
    """Hand `receive` the neighbours of one batch of float64 queries, whose numbers are `places`."""
    values_per_call = _FILTERED_VALUES_PER_CALL if stage else _UNFILTERED_VALUES_PER_CALL
    most_pairs = min(_PAIRS_PER_CALL, values_per_call // data.shape[1])
    spans = pool.spans(len(data), most_pairs // len(queries))
    pairs = np.empty((2, len(queries) * max(span.stop - span.start for span in spans)), np.int64)
    space = FilterWorkspace.of(stage.filter, *stage.points_of(queries), radii) if stage else None
    has_plain_scan = metric.traits.is_additive
    counts = np.zeros(len(queries), np.int64)
    found = []
    for span in spans:
        numbers = frozen(np.arange(span.start, span.stop, dtype=np.int32))
        if stage and space:
            marked = _mark(stage.filter, space, numbers, pairs)
        elif has_plain_scan:
            marked = mark_plainly(cast(AdditiveMetric, metric), data, numbers, queries, radii, pairs)
        else:
            marked = _mark_all(len(queries), numbers, pairs)
        owners, rows = pairs[:, :marked]
        distances = measure_pairs(metric, data, queries, owners, rows)
        inside = distances <= radii[owners]
        if has_plain_scan and np.sum(~inside) > _MOST_IN_VAIN * len(queries) * len(numbers):
            space = None
        if counts_only:
            counts += np.bincount(owners[inside], minlength=len(queries))
        else:
            found.append(FoundPairs(owners[inside], distances[inside], rows[inside]))
        yield
    receive(
        NeighbourBatch.of_counts(places, counts) if counts_only else NeighbourBatch.of_pairs(places, found)
    )


def _mark_all(queries: int, numbers: Array, pairs: Array) -> int:
    """List in `pairs` every (query, row), and return how many."""
    count = queries * len(numbers)
    pairs[0, :count] = np.tile(np.arange(queries), len(numbers))
    pairs[1, :count] = numbers.repeat(queries)
    return count


@kernel
def _mark(filter: Filter, space: FilterWorkspace, numbers: Array, pairs: Array) -> int:
    """List in `pairs` each (query, row) that the filter cannot exclude, and return how many."""
    count = 0
    lanes = space.panels.shape[2]
    for first in range(0, len(numbers), len(space.block.codes)):
        rows = numbers[first : first + len(space.block.codes)]
        encode_rows(filter, rows, space.values, space.block)
        for panel in range(len(space.panels)):
            top = 0
            while top < len(rows):
                top, hits = next_hit(filter.rule, space, panel, top, len(rows))
                while hits:
                    lane = first_bit(hits)
                    query = panel * lanes + lane
                    hits = without_first_bit(hits)
                    for i in range(top, top + TILE_ROWS):
                        if space.tile[i - top, lane] <= space.limits[query]:
                            pairs[0, count] = query
                            pairs[1, count] = rows[i]
                            count += 1
                top += TILE_ROWS
    return count
