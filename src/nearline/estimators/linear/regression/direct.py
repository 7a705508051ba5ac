"""The fit of `LinearRegression` and `Ridge`: rows, then their summary, then the solver.

The summary is kept, so that `partial_fit` can merge more rows into it. Sparse input that is too wide for a summary is
solved by iterations instead.
"""

from __future__ import annotations

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin
from sklearn.exceptions import ConvergenceWarning

from nearline.estimators.linear.entries import LINEAR_ENTRIES
from nearline.estimators.linear.model import summary_of
from nearline.estimators.linear.regression.plane_regressor import PlaneRegressor
from nearline.linear.regression.least_squares import LeastSquaresFit, Solver
from nearline.linear.regression.sparse import iterative
from nearline.linear.summary.observations import Observations
from nearline.linear.summary.summarise import summarise_all
from nearline.linear.summary.summary import Summary
from nearline.runtime import arguments
from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array
from nearline.runtime.docstrings import documented
from nearline.runtime.errors import LimitError
from nearline.runtime.hints import Matrix
from nearline.runtime.parallel.parts import Parts
from nearline.runtime.parallel.sharing import refit, update
from nearline.runtime.saved import Fields


@documented(LINEAR_ENTRIES)
class DirectRegressor(MultiOutputMixin, PlaneRegressor):
    """Least squares on the columns, with a penalty for each target that a subclass may set."""

    fit_intercept: bool
    copy_X: bool
    tol: float
    positive: bool
    _summary: Summary | None
    _takes_sparse = True

    def _checked_alphas(self, targets: int | None) -> Array:
        """Check all the arguments, and return the penalty of each target, if their number is known."""
        for name in ("fit_intercept", "copy_X", "positive"):
            arguments.boolean(name, getattr(self, name))
        arguments.number("tol", self.tol)
        return np.zeros(targets or 1)

    def _describe_direct_fit(self, solver: Solver, fit: LeastSquaresFit) -> None:
        """Set the subclass's own attributes after a fit from a summary."""
        raise NotImplementedError

    def _describe_iterative_fit(self, iterations: Array) -> None:
        """Set the subclass's own attributes after a fit by iterations."""
        raise NotImplementedError

    @refit
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the plane to the rows and their targets.

        Parameters
        ----------
        $X_train_sparse
        $y_targets
        $sample_weight

        $returns_self
        """
        self._forget()
        parts = self._observations(self._read(X, y, sample_weight))
        self._checked_alphas(targets=None)  # before the pass over the rows
        if parts.is_local and iterative.is_too_wide(parts.whole().design.X):
            self._solve_iteratively(parts.whole())
        else:
            self._solve(summary_of(parts, will_refine=True), parts)
        return self

    @update
    def partial_fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Add rows to those seen so far.

        The result is that of `fit` on all of them, short of its last refinement.

        Parameters
        ----------
        $X_train_sparse
        $y_targets
        $sample_weight

        $returns_self
        """
        first = not self.__sklearn_is_fitted__()
        parts = self._observations(self._read(X, y, sample_weight, first=first))
        before = None if first else self._summary
        is_too_wide = parts.is_local and iterative.is_too_wide(parts.whole().design.X, in_parts=True)
        was_too_wide = not first and before is None
        if is_too_wide or was_too_wide:
            raise LimitError(
                "partial_fit needs a summary, and this sparse input is too wide for one; use fit"
            )
        self._solve(summary_of(parts) if before is None else before.merge(summarise_all(parts)))
        return self

    def _solve(self, summary: Summary, parts: Parts[Observations] | None = None) -> None:
        """Fit from a summary, and refine on the rows if they are given."""
        alphas = self._checked_alphas(len(summary.remainder))
        solver = Solver(summary, intercept=self.fit_intercept)
        fit = solver.solve_positive(alphas) if self.positive else solver.solve_each(alphas, parts)
        self._keep_direct_fit(summary, solver, fit)
        if not alphas.all():
            self._warn_of_dependence(solver)

    def _keep_direct_fit(self, summary: Summary, solver: Solver, fit: LeastSquaresFit) -> None:
        self._keep_plane(fit.plane, fit.coefficients)
        self._summary = summary
        self._describe_direct_fit(solver, fit)

    def _solve_iteratively(self, observations: Observations) -> None:
        design = observations.design
        alphas = self._checked_alphas(observations.targets.shape[1])
        design.check_finite()
        weights = observations.weights_of(slice(None))
        fit = iterative.solve_sparse(
            design.X,
            observations.targets,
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
        self._describe_iterative_fit(fit.iterations)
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
        elif not alphas.all() and np.count_nonzero(weights) - self.fit_intercept < design.width:
            which = "one choice of many that fit as well" if self.positive else "those of minimum norm"
            warn(f"rank deficient: with more columns than rows, the coefficients are {which}; use a penalty")

    def _state(self) -> Fields:
        return super()._state() | {"summary": None if self._summary is None else self._summary.saved()}

    def _restore(self, state: Fields) -> None:
        super()._restore(state)
        targets, width = self._plane.weights.shape
        stored = state["summary"]
        self._summary = Summary.restored(stored, groups=1, width=width, targets=targets) if stored else None
