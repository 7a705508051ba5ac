"""How much a neighbour counts, by its distance."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.errors import ArgumentError
from nearline.runtime.hints import Floats
from nearline.search import Neighbourhoods, distance_weights

WeightFunction: TypeAlias = Callable[[Floats], ArrayLike]
Weights: TypeAlias = Literal["uniform", "distance", "gaussian", "softmax"] | WeightFunction | None

_NAMES = ("uniform", "distance", "gaussian", "softmax", None)


class DistanceWeighting:
    """The checked arguments `weights`, `bandwidth` and `temperature`, for distances under this metric."""

    def __init__(self, weights: Weights, bandwidth: float | None, temperature: float, metric: object) -> None:
        if not callable(weights):
            arguments.choice("weights", weights, _NAMES)
        if metric == "inner_product" and weights in ("distance", "gaussian"):
            raise ArgumentError(
                f'weights="{weights}" needs distances of at least 0, which inner_product does not give; '
                'use weights="softmax"'
            )
        self._kind = "uniform" if weights is None else weights
        self._bandwidth = None if bandwidth is None else arguments.number("bandwidth", bandwidth, ends="()")
        self._temperature = arguments.number("temperature", temperature, ends="()")

    def depends_on_k(self) -> bool:
        """Whether a neighbour's weight may change when further ones join."""
        return callable(self._kind) or (self._kind == "gaussian" and self._bandwidth is None)

    def of(self, found: Neighbourhoods) -> Array:
        """A new array with a weight for each entry. A query that has neighbours gives one of them a positive weight."""
        if not callable(self._kind):
            return distance_weights(
                found, self._kind, bandwidth=self._bandwidth, temperature=self._temperature
            )
        weights = np.empty(len(found.rows))
        counts = np.diff(found.starts)
        for count in np.unique(counts[counts > 0]):  # so that the function always sees a rectangle
            entries = found.starts[:-1][counts == count, None] + np.arange(count)
            weights[entries] = _called(self._kind, found.distances[entries])
        return weights


def _called(function: WeightFunction, distances: Array) -> Array:
    """The checked weights from the user's function. Infinite weights, where a query has any, share its vote."""
    weights = np.asarray(function(distances))
    weights = np.array(weights.tolist() if weights.dtype == object else weights, np.float64)
    if weights.shape != distances.shape:
        raise ArgumentError(
            f"weights must return the shape {distances.shape} of its input; got {weights.shape}"
        )
    if not (weights >= 0).all():
        raise ArgumentError("weights returned a negative weight, or NaN")
    if not weights.any(axis=1).all():
        raise ArgumentError(
            "All neighbors of some sample are getting zero weights; change the weights function"
        )
    is_infinite = weights == np.inf
    return np.where(is_infinite.any(axis=1, keepdims=True), is_infinite, weights)
