"""`BasisRegression` and `BasisRegressionCV`."""

from collections.abc import Iterator
from copy import copy
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, clone
from sklearn.model_selection import check_cv

from nearline.estimators.linear.bases import Basis, GaussianBasis, PolynomialBasis, fitted_basis
from nearline.estimators.linear.planes import WithInference, design_of, summary_of
from nearline.estimators.linear.regression.least_squares import penalties
from nearline.estimators.rows import Block, Survey
from nearline.estimators.scorers import splits_of
from nearline.linear.design import powers
from nearline.linear.regression.inference import Uncertainty
from nearline.linear.regression.least_squares import Solver
from nearline.linear.regression.leave_one_out import left_out_squares
from nearline.linear.summary.summarise import Sample, summarise
from nearline.linear.summary.summary import Summary
from nearline.runtime import arguments
from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array
from nearline.runtime.errors import NearlineError
from nearline.runtime.parallel.parts import Parts
from nearline.runtime.parallel.sharing import refit
from nearline.runtime.saved import Fields

# The default grids. They stop at half as many features as rows, or at _MOST_FEATURES.
_DEGREES = range(1, 11)
_CENTER_COUNTS = (3, 5, 10, 20, 40, 80, 160)
_WIDTH_FACTORS = (0.5, 1, 2, 4)
_ALPHAS = (0, 1e-8, 1e-6, 1e-4, 1e-2, 1, 100)
_MOST_FEATURES = 600
_CHOSEN = ("degree", "n_centers", "width", "alpha")


class _OnBasis(MultiOutputMixin, WithInference):
    basis_: Basis
    n_jobs: int | None

    def _fit_on(self, basis: Basis, alpha: float, rows: Parts[Block]) -> None:
        self._keep_basis(basis)
        samples = self._samples(rows)
        self._solve_with(alpha, summary_of(samples, will_refine=True), samples)

    def _solve_with(self, alpha: float, summary: Summary, samples: Parts[Sample] | None) -> None:
        solver = Solver(summary, conversion=self.basis_._conversion())
        fit = solver.solve(alpha, samples)
        self.rank_, self._uncertainty = solver.rank, Uncertainty.of(solver, fit, alpha > 0)
        self._keep_plane(fit.plane, fit.user)
        if alpha == 0:
            self._warn_of_dependence(solver)

    def _state(self) -> Fields:
        return super()._state() | {"rank": self.rank_}

    def _restore(self, state: Fields) -> None:
        super()._restore(state)
        self.rank_ = int(state["rank"])


