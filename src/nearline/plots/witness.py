"""`separability_witness`."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from nearline.estimators.linear.classification.separability import Separability, check_separability
from nearline.estimators.targets import class_targets, number_classes
from nearline.linear.numerics.extended import norms
from nearline.plots.drawing import inputs, marks
from nearline.plots.drawing.canvas import View, axes, padded
from nearline.plots.drawing.lettering import Entry, caption, legend, literal, tag, three_digits
from nearline.runtime.arrays import Array
from nearline.runtime.errors import ArgumentError, NearlineError

_MOST_WEIGHTS_WRITTEN = 8
_ROUNDING = 1e-6  # a witness that is wrong by this share of the rows' size belongs to other rows
_MARGIN_COLOR = "0.88"


def separability_witness(
    X: Any, y: Any, verdict: Separability | None = None, *, ax: Axes | None = None
) -> Axes:
    """Show why two classes can or cannot be separated by a plane.

    If they can: the plane and its margin or, unless there are two columns, each row's signed distance from it.
    If they cannot: the rows whose weighted mean is the same in both classes, and that mean. More than two columns
    are projected on the principal axes of those rows. If there is no verdict: the reason.

    Parameters
    ----------
    X : array or data frame of shape (n_samples, n_features)
    y : labels of two classes, of shape (n_samples,)
    verdict : the result of `check_separability(X, y)`, optional
        By default it is computed. Pass one with `max_margin=True` to see the widest margin.
    ax : matplotlib Axes, optional
        By default, those of a new figure. They are returned.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from nearline import plots
    >>> square = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> plots.separability_witness(square, [0, 1, 1, 0], ax=Figure().subplots()).get_title()
    'Not separable: 4 rows give both classes the same mean'
    """
    rows = inputs.read_rows(X)
    classes, codes = number_classes(class_targets("separability_witness", y, len(rows.values)))
    if len(classes) != 2:
        raise NearlineError(
            f"this picture needs two classes, and y has {len(classes)}; pass y == label for one of them"
        )
    if verdict is None:
        verdict = check_separability(rows.values, codes)
    elif not isinstance(verdict, Separability):
        raise ArgumentError(
            f"verdict must be check_separability's for two classes; got {type(verdict).__name__}"
        )
    elif not _is_about(verdict, rows.values, codes):
        raise NearlineError(
            "verdict is not about these rows and labels; pass check_separability(X, y), or None"
        )

    ax = axes(ax)
    if verdict.separable is None:
        reason = textwrap.fill(f"No verdict: {verdict.reason}", 50)
        literal(ax.text(0.5, 0.5, reason, ha="center", va="center", transform=ax.transAxes))
        ax.set(xticks=[], yticks=[])
    else:
        legend(
            ax, (_draw_plane if verdict.separable else _draw_common_mean)(ax, verdict, rows, codes, classes)
        )
    return ax


def _is_about(verdict: Any, X: Array, codes: Array) -> bool:
    if verdict.separable is None:
        return True
    signs, sizes = 2 * codes - 1, np.maximum(X.max(axis=0), -X.min(axis=0))
    if verdict.separable:
        return len(verdict.coef) == X.shape[1] and bool(
            (signs * (X @ verdict.coef + verdict.intercept)).min()
            >= -_ROUNDING * sizes @ np.abs(verdict.coef)
        )
    return (
        len(verdict.weights) == len(X)
        and np.allclose(np.bincount(codes, verdict.weights), 1)
        and bool((np.abs((signs * verdict.weights) @ X) <= _ROUNDING * sizes).all())
    )


def _draw_plane(ax: Axes, verdict: Any, rows: inputs.Rows, codes: Array, classes: Array) -> list[Entry]:
    length = norms(verdict.coef[:, None])[0]
    w, b, margin = verdict.coef / length, verdict.intercept / length, verdict.margin
    distances, title = rows.values @ w + b, f"Separable, with a margin of {three_digits(margin)}"
    shown = marks.sample(ax, len(codes), codes, keep=marks.largest(-np.abs(distances)))
    band: Any
    if len(w) == 2:
        points, view = rows.values[shown], View.around(rows.values)
        (line,) = ax.plot(*_across(view, w, b).T, color="black", gid="plane")
        corners = np.vstack([_across(view, w, b - margin), _across(view, w, b + margin)[::-1]])
        (band,) = ax.fill(*corners.T, color=_MARGIN_COLOR, zorder=0)
        caption(ax, rows.names[0], rows.names[1], title)
        view.show(ax)
    else:
        points = marks.in_strips(distances[shown], codes[shown])
        line = ax.axvline(0, color="black", gid="plane")
        band = ax.axvspan(-margin, margin, color=_MARGIN_COLOR, zorder=0)
        caption(ax, "signed distance from the plane", "", title)
        marks.show_strips(ax, 2)
        ax.set_xlim(padded(distances))
    return [*marks.class_dots(ax, points, codes[shown], classes), (line, "plane"), (band, "margin")]


def _across(view: View, w: Array, b: float) -> Array:
    """Two points of the line w·x + b = 0, beyond the view on either side."""
    foot, along = view.foot(w, b)
    return view.center + (foot + np.outer([-1.5, 1.5], along)) * view.half


def _draw_common_mean(ax: Axes, verdict: Any, rows: inputs.Rows, codes: Array, classes: Array) -> list[Entry]:
    weighted = np.flatnonzero(verdict.weights)
    shown = marks.sample(ax, len(codes), codes, keep=weighted)
    weights, codes = verdict.weights[shown], codes[shown]
    points, names = _in_the_plane(rows.values[shown], rows.names, weights, codes)
    mean, others = weights @ points / 2, weights == 0
    view = View.around(np.vstack(View.around(points)))  # twice the room, for the weights
    entries = marks.class_dots(ax, points[others], codes[others], classes, alpha=0.35)
    for code in range(2):
        own = np.flatnonzero(~others & (codes == code))
        marks.dots(ax, points[own], code, s=40 + 160 * weights[own], edgecolors="black", linewidths=1)
        for row in own:
            ax.plot(*np.transpose([mean, points[row]]), color=marks.color(code), linewidth=1, gid="spoke")
            if len(weighted) <= _MOST_WEIGHTS_WRITTEN:
                tag(ax, points[row], f"{weights[row]:.2g}", _outward((points[row] - mean) / view.half, code))
    (star,) = ax.plot(*mean, "*", color="black", markeredgecolor="white", markersize=12, zorder=5, gid="mean")
    view.show(ax)
    if rows.values.shape[1] == 1:
        marks.show_strips(ax, 2)
    caption(ax, names[0], names[1], f"Not separable: {len(weighted):,} rows give both classes the same mean")
    outlined = Line2D([], [], marker="o", color="black", fillstyle="none", markersize=9, linestyle="none")
    return [*entries, (outlined, "weighted rows"), (star, "common mean")]


def _outward(spoke: Array, code: int) -> tuple[float, float]:
    """Where a row's weight goes, in points: beyond its spoke's end. At the mean itself, each class takes a side."""
    length = np.hypot(*spoke)
    x, y = spoke / length if length > 1e-3 else (0, 2 * code - 1)
    return 21 * x, 14 * y


def _in_the_plane(X: Array, names: list[str], weights: Array, codes: Array) -> tuple[Array, list[str]]:
    """Two coordinates for each row, and their names. Means that coincide do so in any linear projection."""
    if X.shape[1] == 1:
        return marks.in_strips(X[:, 0], codes), [names[0], ""]
    if X.shape[1] == 2:
        return X, names
    centered = X - weights @ X / 2
    spreads = norms(centered) / np.sqrt(len(X))
    standard = centered / np.where(np.ptp(X, axis=0) > 0, spreads, np.inf)
    directions = np.linalg.svd(standard[weights > 0], full_matrices=False)[2][:2]
    return standard @ directions.T, [f"principal axis {j} of the weighted rows" for j in (1, 2)]
