"""The one interface to search, and the one place that chooses between the tree and the scan."""

import math
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np

from nearline.runtime.arrays import Array, check_finite, frozen, is_finite
from nearline.runtime.errors import NearlineError
from nearline.runtime.parallel import threads as pool
from nearline.search.filters.frames import spread_rows
from nearline.search.indexes import costs
from nearline.search.indexes.searcher import Searcher, warn_of_overflow
from nearline.search.metrics.reference import Cosine, Lp, Metric
from nearline.search.results.nearest import NO_ROW
from nearline.search.results.neighbourhoods import Batch, Gatherer, Neighbourhoods
from nearline.search.scan.scan import Scan
from nearline.search.tree.tree import Tree

Algorithm: TypeAlias = Literal["auto", "eager", "tree", "scan"]

_PROBES = 16
_RADIUS_K = 64
# A tree is judged on one row in 16, but on no fewer than these.
_THINNING, _FEWEST_JUDGED = 16, 1024
# In nanoseconds: a tree that is this quick to build, and sure to win, is not put off until it is needed.
_PROMPT_BUILD = 5e6
_COPY_BYTES = 1 << 19


def storage_type(dtype: np.dtype[Any]) -> type:
    """The narrowest of the kernels' four types that holds every value of `dtype`."""
    if dtype.itemsize == 1:
        return np.int8 if dtype.kind == "i" else np.uint8
    return np.float32 if dtype.itemsize <= (4 if dtype.kind == "f" else 2) else np.float64


def check_data(data: Array, name: str) -> None:
    """Refuse what cannot be indexed."""
    _check_dimensions(data, name)
    check_finite(data, name)


def _check_dimensions(data: Array, name: str) -> None:
    if data.ndim != 2 or 0 in data.shape:
        raise NearlineError(f"{name} must have at least one row and one column; its shape is {data.shape}")
    if data.shape[0] >= NO_ROW:
        raise NearlineError(f"{name} has {data.shape[0]:,} rows; an index holds at most {NO_ROW - 1:,}")


