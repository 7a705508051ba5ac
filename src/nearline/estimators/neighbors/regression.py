"""Regression by the mean of the neighbours' targets, whichever those are."""

from __future__ import annotations

from functools import partial
from typing import Any, Literal, Self, overload

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch

from nearline.estimators.base import by_partition
from nearline.estimators.neighbors.base import NeighborsBase
from nearline.estimators.neighbors.entries import ENTRIES
from nearline.estimators.neighbors.voting.rules import Averaging
from nearline.estimators.neighbors.voting.targets import NumericTargets
from nearline.estimators.scores import Regressor
from nearline.estimators.targets import numeric_targets, row_weights
from nearline.runtime.arrays import real_array
from nearline.runtime.docstrings import documented
from nearline.runtime.errors import ArgumentError
from nearline.runtime.hints import Floats, Matrix
from nearline.runtime.parallel.parts import is_dask
from nearline.runtime.parallel.sharing import query, refit
from nearline.runtime.saved import Fields, saved_array
from nearline.search import WeightedNeighbors


@documented(ENTRIES)
class NeighborsRegressor(Regressor, NeighborsBase):
    """The methods of a regressor. A class of `queries` says who votes."""

    _targets: NumericTargets

    @refit
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Remember the rows and their targets.

        Parameters
        ----------
        $X_to_index
        $y_targets
        $sample_weight_of_votes

        $returns_self
        """
        self._forget()
        if is_dask(X):
            fitted = self._sharded_fit(X, y, sample_weight, numeric_targets, NumericTargets.of)
            self._keep_targets(fitted.targets)
            self._keep_source(fitted.source, fitted.metric)
        else:
            X = self._input(X, reset=True)
            self._fit_targets(y, sample_weight, X.shape[0])
            self._fit_source(X)
        return self

    @overload
    def predict(self, X: Matrix | None, return_std: Literal[False] = ...) -> Floats: ...

    @overload
    def predict(self, X: Matrix | None, return_std: Literal[True]) -> tuple[Floats, Floats]: ...

    @overload
    def predict(self, X: Matrix | None, return_std: bool) -> Floats | tuple[Floats, Floats]: ...

    @by_partition
    def predict(self, X: Matrix | None, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """Predict the weighted mean of the neighbours' targets.

        Parameters
        ----------
        $X_to_predict
        return_std : bool, default False
            Whether to return the spread of the neighbours' targets too.

        Returns
        -------
        means : float64 array of shape (n_queries,) or (n_queries, n_targets)
            The predictions.
        stds : float64 array of the same shape
            The weighted standard deviation of the neighbours' targets. Only with `return_std`.
        """
        queries = self._queries(X)
        rule = self._rule()
        if return_std:
            return self._vote(queries, rule.decide_with_spread, rule.means_and_spreads)
        return self._vote(queries, rule.decide, rule.predictions)

    @by_partition
    def predict_quantiles(self, X: Matrix | None, quantiles: ArrayLike = (0.25, 0.5, 0.75)) -> Floats:
        """Give weighted quantiles of the neighbours' targets.

        With equal weights they are those of `numpy.quantile`.

        Parameters
        ----------
        $X_to_predict
        quantiles : float or array-like, default (0.25, 0.5, 0.75)
            The levels, from 0 to 1.

        Returns
        -------
        float64 array
            The quantiles, in the shape of the result of `predict` followed by that of `quantiles`.
        """
        levels = real_array(quantiles, "quantiles").astype(np.float64)
        if not (levels.size and ((levels >= 0) & (levels <= 1)).all()):
            raise ArgumentError(f"quantiles must be numbers from 0 to 1; got {quantiles!r}")
        queries = self._queries(X)
        tally = partial(WeightedNeighbors.quantiles, levels=levels.ravel())
        return self._vote(queries, tally, partial(self._rule().shaped_quantiles, levels.shape))

    @query
    def explain(self, X: Matrix | None) -> list[Bunch]:
        """Give each prediction with the neighbours behind it.

        $explain_sections
        """
        return self._explain(X, self._rule)

    def _rule(self) -> Averaging:
        return Averaging(self._targets)

    def _fit_targets(self, y: Any, sample_weight: Any, rows: int) -> None:
        self._keep_targets(
            NumericTargets.of(numeric_targets(self, y, rows), row_weights(sample_weight, rows))
        )

    def _keep_targets(self, targets: NumericTargets) -> None:
        """Hold the targets, and refuse now the arguments that a vote on them would refuse."""
        self._targets = targets
        self._distance_weighting()

    def _add_rows(self, X: Any, y: Any, sample_weight: Any) -> None:
        """The work of `partial_fit`."""
        if not self.__sklearn_is_fitted__():
            self.fit(X, y, sample_weight)
            return
        X = self._fitted_input(X)
        values = numeric_targets(self, y, X.shape[0])
        weights = row_weights(sample_weight, X.shape[0], may_all_be_zero=True)
        self._extend_source(X)
        self._targets = self._targets.extended(values, weights)

    def _state(self) -> Fields:
        return super()._state() | self._targets.state()

    def _restore(self, state: Fields) -> None:
        super()._restore(state)
        values = numeric_targets(self, saved_array(state, "targets"), self.n_samples_fit_)
        self._targets = NumericTargets.of(values, row_weights(state["sample_weights"], self.n_samples_fit_))
