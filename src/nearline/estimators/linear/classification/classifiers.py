"""What the linear classifiers share: a discriminant g(x) = w·φ(x) + w₀ for two classes, or one for each of many."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from nearline.estimators.base import by_partition
from nearline.estimators.linear.entries import LINEAR_ENTRIES
from nearline.estimators.linear.model import LinearModel, as_dense
from nearline.estimators.scores import Classifier
from nearline.linear.design.design import batches_of_rows
from nearline.linear.design.plane import Plane
from nearline.linear.numerics.extended import norms
from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.docstrings import documented
from nearline.runtime.errors import ModelFileError
from nearline.runtime.hints import Floats, Labels, Matrix
from nearline.runtime.saved import Fields, saved_labels

# Widens a bound by far more than the rounding of the lengths in it.
_ROOM_FOR_ROUNDING = 1.001


@documented(LINEAR_ENTRIES)
class Discriminant(Classifier):
    """A classifier that decides by `decision_function`. With two classes, a score of exactly 0 is the positive one."""

    classes_: Array

    def decision_function(self, X: Matrix) -> Floats:
        """Compute the discriminants g(x) of each row."""
        raise NotImplementedError

    def _score_batches(self, X: Matrix) -> Iterator[Array]:
        """The scores of one batch of rows at a time, (rows, discriminants), so that many classes fit in memory.

        With many classes, a row's scores may all be shifted alike from those of `decision_function`.
        """
        raise NotImplementedError

    def _relative_scores(self, X: Matrix) -> Array:
        """The scores of all `_score_batches`, shaped as by `decision_function`."""
        return squeezed(np.concatenate(list(self._score_batches(X))))

    def _lengths(self) -> Array:
        """The length ‖w‖ of each discriminant."""
        raise NotImplementedError

    def _lengths_between(self, one: int, others: Array) -> Array:
        """The lengths ‖w − v‖, for the w of discriminant number `one` and the v of each of `others`."""
        raise NotImplementedError

    def _labels(self, scores: Array) -> Array:
        """The classes that scores decide for, if they are shaped as by `decision_function`."""
        return self.classes_[(scores >= 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)]

    @by_partition
    def predict(self, X: Matrix) -> Labels:
        """Predict the class of each row.

        Parameters
        ----------
        $X_query

        Returns
        -------
        array of shape (n_queries,)
            The class with the highest score. With two classes, a row on the boundary gets `classes_[1]`.
        """
        return np.concatenate([self._labels(squeezed(scores)) for scores in self._score_batches(X)])

    @by_partition
    def signed_distance(self, X: Matrix) -> Floats:
        """Measure the distance g(x)/‖w‖ from each row to each discriminant's plane.

        Parameters
        ----------
        $X_query

        Returns
        -------
        array of shape (n_queries,) or (n_queries, n_classes)
            The distances, with the signs of `decision_function`. They are in the features of the basis or the kernel,
            if there is one.
        """
        return _ratio(self.decision_function(X), self._lengths())

    @by_partition
    def predict_or_reject(self, X: Matrix, threshold: float = 0) -> np.ma.MaskedArray:
        """Predict the class of each row, unless it is near the deciding boundary.

        With many classes, that is the nearest boundary between the winner and any other class.

        Parameters
        ----------
        $X_query
        threshold : float, default 0
            A row is rejected if it is no further than this from the boundary, in the units of `signed_distance`.

        Returns
        -------
        masked array of shape (n_queries,)
            The classes that `predict` gives, masked for the rows that are rejected.
        """
        threshold = arguments.number("threshold", threshold, ends="[]")
        batches = self._score_batches(X)
        first = next(batches)  # this checks the model and X
        lengths = self._lengths()
        labels = []
        rejected = []
        for scores in itertools.chain([first], batches):
            labels.append(self._labels(squeezed(scores)))
            rejected.append(self._is_near_boundary(scores, lengths, threshold))
        return np.ma.MaskedArray(np.concatenate(labels), np.concatenate(rejected))

    def _is_near_boundary(self, scores: Array, lengths: Array, threshold: float) -> Array:
        """A mask of the rows that are no further than `threshold` from a boundary of their winner."""
        if scores.shape[1] == 1:
            return np.abs(_ratio(scores[:, 0], lengths)) <= threshold
        rows = np.arange(len(scores))
        winners = scores.argmax(axis=1)
        gaps = scores[rows, winners][:, None] - scores
        # The distance is gap / ‖w − v‖, and ‖w − v‖ ≤ ‖w‖ + ‖v‖. So most classes need not be measured.
        with np.errstate(over="ignore", invalid="ignore"):
            widest_gaps = threshold * (lengths[winners] + lengths.max()) * _ROOM_FOR_ROUNDING
        is_rival = ~(gaps > widest_gaps[:, None])
        is_rival[rows, winners] = False
        is_contested = is_rival.any(axis=1)
        is_near = np.zeros(len(scores), bool)
        for winner in np.unique(winners[is_contested]):
            own = np.flatnonzero(is_contested & (winners == winner))
            rivals = np.flatnonzero(is_rival[own].any(axis=0))
            distances = _ratio(gaps[own][:, rivals], self._lengths_between(winner, rivals))
            is_near[own] = distances.min(axis=1) <= threshold
        return is_near


def squeezed(scores: Array) -> Array:
    """Scores of shape (rows, discriminants) as users get them: a vector if there is one discriminant."""
    return scores[:, 0] if scores.shape[1] == 1 else scores


def _ratio(scores: Array, lengths: Array) -> Array:
    """The scores as distances.

    Where w is 0 there is no plane, and every row is infinitely far from it unless its score is 0.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(scores == 0, 0.0, scores / lengths)


@documented(LINEAR_ENTRIES)
class PlaneClassifier(Discriminant, LinearModel):
    """A classifier with explicit weights. Its fit sets `classes_` and then calls `_keep_plane`."""

    def _keep_plane(self, plane: Plane, coefficients: Array) -> None:
        self._plane = plane
        self._coefficients = coefficients
        self.intercept_ = coefficients[:, -1].copy()
        self.coef_ = coefficients[:, :-1].copy()

    @by_partition
    def decision_function(self, X: Matrix) -> Floats:
        """Compute the discriminants g(x) = w·φ(x) + w₀ of each row.

        Parameters
        ----------
        $X_query

        $returns_scores
        """
        return squeezed(self._project(X))

    def _score_batches(self, X: Matrix) -> Iterator[Array]:
        design, plane = self._design_and_plane(X)
        return design.projections(plane, batches_of_rows(design.count, len(plane.weights)))

    def _lengths(self) -> Array:
        return norms(as_dense(self.coef_).T)

    def _lengths_between(self, one: int, others: Array) -> Array:
        return norms((as_dense(self.coef_[others]) - as_dense(self.coef_[[one]])).T)

    def _state(self) -> Fields:
        return super()._state() | {"classes": self.classes_}

    def _restore(self, state: Fields) -> None:
        self.classes_ = saved_labels(state["classes"])
        super()._restore(state)
        if len(self._coefficients) != (1 if len(self.classes_) == 2 else len(self.classes_)):
            raise ModelFileError("the classes do not fit the coefficients")
