"""`fitted_curve` and `residuals`: how a regressor's predictions lie among the targets."""

from __future__ import annotations

import textwrap
from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from numpy.typing import ArrayLike

from nearline.estimators.linear.access import uncertainty_of
from nearline.linear.numerics.extended import norms
from nearline.plots.drawing import inputs, marks, probing
from nearline.plots.drawing.canvas import axes_or_new, padded
from nearline.plots.drawing.lettering import LegendEntry, caption, legend, note, three_digits
from nearline.plots.entries import ENTRIES
from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.docstrings import documented
from nearline.runtime.errors import DataError, NearlineError
from nearline.runtime.hints import Matrix

_CURVE_POINTS = 600  # about one a pixel, so that the steps of k-NN are upright
_NOTE_WIDTH = 60  # characters that fit across the axes of a new figure


class _IntervalBand(NamedTuple):
    """The band around a curve."""

    limits: Array | None  # the lower and upper limit at each point; None if the model has no band
    words: str  # what the band holds, or else the reason why there is none, if one is worth giving


@documented(ENTRIES)
def fitted_curve(
    model: inputs.SupportsPredict,
    X: Matrix,
    y: ArrayLike,
    *,
    level: float = 0.95,
    kind: Literal["prediction", "mean"] = "prediction",
    ax: Axes | None = None,
) -> Axes:
    """Draw a regressor's curve through the rows, with its interval if it has one.

    Parameters
    ----------
    model : regressor
        Any regressor or pipeline, fitted on one column and one target. The band is its `predict_interval`. For
        neighbours it is the spread of their targets, from `predict_quantiles`, which holds fewer new rows than `level`
        when the neighbours are few.
    X : array-like of shape (n_samples, 1) or (n_samples,)
        The rows to mark. The curve spans their range.
    y : array-like of shape (n_samples,)
        The target of each row.
    level : float, default 0.95
        The probability, between 0 and 1, with which the band is to hold what `kind` says.
    kind : {"prediction", "mean"}, default "prediction"
        Whether the band is to hold a new observation, or the true mean at each point. After a weighted fit, the new
        observation has the mean weight. Neighbours have no band for the mean.
    $ax

    $returns_ax

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from nearline import LinearRegression, plots
    >>> X, y = [[0], [1], [2], [3]], [0.1, 1.9, 4.2, 5.8]
    >>> ax = plots.fitted_curve(LinearRegression().fit(X, y), X, y, level=0.9, ax=Figure().subplots())
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['rows', 'fitted curve', '90% prediction interval']
    """
    is_regressor = hasattr(model, "predict") and not hasattr(model, "classes_")
    inputs.check_model(model, "a regressor", is_right_kind=is_regressor)
    level = arguments.number("level", level, 0, 1, "()")
    rows = inputs.read_rows(X, columns=1, model=model)
    arguments.choice("kind", kind, ["prediction", "mean"])
    targets = inputs.read_numbers(y, "y", len(rows.values))

    x = rows.values[:, 0]
    first, last = (x.min(), x.max()) if x.min() < x.max() else padded(x)
    grid = np.linspace(first, last, _CURVE_POINTS)
    has_answer = probing.answerable(model, grid[:, None], rows)
    if not has_answer.any():
        raise DataError("the model has no training row within its radius of this range of X; raise radius")
    points = grid[has_answer, None]
    predictions = probing.ask(model, "predict", points, rows)
    if predictions.size != len(points):
        raise DataError(f"this picture needs one target, and the model predicts {predictions.shape[1]}")
    curve = _with_gaps(predictions.ravel(), has_answer)
    band = _band(model, points, rows, level, kind)

    ax = axes_or_new(ax)
    shown = marks.rows_to_show(ax, len(x))
    dots = marks.dots(ax, np.column_stack([x[shown], targets[shown]]))
    (line,) = ax.plot(grid, curve, color=marks.RED, zorder=4)
    entries = [LegendEntry(dots, "rows"), LegendEntry(line, "fitted curve")]
    drawn = [curve]
    if band.limits is not None:
        lower, upper = (_with_gaps(limit, has_answer) for limit in band.limits.reshape(-1, 2).T)
        tint = to_rgba(marks.RED, alpha=0.15)
        edge = to_rgba(marks.RED, alpha=0.7)
        area = ax.fill_between(grid, lower, upper, facecolor=tint, edgecolor=edge, lw=0.6, zorder=3.5)
        entries.append(LegendEntry(area, band.words))
        drawn += [lower, upper]
    elif band.words:
        note(ax, textwrap.fill(band.words, _NOTE_WIDTH), corner="top")
    legend(ax, entries)
    caption(ax, rows.names[0], inputs.name_of(y, default="y"))
    ax.set_ylim(_vertical_limits(targets, np.concatenate(drawn)))
    return ax


