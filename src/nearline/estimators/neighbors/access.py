"""What tables need of the k-NN estimators, beyond the methods that users have."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearline.estimators.neighbors.voting.rules import (
    IS_TIED,
    MEAN,
    SHARE,
    SPREAD,
    WINNER,
    Averaging,
    Plurality,
)
from nearline.runtime.arrays import Array
from nearline.search import WeightedNeighbors


class VoteDetails(NamedTuple):
    """For each query, a prediction and how it came about."""

    predictions: Array
    # The winner's share of the vote, or minus the standard deviation of the neighbours' targets.
    agreement: Array
    is_tied: Array
    total_distance: Array  # to the neighbours


def vote_details(model: Any, X: Array) -> VoteDetails:
    """The predictions of a k-NN classifier or regressor with one output, from one search."""
    queries = model._queries(X)
    rule = model._rule()
    predictions, agreement, ties, total_distance = model._vote(queries, partial(_tally, rule), np.transpose)
    if isinstance(rule, Plurality):
        predictions = rule.targets.decoded(predictions[:, None].astype(np.intp))
    return VoteDetails(predictions, agreement, ties > 0, total_distance)


def training_targets(model: Any, rows: Array) -> Array:
    """The targets of some training rows of a k-NN model with one output, in the shape of `rows`."""
    targets = model._targets
    return targets.decoded(targets.values[rows.ravel()]).reshape(rows.shape)


def _tally(rule: Plurality | Averaging, neighbors: WeightedNeighbors) -> Array:
    """A column for each field of `VoteDetails`."""
    with np.errstate(over="ignore"):
        total_distance = np.add.reduceat(neighbors.distances, neighbors.starts)
    if isinstance(rule, Plurality):
        return np.column_stack([rule.decide(neighbors)[:, 0, [WINNER, SHARE, IS_TIED]], total_distance])
    moments = rule.decide_with_spread(neighbors)[:, 0]
    return np.column_stack([moments[:, MEAN], -moments[:, SPREAD], np.zeros(len(moments)), total_distance])
