"""`--model blend`: the additive model, with a correction from the nearest training rows under a learned metric."""

from typing import Any

import numpy as np

from nearline.estimators.blend import BlendClassifier, BlendRegressor, BlendScores
from nearline.estimators.linear.additive.access import means_of
from nearline.estimators.linear.additive.classifier import for_each_class
from nearline.estimators.linear.additive.effect import Effect
from nearline.runtime.arrays import Array
from nearline.runtime.saved import Fields
from nearline.smoothing.correction import NEIGHBORS
from nearline.tables.columns.encoding import Encoding
from nearline.tables.columns.tallies import Tallies
from nearline.tables.models.footprints import Footprint
from nearline.tables.models.learner import Background, Learner, Predictions
from nearline.tables.models.learners.additive import AdditiveLearner, by_column, parts_of_lead
from nearline.tables.models.rows import EncodedRows

# What a comparison can afford. Each held-out row takes a search of some 30 µs, so these take some 15 s of one core.
_MOST_COMPARED_ROWS = 500_000


class BlendLearner(Learner):
    """The blend. Its additive part is the very model that `AdditiveLearner` fits to the same rows."""

    title = "the additive model with a correction from neighbours"
    estimator_types = (BlendRegressor, BlendClassifier)
    has_probabilities = True
    needs_all_rows = True
    most_row_classes = AdditiveLearner.most_row_classes

    def __init__(self, name: str, task: str, fixed: Fields) -> None:
        super().__init__(name, task, fixed)
        self._additive = AdditiveLearner(name, task, {})

    def objection_to_time(self, rows: int, width: int) -> str | None:
        if rows > _MOST_COMPARED_ROWS:
            return f"finding the neighbours of {rows:,} rows would take too long"
        return self._additive.objection_to_time(rows, width)

    def footprint(self, width: int) -> Footprint:
        """That of the additive model. The correction keeps a bounded number of rows and coordinates."""
        return self._additive.footprint(width)

    def encoding(self, tallies: Tallies, kinds: dict[str, str]) -> Encoding:
        return self._additive.encoding(tallies, kinds)

    def make(self, rows: EncodedRows, settings: Fields) -> BlendRegressor | BlendClassifier:
        return BlendClassifier() if self.is_classifier else BlendRegressor()

    def fit(self, rows: EncodedRows, settings: Fields) -> Any:
        return self.make(rows, settings).fit(rows.X, rows.y, rows.groups, self._additive.fit(rows, {}))

    def answer(self, estimator: Any, X: Array) -> Predictions:
        """A classifier is as sure as its winner's lead. A regression is as sure as its additive part."""
        if not self.is_classifier:
            return self._additive.answer(estimator.additive_, X)._replace(values=estimator.predict(X))
        scores = self.class_scores(estimator, X)
        runner_up, winner = np.partition(scores, -2)[:, -2:].T
        return Predictions(estimator.classes_[scores.argmax(axis=1)], winner - runner_up, winner == runner_up)

    def class_scores(self, estimator: Any, X: Array) -> Array:
        return for_each_class(estimator.scores(X).total())

    def may_be_shifted(self, estimator: Any) -> bool:
        return True

    def working_values(self, estimator: Any) -> int:
        return self._additive.working_values(estimator.additive_) + 2 * NEIGHBORS

    def explain(self, estimator: Any, X: Array, background: Background) -> dict[str, Array]:
        """The additive model's explanation, the `correction` that completes its sum, and the rows behind that.

        Those are given by their numbers in the training file, nearest first, with their weights.
        """
        scores = estimator.scores(X)
        additive = estimator.additive_
        if self.is_classifier:
            columns = _explained_lead(additive, X, scores, background)
        else:
            correction = means_of(additive, scores.total()) - means_of(additive, scores.additive)
            columns = self._additive.explain(additive, X, background) | {"correction": correction}
        return columns | {
            "neighbors": _in_words(background.row_numbers[scores.corrected.neighbors], "d"),
            "neighbor_weights": _in_words(scores.corrected.weights, ".3g"),
        }

    def explanation_values(self, estimator: Any, encoding: Encoding) -> int:
        return self._additive.explanation_values(estimator.additive_, encoding) + 2 * NEIGHBORS

    def kept_rows(self, estimator: Any) -> int:
        return 0 if estimator.correction_ is None else estimator.correction_.n_rows

    def effects(self, estimator: Any, encoding: Encoding, level: float) -> list[Effect]:
        return self._additive.effects(estimator.additive_, encoding, level)


def _explained_lead(additive: Any, X: Array, scores: BlendScores, background: Background) -> dict[str, Array]:
    """The parts of the lead of the blend's winning class over its `runner_up`."""
    shifts, scale = background.shifts_and_scale()
    first, second = np.argsort(-(for_each_class(scores.total()) + shifts), kind="stable")[:, :2].T.copy()
    bases, parts = parts_of_lead(additive, X, first, second, shifts)
    changes = for_each_class(scores.corrected.changes)
    each = np.arange(len(X))
    columns = by_column(additive, scale * bases, scale * parts, background.encoding)
    columns["correction"] = scale * (changes[each, first] - changes[each, second])
    return columns if len(additive.classes_) == 2 else {"runner_up": second} | columns


def _in_words(table: Array, form: str) -> Array:
    """Each row's numbers as one text, with spaces between them."""
    return np.array([" ".join(format(number, form) for number in row) for row in table.tolist()], object)
