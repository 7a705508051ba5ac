"""From weighted neighbours to a prediction: votes, means and quantiles. Sums run from the nearest row outwards."""

import math
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.runtime.kernels.compile import inline, kernel


class WeightedNeighbors(NamedTuple):
    """The voters of some queries. Query i has the entries from `starts[i]` to `stops[i]`, nearest first, or none."""

    starts: Array
    stops: Array
    distances: Array
    rows: Array
    weights: Array
    targets: Array  # (entries, outputs): class numbers, or values

    def shares(self, output: int, classes: int) -> Array:
        """Each class's share of the vote, (queries, classes). All are 0 where nobody votes."""
        tally = np.zeros((len(self.starts), classes))
        _tally(self, output, tally)
        return np.divide(tally, tally.sum(axis=1, keepdims=True), out=tally, where=tally > 0)

    def elect(self, output: int, classes: int, *, by_nearest: bool) -> Array:
        """Three figures for each query: the class with the most weight, its share, and whether another has as much.

        The class is −1 if nobody votes. A tie goes to the first class, or `by_nearest` to the one with the nearest
        voter and then to the first.
        """
        results = np.empty((len(self.starts), 3))
        _elect(self, output, by_nearest, np.zeros(classes), results)
        return results

    def moments(self, *, with_spread: bool) -> Array:
        """The weighted mean, and standard deviation if asked, (queries, outputs, 1 or 2). NaN where nobody votes."""
        results = np.empty((len(self.starts), self.targets.shape[1], 2 if with_spread else 1))
        _moments(self, results)
        return results

    def quantiles(self, levels: Array) -> Array:
        """The weighted quantiles of the targets, (queries, outputs, levels). No entries may lie between queries.

        The step function from cumulative weight to target is averaged over a window that slides from one end to the
        other, and whose width is Σ w² for weights that sum to 1. With equal weights that is `numpy.quantile`.
        """
        results = np.empty((self.targets.shape[1], len(self.starts), len(levels)))
        owners = np.arange(len(self.starts)).repeat(self.stops - self.starts)
        for values, own in zip(self.targets.T, results, strict=True):
            order = np.lexsort((self.weights, values, owners))
            _quantiles(self.starts, self.stops, values[order], self.weights[order], frozen(levels), own)
        return results.transpose(1, 0, 2)


@inline
def _unit(weights: Array) -> float:
    """A power of two that makes the weights add up to less than 1, so that no weighted sum overflows."""
    largest = 2.0**-900
    for weight in weights:
        largest = max(largest, weight)
    _, weight_exponent = math.frexp(largest)
    _, count_exponent = math.frexp(float(len(weights)))
    return math.ldexp(1.0, -weight_exponent - count_exponent)


@kernel
def _tally(voters: WeightedNeighbors, output: int, tally: Array) -> None:
    for query in range(len(tally)):
        for i in range(voters.starts[query], voters.stops[query]):
            tally[query, voters.targets[i, output]] += voters.weights[i]


@kernel
def _elect(voters: WeightedNeighbors, output: int, by_nearest: bool, tally: Array, results: Array) -> None:
    """`tally` is all zeros before and after each query, whose work therefore does not grow with the classes."""
    for query in range(len(results)):
        entries = range(np.uint64(voters.starts[query]), np.uint64(voters.stops[query]))
        most = total = 0.0
        for i in entries:
            label = np.uint64(voters.targets[i, output])
            tally[label] += voters.weights[i]
            most = max(most, tally[label])
            total += voters.weights[i]
        winner = np.int64(-1)
        winner_distance = math.inf
        leaders = 0
        for i in entries:  # each class is met at its nearest voter, and its tally cleared
            label = np.uint64(voters.targets[i, output])
            if tally[label] == most > 0:
                if leaders == 0 or (
                    np.int64(label) < winner and (voters.distances[i] == winner_distance or not by_nearest)
                ):
                    winner = np.int64(label)
                    winner_distance = voters.distances[i]
                leaders += 1
            tally[label] = 0
        results[query, 0] = winner
        results[query, 1] = most / total
        results[query, 2] = leaders > 1


@kernel
def _moments(voters: WeightedNeighbors, results: Array) -> None:
    for query in range(len(results)):
        entries = range(voters.starts[query], voters.stops[query])
        unit = _unit(voters.weights[voters.starts[query] : voters.stops[query]])
        for output in range(results.shape[1]):
            total = weight = 0.0
            for i in entries:
                total += voters.targets[i, output] * (voters.weights[i] * unit)
                weight += voters.weights[i] * unit
            mean = total / weight
            results[query, output, 0] = mean
            if results.shape[2] == 1:
                continue
            # Deviations are halved, and then divided by the widest, so that neither they nor their squares overflow.
            widest = squares = 0.0
            for i in entries:
                widest = max(widest, abs(voters.targets[i, output] / 2 - mean / 2), 2.0**-1000)
            for i in entries:
                deviation = (voters.targets[i, output] / 2 - mean / 2) / widest
                squares += deviation**2 * (voters.weights[i] * unit)
            results[query, output, 1] = math.sqrt(squares / weight) * widest * 2


@kernel
def _quantiles(
    starts: Array, stops: Array, values: Array, weights: Array, levels: Array, results: Array
) -> None:
    """Each query's `values` are in increasing order."""
    for query in range(len(results)):
        entries = range(starts[query], stops[query])
        unit = _unit(weights[starts[query] : stops[query]])
        total = squares = 0.0
        for i in entries:
            total += weights[i] * unit
            squares += (weights[i] * unit) ** 2
        width = squares / total  # of the window
        for place in range(len(levels)):
            low = levels[place] * (total - width)
            before = mean = 0.0
            least = math.inf
            most = -math.inf
            for i in entries:
                after = before + weights[i] * unit
                overlap = min(after, low + width) - max(before, low)
                if overlap > 0:
                    mean += values[i] * (overlap / width)
                    least = min(least, values[i])
                    most = values[i]
                before = after
            results[query, place] = min(max(mean, least), most) if total > 0 else math.nan
