"""A vote as a request: who votes, with what weight, and how the result is made."""

from collections.abc import Callable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from nearline.estimators.neighbors.voting.targets import Holdout, RowTargets
from nearline.estimators.neighbors.voting.weighting import DistanceWeighting
from nearline.runtime.arrays import Array
from nearline.search import Candidates, EligibleRows, Neighbourhoods, WeightedNeighbors

R = TypeVar("R")


class VoterChoice(NamedTuple):
    """Who votes on a query: its `k` nearest rows that have a vote, or else those within `radius`."""

    k: int | None = None
    radius: float | None = None
    include_ties: bool = False  # then every row at the k-th distance votes

    def find(
        self, among: EligibleRows, queries: Any, spare: int = 0
    ) -> Iterator[tuple[Array, Neighbourhoods]]:
        """The numbers of some queries and their voters, until all are done. `spare` rows are likely to be skipped."""
        if self.k is None:
            return among.within(queries, self.radius)
        return among.nearest(queries, self.k, include_ties=self.include_ties, spare=spare)


class VoterWeighting(NamedTuple):
    """What gives each voter its target and its weight: that of its distance times that of its row."""

    targets: RowTargets
    by_distance: DistanceWeighting
    include_ties: bool

    def weigh(self, places: Array, found: Neighbourhoods, holdout: Holdout | None) -> WeightedNeighbors:
        """The weighted voters of the queries numbered `places`, from the rows of `targets`."""
        if holdout is not None:
            holdout = holdout._replace(of_queries=holdout.of_queries[places][found.owners()])
        values = self.targets.values.take(found.rows, axis=0)
        return self.weigh_given(found, values, self.targets.weights_of(found.rows, holdout))

    def weigh_given(
        self, found: Neighbourhoods, values: Array, row_weights: Array | None = None
    ) -> WeightedNeighbors:
        """The weighted voters, from a target and a row weight for each entry of `found`."""
        rows = found.rows
        weights = self.by_distance.of(found)
        if row_weights is not None:
            weights *= row_weights
        if self.include_ties and (row_weights is not None or values.dtype.kind == "f"):
            # Tied voters are put in an order that owes nothing to their row numbers, so that sums round alike.
            order = np.lexsort((*values.T, weights, found.distances, found.owners()))
            rows = rows[order]
            weights = weights[order]
            values = values[order]
        return WeightedNeighbors(found.starts[:-1], found.starts[1:], found.distances, rows, weights, values)


class Vote(NamedTuple, Generic[R]):
    """All that a source of neighbours needs to make a prediction. `rules` describes `tally` and `finish`.

    It may be sent to other processes, so it must not hold the estimator.
    """

    voters: VoterChoice
    weighting: VoterWeighting
    tally: Callable[[WeightedNeighbors], Array]
    finish: Callable[[Array], R]

    @property
    def k(self) -> int | None:
        return self.voters.k

    @property
    def include_ties(self) -> bool:
        return self.voters.include_ties

    def result_of(self, candidates: Candidates) -> R:
        """The result from these voters. Their `cargo` holds their targets and, unless all are 1, their row weights."""
        if self.k is not None:
            candidates.found.require(self.k)
        return self.finish(self.tally(self.weighting.weigh_given(candidates.found, *candidates.cargo)))

    def empty_result(self) -> R:
        """The result for no queries, which has the type and the other dimensions of every result."""
        return self.result_of(Candidates(Neighbourhoods.empty(0), (self.weighting.targets.values[:0],)))
