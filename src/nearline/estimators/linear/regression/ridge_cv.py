"""`RidgeCV`."""

import inspect
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics import check_scoring, get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from nearline.estimators.linear.planes import PlaneRegressor, summary_of
from nearline.estimators.linear.regression.least_squares import Ridge, penalties, solve_each
from nearline.estimators.scorers import UNWEIGHTED, Scorer, is_routing_enabled, rows_of, splits_of
from nearline.linear.regression.least_squares import Solver
from nearline.linear.regression.leave_one_out import left_out_residuals, left_out_squares
from nearline.linear.summary.summarise import Sample, summarise
from nearline.linear.summary.summary import Summary
from nearline.runtime import arguments
from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array
from nearline.runtime.errors import NearlineError
from nearline.runtime.parallel.parts import Parts
from nearline.runtime.parallel.sharing import query, refit
from nearline.runtime.saved import Fields


class _Echo(RegressorMixin, BaseEstimator):
    """Lets a scorer, which wants a model, score predictions that are already made."""

    def fit(self, X: Array, y: Array) -> Self:
        return self

    def predict(self, X: Array) -> Array:
        return X


def _score_predictions(scorer: Scorer, predictions: Array, y: Array, metadata: Fields) -> float:
    """The score of `predictions` for `y`, which are both (rows, targets)."""
    if y.shape[1] == 1:
        return scorer(_Echo(), predictions[:, 0], y[:, 0], metadata)
    return scorer(_Echo(), predictions, y, metadata)


def _is_by_row(value: Any, count: int) -> bool:
    """Whether a piece of metadata has an entry for each row, and so is split with the rows."""
    if isinstance(value, list | tuple):
        return len(value) == count
    return tuple(getattr(value, "shape", ()))[:1] == (count,)


