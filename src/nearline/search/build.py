"""Making the index that suits a metric and a kind of data."""

from typing import Any

from scipy import sparse

from nearline.search.blocked import BlockedIndex, Tabulated
from nearline.search.embedded import EmbeddedIndex
from nearline.search.embedded_metrics import EmbeddedMetric
from nearline.search.given import GivenIndex, Precomputed
from nearline.search.index import Algorithm, Index
from nearline.search.metrics import Metric
from nearline.search.searcher import Searcher
from nearline.search.sparse_scan import SparseIndex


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
