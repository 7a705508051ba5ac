"""Classification and regression by the k nearest neighbours."""

from __future__ import annotations

from typing import Self

from numpy.typing import ArrayLike

from nearline.estimators.neighbors.classification import NeighborsClassifier
from nearline.estimators.neighbors.entries import ENTRIES
from nearline.estimators.neighbors.queries import NearestQueries
from nearline.estimators.neighbors.regression import NeighborsRegressor
from nearline.estimators.neighbors.sources.local import AlgorithmName
from nearline.estimators.neighbors.sources.metrics import MetricLike
from nearline.estimators.neighbors.voting.classes import ClassWeight
from nearline.estimators.neighbors.voting.rules import TieBreak
from nearline.estimators.neighbors.voting.weighting import Weights
from nearline.runtime.docstrings import documented
from nearline.runtime.hints import Matrix
from nearline.runtime.parallel.sharing import update
from nearline.runtime.saved import Fields


@documented(ENTRIES)
class KNeighborsClassifier(NeighborsClassifier, NearestQueries):
    """Classify by a vote of the k nearest training rows.

    It takes the place of `sklearn.neighbors.KNeighborsClassifier`.

    Parameters
    ----------
    $n_neighbors
    $weights
    $algorithm
    $p
    $metric
    $metric_params
    $n_jobs
    $weight_scales
    $include_ties
    $tie_break
    $class_weight

    Attributes
    ----------
    $class_attributes
    $search_attributes

    Examples
    --------
    >>> from nearline import KNeighborsClassifier
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [2], [8], [9]], ["low", "low", "low", "high", "high"])
    >>> model.predict([[1.5], [7]]).tolist()
    ['low', 'high']
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: AlgorithmName = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: MetricLike = "minkowski",
        metric_params: Fields | None = None,
        n_jobs: int | None = None,
        bandwidth: float | None = None,
        temperature: float = 1.0,
        include_ties: bool = False,
        tie_break: TieBreak = "first",
        class_weight: ClassWeight = None,
    ) -> None:
        self._keep_arguments(locals())

    @update
    def partial_fit(
        self,
        X: Matrix,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add rows and their labels.

        $partial_fit_of_classifier
        """
        self._add_rows(X, y, classes, sample_weight)
        return self


@documented(ENTRIES)
class KNeighborsRegressor(NeighborsRegressor, NearestQueries):
    """Predict the mean target of the k nearest training rows.

    It takes the place of `sklearn.neighbors.KNeighborsRegressor`.

    Parameters
    ----------
    $n_neighbors
    $weights
    $algorithm
    $p
    $metric
    $metric_params
    $n_jobs
    $weight_scales
    $include_ties

    Attributes
    ----------
    $search_attributes

    Examples
    --------
    >>> from nearline import KNeighborsRegressor
    >>> model = KNeighborsRegressor(3, weights="distance").fit([[2], [2], [3], [9]], [10, 20, 500, 0])
    >>> model.predict([[2]], return_std=True)
    (array([15.]), array([5.]))
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: AlgorithmName = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: MetricLike = "minkowski",
        metric_params: Fields | None = None,
        n_jobs: int | None = None,
        bandwidth: float | None = None,
        temperature: float = 1.0,
        include_ties: bool = False,
    ) -> None:
        self._keep_arguments(locals())

    @update
    def partial_fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Add rows and their targets.

        $partial_fit_of_regressor
        """
        self._add_rows(X, y, sample_weight)
        return self
