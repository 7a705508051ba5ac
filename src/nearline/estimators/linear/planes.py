"""What the linear models share: a fitted plane and, for some regressors, its uncertainty."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import MultiOutputMixin
from sklearn.utils.validation import check_is_fitted

from nearline.estimators.base import Estimator, by_partition
from nearline.estimators.linear.bases import fitted_basis, restored_basis
from nearline.estimators.linear.regression_summary import RegressionSummary, summary_table
from nearline.estimators.rows import Block, Survey, checked_rows
from nearline.estimators.scores import Regressor
from nearline.estimators.targets import check_some_weight, numeric_targets, row_weights
from nearline.linear.design.design import Design
from nearline.linear.design.expansions import Expansion
from nearline.linear.regression.inference import Uncertainty, undetermined
from nearline.linear.regression.least_squares import Plane, Solver
from nearline.linear.summary.summarise import Sample, summarise_all
from nearline.linear.summary.summary import Summary
from nearline.runtime import arguments
from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array, check_finite
from nearline.runtime.errors import NearlineError
from nearline.runtime.parallel.parts import Parts
from nearline.runtime.parallel.sharing import query
from nearline.runtime.parallel.threads import thread_count
from nearline.runtime.saved import Fields, saved_array
from nearline.runtime.text import listed

# Beyond this condition number, rounding in the data alone leaves fewer than four digits of the coefficients.
_NEARLY_DEPENDENT = 1e12
_SAME_WEIGHT = 0.01  # changes the width of an interval by half a percent


def dense(coefficients: Any) -> Any:
    """Coefficients as an array, if `sparsify` or the user has made them a sparse matrix."""
    return coefficients.toarray() if sparse.issparse(coefficients) else coefficients


def design_of(X: Any, expansion: Expansion | None, n_jobs: int | None) -> Design:
    if X.dtype.kind in "iu":
        check_finite(X, "X")  # other faults show in the results, at no cost
    return Design(X, expansion, thread_count(n_jobs))


def summary_of(samples: Parts[Sample], will_refine: bool = False) -> Summary:
    """Of all the rows of a fit."""
    summary = summarise_all(samples, will_refine)
    check_some_weight(summary.weights.any())
    return summary


class LinearModel(Estimator):
    """A model that is linear in the columns, or in a basis."""

    basis_: Any
    coef_: Array
    intercept_: Any
    _plane: Plane
    _user: Array
    _fitted_when = "coef_"
    _is_conditioned = True  # whether the plane is in the basis's conditioned features

    @property
    def _basis(self) -> Any:
        """`basis_`, or None, whether or not the class takes a basis."""
        return self.__dict__.get("basis_")

    def _designer(self) -> Callable[[Any], Design]:
        """What makes the design of a block of rows, in whichever process has them."""
        expansion = None if self._basis is None else self._basis._expansion(self._is_conditioned)
        return partial(design_of, expansion=expansion, n_jobs=getattr(self, "n_jobs", None))

    def _design(self, X: Any) -> Design:
        return self._designer()(X)

    def _width(self) -> int:
        return self.n_features_in_ if self._basis is None else self._basis.n_output_features_

    def _fit_basis(self, basis: Any, rows: Parts[Block]) -> None:
        if basis is not None:
            self._keep_basis(fitted_basis(basis, Survey(rows, self.n_features_in_)))

    def _keep_basis(self, basis: Any) -> None:
        self.basis_ = basis
        if hasattr(self, "feature_names_in_"):
            basis.feature_names_in_ = self.feature_names_in_

    def _term_names(self) -> list[str]:
        return self._column_names() if self._basis is None else self._basis._names(self._column_names())

    def _keep_plane(self, plane: Plane, user: Array) -> None:
        """Keep the plane, and set `coef_` and `intercept_` from `user`, which is (outputs, features + 1)."""
        raise NotImplementedError

    def _project(self, X: Any) -> Array:
        """The plane's value at each row, (rows, outputs)."""
        design, plane = self._design_and_plane(X)
        return design.project(*plane)

    def _design_and_plane(self, X: Any) -> tuple[Design, Plane]:
        """The checked rows of a query, and the plane that is in the same features."""
        design = self._design(self._fitted_input(X))
        plane = self._plane
        coefficients = np.reshape(dense(self.coef_), (-1, design.width))
        if not (
            np.array_equal(coefficients, self._user[:, :-1]) and np.all(self.intercept_ == self._user[:, -1])
        ):
            # The user has set coefficients by hand, as scikit-learn allows.
            design = Design(
                design.X, None if self._basis is None else self._basis._expansion(), design.threads
            )
            plane = Plane(
                np.zeros(design.width), coefficients, np.broadcast_to(self.intercept_, len(coefficients))
            )
        return design, plane

    def _state(self) -> Fields:
        fields = {"basis": self._basis, "plane": self._plane._asdict(), "coefficients": self._user}
        return fields | {"coef": np.asarray(dense(self.coef_), np.float64), "intercept": self.intercept_}

    def _restore(self, state: Fields) -> None:
        if state["basis"] is not None:
            self.basis_ = restored_basis(state["basis"], self.n_features_in_)
        width = self._width()
        plane = Plane.restored(state["plane"], width)
        self._keep_plane(plane, saved_array(state, "coefficients", (len(plane.levels), width + 1)))
        self.coef_, self.intercept_ = saved_array(state, "coef", self.coef_.shape), state["intercept"]
        intercept = np.asarray(self.intercept_)  # one set by hand may be any number, or a list
        if intercept.dtype.kind not in "biuf" or intercept.shape not in ((), (1,), plane.levels.shape):
            raise NearlineError("the intercept does not fit the rest of the model")


