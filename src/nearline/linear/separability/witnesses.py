"""Proofs that a plane separates two classes, and that their convex hulls meet. Neither uses a tolerance.

Both rest on one fact. A sum of n products, each of whose factors has had one rounding, computed in any order, is
within (n + 2)·u of exact, relative to the sum of the products' magnitudes, where u = 2⁻⁵³ (Higham, 2002, §3.1).
`_slack` allows twice that, which covers the rounding of the bound itself. `_UNDERFLOW` covers subnormal results.
"""

from fractions import Fraction

import numpy as np

from nearline.linear.design.design import Design
from nearline.linear.numerics.extended import exact, rounded
from nearline.linear.separability.hulls import units_of
from nearline.runtime.arrays import Array
from nearline.runtime.parallel import threads as pool

_UNDERFLOW = 1e-300
# A score whose bound is looser than this share of it is computed exactly, so that a margin has ten good digits.
_LOOSE = 1e-10
_ROWS_AT_ONCE = 256


def _slack(terms: int) -> float:
    return (terms + 4) * 2.0**-52


class Points:
    """Rows, with a centre that keeps an offset from costing digits, and each column's reach from it."""

    def __init__(self, design: Design) -> None:
        self.design, self.count, self.width = design, design.count, design.width
        low, high = (extreme(design.X, axis=0).astype(np.float64) for extreme in (np.min, np.max))
        sample = design.rows(np.arange(0, self.count, -(-self.count // 101)))
        self.center = np.where(high / 2 - low / 2 < 1e307, np.sort(sample, axis=0)[len(sample) // 2], 0)
        self.reach = np.maximum(high - self.center, self.center - low)

    def centered(self, rows: Array) -> Array:
        return self.design.rows(rows) - self.center

    def in_range(self, normal: Array) -> Array:
        """Scaled by a power of two: to a largest entry near 1, or less if a score could overflow."""
        exponents = np.frexp(normal)[1][normal != 0] - 1
        extents = np.frexp(np.maximum(self.reach, np.abs(self.center)))[1][normal != 0]
        return np.ldexp(normal, -np.maximum(exponents, exponents + extents - 900).max(initial=-1074))

    def along(self, normal: Array, level: float = 0.0) -> Array:
        """(x − centre)·normal + level for every row."""
        return self.design.project(self.center, normal[None], np.array([level]))[:, 0]


def least_score(points: Points, is_positive: Array, coef: Array, intercept: float) -> float:
    """A lower bound, good to ten digits, on the least y (coef·x + intercept). It is 0 unless that is positive."""
    exact_coef, signs = exact(coef), np.where(is_positive, 1, -1)
    level = float(exact(points.center) @ exact_coef + Fraction(intercept))
    scores, slack = points.along(coef, level) * signs, _slack(points.width + 1)
    widest = slack * (points.reach @ np.abs(coef) + abs(level)) + _UNDERFLOW
    if scores.min() + widest <= 0:
        return 0.0
    contenders, least = np.flatnonzero(scores <= scores.min() + 3 * widest), np.inf
    for rows in (contenders[span] for span in pool.spans(len(contenders), _ROWS_AT_ONCE)):
        errors = slack * (np.abs(points.centered(rows)) @ np.abs(coef) + abs(level)) + _UNDERFLOW
        bounds = scores[rows] - errors
        loose = np.flatnonzero(
            (errors > _LOOSE * scores[rows]) & (bounds < min(least, (scores[rows] + errors).min()))
        )
        exactly = (exact(points.design.rows(rows[loose])) @ exact_coef + Fraction(intercept)) * signs[
            rows[loose]
        ]
        bounds[loose] = np.nextafter(rounded(exactly), -np.inf)
        if (least := min(least, bounds.min())) <= 0:
            return 0.0
    return float(least)


def enclosed_weights(rows: Array, is_positive: Array) -> Array | None:
    """Positive weights that sum to 1 in each class and give both the same mean, if they can be proved to exist.

    They solve M λ = e. For any matrix R with ‖I − RM‖ ≤ α < 1, M is invertible, and λ is within
    ‖R (e − M λ̃)‖ / (1 − α) of any guess λ̃ (Rump, 2010, §10). It is enough that every λ̃ exceeds that.
    """
    varying = (rows != rows[0]).any(axis=0)  # the two sums already settle a constant column
    if np.count_nonzero(varying) + 2 != len(rows) or np.abs(rows).max() > 1e300:
        return None
    centered = rows - rows[0]
    matrix = np.vstack(
        [(centered / units_of(centered)).T[varying] * np.where(is_positive, 1, -1), is_positive, ~is_positive]
    )
    wanted, slack = np.repeat([0.0, 1.0], [len(rows) - 2, 2]), _slack(len(rows) + 1)
    try:
        inverse, guess = np.linalg.inv(matrix), np.linalg.solve(matrix, wanted)
    except np.linalg.LinAlgError:
        return None
    with np.errstate(all="ignore"):
        sizes = np.abs(matrix) + _UNDERFLOW / slack
        defect = np.abs(np.eye(len(rows)) - inverse @ matrix) + slack * np.abs(inverse) @ sizes
        residual = np.abs(wanted - matrix @ guess) + slack * (sizes @ np.abs(guess) + wanted)
        # With α ≤ 1/4, the factor 2 covers 1 / (1 − α) and the rounding of these sums of positive terms.
        is_proved = defect.sum(axis=1).max() <= 0.25 and guess.min() > 2 * (np.abs(inverse) @ residual).max()
    return guess if is_proved else None
