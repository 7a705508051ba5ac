"""The scan for rows within a radius. The filter's limit is known from the start, so there is no shortlist.

For one span of the rows after another, the pairs that cannot be excluded are listed, and then all are measured.
"""

from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.kernels.compile import kernel
from nearline.runtime.parallel import threads as pool
from nearline.runtime.simd import first_bit, kernel_view, without_first_bit
from nearline.search.filters.cascade import StageUse
from nearline.search.filters.filters import Filter, Scorer, ScoringRoom, scorer_of
from nearline.search.filters.tiles import TILE_ROWS
from nearline.search.metrics.pairs import measure_pairs
from nearline.search.metrics.protocol import AdditiveMetric, MeasuredMetric
from nearline.search.results.radius import FoundPairs, NeighbourBatch, Receiver
from nearline.search.results.selection import RowSelection
from nearline.search.scan.plain_scan import mark_plainly

QUERIES_PER_BATCH = 256
# One step takes at most this many pairs, which bounds its memory, and this many pairs of values, which bounds its time.
_PAIRS_PER_CALL = 1 << 20
_FILTERED_VALUES_PER_CALL = 1 << 27
_UNFILTERED_VALUES_PER_CALL = 1 << 21
_MOST_IN_VAIN = 0.04  # of the pairs; a filter that lets more through costs more than the plain tiles


class RadiusBatch(NamedTuple):
    """Some float64 queries of a radius search."""

    queries: Array
    radii: Array
    places: Array  # their numbers in the whole request
    selection: RowSelection  # which numbers them from 0
    counts_only: bool


def scan_within(
    metric: MeasuredMetric,
    use: StageUse | None,
    data: Array,
    numbers: Array,
    batch: RadiusBatch,
    receive: Receiver,
) -> Iterator[None]:
    """Hand `receive` the batch's neighbours among the rows with these numbers, yielding between bounded steps."""
    queries = batch.queries
    values_per_call = _FILTERED_VALUES_PER_CALL if use else _UNFILTERED_VALUES_PER_CALL
    most_pairs = min(_PAIRS_PER_CALL, values_per_call // data.shape[1])
    spans = pool.spans(len(numbers), most_pairs // len(queries))
    pairs = np.empty((2, len(queries) * max(span.stop - span.start for span in spans)), np.int64)
    if use:
        room = ScoringRoom.of_shape(use.stage.filter.rule, len(queries), use.stage.columns, singly=use.singly)
        scorer = scorer_of(use.stage.filter, use.stage.place(queries), batch.radii, room, singly=use.singly)
    has_plain_scan = metric.traits.is_additive
    counts = np.zeros(len(queries), np.int64)
    found = []
    for span in spans:
        tried = numbers[span]
        if use:
            marked = _mark(use.stage.filter, scorer, room, tried, pairs)
        elif has_plain_scan:
            marked = mark_plainly(
                cast(AdditiveMetric, metric), kernel_view(data), tried, queries, batch.radii, pairs
            )
        else:
            marked = _mark_all(len(queries), tried, pairs)
        owners, rows = pairs[:, :marked]
        distances = measure_pairs(metric, data, queries, owners, rows)
        inside = distances <= batch.radii[owners]
        if has_plain_scan and np.sum(~inside) > _MOST_IN_VAIN * len(queries) * len(tried):
            use = None
        inside &= batch.selection.admitted(owners, rows)
        if batch.counts_only:
            counts += np.bincount(owners[inside], minlength=len(queries))
        else:
            found.append(FoundPairs(owners[inside], distances[inside], rows[inside]))
        yield
    if batch.counts_only:
        receive(NeighbourBatch.of_counts(batch.places, counts))
    else:
        receive(NeighbourBatch.of_pairs(batch.places, found))


def _mark_all(queries: int, numbers: Array, pairs: Array) -> int:
    """List in `pairs` every (query, row), and return how many."""
    count = queries * len(numbers)
    pairs[0, :count] = np.tile(np.arange(queries), len(numbers))
    pairs[1, :count] = numbers.repeat(queries)
    return count


@kernel
def _mark(filter: Filter, scorer: Scorer, room: ScoringRoom, numbers: Array, pairs: Array) -> int:
    """List in `pairs` each (query, row) that the filter cannot exclude, and return how many."""
    count = 0
    lanes = room.tile.shape[1]
    for first in range(0, len(numbers), len(room.block.errors)):
        rows = numbers[first : first + len(room.block.errors)]
        scorer.fill_block(filter, numbers[first:], room.block, room.values)
        for panel in range(scorer.panel_count()):
            top = 0
            while top < len(rows):
                top, hits = scorer.next_hit(filter.rule, room, panel, top, len(rows))
                while hits:
                    lane = first_bit(hits)
                    query = panel * lanes + lane
                    hits = without_first_bit(hits)
                    for i in range(top, top + TILE_ROWS):
                        if room.tile[i - top, lane] <= room.limits[query]:
                            pairs[0, count] = query
                            pairs[1, count] = rows[i]
                            count += 1
                top += TILE_ROWS
    return count
