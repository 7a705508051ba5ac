"""Lp and cosine search over sparse rows, with the same bits as over dense ones.

An inverted index finds what each row shares with the query, which gives a lower bound on its distance. A row that
the bound lets through is measured by the reference formula on the columns that either of the two uses: the
others would add exactly 0.

The bound. With t(v) = |v|^p, Σ t(x − q) = Σ t(x) + Σ t(q) + Σ_shared (t(x − q) − t(x) − t(q)). If no row has over m
entries, rounding changes the right side by less than (2m + 2p + 8) 2^-53 of its positive terms twice over, and
the reference distance's p-th power by (2m + 1 + 745p) 2^-53. The positive terms are shrunk, and the limit grown, by
`slack`, which is over ten times that. TINY covers underflow, and a pair that might overflow is always measured.
For cosine, 1 − x·q/(‖x‖‖q‖) is within (4m + 16) 2^-53 of the reference.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearline.runtime.arrays import Array, check_finite, frozen
from nearline.runtime.kernels.compile import inline, kernel, outline
from nearline.runtime.parallel import threads as pool
from nearline.search.indexes.index import check_data
from nearline.search.indexes.searcher import Searcher, warn_of_overflow
from nearline.search.metrics.reference import TINY, Cosine, Metric, Point, is_ordinary_square
from nearline.search.results.nearest import Nearest, empty_lists
from nearline.search.results.neighbourhoods import Batch, Gatherer, Neighbourhoods, Within

_WORK_PER_CALL = 1 << 24
_QUERIES_PER_TASK = 256


class _Compressed(NamedTuple):
    starts: Array
    places: Array
    values: Array

    @classmethod
    def of(cls, matrix: Any) -> "_Compressed":
        return cls(frozen(matrix.indptr, np.int64), frozen(matrix.indices, np.int64), frozen(matrix.data))


class _Problem(NamedTuple):
    metric: Metric
    is_cosine: bool
    slack: float
    rows: _Compressed
    columns: _Compressed
    sizes: Array  # Σ t(x) for each row
    queries: _Compressed
    shared: Array  # scratch, one for each row
    pair: Array  # scratch, (2, longest row + longest query)


class SparseIndex(Searcher):
    """Holds float64 CSR rows in canonical form, and their transpose."""

    takes_sparse = True

    def __init__(self, data: Any, name: str = "X") -> None:
        check_data(data, name)
        self.shape, self._data = data.shape, data.copy()
        # Only the columns in use are listed: hashed features can have billions.
        self._used, places = np.unique(data.indices, return_inverse=True)
        narrow = sparse.csr_array(
            (self._data.data, places, self._data.indptr), (data.shape[0], len(self._used) + 1)
        )
        self._rows, self._columns = _Compressed.of(narrow), _Compressed.of(narrow.tocsc())
        self._sizes: dict[float, Array] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseIndex, (self._data,)

    def rows(self) -> Any:
        return self._data

    def _problem(self, metric: Metric, queries: Any) -> _Problem:
        if metric.p not in self._sizes:
            sizes = np.empty(self.shape[0])
            _add_sizes(self._rows, metric.p, sizes)
            self._sizes[metric.p] = frozen(sizes)
        # Column number c among those in use becomes 2c + 1, and one that is not in use an even number.
        places = np.searchsorted(self._used, queries.indices) + np.searchsorted(
            self._used, queries.indices, "right"
        )
        longest = int(np.diff(self._rows.starts).max() + np.diff(queries.indptr).max())
        return _Problem(
            metric,
            isinstance(metric, Cosine),
            (longest + 1024 * (1 + metric.p)) * 2.0**-46,
            self._rows,
            self._columns,
            self._sizes[metric.p],
            _Compressed.of(queries)._replace(places=frozen(places, np.int64)),
            np.empty(self.shape[0]),
            np.empty((2, longest)),
        )

    def _ready(self, queries: Any, k: int, name: str) -> Any:
        self._check_shape(queries, k, name)
        check_finite(queries, name)
        return queries if sparse.issparse(queries) else sparse.csr_array(np.asarray(queries, np.float64))

    def nearest(
        self, queries: Any, k: int, metric: Metric, threads: int, within: float = math.inf, name: str = "X"
    ) -> tuple[Array, Array]:
        queries = self._ready(queries, k, name)
        distances, rows = np.empty((queries.shape[0], k)), np.empty((queries.shape[0], k), np.int64)

        def answer(span: slice) -> Iterator[None]:
            problem, found, done = self._problem(metric, queries[span]), empty_lists(1, k, within), 0
            while done < span.stop - span.start:
                done = _answer(problem, done, float(within), found, distances[span], rows[span])
                yield

        pool.run(answer, pool.spans(len(rows), min(_QUERIES_PER_TASK, -(-len(rows) // threads))), threads)
        if within == math.inf:
            warn_of_overflow(distances)
        return distances, np.minimum(rows, self.shape[0])

    def within(
        self, queries: Any, radii: Any, metric: Metric, threads: int, by_row: bool = False, name: str = "X"
    ) -> Neighbourhoods:
        queries = self._ready(queries, 1, name)
        radii, gatherer = self._radii(radii, queries.shape[0]), Gatherer(queries.shape[0], True, by_row)

        def collect(span: slice) -> Iterator[None]:
            problem, size, done = self._problem(metric, queries[span]), 2 * self.shape[0] + (1 << 15), 0
            room, counts = Within.of_size(size), np.zeros(span.stop - span.start, np.int64)
            while done < len(counts):
                first, done = done, _collect(problem, done, radii[span], room, counts)
                gatherer.add(room.emptied(span.start + np.arange(first, done), counts[first:done]))
                yield

        pool.run(collect, pool.spans(len(radii), min(_QUERIES_PER_TASK, -(-len(radii) // threads))), threads)
        return gatherer.result(threads)


@kernel
def _answer(
    problem: _Problem, query: int, within: float, lists: Nearest, distances: Array, rows: Array
) -> int:
    """Answer from this query on, for a bounded time. Return the next one."""
    found, work = lists.of(0), 0
    while query < len(rows) and work < _WORK_PER_CALL:
        found.clear(within)
        work += _search(problem, query, found)
        found.write(distances[query], rows[query])
        query += 1
    return query


@kernel
def _collect(problem: _Problem, query: int, radii: Array, room: Within, counts: Array) -> int:
    work = room.filled[0] = 0
    while (
        query < len(counts) and work < _WORK_PER_CALL and room.filled[0] + len(problem.sizes) < len(room.rows)
    ):
        before = room.filled[0]
        work += _search(problem, query, Within(room.distances, room.rows, room.filled, radii[query], 0, -1.0))
        counts[query], query = room.filled[0] - before, query + 1
    return query


@inline
def _term(value: float, p: float) -> float:
    return value * value if p == 2 else abs(value) if p == 1 else _power(abs(value), p)


@outline
def _power(value: float, p: float) -> float:
    return value**p


@kernel
def _add_sizes(rows: _Compressed, p: float, sizes: Array) -> None:
    for row in range(len(sizes)):
        sizes[row] = 0
        for at in range(rows.starts[row], rows.starts[row + 1]):
            sizes[row] += _term(rows.values[at], p)


@inline
def _search(problem: _Problem, query: int, found: Nearest | Within) -> int:
    """Offer every row that the bound cannot exclude. Return the work done."""
    size, work = _share(problem, query)
    limit, is_bounded = _limit(problem, found.worst()), problem.slack < 0.5
    for row in range(len(problem.sizes)):
        own, shared = problem.sizes[row], problem.shared[row]
        if problem.is_cosine:
            ordinary = is_ordinary_square(own) and is_ordinary_square(size)
            is_excluded = ordinary and shared * abs(shared) < limit * own * size
        else:
            is_excluded = (own + size) * (1 - problem.slack) + shared > limit and own + size < 2.0**1000
        if not (is_excluded and is_bounded):
            found.offer(_measure(problem, query, row), row)
            limit, work = _limit(problem, found.worst()), work + problem.pair.shape[1]
    return work + len(problem.sizes)


@inline
def _limit(problem: _Problem, distance: float) -> float:
    """The most that a total can be, or the least that the signed square of a cosine can."""
    if problem.is_cosine:
        cosine = 1 - distance - problem.slack
        return cosine * abs(cosine) - problem.slack**2
    return _term(distance + TINY, problem.metric.p) * (1 + problem.slack) + TINY


@outline
def _share(problem: _Problem, query: int) -> tuple[float, int]:
    """Sum over the columns that each row shares with the query. Return the query's size, and the work done."""
    queries, columns, p, size, work = problem.queries, problem.columns, problem.metric.p, 0.0, 0
    for row in range(len(problem.shared)):
        problem.shared[row] = 0
    for entry in range(queries.starts[query], queries.starts[query + 1]):
        (column, is_used), q = divmod(queries.places[entry], 2), queries.values[entry]
        size += _term(q, p)
        for at in range(columns.starts[column], columns.starts[column + is_used]):
            x, work = columns.values[at], work + 1
            problem.shared[columns.places[at]] += (
                x * q
                if problem.is_cosine
                else _term(x - q, p) * (1 - problem.slack) - _term(x, p) - _term(q, p)
            )
    return size, work


