"""Proofs that a plane separates two classes, and that their convex hulls meet. Neither uses a tolerance.

Both rest on one fact. A sum of n products, each of whose factors has had one rounding, computed in any order, is
within (n + 2)·u of exact, relative to the sum of the products' magnitudes, where u = 2⁻⁵³ (Higham, 2002, §3.1).
`_slack` allows twice that, which covers the rounding of the bound itself. `_UNDERFLOW` covers subnormal results.
"""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from nearline.linear.numerics.extended import ROUNDOFF, exact, norm, rounded
from nearline.linear.separability.centered_rows import CenteredRows, units_of
from nearline.runtime.arrays import Array
from nearline.runtime.parallel import threads as pool

_UNDERFLOW = 1e-300
_LARGEST_VALUE = 1e300  # in rows whose differences cannot overflow
# A score whose bound is looser than this share of it is computed exactly, so that a margin has ten good digits.
_LOOSE = 1e-10
_ROWS_AT_ONCE = 256  # few, so that the least score so far spares later rows the exact arithmetic
# Where the gap is a few ulps of an offset, one multiple of a normal may have an intercept that another lacks.
_MULTIPLES = (1.0, 1.5, 1.25, 1.75, 1.125, 1.375, 1.625, 1.875)


class Separator(NamedTuple):
    """A plane that is proved to have every row strictly on its class's side."""

    coef: Array
    intercept: float
    least_score: float  # a proved lower bound on y (coef·x + intercept)

    @property
    def margin(self) -> float:
        """The distance from the plane to the nearest row."""
        return float(self.least_score / norm(self.coef))


def _slack(terms: int) -> float:
    """A bound on the relative rounding error of a sum of so many products."""
    return (terms + 4) * (2 * ROUNDOFF)


def halfway_separator(
    rows: CenteredRows, is_positive: Array, normal: Array, places: Array
) -> Separator | None:
    """The plane with this normal midway between the classes, if it can be proved to separate them.

    The `places` are those of the rows along the normal.
    """
    highest_negative = np.where(is_positive, -np.inf, places).argmax()
    lowest_positive = np.where(is_positive, places, np.inf).argmin()
    ends = exact(rows.design.rows(np.array([highest_negative, lowest_positive])))
    for multiple in _MULTIPLES:
        coef = normal * multiple + 0.0  # adding 0 turns −0 into 0
        low, high = ends @ exact(coef)
        intercept = float(-(low + high) / 2)
        if low < -Fraction(intercept) < high and (least := least_score(rows, is_positive, coef, intercept)):
            return Separator(coef, intercept, least)
    return None


def least_score(rows: CenteredRows, is_positive: Array, coef: Array, intercept: float) -> float:
    """A lower bound, good to ten digits, on the least y (coef·x + intercept). It is 0 unless that is positive."""
    exact_coef = exact(coef)
    signs = np.where(is_positive, 1, -1)
    level = float(exact(rows.center) @ exact_coef + Fraction(intercept))
    scores = rows.along(coef, level) * signs
    slack = _slack(rows.width + 1)
    largest_error = slack * (rows.reach @ np.abs(coef) + abs(level)) + _UNDERFLOW
    if scores.min() + largest_error <= 0:
        return 0.0
    # Two scores can change places if they are within two errors. The third covers the rounding of this test.
    contenders = np.flatnonzero(scores <= scores.min() + 3 * largest_error)
    least = np.inf
    for span in pool.spans(len(contenders), _ROWS_AT_ONCE):
        numbers = contenders[span]
        errors = slack * (np.abs(rows.centered(numbers)) @ np.abs(coef) + abs(level)) + _UNDERFLOW
        bounds = scores[numbers] - errors
        may_be_least = bounds < min(least, (scores[numbers] + errors).min())
        is_loose = (errors > _LOOSE * scores[numbers]) & may_be_least
        loose = numbers[is_loose]
        exact_scores = (exact(rows.design.rows(loose)) @ exact_coef + Fraction(intercept)) * signs[loose]
        bounds[is_loose] = np.nextafter(rounded(exact_scores), -np.inf)
        least = min(least, bounds.min())
        if least <= 0:
            return 0.0
    return float(least)


def enclosed_weights(rows: Array, is_positive: Array) -> Array | None:
    """Positive weights that sum to 1 in each class and give both the same mean, if they can be proved to exist.

    They solve M λ = e. For any matrix R with ‖I − RM‖ ≤ α < 1, M is invertible, and λ is within
    ‖R (e − M λ̃)‖ / (1 − α) of any guess λ̃ (Rump, 2010, §10). It is enough that every λ̃ exceeds that.
    """
    varying = (rows != rows[0]).any(axis=0)  # the two sums already settle a constant column
    if np.count_nonzero(varying) + 2 != len(rows) or np.abs(rows).max() > _LARGEST_VALUE:
        return None
    centered = rows - rows[0]
    signed = (centered / units_of(centered)).T[varying] * np.where(is_positive, 1, -1)
    matrix = np.vstack([signed, is_positive, ~is_positive])
    wanted = np.repeat([0.0, 1.0], [len(rows) - 2, 2])
    slack = _slack(len(rows) + 1)
    try:
        inverse = np.linalg.inv(matrix)
        guess = np.linalg.solve(matrix, wanted)
    except np.linalg.LinAlgError:
        return None
    with np.errstate(all="ignore"):
        sizes = np.abs(matrix) + _UNDERFLOW / slack
        defect = np.abs(np.eye(len(rows)) - inverse @ matrix) + slack * np.abs(inverse) @ sizes
        residual = np.abs(wanted - matrix @ guess) + slack * (sizes @ np.abs(guess) + wanted)
        # With α ≤ 1/4, the factor 2 covers 1 / (1 − α) and the rounding of these sums of positive terms.
        is_proved = defect.sum(axis=1).max() <= 0.25 and guess.min() > 2 * (np.abs(inverse) @ residual).max()
    return guess if is_proved else None
