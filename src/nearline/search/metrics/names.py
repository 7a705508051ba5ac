"""From a metric's name and parameters, as scikit-learn spells them, to the metric."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Protocol

from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.errors import ArgumentError
from nearline.search.metrics import tabulated
from nearline.search.metrics.correlation import Correlation
from nearline.search.metrics.cosine import Cosine
from nearline.search.metrics.embedded import weighted
from nearline.search.metrics.embedded.haversine import haversine
from nearline.search.metrics.embedded.mahalanobis import inverse_covariance, mahalanobis
from nearline.search.metrics.inner_product import InnerProduct
from nearline.search.metrics.lp import minkowski
from nearline.search.metrics.periodic import periodic
from nearline.search.metrics.protocol import Metric

_POWERS = {
    "manhattan": 1,
    "euclidean": 2,
    "chebyshev": math.inf,
    "l1": 1,
    "cityblock": 1,
    "l2": 2,
    "infinity": math.inf,
}

# Every name that a user may give, and the parameters that it takes.
METRIC_PARAMETERS: Mapping[str, tuple[str, ...]] = {
    "minkowski": ("p", "w"),
    "p": ("p", "w"),
    "seuclidean": ("V",),
    "mahalanobis": ("V", "VI"),
    **dict.fromkeys(
        [*_POWERS, "cosine", "inner_product", "sqeuclidean", "haversine", "nan_euclidean", "precomputed"], ()
    ),
    **dict.fromkeys(tabulated.SCIPY_NAMES, ("w",)),
    "pyfunc": ("func",),
}


class HasPairwise(Protocol):
    """An object that tabulates distances, as scikit-learn's `DistanceMetric` does."""

    def pairwise(self, queries: Array, rows: Array, /) -> Array: ...


def make_metric(
    metric: str | Callable[..., float] | HasPairwise,
    columns: int,
    parameters: Mapping[str, Any] | None = None,
) -> Metric:
    """The metric for rows that have this many columns.

    `metric` is a name, a function of two rows, which gets `parameters` as keywords, or an object with `pairwise`.
    The names are those of METRIC_PARAMETERS, and for `KDTree` also "periodic", which takes `p` and `boxsize`.
    """
    given = parameters or {}
    if callable(metric):
        return tabulated.function_metric(partial(metric, **given))
    if not isinstance(metric, str) and hasattr(metric, "pairwise"):
        return tabulated.TableMetric(metric.pairwise)
    if metric == "periodic":
        return periodic(given["p"], given["boxsize"], columns)
    return _named_metric(arguments.choice("metric", metric, METRIC_PARAMETERS), columns, given)


def _named_metric(name: str, columns: int, given: Mapping[str, Any]) -> Metric:
    def needed(parameter: str) -> Any:
        if given.get(parameter) is None:
            raise ArgumentError(f"the metric {name!r} needs {parameter!r} in metric_params")
        return given[parameter]

    if name in _POWERS:
        return minkowski(_POWERS[name], columns)
    match name:
        case "minkowski" | "p" if given.get("w") is not None:
            return weighted.weighted_minkowski(needed("p"), given["w"], columns)
        case "minkowski" | "p":
            return minkowski(arguments.number("p", needed("p"), ends="(]"), columns)
        case "cosine":
            return Cosine()
        case "correlation" if given.get("w") is None:
            return Correlation()
        case "inner_product":
            return InnerProduct()
        case "sqeuclidean":
            return weighted.SquaredEuclidean()
        case "seuclidean":
            return weighted.standardised_euclidean(needed("V"), columns)
        case "mahalanobis" if given.get("VI") is None and given.get("V") is not None:
            return mahalanobis(inverse_covariance(given["V"]), columns)
        case "mahalanobis":
            return mahalanobis(needed("VI"), columns)
        case "haversine":
            return haversine(columns)
        case "nan_euclidean":
            return tabulated.nan_euclidean()
        case "precomputed":
            return tabulated.Precomputed()
        case "pyfunc":
            return tabulated.function_metric(needed("func"))
    return tabulated.scipy_metric(name, given.get("w"))
