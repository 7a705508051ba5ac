"""Classification and regression by the k nearest neighbours."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from nearline.estimators.neighbors import NeighborsBase
from nearline.estimators.targets import class_targets, numeric_targets
from nearline.runtime import arguments
from nearline.runtime.arrays import Array, check_finite
from nearline.runtime.saved import Fields, saved_array, saved_labels
from nearline.runtime.threads import spans
from nearline.search import votes

# Neighbours held at a time while predicting, so that memory stays near 100 MB.
_NEIGHBOURS_PER_PART = 1 << 21


class _WeightedNeighbors(NeighborsBase):
    _targets: Array  # (rows, outputs)

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str | Callable[[Array], Array] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str = "minkowski",
        metric_params: Fields | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def _weighting(self) -> Callable[[Array], Array]:
        if callable(self.weights):
            return self._own_weights
        kind = arguments.choice("weights", self.weights, ["uniform", "distance", None])
        return votes.inverse_distance_weights if kind == "distance" else np.ones_like

    def _own_weights(self, distances: Array) -> Array:
        assert callable(self.weights)
        weights = np.asarray(self.weights(distances), np.float64)
        if weights.shape != distances.shape:
            raise ValueError(
                f"weights must return the shape {distances.shape} of its input; got {weights.shape}"
            )
        check_finite(weights, "weights(distances)")
        if (weights < 0).any():
            raise ValueError("weights returned a negative weight")
        if not weights.any(axis=1).all():
            raise ValueError(
                "All neighbors of some sample are getting zero weights; change the weights function"
            )
        return weights

    def _ballots(self, X: Any) -> Iterator[tuple[Array, Array]]:
        """The neighbours' targets, (queries, k, outputs), and weights, (queries, k), part by part."""
        weigh, (queries, k) = self._weighting(), self._queries(X, None)
        parts = spans(len(queries), _NEIGHBOURS_PER_PART // (k * self._targets.shape[1]))
        if len(parts) > 1:
            check_finite(queries, "X")  # so that an error counts rows from the start
        for span in parts:
            distances, rows = self._nearest(queries, span, k, X is None)
            yield self._targets.take(rows, axis=0), weigh(distances)


class KNeighborsClassifier(ClassifierMixin, _WeightedNeighbors):
    """The k nearest training rows vote. In place of `sklearn.neighbors.KNeighborsClassifier`.

    A tied vote goes to the first of the tied classes in `classes_`.

    Parameters
    ----------
    n_neighbors : int, default 5
    weights : {"uniform", "distance"} or callable
        With "distance" a vote counts 1/distance, and exact matches, if any, vote alone. A callable maps an
        array of distances to an array of weights.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As in `NearestNeighbors`.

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

    def fit(self, X: Any, y: Any) -> Self:
        """Remember `X`, (n_samples, n_features), and its labels `y`, (n_samples,) or (n_samples, n_outputs)."""
        self._forget()
        self._weighting()
        X = self._input(X, reset=True)
        y = class_targets(self, y, len(X), several=True)
        outputs = [np.unique(column, return_inverse=True) for column in y.reshape(len(y), -1).T]
        self._keep_labels(
            [classes for classes, _ in outputs], np.stack([codes for _, codes in outputs], axis=1)
        )
        self._fit_index(X)
        return self

    def _keep_labels(self, classes: list[Array], codes: Array) -> None:
        self._classes, self._targets, self.outputs_2d_ = classes, codes, len(classes) > 1
        self.classes_: Any = classes if self.outputs_2d_ else classes[0]

    def predict(self, X: Any) -> Array:
        """The winning labels, (n_queries,) or (n_queries, n_outputs). With None, leave-one-out."""
        labels = [
            classes[won] for won, classes in zip(self._count(X, votes.winners), self._classes, strict=True)
        ]
        return np.stack(labels, axis=1) if self.outputs_2d_ else labels[0]

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, (n_queries, n_classes), or a list of them for several outputs."""
        shares = self._count(X, votes.vote_shares)
        return shares if self.outputs_2d_ else shares[0]

    def _count(self, X: Any, count: Callable[[Array, Array, int], Array]) -> list[Array]:
        parts = [
            [
                count(labels[:, :, output], weights, len(classes))
                for output, classes in enumerate(self._classes)
            ]
            for labels, weights in self._ballots(X)
        ]
        return (
            parts[0] if len(parts) == 1 else [np.concatenate(output) for output in zip(*parts, strict=True)]
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _state(self) -> Fields:
        return super()._state() | {"classes": self._classes, "labels": self._targets}

    def _restore(self, state: Fields) -> None:
        super()._restore(state)
        classes = [saved_labels(labels) for labels in state["classes"]]
        codes = saved_array(state, "labels", (self.n_samples_fit_, len(classes)), "i").astype(np.intp)
        if ((codes < 0) | (codes >= [len(labels) for labels in classes])).any():
            raise ValueError("a row's label is not one of the classes")
        self._keep_labels(classes, codes)


class KNeighborsRegressor(RegressorMixin, _WeightedNeighbors):
    """The mean target of the k nearest training rows. In place of `sklearn.neighbors.KNeighborsRegressor`.

    Parameters
    ----------
    n_neighbors, weights, algorithm, leaf_size, p, metric, metric_params, n_jobs
        As in `KNeighborsClassifier`.

    Examples
    --------
    >>> from nearline import KNeighborsRegressor
    >>> model = KNeighborsRegressor(3, weights="distance").fit([[2], [2], [3], [9]], [10, 20, 500, 0])
    >>> model.predict([[2]])
    array([15.])
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Remember `X`, (n_samples, n_features), and its targets `y`, (n_samples,) or (n_samples, n_outputs)."""
        self._forget()
        self._weighting()
        X = self._input(X, reset=True)
        self._keep_targets(numeric_targets(self, y, len(X)))
        self._fit_index(X)
        return self

    def _keep_targets(self, targets: Array) -> None:
        self._targets, self._target_shape = targets.reshape(len(targets), -1).copy(), targets.shape[1:]

    def predict(self, X: Any) -> Array:
        """The float64 means, (n_queries,) or (n_queries, n_outputs). With None, leave-one-out."""
        means = np.concatenate([votes.weighted_means(*ballot) for ballot in self._ballots(X)])
        return means.reshape(-1, *self._target_shape)

    def _state(self) -> Fields:
        return super()._state() | {"targets": self._targets.reshape(-1, *self._target_shape)}

    def _restore(self, state: Fields) -> None:
        super()._restore(state)
        self._keep_targets(numeric_targets(self, saved_array(state, "targets"), self.n_samples_fit_))
