"""What the linear classifiers share: a discriminant g(x) = w·φ(x) + w₀ for two classes, or one for each of many."""

from typing import Any

import numpy as np

from nearline.estimators.base import by_partition
from nearline.estimators.planes import LinearModel
from nearline.estimators.scores import Classifier
from nearline.linear.extended import norms
from nearline.linear.least_squares import Plane
from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.saved import Fields, saved_labels


class Discriminant(Classifier):
    """Decisions from `decision_function`. With two classes, a score of exactly 0 is the positive one."""

    classes_: Array

    def decision_function(self, X: Any) -> Array:
        raise NotImplementedError

    def _relative_scores(self, X: Any) -> Array:
        """As `decision_function`, but with many classes a row's scores may all be shifted alike."""
        return self.decision_function(X)

    def _lengths(self, minus: int | None = None) -> Array:
        """‖w‖ of each discriminant, or of its difference from discriminant number `minus`."""
        raise NotImplementedError

    def _labels(self, scores: Array) -> Array:
        return self.classes_[(scores >= 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)]

    @by_partition
    def predict(self, X: Any) -> Array:
        """The class of each row, of shape (n_samples,)."""
        return self._labels(self._relative_scores(X))

    @by_partition
    def signed_distance(self, X: Any) -> Array:
        """g(x)/‖w‖, the distance to the plane, in the basis's features if there is one. Shaped as the scores."""
        return _ratio(self.decision_function(X), self._lengths())

    @by_partition
    def predict_or_reject(self, X: Any, threshold: float = 0) -> np.ma.MaskedArray:
        """As `predict`, but masked for rows no further than `threshold` from the deciding boundary.

        With many classes, that is the nearest boundary between the winner and any other class.
        """
        threshold, scores = arguments.number("threshold", threshold, ends="[]"), self._relative_scores(X)
        if scores.ndim == 1:
            room = np.abs(_ratio(scores, self._lengths()))
        else:
            winners, room = scores.argmax(axis=1), np.empty(len(scores))
            for winner in np.unique(winners):
                own = scores[winners == winner]
                distances = _ratio(own[:, [winner]] - own, self._lengths(winner))
                distances[:, winner] = np.inf
                room[winners == winner] = distances.min(axis=1)
        return np.ma.MaskedArray(self._labels(scores), room <= threshold)


def _ratio(scores: Array, lengths: Array) -> Array:
    """Where w is 0 there is no plane, and every row is infinitely far from it unless its score is 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(scores == 0, 0.0, scores / lengths)


class PlaneClassifier(Discriminant, LinearModel):
    """A classifier with explicit weights. Its fit sets `classes_` and then calls `_keep_plane`."""

    def _keep_plane(self, plane: Plane, user: Array) -> None:
        """`user` is (discriminants, features + 1): the coefficients as the user knows them, and the intercept."""
        self._plane, self._user = plane, user
        self.intercept_, self.coef_ = user[:, -1].copy(), user[:, :-1].copy()

    @by_partition
    def decision_function(self, X: Any) -> Array:
        """g(x), of shape (n_samples,) for two classes, where positive is `classes_[1]`, or (n_samples, n_classes)."""
        scores = self._project(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def _lengths(self, minus: int | None = None) -> Array:
        return norms((self.coef_ if minus is None else self.coef_ - self.coef_[minus]).T)

    def _state(self) -> Fields:
        return super()._state() | {"classes": self.classes_}

    def _restore(self, state: Fields) -> None:
        self.classes_ = saved_labels(state["classes"])
        super()._restore(state)
        if len(self._user) != (1 if len(self.classes_) == 2 else len(self.classes_)):
            raise ValueError("the classes do not fit the coefficients")
