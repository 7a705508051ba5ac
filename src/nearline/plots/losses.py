"""`loss_curve`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from nearline.estimators.linear.classification.mistake_driven import MistakeDriven
from nearline.estimators.linear.regression.gradient_descent import GradientDescentRegressor
from nearline.plots.drawing import inputs, marks
from nearline.plots.drawing.canvas import axes
from nearline.plots.drawing.lettering import caption, note
from nearline.runtime.arrays import Array
from nearline.runtime.text import counted

_STRETCHES = 1000  # more than the axes have pixels across
_MOST_MARKERS = 50


def loss_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """The loss of each epoch, and whether the fit converged.

    Parameters
    ----------
    model : a fitted Perceptron, KernelPerceptron or GradientDescentRegressor
        Its `loss_curve_`, of shape (n_epochs,), is drawn: on a logarithmic scale if it is positive and spans a
        factor of more than 100.
    ax : matplotlib Axes, optional
        By default, those of a new figure. They are returned.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from nearline import Perceptron, plots
    >>> model = Perceptron(shuffle=False).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> plots.loss_curve(model, ax=Figure().subplots()).get_title()
    'Converged after 6 epochs'
    """
    is_iterative = isinstance(model, MistakeDriven | GradientDescentRegressor)
    inputs.check_model(model, is_iterative, "a Perceptron, a KernelPerceptron or a GradientDescentRegressor")
    losses = np.asarray(model.loss_curve_, np.float64)

    ax, shown = axes(ax), _outline(losses)
    marker = "o" if len(losses) <= _MOST_MARKERS else ""
    ax.plot(shown + 1, losses[shown], color=marks.BLUE, marker=marker, markersize=4)
    if len(shown) < len(losses):
        note(ax, f"the highs and lows of {len(losses):,} epochs", top=True)
    if len(losses) and 0 < 100 * losses.min() < losses.max():
        ax.set_yscale("log")
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    formula = "−Σ y g(x) over the mistakes" if isinstance(model, MistakeDriven) else "½ Σ (f(x) − y)²"
    outcome = "Converged" if model.converged_ else "Not converged"
    caption(ax, "epoch", f"loss, {formula}", f"{outcome} after {counted(len(losses), 'epoch')}")
    return ax


def _outline(losses: Array) -> Array:
    """The epochs to draw. Of very many, the ends and each stretch's highest and lowest give the same picture."""
    epochs = np.arange(len(losses))
    if len(losses) <= 4 * _STRETCHES:
        return epochs
    stretches = np.array_split(epochs, _STRETCHES)
    peaks = [stretch[pick(losses[stretch])] for stretch in stretches for pick in (np.argmin, np.argmax)]
    return np.unique([0, *peaks, epochs[-1]])
