"""`AdditiveClassifier`."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from nearline.estimators.base import by_partition
from nearline.estimators.linear.additive.entries import ADDITIVE_ENTRIES
from nearline.estimators.linear.additive.model import AdditiveModel, ColumnList, Pairs, squeezed
from nearline.estimators.rows import TargetReader
from nearline.estimators.scores import Classifier
from nearline.estimators.targets import class_targets
from nearline.linear.additive.effects import Effects
from nearline.linear.additive.fitting import Population
from nearline.linear.additive.summary import Rows, rows_at_once
from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.docstrings import documented
from nearline.runtime.errors import DataError, ModelFileError
from nearline.runtime.hints import Floats, Labels
from nearline.runtime.parallel.threads import spans, thread_count
from nearline.runtime.saved import Fields, saved_labels


@documented(ADDITIVE_ENTRIES)
class AdditiveClassifier(Classifier, AdditiveModel):
    """Predict the odds of each class from a sum of curves, effects of categories, and effects of pairs.

    With two classes the terms add up to the log-odds of `classes_[1]`. With more, each class has a score, and the
    probabilities are their softmax. `AdditiveRegressor` says how smoothness, gaps and new values are treated. With
    `straight=True` this is logistic regression, whose penalty the data choose.

    Parameters
    ----------
    $additive_parameters
    balanced : bool, default False
        Move the intercept to where it would be if all classes were equally common.
    $n_jobs

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    intercept_ : float, or array of shape (n_classes,) for over two classes
        The mean score of the training rows.
    $additive_attributes
    $columns_seen

    Examples
    --------
    >>> import numpy as np
    >>> from nearline import AdditiveClassifier
    >>> X = np.random.default_rng(0).uniform(-1, 1, (1000, 3))
    >>> model = AdditiveClassifier().fit(X, np.where(X[:, 0] * X[:, 2] > 0, "same", "other"))
    >>> model.effects()[0].name
    'x0 × x2'
    >>> model.predict_proba([[0.5, 0, 0.5]]).round(2)
    array([[0., 1.]])
    """

    balanced: bool

    def __init__(
        self,
        *,
        categorical: ColumnList = None,
        pairs: Pairs = "auto",
        straight: bool = False,
        balanced: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_arguments(locals())

    def _target_reader(self) -> TargetReader:
        return class_targets

    def _learn_targets(self, population: Population, classes: Array | None) -> None:
        arguments.boolean("balanced", self.balanced)
        if np.count_nonzero(population.class_weights) < 2:
            raise DataError("only one class has any weight, and a classifier needs at least two")
        assert classes is not None
        self.classes_: Array = classes

    def _keep_fit(self, effects: Effects, sample: Rows, population: Population) -> None:
        if self.balanced:
            effects = effects._replace(intercept=effects.intercept - self._estimate.family.start)
        self._keep(effects)

    def _means(self, scores: Array) -> Array:
        """The probabilities for these scores, of shape (rows, outputs)."""
        return special.softmax(for_each_class(scores), axis=1)

    @by_partition
    def decision_function(self, X: ArrayLike) -> Floats:
        """Give the score of each row.

        Parameters
        ----------
        $X_query

        Returns
        -------
        array of shape (n_queries,) or (n_queries, n_classes)
            With two classes, the log-odds of `classes_[1]`. With more, a score for each, whose softmax is its
            probability.
        """
        return squeezed(self._scores(X))

    @by_partition
    def predict_proba(self, X: ArrayLike) -> Floats:
        """Give the probability of each class.

        Parameters
        ----------
        $X_query

        Returns
        -------
        array of shape (n_queries, n_classes)
            The probabilities, in the order of `classes_`.
        """
        return self._means(self._scores(X))

    @by_partition
    def predict(self, X: ArrayLike) -> Labels:
        """Predict each row's class.

        Parameters
        ----------
        $X_query

        Returns
        -------
        array of shape (n_queries,)
            The likeliest class, or the first of those that tie.
        """
        rows = self._coded(X)
        threads = thread_count(self.n_jobs)
        runs = spans(len(rows), rows_at_once(0, len(self.classes_)))
        winners = [for_each_class(self._effects.scores(rows[run], threads)).argmax(axis=1) for run in runs]
        return self.classes_[np.concatenate(winners)]

    def _unit(self) -> str:
        return f"log-odds of {self.classes_[1]}" if len(self.classes_) == 2 else "log-odds"

    def _state(self) -> Fields:
        return super()._state() | {"classes": self.classes_}

    def _restore(self, state: Fields) -> None:
        self.classes_ = saved_labels(state["classes"])
        if len(self.classes_) < 2:
            raise ModelFileError("a classifier has under two classes")
        self._restore_effects(state, outputs=1 if len(self.classes_) == 2 else len(self.classes_))


def for_each_class(scores: Array) -> Array:
    """Scores with the classes along the last axis. The first of two classes scores 0."""
    return np.concatenate([np.zeros_like(scores), scores], axis=-1) if scores.shape[-1] == 1 else scores
