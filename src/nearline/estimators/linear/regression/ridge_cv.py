"""`RidgeCV`.

One factorisation serves every penalty. Leave-one-out then needs one more pass over the rows for all of them, and folds
need one factorisation each.
"""

from __future__ import annotations

import inspect
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics import check_scoring, get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from nearline.estimators.linear.entries import LINEAR_ENTRIES
from nearline.estimators.linear.model import summary_of
from nearline.estimators.linear.regression.least_squares import Ridge
from nearline.estimators.linear.regression.plane_regressor import PlaneRegressor, checked_penalties
from nearline.estimators.scorers import UNWEIGHTED, Scorer, is_routing_enabled, rows_of, splits_of
from nearline.linear.regression.least_squares import Solver
from nearline.linear.regression.leave_one_out import left_out_residuals, left_out_squares
from nearline.linear.summary.observations import Observations
from nearline.linear.summary.summarise import summarise
from nearline.linear.summary.summary import Summary
from nearline.runtime import arguments
from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array
from nearline.runtime.docstrings import documented
from nearline.runtime.errors import ArgumentError, DataError
from nearline.runtime.hints import Folds, Matrix, Scoring
from nearline.runtime.parallel.parts import Parts
from nearline.runtime.parallel.sharing import query, refit
from nearline.runtime.saved import Fields


class _RoutedMetadata(NamedTuple):
    """The keyword arguments that a fit passes on."""

    for_scorer: Fields
    for_splitter: Fields


class _Echo(RegressorMixin, BaseEstimator):
    """A stand-in that lets a scorer, which wants a model, score predictions that are already made."""

    def fit(self, X: Array, y: Array) -> Self:
        return self

    def predict(self, X: Array) -> Array:
        return X


def _score_predictions(scorer: Scorer, predictions: Array, y: Array, metadata: Fields) -> float:
    """The score of `predictions` for `y`, which are both (rows, targets)."""
    if y.shape[1] == 1:
        return scorer(_Echo(), predictions[:, 0], y[:, 0], metadata)
    return scorer(_Echo(), predictions, y, metadata)


def _is_by_row(value: object, count: int) -> bool:
    """Whether a piece of metadata has an entry for each row, and so is split with the rows."""
    if isinstance(value, list | tuple):
        return len(value) == count
    return tuple(getattr(value, "shape", ()))[:1] == (count,)


