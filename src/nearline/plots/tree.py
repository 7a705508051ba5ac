"""`kd_tree`: the cells of a k-d tree, and the way of one search through them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle, Rectangle
from numpy.typing import ArrayLike

from nearline.plots.drawing import marks
from nearline.plots.drawing.canvas import View, axes_or_new
from nearline.plots.drawing.lettering import LegendEntry, caption, legend, tag
from nearline.plots.entries import ENTRIES
from nearline.plots.textbook_tree import VISITED_COLOR, TextbookSearch, build_tree, read_points
from nearline.runtime.arrays import Array
from nearline.runtime.docstrings import documented
from nearline.runtime.hints import Matrix

_MOST_POINTS = 100  # beyond this, a cell is too small for its number
_FEW_POINTS = 30  # up to here, there is room for large marks and numbers
# The line of a split thins with its depth, so that the order of the splits shows. Widths are in points.
_ROOT_WIDTH = 2.2
_THINNING = 0.7
_LEAST_WIDTH = 0.6
_CENTER_PREFERENCE = 0.7  # a number stays in the centre of its cell if that has this share of the most room


class _MarkSizes(NamedTuple):
    dot_area: float
    ring_diameter: float
    font: str


_LARGE = _MarkSizes(dot_area=55, ring_diameter=11, font="x-large")
_SMALL = _MarkSizes(dot_area=18, ring_diameter=8, font="small")


@documented(ENTRIES)
def kd_tree(points: Matrix, query: ArrayLike | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw the textbook k-d tree, and number the cells that the search for a nearest neighbour visits.

    Each split passes through the median point of its cell, along x and y in turn, until a cell holds at most one
    point. The search descends to the query's cell and backs up. It measures each splitting point on the way, and
    enters the far side only if that is within the least Euclidean distance so far.

    Parameters
    ----------
    points : array-like of shape (n_points, 2)
        The points of the tree, at most 100. A data frame's column names label the axes.
    query : array-like of shape (2,), optional
        The point to search from. Without it, only the tree is drawn.
    $ax

    $returns_ax

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from nearline import plots
    >>> points = [(2, 3), (5, 4), (9, 6), (4, 7), (8, 1), (7, 2)]
    >>> plots.kd_tree(points, (3, 4.5), ax=Figure().subplots()).get_title()
    'The nearest is (2, 3), at 1.8; 4 of 6 points measured'
    """
    rows, query_point = read_points(points, query, _MOST_POINTS)
    count = len(rows.values)
    view = _view_to_scale(rows.values, query_point)
    root = build_tree(rows.values, list(range(count)), view)
    sizes = _LARGE if count <= _FEW_POINTS else _SMALL

    ax = axes_or_new(ax)
    for node in root.splits():
        below, above = node.children
        ends = np.array([above.cell.low, below.cell.high])
        width = max(_LEAST_WIDTH, _ROOT_WIDTH * _THINNING**node.depth)
        ax.plot(*ends.T, color="0.3", linewidth=width, gid="split")
    marks.dots(ax, rows.values, s=sizes.dot_area)
    title = ""
    if query_point is not None:
        search = TextbookSearch(rows.values, root, query_point)
        legend(ax, _draw_search(ax, search, rows.values, query_point, sizes))
        title = search.in_words()
    caption(ax, rows.names[0], rows.names[1], title)
    view.show(ax)
    ax.set_aspect("equal")
    return ax


def _view_to_scale(points: Array, query: Array | None) -> View:
    """A view of the points and of the circle from the query to the nearest, for axes that have one scale."""
    if query is not None:
        radius = np.hypot(*(points - query).T).min()
        points = np.vstack([points, query - radius, query + radius])
    return View.around(points).to_scale()


def _draw_search(
    ax: Axes, search: TextbookSearch, points: Array, query: Array, sizes: _MarkSizes
) -> list[LegendEntry]:
    """Shade and number the leaves visited, ring the points measured, and return the legend's entries."""
    obstacles = np.vstack([points, query])
    for number, leaf in enumerate(search.leaves, start=1):
        left, bottom = leaf.cell.low
        width, height = 2 * leaf.cell.half_sides
        shade = ax.add_patch(
            Rectangle((left, bottom), width, height, color=VISITED_COLOR, linewidth=0, zorder=0)
        )
        spot = _free_spot(leaf.cell, obstacles)
        tag(ax, spot, str(number), fontsize=sizes.font, fontweight="bold", bbox=None)
    ax.add_patch(Circle(tuple(query), search.distance, fill=False, color=marks.RED, linestyle="--"))
    outline: dict[str, Any] = {"linestyle": "none", "fillstyle": "none", "zorder": 4}
    size = sizes.ring_diameter
    (rings,) = ax.plot(*points[search.measured].T, marker="o", color="black", markersize=size, **outline)
    (square,) = ax.plot(
        *points[search.nearest],
        marker="s",
        color=marks.RED,
        markersize=size + 3,
        markeredgewidth=1.8,
        **outline,
    )
    (star,) = ax.plot(*query, "*", color=marks.RED, markersize=size + 2, zorder=5)
    return [
        LegendEntry(star, "query"),
        LegendEntry(square, "nearest"),
        LegendEntry(rings, "measured"),
        LegendEntry(shade, "cells visited,\nin order"),
    ]


def _free_spot(cell: View, obstacles: Array) -> Array:
    """A place well inside the cell and away from the obstacles: its centre, or one of eight spots around that."""
    three_by_three = np.mgrid[-1:2, -1:2].reshape(2, -1).T
    spots = cell.from_own_units(three_by_three / 2)
    room = marks.clearances(spots, obstacles)
    is_center_free = room[len(spots) // 2] >= _CENTER_PREFERENCE * room.max()
    return cell.center if is_center_free else spots[room.argmax()]
