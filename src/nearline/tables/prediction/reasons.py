"""The largest contributions to each prediction in words, with the row's own values."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.text import amount

_MOST_REASONS = 3
_LEAST_SHARE = 0.02  # of a row's largest contribution, for another to be named
_PREFIX = "contribution_"
_NOTHING = "no column moves it from the base"


def reasons_in_words(
    outputs: dict[str, Array], labels: Array | None, cells_of: Callable[[str, Array], list[str]]
) -> Array:
    """A text for each row of some outputs. `labels` has each row's predicted class, if there are classes.

    `cells_of` gives a column's cells in some of the rows, as the user wrote them.
    """
    names = [key.removeprefix(_PREFIX) for key in outputs if key.startswith(_PREFIX)]
    parts = [outputs[_PREFIX + name] for name in names]
    if "correction" in outputs:
        parts.append(outputs["correction"])
    by_row = np.column_stack(parts)
    largest = np.argsort(-np.abs(by_row), axis=1, kind="stable")[:, :_MOST_REASONS]
    sizes = np.take_along_axis(by_row, largest, axis=1)
    is_named = np.abs(sizes) > _LEAST_SHARE * np.abs(sizes[:, :1])
    clauses = np.full(largest.shape, "", object)
    for column in np.unique(largest[is_named]):
        rows, ranks = np.nonzero(is_named & (largest == column))
        subjects = ["the correction from similar rows"] * len(rows)
        if column < len(names):
            name = names[column]
            subjects = [f"{name} = {cell}" if cell else f"a missing {name}" for cell in cells_of(name, rows)]
        own_labels = [None] * len(rows) if labels is None else labels[rows].tolist()
        clauses[rows, ranks] = list(map(_clause, subjects, sizes[rows, ranks].tolist(), own_labels))
    return np.array(["; ".join(filter(None, row)) or _NOTHING for row in clauses.tolist()], object)


def _clause(subject: str, size: float, label: Any) -> str:
    if label is None:
        return f"{subject} {'adds' if size > 0 else 'takes off'} {amount(abs(size))}"
    return f"{subject} speaks {'for' if size > 0 else 'against'} {label}"
