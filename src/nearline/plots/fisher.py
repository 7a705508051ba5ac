"""`fisher_projection` and `fisher_direction`: the rows along the directions that best separate their classes."""

from __future__ import annotations

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from nearline.estimators.linear.classification.fisher import LinearDiscriminantAnalysis
from nearline.plots.drawing import inputs, marks, probing
from nearline.plots.drawing.canvas import View, axes_or_new, padded, whole_ticks
from nearline.plots.drawing.lettering import LegendEntry, caption, legend, short, three_digits
from nearline.plots.entries import ENTRIES
from nearline.runtime.arrays import Array
from nearline.runtime.docstrings import documented
from nearline.runtime.errors import ArgumentError, DataError
from nearline.runtime.hints import Matrix

# A histogram of n rows has a multiple of √n bins: enough to show a shape, and none too thin to see.
_BINS_PER_ROOT = 1.5
_FEWEST_BINS = 12
_MOST_BINS = 80
_LEAST_RANGE = 1e-9  # of the distances' size, so that the edges of the bins differ in float64
# A threshold far from all rows, as a prior near 0 gives, would squeeze them into one bar. So it is in view only within
# this many times their range.
_FURTHEST_THRESHOLD = 2
# Heights, as shares of the tallest bar.
_RUG_SPACING = 0.05  # beneath the bars, each class has a line of marks
_ROOM_FOR_RUGS = 0.15
_ROOM_FOR_RUGS_AND_NOTE = 0.22
_TOP = 1.08
_GAP_TO_LINE = 0.12  # from the nearest row, as a share of the rows' extent
_MOST_RAYS = 150  # from rows to their projections; more would be a wash
_FOOT_AREA = 12


@documented(ENTRIES)
def fisher_projection(
    model: LinearDiscriminantAnalysis, X: Matrix, y: ArrayLike, *, ax: Axes | None = None
) -> Axes:
    """Draw the rows as Fisher's discriminant sees them.

    For two classes: a histogram of each along `directions_[0]`, and `threshold_`. For more: the first two
    coordinates of `transform`, or the only one, which are in deviations within a class.

    Parameters
    ----------
    model : LinearDiscriminantAnalysis
        A fitted model, with or without a basis.
    X : array-like of shape (n_samples, n_features)
        The rows to project.
    $y_classes
    $ax

    $returns_ax

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from nearline import LinearDiscriminantAnalysis, plots
    >>> X, y = [[0], [2], [6], [8]], ["a", "a", "b", "b"]
    >>> ax = plots.fisher_projection(LinearDiscriminantAnalysis().fit(X, y), X, y, ax=Figure().subplots())
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['a', 'b', 'threshold, 4']
    """
    rows, codes = _checked_rows(model, X, y)
    if len(model.classes_) == 2:
        if model.threshold == "priors" and not model.priors_.all():
            raise DataError(
                "one of the model's two classes has a prior of 0, so there is no threshold to draw"
            )
        distances = probing.ask(model, "signed_distance", rows.values, rows)
        ax = axes_or_new(ax)
        _draw_histograms(ax, distances, model.threshold_, codes, model.classes_)
    else:
        ax = axes_or_new(ax)
        _draw_first_directions(ax, model, rows, codes)
    return ax


@documented(ENTRIES)
def fisher_direction(
    model: LinearDiscriminantAnalysis, X: Matrix, y: ArrayLike, *, ax: Axes | None = None
) -> Axes:
    """Draw Fisher's best direction in the plane, with each row projected on it.

    The line passes beside the rows, so that it hides none. For two classes the boundary is drawn too, which crosses it
    at a right angle. Both axes have one scale, so columns in very different units should be scaled first.

    Parameters
    ----------
    model : LinearDiscriminantAnalysis
        A model without a basis, fitted on two columns.
    $X_plane
    $y_classes
    $ax

    $returns_ax

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from nearline import LinearDiscriminantAnalysis, plots
    >>> X, y = [[0, 0], [2, 1], [1, 2], [5, 3], [7, 4], [6, 5]], [0, 0, 0, 1, 1, 1]
    >>> plots.fisher_direction(LinearDiscriminantAnalysis().fit(X, y), X, y, ax=Figure().subplots()).get_title()
    "Fisher's direction is (0.99, 0.141)"
    """
    rows, codes = _checked_rows(model, X, y, columns=2)
    if model.basis_ is not None:
        raise ArgumentError("with a basis, Fisher's direction is not in the plane; use fisher_projection")
    direction = model.directions_[0]
    normal = np.array([direction[1], -direction[0]]) * (1 if direction[0] >= 0 else -1)  # it points down
    along = rows.values @ direction
    across = rows.values @ normal
    offset = across.max() + _GAP_TO_LINE * max(np.ptp(along), np.ptp(across))
    feet = np.outer(along, direction) + offset * normal
    ends = np.outer(padded(along), direction) + offset * normal
    view = View.around(np.vstack([rows.values, ends])).to_scale()

    ax = axes_or_new(ax)
    shown = marks.rows_to_show(ax, len(codes), codes)
    entries = marks.class_dots(ax, rows.values[shown], codes[shown], model.classes_)
    few = shown[:: math.ceil(len(shown) / _MOST_RAYS)]
    rays = np.stack([rows.values[few], feet[few]], axis=1)
    colors = [marks.color(code) for code in codes[few]]
    ax.add_collection(LineCollection(list(rays), colors=colors, linewidths=0.5, alpha=0.3, gid="rays"))
    ax.scatter(
        feet[shown, 0],
        feet[shown, 1],
        s=_FOOT_AREA,
        color=[marks.color(code) for code in codes[shown]],
        zorder=3,
        gid="feet",
    )
    ax.annotate(
        "", ends[1], ends[0], arrowprops={"arrowstyle": "-|>", "color": "black"}, zorder=2, gid="direction"
    )
    entries.append(
        LegendEntry(Line2D([], [], color="black", linewidth=1), "direction, with\nthe projected rows")
    )
    if len(model.classes_) == 2 and (boundary := view.crossing(direction, -model.threshold_)) is not None:
        (line,) = ax.plot(*boundary.T, color="black", linestyle="--", linewidth=1, gid="boundary")
        entries.append(LegendEntry(line, "boundary"))
    legend(ax, entries)
    caption(
        ax,
        rows.names[0],
        rows.names[1],
        title=f"Fisher's direction is ({', '.join(map(three_digits, direction))})",
    )
    view.show(ax)
    ax.set_aspect("equal")
    return ax


