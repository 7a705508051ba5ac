"""The k-d tree of the textbooks, in the plane, and its search.

`nearline.search` keeps many points in a leaf and none above, which is faster but makes no picture to learn from.
Here every node holds one point: the median of its cell, along x and y in turn. The line through that point splits the
cell in two, and the other points go to the two children.

The search descends to the leaf that holds the query, and then backs up. At each split it measures the splitting point,
and enters the far side only if that cell comes within the least distance so far.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nearline.plots.drawing import inputs
from nearline.plots.drawing.canvas import View
from nearline.plots.drawing.lettering import three_digits
from nearline.runtime.arrays import Array, real_array
from nearline.runtime.errors import DataError, LimitError
from nearline.runtime.hints import Matrix
from nearline.runtime.text import counted

VISITED_COLOR = "#FBE8C0"


def read_points(
    points: Matrix, query: ArrayLike | None, most: int
) -> tuple[inputs.PlottedRows, Array | None]:
    """The checked points of a picture that has room for so many, and any query as two finite coordinates."""
    rows = inputs.read_rows(points, columns=2, name="points")
    if len(rows.values) > most:
        raise LimitError(
            f"this picture takes at most {most} points; got {len(rows.values):,}, so pass a sample"
        )
    if query is None:
        return rows, None
    if np.shape(query) not in ((2,), (1, 2)):
        raise DataError(f"query must be one point of 2 coordinates; its shape is {np.shape(query)}")
    return rows, inputs.read_rows(real_array(query, "query").reshape(1, 2), name="query").values[0]


class TextbookNode(NamedTuple):
    """A cell of the plane, and the point that splits it or, in a leaf, lies in it."""

    cell: View
    depth: int
    row: int | None  # None in the empty cell that a split of two points leaves
    children: tuple["TextbookNode", ...] = ()  # below and above the split; none in a leaf

    @property
    def axis(self) -> int:
        return self.depth % 2

    def splits(self) -> Iterator["TextbookNode"]:
        """Yield the nodes from this one down that are not leaves, each before its children."""
        if self.children:
            yield self
            for child in self.children:
                yield from child.splits()


def build_tree(points: Array, rows: list[int], cell: View, depth: int = 0) -> TextbookNode:
    """Return the tree of those `rows` of `points`, which lie in `cell`.

    Of an even number of points, the upper of the two in the middle is the median.
    """
    if len(rows) <= 1:
        return TextbookNode(cell, depth, rows[0] if rows else None)
    axis = depth % 2
    rows = sorted(rows, key=lambda row: (points[row, axis], row))
    middle = len(rows) // 2
    below = View(cell.low, cell.high.copy())
    above = View(cell.low.copy(), cell.high)
    below.high[axis] = above.low[axis] = points[rows[middle], axis]
    children = (
        build_tree(points, rows[:middle], below, depth + 1),
        build_tree(points, rows[middle + 1 :], above, depth + 1),
    )
    return TextbookNode(cell, depth, rows[middle], children)


class TextbookSearch:
    """The search for the point nearest to `query`, which lies in the root's cell. Of equals, the first row wins."""

    def __init__(self, points: Array, root: TextbookNode, query: Array) -> None:
        self._points = points
        self._query = query
        self.leaves: list[TextbookNode] = []  # in the order visited
        self.measured: list[int] = []  # rows, in the order measured
        self.nearest = len(points)  # no row yet
        self.distance = math.inf
        self._visit(root)

    def in_words(self) -> str:
        """What it found, as a title."""
        x, y = map(three_digits, self._points[self.nearest])
        return (
            f"The nearest is ({x}, {y}), at {three_digits(self.distance)}; "
            f"{len(self.measured)} of {counted(len(self._points), 'point')} measured"
        )

    def _visit(self, node: TextbookNode) -> None:
        if not node.children:
            self.leaves.append(node)
            self._measure(node.row)
            return
        below, above = node.children
        is_below = self._query[node.axis] < above.cell.low[node.axis]
        close, far = (below, above) if is_below else (above, below)
        self._visit(close)
        self._measure(node.row)
        nearest_in_far_cell = np.clip(self._query, far.cell.low, far.cell.high)
        if math.dist(self._query, nearest_in_far_cell) <= self.distance:
            self._visit(far)

    def _measure(self, row: int | None) -> None:
        if row is None:
            return
        self.measured.append(row)
        distance = math.dist(self._query, self._points[row])
        if (distance, row) < (self.distance, self.nearest):
            self.nearest = row
            self.distance = distance
