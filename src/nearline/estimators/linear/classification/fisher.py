"""`LinearDiscriminantAnalysis`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from nearline.estimators.base import by_partition
from nearline.estimators.linear.abstract_basis import Basis
from nearline.estimators.linear.bases import GaussianBasis
from nearline.estimators.linear.classification.fisher_fitting import (
    CovarianceEstimator,
    FisherFitting,
    FisherSolver,
    Shrinkage,
    Threshold,
)
from nearline.estimators.linear.classification.fisher_summary import DiscriminantSummary
from nearline.estimators.linear.entries import LINEAR_ENTRIES
from nearline.estimators.linear.model import summary_of
from nearline.estimators.rows import checked_rows, with_class_numbers, with_known_classes
from nearline.estimators.targets import class_targets
from nearline.linear.design.plane import Plane
from nearline.linear.fisher.decisions import scores_by_distance
from nearline.linear.fisher.fisher import separations, whiten
from nearline.linear.summary.summarise import summarise_all
from nearline.runtime.arrays import Array
from nearline.runtime.docstrings import documented
from nearline.runtime.errors import ArgumentError, DataError
from nearline.runtime.hints import Floats, Matrix
from nearline.runtime.parallel.sharing import query, refit, update

# With class means this many deviations apart, linear scores lose six digits, and distances are used instead.
_FAR_APART = 1e3


@documented(LINEAR_ENTRIES)
class LinearDiscriminantAnalysis(ClassNamePrefixFeaturesOutMixin, TransformerMixin, FisherFitting):
    """Fisher's discriminant, in place of `sklearn.discriminant_analysis.LinearDiscriminantAnalysis`.

    It finds the directions w that maximise wᵀ S_b w / wᵀ S_w w. For two classes, w ∝ S_w⁻¹(m₁ − m₀).

    Parameters
    ----------
    solver : {"svd", "lsqr", "eigen"}, default "svd"
        Accepted as in scikit-learn. The model is the same with each, but the last two also keep `covariance_`.
    shrinkage : float or "auto", optional
        The share, from 0 to 1, of a diagonal matrix that steadies S_w where there are few rows for the columns.
        "auto" estimates it as Ledoit and Wolf do.
    priors : array-like of shape (n_classes,), optional
        The probability of each class. By default, the classes' shares of the weight.
    n_components : int, optional
        The number of directions that `transform` gives. By default, all: at most n_classes − 1.
    store_covariance : bool, default False
        Whether to keep `covariance_`.
    tol : float, default 1e-4
        Accepted as in scikit-learn, and changes nothing: the rank is decided by the rounding of the data.
    covariance_estimator : estimator, optional
        What estimates each class's covariance, such as one from `sklearn.covariance`. It goes with neither
        `shrinkage` nor weights.
    threshold : {"priors", "midpoint", "least_error"} or float, default "priors"
        For two classes, where along `directions_[0]` the class `classes_[1]` begins: by the priors, halfway
        between the means, where the training error is least, or at this number.
    $curved_basis
    $n_jobs

    Attributes
    ----------
    $classes_
    $discriminants
    $optional_basis_
    directions_ : array of shape (n_directions, n_features)
        Fisher's directions, of length 1, and best first. There are at most n_classes − 1.
    criterion_ : array of shape (n_directions,)
        Fisher's criterion along each. It is infinite where there is no spread inside the classes.
    scalings_ : array of shape (n_features, n_directions)
        The directions as columns, each scaled to a variance of 1 within the classes.
    explained_variance_ratio_ : array of shape (n_components,)
        Each component's share of the variance between the classes.
    threshold_ : float
        For two classes, the place along `directions_[0]` where `classes_[1]` begins.
    priors_ : array of shape (n_classes,)
        The probability of each class.
    means_ : array of shape (n_classes, n_features)
        The mean of each class.
    xbar_ : array of shape (n_features,)
        The mean of those means, weighted by the priors.
    within_scatter_ : array of shape (n_features, n_features)
        S_w, the scatter of the rows about their own class's mean, before any shrinkage.
    between_scatter_ : array of shape (n_features, n_features)
        S_b, which is (m₁ − m₀)(m₁ − m₀)ᵀ for two classes and Σ n_k (m_k − m)(m_k − m)ᵀ for more.
    covariance_ : array of shape (n_features, n_features)
        The covariance within the classes, after any shrinkage, if `store_covariance` or `solver` asks for it.
    $columns_seen

    Examples
    --------
    >>> from nearline import LinearDiscriminantAnalysis
    >>> model = LinearDiscriminantAnalysis().fit([[0], [2], [6], [8]], ["a", "a", "b", "b"])
    >>> model.directions_, round(model.threshold_, 9), model.criterion_
    (array([[1.]]), 4.0, array([9.]))
    """

    def __init__(
        self,
        solver: FisherSolver = "svd",
        shrinkage: Shrinkage = None,
        priors: ArrayLike | None = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: CovarianceEstimator | None = None,
        *,
        threshold: Threshold = "priors",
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
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the discriminants to the rows and their classes.

        A row's weight counts as so many copies of it.

        Parameters
        ----------
        $X_train
        $y_labels
        $sample_weight

        $returns_self
        """
        self._forget()
        self.classes_, rows = with_class_numbers(checked_rows(self, X, y, sample_weight, class_targets))
        self._prepare(rows, is_weighted=sample_weight is not None, first=True)
        parts = self._observations(rows)
        summary = summary_of(parts)
        classes_with_rows = np.count_nonzero(summary.weights)
        if summary.rows == len(self.classes_) == classes_with_rows:
            raise DataError("The number of samples must be more than the number of classes.")
        if classes_with_rows < 2:
            raise DataError("sample_weight leaves only one class, and a classifier needs at least two")
        self._solve(summary, parts)
        return self

    @update
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add rows to those seen so far.

        The model is that of one fit to all of them. Options that need all the rows at once are refused.

        Parameters
        ----------
        $X_train
        $y_labels
        $classes_to_come
        $sample_weight

        $returns_self
        """
        if option := self._option_that_needs_all_rows():
            raise ArgumentError(f"{option} needs all the rows, so partial_fit refuses it")
        first = not self.__sklearn_is_fitted__()
        rows = checked_rows(self, X, y, sample_weight, class_targets, first=first)
        self.classes_, rows = with_known_classes(rows, classes, None if first else self.classes_)
        self._prepare(rows, is_weighted=sample_weight is not None, first=first)
        parts = self._observations(rows)
        self._solve(summary_of(parts) if first else self._summary.merge(summarise_all(parts)))
        return self

    def _option_that_needs_all_rows(self) -> str | None:
        """The first option in use for which a summary is not enough, as a message names it."""
        if self.shrinkage == "auto":
            return 'shrinkage="auto"'
        if self.covariance_estimator is not None:
            return "covariance_estimator"
        if self.threshold == "least_error":
            return 'threshold="least_error"'
        basis = self.basis
        if isinstance(basis, GaussianBasis) and (isinstance(basis.centers, str) or basis.width is None):
            return "a GaussianBasis without given centers and width"
        return None

    @query
    def summary(self) -> DiscriminantSummary:
        """Test whether the classes' means differ, by Wilks' Λ, and give the canonical correlations.

        The figures are those of the rows themselves: priors, shrinkage and the threshold do not change them.

        Returns
        -------
        DiscriminantSummary
            It prints as a table, and `to_table()` gives its columns. It has `wilks_lambda`, with its test `f`, `df`
            and `p`. For each direction it has the `canonical_correlations`, the `eigenvalues`, and Bartlett's test
            `chi2`, `chi2_df` and `chi2_p`.
        """
        check_is_fitted(self)
        summary = self._summary
        whitening = whiten(summary, self._conversion())
        return DiscriminantSummary.of(
            separations(summary, whitening),
            rows=summary.weights.sum(),
            classes=int(np.count_nonzero(summary.weights)),
            rank=whitening.perfect.shape[1] + whitening.regular.shape[1],
        )

    def _score_batches(self, X: Matrix) -> Iterator[Array]:
        check_is_fitted(self)
        centers = self._solution.centers
        if len(centers) == 2 or np.abs(centers).max(initial=0) < _FAR_APART:
            return super()._score_batches(X)
        return scores_by_distance(self._design(self._fitted_input(X)), self._solution, self.priors_)

    @by_partition
    def predict_log_proba(self, X: ArrayLike) -> Floats:
        """Compute the logarithms of `predict_proba`, without underflow.

        Parameters
        ----------
        $X_query

        Returns
        -------
        array of shape (n_queries, n_classes)
            The log probability of each class, in the order of `classes_`.
        """
        scores = self._relative_scores(X)
        if scores.ndim == 1:
            return special.log_expit(np.column_stack([-scores, scores]))
        return special.log_softmax(scores, axis=1)

    @by_partition
    def predict_proba(self, X: ArrayLike) -> Floats:
        """Compute each class's probability, if the classes are Gaussian with one covariance.

        Parameters
        ----------
        $X_query

        Returns
        -------
        array of shape (n_queries, n_classes)
            The probabilities, in the order of `classes_`.
        """
        return np.exp(self.predict_log_proba(X))

    @by_partition
    def transform(self, X: ArrayLike) -> Floats:
        """Project the rows on Fisher's directions.

        Parameters
        ----------
        $X_query

        Returns
        -------
        array of shape (n_queries, n_components)
            The coordinates from `xbar_`, in deviations within a class.
        """
        design = self._design(self._fitted_input(X))
        components = slice(self._n_features_out)
        mean = self.priors_ @ self._solution.centers
        return design.project(
            Plane(self._plane.origin, self._solution.scalings.T[components], -mean[components])
        )
