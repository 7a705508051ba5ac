"""The k-NN estimators that choose k, the weights and p by cross-validation. `validation` does the scoring."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring

from nearline.estimators.neighbors.classification import NeighborsClassifier
from nearline.estimators.neighbors.entries import ENTRIES
from nearline.estimators.neighbors.queries import NearestQueries
from nearline.estimators.neighbors.regression import NeighborsRegressor
from nearline.estimators.neighbors.sources.local import AlgorithmName
from nearline.estimators.neighbors.sources.metrics import MetricLike
from nearline.estimators.neighbors.validation.folds import HeldOutSearch, plan_folds
from nearline.estimators.neighbors.validation.grid import CandidateGrid, cv_results, score_grid
from nearline.estimators.neighbors.validation.scoring import ScoringContext
from nearline.estimators.neighbors.voting.classes import ClassWeight
from nearline.estimators.neighbors.voting.rules import TieBreak
from nearline.estimators.neighbors.voting.weighting import DistanceWeighting, Weights
from nearline.estimators.scorers import Scorer
from nearline.runtime import arguments
from nearline.runtime.alerts import warn
from nearline.runtime.arrays import check_finite
from nearline.runtime.docstrings import documented
from nearline.runtime.errors import ArgumentError, DataError
from nearline.runtime.hints import Folds, Matrix, Scoring
from nearline.runtime.parallel.sharing import refit
from nearline.runtime.saved import Fields

_USUAL_K = tuple(range(1, 31))
_CHOSEN = ("n_neighbors", "weights", "p")
_FLATTERING_SHARE = 0.02  # of held-out rows that have a copy to learn from


@documented(ENTRIES)
class _ChoosingK(NearestQueries):
    """The fit of the estimators that choose. It goes before a classifier's or a regressor's own."""

    cv: Folds | None
    scoring: Scoring | None
    # The classifier or regressor provides these two.
    _fit_targets: Callable[[Any, Any, int], None]
    _rule: Callable[[], Any]

    @refit
    def fit(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Score every candidate, then fit the best on all rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, in memory.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The class of each row, or the numbers to predict.
        sample_weight : array-like of shape (n_samples,), optional
            A factor of at least 0 for each row's vote. It weighs the scores too, unless the scorer cannot take weights
            or has declined them.
        $groups

        $returns_self
        """
        self._forget()
        rows = self._input(X, reset=True)
        self._fit_targets(y, sample_weight, rows.shape[0])
        ks = self._values_to_try("n_neighbors")
        if self.metric != "nan_euclidean":
            check_finite(rows, "X")  # so that an error does not count rows within a fold
        include_ties = arguments.boolean("include_ties", self.include_ties)
        plan = plan_folds(self.cv, rows, self._targets, groups, is_classifier=is_classifier(self))
        if self.scoring is None and not is_classifier(self):
            plan.check_r2_is_defined()
        ks = [int(k) for k in ks if arguments.integer("n_neighbors", k) <= plan.fewest_voters]
        if not ks:
            raise DataError(
                f"every n_neighbors is above the {plan.fewest_voters} rows that a fold learns from; "
                f"n_samples = {rows.shape[0]}"
            )
        grid = CandidateGrid(ks, self._values_to_try("p"), self._values_to_try("weights"))
        weightings = [
            DistanceWeighting(each, self.bandwidth, self.temperature, self.metric) for each in grid.weights
        ]
        scorer = None if self.scoring is None else Scorer(check_scoring(self, self.scoring))
        shown = X if scorer is not None and hasattr(X, "columns") else rows  # a scorer sees a frame as one
        search = HeldOutSearch(rows, self._targets, self._search_settings(), max(ks), include_ties)
        scores = score_grid(
            grid, weightings, plan.folds, search, ScoringContext(self, self._rule(), scorer, shown)
        )
        results = cv_results(grid, scores)
        self._keep_choice(results, int(np.nanargmax(results["mean_test_score"])))
        self._fit_source(rows)
        if scores.copied_share >= _FLATTERING_SHARE:
            warn(
                f"{scores.copied_share:.0%} of the held-out rows have a copy, target and all, among the rows that "
                "predict them. If they are repeated records, that flatters the score and a small k: drop them, or "
                "pass groups"
            )
        if min(ks) < self.n_neighbors_ == max(ks) < plan.fewest_voters:
            warn(f"the best k, {self.n_neighbors_}, is the largest tried; try larger n_neighbors")
        return self

    def _setting(self, name: str) -> Any:
        """Until a choice is made, the first value to try stands for it."""
        if name not in _CHOSEN:
            return super()._setting(name)
        return getattr(self, f"{name}_") if hasattr(self, f"{name}_") else self._values_to_try(name)[0]

    def _values_to_try(self, name: str) -> list[Any]:
        given = getattr(self, name)
        values = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
        if not values:
            raise ArgumentError(f"{name} is empty")
        return values

    def _keep_choice(self, results: Fields, best: int) -> None:
        self.cv_results_ = results
        self.best_index_ = best
        self.best_params_ = results["params"][best]
        self.best_score_ = float(results["mean_test_score"][best])
        self.n_neighbors_ = self.best_params_["n_neighbors"]
        self.weights_ = self.best_params_["weights"]
        self.p_ = self.best_params_["p"]

    def _state(self) -> Fields:
        return super()._state() | {"cv_results": self.cv_results_, "best_index": self.best_index_}

    def _restore(self, state: Fields) -> None:
        self._keep_choice(state["cv_results"], arguments.integer("best_index", state["best_index"], 0))
        super()._restore(state)


