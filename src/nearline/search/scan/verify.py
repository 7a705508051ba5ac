"""Offering chosen rows to a query at their reference distances.

A reference sum runs from the first column to the last, so one row gives the processor nothing to do in parallel.
Eight rows are therefore measured together, one in each lane.
"""

from typing import Any, NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.kernels.compile import kernel, methods, outline
from nearline.runtime.simd import (
    bits,
    fill,
    first_bit,
    load_rows,
    prefetch,
    store,
    to_float,
    transposed,
    unstacked,
    without_first_bit,
)
from nearline.search.metrics.reference import Cosine, Lp, Metric, Point
from nearline.search.results.nearest import Nearest

GROUP = 8
_CHUNK_BYTES = 1 << 15


class Problem(NamedTuple):
    """A batch of float64 queries, and the best rows so far."""

    sums: Any
    data: Array
    queries: Array
    found: Nearest
    starts: Array  # scratch: where the rows of this group and the next begin
    totals: Array  # scratch

    @classmethod
    def of(cls, metric: Metric, data: Array, queries: Array, found: Nearest) -> "Problem":
        sums = _CosineSums(metric) if isinstance(metric, Cosine) else _LpSums(metric)
        return cls(sums, data, queries, found, np.empty(2 * GROUP, np.int64), np.empty(2 * GROUP))


@methods
class _LpSums(NamedTuple):
    metric: Lp

    def nothing(self) -> Any:
        return fill(0.0, GROUP, 1)

    def including(self, sums: Any, values: Any, q: float) -> Any:
        return self.metric.add(sums, values - q)

    def offer_group(self, sums: Any, problem: Problem, rows: Array, query: Array, found: Nearest) -> None:
        hits = bits(sums <= self.metric.reach(found.worst())) & ((1 << len(rows)) - 1)
        store(problem.totals, 0, sums)
        while hits:
            i = first_bit(hits)
            hits = without_first_bit(hits)
            found.offer(
                self.metric.finish(problem.totals[i], Point(problem.data[rows[i]], 0, 1), query), rows[i]
            )


@methods
class _CosineSums(NamedTuple):
    metric: Cosine

    def nothing(self) -> Any:
        return fill(0.0, GROUP, 1), fill(0.0, GROUP, 1), 0.0

    def including(self, sums: Any, values: Any, q: float) -> Any:
        return sums[0] + values * q, sums[1] + values * values, sums[2] + q * q

    def offer_group(self, sums: Any, problem: Problem, rows: Array, query: Array, found: Nearest) -> None:
        store(problem.totals, 0, sums[0])
        store(problem.totals, GROUP, sums[1])
        for i in range(len(rows)):
            point = Point(problem.data[rows[i]], 0, 1)
            distance = self.metric.from_sums(
                problem.totals[i], problem.totals[GROUP + i], sums[2], point, query
            )
            if distance <= found.worst():
                found.offer(distance, rows[i])


@outline
def verify(problem: Problem, number: int, rows: Array) -> None:
    """Measure these rows for query `number`, and offer them."""
    data, query, starts = problem.data, problem.queries[number], problem.starts
    columns, found = len(query), problem.found.of(number)
    for first in range(0, len(rows), GROUP):
        for i in range(2 * GROUP):
            starts[i] = rows[min(first + i, len(rows) - 1)] * columns
        sums = problem.sums.nothing()
        for j in range(0, columns - GROUP + 1, GROUP):
            for i in range(GROUP, 2 * GROUP):
                prefetch(data, starts[i] + j)
            by_column = unstacked(transposed(to_float(load_rows(data, starts, j, GROUP, GROUP), np.float64)))
            for i in range(GROUP):
                sums = problem.sums.including(sums, by_column[i], query[j + i])
        for j in range(columns - columns % GROUP, columns):
            column = to_float(transposed(load_rows(data, starts, j, GROUP, 1)), np.float64)
            sums = problem.sums.including(sums, column, query[j])
        problem.sums.offer_group(sums, problem, rows[first : first + GROUP], query, found)


class DirectScan(NamedTuple):
    """Measures every row. It suits a few queries, for which encoding the rows would not pay."""

    problem: Problem

    def show(self, rows: Array) -> None:
        """Take these row numbers into account."""
        size = max(4 * GROUP, _CHUNK_BYTES // self.problem.data[0].nbytes // GROUP * GROUP)
        _verify_for_all(self.problem, rows, size if len(self.problem.queries) > 1 else len(rows))


@kernel
def _verify_for_all(problem: Problem, rows: Array, chunk: int) -> None:
    for first in range(0, len(rows), chunk):
        for query in range(len(problem.queries)):
            verify(problem, query, rows[first : first + chunk])
