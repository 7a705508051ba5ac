"""`VectorIndex`: exact search over vectors that have ids, and that come and go."""

from __future__ import annotations

import math
from collections.abc import Iterator
from copy import deepcopy
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearline.runtime import arguments
from nearline.runtime.arrays import Array, real_array
from nearline.runtime.docstrings import documented
from nearline.runtime.errors import ArgumentError, DataError, ModelFileError, NearlineError
from nearline.runtime.hints import Floats
from nearline.runtime.parallel.sharing import UpdateLock
from nearline.runtime.parallel.threads import thread_count
from nearline.runtime.saved import Fields
from nearline.search import (
    METRIC_PARAMETERS,
    NO_INTEGER_ID,
    IndexLayout,
    KeyedIndex,
    KeyedRows,
    make_metric,
    restored_dense_rows,
    saved_dense_rows,
)
from nearline.vectors.contents import Contents, GroupCodes, restored_groups, restored_keys
from nearline.vectors.keys import (
    INTEGERS,
    Key,
    Keys,
    UnknownIdError,
    is_one,
    read_keys,
    read_keys_in_order,
    shown,
)

Ids = NDArray[np.int64] | NDArray[np.object_]

_METRICS = [name for name in METRIC_PARAMETERS if name not in ("precomputed", "pyfunc")]
_SMALL_WORK = 1 << 18  # pairs of coordinates, for which even counting the cores would show

_ENTRIES = {
    "queries": """
        queries : array-like of shape (n_queries, n_columns) or (n_columns,)
            The vectors to search around, or one.
    """,
    "filters": """
        among : collection of ids, optional
            The only vectors that may be returned.
        group : int, str or list, optional
            The group that a vector must have: one for all queries, or one for each.
        not_group : int, str or list, optional
            The group that a vector must not have, likewise. A vector without a group always passes.
    """,
    "skip_unknown": """
        skip_unknown : bool, default False
            Whether to pass over ids that the index does not have. Otherwise they are an error.
    """,
}


