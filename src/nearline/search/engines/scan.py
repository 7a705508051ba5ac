"""The scan as an engine, with its costs. They are fitted to `benchmarks/sweep.py`."""

import math
from typing import Any, cast

from nearline.runtime.arrays import Array
from nearline.search.engines.protocol import Algorithm, Engine, NearestRequest, RadiusRequest, Shape
from nearline.search.filters.cascade import least_cycles
from nearline.search.metrics.protocol import Metric, MetricTraits, ScannedMetric
from nearline.search.results.nearest import insertion_cost
from nearline.search.results.radius import Receiver
from nearline.search.scan.scan import LARGEST_BATCH, Scan

# In nanoseconds.
_CYCLE = 0.4
_REQUEST_COST = 200_000
_COLUMN_COST = 0.4  # to measure one column of a pair
_POWER_COLUMN_COST = 15


class ScanEngine(Engine):
    """The engine that tries every dense row. It costs nothing to build, and as much on any data."""

    name = "scan"

    @staticmethod
    def supports(traits: MetricTraits, *, is_sparse: bool) -> bool:
        return traits.has_group_sums and not is_sparse

    @staticmethod
    def search_cost(shape: Shape, request: NearestRequest, steps: float) -> float:
        """A fixed cost, scoring every row for each batch, and measuring the rows that enter a query's list."""
        rows, columns = shape
        queries = len(request.queries)
        k = request.k
        if request.selection.numbers is not None:
            rows = len(request.selection.numbers)
        batches = -(-queries // LARGEST_BATCH)
        scoring = batches * rows * least_cycles(request.metric, columns, -(-queries // batches)) * _CYCLE
        # Of rows in random order, about k (1 + ln(rows/k)) are at some time among the k best.
        entering = queries * (k + 4) * (0.7 + math.log(1 + rows / k))
        measuring = columns * (_POWER_COLUMN_COST if request.metric.traits.takes_powers else _COLUMN_COST)
        return _REQUEST_COST + scoring + entering * (insertion_cost(k) + measuring)

    @staticmethod
    def copy_pays(shape: Shape, selected: int, queries: int, k: int) -> bool:
        return False  # it reads only those rows anyway

    def __init__(self, rows: Array, metric: Metric, algorithm: Algorithm, threads: int) -> None:
        self.scan = Scan(rows)

    def rows(self) -> Array:
        return self.scan.rows()

    def prepare(self, metric: Metric, threads: int) -> None:
        self.scan.prepare(cast(ScannedMetric, metric), threads)

    def nearest(self, request: NearestRequest, distances: Array, rows: Array) -> None:
        self.scan.nearest(request, distances, rows)

    def within(self, request: RadiusRequest, receive: Receiver) -> None:
        self.scan.within(request, receive)

    def around(self, metric: Any, query: Array, radius: float) -> tuple[Array, Array] | None:
        return self.scan.around(metric, query, radius)
