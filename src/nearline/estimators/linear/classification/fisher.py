"""`LinearDiscriminantAnalysis`."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from scipy import special
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from nearline.estimators.base import by_partition
from nearline.estimators.linear.bases import Basis, GaussianBasis
from nearline.estimators.linear.classification.fisher_quantities import FisherQuantities
from nearline.estimators.linear.planes import summary_of
from nearline.estimators.rows import Block, checked_rows, with_class_numbers, with_known_classes
from nearline.estimators.targets import class_targets
from nearline.linear.fisher import fisher, shrinkage
from nearline.linear.numerics.extended import norms
from nearline.linear.regression.least_squares import Plane
from nearline.linear.summary.summarise import Sample, summarise_all
from nearline.linear.summary.summary import Summary
from nearline.runtime import arguments
from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array, real_array
from nearline.runtime.errors import NearlineError
from nearline.runtime.parallel.parts import Parts
from nearline.runtime.parallel.sharing import refit, update
from nearline.runtime.text import counted, listed

# With class means this many deviations apart, linear scores lose six digits, and distances are used instead.
_FAR_APART = 1e3


class LinearDiscriminantAnalysis(ClassNamePrefixFeaturesOutMixin, TransformerMixin, FisherQuantities):
    """Fisher's discriminant, in place of `sklearn.discriminant_analysis.LinearDiscriminantAnalysis`.

    It finds the directions w that maximise wᵀ S_b w / wᵀ S_w w. For two classes, w ∝ S_w⁻¹(m₁ − m₀).

    Parameters
    ----------
    shrinkage : float in [0, 1] or "auto", optional
        Steadies S_w where there are few rows for the columns.
    priors : array of shape (n_classes,), optional
        By default, the classes' shares of the weight.
    threshold : {"priors", "midpoint", "least_error"} or float, default "priors"
        For two classes, where along `directions_[0]` the class `classes_[1]` begins: by the priors, halfway
        between the means, where the training error is least, or at this number.
    basis : PolynomialBasis or GaussianBasis, optional
        For a curved boundary. The attributes are then in its features.
    n_components, store_covariance, covariance_estimator
        As in scikit-learn.
    solver, tol
        Accepted, and change nothing.
    n_jobs : int, optional
        The most threads to use. By default, all usable cores.

    Attributes
    ----------
    coef_, intercept_ : arrays of shape (1, n_features) and (1,), or with n_classes for 1
    directions_ : array of shape (n_directions, n_features)
        Of length 1, and best first. There are at most n_classes − 1.
    criterion_ : array of shape (n_directions,)
        Fisher's criterion along each; infinite where there is no spread inside the classes.
    threshold_ : float
        For two classes.
    means_ : array of shape (n_classes, n_features)
    within_scatter_, between_scatter_ : arrays of shape (n_features, n_features)
        S_w and S_b, which is (m₁ − m₀)(m₁ − m₀)ᵀ for two classes and Σ n_k (m_k − m)(m_k − m)ᵀ for more.
    classes_, priors_, xbar_, scalings_, explained_variance_ratio_, covariance_
        As in scikit-learn.

    Examples
    --------
    >>> from nearline import LinearDiscriminantAnalysis
    >>> model = LinearDiscriminantAnalysis().fit([[0], [2], [6], [8]], ["a", "a", "b", "b"])
    >>> model.directions_, round(model.threshold_, 9), model.criterion_
    (array([[1.]]), 4.0, array([9.]))
    """

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: Any = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: Any = None,
        *,
        threshold: float | str = "priors",
        basis: Basis | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.n_components = n_components
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator
        self.threshold = threshold
        self.basis = basis
        self.n_jobs = n_jobs

    @refit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to `X`, of shape (n_samples, n_features), and its labels. A weight counts as so many copies."""
        self._forget()
        self.classes_, rows = with_class_numbers(checked_rows(self, X, y, sample_weight, class_targets))
        samples = self._samples(rows, sample_weight is not None, first=True)
        summary = summary_of(samples)
        if summary.rows == len(self.classes_) and np.count_nonzero(summary.weights) == summary.rows:
            raise NearlineError("The number of samples must be more than the number of classes.")
        if np.count_nonzero(summary.weights) < 2:
            raise NearlineError("sample_weight leaves only one class, and a classifier needs at least two")
        self._solve(summary, samples)
        return self

    @update
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows. The model is that of one fit to all rows so far. The first call needs `classes`."""
        needs_rows = {
            'shrinkage="auto"': self.shrinkage == "auto",
            "covariance_estimator": self.covariance_estimator is not None,
            'threshold="least_error"': self.threshold == "least_error",
            "a GaussianBasis without given centers and width": isinstance(self.basis, GaussianBasis)
            and (isinstance(self.basis.centers, str) or self.basis.width is None),
        }
        for option in filter(needs_rows.get, needs_rows):
            raise NearlineError(f"{option} needs all the rows, so partial_fit refuses it")
        first = not self.__sklearn_is_fitted__()
        rows = checked_rows(self, X, y, sample_weight, class_targets, first)
        self.classes_, rows = with_known_classes(rows, classes, None if first else self.classes_)
        samples = self._samples(rows, sample_weight is not None, first)
        self._solve(summary_of(samples) if first else self._summary.merge(summarise_all(samples)))
        return self

    def _samples(self, rows: Parts[Block], is_weighted: bool = False, first: bool = False) -> Parts[Sample]:
        arguments.choice("solver", self.solver, ["svd", "lsqr", "eigen"])
        arguments.number("tol", self.tol)
        arguments.boolean("store_covariance", self.store_covariance)
        if self.shrinkage not in (None, "auto"):
            arguments.number("shrinkage", self.shrinkage, 0, 1, "[]")
        if self.covariance_estimator is not None and (self.shrinkage or is_weighted):
            raise NearlineError("covariance_estimator goes with neither shrinkage nor sample_weight")
        if self.covariance_estimator is not None or self.threshold == "least_error":
            rows.whole('covariance_estimator or threshold="least_error"')
        is_unit_free = not self.shrinkage and self.covariance_estimator is None
        if first:
            self._is_conditioned = is_unit_free
            self._fit_basis(self.basis, rows)
        elif self._conversion() and not is_unit_free:
            raise NearlineError(
                "with a polynomial basis, shrinkage cannot begin after the first call; fit again"
            )
        designer, classes = self._designer(), len(self.classes_)
        return rows.map(lambda b: Sample(designer(b.X), np.empty((len(b.y), 0)), b.weights, b.y, classes))

    def _priors(self, totals: Array) -> Array:
        if self.priors is None:
            return totals / totals.sum()
        priors = real_array(self.priors, "priors").astype(np.float64)
        if priors.shape != totals.shape:
            raise NearlineError(f"priors must hold one number for each of the {len(totals)} classes")
        if not (np.isfinite(priors).all() and priors.min() >= 0 and priors.any()):
            raise NearlineError("priors must be non-negative, finite and not all zero")
        if abs(priors.sum() - 1) > 1e-5:
            warn("The priors do not sum to 1. Renormalizing")
        priors = priors * (totals > 0)  # a class that has had no row yet cannot be predicted
        return priors / priors.sum() if priors.any() else totals / totals.sum()

    def _steadied(self, summary: Summary, samples: Any) -> tuple[Summary, Array]:
        if self.covariance_estimator is not None:
            summary = shrinkage.estimated(samples.whole(), summary, self._estimated_covariance)
        if self.shrinkage == "auto":
            return shrinkage.ledoit_wolf(samples, summary)
        if not self.shrinkage:
            return summary, np.zeros(summary.width)
        return shrinkage.fixed(summary, float(self.shrinkage))

    def _estimated_covariance(self, rows: Array) -> Array:
        estimator = clone(self.covariance_estimator, safe=False)
        estimator.fit(rows)
        if not hasattr(estimator, "covariance_"):
            raise NearlineError(f"{type(estimator).__name__} does not have a covariance_ attribute")
        return estimator.covariance_

    def _solve(self, summary: Summary, samples: Parts[Sample] | None = None) -> None:
        """The `samples` are needed only for the options that `partial_fit` refuses."""
        components = min(len(self.classes_) - 1, summary.width)
        if (
            self.n_components is not None
            and arguments.integer("n_components", self.n_components) > components
        ):
            raise NearlineError("n_components cannot be larger than min(n_features, n_classes - 1).")
        priors, (steady, ridge) = self._priors(summary.weights), self._steadied(summary, samples)
        with np.errstate(over="ignore", invalid="ignore"):  # the check below names the cause
            whitening = (
                fisher.whiten_shrunk(steady, ridge)
                if ridge.any()
                else fisher.whiten(steady, self._conversion())
            )
            found = fisher.discriminants(summary, whitening, priors)
            plane = self._with_threshold(found.plane, summary, samples)
            user = self._in_user_terms(plane)
        if not np.isfinite(user).all():
            raise NearlineError("the coefficients are beyond the range of float64; scale X")
        self._summary, self._found, self.priors_ = summary, found._replace(plane=plane), priors
        self._n_features_out = min(int(self.n_components or components), found.scalings.shape[1])
        if self.store_covariance or self.solver != "svd":
            self.covariance_ = (self._scatter(steady.factor) + np.diag(ridge**2)) / summary.weights.sum()
        self._keep_plane(plane, user)
        if not ridge.any() and self.covariance_estimator is None:
            self._warn_of_singular_scatter(whitening)

    def _with_threshold(self, plane: Plane, summary: Summary, samples: Any) -> Plane:
        if isinstance(self.threshold, str):
            arguments.choice("threshold", self.threshold, ["priors", "midpoint", "least_error"])
        if self.threshold != "priors" and len(self.classes_) > 2:
            raise NearlineError(
                f"threshold is for two classes, and y has {len(self.classes_)}; set priors instead"
            )
        if self.threshold == "priors" or not summary.weights.all():
            return plane
        if isinstance(self.threshold, str):
            means = (summary.origin - plane.origin) + summary.offset
            plane = plane._replace(levels=-plane.weights @ means.mean(axis=0))
            if self.threshold == "midpoint":
                return plane
            sample = samples.whole()
            scores = sample.design.project(*plane)[:, 0]
            cut = fisher.least_error_cut(scores, np.asarray(sample.groups) == 1, sample.weights)
        else:
            plane = plane._replace(levels=np.zeros(1))
            (user,), place = (
                self._in_user_terms(plane),
                arguments.number("threshold", self.threshold, -np.inf, ends="()"),
            )
            cut = user[-1] + place * (norms(user[:-1, None])[0] or 1)
        return plane._replace(levels=plane.levels - cut)

    def _warn_of_singular_scatter(self, whitening: fisher.Whitening) -> None:
        summary, names = self._summary, np.array(self._term_names())
        if summary.rows - np.count_nonzero(summary.weights) < summary.width:
            warn(
                f"{counted(summary.rows, 'row')} cannot show the scatter of {counted(summary.width, 'column')}, so "
                'the training rows are told apart by chance; use shrinkage="auto", or add rows'
            )
        elif whitening.perfect.size:
            spreads = norms(np.vstack([summary.factor, self._between_factor()]))
            used = np.abs(whitening.perfect).max(axis=1) * spreads
            warn(
                f"the columns {listed(names[used > 1e-9 * used.max()])} tell classes apart with no spread inside "
                "them, so they alone decide; drop them if they give the answer away"
            )
        elif whitening.dependent.any():
            warn(
                f"the columns {listed(names[whitening.dependent])} are constant or linearly dependent, so the "
                "coefficients are those of minimum norm; drop columns or use shrinkage"
            )

    def _score_batches(self, X: Any) -> Iterator[Array]:
        check_is_fitted(self)
        centers = self._found.centers
        if len(centers) == 2 or np.abs(centers).max(initial=0) < _FAR_APART:
            return super()._score_batches(X)
        return fisher.scores_by_distance(self._design(self._fitted_input(X)), self._found, self.priors_)

    @by_partition
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithms of `predict_proba`, without underflow."""
        scores = self._relative_scores(X)
        if scores.ndim == 1:
            return special.log_expit(np.column_stack([-scores, scores]))
        return special.log_softmax(scores, axis=1)

    @by_partition
    def predict_proba(self, X: Any) -> Array:
        """Each class's probability if classes are Gaussian with one covariance, of shape (n_samples, n_classes)."""
        return np.exp(self.predict_log_proba(X))

    @by_partition
    def transform(self, X: Any) -> Array:
        """Coordinates along Fisher's directions, of shape (n_samples, n_components), in deviations within a class."""
        design = self._design(self._fitted_input(X))
        axes, mean = self._found.scalings, self.priors_ @ self._found.centers
        return design.project(
            self._plane.origin, axes.T[: self._n_features_out], -mean[: self._n_features_out]
        )