class RidgeCV(MultiOutputMixin, PlaneRegressor):
    """Ridge with alpha chosen by leave-one-out, in closed form. In place of `sklearn.linear_model.RidgeCV`.

    Parameters
    ----------
    alphas : array of shape (n_alphas,), default (0.1, 1.0, 10.0)
    fit_intercept : bool, default True
    scoring : str or callable, optional
        By default the mean squared error for leave-one-out, and R² for folds. With folds, a callable is given a
        fitted `Ridge` and the held-out rows. Leave-one-out fits no such model, so as in scikit-learn it is given
        the predictions as X, and a stand-in that returns them.
    cv : int, splitter or list of splits, optional
        Folds in place of leave-one-out.
    gcv_mode
        Accepted as in scikit-learn. It changes nothing.
    store_cv_results, alpha_per_target : bool, default False
        Keep each row's result; choose an alpha for each target. Both need leave-one-out.

    Attributes
    ----------
    coef_, intercept_
        As in `Ridge`.
    alpha_, best_score_ : float, or arrays of shape (n_targets,)
    cv_results_ : array of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
        Weighted squared errors or, with `scoring`, predictions.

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
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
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
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any) -> Self:
        """Choose alpha and fit, with arguments as in `Ridge.fit`. `groups` goes to the splitter.

        With scikit-learn's metadata routing on, the scorer and the splitter are each given what they request among
        `sample_weight`, `groups` and `params`.
        """
        self._forget()
        arguments.boolean("fit_intercept", self.fit_intercept)
        arguments.choice("gcv_mode", self.gcv_mode, [None, "auto", "svd", "eigen"])
        for name in ("store_cv_results", "alpha_per_target"):
            if arguments.boolean(name, getattr(self, name)) and self.cv is not None:
                raise NearlineError(f"cv!=None and {name}=True are incompatible")
        alphas, samples = penalties("alphas", self.alphas), self._samples(self._read(X, y, sample_weight))
        if self.cv is not None or self.scoring is not None or self.store_cv_results:
            sample_weight = samples.whole("RidgeCV with cv, scoring or store_cv_results").weights
        for_scorer, for_splitter = self._routed(sample_weight, groups, params)
        solver = Solver(summary_of(samples, will_refine=True), self.fit_intercept)
        targets = len(solver.unexplained)
        each = self.alpha_per_target and targets > 1
        if self.cv is None:
            scores = self._leave_one_out(solver, samples, alphas, each, for_scorer)
        else:
            scores = self._over_folds(X, y, samples.whole("cv"), alphas, for_scorer, for_splitter)
        best = np.where(np.isnan(scores), -np.inf, scores).argmax(axis=-1)
        self.alpha_, self.best_score_ = alphas[best], np.take_along_axis(scores, best[..., None], -1)[..., 0]
        if not each:
            self.alpha_, self.best_score_ = float(self.alpha_), float(self.best_score_)
        if self.alpha_per_target and not self._is_vector:
            self.best_score_ = np.atleast_1d(self.best_score_)
        fit = solve_each(solver, np.broadcast_to(self.alpha_, targets), samples)
        self._keep_plane(fit.plane, fit.user)
        if not np.all(self.alpha_):
            self._warn_of_dependence(solver)
        return self

    @query
    def get_metadata_routing(self) -> MetadataRouter:
        """What `fit` passes on to the scorer and the splitter, for scikit-learn's metadata routing."""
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

    def _routed(self, weights: Any, groups: Any, params: Fields) -> tuple[Fields, Fields]:
        """The keyword arguments for the scorer, and those for the splitter."""
        weighting = {} if weights is None else {"sample_weight": weights}
        if is_routing_enabled():
            grouping = {} if groups is None else {"groups": groups}
            routed = process_routing(self, "fit", **weighting, **grouping, **params)
            return dict(routed.scorer.score), dict(routed.splitter.split)
        if params:
            raise NearlineError(
                f"fit takes {sorted(params)} only after sklearn.set_config(enable_metadata_routing=True)"
            )
        # Over folds, scikit-learn gives weights only to a function that names them.
        is_on_folds = self.cv is not None and callable(self.scoring)
        if weighting and is_on_folds and "sample_weight" not in inspect.signature(self.scoring).parameters:
            warn(UNWEIGHTED)
            weighting = {}
        return weighting, {"groups": groups}

    def _leave_one_out(
        self, solver: Solver, samples: Parts[Sample], alphas: Array, each: bool, for_scorer: Fields
    ) -> Array:
        if solver.summary.rows < 2:
            raise NearlineError("leave-one-out needs at least 2 rows; got 1 sample")
        if self.scoring is not None or self.store_cv_results:
            sample = samples.whole()
            y, results = sample.targets, np.empty((*sample.targets.shape, len(alphas)))
            for span, residuals in left_out_residuals(solver, sample, alphas):
                weights = sample.weights_of(span)[:, None, None]
                results[span] = (
                    residuals**2 * weights if self.scoring is None else y[span, :, None] - residuals
                )
            if self.store_cv_results:
                self.cv_results_ = results[:, 0] if self._is_vector else results
        if self.scoring is None:
            errors, count = left_out_squares(solver, samples, alphas)
            return -(errors if each else errors.mean(axis=0)) / count
        parts = [slice(t, t + 1) for t in range(y.shape[1])] if each else [slice(None)]
        scorer = Scorer(self._scorer())
        scores = [
            [_score_predictions(scorer, results[:, t, a], y[:, t], for_scorer) for a in range(len(alphas))]
            for t in parts
        ]
        return np.array(scores if each else scores[0])

    def _over_folds(
        self, X: Any, y: Any, sample: Sample, alphas: Array, for_scorer: Fields, for_splitter: Fields
    ) -> Array:
        """The mean score of each alpha. `X` and `y` are as the user gave them, and `sample` holds them checked."""
        scorer = Scorer(self._scorer())
        numbers = np.arange(sample.design.count)
        scores = []
        for train, test in splits_of(check_cv(self.cv), *indexable(X, y), **for_splitter):
            summary = summarise(sample.take(train))
            solver = Solver(summary, self.fit_intercept)
            rows = numbers[test]
            metadata = {
                name: rows_of(value, rows) if _is_by_row(value, len(numbers)) else value
                for name, value in for_scorer.items()
            }
            if callable(self.scoring):
                held_out_X = rows_of(X, rows)
                held_out_y = rows_of(y, rows)
                models = (self._ridge(summary, solver, alpha) for alpha in alphas)
                scores.append([scorer(model, held_out_X, held_out_y, metadata) for model in models])
            else:  # a scorer that has a name needs only predictions, so the rows are not checked again
                held_out = sample.take(rows)
                predictions = (held_out.design.project(*solver.solve(alpha).plane) for alpha in alphas)
                scores.append(
                    [_score_predictions(scorer, each, held_out.targets, metadata) for each in predictions]
                )
        if not scores:
            raise NearlineError("cv gives no split")
        return np.mean(scores, axis=0)

    def _ridge(self, summary: Summary, solver: Solver, alpha: float) -> Ridge:
        """The model of one fold and alpha, made from the factorisation that all alphas share."""
        model = Ridge(float(alpha), fit_intercept=self.fit_intercept)
        model.n_features_in_ = self.n_features_in_
        if hasattr(self, "feature_names_in_"):
            model.feature_names_in_ = self.feature_names_in_
        model._is_vector = self._is_vector
        model._summary = summary
        fit = solver.solve(alpha)
        model._keep_plane(fit.plane, fit.user)
        model._keep_details((solver, fit), np.ones(len(fit.user), np.intp))
        return model

    def _state(self) -> Fields:
        results = getattr(self, "cv_results_", None)
        return super()._state() | {
            "alpha": self.alpha_,
            "best_score": self.best_score_,
            "cv_results": results,
        }

    def _restore(self, state: Fields) -> None:
        super()._restore(state)
        self.alpha_, self.best_score_ = state["alpha"], state["best_score"]
        if state["cv_results"] is not None:
            self.cv_results_ = state["cv_results"]
