"""From scikit-learn's `metric`, `p` and `metric_params` to a metric that `search` knows."""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import DistanceMetric

from nearline.runtime import arguments
from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array, check_finite, real_array
from nearline.runtime.errors import ArgumentError, NearlineError
from nearline.runtime.parallel.threads import run_interruptibly
from nearline.runtime.saved import Fields
from nearline.search.indexes.blocked import NanEuclidean, Tabulated, measured_table
from nearline.search.indexes.precomputed import Precomputed
from nearline.search.metrics import embedded
from nearline.search.metrics.reference import Cosine, minkowski

_NAMES = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
_POWERS = {name: p for p, name in _NAMES.items()} | {"l1": 1, "cityblock": 1, "l2": 2, "infinity": math.inf}
_BOOLEAN = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath", "yule")
_SCIPY = ("braycurtis", "canberra", "correlation", "hamming", *_BOOLEAN)
# What each takes in `metric_params`.
_PARAMETERS: dict[str, tuple[str, ...]] = (
    {"minkowski": ("p", "w"), "p": ("p", "w"), "seuclidean": ("V",), "mahalanobis": ("V", "VI")}
    | dict.fromkeys([*_POWERS, "cosine", "sqeuclidean", "haversine", "nan_euclidean", "precomputed"], ())
    | dict.fromkeys(_SCIPY, ("w",))
    | {"pyfunc": ("func",)}
)


def effective_metric(metric: Any, p: Any, metric_params: Fields | None) -> tuple[Any, Fields]:
    """scikit-learn's `effective_metric_` and `effective_metric_params_`."""
    if metric_params is not None and not isinstance(metric_params, dict):
        raise ArgumentError(f"metric_params must be a dict or None; got {metric_params!r}")
    given = {k: v.copy() if isinstance(v, np.ndarray) else v for k, v in (metric_params or {}).items()}
    if p is not None:
        arguments.number("p", p, ends="(]")
    if callable(metric) or isinstance(metric, DistanceMetric):
        return metric, given
    arguments.choice("metric", metric, _PARAMETERS)
    if "p" in given and p is not None:
        warn("Parameter p is found in metric_params, so the argument p is ignored.", SyntaxWarning)
    p = given.pop("p", p)
    if unknown := [
        key for key, value in given.items() if key not in _PARAMETERS[metric] and value is not None
    ]:
        raise ArgumentError(f"the metric {metric!r} takes no {unknown[0]!r} in metric_params")
    if metric not in ("minkowski", "p"):
        return metric, given
    if arguments.number("p", p, ends="(]") in _NAMES and given.get("w") is None:
        return _NAMES[p], {}
    return "minkowski", {"p": p, "w": given.get("w")}


def search_metric(metric: Any, given: Fields, columns: int) -> Any:
    """What `search` is to measure with, for an effective metric and its parameters."""
    if isinstance(metric, DistanceMetric):
        return Tabulated(metric.pairwise)
    if callable(metric) or metric == "pyfunc":
        function = partial(metric, **given) if callable(metric) else _needed(metric, given, "func")
        return Tabulated(partial(_call_on_pairs, function), is_foreign=True)
    if metric in _SCIPY:
        return Tabulated(partial(_scipy_table, metric, given.get("w")))
    match metric:
        case "minkowski" if given["w"] is not None:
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


def warn_of_conversion(metric: Any, X: Any) -> None:
    """A metric on booleans takes every value but 0 as true."""
    values = X.data if sparse.issparse(X) else X
    if metric in _BOOLEAN and not ((values == 0) | (values == 1)).all():
        warn(f"Data was converted to boolean for metric {metric}", DataConversionWarning)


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
    if metric in _BOOLEAN:
        queries, rows = queries != 0, rows != 0
    with np.errstate(all="ignore"):  # an undefined distance is reported once, by the search
        name = "rogerstanimoto" if metric == "sokalmichener" else metric  # one formula
        return cdist(queries, rows, name, **({} if w is None else {"w": w}))


def _call_on_pairs(function: Any, queries: Any, rows: Any) -> Array:
    ours, theirs = (
        list(sparse.csr_matrix(block) if sparse.issparse(block) else block) for block in (queries, rows)
    )
    return np.array([[function(query, row) for row in theirs] for query in ours], float).reshape(
        len(ours), len(theirs)
    )