def _checked_rows(
    model: LinearDiscriminantAnalysis, X: Matrix, y: ArrayLike, columns: int | None = None
) -> tuple[inputs.PlottedRows, Array]:
    """The rows and the codes of their classes, for a model that has a direction."""
    is_fisher = isinstance(model, LinearDiscriminantAnalysis)
    inputs.check_model(model, "nearline's LinearDiscriminantAnalysis", is_right_kind=is_fisher)
    rows = inputs.read_rows(X, columns=columns, model=model)
    codes = inputs.read_codes(y, model.classes_, len(rows.values))
    if not model.coef_.any():
        raise DataError("the model found no direction to project on, because its classes have the same mean")
    return rows, codes


def _draw_first_directions(
    ax: Axes, model: LinearDiscriminantAnalysis, rows: inputs.PlottedRows, codes: Array
) -> None:
    """Scatter the rows on the first two directions, or in strips along the only one."""
    shown = marks.rows_to_show(ax, len(codes), codes)
    points = probing.ask(model, "transform", rows.values[shown], rows)[:, :2]
    if points.shape[1] == 1:
        points = marks.in_strips(points[:, 0], codes[shown])
        marks.show_strips(ax, len(model.classes_))
    legend(ax, marks.class_dots(ax, points, codes[shown], model.classes_))
    axis_labels = [
        f"direction {number} ({share:.1%} of the separation)"
        for number, share in enumerate(model.explained_variance_ratio_[:2], start=1)
    ]
    caption(ax, *axis_labels)


def _draw_histograms(ax: Axes, distances: Array, threshold: float, codes: Array, classes: Array) -> None:
    """Draw a histogram of each of two classes, from every row's signed distance from the threshold.

    Beneath them the rows are marked, so that a rare class shows too.
    """
    edges = _bin_edges(distances)
    tallest = 0
    for code in range(2):
        counts, _ = np.histogram(distances[codes == code], edges)
        color = marks.color(code)
        tint = to_rgba(color, alpha=0.3)
        ax.stairs(counts, edges + threshold, fill=True, facecolor=tint, edgecolor=color, linewidth=1.2)
        tallest = max(tallest, counts.max())

    shown = marks.rows_to_show(ax, len(codes), codes)
    entries = []
    for code, label in enumerate(classes):
        positions = distances[shown[codes[shown] == code]] + threshold
        heights = np.full(len(positions), -_RUG_SPACING * (code + 1) * tallest)
        artist = marks.dots(ax, np.column_stack([positions, heights]), code, among=len(shown))
        entries.append(LegendEntry(artist, short(label)))

    line = ax.axvline(threshold, color="black", linestyle="--", gid="threshold")
    line_label = f"threshold, {three_digits(threshold)}"
    if min(abs(edges[0]), abs(edges[-1])) <= _FURTHEST_THRESHOLD * (edges[-1] - edges[0]):
        in_view = np.append(edges, 0)
    else:
        in_view = edges
        line_label += "\n(out of view)"
    legend(ax, [*entries, LegendEntry(line, line_label)])

    ax.set_xlim(padded(threshold + in_view))
    ticks = np.asarray(whole_ticks(most_intervals=5, least_ticks=2).tick_values(0, tallest))
    ax.set_yticks(ticks[ticks >= 0])
    room_below = _ROOM_FOR_RUGS_AND_NOTE if len(shown) < len(codes) else _ROOM_FOR_RUGS
    ax.set_ylim(-room_below * tallest, _TOP * tallest)
    wrong = np.count_nonzero((distances >= 0) != codes)
    title = f"Rows on the wrong side of the threshold: {wrong:,} of {len(codes):,}"
    caption(ax, "position along Fisher's direction", "rows", title)


def _bin_edges(distances: Array) -> Array:
    """The edges of equal bins, with an empty one at each end. They are multiples of the width, so none straddles 0."""
    low = distances.min()
    high = distances.max()
    bins = np.clip(_BINS_PER_ROOT * np.sqrt(len(distances)), _FEWEST_BINS, _MOST_BINS)
    width = max(high - low, _LEAST_RANGE * abs(high)) / bins
    if width == 0:
        width = 1.0
    return width * np.arange(np.floor(low / width) - 1, np.floor(high / width) + 3)
