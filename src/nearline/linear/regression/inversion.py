"""Reading x off a calibration curve, with the interval of all x at which the reading would be no surprise.

That is the set where |reading − f(x)| ≤ t σ √(noise + v(x)), with v(x) the variance of the curve over σ². For a line it
is Fieller's interval. It is found on a grid that reaches beyond the standards, and then refined between grid points.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import elementwise

from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError
from nearline.runtime.parallel.threads import spans

_POINTS_INSIDE = 1025
_POINTS_BEYOND = 200  # on each side, at distances that grow geometrically
_READINGS_AT_ONCE = 256


class CalibrationCurve(NamedTuple):
    """A fitted function of one variable. Each field takes an array of x."""

    height: Callable[[Array], Array]
    variance: Callable[[Array], Array]  # of the height, over σ²


class MonotonicCurve(NamedTuple):
    """A curve, and a grid over the stretch on which it is strictly monotonic, in the order of rising height."""

    curve: CalibrationCurve
    grid: Array
    heights: Array

    @classmethod
    def of(cls, curve: CalibrationCurve, least: float, most: float, reach: float) -> Self:
        """The stretch around the standards' range, which goes at most `reach` times that range beyond it."""
        steps = (most - least) * np.geomspace(1 / _POINTS_INSIDE, reach, _POINTS_BEYOND)
        grid = np.unique([*(least - steps), *np.linspace(least, most, _POINTS_INSIDE), *(most + steps)])
        heights = curve.height(grid)
        first, last = np.searchsorted(grid, [least, most])
        direction = np.sign(heights[last] - heights[first])
        turns = np.flatnonzero(direction * np.diff(heights) <= 0)  # steps from a grid point to the next
        if first == last or not np.ptp(heights[first : last + 1]):
            raise DataError("the fitted curve is flat, so a reading says nothing of x")
        if ((first <= turns) & (turns < last)).any():
            slopes = np.sign(np.diff(heights[first : last + 1]))
            turn = grid[first + np.argmax(slopes != slopes[0])]
            raise DataError(
                f"the fitted curve is not monotonic between {least:g} and {most:g}: it turns near {turn:.4g}, so a "
                "reading could mean more than one x; fit the standards on one side of that, or a simpler curve"
            )
        start = turns[turns < first].max(initial=-1) + 1
        stop = turns[turns >= last].min(initial=len(grid) - 1) + 1
        order = int(direction)
        return cls(curve, grid[start:stop][::order], heights[start:stop][::order])

    def inverse(self, readings: Array) -> Array:
        """The x at which the curve has each height."""
        is_beyond = (readings < self.heights[0]) | (readings > self.heights[-1])
        if is_beyond.any():
            raise DataError(
                f"the curve does not reach the reading {readings[is_beyond][0]:g} near the standards: there it runs "
                f"from {self.heights[0]:.4g} to {self.heights[-1]:.4g}"
            )
        above = np.searchsorted(self.heights, readings).clip(1)
        return _root(lambda x, y: self.curve.height(x) - y, self.grid[above - 1], self.grid[above], readings)

    def limits(self, readings: Array, x: Array, noise: Array, half_width: float) -> Array:
        """The ends of the interval around each x, (rows, 2). An end that the stretch does not hold is infinite.

        `noise` is each reading's variance over σ², and `half_width` is t σ.
        """
        variances = self.curve.variance(self.grid)
        last = len(self.grid) - 1
        outward = np.inf if self.grid[0] < self.grid[-1] else -np.inf
        limits = np.tile([-outward, outward], (len(x), 1))

        def surprise(x: Array, y: Array, noise: Array) -> Array:
            return np.abs(y - self.curve.height(x)) - half_width * np.sqrt(noise + self.curve.variance(x))

        for span in spans(len(x), _READINGS_AT_ONCE):
            gaps = self.heights - readings[span, None]
            allowed = half_width * np.sqrt(noise[span, None] + variances)
            # On each side, the nearest grid point that is ruled out.
            below = np.where(gaps < -allowed, np.arange(last + 1), -1).max(axis=1)
            above = np.where(gaps > allowed, np.arange(last + 1), last + 1).min(axis=1)
            for side, places in enumerate((below, above)):
                has_end = (places >= 0) & (places <= last)
                rows = span.start + np.flatnonzero(has_end)
                ends = self.grid[places[has_end]]
                limits[rows, side] = _root(surprise, ends, x[rows], readings[rows], noise[rows])
        return np.sort(limits, axis=1)


def _root(function: Callable[..., Array], one_end: Array, other_end: Array, *arguments: Array) -> Array:
    """For each pair of ends, a zero of a function between them. If rounding hides it, that is the other end."""
    if not len(one_end):
        return one_end
    bracket = (np.minimum(one_end, other_end), np.maximum(one_end, other_end))
    with np.errstate(invalid="ignore", divide="ignore"):
        found = elementwise.find_root(function, bracket, args=arguments)
    return np.where(np.isnan(found.x), other_end, found.x)
