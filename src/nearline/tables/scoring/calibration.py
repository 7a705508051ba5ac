"""What the rows held out in cross-validation say about new ones: how far off, and how sure.

An interval is conformal. Each held-out error is divided by its row's scale (see `error_scale`), and quantiles of those
ratios are multiplied by the scale of a new row.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError
from nearline.runtime.saved import Fields, saved_array
from nearline.tables.columns.tallies import Numbers
from nearline.tables.scoring.error_scale import ErrorScale

_MOST_KEPT = 20_000  # values of each kind, which keeps a model file small
_ROUNDING = 1e-9  # a rank that exceeds a whole number by less is that number
_CLEAR_ERRORS = 3  # standard errors of a share
_FEWEST_IN_TAIL = 10  # rows beyond each limit, for the two limits to be placed apart

_FEWEST_BOUNDING_ROWS = 30  # fewer may all be positive by chance
_FULL_MARKS = (1, 100)  # of shares and percentages
# Such a target reaches its full mark, or has so many of its rows this near to it.
_CROWDING_SHARE = 0.03
_NEARLY_FULL = 0.98
# A target stops at its least or greatest value if so many rows, and such a share of all, are exactly there.
_FEWEST_PILED_ROWS = 10
_LEAST_PILED_SHARE = 0.02
ANY_NUMBER = np.array([-np.inf, np.inf])


class Calibration(NamedTuple):
    """The errors and confidences of the rows held out, each sorted, and thinned evenly if there are many."""

    confidences: Array
    errors: Array = np.empty(0)  # over their scale; none for classes
    scale: ErrorScale = ErrorScale([])
    # Whether the rows were shuffled and in no groups. Otherwise a lopsided error is mostly that of a few groups or
    # periods, and says little of the next.
    are_independent: bool = True
    bounds: Array = ANY_NUMBER  # that the target cannot pass

    def thinned(self) -> "Calibration":
        """The same, from values in any order and number."""
        return self._replace(
            confidences=_sorted_and_thinned(self.confidences), errors=_sorted_and_thinned(self.errors)
        )

    def trusts_textbook(self, level: float) -> bool:
        """Whether to prefer a model's own interval, which takes errors for independent, normal and of one size."""
        if self._rank(level) > len(self.errors):
            return True
        return self.are_independent and not self.scale.factors and self._may_be_normal(level)

    def _may_be_normal(self, level: float) -> bool:
        """Whether a normal interval covers about this share of the errors. An older file has only their sizes."""
        if self.errors[0] >= 0:
            return True
        errors = self.errors / np.abs(self.errors).max()
        reach = special.ndtri((1 + level) / 2) * np.sqrt(np.mean(errors**2))
        covered = np.mean(np.abs(errors) <= reach)
        return bool(abs(covered - level) <= _CLEAR_ERRORS * math.sqrt(level * (1 - level) / len(errors)))

    def limits(self, X: Array, predictions: Array, level: float) -> Array:
        """For each encoded row, the ends of an interval that is to cover this share of new rows, as (rows, 2)."""
        count = len(self.errors)
        rank = self._rank(level)
        if rank > count:
            raise DataError(f"{count:,} training rows are too few for an interval of {level:g}; ask for less")
        half_width = np.sort(np.abs(self.errors))[rank - 1]
        reach = [-half_width, half_width]
        tail = count - self._rank((1 + level) / 2)
        if self.are_independent and tail >= _FEWEST_IN_TAIL and self.errors[0] < 0:
            reach = [min(self.errors[tail], 0), max(self.errors[-1 - tail], 0)]
        return predictions[:, None] + np.outer(self.scale.at(X, predictions), reach)

    def _rank(self, level: float) -> int:
        return max(1, math.ceil((len(self.errors) + 1) * level - _ROUNDING))

    def within_bounds(self, limits: Array) -> Array:
        """Intervals cut to the target's bounds. One that lies wholly beyond them disputes them, and is left alone."""
        least, most = self.bounds
        overlaps = (limits[:, 1:] >= least) & (limits[:, :1] <= most)
        return np.where(overlaps, np.clip(limits, least, most), limits)

    def threshold(self, share: float) -> float:
        """The confidence below which this share of the held-out rows lay."""
        count = len(self.confidences)
        rank = round(arguments.number("reject", share, 0, 1) * count)
        return float(self.confidences[min(rank, count - 1)]) if rank else -math.inf

    def saved(self) -> Fields:
        return {
            "errors": self.errors,
            "confidences": self.confidences,
            "scale": self.scale.saved(),
            "are_independent": self.are_independent,
            "bounds": self.bounds,
        }

    @classmethod
    def restored(cls, state: Fields, width: int) -> Self:
        """The inverse of `saved`, for encoded rows of this width."""
        return cls(
            confidences=saved_array(state, "confidences", (None,)),
            errors=saved_array(state, "errors", (None,)),
            scale=ErrorScale.restored(state["scale"], width),
            are_independent=bool(state["are_independent"]),
            bounds=saved_array(state, "bounds", (2,)),
        )


def bounds_of(sample: Array, target: Numbers) -> Array:
    """The least and greatest values that a target can take, as a sample and the tally of all its values suggest.

    A target that is never negative is taken to stay so, and likewise for a share or a percentage. So is one that piles
    up at an end of its range, as a capped price does.
    """
    if len(sample) < _FEWEST_BOUNDING_ROWS:
        return ANY_NUMBER
    least = 0 if target.least >= 0 else -np.inf
    most = 0 if target.most <= 0 else np.inf
    for full in _FULL_MARKS:
        is_crowded = target.most == full or np.mean(sample >= _NEARLY_FULL * full) >= _CROWDING_SHARE
        if least == 0 and target.most <= full and is_crowded:
            most = full
    pile = max(_FEWEST_PILED_ROWS, _LEAST_PILED_SHARE * len(sample))
    if np.count_nonzero(sample == target.least) >= pile:
        least = target.least
    if np.count_nonzero(sample == target.most) >= pile:
        most = target.most
    return np.array([least, most], np.float64)


def _sorted_and_thinned(values: Array) -> Array:
    ranks = np.linspace(0, len(values) - 1, min(len(values), _MOST_KEPT))
    return np.sort(values)[ranks.round().astype(np.intp)]
