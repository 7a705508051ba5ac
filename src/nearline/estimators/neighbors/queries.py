"""The methods that list neighbours: the k nearest, and those within a radius."""

from __future__ import annotations

from functools import partial
from typing import Any, Literal, TypeAlias, overload

import numpy as np
import sklearn
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from nearline.estimators.base import by_partition
from nearline.estimators.neighbors.base import NeighborsBase
from nearline.estimators.neighbors.entries import ENTRIES
from nearline.estimators.neighbors.voting.vote import VoterChoice
from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.docstrings import documented
from nearline.runtime.errors import ArgumentError, DataError
from nearline.runtime.hints import Floats, Integers, Matrix
from nearline.runtime.parallel.parts import is_dask
from nearline.search import Neighbourhoods

GraphMode: TypeAlias = Literal["connectivity", "distance"]
Graph: TypeAlias = sparse.csr_matrix | sparse.csr_array
Ragged: TypeAlias = NDArray[np.object_]  # an array for each query

MODES = ("connectivity", "distance")


@documented(ENTRIES)
class NearestQueries(NeighborsBase):
    """The methods of an estimator that has `n_neighbors`."""

    include_ties: bool  # only if it predicts

    @overload
    def kneighbors(
        self, X: Matrix | None = ..., n_neighbors: int | None = ..., return_distance: Literal[True] = ...
    ) -> tuple[Floats, Integers]: ...

    @overload
    def kneighbors(
        self, X: Matrix | None = ..., n_neighbors: int | None = ..., *, return_distance: Literal[False]
    ) -> Integers: ...

    @overload
    def kneighbors(
        self, X: Matrix | None = ..., n_neighbors: int | None = ..., return_distance: bool = ...
    ) -> tuple[Floats, Integers] | Integers: ...

    @by_partition
    def kneighbors(
        self, X: Matrix | None = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[Floats, Integers] | Integers:
        """Find the nearest training rows, ordered by distance and then by row number.

        Parameters
        ----------
        $X_or_training_rows
        $n_neighbors_of_query
        $return_distance

        Returns
        -------
        distances : float64 array of shape (n_queries, n_neighbors)
            The distance to each neighbour. Only with `return_distance`.
        rows : integer array of shape (n_queries, n_neighbors)
            Each neighbour's number among the training rows.
        """
        queries = self._queries(X)
        finish: Any = _distances_and_rows if return_distance else _only_rows
        return self._source.nearest(queries, self._checked_k(n_neighbors, queries), finish, self.n_jobs)

    @by_partition
    def kneighbors_graph(
        self, X: Matrix | None = None, n_neighbors: int | None = None, mode: GraphMode = "connectivity"
    ) -> Graph:
        """Make the graph from each query to its nearest training rows.

        Parameters
        ----------
        $X_or_training_rows
        $n_neighbors_of_query
        $mode_of_graph

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit_)
            A row for each query, with an entry for each of its neighbours, nearest first.
        """
        arguments.choice("mode", mode, MODES)
        queries = self._queries(X)
        finish = partial(_graph_of_table, _graph_class(), self.n_samples_fit_, mode)
        return self._source.nearest(queries, self._checked_k(n_neighbors, queries), finish, self.n_jobs)

    def _checked_k(self, n_neighbors: int | None, queries: Any) -> int:
        k = arguments.integer(
            "n_neighbors", self._setting("n_neighbors") if n_neighbors is None else n_neighbors
        )
        rows = self.n_samples_fit_
        if queries is None and k >= rows:
            raise _too_few_rows("<", k, rows, rows)
        if k > rows:
            raise _too_few_rows("<=", k, rows, 1 if is_dask(queries) else queries.shape[0])
        return k

    def _voter_choice(self, queries: Any) -> VoterChoice:
        include_ties = arguments.boolean("include_ties", self.include_ties)
        return VoterChoice(k=self._checked_k(None, queries), include_ties=include_ties)


@documented(ENTRIES)
class RadiusQueries(NeighborsBase):
    """The methods of an estimator that has a `radius`."""

    radius: float

    @overload
    def radius_neighbors(
        self,
        X: Matrix | None = ...,
        radius: ArrayLike | None = ...,
        return_distance: Literal[True] = ...,
        sort_results: bool = ...,
    ) -> tuple[Ragged, Ragged]: ...

    @overload
    def radius_neighbors(
        self,
        X: Matrix | None = ...,
        radius: ArrayLike | None = ...,
        *,
        return_distance: Literal[False],
        sort_results: bool = ...,
    ) -> Ragged: ...

    @overload
    def radius_neighbors(
        self,
        X: Matrix | None = ...,
        radius: ArrayLike | None = ...,
        return_distance: bool = ...,
        sort_results: bool = ...,
    ) -> tuple[Ragged, Ragged] | Ragged: ...

    @by_partition
    def radius_neighbors(
        self,
        X: Matrix | None = None,
        radius: ArrayLike | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> tuple[Ragged, Ragged] | Ragged:
        """Find the training rows at a distance of up to `radius`, the boundary included.

        Parameters
        ----------
        $X_or_training_rows
        $radius_of_query
        $return_distance
        sort_results : bool, default False
            Whether to order by distance and then by row number, and not by row number alone. It needs
            `return_distance`.

        Returns
        -------
        distances : object array of shape (n_queries,)
            For each query, a float64 array of the distances to its neighbours. Only with `return_distance`.
        rows : object array of shape (n_queries,)
            For each query, an integer array of its neighbours' numbers among the training rows.
        """
        if sort_results and not return_distance:
            raise ArgumentError("return_distance must be True if sort_results is True.")
        queries = self._queries(X)
        finish: Any = _ragged_distances_and_rows if return_distance else _ragged_rows
        radius = self.radius if radius is None else radius
        return self._source.within(queries, radius, finish, self.n_jobs, by_row=not sort_results)

    @by_partition
    def radius_neighbors_graph(
        self,
        X: Matrix | None = None,
        radius: ArrayLike | None = None,
        mode: GraphMode = "connectivity",
        sort_results: bool = False,
    ) -> Graph:
        """Make the graph from each query to the training rows within `radius`, the boundary included.

        Parameters
        ----------
        $X_or_training_rows
        $radius_of_query
        $mode_of_graph
        sort_results : bool, default False
            Whether to put each query's entries nearest first, and not in the order of the columns. It applies only
            where `mode` is "distance".

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit_)
            A row for each query, with an entry for each of its neighbours.
        """
        arguments.choice("mode", mode, MODES)
        queries = self._queries(X)
        finish = partial(_graph, _graph_class(), self.n_samples_fit_, mode)
        radius = self.radius if radius is None else radius
        by_distance = sort_results and mode == "distance"
        return self._source.within(queries, radius, finish, self.n_jobs, by_row=not by_distance)

    def _voter_choice(self, queries: Any) -> VoterChoice:
        return VoterChoice(radius=self.radius)


def _too_few_rows(relation: str, k: int, rows: int, queries: int) -> DataError:
    return DataError(
        f"Expected n_neighbors {relation} n_samples_fit, but n_neighbors = {k}, "
        f"n_samples_fit = {rows}, n_samples = {queries}"
    )


# The functions that a source calls to finish a result.


def _distances_and_rows(distances: Array, rows: Array) -> tuple[Array, Array]:
    return distances, rows


def _only_rows(distances: Array, rows: Array) -> Array:
    return rows


def _ragged_distances_and_rows(found: Neighbourhoods) -> tuple[Ragged, Ragged]:
    return found.split(found.distances), found.split(found.rows)


def _ragged_rows(found: Neighbourhoods) -> Ragged:
    return found.split(found.rows)


def _graph_class() -> type[Graph]:
    is_array = sklearn.get_config().get("sparse_interface") == "sparray"
    return sparse.csr_array if is_array else sparse.csr_matrix


def _graph(kind: type[Graph], columns: int, mode: GraphMode, found: Neighbourhoods) -> Graph:
    entries = found.distances if mode == "distance" else np.ones(len(found.rows))
    index_type = np.int32 if len(found.rows) <= np.iinfo(np.int32).max else np.int64
    shape = (len(found.starts) - 1, columns)
    return kind((entries, found.rows.astype(index_type), found.starts.astype(index_type)), shape)


def _graph_of_table(kind: type[Graph], columns: int, mode: GraphMode, distances: Array, rows: Array) -> Graph:
    return _graph(kind, columns, mode, Neighbourhoods.of_table(distances, rows))
