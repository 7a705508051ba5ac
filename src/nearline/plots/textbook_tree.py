"""The k-d tree of the textbooks, in the plane, and its search.

`nearline.search` keeps many points in a leaf and none above, which is faster but makes no picture to learn from.
Here every node holds one point: the median of its cell, along x and y in turn.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearline.plots.drawing.canvas import View
from nearline.runtime.arrays import Array


class Node(NamedTuple):
    cell: View
    depth: int
    row: int | None  # None in the empty cell that a split of two points leaves
    children: tuple["Node", ...] = ()  # below and above the split; none in a leaf

    @property
    def axis(self) -> int:
        return self.depth % 2

    def splits(self) -> Iterator["Node"]:
        if self.children:
            yield self
            for child in self.children:
                yield from child.splits()


def build(points: Array, rows: list[int], cell: View, depth: int = 0) -> Node:
    """Of an even number of points, the upper of the two in the middle is the median."""
    if len(rows) <= 1:
        return Node(cell, depth, rows[0] if rows else None)
    axis, middle = depth % 2, len(rows) // 2
    rows = sorted(rows, key=lambda row: (points[row, axis], row))
    below, above = View(cell.low, cell.high.copy()), View(cell.low.copy(), cell.high)
    below.high[axis] = above.low[axis] = points[rows[middle], axis]
    children = (
        build(points, rows[:middle], below, depth + 1),
        build(points, rows[middle + 1 :], above, depth + 1),
    )
    return Node(cell, depth, rows[middle], children)


class Search:
    """The search for the point nearest to `query`, which lies in the root's cell. Of equals, the first row wins."""

    def __init__(self, points: Array, root: Node, query: Array) -> None:
        self._points, self._query = points, query
        self.leaves: list[Node] = []  # in the order visited
        self.measured: list[int] = []
        self.distance, self.nearest = math.inf, len(points)
        self._visit(root)

    def _visit(self, node: Node) -> None:
        if not node.children:
            self.leaves.append(node)
            self._measure(node.row)
            return
        below, above = node.children
        close, far = (below, above) if self._query[node.axis] < above.cell.low[node.axis] else (above, below)
        self._visit(close)
        self._measure(node.row)
        if math.dist(self._query, np.clip(self._query, *far.cell)) <= self.distance:
            self._visit(far)

    def _measure(self, row: int | None) -> None:
        if row is not None:
            self.measured.append(row)
            candidate = math.dist(self._query, self._points[row]), row
            self.distance, self.nearest = min((self.distance, self.nearest), candidate)