@documented(LINEAR_ENTRIES)
class RidgeCV(MultiOutputMixin, PlaneRegressor):
    """Ridge with alpha chosen by leave-one-out, in closed form. In place of `sklearn.linear_model.RidgeCV`.

    Parameters
    ----------
    alphas : array-like of shape (n_alphas,), default (0.1, 1.0, 10.0)
        The penalties to try, each at least 0.
    $fit_intercept_unpenalised
    scoring : str or callable, optional
        By default the mean squared error for leave-one-out, and R² for folds. With folds, a callable is given a
        fitted `Ridge` and the held-out rows. Leave-one-out fits no such model, so as in scikit-learn it is given
        the predictions as X, and a stand-in that returns them.
    $cv_or_leave_one_out
    gcv_mode : {"auto", "svd", "eigen"}, optional
        Accepted as in scikit-learn, and changes nothing.
    store_cv_results : bool, default False
        Whether to keep each row's result in `cv_results_`. It needs leave-one-out.
    alpha_per_target : bool, default False
        Whether to choose an alpha for each target. It needs leave-one-out.

    Attributes
    ----------
    $regression_plane
    alpha_ : float, or array of shape (n_targets,)
        The penalty that was chosen.
    best_score_ : float, or array of shape (n_targets,)
        Its score on the rows left out. An error is negated, so that higher is better.
    cv_results_ : array of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
        With `store_cv_results`, each row's weighted squared error or, with `scoring`, its prediction.
    $columns_seen

    Examples
    --------
    >>> from nearline import RidgeCV
    >>> from sklearn.datasets import load_diabetes
    >>> RidgeCV([0.001, 0.01, 0.1, 1]).fit(*load_diabetes(return_X_y=True)).alpha_
    0.01
    """

    alpha_: Any
    best_score_: Any
    _takes_sparse = True
    _drops_single_target = True
    __metadata_request__fit: ClassVar[Fields] = {"groups": False}  # it is for the splitter to ask for them

    def __init__(
        self,
        alphas: ArrayLike = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Scoring | None = None,
        cv: Folds | None = None,
        gcv_mode: Literal["auto", "svd", "eigen"] | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target

    @refit
    def fit(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: object,
    ) -> Self:
        """Choose alpha, and fit with it on all the rows.

        Parameters
        ----------
        $X_train_sparse
        $y_targets
        $sample_weight
        $groups_for_cv
        **params
            More metadata, if scikit-learn's metadata routing is on. The scorer and the splitter are then each given
            what they request among `sample_weight`, `groups` and these.

        $returns_self
        """
        self._forget()
        alphas = self._checked_alphas()
        parts = self._observations(self._read(X, y, sample_weight))
        if self.cv is not None or self.scoring is not None or self.store_cv_results:
            sample_weight = parts.whole("RidgeCV with cv, scoring or store_cv_results").weights
        metadata = self._routed(sample_weight, groups, params)
        solver = Solver(summary_of(parts, will_refine=True), intercept=self.fit_intercept)
        if self.cv is None:
            scores = self._leave_one_out(solver, parts, alphas, metadata.for_scorer)
        else:
            scores = self._over_folds(X, y, parts.whole("cv"), alphas, metadata)
        self._choose(alphas, scores)
        fit = solver.solve_each(np.broadcast_to(self.alpha_, solver.target_count), parts)
        self._keep_plane(fit.plane, fit.coefficients)
        if not np.all(self.alpha_):
            self._warn_of_dependence(solver)
        return self

    def _checked_alphas(self) -> Array:
        """Check all the arguments, and return the penalties to try."""
        arguments.boolean("fit_intercept", self.fit_intercept)
        arguments.choice("gcv_mode", self.gcv_mode, [None, "auto", "svd", "eigen"])
        for name in ("store_cv_results", "alpha_per_target"):
            if arguments.boolean(name, getattr(self, name)) and self.cv is not None:
                raise ArgumentError(f"cv!=None and {name}=True are incompatible")
        return checked_penalties("alphas", self.alphas)

    def _choose(self, alphas: Array, scores: Array) -> None:
        """Keep the best alpha and its score. The scores are (alphas,), or (targets, alphas) to choose for each."""
        best = np.where(np.isnan(scores), -np.inf, scores).argmax(axis=-1)
        if scores.ndim == 2:
            self.alpha_ = alphas[best]
            self.best_score_ = scores[np.arange(len(scores)), best]
        else:
            self.alpha_ = float(alphas[best])
            self.best_score_ = float(scores[best])
        if self.alpha_per_target and not self._is_vector:
            self.best_score_ = np.atleast_1d(self.best_score_)

    @query
    def get_metadata_routing(self) -> MetadataRouter:
        """Tell scikit-learn's metadata routing what `fit` passes on to the scorer and the splitter.

        Returns
        -------
        MetadataRouter
            The routes from `fit` to each of them.
        """
        return (
            MetadataRouter(owner=type(self).__name__)
            .add_self_request(self)
            .add(scorer=self._scorer(), method_mapping=MethodMapping().add(caller="fit", callee="score"))
            .add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
        )

    def _scorer(self) -> Any:
        if self.scoring is not None:
            return check_scoring(self, self.scoring)
        default = get_scorer("r2")
        return default.set_score_request(sample_weight=True) if is_routing_enabled() else default

    def _routed(self, weights: ArrayLike | None, groups: ArrayLike | None, params: Fields) -> _RoutedMetadata:
        """Share out the metadata of a fit between the scorer and the splitter."""
        weighting = {} if weights is None else {"sample_weight": weights}
        if is_routing_enabled():
            grouping = {} if groups is None else {"groups": groups}
            routed = process_routing(self, "fit", **weighting, **grouping, **params)
            return _RoutedMetadata(dict(routed.scorer.score), dict(routed.splitter.split))
        if params:
            raise ArgumentError(
                f"fit takes {sorted(params)} only after sklearn.set_config(enable_metadata_routing=True)"
            )
        # Over folds, scikit-learn gives weights only to a function that names them.
        if (
            weighting
            and self.cv is not None
            and callable(self.scoring)
            and "sample_weight" not in inspect.signature(self.scoring).parameters
        ):
            warn(UNWEIGHTED)
            weighting = {}
        return _RoutedMetadata(weighting, {"groups": groups})

    def _leave_one_out(
        self, solver: Solver, parts: Parts[Observations], alphas: Array, metadata: Fields
    ) -> Array:
        """The score of each alpha on the rows left out: over all targets, or for each if each gets its own alpha."""
        if solver.summary.rows < 2:
            raise DataError("leave-one-out needs at least 2 rows; got 1 sample")
        is_per_target = self.alpha_per_target and solver.target_count > 1
        if self.scoring is not None or self.store_cv_results:
            results = self._results_by_row(solver, parts.whole(), alphas)
            if self.store_cv_results:
                self.cv_results_ = results[:, 0] if self._is_vector else results
        if self.scoring is None:
            squares, count = left_out_squares(solver, parts, alphas)
            return -(squares if is_per_target else squares.mean(axis=0)) / count
        scorer = Scorer(self._scorer())
        y = parts.whole().targets

        def scores_of(targets: slice) -> list[float]:
            predictions = (results[:, targets, place] for place in range(len(alphas)))
            return [_score_predictions(scorer, each, y[:, targets], metadata) for each in predictions]

        if is_per_target:
            return np.array([scores_of(slice(target, target + 1)) for target in range(solver.target_count)])
        return np.array(scores_of(slice(None)))

    def _results_by_row(self, solver: Solver, observations: Observations, alphas: Array) -> Array:
        """Each left-out row's weighted squared error or, with `scoring`, its prediction: (rows, targets, alphas)."""
        y = observations.targets
        results = np.empty((*y.shape, len(alphas)))
        for span, residuals in left_out_residuals(solver, observations, alphas):
            if self.scoring is None:
                results[span] = residuals**2 * observations.weights_of(span)[:, None, None]
            else:
                results[span] = y[span, :, None] - residuals
        return results

    def _over_folds(
        self, X: Matrix, y: ArrayLike, observations: Observations, alphas: Array, routed: _RoutedMetadata
    ) -> Array:
        """The mean score of each alpha. `X` and `y` are as the user gave them, and `observations` are them checked."""
        scorer = Scorer(self._scorer())
        numbers = np.arange(observations.design.count)
        scores = []
        for train, test in splits_of(check_cv(self.cv), *indexable(X, y), **routed.for_splitter):
            summary = summarise(observations.take(train))
            solver = Solver(summary, intercept=self.fit_intercept)
            rows = numbers[test]
            metadata = {
                name: rows_of(value, rows) if _is_by_row(value, len(numbers)) else value
                for name, value in routed.for_scorer.items()
            }
            if callable(self.scoring):
                held_out_X = rows_of(X, rows)
                held_out_y = rows_of(y, rows)
                models = (self._ridge(summary, solver, alpha) for alpha in alphas)
                scores.append([scorer(model, held_out_X, held_out_y, metadata) for model in models])
            else:  # a scorer that has a name needs only predictions, so the rows are not checked again
                held_out = observations.take(rows)
                predictions = (held_out.design.project(solver.solve(alpha).plane) for alpha in alphas)
                scores.append(
                    [_score_predictions(scorer, each, held_out.targets, metadata) for each in predictions]
                )
        if not scores:
            raise ArgumentError("cv gives no split")
        return np.mean(scores, axis=0)

    def _ridge(self, summary: Summary, solver: Solver, alpha: float) -> Ridge:
        """The model of one fold and alpha, made from the factorisation that all alphas share."""
        model = Ridge(float(alpha), fit_intercept=self.fit_intercept)
        model.n_features_in_ = self.n_features_in_
        if hasattr(self, "feature_names_in_"):
            model.feature_names_in_ = self.feature_names_in_
        model._is_vector = self._is_vector
        model._keep_direct_fit(summary, solver, solver.solve(alpha))
        return model

    def _state(self) -> Fields:
        return super()._state() | {
            "alpha": self.alpha_,
            "best_score": self.best_score_,
            "cv_results": getattr(self, "cv_results_", None),
        }

    def _restore(self, state: Fields) -> None:
        super()._restore(state)
        self.alpha_ = state["alpha"]
        self.best_score_ = state["best_score"]
        if state["cv_results"] is not None:
            self.cv_results_ = state["cv_results"]
