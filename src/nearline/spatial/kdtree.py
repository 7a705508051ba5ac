"""`KDTree`, with the arguments and shapes of `scipy.spatial.KDTree`."""

import math
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from nearline.runtime import arguments
from nearline.runtime.arrays import Array, check_finite, frozen, real_array
from nearline.runtime.errors import ArgumentError, NearlineError
from nearline.runtime.parallel.threads import thread_count
from nearline.runtime.saved import Fields, saved_array
from nearline.search.indexes.embedded import EmbeddedIndex
from nearline.search.indexes.index import Index
from nearline.search.metrics.embedded import periodic
from nearline.search.metrics.reference import minkowski
from nearline.search.results.neighbourhoods import Neighbourhoods, check_size
from nearline.search.tree.partition import partition
from nearline.spatial.pairs import OUTPUT_TYPES, count_pairs, distance_matrix, pair_set, row_lists

_SMALL_WORK = 1 << 20  # pairs of coordinates, for which even counting the cores would show


def _ranks(k: Any) -> Array:
    ranks = np.asarray(k)
    if ranks.dtype.kind == "f" and (np.abs(ranks) < 2**53).all() and (ranks % 1 == 0).all():
        ranks = ranks.astype(np.int64)
    if ranks.dtype.kind not in "iu" or ranks.ndim > 1 or ranks.size == 0 or ranks.min() < 1:
        raise ArgumentError(f"k must be an integer of at least 1, or a list of them; got {k!r}")
    return ranks


def _radii(r: ArrayLike, shape: tuple[int, ...]) -> Array:
    radii = real_array(r, "r")
    try:
        return np.broadcast_to(radii, shape).ravel()
    except ValueError:
        raise NearlineError(
            f"r must be one radius, or one for each point, {shape}; got {radii.shape}"
        ) from None


