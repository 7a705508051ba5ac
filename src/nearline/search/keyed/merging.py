"""Joining the answers of several segments, in the order of (distance, id)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.search.results.neighbourhoods import Neighbourhoods

NO_INTEGER_ID = -1  # stands in an empty place. Among strings, None does


class SegmentAnswer(NamedTuple):
    """The nearest rows of one segment, of shape (queries, up to k)."""

    distances: Array
    ids: Array  # any id at all, in an empty place
    is_empty: Array | None  # None if no place can be


def no_ids(shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """Empty places, among ids of this type."""
    return np.full(shape, None if dtype.kind == "O" else NO_INTEGER_ID, dtype)


def merged_nearest(
    answers: Sequence[SegmentAnswer], shape: tuple[int, int], dtype: np.dtype
) -> SegmentAnswer:
    """The k best of the answers, where `shape` is (queries, k). An empty place has an infinite distance and no id."""
    count, k = shape
    if len(answers) == 1 and answers[0].ids.shape == shape and answers[0].is_empty is None:
        return answers[0]
    # While they are sorted, empty places are NaN, which comes after a row that is infinitely far.
    all_distances = []
    all_ids = []
    missing = k
    may_be_short = False
    for distances, ids, is_empty in answers:
        if is_empty is not None:
            distances[is_empty] = math.nan
            may_be_short = True
        all_distances.append(distances)
        all_ids.append(ids)
        missing -= ids.shape[1]
    if missing > 0:
        all_distances.append(np.full((count, missing), math.nan))
        all_ids.append(no_ids((count, missing), dtype))
    distances = np.concatenate(all_distances, axis=1)
    ids = np.concatenate(all_ids, axis=1)
    if len(answers) > 1:
        best = np.lexsort((_tie_keys(distances, ids), distances))[:, :k]
        if count > 1:
            best += np.arange(0, ids.size, ids.shape[1])[:, None]
        distances = distances.take(best)
        ids = ids.take(best)
    if not (may_be_short or missing > 0):
        return SegmentAnswer(distances, ids, None)
    is_empty = np.isnan(distances)
    distances[is_empty] = math.inf
    ids[is_empty] = no_ids((), dtype)
    return SegmentAnswer(distances, ids, is_empty)


def merged_within(
    parts: Sequence[tuple[Array, Neighbourhoods]], queries: int, dtype: np.dtype
) -> Neighbourhoods:
    """The neighbourhoods of all queries, with ids for rows. Each part has the numbers of some queries, and theirs."""
    if not parts:
        return Neighbourhoods.empty(queries)._replace(rows=np.empty(0, dtype))
    if len(parts) == 1 and len(parts[0][0]) == queries:
        return parts[0][1]
    Neighbourhoods.check_size(sum(len(found.rows) for _, found in parts))
    owners = np.concatenate([places[found.owners()] for places, found in parts])
    distances = np.concatenate([found.distances for _, found in parts])
    ids = np.concatenate([found.rows for _, found in parts])
    order = np.lexsort((_tie_keys(distances, ids), distances, owners))
    return Neighbourhoods(
        np.searchsorted(owners[order], np.arange(queries + 1)), distances[order], ids[order]
    )


def _tie_keys(distances: Array, ids: Array) -> Array:
    """Integers that order entries of equal distance as their ids do. Strings are slow, so only tied ones are ranked."""
    if ids.dtype.kind != "O":
        return ids
    _, places, counts = np.unique(distances.ravel(), return_inverse=True, return_counts=True, equal_nan=False)
    is_tied = (counts[places] > 1).reshape(ids.shape)
    keys = np.zeros(ids.shape, np.int64)
    keys[is_tied] = np.unique(ids[is_tied], return_inverse=True)[1]
    return keys
