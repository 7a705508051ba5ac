"""Making the index that suits a metric."""

from typing import Any

from nearline.runtime.arrays import Array
from nearline.search.embedded import EmbeddedIndex
from nearline.search.embedded_metrics import EmbeddedMetric
from nearline.search.index import Algorithm, Index
from nearline.search.searcher import Searcher


def build_index(
    data: Array, metric: Any, algorithm: Algorithm = "auto", threads: int = 1, name: str = "X"
) -> Searcher:
    """An index over a copy of dense `data`."""
    if isinstance(metric, EmbeddedMetric):
        return EmbeddedIndex(data, metric, algorithm, threads, name)
    return Index(data, metric, algorithm, threads, name)
