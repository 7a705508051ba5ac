"""`GradientDescentRegressor`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from nearline.estimators.linear.abstract_basis import Basis
from nearline.estimators.linear.entries import LINEAR_ENTRIES
from nearline.estimators.linear.regression.plane_regressor import PlaneRegressor
from nearline.estimators.rows import Block
from nearline.estimators.targets import check_some_weight
from nearline.linear.design.plane import Plane
from nearline.linear.numerics.extended import exact, rounded
from nearline.linear.regression import gradient_descent
from nearline.linear.regression.moments import Moments, measure
from nearline.linear.regression.objective import Iterate, Objective, Scaling
from nearline.linear.summary.observations import Observations
from nearline.linear.summary.summary import Summary
from nearline.runtime import arguments
from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array, check_finite, real_array
from nearline.runtime.docstrings import documented
from nearline.runtime.errors import ArgumentError, DataError
from nearline.runtime.hints import Matrix, Seed
from nearline.runtime.parallel.parts import Parts
from nearline.runtime.parallel.sharing import refit, update
from nearline.runtime.saved import Fields, saved_array

_TOLERANCE = 1e-12  # the default, which also decides `converged_` where there is none
_SEEDS = 2**31


@documented(LINEAR_ENTRIES)
class GradientDescentRegressor(PlaneRegressor):
    """Least squares by gradient descent on J = ½ Σ (f(x) − y)².

    Parameters
    ----------
    basis : PolynomialBasis or GaussianBasis, optional
        Features to use in place of the columns, for a curve. It needs dense X.
    learning_rate : "auto" or float, default "auto"
        A number α gives exactly the textbook update w ← w − α∇J, with J summed over the batch. If that diverges,
        the error names a stable α. "auto" finds its own steps, in any units.
    batch_size : int, optional
        The rows for each update: all of them by default, and 1 for stochastic descent.
    max_iter : int, default 1000
        The most epochs.
    tol : float or None, default 1e-12
        Stop once the gradient is this small, in standard units. None runs every epoch.
    $fit_intercept
    shuffle : bool, default True
        Whether batches take the rows in a new order each epoch.
    $shuffle_seed

    Attributes
    ----------
    coef_ : array of shape (n_features,)
        The coefficient of each feature.
    intercept_ : float
        The fitted value where all features are 0.
    $optional_basis_
    loss_curve_ : list of float
        J after each epoch.
    n_iter_ : int
        The number of epochs so far.
    converged_ : bool
        Whether the last gradient was within the tolerance.
    $columns_seen

    Examples
    --------
    >>> from nearline import GradientDescentRegressor
    >>> x = range(10, 201, 10)
    >>> model = GradientDescentRegressor().fit([[v] for v in x], [3 * v + 2 for v in x])
    >>> model.coef_.round(9), round(float(model.intercept_), 9), model.converged_
    (array([3.]), 2.0, True)
    """

    basis_: Basis | None = None
    loss_curve_: list[float]
    _seen: Moments  # of all rows so far
    _takes_sparse = True

    def __init__(
        self,
        basis: Basis | None = None,
        *,
        learning_rate: float | Literal["auto"] = "auto",
        batch_size: int | None = None,
        max_iter: int = 1000,
        tol: float | None = _TOLERANCE,
        fit_intercept: bool = True,
        shuffle: bool = True,
        random_state: Seed = 0,
    ) -> None:
        self.basis = basis
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.shuffle = shuffle
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.basis is None
        return tags

    @refit
    def fit(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
    ) -> Self:
        """Descend from the given start, or from zero, until the gradient is small.

        Parameters
        ----------
        $X_train_sparse
        $y_one_target
        $sample_weight
        coef_init : array-like of shape (n_features,), optional
            The coefficients to start from, in the basis's features if there is one.
        intercept_init : float, optional
            The intercept to start from.

        $returns_self
        """
        self._forget()
        rows = self._read(X, y, sample_weight)
        self._choose_features(rows)
        start = self._starting_plane(coef_init, intercept_init)
        self._descend(self._observations(rows), start, epochs=arguments.integer("max_iter", self.max_iter))
        if not self.converged_ and self.tol is not None:
            warn(
                f"gradient descent has not converged in {self.n_iter_:,} epochs; raise max_iter, or {self._remedy()}",
                ConvergenceWarning,
            )
        return self

    @update
    def partial_fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Run one epoch over these rows.

        Automatic steps shrink as more rows have been seen.

        Parameters
        ----------
        $X_train_sparse
        $y_one_target
        $sample_weight

        $returns_self
        """
        first = not self.__sklearn_is_fitted__()
        rows = self._read(X, y, sample_weight, first=first)
        if first:
            self._choose_features(rows)
        self._descend(self._observations(rows), self._starting_plane() if first else self._plane, epochs=1)
        return self

    def _solve(self, summary: Summary) -> None:
        """Fit from a summary. Full-batch descent without a basis takes the same steps on it as on its rows."""
        rows, weights = summary.as_rows()
        self.fit(rows[:, :-1], rows[:, -1], weights)

    def _remedy(self) -> str:
        """The next thing to try when a descent is too slow."""
        if self.learning_rate != "auto":
            return 'use learning_rate="auto"'
        return "use LinearRegression" if self.batch_size is None else "use the full batch"

    def _choose_features(self, rows: Parts[Block]) -> None:
        """Fit the basis. Conditioned features need an intercept, and would not give the textbook's update."""
        self._fit_basis(self.basis, rows)
        has_intercept = arguments.boolean("fit_intercept", self.fit_intercept)
        self._is_conditioned = has_intercept and self.learning_rate == "auto"

    def _starting_plane(
        self, coef_init: ArrayLike | None = None, intercept_init: ArrayLike | None = None
    ) -> Plane:
        """The plane in the model's features that has the user's starting coefficients, or zeros."""
        weights = _starting_values("coef_init", coef_init, self._width())
        levels = _starting_values("intercept_init", intercept_init, 1)
        if levels[0] and not self.fit_intercept:
            raise ArgumentError("intercept_init needs fit_intercept=True")
        if weights.any() and (conversion := self._conversion()):
            weights = conversion.from_user() @ weights
            levels -= (conversion.to_user() @ weights)[-1]
        return Plane(np.zeros(len(weights)), weights[None], levels)

    def _descend(self, parts: Parts[Observations], start: Plane, epochs: int) -> None:
        """Run up to so many epochs from a plane, and keep the result. A fitted model adds them to its record."""
        is_continuing = self.__sklearn_is_fitted__()
        losses = list(self.loss_curve_) if is_continuing else []
        tol = None if self.tol is None else arguments.number("tol", self.tol)
        with np.errstate(over="ignore", invalid="ignore"):
            own = measure(parts)
            seen = self._seen.merge(own.moments) if is_continuing else own.moments
            check_some_weight(seen.weight)
            if not own.moments.weight:
                return
            is_automatic = self.learning_rate == "auto"
            objective = Objective(parts, own, seen, intercept=self.fit_intercept, standardise=is_automatic)
            scaling = objective.scaling
            damping = np.sqrt(own.moments.weight / seen.weight)
            iterates = self._iterates(
                objective, scaling.parameters_of(start), damping, epochs_done=len(losses)
            )
            for iterate in itertools.islice(iterates, epochs):
                losses.append(float(iterate.loss * scaling.unit * scaling.unit))
                is_converged = tol is not None and objective.is_flat(iterate, tol)
                if is_converged:
                    break
            if tol is None:
                is_converged = objective.is_flat(iterate, _TOLERANCE)
        self._keep_parameters(iterate.w, scaling)
        self._seen = seen
        self.loss_curve_ = losses
        self.n_iter_ = len(losses)
        self.converged_ = is_converged

    def _iterates(
        self, objective: Objective, start: Array, damping: float, epochs_done: int
    ) -> Iterator[Iterate]:
        """The state after each epoch of the kind of descent that the arguments ask for."""
        rows = objective.count
        batch_size = rows if self.batch_size is None else arguments.integer("batch_size", self.batch_size)
        is_shuffled = arguments.boolean("shuffle", self.shuffle) and batch_size < rows
        seed = check_random_state(self.random_state).randint(_SEEDS)
        seeds = ((seed, epoch) if is_shuffled else None for epoch in itertools.count(epochs_done))
        if self.learning_rate != "auto":
            step = arguments.number("learning_rate", self.learning_rate, ends="()")
            return gradient_descent.with_fixed_step(objective, start, step, batch_size, seeds)
        if batch_size >= rows:
            return gradient_descent.by_conjugate_gradients(objective, start, damping)
        return gradient_descent.with_reduced_variance(objective, start, batch_size, seeds, damping)

    def _keep_parameters(self, w: Array, scaling: Scaling) -> None:
        """Keep the plane that has these parameters in the units of a descent."""
        w = w * scaling.unit
        if not np.isfinite(w).all():
            raise DataError("gradient descent overflowed; scale X and y down")
        plane = Plane(scaling.origin, (w[:-1] * scaling.scales)[None], w[-1:] + scaling.level)
        intercept = exact(plane.levels) - exact(plane.weights) @ exact(plane.origin)
        fractions = np.append(exact(plane.weights[0]), intercept)
        conversion = self._conversion()
        self._keep_plane(plane, rounded(conversion.apply(fractions) if conversion else fractions)[None])

    def _state(self) -> Fields:
        return super()._state() | {
            "losses": np.array(self.loss_curve_),
            "converged": self.converged_,
            "seen": self._seen.saved(),
            "is_conditioned": self._is_conditioned,
        }

    def _restore(self, state: Fields) -> None:
        super()._restore(state)
        self._is_conditioned = bool(state["is_conditioned"])
        self.converged_ = bool(state["converged"])
        self.loss_curve_ = saved_array(state, "losses", (None,)).tolist()
        self.n_iter_ = len(self.loss_curve_)
        self._seen = Moments.restored(state["seen"], self._width())


def _starting_values(name: str, given: ArrayLike | None, count: int) -> Array:
    """A new array of the so many finite numbers in an argument, or of zeros if it is None."""
    if given is None:
        return np.zeros(count)
    if np.size(given) != count:
        raise ArgumentError(f"{name} must hold {count} numbers; its shape is {np.shape(given)}")
    values = real_array(given, name).ravel().astype(np.float64)
    check_finite(values, name)
    return values
