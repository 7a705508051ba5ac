"""Measuring chosen pairs of query and row with the reference distance."""

from typing import Any

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.runtime.kernels.compile import kernel
from nearline.search.metrics.reference import Point


def measure_pairs(metric: Any, data: Array, queries: Array, owners: Array, rows: Array) -> Array:
    """The distance from `queries[owners[i]]` to `data[rows[i]]`, for each i."""
    distances = np.empty(len(rows))
    _measure(
        metric, data, frozen(queries, np.float64), frozen(owners, np.int64), frozen(rows, np.int64), distances
    )
    return distances


@kernel
def _measure(metric: Any, data: Array, queries: Array, owners: Array, rows: Array, distances: Array) -> None:
    for i in range(len(rows)):
        distances[i] = metric.measure(Point(data[rows[i]], 0, 1), queries[owners[i]])
