"""`diagnostics`: the four pictures by which a regression's assumptions and its influential rows are judged."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy import special

from nearline.estimators.linear.regression.inference import RegressorWithInference
from nearline.estimators.linear.regression_diagnostics import RegressionDiagnostics
from nearline.linear.regression.residual_checks import HypothesisTest
from nearline.plots.drawing import inputs, marks
from nearline.plots.drawing.canvas import new_panels, padded
from nearline.plots.drawing.lettering import caption, short, tag, three_digits
from nearline.runtime.arrays import Array
from nearline.runtime.errors import ArgumentError, DataError
from nearline.runtime.hints import Matrix
from nearline.runtime.text import counted

_PANELS = 4
_MOST_NAMED = 3
# A row is named if its studentized residual or its Cook's distance is above these.
_LARGE_RESIDUAL = 3
_LARGE_DISTANCE = 0.5
_LARGEST_RESIDUAL = 1e6  # stands for the infinite one of a row without which the fit is exact
_TAG_OFFSET = 7  # points


class _RowFigures(NamedTuple):
    """The rows that have all their figures."""

    fitted: Array
    residuals: Array
    leverage: Array
    studentized: Array
    distances: Array
    names: dict[int, str]  # of the few that stand out, by their place
    alone: list[str]  # the names of the rows of leverage 1, which have no figures


def diagnostics(
    model: RegressorWithInference,
    X: Matrix,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    target: int | None = None,
    ax: Axes | Sequence[Axes] | Array | None = None,
) -> Axes | Array:
    """Draw a regression's influential rows, and its residuals as they show curvature, unequal variance and tails.

    The rows that stand out most are named by the index of a data frame or series, or else by their numbers.

    Parameters
    ----------
    model : LinearRegression or BasisRegression
        A fitted model.
    X : array-like of shape (n_samples, n_features)
        The rows that it was fitted to.
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
        Their targets.
    sample_weight : array-like of shape (n_samples,), optional
        Their weights, if the fit had any.
    target : int, optional
        The number of the target to draw, if the fit has several.
    ax : matplotlib.axes.Axes, or up to four of them, optional
        The axes for the pictures, in the order above. By default, four in a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes, or an array of them
        The axes that were drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from nearline import LinearRegression, plots
    >>> X, y = [[0], [1], [2], [3], [9]], [1, 2, 2, 4, 0]
    >>> plots.diagnostics(LinearRegression().fit(X, y), X, y, ax=Figure().subplots()).get_title()
    "Largest Cook's distance: 15.6"
    """
    is_regression = isinstance(model, RegressorWithInference)
    inputs.check_model(model, "nearline's LinearRegression or BasisRegression", is_right_kind=is_regression)
    found = model.diagnostics(X, y, sample_weight=sample_weight, target=target)
    rows = _usable_rows(
        found, _row_names(X, y), has_weight=np.asarray(1 if sample_weight is None else sample_weight) > 0
    )
    axes = new_panels(_PANELS) if ax is None else list(np.ravel(np.array(ax, object)))
    if not (0 < len(axes) <= _PANELS and all(isinstance(each, Axes) for each in axes)):
        raise ArgumentError(
            f"ax must be one matplotlib Axes, up to {_PANELS} of them, or None; got {type(ax).__name__}"
        )
    for own, draw in zip(
        axes, (_draw_influence, _draw_curvature, _draw_spread, _draw_quantiles), strict=False
    ):
        draw(own, rows, found)
    return ax if isinstance(ax, Axes) else np.array(axes, object)


def _row_names(X: Any, y: Any) -> Sequence[object] | None:
    """The index of a data frame or a series. A list's `index` is a method."""
    return next((each.index for each in (X, y) if hasattr(each, "iloc")), None)


def _usable_rows(
    found: RegressionDiagnostics, names: Sequence[object] | None, has_weight: Array
) -> _RowFigures:
    def name_of(row: int) -> str:
        return short(f"row {row}" if names is None else names[row])

    kept = np.flatnonzero(~np.isnan(found.studentized_residuals) & has_weight)
    if not len(kept):
        raise DataError(
            "the fit leaves too little in its residuals to draw: it is exact, or has too few rows"
        )
    studentized = found.studentized_residuals[kept].clip(-_LARGEST_RESIDUAL, _LARGEST_RESIDUAL)
    distances = found.cooks_distance[kept]
    oddness = np.maximum(np.abs(studentized) / _LARGE_RESIDUAL, distances / _LARGE_DISTANCE)
    odd = [place for place in np.argsort(-oddness)[:_MOST_NAMED].tolist() if oddness[place] > 1]
    named = {place: name_of(kept[place]) for place in odd}
    alone = [name_of(row) for row in np.flatnonzero(np.isnan(found.cooks_distance)).tolist()]
    return _RowFigures(
        found.fitted[kept], found.residuals[kept], found.leverage[kept], studentized, distances, named, alone
    )


def _scatter(ax: Axes, rows: _RowFigures, x: Array, y: Array) -> None:
    """Mark the rows, and name those that stand out, on the side of the middle."""
    worst = [*marks.largest(np.abs(rows.studentized)), *marks.largest(rows.distances)]
    points = np.column_stack([x, y])
    marks.dots(ax, points[marks.rows_to_show(ax, len(x), keep=worst, note_ending=", with the worst")])
    for place, name in rows.names.items():
        is_right = x[place] > (x.min() + x.max()) / 2
        offset = -_TAG_OFFSET if is_right else _TAG_OFFSET
        tag(ax, points[place], name, (offset, 0), ha="right" if is_right else "left")
    ax.set(xlim=padded(x), ylim=padded(y))


def _draw_influence(ax: Axes, rows: _RowFigures, found: RegressionDiagnostics) -> None:
    _scatter(ax, rows, rows.leverage, rows.distances)
    ax.set_xlim(
        padded(np.append(rows.leverage, 0))
    )  # equal leverages differ by rounding, which must not show
    ax.axhline(1, color=marks.RED, linestyle="--", linewidth=1)
    title = f"Largest Cook's distance: {three_digits(rows.distances.max())}"
    if rows.alone:
        which = rows.alone[0] if len(rows.alone) == 1 else counted(len(rows.alone), "row")
        title += f"\nNot drawn, with leverage 1: {which}"
    caption(ax, "leverage", "Cook's distance", title)


def _draw_curvature(ax: Axes, rows: _RowFigures, found: RegressionDiagnostics) -> None:
    _scatter(ax, rows, rows.fitted, rows.residuals)
    ax.axhline(0, color="black", linewidth=0.8)
    caption(ax, "fitted value", "residual", _verdict("Curvature", found.curvature))


def _draw_spread(ax: Axes, rows: _RowFigures, found: RegressionDiagnostics) -> None:
    _scatter(ax, rows, rows.fitted, np.sqrt(np.abs(rows.studentized)))
    caption(
        ax, "fitted value", "√|studentized residual|", _verdict("Unequal variance", found.unequal_variance)
    )


def _draw_quantiles(ax: Axes, rows: _RowFigures, found: RegressionDiagnostics) -> None:
    ranks = np.argsort(np.argsort(rows.studentized, kind="stable"))
    _scatter(ax, rows, special.ndtri((ranks + 0.5) / len(ranks)), rows.studentized)
    ax.axline((0, 0), slope=1, color="black", linewidth=0.8)
    caption(ax, "normal quantile", "studentized residual", "Normal errors follow the line")


def _verdict(fault: str, test: HypothesisTest) -> str:
    return f"{fault}: not tested" if np.isnan(test.p) else f"{fault}: p = {test.p:.2g}"
