"""`error_against_k`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter
from sklearn.base import is_classifier

from nearline.estimators.neighbors.selection import KNeighborsClassifierCV, KNeighborsRegressorCV
from nearline.plots.drawing import inputs, marks
from nearline.plots.drawing.canvas import axes
from nearline.plots.drawing.lettering import Entry, caption, legend, short, three_digits

_MOST_MARKERS = 40  # on a line


def error_against_k(model: Any, *, ax: Axes | None = None) -> Axes:
    """The cross-validated error for each k, with its standard error, and the chosen k marked.

    The error is 1 − accuracy or 1 − R². Under a `scoring` of the user's, the score itself is drawn.

    Parameters
    ----------
    model : a fitted KNeighborsClassifierCV or KNeighborsRegressorCV
        Each pair of `weights` and `p` that it tried gets a line.
    ax : matplotlib Axes, optional
        By default, those of a new figure. They are returned.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from nearline import KNeighborsClassifierCV, plots
    >>> from sklearn.datasets import load_iris
    >>> model = KNeighborsClassifierCV().fit(*load_iris(return_X_y=True))
    >>> plots.error_against_k(model, ax=Figure().subplots()).get_title()
    'The least error, 0.02, is at k = 19'
    """
    is_chooser = isinstance(model, KNeighborsClassifierCV | KNeighborsRegressorCV)
    inputs.check_model(model, is_chooser, "a KNeighborsClassifierCV or a KNeighborsRegressorCV")
    results, best = model.cv_results_, model.best_index_
    ks, heights, errors = (
        results[key] for key in ("param_n_neighbors", "mean_test_score", "stderr_test_score")
    )
    if model.scoring is None:
        heights, label = 1 - heights, "error (1 − accuracy)" if is_classifier(model) else "error (1 − R²)"
    else:
        label = f"score ({_name(model.scoring)})"

    ax = axes(ax)
    entries: list[Entry] = []
    lines = _lines(results["params"])
    alpha = min(0.15, 0.3 / len(lines))  # the bands overlap, and must stay paler than the lines
    for number, (name, places) in enumerate(lines):
        own, color = sorted(places, key=ks.__getitem__), marks.color(number)
        style: dict[str, Any] = {"marker": marks.marker(number), "markevery": -(-len(own) // _MOST_MARKERS)}
        entries.append((ax.plot(ks[own], heights[own], color=color, markersize=4, **style)[0], name))
        limits = heights[own] - errors[own], heights[own] + errors[own]
        # A band over a single k has no width but that of its edge.
        ax.fill_between(ks[own], *limits, color=color, alpha=alpha, linewidth=8 if len(own) == 1 else 0)
    if np.isfinite(errors).any():
        entries.append((Patch(color="0.85"), "± 1 standard error"))
    (ring,) = ax.plot(ks[best], heights[best], "o", color="black", fillstyle="none", markersize=12, zorder=4)
    ax.axvline(ks[best], color="black", linestyle=":", linewidth=0.8)
    legend(ax, [*entries, (ring, f"chosen: k = {ks[best]}")])
    if ks.max() >= 8 * np.median(ks):  # the candidates grow by factors
        ax.set_xscale("log")
        ax.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    merit = "least error" if model.scoring is None else "best score"
    caption(ax, "neighbours, k", label, f"The {merit}, {three_digits(heights[best])}, is at k = {ks[best]}")
    return ax


def _lines(candidates: list[dict[str, Any]]) -> list[tuple[str, list[int]]]:
    """The name of each pair of `weights` and `p`, and its places among the candidates."""
    lines: dict[tuple[Any, Any], tuple[str, list[int]]] = {}
    has_many_p = len({candidate["p"] for candidate in candidates}) > 1
    for place, candidate in enumerate(candidates):
        weights, p = candidate["weights"] or "uniform", candidate["p"]
        name = f"{short(_name(weights))}, p = {p:g}" if has_many_p else f"{short(_name(weights))} weights"
        lines.setdefault((id(weights) if callable(weights) else weights, p), (name, []))[1].append(place)
    return list(lines.values())


def _name(setting: Any) -> str:
    return getattr(setting, "__name__", str(setting))
