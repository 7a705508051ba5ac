"""`loss_curve`: the course of an iterative fit."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import StrMethodFormatter

from nearline.estimators.linear.classification.kernel_perceptron import KernelPerceptron
from nearline.estimators.linear.classification.perceptron import Perceptron
from nearline.estimators.linear.regression.gradient_descent import GradientDescentRegressor
from nearline.plots.drawing import inputs, marks
from nearline.plots.drawing.canvas import axes_or_new, whole_ticks
from nearline.plots.drawing.lettering import caption, note
from nearline.plots.entries import ENTRIES
from nearline.runtime.arrays import Array
from nearline.runtime.docstrings import documented
from nearline.runtime.text import counted

_STRETCHES = 1000  # more than the axes have pixels across
_MOST_EPOCHS_IN_FULL = 4 * _STRETCHES  # beyond this, two epochs of each stretch are at most half of all
_MOST_MARKERS = 50  # more would touch
_LOG_SCALE_RATIO = 100  # of the largest loss to the least; beyond it, the end of a linear curve looks flat


@documented(ENTRIES)
def loss_curve(
    model: Perceptron | KernelPerceptron | GradientDescentRegressor, *, ax: Axes | None = None
) -> Axes:
    """Draw the loss of each epoch, and say whether the fit converged.

    Parameters
    ----------
    model : Perceptron, KernelPerceptron or GradientDescentRegressor
        A fitted model. Its `loss_curve_` is drawn, on a logarithmic scale if it is positive and spans a factor of
        more than 100.
    $ax

    $returns_ax

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from nearline import Perceptron, plots
    >>> model = Perceptron(shuffle=False).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> plots.loss_curve(model, ax=Figure().subplots()).get_title()
    'Converged after 6 epochs'
    """
    is_perceptron = isinstance(model, Perceptron | KernelPerceptron)
    inputs.check_model(
        model,
        "a Perceptron, a KernelPerceptron or a GradientDescentRegressor",
        is_right_kind=is_perceptron or isinstance(model, GradientDescentRegressor),
    )
    losses = np.asarray(model.loss_curve_, np.float64)
    shown = _epochs_to_show(losses)

    ax = axes_or_new(ax)
    marker = "o" if len(losses) <= _MOST_MARKERS else ""
    ax.plot(shown + 1, losses[shown], color=marks.BLUE, marker=marker, markersize=4)
    if len(shown) < len(losses):
        note(ax, f"the highs and lows of {len(losses):,} epochs", corner="top")
    if len(losses) and 0 < _LOG_SCALE_RATIO * losses.min() < losses.max():
        ax.set_yscale("log")
    ax.xaxis.set_major_locator(whole_ticks(most_intervals=6))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    formula = "−Σ y g(x) over the mistakes" if is_perceptron else "½ Σ (f(x) − y)²"
    outcome = "Converged" if model.converged_ else "Not converged"
    caption(ax, "epoch", f"loss, {formula}", f"{outcome} after {counted(len(losses), 'epoch')}")
    return ax


def _epochs_to_show(losses: Array) -> Array:
    """The epochs to draw. Of very many, the ends and each stretch's highest and lowest give the same picture."""
    epochs = np.arange(len(losses))
    if len(losses) <= _MOST_EPOCHS_IN_FULL:
        return epochs
    shown = [epochs[0], epochs[-1]]
    for stretch in np.array_split(epochs, _STRETCHES):
        shown += [stretch[losses[stretch].argmin()], stretch[losses[stretch].argmax()]]
    return np.unique(shown)
