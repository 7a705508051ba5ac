"""How much a neighbour counts, by its distance."""

from typing import Any

import numpy as np

from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.errors import NearlineError
from nearline.search import Neighbourhoods, distance_weights


class Weighting:
    """The checked arguments `weights`, `bandwidth` and `temperature`."""

    def __init__(self, weights: Any, bandwidth: Any, temperature: Any) -> None:
        if not callable(weights):
            arguments.choice("weights", weights, ["uniform", "distance", "gaussian", "softmax", None])
        self._kind = weights
        self._bandwidth = None if bandwidth is None else arguments.number("bandwidth", bandwidth, ends="()")
        self._temperature = arguments.number("temperature", temperature, ends="()")

    def depends_on_k(self) -> bool:
        """Whether a neighbour's weight may change when further ones join."""
        return callable(self._kind) or (self._kind == "gaussian" and self._bandwidth is None)

    def of(self, found: Neighbourhoods) -> Array:
        """A weight for each entry. A query that has neighbours gives one of them a positive weight."""
        if not callable(self._kind):
            kind: Any = self._kind or "uniform"
            return distance_weights(found, kind, bandwidth=self._bandwidth, temperature=self._temperature)
        weights, counts = np.empty(len(found.rows)), np.diff(found.starts)
        for count in np.unique(counts[counts > 0]):  # so that the function always sees a rectangle
            entries = found.starts[:-1][counts == count, None] + np.arange(count)
            weights[entries] = self._called(found.distances[entries])
        return weights

    def _called(self, distances: Array) -> Array:
        weights = np.asarray(self._kind(distances))
        weights = np.array(weights.tolist() if weights.dtype == object else weights, np.float64)
        if weights.shape != distances.shape:
            raise NearlineError(
                f"weights must return the shape {distances.shape} of its input; got {weights.shape}"
            )
        if not (weights >= 0).all():
            raise NearlineError("weights returned a negative weight, or NaN")
        if not weights.any(axis=1).all():
            raise NearlineError(
                "All neighbors of some sample are getting zero weights; change the weights function"
            )
        infinite = weights == np.inf
        return np.where(infinite.any(axis=1, keepdims=True), infinite, weights)
