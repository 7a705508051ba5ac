"""`decision_regions`: the class that a model predicts at each point of the plane."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from numpy.typing import ArrayLike

from nearline.plots.drawing import inputs, marks, probing
from nearline.plots.drawing.canvas import View, axes_or_new
from nearline.plots.drawing.lettering import caption, legend
from nearline.plots.entries import ENTRIES
from nearline.runtime.arrays import Array
from nearline.runtime.docstrings import documented
from nearline.runtime.hints import Matrix

_GRID_SIDE = 400  # a cell is about a pixel of a new figure
_TINT = 0.2  # pale enough for the marks to stand out


@documented(ENTRIES)
def decision_regions(
    model: inputs.SupportsPredict, X: Matrix, y: ArrayLike, *, ax: Axes | None = None
) -> Axes:
    """Colour the plane by the class that a classifier predicts, under the rows.

    Parameters
    ----------
    model : classifier
        Any classifier or pipeline, fitted on two columns and one target. Where it predicts none of its classes, as
        beyond the reach of a radius, the plane stays white.
    $X_plane
    $y_classes
    $ax

    $returns_ax

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from nearline import KNeighborsClassifier, plots
    >>> X, y = [[0, 0], [1, 2], [3, 1]], ["oak", "elm", "oak"]
    >>> ax = plots.decision_regions(KNeighborsClassifier(1).fit(X, y), X, y, ax=Figure().subplots())
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['elm', 'oak']
    """
    inputs.check_model(model, "a classifier", is_right_kind=hasattr(model, "predict"))
    labels = getattr(model, "classes_", None)  # with several targets, there is an array for each
    has_one_target = labels is not None and np.ndim(labels[0]) == 0
    inputs.check_model(model, "a classifier of one target", is_right_kind=has_one_target)
    classes = np.asarray(labels)
    rows = inputs.read_rows(X, columns=2, model=model)
    codes = inputs.read_codes(y, classes, len(rows.values))
    view = View.around(rows.values)
    grid = view.grid(_GRID_SIDE)
    predicted = _predicted_codes(model, grid.reshape(-1, 2), rows, classes).reshape(_GRID_SIDE, _GRID_SIDE)

    ax = axes_or_new(ax)
    colors = [to_rgb(marks.color(code)) for code in range(len(classes))]
    colors.append(to_rgb("white"))  # `NO_CLASS` is −1, so it takes the last
    tints = 1 - _TINT * (1 - np.array(colors))
    extent = (view.low[0], view.high[0], view.low[1], view.high[1])
    ax.imshow(tints[predicted], extent=extent, origin="lower", aspect="auto", interpolation="nearest")
    for code in np.unique(predicted)[1:]:  # the outlines of the others are also the first one's
        ax.contour(
            grid[0, :, 0], grid[:, 0, 1], predicted == code, levels=[0.5], colors="0.45", linewidths=0.6
        )
    shown = marks.rows_to_show(ax, len(codes), codes)
    legend(ax, marks.class_dots(ax, rows.values[shown], codes[shown], classes))
    caption(ax, rows.names[0], rows.names[1])
    view.show(ax)
    return ax


def _predicted_codes(model: object, points: Array, rows: inputs.PlottedRows, classes: Array) -> Array:
    """The code of the class predicted at each point, or `NO_CLASS`."""
    codes = np.full(len(points), inputs.NO_CLASS)
    has_answer = probing.answerable(model, points, rows)
    if has_answer.any():
        labels = probing.ask(model, "predict", points[has_answer], rows)
        codes[has_answer] = inputs.class_codes(labels.ravel(), classes)
    return codes
