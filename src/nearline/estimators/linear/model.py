"""What the linear models share: a fitted plane, in the columns or in a basis.

A model keeps its function twice. `_plane` is what predicts: it is about the mean of the rows, and for polynomials in
well-conditioned features, so it loses no digits. `coef_` and `intercept_` are what the user reads. As scikit-learn
allows, the user may also set those by hand. A copy of them, `_coefficients`, shows when that has happened.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from nearline.estimators.base import Estimator
from nearline.estimators.linear.abstract_basis import Basis, fitted_basis, restored_basis
from nearline.estimators.rows import Block, Survey
from nearline.estimators.targets import check_some_weight
from nearline.linear.design.design import Design
from nearline.linear.design.expansions import Expansion
from nearline.linear.design.plane import Plane
from nearline.linear.design.powers import PowerConversion
from nearline.linear.summary.observations import Observations
from nearline.linear.summary.summarise import summarise_all
from nearline.linear.summary.summary import Summary
from nearline.runtime.alerts import ColumnsMessage
from nearline.runtime.arrays import Array, check_finite
from nearline.runtime.errors import ModelFileError
from nearline.runtime.hints import Matrix
from nearline.runtime.parallel.parts import Parts
from nearline.runtime.parallel.threads import thread_count
from nearline.runtime.saved import Fields, saved_array
from nearline.runtime.text import listed


def as_dense(coefficients: Any) -> Array:
    """The coefficients as an array, if `sparsify` or the user has made them a sparse matrix."""
    return coefficients.toarray() if sparse.issparse(coefficients) else coefficients


def design_of(X: Array | sparse.csr_array, expansion: Expansion | None, n_jobs: int | None) -> Design:
    """The design of a checked block of rows."""
    if X.dtype.kind in "iu":
        check_finite(X, "X")  # other faults show in the results, at no cost
    return Design(X, expansion, thread_count(n_jobs))


def summary_of(parts: Parts[Observations], *, will_refine: bool = False) -> Summary:
    """The summary of all the rows of a fit, which must have some weight."""
    summary = summarise_all(parts, will_refine=will_refine)
    check_some_weight(summary.weights.any())
    return summary


class LinearModel(Estimator):
    """A model that is linear in the columns, or in a basis."""

    basis_: Any
    coef_: Array
    intercept_: Any
    _plane: Plane
    _coefficients: Array  # (outputs, features + 1): `coef_` and `intercept_` as they were fitted
    _fitted_when = "coef_"
    _is_conditioned = True  # whether the plane is in the basis's conditioned features

    @property
    def _basis(self) -> Basis | None:
        """The fitted basis, or None, whether or not the class takes a basis."""
        return self.__dict__.get("basis_")

    def _conversion(self) -> PowerConversion | None:
        """What converts the plane's weights to the user's coefficients, or None if they are the same."""
        return self._basis._conversion() if self._basis is not None and self._is_conditioned else None

    def _designer(self) -> Callable[[Array], Design]:
        """A function that makes the design of a block of rows, in whichever process has them."""
        basis = self._basis
        expansion = None if basis is None else basis._expansion(conditioned=self._is_conditioned)
        return partial(design_of, expansion=expansion, n_jobs=getattr(self, "n_jobs", None))

    def _design(self, X: Array) -> Design:
        return self._designer()(X)

    def _width(self) -> int:
        """The number of features."""
        return self.n_features_in_ if self._basis is None else self._basis.n_output_features_

    def _fit_basis(self, basis: Basis | None, rows: Parts[Block]) -> None:
        if basis is not None:
            self._keep_basis(fitted_basis(basis, Survey(rows, self.n_features_in_)))

    def _keep_basis(self, basis: Basis) -> None:
        self.basis_ = basis
        if hasattr(self, "feature_names_in_"):
            basis.feature_names_in_ = self.feature_names_in_

    def _term_names(self) -> list[str]:
        """A name for each feature."""
        return _term_names(self._basis, self._column_names())

    def _about_terms(self, is_named: Array, before: str, after: str) -> ColumnsMessage:
        """The message that lists the features in a mask between two texts, and can do so for other column names."""
        basis = self._basis
        own_columns = self._column_names()
        numbers = np.flatnonzero(is_named)

        def with_names(columns: Sequence[str]) -> str:
            terms = _term_names(basis, columns)
            named = [terms[number] for number in numbers]
            if list(columns) == own_columns:
                return before + listed(named) + after
            # A table's names are not cut short: those of one column's categories differ only at their ends.
            return before + listed(["{}"] * len(named)).format(*named) + after

        return ColumnsMessage(with_names, own_columns)

    def _keep_plane(self, plane: Plane, coefficients: Array) -> None:
        """Keep the plane, and set `coef_` and `intercept_` from `coefficients`, which are (outputs, features + 1)."""
        raise NotImplementedError

    def _project(self, X: Matrix) -> Array:
        """The plane's value at each row, (rows, outputs)."""
        design, plane = self._design_and_plane(X)
        return design.project(plane)

    def _design_and_plane(self, X: Matrix) -> tuple[Design, Plane]:
        """The checked rows of a query, and the plane that is in the same features."""
        design = self._design(self._fitted_input(X))
        weights = np.reshape(as_dense(self.coef_), (-1, design.width))
        fitted = self._coefficients
        if np.array_equal(weights, fitted[:, :-1]) and np.all(self.intercept_ == fitted[:, -1]):
            return design, self._plane
        # The user has set the coefficients by hand, so they are of the basis's ordinary features.
        design = Design(design.X, None if self._basis is None else self._basis._expansion(), design.threads)
        return design, Plane(np.zeros(design.width), weights, np.broadcast_to(self.intercept_, len(weights)))

    def _state(self) -> Fields:
        return {
            "basis": self._basis,
            "plane": self._plane.saved(),
            "coefficients": self._coefficients,
            "coef": np.asarray(as_dense(self.coef_), np.float64),
            "intercept": self.intercept_,
        }

    def _restore(self, state: Fields) -> None:
        if state["basis"] is not None:
            self.basis_ = restored_basis(state["basis"], self.n_features_in_)
        width = self._width()
        plane = Plane.restored(state["plane"], width)
        self._keep_plane(plane, saved_array(state, "coefficients", (len(plane.levels), width + 1)))
        self.coef_ = saved_array(state, "coef", self.coef_.shape)
        self.intercept_ = state["intercept"]
        intercept = np.asarray(self.intercept_)  # one set by hand may be any number, or a list
        if intercept.dtype.kind not in "biuf" or intercept.shape not in ((), (1,), plane.levels.shape):
            raise ModelFileError("the intercept does not fit the rest of the model")


def _term_names(basis: Basis | None, columns: Sequence[str]) -> list[str]:
    return list(columns) if basis is None else basis._names(columns)
