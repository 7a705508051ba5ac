"""`decision_regions`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from nearline.plots.drawing import inputs, marks
from nearline.plots.drawing.canvas import View, axes
from nearline.plots.drawing.lettering import caption, legend
from nearline.runtime.arrays import Array

_GRID_SIDE = 400  # a cell is about a pixel of a new figure
_TINT = 0.2  # pale enough for the marks to stand out


def decision_regions(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Colour the plane by the class that a classifier predicts, under the rows.

    Parameters
    ----------
    model : any classifier, fitted on two columns
        Where it predicts none of its classes, as beyond the reach of a radius, the plane stays white.
    X : array or data frame of shape (n_samples, 2)
    y : labels, of shape (n_samples,)
    ax : matplotlib Axes, optional
        By default, those of a new figure. They are returned.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from nearline import KNeighborsClassifier, plots
    >>> X, y = [[0, 0], [1, 2], [3, 1]], ["oak", "elm", "oak"]
    >>> ax = plots.decision_regions(KNeighborsClassifier(1).fit(X, y), X, y, ax=Figure().subplots())
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['elm', 'oak']
    """
    inputs.check_model(model, hasattr(model, "predict"), "a classifier")
    classes = getattr(model, "classes_", None)
    inputs.check_model(model, classes is not None and np.ndim(classes[0]) == 0, "a classifier of one target")
    classes, rows = np.asarray(classes), inputs.read_rows(X, 2, model)
    codes = inputs.read_codes(y, classes, len(rows.values))
    view = View.around(rows.values)
    grid = view.grid(_GRID_SIDE)
    winners = _winners(model, grid.reshape(-1, 2), rows, classes).reshape(grid.shape[:2])

    ax = axes(ax)
    colors = np.array([*(to_rgb(marks.color(code)) for code in range(len(classes))), to_rgb("white")])
    extent = (view.low[0], view.high[0], view.low[1], view.high[1])
    tints = 1 - _TINT * (1 - colors)
    ax.imshow(tints[winners], extent=extent, origin="lower", aspect="auto", interpolation="nearest")
    for code in np.unique(winners)[1:]:  # the outlines of the others are also the first one's
        ax.contour(grid[0, :, 0], grid[:, 0, 1], winners == code, [0.5], colors="0.45", linewidths=0.6)
    shown = marks.sample(ax, len(codes), codes)
    legend(ax, marks.class_dots(ax, rows.values[shown], codes[shown], classes))
    caption(ax, *rows.names)
    view.show(ax)
    return ax


def _winners(model: Any, points: Array, rows: inputs.Rows, classes: Array) -> Array:
    """The code of the class predicted at each point, or −1."""
    winners, answered = np.full(len(points), -1), inputs.within_reach(model, points, rows)
    if answered.any():
        labels = inputs.ask(model, "predict", points[answered], rows)
        winners[answered] = inputs.places(labels.ravel(), classes)
    return winners
