"""`LinearRegression` and `Ridge`."""

from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin
from sklearn.exceptions import ConvergenceWarning

from nearline.estimators.linear.planes import PlaneRegressor, WithInference, summary_of
from nearline.linear.numerics import dense
from nearline.linear.regression.inference import Uncertainty
from nearline.linear.regression.least_squares import Fit, Plane, Solver
from nearline.linear.regression.sparse import iterative
from nearline.linear.summary.summarise import Sample, summarise_all
from nearline.linear.summary.summary import Summary
from nearline.runtime import arguments
from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array, check_finite, real_array
from nearline.runtime.errors import ArgumentError, NearlineError
from nearline.runtime.parallel.parts import Parts
from nearline.runtime.parallel.sharing import query, refit, update
from nearline.runtime.saved import Fields, saved_array


def solve_each(solver: Solver, alphas: Array, samples: Parts[Sample] | None) -> Fit:
    """Solve with one alpha for each target. Only the plane and coefficients hold for all of them."""
    if (alphas == alphas[0]).all():
        return solver.solve(alphas[0], samples)
    groups = [np.flatnonzero(alphas == alpha) for alpha in np.unique(alphas)]
    fits, order = (
        [solver.solve(alphas[group[0]], samples, group) for group in groups],
        np.argsort(np.concatenate(groups)),
    )
    weights, levels, user = (
        np.concatenate(field)[order] for field in zip(*((*f.plane[1:], f.user) for f in fits), strict=True)
    )
    return fits[0]._replace(plane=Plane(fits[0].plane.origin, weights, levels), user=user)


class _Direct(MultiOutputMixin, PlaneRegressor):
    """Rows, then their summary, then the solver."""

    fit_intercept: bool
    copy_X: bool
    tol: float
    positive: bool
    _summary: Summary | None
    _takes_sparse = True

    def _alphas(self, targets: int | None) -> Array:
        """Check the arguments, and return the penalty of each target, if their number is known."""
        for name in ("fit_intercept", "copy_X", "positive"):
            arguments.boolean(name, getattr(self, name))
        arguments.number("tol", self.tol)
        return np.zeros(targets or 1)

    def _keep_details(self, solved: tuple[Solver, Fit] | None, iterations: Array) -> None:
        raise NotImplementedError

    @refit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit `X`, (n_samples, n_features), dense or sparse, to `y`, (n_samples,) or (n_samples, n_targets)."""
        self._forget()
        samples = self._samples(self._read(X, y, sample_weight))
        self._alphas(None)
        if samples.is_local and iterative.is_too_wide((sample := samples.whole()).design.X):
            self._iterate(sample, self._alphas(sample.targets.shape[1]))
        else:
            self._solve(summary_of(samples, will_refine=True), samples)
        return self

    @update
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows to those seen so far. The result is that of `fit` on all of them, short of its last refinement."""
        first = not self.__sklearn_is_fitted__()
        samples, before = (
            self._samples(self._read(X, y, sample_weight, first)),
            None if first else self._summary,
        )
        is_too_wide = samples.is_local and iterative.is_too_wide(samples.whole().design.X, in_parts=True)
        if is_too_wide or not (first or before):
            raise NearlineError(
                "partial_fit needs a summary, and this sparse input is too wide for one; use fit"
            )
        self._solve(before.merge(summarise_all(samples)) if before else summary_of(samples))
        return self

    def _solve(self, summary: Summary, samples: Parts[Sample] | None = None) -> None:
        alphas, solver = self._alphas(len(summary.remainder)), Solver(summary, self.fit_intercept)
        fit = solver.solve_positive(alphas) if self.positive else solve_each(solver, alphas, samples)
        self._keep_plane(fit.plane, fit.user)
        self._summary = summary
        self._keep_details((solver, fit), np.ones(len(alphas), np.intp))
        if not alphas.all():
            self._warn_of_dependence(solver)

    def _iterate(self, sample: Sample, alphas: Array) -> None:
        sample.design.check_finite()
        weights = sample.weights_of(slice(None))
        fit = iterative.solve_sparse(
            sample.design.X,
            sample.targets,
            weights,
            alphas,
            intercept=self.fit_intercept,
            positive=self.positive,
            max_iter=getattr(self, "max_iter", None),
        )
        plane = fit.plane
        with np.errstate(over="ignore", invalid="ignore"):  # keeping the plane names the cause
            intercepts = plane.levels - plane.weights @ plane.origin
        self._keep_plane(plane, np.column_stack([plane.weights, intercepts]))
        self._summary = None
        self._keep_details(None, fit.iterations)
        if not fit.is_optimal:
            warn(
                f"the sparse solver stopped after {fit.iterations.max():,} iterations, short of the best fit; "
                "use Ridge with a larger alpha or max_iter, drop nearly dependent columns, or pass X.toarray()",
                ConvergenceWarning,
            )
        elif not fit.is_minimum_norm:
            warn(
                "rank deficient: the fit is the best, but the dependent columns differ so much in scale that the "
                "coefficients are not those of minimum norm; scale the columns, use Ridge with a larger alpha, or "
                "pass X.toarray()"
            )
        elif not alphas.all() and np.count_nonzero(weights) - self.fit_intercept < sample.design.width:
            which = "one choice of many that fit as well" if self.positive else "those of minimum norm"
            warn(f"rank deficient: with more columns than rows, the coefficients are {which}; use a penalty")

    def _state(self) -> Fields:
        return super()._state() | {"summary": self._summary and self._summary._asdict()}

    def _restore(self, state: Fields) -> None:
        super()._restore(state)
        targets, width = self._plane.weights.shape
        self._summary = Summary.restored(state["summary"], 1, width, targets) if state["summary"] else None


