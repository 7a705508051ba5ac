"""Answers in SciPy's shapes and containers."""

import math
from itertools import pairwise
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from nearline.runtime.arrays import Array
from nearline.runtime.hints import SparseMatrix
from nearline.runtime.parallel.threads import spans
from nearline.search import Neighbourhoods

SparseFormat: TypeAlias = Literal["dok_matrix", "coo_matrix", "dok_array", "coo_array"]
DistanceDict: TypeAlias = dict[tuple[int, int], float]
DistanceRecords: TypeAlias = NDArray[np.void]
RowLists: TypeAlias = list[int] | NDArray[np.object_]

OUTPUT_TYPES = (*get_args(SparseFormat), "dict", "ndarray")
_PAIRS_PER_STEP = 1 << 16  # Ctrl-C is heard between steps
# Where each row comes up this often on average, it pays to make it a Python int only once.
_RECURRENCES = 8
_FEW_ENTRIES = 4096


def at_ranks(distances: Array, rows: Array, k: int, ranks: Array | None, points: int) -> tuple[Array, Array]:
    """The columns of an answer that have these ranks, or the first k. One that it lacks is (inf, `points`)."""
    Neighbourhoods.check_size(len(rows) * (k if ranks is None else 1))
    wanted = np.arange(k) if ranks is None else np.asarray(ranks, np.intp) - 1
    places = np.minimum(wanted, rows.shape[1])
    one_more_column = ((0, 0), (0, 1))
    return (
        np.pad(distances, one_more_column, constant_values=math.inf).take(places, axis=1),
        np.pad(rows, one_more_column, constant_values=points).take(places, axis=1),
    )


def row_lists(found: Neighbourhoods, points: int) -> Array:
    """An object array with a Python list of rows for each query. Making these costs more than the search."""
    rows = found.rows
    if len(rows) <= _FEW_ENTRIES:
        flat = rows.tolist()
        parts = (flat[start:stop] for start, stop in pairwise(found.starts.tolist()))
        return np.fromiter(parts, object, len(found.starts) - 1)
    if len(rows) > _RECURRENCES * points:
        rows = np.arange(points).astype(object).take(rows)
    # New lists set off Python's collector, which walks all that they hold. So all are made before any is filled.
    lists: list[list[int]] = [[] for _ in range(len(found.starts) - 1)]
    for own, (start, stop) in zip(lists, pairwise(found.starts.tolist()), strict=True):
        own.extend(rows[start:stop].tolist())
    return np.fromiter(lists, object, len(lists))


def pair_set(pairs: Array) -> set[tuple[int, int]]:
    """The rows of an array with two columns."""
    result: set[tuple[int, int]] = set()
    for span in spans(len(pairs), _PAIRS_PER_STEP):
        result.update(zip(*pairs[span].T.tolist(), strict=True))
    return result


def distance_matrix(
    found: Neighbourhoods, columns: int, output_type: str
) -> SparseMatrix | DistanceDict | DistanceRecords:
    """The distances, zeros included, in one of OUTPUT_TYPES."""
    if output_type == "dict":
        return _pair_dict(found)
    owners = found.owners()
    if output_type == "ndarray":
        records = np.empty(len(owners), [("i", np.intp), ("j", np.intp), ("v", np.float64)])
        records["i"] = owners
        records["j"] = found.rows
        records["v"] = found.distances
        return records
    from scipy import sparse

    layout, interface = output_type.split("_")
    kind = sparse.coo_array if interface == "array" else sparse.coo_matrix
    return kind((found.distances, (owners, found.rows)), (len(found.starts) - 1, columns)).asformat(layout)


def _pair_dict(found: Neighbourhoods) -> DistanceDict:
    result: DistanceDict = {}
    owners = found.owners()
    for span in spans(len(owners), _PAIRS_PER_STEP):
        pairs = zip(owners[span].tolist(), found.rows[span].tolist(), strict=True)
        result.update(zip(pairs, found.distances[span].tolist(), strict=True))
    return result
