"""`NearestNeighbors`, and the transformers and functions that give its graphs."""

from typing import Any, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from nearline.estimators.base import by_partition
from nearline.estimators.neighbors.base import NeighborsBase
from nearline.estimators.neighbors.queries import MODES, NearestQueries, RadiusQueries
from nearline.runtime import arguments
from nearline.runtime.errors import NearlineError
from nearline.runtime.parallel.parts import is_dask
from nearline.runtime.parallel.sharing import refit, snapshot, update
from nearline.runtime.saved import Fields


class _Unsupervised(NeighborsBase):
    @refit
    def fit(self, X: Any, y: Any = None) -> Self:
        """Index a copy of `X`, dense or sparse, of shape (n_samples, n_features). `y` is ignored."""
        self._forget()
        arguments.choice("mode", getattr(self, "mode", MODES[0]), MODES)
        if is_dask(X):
            self._fit_shards(X)
        else:
            self._fit_index(self._input(X, reset=True))
        return self


class NearestNeighbors(NearestQueries, RadiusQueries, _Unsupervised):
    """Exact nearest neighbours, in place of `sklearn.neighbors.NearestNeighbors`.

    Parameters
    ----------
    n_neighbors : int, default 5
    radius : float, default 1.0
    algorithm : {"auto", "kd_tree", "ball_tree", "brute"}
        A hint. It changes the speed, never the answer.
    leaf_size : int
        Accepted as in scikit-learn. It changes nothing.
    metric : str or callable, default "minkowski"
        Any that scikit-learn accepts. With "precomputed", each row of X holds its distances to the training rows.
    p : float, default 2
        The power of the Minkowski distance: any number above 0, or infinity.
    metric_params : dict, optional
        Such as `w` for "minkowski", `V` for "seuclidean", and `VI` for "mahalanobis".
    n_jobs : int, optional
        The most threads to use. The default is all cores.

    Attributes
    ----------
    effective_metric_, effective_metric_params_, n_features_in_, feature_names_in_, n_samples_fit_
        As in scikit-learn.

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
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: Fields | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_arguments(locals())

    @update
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add rows, which are numbered after the others. The answers are those of one `fit` on all rows."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X)
        self._index = self._extended_index(self._fitted_input(X))
        self.n_samples_fit_ = self._index.shape[0]
        return self


class _GraphTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Unsupervised):
    mode: str

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_


class KNeighborsTransformer(NearestQueries, _GraphTransformer):
    """The graph of the k nearest rows, for estimators that take `metric="precomputed"`. As in scikit-learn.

    Parameters
    ----------
    mode : {"distance", "connectivity"}
        With "distance" each row gets one neighbour more, since a training row is its own nearest.
    n_neighbors, algorithm, leaf_size, metric, p, metric_params, n_jobs
        As in `NearestNeighbors`.

    Examples
    --------
    >>> from nearline import KNeighborsTransformer
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [5]]).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 4., 0.]])
    """

    n_neighbors: int

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: Fields | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_arguments(locals())

    @by_partition
    def transform(self, X: Any) -> Any:
        """A CSR matrix of shape (n_samples, n_samples_fit_), with each row's entries nearest first."""
        return self.kneighbors_graph(
            X, arguments.integer("n_neighbors", self.n_neighbors) + (self.mode == "distance"), self.mode
        )


class RadiusNeighborsTransformer(RadiusQueries, _GraphTransformer):
    """The graph of the rows within a radius, for estimators that take `metric="precomputed"`. As in scikit-learn.

    Parameters
    ----------
    mode : {"distance", "connectivity"}
    radius, algorithm, leaf_size, metric, p, metric_params, n_jobs
        As in `NearestNeighbors`.

    Examples
    --------
    >>> from nearline import RadiusNeighborsTransformer
    >>> RadiusNeighborsTransformer(radius=2).fit([[0], [1], [5]]).transform([[3]]).toarray()
    array([[0., 2., 2.]])
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: Fields | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_arguments(locals())

    @by_partition
    def transform(self, X: Any) -> Any:
        """A CSR matrix of shape (n_samples, n_samples_fit_)."""
        return self.radius_neighbors_graph(X, mode=self.mode, sort_results=True)


def _own_graph(
    X: Any, mode: str, include_self: bool | str, n_jobs: int | None, **metric: Any
) -> tuple[Any, Any]:
    """A fitted model, and the queries that give the graph of its own rows."""
    model = snapshot(X) if isinstance(X, NeighborsBase) else NearestNeighbors(n_jobs=n_jobs, **metric).fit(X)
    for name, value in metric.items():
        if value is not (own := model._setting(name)) and value != own:
            raise NearlineError(
                f"Got {value} for {name}, while the estimator has {own} for the same parameter."
            )
    loops = (
        mode == "connectivity" if include_self == "auto" else arguments.boolean("include_self", include_self)
    )
    return model, (X if is_dask(X) else model._queries(None)) if loops else None


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: Fields | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """The CSR graph, (n_samples, n_samples), from each row of `X` to its nearest. As in scikit-learn.

    Examples
    --------
    >>> from nearline import kneighbors_graph
    >>> kneighbors_graph([[0], [1], [5]], 1).indices.tolist()
    [1, 0, 1]
    """
    model, queries = _own_graph(
        X, mode, include_self, n_jobs, metric=metric, p=p, metric_params=metric_params
    )
    return model.kneighbors_graph(queries, n_neighbors, mode)


def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: Fields | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """The CSR graph, (n_samples, n_samples), from each row of `X` to those within `radius`. As in scikit-learn.

    Examples
    --------
    >>> from nearline import radius_neighbors_graph
    >>> radius_neighbors_graph([[0], [1], [5]], 2).nnz
    2
    """
    model, queries = _own_graph(
        X, mode, include_self, n_jobs, metric=metric, p=p, metric_params=metric_params
    )
    return model.radius_neighbors_graph(queries, radius, mode)
