"""Precomputed distances: each query is its row of distances. In a sparse row, only the stored entries count."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from nearline.runtime.arrays import Array, check_finite
from nearline.runtime.errors import NearlineError
from nearline.search.indexes.blocked import BlockedIndex
from nearline.search.results.neighbourhoods import Neighbourhoods, sort_each


class Precomputed:
    """Stands for the metric."""


class GivenIndex(BlockedIndex):
    """Holds the square matrix, which serves only the queries for its own rows."""

    def __init__(self, data: Any, metric: Precomputed, name: str = "X") -> None:
        super().__init__(data, metric, name)
        if data.shape[0] != data.shape[1]:
            raise NearlineError(
                f"Precomputed matrix must be square. Input is a {data.shape[0]}x{data.shape[1]} matrix."
            )

    def _checkable(self, values: Any, metric: Any) -> Any:
        if ((values.data if sparse.issparse(values) else values) < 0).any():
            raise NearlineError("Negative values in data passed to precomputed distance matrix.")
        return values

    def _table(self, metric: Any, queries: Any, span: slice) -> Array:
        return queries[:, span]

    def nearest(
        self, queries: Any, k: int, metric: Any, threads: int, within: float = math.inf, name: str = "X"
    ) -> tuple[Array, Array]:
        if not sparse.issparse(queries):
            return super().nearest(queries, k, metric, threads, within, name)
        self._check_shape(queries, k, name)
        found = self.within(queries, within, metric, threads, False, name)
        places = found.starts[:-1, None] + np.arange(k)
        places[places >= found.starts[1:, None]] = -1
        return np.append(found.distances, math.inf)[places], np.append(found.rows, self.shape[0])[places]

    def within(
        self, queries: Any, radii: Any, metric: Any, threads: int, by_row: bool = False, name: str = "X"
    ) -> Neighbourhoods:
        if not sparse.issparse(queries):
            return super().within(queries, radii, metric, threads, by_row, name)
        self._check_shape(queries, 1, name)
        check_finite(self._checkable(queries, metric), name)
        stored = Neighbourhoods(queries.indptr, queries.data + 0.0, queries.indices.astype(np.int64))
        found = stored.keeping(stored.distances <= self._radii(radii, queries.shape[0])[stored.owners()])
        sort_each(np.diff(found.starts), found.distances, found.rows, by_row)
        return found
