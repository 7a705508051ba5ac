"""The methods that list neighbours: the k nearest, and those within a radius."""

from typing import Any

import numpy as np
import sklearn
from scipy import sparse

from nearline.estimators.base import by_partition
from nearline.estimators.neighbors.base import NeighborsBase, Question
from nearline.runtime import arguments
from nearline.runtime.errors import NearlineError
from nearline.runtime.parallel.threads import thread_count
from nearline.search import Neighbourhoods

MODES = ("connectivity", "distance")


def _graph(found: Neighbourhoods, columns: int, mode: str) -> Any:
    entries = found.distances if mode == "distance" else np.ones(len(found.rows))
    kind = (
        sparse.csr_array if sklearn.get_config().get("sparse_interface") == "sparray" else sparse.csr_matrix
    )
    index = np.int32 if len(found.rows) < 2**31 else np.int64
    return kind(
        (entries, found.rows.astype(index), found.starts.astype(index)), (len(found.starts) - 1, columns)
    )


class NearestQueries(NeighborsBase):
    @by_partition
    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Find the nearest training rows, ordered by distance and then by row number.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_queries, n_features), or None
            With None, each training row is a query and is not its own neighbour.
        n_neighbors : int, optional
            In place of the constructor's.
        return_distance : bool

        Returns
        -------
        distances : float64 array of shape (n_queries, n_neighbors), if `return_distance`
        rows : integer array of the same shape
        """
        queries = self._queries(X)
        k = self._k(n_neighbors, queries, X is None)
        if self._relay:
            distances, rows = (entries.reshape(-1, k) for entries in self._relay(Question(k)).found[1:])
        elif X is None:
            distances, rows = self._index.nearest_others(k, threads=thread_count(self.n_jobs))
        else:
            distances, rows = self._index.nearest(queries, k, threads=thread_count(self.n_jobs))
        if sparse.issparse(queries):
            Neighbourhoods.of_table(distances, rows).keeping(rows.ravel() < self.n_samples_fit_).require(k)
        return (distances, rows) if return_distance else rows

    @by_partition
    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """The neighbours as a CSR matrix of shape (n_queries, n_samples_fit_).

        Its entries are 1, or the distances where `mode` is "distance". `X` is as in `kneighbors`.
        """
        arguments.choice("mode", mode, MODES)
        return _graph(Neighbourhoods.of_table(*self.kneighbors(X, n_neighbors)), self.n_samples_fit_, mode)

    def _k(self, n_neighbors: int | None, queries: Any, are_own: bool) -> int:
        k = arguments.integer(
            "n_neighbors", self._setting("n_neighbors") if n_neighbors is None else n_neighbors
        )
        if k + are_own > self.n_samples_fit_:
            raise NearlineError(
                f"Expected n_neighbors {'<' if are_own else '<='} n_samples_fit, but n_neighbors = {k}, "
                f"n_samples_fit = {self.n_samples_fit_}, n_samples = {queries.shape[0]}"
            )
        return k


class RadiusQueries(NeighborsBase):
    radius: float

    @by_partition
    def radius_neighbors(
        self, X: Any = None, radius: Any = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """Find the training rows at a distance of up to `radius`, the boundary included.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_queries, n_features), or None
            With None, each training row is a query and is not its own neighbour.
        radius : float or array of shape (n_queries,), optional
            In place of the constructor's.
        return_distance : bool
        sort_results : bool
            Order by distance and then by row number, not by row number alone.

        Returns
        -------
        distances, rows : object arrays of shape (n_queries,), which hold an array for each query
            Only `rows` unless `return_distance`.
        """
        if sort_results and not return_distance:
            raise NearlineError("return_distance must be True if sort_results is True.")
        found = self._within(X, radius, sort_results)
        return (
            (found.split(found.distances), found.split(found.rows))
            if return_distance
            else found.split(found.rows)
        )

    @by_partition
    def radius_neighbors_graph(
        self, X: Any = None, radius: Any = None, mode: str = "connectivity", sort_results: bool = False
    ) -> Any:
        """The result of `radius_neighbors` as a CSR matrix of shape (n_queries, n_samples_fit_).

        Its entries are 1, or the distances where `mode` is "distance".
        """
        arguments.choice("mode", mode, MODES)
        return _graph(self._within(X, radius, sort_results and mode == "distance"), self.n_samples_fit_, mode)

    def _within(self, X: Any, radius: Any, by_distance: bool) -> Neighbourhoods:
        queries, radius = self._queries(X), self.radius if radius is None else radius
        if self._relay:
            found = self._relay(Question(radius=arguments.number("radius", radius, ends="[]"))).found
            return found if by_distance else found.by_row()
        threads = thread_count(self.n_jobs)
        if X is None:
            return self._index.within_others(radius, threads=threads, by_row=not by_distance)
        return self._index.within(queries, radius, threads=threads, by_row=not by_distance)
