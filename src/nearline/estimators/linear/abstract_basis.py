"""What every basis has: the methods of a transformer for users, and an expansion for the models' kernels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import TransformerMixin, clone

from nearline.estimators.base import Estimator, by_partition
from nearline.estimators.linear.entries import LINEAR_ENTRIES
from nearline.estimators.rows import Survey, checked_rows
from nearline.linear.design.design import Design
from nearline.linear.design.expansions import Expansion
from nearline.linear.design.powers import PowerConversion, check_powers_in_range
from nearline.runtime.docstrings import documented
from nearline.runtime.errors import ArgumentError, LimitError, ModelFileError
from nearline.runtime.hints import Floats
from nearline.runtime.parallel.sharing import query, refit
from nearline.runtime.saved import Fields

_MOST_VALUES = 1 << 31  # of a transform: 16 GB


@documented(LINEAR_ENTRIES)
class Basis(TransformerMixin, Estimator):
    """A transformer that models can also expand block by block."""

    n_output_features_: int
    _fitted_when = "n_output_features_"

    def _learn(self, survey: Survey) -> None:
        """Check the arguments, and adapt to the rows."""
        raise NotImplementedError

    def _expansion(self, *, conditioned: bool = False) -> Expansion:
        """The features for kernels, or `conditioned` ones that span the same functions given a constant."""
        raise NotImplementedError

    def _conversion(self) -> PowerConversion | None:
        """What converts coefficients of the conditioned features to those of the features, or None if they agree."""
        return None

    def _names(self, columns: Sequence[str]) -> list[str]:
        """A name for each feature, given those of the columns."""
        raise NotImplementedError

    @refit
    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Adapt the basis to the rows.

        Parameters
        ----------
        $X_train
        $y_ignored
        $sample_weight

        $returns_self
        """
        self._forget()
        rows = checked_rows(self, X, None, sample_weight, None)
        self._learn(Survey(rows, self.n_features_in_))
        return self

    @by_partition
    def transform(self, X: ArrayLike) -> Floats:
        """Compute the features of each row.

        Parameters
        ----------
        $X_query

        Returns
        -------
        array of shape (n_queries, n_output_features_)
            The features, in the order of `get_feature_names_out`.
        """
        design = Design(self._fitted_input(X), self._expansion())
        if design.count * self.n_output_features_ > _MOST_VALUES:
            raise LimitError(
                f"{design.count:,} rows of {self.n_output_features_:,} features are too many to hold, and the limit is "
                f"{_MOST_VALUES:,} values; transform fewer rows, or give the basis to a model, which never holds them"
            )
        design.check_finite()
        features = np.empty((design.count, self.n_output_features_))
        for span in design.chunks(expanded=True):
            features[span] = design.features(span)
        check_powers_in_range(features)
        return features

    @query
    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> NDArray[np.object_]:
        """Name each feature.

        Parameters
        ----------
        input_features : sequence of str, optional
            The names of the columns. By default they are those seen in `fit`, or else x0, x1 and so on.

        Returns
        -------
        array of shape (n_output_features_,)
            The names, such as "x0 x1^2" or "gaussian3".
        """
        return np.array(self._names(self._checked_column_names(input_features)), object)

    @query
    def __nearline_save__(self) -> tuple[Fields, Fields]:
        if not self.__sklearn_is_fitted__():  # it is an argument of a model
            return self.get_params(), {}
        return super().__nearline_save__()

    @classmethod
    def __nearline_restore__(cls, settings: Fields, state: Fields) -> Self:
        return super().__nearline_restore__(settings, state) if state else cls(**settings)


def checked_basis(basis: object) -> Basis:
    """A model's `basis` argument, which must be one of ours."""
    if not isinstance(basis, Basis):
        raise ArgumentError(f"basis must be a PolynomialBasis or a GaussianBasis; got {basis!r}")
    return basis


def fitted_basis(basis: object, survey: Survey) -> Basis:
    """A fitted copy of a model's `basis` argument."""
    fitted: Basis = clone(checked_basis(basis))
    fitted.n_features_in_ = survey.columns
    fitted._learn(survey)
    return fitted


def restored_basis(basis: object, columns: int) -> Basis:
    """A model's fitted basis, as read from a file."""
    if not isinstance(basis, Basis) or not basis.__sklearn_is_fitted__() or basis.n_features_in_ != columns:
        raise ModelFileError("the basis does not fit the model")
    return basis
