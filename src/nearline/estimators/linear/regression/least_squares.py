"""`LinearRegression` and `Ridge`."""

from __future__ import annotations

from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from nearline.estimators.linear.entries import LINEAR_ENTRIES
from nearline.estimators.linear.regression.direct import DirectRegressor
from nearline.estimators.linear.regression.inference import RegressorWithInference
from nearline.estimators.linear.regression.plane_regressor import checked_penalties
from nearline.linear.numerics import dense
from nearline.linear.regression.inference import Uncertainty
from nearline.linear.regression.least_squares import LeastSquaresFit, Solver
from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.docstrings import documented
from nearline.runtime.errors import ArgumentError
from nearline.runtime.hints import Floats, Seed
from nearline.runtime.parallel.sharing import query
from nearline.runtime.saved import Fields, saved_array

RidgeSolver: TypeAlias = Literal["auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"]
_RIDGE_SOLVERS = get_args(RidgeSolver)


@documented(LINEAR_ENTRIES)
class LinearRegression(DirectRegressor, RegressorWithInference):
    """Least squares, right to the last digit. In place of `sklearn.linear_model.LinearRegression`.

    Dependent columns get the coefficients of minimum norm, and a warning that names them. Sparse input that is too
    wide for a direct solution is solved by iterations, and then has no standard errors, rank or singular values.

    Parameters
    ----------
    $fit_intercept
    $copy_X
    tol : float, default 1e-6
        Accepted as in scikit-learn, and changes nothing: the answer is as exact as can be.
    $n_jobs
    $positive

    Attributes
    ----------
    $regression_plane
    $standard_errors
    singular_ : array of shape (min(n_samples, n_features),)
        The singular values of the centred, weighted X.
    $columns_seen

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

    def _describe_direct_fit(self, solver: Solver, fit: LeastSquaresFit) -> None:
        self._uncertainty = None if self.positive else Uncertainty.of(solver, fit, is_penalised=False)
        self.rank_ = solver.rank

    def _describe_iterative_fit(self, iterations: Array) -> None:
        self._uncertainty = None

    @property
    @query
    def singular_(self) -> Floats:
        """The singular values of the centred, weighted X, of shape (min(n_samples, n_features),)."""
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


@documented(LINEAR_ENTRIES)
class Ridge(DirectRegressor):
    """Least squares plus alpha·‖coef_‖². In place of `sklearn.linear_model.Ridge`.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default 1.0
        The strength of the penalty, at least 0: one for all targets, or one for each.
    $fit_intercept_unpenalised
    $copy_X
    max_iter : int, optional
        The most iterations in each stage of the solver for sparse input that is too wide for a direct solution.
    tol : float, default 1e-4
        Accepted as in scikit-learn, and changes nothing: the answer is as exact as can be.
    solver : {"auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"}, default "auto"
        Accepted as in scikit-learn, and changes nothing: the input decides how it is solved.
    $positive
    random_state : int, RandomState or None, optional
        Accepted as in scikit-learn, and changes nothing.

    Attributes
    ----------
    $regression_plane
    n_iter_ : array of shape (n_targets,)
        The iterations for each target, or 1 for a direct solution.
    solver_ : {"direct", "lsmr"}
        How the fit was solved.
    $columns_seen

    Examples
    --------
    >>> from nearline import Ridge
    >>> Ridge(alpha=2).fit([[0], [1], [2]], [0, 1, 2]).coef_
    array([0.5])
    """

    _drops_single_target = True

    def __init__(
        self,
        alpha: float | ArrayLike = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: RidgeSolver = "auto",
        positive: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state

    def _checked_alphas(self, targets: int | None) -> Array:
        arguments.choice("solver", self.solver, _RIDGE_SOLVERS)
        if self.max_iter is not None:
            arguments.integer("max_iter", self.max_iter)
        alphas = checked_penalties("alpha", self.alpha)
        if targets and len(alphas) not in (1, targets):
            raise ArgumentError(
                f"Number of targets and number of penalties do not correspond: {targets} != {len(alphas)}"
            )
        return super()._checked_alphas(targets) + alphas

    def _describe_direct_fit(self, solver: Solver, fit: LeastSquaresFit) -> None:
        self.n_iter_: Array = np.ones(len(fit.coefficients), np.intp)
        self.solver_ = "direct"

    def _describe_iterative_fit(self, iterations: Array) -> None:
        self.n_iter_ = iterations
        self.solver_ = "lsmr"

    def _state(self) -> Fields:
        return super()._state() | {"iterations": self.n_iter_}

    def _restore(self, state: Fields) -> None:
        super()._restore(state)
        self.n_iter_ = saved_array(state, "iterations", kinds="i")
        self.solver_ = "lsmr" if self._summary is None else "direct"
