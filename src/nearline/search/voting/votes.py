"""From neighbours to a prediction: weights, votes, means and quantiles. Sums run from the nearest row outwards."""

import math
from typing import Literal, NamedTuple

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.runtime.kernels.compile import inline, kernel
from nearline.search.results.neighbourhoods import Neighbourhoods


class WeightedNeighbors(NamedTuple):
    """Query i has the entries from `starts[i]` to `stops[i]`, nearest first. It may have none."""

    starts: Array
    stops: Array
    distances: Array
    rows: Array
    weights: Array
    targets: Array  # (entries, outputs): class numbers, or values

    def shares(self, output: int, classes: int) -> Array:
        return shares(self, output, classes)

    def elect(self, output: int, classes: int, *, by_nearest: bool) -> Array:
        return elect(self, output, classes, by_nearest)

    def moments(self, *, with_spread: bool) -> Array:
        return moments(self, with_spread)

    def quantiles(self, levels: Array) -> Array:
        return quantiles(self, levels)


def distance_weights(
    found: Neighbourhoods,
    kind: Literal["uniform", "distance", "gaussian", "softmax"],
    *,
    bandwidth: float | None = None,
    temperature: float = 1.0,
) -> Array:
    """A weight for each entry."""
    match kind:
        case "uniform":
            return np.ones(len(found.rows))
        case "distance":
            return inverse_distance_weights(found)
        case "gaussian":
            return gaussian_weights(found, bandwidth)
        case "softmax":
            return softmax_weights(found, temperature)


def _of_each(found: Neighbourhoods, entries: Array) -> Array:
    """For every entry, the distance of a chosen entry of its query."""
    return found.distances[entries.repeat(np.diff(found.starts))]


def inverse_distance_weights(found: Neighbourhoods) -> Array:
    """In proportion to 1/distance. Exact matches, where there are any, share all the weight."""
    nearest = _of_each(found, found.starts[:-1])
    with np.errstate(all="ignore"):
        # A power of two near the smallest distance changes no digit, and keeps 1/distance in range.
        weights = np.ldexp(0.5, np.frexp(nearest)[1]) / found.distances
    return np.where((nearest == 0) | (nearest == np.inf), found.distances == nearest, weights)


def gaussian_weights(found: Neighbourhoods, bandwidth: float | None) -> Array:
    """In proportion to exp(−distance² / 2 bandwidth²). By default the bandwidth is the furthest voter's distance."""
    nearest, distances = _of_each(found, found.starts[:-1]), found.distances
    width = _of_each(found, found.starts[1:] - 1) if bandwidth is None else bandwidth
    with np.errstate(all="ignore"):
        weights = np.exp(-(distances - nearest) / width * (distances / width + nearest / width) / 2)
    return np.where(distances == nearest, 1.0, np.nan_to_num(weights))


def softmax_weights(found: Neighbourhoods, temperature: float) -> Array:
    """In proportion to exp(−distance / temperature)."""
    nearest = _of_each(found, found.starts[:-1])
    with np.errstate(all="ignore"):
        return np.where(found.distances == nearest, 1.0, np.exp((nearest - found.distances) / temperature))


@inline
def _unit(weights: Array) -> float:
    """A power of two that makes the weights add up to less than 1, so that no weighted sum overflows."""
    largest = 2.0**-900
    for weight in weights:
        largest = max(largest, weight)
    return math.ldexp(1.0, -math.frexp(largest)[1] - math.frexp(float(len(weights)))[1])


def shares(ballots: WeightedNeighbors, output: int, classes: int) -> Array:
    """Each class's share of the vote, (queries, classes). Zeros where nobody votes."""
    tally = np.zeros((len(ballots.starts), classes))
    _tally(ballots, output, tally)
    return np.divide(tally, tally.sum(axis=1, keepdims=True), out=tally, where=tally > 0)


@kernel
def _tally(ballots: WeightedNeighbors, output: int, tally: Array) -> None:
    for query in range(len(tally)):
        for i in range(ballots.starts[query], ballots.stops[query]):
            tally[query, ballots.targets[i, output]] += ballots.weights[i]