class PlaneRegressor(Regressor, LinearModel):
    """Predicts from a plane through the mean of the rows, which loses no digits to an offset."""

    _drops_single_target = False  # scikit-learn's ridge treats a one-column y as a vector

    def _read(self, X: Any, y: Any, sample_weight: Any, first: bool = True) -> Parts[Block]:
        """The rows, with their targets as (rows, targets)."""
        several = isinstance(self, MultiOutputMixin)  # as in the tags, which are slow to build
        rows = checked_rows(self, X, y, sample_weight, partial(numeric_targets, several=several), first)
        if first:
            self._is_vector = np.ndim(rows.whole().y if rows.is_local else y) == 1 or not several
        return rows.map(partial(_by_target, None if first else len(self._plane.levels)))

    def _samples(self, rows: Parts[Block]) -> Parts[Sample]:
        designer = self._designer()
        return rows.map(lambda block: Sample(designer(block.X), block.y, block.weights))

    def _squeezed(self, by_target: Array) -> Any:
        """The first axis is dropped where there is one target."""
        return (
            by_target[0]
            if self._is_vector or (self._drops_single_target and len(by_target) == 1)
            else by_target
        )

    def _keep_plane(self, plane: Plane, user: Array) -> None:
        if not np.isfinite(user).all():
            raise NearlineError(
                "the coefficients are beyond the range of float64; bring X and y to more similar scales"
            )
        self._plane, self._user = plane, user
        intercepts = user[0, -1] if self._is_vector else user[:, -1].copy()
        self.intercept_ = intercepts if getattr(self, "fit_intercept", True) else 0.0
        self.coef_ = self._squeezed(user[:, :-1].copy())

    def _warn_of_dependence(self, solver: Solver) -> None:
        if solver.rank < solver.width:
            names = listed(np.array(self._term_names())[undetermined(solver)[:-1]])
            few = solver.summary.rows - solver.intercept < solver.width
            warn(
                f"rank deficient ({solver.rank} of {solver.width}): the columns {names} are constant or linearly "
                f"dependent{f' in these {solver.summary.rows} rows' if few else ''}, so the coefficients are those of "
                f"minimum norm; {'add rows, ' if few else ''}drop columns or use a penalty"
            )
        elif solver.condition > _NEARLY_DEPENDENT:
            warn(
                f"the columns are nearly dependent (condition number {solver.condition:.1e}), so the coefficients "
                "are sensitive to the last digits of the data; drop columns or use a penalty"
            )

    @by_partition
    def predict(self, X: Any) -> Array:
        """The fitted values, of shape (n_samples,) or (n_samples, n_targets)."""
        return self._squeezed(self._project(X).T).T

    def _state(self) -> Fields:
        return super()._state() | {"is_vector": self._is_vector}

    def _restore(self, state: Fields) -> None:
        self._is_vector = bool(state["is_vector"])
        super()._restore(state)


