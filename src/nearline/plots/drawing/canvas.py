"""The axes, and the part of the plane that they show."""

from typing import NamedTuple, Self

import numpy as np
from matplotlib.axes import Axes

from nearline.runtime.arrays import Array
from nearline.runtime.errors import ArgumentError

_FIGURE_INCHES = (7.2, 4.2)
_PADDING = 0.08  # of the data's range, on each side


def axes(ax: Axes | None) -> Axes:
    """`ax`, or those of a new figure. Call it after checking the input, so that an error leaves no figure open."""
    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(figsize=_FIGURE_INCHES, layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise ArgumentError(f"ax must be one matplotlib Axes, or None; got {type(ax).__name__}")
    return ax


def padded(values: Array) -> tuple[float, float]:
    """An interval that holds `values` with room to spare, even if they are all equal."""
    low, high = float(values.min()), float(values.max())
    room = _PADDING * (high - low) or _PADDING * abs(high) or 0.5
    room = max(room, 1e-13 * abs(high))  # matplotlib cannot draw an axis only a few ulps long
    return low - room, high + room


class View(NamedTuple):
    """A rectangle, by its lower left and upper right corners."""

    low: Array
    high: Array

    @classmethod
    def around(cls, points: Array) -> Self:
        return cls(*np.array([padded(column) for column in points.T]).T)

    @property
    def center(self) -> Array:
        return (self.low + self.high) / 2

    @property
    def half(self) -> Array:
        return (self.high - self.low) / 2

    def show(self, ax: Axes) -> None:
        ax.set(xlim=(self.low[0], self.high[0]), ylim=(self.low[1], self.high[1]))

    def grid(self, side: int) -> Array:
        """The centres of side × side equal cells, as (y, x, 2)."""
        steps = (np.arange(side) + 0.5) / side
        return self.low + np.stack(np.meshgrid(steps, steps), axis=-1) * (self.high - self.low)

    def foot(self, w: Array, b: float) -> tuple[Array, Array]:
        """The point of the line w·x + b = 0 nearest to the centre, and its direction. w must not be 0.

        Both are in units in which the view is [−1, 1]², so the scales of the columns do not matter.
        """
        length = np.hypot(*(w * self.half))
        normal = w * self.half / length
        return -(w @ self.center + b) / length * normal, np.array([-normal[1], normal[0]])

    def crossing(self, w: Array, b: float) -> Array | None:
        """Where the line w·x + b = 0 enters and leaves the view, as two rows, if it does."""
        if not w.any():
            return None
        foot, along = self.foot(w, b)
        moves = along != 0
        steps = np.sort((np.array([[-1], [1]]) - foot[moves]) / along[moves], axis=0)
        enters, leaves = steps[0].max(), steps[1].min()
        if enters >= leaves or (np.abs(foot[~moves]) > 1).any():
            return None
        return self.center + (foot + np.outer([enters, leaves], along)) * self.half
