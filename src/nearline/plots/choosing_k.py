"""`error_against_k`: the cross-validated error of k-NN for each number of neighbours."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import NullFormatter, StrMethodFormatter
from sklearn.base import is_classifier

from nearline.estimators.neighbors.selection import KNeighborsClassifierCV, KNeighborsRegressorCV
from nearline.plots.drawing import inputs, marks
from nearline.plots.drawing.canvas import axes_or_new, whole_ticks
from nearline.plots.drawing.lettering import LegendEntry, caption, legend, short, three_digits
from nearline.plots.entries import ENTRIES
from nearline.runtime.arrays import Array
from nearline.runtime.docstrings import documented

_MOST_MARKERS = 40  # on a line; more would touch
# The bands overlap, and must stay paler than the lines. So each has a limit of opacity, and so have all together.
_BAND_OPACITY = 0.15
_OPACITY_OF_ALL_BANDS = 0.3
_LOG_SCALE_RATIO = (
    8  # of the largest k to the median: evenly spaced values give 2, and doubling ones far more
)


class _ErrorCurve(NamedTuple):
    """The candidates that differ only in k."""

    label: str
    candidates: list[int]  # their places in `cv_results_`


@documented(ENTRIES)
def error_against_k(model: KNeighborsClassifierCV | KNeighborsRegressorCV, *, ax: Axes | None = None) -> Axes:
    """Draw the cross-validated error for each k, with its standard error, and mark the chosen k.

    The error is 1 − accuracy or 1 − R². Under a `scoring` of the user's, the score itself is drawn.

    Parameters
    ----------
    model : KNeighborsClassifierCV or KNeighborsRegressorCV
        A fitted model. Each pair of `weights` and `p` that it tried gets a line.
    $ax

    $returns_ax

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from nearline import KNeighborsClassifierCV, plots
    >>> from sklearn.datasets import load_iris
    >>> model = KNeighborsClassifierCV().fit(*load_iris(return_X_y=True))
    >>> plots.error_against_k(model, ax=Figure().subplots()).get_title()
    'The least error, 0.02, is at k = 19'
    """
    inputs.check_model(
        model,
        "a KNeighborsClassifierCV or a KNeighborsRegressorCV",
        is_right_kind=isinstance(model, KNeighborsClassifierCV | KNeighborsRegressorCV),
    )
    results = model.cv_results_
    ks = results["param_n_neighbors"]
    if model.scoring is None:
        heights = 1 - results["mean_test_score"]
        y_label = "error (1 − accuracy)" if is_classifier(model) else "error (1 − R²)"
        merit = "least error"
    else:
        heights = results["mean_test_score"]
        y_label = f"score ({_name(model.scoring)})"
        merit = "best score"
    best_k = ks[model.best_index_]
    best_height = heights[model.best_index_]

    ax = axes_or_new(ax)
    entries = _draw_curves(ax, _error_curves(results["params"]), ks, heights, results["stderr_test_score"])
    (ring,) = ax.plot(best_k, best_height, "o", color="black", fillstyle="none", markersize=12, zorder=4)
    ax.axvline(best_k, color="black", linestyle=":", linewidth=0.8)
    legend(ax, [*entries, LegendEntry(ring, f"chosen: k = {best_k}")])
    if ks.max() >= _LOG_SCALE_RATIO * np.median(ks):
        ax.set_xscale("log")
        ax.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
    else:
        ax.xaxis.set_major_locator(whole_ticks())
    caption(ax, "neighbours, k", y_label, f"The {merit}, {three_digits(best_height)}, is at k = {best_k}")
    return ax


def _error_curves(candidates: list[dict[str, Any]]) -> list[_ErrorCurve]:
    """One curve for each pair of `weights` and `p` among the candidates."""
    has_many_p = len({candidate["p"] for candidate in candidates}) > 1
    curves: dict[tuple[object, float], _ErrorCurve] = {}
    for place, candidate in enumerate(candidates):
        weights = candidate["weights"] or "uniform"
        p = candidate["p"]
        key = (id(weights) if callable(weights) else weights, p)  # a callable need not be hashable
        if key not in curves:
            name = short(_name(weights))
            curves[key] = _ErrorCurve(f"{name}, p = {p:g}" if has_many_p else f"{name} weights", [])
        curves[key].candidates.append(place)
    return list(curves.values())


def _draw_curves(
    ax: Axes, curves: list[_ErrorCurve], ks: Array, heights: Array, standard_errors: Array
) -> list[LegendEntry]:
    """Draw each curve in its band. The three arrays have a value for each candidate."""
    entries = []
    opacity = min(_BAND_OPACITY, _OPACITY_OF_ALL_BANDS / len(curves))
    for number, curve in enumerate(curves):
        by_k = sorted(curve.candidates, key=lambda place: ks[place])
        (line,) = ax.plot(
            ks[by_k],
            heights[by_k],
            color=marks.color(number),
            marker=marks.marker(number),
            markersize=4,
            markevery=math.ceil(len(by_k) / _MOST_MARKERS),
        )
        entries.append(LegendEntry(line, curve.label))
        ax.fill_between(
            ks[by_k],
            heights[by_k] - standard_errors[by_k],
            heights[by_k] + standard_errors[by_k],
            color=marks.color(number),
            alpha=opacity,
            linewidth=8 if len(by_k) == 1 else 0,  # a band over a single k has no width but that of its edge
        )
    if np.isfinite(standard_errors).any():
        entries.append(LegendEntry(Patch(color="0.85"), "± 1 standard error"))
    return entries


def _name(setting: object) -> str:
    """The name of a function, or the text of any other setting."""
    return getattr(setting, "__name__", str(setting))
