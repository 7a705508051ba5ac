"""The checks on what comes back from a model file.

A model that `store` can save has two methods. `__nearline_save__()` gives the constructor's arguments and what was
learnt, as plain data, arrays and other such models: its definition, never a kernel's layout. The class method
`__nearline_restore__(arguments, state)` is the inverse, and trusts nothing in them.
"""

from typing import Any, TypeAlias

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.errors import ModelFileError

Fields: TypeAlias = dict[str, Any]


def saved_array(
    state: Fields, name: str, shape: tuple[int | None, ...] | None = None, kinds: str = "f"
) -> Array:
    """The array `state[name]`, of this shape (None for any length) and one of these dtype kinds."""
    array = state[name]
    if not isinstance(array, np.ndarray) or array.dtype.kind not in kinds:
        raise ModelFileError(f"{name} is not an array of the right type")
    if shape is not None and (
        array.ndim != len(shape) or any(n not in (None, m) for n, m in zip(shape, array.shape, strict=True))
    ):
        raise ModelFileError(f"{name} has the shape {array.shape}, which does not fit the rest of the model")
    return array


def saved_labels(labels: Any) -> Array:
    """The class labels from a file, which must be a non-empty array of text or of numbers."""
    if not isinstance(labels, np.ndarray) or labels.ndim != 1 or not len(labels):
        raise ModelFileError("the classes are not a list of labels")
    kinds = {isinstance(label, str) if np.isscalar(label) else None for label in labels}
    if None in kinds or len(kinds) > 1 or (labels.dtype.kind == "f" and labels.itemsize > 8):
        raise ModelFileError("the classes are not all text, or all numbers")
    return labels
