"""`perceptron_updates`: the boundary after each step of the perceptron's training.

A plane is held here as one row, [w, b]. Its boundary is where w·x + b = 0: a straight line, or with a basis a curve,
which is found as a contour of the scores on a grid.
"""

from __future__ import annotations

from copy import copy
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from nearline.estimators.linear.classification.perceptron import Perceptron
from nearline.plots.drawing import inputs, marks, probing
from nearline.plots.drawing.canvas import View, axes_or_new
from nearline.plots.drawing.lettering import LegendEntry, caption, legend, legend_remark, tag, three_digits
from nearline.plots.entries import ENTRIES
from nearline.runtime.arrays import Array
from nearline.runtime.docstrings import documented
from nearline.runtime.errors import ArgumentError, DataError
from nearline.runtime.hints import Matrix
from nearline.runtime.text import counted

_MOST_UPDATES = 10  # lines that the eye can still follow
_FURTHEST_LINE = 3  # the view grows to meet lines within this many of its half-widths
_FEW_ROWS = 50  # among so few, a number must hide none
_GRID_SIDE = 150  # for a curved boundary, which is interpolated
# The grey of the updates, where 1 is white: the first is still visible, and the last still paler than the fitted line.
_PALEST_GREY = 0.78
_DARKENING = 0.5
_CYCLE_COLOR = marks.color(2)  # the first that neither class has
# A number may go at evenly spaced spots along a straight line, except at those next to the frame.
_SPOTS = 21
_SPOTS_BY_THE_FRAME = 2


class _Boundary(NamedTuple):
    """A plane, and what is in view of its boundary."""

    plane: Array
    points: Array | None  # (n, 2), with a row of NaN between pieces; None if nothing is in view

    @property
    def why_unseen(self) -> str:
        return "out of view" if self.plane[:-1].any() else "w = 0, no line"


@documented(ENTRIES)
def perceptron_updates(model: Perceptron, X: Matrix, y: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw the perceptron's boundary after each update, numbered, and darker as it learns.

    Of more than 10 updates, 10 evenly spaced ones are drawn. The legend lists any that have no boundary in view. If
    the model has entered a cycle, the updates of one round of that are drawn, and the legend gives their planes.

    Parameters
    ----------
    model : Perceptron
        A model with `trace=True`, fitted on two columns and two classes. It may have a basis. With `average` or
        `pocket`, the boundary that it answers with is drawn as well.
    $X_plane
    $y_classes
    $ax

    $returns_ax

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from nearline import Perceptron, plots
    >>> X, y = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]
    >>> model = Perceptron(shuffle=False, trace=True).fit(X, y)
    >>> plots.perceptron_updates(model, X, y, ax=Figure().subplots()).get_title()
    'Converged after 7 updates'
    """
    inputs.check_model(model, "a Perceptron", is_right_kind=isinstance(model, Perceptron))
    if not hasattr(model, "trace_"):
        raise ArgumentError("the model kept no trace of its updates; fit Perceptron(trace=True)")
    if len(model.classes_) != 2:
        raise DataError(f"this picture needs two classes, and the model has {len(model.classes_)}")
    rows = inputs.read_rows(X, columns=2, model=model)
    codes = inputs.read_codes(y, model.classes_, len(rows.values))

    traced = len(model.trace_["intercept"])
    cycle = _first_round(model)
    first, count = (cycle.start, len(cycle)) if cycle else (0, traced)
    chosen = first + np.linspace(0, count - 1, min(count, _MOST_UPDATES)).round().astype(np.intp)
    untraced = model.n_updates_ - traced  # after `partial_fit`, the trace is that of the last call
    numbers = untraced + chosen + 1
    update_planes = np.column_stack([model.trace_["coef"][chosen], model.trace_["intercept"][chosen]])
    fitted_plane = np.append(copy(model).densify().coef_, model.intercept_)
    planes = np.vstack([update_planes, fitted_plane])

    ax = axes_or_new(ax)
    if model.basis_ is None:
        view = _view_with_lines(rows.values, planes)
        boundaries = [_Boundary(plane, view.crossing(plane[:-1], plane[-1])) for plane in planes]
    else:
        view = View.around(rows.values)
        boundaries = _curved_boundaries(ax, view, model.basis_, planes, rows)
    *updates, fitted = boundaries
    shown = marks.rows_to_show(ax, len(codes), codes)
    entries = marks.class_dots(ax, rows.values[shown], codes[shown], model.classes_)
    example = Line2D([], [], color=_CYCLE_COLOR if cycle else "0.55", linewidth=1)
    entries.append(LegendEntry(example, "after the update\nof that number"))
    entries.append(_draw_fitted(ax, fitted))
    remarks = _draw_updates(ax, view, numbers, updates, rows.values[shown], is_cycle=bool(cycle))
    outcome = "Converged" if model.converged_ else "Not converged"
    title = f"{outcome} after {counted(model.n_updates_, 'update')}"
    if cycle:
        title = f"A cycle: updates {numbers[0]:,} to {numbers[-1]:,} repeat for ever"
        if model.basis_ is None:
            remarks = [
                *map(_plane_in_words, numbers, updates),
                legend_remark(f"then as {numbers[0]:,} again"),
            ]
    legend(ax, entries + remarks)
    if len(chosen) < (count if cycle else model.n_updates_):
        title += f"; {len(chosen)} are shown"
    caption(ax, rows.names[0], rows.names[1], title)
    view.show(ax)
    return ax


def _first_round(model: Perceptron) -> range:
    """The places in the trace of the first round of the model's cycle. It is empty if the trace has none."""
    length = model.cycle_length_
    trace = model.trace_
    states = np.column_stack([trace["row"], trace["coef"], trace["intercept"]])
    if not 0 < length < len(states):
        return range(0)
    repeats = np.flatnonzero((states[:-length] == states[length:]).all(axis=1))
    return range(repeats[0], repeats[0] + length) if len(repeats) else range(0)