def elect(ballots: WeightedNeighbors, output: int, classes: int, by_nearest: bool) -> Array:
    """For each query: the class with the most weight (−1 if nobody votes), its share, and whether another has as much.

    A tie goes to the first class, or `by_nearest` to the one with the nearest voter and then to the first.
    """
    results = np.empty((len(ballots.starts), 3))
    _elect(ballots, output, by_nearest, np.zeros(classes), results)
    return results


@kernel
def _elect(ballots: WeightedNeighbors, output: int, by_nearest: bool, tally: Array, results: Array) -> None:
    for query in range(len(results)):
        entries, most, total = (
            range(np.uint64(ballots.starts[query]), np.uint64(ballots.stops[query])),
            0.0,
            0.0,
        )
        for i in entries:
            label = np.uint64(ballots.targets[i, output])
            tally[label] += ballots.weights[i]
            most, total = max(most, tally[label]), total + ballots.weights[i]
        winner, distance, leaders = np.int64(-1), math.inf, 0
        for i in entries:  # each class is met at its nearest voter, and its tally cleared
            label = np.uint64(ballots.targets[i, output])
            if tally[label] == most > 0:
                if leaders == 0 or (
                    np.int64(label) < winner and (ballots.distances[i] == distance or not by_nearest)
                ):
                    winner, distance = np.int64(label), ballots.distances[i]
                leaders += 1
            tally[label] = 0
        results[query, 0], results[query, 1], results[query, 2] = winner, most / total, leaders > 1


def moments(ballots: WeightedNeighbors, with_spread: bool) -> Array:
    """The weighted mean, and standard deviation if asked, (queries, outputs, 1 or 2). NaN where nobody votes."""
    results = np.empty((len(ballots.starts), ballots.targets.shape[1], 1 + with_spread))
    _moments(ballots, results)
    return results


@kernel
def _moments(ballots: WeightedNeighbors, results: Array) -> None:
    for query in range(len(results)):
        entries = range(ballots.starts[query], ballots.stops[query])
        unit = _unit(ballots.weights[ballots.starts[query] : ballots.stops[query]])
        for output in range(results.shape[1]):
            total = weight = squares = widest = 0.0
            for i in entries:
                total += ballots.targets[i, output] * (ballots.weights[i] * unit)
                weight += ballots.weights[i] * unit
            results[query, output, 0] = mean = total / weight
            if results.shape[2] > 1:
                for i in entries:
                    widest = max(widest, abs(ballots.targets[i, output] / 2 - mean / 2), 2.0**-1000)
                for i in entries:
                    squares += ((ballots.targets[i, output] / 2 - mean / 2) / widest) ** 2 * (
                        ballots.weights[i] * unit
                    )
                results[query, output, 1] = math.sqrt(squares / weight) * widest * 2


def quantiles(ballots: WeightedNeighbors, levels: Array) -> Array:
    """Weighted quantiles of the targets, (queries, outputs, levels), where the ballots have no gaps between them.

    The step function from cumulative weight to target is averaged over a window that slides from one end to the
    other, and whose width is Σ w² for weights that sum to 1. With equal weights that is `numpy.quantile`.
    """
    results = np.empty((ballots.targets.shape[1], len(ballots.starts), len(levels)))
    owners = np.arange(len(ballots.starts)).repeat(ballots.stops - ballots.starts)
    for values, own in zip(ballots.targets.T, results, strict=True):
        order = np.lexsort((ballots.weights, values, owners))
        _quantiles(ballots.starts, ballots.stops, values[order], ballots.weights[order], frozen(levels), own)
    return results.transpose(1, 0, 2)


@kernel
def _quantiles(
    starts: Array, stops: Array, values: Array, weights: Array, levels: Array, results: Array
) -> None:
    for query in range(len(results)):
        entries, unit = range(starts[query], stops[query]), _unit(weights[starts[query] : stops[query]])
        total = squares = 0.0
        for i in entries:
            total, squares = total + weights[i] * unit, squares + (weights[i] * unit) ** 2
        for place in range(len(levels)):
            level, width = levels[place], squares / total
            low, before, mean, least, most = level * (total - width), 0.0, 0.0, math.inf, -math.inf
            for i in entries:
                after = before + weights[i] * unit
                overlap = min(after, low + width) - max(before, low)
                if overlap > 0:
                    mean, least, most = mean + values[i] * (overlap / width), min(least, values[i]), values[i]
                before = after
            results[query, place] = min(max(mean, least), most) if total > 0 else math.nan