class LinearRegression(_Direct, WithInference):
    """Least squares, right to the last digit. In place of `sklearn.linear_model.LinearRegression`.

    Dependent columns get the coefficients of minimum norm, and a warning that names them.

    Parameters
    ----------
    fit_intercept : bool, default True
    copy_X, tol
        Accepted as in scikit-learn. X is neither copied nor changed, and the answer is as exact as can be.
    n_jobs : int, optional
        The most threads to use. The default is all cores.
    positive : bool, default False
        Keep every coefficient at or above 0.

    Attributes
    ----------
    coef_, coef_stderr_ : arrays of shape (n_features,) or (n_targets, n_features)
    intercept_, intercept_stderr_ : float, or arrays of shape (n_targets,)
    rank_ : int
    singular_ : array of shape (min(n_samples, n_features),)
        The singular values of the centred, weighted X.

    Examples
    --------
    >>> from nearline import LinearRegression
    >>> X = [[1e7, 0], [2e7, 1], [3e7, 1], [4e7, 0], [5e7, 0], [6e7, 1]]
    >>> LinearRegression().fit(X, [1, 12, 13, 4, 5, 16]).coef_.tolist()
    [1e-07, 10.0]
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    def _keep_details(self, solved: tuple[Solver, Fit] | None, iterations: Array) -> None:
        self._uncertainty = Uncertainty.of(*solved, penalised=False) if solved and not self.positive else None
        if solved:
            self.rank_ = solved[0].rank

    @property
    @query
    def singular_(self) -> Array:
        if not hasattr(self, "rank_") or self._summary is None:
            raise AttributeError("singular_ needs a fit from a summary")
        summary = self._summary if self.fit_intercept else self._summary.about_zero()
        values = np.pad(dense.svd(summary.factor[:, : summary.width], vectors=False), (0, summary.width))
        return values[: min(summary.rows, summary.width)]

    def _state(self) -> Fields:
        return super()._state() | {"rank": getattr(self, "rank_", None)}

    def _restore(self, state: Fields) -> None:
        super()._restore(state)
        if state["rank"] is not None:
            self.rank_ = int(state["rank"])


class Ridge(_Direct):
    """Least squares plus alpha·‖coef_‖². In place of `sklearn.linear_model.Ridge`.

    Parameters
    ----------
    alpha : float, or array of shape (n_targets,), default 1.0
    fit_intercept, positive : bool
        As in `LinearRegression`. The intercept is not penalised.
    max_iter : int, optional
        The most iterations in each stage of the solver for sparse input that is too wide for a summary.
    copy_X, tol, solver, random_state
        Accepted as in scikit-learn. They change nothing.

    Attributes
    ----------
    coef_ : array of shape (n_features,) or (n_targets, n_features)
    intercept_ : float, or array of shape (n_targets,)
    n_iter_ : array of shape (n_targets,)
        1 for a direct solution.
    solver_ : "direct" or "lsmr"

    Examples
    --------
    >>> from nearline import Ridge
    >>> Ridge(alpha=2).fit([[0], [1], [2]], [0, 1, 2]).coef_
    array([0.5])
    """

    _drops_single_target = True

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state

    def _alphas(self, targets: int | None) -> Array:
        arguments.choice(
            "solver", self.solver, ["auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"]
        )
        if self.max_iter is not None:
            arguments.integer("max_iter", self.max_iter)
        alphas = penalties("alpha", self.alpha)
        if targets and len(alphas) not in (1, targets):
            raise NearlineError(
                f"Number of targets and number of penalties do not correspond: {targets} != {len(alphas)}"
            )
        return super()._alphas(targets) + alphas

    def _keep_details(self, solved: tuple[Solver, Fit] | None, iterations: Array) -> None:
        self.n_iter_, self.solver_ = iterations, "direct" if solved else "lsmr"

    def _state(self) -> Fields:
        return super()._state() | {"iterations": self.n_iter_}

    def _restore(self, state: Fields) -> None:
        super()._restore(state)
        self.n_iter_, self.solver_ = (
            saved_array(state, "iterations", kinds="i"),
            "direct" if self._summary else "lsmr",
        )


def penalties(name: str, value: Any) -> Array:
    """One or more finite numbers of at least 0."""
    alphas = np.atleast_1d(real_array(value, name)).astype(np.float64)
    check_finite(alphas, name)
    if alphas.ndim != 1 or not len(alphas) or alphas.min() < 0:
        raise ArgumentError(f"{name} must hold numbers of at least 0; got {value!r}")
    return alphas
