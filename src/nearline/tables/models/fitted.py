"""Fitting a learner to rows, and the care of the warnings that a fit gives."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from nearline.runtime import alerts
from nearline.runtime.arrays import Array
from nearline.runtime.parallel.threads import spans
from nearline.runtime.saved import Fields
from nearline.tables.columns.encoding import Encoding
from nearline.tables.models.learner import SCORES_AT_ONCE, Learner, Predictions
from nearline.tables.models.rows import TrainingRows
from nearline.tables.scoring.decisions import Decision
from nearline.tables.scoring.outcomes import Outcomes, brier_losses
from nearline.tables.scoring.probabilities import NEVER, ProbabilityMap, ScoreTraits

_OWN_SAY = 1e-6  # the weight of a learner's own confidence, which only orders rows of equal lead


class FittedModel(NamedTuple):
    """A learner with all that it has learnt from a table's columns."""

    learner: Learner
    encoding: Encoding
    estimator: Any
    settings: Fields
    probability_map: ProbabilityMap | None = None  # once a classifier has been calibrated

    def predict(self, X: Array) -> Array:
        """The prediction for each encoded row."""
        if self.probability_map and self.probability_map.moves_decisions:
            return self.answer(X).values
        return self.learner.predict(self.estimator, X)

    def answer(self, X: Array) -> Predictions:
        """The prediction for each encoded row, with its confidence."""
        own = self.learner.answer(self.estimator, X)
        if not (self.probability_map and self.probability_map.moves_decisions):
            return own
        n_classes = len(self.probability_map.offsets)
        by_run = [
            decided(own.take(span), self.class_scores(X[span], n_classes), self.probability_map)
            for span in spans(len(X), SCORES_AT_ONCE // n_classes)
        ]
        return Predictions.joined(by_run)

    def probabilities(self, X: Array) -> Array:
        """The probability of each class for each encoded row. Without a map, they are the estimator's own."""
        if self.probability_map is None:
            return self.estimator.predict_proba(X)
        return self.probability_map.probabilities(self.class_scores(X, len(self.probability_map.offsets)))

    def outcomes(self, X: Array, y: Array, decision: Decision | None) -> Outcomes:
        """What the model makes of encoded rows with these targets."""
        predictions = self.predict(X)
        if self.probability_map is None:
            return Outcomes.without_probabilities(predictions)
        return Outcomes.joined(
            Outcomes.of_classes(predictions[span], self.probabilities(X[span]), y[span], decision)
            for span in spans(len(X), SCORES_AT_ONCE // len(self.probability_map.offsets))
        )

    def squared_errors(self, X: Array, y: Array, unit: float) -> Array:
        """For each encoded row, the Brier loss of a classifier, or the square of the error in this unit."""
        if not self.learner.is_classifier:
            return Outcomes.without_probabilities(self.predict(X)).squared_errors(y, unit)
        if self.probability_map is None:  # its predictions count as certain
            return (self.predict(X) != y) * (1.0 if len(self.estimator.classes_) == 2 else 2.0)
        runs = spans(len(X), SCORES_AT_ONCE // len(self.probability_map.offsets))
        return np.concatenate([brier_losses(self.probabilities(X[span]), y[span]) for span in runs])

    def class_scores(self, X: Array, n_classes: int) -> Array:
        """A score for each encoded row and each of the table's classes, of which a fold may have lacked some."""
        known = np.clip(self.learner.class_scores(self.estimator, X), NEVER, -NEVER)
        if known.shape[1] == n_classes:
            return known
        scores = np.full((len(X), n_classes), NEVER)
        scores[:, self.estimator.classes_] = known
        return scores

    def score_traits(self, *, is_balanced: bool) -> ScoreTraits:
        """What the calibration needs to know of those scores."""
        return ScoreTraits(
            are_log_odds=self.learner.has_probabilities,
            are_balanced=is_balanced,
            may_be_shifted=self.learner.may_be_shifted(self.estimator),
        )


class FoldModel(NamedTuple):
    """A calibrated model, and the shuffled positions of some rows that it has not learnt from."""

    model: FittedModel
    held_out: Array


def decided(own: Predictions, scores: Array, probability_map: ProbabilityMap) -> Predictions:
    """A learner's own predictions, once the offsets of a map have had their say. The learner settles a tie."""
    if not probability_map.moves_decisions:
        return own
    shifted = scores + probability_map.shifts()
    second, first = np.partition(shifted, -2)[:, -2:].T
    stands = shifted[np.arange(len(shifted)), own.values] == first
    return Predictions(
        values=np.where(stands, own.values, shifted.argmax(axis=1)),
        confidence=first - second + _OWN_SAY * own.confidence,
        is_tied=first == second,
    )


def fit_model(
    learner: Learner, rows: TrainingRows, settings: Fields | None = None
) -> tuple[FittedModel, list[str]]:
    """Learn the encoding, the settings unless they are given, and the estimator, from these rows alone.

    The warnings that come back are those of the last fit, not of the trials that chose the settings.
    """
    encoding = learner.encoding(rows.tallies(), rows.kinds)
    encoded = rows.encoded(encoding)
    if settings is None:
        with dropping_warnings():
            settings = learner.choose(encoded)
    with collecting_warnings(encoding) as warnings:
        estimator = learner.fit(encoded, settings)
    return FittedModel(learner, encoding, estimator, settings), warnings if learner.reports_warnings else []


@contextmanager
def collecting_warnings(encoding: Encoding) -> Iterator[list[str]]:
    """Hold back this thread's warnings from a fit, NumPy's too, and yield their list, in the table's own names."""
    warnings: list[str] = []

    def collect(message: str, category: type[Warning]) -> None:
        if isinstance(message, alerts.ColumnsMessage):
            message = message.with_names(encoding.names())
        warnings.append(message)

    def collect_numpys(fault: str, flags: int) -> None:
        message = f"{fault} encountered in the fit"
        if message not in warnings:
            warnings.append(message)

    with alerts.sent_to(collect), np.errstate(all="call", under="ignore", call=collect_numpys):
        yield warnings


@contextmanager
def dropping_warnings() -> Iterator[None]:
    """Drop this thread's warnings, NumPy's too, from a fit that is only a trial."""
    with alerts.silenced(), np.errstate(all="ignore"):
        yield
