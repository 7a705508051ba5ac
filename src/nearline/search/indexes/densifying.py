"""Sparse queries on dense rows: the queries are made dense, a block at a time."""

from collections.abc import Iterator

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.runtime.parallel.threads import spans
from nearline.search.engines.protocol import NearestRequest, RadiusRequest
from nearline.search.engines.storage import DenseOrSparse, for_kernels
from nearline.search.indexes.searcher import Searcher
from nearline.search.metrics.protocol import Metric
from nearline.search.results.radius import NeighbourBatch, Receiver

_VALUES_PER_BLOCK = 1 << 21  # 16 MB


class DensifyingSearcher:
    """The `Searcher` that lets another, which takes only dense queries, answer sparse ones."""

    def __init__(self, dense: Searcher) -> None:
        self.shape = dense.shape
        self._dense = dense

    def rows(self) -> Array:
        return self._dense.rows()

    def saved_rows(self) -> DenseOrSparse:
        return self._dense.saved_rows()

    def prepare(self, metric: Metric, threads: int) -> None:
        self._dense.prepare(metric, threads)

    def nearest(self, request: NearestRequest) -> tuple[Array, Array]:
        distances = np.empty((request.queries.shape[0], request.k))
        rows = np.empty(distances.shape, np.int64)
        for span, block in self._blocks(request.queries):
            distances[span], rows[span] = self._dense.nearest(request._replace(queries=block))
        return distances, rows

    def within(self, request: RadiusRequest, receive: Receiver) -> None:
        for span, block in self._blocks(request.queries):

            def renumbered(batch: NeighbourBatch, first: int = span.start) -> None:
                receive(batch._replace(places=batch.places.astype(np.int64) + first))

            self._dense.within(request._replace(queries=block, radii=frozen(request.radii[span])), renumbered)

    def _blocks(self, queries: DenseOrSparse) -> Iterator[tuple[slice, Array]]:
        for span in spans(queries.shape[0], _VALUES_PER_BLOCK // self.shape[1]):
            yield span, for_kernels(queries[span].toarray())
