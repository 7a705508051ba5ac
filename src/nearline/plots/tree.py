"""`kd_tree`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle, Rectangle

from nearline.plots.drawing import inputs, marks
from nearline.plots.drawing.canvas import View, axes
from nearline.plots.drawing.lettering import Entry, caption, legend, tag, three_digits
from nearline.plots.textbook_tree import Node, Search, build
from nearline.runtime.arrays import Array, real_array
from nearline.runtime.errors import NearlineError
from nearline.runtime.text import counted

_MOST_POINTS = 100  # beyond this, a cell is too small for its number
_FEW_POINTS = 30  # up to here, there is room for large marks and numbers
_VISITED = "#FBE8C0"


def kd_tree(points: Any, query: Any = None, *, ax: Axes | None = None) -> Axes:
    """The textbook k-d tree, and the cells that the search for a nearest neighbour visits, numbered in order.

    Each split passes through the median point of its cell, along x and y in turn, until a cell holds at most one
    point. The search descends to the query's cell and backs up. It measures each splitting point on the way, and
    enters the far side only if that is within the least Euclidean distance so far.

    Parameters
    ----------
    points : array or data frame of shape (n_points, 2)
        At most 100.
    query : array of shape (2,), optional
        Without it, only the tree is drawn.
    ax : matplotlib Axes, optional
        By default, those of a new figure. They are returned.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from nearline import plots
    >>> points = [(2, 3), (5, 4), (9, 6), (4, 7), (8, 1), (7, 2)]
    >>> plots.kd_tree(points, (3, 4.5), ax=Figure().subplots()).get_title()
    'The nearest is (2, 3), at 1.8; 4 of 6 points measured'
    """
    points, names, _ = inputs.read_rows(points, 2, name="points")
    if len(points) > _MOST_POINTS:
        raise NearlineError(
            f"this picture takes at most {_MOST_POINTS} points; got {len(points):,}, so pass a sample"
        )
    if query is not None:
        if np.shape(query) not in ((2,), (1, 2)):
            raise NearlineError(f"query must be one point of 2 coordinates; its shape is {np.shape(query)}")
        query = inputs.read_rows(real_array(query, "query").reshape(1, 2), name="query").values[0]
    view = _frame(points, query)
    root = build(points, list(range(len(points))), view)

    ax, title = axes(ax), ""
    for node in root.splits():
        below, above = node.children
        width = max(0.6, 2.2 * 0.7**node.depth)
        ax.plot(*np.transpose([above.cell.low, below.cell.high]), color="0.3", linewidth=width, gid="split")
    marks.dots(ax, points, s=55 if len(points) <= _FEW_POINTS else 18)
    if query is not None:
        search = Search(points, root, query)
        legend(ax, _draw_search(ax, search, points, query))
        x, y = points[search.nearest]
        title = (
            f"The nearest is ({three_digits(x)}, {three_digits(y)}), at {three_digits(search.distance)}; "
            f"{len(search.measured)} of {counted(len(points), 'point')} measured"
        )
    caption(ax, names[0], names[1], title)
    view.show(ax)
    ax.set_aspect("equal")
    return ax


def _frame(points: Array, query: Array | None) -> View:
    """Both axes have one scale, so that a circle is round. The shorter is widened, lest the picture be a sliver."""
    if query is not None:
        radius = np.hypot(*(points - query).T).min()
        points = np.vstack([points, query - radius, query + radius])
    view = View.around(points)
    half = np.maximum(view.half, 0.6 * view.half.max())
    return View(view.center - half, view.center + half)


def _draw_search(ax: Axes, search: Search, points: Array, query: Array) -> list[Entry]:
    for number, leaf in enumerate(search.leaves, 1):
        (x, y), (width, height) = leaf.cell.low, 2 * leaf.cell.half
        cell = ax.add_patch(Rectangle((x, y), width, height, color=_VISITED, linewidth=0, zorder=0))
        lettering = "x-large" if len(points) <= _FEW_POINTS else "small"
        tag(
            ax, _free_spot(leaf, points, query), str(number), fontsize=lettering, fontweight="bold", bbox=None
        )
    ax.add_patch(Circle(tuple(query), search.distance, fill=False, color=marks.RED, linestyle="--"))
    ring: dict[str, Any] = {"linestyle": "none", "fillstyle": "none", "zorder": 4}
    size = 11 if len(points) <= _FEW_POINTS else 8
    (measured,) = ax.plot(*points[search.measured].T, marker="o", color="black", markersize=size, **ring)
    (nearest,) = ax.plot(*points[search.nearest], marker="s", color=marks.RED, ms=size + 3, mew=1.8, **ring)
    (star,) = ax.plot(*query, "*", color=marks.RED, markersize=size + 2, zorder=5)
    return [(star, "query"), (nearest, "nearest"), (measured, "measured"), (cell, "cells visited,\nin order")]


def _free_spot(leaf: Node, points: Array, query: Array) -> Array:
    """A place well inside the cell, away from the marks."""
    spots = leaf.cell.center + 0.5 * leaf.cell.half * np.mgrid[-1:2, -1:2].reshape(2, -1).T
    gaps = spots[:, None] - np.vstack([points, query])
    room = np.hypot(gaps[..., 0], gaps[..., 1]).min(axis=1)
    is_center_free = room[len(spots) // 2] >= 0.7 * room.max()
    return leaf.cell.center if is_center_free else spots[room.argmax()]
