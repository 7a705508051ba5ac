"""`--model additive`: a curve for each number, an effect for each category, and the pairs that matter."""

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar

import numpy as np

from nearline.estimators.linear.additive.access import (
    drafted,
    link_scores,
    parts_in_units,
    polished,
    within_memory,
)
from nearline.estimators.linear.additive.classifier import AdditiveClassifier, for_each_class
from nearline.estimators.linear.additive.effect import Effect
from nearline.estimators.linear.additive.model import term_name
from nearline.estimators.linear.additive.regressor import AdditiveRegressor
from nearline.estimators.linear.additive.survey import SAMPLE_ROWS
from nearline.linear.additive.fitting import Population
from nearline.linear.additive.summary import LossSummary, Question, Rows
from nearline.runtime import alerts
from nearline.runtime.arrays import Array
from nearline.runtime.parallel.threads import thread_count
from nearline.runtime.saved import Fields
from nearline.tables.columns.encoding import Encoding
from nearline.tables.columns.tallies import Tallies
from nearline.tables.models.fitted import collecting_warnings, dropping_warnings
from nearline.tables.models.footprints import ArrayCounts, Footprint
from nearline.tables.models.learner import Background, Learner, Predictions
from nearline.tables.models.rows import EncodedRows
from nearline.tables.models.stream_plans import FoldedRun, FoldEstimators, StreamAccess

_LEAST_TERMS = 200  # of its smallest form
_MOST_CURVATURES = 3  # a fit keeps one for each of up to three classes, or one for two
_STREAMED_MODELS = 4  # on a stream the folds' sums are held together, and take as much as so many fits


class AdditiveLearner(Learner):
    """The additive model, which chooses all that it needs within its fit. For a skewed target it tries a log link."""

    title = "the additive model"
    estimator_types: ClassVar[tuple[type, ...]] = (AdditiveRegressor, AdditiveClassifier)
    has_probabilities = True
    takes_weights = True
    most_row_classes = 3e6  # a fit then takes about half a minute
    choosing_rows = SAMPLE_ROWS
    is_straight: ClassVar[bool] = False

    def footprint(self, width: int) -> Footprint:
        """That of its smallest form. It takes more only where it is given the room."""
        return Footprint(
            _LEAST_TERMS, ArrayCounts(factors=12, planes=40), ArrayCounts(factors=75, planes=240)
        )

    def encoding(self, tallies: Tallies, kinds: dict[str, str]) -> Encoding:
        return Encoding.unscaled(tallies, kinds)

    def make(self, rows: EncodedRows, settings: Fields) -> AdditiveRegressor | AdditiveClassifier:
        categorical = rows.encoding.categorical_columns()
        if self.is_classifier:
            return AdditiveClassifier(
                categorical=categorical, straight=self.is_straight, balanced=rows.is_balanced()
            )
        return AdditiveRegressor(categorical=categorical, straight=self.is_straight, link="auto")

    def fit(self, rows: EncodedRows, settings: Fields) -> Any:
        """The model of these rows. It is fitted once for all learners that want it, and each is given its warnings."""
        key = f"additive, straight={self.is_straight}"
        if key not in rows.shared:
            warnings: list[tuple[str, type[Warning]]] = []
            with alerts.sent_to(lambda *warning: warnings.append(warning)):
                model = within_memory(self.make(rows, settings), self._room(rows))
                model.fit(rows.X, rows.y, rows.weights, groups=rows.groups)
            rows.shared[key] = (model, warnings)
        model, warnings = rows.shared[key]
        for warning in warnings:
            alerts.warn(*warning)
        return model

    def _room(self, rows: EncodedRows) -> float:
        """The bytes that a fit may take for each of its curvatures."""
        return rows.limit / (_MOST_CURVATURES if self.is_classifier and rows.y.max() > 1 else 1)

    def plan_stream(self, sample: EncodedRows, settings: Fields, stream: StreamAccess) -> FoldEstimators:
        """Each fold's terms come from its training rows in the sample. All then share the passes that tune them."""
        unfitted = within_memory(self.make(sample, settings), self._room(sample) / _STREAMED_MODELS)
        rows = _rows(sample)
        class_weights = stream.class_counts
        if self.is_classifier and sample.weights is not None:
            class_weights = class_weights * np.bincount(sample.y, sample.weights) / np.bincount(sample.y)
        target = stream.target
        drafts = []
        for fold in range(stream.n_folds + 1):
            stream.progress(f"{self.name}, choosing terms {fold + 1} of {stream.n_folds + 1}")
            kept = np.flatnonzero(stream.sample_folds.is_training(fold))
            share = len(kept) / len(sample.y)
            population = Population(share * sample.n_rows, share * class_weights, target.least, target.most)
            with dropping_warnings():
                drafts.append(
                    drafted(
                        unfitted,
                        rows.take(kept),
                        sample.groups[kept],
                        population,
                        _known_values(sample.encoding),
                    )
                )
        passes = 0

        def ask(questions: dict[int, Question]) -> dict[int, LossSummary]:
            nonlocal passes
            passes += 1
            stream.progress(f"{self.name}, pass {passes}")
            return stream.passes.map_reduce(partial(_answers, questions), _merged)

        with dropping_warnings():
            *of_folds, final = zip(drafts, polished(drafts, ask), strict=True)
            estimators = [draft.finished(tuned) for draft, tuned in of_folds]
        with collecting_warnings(sample.encoding) as warnings:
            estimators.append(final[0].finished(final[1]))
        return FoldEstimators(estimators, settings, warnings)

    def recognises(self, estimator: Any) -> bool:
        return super().recognises(estimator) and estimator.straight is self.is_straight

    def answer(self, estimator: Any, X: Array) -> Predictions:
        """A classifier is as sure as its winner's lead. A regression is surest where its terms add least."""
        if not self.is_classifier:
            sizes = np.abs(estimator.contributions(X)).sum(axis=1)
            return Predictions(estimator.predict(X), -sizes, np.zeros(len(X), bool))
        scores = self.class_scores(estimator, X)
        runner_up, winner = np.partition(scores, -2)[:, -2:].T
        return Predictions(estimator.classes_[scores.argmax(axis=1)], winner - runner_up, winner == runner_up)

    def class_scores(self, estimator: Any, X: Array) -> Array:
        return for_each_class(link_scores(estimator, X))

    def may_be_shifted(self, estimator: Any) -> bool:
        return True

    def working_values(self, estimator: Any) -> int:
        return (len(estimator.terms_) + 1) * max(1, super().working_values(estimator))

    def explain(self, estimator: Any, X: Array, background: Background) -> dict[str, Array]:
        """Each column's contribution to the prediction, or to the winning class's lead over the `runner_up`."""
        if not self.is_classifier:
            base, parts = parts_in_units(estimator, X)
            return by_column(estimator, np.full(len(X), base), parts, background.encoding)
        shifts, scale = background.shifts_and_scale()
        first, second = np.argsort(-(self.class_scores(estimator, X) + shifts), kind="stable")[:, :2].T.copy()
        bases, parts = parts_of_lead(estimator, X, first, second, shifts)
        columns = by_column(estimator, scale * bases, scale * parts, background.encoding)
        return columns if len(estimator.classes_) == 2 else {"runner_up": second} | columns

    def effects(self, estimator: Any, encoding: Encoding, level: float) -> list[Effect]:
        return list(effects_in_words(estimator, encoding, level))


