"""`separability_witness`: the proof that two classes can, or cannot, be separated by a plane.

A verdict comes with a witness. If the classes are separable, it is a plane with every row on its own side. If they are
not, it is a weight for each row such that both classes have the same weighted mean: no plane can have that point on
both of its sides.
"""

from __future__ import annotations

import textwrap
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from nearline.estimators.linear.classification.separability import Separability, check_separability
from nearline.estimators.targets import class_targets, number_classes
from nearline.linear.numerics.extended import norms
from nearline.plots.drawing import inputs, marks
from nearline.plots.drawing.canvas import View, axes_or_new, padded
from nearline.plots.drawing.lettering import LegendEntry, caption, legend, literal, tag, three_digits
from nearline.plots.entries import ENTRIES
from nearline.runtime.arrays import Array
from nearline.runtime.docstrings import documented
from nearline.runtime.errors import ArgumentError, DataError
from nearline.runtime.hints import Matrix

_ROUNDING = 1e-6  # a witness that is wrong by this share of the rows' size belongs to other rows
_REASON_WIDTH = 50  # characters that fit across the axes of a new figure
_MARGIN_COLOR = "0.88"
_BEYOND_THE_CORNERS = 1.5  # in a view's own units, where the corners are √2 from the centre
# The mark of a weighted row, in square points: about an ordinary mark, and five times that at a weight of 1.
_AREA_AT_NO_WEIGHT = 40
_AREA_PER_WEIGHT = 160
_MOST_WEIGHTS_WRITTEN = 8  # more would cover each other
# From a row to the middle of its written weight, in points. The text is wider than it is high.
_WEIGHT_OFFSET_X = 21
_WEIGHT_OFFSET_Y = 14
_SHORTEST_SPOKE = 1e-3  # in a view's own units; a shorter one is under a pixel, and shows no direction


@documented(ENTRIES)
def separability_witness(
    X: Matrix, y: ArrayLike, verdict: Separability | None = None, *, ax: Axes | None = None
) -> Axes:
    """Show why two classes can or cannot be separated by a plane.

    If they can: the plane and its margin or, unless there are two columns, each row's signed distance from it.
    If they cannot: the rows whose weighted mean is the same in both classes, and that mean. More than two columns
    are projected on the principal axes of those rows. If there is no verdict: the reason.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The rows. With one or two columns, a data frame's names label the axes.
    y : array-like of shape (n_samples,)
        The class of each row. There must be two.
    verdict : Separability, optional
        The result of `check_separability(X, y)`, which by default is computed here. Pass one with `max_margin=True` to
        see the widest margin.
    $ax

    $returns_ax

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
        raise DataError(
            f"this picture needs two classes, and y has {len(classes)}; pass y == label for one of them"
        )
    if verdict is None:
        verdict = cast(Separability, check_separability(rows.values, codes))  # of two classes
    elif not isinstance(verdict, Separability):
        raise ArgumentError(
            f"verdict must be check_separability's for two classes; got {type(verdict).__name__}"
        )
    elif not _is_about(verdict, rows.values, codes):
        raise ArgumentError(
            "verdict is not about these rows and labels; pass check_separability(X, y), or None"
        )

    ax = axes_or_new(ax)
    if verdict.separable is None:
        reason = textwrap.fill(f"No verdict: {verdict.reason}", _REASON_WIDTH)
        literal(ax.text(0.5, 0.5, reason, ha="center", va="center", transform=ax.transAxes))
        ax.set(xticks=[], yticks=[])
    elif verdict.separable:
        legend(ax, _draw_plane(ax, verdict, rows, codes, classes))
    else:
        legend(ax, _draw_common_mean(ax, verdict, rows, codes, classes))
    return ax


def _is_about(verdict: Separability, X: Array, codes: Array) -> bool:
    """Whether the verdict's witness holds for these rows, up to rounding."""
    if verdict.separable is None:
        return True
    signs = 2 * codes - 1
    sizes = np.maximum(X.max(axis=0), -X.min(axis=0))
    if verdict.separable:
        assert verdict.coef is not None and verdict.intercept is not None
        if len(verdict.coef) != X.shape[1]:
            return False
        scores = signs * (X @ verdict.coef + verdict.intercept)
        return bool(scores.min() >= -_ROUNDING * sizes @ np.abs(verdict.coef))
    assert verdict.weights is not None
    if len(verdict.weights) != len(X) or not np.allclose(np.bincount(codes, verdict.weights), 1):
        return False
    gap_between_means = (signs * verdict.weights) @ X
    return bool((np.abs(gap_between_means) <= _ROUNDING * sizes).all())


