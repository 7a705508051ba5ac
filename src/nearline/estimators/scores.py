"""scikit-learn's `score` methods, which would gather Dask input and look behind masks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from nearline.estimators.targets import (
    check_some_weight,
    class_targets,
    exact_labels,
    numeric_targets,
    row_weights,
)
from nearline.linear.summary.summary import Summary
from nearline.runtime.alerts import sparing_filters
from nearline.runtime.arrays import Array, refuse_masked
from nearline.runtime.parallel.parts import is_dask
from nearline.runtime.parallel.sharing import query


class Classifier(ClassifierMixin):
    @query
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict(X)` for the labels `y`."""
        if not is_dask(X):
            return _in_memory(accuracy_score, exact_labels(y, "y"), self.predict(X), sample_weight)
        right, total = _fold(self.predict(X), y, sample_weight, _hits, np.add)
        check_some_weight(total)
        return float(right / total)


class Regressor(RegressorMixin):
    @query
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of `predict(X)` for the targets `y`, averaged over several."""
        if not is_dask(X):
            return _in_memory(r2_score, y, self.predict(X), sample_weight)
        squares, summary = _fold(
            self.predict(X), y, sample_weight, _errors, lambda a, b: (a[0] + b[0], a[1].merge(b[1]))
        )
        check_some_weight(summary.weights[0])
        spread = summary.remainder**2
        return float(np.mean(1 - np.divide(squares, spread, out=(squares > 0) * 1.0, where=spread > 0)))


def _in_memory(measure: Callable[..., float], y: Any, predictions: Array, sample_weight: Any) -> float:
    refuse_masked(y, "y")
    refuse_masked(sample_weight, "sample_weight")
    with sparing_filters():
        return float(measure(y, predictions, sample_weight=sample_weight))


def _fold(
    predictions: Any, y: Any, sample_weight: Any, work: Callable[..., Any], merge: Callable[..., Any]
) -> Any:
    from nearline.cluster.collections import side_by_side

    def visit(part: tuple[Any, ...]) -> Any:
        predicted, true, weights = part
        weights = row_weights(1 if weights is None else weights, len(predicted), may_all_be_zero=True)
        return work(predicted.reshape(len(predicted), -1), true, weights)

    return side_by_side(predictions, y=y, sample_weight=sample_weight).map_reduce(visit, merge)


def _hits(predictions: Array, y: Any, weights: Array) -> Array:
    labels = class_targets("score", y, len(weights), several=True).reshape(predictions.shape)
    return np.array([weights @ (labels == predictions).all(axis=1), weights.sum()])


def _errors(predictions: Array, y: Any, weights: Array) -> tuple[Array, Summary]:
    targets = numeric_targets("score", y, len(weights)).reshape(len(weights), -1)
    spread = Summary.of_rows(
        targets.copy(), predictions.shape[1], weights, np.zeros(len(weights), np.intp), 1
    )
    return weights @ (targets - predictions) ** 2, spread
