"""One term of an additive model, in a form that can be read and drawn without the model."""

from typing import NamedTuple

from nearline.runtime.arrays import Array


class Effect(NamedTuple):
    """What one column, or one pair of columns, adds to a model's score.

    The three arrays of results have an axis for each column, and with over two classes a last one for the classes.
    """

    name: str
    columns: tuple[str, ...]
    # For each column, its knots or categories. If training had missing values, a last NaN or None stands for them.
    grid: tuple[Array, ...]
    is_categorical: tuple[bool, ...]
    values: Array  # between knots, the effect is straight
    lower: Array  # of the band at each point
    upper: Array
    importance: float  # the root mean square of its contributions to the training rows
    unit: str  # of the values, in words
    classes: Array | None  # the labels along the last axis, if there is one
