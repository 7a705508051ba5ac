"""How much a neighbour counts, by its distance.

Only the ratios among one query's weights matter. So each kind is scaled by the query's nearest neighbour, whose weight
then never overflows or vanishes.
"""

from typing import Literal

import numpy as np

from nearline.runtime.arrays import Array
from nearline.search.results.neighbourhoods import Neighbourhoods


def distance_weights(
    found: Neighbourhoods,
    kind: Literal["uniform", "distance", "gaussian", "softmax"],
    *,
    bandwidth: float | None = None,
    temperature: float = 1.0,
) -> Array:
    """A new array with a weight for each entry. Each query's entries must be ordered by distance."""
    match kind:
        case "uniform":
            return np.ones(len(found.rows))
        case "distance":
            return _inverse_distance_weights(found)
        case "gaussian":
            return _gaussian_weights(found, bandwidth)
        case "softmax":
            return _softmax_weights(found, temperature)


def _distances_at(found: Neighbourhoods, entries: Array) -> Array:
    """For every entry, the distance of the one entry that has been chosen for its query."""
    return found.distances[entries.repeat(np.diff(found.starts))]


def _inverse_distance_weights(found: Neighbourhoods) -> Array:
    """Weights in proportion to 1/distance. Exact matches, where there are any, share all the weight."""
    nearest = _distances_at(found, found.starts[:-1])
    with np.errstate(all="ignore"):
        # A power of two near the smallest distance changes no digit, and keeps 1/distance in range.
        _, exponents = np.frexp(nearest)
        weights = np.ldexp(0.5, exponents) / found.distances
    return np.where((nearest == 0) | (nearest == np.inf), found.distances == nearest, weights)


def _gaussian_weights(found: Neighbourhoods, bandwidth: float | None) -> Array:
    """Weights in proportion to exp(−distance² / 2 bandwidth²). The default bandwidth is the furthest distance."""
    distances = found.distances
    nearest = _distances_at(found, found.starts[:-1])
    width = _distances_at(found, found.starts[1:] - 1) if bandwidth is None else bandwidth
    with np.errstate(all="ignore"):
        weights = np.exp(-(distances - nearest) / width * (distances / width + nearest / width) / 2)
    return np.where(distances == nearest, 1.0, np.nan_to_num(weights))


def _softmax_weights(found: Neighbourhoods, temperature: float) -> Array:
    """Weights in proportion to exp(−distance / temperature)."""
    nearest = _distances_at(found, found.starts[:-1])
    with np.errstate(all="ignore"):
        return np.where(found.distances == nearest, 1.0, np.exp((nearest - found.distances) / temperature))
