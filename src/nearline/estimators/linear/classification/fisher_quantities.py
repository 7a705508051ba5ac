"""What Fisher's discriminant has learnt, in the user's features, and its place in a model file."""

from typing import Any

import numpy as np

from nearline.estimators.linear.classification.classifiers import PlaneClassifier
from nearline.linear.design.powers import Conversion
from nearline.linear.fisher.fisher import Discriminants, class_gaps
from nearline.linear.numerics.extended import norms
from nearline.linear.regression.least_squares import Plane
from nearline.linear.summary.summary import Summary
from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.parallel.sharing import query
from nearline.runtime.saved import Fields, saved_array


class FisherQuantities(PlaneClassifier):
    """The attributes are computed when asked for: a scatter matrix can be far larger than the model."""

    basis_: Any = None
    priors_: Array
    covariance_: Array
    _summary: Summary
    _found: Discriminants
    _n_features_out: int

    def _conversion(self) -> Conversion | None:
        return self.basis_._conversion() if self.basis_ is not None and self._is_conditioned else None

    def _in_user_terms(self, plane: Plane) -> Array:
        """[coefficients, intercept] for each discriminant."""
        conversion = self._conversion()
        user = (
            np.column_stack([plane.weights, np.zeros(len(plane.weights))])
            if conversion is None
            else plane.weights @ conversion.to_user().T
        )
        user[:, -1] += plane.levels - plane.weights @ plane.origin
        return user

    def _user_features(self, differences: Array) -> Array:
        conversion = self._conversion()
        return differences if conversion is None else differences @ conversion.from_user()

    def _scatter(self, factor: Array) -> Array:
        factor = self._user_features(factor)
        return factor.T @ factor

    def _between_factor(self) -> Array:
        gaps = class_gaps(self._summary, self.priors_)[2]
        if len(gaps) == 2:
            return gaps[1:] - gaps[:1]
        return np.sqrt(self._summary.weights.sum() * self.priors_)[:, None] * gaps

    @property
    @query
    def means_(self) -> Array:
        means, conversion = self._summary.origin + self._summary.offset, self._conversion()
        if conversion is not None:
            means = self._user_features(means - conversion.to_user()[[-1]].toarray())
        return np.where(self._summary.weights[:, None] > 0, means, np.nan)

    @property
    @query
    def xbar_(self) -> Array:
        return self.priors_ @ np.nan_to_num(self.means_)

    @property
    @query
    def within_scatter_(self) -> Array:
        return self._scatter(self._summary.factor)

    @property
    @query
    def between_scatter_(self) -> Array:
        return self._scatter(self._between_factor())

    @property
    @query
    def scalings_(self) -> Array:
        scalings, conversion = self._found.scalings, self._conversion()
        return scalings.copy() if conversion is None else (conversion.to_user() @ scalings)[:-1]

    @property
    @query
    def directions_(self) -> Array:
        scalings = self.scalings_
        return (scalings / norms(scalings)).T

    @property
    @query
    def criterion_(self) -> Array:
        between, within = (
            norms(factor @ self._found.scalings) for factor in (self._between_factor(), self._summary.factor)
        )
        within[: self._found.perfect] = 0
        return np.divide(between, within, out=np.where(between > 0, np.inf, 0), where=within > 0) ** 2

    @property
    @query
    def explained_variance_ratio_(self) -> Array:
        squares = norms(self._between_factor() @ self._found.scalings) ** 2
        return (squares / (squares.sum() or 1))[: self._n_features_out]

    @property
    @query
    def threshold_(self) -> float:
        if len(self.classes_) != 2:
            raise AttributeError("threshold_ is defined for two classes only")
        return float(-self.intercept_[0] / (self._lengths()[0] or 1))

    def _state(self) -> Fields:
        return super()._state() | {
            "is_conditioned": self._is_conditioned,
            "summary": self._summary._asdict(),
            "priors": self.priors_,
            "scalings": self._found.scalings,
            "centers": self._found.centers,
            "perfect": self._found.perfect,
            "components": self._n_features_out,
            "covariance": getattr(self, "covariance_", None),
        }

    def _restore(self, state: Fields) -> None:
        super()._restore(state)
        classes, width = len(self.classes_), len(self._plane.origin)
        self._is_conditioned = bool(state["is_conditioned"])
        self._summary = Summary.restored(state["summary"], classes, width, 0)
        self.priors_, scalings = (
            saved_array(state, "priors", (classes,)),
            saved_array(state, "scalings", (width, None)),
        )
        centers = saved_array(state, "centers", (classes, scalings.shape[1]))
        self._found = Discriminants(
            self._plane, scalings, centers, arguments.integer("perfect", state["perfect"], 0)
        )
        self._n_features_out = arguments.integer("components", state["components"], 0)
        if state["covariance"] is not None:
            self.covariance_ = saved_array(state, "covariance", (width, width))
