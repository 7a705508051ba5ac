"""`NearestNeighbors`, and the transformers and functions that give its graphs."""

from __future__ import annotations

from typing import Any, Literal, Self

import sklearn
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from nearline.estimators.base import by_partition
from nearline.estimators.neighbors.base import NeighborsBase, training_rows
from nearline.estimators.neighbors.entries import ENTRIES
from nearline.estimators.neighbors.queries import MODES, Graph, GraphMode, NearestQueries, RadiusQueries
from nearline.estimators.neighbors.sources.local import AlgorithmName
from nearline.estimators.neighbors.sources.metrics import MetricLike
from nearline.runtime import arguments
from nearline.runtime.docstrings import documented
from nearline.runtime.errors import ArgumentError
from nearline.runtime.hints import Matrix
from nearline.runtime.parallel.parts import is_dask
from nearline.runtime.parallel.sharing import refit, snapshot, update
from nearline.runtime.saved import Fields


@documented(ENTRIES)
class _Unsupervised(NeighborsBase):
    """An estimator that has no targets."""

    @refit
    def fit(self, X: Matrix, y: object = None) -> Self:
        """Index the rows.

        Parameters
        ----------
        $X_to_index
        $y_ignored

        $returns_self
        """
        self._forget()
        if hasattr(self, "mode"):
            arguments.choice("mode", self.mode, MODES)
            if self.mode == "distance" and self.metric == "inner_product":
                raise ArgumentError(
                    'a graph for metric="precomputed" cannot hold the negative distances of inner_product; '
                    'use mode="connectivity", or metric="cosine"'
                )
        if is_dask(X):
            fitted = self._sharded_fit(X)
            self._keep_source(fitted.source, fitted.metric)
        else:
            self._fit_source(self._input(X, reset=True))
        return self


@documented(ENTRIES)
class NearestNeighbors(NearestQueries, RadiusQueries, _Unsupervised):
    """Find exact nearest neighbours.

    It takes the place of `sklearn.neighbors.NearestNeighbors`.

    Parameters
    ----------
    $n_neighbors
    $radius
    $algorithm
    $metric
    $p
    $metric_params
    $n_jobs

    Attributes
    ----------
    $search_attributes

    Examples
    --------
    >>> from nearline import NearestNeighbors
    >>> seconds = [[1.8e9], [1.8e9 + 3], [1.8e9 + 7], [1.8e9 + 11]]
    >>> NearestNeighbors(n_neighbors=2).fit(seconds).kneighbors([[1.8e9 + 10]])
    (array([[1., 3.]]), array([[3, 2]]))
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: AlgorithmName = "auto",
        leaf_size: int = 30,
        metric: MetricLike = "minkowski",
        p: float | None = 2,
        metric_params: Fields | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_arguments(locals())

    @update
    def partial_fit(self, X: Matrix, y: object = None) -> Self:
        """Add rows.

        The answers are then those of one `fit` on all rows.

        Parameters
        ----------
        $X_to_add
        $y_ignored

        $returns_self
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X)
        self._extend_source(self._fitted_input(X))
        return self


class _GraphTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Unsupervised):
    """A transformer whose output has a column for each training row."""

    mode: GraphMode

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_

    def _returned(self, graph: Graph) -> Graph:
        """The result of `transform`. scikit-learn refuses to make a data frame of a graph, unless the graph is lazy."""
        if is_dask(graph):
            usual = sklearn.get_config()["transform_output"]
            container = getattr(self, "_sklearn_output_config", {}).get("transform", usual)
            if container != "default":
                raise ArgumentError(
                    "The transformer outputs a scipy sparse matrix. Try to set the transformer output to a dense "
                    f"array or disable {container.capitalize()} output with set_output(transform='default')."
                )
        return graph


