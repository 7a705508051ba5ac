"""The grid that `BasisRegressionCV` searches: its bases, their errors on rows left out, and its edges."""

from collections.abc import Iterator
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from nearline.estimators.linear.abstract_basis import Basis, fitted_basis
from nearline.estimators.linear.bases import GaussianBasis, PolynomialBasis, checked_indicators
from nearline.estimators.linear.model import design_of, summary_of
from nearline.estimators.rows import Block, Survey
from nearline.linear.design.powers import PowerConversion, term_count
from nearline.linear.regression.least_squares import Solver
from nearline.linear.regression.leave_one_out import left_out_squares
from nearline.linear.summary.observations import Observations
from nearline.linear.summary.summarise import summarise
from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array
from nearline.runtime.errors import ArgumentError
from nearline.runtime.parallel.parts import Parts
from nearline.runtime.saved import Fields

# The default grids. They stop at half as many features as rows, or at _MOST_FEATURES.
DEFAULT_ALPHAS = (0, 1e-8, 1e-6, 1e-4, 1e-2, 1, 100)
_DEGREES = range(1, 11)
_CENTER_COUNTS = (3, 5, 10, 20, 40, 80, 160)
_WIDTH_FACTORS = (0.5, 1, 2, 4)
_MOST_FEATURES = 600
# No grid can go below these, so they are not edges.
_LEAST_SETTINGS = {"degree": 1, "n_centers": 1, "width": 0, "alpha": 0}


class TrialBasis(NamedTuple):
    """A fitted basis of the grid, and the settings that tell it from the others."""

    basis: Basis
    settings: Fields


def polynomial_trials(
    basis: PolynomialBasis, survey: Survey, degrees: ArrayLike | None
) -> Iterator[TrialBasis]:
    """The basis at each degree, the lowest first."""
    most = _most_features(survey)
    indicators = checked_indicators(basis.indicators, survey.columns)
    usual = [
        k for k in _DEGREES if k == 1 or term_count(survey.columns, k, basis.interactions, indicators) <= most
    ]
    for degree in _grid("degrees", degrees, usual):
        yield TrialBasis(fitted_basis(clone(basis).set_params(degree=degree), survey), {"degree": degree})


def gaussian_trials(
    basis: GaussianBasis, survey: Survey, n_centers: ArrayLike | None, widths: ArrayLike | None
) -> Iterator[TrialBasis]:
    """The basis at each number of centres and each width, the simplest first: few centres, and wide ones."""
    most = _most_features(survey)
    counts = [basis.n_centers]
    if isinstance(basis.centers, str):
        least = 2**survey.columns if basis.centers == "grid" else 1
        usual_counts = [count for count in _CENTER_COUNTS if least <= count <= most] or [max(least, 2)]
        counts = _grid("n_centers", n_centers, usual_counts)
    for count in counts:
        placed = fitted_basis(clone(basis).set_params(n_centers=count), survey)
        usual_widths = [basis.width] if basis.width else [placed.width_ * factor for factor in _WIDTH_FACTORS]
        for width in reversed(_grid("widths", widths, usual_widths)):
            resized = copy(placed).set_params(width=width)
            resized._keep(placed.centers_, width)
            yield TrialBasis(resized, {"n_centers": len(placed.centers_), "width": width})


def _most_features(survey: Survey) -> float:
    return min(_MOST_FEATURES, survey.count / 2)


def _grid(name: str, given: ArrayLike | None, default: list[Any]) -> list[Any]:
    """The different values of an argument, rising, or else the default ones."""
    values = default if given is None else np.unique(given).tolist()
    if not values:
        raise ArgumentError(f"{name} is empty")
    return values


def held_out_errors(
    basis: Basis,
    alphas: Array,
    rows: Parts[Block],
    splits: list[tuple[Array, Array]] | None,
    n_jobs: int | None,
) -> Array:
    """The weighted mean squared error for each alpha, over the `splits` or by leave-one-out. It is never NaN."""
    expansion = basis._expansion(conditioned=True)
    conversion = basis._conversion()
    parts = rows.map(
        lambda block: Observations(design_of(block.X, expansion, n_jobs), block.y, block.weights)
    )
    with np.errstate(over="ignore"):
        if splits is None:
            solver = Solver(summary_of(parts, will_refine=True), conversion=conversion)
            by_target, _ = left_out_squares(solver, parts, alphas)
            squares = by_target.mean(axis=0)
            weight = solver.summary.weights[0]
        else:
            squares, weight = _squares_over_folds(parts.whole("cv"), conversion, alphas, splits)
    return np.nan_to_num(squares / weight, nan=np.inf, posinf=np.inf)


def _squares_over_folds(
    observations: Observations,
    conversion: PowerConversion | None,
    alphas: Array,
    splits: list[tuple[Array, Array]],
) -> tuple[Array, float]:
    """The weighted sum of squared errors on the held-out rows for each alpha, and the weight of those rows."""
    squares = np.zeros(len(alphas))
    weight = 0.0
    for train, test in splits:
        solver = Solver(summarise(observations.take(train), will_refine=True), conversion=conversion)
        held_out = observations.take(np.asarray(test)[observations.weights_of(test) > 0])
        weights = held_out.weights_of(slice(None))
        for place, alpha in enumerate(alphas):
            residuals = held_out.targets - held_out.design.project(solver.solve(alpha).plane)
            squares[place] += weights @ (residuals**2).mean(axis=1)
        weight += weights.sum()
    return squares, weight


def settings_tried(cv_results: dict[str, Array]) -> dict[str, Array]:
    """For each setting that was searched, its value in each candidate."""
    return {name: cv_results[f"param_{name}"] for name in _LEAST_SETTINGS if f"param_{name}" in cv_results}


def warn_at_edges(grid: dict[str, Array], best: int) -> None:
    """Warn if the best candidate has the largest or the smallest value tried of some setting."""
    edges = []
    for name, values in grid.items():
        # Each number of centres has widths of its own.
        tried = values[grid["n_centers"] == grid["n_centers"][best]] if name == "width" else values
        if tried.min() < values[best] == tried.max():
            edges.append(f"{name}={values[best]:g} is the largest tried")
        elif _LEAST_SETTINGS[name] < values[best] == tried.min() < tried.max():
            edges.append(f"{name}={values[best]:g} is the smallest tried")
    if edges:
        warn(f"the best setting is at the edge of the grid ({', '.join(edges)}); a wider grid may do better")
