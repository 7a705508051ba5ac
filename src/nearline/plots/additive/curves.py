"""A term as heights: a curve in its band for a number, and points with bars for categories.

A panel may hold several *series*: one for each class, or for each value of a pair's other column.
"""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from nearline.plots.additive.columns import ColumnAxis, NumberAxis
from nearline.plots.drawing import marks
from nearline.plots.drawing.lettering import LegendEntry, short
from nearline.runtime.arrays import Array

MOST_SERIES = 5  # in colour. The bands of more would hide each other.
_SERIES_AMONG_MANY = 3  # in colour, where the others are grey behind them
_LONGEST_LABEL = 17  # characters, for a legend inside a panel
_SPREAD = 0.6  # the share of a category's width over which its series are set side by side
_BAND_OPACITY = 0.18
_FAINT = "#C4C4C4"
_STRIP_GROUND = "#F0F0F0"


class Series(NamedTuple):
    """The heights of some series at the entries of a grid, as arrays of shape (entries, series)."""

    values: Array
    lower: Array
    upper: Array
    labels: list[str]  # empty if there is only one series


class DrawnHeights(NamedTuple):
    """What a panel shows, for its legend and for the scale that all panels share."""

    entries: list[LegendEntry]
    values: Array
    limits: Array  # of the bands and bars


def draw_curves(ax: Axes, column: ColumnAxis, series: Series) -> DrawnHeights:
    """Draw the series along a column. Of many, those that vary most are in colour and have bands."""
    count = series.values.shape[1]
    coloured = np.arange(count)
    if count > MOST_SERIES:
        coloured = np.sort(np.argsort(-series.values.std(axis=0), kind="stable")[:_SERIES_AMONG_MANY])
    places, weights = column.samples()
    values, lower, upper = (weights @ heights for heights in (series.values, series.lower, series.upper))
    is_curve = isinstance(column, NumberAxis)

    ax.axhline(0, color="black", linewidth=0.6, zorder=1.5)
    faint = np.delete(values, coloured, axis=1)
    if faint.size:
        ax.plot(places, faint, "-" if is_curve else ".", color=_FAINT, linewidth=0.7, zorder=1)
    if column.has_missing:
        ax.axvspan(*column.in_strip(np.array([0.0, 1.0])), color=_STRIP_GROUND, linewidth=0, zorder=0)
    entries = []
    for code, j in enumerate(coloured):
        color = marks.color(code)
        shift = _SPREAD * ((code + 0.5) / len(coloured) - 0.5)
        if is_curve:
            ax.fill_between(places, lower[:, j], upper[:, j], color=color, alpha=_BAND_OPACITY, linewidth=0)
            ax.plot(places, values[:, j], color=color, gid="curve")
        else:
            _points_with_bars(
                ax, places + shift, values[:, j], lower[:, j], upper[:, j], code, gid="categories"
            )
        if column.has_missing:
            place = column.in_strip(np.array([0.5 + shift]))
            last = np.s_[-1:, j]
            _points_with_bars(
                ax, place, series.values[last], series.lower[last], series.upper[last], code, gid="missing"
            )
        if series.labels:
            key = Line2D([], [], color=color, marker="" if is_curve else marks.marker(code))
            entries.append(LegendEntry(key, short(series.labels[j], _LONGEST_LABEL)))
    if faint.size:
        entries.append(LegendEntry(Line2D([], [], color=_FAINT), f"{faint.shape[1]:,} others"))
    column.show(ax, ax.xaxis)

    is_shown = weights.sum(axis=0) > 0
    is_shown[-1] |= column.has_missing
    limits = np.array([series.lower[is_shown], series.upper[is_shown]])[..., coloured]
    return DrawnHeights(entries, series.values[is_shown].ravel(), limits.ravel())


def _points_with_bars(
    ax: Axes, places: Array, values: Array, lower: Array, upper: Array, code: int, gid: str
) -> None:
    color = marks.color(code)
    ax.vlines(places, lower, upper, color=color, linewidth=1.2)
    ax.plot(places, values, color=color, marker=marks.marker(code), markersize=4, linestyle="none", gid=gid)
