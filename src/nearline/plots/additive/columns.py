"""One column of a term along an axis: where its numbers, dates or categories go, and where "missing" goes.

An effect is known at the entries of a grid, and is straight between the knots of a number. So whatever is drawn is a
weighted sum of those entries, and an axis gives the places together with their weights.
"""

from typing import NamedTuple

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from nearline.plots.drawing.canvas import padded, whole_ticks
from nearline.plots.drawing.lettering import literal, name_ticks, short, three_digits
from nearline.runtime.arrays import Array

MISSING = "missing"
_CURVE_POINTS = 200  # beside the knots, so that a straight piece bends smoothly on a compressed axis
_HEAT_CELLS = 80  # along a number: a few pixels each
# A number's axis is compressed if half of the knots, which follow the rows, would be within this share of it.
_CROWDED_SHARE = 0.2
_LEAST_KNOTS_TO_COMPRESS = 6
_MOST_TICKS = 6
_GAP_SHARE = 0.03  # of a number's range, between it and the strip for "missing"
_STRIP_SHARE = 0.1  # of that range, for the strip itself
_TICKED_SHARE = 0.96  # of that range. The label of a later tick would run into the word "missing".
_LABEL_PAD = 7  # points: matplotlib's usual length of a tick and gap after it
_MOST_IN_GIVEN_ORDER = 7  # categories. The weekdays stay in order, and a longer list reads better by size.
_LONGEST_CATEGORY = 21  # characters
_POINTS_PER_LABEL = 12  # along the axis, for a small label that lies across it
_POINTS_PER_CHARACTER = 5.5  # of a small label
_SLANT = 45  # degrees


class Samples(NamedTuple):
    """Places on an axis, and for each a row of weights for the entries of the grid."""

    places: Array
    weights: Array


class AxisCells(NamedTuple):
    """The edges of cells along an axis, and for each cell a row of weights for the entries of the grid."""

    edges: Array
    weights: Array


def length_of(ax: Axes, axis: Axis) -> float:
    """The length in points of one of the two axes, as they are before any layout."""
    pixels = ax.bbox.width if axis is ax.xaxis else ax.bbox.height
    return float(pixels * 72 / ax.figure.dpi)


def fitting(length: float) -> int:
    """How many characters of small text fit in so many points."""
    return max(int(length / _POINTS_PER_CHARACTER), _LONGEST_CATEGORY)


def ends_in_missing(grid: Array) -> bool:
    """Whether the last entry of a grid stands for "missing": None, NaN or NaT."""
    last = grid[-1]
    return bool(last is None or last != last)


def labels_of(grid: Array) -> list[str]:
    """The entries of a grid as text."""
    known = grid[:-1] if ends_in_missing(grid) else grid
    if known.dtype.kind == "M":
        labels = np.datetime_as_string(known, "auto").tolist()
    else:
        labels = [f"{entry:.10g}" if isinstance(entry, float) else str(entry) for entry in known.tolist()]
    return labels if len(known) == len(grid) else [*labels, MISSING]


