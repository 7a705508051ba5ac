"""Search in a metric through its embedding: a plain search of the embedded rows proposes, and the metric decides.

For a radius, the plain search takes the metric's inner radius, and all that it finds is measured. For the k nearest, it
proposes a few more than k rows, which are measured. If the last of them lies beyond the inner radius of the k-th best,
no other row can be better. Otherwise the query is tried again with four times as many.
"""

import math
from typing import Any, NamedTuple, cast

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.runtime.errors import DataError
from nearline.runtime.parallel import threads as pool
from nearline.search.engines.planner import Planner
from nearline.search.engines.protocol import Algorithm, Engine, NearestRequest, RadiusRequest
from nearline.search.engines.storage import for_kernels
from nearline.search.metrics.embedded.embedding import EmbeddedMetric, warn_of_underflow
from nearline.search.metrics.pairs import measure_pairs
from nearline.search.metrics.protocol import Metric, MetricTraits
from nearline.search.results.radius import NeighbourBatch, Receiver, sort_each
from nearline.search.scan.copies import earlier_copies

_SPARE = 2  # rows proposed beyond the k wanted, so that the last can show that no others could matter
_WIDENING = 4
_CROWD = 8  # a query that needs this many times as many proposals has probably met a pile of copies
_PREPARED_COPIES = 128
_ORIGIN_SAMPLE = 65  # rows, whose median is the origin
_PAIRS_AT_ONCE = 1 << 21
_PAIRS_PER_TASK = 1 << 15


class _Thinned(NamedTuple):
    """The rows without all but the first `copies` of each point."""

    copies: int
    numbers: Array  # of the rows that are left, and then the number that stands for no row
    engine: "EmbeddingEngine | None"  # None if that leaves them all


