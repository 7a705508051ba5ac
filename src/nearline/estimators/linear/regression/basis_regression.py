"""`BasisRegression` and `BasisRegressionCV`."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin
from sklearn.model_selection import check_cv

from nearline.estimators.linear.abstract_basis import Basis, checked_basis, fitted_basis
from nearline.estimators.linear.bases import GaussianBasis, PolynomialBasis
from nearline.estimators.linear.entries import LINEAR_ENTRIES
from nearline.estimators.linear.model import summary_of
from nearline.estimators.linear.regression import basis_grid
from nearline.estimators.linear.regression.inference import RegressorWithInference
from nearline.estimators.linear.regression.plane_regressor import checked_penalties
from nearline.estimators.rows import Block, Survey
from nearline.estimators.scorers import splits_of
from nearline.linear.regression.inference import Uncertainty
from nearline.linear.regression.least_squares import Solver
from nearline.linear.summary.observations import Observations
from nearline.linear.summary.summary import Summary
from nearline.runtime import arguments
from nearline.runtime.arrays import Array, real_array
from nearline.runtime.docstrings import documented
from nearline.runtime.errors import ArgumentError, DataError
from nearline.runtime.hints import Folds
from nearline.runtime.parallel.parts import Parts
from nearline.runtime.parallel.sharing import refit
from nearline.runtime.saved import Fields

_LEAST_ROWS = 3  # a line through two of them, and one to leave out
# Two mean squared errors are alike if they differ by this share, or by the rounding of a target whose range is 1.
_SAME_ERROR = 1e-9
_ROUNDING_ERROR = 1e-27


class _BasisRegressor(MultiOutputMixin, RegressorWithInference):
    """Least squares in a fitted basis, with one penalty."""

    basis_: Basis
    n_jobs: int | None
    # Conditioned features mix in the constant, so a curve without an intercept is fitted in the basis's own.
    _is_conditioned: bool

    def _input(self, X: Any, reset: bool) -> Any:
        """As for any estimator, but a vector, a series or a single number holds the values of one variable."""
        shape = X.shape if hasattr(X, "shape") else real_array(X, "X").shape
        if len(shape) > 1 or not (reset or self.n_features_in_ == 1):
            return super()._input(X, reset)
        column = real_array(X, "X").reshape(-1, 1)
        if not reset and len(column):  # it can only be the one variable, whatever its name
            return column
        is_named = hasattr(X, "to_frame") and isinstance(X.name, str) and X.name
        return super()._input(X.to_frame() if is_named else column, reset)

    def _fit_in(self, basis: Basis, alpha: float, rows: Parts[Block]) -> None:
        self._keep_basis(basis)
        parts = self._observations(rows)
        self._solve_with(alpha, summary_of(parts, will_refine=True), parts)

    def _solve_with(self, alpha: float, summary: Summary, parts: Parts[Observations] | None) -> None:
        solver = Solver(summary, intercept=self._is_conditioned, conversion=self._conversion())
        fit = solver.solve(alpha, parts)
        self._uncertainty = Uncertainty.of(solver, fit, is_penalised=alpha > 0)
        self.rank_ = solver.rank
        self._keep_plane(fit.plane, fit.coefficients)
        if alpha == 0:
            self._warn_of_dependence(solver)

    def _state(self) -> Fields:
        return super()._state() | {"rank": self.rank_}

    def _restore(self, state: Fields) -> None:
        super()._restore(state)
        self.rank_ = int(state["rank"])
        self._is_conditioned = self._checked_uncertainty().has_intercept


@documented(LINEAR_ENTRIES)
class BasisRegression(_BasisRegressor):
    """Least squares on a basis: f(x) = coef_·φ(x) + intercept_. The expanded matrix is never held.

    A polynomial is fitted, and predicts, in polynomials that are orthogonal on the data. Its coefficients are then
    converted exactly to those of the ordinary powers of x.

    Parameters
    ----------
    basis : PolynomialBasis or GaussianBasis, optional
        The features φ. The default is `PolynomialBasis(2)`.
    alpha : float, default 0
        The penalty: alpha·‖coef_‖² is added to the sum of squares, as `Ridge` after the basis would.
    fit_intercept : bool, default True
        Whether to fit an intercept, which is not penalised. Without one, a polynomial passes through the origin.
    $n_jobs

    Attributes
    ----------
    basis_ : PolynomialBasis or GaussianBasis
        The fitted basis. Its features are the n_features below, and `basis_.get_feature_names_out()` names them.
    $regression_plane
    $standard_errors
    $columns_seen

    Examples
    --------
    >>> from nearline import BasisRegression, PolynomialBasis
    >>> years = range(2000, 2021)
    >>> model = BasisRegression(PolynomialBasis(3)).fit(years, [(x - 2010) ** 3 for x in years])
    >>> model.coef_.tolist()
    [12120300.0, -6030.0, 1.0]
    """

    def __init__(
        self,
        basis: Basis | None = None,
        alpha: float = 0,
        *,
        fit_intercept: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.basis = basis
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.n_jobs = n_jobs

    @refit
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Adapt the basis to the rows, and fit its coefficients to their targets.

        Parameters
        ----------
        $X_of_curve
        $y_targets
        $sample_weight

        $returns_self
        """
        self._forget()
        alpha = arguments.number("alpha", self.alpha)
        self._is_conditioned = arguments.boolean("fit_intercept", self.fit_intercept)
        rows = self._read(X, y, sample_weight)
        basis = PolynomialBasis() if self.basis is None else self.basis
        self._fit_in(fitted_basis(basis, Survey(rows, self.n_features_in_)), alpha, rows)
        return self

    def _solve(self, summary: Summary) -> None:
        """Fit from a summary alone, in the basis that is already fitted."""
        self._solve_with(self.alpha, summary, None)