def parts_of_lead(
    classifier: Any, X: Array, first: Array, second: Array, shifts: Array | float
) -> tuple[Array, Array]:
    """The intercept's part, with `shifts`, and each term's, in the lead of each row's first class over its second."""
    outputs = np.size(classifier.intercept_)
    contributions = for_each_class(
        classifier.contributions(X).reshape(len(X), len(classifier.terms_), outputs)
    )
    intercepts = for_each_class(np.atleast_1d(classifier.intercept_)) + shifts
    each = np.arange(len(X))
    return intercepts[first] - intercepts[second], contributions[each, :, first] - contributions[
        each, :, second
    ]


def by_column(estimator: Any, base: Array, parts: Array, encoding: Encoding) -> dict[str, Array]:
    """The output columns for the terms' parts. A pair's is shared equally, which gives the columns' Shapley values."""
    of_matrix = np.zeros((encoding.width, len(base)))
    for term, part in zip(estimator.terms_, parts.T, strict=True):
        for column in term:
            of_matrix[column] += part / len(term)
    spans = encoding.spans()
    return {"base": base} | {
        f"contribution_{name}": of_matrix[span].sum(axis=0) for name, span in spans.items()
    }


def effects_in_words(estimator: Any, encoding: Encoding, level: float) -> Iterator[Effect]:
    """The effects of an additive estimator, the most important first, with the table's names, categories and dates."""
    names = encoding.names()
    for term in np.argsort(-estimator.importances_, kind="stable"):
        effect = estimator.effect(term, level)
        columns = estimator.terms_[term]
        own_names = tuple(names[column] for column in columns)
        grid = tuple(
            encoding.decoded(column, points) for column, points in zip(columns, effect.grid, strict=True)
        )
        yield effect._replace(name=term_name(own_names), columns=own_names, grid=grid)


def _known_values(encoding: Encoding) -> dict[int, Array]:
    """For columns of the matrix, the categories and the NaN that the census has shown, though a sample may not."""
    known = {column: np.arange(len(labels), dtype=np.float64) for column, labels in encoding.labels().items()}
    for name, span in encoding.spans().items():
        if getattr(encoding.features[name], "has_missing", False):
            known[span.start] = np.array([np.nan])
    return known


def _rows(given: EncodedRows | FoldedRun) -> Rows:
    return Rows(given.X, given.y, np.ones(len(given.y)) if given.weights is None else given.weights)


def _answers(questions: dict[int, Question], run: FoldedRun) -> dict[int, LossSummary]:
    """The answer to each fold's question, from the rows of a run that its model learns from."""
    answers = {}
    for fold, question in questions.items():
        kept = np.flatnonzero(run.folds.is_training(fold))
        if len(kept):
            answers[fold] = question.of_rows(_rows(run).take(kept), thread_count(None))
    return answers


def _merged(one: dict[int, LossSummary], other: dict[int, LossSummary]) -> dict[int, LossSummary]:
    return one | other | {fold: one[fold].merge(other[fold]) for fold in one.keys() & other.keys()}
