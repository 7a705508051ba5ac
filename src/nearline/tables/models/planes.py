"""What the learners of linear models share. Each has a plane for each output, in the columns or on a basis."""

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar

import numpy as np

from nearline.estimators.linear.access import (
    basis_of,
    fitted_to_summary,
    labels_of_scores,
    relative_scores,
    summarise_rows,
    uncertainty_of,
)
from nearline.linear.design.powers import MOST_TERMS
from nearline.runtime.arrays import Array
from nearline.runtime.parallel.threads import spans
from nearline.runtime.saved import Fields
from nearline.tables.columns.encoding import Encoding
from nearline.tables.columns.tallies import Tallies
from nearline.tables.models.bases import BUMPS, BasisKind, basis_kind
from nearline.tables.models.contributions import contributions_by_slopes, contributions_by_steps, mean_steps
from nearline.tables.models.equations import LeastSquares, polynomial_least_squares
from nearline.tables.models.fitted import decided, dropping_warnings
from nearline.tables.models.footprints import ArrayCounts, Footprint
from nearline.tables.models.learner import SCORES_AT_ONCE, Background, Learner, Predictions, ReportPicture
from nearline.tables.models.rows import EncodedRows
from nearline.tables.models.stream_plans import FromSummaries, Mergeable, StreamAccess, StreamPlan

# What a comparison can afford of a direct solver: terms, and rows × terms².
_MOST_SOLVED_TERMS = 4000
_MOST_PRODUCTS = 5e11


class PlaneLearner(Learner):
    """A learner of a linear model. By default it has the costs of a direct solver, and streams by summaries."""

    takes_weights = True
    arrays_in_memory: ClassVar[ArrayCounts] = ArrayCounts(factors=10, planes=20, expansions=4)
    arrays_streamed: ClassVar[ArrayCounts] = ArrayCounts(factors=32, planes=70)

    @property
    def basis(self) -> BasisKind:
        """The kind of its terms."""
        return basis_kind(self.fixed)

    def terms(self, width: int) -> int:
        """How many terms its cost is judged by."""
        return self.basis.terms(self.fixed, width)

    def most_terms(self) -> int:
        """The most terms that it will ever expand. Past that, a basis has an error of its own."""
        return MOST_TERMS

    def objection_to_time(self, rows: int, width: int) -> str | None:
        terms = self.terms(width)
        if terms > _MOST_SOLVED_TERMS or rows * terms**2 > _MOST_PRODUCTS:
            return f"{rows:,} rows of {terms:,} terms would take too long to solve"
        return None

    def footprint(self, width: int) -> Footprint:
        terms = min(self.terms(width), max(width, self.most_terms()))
        return Footprint(terms, self.arrays_in_memory, self.arrays_streamed)

    def encoding(self, tallies: Tallies, kinds: dict[str, str]) -> Encoding:
        return Encoding.of(tallies, with_references=self.basis.with_references)

    def plan_stream(self, sample: EncodedRows, settings: Fields, stream: StreamAccess) -> StreamPlan:
        return self.summary_plan(sample, settings)

    def summary_plan(self, sample: EncodedRows, settings: Fields) -> FromSummaries:
        with dropping_warnings():
            template = self.template(sample, settings)
        return FromSummaries(partial(self._summarise, template), partial(fitted_to_summary, template))

    def template(self, sample: EncodedRows, settings: Fields) -> Any:
        """An estimator that knows the columns, classes and basis from the sample, to be solved again from summaries."""
        return self.fit(sample, settings)

    def _summarise(self, template: Any, X: Array, y: Array, weights: Array | None = None) -> Mergeable:
        return summarise_rows(template, X, y if self.is_classifier else y[:, None], weights)

    def recognises(self, estimator: Any) -> bool:
        return super().recognises(estimator) and isinstance(basis_of(estimator), self.basis.basis_type)

    def equations(self, estimator: Any, encoding: Encoding, outputs: list[Any]) -> list[Fields]:
        return self.basis.equations(estimator, encoding, outputs)

    def needs_centres(self) -> bool:
        return not self.basis.is_straight

    def centres(self, estimator: Any, X: Array, background: Background) -> Array:
        if self.is_classifier:
            return mean_steps(X, background, partial(self.class_scores, estimator))
        return mean_steps(X, background, lambda rows: estimator.predict(rows)[:, None])


