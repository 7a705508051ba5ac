"""`fisher_projection`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.ticker import MaxNLocator

from nearline.estimators.linear.classification.fisher import LinearDiscriminantAnalysis
from nearline.plots.drawing import inputs, marks
from nearline.plots.drawing.canvas import axes, padded
from nearline.plots.drawing.lettering import Entry, caption, legend, short, three_digits
from nearline.runtime.arrays import Array
from nearline.runtime.errors import NearlineError


def fisher_projection(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """The rows as Fisher's discriminant sees them.

    For two classes: a histogram of each along `directions_[0]`, and `threshold_`. For more: the first two
    coordinates of `transform`, or the only one, which are in deviations within a class.

    Parameters
    ----------
    model : a fitted LinearDiscriminantAnalysis, with or without a basis
    X : array or data frame of shape (n_samples, n_features)
    y : labels, of shape (n_samples,)
    ax : matplotlib Axes, optional
        By default, those of a new figure. They are returned.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from nearline import LinearDiscriminantAnalysis, plots
    >>> X, y = [[0], [2], [6], [8]], ["a", "a", "b", "b"]
    >>> ax = plots.fisher_projection(LinearDiscriminantAnalysis().fit(X, y), X, y, ax=Figure().subplots())
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['a', 'b', 'threshold, 4']
    """
    is_fisher = isinstance(model, LinearDiscriminantAnalysis)
    inputs.check_model(model, is_fisher, "nearline's LinearDiscriminantAnalysis")
    rows = inputs.read_rows(X, model=model)
    codes = inputs.read_codes(y, model.classes_, len(rows.values))
    if not model.coef_.any():
        raise NearlineError(
            "the model found no direction to project on, because its classes have the same mean"
        )
    if len(model.classes_) == 2:
        if model.threshold == "priors" and not model.priors_.all():
            raise NearlineError(
                "one of the model's two classes has a prior of 0, so there is no threshold to draw"
            )
        distances = inputs.ask(model, "signed_distance", rows.values, rows)
        return _two_classes(axes(ax), distances, model.threshold_, codes, model.classes_)

    ax = axes(ax)
    shown = marks.sample(ax, len(codes), codes)
    points, codes = inputs.ask(model, "transform", rows.values[shown], rows)[:, :2], codes[shown]
    names = [
        f"direction {number} ({share:.1%} of the separation)"
        for number, share in enumerate(model.explained_variance_ratio_[:2], 1)
    ]
    if points.shape[1] == 1:
        points = marks.in_strips(points[:, 0], codes)
        marks.show_strips(ax, len(model.classes_))
    legend(ax, marks.class_dots(ax, points, codes, model.classes_))
    caption(ax, *names)
    return ax


def _two_classes(ax: Axes, distances: Array, threshold: float, codes: Array, classes: Array) -> Axes:
    """The histograms count every row. Beneath them the rows are marked, so that a rare class shows too."""
    edges, tallest = _edges(distances), 0
    entries: list[Entry] = []
    for code in range(2):
        counts, color = np.histogram(distances[codes == code], edges)[0], marks.color(code)
        ax.stairs(
            counts, edges + threshold, fill=True, facecolor=to_rgba(color, 0.3), edgecolor=color, lw=1.2
        )
        tallest = max(tallest, counts.max())
    shown = marks.sample(ax, len(codes), codes)
    for code, label in enumerate(classes):
        own = distances[shown[codes[shown] == code]] + threshold
        points = np.column_stack([own, np.full(len(own), -0.05 * (code + 1) * tallest)])
        entries.append((marks.dots(ax, points, code, len(shown))[0], short(label)))
    line = ax.axvline(threshold, color="black", linestyle="--", gid="threshold")
    # A threshold far from all rows, as a prior near 0 gives, would squeeze them into one bar.
    is_near = min(abs(edges[0]), abs(edges[-1])) <= 2 * (edges[-1] - edges[0])
    words = f"threshold, {three_digits(threshold)}" + ("" if is_near else "\n(out of view)")
    legend(ax, [*entries, (line, words)])
    ax.set_xlim(padded(threshold + (np.append(edges, 0) if is_near else edges)))
    ticks = np.asarray(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]).tick_values(0, tallest))
    ax.set_yticks(ticks[ticks >= 0])
    ax.set_ylim(-(0.22 if len(shown) < len(codes) else 0.15) * tallest, 1.08 * tallest)
    wrong = np.count_nonzero((distances >= 0) != codes)
    title = f"Rows on the wrong side of the threshold: {wrong:,} of {len(codes):,}"
    caption(ax, "position along Fisher's direction", "rows", title)
    return ax


def _edges(distances: Array) -> Array:
    """Equal bins with an edge at 0, so that no bar straddles the threshold."""
    low, high = distances.min(), distances.max()
    width = max(high - low, 1e-9 * abs(high)) / np.clip(1.5 * np.sqrt(len(distances)), 12, 80) or 1.0
    return width * np.arange(np.floor(low / width) - 1, np.floor(high / width) + 3)
