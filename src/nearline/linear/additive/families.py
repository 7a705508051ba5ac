"""The losses of an additive model, as functions of its scores: one score for each row and *output*.

A loss is minus the logarithm of a likelihood, but for a constant and a *dispersion* that divides it. Its curvature is
kept for each of a few *bundles* of outputs, so that the cost of many classes grows only with their number.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy import special

from nearline.runtime.arrays import Array

_MOST_BUNDLES = 3
_LEAST_MEAN = 0.01  # by which a squared error is divided, so that one surprise does not swamp the dispersion
_LARGEST_LOGARITHM = 100  # of a mean over the mean of all rows. It keeps every sum finite


class RowLosses(NamedTuple):
    """The loss of each row, and its derivatives by the row's scores."""

    losses: Array
    gradients: Array  # (rows, outputs)
    misfits: (
        Array | None
    )  # the squared errors over their variance, which estimate the dispersion if it is not 1


class Family(ABC):
    """A loss. By default there is one output."""

    is_quadratic = False  # then one summary of the rows tells the loss of any coefficients
    bundle_of_output: Array = np.zeros(1, np.intp)
    freedom = 1.0  # the share of the outputs that are free, where adding to all alike changes nothing
    start: Array = np.zeros(1)  # the scores of the best constant model
    # The user's scores are origin + unit × ours, which are about 1 in size.
    origin = 0.0
    unit = 1.0

    @abstractmethod
    def losses(self, scores: Array, y: Array) -> RowLosses:
        """The losses of rows with these scores and targets."""

    @abstractmethod
    def curvatures(self, scores: Array) -> Array:
        """The expected second derivative of each row's loss, (bundles, rows)."""


class Squared(Family):
    """Half the squared error, in standard units of a target with this mean and deviation."""

    is_quadratic = True

    def __init__(self, mean: float, deviation: float) -> None:
        self.origin = mean
        self.unit = deviation

    def losses(self, scores: Array, y: Array) -> RowLosses:
        errors = scores[:, 0] - (y / 2 - self.origin / 2) / self.unit * 2  # halved, no difference overflows
        return RowLosses(errors**2 / 2, errors[:, None], errors**2)

    def curvatures(self, scores: Array) -> Array:
        return np.ones((1, len(scores)))


class Poisson(Family):
    """The loss of a target of at least 0, whose variance grows as its mean. The score is the log of that mean.

    Unlike least squares on the target's own log, it allows zeros, and aims at the mean and not at the median.
    """

    def __init__(self, mean: float) -> None:
        self.origin = float(np.log(mean))
        self.mean = mean  # of all rows, which is our unit of the target

    def losses(self, scores: Array, y: Array) -> RowLosses:
        y = y / self.mean
        means = _exponential(scores[:, 0])
        misfits = (means - y) ** 2 / np.maximum(means, _LEAST_MEAN)
        return RowLosses(means - y * scores[:, 0], (means - y)[:, None], misfits)

    def curvatures(self, scores: Array) -> Array:
        return _exponential(scores.T)


def _exponential(scores: Array) -> Array:
    return np.exp(np.minimum(scores, _LARGEST_LOGARITHM))


class Logistic(Family):
    """The loss of two classes, 0 and 1. The score is the log-odds of class 1."""

    def __init__(self, totals: Array) -> None:
        self.start = np.diff(np.log(totals))

    def losses(self, scores: Array, y: Array) -> RowLosses:
        losses = np.logaddexp(0, np.where(y, -scores[:, 0], scores[:, 0]))
        return RowLosses(losses, special.expit(scores) - y[:, None], None)

    def curvatures(self, scores: Array) -> Array:
        return special.expit(scores.T) * special.expit(-scores.T)


class Multinomial(Family):
    """The loss of K > 2 classes, whose probabilities are the softmax of K scores.

    The curvature between classes is left out, and a class's own, p(1 − p), is raised by K / (K − 1). That is exact
    where all are equally likely. Classes of like size share a bundle, and its mean curvature. The gradient is exact, so
    these economies change the penalties and bands a little, but not the best coefficients under those penalties.
    """

    def __init__(self, totals: Array) -> None:
        classes = len(totals)
        logarithms = np.log(totals)
        self.start = logarithms - logarithms.mean()
        self.freedom = (classes - 1) / classes
        self.bundle_of_output = _bundles(logarithms)

    def losses(self, scores: Array, y: Array) -> RowLosses:
        each = np.arange(len(y))
        gradients = scores - scores.max(axis=1, keepdims=True)
        own = gradients[each, y]
        sums = np.exp(gradients, out=gradients).sum(axis=1)
        gradients /= sums[:, None]
        gradients[each, y] -= 1
        return RowLosses(np.log(sums) - own, gradients, None)

    def curvatures(self, scores: Array) -> Array:
        probabilities = special.softmax(scores, axis=1)
        members = self.bundle_of_output == np.arange(self.bundle_of_output.max() + 1)[:, None]
        means = members / members.sum(axis=1, keepdims=True)
        return means @ (probabilities * (1 - probabilities)).T / self.freedom


def _bundles(log_totals: Array) -> Array:
    """A bundle for each of a few classes. More are cut by size, into at most as many, at factors of at least e."""
    if len(log_totals) <= _MOST_BUNDLES:
        return np.arange(len(log_totals))
    below_largest = (log_totals.max() - log_totals).round(9)
    width = max(1, below_largest.max() / _MOST_BUNDLES)
    return np.unique(np.minimum(below_largest // width, _MOST_BUNDLES - 1), return_inverse=True)[1]


def family_of_classes(totals: Array) -> Family:
    """The loss of classes with these total weights. One that has no weight starts as if it had a little."""
    totals = np.maximum(totals, totals[totals > 0].min() / 100)
    return Logistic(totals) if len(totals) == 2 else Multinomial(totals)
