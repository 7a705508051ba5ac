"""What predicting from neighbours involves, whoever they are and whatever they vote on."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import Bunch

from nearline.estimators.base import by_partition
from nearline.estimators.neighbors.base import NeighborsBase, Question
from nearline.estimators.neighbors.weighting import Weighting
from nearline.estimators.targets import check_some_weight, row_weights
from nearline.runtime.arrays import Array, check_finite
from nearline.runtime.errors import NearlineError
from nearline.runtime.parallel.threads import thread_count
from nearline.runtime.saved import Fields
from nearline.search import Candidates, EligibleRows, Index, Neighbourhoods, WeightedNeighbors


class Holdout(NamedTuple):
    """Group numbers, for queries that are training rows: no row votes on its own group."""

    of_queries: Array
    of_rows: Array
    usual_size: int = 1


class Voting(NeighborsBase):
    """Both arrays may run on past `n_samples_fit_`, as room for `partial_fit`."""

    bandwidth: float | None
    temperature: float
    _targets: Array  # (rows, outputs)
    _sample_weights: Array | None
    _has_silent_rows: bool  # of weight 0
    _usual_target: Array  # after a fit on Dask input: one row of `_targets` that has a vote
    _voters_only: tuple[Index, Index, Array | None] | None = None

    def _question(self, queries: Any, are_own: bool) -> Question:
        raise NotImplementedError

    def _voters(
        self, among: EligibleRows, queries: Any, spare: int
    ) -> Iterator[tuple[Array, Neighbourhoods]]:
        return _voters(among, queries, self._question(queries, spare > 0), spare)

    def _decide(self, ballots: WeightedNeighbors) -> Array:
        """One row for each query, from which `_predictions` makes what `predict` returns."""
        raise NotImplementedError

    def _predictions(self, decisions: Array) -> Array:
        raise NotImplementedError

    def _labels_of(self, targets: Array) -> Array:
        """Rows of `_targets` as the user gave them."""
        raise NotImplementedError

    def _weighting(self) -> Weighting:
        return Weighting(self._setting("weights"), self.bandwidth, self.temperature)

    def _keep_rows(self, targets: Array, weights: Array | None) -> None:
        _check_summable(weights)
        self._targets, self._sample_weights = targets.copy(), None if weights is None else weights.copy()
        self._has_silent_rows = weights is not None and not weights.all()

    def _add_rows(self, targets: Array, weights: Array | None) -> None:
        _check_summable(weights)
        used = self.n_samples_fit_
        self._targets = _appended(self._targets, used, targets)
        if weights is not None or self._sample_weights is not None:
            known = np.ones(used) if self._sample_weights is None else self._sample_weights
            self._sample_weights = _appended(
                known, used, np.ones(len(targets)) if weights is None else weights
            )
            self._has_silent_rows |= weights is not None and not weights.all()

    def _row_weights(self, rows: Array, holdout: Holdout | None = None) -> Array | None:
        """None if all are 1. `holdout.of_queries` gives, for each of the rows, the group that it votes on."""
        return None if self._sample_weights is None else self._sample_weights[rows]

    def _electorate(self, queries: Any, holdout: Holdout | None) -> EligibleRows:
        def eligible(places: Array, rows: Array) -> Array:
            allowed: Any = True if holdout is None else holdout.of_rows[rows] != holdout.of_queries[places]
            return allowed & (self._row_weights(rows) != 0) if self._has_silent_rows else allowed

        rule = eligible if holdout is not None or self._has_silent_rows else None
        searcher, numbers = self._voting_index() if self._has_silent_rows else (self._index, None)
        return EligibleRows(searcher, thread_count(self.n_jobs), rule, numbers)

    def _voting_index(self) -> tuple[Index, Array | None]:
        """Where most rows have no vote, as under bagging, the others get an index of their own."""
        known = self._voters_only
        if known is None or known[0] is not self._index:
            numbers, known = (
                np.flatnonzero(self._row_weights(np.arange(self.n_samples_fit_)) != 0),
                (self._index, self._index, None),
            )
            if 0 < 2 * len(numbers) < self.n_samples_fit_ and self.effective_metric_ != "precomputed":
                known = self._index, self._index_of(self._index.rows()[numbers]), numbers
            self._voters_only = known
        return known[1:]

    def _ballots(
        self, places: Array, found: Neighbourhoods, weighting: Weighting, holdout: Holdout | None
    ) -> WeightedNeighbors:
        weights, rows, targets = weighting.of(found), found.rows, self._targets.take(found.rows, axis=0)
        if holdout is not None:
            holdout = holdout._replace(of_queries=holdout.of_queries[places][found.owners()])
        if (own := self._row_weights(rows, holdout)) is not None:
            weights *= own
        if self._setting("include_ties") and (own is not None or targets.dtype.kind == "f"):
            order = np.lexsort(
                (*targets.T, weights, found.distances, found.owners())
            )  # so that sums round alike
            weights, rows, targets = weights[order], rows[order], targets[order]
        return WeightedNeighbors(found.starts[:-1], found.starts[1:], found.distances, rows, weights, targets)

    def _poll(self, X: Any, summarise: Callable[[WeightedNeighbors], Array]) -> Array:
        """`summarise` gives one row for each query of a part. Return them for all queries, in order."""
        queries, weighting, holdout, copies = self._queries(X), self._weighting(), None, None
        if self._relay:
            return summarise(self._relayed_ballots(queries, self._relay, weighting))
        if X is None:
            holdout = Holdout(np.arange(self.n_samples_fit_), np.arange(self.n_samples_fit_))
        elif queries.shape[0] > 1 and self.effective_metric_ != "nan_euclidean":
            check_finite(queries, "X")  # so that an error counts rows from the start
            if self._setting("include_ties") and not sparse.issparse(queries):  # few values make many ties
                queries, copies = np.unique(queries, axis=0, return_inverse=True)
        results = None
        for places, found in self._voters(self._electorate(queries, holdout), queries, X is None):
            part = summarise(self._ballots(places, found, weighting, holdout))
            if len(part) == queries.shape[0]:
                results = part
                continue
            results = (
                np.empty((queries.shape[0], *part.shape[1:]), part.dtype) if results is None else results
            )
            results[places] = part
        assert results is not None
        return results if copies is None else results[copies.ravel()]

    def _relayed_ballots(
        self, queries: Any, relay: Callable[[Question], Candidates], weighting: Weighting
    ) -> WeightedNeighbors:
        """The voters stand in for the training rows."""
        question = self._question(queries, False)
        found, (self._targets, *weights) = relay(question)
        if question.k:
            found.require(question.k)
        self._sample_weights, entries = weights[0] if weights else None, np.arange(len(found.rows))
        ballots = self._ballots(entries, found._replace(rows=entries), weighting, None)
        return ballots._replace(rows=found.rows[ballots.rows])

    def _shard_facts(self) -> Fields:
        weights = self._sample_weights
        return super()._shard_facts() | {"weight": self.n_samples_fit_ if weights is None else weights.sum()}

    def _adopt_shards(self, facts: list[Fields]) -> None:
        check_some_weight(sum(own["weight"] for own in facts))
        self._weighting()
        super()._adopt_shards(facts)

    def _put_forward(self, queries: Any, question: Question, context: Any) -> Candidates:
        if not question.is_vote:
            return super()._put_forward(queries, question, context)
        voters = self.n_samples_fit_
        if self._has_silent_rows:
            voters = np.count_nonzero(self._row_weights(np.arange(voters)) != 0)
        found = Neighbourhoods.empty(queries.shape[0])
        if voters:
            question = question._replace(k=question.k and min(question.k, voters))
            found = Neighbourhoods.of_parts(
                list(_voters(self._electorate(queries, None), queries, question, 0))
            )
        weights = () if self._sample_weights is None else (self._sample_weights[found.rows],)
        return Candidates(found, (self._shared_targets(self._targets[found.rows], context), *weights))

    def _shared_targets(self, targets: Array, context: Any) -> Array:
        """A shard's targets as the model of all partitions has them."""
        return targets

    def _made_up(self, question: Question) -> Candidates:
        found = super()._made_up(question).found
        if not question.is_vote:
            return Candidates(found)
        return Candidates(found, (self._usual_target.repeat(len(found.rows), axis=0),))

    @by_partition
    def explain(self, X: Any) -> list[Bunch]:
        """For each query, its `prediction` and the `neighbors`, `distances`, `labels` and `weights` behind it.

        The neighbours are row numbers in the training data, nearest first. Their weights sum to 1.
        """

        def describe(ballots: WeightedNeighbors) -> Array:
            labels, described = self._labels_of(ballots.targets), np.empty((len(ballots.starts), 2), object)
            for query, decision in enumerate(self._decide(ballots)):
                span = slice(ballots.starts[query], ballots.stops[query])
                own = np.lexsort((ballots.rows[span], ballots.distances[span])) + span.start
                described[query, 0], described[query, 1] = (
                    decision,
                    {
                        "neighbors": ballots.rows[own],
                        "distances": ballots.distances[own],
                        "labels": labels[own],
                        "weights": ballots.weights[own] / ballots.weights[span].sum(),
                    },
                )
            return described

        decisions, details = self._poll(X, describe).T
        predictions = self._predictions(np.stack(decisions))
        return [
            Bunch(prediction=prediction, **rest)
            for prediction, rest in zip(predictions, details, strict=True)
        ]

    def _state(self) -> Fields:
        state, weights = super()._state(), self._sample_weights
        return state | {"sample_weights": None if weights is None else weights[: self.n_samples_fit_]}

    def _restored_weights(self, state: Fields) -> Array | None:
        return row_weights(state["sample_weights"], self.n_samples_fit_)


def _voters(
    among: EligibleRows, queries: Any, question: Question, spare: int
) -> Iterator[tuple[Array, Neighbourhoods]]:
    if question.k is None:
        return among.within(queries, question.radius)
    return among.nearest(queries, question.k, include_ties=question.include_ties, spare=spare)


def _check_summable(weights: Array | None) -> None:
    if weights is not None and weights.max() > 1e290:
        raise NearlineError("sample_weight is too large to be added up; scale it down")


def _appended(room: Array, used: int, more: Array) -> Array:
    """`more` after the first `used` rows. Spare room is filled in place, where no earlier state of the model looks."""
    if used + len(more) > len(room) or not room.flags.writeable:
        return np.concatenate([room[:used], more, np.zeros_like(room[:used])])
    room[used : used + len(more)] = more
    return room
