"""The one way in to a search."""

import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from nearline.runtime.arrays import Array
from nearline.search.indexes import index
from nearline.search.indexes.embedded import EmbeddedIndex
from nearline.search.indexes.searcher import Searcher
from nearline.search.metrics.embedded import EmbeddedMetric
from nearline.search.metrics.reference import Metric
from nearline.search.results.neighbourhoods import Neighbourhoods
from nearline.search.tree.partition import partition


class Index:
    """Exact search over its own copy of `rows`."""

    def __init__(
        self,
        rows: Any,
        metric: Any,
        algorithm: index.Algorithm = "auto",
        *,
        threads: int = 1,
        rows_name: str = "X",
        queries_name: str = "X",
    ) -> None:
        self.shape: tuple[int, int] = rows.shape
        self.metric = metric
        self.algorithm = algorithm
        self.is_sparse = not isinstance(rows, np.ndarray)
        self._name = queries_name
        self._searcher = self._built(rows, threads, rows_name)

    def _built(self, rows: Any, threads: int, name: str = "X") -> Searcher:
        if not self.is_sparse and isinstance(self.metric, Metric):
            return index.Index(rows, self.metric, self.algorithm, threads, name)
        if not self.is_sparse and isinstance(self.metric, EmbeddedMetric):
            return EmbeddedIndex(rows, self.metric, self.algorithm, threads, name)
        from nearline.search.indexes.build import build_index

        return build_index(rows, self.metric, self.algorithm, threads, name)

    def _for(self, queries: Any) -> Searcher:
        if self._searcher.takes_sparse or isinstance(queries, np.ndarray):
            return self._searcher
        from nearline.search.indexes.sparse_scan import Densifying

        return Densifying(self._searcher)

    def rows(self) -> Any:
        return self._searcher.rows()

    def extended(self, more_rows: Any, *, threads: int = 1) -> "Index":
        from scipy import sparse

        from nearline.search.indexes.growing import extended

        if sparse.issparse(more_rows) != self.is_sparse:
            more_rows = (
                sparse.csr_array(more_rows.astype(np.float64)) if self.is_sparse else more_rows.toarray()
            )
        grown = copy.copy(self)
        grown._searcher = extended(
            self._searcher, self._built(more_rows, threads), lambda rows: self._built(rows, threads)
        )
        grown.shape = grown._searcher.shape
        return grown

    def nearest(
        self, queries: Any, k: int, *, threads: int = 1, max_distance: float = math.inf, metric: Any = None
    ) -> tuple[Array, Array]:
        return self._for(queries).nearest(
            queries, k, metric or self.metric, threads, max_distance, self._name
        )

    def nearest_others(self, k: int, *, threads: int = 1) -> tuple[Array, Array]:
        return self._searcher.nearest_others(self.rows(), k, self.metric, threads)

    def within(
        self, queries: Any, radii: Any, *, threads: int = 1, by_row: bool = False, metric: Any = None
    ) -> Neighbourhoods:
        return self._for(queries).all_within(
            queries, radii, metric or self.metric, threads, by_row, self._name
        )

    def within_others(self, radii: Any, *, threads: int = 1, by_row: bool = False) -> Neighbourhoods:
        return self._searcher.within_others(self.rows(), radii, self.metric, threads, by_row)

    def within_parts(
        self, queries: Any, radii: Any, *, threads: int = 1, by_row: bool = False, metric: Any = None
    ) -> Iterator[tuple[slice, Neighbourhoods]]:
        return self._for(queries).within_parts(queries, radii, metric or self.metric, threads, by_row)

    def count_within(self, queries: Any, radii: Any, *, threads: int = 1, metric: Any = None) -> Array:
        return self._for(queries).count_within(queries, radii, metric or self.metric, threads, self._name)

    def locality_order(self) -> Array:
        return partition(self.rows(), 32, 1)[0].astype(np.intp)