def _by_target(targets: int | None, block: Block) -> Block:
    y = block.y.reshape(len(block.y), -1)
    if targets not in (None, y.shape[1]):
        raise NearlineError(f"y must have {targets} targets, as before; its shape is {block.y.shape}")
    return block._replace(y=y)


class WithInference(PlaneRegressor):
    """Standard errors, tests and intervals. They assume independent errors of variance σ² / weight."""

    _uncertainty: Uncertainty | None

    def _known(self) -> Uncertainty:
        check_is_fitted(self)
        if self._uncertainty is None:
            raise _NoErrors(
                "there are no standard errors with positive=True, or for sparse input too wide for a summary"
            )
        return self._uncertainty

    @property
    @query
    def coef_stderr_(self) -> Array:
        """The standard errors of `coef_`. NaN where the data does not determine a coefficient."""
        return self._squeezed(np.outer(self._known().deviations, self._known().unit_errors[:-1]))

    @property
    @query
    def intercept_stderr_(self) -> Any:
        """The standard error of `intercept_`."""
        return self._squeezed(self._known().deviations * self._known().unit_errors[-1])

    @query
    def summary(self, level: float = 0.95, target: int | None = None) -> RegressionSummary:
        """The coefficients with their errors, tests and confidence intervals, and R² and F.

        It prints as a table, in a terminal or a notebook. Its fields `names`, `coef`, `stderr`, `t` and `p` have
        the shape (n_terms,), with the intercept first; `conf_int` is (n_terms, 2), and `covariance` (n_terms, n_terms).
        It also has `level`, `r2`, `adjusted_r2`, `f`, `f_p`, `residual_std`, `df_resid`, `n_samples` and `notes`.
        With several targets, give the number of one as `target`.
        """
        known, level = self._known(), arguments.number("level", level, 0, 1, "()")
        if target not in (*range(len(self._user)), *[None] * (len(self._user) == 1)):
            raise NearlineError(f"target must be a number from 0 to {len(self._user) - 1}; got {target!r}")
        target, conversion = target or 0, self._basis and self._basis._conversion()
        covariance = known.covariance(self._plane.origin, conversion and conversion.to_user(), target)
        return summary_table(self._term_names(), self._user[target], covariance, known, target, level)

    @by_partition
    def predict_interval(
        self, X: Any, level: float = 0.95, kind: str = "prediction", sample_weight: Any = None
    ) -> Array:
        """Lower and upper limits, of shape (n_samples, 2), or (n_samples, n_targets, 2).

        With `kind="prediction"` they hold a new observation, of weight `sample_weight` (by default 1), with
        probability `level`. With `kind="mean"` they hold the true mean at that point.
        """
        known, level = self._known(), arguments.number("level", level, 0, 1, "()")
        noise: Any = float(arguments.choice("kind", kind, ["prediction", "mean"]) == "prediction")
        design = self._design(self._fitted_input(X))
        if (weights := row_weights(sample_weight, design.count)) is not None and noise:
            noise = np.divide(1, weights, out=np.full(design.count, np.inf), where=weights > 0)
        elif noise and abs(known.mean_weight - 1) > _SAME_WEIGHT:
            warn(
                f"the intervals are for a new row of weight 1, but the rows of the fit weigh {known.mean_weight:.3g} "
                'on average; give sample_weight, or kind="mean"'
            )
        if np.isnan(known.deviations).all():
            raise NearlineError(
                "the fit has as many parameters as rows, so its errors cannot be estimated; add rows"
            )
        middle, half = (
            design.project(*self._plane),
            known.half_widths(design, self._plane.origin, level, noise),
        )
        limits = np.stack([middle - half, middle + half], axis=-1)
        return limits[:, 0] if self._is_vector else limits

    def _state(self) -> Fields:
        return super()._state() | {"uncertainty": self._uncertainty and self._uncertainty._asdict()}

    def _restore(self, state: Fields) -> None:
        super()._restore(state)
        targets, width = self._plane.weights.shape
        self._uncertainty = (
            Uncertainty.restored(state["uncertainty"], width, targets) if state["uncertainty"] else None
        )


class _NoErrors(NearlineError, AttributeError):
    """Raised by methods and by attributes alike, so that `hasattr` works."""