def _checked_copy(data: Array, name: str, threads: int) -> Array:
    """The data in its storage type, checked piece by piece while it is in the cache."""
    copy: Array = np.empty(data.shape, storage_type(data.dtype))
    doubts = []

    def work(span: slice) -> None:
        if data.dtype.kind != "f" or is_finite(data[span]):
            copy[span] = data[span]
        else:
            doubts.append(span)

    pool.run(
        work,
        pool.spans(len(data), _COPY_BYTES // copy[0].nbytes),
        threads if copy.nbytes > 8 * _COPY_BYTES else 1,
    )
    if doubts or data.dtype.kind != "f":
        check_finite(data, name)
    return frozen(copy)


def _kind(metric: Lp, k: int, within: float) -> tuple[float, int, bool]:
    return metric.p, k.bit_length(), within < math.inf


def _suits_tree(metric: Metric) -> bool:
    return not isinstance(metric, Cosine) and metric.p >= 1


class Index(Searcher):
    """Exact search over its own copy of `data`, a 2-D array of real numbers.

    Any metric may be asked for later. `expected` and `algorithm` only decide what is prepared, never the answer.
    "auto" puts off a large tree until the queries would pay for it; "eager" builds it at once if it is sure to win.
    """

    def __init__(
        self, data: Array, expected: Metric, algorithm: Algorithm = "auto", threads: int = 1, name: str = "X"
    ) -> None:
        _check_dimensions(data, name)
        self.shape = data.shape
        self._expected, self._algorithm = expected, algorithm
        self._tree: Tree | None = None
        self._scan: Scan | None = None
        self._visits: dict[tuple[float, int, bool], float] = {}  # for a query of each kind, when last counted
        self._scanned = 0.0  # the cost of scans since a tree was last tried
        is_due = algorithm == "eager" or (algorithm == "auto" and costs.build(*data.shape) < _PROMPT_BUILD)
        if _suits_tree(expected) and (
            algorithm == "tree" or (is_due and costs.tree_wins_on_uniform_data(*data.shape))
        ):
            check_finite(data, name)
            self._tree = Tree(frozen(data, storage_type(data.dtype)), threads)
        else:
            self._scan = Scan(_checked_copy(data, name, threads))

    def __reduce__(self) -> tuple[Any, ...]:
        return Index, (self.rows(), self._expected, self._algorithm)

    def rows(self) -> Array:
        engine = self._scan or self._tree  # in this order: a scan is only dropped after its tree is in place
        assert engine is not None
        return engine.rows()

    def nearest(
        self, queries: Array, k: int, metric: Metric, threads: int, within: float = math.inf, name: str = "X"
    ) -> tuple[Array, Array]:
        self._check_shape(queries, k, name)
        check_finite(queries, name)
        distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        if len(queries) == 0:
            return distances, rows
        queries, k, within = (
            frozen(queries, storage_type(queries.dtype)),
            int(k),
            float(within) + 0.0,
        )  # never −0.0
        if not isinstance(metric, Cosine) and (
            tree := self._choose_tree(queries, k, metric, within, threads)
        ):
            visits = tree.nearest(metric, queries, within, distances, rows, threads) / len(queries)
            self._visits[_kind(metric, k, within)] = visits
        else:
            self._ready_scan().nearest(metric, queries, within, distances, rows, threads)
        if within < math.inf:
            np.minimum(rows, self.shape[0], out=rows)
        else:
            warn_of_overflow(distances)
        return distances, rows

    def within(
        self, queries: Array, radii: Any, metric: Metric, threads: int, by_row: bool = False, name: str = "X"
    ) -> Neighbourhoods:
        gatherer = Gatherer(len(queries), True, by_row)
        self.visit(queries, radii, metric, threads, gatherer.add, True, name)
        return gatherer.result(threads)

    def count_within(
        self, queries: Array, radii: Any, metric: Metric, threads: int, name: str = "X"
    ) -> Array:
        gatherer = Gatherer(len(queries), False)
        self.visit(queries, radii, metric, threads, gatherer.add, False, name)
        return gatherer.counts

    def visit(
        self,
        queries: Array,
        radii: Any,
        metric: Metric,
        threads: int,
        receive: Callable[[Batch], None],
        keep: bool,
        name: str = "X",
    ) -> None:
        """Hand `receive`, batch by batch and on any thread, the rows within each radius, or only their counts."""
        self._check_shape(queries, 1, name)
        check_finite(queries, name)
        queries, radii = frozen(queries, storage_type(queries.dtype)), self._radii(radii, len(queries))
        if not len(queries):
            return
        # The chooser judges by a search for many neighbours that is cut off at a usual radius.
        k, usual = min(_RADIUS_K, self.shape[0]), float(radii[len(radii) // 2])
        if not isinstance(metric, Cosine) and (tree := self._choose_tree(queries, k, metric, usual, threads)):
            self._visits[_kind(metric, k, usual)] = tree.visit(
                metric, queries, radii, threads, receive, keep
            ) / len(queries)
        else:
            self._ready_scan().visit(metric, queries, radii, threads, receive, keep)

    def _ready_scan(self) -> Scan:
        scan = self._scan
        if scan is None:
            scan = self._scan = Scan(self.rows())
        return scan

    def _choose_tree(self, queries: Array, k: int, metric: Lp, within: float, threads: int) -> Tree | None:
        """The tree, if it is the quicker way to answer these queries."""
        if self._algorithm == "scan" or not _suits_tree(metric):
            return None
        tree = self._tree
        if self._algorithm == "tree" or (tree is not None and self.shape[1] <= costs.FEW_COLUMNS):
            return tree or self._new_tree(threads)
        kind, count = _kind(metric, k, within), len(queries)
        scan_cost = costs.scan_search(*self.shape, count, k, metric)
        if tree is None:
            self._scanned += scan_cost
            if self._scanned < costs.build(*self.shape):
                return None
            if kind not in self._visits:
                self._visits[kind] = self._likely_visits(queries, k, metric, within, threads)
            saved = 1 - costs.tree_search(*self.shape, count, k, self._visits[kind]) / scan_cost
            if self._scanned * saved < costs.build(*self.shape):
                return None
            tree = self._new_tree(threads)
        elif kind not in self._visits and count < _PROBES:
            return tree
        if kind not in self._visits or count >= 16 * _PROBES:
            self._visits[kind] = _probe(tree, queries, k, metric, within)
        return tree if costs.tree_search(*self.shape, count, k, self._visits[kind]) < scan_cost else None

    def _new_tree(self, threads: int) -> Tree:
        self._tree = tree = Tree(self.rows(), threads)
        self._scan = None  # one copy of the data is enough
        return tree

    def _likely_visits(self, queries: Array, k: int, metric: Lp, within: float, threads: int) -> float:
        """From a tree over a sample. The more of its leaves a query visits, the faster they will grow with the rows."""
        if costs.tree_wins_on_uniform_data(*self.shape):
            return (10 + k / 8) * 1.5 ** max(0, self.shape[1] - costs.FEW_COLUMNS)
        sample = frozen(
            self.rows()[spread_rows(self.shape[0], max(self.shape[0] // _THINNING, _FEWEST_JUDGED))]
        )
        tree, growth = Tree(sample, threads), self.shape[0] / len(sample)
        few = max(1, round(k / math.sqrt(growth)))  # with k, the sample's share would be too large
        visits = _probe(tree, queries, min(few, len(sample)), metric, within)
        return visits * math.sqrt(k / few) * growth ** min(1, 0.05 + (visits / tree.leaves) ** 1.5) + k / 16


def _probe(tree: Tree, queries: Array, k: int, metric: Lp, within: float) -> float:
    """The visits of a query, averaged over a few."""
    probes = frozen(queries[spread_rows(len(queries), _PROBES)])
    shape = (len(probes), k)
    return tree.nearest(metric, probes, within, np.empty(shape), np.empty(shape, np.int64), 1) / len(probes)
