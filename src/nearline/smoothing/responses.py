"""How a model's scores relate to its targets: the residuals that neighbours pass on, and the loss of a correction.

Scores are (rows, outputs). A regression has one output, on the scale of its link. Two classes have one, the log-odds of
class 1, and more classes have one each.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from scipy import special

from nearline.runtime.arrays import Array

# A residual in probability becomes one in log-odds by these factors. The first is the exact one at even odds.
_LOG_ODDS_PER_PROBABILITY = 4
_SCORE_PER_PROBABILITY = 8
_LEAST_VARIANCE = 0.02  # added to that of a row's class before the logarithm, so that sure rows are all alike
_SLOPE_STEP = 1e-4  # of a central difference, in standard deviations of the target's scores


class Response(Protocol):
    """The relation of scores to targets."""

    unit: float  # a usual difference between scores

    def residuals(self, scores: Array, y: Array) -> Array:
        """How far each score should move towards its target, in the shape of the scores."""

    def noise_signs(self, scores: Array) -> Array:
        """A number for each row with which the noise in its residuals may rise or fall."""

    def losses(self, scores: Array, y: Array) -> tuple[Array, Array]:
        """The loss of each row, and its derivatives by the scores."""


class ClassResponse:
    """Classes, whose loss is minus the logarithm of the right one's probability."""

    unit = 1.0

    def residuals(self, scores: Array, y: Array) -> Array:
        factor = _LOG_ODDS_PER_PROBABILITY if scores.shape[1] == 1 else _SCORE_PER_PROBABILITY
        return -factor * self.losses(scores, y)[1]

    def noise_signs(self, scores: Array) -> Array:
        probabilities = special.expit(scores) if scores.shape[1] == 1 else special.softmax(scores, axis=1)
        return np.log(np.sum(probabilities * (1 - probabilities), axis=1) + _LEAST_VARIANCE)

    def losses(self, scores: Array, y: Array) -> tuple[Array, Array]:
        if scores.shape[1] == 1:
            return np.logaddexp(0, np.where(y, -1, 1) * scores[:, 0]), special.expit(scores) - y[:, None]
        own = (np.arange(len(y)), y)
        logarithms = special.log_softmax(scores, axis=1)
        by_scores = np.exp(logarithms)
        by_scores[own] -= 1
        return -logarithms[own], by_scores


class NumberResponse(NamedTuple):
    """Numbers, whose loss is the squared error in the target's own units, whatever the link."""

    means_of: Callable[[Array], Array]  # the prediction for each row of scores
    link: Callable[[Array], Array]  # the score at which a target, or a prediction, would be
    unit: float
    target_unit: float  # a usual difference between targets

    def residuals(self, scores: Array, y: Array) -> Array:
        gaps = self.link(y) - self.link(self.means_of(scores))
        return (gaps - gaps.mean())[:, None]

    def noise_signs(self, scores: Array) -> Array:
        return scores[:, 0] / self.unit

    def losses(self, scores: Array, y: Array) -> tuple[Array, Array]:
        errors = (self.means_of(scores) - y) / self.target_unit
        step = _SLOPE_STEP * self.unit
        rise = (self.means_of(scores + step) - self.means_of(scores - step)) / self.target_unit
        return errors**2, (errors * rise / step)[:, None]
