"""`kd_tree_diagram`: the textbook's k-d tree drawn as a tree, with the nodes that one search measures."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from nearline.plots.drawing import marks
from nearline.plots.drawing.canvas import View, axes_or_new
from nearline.plots.drawing.lettering import (
    LegendEntry,
    caption,
    legend,
    name_ticks,
    short,
    tag,
    three_digits,
)
from nearline.plots.entries import ENTRIES
from nearline.plots.textbook_tree import VISITED_COLOR, TextbookNode, TextbookSearch, build_tree, read_points
from nearline.runtime.docstrings import documented
from nearline.runtime.hints import Matrix

_MOST_POINTS = 31  # five full levels; a sixth has no room for its coordinates
_FEW_POINTS = 15  # up to here, a node's coordinates fit on one line
_LONGEST_AXIS_NAME = 16


@documented(ENTRIES)
def kd_tree_diagram(points: Matrix, query: ArrayLike | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw the tree of `kd_tree` as nodes and branches, and number the points that a search measures.

    A node's left branch holds the points below it along its level's axis, and its right branch those above.

    Parameters
    ----------
    points : array-like of shape (n_points, 2)
        The points of the tree, at most 31. A data frame's column names label the levels.
    query : array-like of shape (2,), optional
        The point to search from. Without it, only the tree is drawn.
    $ax

    $returns_ax

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from nearline import plots
    >>> points = [(2, 3), (5, 4), (9, 6), (4, 7), (8, 1), (7, 2)]
    >>> plots.kd_tree_diagram(points, ax=Figure().subplots()).texts[0].get_text()
    '(7, 2)'
    """
    rows, query_point = read_points(points, query, _MOST_POINTS)
    everything = rows.values if query_point is None else np.vstack([rows.values, query_point])
    root = build_tree(rows.values, list(range(len(rows.values))), View.around(everything))
    search = None if query_point is None else TextbookSearch(rows.values, root, query_point)
    is_crowded = len(rows.values) > _FEW_POINTS

    ax = axes_or_new(ax)
    placed = list(_placed(root, 0.5))
    for node, across, parent in placed:
        assert node.row is not None
        if parent is not None:
            ax.plot([parent, across], [node.depth - 1, node.depth], color="0.4", linewidth=1, gid="branch")
        x, y = map(three_digits, rows.values[node.row])
        box = {"boxstyle": "round,pad=0.3", "facecolor": "white", "edgecolor": "0.3"}
        words = f"{x}\n{y}" if is_crowded else f"({x}, {y})"
        if search is not None and node.row in search.measured:
            box["facecolor"] = VISITED_COLOR
            words = f"{_ordinal(search.measured.index(node.row) + 1)}\n{words}"
        style = {"edgecolor": marks.RED, "linewidth": 2} if search and node.row == search.nearest else {}
        font = "xx-small" if is_crowded else "small" if len(rows.values) > _FEW_POINTS // 2 else "medium"
        tag(ax, (across, node.depth), words, bbox=box | style, fontsize=font)
    deepest = max(node.depth for node, _, _ in placed)
    ax.set(xlim=(0, 1), ylim=(deepest + 0.5, -0.5), xticks=[], frame_on=False)
    levels = [f"split on {short(rows.names[depth % 2], _LONGEST_AXIS_NAME)}" for depth in range(deepest)]
    name_ticks(ax.yaxis, range(deepest), levels)
    ax.tick_params(length=0)
    if search is not None:
        measured = Patch(facecolor=VISITED_COLOR, edgecolor="0.3")
        nearest = Patch(facecolor=VISITED_COLOR, edgecolor=marks.RED, linewidth=2)
        legend(ax, [LegendEntry(measured, "measured,\nin order"), LegendEntry(nearest, "nearest")])
        caption(ax, title=search.in_words())
    return ax


def _placed(
    node: TextbookNode, across: float, parent: float | None = None
) -> Iterator[tuple[TextbookNode, float, float | None]]:
    """Each node that holds a point, before its children, with its place across the picture and its parent's."""
    if node.row is not None:
        yield node, across, parent
    for child, side in zip(node.children, (-1, 1), strict=False):
        yield from _placed(child, across + side / 2 ** (node.depth + 2), across)


def _ordinal(number: int) -> str:
    endings = {1: "st", 2: "nd", 3: "rd"}
    return f"{number}{'th' if number // 10 == 1 else endings.get(number % 10, 'th')}"
