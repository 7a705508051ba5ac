"""`PolynomialBasis` and `GaussianBasis`."""

from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from nearline.estimators.base import Estimator, by_partition
from nearline.estimators.rows import Survey, checked_rows
from nearline.linear.design import centers, powers
from nearline.linear.design.design import Design
from nearline.linear.design.expansions import Expansion, Gaussians, Polynomials
from nearline.runtime import arguments
from nearline.runtime.alerts import sparing_filters
from nearline.runtime.arrays import Array, check_finite, frozen, real_array
from nearline.runtime.errors import ArgumentError, NearlineError
from nearline.runtime.parallel.sharing import query, refit
from nearline.runtime.saved import Fields, saved_array

_MOST_VALUES = 1 << 31  # of a transform: 16 GB
_KMEANS_ROWS = 20_000


class Basis(TransformerMixin, Estimator):
    """A transformer that models can also expand block by block."""

    n_output_features_: int
    _fitted_when = "n_output_features_"

    def _learn(self, survey: Survey) -> None:
        raise NotImplementedError

    def _expansion(self, conditioned: bool = False) -> Expansion:
        """The features for kernels, or `conditioned` ones that span the same functions given a constant."""
        raise NotImplementedError

    def _conversion(self) -> powers.Conversion | None:
        """From coefficients of the conditioned features to those of the features, where they differ."""
        return None

    def _names(self, columns: list[str]) -> list[str]:
        raise NotImplementedError

    @refit
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Adapt to `X`, of shape (n_samples, n_features). `y` is ignored."""
        self._forget()
        self._learn(Survey(checked_rows(self, X, None, sample_weight, None), self.n_features_in_))
        return self

    @by_partition
    def transform(self, X: Any) -> Array:
        """The features, of shape (n_samples, n_output_features_)."""
        X = self._fitted_input(X)
        if len(X) * self.n_output_features_ > _MOST_VALUES:
            raise NearlineError(
                f"{len(X):,} rows of {self.n_output_features_:,} features are too many to hold, and the limit is "
                f"{_MOST_VALUES:,} values; transform fewer rows, or give the basis to a model, which never holds them"
            )
        design, features = Design(X, self._expansion()), np.empty((len(X), self.n_output_features_))
        design.check_finite()
        for span in design.chunks(expanded=True):
            features[span] = design.features(span)
        if not np.isfinite(features).all():
            raise NearlineError(
                "the powers of X are beyond the range of float64; scale X or lower the degree"
            )
        return features

    @query
    def __nearline_save__(self) -> tuple[Fields, Fields]:
        return (
            super().__nearline_save__() if self.__sklearn_is_fitted__() else (self.get_params(), {})
        )  # as a model's argument

    @classmethod
    def __nearline_restore__(cls, settings: Fields, state: Fields) -> Self:
        return super().__nearline_restore__(settings, state) if state else cls(**settings)

    @query
    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """A name for each feature."""
        check_is_fitted(self)
        columns = self._column_names() if input_features is None else list(input_features)
        if hasattr(self, "feature_names_in_") and columns != self._column_names():
            raise NearlineError("input_features is not equal to feature_names_in_")
        if len(columns) != self.n_features_in_:
            raise NearlineError(
                f"input_features should have length equal to the {self.n_features_in_} features"
            )
        return np.array(self._names(columns), object)


def fitted_basis(basis: Any, survey: Survey) -> Basis:
    """A fitted copy of a model's `basis` argument."""
    if not isinstance(basis, Basis):
        raise ArgumentError(f"basis must be a PolynomialBasis or a GaussianBasis; got {basis!r}")
    fitted: Basis = clone(basis)
    fitted.n_features_in_ = survey.columns
    fitted._learn(survey)
    return fitted


def restored_basis(basis: Any, columns: int) -> Basis:
    """A model's fitted basis, as read from a file."""
    if not isinstance(basis, Basis) or not basis.__sklearn_is_fitted__() or basis.n_features_in_ != columns:
        raise NearlineError("the basis does not fit the model")
    return basis