class EmbeddingEngine(Engine):
    """The engine that holds dense rows and a planner of their embedding. It serves any metric with that embedding."""

    name = "embedding"

    @staticmethod
    def supports(traits: MetricTraits, *, is_sparse: bool) -> bool:
        return traits.has_embedding and not is_sparse

    def __init__(self, rows: Array, metric: Metric, algorithm: Algorithm, threads: int) -> None:
        self._data = rows
        self._metric = cast(EmbeddedMetric, metric)
        self._algorithm = algorithm
        self._thinned: _Thinned | None = None
        self._is_prepared = False
        sample = np.sort(rows[:: -(-len(rows) // _ORIGIN_SAMPLE)], axis=0)
        self._origin = sample[len(sample) // 2].astype(np.float64)
        points = self._embed(self._metric, rows)
        self._inner = Planner(points, self._metric.inner_metric(points.shape[1]), algorithm, threads)

    def rows(self) -> Array:
        return self._data

    def prepare(self, metric: Metric, threads: int) -> None:
        """Copies are thinned out once and for all, which serves any k of up to _PREPARED_COPIES."""
        if not self._is_prepared:
            self._thinned = self._thinned_to(_PREPARED_COPIES, threads)
            self._is_prepared = True
        if self._thinned and self._thinned.engine:
            self._thinned.engine.prepare(metric, threads)
        self._inner.prepare(cast(EmbeddedMetric, metric).inner_metric(self._inner.shape[1]), threads)
        super().prepare(metric, threads)

    def nearest(self, request: NearestRequest, distances: Array, rows: Array) -> None:
        request = request._replace(
            queries=frozen(request.queries, np.float64), metric=_frozen_metric(request.metric)
        )
        self._nearest(request, distances, rows)
        warn_of_underflow(request.metric, self._data, request.queries, distances, rows)

    def within(self, request: RadiusRequest, receive: Receiver) -> None:
        metric = _frozen_metric(request.metric)
        queries = frozen(request.queries, np.float64)

        def verify(batch: NeighbourBatch) -> None:
            owners = batch.places.repeat(batch.counts)
            distances = measure_pairs(metric, self._data, queries, owners, batch.rows)
            inside = distances <= request.radii[owners]
            inside_before = np.concatenate([[0], inside.cumsum()])  # each entry
            counts = np.diff(inside_before[np.concatenate([[0], batch.counts.cumsum()])])
            receive(NeighbourBatch(batch.places, counts, distances[inside], batch.rows[inside]))

        points = self._embed(metric, queries)
        radii = frozen(self._inner_radii(metric, request.radii, queries))
        inner_metric = metric.inner_metric(points.shape[1])
        self._inner.within(
            request._replace(queries=points, metric=inner_metric, radii=radii, counts_only=False), verify
        )

    def _embed(self, metric: EmbeddedMetric, rows: Array) -> Array:
        with np.errstate(all="ignore"):
            points = metric.embed(rows, self._origin)
        if not np.isfinite(points).all():
            raise DataError("X overflows float64 under this metric's parameters; scale it down")
        return for_kernels(points)

    def _inner_radii(self, metric: EmbeddedMetric, radii: Array, queries: Array) -> Array:
        with np.errstate(over="ignore"):
            return metric.inner_radii(radii, queries, self._origin)

    def _nearest(self, request: NearestRequest, distances: Array, rows: Array) -> None:
        """Propose more and more rows, until every query is settled."""
        points = self._embed(request.metric, request.queries)
        k = request.k
        waiting = np.arange(len(points))
        proposed = min(k + _SPARE, len(self._data))
        while len(waiting):
            if proposed > _CROWD * (k + _SPARE) and self._answer_without_copies(
                request, waiting, distances, rows
            ):
                break
            unsettled = [
                self._propose(request, points, waiting[span], proposed, distances, rows)
                for span in pool.spans(len(waiting), _PAIRS_AT_ONCE // proposed)
            ]
            waiting = np.concatenate(unsettled)
            proposed = min(_WIDENING * proposed, len(self._data))
        too_far = distances > request.max_distance
        rows[too_far] = len(self._data)
        distances[too_far] = math.inf

    def _propose(
        self,
        request: NearestRequest,
        points: Array,
        places: Array,
        proposed: int,
        distances: Array,
        rows: Array,
    ) -> Array:
        """Answer the queries at `places` from this many proposals. Return those that another row could change."""
        metric = request.metric
        k = request.k
        queries = request.queries[places]
        inner_metric = metric.inner_metric(points.shape[1])
        selection = request.selection.for_queries(places)
        inner_distances, candidates = self._inner.nearest(
            NearestRequest(
                frozen(points[places]), inner_metric, request.threads, proposed, math.inf, selection
            )
        )
        may_have_more = (candidates[:, -1] < len(self._data)) & (proposed < len(self._data))
        measured = self._ranked(metric, queries, candidates, request.threads)
        distances[places] = measured[:, :k]
        rows[places] = candidates[:, :k]
        inner_radii = self._inner_radii(metric, np.minimum(measured[:, k - 1], request.max_distance), queries)
        return places[(inner_distances[:, -1] <= inner_radii) & may_have_more]

    def _ranked(self, metric: EmbeddedMetric, queries: Array, candidates: Array, threads: int) -> Array:
        """Measure the candidates and sort them in place. Return their distances."""
        distances = np.empty(candidates.shape)
        width = candidates.shape[1]

        def work(span: slice) -> None:
            own = distances[span].reshape(-1)
            rows = candidates[span].reshape(-1)
            is_empty = rows == len(self._data)  # a selection has left too few rows
            owners = np.arange(len(rows)) // width
            own[:] = measure_pairs(metric, self._data, queries[span], owners, np.where(is_empty, 0, rows))
            own[is_empty] = math.inf
            rows[is_empty] += np.flatnonzero(is_empty) % width  # no two entries of a sort may be equal
            sort_each(np.full(len(rows) // width, width), own, rows, by_row=False)
            np.minimum(rows, len(self._data), out=rows)

        pool.run(work, pool.spans(len(queries), _PAIRS_PER_TASK // width), threads)
        return distances

    def _answer_without_copies(
        self, request: NearestRequest, places: Array, distances: Array, rows: Array
    ) -> bool:
        """Answer the queries at `places` from the first k or so copies of each row, if any row has more than that."""
        copies = 1 << (request.k - 1).bit_length()  # a power of two, so that one engine serves many k
        thinned = self._thinned
        if not request.selection.admission.is_open:  # the first copies may be those that it refuses
            return False
        if thinned is None or (thinned.copies != copies and not self._is_prepared):
            thinned = self._thinned = self._thinned_to(copies, request.threads)
        if thinned.engine is None or thinned.copies < copies:
            return False
        own_distances = np.empty((len(places), request.k))
        own_rows = np.empty((len(places), request.k), np.int64)
        thinned.engine._nearest(request.for_queries(places), own_distances, own_rows)
        distances[places] = own_distances
        rows[places] = thinned.numbers[own_rows]
        return True

    def _thinned_to(self, copies: int, threads: int) -> _Thinned:
        numbers = np.flatnonzero(earlier_copies(self._data) < copies)
        if len(numbers) == len(self._data):
            return _Thinned(copies, np.empty(0, np.int64), None)
        engine = EmbeddingEngine(frozen(self._data[numbers]), self._metric, self._algorithm, threads)
        return _Thinned(copies, np.append(numbers, len(self._data)), engine)


def _frozen_metric(metric: Any) -> EmbeddedMetric:
    """The metric with read-only arrays. Pickling makes them writable, for which each kernel would be compiled again."""
    return type(metric)(*(frozen(field) if isinstance(field, np.ndarray) else field for field in metric))
