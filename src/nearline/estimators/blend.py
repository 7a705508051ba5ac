"""The estimators of a table's blend: an additive model, and a correction from the nearest training rows.

They are not public. They take what a table's learner gives them, a matrix of floats and numbered classes, and they
check only what comes from a model file.
"""

from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from nearline.estimators.base import Estimator
from nearline.estimators.linear.additive.access import link_scores, means_of, refitted
from nearline.estimators.linear.additive.classifier import AdditiveClassifier, for_each_class
from nearline.estimators.linear.additive.regressor import AdditiveRegressor
from nearline.runtime.arrays import Array
from nearline.runtime.errors import ModelFileError
from nearline.runtime.parallel.threads import thread_count
from nearline.runtime.saved import Fields
from nearline.smoothing.column_weights import Standardisation
from nearline.smoothing.correction import Corrected, Correction
from nearline.smoothing.correction_fitting import ColumnGuide, fit_correction
from nearline.smoothing.responses import ClassResponse, IdentityResponse, LogResponse, Response

# The neighbours are among the first so many rows, or as many as have the second number of scores. That bounds the time
# of a search and the size of a file.
_MOST_KEPT_ROWS = 50_000
_MOST_KEPT_SCORES = 2_000_000


class BlendScores(NamedTuple):
    """The two parts of the scores of some rows."""

    additive: Array  # (rows, outputs)
    corrected: Corrected

    def total(self) -> Array:
        """The blend's scores."""
        return self.additive + self.corrected.changes


class Blend(Estimator):
    """An additive model whose scores are corrected by the neighbours, if that helps rows that are held out.

    Attributes
    ----------
    additive_ : AdditiveRegressor or AdditiveClassifier
    correction_ : Correction or None
    """

    _fitted_when = "correction_"
    _additive_type: type[AdditiveRegressor | AdditiveClassifier]

    def fit(self, X: Array, y: Array, groups: Array, additive: Any) -> Self:
        """Learn the correction of an additive model that has just been fitted to these rows, whose order is random."""
        self._keep_additive(additive)
        kept = slice(min(_MOST_KEPT_ROWS, _MOST_KEPT_SCORES // np.size(additive.intercept_)))
        targets = self._targets(y)
        rows = X[kept]
        scores = link_scores(additive, rows)

        def scores_without(others: Array) -> Array:
            if len(rows) < len(X):  # a few rows among so many hardly move the additive model
                return scores
            return link_scores(refitted(additive, X[others], targets[others]), X)

        self.correction_ = fit_correction(
            rows,
            targets[kept],
            groups[kept],
            scores=scores,
            scores_without=scores_without,
            guides=column_guides(additive),
            response=self._response(targets),
            threads=thread_count(None),
        )
        return self

    def _keep_additive(self, additive: Any) -> None:
        self.additive_ = additive
        self.n_features_in_ = additive.n_features_in_

    def _targets(self, y: Array) -> Array:
        """The targets as a response takes them."""
        return y

    def _response(self, targets: Array) -> Response:
        raise NotImplementedError

    def scores(self, X: Array) -> BlendScores:
        """The additive model's scores of some rows, and their correction."""
        scores = link_scores(self.additive_, X)
        if self.correction_ is None:
            return BlendScores(scores, Corrected.of_nothing(scores))
        return BlendScores(scores, self.correction_.of_rows(X, scores, thread_count(None)))

    def _prepare_queries(self) -> None:
        self.additive_.__nearline_warm_up__()
        if self.correction_ is not None:
            self.correction_.prepare(thread_count(None))

    def _state(self) -> Fields:
        correction = None if self.correction_ is None else self.correction_.saved()
        return {"additive": self.additive_, "correction": correction}

    def _restore(self, state: Fields) -> None:
        additive: Any = state["additive"]
        if type(additive) is not self._additive_type or additive.n_features_in_ != self.n_features_in_:
            raise ModelFileError("the blend's additive model does not fit it")
        self._keep_additive(additive)
        fields = state["correction"]
        outputs = np.size(additive.intercept_)
        self.correction_ = (
            None if fields is None else Correction.restored(fields, self.n_features_in_, outputs)
        )


class BlendRegressor(RegressorMixin, Blend):
    """The blend for numbers. It corrects them on the scale of the additive model's link."""

    _additive_type = AdditiveRegressor

    def _response(self, targets: Array) -> Response:
        (mean,), (deviation,) = Standardisation.of(targets[:, None])
        return LogResponse(mean) if self.additive_.link_ == "log" else IdentityResponse(deviation or 1.0)

    def predict(self, X: Array) -> Array:
        """The prediction for each row."""
        return means_of(self.additive_, self.scores(X).total())


class BlendClassifier(ClassifierMixin, Blend):
    """The blend for classes. It corrects their log-odds."""

    _additive_type = AdditiveClassifier

    def _keep_additive(self, additive: Any) -> None:
        super()._keep_additive(additive)
        self.classes_ = additive.classes_

    def _targets(self, y: Array) -> Array:
        return np.searchsorted(self.classes_, y)

    def _response(self, targets: Array) -> Response:
        if not self.additive_.balanced:
            return ClassResponse()
        log_counts = np.log(np.bincount(targets))
        return ClassResponse(np.diff(log_counts) if len(log_counts) == 2 else log_counts)

    def predict_proba(self, X: Array) -> Array:
        """The probability of each class for each row."""
        return means_of(self.additive_, self.scores(X).total())

    def predict(self, X: Array) -> Array:
        """The likeliest class of each row."""
        return self.classes_[for_each_class(self.scores(X).total()).argmax(axis=1)]


def column_guides(additive: Any) -> list[ColumnGuide]:
    """What an additive model has found of each column. A pair's variance is shared between its columns."""
    importances = additive.importances_ / (additive.importances_.max(initial=0) or 1)
    variances = np.zeros(additive.n_features_in_)
    for term, importance in zip(additive.terms_, importances, strict=True):
        variances[list(term)] += importance**2 / len(term)
    categorical = set(additive.categorical or ())
    return [
        ColumnGuide(column in categorical, np.sqrt(variance), partial(_own_effect, additive, column))
        for column, variance in enumerate(variances)
    ]


def _own_effect(additive: Any, column: int) -> tuple[Array, Array] | None:
    """A column's knots or categories, and its effects at those and last at a missing value; or None if it has none."""
    if (column,) not in additive.terms_:
        return None
    effect = additive.effect(additive.terms_.index((column,)))
    (grid,) = effect.grid
    keys = grid[~np.isnan(grid)]
    effects = np.zeros((len(keys) + 1, np.size(additive.intercept_)))
    effects[: len(grid)] = effect.values.reshape(len(grid), effects.shape[1])
    return keys, effects
