"""`KDTree`, with the arguments and shapes of `scipy.spatial.KDTree`."""

import math
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nearline.runtime import arguments
from nearline.runtime.arrays import Array, check_finite, frozen, real_array
from nearline.runtime.saved import Fields, saved_array
from nearline.runtime.threads import thread_count
from nearline.search.index import Index
from nearline.search.metrics import Euclidean, minkowski


class KDTree:
    """Exact nearest neighbours among fixed points, in place of `scipy.spatial.KDTree`.

    Where a tree would not prune, as with many columns, the points are scanned instead. The answer is the same.

    Parameters
    ----------
    data : array of shape (n, m)
        The points. They are always copied.
    leafsize, compact_nodes, copy_data, balanced_tree
        Accepted as in SciPy. They change nothing.
    boxsize : None
        Periodic spaces are not supported.

    Attributes
    ----------
    data : read-only float64 array of shape (n, m)
    n, m : int
        The numbers of points and of columns.
    mins, maxes : arrays of shape (m,)
        The corners of the box around the points.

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
            raise ValueError(f"data must be of shape (n, m), for n points of m columns; got {points.shape}")
        if boxsize is not None:
            raise ValueError("boxsize is not supported")
        self.n, self.m = points.shape
        self.leafsize = int(arguments.number("leafsize", leafsize, 1))
        self._index = Index(points, Euclidean(), threads=thread_count(None), name="data") if self.n else None

    @cached_property
    def data(self) -> Array:
        return frozen(self._rows(), np.float64)

    @cached_property
    def mins(self) -> Array:
        return self._rows().min(axis=0).astype(np.float64) if self.n else np.zeros(self.m)

    @cached_property
    def maxes(self) -> Array:
        return self._rows().max(axis=0).astype(np.float64) if self.n else np.zeros(self.m)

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
        points = real_array(x, "x")
        if points.ndim == 0 or points.shape[-1] != self.m:
            raise ValueError(f"x must consist of vectors of length {self.m} but has shape {points.shape}")
        ranks = np.asarray(k)
        if ranks.dtype.kind not in "iu" or ranks.ndim > 1 or ranks.size == 0 or ranks.min() < 1:
            raise arguments.ArgumentError(f"k must be an integer of at least 1, or a list of them; got {k!r}")
        arguments.number("eps", eps, ends="[]")
        metric = minkowski(arguments.number("p", p, 1, ends="[]"), self.m)
        bound = arguments.number("distance_upper_bound", distance_upper_bound, -math.inf, ends="[]")
        within = bound if bound == math.inf else math.nextafter(bound, -math.inf)
        queries, most, threads = (
            points.reshape(-1, self.m),
            int(ranks.max()),
            thread_count(workers, "workers"),
        )
        if self._index is None or within < 0:
            check_finite(queries, "x")
            distances, rows = np.empty((len(queries), 0)), np.empty((len(queries), 0), np.intp)
        else:
            distances, rows = self._index.nearest(queries, min(most, self.n), metric, threads, within, "x")
        if ranks.ndim or most > rows.shape[1]:
            places = np.minimum(ranks.astype(np.intp) - 1 if ranks.ndim else np.arange(most), rows.shape[1])
            distances = np.pad(distances, ((0, 0), (0, 1)), constant_values=math.inf).take(places, axis=1)
            rows = np.pad(rows, ((0, 0), (0, 1)), constant_values=self.n).take(places, axis=1)
        shape = points.shape[:-1] + (() if ranks.ndim == 0 and most == 1 else rows.shape[1:])
        return (distances.reshape(shape), rows.reshape(shape)) if shape else (distances.item(), rows[0, 0])

    def _rows(self) -> Array:
        return self._index.rows() if self._index else np.empty((0, self.m))

    def _saved(self) -> tuple[Fields, Fields]:
        return {"leafsize": self.leafsize}, {"rows": self._rows()}

    @classmethod
    def _restored(cls, arguments: Fields, state: Fields) -> Self:
        return cls(saved_array(state, "rows", (None, None), "fiu"), **arguments)