class _TargetRange(NamedTuple):
    """The number of some rows, and the least and the most of their targets."""

    rows: int
    least: float
    most: float

    @classmethod
    def of(cls, block: Block) -> Self:
        return cls(len(block.y), float(block.y.min()), float(block.y.max()))

    def merge(self, other: _TargetRange) -> _TargetRange:
        return _TargetRange(self.rows + other.rows, min(self.least, other.least), max(self.most, other.most))


@documented(LINEAR_ENTRIES)
class BasisRegressionCV(_BasisRegressor):
    """`BasisRegression` with the basis's size and the penalty chosen by leave-one-out, in closed form.

    Of candidates that score alike to rounding, the simplest wins. A warning says if the best is at an edge of
    the grid. Gaussian centres are placed once on all rows, without looking at `y`.

    Parameters
    ----------
    basis : PolynomialBasis or GaussianBasis, optional
        The kind of basis, and its other settings. The default is `PolynomialBasis()`.
    degrees : array-like of int, optional
        The degrees to try for a polynomial. By default 1 to 10, up to half as many terms as rows, or 600.
    n_centers : array-like of int, optional
        The numbers of Gaussians to try. By default 3 to 160, within the same limit. Centres that are given to the
        basis itself are kept.
    widths : array-like of float, optional
        The widths of Gaussians to try. By default the one that is given to the basis itself, or else 0.5 to 4 times
        its default width.
    alphas : array-like of float, optional
        The penalties to try. By default 0, and 1e-8 to 100.
    $cv_or_leave_one_out
    $n_jobs

    Attributes
    ----------
    basis_ : PolynomialBasis or GaussianBasis
        The basis that was chosen, fitted. Its features are the n_features below.
    alpha_ : float
        The penalty that was chosen.
    degree_ : int
        The degree that was chosen, for a polynomial.
    n_centers_ : int
        The number of centres that was chosen, for Gaussians.
    width_ : float
        The width that was chosen, for Gaussians.
    best_score_ : float
        Minus the mean squared error of the choice, on rows left out.
    best_params_ : dict
        The settings that were chosen, by name.
    best_index_ : int
        The place of the choice in `cv_results_`.
    cv_results_ : dict of arrays of shape (n_candidates,)
        Each candidate's `mean_test_score`, `param_alpha`, and `param_degree` or `param_n_centers` and `param_width`.
    $regression_plane
    $standard_errors
    $columns_seen

    Examples
    --------
    >>> import numpy as np
    >>> from nearline import BasisRegressionCV
    >>> x = np.linspace(-3, 3, 40)
    >>> BasisRegressionCV().fit(x, x**3 - x).degree_
    3
    """

    alpha_: float
    cv_results_: dict[str, Array]

    def __init__(
        self,
        basis: Basis | None = None,
        *,
        degrees: ArrayLike | None = None,
        n_centers: ArrayLike | None = None,
        widths: ArrayLike | None = None,
        alphas: ArrayLike | None = None,
        cv: Folds | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.basis = basis
        self.degrees = degrees
        self.n_centers = n_centers
        self.widths = widths
        self.alphas = alphas
        self.cv = cv
        self.n_jobs = n_jobs

    @refit
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Choose the basis and the penalty, and fit with them on all the rows.

        Parameters
        ----------
        $X_of_curve
        $y_targets
        $sample_weight
        $groups_for_cv

        $returns_self
        """
        self._forget()
        rows = self._read(X, y, sample_weight)
        given_alphas = basis_grid.DEFAULT_ALPHAS if self.alphas is None else self.alphas
        alphas = np.unique(checked_penalties("alphas", given_alphas))
        targets = rows.map_reduce(_TargetRange.of, _TargetRange.merge)
        if targets.rows < _LEAST_ROWS:
            raise DataError(
                f"choosing a basis needs at least {_LEAST_ROWS} rows; got {targets.rows} sample(s)"
            )
        splits = None
        if self.cv is not None:
            block = rows.whole("BasisRegressionCV with cv")
            splits = splits_of(check_cv(self.cv), block.X, block.y, groups)
        unit = (targets.most - targets.least) or 1.0  # keeps the squares in range
        scaled = rows.map(lambda block: block._replace(y=block.y / unit))
        trials = self._trials(Survey(rows, self.n_features_in_))
        errors = np.concatenate(
            [basis_grid.held_out_errors(trial.basis, alphas, scaled, splits, self.n_jobs) for trial in trials]
        )
        if not np.isfinite(errors.min()):
            raise DataError("every candidate needs some row to determine it; add rows, or a positive alpha")
        best = int(np.argmax(errors <= errors.min() * (1 + _SAME_ERROR) + _ROUNDING_ERROR))
        with np.errstate(over="ignore"):
            self.cv_results_ = _table_of_results(trials, alphas, scores=-errors * unit * unit)
        self._name_choice(best)
        self._fit_in(trials[best // len(alphas)].basis, self.alpha_, rows)
        if errors[best] > _ROUNDING_ERROR:
            basis_grid.warn_at_edges(basis_grid.settings_tried(self.cv_results_), best)
        return self

    def _trials(self, survey: Survey) -> list[basis_grid.TrialBasis]:
        """The fitted bases to try, the simplest first."""
        basis = checked_basis(PolynomialBasis() if self.basis is None else self.basis)
        unused = ("n_centers", "widths") if isinstance(basis, PolynomialBasis) else ("degrees",)
        for name in unused:
            if getattr(self, name) is not None:
                raise ArgumentError(f"{name} does not apply to a {type(basis).__name__}")
        if isinstance(basis, PolynomialBasis):
            return list(basis_grid.polynomial_trials(basis, survey, self.degrees))
        assert isinstance(basis, GaussianBasis)
        return list(basis_grid.gaussian_trials(basis, survey, self.n_centers, self.widths))

    def _name_choice(self, best: int) -> None:
        """Set the attributes that tell which of `cv_results_` was chosen."""
        self.best_score_ = float(self.cv_results_["mean_test_score"][best])
        self.best_index_ = best
        grid = basis_grid.settings_tried(self.cv_results_)
        self.best_params_ = {name: values[best].item() for name, values in grid.items()}
        for name, value in self.best_params_.items():
            setattr(self, f"{name}_", value)

    def _state(self) -> Fields:
        return super()._state() | {"cv_results": self.cv_results_, "best_index": self.best_index_}

    def _restore(self, state: Fields) -> None:
        super()._restore(state)
        self.cv_results_ = state["cv_results"]
        self._name_choice(int(state["best_index"]))


def _table_of_results(trials: list[basis_grid.TrialBasis], alphas: Array, scores: Array) -> dict[str, Array]:
    """The `cv_results_` of a search whose candidates are each basis with each alpha in turn."""
    settings = {
        f"param_{name}": np.repeat([trial.settings[name] for trial in trials], len(alphas))
        for name in trials[0].settings
    }
    return settings | {"param_alpha": np.tile(alphas, len(trials)), "mean_test_score": scores}
