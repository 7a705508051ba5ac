"""The search behind every neighbours estimator, and `NearestNeighbors`."""

import math
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import MultiOutputMixin
from sklearn.utils.validation import check_is_fitted

from nearline.estimators.base import Estimator
from nearline.runtime import arguments
from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array
from nearline.runtime.saved import Fields, saved_array
from nearline.runtime.threads import thread_count
from nearline.search.index import Algorithm, Index
from nearline.search.metrics import Cosine, minkowski

_ALGORITHMS: dict[str, Algorithm] = {"auto": "auto", "kd_tree": "tree", "ball_tree": "tree", "brute": "scan"}
_NAMES = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
_POWERS = {name: p for p, name in _NAMES.items()} | {"l1": 1, "cityblock": 1, "l2": 2, "infinity": math.inf}


class NeighborsBase(MultiOutputMixin, Estimator):
    """Builds the index, and answers `kneighbors`."""

    n_neighbors: int
    algorithm: str
    leaf_size: int
    metric: str
    p: float
    metric_params: Fields | None
    n_jobs: int | None

    _fitted_when = "n_samples_fit_"

    def _fit_index(self, X: Array) -> None:
        """The last step of a fit."""
        if self.n_neighbors is not None:
            arguments.integer("n_neighbors", self.n_neighbors)
        arguments.integer("leaf_size", self.leaf_size)
        name = arguments.choice("metric", self.metric, ["minkowski", "p", *_POWERS, "cosine"])
        if self.metric_params is not None and not isinstance(self.metric_params, dict):
            raise arguments.ArgumentError(f"metric_params must be a dict or None; got {self.metric_params!r}")
        extra = {key: value for key, value in (self.metric_params or {}).items() if value is not None}
        if "p" in extra and self.p is not None:
            warn("Parameter p is found in metric_params, so the argument p is ignored.", SyntaxWarning)
        p = extra.pop("p", self.p)
        if extra:
            raise arguments.ArgumentError(f"metric_params takes only 'p'; got {', '.join(map(repr, extra))}")
        if p is not None or name in ("minkowski", "p"):
            arguments.number("p", p, ends="(]")
        if name in ("minkowski", "p"):
            name = _NAMES.get(p, "minkowski")
        self._build(X, name, {"p": p, "w": None} if name == "minkowski" else {})

    def _build(self, X: Array, name: str, parameters: Fields) -> None:
        if name == "cosine":
            self._metric: Any = Cosine()
        else:
            p = parameters["p"] if name == "minkowski" else _POWERS[name]
            self._metric = minkowski(arguments.number("p", p, ends="(]"), X.shape[1])
        algorithm = _ALGORITHMS[arguments.choice("algorithm", self.algorithm, _ALGORITHMS)]
        self._index = Index(X, self._metric, algorithm, thread_count(self.n_jobs))
        self.effective_metric_, self.effective_metric_params_ = name, parameters
        self.n_samples_fit_ = len(X)

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Find the nearest training rows, ordered by distance and then by row number.

        Parameters
        ----------
        X : array of shape (n_queries, n_features), or None
            With None, each training row is a query and is not its own neighbour.
        n_neighbors : int, optional
            In place of the constructor's.
        return_distance : bool

        Returns
        -------
        distances : float64 array of shape (n_queries, n_neighbors), if `return_distance`
        rows : integer array of the same shape
        """
        queries, k = self._queries(X, n_neighbors)
        distances, rows = self._nearest(queries, slice(None), k, X is None)
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """The neighbours as a CSR matrix of shape (n_queries, n_samples_fit_).

        Its entries are 1, or the distances where `mode` is "distance". `X` is as in `kneighbors`.
        """
        arguments.choice("mode", mode, ["connectivity", "distance"])
        distances, rows = self.kneighbors(X, n_neighbors)
        entries = distances.ravel() if mode == "distance" else np.ones(rows.size)
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        return sparse.csr_matrix((entries, rows.ravel(), starts), shape=(len(rows), self.n_samples_fit_))

    def _queries(self, X: Any, n_neighbors: int | None) -> tuple[Array, int]:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        k = arguments.integer("n_neighbors", self.n_neighbors if n_neighbors is None else n_neighbors)
        queries = self._index.rows() if X is None else self._fitted_input(X)
        if k + (X is None) > self.n_samples_fit_:
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but n_neighbors = {k}, "
                f"n_samples_fit = {self.n_samples_fit_}, n_samples = {len(queries)}"
            )
        return queries, k

    def _nearest(self, queries: Array, span: slice, k: int, are_own: bool) -> tuple[Array, Array]:
        if are_own:
            return self._index.nearest_others(span, queries, k, self._metric, thread_count(self.n_jobs))
        return self._index.nearest(queries[span], k, self._metric, thread_count(self.n_jobs))

    def _state(self) -> Fields:
        return {
            "rows": self._index.rows(),
            "metric": self.effective_metric_,
            "metric_params": self.effective_metric_params_,
        }

    def _restore(self, state: Fields) -> None:
        rows = saved_array(state, "rows", (None, self.n_features_in_), "fiu")
        self._build(rows, state["metric"], state["metric_params"])


class NearestNeighbors(NeighborsBase):
    """Exact nearest neighbours, in place of `sklearn.neighbors.NearestNeighbors`.

    Parameters
    ----------
    n_neighbors : int, default 5
    radius : float, default 1.0
    algorithm : {"auto", "kd_tree", "ball_tree", "brute"}
        A hint. It changes the speed, never the answer.
    leaf_size : int
        Accepted as in scikit-learn. It changes nothing.
    metric : {"minkowski", "euclidean", "manhattan", "chebyshev", "cosine"}, or one of their other names
    p : float, default 2
        The power of the Minkowski distance: any number above 0, or infinity.
    metric_params : dict, optional
        It may hold `p`.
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
        metric: str = "minkowski",
        p: float = 2,
        metric_params: Fields | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index a copy of `X`, of shape (n_samples, n_features). `y` is ignored."""
        self._forget()
        if self.radius is not None:
            arguments.number("radius", self.radius, ends="[]")
        self._fit_index(self._input(X, reset=True))
        return self
