"""Learning a metric's weights, and any other parameters of a prediction from neighbours, by stochastic gradient.

The neighbours depend on the weights, but not smoothly. So each *round* searches for them once, and then takes some
steps of Adam with them fixed. What is lowered is the logarithm of the mean loss, which has no units, plus a prior. The
prior holds the weights near their first proportions, but has heavy tails, so that clear evidence can move one far.
"""

from typing import Protocol

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.progress import tick

# These were chosen on thirty real tables of 800 to 30,000 rows. Other rounds, batches, rates and priors nearby changed
# the mean error by under one part in a hundred.
_ROUNDS = 4
_STEPS_PER_ROUND = 16
_BATCH = 192
_SMALLEST_BATCH = 64
_BATCHES_PER_EPOCH = 8  # at least, until the batch is the smallest
LOG_RATE = 0.3  # the size of a step in a parameter that is a logarithm
_PRIOR_STRENGTH = 2.0  # over the number of queries; with it the log-weights have a deviation of about 1
_PRIOR_TAIL = 1.5  # the change of a log-weight beyond which the prior's pull weakens

# How much of each running mean a step replaces. The runs are short, so these are far above Adam's usual ones.
_MOMENTUM_RENEWAL = 0.2
_VARIANCE_RENEWAL = 0.05
# This share of the log-weights' mean variance is added to each one's, so that one that hardly matters hardly moves.
_SHARED_VARIANCE = 0.1
_TINY = 1e-12  # added to what is divided by


class NeighborLoss(Protocol):
    """The loss of some queries, each predicted from its neighbours. The first parameters are the log-weights."""

    n_queries: int
    n_weights: int

    def neighbors(self, parameters: Array) -> Array:
        """The neighbours of every query, (n_queries, k)."""

    def loss_and_gradient(self, parameters: Array, batch: Array, neighbors: Array) -> tuple[float, Array]:
        """The mean loss of the queries with these numbers and neighbours, and its gradient."""


def descend(loss: NeighborLoss, start: Array, rates: Array) -> Array:
    """The parameters after all rounds. A step moves each by up to about its rate, and by less in the second half."""
    size = min(loss.n_queries, max(_SMALLEST_BATCH, min(_BATCH, loss.n_queries // _BATCHES_PER_EPOCH)))
    batches = _batches(loss.n_queries, size, _ROUNDS * _STEPS_PER_ROUND)
    weights = slice(loss.n_weights)
    parameters = start.copy()
    mean_loss = _RunningMean(_MOMENTUM_RENEWAL)
    momentum = _RunningMean(_MOMENTUM_RENEWAL)
    variance = _RunningMean(_VARIANCE_RENEWAL)
    for step, batch in enumerate(batches):
        tick()
        if step % _STEPS_PER_ROUND == 0:
            neighbors = loss.neighbors(parameters)
        value, gradient = loss.loss_and_gradient(parameters, batch, neighbors[batch])
        gradient /= mean_loss.after(value) + _TINY
        gradient[weights] += _prior_gradient(parameters[weights] - start[weights]) / loss.n_queries
        variances = variance.after(gradient**2)
        variances[weights] += _SHARED_VARIANCE * variances[weights].mean()
        slowing = min(1, 2 * (1 - step / len(batches)))
        parameters -= slowing * rates * momentum.after(gradient) / (np.sqrt(variances) + _TINY)
    return parameters


def outweighs_lightest(weights: Array, share: float) -> Array:
    """A mask of all weights but the lightest, which together have no more than this share of the total."""
    lightest_first = np.argsort(weights, kind="stable")
    is_heavy = np.empty(len(weights), bool)
    is_heavy[lightest_first] = np.cumsum(weights[lightest_first]) > share * weights.sum()
    return is_heavy


def _batches(queries: int, size: int, count: int) -> Array:
    """The numbers of the queries of each batch, which go through one shuffle after another."""
    random = np.random.default_rng(0)
    shuffles = [random.permutation(queries) for _ in range(-(-size * count // queries))]
    return np.concatenate(shuffles)[: size * count].reshape(count, size)


def _prior_gradient(changes: Array) -> Array:
    """The pull of a Student's t prior on changes of the log-weights. A change that all share is free."""
    changes = changes - changes.mean()
    return _PRIOR_STRENGTH * changes / (1 + (changes / _PRIOR_TAIL) ** 2)


class _RunningMean:
    """An exponential moving average that is not biased towards 0 at its start."""

    def __init__(self, renewal: float) -> None:
        self._renewal = renewal
        self._total = np.zeros(())
        self._mass = 0.0

    def after(self, value: Array | float) -> Array:
        """Take in a value, and return the mean."""
        self._total = self._total + self._renewal * (value - self._total)
        self._mass += self._renewal * (1 - self._mass)
        return self._total / self._mass
