"""Classification and regression by the neighbours within a radius."""

from __future__ import annotations

from typing import Self

from numpy.typing import ArrayLike

from nearline.estimators.neighbors.classification import NeighborsClassifier
from nearline.estimators.neighbors.entries import ENTRIES
from nearline.estimators.neighbors.queries import RadiusQueries
from nearline.estimators.neighbors.regression import NeighborsRegressor
from nearline.estimators.neighbors.sources.local import AlgorithmName
from nearline.estimators.neighbors.sources.metrics import MetricLike
from nearline.estimators.neighbors.voting.rules import PluralityWithOutliers, TieBreak
from nearline.estimators.neighbors.voting.weighting import Weights
from nearline.runtime.docstrings import documented
from nearline.runtime.hints import Matrix
from nearline.runtime.parallel.sharing import query, update
from nearline.runtime.saved import Fields


@documented(ENTRIES)
class RadiusNeighborsClassifier(NeighborsClassifier, RadiusQueries):
    """Classify by a vote of the training rows within a radius.

    It takes the place of `sklearn.neighbors.RadiusNeighborsClassifier`.

    Parameters
    ----------
    $radius
    $weights
    $algorithm
    $p
    $metric
    outlier_label : label, list of one for each output, or "most_frequent", optional
        The prediction where no row is in reach. Without it, that is an error.
    $metric_params
    $n_jobs
    $weight_scales
    $tie_break

    Attributes
    ----------
    $class_attributes
    outlier_label_ : list of one label for each output, or None
        The prediction where no row is in reach.
    $search_attributes

    Examples
    --------
    >>> from nearline import RadiusNeighborsClassifier
    >>> model = RadiusNeighborsClassifier(2, outlier_label="most_frequent").fit([[0], [1], [9]], ["a", "a", "b"])
    >>> model.predict([[8], [50]]).tolist()
    ['b', 'a']
    """

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weights = "uniform",
        algorithm: AlgorithmName = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: MetricLike = "minkowski",
        outlier_label: ArrayLike | None = None,
        metric_params: Fields | None = None,
        n_jobs: int | None = None,
        bandwidth: float | None = None,
        temperature: float = 1.0,
        tie_break: TieBreak = "first",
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

    @property
    @query
    def outlier_label_(self) -> list[object] | None:
        """The prediction for each output where no row is in reach, or None if that is an error."""
        return self._rule().outlier_labels()

    def _rule(self) -> PluralityWithOutliers:
        return PluralityWithOutliers(self._targets, self.tie_break, self.outlier_label)


@documented(ENTRIES)
class RadiusNeighborsRegressor(NeighborsRegressor, RadiusQueries):
    """Predict the mean target of the training rows within a radius.

    It takes the place of `sklearn.neighbors.RadiusNeighborsRegressor`. Where no row is in reach, it predicts NaN and
    warns.

    Parameters
    ----------
    $radius
    $weights
    $algorithm
    $p
    $metric
    $metric_params
    $n_jobs
    $weight_scales

    Attributes
    ----------
    $search_attributes

    Examples
    --------
    >>> from nearline import RadiusNeighborsRegressor
    >>> RadiusNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[2]])
    array([15.])
    """

    def __init__(
        self,
        radius: float = 1.0,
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
    ) -> None:
        self._keep_arguments(locals())

    @update
    def partial_fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Add rows and their targets.

        $partial_fit_of_regressor
        """
        self._add_rows(X, y, sample_weight)
        return self
