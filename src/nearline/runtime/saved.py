"""What a model gives to a model file, and the checks on what comes back from one."""

from typing import Any, Protocol, Self, TypeAlias

import numpy as np

from nearline.runtime.arrays import Array

Fields: TypeAlias = dict[str, Any]


class Savable(Protocol):
    """A model that `store` can save. Fields hold plain data, arrays and other such models."""

    def _saved(self) -> tuple[Fields, Fields]:
        """The constructor's arguments, and what was learnt: its definition, never a kernel's layout."""

    @classmethod
    def _restored(cls, arguments: Fields, state: Fields) -> Self:
        """The inverse of `_saved`. The fields come from a file, so nothing in them is trusted."""


def saved_array(
    state: Fields, name: str, shape: tuple[int | None, ...] | None = None, kinds: str = "f"
) -> Array:
    """The array `state[name]`, of this shape (None for any length) and one of these dtype kinds."""
    array = state[name]
    if not isinstance(array, np.ndarray) or array.dtype.kind not in kinds:
        raise ValueError(f"{name} is not an array of the right type")
    if shape is not None and (
        array.ndim != len(shape) or any(n not in (None, m) for n, m in zip(shape, array.shape, strict=True))
    ):
        raise ValueError(f"{name} has the shape {array.shape}, which does not fit the rest of the model")
    return array


def saved_labels(labels: Any) -> Array:
    """A non-empty list of class labels."""
    if not isinstance(labels, np.ndarray) or labels.ndim != 1 or not len(labels):
        raise ValueError("the classes are not a list of labels")
    return labels
