"""The mean and spread of each column, which give gradient descent its standard units."""

from typing import NamedTuple, Self

import numpy as np

from nearline.linear.numerics.extended import norms
from nearline.linear.summary.observations import Observations
from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError
from nearline.runtime.parallel.parts import Parts
from nearline.runtime.saved import Fields, saved_array


class Moments(NamedTuple):
    """The weight of some rows, and the mean and centred length of each of [features | target]."""

    weight: float
    means: Array
    lengths: Array

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows together."""
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight = self.weight + other.weight
        share = other.weight / weight
        gap = other.means - self.means
        between = np.abs(gap) * np.sqrt(self.weight * share)
        lengths = np.hypot(np.hypot(self.lengths, other.lengths), between)
        return Moments(weight, self.means + gap * share, lengths)

    def saved(self) -> Fields:
        """The moments as a model file holds them."""
        return {"weight": self.weight, "means": self.means, "lengths": self.lengths}

    @classmethod
    def restored(cls, state: Fields, width: int) -> Self:
        """The moments of `width` features and a target that a model file holds."""
        return cls(
            means=saved_array(state, "means", (width + 1,)),
            lengths=saved_array(state, "lengths", (width + 1,)),
            weight=float(state["weight"]),
        )


class CountedMoments(NamedTuple):
    """The number of some rows, whatever their weights, and their moments."""

    rows: int
    moments: Moments

    def merge(self, other: "CountedMoments") -> "CountedMoments":
        """The count and the moments of both sets of rows together."""
        return CountedMoments(self.rows + other.rows, self.moments.merge(other.moments))


def measure(parts: Parts[Observations]) -> CountedMoments:
    """Count the rows and find their moments, in one pass that also checks that they are finite."""
    return parts.map_reduce(_measure_part, CountedMoments.merge)


@np.errstate(over="ignore", invalid="ignore")
def _measure_part(observations: Observations) -> CountedMoments:
    design = observations.design
    design.check_finite()
    total = Moments(0.0, np.zeros(design.width + 1), np.zeros(design.width + 1))
    for span in design.chunks(expanded=True):
        values = observations.values(span)
        weights = observations.weights_of(span)
        if weight := weights.sum():
            origin = values[np.argmax(weights)].copy()  # one of the rows, so that a constant column becomes 0
            values -= origin
            offset = weights / weight @ values
            spreads = norms((values - offset) * np.sqrt(weights / weight)[:, None])
            lengths = spreads * np.sqrt(weight)
            if not np.isfinite(lengths).all() or (spreads[lengths == 0] > 0).any():
                raise DataError(
                    "the weighted data is beyond the range of float64; scale X, y or sample_weight"
                )
            total = total.merge(Moments(weight, origin + offset, lengths))
    return CountedMoments(design.count, total)
