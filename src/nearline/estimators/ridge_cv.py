"""`RidgeCV`."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv

from nearline.estimators.least_squares import penalties, solve_each
from nearline.estimators.planes import PlaneRegressor, summary_of
from nearline.linear.least_squares import Solver
from nearline.linear.leave_one_out import left_out_residuals, left_out_squares
from nearline.linear.summarise import Sample, summarise
from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.parts import Parts
from nearline.runtime.saved import Fields


class _Echo(RegressorMixin, BaseEstimator):
    """Lets a scorer, which wants a model, score predictions that are already made."""

    def fit(self, X: Array, y: Array) -> Self:
        return self

    def predict(self, X: Array) -> Array:
        return X


class RidgeCV(MultiOutputMixin, PlaneRegressor):
    """Ridge with alpha chosen by leave-one-out, in closed form. In place of `sklearn.linear_model.RidgeCV`.

    Parameters
    ----------
    alphas : array of shape (n_alphas,), default (0.1, 1.0, 10.0)
    fit_intercept : bool, default True
    scoring : str or callable, optional
        By default the mean squared error for leave-one-out, and R² for folds.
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose alpha and fit, with arguments as in `Ridge.fit`. `groups` goes to the splitter."""
        self._forget()
        arguments.boolean("fit_intercept", self.fit_intercept)
        arguments.choice("gcv_mode", self.gcv_mode, [None, "auto", "svd", "eigen"])
        for name in ("store_cv_results", "alpha_per_target"):
            if arguments.boolean(name, getattr(self, name)) and self.cv is not None:
                raise ValueError(f"cv!=None and {name}=True are incompatible")
        alphas, samples = penalties("alphas", self.alphas), self._samples(self._read(X, y, sample_weight))
        if self.cv is not None or self.scoring is not None or self.store_cv_results:
            samples.whole("RidgeCV with cv, scoring or store_cv_results")
        solver = Solver(summary_of(samples, will_refine=True), self.fit_intercept)
        targets = len(solver.unexplained)
        each = self.alpha_per_target and targets > 1
        if self.cv is None:
            scores = self._leave_one_out(solver, samples, alphas, each)
        else:
            scores = self._over_folds(samples.whole("cv"), alphas, groups)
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

    def _score(self, predictions: Array, y: Array, weights: Array | None) -> float:
        predictions, y = (array[:, 0] if y.shape[1] == 1 else array for array in (predictions, y))
        weighting = {} if weights is None else {"sample_weight": weights}
        return float(check_scoring(_Echo(), self.scoring)(_Echo(), predictions, y, **weighting))

    def _leave_one_out(self, solver: Solver, samples: Parts[Sample], alphas: Array, each: bool) -> Array:
        if solver.summary.rows < 2:
            raise ValueError("leave-one-out needs at least 2 rows; got 1 sample")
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
        scores = [
            [self._score(results[:, t, a], y[:, t], sample.weights) for a in range(len(alphas))]
            for t in parts
        ]
        return np.array(scores if each else scores[0])

    def _over_folds(self, sample: Sample, alphas: Array, groups: Any) -> Array:
        scores = []
        for train, test in check_cv(self.cv).split(sample.design.X, sample.targets, groups):
            solver, held_out = (
                Solver(summarise(sample.take(train)), self.fit_intercept),
                sample.take(test),
            )
            predictions = (held_out.design.project(*solver.solve(alpha).plane) for alpha in alphas)
            scores.append([self._score(each, held_out.targets, held_out.weights) for each in predictions])
        return np.mean(scores, axis=0)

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
