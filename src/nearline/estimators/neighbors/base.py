"""What every neighbours estimator is: its arguments, a source of neighbours, and the targets if it predicts."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from scipy import sparse
from sklearn.base import MultiOutputMixin
from sklearn.utils import Bunch, Tags
from sklearn.utils.validation import check_is_fitted

from nearline.estimators.base import Estimator
from nearline.estimators.neighbors.sources.local import (
    AlgorithmName,
    LocalSource,
    SearchSettings,
)
from nearline.estimators.neighbors.sources.metrics import EffectiveMetric, MetricLike, least_radius
from nearline.estimators.neighbors.sources.shards import ShardedFit, TargetMaker, fit_shards
from nearline.estimators.neighbors.sources.source import NeighborSource
from nearline.estimators.neighbors.voting.rules import VotingRule, explanations, reasons
from nearline.estimators.neighbors.voting.vote import Vote, VoterChoice, VoterWeighting
from nearline.estimators.neighbors.voting.weighting import DistanceWeighting
from nearline.estimators.rows import TargetReader, checked_rows
from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.errors import ArgumentError
from nearline.runtime.parallel.parts import is_dask
from nearline.runtime.parallel.sharing import snapshot
from nearline.runtime.saved import Fields
from nearline.search import WeightedNeighbors

R = TypeVar("R")

_FORMATS_WITH_EXPLICIT_ZEROS = ("csr", "csc", "coo", "lil")


class NeighborsBase(MultiOutputMixin, Estimator):
    """An estimator that holds a source of neighbours and, if it predicts, the targets of the source's rows."""

    algorithm: AlgorithmName
    leaf_size: int
    metric: MetricLike
    metric_params: Fields | None
    n_jobs: int | None
    bandwidth: float | None  # only if it predicts
    temperature: float  # likewise

    _source: NeighborSource
    _targets: Any  # the kind of `RowTargets` that suits the subclass

    _fitted_when = "n_samples_fit_"
    _takes_sparse = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    def _setting(self, name: str) -> Any:
        """An argument, or the value that cross-validation chose for it. None if the class has no such argument."""
        return getattr(self, name, None)

    # Input

    def _input(self, X: Any, reset: bool) -> Any:
        """As in scikit-learn, a fitted neighbours model or a tree stands for its rows."""
        if type(X) is np.ndarray:
            return super()._input(X, reset)
        if isinstance(X, NeighborsBase):
            X = training_rows(snapshot(X))
        elif hasattr(type(X), "query_radius") or hasattr(type(X), "query_ball_point"):
            X = np.asarray(X.data)
        elif (
            self.metric == "precomputed"
            and sparse.issparse(X)
            and X.format not in _FORMATS_WITH_EXPLICIT_ZEROS
        ):
            raise ArgumentError(
                f"Sparse matrix in {X.format!r} format is not supported: it cannot hold a distance of 0"
            )
        return super()._input(X, reset)

    def _queries(self, X: Any) -> Any:
        """`X` as the source takes it. None stays None, and Dask input is left for the source to check."""
        if X is None:
            check_is_fitted(self)
            return None
        if type(X) is not np.ndarray and is_dask(X) and self._takes_partitions():
            return X
        return self._fitted_input(X)

    def _takes_partitions(self) -> bool:
        return self.__sklearn_is_fitted__() and not self._source.is_local

    def _usual_row(self) -> Any:
        return self._source.rows()[:1]

    # Fitting

    def _forget(self) -> None:
        super()._forget()
        self.__dict__.pop("_source", None)
        self.__dict__.pop("_targets", None)

    def _search_settings(self) -> SearchSettings:
        """The arguments that a source needs. Those of queries are checked here too, so that `fit` refuses them."""
        if (k := self._setting("n_neighbors")) is not None:
            arguments.integer("n_neighbors", k)
        if (radius := self._setting("radius")) is not None:
            arguments.number("radius", radius, least_radius(self.metric), ends="[]")
        arguments.integer("leaf_size", self.leaf_size)
        return SearchSettings(
            self.metric, self._setting("p"), self.metric_params, self.algorithm, self.n_jobs
        )

    def _fit_source(self, X: Any) -> None:
        """The last step of a fit on rows in memory."""
        source = self._search_settings().source_of(X)
        self._keep_source(source, source.metric)

    def _sharded_fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        read: TargetReader | None = None,
        make_targets: TargetMaker | None = None,
    ) -> ShardedFit:
        """The source and the targets for Dask input. `read` checks a partition's y, for `make_targets`."""
        search = self._search_settings()
        if self.metric == "precomputed":
            raise ArgumentError('metric="precomputed" does not go with a fit on Dask input')
        partitions = checked_rows(self, X, y, sample_weight, read)
        return fit_shards(partitions, search, make_targets, partial(self._blank()._input, reset=False))

    def _keep_source(self, source: NeighborSource, metric: EffectiveMetric) -> None:
        """Hold the source, which makes the model count as fitted."""
        self._source = source
        self.effective_metric_ = metric.metric
        self.effective_metric_params_ = metric.parameters
        self.n_samples_fit_ = source.count

    def _extend_source(self, X: Any) -> None:
        self._source = self._source.extended(X, self.n_jobs)
        self.n_samples_fit_ = self._source.count

    # Predicting

    def _voter_choice(self, queries: Any) -> VoterChoice:
        """Who votes. The subclass that lists neighbours knows."""
        raise NotImplementedError

    def _distance_weighting(self) -> DistanceWeighting:
        return DistanceWeighting(self._setting("weights"), self.bandwidth, self.temperature, self.metric)

    def _vote(
        self, queries: Any, tally: Callable[[WeightedNeighbors], Array], finish: Callable[[Array], R]
    ) -> R:
        """The result of a vote on the checked queries. `voting.rules` describes `tally` and `finish`."""
        by_distance = self._distance_weighting()
        voters = self._voter_choice(queries)
        weighting = VoterWeighting(self._targets, by_distance, voters.include_ties)
        return self._source.vote(queries, Vote(voters, weighting, tally, finish), self.n_jobs)

    def _explain(self, X: Any, make_rule: Callable[[], VotingRule]) -> list[Bunch]:
        if is_dask(X):
            from nearline.cluster.collections import refuse_lazy

            check_is_fitted(self)
            refuse_lazy(Bunch)
        queries = self._queries(X)
        rule = make_rule()
        return self._vote(queries, partial(reasons, rule), partial(explanations, rule))

    # Model files

    def _state(self) -> Fields:
        return {
            "rows": self._source.saved_rows(),
            "metric": self.effective_metric_,
            "metric_params": self.effective_metric_params_,
        }

    def _restore(self, state: Fields) -> None:
        source = LocalSource.restored(state, self.n_features_in_, self.algorithm, self.n_jobs)
        self._keep_source(source, source.metric)

    def _prepare_queries(self) -> None:
        if not isinstance(self._source, LocalSource):
            raise ArgumentError(
                "a model that was fitted on Dask input has its rows on the workers, and cannot be warmed up"
            )
        self._source.prepare(getattr(self, "_targets", None), self.n_jobs)


def training_rows(model: NeighborsBase) -> Any:
    """The rows that a model was fitted on, read-only."""
    check_is_fitted(model)
    return model._source.rows()
