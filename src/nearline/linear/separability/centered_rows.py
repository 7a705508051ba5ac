"""The rows of a question of separability, measured from a centre so that an offset costs no digits."""

import numpy as np

from nearline.linear.design.design import Design
from nearline.linear.design.plane import Plane
from nearline.runtime.arrays import Array

_SAMPLE_ROWS = 101  # whose medians are the centre
_WIDEST_HALF_RANGE = 1e307  # a column that is wider is not centred, since a difference could overflow
_WIDEST_EXPONENT = 1000  # of a unit, so that it and its inverse are normal floats
_LARGEST_SCORE_EXPONENT = 900  # of one term of a score, which leaves room for any sum of them
_LEAST_EXPONENT = -1074  # of any float


def units_of(centered: Array) -> Array:
    """A power of two for each column, near its largest magnitude."""
    _, exponents = np.frexp(np.abs(centered).max(axis=0))
    return np.ldexp(1.0, exponents.clip(-_WIDEST_EXPONENT, _WIDEST_EXPONENT))


class CenteredRows:
    """Dense rows, with a `center` among them, and each column's `reach`: its largest distance from that."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.count = design.count
        self.width = design.width
        low = np.min(design.X, axis=0).astype(np.float64)
        high = np.max(design.X, axis=0).astype(np.float64)
        sample = design.rows(np.arange(0, self.count, -(-self.count // _SAMPLE_ROWS)))
        medians = np.sort(sample, axis=0)[len(sample) // 2]
        self.center = np.where(high / 2 - low / 2 < _WIDEST_HALF_RANGE, medians, 0)
        self.reach = np.maximum(high - self.center, self.center - low)

    def centered(self, numbers: Array) -> Array:
        """The rows with these numbers, less the centre."""
        return self.design.rows(numbers) - self.center

    def in_range(self, normal: Array) -> Array:
        """The normal scaled by a power of two: to a largest entry near 1, or less if a score could overflow."""
        is_used = normal != 0
        exponents = np.frexp(normal)[1][is_used] - 1
        extents = np.frexp(np.maximum(self.reach, np.abs(self.center)))[1][is_used]
        excess = np.maximum(exponents, exponents + extents - _LARGEST_SCORE_EXPONENT)
        return np.ldexp(normal, -excess.max(initial=_LEAST_EXPONENT))

    def along(self, normal: Array, level: float = 0.0) -> Array:
        """(x − centre)·normal + level for every row x."""
        return self.design.project(Plane(self.center, normal[None], np.array([level])))[:, 0]
