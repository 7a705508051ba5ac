"""Checks of the targets and weights given to `fit`."""

from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from nearline.runtime.alerts import sparing_filters
from nearline.runtime.arrays import (
    LARGEST_EXACT_INTEGER,
    Array,
    check_finite,
    is_plain,
    real_array,
    refuse_masked,
)
from nearline.runtime.errors import ArgumentError, DataError
from nearline.runtime.text import listed


def _targets(model: object, y: Any, rows: int, dtype: Any) -> Array:
    """`y` as an array with this many rows. `model` is the estimator or its name, for a message."""
    if y is None:
        name = model if isinstance(model, str) else type(model).__name__
        raise ArgumentError(f"{name} requires y to be passed, but the target y is None")
    refuse_masked(y, "y")
    targets: Array = y
    if not (is_plain(y, dimensions=1) or is_plain(y, dimensions=2)):
        with sparing_filters():
            targets = check_array(y, dtype=dtype, ensure_2d=False, ensure_all_finite=False, input_name="y")
    if len(targets) != rows:
        raise DataError(f"X and y have inconsistent numbers of samples: {rows} and {len(targets)}")
    return targets


def _one_column(targets: Array) -> Array:
    with sparing_filters():
        return column_or_1d(targets, warn=True)


def exact_labels(labels: Any, name: str) -> Any:
    """The labels as they are, or as an integer array where they are integers that might be taken for floats.

    That befalls pandas' nullable integers, and lists that mix types. Beyond 2⁵³, two labels could then become one.
    """
    refuse_masked(labels, name)
    is_sequence = isinstance(labels, list | tuple)
    if not (is_sequence or type(labels).__module__.startswith("pandas")):
        return labels
    with sparing_filters():
        values = np.asarray(labels)
        if values.dtype.kind in "iu":
            return values
        is_large = values.dtype.kind == "f" and (np.abs(values) >= LARGEST_EXACT_INTEGER).any()
        if not (is_large or values.dtype.kind == "O"):
            return labels
        cells = np.asarray(labels, object)
    if not all(map(_is_whole, cells.flat)) or not any(isinstance(cell, Integral) for cell in cells.flat):
        return labels
    integers = [int(cell) for cell in cells.flat]
    for dtype in (np.int64, np.uint64):
        with suppress(OverflowError):
            return np.array(integers, dtype).reshape(cells.shape)
    raise DataError(f"{name} holds labels that no one 64-bit integer type can hold; give them as text")


def _is_whole(cell: object) -> bool:
    if isinstance(cell, float):
        return cell.is_integer()
    return isinstance(cell, Integral) and not isinstance(cell, bool)


def check_comparable(labels: Array, classes: Array) -> None:
    """Refuse two types of label that NumPy would compare as floats, where that could make two labels one."""
    if labels.dtype == classes.dtype or labels.dtype.kind not in "iuf" or classes.dtype.kind not in "iuf":
        return
    if np.result_type(labels, classes).kind != "f":
        return
    for each in (labels, classes):
        if each.dtype.kind != "f" and max(-int(each.min()), int(each.max())) > LARGEST_EXACT_INTEGER:
            raise DataError(
                f"the labels are {labels.dtype} and the classes {classes.dtype}, and some are too large to be "
                "compared exactly; give them all one integer type"
            )


def numeric_targets(model: object, y: Any, rows: int, several: bool = True) -> Array:
    """The checked targets: finite float64, (rows,) or (rows, outputs). It may be `y` itself."""
    targets = real_array(_targets(model, y, rows, "numeric"), "y")
    if targets.ndim == 2 and not several:
        targets = _one_column(targets)
    check_finite(targets, "y")
    return targets.astype(np.float64, copy=False)


def class_targets(model: object, y: Any, rows: int, several: bool = False) -> Array:
    """The checked class labels, (rows,), or (rows, outputs) where `several` are allowed."""
    labels = _targets(model, exact_labels(y, "y"), rows, None)
    if labels.ndim == 2 and (labels.shape[1] == 1 or not several):
        labels = _one_column(labels)
    if labels.dtype.kind == "f":
        check_finite(labels, "y")
    elif labels.dtype.kind == "O":
        for place, label in enumerate(labels.flat):
            if not isinstance(label, str) and (label is None or str(label) in ("nan", "<NA>", "NaT")):
                raise DataError(
                    f"y has no label (NaN or None) at row {place // labels[:1].size}; drop that row"
                )
    if labels.dtype.kind not in "biuU":
        with sparing_filters():
            check_classification_targets(labels)
    return labels


def number_labels(labels: Array) -> tuple[Array, Array]:
    """The sorted classes, and each label's place among them."""
    are_small_integers = labels.dtype.kind in "iu" and 0 <= labels.min() <= labels.max() < len(labels)
    if are_small_integers:  # counting beats sorting
        present = np.bincount(labels.astype(np.intp, copy=False)) > 0
        return np.flatnonzero(present).astype(labels.dtype), (np.cumsum(present) - 1)[labels]
    classes = np.unique(labels)
    return classes, np.searchsorted(classes, labels)


def number_classes(labels: Array) -> tuple[Array, Array]:
    """The sorted classes, of which there must be at least two, and each label's place among them."""
    classes, codes = number_labels(labels)
    if len(classes) < 2:
        raise DataError("y holds only one class, and a classifier needs at least two")
    return classes, codes


def continued_classes(classes: Any, known: Array | None) -> Array:
    """The classes for a call of `partial_fit`. Its `classes` must be those `known` from its first call, if any."""
    classes = exact_labels(classes, "classes")
    if known is None:
        if classes is None:
            raise ArgumentError("classes must be passed on the first call to partial_fit")
        return number_classes(np.asarray(classes))[0]
    if classes is not None and not np.array_equal(np.unique(classes), known):
        raise ArgumentError(f"classes is not the same as on the first call, {listed(known)}")
    return known


def places_among(classes: Array, labels: Array) -> Array:
    """Each label's place among the sorted classes, which must hold them all."""
    check_comparable(labels, classes)
    is_known = np.isin(labels, classes)
    if not is_known.all():
        raise DataError(f"y holds labels that are not in classes: {listed(np.unique(labels[~is_known]))}")
    return np.searchsorted(classes, labels)


def check_some_weight(total: Any) -> None:
    """Refuse rows whose total weight is 0."""
    if not total:
        raise DataError("sample_weight is all zero; at least one weight must be non-zero")


def row_weights(sample_weight: Any, rows: int, may_all_be_zero: bool = False) -> Array | None:
    """The checked weights: finite float64 of at least 0, (rows,), or None. It may be `sample_weight` itself."""
    if sample_weight is None:
        return None
    weights = real_array(sample_weight, "sample_weight").astype(np.float64, copy=False)
    weights = np.full(rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (rows,):
        raise DataError(f"sample_weight must have the shape ({rows},); got {weights.shape}")
    check_finite(weights, "sample_weight")
    if weights.min() < 0:
        raise DataError(f"sample_weight is negative at row {np.argmax(weights < 0)}")
    if not may_all_be_zero:
        check_some_weight(weights.any())
    return weights
