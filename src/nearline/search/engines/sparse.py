"""Search over sparse rows, with the same bits as over dense ones.

An inverted index lists the rows that use each column. Going through the query's columns then gives, for every row, a
sum over the columns that the two share. From that sum and the sizes of both, the metric's `SparseBound` excludes most
rows. Any other row is measured by the reference formula, on the columns that either of the two uses: the rest would add
exactly 0.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.runtime.kernels.compile import inline, kernel, outline
from nearline.runtime.parallel import threads as pool
from nearline.search.engines.protocol import Algorithm, Engine, NearestRequest, RadiusRequest
from nearline.search.engines.storage import DenseOrSparse, as_sparse
from nearline.search.metrics.protocol import Collector, Metric, MetricTraits, Point, SparseBound, SparseMetric
from nearline.search.results.nearest import TopK, empty_lists
from nearline.search.results.radius import NEVER_CERTAIN, RadiusCollector, Receiver

_WORK_PER_CALL = 1 << 24  # entries and rows gone through: some tens of milliseconds
_QUERIES_PER_TASK = 256
_SPARE_ROOM = 1 << 15  # for the rows within a radius, beyond what two queries could need
_PAST_ALL_COLUMNS = 2**62


class _Compressed(NamedTuple):
    """Rows in CSR form, or columns in CSC form."""

    starts: Array
    places: Array
    values: Array

    @classmethod
    def of(cls, matrix: DenseOrSparse) -> "_Compressed":
        return cls(frozen(matrix.indptr, np.int64), frozen(matrix.indices, np.int64), frozen(matrix.data))


class _SparseBatch(NamedTuple):
    """Some queries, with all that a kernel needs to answer them.

    Columns are numbered among those that some row uses. In the queries, such a column c has the place 2c + 1, and a
    column that no row uses has the even number that keeps it in order.
    """

    metric: SparseMetric
    bound: SparseBound
    rows: _Compressed
    columns: _Compressed
    sizes: Array  # of each row, as the bound defines it
    queries: _Compressed
    shared: Array  # scratch, one for each row
    pair: Array  # scratch, (2, longest row + longest query)


class SparseEngine(Engine):
    """The engine that holds sparse rows and their transpose."""

    name = "sparse"

    @staticmethod
    def supports(traits: MetricTraits, *, is_sparse: bool) -> bool:
        return traits.has_sparse_bound and is_sparse

    def __init__(self, rows: DenseOrSparse, metric: Metric, algorithm: Algorithm, threads: int) -> None:
        from scipy import sparse

        self._data = rows
        # Only the columns in use are listed: hashed features can have billions.
        self._used, places = np.unique(rows.indices, return_inverse=True)
        narrow = sparse.csr_array((rows.data, places, rows.indptr), (rows.shape[0], len(self._used) + 1))
        self._rows = _Compressed.of(narrow)
        self._columns = _Compressed.of(narrow.tocsc())
        self._sizes: dict[tuple[type, SparseBound], Array] = {}

    def rows(self) -> DenseOrSparse:
        return self._data

    def nearest(self, request: NearestRequest, distances: Array, rows: Array) -> None:
        queries = as_sparse(request.queries)

        def answer(span: slice) -> Iterator[None]:
            batch = self._batch(request.metric, queries[span])
            found = empty_lists(
                1, request.k, request.max_distance, request.selection.for_queries(span).admission
            )
            done = 0
            while done < span.stop - span.start:
                done = _answer(batch, done, request.max_distance, found, distances[span], rows[span])
                yield

        pool.run(answer, _tasks(len(rows), request.threads), request.threads)

    def within(self, request: RadiusRequest, receive: Receiver) -> None:
        queries = as_sparse(request.queries)

        def collect(span: slice) -> Iterator[None]:
            batch = self._batch(request.metric, queries[span])
            admission = request.selection.for_queries(span).admission
            room = RadiusCollector.with_room(2 * self._data.shape[0] + _SPARE_ROOM, admission)
            counts = np.zeros(span.stop - span.start, np.int64)
            done = 0
            while done < len(counts):
                first = done
                done = _collect(batch, first, request.radii[span], room, counts)
                receive(room.as_batch(span.start + np.arange(first, done), counts[first:done]))
                yield

        pool.run(collect, _tasks(len(request.radii), request.threads), request.threads)

    def _batch(self, metric: SparseMetric, queries: DenseOrSparse) -> _SparseBatch:
        places = np.searchsorted(self._used, queries.indices) + np.searchsorted(
            self._used, queries.indices, "right"
        )
        longest = int(np.diff(self._rows.starts).max() + np.diff(queries.indptr).max())
        return _SparseBatch(
            metric=metric,
            bound=metric.sparse_bound(longest),
            rows=self._rows,
            columns=self._columns,
            sizes=self._row_sizes(metric),
            queries=_Compressed.of(queries)._replace(places=frozen(places, np.int64)),
            shared=np.empty(self._data.shape[0]),
            pair=np.empty((2, longest)),
        )

    def _row_sizes(self, metric: SparseMetric) -> Array:
        bound = metric.sparse_bound(0)  # sizes do not depend on the number of entries
        key = (type(bound), bound)
        if key not in self._sizes:
            sizes = np.empty(self._data.shape[0])
            _add_sizes(self._rows, bound, sizes)
            self._sizes[key] = frozen(sizes)
        return self._sizes[key]


def _tasks(queries: int, threads: int) -> list[slice]:
    return pool.spans(queries, min(_QUERIES_PER_TASK, -(-queries // threads)))


@kernel
def _add_sizes(rows: _Compressed, bound: SparseBound, sizes: Array) -> None:
    for row in range(len(sizes)):
        sizes[row] = 0
        for at in range(rows.starts[row], rows.starts[row + 1]):
            sizes[row] += bound.size_term(rows.values[at])


@kernel
def _answer(
    batch: _SparseBatch, query: int, max_distance: float, lists: TopK, distances: Array, rows: Array
) -> int:
    """Answer from this query on, for a bounded time. Return the next one."""
    work = 0
    while query < len(rows) and work < _WORK_PER_CALL:
        found = lists.reused_for(query)
        found.clear(max_distance)
        work += _search(batch, query, found)
        found.write(distances[query], rows[query])
        query += 1
    return query


@kernel
def _collect(batch: _SparseBatch, query: int, radii: Array, room: RadiusCollector, counts: Array) -> int:
    """Collect from this query on, for a bounded time and while all rows would still fit. Return the next one."""
    work = 0
    room.filled[0] = 0
    while (
        query < len(counts) and work < _WORK_PER_CALL and room.filled[0] + len(batch.sizes) < len(room.rows)
    ):
        before = room.filled[0]
        work += _search(batch, query, room.around(query, radii[query], NEVER_CERTAIN))
        counts[query] = room.filled[0] - before
        query += 1
    return query


@inline
def _search(batch: _SparseBatch, query: int, found: Collector) -> int:
    """Offer every row that the bound cannot exclude. Return the work done."""
    query_size, work = _sum_shared(batch, query)
    limit = batch.bound.exclusion_limit(found.worst())
    for row in range(len(batch.sizes)):
        if not batch.bound.excludes(batch.sizes[row], query_size, batch.shared[row], limit):
            found.offer(_measure(batch, query, row), row)
            limit = batch.bound.exclusion_limit(found.worst())
            work += batch.pair.shape[1]
    return work + len(batch.sizes)


@outline
def _sum_shared(batch: _SparseBatch, query: int) -> tuple[float, int]:
    """Fill `batch.shared` for this query. Return the query's size, and the work done."""
    queries = batch.queries
    columns = batch.columns
    size = 0.0
    work = 0
    for row in range(len(batch.shared)):
        batch.shared[row] = 0
    for entry in range(queries.starts[query], queries.starts[query + 1]):
        q = queries.values[entry]
        size += batch.bound.size_term(q)
        column, is_used = divmod(queries.places[entry], 2)
        if not is_used:
            continue
        for at in range(columns.starts[column], columns.starts[column + 1]):
            batch.shared[columns.places[at]] += batch.bound.shared_term(columns.values[at], q)
            work += 1
    return size, work


@outline
def _measure(batch: _SparseBatch, query: int, row: int) -> float:
    """The reference distance, on dense copies of the columns that the row or the query uses."""
    rows = batch.rows
    queries = batch.queries
    i = rows.starts[row]
    j = queries.starts[query]
    i_stop = rows.starts[row + 1]
    j_stop = queries.starts[query + 1]
    count = 0
    while i < i_stop or j < j_stop:
        ours = 2 * rows.places[i] + 1 if i < i_stop else _PAST_ALL_COLUMNS
        theirs = queries.places[j] if j < j_stop else _PAST_ALL_COLUMNS
        batch.pair[0, count] = rows.values[i] if ours <= theirs else 0.0
        batch.pair[1, count] = queries.values[j] if theirs <= ours else 0.0
        i += ours <= theirs  # sums, to spare a branch
        j += theirs <= ours
        count += 1
    return batch.metric.measure(Point(batch.pair[0], 0, 1), batch.pair[1][:count])
