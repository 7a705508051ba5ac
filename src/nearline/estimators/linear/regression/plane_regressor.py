"""What the linear regressors share: reading rows and targets, the shapes of their results, and prediction."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin

from nearline.estimators.base import by_partition
from nearline.estimators.linear.entries import LINEAR_ENTRIES
from nearline.estimators.linear.model import LinearModel
from nearline.estimators.rows import Block, checked_rows
from nearline.estimators.scores import Regressor
from nearline.estimators.targets import numeric_targets
from nearline.linear.design.plane import Plane
from nearline.linear.regression.inference import undetermined_coefficients
from nearline.linear.regression.least_squares import Solver, check_coefficients_in_range
from nearline.linear.summary.observations import Observations
from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array, check_finite, real_array
from nearline.runtime.docstrings import documented
from nearline.runtime.errors import ArgumentError, DataError
from nearline.runtime.hints import Floats, Matrix
from nearline.runtime.parallel.parts import Parts
from nearline.runtime.saved import Fields

# Beyond this condition number, rounding in the data alone leaves fewer than four digits of the coefficients.
_NEARLY_DEPENDENT = 1e12


def checked_penalties(name: str, value: ArrayLike) -> Array:
    """An argument that holds one or more penalties, as an array of finite numbers of at least 0."""
    alphas = np.atleast_1d(real_array(value, name)).astype(np.float64)
    check_finite(alphas, name)
    if alphas.ndim != 1 or not len(alphas) or alphas.min() < 0:
        raise ArgumentError(f"{name} must hold numbers of at least 0; got {value!r}")
    return alphas


@documented(LINEAR_ENTRIES)
class PlaneRegressor(Regressor, LinearModel):
    """A regressor that predicts from a plane through the mean of the rows, which loses no digits to an offset."""

    _is_vector: bool  # whether y had one dimension
    _drops_single_target = False  # scikit-learn's ridge treats a one-column y as a vector

    def _read(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None, *, first: bool = True
    ) -> Parts[Block]:
        """The checked rows, with their targets as (rows, targets). After the `first` call, they must be as before."""
        several = isinstance(self, MultiOutputMixin)  # as in the tags, which are slow to build
        rows = checked_rows(self, X, y, sample_weight, partial(numeric_targets, several=several), first=first)
        if first:
            self._is_vector = np.ndim(rows.whole().y if rows.is_local else y) == 1 or not several
        return rows.map(partial(_by_target, None if first else len(self._plane.levels)))

    def _observations(self, rows: Parts[Block]) -> Parts[Observations]:
        """The rows in the model's features."""
        designer = self._designer()
        return rows.map(lambda block: Observations(designer(block.X), block.y, block.weights))

    def _squeezed(self, by_target: Array) -> Any:
        """An array with an entry for each target, or its only entry where the user expects no such axis."""
        if self._is_vector or (self._drops_single_target and len(by_target) == 1):
            return by_target[0]
        return by_target

    def _keep_plane(self, plane: Plane, coefficients: Array) -> None:
        check_coefficients_in_range(coefficients)
        self._plane = plane
        self._coefficients = coefficients
        intercepts = coefficients[0, -1] if self._is_vector else coefficients[:, -1].copy()
        self.intercept_ = intercepts if getattr(self, "fit_intercept", True) else 0.0
        self.coef_ = self._squeezed(coefficients[:, :-1].copy())

    def _warn_of_dependence(self, solver: Solver) -> None:
        """Warn if the features of an unpenalised fit are dependent, or nearly so."""
        if solver.rank < solver.width:
            rows = solver.summary.rows
            has_few_rows = rows - solver.intercept < solver.width
            where = f" in these {rows} rows" if has_few_rows else ""
            remedy = "add rows, drop columns" if has_few_rows else "drop columns"
            message = self._about_terms(
                undetermined_coefficients(solver),
                before=f"rank deficient ({solver.rank} of {solver.width}): the columns ",
                after=f" are constant or linearly dependent{where}, so the coefficients are those of minimum norm; "
                f"{remedy} or use a penalty",
            )
            warn(message)
        elif solver.condition > _NEARLY_DEPENDENT:
            warn(
                f"the columns are nearly dependent (condition number {solver.condition:.1e}), so the coefficients "
                "are sensitive to the last digits of the data; drop columns or use a penalty"
            )

    @by_partition
    def predict(self, X: Matrix) -> Floats:
        """Predict the target of each row.

        Parameters
        ----------
        $X_query

        Returns
        -------
        array of shape (n_queries,) or (n_queries, n_targets)
            The fitted values.
        """
        return self._squeezed(self._project(X).T).T

    def _state(self) -> Fields:
        return super()._state() | {"is_vector": self._is_vector}

    def _restore(self, state: Fields) -> None:
        self._is_vector = bool(state["is_vector"])
        super()._restore(state)


def _by_target(targets: int | None, block: Block) -> Block:
    """The block with a column of y for each target, whose number is checked if it is known."""
    y = block.y.reshape(len(block.y), -1)
    if targets not in (None, y.shape[1]):
        raise DataError(f"y must have {targets} targets, as before; its shape is {block.y.shape}")
    return block._replace(y=y)
