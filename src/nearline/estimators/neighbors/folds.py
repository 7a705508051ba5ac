"""Held-out rows with their neighbours, searched once, from which any smaller k and any weighting can be scored."""

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearline.estimators.neighbors.knn import NearestVoting
from nearline.estimators.neighbors.voting import Holdout
from nearline.estimators.neighbors.weighting import Weighting
from nearline.runtime.arrays import Array
from nearline.search import Neighbourhoods, WeightedNeighbors

# A group that is held out is skipped among its own neighbours up to this size. Beyond it, a new index costs less.
_LARGEST_SKIPPED = 128


class Part(NamedTuple):
    """The voters of some held-out rows, which stand at `slots` in their fold."""

    model: NearestVoting
    slots: Array
    places: Array  # in `holdout`
    found: Neighbourhoods
    holdout: Holdout | None

    def ballots(self, weighting: Weighting) -> WeightedNeighbors:
        return self.model._ballots(self.places, self.found, weighting, self.holdout)

    def first(self, k: int, weighting: Weighting, whole: WeightedNeighbors) -> WeightedNeighbors:
        """The ballots of a model with this k, from those of the largest."""
        found, stops = self.found, self.found.starts[:-1] + k
        if self.model.include_ties:
            is_last = np.append(found.distances[1:] != found.distances[:-1], True)
            is_last[found.starts[1:] - 1] = True
            lasts = np.flatnonzero(is_last)
            stops = lasts[np.searchsorted(lasts, stops - 1)] + 1
        if not weighting.depends_on_k():
            return whole._replace(stops=stops)
        return self._replace(found=found.keeping(np.arange(len(found.rows)) < stops[found.owners()])).ballots(
            weighting
        )


def _trained_on(model: NearestVoting, X: Any, rows: Array | None) -> NearestVoting:
    twin = copy.copy(model)
    if rows is not None:
        twin._keep_rows(
            model._targets[rows], None if model._sample_weights is None else model._sample_weights[rows]
        )
        X = seen_from(model, X, rows, rows)
    twin._fit_index(X)
    return twin


def seen_from(model: NearestVoting, X: Any, rows: Array, train: Array) -> Any:
    """These rows of `X`, as a model that is trained on `train` takes them."""
    if model.metric != "precomputed":
        return X[rows]
    return X[rows][:, train].sorted_indices() if sparse.issparse(X) else X[np.ix_(rows, train)]


def _parts(
    model: NearestVoting, queries: Any, slots: Array, k: int, holdout: Holdout | None
) -> Iterator[Part]:
    among, spare = model._electorate(queries, holdout), holdout.usual_size if holdout else 0
    for places, found in among.nearest(queries, k, include_ties=model.include_ties, spare=spare):
        yield Part(model, slots[places], places, found, holdout)


def split_parts(model: NearestVoting, X: Any, train: Array, test: Array, k: int) -> list[Part]:
    """For the rows `test`, among the rows `train`."""
    return list(
        _parts(_trained_on(model, X, train), seen_from(model, X, test, train), np.arange(len(test)), k, None)
    )


def left_out_parts(model: NearestVoting, X: Any, groups: Array, k: int) -> list[Part]:
    """For every row, among the rows outside its group."""
    sizes = np.bincount(groups)
    parts: list[Part] = []
    if len(rows := np.flatnonzero(sizes[groups] <= _LARGEST_SKIPPED)):
        holdout = Holdout(groups[rows], groups, int(np.quantile(sizes[groups[rows]], 0.9)))
        parts += _parts(
            _trained_on(model, X, None), X if len(rows) == len(groups) else X[rows], rows, k, holdout
        )
    for group in np.flatnonzero(sizes > _LARGEST_SKIPPED):
        train, test = np.flatnonzero(groups != group), np.flatnonzero(groups == group)
        parts += [part._replace(slots=test[part.slots]) for part in split_parts(model, X, train, test, k)]
    return parts


def in_order(parts: list[Part], results: list[Array]) -> Array:
    """One row of results for each slot."""
    joined = np.empty((sum(map(len, results)), *results[0].shape[1:]), results[0].dtype)
    for part, result in zip(parts, results, strict=True):
        joined[part.slots] = result
    return joined
