"""What the rows held out in cross-validation say about new ones: how far off, and how sure."""

import math
from typing import NamedTuple, Self

import numpy as np

from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.errors import NearlineError
from nearline.runtime.saved import Fields, saved_array

_MOST_KEPT = 20_000


def _thinned(values: Array) -> Array:
    return np.sort(values)[
        np.linspace(0, len(values) - 1, min(len(values), _MOST_KEPT)).round().astype(np.intp)
    ]


class Calibration(NamedTuple):
    """Both are sorted."""

    errors: Array  # absolute; none for classes
    confidences: Array

    @classmethod
    def of(cls, errors: Array, confidences: Array) -> Self:
        return cls(_thinned(np.abs(errors)), _thinned(confidences))

    @classmethod
    def restored(cls, state: Fields) -> Self:
        return cls(*(saved_array(state, name, (None,)) for name in cls._fields))

    def half_width(self, level: float) -> float:
        """The conformal quantile of the errors."""
        rank = math.ceil((len(self.errors) + 1) * level - 1e-9)
        if rank > len(self.errors):
            raise NearlineError(
                f"{len(self.errors):,} training rows are too few for an interval of {level:g}; ask for less"
            )
        return float(self.errors[max(rank, 1) - 1])

    def threshold(self, share: float) -> float:
        """The confidence below which this share of the held-out rows lay."""
        rank = round(arguments.number("reject", share, 0, 1) * len(self.confidences))
        return float(self.confidences[min(rank, len(self.confidences) - 1)]) if rank else -math.inf
