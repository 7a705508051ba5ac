"""Pairs of points within a distance: counted, or in SciPy's containers."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.parallel.threads import spans
from nearline.search.indexes.searcher import Searcher
from nearline.search.results.neighbourhoods import Neighbourhoods

OUTPUT_TYPES = ("dok_matrix", "coo_matrix", "dok_array", "coo_array", "dict", "ndarray")
# With more radii than this, one search for the largest costs less than a count for each.
_MOST_COUNTS = 32
_PAIRS_PER_STEP = 1 << 16  # Ctrl-C is heard between steps


def count_pairs(
    index: Searcher, points: Array, radii: Array, metric: Any, threads: int, weights: tuple[Any, Any]
) -> Array:
    """The pairs, or their weight, in each bin (radii[i − 1], radii[i]]. The radii increase."""
    is_weighted = any(side is not None for side in weights)
    if not is_weighted and len(radii) <= _MOST_COUNTS:
        counts = [index.count_within(points, r, metric, threads).sum() if r >= 0 else 0 for r in radii]
        return np.diff(counts, prepend=0)
    bins = np.zeros(len(radii), np.float64 if is_weighted else np.int64)
    for span, found in index.within_parts(points, radii[-1], metric, threads, True) if radii[-1] >= 0 else ():
        products = None
        if is_weighted:
            products = np.ones(len(found.rows))
            for side, rows in zip(weights, (span.start + found.owners(), found.rows), strict=True):
                products *= 1 if side is None else side[rows]
        bins += np.bincount(np.searchsorted(radii, found.distances), products, len(radii))
    return bins


def _pairs(found: Neighbourhoods) -> Iterator[tuple[slice, Iterator[tuple[int, int]]]]:
    """(query, row) for one span of the entries after another."""
    owners = found.owners()
    for span in spans(len(owners), _PAIRS_PER_STEP):
        yield span, zip(owners[span].tolist(), found.rows[span].tolist(), strict=True)


def pair_set(found: Neighbourhoods) -> set[tuple[int, int]]:
    result: set[tuple[int, int]] = set()
    for _, pairs in _pairs(found):
        result.update(pairs)
    return result


def _pair_dict(found: Neighbourhoods) -> dict[tuple[int, int], float]:
    result: dict[tuple[int, int], float] = {}
    for span, pairs in _pairs(found):
        result.update(zip(pairs, found.distances[span].tolist(), strict=True))
    return result


def row_lists(found: Neighbourhoods, points: int) -> Array:
    """An object array with a Python list of rows for each query. Making these costs more than the search."""
    # Where rows recur, each is made a Python int only once.
    rows = np.arange(points).astype(object).take(found.rows) if len(found.rows) > 8 * points else found.rows
    # New lists set off Python's collector, which walks all that they hold. So all are made before any is filled.
    lists: list[list[int]] = [[] for _ in range(len(found.starts) - 1)]
    for own, (start, stop) in zip(lists, pairwise(found.starts.tolist()), strict=True):
        own.extend(rows[start:stop].tolist())
    return np.fromiter(lists, object, len(lists))


def distance_matrix(found: Neighbourhoods, columns: int, output_type: str) -> Any:
    """The distances, zeros included, in one of OUTPUT_TYPES."""
    from scipy import sparse

    if output_type == "dict":
        return _pair_dict(found)
    owners, shape = found.owners(), (len(found.starts) - 1, columns)
    if output_type == "ndarray":
        records = np.empty(len(owners), [("i", np.intp), ("j", np.intp), ("v", np.float64)])
        records["i"], records["j"], records["v"] = owners, found.rows, found.distances
        return records
    kind = sparse.coo_array if output_type.endswith("array") else sparse.coo_matrix
    return kind((found.distances, (owners, found.rows)), shape).asformat(output_type[:3])