class BasisRegression(_OnBasis):
    """Least squares on a basis: f(x) = coef_·φ(x) + intercept_. The expanded matrix is never held.

    A polynomial is fitted, and predicts, in polynomials that are orthogonal on the data. Its coefficients are then
    converted exactly to those of the ordinary powers of x.

    Parameters
    ----------
    basis : PolynomialBasis or GaussianBasis, default PolynomialBasis(2)
    alpha : float, default 0
        Adds alpha·‖coef_‖² to the sum of squares, as `Ridge` after the basis would.
    n_jobs : int, optional
        The most threads to use. The default is all cores.

    Attributes
    ----------
    basis_
        The fitted basis. `basis_.get_feature_names_out()` names the coefficients.
    coef_, coef_stderr_, intercept_, intercept_stderr_, rank_
        As in `LinearRegression`.

    Examples
    --------
    >>> from nearline import BasisRegression, PolynomialBasis
    >>> years = range(2000, 2021)
    >>> model = BasisRegression(PolynomialBasis(3)).fit([[x] for x in years], [(x - 2010) ** 3 for x in years])
    >>> model.coef_.tolist()
    [12120300.0, -6030.0, 1.0]
    """

    def __init__(self, basis: Basis | None = None, alpha: float = 0, *, n_jobs: int | None = None) -> None:
        self.basis = basis
        self.alpha = alpha
        self.n_jobs = n_jobs

    @refit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit `X`, (n_samples, n_features), to `y`, (n_samples,) or (n_samples, n_targets)."""
        self._forget()
        alpha, rows = arguments.number("alpha", self.alpha), self._read(X, y, sample_weight)
        basis = PolynomialBasis() if self.basis is None else self.basis
        self._fit_on(fitted_basis(basis, Survey(rows, self.n_features_in_)), alpha, rows)
        return self

    def _solve(self, summary: Summary) -> None:
        self._solve_with(self.alpha, summary, None)


class BasisRegressionCV(_OnBasis):
    """`BasisRegression` with the basis's size and the penalty chosen by leave-one-out, in closed form.

    Of candidates that score alike to rounding, the simplest wins. A warning says if the best is at an edge of
    the grid. Gaussian centres are placed once on all rows, without looking at `y`.

    Parameters
    ----------
    basis : PolynomialBasis or GaussianBasis, default PolynomialBasis()
        The kind of basis, and its other settings.
    degrees : list of int, optional
        For a polynomial. By default 1 to 10, up to half as many terms as rows, or 600.
    n_centers, widths : lists, optional
        For Gaussians. By default 3 to 160 centres, within the same limit, at 0.5 to 4 times their default width.
        Centres or a width given to the basis itself are kept.
    alphas : list of float, optional
        By default 0, and 1e-8 to 100.
    cv : int, splitter or list of splits, optional
        Folds in place of leave-one-out.
    n_jobs : int, optional

    Attributes
    ----------
    basis_, alpha_
        The choice. Also `degree_`, or `n_centers_` and `width_`.
    best_score_, best_params_, best_index_
        Minus its mean squared error on rows left out, its settings as a dict, and its place in `cv_results_`.
    cv_results_ : dict of arrays of shape (n_candidates,)
        `mean_test_score`, `param_alpha`, and `param_degree` or `param_n_centers` and `param_width`.

    Examples
    --------
    >>> import numpy as np
    >>> from nearline import BasisRegressionCV
    >>> x = np.linspace(-3, 3, 40)
    >>> BasisRegressionCV().fit(x[:, None], x**3 - x).degree_
    3
    """

    alpha_: float

    def __init__(
        self,
        basis: Basis | None = None,
        *,
        degrees: Any = None,
        n_centers: Any = None,
        widths: Any = None,
        alphas: Any = None,
        cv: Any = None,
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
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose and fit, with arguments as in `BasisRegression.fit`. `groups` goes to the splitter."""
        self._forget()
        rows, splits = self._read(X, y, sample_weight), None
        alphas = np.unique(penalties("alphas", _ALPHAS if self.alphas is None else self.alphas))
        count, least, most = rows.map_reduce(
            _count_and_range, lambda a, b: (a[0] + b[0], min(a[1], b[1]), max(a[2], b[2]))
        )
        if count < 3:
            raise NearlineError(f"choosing a basis needs at least 3 rows; got {count} sample(s)")
        if self.cv is not None:
            block = rows.whole("BasisRegressionCV with cv")
            splits = splits_of(check_cv(self.cv), block.X, block.y, groups)
        unit = most - least or 1.0  # keeps the squares in range
        scaled = rows.map(lambda block: block._replace(y=block.y / unit))
        bases, settings = zip(*self._candidates(Survey(rows, self.n_features_in_)), strict=True)
        errors = np.array([self._errors(basis, alphas, scaled, splits) for basis in bases])
        if not np.isfinite(errors.min()):
            raise NearlineError(
                "every candidate needs some row to determine it; add rows, or a positive alpha"
            )
        place, penalty = np.argwhere(errors <= errors.min() * (1 + 1e-9) + 1e-27)[0]
        self.cv_results_ = {
            f"param_{name}": np.repeat([s[name] for s in settings], len(alphas)) for name in settings[0]
        }
        with np.errstate(over="ignore"):
            scores = -errors * unit * unit
        self.cv_results_ |= {"param_alpha": np.tile(alphas, len(bases)), "mean_test_score": scores.ravel()}
        self._name_choice(int(place * len(alphas) + penalty))
        self._fit_on(bases[place], self.alpha_, rows)
        if errors[place, penalty] > 1e-27:
            self._warn_at_edges(self.best_index_)
        return self

    def _candidates(self, survey: Survey) -> Iterator[tuple[Basis, Fields]]:
        """Fitted bases with their settings, the simplest first."""
        basis = PolynomialBasis() if self.basis is None else self.basis
        most = min(_MOST_FEATURES, survey.count / 2)
        if not isinstance(basis, Basis):
            fitted_basis(basis, survey)  # raises
        for name in ("n_centers", "widths") if isinstance(basis, PolynomialBasis) else ("degrees",):
            if getattr(self, name) is not None:
                raise NearlineError(f"{name} does not apply to a {type(basis).__name__}")
        if isinstance(basis, PolynomialBasis):
            fitting = [
                k
                for k in _DEGREES
                if k == 1 or powers.term_count(survey.columns, k, basis.interactions) <= most
            ]
            for degree in _grid("degrees", self.degrees, fitting):
                yield fitted_basis(clone(basis).set_params(degree=degree), survey), {"degree": degree}
            return
        assert isinstance(basis, GaussianBasis)
        counts = [basis.n_centers]
        if isinstance(basis.centers, str):
            least = 2**survey.columns if basis.centers == "grid" else 1
            counts = _grid(
                "n_centers",
                self.n_centers,
                [n for n in _CENTER_COUNTS if least <= n <= most] or [max(least, 2)],
            )
        for count in counts:
            placed = fitted_basis(clone(basis).set_params(n_centers=count), survey)
            usual = [basis.width] if basis.width else [placed.width_ * factor for factor in _WIDTH_FACTORS]
            for width in _grid("widths", self.widths, usual)[::-1]:
                resized = copy(placed).set_params(width=width)
                resized._keep(placed.centers_, width)
                yield resized, {"n_centers": len(placed.centers_), "width": width}

    def _errors(self, basis: Basis, alphas: Array, rows: Parts[Block], splits: Any) -> Array:
        """The weighted mean squared error on rows left out, for each alpha."""
        expansion, conversion, n_jobs = basis._expansion(conditioned=True), basis._conversion(), self.n_jobs
        samples = rows.map(lambda block: Sample(design_of(block.X, expansion, n_jobs), *block[1:]))
        squares, weight = np.zeros(len(alphas)), 0.0
        with np.errstate(over="ignore"):
            if splits is None:
                solver = Solver(summary_of(samples, will_refine=True), conversion=conversion)
                squares, weight = (
                    left_out_squares(solver, samples, alphas)[0].mean(axis=0),
                    solver.summary.weights[0],
                )
            for train, test in splits or ():
                sample = samples.whole("cv")
                solver = Solver(summarise(sample.take(train), will_refine=True), conversion=conversion)
                held_out = sample.take(np.asarray(test)[sample.weights_of(test) > 0])
                weights = held_out.weights_of(slice(None))
                for place, alpha in enumerate(alphas):
                    residuals = held_out.targets - held_out.design.project(*solver.solve(alpha).plane)
                    squares[place] += weights @ (residuals**2).mean(axis=1)
                weight += weights.sum()
        return np.nan_to_num(squares / weight, nan=np.inf, posinf=np.inf)

    def _grid_tried(self) -> dict[str, Array]:
        return {
            name: self.cv_results_[f"param_{name}"] for name in _CHOSEN if f"param_{name}" in self.cv_results_
        }

    def _name_choice(self, best: int) -> None:
        self.best_index_, self.best_score_ = best, float(self.cv_results_["mean_test_score"][best])
        self.best_params_ = {name: values[best].item() for name, values in self._grid_tried().items()}
        self.__dict__.update({f"{name}_": value for name, value in self.best_params_.items()})

    def _warn_at_edges(self, best: int) -> None:
        grid = self._grid_tried()
        edges = []
        for name, values in grid.items():
            tried = values[grid["n_centers"] == grid["n_centers"][best]] if name == "width" else values
            floor = 1 if name in ("degree", "n_centers") else 0
            if tried.min() < values[best] == tried.max():
                edges.append(f"{name}={values[best]:g} is the largest tried")
            elif floor < values[best] == tried.min() < tried.max():
                edges.append(f"{name}={values[best]:g} is the smallest tried")
        if edges:
            warn(
                f"the best setting is at the edge of the grid ({', '.join(edges)}); a wider grid may do better"
            )

    def _state(self) -> Fields:
        return super()._state() | {"cv_results": self.cv_results_, "best_index": self.best_index_}

    def _restore(self, state: Fields) -> None:
        super()._restore(state)
        self.cv_results_ = state["cv_results"]
        self._name_choice(int(state["best_index"]))


def _count_and_range(block: Block) -> tuple[int, float, float]:
    return len(block.y), float(block.y.min()), float(block.y.max())


def _grid(name: str, given: Any, default: list[Any]) -> list[Any]:
    values = default if given is None else np.unique(given).tolist()
    if not values:
        raise NearlineError(f"{name} is empty")
    return values