class NumberAxis:
    """A column of numbers or dates. One with a long tail is compressed: straight near 0, and logarithmic beyond."""

    remark = ""

    def __init__(self, name: str, grid: Array) -> None:
        self.name = name
        self.has_missing = ends_in_missing(grid)
        self._entries = len(grid)
        self._is_date = grid.dtype.kind == "M"
        known = grid[:-1] if self.has_missing else grid
        self._knots = np.asarray(dates.date2num(known) if self._is_date else known, np.float64)
        self._straight_width = None if self._is_date else _straight_width(self._knots)
        ends = self._knots[[0, -1]]
        self._ends = self._to_drawn(ends if ends[0] < ends[1] else np.array(padded(ends)))

    def samples(self) -> Samples:
        """The points of a curve, which include the knots."""
        places = np.union1d(self._at_shares(np.linspace(0, 1, _CURVE_POINTS)[1:-1]), self._knots)
        return Samples(places, self._weights(places))

    def cells(self) -> AxisCells:
        """The cells of a heat map."""
        shares = np.linspace(0, 1, 2 * _HEAT_CELLS + 1)
        return AxisCells(self._at_shares(shares[::2]), self._weights(self._at_shares(shares[1::2])))

    def in_strip(self, shares: Array) -> Array:
        """The places at these shares of the width of the strip for "missing"."""
        return self._at_shares(1 + _GAP_SHARE + _STRIP_SHARE * shares)

    def show(self, ax: Axes, axis: Axis) -> None:
        """Give an axis its scale, limits and ticks."""
        is_horizontal = axis is ax.xaxis
        if self._straight_width is not None:
            (ax.set_xscale if is_horizontal else ax.set_yscale)("asinh", linear_width=self._straight_width)
            axis.set_minor_locator(ticker.NullLocator())
        first, last = self._at_shares(np.array([0.0, 1.0]))
        set_limits = ax.set_xlim if is_horizontal else ax.set_ylim
        set_limits(first, last)
        self._set_ticks(axis)
        if self.has_missing:
            # The ticks are fixed first, since the strip may lie beyond the calendar's last year.
            self._label_strip(axis, is_horizontal=is_horizontal)
            set_limits(first, self.in_strip(np.ones(1))[0])
        name = short(self.name, fitting(length_of(ax, axis)))
        label = name if self._straight_width is None else f"{name} (compressed)"
        literal(axis.set_label_text(label))

    def _set_ticks(self, axis: Axis) -> None:
        if self._is_date:
            locator = dates.AutoDateLocator(minticks=3, maxticks=_MOST_TICKS + 1)
            axis.set_major_locator(locator)
            axis.set_major_formatter(dates.ConciseDateFormatter(locator))
        elif self._straight_width is not None:
            axis.set_major_locator(ticker.FixedLocator(self._round_ticks()))
            axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: three_digits(value)))
        elif (self._knots == np.round(self._knots)).all():
            axis.set_major_locator(whole_ticks(_MOST_TICKS))
        else:
            axis.set_major_locator(ticker.MaxNLocator(_MOST_TICKS, steps=[1, 2, 5, 10]))

    def _label_strip(self, axis: Axis, *, is_horizontal: bool) -> None:
        """End the ticks before the strip, and write "missing" beside it."""
        ticks = np.asarray(axis.get_majorticklocs())
        last = self._at_shares(np.array(_TICKED_SHARE))
        axis.set_major_locator(ticker.FixedLocator(ticks[ticks <= last].tolist()))
        anchor = self.in_strip(np.array([0.0 if is_horizontal else 0.5]))
        name_ticks(axis, anchor, [MISSING], minor=True, ha="left" if is_horizontal else "right")
        axis.set_tick_params(which="minor", length=0, pad=_LABEL_PAD, labelsize="small")

    def _round_ticks(self) -> list[float]:
        """Ticks for a compressed axis: 0, and 1 or 3 times a power of ten, as far as they have room."""
        assert self._straight_width is not None
        powers = 10.0 ** np.arange(np.floor(np.log10(self._straight_width)), np.log10(self._knots[-1]))
        room = (self._ends[1] - self._ends[0]) / (_MOST_TICKS + 1)
        ticks: list[float] = []
        for tick in [0.0, *powers[::-1], *(3 * powers)]:
            is_clear = (
                np.abs(self._to_drawn(np.array(ticks)) - self._to_drawn(np.array(tick))) >= room
            ).all()
            if is_clear and self._knots[0] <= tick <= self._knots[-1]:
                ticks.append(float(tick))
        return sorted(ticks)

    def _to_drawn(self, values: Array) -> Array:
        """Values in units in which the axis is even."""
        return values if self._straight_width is None else np.arcsinh(values / self._straight_width)

    def _at_shares(self, shares: Array) -> Array:
        """The values at these shares of the way from the first knot to the last, as the axis is drawn."""
        drawn = self._ends[0] * (1 - shares) + self._ends[1] * shares
        return drawn if self._straight_width is None else np.sinh(drawn) * self._straight_width

    def _weights(self, places: Array) -> Array:
        """The hat function of each knot at these places. The weight of "missing" is 0."""
        hats = np.eye(self._entries, len(self._knots))
        return np.column_stack([np.interp(places, self._knots, hat) for hat in hats])


