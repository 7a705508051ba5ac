"""The pictures that only a report has: a column's curve, calibration, and precision against recall."""

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from nearline.plots.additive.columns import column_axis, length_of
from nearline.plots.additive.curves import Series, draw_curves
from nearline.plots.drawing import marks
from nearline.plots.drawing.lettering import LegendEntry, caption, legend, literal, short, three_digits
from nearline.report.dependence import Curve
from nearline.runtime.arrays import Array
from nearline.runtime.saved import Fields
from nearline.tables.scoring.ranks import RankSums

_BINS = 10  # of probability, of equal width
_DEVIATIONS = 1.96  # of a bar, which then covers 95%
_MOST_STEPS = 1000  # of a curve
_FRAME = (-0.02, 1.02)
_GUIDE: Fields = {"color": "#8A8A8A", "linestyle": "--", "linewidth": 1}
_LONGEST_LABEL = 36  # characters, which fit beside a small picture


def draw_curve(
    ax: Axes, curve: Curve, labels: list[str], unit: str, limits: tuple[float, float], *, is_share: bool
) -> None:
    """Draw a column's curve, with a series for each of the `labels` if there are any."""
    column = column_axis(
        curve.name, curve.grid, curve.means, length_of(ax, ax.xaxis), is_categorical=curve.is_categorical
    )
    drawn = draw_curves(ax, column, Series(curve.means, curve.means, curve.means, labels))
    ax.set_ylim(limits)
    ax.grid(axis="y", color="#E6E6E6")
    ax.set_axisbelow(True)
    ax.yaxis.set_major_formatter(
        ticker.PercentFormatter(1) if is_share else ticker.ScalarFormatter(useOffset=False)
    )
    literal(ax.set_ylabel(short(unit, _LONGEST_LABEL)))
    if drawn.entries:
        legend(ax, drawn.entries, inside=True)


def draw_calibration(ax: Axes, probabilities: Array, is_true: Array, x_label: str, y_label: str) -> None:
    """Draw how often the rows in each band of probability came true, with Wilson's intervals."""
    bins = np.minimum(probabilities * _BINS, _BINS - 1).astype(np.intp)
    counts, stated, true = (
        np.bincount(bins, weights)[np.unique(bins)] for weights in (None, probabilities, is_true)
    )
    shares = true / counts
    spread = _DEVIATIONS**2 / counts
    middles = (shares + spread / 2) / (1 + spread)
    reach = np.sqrt(spread * (shares * (1 - shares) + spread / 4)) / (1 + spread)
    ax.plot([0, 1], [0, 1], **_GUIDE)
    ax.vlines(stated / counts, middles - reach, middles + reach, color=marks.color(0), linewidth=1.2)
    ax.plot(stated / counts, shares, "o", color=marks.color(0), markersize=5)
    _as_shares(ax, x_label, y_label)


def draw_precision_against_recall(
    ax: Axes, probabilities: Array, is_positive: Array, decision: Fields
) -> None:
    """Draw the precision at every threshold against the recall, and mark the model's own decision."""
    curve = RankSums.of(probabilities, is_positive, np.zeros(len(probabilities), np.intp)).curve()
    steps = np.unique(np.linspace(0, len(curve.found) - 1, _MOST_STEPS).astype(np.intp))
    steps = np.union1d(steps, np.searchsorted(curve.found, np.linspace(0, curve.found[-1], _MOST_STEPS)))
    (line,) = ax.plot(curve.found[steps] / curve.found[-1], curve.precisions()[steps], color=marks.color(0))
    entries = [LegendEntry(line, "at every threshold")]
    if np.isfinite(decision["precision"]):
        (point,) = ax.plot(decision["recall"], decision["precision"], "o", color=marks.color(1))
        entries.append(LegendEntry(point, "as predicted"))
    share = float(is_positive.mean())
    entries.append(LegendEntry(ax.axhline(share, **_GUIDE), f"guessing ({three_digits(100 * share)}%)"))
    _as_shares(ax, "share that is found (recall)", "alarms that are right (precision)")
    legend(ax, entries, inside=True)


def _as_shares(ax: Axes, x_label: str, y_label: str) -> None:
    ax.set(xlim=_FRAME, ylim=_FRAME)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(ticker.PercentFormatter(1))
    caption(ax, x_label, y_label)
