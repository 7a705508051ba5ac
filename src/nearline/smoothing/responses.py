"""How a model's scores relate to its targets: the residuals that neighbours pass on, and the loss of a correction.

Scores are (rows, outputs). A regression has one output, on the scale of its link. Two classes have one, the log-odds of
class 1, and more classes have one each.
"""

from typing import NamedTuple, Protocol

import numpy as np
from scipy import special

from nearline.runtime.arrays import Array

# The root of a residual in probability becomes one in scores by these factors, for two classes and for more. At even
# odds the first gives about Newton's step. A learnt share multiplies them, so they only say where that starts.
_LOG_ODDS_PER_ROOT = 3
_SCORE_PER_ROOT = 4
_LEAST_VARIANCE = 0.02  # added to that of a row's class before the logarithm, so that sure rows are all alike
_LOG_CUSHION = (
    0.05  # times the mean, is added before a logarithm. A fifth or four times as much did nearly as well
)
_LARGEST_LOGARITHM = 50  # of a prediction over the mean. It keeps every sum finite


class Response(Protocol):
    """The relation of scores to targets."""

    @property
    def unit(self) -> float:
        """A usual difference between scores."""

    def residuals(self, scores: Array, y: Array) -> Array:
        """How far each score should move towards its target, in the shape of the scores."""

    def noise_signs(self, scores: Array) -> Array:
        """A number for each row with which the noise in its residuals may rise or fall."""

    def losses(self, scores: Array, y: Array) -> tuple[Array, Array]:
        """The loss of each row, and its derivatives by the scores."""


class ClassResponse:
    """Classes, whose loss is minus the logarithm of the right one's probability.

    `offsets` are added to the scores first. They restore the classes' shares to balanced scores.
    """

    unit = 1.0

    def __init__(self, offsets: Array | float = 0.0) -> None:
        self._offsets = offsets

    def residuals(self, scores: Array, y: Array) -> Array:
        """The root lets a row speak for its class even where the model has fitted it almost perfectly."""
        _, excesses = self.losses(scores, y)
        factor = _LOG_ODDS_PER_ROOT if scores.shape[1] == 1 else _SCORE_PER_ROOT
        return -factor * np.sign(excesses) * np.sqrt(np.abs(excesses))

    def noise_signs(self, scores: Array) -> Array:
        scores = scores + self._offsets
        probabilities = special.expit(scores) if scores.shape[1] == 1 else special.softmax(scores, axis=1)
        return np.log(np.sum(probabilities * (1 - probabilities), axis=1) + _LEAST_VARIANCE)

    def losses(self, scores: Array, y: Array) -> tuple[Array, Array]:
        scores = scores + self._offsets
        if scores.shape[1] == 1:
            return np.logaddexp(0, np.where(y, -1, 1) * scores[:, 0]), special.expit(scores) - y[:, None]
        own = (np.arange(len(y)), y)
        logarithms = special.log_softmax(scores, axis=1)
        by_scores = np.exp(logarithms)
        by_scores[own] -= 1
        return -logarithms[own], by_scores


class IdentityResponse(NamedTuple):
    """Numbers whose scores are their predictions. The loss is the squared error."""

    unit: float

    def residuals(self, scores: Array, y: Array) -> Array:
        return y[:, None] - scores

    def noise_signs(self, scores: Array) -> Array:
        return scores[:, 0] / self.unit

    def losses(self, scores: Array, y: Array) -> tuple[Array, Array]:
        errors = (scores - y[:, None]) / self.unit
        return errors[:, 0] ** 2, 2 * errors / self.unit


class LogResponse:
    """Numbers of at least 0 with this mean, whose scores are logarithms. The loss is half of Poisson's deviance.

    On real tables that gave lower squared errors than their own sum as a loss, which heeds only the largest rows.
    """

    unit = 1.0

    def __init__(self, mean: float) -> None:
        self._mean = mean

    def _log_predictions(self, scores: Array) -> Array:
        """The logarithms of the predictions over the mean."""
        return np.minimum(scores - np.log(self._mean), _LARGEST_LOGARITHM)

    def residuals(self, scores: Array, y: Array) -> Array:
        predictions = np.exp(self._log_predictions(scores))
        log_ratios = np.log((y[:, None] / self._mean + _LOG_CUSHION) / (predictions + _LOG_CUSHION))
        return log_ratios - log_ratios.mean()  # the mean of a logarithm lies below the logarithm of the mean

    def noise_signs(self, scores: Array) -> Array:
        return np.logaddexp(self._log_predictions(scores[:, 0]), np.log(_LOG_CUSHION))

    def losses(self, scores: Array, y: Array) -> tuple[Array, Array]:
        logarithms = self._log_predictions(scores[:, 0])
        y = y / self._mean
        errors = np.exp(logarithms) - y
        return special.xlogy(y, y) - y * logarithms + errors, errors[:, None]
