"""The general path: any distance that can be tabulated for a block of queries against a block of rows."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array, check_finite, frozen
from nearline.runtime.kernels.compile import kernel, methods
from nearline.runtime.parallel import threads as pool
from nearline.search.indexes.index import check_data
from nearline.search.indexes.searcher import Searcher, warn_of_overflow
from nearline.search.metrics.embedded import Haversine, check_radians, warn_of_underflow
from nearline.search.metrics.pairs import measure_pairs
from nearline.search.metrics.reference import TINY, Point
from nearline.search.results.nearest import Nearest, empty_lists, write_lists
from nearline.search.results.neighbourhoods import Batch, Gatherer, Neighbourhoods

_QUERIES_PER_BLOCK = 128
_VALUES_PER_BLOCK = 1 << 17


class Tabulated(NamedTuple):
    """`table(queries, rows)` gives all their distances, from dense float64 blocks unless it `is_foreign`.

    A foreign function sees sparse rows as they are, and is called from one thread.
    """

    table: Callable[[Any, Any], Array]
    is_foreign: bool = False
    takes_nan: bool = False


@methods
class NanEuclidean(NamedTuple):
    """√(columns/shared · Σ d_j²) over the columns that both rows have; out of range, on d scaled by 2^±600."""

    p: float = 2.0

    def measure(self, point: Point, query: Array) -> float:
        scale = 1.0
        while True:
            total, shared = 0.0, 0
            for j in range(len(query)):
                difference = (point.at(j) - query[j]) * scale
                if difference == difference:
                    total, shared = total + difference * difference, shared + 1
            total *= len(query) / np.float64(shared)
            if scale != 1 or not (total < TINY or total == math.inf):
                return math.sqrt(total) / scale
            scale = 2.0**600 if total < TINY else 2.0**-600


def measured_table(metric: Any, queries: Array, rows: Array) -> Array:
    """The table of a metric that has a reference distance."""
    owners, places = np.divmod(np.arange(len(queries) * len(rows)), len(rows))
    return measure_pairs(metric, frozen(rows), queries, owners, places).reshape(len(queries), len(rows))


class BlockedIndex(Searcher):
    """Holds dense or CSR rows, and measures every pair. A distance that is NaN counts as infinite."""

    takes_sparse = True

    def __init__(self, data: Any, metric: Any, name: str = "X") -> None:
        check_data(self._checkable(data, metric), name)
        self.shape, self._data = data.shape, data.copy() if sparse.issparse(data) else frozen(data.copy())

    def rows(self) -> Any:
        return self._data

    def _checkable(self, values: Any, metric: Any) -> Any:
        if isinstance(metric, Haversine):
            check_radians(values.toarray() if sparse.issparse(values) else values)
        if not getattr(metric, "takes_nan", False):
            return values
        if not sparse.issparse(values):
            return np.where(np.isnan(values), 0, values)
        values = values.copy()
        values.data[np.isnan(values.data)] = 0
        return values

    def _table(self, metric: Any, queries: Any, span: slice) -> Array:
        def ready(block: Any) -> Any:
            if sparse.issparse(block):
                return block if getattr(metric, "is_foreign", False) else block.toarray()
            return np.array(block, np.float64)

        blocks = ready(queries), ready(self._data[span])
        return metric.table(*blocks) if isinstance(metric, Tabulated) else measured_table(metric, *blocks)

    def _sweep(
        self,
        queries: Any,
        metric: Any,
        threads: int,
        name: str,
        consume: Callable[[slice, Iterator[tuple[int, Array]]], Iterator[None]],
    ) -> None:
        """Give `consume` each batch of queries, with its (first row, table) for each block of rows."""
        check_finite(self._checkable(queries, metric), name)
        is_foreign, undefined = getattr(metric, "is_foreign", False), []
        most = max(1, 8 * _VALUES_PER_BLOCK // self.shape[1])

        def tables(batch: slice) -> Iterator[tuple[int, Array]]:
            block = queries[batch]
            for span in pool.spans(self.shape[0], min(most, _VALUES_PER_BLOCK // block.shape[0])):
                table = np.asarray(self._table(metric, block, span), np.float64) + 0.0  # never −0.0
                if (unknown := np.isnan(table)).any():
                    undefined.append(batch.start + int(np.argmax(unknown.any(axis=1))))
                    table[unknown] = math.inf
                yield span.start, frozen(table)

        batches = pool.spans(queries.shape[0], min(most, _QUERIES_PER_BLOCK))
        pool.run(lambda batch: consume(batch, tables(batch)), batches, 1 if is_foreign else threads)
        if undefined:
            warn(
                f"some distances are undefined, first for row {min(undefined)} of {name}; they count as infinite"
            )

    def nearest(
        self, queries: Any, k: int, metric: Any, threads: int, within: float = math.inf, name: str = "X"
    ) -> tuple[Array, Array]:
        self._check_shape(queries, k, name)
        distances, rows = np.empty((queries.shape[0], k)), np.empty((queries.shape[0], k), np.int64)

        def select(batch: slice, tables: Iterator[tuple[int, Array]]) -> Iterator[None]:
            found = empty_lists(batch.stop - batch.start, k, within)
            for first, table in tables:
                _offer_table(table, first, found)
                yield
            write_lists(found, distances[batch], rows[batch])

        self._sweep(queries, metric, threads, name, select)
        if not isinstance(metric, Tabulated):  # then the rows are sparse
            if within == math.inf:
                warn_of_overflow(distances)
            warn_of_underflow(metric, self._data, _as_sparse(queries), distances, rows)
        return distances, np.minimum(rows, self.shape[0])

    def within(
        self, queries: Any, radii: Any, metric: Any, threads: int, by_row: bool = False, name: str = "X"
    ) -> Neighbourhoods:
        self._check_shape(queries, 1, name)
        radii, gatherer = self._radii(radii, queries.shape[0]), Gatherer(queries.shape[0], True, by_row)

        def select(batch: slice, tables: Iterator[tuple[int, Array]]) -> Iterator[None]:
            kept = []
            for first, table in tables:
                owners, places = np.nonzero(table <= radii[batch, None])
                kept.append((owners, table[owners, places], first + places))
                yield
            gatherer.add(Batch.of_pairs(np.arange(batch.start, batch.stop), kept))

        self._sweep(queries, metric, threads, name, select)
        return gatherer.result(threads)


def _as_sparse(queries: Any) -> Any:
    return queries if sparse.issparse(queries) else sparse.csr_array(np.asarray(queries, np.float64))


@kernel
def _offer_table(table: Array, first: int, lists: Nearest) -> None:
    for query in range(len(table)):
        found = lists.of(query)
        for i in range(table.shape[1]):
            if table[query, i] <= found.worst():
                found.offer(table[query, i], first + i)
