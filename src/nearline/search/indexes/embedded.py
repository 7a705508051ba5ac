"""Search in a metric through its embedding: the plain index proposes rows, and the reference distance decides."""

import math
from typing import Any

import numpy as np

from nearline.runtime.arrays import Array, check_finite, frozen
from nearline.runtime.errors import NearlineError
from nearline.runtime.parallel import threads as pool
from nearline.search.indexes.index import Algorithm, Index, check_data, storage_type
from nearline.search.indexes.searcher import Searcher, warn_of_overflow
from nearline.search.metrics.embedded import EmbeddedMetric, warn_of_underflow
from nearline.search.metrics.pairs import measure_pairs
from nearline.search.results.neighbourhoods import Batch, Gatherer, Neighbourhoods, sort_each
from nearline.search.scan.copies import earlier_copies

_SPARE = 2  # rows proposed beyond the k wanted, so that the last can show that no others could matter
_CROWD = 8  # a query that needs this many times as many proposals has probably met a pile of copies
_PAIRS_AT_ONCE = 1 << 21
_PAIRS_PER_TASK = 1 << 15


class EmbeddedIndex(Searcher):
    """Holds the rows and their embedding. It answers for any metric that has the embedding of `expected`."""

    def __init__(
        self,
        data: Array,
        expected: EmbeddedMetric,
        algorithm: Algorithm = "auto",
        threads: int = 1,
        name: str = "X",
    ) -> None:
        check_data(data, name)
        self.shape, self._expected, self._algorithm = data.shape, expected, algorithm
        self._data = frozen(np.array(data, storage_type(data.dtype), order="C"))
        self._thinned: tuple[int, tuple[Array, EmbeddedIndex] | None] = 0, None
        sample = np.sort(self._data[:: -(-len(data) // 65)], axis=0)
        self._origin = sample[len(sample) // 2].astype(np.float64)
        points = self._embed(expected, self._data, name)
        self._inner = Index(points, expected.inner(points.shape[1]), algorithm, threads, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return EmbeddedIndex, (self._data, self._expected, self._algorithm)

    def rows(self) -> Array:
        return self._data

    def _embed(self, metric: EmbeddedMetric, rows: Array, name: str) -> Array:
        with np.errstate(all="ignore"):
            points = metric.embed(rows, self._origin)
        if not np.isfinite(points).all():
            raise NearlineError(f"{name} overflows float64 under this metric's parameters; scale it down")
        return points

    def _prepare(
        self, queries: Array, k: int, metric: EmbeddedMetric, name: str
    ) -> tuple[Array, Array, EmbeddedMetric]:
        self._check_shape(queries, k, name)
        check_finite(queries, name)
        queries = frozen(queries, np.float64)
        fields: list[Any] = [frozen(field) if isinstance(field, np.ndarray) else field for field in metric]
        metric = type(metric)(*fields)  # read-only again after pickling
        return queries, self._embed(metric, queries, name), metric

    def _reach(self, metric: EmbeddedMetric, radii: Array, queries: Array) -> Array:
        with np.errstate(over="ignore"):
            return metric.inner_radii(radii, queries, self._origin)

    def nearest(
        self,
        queries: Array,
        k: int,
        metric: EmbeddedMetric,
        threads: int,
        within: float = math.inf,
        name: str = "X",
    ) -> tuple[Array, Array]:
        queries, points, metric = self._prepare(queries, k, metric, name)
        distances, rows = self._nearest(queries, points, k, metric, threads, within)
        if within == math.inf:
            warn_of_overflow(distances)
        warn_of_underflow(metric, self._data, queries, distances, rows)
        return distances, rows

    def _nearest(
        self, queries: Array, points: Array, k: int, metric: EmbeddedMetric, threads: int, within: float
    ) -> tuple[Array, Array]:
        """Propose more and more rows, until the last proposed is beyond the reach of the k-th best."""
        distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        waiting, proposed = np.arange(len(queries)), min(k + _SPARE, self.shape[0])
        while len(waiting):
            if proposed > _CROWD * (k + _SPARE) and (thinned := self._without_surplus(k, threads)):
                numbers, index = thinned
                rest, rest_points, _ = index._prepare(queries[waiting], k, metric, "X")
                distances[waiting], found = index._nearest(rest, rest_points, k, metric, threads, within)
                rows[waiting] = numbers[found]
                break
            unsettled = []
            for places in (waiting[span] for span in pool.spans(len(waiting), _PAIRS_AT_ONCE // proposed)):
                bounds, candidates = self._inner.nearest(
                    points[places], proposed, metric.inner(points.shape[1]), threads
                )
                measured = self._ranked(metric, queries[places], candidates, threads)
                distances[places], rows[places] = measured[:, :k], candidates[:, :k]
                reach = self._reach(metric, np.minimum(measured[:, k - 1], within), queries[places])
                unsettled.append(places[(bounds[:, -1] <= reach) & (proposed < self.shape[0])])
            waiting, proposed = np.concatenate(unsettled), min(4 * proposed, self.shape[0])
        rows[distances > within], distances[distances > within] = self.shape[0], math.inf
        return distances, rows

    def _without_surplus(self, k: int, threads: int) -> "tuple[Array, EmbeddedIndex] | None":
        """The numbers and index of the first k or so copies of each row, if there are more than that of any."""
        most, known = 1 << (k - 1).bit_length(), self._thinned
        if known[0] != most:
            numbers, thinned = np.flatnonzero(earlier_copies(self._data) < most), None
            if len(numbers) < self.shape[0]:
                index = EmbeddedIndex(self._data[numbers], self._expected, self._algorithm, threads)
                thinned = np.append(numbers, self.shape[0]), index
            known = self._thinned = most, thinned
        return known[1]

    def _ranked(self, metric: EmbeddedMetric, queries: Array, candidates: Array, threads: int) -> Array:
        """Measure the candidates and sort them in place. Return their distances."""
        distances, width = np.empty(candidates.shape), candidates.shape[1]

        def work(span: slice) -> None:
            own, rows = distances[span].reshape(-1), candidates[span].reshape(-1)
            own[:] = measure_pairs(metric, self._data, queries[span], np.arange(len(rows)) // width, rows)
            sort_each(np.full(len(rows) // width, width), own, rows, False)

        pool.run(work, pool.spans(len(queries), _PAIRS_PER_TASK // width), threads)
        return distances

    def within(
        self,
        queries: Array,
        radii: Any,
        metric: EmbeddedMetric,
        threads: int,
        by_row: bool = False,
        name: str = "X",
    ) -> Neighbourhoods:
        return self._gather(
            queries, radii, metric, threads, Gatherer(len(queries), True, by_row), name
        ).result(threads)

    def count_within(
        self, queries: Array, radii: Any, metric: EmbeddedMetric, threads: int, name: str = "X"
    ) -> Array:
        return self._gather(queries, radii, metric, threads, Gatherer(len(queries), False), name).counts

    def _gather(
        self, queries: Array, radii: Any, metric: EmbeddedMetric, threads: int, gatherer: Gatherer, name: str
    ) -> Gatherer:
        queries, points, metric = self._prepare(queries, 1, metric, name)
        radii = self._radii(radii, len(queries))

        def verify(batch: Batch) -> None:
            owners = batch.places.repeat(batch.counts)
            distances = measure_pairs(metric, self._data, queries, owners, batch.rows)
            inside = distances <= radii[owners]
            counts = np.diff(
                np.concatenate([[0], inside.cumsum()])[np.concatenate([[0], batch.counts.cumsum()])]
            )
            gatherer.add(Batch(batch.places, counts, distances[inside], batch.rows[inside]))

        self._inner.visit(
            points, self._reach(metric, radii, queries), metric.inner(points.shape[1]), threads, verify, True
        )
        return gatherer
