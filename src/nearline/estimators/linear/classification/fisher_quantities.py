"""What Fisher's discriminant has learnt, in the user's features, and its place in a model file."""

import numpy as np

from nearline.estimators.linear.abstract_basis import Basis
from nearline.estimators.linear.classification.classifiers import PlaneClassifier
from nearline.linear.design.plane import Plane
from nearline.linear.fisher.fisher import FisherSolution, class_means
from nearline.linear.numerics.extended import norms
from nearline.linear.summary.summary import Summary
from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.hints import Floats
from nearline.runtime.parallel.sharing import query
from nearline.runtime.saved import Fields, saved_array


class FisherQuantities(PlaneClassifier):
    """The attributes of Fisher's discriminant. Most are computed when asked for, since they can outweigh the model."""

    basis_: Basis | None = None
    priors_: Array
    covariance_: Array
    _summary: Summary
    _solution: FisherSolution
    _n_features_out: int  # scikit-learn's name for the number of components

    def _coefficients_of(self, plane: Plane) -> Array:
        """The user's [coefficients, intercept] for each discriminant of a plane."""
        conversion = self._conversion()
        if conversion is None:
            coefficients = np.column_stack([plane.weights, np.zeros(len(plane.weights))])
        else:
            coefficients = plane.weights @ conversion.to_user().T
        coefficients[:, -1] += plane.levels - plane.weights @ plane.origin
        return coefficients

    def _in_user_features(self, differences: Array) -> Array:
        """Differences of rows, taken from the plane's features to the user's."""
        conversion = self._conversion()
        return differences if conversion is None else differences @ conversion.from_user()

    def _scatter(self, factor: Array) -> Array:
        """The scatter matrix in the user's features, from a factor of it in the plane's."""
        factor = self._in_user_features(factor)
        return factor.T @ factor

    def _between_factor(self) -> Array:
        """The rows whose products sum to S_b, in the plane's features."""
        gaps = class_means(self._summary, self.priors_).gaps
        if len(gaps) == 2:
            return gaps[1:] - gaps[:1]
        return np.sqrt(self._summary.weights.sum() * self.priors_)[:, None] * gaps

    @property
    @query
    def means_(self) -> Floats:
        """The mean of each class, of shape (n_classes, n_features). It is NaN for a class that has had no row."""
        means = self._summary.origin + self._summary.offset
        conversion = self._conversion()
        if conversion is not None:
            means = self._in_user_features(means - conversion.to_user()[[-1]].toarray())
        return np.where(self._summary.weights[:, None] > 0, means, np.nan)

    @property
    @query
    def xbar_(self) -> Floats:
        """The mean of the class means, weighted by the priors, of shape (n_features,)."""
        return self.priors_ @ np.nan_to_num(self.means_)

    @property
    @query
    def within_scatter_(self) -> Floats:
        """The scatter S_w within the classes, before any shrinkage, of shape (n_features, n_features)."""
        return self._scatter(self._summary.factor)

    @property
    @query
    def between_scatter_(self) -> Floats:
        """The scatter S_b between the classes, of shape (n_features, n_features)."""
        return self._scatter(self._between_factor())

    @property
    @query
    def scalings_(self) -> Floats:
        """Fisher's directions as columns, each scaled to a variance of 1 within the classes."""
        scalings = self._solution.scalings
        conversion = self._conversion()
        return scalings.copy() if conversion is None else (conversion.to_user() @ scalings)[:-1]

    @property
    @query
    def directions_(self) -> Floats:
        """Fisher's directions as rows of length 1, best first, of shape (n_directions, n_features)."""
        scalings = self.scalings_
        return (scalings / norms(scalings)).T

    @property
    @query
    def criterion_(self) -> Floats:
        """Fisher's criterion along each direction. It is infinite where there is no spread inside the classes."""
        between = norms(self._between_factor() @ self._solution.scalings)
        within = norms(self._summary.factor @ self._solution.scalings)
        within[: self._solution.perfect_count] = 0
        return np.divide(between, within, out=np.where(between > 0, np.inf, 0), where=within > 0) ** 2

    @property
    @query
    def explained_variance_ratio_(self) -> Floats:
        """Each component's share of the variance between the classes, of shape (n_components,)."""
        squares = norms(self._between_factor() @ self._solution.scalings) ** 2
        return (squares / (squares.sum() or 1))[: self._n_features_out]

    @property
    @query
    def threshold_(self) -> float:
        """The place along `directions_[0]` where the second of two classes begins."""
        if len(self.classes_) != 2:
            raise AttributeError("threshold_ is defined for two classes only")
        return float(-self.intercept_[0] / (self._lengths()[0] or 1))

    def _state(self) -> Fields:
        return super()._state() | {
            "is_conditioned": self._is_conditioned,
            "summary": self._summary.saved(),
            "priors": self.priors_,
            "scalings": self._solution.scalings,
            "centers": self._solution.centers,
            "perfect": self._solution.perfect_count,
            "components": self._n_features_out,
            "covariance": getattr(self, "covariance_", None),
        }

    def _restore(self, state: Fields) -> None:
        super()._restore(state)
        classes = len(self.classes_)
        width = self._width()
        self._is_conditioned = bool(state["is_conditioned"])
        self._summary = Summary.restored(state["summary"], groups=classes, width=width, targets=0)
        self.priors_ = saved_array(state, "priors", (classes,))
        scalings = saved_array(state, "scalings", (width, None))
        self._solution = FisherSolution(
            plane=self._plane,
            scalings=scalings,
            centers=saved_array(state, "centers", (classes, scalings.shape[1])),
            perfect_count=arguments.integer("perfect", state["perfect"], least=0),
        )
        self._n_features_out = arguments.integer("components", state["components"], least=0)
        if state["covariance"] is not None:
            self.covariance_ = saved_array(state, "covariance", (width, width))
