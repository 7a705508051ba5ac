"""Classification and regression by the k nearest neighbours."""

from typing import Any

from nearline.estimators.neighbors.base import Question
from nearline.estimators.neighbors.classification import GrowingClassVoting
from nearline.estimators.neighbors.queries import NearestQueries
from nearline.estimators.neighbors.regression import GrowingAveraging
from nearline.estimators.neighbors.voting import Voting
from nearline.runtime import arguments
from nearline.runtime.saved import Fields


class NearestVoting(NearestQueries, Voting):
    include_ties: bool

    def _question(self, queries: Any, are_own: bool) -> Question:
        include_ties = arguments.boolean("include_ties", self.include_ties)
        return Question(self._k(None, queries, are_own), is_vote=True, include_ties=include_ties)


class KNeighborsClassifier(GrowingClassVoting, NearestVoting):
    """The k nearest training rows vote. In place of `sklearn.neighbors.KNeighborsClassifier`.

    Parameters
    ----------
    n_neighbors : int, default 5
    weights : {"uniform", "distance", "gaussian", "softmax"} or callable
        A vote at distance d counts 1, 1/d, exp(−d² / 2 bandwidth²) or exp(−d / temperature). With "distance",
        exact matches vote alone. A callable maps a 2-D array of distances to one of weights.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As in `NearestNeighbors`.
    bandwidth : float, optional
        By default, the distance of the furthest voter.
    temperature : float, default 1
    include_ties : bool, default False
        Let every row at the k-th distance vote, so that the order of the rows cannot matter.
    tie_break : {"first", "nearest"}
        A tied vote goes to the first of the tied classes, or to the one with the nearest voter.
    class_weight : dict or "balanced", optional
        Multiplies the votes of each class. "balanced" divides them by the class's total weight.

    Attributes
    ----------
    classes_ : array of shape (n_classes,), or a list of them for several outputs
    outputs_2d_ : bool
        Whether there are several outputs.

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
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: Fields | None = None,
        n_jobs: int | None = None,
        bandwidth: float | None = None,
        temperature: float = 1.0,
        include_ties: bool = False,
        tie_break: str = "first",
        class_weight: Any = None,
    ) -> None:
        self._keep_arguments(locals())


class KNeighborsRegressor(GrowingAveraging, NearestVoting):
    """The mean target of the k nearest training rows. In place of `sklearn.neighbors.KNeighborsRegressor`.

    Parameters
    ----------
    n_neighbors, weights, algorithm, leaf_size, p, metric, metric_params, n_jobs, bandwidth, temperature, include_ties
        As in `KNeighborsClassifier`.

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
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: Fields | None = None,
        n_jobs: int | None = None,
        bandwidth: float | None = None,
        temperature: float = 1.0,
        include_ties: bool = False,
    ) -> None:
        self._keep_arguments(locals())
