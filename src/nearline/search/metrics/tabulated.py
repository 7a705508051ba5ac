"""Metrics that offer only a table of distances: a user's function, SciPy's, or one given outright."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError
from nearline.runtime.kernels.compile import methods
from nearline.search.metrics.pairs import measure_table
from nearline.search.metrics.protocol import TINY, MetricTraits, Point

BOOLEAN_NAMES = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath", "yule")
SCIPY_NAMES = ("braycurtis", "canberra", "correlation", "hamming", *BOOLEAN_NAMES)

_TABULATED = MetricTraits(is_tabulated=True)
_COUNTING_BITS = {
    "hamming": replace(_TABULATED, bit_divisor="all"),
    "jaccard": replace(_TABULATED, bit_divisor="not both 0"),
}


class TableMetric(NamedTuple):
    """A metric whose `table(queries, rows)` gives all their distances. It gets blocks of dense float64 rows.

    One that `calls_user_code` sees sparse rows as they are, and is called from one thread.
    """

    table: Callable[[Any, Any], Array]
    calls_user_code: bool = False
    traits: MetricTraits = _TABULATED


def function_metric(function: Callable[[Any, Any], float]) -> TableMetric:
    """The metric of a user's function of two rows."""
    return TableMetric(partial(_call_on_pairs, function), calls_user_code=True)


def _call_on_pairs(function: Callable[[Any, Any], float], queries: Any, rows: Any) -> Array:
    each_query = _split_rows(queries)
    each_row = _split_rows(rows)
    table = np.array([[function(query, row) for row in each_row] for query in each_query], float)
    return table.reshape(len(each_query), len(each_row))


def _split_rows(block: Any) -> list[Any]:
    """Each row as scikit-learn would hand it to a function: a vector, or a sparse matrix of one row."""
    if isinstance(block, np.ndarray):
        return list(block)
    from scipy import sparse

    return list(sparse.csr_matrix(block))


def scipy_metric(name: str, w: Any) -> TableMetric:
    """The metric that has one of SCIPY_NAMES, with SciPy's weights `w` or None."""
    traits = _COUNTING_BITS.get(name, _TABULATED) if w is None else _TABULATED
    return TableMetric(partial(_scipy_table, name, w), traits=traits)


def _scipy_table(name: str, w: Any, queries: Array, rows: Array) -> Array:
    from scipy.spatial.distance import cdist

    if name in BOOLEAN_NAMES:
        queries = queries != 0
        rows = rows != 0
    formula: Any = "rogerstanimoto" if name == "sokalmichener" else name  # two names for one formula
    weights = {} if w is None else {"w": w}
    with np.errstate(all="ignore"):  # an undefined distance is reported once, by the search
        return cdist(queries, rows, formula, **weights)


_MEASURED = MetricTraits(is_measured=True)


@methods
class NanEuclidean(NamedTuple):
    """The distance √(columns/shared · Σ d_j²), over the columns that both rows have.

    Where the sum is out of range, the differences are scaled by 2^±600.
    """

    p: float = 2.0

    @property
    def traits(self) -> MetricTraits:
        return _MEASURED

    def measure(self, point: Point, query: Array) -> float:
        scale = 1.0
        while True:
            total = 0.0
            shared = 0
            for j in range(len(query)):
                difference = (point.at(j) - query[j]) * scale
                if not math.isnan(difference):
                    total += difference * difference
                    shared += 1
            total *= len(query) / np.float64(shared)
            if scale != 1 or not (total < TINY or total == math.inf):
                return math.sqrt(total) / scale
            scale = 2.0**600 if total < TINY else 2.0**-600


def nan_euclidean() -> TableMetric:
    """The Euclidean metric for rows with missing cells. It is tabulated, because a distance may be undefined."""
    return TableMetric(partial(measure_table, NanEuclidean()), traits=replace(_TABULATED, accepts_nan=True))


def _check_not_negative(distances: Any) -> None:
    stored = distances if isinstance(distances, np.ndarray) else distances.data
    if (stored < 0).any():
        raise DataError("Negative values in data passed to precomputed distance matrix.")


class Precomputed(NamedTuple):
    """Stands for the metric where each query is its own row of distances."""

    traits: MetricTraits = MetricTraits(is_precomputed=True, check_domain=_check_not_negative)
