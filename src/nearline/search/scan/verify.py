"""Offering chosen rows to a query at their reference distances.

A reference sum runs from the first column to the last, so one row gives the processor nothing to do in parallel.
GROUP rows are therefore measured together, one in each lane.
"""

from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.kernels.compile import kernel, outline
from nearline.runtime.simd import load_rows, prefetch, to_float, transposed, unstacked
from nearline.search.metrics.protocol import GROUP, GroupSums, ScannedMetric
from nearline.search.results.nearest import TopK

# Several queries take the rows in chunks that stay in the level-1 cache, but of no fewer rows than this.
_CHUNK_BYTES = 1 << 15
_FEWEST_CHUNK_ROWS = 4 * GROUP


class QueryBatch(NamedTuple):
    """Some float64 queries, with the rows that they search and the best of those so far."""

    group_sums: GroupSums
    data: Array
    queries: Array
    found: TopK
    starts: Array  # scratch: where the rows of this group and the next begin
    stored_sums: Array  # scratch

    @classmethod
    def of(cls, metric: ScannedMetric, data: Array, queries: Array, found: TopK) -> "QueryBatch":
        return cls(
            metric.group_sums, data, queries, found, np.empty(2 * GROUP, np.int64), np.empty(2 * GROUP)
        )


@outline
def verify(batch: QueryBatch, number: int, rows: Array) -> None:
    """Measure these rows for query `number`, and offer them."""
    data = batch.data
    starts = batch.starts
    query = batch.queries[number]
    columns = len(query)
    found = batch.found.of(number)
    for first in range(0, len(rows), GROUP):
        for i in range(2 * GROUP):
            starts[i] = rows[min(first + i, len(rows) - 1)] * columns
        sums = batch.group_sums.empty_sums()
        for j in range(0, columns - GROUP + 1, GROUP):
            for i in range(GROUP, 2 * GROUP):
                prefetch(data, starts[i] + j)
            by_column = unstacked(transposed(to_float(load_rows(data, starts, j, GROUP, GROUP), np.float64)))
            for i in range(GROUP):
                sums = batch.group_sums.with_column(sums, by_column[i], query[j + i])
        for j in range(columns - columns % GROUP, columns):
            column = to_float(transposed(load_rows(data, starts, j, GROUP, 1)), np.float64)
            sums = batch.group_sums.with_column(sums, column, query[j])
        batch.group_sums.offer_group(sums, batch.stored_sums, data, rows[first : first + GROUP], query, found)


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
            verify(batch, query, rows[first : first + chunk])
