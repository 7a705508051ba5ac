"""Measuring chosen pairs of query and row with the reference distance."""

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.runtime.kernels.compile import kernel
from nearline.runtime.simd import kernel_view
from nearline.search.metrics.protocol import MeasuredMetric, Point


def measure_pairs(metric: MeasuredMetric, data: Array, queries: Array, owners: Array, rows: Array) -> Array:
    """The distance from `queries[owners[i]]` to `data[rows[i]]`, for each i."""
    distances = np.empty(len(rows))
    queries = frozen(queries, np.float64)
    _measure(metric, kernel_view(data), queries, frozen(owners, np.int64), frozen(rows, np.int64), distances)
    return distances


def measure_table(metric: MeasuredMetric, queries: Array, rows: Array) -> Array:
    """The distance from every query to every row, of shape (queries, rows)."""
    owners, places = np.divmod(np.arange(len(queries) * len(rows)), len(rows))
    return measure_pairs(metric, frozen(rows), queries, owners, places).reshape(len(queries), len(rows))


@kernel
def _measure(
    metric: MeasuredMetric, data: Array, queries: Array, owners: Array, rows: Array, distances: Array
) -> None:
    for i in range(len(rows)):
        distances[i] = metric.measure(Point(data[rows[i]], 0, 1), queries[owners[i]])
