"""`GradientDescentRegressor`."""

import itertools
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from nearline.estimators.linear.bases import Basis
from nearline.estimators.linear.planes import PlaneRegressor
from nearline.estimators.rows import Block
from nearline.estimators.targets import check_some_weight
from nearline.linear.numerics.extended import exact, rounded
from nearline.linear.regression import gradient_descent as descent
from nearline.linear.regression.least_squares import Plane
from nearline.linear.summary.summarise import Sample
from nearline.linear.summary.summary import Summary
from nearline.runtime import arguments
from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array, check_finite, real_array
from nearline.runtime.errors import NearlineError
from nearline.runtime.parallel.parts import Parts
from nearline.runtime.parallel.sharing import refit, update
from nearline.runtime.saved import Fields, saved_array

_TOLERANCE = 1e-12


class GradientDescentRegressor(PlaneRegressor):
    """Least squares by gradient descent on J = ½ Σ (f(x) − y)².

    Parameters
    ----------
    basis : PolynomialBasis or GaussianBasis, optional
    learning_rate : "auto" or float
        A number α gives exactly the textbook update w ← w − α∇J, with J summed over the batch. If that diverges,
        the error names a stable α. "auto" finds its own steps, in any units.
    batch_size : int, optional
        Rows for each update: all of them by default, and 1 for stochastic descent.
    max_iter : int, default 1000
        The most epochs.
    tol : float or None, default 1e-12
        Stop once the gradient is this small, in standard units. None runs every epoch.
    fit_intercept : bool, default True
    shuffle : bool, default True
        Whether batches take the rows in a new order each epoch.
    random_state : int, default 0

    Attributes
    ----------
    coef_ : array of shape (n_features,), or one for each feature of the basis
    intercept_ : float
    loss_curve_ : list of float
        J after each epoch.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> from nearline import GradientDescentRegressor
    >>> x = range(10, 201, 10)
    >>> model = GradientDescentRegressor().fit([[v] for v in x], [3 * v + 2 for v in x])
    >>> model.coef_.round(9), round(float(model.intercept_), 9), model.converged_
    (array([3.]), 2.0, True)
    """

    basis_: Basis | None = None
    _takes_sparse = True

    def __init__(
        self,
        basis: Basis | None = None,
        *,
        learning_rate: float | str = "auto",
        batch_size: int | None = None,
        max_iter: int = 1000,
        tol: float | None = _TOLERANCE,
        fit_intercept: bool = True,
        shuffle: bool = True,
        random_state: Any = 0,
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
        self, X: Any, y: Any, sample_weight: Any = None, coef_init: Any = None, intercept_init: Any = None
    ) -> Self:
        """Descend on `X`, (n_samples, n_features), and `y`, (n_samples,), from the given start or from zero."""
        self._forget()
        samples, plane = self._begin(self._read(X, y, sample_weight), coef_init, intercept_init)
        self._descend(samples, plane, None, [], arguments.integer("max_iter", self.max_iter))
        if not self.converged_ and self.tol is not None:
            remedy = "use the full batch" if self.learning_rate == "auto" else 'use learning_rate="auto"'
            remedy = (
                "use LinearRegression" if self.learning_rate == "auto" and self.batch_size is None else remedy
            )
            warn(
                f"gradient descent has not converged in {self.n_iter_:,} epochs; raise max_iter, or {remedy}",
                ConvergenceWarning,
            )
        return self

    @update
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One epoch over these rows. Automatic steps shrink as more rows have been seen."""
        if self.__sklearn_is_fitted__():
            samples = self._samples(self._read(X, y, sample_weight, first=False))
            self._descend(samples, self._plane, self._seen, self.loss_curve_, 1)
        else:
            self._descend(*self._begin(self._read(X, y, sample_weight), None, None), None, [], 1)
        return self

    def _solve(self, summary: Summary) -> None:
        """Full-batch descent without a basis takes the same steps on a summary as on its rows."""
        rows, weights = summary.as_rows()
        self.fit(rows[:, :-1], rows[:, -1], weights)

    def _begin(self, rows: Parts[Block], coef_init: Any, intercept_init: Any) -> tuple[Parts[Sample], Plane]:
        self._fit_basis(self.basis, rows)
        self._is_conditioned = (
            arguments.boolean("fit_intercept", self.fit_intercept) and self.learning_rate == "auto"
        )
        width = self._width()
        start = np.zeros(width + 1)
        for name, value, part in (
            ("coef_init", coef_init, start[:-1]),
            ("intercept_init", intercept_init, start[-1:]),
        ):
            if value is not None:
                if np.size(value) != len(part):
                    raise NearlineError(
                        f"{name} must hold {len(part)} numbers; its shape is {np.shape(value)}"
                    )
                part[:] = real_array(value, name).ravel()
                check_finite(part, name)
        if start[-1] and not self.fit_intercept:
            raise NearlineError("intercept_init needs fit_intercept=True")
        if (conversion := self._conversion()) and start[:-1].any():
            start[:-1] = conversion.from_user() @ start[:-1]
            start[-1] -= (conversion.to_user() @ start[:-1])[-1]
        return self._samples(rows), Plane(np.zeros(width), start[None, :-1], start[-1:])

    def _conversion(self) -> Any:
        return self.basis_._conversion() if self.basis_ is not None and self._is_conditioned else None

    def _descend(
        self,
        samples: Parts[Sample],
        plane: Plane,
        seen: descent.Moments | None,
        losses: list[float],
        epochs: int,
    ) -> None:
        tol = -1.0 if self.tol is None else arguments.number("tol", self.tol)
        with np.errstate(over="ignore", invalid="ignore"):
            count, own = descent.survey(samples)
            seen = seen.merge(own) if seen else own
            check_some_weight(seen.weight)
            if not own.weight:
                return
            objective = descent.Objective(
                samples, count, own.weight, seen, self.fit_intercept, self.learning_rate == "auto"
            )
            units = objective.units
            weights = np.divide(
                plane.weights[0],
                units.scales,
                out=np.zeros(len(plane.origin)),
                where=units.scales > 0,
            )
            level = plane.levels[0] + plane.weights[0] @ (units.origin - plane.origin) - units.level
            start, losses = np.append(weights, level) / units.unit, list(losses)
            for state in itertools.islice(
                self._epochs(objective, start, np.sqrt(own.weight / seen.weight), len(losses)), epochs
            ):
                losses.append(float(state.loss * units.unit * units.unit))
                if is_converged := objective.is_flat(state.w, state.gradient, tol):
                    break
            if self.tol is None:
                is_converged = objective.is_flat(state.w, state.gradient, _TOLERANCE)
        w = state.w * units.unit
        if not np.isfinite(w).all():
            raise NearlineError("gradient descent overflowed; scale X and y down")
        plane = Plane(units.origin, (w[:-1] * units.scales)[None], w[-1:] + units.level)
        user = np.append(
            exact(plane.weights[0]), exact(plane.levels) - exact(plane.weights) @ exact(plane.origin)
        )
        conversion = self._conversion()
        self._keep_plane(plane, rounded(conversion.apply(user) if conversion else user)[None])
        self._seen, self.loss_curve_, self.n_iter_ = seen, losses, len(losses)
        self.converged_ = is_converged

    def _epochs(
        self, objective: descent.Objective, start: Array, damping: float, done: int
    ) -> Iterator[descent.Epoch]:
        rows = objective.count
        size = rows if self.batch_size is None else arguments.integer("batch_size", self.batch_size)
        shuffled, seed = (
            arguments.boolean("shuffle", self.shuffle) and size < rows,
            check_random_state(self.random_state).randint(2**31),
        )
        seeds = ((seed, n) if shuffled else None for n in itertools.count(done))
        if self.learning_rate != "auto":
            return descent.textbook(
                objective,
                start,
                arguments.number("learning_rate", self.learning_rate, ends="()"),
                size,
                seeds,
            )
        if size >= rows:
            return descent.conjugate(objective, start, damping)
        return descent.variance_reduced(objective, start, size, seeds, damping)

    def _state(self) -> Fields:
        progress = {
            "losses": np.array(self.loss_curve_),
            "converged": self.converged_,
            "seen": self._seen._asdict(),
        }
        return super()._state() | progress | {"is_conditioned": self._is_conditioned}

    def _restore(self, state: Fields) -> None:
        super()._restore(state)
        self._is_conditioned, self.converged_ = bool(state["is_conditioned"]), bool(state["converged"])
        self.loss_curve_ = saved_array(state, "losses", (None,)).tolist()
        means, lengths = (
            saved_array(state["seen"], name, self._user[0].shape) for name in ("means", "lengths")
        )
        self._seen, self.n_iter_ = (
            descent.Moments(float(state["seen"]["weight"]), means, lengths),
            len(self.loss_curve_),
        )
