"""Learning how much each column should count in the distances of k-NN.

Held-out rows are predicted by an average of their neighbours' targets, in which a neighbour at the distance r has the
weight exp(−r). The squared error of that average, of a number or of the shares of the classes, is a smooth function of
the columns' weights, and `descent` lowers it. The weights start from how much each column says of the target by itself.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from nearline.runtime.arrays import Array
from nearline.smoothing.descent import LOG_RATE, descend
from nearline.smoothing.inner_folds import InnerFold, inner_folds, nearest_others

_NEIGHBORS = 32
# The weights are learnt on a sample of at most so many rows and cells, but of at least the third number of rows.
_MOST_ROWS = 20_000
_MOST_CELLS = 4_000_000
_FEWEST_ROWS = 1000
# Beyond the first number of columns, the least promising keep their first proportions and learn one factor together.
# A random projection to the second number of coordinates stands for them, which keeps distances to about an eighth.
_MOST_FREE_COLUMNS = 96
_POOLED_WIDTH = 32
_FIRST_TOTAL = (
    16.0  # of the weights. The nearest of the neighbours then count a few times as much as the farthest
)
_FAR = 3.0  # standard deviations. A value beyond it is no stronger a sign that its column matters
_TARGET_BINS = 8
_LEAST_SQUARE = 1e-12  # of a distance, to divide by


class Standardisation(NamedTuple):
    """The mean and the standard deviation of each column. A constant column has the deviation 0."""

    means: Array
    deviations: Array

    @classmethod
    def of(cls, X: Array) -> "Standardisation":
        """It is computed in units of each column's largest value, so that no square overflows or vanishes."""
        least = X.min(axis=0).astype(np.float64)
        most = X.max(axis=0).astype(np.float64)
        units = np.where(least < most, np.maximum(np.abs(least), np.abs(most)), 1)
        starts = range(0, len(X), max(1, _MOST_CELLS // X.shape[1]))
        parts = [X[start : start + starts.step] for start in starts]
        means = sum((part / units / len(X)).sum(axis=0) for part in parts)
        means = np.where(least < most, means, least)
        variances = sum(((part / units - means) ** 2).sum(axis=0) for part in parts) / len(X)
        return cls(means * units, np.sqrt(variances) * units)

    def applied(self, X: Array) -> Array:
        """The rows in standard deviations from the means, with 0 in a constant column."""
        deviations = np.where(self.deviations > 0, self.deviations, np.inf)
        return (
            (X / np.float64(2) - self.means / 2) / deviations * 2
        )  # halves, whose difference cannot overflow


def learn_column_weights(
    X: Array, standard: Standardisation, y: Array, groups: Array, *, are_classes: bool, threads: int
) -> Array:
    """The factor on each standardised column's squared difference. Their mean is 1, and a constant column's is 0.

    `y` holds numbers, or the numbers of classes. No row is predicted from another with the same number in `groups`.
    If no row can be held out or the target is constant, all columns that vary count alike.
    """
    weights = (standard.deviations > 0).astype(np.float64)
    varying = np.flatnonzero(weights)
    if not len(varying):
        return weights
    size = min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_CELLS // X.shape[1]))
    sample = np.sort(np.random.default_rng(0).choice(len(X), min(size, len(X)), replace=False))
    folds = inner_folds(groups[sample])
    y = y[sample]
    if folds and y.min() < y.max():
        points = standard.applied(X[sample])[:, varying].astype(np.float32, order="C")
        if not are_classes:
            y = Standardisation.of(y[:, None]).applied(y[:, None])[:, 0]
        weights[varying] = _learnt_weights(points, y, folds, are_classes=are_classes, threads=threads)
    return weights / weights.mean()


def _learnt_weights(
    points: Array, y: Array, folds: list[InnerFold], *, are_classes: bool, threads: int
) -> Array:
    """The weights of standardised columns that all vary, up to a common factor."""
    first = _FIRST_TOTAL * _first_shares(points, y if are_classes else _binned(y))
    by_promise = np.argsort(-first, kind="stable")
    free = by_promise[:_MOST_FREE_COLUMNS]
    pooled = by_promise[_MOST_FREE_COLUMNS:]
    owner_of_column = np.minimum(np.argsort(by_promise), len(free))
    coordinates = points[:, free] * np.sqrt(first[free])
    if len(pooled):
        directions = np.random.default_rng(0).normal(size=(len(pooled), _POOLED_WIDTH))
        directions *= np.sqrt(first[pooled] / _POOLED_WIDTH)[:, None]
        coordinates = np.hstack([coordinates, np.einsum("rc,cd->rd", points[:, pooled], directions)])
    owners = np.minimum(np.arange(coordinates.shape[1]), len(free))
    loss = AverageLoss(coordinates, owners, y, folds, are_classes=are_classes, threads=threads)
    log_factors = descend(loss, np.zeros(loss.n_weights), np.full(loss.n_weights, LOG_RATE))
    return first * np.exp(log_factors)[owner_of_column]


def _binned(y: Array) -> Array:
    """The number of each target's bin, between quantiles."""
    return np.searchsorted(np.quantile(y, np.arange(1, _TARGET_BINS) / _TARGET_BINS), y)


def _first_shares(points: Array, classes: Array) -> Array:
    """Shares that add up to 1. Part goes to all columns alike, since some may matter only together.

    The rest goes by how far the classes differ in a column's mean and spread, beyond what chance gives to the luckiest
    of so many columns. That is the upper tail of a χ² statistic, by the bound of Laurent and Massart.
    """
    rows, columns = points.shape
    _, classes, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    members = sparse.csr_array((1 / np.sqrt(sizes[classes]), (classes, np.arange(rows))), dtype=np.float32)
    clipped = np.clip(points, -_FAR, _FAR)
    statistics = np.zeros(columns)
    for values in (clipped, np.abs(clipped)):
        centred = values - values.mean(axis=0)
        statistics += np.sum((members @ centred) ** 2, axis=0) / (np.mean(centred**2, axis=0) + _LEAST_SQUARE)
    freedom = 2 * (len(sizes) - 1)
    surprise = 1 + np.log(columns)
    chance = freedom + 2 * np.sqrt(freedom * surprise) + 2 * surprise
    strengths = np.sqrt(np.maximum(statistics - chance, 0))
    shares = strengths + max(strengths.sum(), np.sqrt(chance)) / columns
    return shares / shares.sum()


class AverageLoss:
    """The squared error of the neighbours' average, as a `NeighborLoss`. `owners` numbers each coordinate's weight."""

    def __init__(
        self,
        points: Array,
        owners: Array,
        y: Array,
        folds: list[InnerFold],
        *,
        are_classes: bool,
        threads: int,
    ) -> None:
        self._points = np.ascontiguousarray(points, np.float32)
        self._owners = owners
        self._y = y
        self._folds = folds
        self._are_classes = are_classes
        self._threads = threads
        self._queries = np.concatenate([fold.queries for fold in folds])
        self.n_queries = len(self._queries)
        self.n_weights = int(owners.max()) + 1

    def neighbors(self, parameters: Array) -> Array:
        scales = np.exp(parameters / 2)[self._owners]
        return nearest_others(self._points, scales, self._folds, _NEIGHBORS, self._threads)

    def loss_and_gradient(self, parameters: Array, batch: Array, neighbors: Array) -> tuple[float, Array]:
        queries = self._queries[batch]
        weights = np.exp(parameters)[self._owners].astype(np.float32)
        squared_gaps = self._points[neighbors]
        squared_gaps -= self._points[queries, None]
        squared_gaps *= squared_gaps
        distances = np.sqrt(np.einsum("qkc,c->qk", squared_gaps, weights) + _LEAST_SQUARE)
        shares = special.softmax(-distances, axis=1)
        losses, by_shares = self._errors(shares, self._y[neighbors], self._y[queries, None])
        by_distances = shares * (np.sum(shares * by_shares, axis=1, keepdims=True) - by_shares)
        by_squares = (by_distances / (2 * distances)).astype(np.float32)
        by_coordinates = np.einsum("qk,qkc->c", by_squares, squared_gaps) * weights
        return float(losses.mean()), np.bincount(self._owners, by_coordinates) / len(batch)

    def _errors(self, shares: Array, theirs: Array, own: Array) -> tuple[Array, Array]:
        """Each query's squared error, and its derivatives by the neighbours' shares."""
        if not self._are_classes:
            errors = np.sum(shares * theirs, axis=1, keepdims=True) - own
            return errors**2, 2 * errors * theirs
        # The vote for each neighbour's class is found without a column for every class, of which there may be many.
        _, ballots = np.unique(theirs * len(theirs) + np.arange(len(theirs))[:, None], return_inverse=True)
        votes = np.bincount(ballots.ravel(), shares.ravel())[ballots.reshape(shares.shape)]
        is_right = theirs == own
        return 1 + np.sum(shares * (votes - 2 * is_right), axis=1), 2 * (votes - is_right)
