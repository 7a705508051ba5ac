"""The k-d tree as an engine, with its costs. They are fitted to `benchmarks/sweep.py`.

A search costs as much as the nodes and leaves that it visits, which no formula in the shape of the data predicts. So
those visits are this engine's steps, and are counted on the queries themselves.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.search.engines.protocol import Algorithm, Engine, NearestRequest, RadiusRequest, Shape, probe
from nearline.search.filters.frames import spread_rows
from nearline.search.metrics.protocol import Metric, MetricTraits
from nearline.search.results.nearest import insertion_cost
from nearline.search.results.radius import Receiver
from nearline.search.results.selection import ALL_ROWS
from nearline.search.tree.tree import Tree

# In nanoseconds. Building pays the cost of a column for each row, and searching for each visit.
_TREE_COST = 100_000
_ROW_COST = 110
_VISIT_COST = 50
_COLUMN_COST = 6
_REFUSAL_COST = 15  # for a row that is offered and not admitted
# To copy some rows out, and for each of them.
_COPY_COST = 40_000
_COPIED_ROW_COST = 60
# Beyond this many values a tree no longer fits the cache, and a visit takes this many times as long.
_CACHED_VALUES = 1 << 19
_UNCACHED_SLOWDOWN = 1.8
_INSERTIONS_PER_NEIGHBOUR = 1.3
# With so few columns the tree wins on any data. Each further column multiplies the visits by about this much.
_FEW_COLUMNS = 4
_VISITS_GROWTH = 1.5
# A tree is judged on one row in 16, but on no fewer than these.
_THINNING = 16
_FEWEST_JUDGED = 1024


class TreeEngine(Engine):
    """The engine that passes over whole boxes of dense rows. It wins where the rows fill few dimensions."""

    name = "tree"
    keeps_rows = False
    counts_steps = True

    @staticmethod
    def supports(traits: MetricTraits, *, is_sparse: bool) -> bool:
        return traits.prunes_boxes and not is_sparse

    @staticmethod
    def build_cost(shape: Shape) -> float:
        rows, columns = shape
        return _TREE_COST + rows * (_ROW_COST + _COLUMN_COST * columns)

    @staticmethod
    def search_cost(shape: Shape, request: NearestRequest, steps: float) -> float:
        rows, columns = shape
        visit = (_VISIT_COST + _COLUMN_COST * columns) * (
            1 if rows * columns <= _CACHED_VALUES else _UNCACHED_SLOWDOWN
        )
        inserting = _INSERTIONS_PER_NEIGHBOUR * request.k * insertion_cost(request.k)
        return len(request.queries) * (steps * visit + inserting)

    @classmethod
    def guess_steps(cls, shape: Shape, rows: Callable[[], Array], request: NearestRequest) -> float:
        """The visits of a query, by a formula where the columns are few, and otherwise from a tree over a sample."""
        count, columns = shape
        k = request.k
        if cls.wins_on_any_data(shape):
            return (10 + k / 8) * _VISITS_GROWTH ** max(0, columns - _FEW_COLUMNS)
        sample = frozen(rows()[spread_rows(count, max(count // _THINNING, _FEWEST_JUDGED))])
        small = cls(sample, request.metric, "tree", request.threads)
        growth = count / len(sample)
        few = max(1, round(k / math.sqrt(growth)))  # k neighbours would be too large a share of the sample
        visits = probe(small, request._replace(k=min(few, len(sample)), selection=ALL_ROWS))
        # The more of the small tree's leaves a query visits, the faster its visits will grow with the rows.
        exponent = min(1, 0.05 + (visits / small._tree.leaves) ** 1.5)
        return visits * math.sqrt(k / few) * growth**exponent + k / 16

    @staticmethod
    def wins_on_any_data(shape: Shape) -> bool:
        """Whether the tree wins on uniform data, which is its worst case."""
        rows, columns = shape
        return columns <= 3 + math.log2(rows) / 3

    @staticmethod
    def wins_on_any_request(shape: Shape) -> bool:
        return shape[1] <= _FEW_COLUMNS

    @staticmethod
    def copy_pays(shape: Shape, selected: int, queries: int, k: int) -> bool:
        """Whether scanning a copy costs less than passing over the other rows that lie among a query's neighbours."""
        rows, columns = shape
        scanning = _COPY_COST + selected * (_COPIED_ROW_COST + queries * (1 + columns))
        return scanning < queries * min(k, selected) * rows / selected * _REFUSAL_COST

    def __init__(self, rows: Array, metric: Metric, algorithm: Algorithm, threads: int) -> None:
        self._tree = Tree(rows, threads)

    def rows(self) -> Array:
        return self._tree.rows()

    def some_rows(self, numbers: Array) -> Array:
        return self._tree.some_rows(numbers)

    def prepare(self, metric: Metric, threads: int) -> None:
        super().prepare(metric, threads)
        self.around(metric, np.zeros(self._tree.shape[1]), 0.0)
        TreeEngine(self.some_rows(np.zeros(1, np.intp)), metric, "tree", threads=1).rows()

    def nearest(self, request: NearestRequest, distances: Array, rows: Array) -> int:
        return self._tree.nearest(request, distances, rows)

    def within(self, request: RadiusRequest, receive: Receiver) -> int:
        return self._tree.within(request, receive)

    def around(self, metric: Any, query: Array, radius: float) -> tuple[Array, Array] | None:
        return self._tree.around(metric, query, radius)
