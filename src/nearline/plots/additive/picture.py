"""`effects`: what each column, and each pair of columns, adds to an additive model's prediction."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from matplotlib.axes import Axes

from nearline.estimators.linear.additive.effect import Effect
from nearline.plots.additive.panels import draw_panels
from nearline.plots.drawing.canvas import axes_or_new, new_panels
from nearline.runtime.errors import ArgumentError, DataError, LimitError
from nearline.runtime.text import counted, listed, quoted

_USUAL_PANELS = 9  # three rows of three fit on a screen
_MOST_PANELS = 60  # in a new figure, which is then over a metre high


class SupportsEffects(Protocol):
    """A fitted model that gives the effects of its terms, the most important first."""

    def effects(self) -> Sequence[Effect]: ...


def effects(
    model: SupportsEffects | Effect | Sequence[Effect],
    terms: str | Sequence[str] | None = None,
    *,
    ax: Axes | Sequence[Axes] | np.ndarray | None = None,
) -> Axes | np.ndarray:
    """Draw the terms of an additive model, each with its band, on one vertical scale.

    A number is a curve, and categories are points with bars. The effect of a missing value stands apart, in a grey
    strip. A pair is a family of curves if one of its columns has up to five values, and otherwise a heat map.

    Parameters
    ----------
    model : AdditiveRegressor, AdditiveClassifier, TableModel, Effect or list of Effect
        A fitted model, or effects that it has given. A table's best model must be additive, logistic or blend.
    terms : str or list of str, optional
        The names of the terms to draw. By default the most important: one for each of the axes or, without `ax`, up
        to nine that have any effect. Effects that are given in a list are drawn in its order.
    ax : matplotlib.axes.Axes or array-like of them, optional
        The axes to draw on, one for each term. Any that are left over are hidden. By default, those of a new pyplot
        figure.

    Returns
    -------
    matplotlib.axes.Axes or ndarray of shape (n_terms,)
        The axes that were drawn on. They are not in an array if `ax` is one Axes or, without `ax`, if one name or one
        effect was given.

    Examples
    --------
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> from nearline import AdditiveRegressor, plots
    >>> X = np.random.default_rng(0).uniform(0, 6, (200, 2))
    >>> model = AdditiveRegressor().fit(X, X[:, 0] / 10 + np.sin(X[:, 1]))
    >>> [ax.get_xlabel() for ax in plots.effects(model, ax=Figure().subplots(1, 2))]
    ['x1', 'x0']
    """
    given = None if ax is None else _listed_axes(ax)
    chosen = _effects_of(model)
    if terms is not None:
        chosen = _named(chosen, terms)
    elif given is not None:
        chosen = chosen[: len(given)]
    elif hasattr(model, "effects"):
        chosen = [effect for effect in chosen[:_USUAL_PANELS] if effect.importance > 0] or chosen[:1]
    _check_room(len(chosen), given)

    if given is None:
        given = [axes_or_new(None)] if len(chosen) == 1 else new_panels(len(chosen))
    for spare in given[len(chosen) :]:
        spare.set_visible(False)
    used = given[: len(chosen)]
    draw_panels(used, chosen)
    asks_for_one = isinstance(terms, str) or isinstance(model, Effect)
    return used[0] if isinstance(ax, Axes) or (ax is None and asks_for_one) else np.array(used, object)


def _listed_axes(ax: object) -> list[Axes]:
    axes = np.ravel(np.array(ax, object)).tolist()
    if not axes or not all(isinstance(each, Axes) for each in axes):
        raise ArgumentError(f"ax must be one matplotlib Axes, several, or None; got {type(ax).__name__}")
    return axes


def _effects_of(model: Any) -> list[Effect]:
    if isinstance(model, Effect):
        return [model]
    found = model.effects() if callable(getattr(model, "effects", None)) else model
    if not (isinstance(found, list | tuple) and all(isinstance(effect, Effect) for effect in found)):
        raise ArgumentError(
            "model must be an AdditiveRegressor, an AdditiveClassifier, a TableModel, or effects of one; "
            f"got {type(model).__name__}"
        )
    if not found:
        raise DataError("there is no term to draw")
    return list(found)


def _named(effects: list[Effect], terms: Any) -> list[Effect]:
    """The effects of these names, in the order of the names."""
    names = [terms] if isinstance(terms, str) or not np.iterable(terms) else list(terms)
    if not names or not all(isinstance(name, str) for name in names):
        raise ArgumentError(f"terms must be the name of a term, or a list of names; got {terms!r}")
    by_name = {effect.name: effect for effect in effects}
    for name in names:
        if name not in by_name:
            raise ArgumentError(f"there is no term {quoted(name)}; the terms are {listed(by_name)}")
    return [by_name[name] for name in names]


def _check_room(count: int, axes: list[Axes] | None) -> None:
    if axes is None and count > _MOST_PANELS:
        raise LimitError(
            f"a new figure holds at most {_MOST_PANELS} terms, and {count:,} were given; choose fewer"
        )
    if axes is not None and count > len(axes):
        raise ArgumentError(f"{counted(count, 'term')} need as many axes, and ax has {len(axes)}")
