"""Rows as marks: their colours and shapes, and which are shown when there are too many."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from nearline.plots.drawing.lettering import LEGEND_ROWS, LONGEST_LEGEND, Entry, note, short, tag
from nearline.runtime.arrays import Array

# Okabe and Ito's colours, which survive colour blindness, with grey for their yellow, which is faint on white.
_COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#666666")
BLUE, RED = _COLORS[:2]
_MARKERS = "o^sDvPX<>"  # 9 and 7 are coprime, so 63 classes differ in colour or in shape

MOST_MARKS = 3000  # more only hide each other
_LEAST_OF_A_CLASS = 5
_EXTREMES = 20
_LONGEST_TAG = 3  # characters; longer ones would cover the rows and each other


def color(number: int) -> str:
    return _COLORS[number % len(_COLORS)]


def marker(number: int) -> str:
    return _MARKERS[number % len(_MARKERS)]


def sample(
    ax: Axes, count: int, codes: Array | None = None, keep: Iterable[int] = (), kept: str = ""
) -> Array:
    """The rows to show: all, or a repeatable sample with some of each class and the rows `keep`.

    A note tells of a sample, and ends with `kept`.
    """
    if count <= MOST_MARKS:
        return np.arange(count)
    parts = [np.random.default_rng(0).choice(count, MOST_MARKS, replace=False), np.fromiter(keep, np.intp)]
    if codes is not None:
        drawn = np.bincount(codes[parts[0]], minlength=codes.max() + 1)
        scarce = np.flatnonzero(drawn < _LEAST_OF_A_CLASS)
        parts += [np.flatnonzero(codes == code)[:_LEAST_OF_A_CLASS] for code in scarce]
    rows = np.unique(np.concatenate(parts))
    if len(rows) < count:
        note(ax, f"marks: a sample of {len(rows):,} of {count:,} rows{kept}")
    return rows


def largest(values: Array) -> Array:
    """The rows of the few largest values, which a sample should not hide."""
    count = min(_EXTREMES, len(values))
    return np.argpartition(values, -count)[-count:]


def dots(ax: Axes, points: Array, number: int = 0, crowd: int | None = None, **style: Any) -> Entry:
    """Scatter `points` in the style of class `number`, the smaller the greater the `crowd` in the picture."""
    area = float(np.clip(600 / np.sqrt(crowd or len(points) or 1) - 4, 7, 55))
    usual: dict[str, Any] = {
        "s": area,
        "color": color(number),
        "edgecolors": "white",
        "linewidths": area / 80,
    }
    ax.scatter(points[:, 0], points[:, 1], marker=marker(number), zorder=3, **(usual | style))
    return Line2D([], [], color=color(number), marker=marker(number), linestyle="none"), "rows"


def class_dots(ax: Axes, points: Array, codes: Array, classes: Array, **style: Any) -> list[Entry]:
    """Scatter each class. Where colours repeat, a class's name, or its number if names are long, is in its midst."""
    is_tagged = len(_COLORS) < len(classes) <= LONGEST_LEGEND
    is_numbered = is_tagged and max(len(short(label)) for label in classes) > _LONGEST_TAG
    entries = []
    for code, label in enumerate(classes):
        own, name = points[codes == code], short(label) if len(classes) <= LEGEND_ROWS else short(label, 17)
        artist = dots(ax, own, code, len(points), **style)[0]
        entries.append((artist, f"{code + 1}: {name}" if is_numbered else name))
        if is_tagged and len(own):
            tag(ax, np.median(own, axis=0), str(code + 1) if is_numbered else name)
    if len(entries) > LONGEST_LEGEND:
        entries[LONGEST_LEGEND - 1 :] = [remark(f"and {len(entries) - LONGEST_LEGEND + 1:,} more")]
    return entries


def in_strips(values: Array, codes: Array) -> Array:
    """Points for values on a line: each class has a strip at the height of its code, and is spread across it."""
    return np.column_stack([values, codes + np.random.default_rng(0).uniform(-0.25, 0.25, len(codes))])


def show_strips(ax: Axes, count: int) -> None:
    ax.set(ylim=(-0.7, count - 0.3), yticks=[])


def remark(words: str) -> Entry:
    """A line of a legend with nothing beside it."""
    return Line2D([], [], linestyle="none"), words
