"""Metrics by name."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from nearline.runtime import arguments
from nearline.runtime.arrays import Array, check_finite, real_array
from nearline.runtime.errors import ArgumentError, NearlineError
from nearline.runtime.parallel.threads import run_interruptibly
from nearline.runtime.saved import Fields
from nearline.search.metrics import embedded
from nearline.search.metrics.reference import Cosine, minkowski

Metric: TypeAlias = Any

_NAMES = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
_POWERS = {name: p for p, name in _NAMES.items()} | {"l1": 1, "cityblock": 1, "l2": 2, "infinity": math.inf}
_BOOLEAN = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath", "yule")
_SCIPY = ("braycurtis", "canberra", "correlation", "hamming", *_BOOLEAN)
# What each takes in `metric_params`.
METRIC_PARAMETERS: Mapping[str, tuple[str, ...]] = (
    {"minkowski": ("p", "w"), "p": ("p", "w"), "seuclidean": ("V",), "mahalanobis": ("V", "VI")}
    | dict.fromkeys([*_POWERS, "cosine", "sqeuclidean", "haversine", "nan_euclidean", "precomputed"], ())
    | dict.fromkeys(_SCIPY, ("w",))
    | {"pyfunc": ("func",)}
)


def make_metric(metric: Any, columns: int, parameters: Mapping[str, Any] | None = None) -> Metric:
    """What `search` is to measure with, for an effective metric and its parameters."""
    from nearline.search.indexes.blocked import NanEuclidean, Tabulated, measured_table
    from nearline.search.indexes.precomputed import Precomputed

    given = dict(parameters or {})
    if hasattr(metric, "pairwise") and not callable(metric):
        return Tabulated(metric.pairwise)
    if callable(metric) or metric == "pyfunc":
        function = partial(metric, **given) if callable(metric) else _needed(metric, given, "func")
        return Tabulated(partial(_call_on_pairs, function), is_foreign=True)
    if metric in _SCIPY:
        return Tabulated(partial(_scipy_table, metric, given.get("w")))
    match metric:
        case "minkowski" if given.get("w") is not None:
            return embedded.weighted_minkowski(given["p"], given["w"], columns)
        case "minkowski":
            return minkowski(arguments.number("p", given["p"], ends="(]"), columns)
        case "cosine":
            return Cosine()
        case "sqeuclidean":
            return embedded.squared_euclidean()
        case "seuclidean":
            return embedded.standardised_euclidean(_needed(metric, given, "V"), columns)
        case "mahalanobis":
            return embedded.mahalanobis(_inverse_covariance(given), columns)
        case "haversine":
            return embedded.haversine(columns)
        case "nan_euclidean":
            return Tabulated(partial(measured_table, NanEuclidean()), takes_nan=True)
        case "precomputed":
            return Precomputed()
    return minkowski(_POWERS[metric], columns)


def _needed(metric: str, given: Fields, name: str) -> Any:
    if given.get(name) is None:
        raise ArgumentError(f"the metric {metric!r} needs {name!r} in metric_params")
    return given[name]


def _inverse_covariance(given: Fields) -> Any:
    if given.get("V") is None or given.get("VI") is not None:
        return _needed("mahalanobis", given, "VI")
    check_finite(covariance := real_array(given["V"], "V"), "V")
    try:
        inverse = run_interruptibly(partial(np.linalg.inv, covariance))
    except np.linalg.LinAlgError:
        raise NearlineError("V must be a square covariance matrix that has an inverse") from None
    if not np.isfinite(inverse).all():
        raise NearlineError("V is so small that its inverse overflows float64; scale the columns up")
    return inverse


def _scipy_table(metric: str, w: Any, queries: Array, rows: Array) -> Array:
    from scipy.spatial.distance import cdist

    if metric in _BOOLEAN:
        queries, rows = queries != 0, rows != 0
    with np.errstate(all="ignore"):  # an undefined distance is reported once, by the search
        name = "rogerstanimoto" if metric == "sokalmichener" else metric  # one formula
        return cdist(queries, rows, name, **({} if w is None else {"w": w}))


def _call_on_pairs(function: Any, queries: Any, rows: Any) -> Array:
    from scipy import sparse

    ours, theirs = (
        list(sparse.csr_matrix(block) if sparse.issparse(block) else block) for block in (queries, rows)
    )
    return np.array([[function(query, row) for row in theirs] for query in ours], float).reshape(
        len(ours), len(theirs)
    )