class PolynomialBasis(Basis):
    """The powers of the columns up to a degree, without the constant.

    The order is that of scikit-learn's `PolynomialFeatures(include_bias=False)`.

    Parameters
    ----------
    degree : int, default 2
    interactions : bool, default True
        Whether to include products of different columns.

    Attributes
    ----------
    n_output_features_ : int
    powers_ : integer array of shape (n_output_features_, n_features_in_)

    Examples
    --------
    >>> from nearline import PolynomialBasis
    >>> PolynomialBasis(2).fit_transform([[2, 3]])
    array([[2., 3., 4., 6., 9.]])
    """

    def __init__(self, degree: int = 2, *, interactions: bool = True) -> None:
        self.degree = degree
        self.interactions = interactions

    def _learn(self, survey: Survey) -> None:
        degree, interactions = (
            arguments.integer("degree", self.degree),
            arguments.boolean("interactions", self.interactions),
        )
        powers.terms(survey.columns, degree, interactions)  # refuses a basis that is too large
        sample = survey.sample(powers.sample_rows(survey.count)).X
        with np.errstate(all="ignore"):
            self._keep(interactions, *powers.orthogonal_polynomials(sample, degree))

    def _keep(self, interactions: bool, scales: Array, steps: Array) -> None:
        self._interactions, self._terms = (
            interactions,
            powers.terms(len(scales), steps.shape[1], interactions),
        )
        self._conditioned = powers.expansion(self._terms, scales, steps)
        self.n_output_features_ = len(self._terms)

    @property
    @query
    def powers_(self) -> Array:
        table = np.zeros((self.n_output_features_, self.n_features_in_), np.intp)
        for row, term in zip(table, self._terms, strict=True):
            row[[variable for variable, _ in term]] = [degree for _, degree in term]
        return table

    def _expansion(self, conditioned: bool = False) -> Polynomials:
        own = self._conditioned
        scales, steps = (
            (own.scales, own.steps) if conditioned else powers.ordinary_powers(*own.steps.shape[:2])
        )
        return own._replace(scales=frozen(scales), steps=frozen(steps), recipe=frozen(own.recipe))

    def _conversion(self) -> powers.Conversion:
        return powers.Conversion(self._terms, self._conditioned)

    def _names(self, columns: list[str]) -> list[str]:
        return [
            " ".join(f"{columns[j]}^{k}" if k > 1 else columns[j] for j, k in term) for term in self._terms
        ]

    def _state(self) -> Fields:
        return {
            "interactions": self._interactions,
            "scales": self._conditioned.scales,
            "steps": self._conditioned.steps,
        }

    def _restore(self, state: Fields) -> None:
        steps = saved_array(state, "steps", (self.n_features_in_, None, 3))
        arguments.integer("degree", steps.shape[1])
        self._keep(bool(state["interactions"]), saved_array(state, "scales", (self.n_features_in_,)), steps)


class GaussianBasis(Basis):
    """One bump exp(−‖x − μ‖² / 2s²) for each centre μ. Distances are in the units of X, so scale X first.

    Parameters
    ----------
    n_centers : int, default 10
        The most centres to place. There are fewer if X has fewer different rows, or to make a grid even.
    centers : {"kmeans", "grid"} or array of shape (n_centers, n_features)
    width : float, optional
        s. By default, the mean distance from a centre to the next.
    random_state : int, default 0
        For k-means.

    Attributes
    ----------
    centers_ : array of shape (n_output_features_, n_features_in_)
    width_ : float

    Examples
    --------
    >>> from nearline import GaussianBasis
    >>> GaussianBasis(3, centers="grid").fit([[0], [4]]).transform([[2]]).round(3)
    array([[0.607, 1.   , 0.607]])
    """

    def __init__(
        self,
        n_centers: int = 10,
        *,
        centers: Any = "kmeans",
        width: float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_centers = n_centers
        self.centers = centers
        self.width = width
        self.random_state = random_state

    def _learn(self, survey: Survey) -> None:
        rows, (low, high), columns = survey.count, survey.extent, survey.columns
        if isinstance(self.centers, str):
            count = int(
                arguments.number(
                    "n_centers", arguments.integer("n_centers", self.n_centers), 1, powers.MOST_TERMS, "[]"
                )
            )
            on_grid = arguments.choice("centers", self.centers, ["kmeans", "grid"]) == "grid"
            points = centers.grid(low, high, count) if on_grid else self._kmeans(survey, rows, count)
        else:
            points = np.array(real_array(self.centers, "centers"), np.float64)
            points = points[:, None] if points.ndim == 1 == columns else points
            if points.ndim != 2 or points.shape[1] != columns or not 0 < len(points) <= powers.MOST_TERMS:
                raise NearlineError(
                    f"centers must have the shape (1 to {powers.MOST_TERMS:,}, {columns}); got {points.shape}"
                )
            check_finite(points, "centers")
        self._keep(points, centers.default_width(points, low, high) if self.width is None else self.width)

    def _kmeans(self, survey: Survey, rows: int, count: int) -> Array:
        """On the different rows, each with its total weight, so that neither order nor repetition matters."""
        from sklearn.cluster import kmeans_plusplus

        most = max(_KMEANS_ROWS, 10 * count)
        numbers = (
            np.arange(rows) if rows <= most else np.random.default_rng(0).choice(rows, most, replace=False)
        )
        X, _, weights = survey.sample(np.sort(numbers))
        points, copies = np.unique(X, axis=0, return_inverse=True)
        if len(points) <= count:
            return points
        masses = np.bincount(copies.ravel(), weights)
        unit = np.abs(points - points[0]).max()
        scaled = (points - points[0]) / unit
        with sparing_filters():
            start, _ = kmeans_plusplus(scaled, count, sample_weight=masses, random_state=self.random_state)
        return np.unique(centers.lloyd(scaled, masses, start), axis=0) * unit + points[0]

    def _keep(self, points: Array, width: float) -> None:
        self.centers_, self.width_ = points, arguments.number("width", width, 1e-300, ends="()")
        self.n_output_features_ = len(points)

    def _expansion(self, conditioned: bool = False) -> Gaussians:
        return Gaussians(
            len(self.centers_), self.n_features_in_, frozen(self.centers_, np.float64), 1 / self.width_
        )

    def _names(self, columns: list[str]) -> list[str]:
        return [f"gaussian{i}" for i in range(self.n_output_features_)]

    def _state(self) -> Fields:
        return {"centers": self.centers_, "width": self.width_}

    def _restore(self, state: Fields) -> None:
        self._keep(saved_array(state, "centers", (None, self.n_features_in_)), state["width"])
