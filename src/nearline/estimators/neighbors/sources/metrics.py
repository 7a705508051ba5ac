"""From scikit-learn's `metric`, `p` and `metric_params` to its effective metric."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import DistanceMetric

from nearline.runtime import arguments
from nearline.runtime.alerts import warn
from nearline.runtime.errors import ArgumentError
from nearline.runtime.saved import Fields
from nearline.search import METRIC_PARAMETERS

# A name is any key of `search.METRIC_PARAMETERS`, which is the one list of them.
MetricLike: TypeAlias = str | Callable[..., float] | DistanceMetric

_NAMES_OF_POWERS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
_BOOLEAN = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath", "yule")


class EffectiveMetric(NamedTuple):
    """scikit-learn's `effective_metric_` and `effective_metric_params_`."""

    metric: MetricLike
    parameters: Fields


def effective_metric(metric: MetricLike, p: float | None, metric_params: Fields | None) -> EffectiveMetric:
    """The checked metric with its own copy of its parameters. A Minkowski distance gets its name, if it has one."""
    if metric_params is not None and not isinstance(metric_params, dict):
        raise ArgumentError(f"metric_params must be a dict or None; got {metric_params!r}")
    given = {
        name: value.copy() if isinstance(value, np.ndarray) else value
        for name, value in (metric_params or {}).items()
    }
    if p is not None:
        arguments.number("p", p, ends="(]")
    if callable(metric) or isinstance(metric, DistanceMetric):
        return EffectiveMetric(metric, given)
    arguments.choice("metric", metric, METRIC_PARAMETERS)
    if "p" in given and p is not None:
        warn("Parameter p is found in metric_params, so the argument p is ignored.", SyntaxWarning)
    power: Any = given.pop("p", p)
    for name, value in given.items():
        if name not in METRIC_PARAMETERS[metric] and value is not None:
            raise ArgumentError(f"the metric {metric!r} takes no {name!r} in metric_params")
    if metric not in ("minkowski", "p"):
        return EffectiveMetric(metric, given)
    if arguments.number("p", power, ends="(]") in _NAMES_OF_POWERS and given.get("w") is None:
        return EffectiveMetric(_NAMES_OF_POWERS[power], {})
    return EffectiveMetric("minkowski", {"p": power, "w": given.get("w")})


def least_radius(metric: MetricLike) -> float:
    """The least radius that makes sense. Only an inner product gives negative distances."""
    return -math.inf if metric == "inner_product" else 0.0


def warn_of_conversion(metric: MetricLike, X: Any) -> None:
    """Warn if a metric on booleans is given other values, of which it takes all but 0 as true."""
    values = X.data if sparse.issparse(X) else X
    if metric in _BOOLEAN and not ((values == 0) | (values == 1)).all():
        warn(f"Data was converted to boolean for metric {metric}", DataConversionWarning)
