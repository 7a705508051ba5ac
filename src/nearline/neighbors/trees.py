"""`KDTree` and `BallTree`, with the arguments and shapes of those in `sklearn.neighbors`."""

from __future__ import annotations

from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearline.estimators.neighbors.sources.metrics import MetricLike, effective_metric
from nearline.neighbors.density import KERNELS, log_density
from nearline.runtime import arguments
from nearline.runtime.arrays import Array, check_finite, frozen, real_array
from nearline.runtime.docstrings import documented
from nearline.runtime.errors import ArgumentError, DataError
from nearline.runtime.hints import Floats, Integers
from nearline.runtime.parallel.threads import thread_count
from nearline.runtime.saved import Fields, saved_array
from nearline.search import METRIC_PARAMETERS, Index, make_metric
from nearline.spatial.counting import PairCounter
from nearline.spatial.inputs import counting_radii, radius_of_each

Ragged = NDArray[np.object_]

_ENTRIES = {
    "sections": """
        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, which must be finite. They are always copied.
        leaf_size : int, default 40
            It must be at least 1, and changes nothing.
        metric : str, callable or DistanceMetric, default "minkowski"
            One of `valid_metrics`, or a function of two rows.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row in `kernel_density`.
        **kwargs : dict
            The metric's arguments, such as `p`, which is 2 by default.

        Attributes
        ----------
        data : ndarray of shape (n_samples, n_features)
            The rows, as read-only float64.
        sample_weight : ndarray of shape (n_samples,), or None
            The argument of that name.
        sum_weight : float
            The sum of the weights, or the number of rows.
        valid_metrics : list of str
            The names that `metric` can be.
    """,
    "X": """
        X : array-like of shape (n_queries, n_features)
            The points to search around.
    """,
    "dualtree": """
        dualtree : bool, default False
            The choice of a traversal in scikit-learn. It changes nothing.
    """,
    "breadth_first": """
        breadth_first : bool
            The choice of an order of visits in scikit-learn. It changes nothing.
    """,
}


