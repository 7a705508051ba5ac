"""`fitted_curve` and `residuals`."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from nearline.estimators.linear.access import uncertainty_of
from nearline.linear.numerics.extended import norms
from nearline.plots.drawing import inputs, marks
from nearline.plots.drawing.canvas import axes, padded
from nearline.plots.drawing.lettering import caption, legend, note, three_digits
from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.errors import NearlineError

_CURVE_POINTS = 600  # about one a pixel, so that the steps of k-NN are upright


def fitted_curve(
    model: Any, X: Any, y: Any, *, level: float = 0.95, kind: str = "prediction", ax: Axes | None = None
) -> Axes:
    """A regressor's curve through the rows, with its interval if it has one.

    Parameters
    ----------
    model : any regressor, fitted on one column and one target
        The band is its `predict_interval`. For neighbours it is the spread of their targets, from
        `predict_quantiles`, which holds fewer new rows than `level` when the neighbours are few.
    X : array or data frame of shape (n_samples, 1) or (n_samples,)
    y : array of shape (n_samples,)
    level : float in (0, 1), default 0.95
    kind : {"prediction", "mean"}
        As in `predict_interval`. After a weighted fit, a prediction is of a row with the mean weight.
    ax : matplotlib Axes, optional
        By default, those of a new figure. They are returned.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from nearline import LinearRegression, plots
    >>> X, y = [[0], [1], [2], [3]], [0.1, 1.9, 4.2, 5.8]
    >>> ax = plots.fitted_curve(LinearRegression().fit(X, y), X, y, level=0.9, ax=Figure().subplots())
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['rows', 'fitted curve', '90% prediction interval']
    """
    inputs.check_model(model, hasattr(model, "predict") and not hasattr(model, "classes_"), "a regressor")
    level, rows = arguments.number("level", level, 0, 1, "()"), inputs.read_rows(X, 1, model)
    arguments.choice("kind", kind, ["prediction", "mean"])
    x, targets = rows.values[:, 0], inputs.read_numbers(y, "y", len(rows.values))
    first, last = (x.min(), x.max()) if x.min() < x.max() else padded(x)
    grid = np.linspace(first, last, _CURVE_POINTS)
    answered, curves = inputs.within_reach(model, grid[:, None], rows), np.full((3, len(grid)), np.nan)
    if not answered.any():
        raise NearlineError(
            "the model has no training row within its radius of this range of X; raise radius"
        )
    predictions = inputs.ask(model, "predict", grid[answered, None], rows)
    if predictions.size != answered.sum():
        raise NearlineError(f"this picture needs one target, and the model predicts {predictions.shape[1]}")
    limits, words = _band(model, grid[answered, None], rows, level, kind)
    curves[0, answered] = predictions.ravel()

    ax = axes(ax)
    shown = marks.sample(ax, len(x))
    entries = [marks.dots(ax, np.column_stack([x[shown], targets[shown]]))]
    entries.append((ax.plot(grid, curves[0].copy(), color=marks.RED, zorder=4)[0], "fitted curve"))
    if limits is not None:
        curves[1:, answered] = limits.reshape(-1, 2).T
        tint, edge = to_rgba(marks.RED, 0.15), to_rgba(marks.RED, 0.7)
        band = ax.fill_between(grid, curves[1], curves[2], facecolor=tint, edgecolor=edge, lw=0.6, zorder=3.5)
        entries.append((band, words))
    elif words:
        note(ax, textwrap.fill(words, 60), top=True)
    legend(ax, entries)
    caption(ax, rows.names[0], inputs.name_of(y, "y"))
    # A curve that swings far away between the rows must not squeeze them flat.
    low, high = padded(targets)
    near = np.clip(curves[np.isfinite(curves)], 2 * low - high, 2 * high - low)
    ax.set_ylim(padded(np.append(near, [targets.min(), targets.max()])))
    return ax


def _band(model: Any, points: Array, rows: inputs.Rows, level: float, kind: str) -> tuple[Array | None, str]:
    """The lower and upper limits and what they are, or None and any reason."""
    share = f"{100 * level:g}%"
    if hasattr(model, "predict_interval"):
        try:
            options, words = _interval(model, len(points), kind)
            return inputs.ask(
                model, "predict_interval", points, rows, level=level, **options
            ), f"{share} {words}"
        except ValueError as reason:  # the fit has no estimate of its errors, but its curve is still good
            return None, f"no interval: {reason}"
    if hasattr(model, "predict_quantiles") and kind == "prediction":
        limits = inputs.ask(
            model, "predict_quantiles", points, rows, quantiles=[(1 - level) / 2, (1 + level) / 2]
        )
        return limits, f"middle {share} of the\nneighbours' targets"
    return None, ""


def _interval(model: Any, count: int, kind: str) -> tuple[dict[str, Any], str]:
    """The arguments of `predict_interval` at `count` points, and what it then gives."""
    if kind == "mean":
        return {"kind": kind}, "interval of the mean"
    if (uncertainty := uncertainty_of(model)) and (weight := uncertainty.mean_weight) != 1:
        return {"sample_weight": np.full(count, weight)}, "prediction interval,\nat the mean weight"
    return {}, "prediction interval"


def residuals(y_true: Any, y_pred: Any, *, ax: Axes | None = None) -> Axes:
    """Each residual, `y_true` − `y_pred`, against its prediction. A good fit leaves an even band around zero.

    Parameters
    ----------
    y_true, y_pred : arrays of shape (n_samples,)
        If the rows are sampled, the largest residuals are always among those shown.
    ax : matplotlib Axes, optional
        By default, those of a new figure. They are returned.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from nearline import plots
    >>> plots.residuals([1, 5, 6], [3, 3, 8], ax=Figure().subplots()).get_title()
    'Root mean square residual: 2'
    """
    truth = inputs.read_numbers(y_true, "y_true")
    predictions = inputs.read_numbers(y_pred, "y_pred", len(truth))
    errors = truth - predictions

    ax = axes(ax)
    shown = marks.sample(ax, len(errors), keep=marks.largest(np.abs(errors)), kept=", with the worst")
    marks.dots(ax, np.column_stack([predictions[shown], errors[shown]]))
    ax.axhline(0, color="black", linewidth=0.8, zorder=4)
    ax.set_ylim(padded(np.array([-1, 1]) * np.abs(errors).max()))
    typical = norms(errors[:, None])[0] / np.sqrt(len(errors))
    predicted = f"predicted {inputs.name_of(y_true, 'value')}"
    caption(
        ax, predicted, "residual (true − predicted)", f"Root mean square residual: {three_digits(typical)}"
    )
    return ax
