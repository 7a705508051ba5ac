"""Which rows are held out, and their voters, from which any smaller k and any weighting can be scored.

A splitter's fold gets an index of its training rows. Leaving out each row, or each group, needs only one index over all
rows, since a query can skip its own group among its neighbours.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.model_selection import GroupKFold, check_cv

from nearline.estimators.neighbors.sources.local import SearchSettings
from nearline.estimators.neighbors.voting.targets import Holdout, RowTargets
from nearline.estimators.neighbors.voting.vote import VoterChoice, VoterWeighting
from nearline.estimators.neighbors.voting.weighting import DistanceWeighting
from nearline.estimators.scorers import splits_of
from nearline.estimators.targets import exact_labels
from nearline.runtime.alerts import sparing_filters
from nearline.runtime.arrays import Array
from nearline.runtime.errors import ArgumentError, DataError
from nearline.runtime.hints import Folds
from nearline.search import Neighbourhoods, WeightedNeighbors

# A group that is held out is skipped among its own neighbours up to this size. Beyond it, a new index costs less.
_LARGEST_SKIPPED = 128
# The first search has room to skip a group of this quantile of size. Only the other queries can need a second.
_USUAL_GROUP_QUANTILE = 0.9


class NeighborFold(NamedTuple):
    """Rows that are held out and scored together."""

    test: Array | slice
    train: Array | None  # None: all rows are held out, and each is predicted from those outside its group
    # The group of each held-out row, numbered from 0, if the standard error is to come from this one fold.
    groups: Array | None


class FoldPlan(NamedTuple):
    """The folds of a fit."""

    folds: list[NeighborFold]
    fewest_voters: int  # that any held-out row can learn from

    def check_r2_is_defined(self) -> None:
        """Refuse folds whose R² would be averaged, if one has no spread."""
        sizes = [len(fold.test) for fold in self.folds if not isinstance(fold.test, slice)]
        if len(sizes) > 1 and min(sizes) < 2:
            raise DataError(
                "R² is not defined on a fold of one row; use cv=None for leave-one-out, or set scoring"
            )


def plan_folds(
    cv: Folds | None, X: Any, targets: RowTargets, groups: Any, *, is_classifier: bool
) -> FoldPlan:
    """The folds that the arguments `cv` and `groups` ask for."""
    count = X.shape[0]
    groups = exact_labels(groups, "groups")
    rows = np.arange(count)
    numbers = group_numbers(groups, count)
    can_vote = targets.can_vote()
    if cv is None:
        fewest_voters = int(can_vote.sum() - np.bincount(numbers, can_vote).max())
        return FoldPlan([NeighborFold(slice(None), None, numbers)], fewest_voters)
    y = targets.decoded(targets.values)
    with sparing_filters():
        if groups is not None and isinstance(cv, int | np.integer):
            splitter = GroupKFold(cv)
        else:
            splitter = check_cv(cv, y, classifier=is_classifier)
    splits = [(rows[train], rows[test]) for train, test in splits_of(splitter, X, y, groups)]
    if not splits or not all(len(test) for _, test in splits):
        raise ArgumentError("cv gives no split, or one that holds out no row")
    folds = []
    for train, test in splits:
        gives_error = len(splits) == 1 and len(np.unique(numbers[test])) > 1
        folds.append(NeighborFold(test, train, _numbered(numbers[test]) if gives_error else None))
    return FoldPlan(folds, min(int(can_vote[train].sum()) for train, _ in splits))


def group_numbers(groups: Any, rows: int) -> Array:
    """The argument `groups` as a number from 0 for each row. By default each row is a group of its own."""
    if groups is None:
        return np.arange(rows)
    groups = exact_labels(groups, "groups")
    if np.shape(groups) != (rows,):
        raise DataError(f"groups must have the shape ({rows},); got {np.shape(groups)}")
    return _numbered(groups)


def _numbered(labels: Any) -> Array:
    return np.unique(labels, return_inverse=True)[1]


class HeldOutVoters(NamedTuple):
    """The voters, for the largest k, of some of a fold's rows."""

    slots: Array  # the places of those rows in their fold
    places: Array  # their places in `holdout.of_queries`
    found: Neighbourhoods
    targets: RowTargets  # of the rows that were searched
    holdout: Holdout | None
    include_ties: bool

    def weighted(self, by_distance: DistanceWeighting) -> WeightedNeighbors:
        """All the voters, with their weights."""
        weighting = VoterWeighting(self.targets, by_distance, self.include_ties)
        return weighting.weigh(self.places, self.found, self.holdout)

    def first(self, k: int, by_distance: DistanceWeighting, whole: WeightedNeighbors) -> WeightedNeighbors:
        """The weighted voters of a model with this k. `whole` is the result of `weighted`."""
        found = self.found
        stops = found.starts[:-1] + k
        if self.include_ties:  # each stop moves to the end of its run of equal distances
            ends_run = np.append(found.distances[1:] != found.distances[:-1], True)
            ends_run[found.starts[1:] - 1] = True
            run_ends = np.flatnonzero(ends_run)
            stops = run_ends[np.searchsorted(run_ends, stops - 1)] + 1
        if not by_distance.depends_on_k():
            return whole._replace(stops=stops)
        is_kept = np.arange(len(found.rows)) < stops[found.owners()]
        return self._replace(found=found.keeping(is_kept)).weighted(by_distance)


