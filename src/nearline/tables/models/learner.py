"""A candidate fitted to the columns of a table: its encoding, its estimator, and how sure it is of a row."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from nearline.estimators.linear.access import labels_of_scores, relative_scores, uncertainty_of
from nearline.estimators.neighbors.access import vote_details
from nearline.runtime import alerts
from nearline.runtime.arrays import Array
from nearline.runtime.saved import Fields
from nearline.tables.columns.encoding import Encoding
from nearline.tables.columns.features import Column
from nearline.tables.columns.tallies import tallied
from nearline.tables.models.candidates import Candidate, Sample, row_spans

# Among equal votes, a row with nearer neighbours counts as surer, by up to this much.
_NEARNESS = 1e-4


class Answers(NamedTuple):
    predictions: Array
    confidence: Array  # only its order means anything
    tied: Array


class Learner(NamedTuple):
    encoding: Encoding
    estimator: Any
    settings: Fields

    @property
    def row_values(self) -> int:
        """How many numbers it takes to answer for one row: its encoding, its classes' scores, its neighbours."""
        classes = len(getattr(self.estimator, "classes_", ()))
        return self.encoding.width + classes + getattr(self.estimator, "n_neighbors", 0)

    def answers(self, X: Array) -> Answers:
        """Predict encoded rows, and say how sure each prediction is."""
        model, untied = self.estimator, np.zeros(len(X), bool)
        if hasattr(model, "kneighbors"):
            return self._by_votes(X)
        if not is_classifier(model):  # a fit is surest in the middle of the data
            return Answers(model.predict(X), -np.hypot.reduce(X, axis=1, initial=0), untied)
        parts = [self._by_scores(X[span]) for span in row_spans(model, len(X))]
        return Answers(*map(np.concatenate, zip(*parts, strict=True)))

    def _by_scores(self, X: Array) -> Answers:
        model = self.estimator
        scores = relative_scores(model, X)
        gaps = np.abs(scores) if scores.ndim == 1 else np.diff(np.partition(scores, -2)[:, -2:])[:, 0]
        # The perceptron's scores have no unit, and Fisher's are logarithms of odds.
        unit = 1 if hasattr(model, "predict_proba") else np.linalg.norm(model.coef_) or 1
        return Answers(labels_of_scores(model, scores), gaps / unit, gaps == 0)

    def _by_votes(self, X: Array) -> Answers:
        """Neighbours that agree give confidence, and then near ones."""
        votes = vote_details(self.estimator, X)
        nearness = _NEARNESS / (1 + votes.total_distance)
        if is_classifier(self.estimator):
            return Answers(votes.predictions, votes.agreement + nearness, votes.is_tied)
        return Answers(
            votes.predictions, np.where(votes.agreement < 0, votes.agreement, nearness), votes.is_tied
        )


def has_intervals(estimator: Any) -> bool:
    """Whether a regressor has intervals of its own."""
    uncertainty = uncertainty_of(estimator)
    return uncertainty is not None and bool(np.isfinite(uncertainty.deviations).all())


class Training(NamedTuple):
    columns: dict[str, Column]
    y: Array
    groups: Array
    scoring: str
    are_classes: bool


def fit_learner(
    candidate: Candidate, rows: Training, fixed: Fields, choose: bool = True
) -> tuple[Learner, list[Warning]]:
    """Everything is learnt from these rows alone. The warnings are the last fit's."""
    encoding = Encoding.of(tallied(rows.columns), candidate.is_linear)
    sample = Sample(encoding.matrix(rows.columns), *rows[1:], len(rows.y))
    with doubts_about(encoding):
        settings = candidate.choose(sample, fixed) if choose else fixed
    with doubts_about(encoding) as doubts:
        estimator = candidate.make(sample, settings).fit(sample.X, sample.y)
    # Mistakes are to be expected of an averaged perceptron, and its score tells how many.
    return Learner(encoding, estimator, settings), [] if getattr(estimator, "average", False) else doubts


@contextmanager
def doubts_about(encoding: Encoding) -> Iterator[list[Warning]]:
    """Hold back this thread's warnings from a fit, and yield their list, in terms of the table's columns."""
    doubts: list[Warning] = []

    def hold(message: str, category: type[Warning]) -> None:
        names = encoding.names()
        doubts.append(category(re.sub(r'(?<=[" ])x(\d+)(?=[" ^])', lambda m: names[int(m[1])], message)))

    def hold_numpys(fault: str, flags: int) -> None:
        message = f"{fault} encountered in the fit"
        if message not in map(str, doubts):
            doubts.append(RuntimeWarning(message))

    with alerts.sent_to(hold), np.errstate(all="call", under="ignore", call=hold_numpys):
        yield doubts