@outline
def _measure(problem: _Problem, query: int, row: int) -> float:
    rows, queries, count = problem.rows, problem.queries, 0
    i, j, i_stop, j_stop = (
        rows.starts[row],
        queries.starts[query],
        rows.starts[row + 1],
        queries.starts[query + 1],
    )
    while i < i_stop or j < j_stop:
        ours = 2 * rows.places[i] + 1 if i < i_stop else 2**62
        theirs = queries.places[j] if j < j_stop else 2**62
        problem.pair[0, count] = rows.values[i] if ours <= theirs else 0.0
        problem.pair[1, count] = queries.values[j] if theirs <= ours else 0.0
        i, j, count = i + (ours <= theirs), j + (theirs <= ours), count + 1
    return problem.metric.measure(Point(problem.pair[0], 0, 1), problem.pair[1][:count])


class Densifying(Searcher):
    """Lets an index of dense rows answer sparse queries, a block at a time."""

    def __init__(self, index: Searcher) -> None:
        self.shape, self._index = index.shape, index

    def _blocks(self, queries: Any, name: str) -> Iterator[tuple[slice, Array]]:
        check_finite(queries, name)
        return ((s, queries[s].toarray()) for s in pool.spans(queries.shape[0], (1 << 21) // self.shape[1]))

    def nearest(
        self, queries: Any, k: int, metric: Any, threads: int, within: float = math.inf, name: str = "X"
    ) -> tuple[Array, Array]:
        self._check_shape(queries, k, name)
        parts = [
            self._index.nearest(block, k, metric, threads, within) for _, block in self._blocks(queries, name)
        ]
        distances, rows = map(np.concatenate, zip(*parts, strict=True))
        return distances, rows

    def within(
        self, queries: Any, radii: Any, metric: Any, threads: int, by_row: bool = False, name: str = "X"
    ) -> Neighbourhoods:
        radii, gatherer = self._radii(radii, queries.shape[0]), Gatherer(queries.shape[0], True, by_row)
        for span, block in self._blocks(queries, name):
            found = self._index.within(block, radii[span], metric, threads, by_row)
            gatherer.add(
                Batch(np.arange(span.start, span.stop), np.diff(found.starts), found.distances, found.rows)
            )
        return gatherer.result(threads)