class HeldOutSearch(NamedTuple):
    """All rows, and how to find the voters of those that are held out."""

    X: Any
    targets: RowTargets
    settings: SearchSettings
    k: int
    include_ties: bool

    def voters_of(self, fold: NeighborFold) -> list[HeldOutVoters]:
        """The voters of all of a fold's rows, in batches."""
        if fold.train is None:
            assert fold.groups is not None
            return list(self._outside_own_group(fold.groups))
        assert isinstance(fold.test, np.ndarray)
        return list(self._among(fold.train, fold.test, slots=np.arange(len(fold.test))))

    def _outside_own_group(self, groups: Array) -> Iterator[HeldOutVoters]:
        sizes = np.bincount(groups)
        rows = np.flatnonzero(sizes[groups] <= _LARGEST_SKIPPED)
        if len(rows):
            usual_size = int(np.quantile(sizes[groups[rows]], _USUAL_GROUP_QUANTILE))
            queries = self.X if len(rows) == len(groups) else self.X[rows]
            yield from self._search(
                self.X, self.targets, queries, rows, Holdout(groups[rows], groups, usual_size)
            )
        for group in np.flatnonzero(sizes > _LARGEST_SKIPPED):
            test = np.flatnonzero(groups == group)
            yield from self._among(np.flatnonzero(groups != group), test, slots=test)

    def _among(self, train: Array, test: Array, slots: Array) -> Iterator[HeldOutVoters]:
        rows = self._seen_from(train, train)
        return self._search(rows, self.targets.subset(train), self._seen_from(train, test), slots, None)

    def _seen_from(self, train: Array, rows: Array) -> Any:
        """Some rows of `X`, as a model that is trained on the rows `train` takes them."""
        if self.settings.metric != "precomputed":
            return self.X[rows]
        if sparse.issparse(self.X):
            return self.X[rows][:, train].sorted_indices()
        return self.X[np.ix_(rows, train)]

    def _search(
        self, rows: Any, targets: RowTargets, queries: Any, slots: Array, holdout: Holdout | None
    ) -> Iterator[HeldOutVoters]:
        among = self.settings.source_of(rows).eligible_rows(targets, holdout, self.settings.n_jobs)
        choice = VoterChoice(k=self.k, include_ties=self.include_ties)
        for places, found in choice.find(among, queries, 0 if holdout is None else holdout.usual_size):
            yield HeldOutVoters(slots[places], places, found, targets, holdout, self.include_ties)


def in_fold_order(batches: list[HeldOutVoters], results: list[Array]) -> Array:
    """The results for the batches as one array, with a row for each of the fold's rows."""
    joined = np.empty((sum(map(len, results)), *results[0].shape[1:]), results[0].dtype)
    for batch, result in zip(batches, results, strict=True):
        joined[batch.slots] = result
    return joined
