"""Offering chosen rows to a query at their reference distances.

A reference sum runs from the first column to the last, so one row gives the processor nothing to do in parallel.
GROUP rows are therefore measured together, one in each lane.
"""

from typing import Any, NamedTuple

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.runtime.kernels.compile import KeyedCalls, kernel, methods, outline
from nearline.runtime.simd import kernel_view
from nearline.search.metrics.protocol import GROUP, GroupSums, ScannedMetric, kernel_key, summed_over_columns
from nearline.search.results.nearest import TopK, reusable_list
from nearline.search.results.radius import NEVER_CERTAIN, RadiusCollector
from nearline.search.results.requests import NearestRequest

# Several queries take the rows in chunks that stay in the level-1 cache, but of no fewer rows than this.
_CHUNK_BYTES = 1 << 15
_FEWEST_CHUNK_ROWS = 4 * GROUP


@methods
class QueryBatch(NamedTuple):
    """Some float64 queries, with the rows that they search and the best of those so far."""

    group_sums: GroupSums
    data: Array  # a `kernel_view`
    queries: Array
    found: TopK
    starts: Array  # scratch: where the rows of this group and the next begin
    stored_sums: Array  # scratch

    @classmethod
    def of(cls, metric: ScannedMetric, data: Array, queries: Array, found: Any) -> "QueryBatch":
        scratch = np.empty(2 * GROUP, np.int64), np.empty(3 * GROUP)
        return cls(metric.group_sums, kernel_view(data), queries, found, *scratch)

    def verify_for(self, query: int, rows: Array, found: TopK) -> None:
        """Measure these rows for the query that has this number."""
        verify(self, self.queries[query], rows, found)


@outline
def verify(batch: Any, query: Array, rows: Array, found: TopK) -> None:
    """Measure these rows for one query, and offer them to its list."""
    data = batch.data
    starts = batch.starts
    for first in range(0, len(rows), GROUP):
        for i in range(2 * GROUP):
            starts[i] = rows[min(first + i, len(rows) - 1)] * len(query)
        sums = batch.group_sums.first_sums(data, starts, query)
        sums = summed_over_columns(batch.group_sums, sums, data, starts, query)
        batch.group_sums.offer_group(sums, batch.stored_sums, data, rows[first : first + GROUP], query, found)


def answer_directly(
    request: NearestRequest, data: Array, numbers: Array, distances: Array, rows: Array
) -> None:
    """Answer each query by measuring all the rows with these numbers, in one call."""
    queries = request.queries if request.queries.dtype == np.float64 else frozen(request.queries, np.float64)
    batch = QueryBatch.of(
        request.metric, data, queries, reusable_list(request.k, request.selection.admission)
    )
    key = kernel_key(request.metric, data)
    _answer_each(key, batch, numbers, request.max_distance, distances, rows)


@kernel
def _answer_in_turn(
    batch: QueryBatch, numbers: Array, max_distance: float, distances: Array, rows: Array
) -> None:
    """The batch needs only one list."""
    for query in range(len(rows)):
        found = batch.found.reused_for(query)
        found.clear(max_distance)
        verify(batch, batch.queries[query], numbers, found)
        found.write(distances[query], rows[query])


def collect_directly(
    metric: ScannedMetric, data: Array, numbers: Array, queries: Array, radii: Array, room: RadiusCollector
) -> Array:
    """Collect for one float64 query after another, by measuring all the rows with these numbers. Return the counts."""
    counts = np.empty(len(queries), np.int64)
    batch = QueryBatch.of(metric, data, queries, room)
    _collect_each(kernel_key(metric, data), batch, numbers, radii, counts)
    return counts


@kernel
def _collect_in_turn(batch: Any, numbers: Array, radii: Array, counts: Array) -> None:
    """The batch has a `RadiusCollector` in place of lists."""
    filled = batch.found.filled
    filled[0] = 0
    for query in range(len(counts)):
        before = filled[0]
        verify(batch, batch.queries[query], numbers, batch.found.around(query, radii[query], NEVER_CERTAIN))
        counts[query] = filled[0] - before


_answer_each = KeyedCalls(_answer_in_turn)
_collect_each = KeyedCalls(_collect_in_turn)


class DirectScan(NamedTuple):
    """The scan that measures every row. It suits a few queries, for which encoding the rows would not pay."""

    batch: QueryBatch

    def show(self, rows: Array) -> None:
        """Take these row numbers into account."""
        chunk = len(rows)
        if len(self.batch.queries) > 1:
            chunk = max(_FEWEST_CHUNK_ROWS, _CHUNK_BYTES // self.batch.data[0].nbytes // GROUP * GROUP)
        _verify_for_all(self.batch, rows, chunk)


@kernel
def _verify_for_all(batch: QueryBatch, rows: Array, chunk: int) -> None:
    for first in range(0, len(rows), chunk):
        for query in range(len(batch.queries)):
            verify(batch, batch.queries[query], rows[first : first + chunk], batch.found.of(query))