def _straight_width(knots: Array) -> float | None:
    """How far from 0 a compressed axis is still about straight, or None if these knots need no such axis."""
    if len(knots) < _LEAST_KNOTS_TO_COMPRESS or knots[0] < 0 or np.median(knots) > _CROWDED_SHARE * knots[-1]:
        return None
    return float(np.quantile(knots[knots > 0], 0.25))


class CategoryAxis:
    """A column of categories, at 0, 1, and so on. If `length` points hold too few, those of the largest effects.

    `values` are the effect's, with a first axis for the entries of this grid.
    """

    def __init__(self, name: str, grid: Array, values: Array, length: float) -> None:
        self.name = name
        self.has_missing = ends_in_missing(grid)
        self._labels = labels_of(grid)
        count = len(grid) - self.has_missing
        most = max(int(length / _POINTS_PER_LABEL), _MOST_IN_GIVEN_ORDER)
        effects = values.reshape(len(grid), -1)[:count]
        shown = np.sort(np.argsort(-np.abs(effects).max(axis=1), kind="stable")[:most])
        numbers = _as_numbers([self._labels[entry] for entry in shown])
        if numbers is not None:
            shown = shown[np.argsort(numbers)]
        elif count > _MOST_IN_GIVEN_ORDER:
            most_varied = np.argmax(effects.var(axis=0))
            shown = shown[np.argsort(-effects[shown, most_varied], kind="stable")]
        self._shown = shown
        self.remark = f"{most} largest of {count:,}" if count > most else ""

    def samples(self) -> Samples:
        """A point for each category that is shown."""
        weights = self._shown[:, None] == np.arange(len(self._labels))
        return Samples(np.arange(len(self._shown), dtype=np.float64), weights.astype(np.float64))

    def cells(self) -> AxisCells:
        """A cell for each category that is shown."""
        return AxisCells(np.arange(len(self._shown) + 1) - 0.5, self.samples().weights)

    def in_strip(self, shares: Array) -> Array:
        """The places at these shares of the width of the strip for "missing"."""
        count = len(self._shown)
        return count - 0.5 + _GAP_SHARE * count + shares

    def show(self, ax: Axes, axis: Axis) -> None:
        """Give an axis its limits and ticks."""
        is_horizontal = axis is ax.xaxis
        places = self.samples().places.tolist()
        labels = [short(self._labels[entry], _LONGEST_CATEGORY) for entry in self._shown]
        end = len(places) - 0.5
        if self.has_missing:
            middle, end = self.in_strip(np.array([0.5, 1.0]))
            places.append(middle)
            labels.append(MISSING)
        name_ticks(axis, places, labels)
        if is_horizontal:
            ax.set_xlim(-0.5, end)
        else:
            ax.set_ylim(end, -0.5)  # a list reads downwards
        length = length_of(ax, axis)
        is_crowded = max(map(len, labels)) * _POINTS_PER_CHARACTER > length / len(labels)
        if is_horizontal and is_crowded:
            for text in axis.get_ticklabels():
                text.set(rotation=_SLANT, ha="right", rotation_mode="anchor")
        literal(axis.set_label_text(short(self.name, fitting(length))))


def _as_numbers(labels: list[str]) -> Array | None:
    """The labels as numbers, or None if some are not."""
    try:
        return np.array(labels, np.float64)
    except ValueError:  # from NumPy, for a word
        return None


ColumnAxis = NumberAxis | CategoryAxis


def column_axis(name: str, grid: Array, values: Array, length: float, *, is_categorical: bool) -> ColumnAxis:
    """The axis, `length` points long, for one column of an effect whose `values` have this grid as their first axis."""
    is_always_missing = len(grid) == 1 and ends_in_missing(grid)
    if is_categorical or is_always_missing:
        return CategoryAxis(name, grid, values, length)
    return NumberAxis(name, grid)
