"""Precomputed distances: each query is its row of distances. In a sparse row, only the stored entries count."""

import math
from typing import Any

import numpy as np

from nearline.runtime.arrays import Array
from nearline.search.engines.protocol import NearestRequest, RadiusRequest
from nearline.search.engines.storage import DenseOrSparse, is_sparse
from nearline.search.engines.table import TableEngine
from nearline.search.metrics.protocol import MetricTraits
from nearline.search.results.neighbourhoods import Neighbourhoods
from nearline.search.results.radius import NeighbourBatch, Receiver, sort_each


class PrecomputedEngine(TableEngine):
    """The engine whose queries are their own tables. Its rows, a square matrix, serve only as queries themselves."""

    name = "precomputed"

    @staticmethod
    def supports(traits: MetricTraits, *, is_sparse: bool) -> bool:
        return traits.is_precomputed

    def _tabulate(self, metric: Any, queries: DenseOrSparse, span: slice) -> Array:
        return queries[:, span]

    def nearest(self, request: NearestRequest, distances: Array, rows: Array) -> None:
        if not is_sparse(request.queries):
            super().nearest(request, distances, rows)
            return
        found = _stored_within(request.queries, np.full(len(rows), request.max_distance))
        sort_each(np.diff(found.starts), found.distances, found.rows, by_row=False)
        places = found.starts[:-1, None] + np.arange(request.k)
        places[places >= found.starts[1:, None]] = -1  # the entry that stands for no row
        distances[:] = np.append(found.distances, math.inf)[places]
        rows[:] = np.append(found.rows, self._data.shape[0])[places]

    def within(self, request: RadiusRequest, receive: Receiver) -> None:
        if not is_sparse(request.queries):
            super().within(request, receive)
            return
        found = _stored_within(request.queries, request.radii)
        receive(
            NeighbourBatch(np.arange(len(request.radii)), np.diff(found.starts), found.distances, found.rows)
        )


def _stored_within(graph: DenseOrSparse, radii: Array) -> Neighbourhoods:
    """The stored entries of each row that are within its radius, unsorted."""
    stored = Neighbourhoods(graph.indptr, graph.data + 0.0, graph.indices.astype(np.int64))  # never −0.0
    return stored.keeping(stored.distances <= radii[stored.owners()])
