"""The axes, and the part of the plane that they show."""

import math
from typing import NamedTuple, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import MaxNLocator

from nearline.runtime.arrays import Array
from nearline.runtime.errors import ArgumentError

_FIGURE_INCHES = (7.2, 4.2)  # wide enough for a legend beside the axes
_PANEL_INCHES = (4.5, 3.5)
_PANEL_PAD_INCHES = 0.1  # enough to part a panel's title from the label of the one above
_MOST_PANELS_ACROSS = 3
_LEAST_ASPECT = 0.6  # a view's shorter side over its longer
_PADDING = 0.08  # of the data's range, on each side
_PADDING_OF_ZERO = 0.5  # where all values are 0, and so give no scale
_LEAST_PADDING = 1e-13  # of the values' size: matplotlib cannot draw an axis only a few ulps long


def axes_or_new(ax: Axes | None) -> Axes:
    """Return `ax`, or the axes of a new figure. Call it after the checks, so that an error leaves no figure open."""
    if ax is None:
        from matplotlib import pyplot

        _, new = pyplot.subplots(figsize=_FIGURE_INCHES, layout="constrained")
        return new
    if not isinstance(ax, Axes):
        raise ArgumentError(f"ax must be one matplotlib Axes, or None; got {type(ax).__name__}")
    return ax


def new_panels(count: int) -> list[Axes]:
    """So many axes in a new figure, row by row. Call it after the checks, too."""
    from matplotlib import pyplot

    rows = math.ceil(count / _MOST_PANELS_ACROSS)
    columns = math.ceil(count / rows)
    width, height = _PANEL_INCHES
    layout = ConstrainedLayoutEngine(h_pad=_PANEL_PAD_INCHES, w_pad=_PANEL_PAD_INCHES)
    figure = pyplot.figure(figsize=(columns * width, rows * height), layout=layout)
    return [figure.add_subplot(rows, columns, number) for number in range(1, count + 1)]


def padded(values: Array) -> tuple[float, float]:
    """An interval that holds `values` with room to spare, even if they are all equal."""
    low = float(values.min())
    high = float(values.max())
    room = _PADDING * (high - low) or _PADDING * abs(high) or _PADDING_OF_ZERO
    room = max(room, _LEAST_PADDING * abs(high))
    return low - room, high + room


def whole_ticks(most_intervals: int | None = None, least_ticks: int = 1) -> MaxNLocator:
    """A locator of ticks at round whole numbers, for an axis that counts."""
    return MaxNLocator(most_intervals, integer=True, min_n_ticks=least_ticks, steps=[1, 2, 5, 10])


class View(NamedTuple):
    """A rectangle of the plane, by its lower left and upper right corners.

    In its *own units* the rectangle is [−1, 1]², so that the scales of the columns do not matter.
    """

    low: Array
    high: Array

    @classmethod
    def around(cls, points: Array) -> Self:
        """The view that holds `points`, (n, 2), with room to spare."""
        low, high = np.array([padded(column) for column in points.T]).T
        return cls(low, high)

    @property
    def center(self) -> Array:
        return (self.low + self.high) / 2

    @property
    def half_sides(self) -> Array:
        return (self.high - self.low) / 2

    def to_scale(self) -> "View":
        """The view widened so that it is no sliver on axes that have one scale."""
        half_sides = np.maximum(self.half_sides, _LEAST_ASPECT * self.half_sides.max())
        return View(self.center - half_sides, self.center + half_sides)

    def show(self, ax: Axes) -> None:
        """Set the limits of the axes to this view."""
        ax.set(xlim=(self.low[0], self.high[0]), ylim=(self.low[1], self.high[1]))

    def grid(self, side: int) -> Array:
        """The centres of side × side equal cells, as (y, x, 2)."""
        steps = (np.arange(side) + 0.5) / side
        return self.low + np.stack(np.meshgrid(steps, steps), axis=-1) * (self.high - self.low)

    def from_own_units(self, points: Array) -> Array:
        """The coordinates in the plane of points that are given in the view's own units."""
        return self.center + points * self.half_sides

    def foot_and_direction(self, w: Array, b: float) -> tuple[Array, Array]:
        """The point of the line w·x + b = 0 nearest to the centre, and a unit vector along it, in the view's own units.

        w must not be 0.
        """
        length = np.hypot(*(w * self.half_sides))
        normal = w * self.half_sides / length
        foot = -(w @ self.center + b) / length * normal
        return foot, np.array([-normal[1], normal[0]])

    def crossing(self, w: Array, b: float) -> Array | None:
        """The points where the line w·x + b = 0 enters and leaves the view, as two rows, or None if it misses it."""
        if not w.any():
            return None
        foot, direction = self.foot_and_direction(w, b)
        # The line is foot + t·direction. Each coordinate that varies is in [−1, 1] for an interval of t, and the line
        # is in view where those intervals overlap.
        varies = direction != 0
        starts, ends = np.sort((np.array([[-1], [1]]) - foot[varies]) / direction[varies], axis=0)
        enters = starts.max()
        leaves = ends.min()
        if enters >= leaves or (np.abs(foot[~varies]) > 1).any():
            return None
        return self.from_own_units(foot + np.outer([enters, leaves], direction))