@documented(_ENTRIES)
class BinaryTree:
    """The one class behind both trees, which searches by a k-d tree or a scan, as suits the rows."""

    valid_metrics: ClassVar[list[str]] = [name for name in METRIC_PARAMETERS if name != "precomputed"]

    def __init__(
        self,
        X: ArrayLike,
        leaf_size: int = 40,
        metric: MetricLike = "minkowski",
        sample_weight: ArrayLike | None = None,
        **kwargs: Any,
    ) -> None:
        rows = real_array(X, "X")
        if rows.ndim != 2:
            raise DataError(f"X must be of shape (n_samples, n_features); got {rows.shape}")
        arguments.integer("leaf_size", leaf_size)
        if isinstance(metric, str):
            arguments.choice("metric", metric, self.valid_metrics)
        has_usual_power = metric in ("minkowski", "p") and "p" not in kwargs
        self._metric = effective_metric(metric, 2 if has_usual_power else None, kwargs)
        measure = make_metric(self._metric.metric, rows.shape[1], self._metric.parameters)
        self._index = Index(rows, measure, "eager", threads=thread_count(None))
        self.sample_weight = None if sample_weight is None else _checked_weights(sample_weight, len(rows))
        self.sum_weight = float(len(rows) if self.sample_weight is None else self.sample_weight.sum())

    def __getstate__(self) -> Fields:
        return {name: value for name, value in vars(self).items() if name != "data"}

    @cached_property
    def data(self) -> Floats:
        """The rows, as read-only float64."""
        return frozen(self._index.rows(), np.float64)

    def query(
        self,
        X: ArrayLike,
        k: int = 1,
        return_distance: bool = True,
        dualtree: bool = False,
        breadth_first: bool = False,
        sort_results: bool = True,
    ) -> tuple[Floats, Integers] | Integers:
        """Find the k nearest rows, ordered by distance and then by row number.

        Parameters
        ----------
        $X
        k : int, default 1
            How many neighbours to find.
        return_distance : bool, default True
            Whether to return the distances too.
        $dualtree
        $breadth_first
        sort_results : bool, default True
            It changes nothing, as the neighbours are always in order.

        Returns
        -------
        distances : ndarray of shape (n_queries, k)
            The distance to each neighbour. Only with `return_distance`.
        rows : ndarray of shape (n_queries, k)
            The number of each neighbour.
        """
        queries = self._queries(X)
        if arguments.integer("k", k) > self._index.shape[0]:
            raise ArgumentError("k must be less than or equal to the number of training points")
        distances, rows = self._index.nearest(queries, k, threads=thread_count(None))
        return (distances, rows) if return_distance else rows

    def query_radius(
        self,
        X: ArrayLike,
        r: ArrayLike,
        return_distance: bool = False,
        count_only: bool = False,
        sort_results: bool = False,
    ) -> Ragged | Integers | tuple[Ragged, Ragged]:
        """Find the rows at a distance of up to `r`, the boundary included.

        Parameters
        ----------
        $X
        r : float or array-like of shape (n_queries,)
            The largest distance, for all queries or for each.
        return_distance : bool, default False
            Whether to return the distances too.
        count_only : bool, default False
            Whether to return only the number of each query's neighbours.
        sort_results : bool, default False
            Whether to order by distance and then by row number, and not by row number alone. It needs
            `return_distance`.

        Returns
        -------
        rows : object array of shape (n_queries,)
            For each query, an array of its neighbours' numbers. With `count_only` it is an array of counts.
        distances : object array of shape (n_queries,)
            For each query, an array of the distances to them. Only with `return_distance`.
        """
        if count_only and return_distance:
            raise ArgumentError("count_only and return_distance cannot both be true")
        if sort_results and not return_distance:
            raise ArgumentError("return_distance must be True if sort_results is True")
        queries = self._queries(X)
        radii = radius_of_each(r, (len(queries),))
        if count_only:
            return self._index.count_within(queries, radii, threads=thread_count(None))
        found = self._index.within(queries, radii, threads=thread_count(None), by_row=not sort_results)
        rows = found.split(found.rows)
        return (rows, found.split(found.distances)) if return_distance else rows

    def kernel_density(
        self,
        X: ArrayLike,
        h: float,
        kernel: str = "gaussian",
        atol: float = 0,
        rtol: float = 1e-8,
        breadth_first: bool = True,
        return_log: bool = False,
    ) -> Floats:
        """Sum, at each point, a kernel on every row. Each kernel's integral is its row's weight, or 1.

        Parameters
        ----------
        $X
        h : float
            The bandwidth.
        kernel : {"gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine"}, default "gaussian"
            The shape of the kernel. Its integral is right for the Euclidean metric.
        atol : float, default 0
            An absolute error that scikit-learn allows. It changes nothing, as the sum is always taken in full.
        rtol : float, default 1e-8
            The same, for a relative error.
        $breadth_first
        return_log : bool, default False
            Whether to return the logarithm, which does not underflow.

        Returns
        -------
        ndarray of shape (n_queries,)
            The sum at each point. Over `sum_weight`, it estimates the density.
        """
        shape = KERNELS[arguments.choice("kernel", kernel, KERNELS)]
        bandwidth = arguments.number("h", h, ends="()")
        if self._index.metric.traits.is_inner_product:
            raise ArgumentError(
                "a kernel density needs distances of at least 0, which inner_product does not give"
            )
        logs = log_density(
            self._index, self.sample_weight, self._queries(X), bandwidth, shape, thread_count(None)
        )
        return logs if return_log else np.exp(logs)

    def two_point_correlation(self, X: ArrayLike, r: ArrayLike, dualtree: bool = False) -> Integers:
        """Count the pairs of one point and one row at a distance of up to `r`.

        Parameters
        ----------
        $X
        r : float or array-like of shape (n_radii,)
            The largest distance, which is itself included, or several.
        $dualtree

        Returns
        -------
        ndarray of shape (n_radii,)
            The count for each radius.
        """
        if self._index.metric.traits.is_inner_product:
            raise ArgumentError(
                "pairs are counted by distances of at least 0, which inner_product does not give"
            )
        counter = PairCounter(self._queries(X), None, self._index, None, self._index.metric)
        return counter.counts(counting_radii(r, cumulative=True).ravel(), cumulative=True)

    def _queries(self, X: ArrayLike) -> Array:
        queries = real_array(X, "X")
        if queries.ndim != 2:
            raise DataError(
                f"Expected 2D array, got {queries.ndim}D array instead. For one point, use X.reshape(1, -1)"
            )
        return queries

    def __nearline_warm_up__(self) -> None:
        self._index.prepare(threads=thread_count(None))

    def __nearline_save__(self) -> tuple[Fields, Fields]:
        given = {"metric": self._metric.metric, "metric_params": self._metric.parameters}
        return given, {"rows": self._index.rows(), "sample_weight": self.sample_weight}

    @classmethod
    def __nearline_restore__(cls, given: Fields, state: Fields) -> Self:
        rows = saved_array(state, "rows", (None, None), "bfiu")
        return cls(
            rows, metric=given["metric"], sample_weight=state["sample_weight"], **given["metric_params"]
        )


def _checked_weights(sample_weight: ArrayLike, count: int) -> Floats:
    weights = real_array(sample_weight, "sample_weight").astype(np.float64)
    if weights.shape not in ((), (count,)):
        raise DataError(
            f"sample_weight must have one value for each of the {count} rows; got {weights.shape}"
        )
    check_finite(weights, "sample_weight")
    if (weights < 0).any() or not weights.any():
        raise DataError("sample_weight cannot be negative, or all 0")
    return frozen(np.broadcast_to(weights, count))


@documented(_ENTRIES)
class KDTree(BinaryTree):
    """Exact nearest neighbours among fixed rows, in place of `sklearn.neighbors.KDTree`.

    $sections

    Examples
    --------
    >>> from nearline.neighbors import KDTree
    >>> KDTree([[0, 0], [3, 4], [6, 8]]).query([[3, 3]], k=1)
    (array([[1.]]), array([[1]]))
    """


@documented(_ENTRIES)
class BallTree(BinaryTree):
    """Exact nearest neighbours among fixed rows, in place of `sklearn.neighbors.BallTree`.

    $sections

    Examples
    --------
    >>> from nearline.neighbors import BallTree
    >>> BallTree([[0, 0], [3, 4], [6, 8]]).query_radius([[0, 0]], r=5, count_only=True)
    array([2])
    """