class PlaneRegressionLearner(PlaneLearner):
    """A learner of a linear regression. It is surest in the middle of the data."""

    def scale_settings(self, settings: Fields) -> Fields:
        """There are none: its confidence depends on the row alone."""
        return {}

    def answer(self, estimator: Any, X: Array) -> Predictions:
        predictions = estimator.predict(X)
        with np.errstate(over="ignore"):
            distances_from_mean = np.sqrt(np.einsum("ij,ij->i", X, X))
        is_huge = np.isinf(distances_from_mean)
        distances_from_mean[is_huge] = np.hypot.reduce(X[is_huge], axis=1, initial=0)
        return Predictions(predictions, -distances_from_mean, np.zeros(len(X), bool))

    def interval(self, estimator: Any, X: Array, level: float) -> Array | None:
        uncertainty = uncertainty_of(estimator)
        if uncertainty is None or not np.isfinite(uncertainty.deviations).all():
            return None
        return estimator.predict_interval(X, level, sample_weight=uncertainty.mean_weight)

    def least_squares(self, estimator: Any, encoding: Encoding, written: Encoding) -> LeastSquares | None:
        uncertainty = uncertainty_of(estimator)
        if uncertainty is None or uncertainty.is_penalised or self.basis is BUMPS:
            return None
        return polynomial_least_squares(estimator, written)

    def explain(self, estimator: Any, X: Array, background: Background) -> dict[str, Array]:
        if self.basis.is_straight:
            return contributions_by_slopes(
                X, background, estimator.predict, lambda span: estimator.coef_[span]
            )
        return contributions_by_steps(X, background, estimator.predict, _centres(background, 1))


class PlaneClassificationLearner(PlaneLearner):
    """A learner of a linear classifier. Its confidence is the lead of the best score over the next."""

    takes_basis = True

    def score_unit(self, estimator: Any) -> float:
        """What a lead is divided by, so that those of estimators from different folds can be compared."""
        return 1

    def class_scores(self, estimator: Any, X: Array) -> Array:
        return _for_each_class(relative_scores(estimator, X))

    def may_be_shifted(self, estimator: Any) -> bool:
        return True

    def predict(self, estimator: Any, X: Array) -> Array:
        return np.concatenate([estimator.predict(rows) for rows in _in_runs(estimator, X)])

    def answer(self, estimator: Any, X: Array) -> Predictions:
        labels = []
        leads = []
        for rows in _in_runs(estimator, X):
            scores = relative_scores(estimator, rows)
            labels.append(labels_of_scores(estimator, scores))
            leads.append(_leads(scores))
        lead = np.concatenate(leads)
        return Predictions(np.concatenate(labels), lead / self.score_unit(estimator), lead == 0)

    def explain(self, estimator: Any, X: Array, background: Background) -> dict[str, Array]:
        """The contributions to the winning class's lead, and with over two classes the `runner_up`."""
        probability_map = background.probability_map
        shifts, scale = background.shifts_and_scale()

        scores = self.class_scores(estimator, X)
        each = np.arange(len(X))
        own = Predictions(self.predict(estimator, X), np.zeros(len(X)), np.zeros(len(X), bool))
        first = (own if probability_map is None else decided(own, scores, probability_map)).values
        scores += shifts
        scores[each, first] = -np.inf
        second = scores.argmax(axis=1)

        def lead(rows: Array) -> Array:
            shifted = self.class_scores(estimator, rows) + shifts
            return scale * (shifted[each, first] - shifted[each, second])

        def slopes(span: slice) -> Array:
            weights = estimator.coef_[:, span]
            if len(weights) == 1:  # the plane of the second of two classes
                return scale * (first - second)[:, None] * weights
            return scale * (weights[first] - weights[second])

        if self.basis.is_straight:
            contributions = contributions_by_slopes(X, background, lead, slopes)
        else:
            centres = scale * _centres(background, scores.shape[1])
            contributions = contributions_by_steps(
                X, background, lead, centres[:, first] - centres[:, second]
            )
        return contributions if scores.shape[1] == 2 else {"runner_up": second} | contributions


def _centres(background: Background, outputs: int) -> Array:
    """The background's centres. A file that is older than they are has none, and measures from the average row."""
    if background.centres is None:
        return np.zeros((len(background.encoding.features), outputs))
    return background.centres


def loss_picture(estimator: Any) -> ReportPicture:
    """The picture of an estimator that is trained in epochs."""
    return ReportPicture("The loss in each epoch of training.", "loss_curve", (estimator,))


def _in_runs(classifier: Any, X: Array) -> Iterator[Array]:
    """Runs of rows whose scores, one for each row and class, take little memory."""
    for span in spans(len(X), SCORES_AT_ONCE // len(classifier.classes_)):
        yield X[span]


def _for_each_class(scores: Array) -> Array:
    """Scores with a column for each class. The first of two classes scores 0."""
    return np.column_stack([np.zeros(len(scores)), scores]) if scores.ndim == 1 else scores


def _leads(scores: Array) -> Array:
    """How far each row's best score is ahead of the next. With two classes, a row has only that difference."""
    if scores.ndim == 1:
        return np.abs(scores)
    best_two = np.partition(scores, -2)[:, -2:]
    return best_two[:, 1] - best_two[:, 0]
