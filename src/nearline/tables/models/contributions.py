"""What each column contributed to a row's value: its prediction, or its class's lead in score.

`base` is the mean value over the training rows. Each column's contribution is its part in moving that to the row's
own value, so that they all add up to it, and each averages zero over those rows.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.progress import tick
from nearline.tables.models.learner import Background

# The value of each of the rows that are explained, as a function of those rows with some cells changed.
Value: TypeAlias = Callable[[Array], Array]
# The slopes of that value along some columns of the matrix, for each row or for all alike.
Slopes: TypeAlias = Callable[[slice], Array]


def contributions_by_slopes(
    X: Array, background: Background, value: Value, slopes: Slopes
) -> dict[str, Array]:
    """The output columns for a value that is linear in the encoded columns."""
    average = background.average
    parts = {
        name: np.sum((X[:, span] - average[span]) * slopes(span), axis=1)
        for name, span in background.encoding.spans().items()
    }
    return _as_outputs(value(np.tile(average, (len(X), 1))), parts)


def contributions_by_steps(
    X: Array, background: Background, value: Value, centres: Array
) -> dict[str, Array]:
    """The output columns for any value, in which columns may interact.

    `centres` has the mean of each column's steps over the training rows, for each row or for all alike.
    """
    parts = dict(zip(background.encoding.features, np.zeros((len(centres), len(X))) - centres, strict=True))
    for name, step in _steps(X, background, value):
        parts[name] += step
    return _as_outputs(value(np.tile(background.average, (len(X), 1))) + centres.sum(axis=0), parts)


def mean_steps(X: Array, background: Background, value: Value) -> Array:
    """The mean of each column's steps over these rows, of shape (columns, outputs), for a value of (rows, outputs)."""
    means: dict[str, Array] = {}
    for name, step in _steps(X, background, value):
        tick()
        means[name] = means.get(name, 0) + step.mean(axis=0)
    return np.array(list(means.values()))


def _steps(X: Array, background: Background, value: Value) -> Iterator[tuple[str, Array]]:
    """Half of each change in value, as the columns are moved from the average row one by one, in both orders."""
    spans = background.encoding.spans()
    moved = np.tile(background.average, (len(X), 1))
    base = value(moved)
    for order in (spans, reversed(spans)):
        moved[:] = background.average
        before = base
        for name in order:
            moved[:, spans[name]] = X[:, spans[name]]
            after = value(moved)
            yield name, (after - before) / 2
            before = after


def _as_outputs(base: Array, parts: dict[str, Array]) -> dict[str, Array]:
    return {"base": base} | {f"contribution_{name}": part for name, part in parts.items()}
