"""Regression by the mean of the neighbours' targets."""

import math
from functools import partial
from typing import Any, Self

import numpy as np

from nearline.estimators.base import by_partition
from nearline.estimators.neighbors.voting import Voting
from nearline.estimators.rows import Block
from nearline.estimators.scores import Regressor
from nearline.estimators.targets import numeric_targets, row_weights
from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array, real_array
from nearline.runtime.errors import NearlineError
from nearline.runtime.parallel.parts import is_dask
from nearline.runtime.parallel.sharing import refit, update
from nearline.runtime.saved import Fields, saved_array
from nearline.search import WeightedNeighbors


class Averaging(Regressor, Voting):
    @refit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Remember `X`, (n_samples, n_features), and its targets `y`, (n_samples,) or (n_samples, n_outputs).

        `sample_weight` multiplies a row's weight. A row of weight 0 is passed over, as if it were not there.
        """
        if is_dask(X):
            self._fit_shards(X, y, sample_weight, numeric_targets)
        else:
            self._fit_index(self._learn_targets(X, y, sample_weight))
        return self

    def _learn_targets(self, X: Any, y: Any, sample_weight: Any) -> Any:
        """All of a fit but the index. Return the checked `X`."""
        self._forget()
        X = self._input(X, reset=True)
        self._keep_targets(numeric_targets(self, y, X.shape[0]), row_weights(sample_weight, X.shape[0]))
        self._weighting()
        return X

    def _keep_targets(self, targets: Array, weights: Array | None) -> None:
        self._target_shape = targets.shape[1:]
        self._keep_rows(targets.reshape(len(targets), -1), weights)

    def _fit_shard(self, block: Block) -> None:
        self._keep_targets(block.y, block.weights)
        super()._fit_shard(block)

    def _shard_facts(self) -> Fields:
        return super()._shard_facts() | {"target_shape": self._target_shape}

    def _adopt_shards(self, facts: list[Fields]) -> None:
        self._target_shape = facts[0]["target_shape"]
        self._usual_target = np.zeros((1, math.prod(self._target_shape)))
        super()._adopt_shards(facts)

    def _decide(self, ballots: WeightedNeighbors) -> Array:
        return ballots.moments(with_spread=False)

    def _predictions(self, decisions: Array) -> Array:
        if np.isnan(decisions[:, 0, 0]).any():
            warn("One or more samples have no neighbors within specified radius; predicting NaN.")
        return self._labels_of(decisions[:, :, 0])

    def _labels_of(self, targets: Array) -> Array:
        return np.ascontiguousarray(targets).reshape(-1, *self._target_shape)

    @by_partition
    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The float64 means, (n_queries,) or (n_queries, n_outputs). With None, leave-one-out.

        With `return_std`, also the weighted standard deviation of the neighbours' targets, in the same shape.
        """
        moments = self._poll(X, partial(WeightedNeighbors.moments, with_spread=bool(return_std)))
        means = self._predictions(moments)
        return (means, self._labels_of(moments[:, :, 1])) if return_std else means

    @by_partition
    def predict_quantiles(self, X: Any, quantiles: Any = (0.25, 0.5, 0.75)) -> Array:
        """Weighted quantiles of the neighbours' targets: the shape of `predict`, followed by that of `quantiles`.

        With equal weights they are those of `numpy.quantile`.
        """
        levels = real_array(quantiles, "quantiles").astype(np.float64)
        if not (levels.size and ((levels >= 0) & (levels <= 1)).all()):
            raise NearlineError(f"quantiles must be numbers from 0 to 1; got {quantiles!r}")
        results = self._poll(X, partial(WeightedNeighbors.quantiles, levels=levels.ravel()))
        return results.reshape(*self._predictions(results).shape, *levels.shape)

    def _state(self) -> Fields:
        return super()._state() | {"targets": self._labels_of(self._targets[: self.n_samples_fit_])}

    def _restore(self, state: Fields) -> None:
        super()._restore(state)
        targets = numeric_targets(self, saved_array(state, "targets"), self.n_samples_fit_)
        self._keep_targets(targets, self._restored_weights(state))


class GrowingAveraging(Averaging):
    @update
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows, with the same answers as one `fit` on all of them."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, sample_weight)
        X = self._fitted_input(X)
        targets = numeric_targets(self, y, X.shape[0]).reshape(X.shape[0], -1)
        if targets.shape[1] != (outputs := math.prod(self._target_shape)):
            raise NearlineError(f"y has {targets.shape[1]} outputs, but had {outputs} before")
        weights, index = row_weights(sample_weight, len(targets), True), self._extended_index(X)
        self._add_rows(targets, weights)
        self._index, self.n_samples_fit_ = index, index.shape[0]
        return self
