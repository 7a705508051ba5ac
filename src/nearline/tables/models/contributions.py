"""What each column contributed to a row's value: its prediction, or its class's lead in score.

`base` is the value at the average training row. Each column's contribution is its part in moving that to the row's
own value, so that they all add up to it.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from nearline.runtime.arrays import Array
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


def contributions_by_steps(X: Array, background: Background, value: Value) -> dict[str, Array]:
    """The output columns for any value, in which columns may interact.

    They are changed one after another, in both orders, and the two steps of each are averaged.
    """
    spans = background.encoding.spans()
    moved = np.tile(background.average, (len(X), 1))
    base = value(moved)
    parts = {name: np.zeros(len(X)) for name in spans}
    for order in (spans, reversed(spans)):
        moved[:] = background.average
        before = base
        for name in order:
            moved[:, spans[name]] = X[:, spans[name]]
            after = value(moved)
            parts[name] += (after - before) / 2
            before = after
    return _as_outputs(base, parts)


def _as_outputs(base: Array, parts: dict[str, Array]) -> dict[str, Array]:
    return {"base": base} | {f"contribution_{name}": part for name, part in parts.items()}