@documented(ENTRIES)
class KNeighborsTransformer(NearestQueries, _GraphTransformer):
    """Turn rows into the graph of their k nearest training rows.

    The graph is for estimators that take `metric="precomputed"`. It takes the place of
    `sklearn.neighbors.KNeighborsTransformer`.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default "distance"
        Whether the entries of the graph are the distances, or 1. With "distance" each row gets one neighbour more,
        since a training row is its own nearest.
    $n_neighbors
    $algorithm
    $metric
    $p
    $metric_params
    $n_jobs

    Attributes
    ----------
    $search_attributes

    Examples
    --------
    >>> from nearline import KNeighborsTransformer
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [5]]).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 4., 0.]])
    """

    def __init__(
        self,
        *,
        mode: GraphMode = "distance",
        n_neighbors: int = 5,
        algorithm: AlgorithmName = "auto",
        leaf_size: int = 30,
        metric: MetricLike = "minkowski",
        p: float | None = 2,
        metric_params: Fields | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_arguments(locals())

    @by_partition
    def transform(self, X: Matrix) -> Graph:
        """Make the graph from each row to its nearest training rows.

        Parameters
        ----------
        $X_to_transform

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit_)
            A row for each query, with an entry for each of its neighbours, nearest first.
        """
        k = arguments.integer("n_neighbors", self.n_neighbors)
        return self._returned(self.kneighbors_graph(X, k + 1 if self.mode == "distance" else k, self.mode))


@documented(ENTRIES)
class RadiusNeighborsTransformer(RadiusQueries, _GraphTransformer):
    """Turn rows into the graph of the training rows within a radius.

    The graph is for estimators that take `metric="precomputed"`. It takes the place of
    `sklearn.neighbors.RadiusNeighborsTransformer`.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default "distance"
        Whether the entries of the graph are the distances, or 1.
    $radius
    $algorithm
    $metric
    $p
    $metric_params
    $n_jobs

    Attributes
    ----------
    $search_attributes

    Examples
    --------
    >>> from nearline import RadiusNeighborsTransformer
    >>> RadiusNeighborsTransformer(radius=2).fit([[0], [1], [5]]).transform([[3]]).toarray()
    array([[0., 2., 2.]])
    """

    def __init__(
        self,
        *,
        mode: GraphMode = "distance",
        radius: float = 1.0,
        algorithm: AlgorithmName = "auto",
        leaf_size: int = 30,
        metric: MetricLike = "minkowski",
        p: float | None = 2,
        metric_params: Fields | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_arguments(locals())

    @by_partition
    def transform(self, X: Matrix) -> Graph:
        """Make the graph from each row to the training rows within the radius.

        Parameters
        ----------
        $X_to_transform

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit_)
            A row for each query, with an entry for each of its neighbours. Distances are in rising order.
        """
        return self._returned(self.radius_neighbors_graph(X, mode=self.mode, sort_results=True))


def _model_of(X: Any, n_jobs: int | None, **metric: Any) -> Any:
    """A model fitted on `X`, which may be one already. `metric` has the arguments that it must agree with."""
    model = snapshot(X) if isinstance(X, NeighborsBase) else NearestNeighbors(n_jobs=n_jobs, **metric).fit(X)
    for name, value in metric.items():
        own = model._setting(name)
        if value is not own and value != own:
            raise ArgumentError(
                f"Got {value} for {name}, while the estimator has {own} for the same parameter."
            )
    return model


def _own_queries(model: NeighborsBase, X: Any, mode: GraphMode, include_self: bool | str) -> Any:
    """The queries that give the graph of a model's own rows. With None, each row leaves out itself."""
    if include_self == "auto":
        include_self = mode == "connectivity"
    if not arguments.boolean("include_self", include_self):
        return None
    return X if is_dask(X) else training_rows(model)


@documented(ENTRIES)
def kneighbors_graph(
    X: Matrix | NearestNeighbors,
    n_neighbors: int,
    *,
    mode: GraphMode = "connectivity",
    metric: MetricLike = "minkowski",
    p: float | None = 2,
    metric_params: Fields | None = None,
    include_self: bool | Literal["auto"] = False,
    n_jobs: int | None = None,
) -> Graph:
    """Make the graph from each row to its k nearest.

    It takes the place of `sklearn.neighbors.kneighbors_graph`.

    Parameters
    ----------
    $X_of_graph
    n_neighbors : int
        How many neighbours each row has.
    $graph_keywords

    Returns
    -------
    CSR matrix of shape (n_samples, n_samples)
        A row for each row of `X`, with an entry for each of its neighbours.

    Examples
    --------
    >>> from nearline import kneighbors_graph
    >>> kneighbors_graph([[0], [1], [5]], 1).indices.tolist()
    [1, 0, 1]
    """
    model = _model_of(X, n_jobs, metric=metric, p=p, metric_params=metric_params)
    return model.kneighbors_graph(_own_queries(model, X, mode, include_self), n_neighbors, mode)


@documented(ENTRIES)
def radius_neighbors_graph(
    X: Matrix | NearestNeighbors,
    radius: float,
    *,
    mode: GraphMode = "connectivity",
    metric: MetricLike = "minkowski",
    p: float | None = 2,
    metric_params: Fields | None = None,
    include_self: bool | Literal["auto"] = False,
    n_jobs: int | None = None,
) -> Graph:
    """Make the graph from each row to those within a radius.

    It takes the place of `sklearn.neighbors.radius_neighbors_graph`.

    Parameters
    ----------
    $X_of_graph
    radius : float
        The greatest distance at which a row is a neighbour.
    $graph_keywords

    Returns
    -------
    CSR matrix of shape (n_samples, n_samples)
        A row for each row of `X`, with an entry for each of its neighbours.

    Examples
    --------
    >>> from nearline import radius_neighbors_graph
    >>> radius_neighbors_graph([[0], [1], [5]], 2).nnz
    2
    """
    model = _model_of(X, n_jobs, metric=metric, p=p, metric_params=metric_params)
    return model.radius_neighbors_graph(_own_queries(model, X, mode, include_self), radius, mode)
