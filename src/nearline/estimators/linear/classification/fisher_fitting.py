"""From the arguments of Fisher's discriminant and a summary of its classes to the fitted model.

The steps are: steady the scatter if so asked, whiten it, solve for the discriminants, move the threshold of two classes
if so asked, and warn if the scatter was singular.
"""

from typing import Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from nearline.estimators.linear.abstract_basis import Basis
from nearline.estimators.linear.classification.fisher_quantities import FisherQuantities
from nearline.estimators.rows import Block
from nearline.linear.design.plane import Plane
from nearline.linear.fisher import fisher, shrinkage
from nearline.linear.fisher.decisions import least_error_cut
from nearline.linear.fisher.shrinkage import ShrunkScatter
from nearline.linear.numerics.extended import norm, norms
from nearline.linear.summary.observations import Observations
from nearline.linear.summary.summary import Summary
from nearline.runtime import arguments
from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array, real_array
from nearline.runtime.errors import ArgumentError, DataError
from nearline.runtime.hints import Floats
from nearline.runtime.parallel.parts import Parts
from nearline.runtime.text import counted

_PRIORS_ROUNDING = 1e-5  # how far from 1 their sum may be without a warning, as in scikit-learn
_NEGLIGIBLE_PART = 1e-9  # of a column in a perfect direction, as a share of the largest part

FisherSolver: TypeAlias = Literal["svd", "lsqr", "eigen"]
Shrinkage: TypeAlias = float | Literal["auto"] | None
Threshold: TypeAlias = float | Literal["priors", "midpoint", "least_error"]


class CovarianceEstimator(Protocol):
    """An estimator such as those of `sklearn.covariance`. After `fit` it must have the attribute `covariance_`."""

    def fit(self, X: Floats) -> object: ...


