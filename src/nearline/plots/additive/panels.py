"""How each term is drawn, and the scales and legends that its panel shares with the others."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import Normalize

from nearline.estimators.linear.additive.effect import Effect
from nearline.plots.additive.columns import ColumnAxis, column_axis, fitting, labels_of, length_of
from nearline.plots.additive.curves import MOST_SERIES, DrawnHeights, Series, draw_curves
from nearline.plots.additive.heat_maps import draw_heat_map
from nearline.plots.drawing.canvas import padded
from nearline.plots.drawing.lettering import legend, literal, short, three_digits
from nearline.runtime.arrays import Array

_BAND_ROOM = 0.15  # how far a band may stretch the vertical scale, as a share of the effects' own range
_LONGEST_UNIT = 50  # characters, which take up to two lines


def draw_panels(axes: Sequence[Axes], effects: Sequence[Effect]) -> None:
    """Draw each effect on its axes. All heights have one scale, and all colours another."""
    colours = Normalize(vmin=0, vmax=0)
    heights: dict[Axes, DrawnHeights] = {}
    for ax, effect in zip(axes, effects, strict=True):
        ax.tick_params(labelsize="small")
        if len(effect.columns) == 1:
            heights[ax] = _draw_column(ax, effect)
        elif min(len(grid) for grid in effect.grid) <= MOST_SERIES:
            heights[ax] = _draw_family(ax, effect)
        else:
            _draw_colours(ax, effect, colours)
    if heights:
        limits = _vertical_limits(list(heights.values()))
        for ax in heights:
            ax.set_ylim(limits)


def _draw_column(ax: Axes, effect: Effect) -> DrawnHeights:
    """Draw a term of one column, with a series for each class if there are more than two."""
    labels = [] if effect.classes is None else [str(label) for label in effect.classes]
    values, lower, upper = (heights.reshape(len(heights), -1) for heights in _heights(effect))
    column = _axis(ax, ax.xaxis, effect, 0, values)
    drawn = draw_curves(ax, column, Series(values, lower, upper, labels))
    _letter(ax, ax.yaxis, effect, [column.remark])
    if drawn.entries:
        legend(ax, drawn.entries, inside=True)
    return drawn


def _draw_family(ax: Axes, effect: Effect) -> DrawnHeights:
    """Draw a pair along the column that has more values, with a series for each value of the other."""
    along = int(len(effect.grid[1]) > len(effect.grid[0]))
    other = 1 - along
    (values, lower, upper), of_class = _of_one_class(effect, first=along)
    column = _axis(ax, ax.xaxis, effect, along, values)
    drawn = draw_curves(ax, column, Series(values, lower, upper, labels_of(effect.grid[other])))
    _letter(ax, ax.yaxis, effect, [f"paired with {short(effect.columns[other])}", of_class, column.remark])
    legend(ax, drawn.entries, inside=True, title=short(effect.columns[other]))
    return drawn


def _draw_colours(ax: Axes, effect: Effect, colours: Normalize) -> None:
    """Draw a pair as a heat map, and widen the scale of `colours` to hold it."""
    across = int(effect.is_categorical[0] and not effect.is_categorical[1])  # labels read best beside rows
    (values, _, _), of_class = _of_one_class(effect, first=across)
    columns = _axis(ax, ax.xaxis, effect, across, values)
    rows = _axis(ax, ax.yaxis, effect, 1 - across, values.T)
    largest = max(colours.vmax or 0, float(np.abs(values).max()), float(np.finfo(np.float32).tiny))
    colours.vmax = largest
    colours.vmin = -largest
    bar = draw_heat_map(ax, columns, rows, values, colours)
    bar.tick_params(labelsize="small")
    _letter(ax, bar.yaxis, effect, [of_class, columns.remark, rows.remark])


def _heights(effect: Effect) -> list[Array]:
    return [np.asarray(heights, np.float64) for heights in (effect.values, effect.lower, effect.upper)]


def _of_one_class(effect: Effect, first: int) -> tuple[list[Array], str]:
    """A pair's values and limits with the column `first` as their first axis, and a remark.

    Of more than two classes they are for the one whose effect varies most, which the remark names.
    """
    heights = [np.moveaxis(each, first, 0) for each in _heights(effect)]
    if effect.classes is None:
        return heights, ""
    code = int(np.argmax(heights[0].std(axis=(0, 1))))
    return [each[..., code] for each in heights], f"class {short(effect.classes[code])}"


def _axis(ax: Axes, axis: Axis, effect: Effect, column: int, values: Array) -> ColumnAxis:
    grid = np.asarray(effect.grid[column])
    is_categorical = effect.is_categorical[column]
    return column_axis(
        effect.columns[column], grid, values, length_of(ax, axis), is_categorical=is_categorical
    )


def _letter(ax: Axes, unit_axis: Axis, effect: Effect, remarks: list[str]) -> None:
    """Write the unit on the axis of the effect, and the importance and any remarks above the panel."""
    unit = textwrap.fill(f"effect on {short(effect.unit, _LONGEST_UNIT)}", fitting(length_of(ax, ax.yaxis)))
    literal(unit_axis.set_label_text(unit, fontsize="small"))
    words = "; ".join([f"importance {three_digits(effect.importance)}", *filter(None, remarks)])
    literal(ax.set_title(textwrap.fill(words, fitting(length_of(ax, ax.xaxis))), fontsize="small"))


def _vertical_limits(panels: list[DrawnHeights]) -> tuple[float, float]:
    """An interval that holds 0 and all effects, and as much of the bands as does not squeeze them flat."""
    values = np.concatenate([[0.0], *(panel.values for panel in panels)])
    limits = np.concatenate([panel.limits for panel in panels])
    limits = limits[np.isfinite(limits)]
    if room := _BAND_ROOM * np.ptp(values):
        limits = np.clip(limits, values.min() - room, values.max() + room)
    return padded(np.append(values, limits))
