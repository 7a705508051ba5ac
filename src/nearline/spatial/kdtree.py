"""`KDTree`, with the arguments and shapes of `scipy.spatial.KDTree`."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Literal, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from nearline.runtime import arguments
from nearline.runtime.arrays import Array, check_finite, frozen, real_array
from nearline.runtime.docstrings import documented
from nearline.runtime.errors import ArgumentError, DataError
from nearline.runtime.hints import Floats, Integers, SparseMatrix
from nearline.runtime.parallel.threads import thread_count
from nearline.runtime.saved import Fields, saved_array
from nearline.search import Index, Metric, Neighbourhoods
from nearline.spatial import inputs, outputs
from nearline.spatial.counting import PairCounter
from nearline.spatial.entries import ENTRIES
from nearline.spatial.inputs import PairWeights, PointTree
from nearline.spatial.outputs import DistanceDict, DistanceRecords, RowLists, SparseFormat

_SMALL_WORK = 1 << 20  # pairs of coordinates, for which even counting the cores would show
_SMALL_TREE = 1 << 14  # coordinates, likewise


@documented(ENTRIES)
class KDTree:
    """Exact nearest neighbours among fixed points, in place of `scipy.spatial.KDTree`.

    Where a tree would not prune, as with many columns, the points are scanned instead. The answer is the same.

    $tree_sections

    Examples
    --------
    >>> from nearline import KDTree
    >>> tree = KDTree([[2, 3], [5, 4], [9, 6], [4, 7], [8, 1], [7, 2]])
    >>> tree.query([3, 4.5], k=2, p=1)
    (array([2.5, 2.5]), array([0, 1]))
    """

    _single_row: type[np.intp] | type[int] = np.intp  # the type of the row, where a query finds just one

    def __init__(
        self,
        data: ArrayLike,
        leafsize: int = 10,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: ArrayLike | None = None,
    ) -> None:
        points = real_array(data, "data")
        if points.ndim != 2 or points.shape[1] == 0:
            raise DataError(f"data must be of shape (n, m), for n points of m columns; got {points.shape}")
        self.n: int = points.shape[0]
        self.m: int = points.shape[1]
        self.leafsize = int(arguments.number("leafsize", leafsize, 1))
        self.boxsize: Floats | None = None if boxsize is None else inputs.box_around(points, boxsize)
        self._index: Index | None = None  # an index cannot be empty
        if self.n:
            threads = 1 if points.size < _SMALL_TREE else thread_count(None)
            self._index = Index(
                points, self._metric(2), "eager", threads=threads, rows_name="data", queries_name="x"
            )

    def __getstate__(self) -> Fields:
        return {name: value for name, value in vars(self).items() if name not in ("data", "indices")}

    @cached_property
    def data(self) -> Floats:
        """The points, as read-only float64."""
        return frozen(self._rows(), np.float64)

    @cached_property
    def mins(self) -> Floats:
        """The least value in each column."""
        return self._rows().min(axis=0).astype(np.float64) if self.n else np.zeros(self.m)

    @cached_property
    def maxes(self) -> Floats:
        """The greatest value in each column."""
        return self._rows().max(axis=0).astype(np.float64) if self.n else np.zeros(self.m)

    @cached_property
    def indices(self) -> Integers:
        """The row numbers, in an order that keeps near points together."""
        return self._index.locality_order() if self._index else np.empty(0, np.intp)

    def query(
        self,
        x: ArrayLike,
        k: int | ArrayLike = 1,
        eps: float = 0.0,
        p: float = 2.0,
        distance_upper_bound: float = math.inf,
        workers: int | None = -1,
    ) -> tuple[Floats, Integers] | tuple[float, np.intp | int]:
        """Find the nearest points, ordered by distance and then by row number.

        Parameters
        ----------
        $x
        k : int or list of int, default=1
            How many neighbours to find, or which ones, counted from 1 for the nearest.
        $eps
        $p
        distance_upper_bound : float, default=inf
            Only points strictly nearer than this are returned.
        $workers

        Returns
        -------
        distances : ndarray of shape (..., k), or float
            The distance to each neighbour, or infinity for one that is missing. Where `k` is the number 1 the last
            axis is left out, so that one point `x` gives one number.
        rows : ndarray of shape (..., k), or int
            The row number of each neighbour, or `n` for one that is missing, in the shape of `distances`.
        """
        points = inputs.query_points(x, self.m)
        metric = self._metric(p, eps)
        most, ranks = inputs.wanted_ranks(k)
        limit = math.inf if distance_upper_bound == math.inf else inputs.largest_below(distance_upper_bound)
        queries = points.reshape(-1, self.m)
        threads = self._threads(queries, workers)
        if self._index is None or limit < 0:
            check_finite(queries, "x")
            distances = np.empty((len(queries), 0))
            rows = np.empty((len(queries), 0), np.intp)
        else:
            distances, rows = self._index.nearest(
                queries, min(most, self.n), threads=threads, max_distance=limit, metric=metric
            )
        if ranks is not None or most > rows.shape[1]:
            distances, rows = outputs.at_ranks(distances, rows, most, ranks, self.n)
        shape = points.shape[:-1] if most == 1 and ranks is None else (*points.shape[:-1], rows.shape[1])
        return (
            (distances.reshape(shape), rows.reshape(shape))
            if shape
            else (distances.item(), self._single_row(rows.item()))
        )

    def query_ball_point(
        self,
        x: ArrayLike,
        r: ArrayLike,
        p: float = 2.0,
        eps: float = 0.0,
        workers: int | None = -1,
        return_sorted: bool | None = None,
        return_length: bool = False,
    ) -> RowLists | Integers | np.intp:
        """Find the points at a distance of up to `r`.

        Parameters
        ----------
        $x
        r : float or array-like
            The largest distance, which is itself included: one number, or an array that broadcasts to `x.shape[:-1]`.
        $p
        $eps
        $workers
        return_sorted : bool, optional
            SciPy's choice to sort each list. It changes nothing, as the lists are always sorted.
        return_length : bool, default=False
            Whether to find only the length of each list, which is quicker.

        Returns
        -------
        list of int, or ndarray of shape (...)
            For one point `x`, the sorted row numbers of its neighbours. For several, an object array of such lists.
            With `return_length`, each list's length is in its place.
        """
        points = x if type(x) is np.ndarray else inputs.query_points(x, self.m)
        metric = self._metric(p, eps)
        is_usual = self._index is not None and workers in (-1, 1) and isinstance(r, (float, int))
        if is_usual and (found := self._index.around(points, r, metric)):  # type: ignore[union-attr]
            return np.intp(len(found[1])) if return_length else sorted(found[1].tolist())
        points = inputs.query_points(points, self.m)
        queries = points.reshape(-1, self.m)
        threads = self._threads(queries, workers)
        radii = r if isinstance(r, float) else inputs.radius_of_each(r, points.shape[:-1])
        if return_length:
            answers = self._count_within(queries, radii, metric, threads)
        else:
            answers = outputs.row_lists(self._within(queries, radii, metric, threads), self.n)
        return answers.reshape(points.shape[:-1])[()]

    def query_ball_tree(
        self, other: PointTree, r: float, p: float = 2.0, eps: float = 0.0
    ) -> list[list[int]]:
        """Find, for each of our points, the points of another tree at a distance of up to `r`.

        Parameters
        ----------
        $other
        $r
        $p
        $eps

        Returns
        -------
        list of list of int
            For each of our points, the sorted row numbers of its neighbours in `other`.
        """
        partner = self._partner(other)
        found = partner._within(self._rows(), r, self._metric(p, eps), thread_count(None))
        return outputs.row_lists(found, partner.n).tolist()

    @overload
    def query_pairs(
        self, r: float, p: float = ..., eps: float = ..., output_type: Literal["set"] = ...
    ) -> set[tuple[int, int]]: ...

    @overload
    def query_pairs(
        self, r: float, p: float = ..., eps: float = ..., *, output_type: Literal["ndarray"]
    ) -> Integers: ...

    @overload
    def query_pairs(self, r: float, p: float, eps: float, output_type: Literal["ndarray"]) -> Integers: ...

    def query_pairs(
        self, r: float, p: float = 2.0, eps: float = 0.0, output_type: Literal["set", "ndarray"] = "set"
    ) -> set[tuple[int, int]] | Integers:
        """Find the pairs of our points at a distance of up to `r`.

        Parameters
        ----------
        $r
        $p
        $eps
        output_type : {"set", "ndarray"}, default="set"
            The container of the result.

        Returns
        -------
        set of tuple, or ndarray of shape (pairs, 2)
            The row numbers (i, j) of each pair, with i < j. The array is sorted.
        """
        arguments.choice("output_type", output_type, ["set", "ndarray"])
        metric = self._metric(p, eps)
        if self._index is None or np.all(np.less(r, 0)):
            pairs = np.empty((0, 2), np.intp)
        else:
            pairs = self._index.pairs_within(r, threads=thread_count(None), metric=metric)
        return outputs.pair_set(pairs) if output_type == "set" else pairs

    def count_neighbors(
        self,
        other: PointTree,
        r: ArrayLike,
        p: float = 2.0,
        weights: PairWeights = None,
        cumulative: bool = True,
    ) -> float | Integers | Floats:
        """Count the pairs of one of our points and one of another tree's at a distance of up to `r`.

        Parameters
        ----------
        $other
        r : float or array-like of shape (radii,)
            The largest distance, which is itself included, or several.
        $p
        weights : tuple or array-like, optional
            A weight for each point, as a pair (ours, theirs), either of which may be None. One array serves for both
            if `other` is this tree. A pair of points then counts as the product of its weights.
        cumulative : bool, default=True
            If False, count i is of the distances in (r[i - 1], r[i]], and `r` must not decrease.

        Returns
        -------
        int, float or ndarray of shape (radii,)
            The count for each radius: an integer, or a float if there are weights.
        """
        radii = inputs.counting_radii(r, cumulative=cumulative)
        partner = self._partner(other)
        if not (weights is None or isinstance(weights, tuple) or other is self):
            raise ArgumentError("Two different trees are used. Specify weights for both in a tuple.")
        ours, theirs = weights if isinstance(weights, tuple) else (weights, weights)
        counter = PairCounter(
            points=self._rows(),
            point_weights=inputs.point_weights(ours, self.n),
            index=partner._index,
            row_weights=inputs.point_weights(theirs, partner.n),
            metric=self._metric(p),
        )
        counts = counter.counts(radii.ravel(), cumulative=cumulative)
        return counts if radii.ndim else counts.item()

    @overload
    def sparse_distance_matrix(
        self, other: PointTree, max_distance: float, p: float = ..., output_type: SparseFormat = ...
    ) -> SparseMatrix: ...

    @overload
    def sparse_distance_matrix(
        self, other: PointTree, max_distance: float, p: float = ..., *, output_type: Literal["dict"]
    ) -> DistanceDict: ...

    @overload
    def sparse_distance_matrix(
        self, other: PointTree, max_distance: float, p: float = ..., *, output_type: Literal["ndarray"]
    ) -> DistanceRecords: ...

    @overload
    def sparse_distance_matrix(
        self, other: PointTree, max_distance: float, p: float, output_type: Literal["dict", "ndarray"]
    ) -> DistanceDict | DistanceRecords: ...

    def sparse_distance_matrix(
        self,
        other: PointTree,
        max_distance: float,
        p: float = 2.0,
        output_type: SparseFormat | Literal["dict", "ndarray"] = "dok_matrix",
    ) -> SparseMatrix | DistanceDict | DistanceRecords:
        """Find the distances of up to `max_distance` from our points to those of another tree.

        Parameters
        ----------
        $other
        max_distance : float
            The largest distance, which is itself included.
        $p
        output_type : {"dok_matrix", "coo_matrix", "dok_array", "coo_array", "dict", "ndarray"}, default="dok_matrix"
            The container of the result.

        Returns
        -------
        sparse matrix of shape (n, other.n), dict or ndarray
            The distance from our point i to their point j, zeros included: at (i, j) of a matrix or a dict, or as the
            field "v" of an array of records, beside the fields "i" and "j".
        """
        arguments.choice("output_type", output_type, outputs.OUTPUT_TYPES)
        partner = self._partner(other)
        found = partner._within(self._rows(), max_distance, self._metric(p), thread_count(None))
        return outputs.distance_matrix(found, partner.n, output_type)

    def _metric(self, p: float, eps: float = 0.0) -> Metric:
        if p == 2 and eps == 0 and self._index is not None:
            return self._index.metric
        return inputs.metric_of(p, eps, self.m, self.boxsize)

    def _threads(self, queries: Array, workers: int | None) -> int:
        is_small = workers == -1 and queries.size * self.n < _SMALL_WORK
        return 1 if is_small else thread_count(workers, "workers")

    def _rows(self) -> Array:
        return self._index.rows() if self._index else np.empty((0, self.m))

    def _partner(self, other: PointTree) -> KDTree:
        """`other`, which may be SciPy's, as a tree in our space."""
        if not hasattr(other, "query_ball_point") or other.m != self.m:
            raise ArgumentError(f"other must be a KDTree with {self.m} columns")
        if other is self:
            return self
        if isinstance(other, KDTree) and np.array_equal(other.boxsize, self.boxsize):  # type: ignore[arg-type]
            return other
        return KDTree(other.data, boxsize=self.boxsize)

    def _within(self, queries: Array, radii: Array | float, metric: Metric, threads: int) -> Neighbourhoods:
        """The points within each radius, by row number. As in SciPy, a radius may be negative."""
        if self._index is None:
            check_finite(queries, "x")
            return Neighbourhoods.empty(len(queries))
        if isinstance(radii, float) and radii >= 0:
            return self._index.within(queries, radii, threads=threads, by_row=True, metric=metric)
        found = self._index.within(queries, np.maximum(radii, 0), threads=threads, by_row=True, metric=metric)
        if np.any(np.less(radii, 0)):  # nothing is that near
            return found.keeping(np.broadcast_to(radii, len(queries))[found.owners()] >= 0)
        return found

    def _count_within(self, queries: Array, radii: Array | float, metric: Metric, threads: int) -> Array:
        if self._index is None:
            check_finite(queries, "x")
            return np.zeros(len(queries), np.intp)
        counts = self._index.count_within(queries, np.maximum(radii, 0), threads=threads, metric=metric)
        counts[np.broadcast_to(radii, len(queries)) < 0] = 0
        return counts

    def __nearline_warm_up__(self) -> None:
        if self._index is not None:
            for p in (2, 1, math.inf):
                self._index.prepare(threads=thread_count(None), metric=self._metric(p))

    def __nearline_save__(self) -> tuple[Fields, Fields]:
        return {"leafsize": self.leafsize, "boxsize": self.boxsize}, {"rows": self._rows()}

    @classmethod
    def __nearline_restore__(cls, arguments: Fields, state: Fields) -> Self:
        return cls(saved_array(state, "rows", (None, None), "fiu"), **arguments)
