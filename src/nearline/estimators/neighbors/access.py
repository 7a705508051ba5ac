"""What tables need of the k-NN estimators, beyond the methods that users have."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from nearline.runtime.arrays import Array
from nearline.search import WeightedNeighbors


class VoteDetails(NamedTuple):
    """For each query, a prediction and how it came about."""

    predictions: Array
    agreement: (
        Array  # the winner's share of the vote, or minus the standard deviation of the neighbours' targets
    )
    is_tied: Array
    total_distance: Array  # to the neighbours


def vote_details(model: Any, X: Array) -> VoteDetails:
    """The predictions of a k-NN classifier or regressor with one output, from one search."""

    def count(neighbors: WeightedNeighbors) -> Array:
        with np.errstate(over="ignore"):
            total_distance = np.add.reduceat(neighbors.distances, neighbors.starts)
        if is_classifier(model):
            return np.column_stack([model._decide(neighbors)[:, 0], total_distance])
        means, spreads = neighbors.moments(with_spread=True)[:, 0].T
        return np.column_stack([means, -spreads, np.zeros(len(means)), total_distance])

    predictions, agreement, ties, total_distance = model._poll(X, count).T
    if is_classifier(model):
        predictions = model._labels_of(predictions[:, None].astype(np.intp))
    return VoteDetails(predictions, agreement, ties > 0, total_distance)
