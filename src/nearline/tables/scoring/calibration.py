"""What the rows held out in cross-validation say about new ones: how far off, and how sure."""

import math
from typing import NamedTuple, Self

import numpy as np

from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError
from nearline.runtime.saved import Fields, saved_array

_MOST_KEPT = 20_000  # values of each kind, which keeps a model file small
_ROUNDING = 1e-9  # a rank that exceeds a whole number by less is that number


class Calibration(NamedTuple):
    """The errors and confidences of the rows held out, each sorted, and thinned evenly if there are many."""

    errors: Array  # absolute; none for classes
    confidences: Array

    @classmethod
    def of(cls, errors: Array, confidences: Array) -> Self:
        return cls(_sorted_and_thinned(np.abs(errors)), _sorted_and_thinned(confidences))

    def half_width(self, level: float) -> float:
        """Half the width of an interval that covers this share of new rows: the conformal quantile of the errors."""
        count = len(self.errors)
        rank = math.ceil((count + 1) * level - _ROUNDING)
        if rank > count:
            raise DataError(f"{count:,} training rows are too few for an interval of {level:g}; ask for less")
        return float(self.errors[max(rank, 1) - 1])

    def threshold(self, share: float) -> float:
        """The confidence below which this share of the held-out rows lay."""
        count = len(self.confidences)
        rank = round(arguments.number("reject", share, 0, 1) * count)
        return float(self.confidences[min(rank, count - 1)]) if rank else -math.inf

    def saved(self) -> Fields:
        return {"errors": self.errors, "confidences": self.confidences}

    @classmethod
    def restored(cls, state: Fields) -> Self:
        return cls(
            errors=saved_array(state, "errors", (None,)),
            confidences=saved_array(state, "confidences", (None,)),
        )


def _sorted_and_thinned(values: Array) -> Array:
    ranks = np.linspace(0, len(values) - 1, min(len(values), _MOST_KEPT))
    return np.sort(values)[ranks.round().astype(np.intp)]
