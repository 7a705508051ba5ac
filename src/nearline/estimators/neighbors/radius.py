"""Classification and regression by the neighbours within a radius."""

from typing import Any

import numpy as np

from nearline.estimators.neighbors.base import Question
from nearline.estimators.neighbors.classification import GrowingClassVoting
from nearline.estimators.neighbors.queries import RadiusQueries
from nearline.estimators.neighbors.regression import GrowingAveraging
from nearline.estimators.neighbors.voting import Voting
from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array
from nearline.runtime.errors import NearlineError
from nearline.runtime.parallel.sharing import query
from nearline.runtime.saved import Fields


class _RadiusVoting(RadiusQueries, Voting):
    def _question(self, queries: Any, are_own: bool) -> Question:
        return Question(radius=self.radius, is_vote=True)


class RadiusNeighborsClassifier(GrowingClassVoting, _RadiusVoting):
    """The training rows within a radius vote. In place of `sklearn.neighbors.RadiusNeighborsClassifier`.

    Parameters
    ----------
    radius : float, default 1.0
    outlier_label : label, list of one for each output, or "most_frequent", optional
        The prediction where no row is in reach. Without it, that is an error.
    weights, algorithm, leaf_size, p, metric, metric_params, n_jobs, bandwidth, temperature, tie_break
        As in `KNeighborsClassifier`.

    Attributes
    ----------
    classes_, outputs_2d_
        As in `KNeighborsClassifier`.
    outlier_label_ : list of one label for each output, or None

    Examples
    --------
    >>> from nearline import RadiusNeighborsClassifier
    >>> model = RadiusNeighborsClassifier(2, outlier_label="most_frequent").fit([[0], [1], [9]], ["a", "a", "b"])
    >>> model.predict([[8], [50]]).tolist()
    ['b', 'a']
    """

    outlier_label: Any

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        outlier_label: Any = None,
        metric_params: Fields | None = None,
        n_jobs: int | None = None,
        bandwidth: float | None = None,
        temperature: float = 1.0,
        tie_break: str = "first",
    ) -> None:
        self._keep_arguments(locals())

    @property
    @query
    def outlier_label_(self) -> list[Any] | None:
        classes, given = self._classes, self.outlier_label
        if isinstance(given, str) and given == "most_frequent":
            return [c[totals.argmax()] for c, totals in zip(classes, self._class_totals(), strict=True)]
        if given is None:
            return None
        labels = list(given) if np.iterable(given) and not isinstance(given, str) else [given] * len(classes)
        if len(labels) != len(classes):
            raise NearlineError(f"outlier_label has {len(labels)} labels, for {len(classes)} outputs")
        for label, own in zip(labels, classes, strict=True):
            is_whole = own.dtype.kind not in "iu" or isinstance(label, int | np.integer)
            is_alike = own.dtype == object or isinstance(label, str) == isinstance(own[0], str)
            if np.ndim(label) or not (is_alike and is_whole):
                raise TypeError(
                    f"outlier_label must be one label of the same type as the classes; got {label!r}"
                )
        return labels

    def _check_voting(self) -> None:
        super()._check_voting()
        _ = self.outlier_label_

    def _outlier_labels(self, outliers: Any) -> list[Any]:
        if (labels := self.outlier_label_) is None:
            raise NearlineError(
                f"No neighbors found for test samples {np.flatnonzero(outliers)}, so they have no class; "
                "use a larger radius, give an outlier_label, or use predict_or_reject"
            )
        for label, classes in zip(labels, self._classes, strict=True):
            if label not in classes:
                warn(
                    f"Outlier label {label} is not in training classes, so an outlier's probabilities are all 0."
                )
        return labels

    def _predictions(self, decisions: Array) -> Array:
        predictions, outliers = super()._predictions(decisions), decisions[:, 0, 0] < 0
        if (
            self.outlier_label is not None and predictions.dtype.kind == "U"
        ):  # so that all parts have one type
            predictions = predictions.astype(np.result_type(predictions, np.array(self.outlier_label_)))
        if outliers.any():
            labels = np.array(self._outlier_labels(outliers))
            predictions = predictions.astype(np.result_type(predictions, labels))
            predictions[outliers] = labels
        return predictions

    def _probabilities(self, shares: Array) -> Any:
        if (outliers := ~shares.any(axis=1)).any():
            pairs = zip(self._classes, self._outlier_labels(outliers), strict=True)
            shares[outliers] = np.concatenate([classes == label for classes, label in pairs])
        return super()._probabilities(shares)


class RadiusNeighborsRegressor(GrowingAveraging, _RadiusVoting):
    """The mean target of the training rows within a radius. In place of `sklearn.neighbors.RadiusNeighborsRegressor`.

    Where no row is in reach, it predicts NaN and warns.

    Parameters
    ----------
    radius : float, default 1.0
    weights, algorithm, leaf_size, p, metric, metric_params, n_jobs, bandwidth, temperature
        As in `KNeighborsClassifier`.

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
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: Fields | None = None,
        n_jobs: int | None = None,
        bandwidth: float | None = None,
        temperature: float = 1.0,
    ) -> None:
        self._keep_arguments(locals())