def _plane_in_words(number: int, update: _Boundary) -> LegendEntry:
    *weights, bias = map(three_digits, update.plane + 0.0)
    unseen = "" if update.points is not None else ", out of view" if update.plane[:-1].any() else ", no line"
    return legend_remark(f"{number:,}: w = ({', '.join(weights)}), b = {bias}{unseen}")


def _view_with_lines(points: Array, planes: Array) -> View:
    """A view of the points, and of the lines that pass near them: the first often miss the rows altogether."""
    view = View.around(points)
    wanted = [points.min(axis=0), points.max(axis=0)]
    for plane in planes:
        if plane[:-1].any():
            foot, _ = view.foot_and_direction(plane[:-1], plane[-1])
            if np.abs(foot).max() <= _FURTHEST_LINE:
                wanted.append(view.from_own_units(foot))
    return View.around(np.vstack(wanted))


def _curved_boundaries(
    ax: Axes, view: View, basis: object, planes: Array, rows: inputs.PlottedRows
) -> list[_Boundary]:
    """The boundaries of planes in the features of a basis. `ax` finds the contours, and is left without them."""
    grid = view.grid(_GRID_SIDE)
    scores = np.empty((_GRID_SIDE, _GRID_SIDE, len(planes)))
    for height, line in enumerate(grid):  # a line at a time, because a basis may have many features
        scores[height] = probing.ask(basis, "transform", line, rows) @ planes[:, :-1].T + planes[:, -1]
    return [_Boundary(plane, _zero_contour(ax, grid, scores[..., j])) for j, plane in enumerate(planes)]


def _zero_contour(ax: Axes, grid: Array, scores: Array) -> Array | None:
    """The points where the scores on a grid cross 0, with a row of NaN between pieces, or None if they do not."""
    if not scores.min() < 0 < scores.max():
        return None
    contour = ax.contour(grid[0, :, 0], grid[:, 0, 1], scores, levels=[0])
    (pieces,) = contour.allsegs
    contour.remove()
    gap = np.full((1, 2), np.nan)
    return np.vstack([part for piece in pieces for part in (piece, gap)][:-1])


def _draw_fitted(ax: Axes, fitted: _Boundary) -> LegendEntry:
    """Draw the boundary that the model answers with, and return its entry in the legend."""
    if fitted.points is None:
        return legend_remark(f"fitted: {fitted.why_unseen}")
    (line,) = ax.plot(*fitted.points.T, color="black", linewidth=2.2, zorder=4, gid="fitted")
    return LegendEntry(line, "fitted boundary")


def _draw_updates(
    ax: Axes, view: View, numbers: Array, updates: list[_Boundary], marked: Array, *, is_cycle: bool
) -> list[LegendEntry]:
    """Draw and number the updates, clear of the `marked` rows. Return a remark for each that is not in view."""
    remarks = []
    obstacles = list(marked) if len(marked) <= _FEW_ROWS else []
    for place, (number, update) in enumerate(zip(numbers, updates, strict=True)):
        if update.points is None:
            remarks.append(legend_remark(f"{number:,}: {update.why_unseen}"))
            continue
        progress = (place + 0.5) / len(updates)
        color = _CYCLE_COLOR if is_cycle else str(_PALEST_GREY - _DARKENING * progress)
        ax.plot(*update.points.T, color=color, linewidth=1, zorder=2, gid=f"update-{number}")
        spot = _free_spot(update.points, view, obstacles)
        tag(ax, spot, f"{number:,}")
        obstacles.append(spot)
    return remarks


def _free_spot(boundary: Array, view: View, obstacles: list[Array]) -> Array:
    """The place along a boundary that is furthest from the obstacles, which are rows and earlier numbers."""
    is_straight = len(boundary) == 2
    if is_straight:
        spots = np.linspace(boundary[0], boundary[1], _SPOTS)[_SPOTS_BY_THE_FRAME:-_SPOTS_BY_THE_FRAME]
    else:
        spots = boundary[np.isfinite(boundary[:, 0])]
    if not obstacles:
        return spots[len(spots) // 2]
    return spots[marks.clearances(spots, np.array(obstacles), units=view.half_sides).argmax()]