def _with_gaps(answers: Array, has_answer: Array) -> Array:
    """A height for each point of the grid: its answer, or NaN, which matplotlib draws as a gap."""
    heights = np.full(len(has_answer), np.nan)
    heights[has_answer] = answers
    return heights


def _vertical_limits(targets: Array, heights: Array) -> tuple[float, float]:
    """An interval that holds all targets, and the curves as far as one range of the targets beyond them.

    A curve that swings further away between the rows must not squeeze them flat.
    """
    low, high = padded(targets)
    near = np.clip(heights[np.isfinite(heights)], 2 * low - high, 2 * high - low)
    return padded(np.append(near, [targets.min(), targets.max()]))


def _band(model: object, points: Array, rows: inputs.PlottedRows, level: float, kind: str) -> _IntervalBand:
    """The band at `points`: the model's interval, or else the spread of its neighbours' targets, or else none."""
    share = f"{100 * level:g}%"
    if hasattr(model, "predict_interval"):
        options, words = _interval_options(model, len(points), kind)
        try:
            limits = probing.ask(model, "predict_interval", points, rows, level=level, **options)
        except NearlineError as reason:  # the fit has no estimate of its errors, but its curve is still good
            return _IntervalBand(limits=None, words=f"no interval: {reason}")
        return _IntervalBand(limits, f"{share} {words}")
    if hasattr(model, "predict_quantiles") and kind == "prediction":
        quantiles = [(1 - level) / 2, (1 + level) / 2]
        limits = probing.ask(model, "predict_quantiles", points, rows, quantiles=quantiles)
        return _IntervalBand(limits, f"middle {share} of the\nneighbours' targets")
    return _IntervalBand(limits=None, words="")


def _interval_options(model: object, count: int, kind: str) -> tuple[dict[str, Any], str]:
    """The arguments of `predict_interval` at `count` points, and the name of what it then gives."""
    if kind == "mean":
        return {"kind": kind}, "interval of the mean"
    uncertainty = uncertainty_of(model)
    if uncertainty is not None and uncertainty.mean_weight != 1:
        weights = np.full(count, uncertainty.mean_weight)
        return {"sample_weight": weights}, "prediction interval,\nat the mean weight"
    return {}, "prediction interval"


@documented(ENTRIES)
def residuals(y_true: ArrayLike, y_pred: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw each residual, `y_true` − `y_pred`, against its prediction.

    A good fit leaves an even band around zero. If the rows are sampled, the largest residuals are always among those
    shown.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The targets. The name of a series labels the horizontal axis.
    y_pred : array-like of shape (n_samples,)
        A model's predictions for the same rows.
    $ax

    $returns_ax

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from nearline import plots
    >>> plots.residuals([1, 5, 6], [3, 3, 8], ax=Figure().subplots()).get_title()
    'Root mean square residual: 2'
    """
    targets = inputs.read_numbers(y_true, "y_true")
    predictions = inputs.read_numbers(y_pred, "y_pred", len(targets))
    errors = targets - predictions
    root_mean_square = norms(errors[:, None])[0] / np.sqrt(len(errors))  # without squares that might overflow
    largest = np.abs(errors).max()

    ax = axes_or_new(ax)
    worst = marks.largest(np.abs(errors))
    shown = marks.rows_to_show(ax, len(errors), keep=worst, note_ending=", with the worst")
    marks.dots(ax, np.column_stack([predictions[shown], errors[shown]]))
    ax.axhline(0, color="black", linewidth=0.8, zorder=4)
    ax.set_ylim(padded(np.array([-largest, largest])))
    caption(
        ax,
        x=f"predicted {inputs.name_of(y_true, default='value')}",
        y="residual (true − predicted)",
        title=f"Root mean square residual: {three_digits(root_mean_square)}",
    )
    return ax
