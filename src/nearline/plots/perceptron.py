"""`perceptron_updates`."""

from copy import copy
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from nearline.estimators.linear.classification.perceptron import Perceptron
from nearline.plots.drawing import inputs, marks
from nearline.plots.drawing.canvas import View, axes
from nearline.plots.drawing.lettering import Entry, caption, legend, tag
from nearline.runtime.arrays import Array
from nearline.runtime.errors import NearlineError
from nearline.runtime.text import counted

_MOST_UPDATES = 10  # lines that the eye can still follow
_FURTHEST = 3  # the view grows to meet lines within this many of its half-widths
_FEW_ROWS = 50  # among so few, a number must hide none
_GRID_SIDE = 150  # for a curved boundary, which is interpolated


def perceptron_updates(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """The perceptron's boundary after each update, numbered, and darker as it learns.

    Of more than 10 updates, 10 evenly spaced ones are drawn. The legend lists any that have no boundary in view.

    Parameters
    ----------
    model : a Perceptron with `trace=True`, fitted on two columns and two classes
        It may have a basis. With `average` or `pocket`, the boundary that it answers with is drawn as well.
    X : array or data frame of shape (n_samples, 2)
    y : labels, of shape (n_samples,)
    ax : matplotlib Axes, optional
        By default, those of a new figure. They are returned.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from nearline import Perceptron, plots
    >>> X, y = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]
    >>> model = Perceptron(shuffle=False, trace=True).fit(X, y)
    >>> plots.perceptron_updates(model, X, y, ax=Figure().subplots()).get_title()
    'Converged after 7 updates'
    """
    inputs.check_model(model, isinstance(model, Perceptron), "a Perceptron")
    if not hasattr(model, "trace_"):
        raise NearlineError("the model kept no trace of its updates; fit Perceptron(trace=True)")
    if len(model.classes_) != 2:
        raise NearlineError(f"this picture needs two classes, and the model has {len(model.classes_)}")
    rows = inputs.read_rows(X, 2, model)
    codes = inputs.read_codes(y, model.classes_, len(rows.values))
    count = len(model.trace_["intercept"])
    chosen = np.linspace(0, count - 1, min(count, _MOST_UPDATES)).round().astype(np.intp)
    numbers = chosen + 1 + model.n_updates_ - count  # after `partial_fit`, the trace is that of the last call
    planes = np.column_stack([model.trace_["coef"][chosen], model.trace_["intercept"][chosen]])
    planes = np.vstack([planes, np.append(copy(model).densify().coef_, model.intercept_)])

    ax = axes(ax)
    if model.basis_ is None:
        view = _meeting(rows.values, planes)
        boundaries = [view.crossing(plane[:-1], plane[-1]) for plane in planes]
    else:
        view = View.around(rows.values)
        boundaries = _curves(ax, view, model.basis_, planes, rows)
    shown = marks.sample(ax, len(codes), codes)
    entries = marks.class_dots(ax, rows.values[shown], codes[shown], model.classes_)
    entries += _draw_updates(ax, view, numbers, planes, boundaries, rows.values[shown])
    legend(ax, entries)
    title = (
        f"{'Converged' if model.converged_ else 'Not converged'} after {counted(model.n_updates_, 'update')}"
    )
    thinned = f"; {len(chosen)} are shown" if len(chosen) < model.n_updates_ else ""
    caption(ax, rows.names[0], rows.names[1], title + thinned)
    view.show(ax)
    return ax


def _meeting(points: Array, planes: Array) -> View:
    """A view of the points, and of the lines that pass near them: the first often miss the rows altogether."""
    view = View.around(points)
    feet = [view.foot(plane[:-1], plane[-1])[0] for plane in planes if plane[:-1].any()]
    near = [view.center + foot * view.half for foot in feet if np.abs(foot).max() <= _FURTHEST]
    return View.around(np.vstack([points.min(axis=0), points.max(axis=0), *near]))


def _curves(ax: Axes, view: View, basis: Any, planes: Array, rows: inputs.Rows) -> list[Array | None]:
    """Each plane's boundary in the columns, as points, with NaN between its pieces."""
    grid = view.grid(_GRID_SIDE)
    scores = np.array(
        [inputs.ask(basis, "transform", line, rows) @ planes[:, :-1].T + planes[:, -1] for line in grid]
    )
    curves: list[Array | None] = [None] * len(planes)
    for number, score in enumerate(np.moveaxis(scores, 2, 0)):
        if score.min() < 0 < score.max():
            contour = ax.contour(grid[0, :, 0], grid[:, 0, 1], score, [0])
            curves[number] = np.vstack([np.vstack([piece, [np.nan] * 2]) for piece in contour.allsegs[0]])[
                :-1
            ]
            contour.remove()
    return curves


def _draw_updates(
    ax: Axes, view: View, numbers: Array, planes: Array, boundaries: list[Array | None], points: Array
) -> list[Entry]:
    """The last of the `planes` and `boundaries` is the fitted one, which has no number."""
    entries: list[Entry] = [(Line2D([], [], color="0.55", linewidth=1), "after the update\nof that number")]
    if (fitted := boundaries[-1]) is not None:
        entries.append(
            (ax.plot(*fitted.T, color="black", lw=2.2, zorder=4, gid="fitted")[0], "fitted boundary")
        )
    else:
        entries.append(marks.remark(f"fitted: {_why_unseen(planes[-1])}"))
    taken: list[Array] = list(points) if len(points) <= _FEW_ROWS else []
    for place, (number, plane, boundary) in enumerate(zip(numbers, planes, boundaries, strict=False)):
        if boundary is None:
            entries.append(marks.remark(f"{number:,}: {_why_unseen(plane)}"))
            continue
        progress = (place + 0.5) / len(numbers)
        ax.plot(*boundary.T, color=str(0.78 - 0.5 * progress), linewidth=1, zorder=2, gid=f"update-{number}")
        taken.append(_free_spot(boundary, view, taken))
        tag(ax, taken[-1], f"{number:,}")
    return entries


def _why_unseen(plane: Array) -> str:
    return "out of view" if plane[:-1].any() else "w = 0, no line"


def _free_spot(line: Array, view: View, taken: list[Array]) -> Array:
    """The place along a boundary that is furthest from those `taken` by numbers or rows."""
    is_straight = len(line) == 2
    spots = np.linspace(line[0], line[1], 21)[2:-2] if is_straight else line[np.isfinite(line[:, 0])]
    if not taken:
        return spots[len(spots) // 2]
    gaps = (spots[:, None] - np.array(taken)) / view.half
    return spots[np.hypot(gaps[..., 0], gaps[..., 1]).min(axis=1).argmax()]