class KDTree:
    """Exact nearest neighbours among fixed points, in place of `scipy.spatial.KDTree`.

    Where a tree would not prune, as with many columns, the points are scanned instead. The answer is the same.

    Parameters
    ----------
    data : array of shape (n, m)
        The points. They are always copied.
    leafsize, compact_nodes, copy_data, balanced_tree
        Accepted as in SciPy. They change nothing.
    boxsize : float or array of shape (m,), optional
        Makes each column of positive size periodic. The points must lie in [0, boxsize).

    Attributes
    ----------
    data : read-only float64 array of shape (n, m)
    n, m : int
        The numbers of points and of columns.
    mins, maxes : arrays of shape (m,)
        The corners of the box around the points.
    boxsize : array of shape (m,), or None
    indices : array of shape (n,)
        The row numbers, in an order that keeps near points together.

    Examples
    --------
    >>> from nearline import KDTree
    >>> tree = KDTree([[2, 3], [5, 4], [9, 6], [4, 7], [8, 1], [7, 2]])
    >>> tree.query([3, 4.5], k=2, p=1)
    (array([2.5, 2.5]), array([0, 1]))
    """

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
            raise NearlineError(
                f"data must be of shape (n, m), for n points of m columns; got {points.shape}"
            )
        self.n, self.m = points.shape
        self.leafsize = int(arguments.number("leafsize", leafsize, 1))
        self.boxsize = None if boxsize is None else periodic(2, boxsize, self.m).sizes
        if (
            self.boxsize is not None
            and (outside := ((points < 0) | (points >= self.boxsize)) & (self.boxsize > 0)).any()
        ):
            row, column = np.argwhere(outside)[0]
            raise NearlineError(
                f"data must lie in [0, boxsize), but row {row}, column {column} is {points[row, column]}"
            )
        kind: Any = Index if boxsize is None else EmbeddedIndex
        self._index = kind(points, self._metric(2), "eager", thread_count(None), "data") if self.n else None

    def __getstate__(self) -> Fields:
        return {name: value for name, value in vars(self).items() if name not in ("data", "indices")}

    @cached_property
    def data(self) -> Array:
        return frozen(self._rows(), np.float64)

    @cached_property
    def mins(self) -> Array:
        return self._rows().min(axis=0).astype(np.float64) if self.n else np.zeros(self.m)

    @cached_property
    def maxes(self) -> Array:
        return self._rows().max(axis=0).astype(np.float64) if self.n else np.zeros(self.m)

    @cached_property
    def indices(self) -> Array:
        return partition(self._rows(), 32, 1)[0].astype(np.intp) if self.n else np.empty(0, np.intp)

    def query(
        self,
        x: ArrayLike,
        k: int | ArrayLike = 1,
        eps: float = 0.0,
        p: float = 2.0,
        distance_upper_bound: float = math.inf,
        workers: int | None = -1,
    ) -> tuple[Any, Any]:
        """Find the nearest points, ordered by distance and then by row number.

        Parameters
        ----------
        x : array of shape (..., m)
        k : int, or a list of ranks counted from 1
        eps : float
            Accepted as in SciPy. The answer is always exact.
        p : float
            The power of the Lp distance, from 1 to infinity.
        distance_upper_bound : float
            Only points strictly nearer than this are returned.
        workers : int
            The most threads to use; −1 is all cores.

        Returns
        -------
        distances, rows : arrays of shape (..., k), or (...) where `k` is the number 1
            A missing neighbour has an infinite distance and the row number `n`.
        """
        points, metric, ranks = (
            self._points(x),
            self._metric(p, eps),
            None if type(k) is int and k > 0 else _ranks(k),
        )
        within, most = math.inf, cast(int, k) if ranks is None else int(ranks.max())
        if distance_upper_bound != math.inf:
            bound = arguments.number(
                "distance_upper_bound", np.asarray(distance_upper_bound)[()], -math.inf, ends="[]"
            )
            within = math.nextafter(bound, -math.inf)
        queries = points.reshape(-1, self.m)
        is_small = workers == -1 and queries.size * self.n < _SMALL_WORK
        threads = 1 if is_small else thread_count(workers, "workers")
        if self._index is None or within < 0:
            check_finite(queries, "x")
            distances, rows = np.empty((len(queries), 0)), np.empty((len(queries), 0), np.intp)
        else:
            distances, rows = self._index.nearest(queries, min(most, self.n), metric, threads, within, "x")
        is_list = ranks is not None and ranks.ndim == 1
        if is_list or most > rows.shape[1]:
            check_size(len(queries) * (1 if is_list else most))
            places = np.minimum(np.asarray(ranks, np.intp) - 1 if is_list else np.arange(most), rows.shape[1])
            distances = np.pad(distances, ((0, 0), (0, 1)), constant_values=math.inf).take(places, axis=1)
            rows = np.pad(rows, ((0, 0), (0, 1)), constant_values=self.n).take(places, axis=1)
        shape = points.shape[:-1] + (() if most == 1 and not is_list else rows.shape[1:])
        return (distances.reshape(shape), rows.reshape(shape)) if shape else (distances.item(), rows[0, 0])

    def query_ball_point(
        self,
        x: ArrayLike,
        r: ArrayLike,
        p: float = 2.0,
        eps: float = 0.0,
        workers: int | None = -1,
        return_sorted: bool | None = None,
        return_length: bool = False,
    ) -> Any:
        """Find the points at a distance of up to `r`, which is one number or broadcasts to `x.shape[:-1]`.

        For one point `x` the result is a list of row numbers, and for an array of shape (..., m) an object array
        of such lists. They are always sorted. With `return_length`, only their lengths are found.
        """
        points, metric, threads = self._points(x), self._metric(p, eps), thread_count(workers, "workers")
        queries, radii = points.reshape(-1, self.m), _radii(r, points.shape[:-1])
        if not return_length:
            found = self._within(queries, radii, metric, threads)
            return row_lists(found, self.n).reshape(points.shape[:-1])[()]
        check_finite(queries, "x")
        counts = np.zeros(len(queries), np.intp)
        if self._index:
            counts = self._index.count_within(queries, np.maximum(radii, 0), metric, threads, "x") * (
                radii >= 0
            )
        return counts.reshape(points.shape[:-1])[()]

    def query_ball_tree(self, other: Any, r: float, p: float = 2.0, eps: float = 0.0) -> list[list[int]]:
        """For each of our points, the sorted list of `other`'s points at a distance of up to `r`."""
        found = self._partner(other)._within(self._rows(), r, self._metric(p, eps), thread_count(None))
        return row_lists(found, other.n).tolist()

    def query_pairs(self, r: float, p: float = 2.0, eps: float = 0.0, output_type: str = "set") -> Any:
        """The pairs (i, j), i < j, at a distance of up to `r`: a "set", or a sorted "ndarray" of shape (pairs, 2)."""
        arguments.choice("output_type", output_type, ["set", "ndarray"])
        found = self._within(self._rows(), r, self._metric(p, eps), thread_count(None))
        found = found.keeping(found.rows > found.owners())
        if output_type == "set":
            return pair_set(found)
        return np.column_stack([found.owners(), found.rows])

    def count_neighbors(
        self, other: Any, r: ArrayLike, p: float = 2.0, weights: Any = None, cumulative: bool = True
    ) -> Any:
        """Count the pairs of one of our points and one of `other`'s at a distance of up to `r`, a number or a list.

        `weights` is a pair (ours, theirs), either of which may be None, or one array if `other` is this tree.
        Unless `cumulative`, the counts are of the distances in (r[i − 1], r[i]], and `r` must not decrease.
        """
        radii, partner = real_array(r, "r").astype(np.float64), self._partner(other)
        if radii.ndim > 1 or np.isnan(radii).any():
            raise NearlineError("r must be a number, or a one-dimensional array of numbers")
        if not cumulative and (radii.ravel()[1:] < radii.ravel()[:-1]).any():
            raise NearlineError("r must be non-decreasing for non-cumulative counting.")
        if not (weights is None or isinstance(weights, tuple) or other is self):
            raise NearlineError("Two different trees are used. Specify weights for both in a tuple.")
        ours, theirs = weights if isinstance(weights, tuple) else (weights, weights)
        sides = self._weights(ours), partner._weights(theirs)
        edges, firsts, places = np.unique(radii.ravel(), return_index=True, return_inverse=True)
        bins, metric = (
            np.zeros(len(edges), np.intp if ours is theirs is None else np.float64),
            self._metric(p),
        )
        if partner._index and len(edges):
            bins = count_pairs(partner._index, self._rows(), edges, metric, thread_count(None), sides)
        counts = (
            bins.cumsum()[places] if cumulative else bins[places] * (firsts[places] == np.arange(len(places)))
        )
        return counts if radii.ndim else counts.item()

    def sparse_distance_matrix(
        self, other: Any, max_distance: float, p: float = 2.0, output_type: str = "dok_matrix"
    ) -> Any:
        """The distances of up to `max_distance`, from our points to `other`'s, as a matrix of shape (n, other.n).

        `output_type` is "dok_matrix", "coo_matrix", "dok_array", "coo_array", "dict" or "ndarray".
        """
        arguments.choice("output_type", output_type, OUTPUT_TYPES)
        found = self._partner(other)._within(self._rows(), max_distance, self._metric(p), thread_count(None))
        return distance_matrix(found, other.n, output_type)

    def _metric(self, p: float, eps: float = 0.0) -> Any:
        if eps != 0:
            arguments.number("eps", eps, ends="[]")
        p = arguments.number("p", p, 1, ends="[]")
        return minkowski(p, self.m) if self.boxsize is None else periodic(p, self.boxsize, self.m)

    def _points(self, x: ArrayLike) -> Array:
        points = real_array(x, "x")
        points = points if points.ndim else points[None]
        if points.shape[-1] != self.m:
            raise NearlineError(f"x must consist of vectors of length {self.m} but has shape {points.shape}")
        return points

    def _weights(self, weights: Any) -> Array | None:
        if weights is None:
            return None
        check_finite(weights := real_array(weights, "weights"), "weights")
        if weights.shape != (self.n,):
            raise NearlineError(
                f"weights must have one value for each of the {self.n} points; got {weights.shape}"
            )
        return weights

    def _partner(self, other: Any) -> "KDTree":
        """`other`, which may be SciPy's, as a tree in our space."""
        if not hasattr(other, "query_ball_point") or other.m != self.m:
            raise NearlineError(f"other must be a KDTree with {self.m} columns")
        if isinstance(other, KDTree) and np.array_equal(other.boxsize, self.boxsize):  # type: ignore[arg-type]
            return other
        return KDTree(other.data, boxsize=self.boxsize)

    def _within(self, queries: Array, radii: Any, metric: Any, threads: int) -> Neighbourhoods:
        if self._index is None:
            check_finite(queries, "x")
            return Neighbourhoods(np.zeros(len(queries) + 1, np.int64), np.empty(0), np.empty(0, np.int64))
        found = self._index.all_within(queries, np.maximum(radii, 0), metric, threads, True, "x")
        if np.any(np.less(radii, 0)):  # nothing is that near
            return found.keeping(np.broadcast_to(radii, len(queries))[found.owners()] >= 0)
        return found

    def _rows(self) -> Array:
        return self._index.rows() if self._index else np.empty((0, self.m))

    def __nearline_save__(self) -> tuple[Fields, Fields]:
        return {"leafsize": self.leafsize, "boxsize": self.boxsize}, {"rows": self._rows()}

    @classmethod
    def __nearline_restore__(cls, arguments: Fields, state: Fields) -> Self:
        return cls(saved_array(state, "rows", (None, None), "fiu"), **arguments)