@documented(_ENTRIES)
class VectorIndex:
    """Exact nearest neighbours among vectors that have ids, and that can be added, replaced and removed.

    Whatever the updates have been, an answer is that of a fresh index of the allowed vectors, ordered by distance and
    then by id. Any number of threads may search while others update. `len(index)`, `id in index` and `index[id]` work
    as for a dict of the vectors, and iterating gives the ids in order.

    Parameters
    ----------
    metric : str, default "euclidean"
        Such as "cosine", "inner_product", "manhattan" or "correlation", or for booleans "hamming" or "jaccard". Any
        name that `NearestNeighbors` takes will do, except "precomputed".
    metric_params : dict, optional
        The metric's arguments, such as `p` for "minkowski".
    algorithm : {"auto", "tree", "scan"}, default "auto"
        How to search, which changes only the speed. A metric that the k-d tree cannot serve is scanned.
    n_jobs : int, optional
        The most threads that one call may use. By default, all usable cores.

    Attributes
    ----------
    ids : ndarray of shape (n_vectors,)
        The ids of all vectors, in increasing order.

    Examples
    --------
    >>> from nearline import VectorIndex
    >>> index = VectorIndex()
    >>> _ = index.add([[0, 0], [3, 4], [6, 8]], ids=["a", "b", "c"], groups=["x", "y", "x"])
    >>> index.search([3, 0], k=3, group="x", max_distance=5)
    (array([ 3., inf, inf]), array(['a', None, None], dtype=object))
    """

    def __init__(
        self,
        metric: str = "euclidean",
        *,
        metric_params: Fields | None = None,
        algorithm: Literal["auto", "tree", "scan"] = "auto",
        n_jobs: int | None = None,
    ) -> None:
        arguments.choice("metric", metric, _METRICS)
        if not isinstance(metric_params, dict | None):
            raise ArgumentError(f"metric_params must be a dict or None; got {metric_params!r}")
        for name in metric_params or ():
            if name not in METRIC_PARAMETERS[metric]:
                raise ArgumentError(f"the metric {metric!r} takes no {name!r} in metric_params")
        thread_count(n_jobs)
        self._metric = metric
        self._metric_params = deepcopy(metric_params)
        self._algorithm = arguments.choice("algorithm", algorithm, ("auto", "tree", "scan"))
        self._n_jobs = n_jobs
        self._contents: Contents | None = (
            None  # None until the first vectors give the columns. It is replaced whole
        )
        self._is_warm = False
        self._lock = UpdateLock()

    def __repr__(self) -> str:
        return f"<VectorIndex of {len(self):,} vectors, metric={self._metric!r}>"

    def __len__(self) -> int:
        contents = self._contents
        return 0 if contents is None else contents.rows.size

    def __contains__(self, key: object) -> bool:
        return self._located(self._contents, key) is not None

    def __getitem__(self, key: Key) -> Array:
        contents = self._contents
        located = self._located(contents, key)
        if contents is None or located is None:
            raise UnknownIdError(f"the index has no vector with the id {shown(key)}")
        return contents.rows.vector(located)

    def __iter__(self) -> Iterator[int | str]:
        return iter(self.ids.tolist())

    @property
    def ids(self) -> Ids:
        """The ids of all vectors, in increasing order."""
        contents = self._contents
        return np.empty(0, INTEGERS) if contents is None else contents.rows.keys()[0]

    def add(self, vectors: ArrayLike, ids: Keys | None = None, groups: Keys | None = None) -> Ids:
        """Add vectors. One whose id is in the index already takes the place of the old one, and of its group.

        Parameters
        ----------
        vectors : array-like of shape (n_vectors, n_columns) or (n_columns,)
            Finite numbers, which are copied and never rounded. float16, float32 and 8-bit integers keep their type.
        ids : list of int or of str, optional
            An id for each vector. Those of one index are all integers, other than -1, or all strings. By default they
            are the integers after the largest that the index has ever had, starting at 0.
        groups : int, str or list, optional
            The group of all these vectors, or of each, for the filters of a search. By default they have none.

        Returns
        -------
        ndarray of shape (n_vectors,)
            The ids of these vectors.

        Raises
        ------
        NearlineError
            If any vector, id or group is not valid. The index is then as it was.
        """
        rows, _ = _as_rows(vectors, "vectors")
        with self._lock:
            contents = self._contents
            id_type = None if contents is None else contents.rows.layout.id_type
            keys = None if ids is None else read_keys_in_order(ids, "ids", id_type)
            if not len(rows) and (keys is None or not len(keys)):
                return np.empty(0, id_type or INTEGERS)
            if contents is None:
                contents = self._empty_contents(rows.shape[1], INTEGERS if keys is None else keys.dtype)
            threads = (
                1
                if rows.size + contents.rows.size * rows.shape[1] < _SMALL_WORK
                else thread_count(self._n_jobs)
            )
            self._contents, keys = contents.with_vectors(rows, keys, groups, threads)
        return keys

    def remove(self, ids: Keys, *, skip_unknown: bool = False) -> None:
        """Remove the vectors with these ids.

        Parameters
        ----------
        ids : int, str or collection
            One id, or several.
        $skip_unknown

        Raises
        ------
        NearlineError
            If an id is not in the index. It is a `KeyError` too, and no vector has then been removed.
        """
        keys = read_keys(ids, "ids", None)
        with self._lock:
            contents = self._contents_for(1, keys)
            updated = contents.without(keys, thread_count(self._n_jobs), skip_unknown=skip_unknown)
            if self._contents is not None:
                self._contents = updated

    def search(
        self,
        queries: ArrayLike,
        k: int,
        *,
        among: Keys | None = None,
        group: Keys | None = None,
        not_group: Keys | None = None,
        max_distance: float = math.inf,
        skip_unknown: bool = False,
    ) -> tuple[Floats, Ids]:
        """Find the k nearest vectors that pass all the filters, ordered by distance and then by id.

        Parameters
        ----------
        $queries
        k : int
            How many neighbours to find. It may be more than there are.
        $filters
        max_distance : float, default inf
            The largest distance, which is itself included.
        $skip_unknown

        Returns
        -------
        distances : float64 array of shape (n_queries, k) or (k,)
            The distance to each neighbour. Where too few vectors pass, the last places are infinite.
        ids : array of the same shape
            The id of each neighbour. In those last places it is -1, or None if the ids are strings.
        """
        rows, is_single = _as_rows(queries, "queries")
        if not (type(k) is int and k > 0):
            k = arguments.integer("k", k)
        if max_distance is not math.inf:
            max_distance = (
                arguments.number("max_distance", max_distance, -math.inf, ends="[]") + 0.0
            )  # never −0.0
        among = None if among is None else read_keys(among, "among", None)
        contents = self._contents_for(rows.shape[1], among)
        only = contents.filter_of(len(rows), among, group, not_group, skip_unknown=skip_unknown)
        threads = 1 if rows.size * contents.rows.size < _SMALL_WORK else thread_count(self._n_jobs)
        distances, ids = contents.rows.nearest(rows, k, max_distance, only, threads)
        return (distances[0], ids[0]) if is_single else (distances, ids)

    def within(
        self,
        queries: ArrayLike,
        radius: ArrayLike,
        *,
        among: Keys | None = None,
        group: Keys | None = None,
        not_group: Keys | None = None,
        skip_unknown: bool = False,
    ) -> tuple[Floats, Ids] | tuple[NDArray[np.object_], NDArray[np.object_]]:
        """Find all vectors at a distance of up to `radius` that pass the filters, ordered by distance and then by id.

        Parameters
        ----------
        $queries
        radius : float or array-like of shape (n_queries,)
            The largest distance, which is itself included. Under "inner_product" it may be negative.
        $filters
        $skip_unknown

        Returns
        -------
        distances : object array of shape (n_queries,)
            For each query, a float64 array of the distances to its neighbours. For a single vector, just that array.
        ids : object array of shape (n_queries,)
            The ids of those neighbours, in the same form.
        """
        rows, is_single = _as_rows(queries, "queries")
        among = None if among is None else read_keys(among, "among", None)
        contents = self._contents_for(rows.shape[1], among)
        only = contents.filter_of(len(rows), among, group, not_group, skip_unknown=skip_unknown)
        found = contents.rows.within(rows, radius, only, thread_count(self._n_jobs))
        if is_single:
            return found.distances, found.rows
        return found.split(found.distances), found.split(found.rows)

    def _empty_contents(self, columns: int, id_type: np.dtype) -> Contents:
        parameters = {"p": 2} | (self._metric_params or {})
        rows = KeyedIndex(
            IndexLayout(make_metric(self._metric, columns, parameters), self._algorithm, columns, id_type)
        )
        if self._is_warm:
            rows.prepare(threads=1)
        return Contents(rows, GroupCodes({}), next_id=0)

    def _contents_for(self, columns: int, ids: Array | None) -> Contents:
        """The present contents. Before any vectors, these are empty ones that suit the columns and ids of a call."""
        if (contents := self._contents) is not None:
            return contents
        metric = make_metric(self._stand_in_metric(), columns)
        layout = IndexLayout(metric, "auto", columns, INTEGERS if ids is None else ids.dtype)
        return Contents(KeyedIndex(layout), GroupCodes({}), next_id=0)

    def _stand_in_metric(self) -> str:
        """A metric that takes the queries and radii that ours does, in any number of columns."""
        return self._metric if self._metric in ("inner_product", "nan_euclidean") else "euclidean"

    @staticmethod
    def _located(contents: Contents | None, key: object) -> list[Array] | None:
        """Where the vector with this id is, or None."""
        if contents is None or not is_one(key):
            return None
        try:
            return contents.located(key, "id", skip_unknown=False)  # type: ignore[arg-type]
        except NearlineError:
            return None

    def __nearline_warm_up__(self) -> None:
        with self._lock:
            self._is_warm = True
            if self._contents is not None:
                self._contents.rows.prepare(thread_count(self._n_jobs))

    def __reduce__(self) -> tuple[object, ...]:
        """A pickle or a copy holds what a file does, and so shares nothing that an update writes to."""
        return type(self).__nearline_restore__, self.__nearline_save__()

    def __nearline_save__(self) -> tuple[Fields, Fields]:
        given = {
            "metric": self._metric,
            "metric_params": self._metric_params,
            "algorithm": self._algorithm,
            "n_jobs": self._n_jobs,
        }
        contents = self._contents
        if contents is None:
            return given, {"columns": None}
        layout = contents.rows.layout
        nothing = KeyedRows(np.empty((0, layout.columns)), np.empty(0, layout.id_type), np.empty(0, np.int32))
        rows = contents.rows.saved_rows() or nothing
        state = {
            "columns": layout.columns,
            "rows": saved_dense_rows(rows.vectors),
            "ids": rows.ids,
            "next_id": contents.next_id,
        }
        return given, state | contents.saved_groups(rows.groups)

    @classmethod
    def __nearline_restore__(cls, given: Fields, state: Fields) -> Self:
        index = cls(**given)
        if state["columns"] is None:
            return index
        ids = restored_keys(state, "ids")
        contents = index._empty_contents(arguments.integer("columns", state["columns"]), ids.dtype)
        layout = contents.rows.layout
        codes, groups = restored_groups(state, len(ids))
        rows = KeyedRows(restored_dense_rows(state, layout.columns, layout.metric), ids, codes)
        next_id = arguments.integer("next_id", state["next_id"], 0)
        if rows.vectors.shape[0] != len(ids) or not rows.are_in_order():
            raise ModelFileError("the ids are not one for each vector, in increasing order")
        if ids.dtype == INTEGERS and ((ids == NO_INTEGER_ID) | (ids >= next_id)).any():
            raise ModelFileError("an id is out of range")
        keyed = KeyedIndex.restored(layout, rows, thread_count(index._n_jobs)) if len(ids) else contents.rows
        index._contents = Contents(keyed, groups, next_id)
        return index


def _as_rows(values: ArrayLike, name: str) -> tuple[Array, bool]:
    """The vectors as the rows of an array, and whether there was just a single one, with no second axis."""
    if hasattr(values, "toarray"):
        raise ArgumentError(f"{name} must be dense; for sparse rows, use NearestNeighbors")
    array = real_array(values, name)
    if array.ndim not in (1, 2) or not array.shape[-1]:
        raise DataError(
            f"{name} must be one vector or a row for each, with at least one column; its shape is {array.shape}"
        )
    return (array[None], True) if array.ndim == 1 else (array, False)
