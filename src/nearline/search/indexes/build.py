"""Making the index that suits a metric and a kind of data."""

from typing import Any

from scipy import sparse

from nearline.search.indexes.blocked import BlockedIndex, Tabulated
from nearline.search.indexes.embedded import EmbeddedIndex
from nearline.search.indexes.index import Algorithm, Index
from nearline.search.indexes.precomputed import GivenIndex, Precomputed
from nearline.search.indexes.searcher import Searcher
from nearline.search.indexes.sparse_scan import SparseIndex
from nearline.search.metrics.embedded import EmbeddedMetric
from nearline.search.metrics.reference import Metric


def build_index(
    data: Any, metric: Any, algorithm: Algorithm = "auto", threads: int = 1, name: str = "X"
) -> Searcher:
    """An index over a copy of `data`, which is dense or canonical float64 CSR."""
    if isinstance(metric, Precomputed):
        return GivenIndex(data, metric, name)
    if sparse.issparse(data) and isinstance(metric, Metric):
        return SparseIndex(data, name)
    if sparse.issparse(data) or isinstance(metric, Tabulated):
        return BlockedIndex(data, metric, name)
    if isinstance(metric, EmbeddedMetric):
        return EmbeddedIndex(data, metric, algorithm, threads, name)
    return Index(data, metric, algorithm, threads, name)
