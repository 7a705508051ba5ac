"""Why a row got its prediction: its neighbours, or what each column contributed."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from nearline.estimators.linear.access import basis_of
from nearline.runtime.arrays import Array
from nearline.tables.models.learner import Learner


def neighbours(learner: Learner, X: Array, numbers: Array) -> dict[str, Array]:
    """`numbers` are those of the estimator's rows in the training file."""
    distances, rows = learner.estimator.kneighbors(X)
    return {
        "neighbors": np.array([" ".join(map(str, own)) for own in numbers[rows].tolist()], object),
        "distances": np.array([" ".join(f"{d:.4g}" for d in own) for own in distances.tolist()], object),
    }


def contributions(learner: Learner, X: Array, average: Array) -> dict[str, Array]:
    """`base`, the value at the average row, and each column's part in moving it to this row's value.

    The value is the prediction, or the winning class's lead in score over the `runner_up`. On a basis, columns
    interact: they are then changed one after another, in both orders, and the two steps of each are averaged.
    """
    model, spans, moved = learner.estimator, learner.encoding.spans(), np.tile(average, (len(X), 1))
    value, slopes = _value(model, X)
    base, parts = value(moved), np.zeros((len(spans), len(X)))
    if basis_of(model) is None:
        parts[:] = [np.sum((X[:, span] - average[span]) * slopes(span), axis=1) for span in spans.values()]
    for step in (1, -1) if basis_of(model) is not None else ():
        before, moved[:] = base, average
        for part, span in zip(parts[::step], list(spans.values())[::step], strict=True):
            moved[:, span] = X[:, span]
            part += ((after := value(moved)) - before) / 2
            before = after
    rival = (
        {"runner_up": _best_two(model.decision_function(X))[1]}
        if len(getattr(model, "classes_", ())) > 2
        else {}
    )
    return (
        rival
        | {"base": base}
        | {f"contribution_{name}": part for name, part in zip(spans, parts, strict=True)}
    )


def _best_two(scores: Array) -> Array:
    return np.argsort(-scores, kind="stable")[:, :2].T


def _value(model: Any, X: Array) -> tuple[Callable[[Array], Array], Callable[[slice], Array]]:
    """The value for each row of `X`, as a function of changed rows, and its slopes along some columns."""
    if not is_classifier(model):
        return model.predict, lambda span: model.coef_[span]
    scores, each = model.decision_function(X), np.arange(len(X))
    if scores.ndim == 1:
        signs = np.where(scores >= 0, 1, -1)
        return (
            lambda rows: signs * model.decision_function(rows),
            lambda span: signs[:, None] * model.coef_[:, span],
        )
    first, second = _best_two(scores)

    def lead(rows: Array) -> Array:
        own = model.decision_function(rows)
        return own[each, first] - own[each, second]

    return lead, lambda span: model.coef_[first, span] - model.coef_[second, span]
