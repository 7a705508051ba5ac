"""Rows as marks: their colours and shapes, and which are shown when there are too many.

A class is known here by its *code*, which is its place among the model's classes.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from nearline.plots.drawing import lettering
from nearline.plots.drawing.lettering import LegendEntry, legend_remark, note, short, tag
from nearline.runtime.arrays import Array

# Okabe and Ito's colours, which survive colour blindness, with grey for their yellow, which is faint on white.
BLUE = "#0072B2"
RED = "#D55E00"
_COLORS = (BLUE, RED, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#666666")
_MARKERS = "o^sDvPX<>"  # 9 and 7 are coprime, so 63 classes differ in colour or in shape

_MOST_MARKS = 3000  # more only hide each other
_LEAST_OF_A_CLASS = 5  # marks in a sample: enough to show where a rare class lies
_EXTREMES = 20  # rows that are added to a sample for being the furthest out
_LONGEST_TAG = 3  # characters; longer ones would cover the rows and each other

# Among n marks, each has an area of _AREA_SCALE / √n − _AREA_OFFSET square points, within these limits. That is the
# largest for up to about 100 marks, and the smallest at _MOST_MARKS.
_AREA_SCALE = 600
_AREA_OFFSET = 4
_SMALLEST_AREA = 7
_LARGEST_AREA = 55
_AREA_PER_EDGE_WIDTH = 80  # the white edge thins with its mark, so as not to cover it

_STRIP_HALF_HEIGHT = 0.25  # strips are 1 apart, so the gaps are as high as the strips


def color(code: int) -> str:
    return _COLORS[code % len(_COLORS)]


def marker(code: int) -> str:
    return _MARKERS[code % len(_MARKERS)]


def rows_to_show(
    ax: Axes, count: int, codes: Array | None = None, *, keep: Iterable[int] = (), note_ending: str = ""
) -> Array:
    """Choose among `count` rows: all, or a repeatable sample with some of each class and the rows `keep`.

    A sample is announced by a note on the axes.
    """
    if count <= _MOST_MARKS:
        return np.arange(count)
    sample = np.random.default_rng(0).choice(count, _MOST_MARKS, replace=False)
    parts = [sample, np.fromiter(keep, np.intp)]
    if codes is not None:
        class_counts = np.bincount(codes[sample], minlength=codes.max() + 1)
        scarce = np.flatnonzero(class_counts < _LEAST_OF_A_CLASS)
        parts += [np.flatnonzero(codes == code)[:_LEAST_OF_A_CLASS] for code in scarce]
    rows = np.unique(np.concatenate(parts))
    if len(rows) < count:
        note(ax, f"marks: a sample of {len(rows):,} of {count:,} rows{note_ending}", corner="bottom")
    return rows


def largest(values: Array) -> Array:
    """The rows of the few largest values, which a sample should not hide."""
    count = min(_EXTREMES, len(values))
    return np.argpartition(values, -count)[-count:]


def dots(ax: Axes, points: Array, code: int = 0, *, among: int | None = None, **style: Any) -> Line2D:
    """Scatter `points` in the style of a class, and return an artist that stands for them in a legend.

    `among` is the number of marks in the whole picture, if there are others. The more there are, the smaller each is.
    """
    count = among or len(points) or 1
    area = float(np.clip(_AREA_SCALE / np.sqrt(count) - _AREA_OFFSET, _SMALLEST_AREA, _LARGEST_AREA))
    usual: dict[str, Any] = {
        "s": area,
        "color": color(code),
        "edgecolors": "white",
        "linewidths": area / _AREA_PER_EDGE_WIDTH,
    }
    ax.scatter(points[:, 0], points[:, 1], marker=marker(code), zorder=3, **(usual | style))
    return Line2D([], [], color=color(code), marker=marker(code), linestyle="none")


def class_dots(ax: Axes, points: Array, codes: Array, classes: Array, **style: Any) -> list[LegendEntry]:
    """Scatter each class, and return the legend's entries.

    Where colours repeat, a class is also tagged in its midst: with its name, or with a number if names are long.
    """
    is_tagged = len(_COLORS) < len(classes) <= lettering.LONGEST_LEGEND
    is_numbered = is_tagged and max(len(short(label)) for label in classes) > _LONGEST_TAG
    has_one_column = len(classes) <= lettering.LEGEND_ROWS
    longest_name = lettering.LONGEST_NAME if has_one_column else lettering.LONGEST_NAME_IN_TWO_COLUMNS
    entries = []
    for code, label in enumerate(classes):
        members = points[codes == code]
        name = short(label, longest_name)
        artist = dots(ax, members, code, among=len(points), **style)
        entries.append(LegendEntry(artist, f"{code + 1}: {name}" if is_numbered else name))
        if is_tagged and len(members):
            tag(ax, np.median(members, axis=0), str(code + 1) if is_numbered else name)
    if len(entries) > lettering.LONGEST_LEGEND:
        listed = lettering.LONGEST_LEGEND - 1
        entries[listed:] = [legend_remark(f"and {len(entries) - listed:,} more")]
    return entries


def in_strips(values: Array, codes: Array) -> Array:
    """Points for values on a line: each class has a strip at the height of its code, and is spread across it."""
    jitter = np.random.default_rng(0).uniform(-_STRIP_HALF_HEIGHT, _STRIP_HALF_HEIGHT, len(codes))
    return np.column_stack([values, codes + jitter])


def show_strips(ax: Axes, count: int) -> None:
    """Fit the vertical axis to `count` strips. It gets no ticks, since height in a strip means nothing."""
    ax.set(ylim=(-0.7, count - 0.3), yticks=[])


def clearances(spots: Array, obstacles: Array, units: Array | float = 1.0) -> Array:
    """The distance from each spot where text might go to the nearest obstacle, with the axes measured in `units`."""
    gaps = (spots[:, None] - obstacles) / units
    return np.hypot(gaps[..., 0], gaps[..., 1]).min(axis=1)
