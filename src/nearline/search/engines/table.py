"""The general path: every distance is worked out, for a block of queries against a block of rows at a time."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array, frozen
from nearline.runtime.kernels.compile import kernel
from nearline.runtime.parallel import threads as pool
from nearline.search.engines.protocol import Algorithm, Engine, NearestRequest, RadiusRequest
from nearline.search.engines.storage import DenseOrSparse, as_sparse, is_sparse
from nearline.search.metrics.embedded.embedding import warn_of_underflow
from nearline.search.metrics.pairs import measure_table
from nearline.search.metrics.protocol import Metric, MetricTraits
from nearline.search.results.nearest import TopK, empty_lists, write_lists
from nearline.search.results.radius import FoundPairs, NeighbourBatch, Receiver

_QUERIES_PER_BLOCK = 128
_DISTANCES_PER_TABLE = 1 << 17
_VALUES_PER_BLOCK = 1 << 20  # of rows or of queries, once they are dense


class _DistanceTable(NamedTuple):
    first_row: int
    distances: Array  # (queries, rows from `first_row` on)


class TableEngine(Engine):
    """The engine that measures every pair, of dense or sparse rows. A distance that is NaN counts as infinite."""

    name = "table"

    @staticmethod
    def supports(traits: MetricTraits, *, is_sparse: bool) -> bool:
        return traits.is_tabulated or (is_sparse and traits.is_measured and not traits.has_sparse_bound)

    def __init__(self, rows: DenseOrSparse, metric: Metric, algorithm: Algorithm, threads: int) -> None:
        self._data = rows

    def rows(self) -> DenseOrSparse:
        return self._data

    def nearest(self, request: NearestRequest, distances: Array, rows: Array) -> None:
        def select(batch: slice, tables: Iterator[_DistanceTable]) -> Iterator[None]:
            admission = request.selection.for_queries(batch).admission
            found = empty_lists(batch.stop - batch.start, request.k, request.max_distance, admission)
            for table in tables:
                _offer_table(table.distances, table.first_row, found)
                yield
            write_lists(found, distances[batch], rows[batch])

        self._sweep(request, select)
        if request.metric.traits.has_embedding:  # then the rows are sparse
            warn_of_underflow(request.metric, self._data, as_sparse(request.queries), distances, rows)

    def within(self, request: RadiusRequest, receive: Receiver) -> None:
        def select(batch: slice, tables: Iterator[_DistanceTable]) -> Iterator[None]:
            places = np.arange(batch.start, batch.stop)
            counts = np.zeros(len(places), np.int64)
            found = []
            for table in tables:
                owners, columns = np.nonzero(table.distances <= request.radii[batch, None])
                is_admitted = request.selection.admitted(batch.start + owners, table.first_row + columns)
                owners = owners[is_admitted]
                columns = columns[is_admitted]
                if request.counts_only:
                    counts += np.bincount(owners, minlength=len(places))
                else:
                    found.append(
                        FoundPairs(owners, table.distances[owners, columns], table.first_row + columns)
                    )
                yield
            if request.counts_only:
                receive(NeighbourBatch.of_counts(places, counts))
            else:
                receive(NeighbourBatch.of_pairs(places, found))

        self._sweep(request, select)

    def _tabulate(self, metric: Any, queries: DenseOrSparse, span: slice) -> Array:
        """The distances from the queries to a span of the rows."""

        def ready(block: DenseOrSparse) -> DenseOrSparse:
            if is_sparse(block):
                return block if _calls_user_code(metric) else block.toarray()
            return np.array(block, np.float64)

        if metric.traits.is_tabulated:
            return metric.table(ready(queries), ready(self._data[span]))
        return measure_table(metric, ready(queries), ready(self._data[span]))

    def _sweep(
        self,
        request: NearestRequest | RadiusRequest,
        consume: Callable[[slice, Iterator[_DistanceTable]], Iterator[None]],
    ) -> None:
        """Give `consume` each batch of queries, with its table for each block of rows."""
        count, columns = self._data.shape
        most = max(1, _VALUES_PER_BLOCK // columns)
        undefined = []  # some queries that have such a distance, the first among them

        def tables(batch: slice) -> Iterator[_DistanceTable]:
            queries = request.queries[batch]
            for span in pool.spans(count, min(most, _DISTANCES_PER_TABLE // queries.shape[0])):
                # Adding 0 turns −0.0 into 0.0.
                table = np.asarray(self._tabulate(request.metric, queries, span), np.float64) + 0.0
                is_undefined = np.isnan(table)
                if is_undefined.any():
                    undefined.append(batch.start + int(np.argmax(is_undefined.any(axis=1))))
                    table[is_undefined] = math.inf
                yield _DistanceTable(span.start, frozen(table))

        batches = pool.spans(request.queries.shape[0], min(most, _QUERIES_PER_BLOCK))
        threads = 1 if _calls_user_code(request.metric) else request.threads
        pool.run(lambda batch: consume(batch, tables(batch)), batches, threads)
        if undefined:
            warn_of_undefined(min(undefined))


def warn_of_undefined(query: int) -> None:
    """Say that some distances have no value, of which the first is from this query."""
    warn(f"some distances are undefined, first for row {query} of X; they count as infinite")


def _calls_user_code(metric: Any) -> bool:
    return metric.traits.is_tabulated and metric.calls_user_code


@kernel
def _offer_table(table: Array, first_row: int, lists: TopK) -> None:
    for query in range(len(table)):
        found = lists.of(query)
        for i in range(table.shape[1]):
            if table[query, i] <= found.worst():
                found.offer(table[query, i], first_row + i)