def _draw_plane(
    ax: Axes, verdict: Separability, rows: inputs.PlottedRows, codes: Array, classes: Array
) -> list[LegendEntry]:
    """Draw the rows on either side of a separating plane and its margin, and return the legend's entries."""
    assert verdict.coef is not None and verdict.intercept is not None and verdict.margin is not None
    length = norms(verdict.coef[:, None])[0]
    w = verdict.coef / length
    b = verdict.intercept / length
    margin = verdict.margin
    distances = rows.values @ w + b
    title = f"Separable, with a margin of {three_digits(margin)}"
    closest = marks.largest(-np.abs(distances))
    shown = marks.rows_to_show(ax, len(codes), codes, keep=closest)
    band: Patch
    if len(w) == 2:
        points = rows.values[shown]
        view = View.around(rows.values)
        (line,) = ax.plot(*_line_across(view, w, b).T, color="black", gid="plane")
        corners = np.vstack([_line_across(view, w, b - margin), _line_across(view, w, b + margin)[::-1]])
        (band,) = ax.fill(*corners.T, color=_MARGIN_COLOR, zorder=0)
        caption(ax, rows.names[0], rows.names[1], title)
        view.show(ax)
    else:
        points = marks.in_strips(distances[shown], codes[shown])
        line = ax.axvline(0, color="black", gid="plane")
        band = ax.axvspan(-margin, margin, color=_MARGIN_COLOR, zorder=0)
        caption(ax, x="signed distance from the plane", title=title)
        marks.show_strips(ax, count=2)
        ax.set_xlim(padded(distances))
    entries = marks.class_dots(ax, points, codes[shown], classes)
    return [*entries, LegendEntry(line, "plane"), LegendEntry(band, "margin")]


def _line_across(view: View, w: Array, b: float) -> Array:
    """Two points of the line w·x + b = 0, beyond the view on either side."""
    foot, direction = view.foot_and_direction(w, b)
    return view.from_own_units(foot + np.outer([-_BEYOND_THE_CORNERS, _BEYOND_THE_CORNERS], direction))


def _draw_common_mean(
    ax: Axes, verdict: Separability, rows: inputs.PlottedRows, codes: Array, classes: Array
) -> list[LegendEntry]:
    """Draw a spoke from the classes' common mean to each weighted row, and return the legend's entries."""
    assert verdict.weights is not None
    weighted = np.flatnonzero(verdict.weights)
    shown = marks.rows_to_show(ax, len(codes), codes, keep=weighted)
    weights = verdict.weights[shown]
    codes = codes[shown]
    points, names = _in_the_plane(rows.values[shown], rows.names, weights, codes)
    mean = weights @ points / 2  # the weights of each class sum to 1
    view = View.around(np.vstack(View.around(points)))  # twice the room, for the written weights

    is_unweighted = weights == 0
    entries = marks.class_dots(ax, points[is_unweighted], codes[is_unweighted], classes, alpha=0.35)
    for code in range(2):
        members = np.flatnonzero(~is_unweighted & (codes == code))
        areas = _AREA_AT_NO_WEIGHT + _AREA_PER_WEIGHT * weights[members]
        marks.dots(ax, points[members], code, s=areas, edgecolors="black", linewidths=1)
        for row in members:
            ax.plot(*np.transpose([mean, points[row]]), color=marks.color(code), linewidth=1, gid="spoke")
            if len(weighted) <= _MOST_WEIGHTS_WRITTEN:
                spoke = (points[row] - mean) / view.half_sides
                tag(ax, points[row], f"{weights[row]:.2g}", offset=_weight_offset(spoke, code))
    (star,) = ax.plot(*mean, "*", color="black", markeredgecolor="white", markersize=12, zorder=5, gid="mean")
    view.show(ax)
    if rows.values.shape[1] == 1:
        marks.show_strips(ax, count=2)
    caption(ax, names[0], names[1], f"Not separable: {len(weighted):,} rows give both classes the same mean")
    outlined = Line2D([], [], marker="o", color="black", fillstyle="none", markersize=9, linestyle="none")
    return [*entries, LegendEntry(outlined, "weighted rows"), LegendEntry(star, "common mean")]


def _weight_offset(spoke: Array, code: int) -> tuple[float, float]:
    """Where a row's weight goes, in points: beyond its spoke's end. At the mean itself, each class takes a side."""
    length = np.hypot(*spoke)
    if length > _SHORTEST_SPOKE:
        x, y = spoke / length
        return _WEIGHT_OFFSET_X * x, _WEIGHT_OFFSET_Y * y
    return 0, (_WEIGHT_OFFSET_Y if code == 1 else -_WEIGHT_OFFSET_Y)


def _in_the_plane(X: Array, names: list[str], weights: Array, codes: Array) -> tuple[Array, list[str]]:
    """Two coordinates for each row, and their names. Means that coincide do so in any linear projection."""
    if X.shape[1] == 1:
        return marks.in_strips(X[:, 0], codes), [names[0], ""]
    if X.shape[1] == 2:
        return X, names
    centered = X - weights @ X / 2
    spreads = norms(centered) / np.sqrt(len(X))
    is_varying = np.ptp(X, axis=0) > 0
    standardized = centered / np.where(is_varying, spreads, np.inf)  # a constant column becomes 0
    principal_axes = np.linalg.svd(standardized[weights > 0], full_matrices=False).Vh[:2]
    return standardized @ principal_axes.T, [f"principal axis {j} of the weighted rows" for j in (1, 2)]
