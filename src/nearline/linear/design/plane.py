"""A fitted linear function, which is what every linear model predicts from."""

from typing import NamedTuple, Self

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.runtime.saved import Fields, saved_array


class Plane(NamedTuple):
    """The function (φ − origin)·weights + levels of the features φ, for each output.

    With the origin among the rows, subtracting it first keeps the digits that a large offset would cancel.
    """

    origin: Array  # (width,)
    weights: Array  # (outputs, width)
    levels: Array  # (outputs,)

    @classmethod
    def of_coefficients(cls, coefficients: Array) -> Self:
        """The plane whose origin is 0, from a row [weights, intercept] for each output. It shares their memory."""
        return cls(np.zeros(coefficients.shape[1] - 1), coefficients[:, :-1], coefficients[:, -1])

    def for_kernels(self) -> "Plane":
        """The same plane, in `frozen` arrays of float64."""
        return Plane(
            frozen(self.origin, np.float64), frozen(self.weights, np.float64), frozen(self.levels, np.float64)
        )

    def saved(self) -> Fields:
        """The plane as a model file holds it."""
        return {"origin": self.origin, "weights": self.weights, "levels": self.levels}

    @classmethod
    def restored(cls, state: Fields, width: int) -> Self:
        """The plane in `width` features that a model file holds."""
        weights = saved_array(state, "weights", (None, width))
        return cls(
            origin=saved_array(state, "origin", (width,)),
            weights=weights,
            levels=saved_array(state, "levels", (len(weights),)),
        )
