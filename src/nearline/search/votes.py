"""From neighbours to a prediction: weights, votes and means."""

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.runtime.compile import kernel


def inverse_distance_weights(distances: Array) -> Array:
    """Weights in proportion to 1/distance. Exact matches, where there are any, share all the weight."""
    nearest = distances[:, :1]
    with np.errstate(all="ignore"):
        # A power of two near the smallest distance changes no digit, and keeps 1/distance in range.
        weights = np.ldexp(0.5, np.frexp(nearest)[1]) / distances
    return np.where((nearest == 0) | (nearest == np.inf), distances == nearest, weights)


def vote_shares(labels: Array, weights: Array, classes: int) -> Array:
    """The share of each class, (queries, classes), from the neighbours' labels and weights, (queries, k)."""
    cells = labels + classes * np.arange(len(labels))[:, None]
    tally = np.bincount(cells.ravel(), weights.ravel(), len(labels) * classes).reshape(-1, classes)
    return tally / tally.sum(axis=1, keepdims=True)


def winners(labels: Array, weights: Array, classes: int) -> Array:
    """The class with the most weight, or the first of those tied. The cost does not grow with `classes`."""
    elected = np.empty(len(labels), np.intp)
    _elect(frozen(labels, np.intp), frozen(weights, np.float64), np.zeros(classes), elected)
    return elected


@kernel
def _elect(labels: Array, weights: Array, tally: Array, elected: Array) -> None:
    for query in range(len(labels)):
        for i in range(labels.shape[1]):
            tally[labels[query, i]] += weights[query, i]
        best = labels[query, 0]
        for label in labels[query]:
            if tally[label] > tally[best] or (tally[label] == tally[best] and label < best):
                best = label
        elected[query] = best
        for label in labels[query]:
            tally[label] = 0


def weighted_means(targets: Array, weights: Array) -> Array:
    """The mean over neighbours of `targets`, (queries, k, outputs), summed nearest first."""
    # Scaled to add up to less than 1, the weights cannot make the sum overflow.
    weights = np.ldexp(
        weights, -np.frexp(weights.max(axis=1, keepdims=True))[1] - weights.shape[1].bit_length()
    )
    return (targets * weights[:, :, None]).cumsum(axis=1)[:, -1] / weights.cumsum(axis=1)[:, -1:]