@documented(ENTRIES)
class KNeighborsClassifierCV(_ChoosingK, NeighborsClassifier):
    """Classify by a vote of the k nearest training rows, with k chosen by cross-validation.

    The scores are those that a refit of `KNeighborsClassifier` for each candidate would give.

    Parameters
    ----------
    $n_neighbors_to_try
    scoring : str or callable, optional
        A scorer of scikit-learn's, its name, or a function `scoring(model, X, y)`. Higher is better. The default is
        accuracy, in which rows count by their `class_weight` too.
    $weights_to_try
    $algorithm
    $p_to_try
    $metric
    $metric_params
    $n_jobs
    $weight_scales
    $include_ties
    $tie_break
    $class_weight

    Attributes
    ----------
    $choice_attributes
    $class_attributes
    $search_attributes

    Examples
    --------
    >>> from nearline import KNeighborsClassifierCV
    >>> from sklearn.datasets import load_iris
    >>> model = KNeighborsClassifierCV().fit(*load_iris(return_X_y=True))
    >>> model.n_neighbors_, model.best_score_
    (19, 0.98)
    """

    def __init__(
        self,
        n_neighbors: int | Collection[int] = _USUAL_K,
        *,
        cv: Folds | None = None,
        scoring: Scoring | None = None,
        weights: Weights | Collection[Weights] = "uniform",
        algorithm: AlgorithmName = "auto",
        leaf_size: int = 30,
        p: float | Collection[float] | None = 2,
        metric: MetricLike = "minkowski",
        metric_params: Fields | None = None,
        n_jobs: int | None = None,
        bandwidth: float | None = None,
        temperature: float = 1.0,
        include_ties: bool = False,
        tie_break: TieBreak = "first",
        class_weight: ClassWeight = None,
    ) -> None:
        self._keep_arguments(locals())


@documented(ENTRIES)
class KNeighborsRegressorCV(_ChoosingK, NeighborsRegressor):
    """Predict the mean target of the k nearest training rows, with k chosen by cross-validation.

    The scores are those that a refit of `KNeighborsRegressor` for each candidate would give.

    Parameters
    ----------
    $n_neighbors_to_try
    scoring : str or callable, optional
        A scorer of scikit-learn's, its name, or a function `scoring(model, X, y)`. Higher is better. The default is
        R².
    $weights_to_try
    $algorithm
    $p_to_try
    $metric
    $metric_params
    $n_jobs
    $weight_scales
    $include_ties

    Attributes
    ----------
    $choice_attributes
    $search_attributes

    Examples
    --------
    >>> from nearline import KNeighborsRegressorCV
    >>> from sklearn.datasets import load_diabetes
    >>> model = KNeighborsRegressorCV(weights=["uniform", "distance"]).fit(*load_diabetes(return_X_y=True))
    >>> model.n_neighbors_, model.weights_, round(model.best_score_, 2)
    (18, 'distance', 0.46)
    """

    def __init__(
        self,
        n_neighbors: int | Collection[int] = _USUAL_K,
        *,
        cv: Folds | None = None,
        scoring: Scoring | None = None,
        weights: Weights | Collection[Weights] = "uniform",
        algorithm: AlgorithmName = "auto",
        leaf_size: int = 30,
        p: float | Collection[float] | None = 2,
        metric: MetricLike = "minkowski",
        metric_params: Fields | None = None,
        n_jobs: int | None = None,
        bandwidth: float | None = None,
        temperature: float = 1.0,
        include_ties: bool = False,
    ) -> None:
        self._keep_arguments(locals())
