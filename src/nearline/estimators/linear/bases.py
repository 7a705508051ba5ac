"""`PolynomialBasis` and `GaussianBasis`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from nearline.estimators.linear.abstract_basis import Basis
from nearline.estimators.linear.entries import LINEAR_ENTRIES
from nearline.estimators.rows import Survey
from nearline.linear.design import centers, powers
from nearline.linear.design.expansions import Gaussians, Polynomials
from nearline.runtime import arguments
from nearline.runtime.alerts import sparing_filters
from nearline.runtime.arrays import Array, check_finite, frozen, real_array
from nearline.runtime.docstrings import documented
from nearline.runtime.errors import ArgumentError
from nearline.runtime.hints import Integers, Seed
from nearline.runtime.parallel.sharing import query
from nearline.runtime.saved import Fields, saved_array

# k-means runs on a sample of this many rows, or of this many for each centre if that is more.
_KMEANS_ROWS = 20_000
_KMEANS_ROWS_PER_CENTER = 10
_LEAST_WIDTH = 1e-300  # so that its inverse is finite


@documented(LINEAR_ENTRIES)
class PolynomialBasis(Basis):
    """The powers of the columns up to a degree, without the constant.

    The order is that of scikit-learn's `PolynomialFeatures(include_bias=False)`.

    Parameters
    ----------
    degree : int, default 2
        The highest total degree of a term, up to 50.
    interactions : bool, default True
        Whether to include products of different columns.
    indicators : list of lists of int, optional
        For each categorical variable, the numbers of the two-valued columns that encode it. These are not squared, or
        multiplied by others of their list.

    Attributes
    ----------
    n_output_features_ : int
        The number of terms, which may be up to 10,000.
    powers_ : array of shape (n_output_features_, n_features_in_)
        The power of each column in each term.
    $columns_seen

    Examples
    --------
    >>> from nearline import PolynomialBasis
    >>> PolynomialBasis(2).fit_transform([[2, 3]])
    array([[2., 3., 4., 6., 9.]])
    """

    def __init__(
        self, degree: int = 2, *, interactions: bool = True, indicators: Sequence[Sequence[int]] | None = None
    ) -> None:
        self.degree = degree
        self.interactions = interactions
        self.indicators = indicators

    def _learn(self, survey: Survey) -> None:
        degree = arguments.integer("degree", self.degree)
        interactions = arguments.boolean("interactions", self.interactions)
        indicators = checked_indicators(self.indicators, survey.columns)
        powers.terms(survey.columns, degree, interactions, indicators)  # refuses a basis that is too large
        sample = survey.sample(powers.sample_rows(survey.count)).X
        with np.errstate(all="ignore"):
            self._keep(powers.orthogonal_polynomials(sample, degree), indicators, interactions=interactions)

    def _keep(
        self, recurrence: powers.Recurrence, indicators: list[list[int]], *, interactions: bool
    ) -> None:
        variables, degree, _ = recurrence.steps.shape
        self._interactions = interactions
        self._indicators = indicators
        self._terms = powers.terms(variables, degree, interactions, indicators)
        self._conditioned = powers.expansion(self._terms, recurrence)
        self.n_output_features_ = len(self._terms)

    @property
    @query
    def powers_(self) -> Integers:
        """The power of each column in each term, of shape (n_output_features_, n_features_in_)."""
        table = np.zeros((self.n_output_features_, self.n_features_in_), np.intp)
        for row, term in zip(table, self._terms, strict=True):
            for variable, degree in term:
                row[variable] = degree
        return table

    def _expansion(self, *, conditioned: bool = False) -> Polynomials:
        own = self._conditioned
        variables, degree, _ = own.steps.shape
        chosen = own if conditioned else powers.ordinary_powers(variables, degree)
        # Pickling makes arrays writable again.
        return own._replace(
            scales=frozen(chosen.scales), steps=frozen(chosen.steps), recipe=frozen(own.recipe)
        )

    def _conversion(self) -> powers.PowerConversion:
        return powers.PowerConversion(self._terms, self._conditioned)

    def _names(self, columns: Sequence[str]) -> list[str]:
        return [
            " ".join(f"{columns[j]}^{k}" if k > 1 else columns[j] for j, k in term) for term in self._terms
        ]

    def _state(self) -> Fields:
        return {
            "interactions": self._interactions,
            "indicators": self._indicators,
            "scales": self._conditioned.scales,
            "steps": self._conditioned.steps,
        }

    def _restore(self, state: Fields) -> None:
        steps = saved_array(state, "steps", (self.n_features_in_, None, 3))
        arguments.integer("degree", steps.shape[1])
        scales = saved_array(state, "scales", (self.n_features_in_,))
        indicators = checked_indicators(state["indicators"], self.n_features_in_)
        self._keep(powers.Recurrence(scales, steps), indicators, interactions=bool(state["interactions"]))


def checked_indicators(given: Any, columns: int) -> list[list[int]]:
    """The argument `indicators` as lists, in which no column comes twice."""
    given = [] if given is None else given
    if not (np.iterable(given) and all(map(np.iterable, given))):
        raise ArgumentError(f"indicators must be a list of lists of column numbers; got {given!r}")
    indicators = [[arguments.integer("an indicator", column, least=0) for column in own] for own in given]
    named = [column for own in indicators for column in own]
    if len(set(named)) < len(named) or max(named, default=0) >= columns:
        raise ArgumentError(f"indicators must name columns from 0 to {columns - 1}, each once; got {given!r}")
    return indicators


@documented(LINEAR_ENTRIES)
class GaussianBasis(Basis):
    """One bump exp(−‖x − μ‖² / 2s²) for each centre μ.

    Distances are in the units of X, so scale X first.

    Parameters
    ----------
    n_centers : int, default 10
        The most centres to place. There are fewer if X has fewer different rows, or to make a grid even.
    centers : {"kmeans", "grid"} or array-like of shape (n_centers, n_features), default "kmeans"
        Where the centres go: by k-means, on an even grid over the range of X, or at these points.
    width : float, optional
        The width s. By default it is the mean distance from a centre to the next.
    random_state : int, RandomState or None, default 0
        The seed of k-means.

    Attributes
    ----------
    centers_ : array of shape (n_output_features_, n_features_in_)
        The centres.
    width_ : float
        The width in use.
    n_output_features_ : int
        The number of centres, which may be up to 10,000.
    $columns_seen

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
        centers: Literal["kmeans", "grid"] | ArrayLike = "kmeans",
        width: float | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.n_centers = n_centers
        self.centers = centers
        self.width = width
        self.random_state = random_state

    def _learn(self, survey: Survey) -> None:
        rows = survey.count  # counting checks the rows
        low, high = survey.extent
        if isinstance(self.centers, str):
            count = arguments.integer("n_centers", self.n_centers)
            arguments.number("n_centers", count, 1, powers.MOST_TERMS, "[]")
            is_on_grid = arguments.choice("centers", self.centers, ["kmeans", "grid"]) == "grid"
            points = centers.grid(low, high, count) if is_on_grid else self._kmeans(survey, rows, count)
        else:
            points = self._given_centers(survey.columns)
        self._keep(points, centers.default_width(points, low, high) if self.width is None else self.width)

    def _given_centers(self, columns: int) -> Array:
        points = np.array(real_array(self.centers, "centers"), np.float64)
        if points.ndim == 1 and columns == 1:
            points = points[:, None]
        if points.ndim != 2 or points.shape[1] != columns or not 0 < len(points) <= powers.MOST_TERMS:
            raise ArgumentError(
                f"centers must have the shape (1 to {powers.MOST_TERMS:,}, {columns}); got {points.shape}"
            )
        check_finite(points, "centers")
        return points

    def _kmeans(self, survey: Survey, rows: int, count: int) -> Array:
        """The k-means centres of the different rows, each with its total weight, so that their order cannot matter."""
        from sklearn.cluster import kmeans_plusplus  # slow to import

        most = max(_KMEANS_ROWS, _KMEANS_ROWS_PER_CENTER * count)
        numbers = (
            np.arange(rows) if rows <= most else np.random.default_rng(0).choice(rows, most, replace=False)
        )
        sample = survey.sample(np.sort(numbers))
        points, copies = np.unique(sample.X, axis=0, return_inverse=True)
        if len(points) <= count:
            return points
        masses = np.bincount(copies.ravel(), sample.weights)
        unit = np.abs(points - points[0]).max()
        scaled = (points - points[0]) / unit
        with sparing_filters():
            start, _ = kmeans_plusplus(scaled, count, sample_weight=masses, random_state=self.random_state)
        return np.unique(centers.lloyd(scaled, masses, start), axis=0) * unit + points[0]

    def _keep(self, points: Array, width: float) -> None:
        self.width_ = arguments.number("width", width, _LEAST_WIDTH, ends="()")
        self.centers_ = points
        self.n_output_features_ = len(points)

    def _expansion(self, *, conditioned: bool = False) -> Gaussians:
        return Gaussians(
            width=len(self.centers_),
            scratch_rows=self.n_features_in_,
            centers=frozen(self.centers_, np.float64),
            inverse_width=1 / self.width_,
        )

    def _names(self, columns: Sequence[str]) -> list[str]:
        return [f"gaussian{i}" for i in range(self.n_output_features_)]

    def _state(self) -> Fields:
        return {"centers": self.centers_, "width": self.width_}

    def _restore(self, state: Fields) -> None:
        self._keep(saved_array(state, "centers", (None, self.n_features_in_)), state["width"])
