"""The source of neighbours whose rows are in this process.

Listing neighbours is one call to the index. A vote finds the voters of a bounded part of the queries at a time, tallies
them and lets them go, so its memory does not grow with the number of queries times k. Rows of weight 0, and the rows
that a query holds out, are skipped during the search, so that k rows still vote.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np
from scipy import sparse

from nearline.estimators.base import canonical
from nearline.estimators.neighbors.sources.metrics import (
    EffectiveMetric,
    MetricLike,
    effective_metric,
    warn_of_conversion,
)
from nearline.estimators.neighbors.voting.targets import Holdout, RowTargets
from nearline.estimators.neighbors.voting.vote import Vote
from nearline.runtime import arguments
from nearline.runtime.arrays import Array, check_finite
from nearline.runtime.errors import NearlineError
from nearline.runtime.parallel.threads import thread_count
from nearline.runtime.saved import Fields, saved_array
from nearline.search import (
    Algorithm,
    EligibleRows,
    Index,
    Metric,
    Neighbourhoods,
    make_metric,
    restored_dense_rows,
    saved_dense_rows,
)

R = TypeVar("R")
AlgorithmName: TypeAlias = Literal["auto", "kd_tree", "ball_tree", "brute"]

_ALGORITHMS: dict[str, Algorithm] = {"auto": "auto", "kd_tree": "tree", "ball_tree": "tree", "brute": "scan"}
# Where a smaller share of the rows have a vote, as under bagging, a search would skip more rows than it keeps.
_LEAST_VOTING_SHARE = 0.5


class SearchSettings(NamedTuple):
    """The arguments of an estimator that say how its rows are searched. They are checked when they are used."""

    metric: MetricLike
    p: float | None
    metric_params: Fields | None
    algorithm: AlgorithmName
    n_jobs: int | None

    def source_of(self, X: Any) -> "LocalSource":
        """The source over a copy of these rows, dense or CSR."""
        warn_of_conversion(self.metric, X)
        metric = effective_metric(self.metric, self.p, self.metric_params)
        return LocalSource.of(X, metric, self.algorithm, self.n_jobs)


class _VoterIndex(NamedTuple):
    """The index in which to look for the voters among some targets."""

    targets: RowTargets
    searched: Index
    numbers: Array | None  # of its rows, if it holds only those that vote


class LocalSource:
    """A `NeighborSource` over one index."""

    is_local = True

    def __init__(self, index: Index, metric: EffectiveMetric) -> None:
        self.index = index
        self.metric = metric
        self.count = index.shape[0]
        self._voter_index: _VoterIndex | None = None  # a cache, which threads may fill twice without harm

    @classmethod
    def of(
        cls, X: Any, metric: EffectiveMetric, algorithm: AlgorithmName, n_jobs: int | None
    ) -> "LocalSource":
        """The source over a copy of these rows, dense or CSR."""
        measure = make_metric(metric.metric, X.shape[1], metric.parameters)
        return cls(Index(X, measure, _algorithm(algorithm), threads=thread_count(n_jobs)), metric)

    @classmethod
    def restored(
        cls, state: Fields, columns: int, algorithm: AlgorithmName, n_jobs: int | None
    ) -> "LocalSource":
        """The source over the rows in a model file, which it does not copy."""
        metric = EffectiveMetric(state["metric"], state["metric_params"])
        measure = make_metric(metric.metric, columns, metric.parameters)
        rows = _restored_rows(state, columns, measure)
        return cls(
            Index(rows, measure, _algorithm(algorithm), threads=thread_count(n_jobs), owns_rows=True), metric
        )

    def prepare(self, targets: RowTargets | None, n_jobs: int | None) -> None:
        threads = thread_count(n_jobs)
        self.index.prepare(threads=threads)
        if targets is not None and targets.has_silent_rows:
            self._index_of_voters(targets, threads).searched.prepare(threads=threads)

    def nearest(self, queries: Any, k: int, finish: Callable[[Array, Array], R], n_jobs: int | None) -> R:
        threads = thread_count(n_jobs)
        if queries is None:
            distances, rows = self.index.nearest_others(k, threads=threads)
            may_lack_entries = self.index.is_sparse
        else:
            distances, rows = self.index.nearest(queries, k, threads=threads)
            may_lack_entries = not isinstance(queries, np.ndarray)
        if may_lack_entries:  # a precomputed graph holds only some distances
            Neighbourhoods.of_table(distances, rows).keeping(rows.ravel() < self.count).require(k)
        return finish(distances, rows)

    def within(
        self,
        queries: Any,
        radius: Any,
        finish: Callable[[Neighbourhoods], R],
        n_jobs: int | None,
        *,
        by_row: bool,
    ) -> R:
        threads = thread_count(n_jobs)
        if queries is None:
            return finish(self.index.within_others(radius, threads=threads, by_row=by_row))
        return finish(self.index.within(queries, radius, threads=threads, by_row=by_row))

    def vote(self, queries: Any, vote: Vote[R], n_jobs: int | None) -> R:
        if queries is None:
            each_alone = np.arange(self.count)
            return vote.finish(self._tallies(self.rows(), vote, Holdout(each_alone, each_alone), n_jobs))
        if queries.shape[0] > 1 and self.metric.metric != "nan_euclidean":
            check_finite(queries, "X")  # so that an error counts rows from the start, and not within a part
            if vote.include_ties and not sparse.issparse(queries):
                # Data with few values has many ties, which are costly, and many equal queries.
                distinct, places = np.unique(queries, axis=0, return_inverse=True)
                return vote.finish(self._tallies(distinct, vote, None, n_jobs)[places.ravel()])
        return vote.finish(self._tallies(queries, vote, None, n_jobs))

    def _tallies(self, queries: Any, vote: Vote[R], holdout: Holdout | None, n_jobs: int | None) -> Array:
        """The tally of each query, in the order of the queries."""
        among = self.eligible_rows(vote.weighting.targets, holdout, n_jobs)
        tallies = None
        for places, found in vote.voters.find(among, queries, 0 if holdout is None else holdout.usual_size):
            part = vote.tally(vote.weighting.weigh(places, found, holdout))
            if len(part) == queries.shape[0]:
                tallies = part
                continue
            if tallies is None:
                tallies = np.empty((queries.shape[0], *part.shape[1:]), part.dtype)
            tallies[places] = part
        assert tallies is not None
        return tallies

    def eligible_rows(self, targets: RowTargets, holdout: Holdout | None, n_jobs: int | None) -> EligibleRows:
        """The rows that may vote on a query: those with some weight, outside the query's own group."""
        threads = thread_count(n_jobs)
        if holdout is None and not targets.has_silent_rows:
            return EligibleRows(self.index, threads)

        def is_eligible(places: Array, rows: Array) -> Array:
            if holdout is None:
                return targets.can_vote(rows)
            is_outside = holdout.of_rows[rows] != holdout.of_queries[places]
            return is_outside & targets.can_vote(rows) if targets.has_silent_rows else is_outside

        if not targets.has_silent_rows:
            return EligibleRows(self.index, threads, is_eligible)
        voters = self._index_of_voters(targets, threads)
        return EligibleRows(voters.searched, threads, is_eligible, voters.numbers)

    def _index_of_voters(self, targets: RowTargets, threads: int) -> _VoterIndex:
        """The whole index or, where few rows have a vote, one of those rows alone."""
        known = self._voter_index
        if known is not None and known.targets is targets:
            return known
        numbers = np.flatnonzero(targets.can_vote())
        if 0 < len(numbers) < _LEAST_VOTING_SHARE * self.count and self.metric.metric != "precomputed":
            index = Index(self.rows()[numbers], self.index.metric, self.index.algorithm, threads=threads)
            known = _VoterIndex(targets, index, numbers)
        else:
            known = _VoterIndex(targets, self.index, None)
        self._voter_index = known
        return known

    def rows(self) -> Any:
        return self.index.rows()

    def saved_rows(self) -> Any:
        rows = self.index.saved_rows()
        if self.index.is_sparse:
            return {"values": rows.data, "columns": rows.indices, "starts": rows.indptr}
        return saved_dense_rows(rows)

    def extended(self, more_rows: Any, n_jobs: int | None) -> "LocalSource":
        if self.metric.metric == "precomputed":
            raise NearlineError("partial_fit cannot add to a precomputed matrix; fit on the whole matrix")
        return LocalSource(self.index.extended(more_rows, threads=thread_count(n_jobs)), self.metric)


def _restored_rows(state: Fields, columns: int, metric: Metric) -> Any:
    """The checked inverse of `saved_rows`, whose result is `state["rows"]`."""
    parts = state["rows"]
    if not isinstance(parts, dict) or "bits" in parts:
        return restored_dense_rows(state, columns, metric)
    values = saved_array(parts, "values", (None,), "f")
    indices = saved_array(parts, "columns", (None,), "i")
    starts = saved_array(parts, "starts", (None,), "i")
    return canonical(sparse.csr_array((values, indices, starts), (len(starts) - 1, columns)))


def _algorithm(name: AlgorithmName) -> Algorithm:
    return _ALGORITHMS[arguments.choice("algorithm", name, _ALGORITHMS)]