class FisherFitting(FisherQuantities):
    """The fit of Fisher's discriminant. `LinearDiscriminantAnalysis` describes the arguments."""

    solver: FisherSolver
    shrinkage: Shrinkage
    priors: ArrayLike | None
    n_components: int | None
    store_covariance: bool
    tol: float
    covariance_estimator: CovarianceEstimator | None
    threshold: Threshold
    basis: Basis | None

    def _prepare(self, rows: Parts[Block], *, is_weighted: bool, first: bool) -> None:
        """Check the arguments against the rows, and on the `first` call fit the basis."""
        arguments.choice("solver", self.solver, ["svd", "lsqr", "eigen"])
        arguments.number("tol", self.tol)
        arguments.boolean("store_covariance", self.store_covariance)
        if self.shrinkage not in (None, "auto"):
            arguments.number("shrinkage", self.shrinkage, 0, 1, "[]")
        if self.covariance_estimator is not None and (self.shrinkage or is_weighted):
            raise ArgumentError("covariance_estimator goes with neither shrinkage nor sample_weight")
        if self.covariance_estimator is not None or self.threshold == "least_error":
            rows.whole('covariance_estimator or threshold="least_error"')  # refuses rows in parts
        # Only the plain scatter gives the same model in conditioned features as in the user's.
        is_unit_free = not self.shrinkage and self.covariance_estimator is None
        if first:
            self._is_conditioned = is_unit_free
            self._fit_basis(self.basis, rows)
        elif not is_unit_free and self._conversion():
            raise ArgumentError(
                "with a polynomial basis, shrinkage cannot begin after the first call; fit again"
            )

    def _observations(self, rows: Parts[Block]) -> Parts[Observations]:
        """The rows in the model's features, with their classes as groups, and no targets."""
        designer = self._designer()
        classes = len(self.classes_)

        def observed(block: Block) -> Observations:
            no_targets = np.empty((len(block.y), 0))
            return Observations(
                designer(block.X), no_targets, block.weights, groups=block.y, group_count=classes
            )

        return rows.map(observed)

    def _solve(self, summary: Summary, parts: Parts[Observations] | None = None) -> None:
        """Fit from a summary. The rows are needed only for the options that `partial_fit` refuses."""
        components = self._checked_components(summary.width)
        priors = self._priors(summary.weights)
        scatter = self._steadied(summary, parts)
        is_shrunk = scatter.ridge.any()
        with np.errstate(over="ignore", invalid="ignore"):  # the check below names the cause
            if is_shrunk:
                whitening = fisher.whiten_shrunk(scatter.summary, scatter.ridge)
            else:
                whitening = fisher.whiten(scatter.summary, self._conversion())
            solution = fisher.solve(summary, whitening, priors)
            plane = self._with_threshold(solution.plane, summary, parts)
            coefficients = self._coefficients_of(plane)
        if not np.isfinite(coefficients).all():
            raise DataError("the coefficients are beyond the range of float64; scale X")
        self._summary = summary
        self._solution = solution._replace(plane=plane)
        self.priors_ = priors
        self._n_features_out = min(components, solution.scalings.shape[1])
        if self.store_covariance or self.solver != "svd":
            within = self._scatter(scatter.summary.factor) + np.diag(scatter.ridge**2)
            self.covariance_ = within / summary.weights.sum()
        self._keep_plane(plane, coefficients)
        if not is_shrunk and self.covariance_estimator is None:
            self._warn_of_singular_scatter(whitening)

    def _checked_components(self, width: int) -> int:
        """The number of components that is asked for, or else the most that there can be."""
        most = min(len(self.classes_) - 1, width)
        if self.n_components is None:
            return most
        components = arguments.integer("n_components", self.n_components)
        if components > most:
            raise ArgumentError("n_components cannot be larger than min(n_features, n_classes - 1).")
        return components

    def _priors(self, totals: Array) -> Array:
        """The checked priors, for classes of these total weights. They sum to 1."""
        if self.priors is None:
            return totals / totals.sum()
        priors = real_array(self.priors, "priors").astype(np.float64)
        if priors.shape != totals.shape:
            raise ArgumentError(f"priors must hold one number for each of the {len(totals)} classes")
        if not (np.isfinite(priors).all() and priors.min() >= 0 and priors.any()):
            raise ArgumentError("priors must be non-negative, finite and not all zero")
        if abs(priors.sum() - 1) > _PRIORS_ROUNDING:
            warn("The priors do not sum to 1. Renormalizing")
        priors = np.where(totals > 0, priors, 0.0)  # a class that has had no row yet cannot be predicted
        return priors / priors.sum() if priors.any() else totals / totals.sum()

    def _steadied(self, summary: Summary, parts: Parts[Observations] | None) -> ShrunkScatter:
        """The scatter within the classes, after any shrinkage or estimator of the user's."""
        if self.covariance_estimator is not None:
            assert parts is not None
            summary = shrinkage.by_estimator(parts.whole(), summary, self._estimated_covariance)
        if self.shrinkage == "auto":
            assert parts is not None
            return shrinkage.by_ledoit_wolf(parts, summary)
        if not self.shrinkage:
            return ShrunkScatter(summary, np.zeros(summary.width))
        return shrinkage.by_share(summary, float(self.shrinkage))

    def _estimated_covariance(self, rows: Array) -> Array:
        estimator = clone(self.covariance_estimator, safe=False)
        estimator.fit(rows)
        if not hasattr(estimator, "covariance_"):
            raise ArgumentError(f"{type(estimator).__name__} does not have a covariance_ attribute")
        return estimator.covariance_

    def _with_threshold(self, plane: Plane, summary: Summary, parts: Parts[Observations] | None) -> Plane:
        """The plane moved along its normal to where `threshold` says. It comes placed by the priors."""
        if isinstance(self.threshold, str):
            arguments.choice("threshold", self.threshold, ["priors", "midpoint", "least_error"])
        if self.threshold != "priors" and len(self.classes_) > 2:
            raise ArgumentError(
                f"threshold is for two classes, and y has {len(self.classes_)}; set priors instead"
            )
        if self.threshold == "priors" or not summary.weights.all():
            return plane
        if not isinstance(self.threshold, str):
            place = arguments.number("threshold", self.threshold, -np.inf, ends="()")
            plane = plane._replace(levels=np.zeros(1))
            (coefficients,) = self._coefficients_of(plane)
            cut = coefficients[-1] + place * (norm(coefficients[:-1]) or 1)
            return plane._replace(levels=plane.levels - cut)
        means = (summary.origin - plane.origin) + summary.offset
        midway = plane._replace(levels=-plane.weights @ means.mean(axis=0))
        if self.threshold == "midpoint":
            return midway
        assert parts is not None
        observations = parts.whole()
        scores = observations.design.project(midway)[:, 0]
        cut = least_error_cut(scores, np.asarray(observations.groups) == 1, observations.weights)
        return midway._replace(levels=midway.levels - cut)

    def _warn_of_singular_scatter(self, whitening: fisher.Whitening) -> None:
        summary = self._summary
        if summary.rows - np.count_nonzero(summary.weights) < summary.width:
            warn(
                f"{counted(summary.rows, 'row')} cannot show the scatter of {counted(summary.width, 'column')}, so "
                'the training rows are told apart by chance; use shrinkage="auto", or add rows'
            )
        elif whitening.perfect.size:
            spreads = norms(np.vstack([summary.factor, self._between_factor()]))
            column_parts = np.abs(whitening.perfect).max(axis=1) * spreads
            message = self._about_terms(
                column_parts > _NEGLIGIBLE_PART * column_parts.max(),
                before="the columns ",
                after=" tell classes apart with no spread inside them, so they alone decide; drop them if they give "
                "the answer away",
            )
            warn(message)
        elif whitening.dependent.any():
            message = self._about_terms(
                whitening.dependent,
                before="the columns ",
                after=" are constant or linearly dependent, so the coefficients are those of minimum norm; drop "
                "columns or use shrinkage",
            )
            warn(message)
