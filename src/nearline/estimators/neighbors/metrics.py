"""From scikit-learn's `metric`, `p` and `metric_params` to its effective metric."""

import math
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import DistanceMetric

from nearline.runtime import arguments
from nearline.runtime.alerts import warn
from nearline.runtime.errors import ArgumentError
from nearline.runtime.saved import Fields
from nearline.search import METRIC_PARAMETERS

_NAMES = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
_BOOLEAN = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath", "yule")


def effective_metric(metric: Any, p: Any, metric_params: Fields | None) -> tuple[Any, Fields]:
    """scikit-learn's `effective_metric_` and `effective_metric_params_`."""
    if metric_params is not None and not isinstance(metric_params, dict):
        raise ArgumentError(f"metric_params must be a dict or None; got {metric_params!r}")
    given = {k: v.copy() if isinstance(v, np.ndarray) else v for k, v in (metric_params or {}).items()}
    if p is not None:
        arguments.number("p", p, ends="(]")
    if callable(metric) or isinstance(metric, DistanceMetric):
        return metric, given
    arguments.choice("metric", metric, METRIC_PARAMETERS)
    if "p" in given and p is not None:
        warn("Parameter p is found in metric_params, so the argument p is ignored.", SyntaxWarning)
    p = given.pop("p", p)
    if unknown := [
        key for key, value in given.items() if key not in METRIC_PARAMETERS[metric] and value is not None
    ]:
        raise ArgumentError(f"the metric {metric!r} takes no {unknown[0]!r} in metric_params")
    if metric not in ("minkowski", "p"):
        return metric, given
    if arguments.number("p", p, ends="(]") in _NAMES and given.get("w") is None:
        return _NAMES[p], {}
    return "minkowski", {"p": p, "w": given.get("w")}


def warn_of_conversion(metric: Any, X: Any) -> None:
    """A metric on booleans takes every value but 0 as true."""
    values = X.data if sparse.issparse(X) else X
    if metric in _BOOLEAN and not ((values == 0) | (values == 1)).all():
        warn(f"Data was converted to boolean for metric {metric}", DataConversionWarning)
