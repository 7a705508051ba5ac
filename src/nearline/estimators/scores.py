"""The `score` methods. scikit-learn's would gather Dask input and look behind masks.

The values come from `measures`. Input in memory that is not plainly right, such as a `y` of another length or type, is
handed to scikit-learn's function, so that its errors, warnings and conversions apply.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from nearline.estimators.entries import ENTRIES
from nearline.estimators.measures import AccuracySums, R2Sums
from nearline.estimators.targets import (
    check_some_weight,
    class_targets,
    exact_labels,
    numeric_targets,
    row_weights,
)
from nearline.runtime.alerts import sparing_filters
from nearline.runtime.arrays import Array, is_finite, is_plain, refuse_masked
from nearline.runtime.docstrings import documented
from nearline.runtime.hints import Matrix
from nearline.runtime.parallel.parts import is_dask
from nearline.runtime.parallel.sharing import query

_ENTRIES = ENTRIES | {
    "X_to_score": """
        X : array-like of shape (n_samples, n_features)
            The rows to predict, in any form that `predict` takes. Dask input is scored partition by partition.
    """
}


@documented(_ENTRIES)
class Classifier(ClassifierMixin):
    """An estimator whose score is its accuracy."""

    @query
    def score(self, X: Matrix | None, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Give the accuracy of the predictions.

        Parameters
        ----------
        $X_to_score
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The true class of each row.
        $sample_weight

        Returns
        -------
        float
            The weighted share of the rows that are predicted rightly, in every output.
        """
        if is_dask(X):
            return _of_partitions(self.predict(X), y, sample_weight, _accuracy_sums, AccuracySums.merge)
        return accuracy(exact_labels(y, "y"), self.predict(X), sample_weight)


@documented(_ENTRIES)
class Regressor(RegressorMixin):
    """An estimator whose score is its R²."""

    @query
    def score(self, X: Matrix | None, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Give R², the share of the targets' variance that the predictions explain.

        Parameters
        ----------
        $X_to_score
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The true numbers.
        $sample_weight

        Returns
        -------
        float
            R², averaged over the targets. It is 1 at best, and 0 for always predicting the mean. A constant target
            scores 1 if it is predicted exactly, and otherwise 0.
        """
        if is_dask(X):
            return _of_partitions(self.predict(X), y, sample_weight, _r2_sums, R2Sums.merge)
        return r2(y, self.predict(X), sample_weight)


def accuracy(y: Any, predictions: Array, sample_weight: Any) -> float:
    """The accuracy of predictions in memory, for the user's `y` and weights."""
    labels, weights = _as_arrays(y, sample_weight)
    if _are_plain_labels(labels, predictions) and _are_plain_weights(weights, len(labels)):
        return AccuracySums.of(labels == predictions, _as_float(weights)).value()
    with sparing_filters():
        return float(accuracy_score(y, predictions, sample_weight=sample_weight))


def r2(y: Any, predictions: Array, sample_weight: Any) -> float:
    """R² of predictions in memory, for the user's `y` and weights."""
    targets, weights = _as_arrays(y, sample_weight)
    if _are_plain_numbers(targets, predictions) and _are_plain_weights(weights, len(targets)):
        columns = targets.reshape(len(targets), -1).astype(np.float64, copy=False)
        return R2Sums.of(columns, predictions.reshape(columns.shape), _as_float(weights)).value()
    with sparing_filters():
        return float(r2_score(y, predictions, sample_weight=sample_weight))


def _as_arrays(y: Any, sample_weight: Any) -> tuple[Array, Array | None]:
    refuse_masked(y, "y")
    refuse_masked(sample_weight, "sample_weight")
    if type(y) is np.ndarray and (sample_weight is None or type(sample_weight) is np.ndarray):
        return y, sample_weight
    with sparing_filters():
        return np.asarray(y), None if sample_weight is None else np.asarray(sample_weight)


def _as_float(weights: Array | None) -> Array | None:
    return None if weights is None else weights.astype(np.float64, copy=False)


def _are_plain_labels(labels: Array, predictions: Array) -> bool:
    """Whether both are one column of booleans, of integers or of text."""
    if labels.ndim != 1 or labels.shape != predictions.shape:
        return False
    return labels.dtype.kind == predictions.dtype.kind and labels.dtype.kind in "biuU"


def _are_plain_numbers(targets: Array, predictions: Array) -> bool:
    """Whether both are finite numbers of one shape, in the two rows or more that R² needs."""
    if targets.shape != predictions.shape or len(targets) < 2:
        return False
    return all(is_plain(each, each.ndim) and is_finite(each) for each in (targets, predictions))


def _are_plain_weights(weights: Array | None, rows: int) -> bool:
    """Whether there are none, or one for each row, all finite and at least 0, and not all 0."""
    if weights is None:
        return True
    if not is_plain(weights, dimensions=1) or len(weights) != rows:
        return False
    return bool(weights.min() >= 0 and 0 < weights.max() < np.inf)


def _of_partitions(
    predictions: Any,
    y: Any,
    sample_weight: Any,
    sums_of: Callable[[Any, Array, Array], Any],
    merge: Callable[[Any, Any], Any],
) -> float:
    """The score of lazy predictions, from the merged sums of their partitions."""
    from nearline.cluster.collections import side_by_side

    def visit(part: tuple[Any, ...]) -> Any:
        predicted, true, given = part
        weights = row_weights(1 if given is None else given, len(predicted), may_all_be_zero=True)
        assert weights is not None
        return sums_of(true, predicted.reshape(len(predicted), -1), weights)

    sums = side_by_side(predictions, y=y, sample_weight=sample_weight).map_reduce(visit, merge)
    check_some_weight(sums.weight)
    return sums.value()


def _accuracy_sums(y: Any, predictions: Array, weights: Array) -> AccuracySums:
    labels = class_targets("score", y, len(weights), several=True).reshape(predictions.shape)
    return AccuracySums.of((labels == predictions).all(axis=1), weights)


def _r2_sums(y: Any, predictions: Array, weights: Array) -> R2Sums:
    targets = numeric_targets("score", y, len(weights)).reshape(predictions.shape)
    return R2Sums.of(targets, predictions, weights, origin=targets[np.argmax(weights)].copy())
