"""The decision between two classes: which one is sought, and from what probability a row is given it."""

from typing import Any, NamedTuple, Self

import numpy as np

from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.errors import ArgumentError, option_name
from nearline.runtime.saved import Fields
from nearline.runtime.text import listed, quoted
from nearline.tables.columns.target import loose_label
from nearline.tables.reading.table import canonical

# Where the two labels are one of these pairs, the second is positive however common it is.
_NO_AND_YES = (
    *(("0", "1"), ("-1", "1"), ("-1", "+1"), ("false", "true"), ("f", "t")),
    *(("no", "yes"), ("n", "y"), ("negative", "positive"), ("neg", "pos")),
)


class Decision(NamedTuple):
    """The number of the positive class, and the least probability of it at which it is predicted, if that is fixed."""

    positive: int
    threshold: float | None = None

    @classmethod
    def chosen(
        cls, positive: Any, threshold: float | None, classes: Array | None, class_counts: Array
    ) -> Self | None:
        """The decision that the user's options mean, or None unless there are two classes."""
        if classes is not None and len(classes) == 2:
            number = (
                _usual_positive(classes, class_counts) if positive is None else _number_of(positive, classes)
            )
            return cls(number, threshold)
        for name, value in (("positive", positive), ("threshold", threshold)):
            if value is not None:
                target = "is a number" if classes is None else f"has {len(classes):,}"
                raise ArgumentError(f"{option_name(name)} is for two classes, and the target {target}")
        return None

    def saved(self) -> Fields:
        return {"positive": self.positive, "threshold": self.threshold}

    @classmethod
    def restored(cls, state: Fields) -> Self:
        positive = int(arguments.number("the positive class", state["positive"], 0, 1, "[]"))
        return cls(positive, checked_threshold(state["threshold"]))


def checked_threshold(threshold: float | None) -> float | None:
    """A threshold that is None, or a probability other than 0 and 1."""
    return None if threshold is None else arguments.number("threshold", threshold, 0, 1, "()")


def _usual_positive(classes: Array, class_counts: Array) -> int:
    """The label that means yes, and otherwise the rarer one, or of two alike the second."""
    words = [loose_label(canonical(str(label))) for label in classes.tolist()]
    for no, yes in _NO_AND_YES:
        if {no, yes} == set(words):
            return words.index(yes)
    return 1 - int(np.argmax(class_counts))


def _number_of(label: Any, classes: Array) -> int:
    """The number of the class that a label names: as it is spelt, or else whatever its case and its quotes."""
    for form in (str, lambda text: loose_label(canonical(str(text)).strip("'"))):
        spellings = [form(own) for own in classes.tolist()]
        if spellings.count(form(label)) == 1:
            return spellings.index(form(label))
    raise ArgumentError(f"{option_name('positive')} must be one of {listed(classes)}; got {quoted(label)}")
