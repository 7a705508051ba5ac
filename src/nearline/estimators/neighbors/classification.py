"""Classification by a vote of the neighbours, whichever those are."""

from __future__ import annotations

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch, Tags

from nearline.estimators.base import by_partition
from nearline.estimators.neighbors.base import NeighborsBase
from nearline.estimators.neighbors.entries import ENTRIES
from nearline.estimators.neighbors.voting.classes import ClassTargets
from nearline.estimators.neighbors.voting.rules import Plurality, TieBreak
from nearline.estimators.scores import Classifier
from nearline.estimators.targets import class_targets, row_weights
from nearline.runtime import arguments
from nearline.runtime.docstrings import documented
from nearline.runtime.hints import Floats, Labels, Matrix
from nearline.runtime.parallel.parts import is_dask
from nearline.runtime.parallel.sharing import query, refit
from nearline.runtime.saved import Fields

_read_labels = partial(class_targets, several=True)


@documented(ENTRIES)
class NeighborsClassifier(Classifier, NeighborsBase):
    """The methods of a classifier. A subclass also inherits from a class in `queries.py`, which says who votes."""

    tie_break: TieBreak
    _targets: ClassTargets

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @refit
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Remember the rows and their labels.

        Parameters
        ----------
        $X_to_index
        $y_of_outputs
        $sample_weight_of_votes

        $returns_self
        """
        self._forget()
        if is_dask(X):
            make_targets = partial(ClassTargets.of, class_weight=self._setting("class_weight"))
            fitted = self._sharded_fit(X, y, sample_weight, _read_labels, make_targets)
            fitted.targets.check_named_classes()
            self._keep_targets(fitted.targets)
            self._keep_source(fitted.source, fitted.metric)
        else:
            X = self._input(X, reset=True)
            self._fit_targets(y, sample_weight, X.shape[0])
            self._fit_source(X)
        return self

    @by_partition
    def predict(self, X: Matrix | None) -> Labels:
        """Predict the class with the largest share of the vote.

        Parameters
        ----------
        $X_to_predict

        Returns
        -------
        array of shape (n_queries,) or (n_queries, n_outputs)
            The winning labels.
        """
        queries = self._queries(X)
        rule = self._rule()
        return self._vote(queries, rule.decide, rule.predictions)

    @by_partition
    def predict_proba(self, X: Matrix | None) -> Floats | list[Floats]:
        """Give each class's share of the vote.

        Parameters
        ----------
        $X_to_predict

        Returns
        -------
        float64 array of shape (n_queries, n_classes), or a list of them
            The shares, in the order of `classes_`. With several outputs, the list has an array for each.
        """
        queries = self._queries(X)
        rule = self._rule()
        return self._vote(queries, rule.shares, rule.probabilities)

    @by_partition
    def predict_or_reject(self, X: Matrix | None, threshold: float) -> np.ma.MaskedArray:
        """Predict the class only where the vote is clear.

        Parameters
        ----------
        $X_to_predict
        threshold : float
            The least share of the vote, from 0 to 1, that the winner must have.

        Returns
        -------
        masked array of shape (n_queries,) or (n_queries, n_outputs)
            The winning labels, masked where the winner's share is below `threshold`, or nobody votes.
        """
        threshold = arguments.number("threshold", threshold, 0, 1, "[]")
        queries = self._queries(X)
        rule = self._rule()
        return self._vote(queries, rule.decide, partial(rule.confident_winners, threshold))

    @query
    def explain(self, X: Matrix | None) -> list[Bunch]:
        """Give each prediction with the neighbours behind it.

        $explain_sections
        """
        return self._explain(X, self._rule)

    def _rule(self) -> Plurality:
        return Plurality(self._targets, self.tie_break)

    def _fit_targets(self, y: Any, sample_weight: Any, rows: int) -> None:
        labels = _read_labels(self, y, rows)
        targets = ClassTargets.of(labels, row_weights(sample_weight, rows), self._setting("class_weight"))
        targets.check_named_classes()
        self._keep_targets(targets)

    def _keep_targets(self, targets: ClassTargets) -> None:
        """Hold the targets, and refuse now the arguments that a vote on them would refuse."""
        self._targets = targets
        self.outputs_2d_ = len(targets.classes) > 1
        self.classes_: Any = targets.classes if self.outputs_2d_ else targets.classes[0]
        self._distance_weighting()
        self._rule().check()

    def _add_rows(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> None:
        """The work of `partial_fit`. A class that `class_weight` names may be yet to come."""
        class_weight = self._setting("class_weight")
        if not self.__sklearn_is_fitted__():
            self._forget()
            X = self._input(X, reset=True)
            labels = _read_labels(self, y, X.shape[0])
            self._keep_targets(
                ClassTargets.of(labels, row_weights(sample_weight, X.shape[0]), class_weight, classes)
            )
            self._fit_source(X)
            return
        X = self._fitted_input(X)
        labels = _read_labels(self, y, X.shape[0])
        weights = row_weights(sample_weight, X.shape[0], may_all_be_zero=True)
        self._extend_source(X)
        self._targets = self._targets.extended(labels, weights, class_weight, classes)
        self.classes_ = self._targets.classes if self.outputs_2d_ else self._targets.classes[0]

    def _state(self) -> Fields:
        return super()._state() | self._targets.state()

    def _restore(self, state: Fields) -> None:
        super()._restore(state)
        self._keep_targets(ClassTargets.restored(state, self.n_samples_fit_, self._setting("class_weight")))
