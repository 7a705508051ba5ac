"""Iterative refinement, which takes a least-squares solution from the summary's accuracy to the last digit.

Each step computes the gradient on the rows themselves, in twice the precision of float64, and takes a Newton step with
the summary's factor in place of the Hessian's. The gradient is of the rows as given, so the steps converge on the exact
solution for the user's floats. Each gains about as many digits as the first solution had. Usually one is enough.
"""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from nearline.linear.numerics.extended import ROUNDOFF, exact, power_of_two_below, rounded
from nearline.linear.regression import residuals
from nearline.linear.summary.observations import Observations
from nearline.linear.summary.summary import Summary
from nearline.runtime.arrays import Array
from nearline.runtime.parallel.parts import Parts

_MOST_CORRECTIONS = 8
# A step leaves this share of the error, times the condition number, and again times that number if it is low enough
# for the summary to have come from cross-products.
_STEP_ROUNDING = 64 * ROUNDOFF
_MOST_SQUARED_CONDITION = 1e3
# An error of this share of the target's length is four digits below the last one of float64.
_INVISIBLE_ERROR = 1e-20


class ExactSolution(NamedTuple):
    """The solution for one target."""

    fractions: Array  # [weights, intercept]
    residual_norm: float


class Refiner(NamedTuple):
    """The rows of a fit, with what the solver found from their summary."""

    parts: Parts[Observations]
    summary: Summary
    has_intercept: bool
    alpha: float
    covariance_root: Array  # R, where R·Rᵀ is the inverse of the Hessian
    condition: float

    def refine(self, start: ExactSolution, target: int, target_norm: float) -> ExactSolution:
        """Correct a solution until the next correction could not show, or does not help."""
        summary = self.summary
        alpha = self.alpha
        means = exact(summary.origin[0, : summary.width]) + exact(summary.offset[0, : summary.width])
        weight = float(summary.weights[0])
        unit = float(power_of_two_below(target_norm / np.sqrt(weight)))  # of the residuals
        share_left = min(1.0, _STEP_ROUNDING * self.condition * min(self.condition, _MOST_SQUARED_CONDITION))
        best = start
        solution = start.fractions
        last_size = np.inf
        for _ in range(_MOST_CORRECTIONS):
            high = rounded(solution)
            if not np.isfinite(high).all():
                break
            sums = residuals.residual_sums(self.parts, target, high, rounded(solution - exact(high)), unit)
            if sums is None:
                break
            penalty_slopes = Fraction(alpha) * solution[:-1] / Fraction(unit)
            step = self.covariance_root.T @ rounded(sums.by_feature - means * sums.total - penalty_slopes)
            size = float(np.linalg.norm(step))
            if not size < last_size:
                break
            best = ExactSolution(solution, unit * np.sqrt(sums.squares))
            last_size = size
            change = self.covariance_root @ step * unit
            mean_residual = sums.total / Fraction(weight) if self.has_intercept else Fraction(0)
            intercept_change = mean_residual * Fraction(unit) - means @ exact(change)
            solution = solution + np.append(exact(change), intercept_change)
            if share_left * size * self.condition <= _INVISIBLE_ERROR * target_norm / unit:
                # The new sum of squares follows without another pass: the objective has fallen by the square of
                # the step, and the penalty's part in that is known.
                fall = size**2 + weight * float(mean_residual) ** 2
                if alpha:
                    moved = change / unit
                    fall += alpha * moved @ (2 * high[:-1] / unit + moved)
                return ExactSolution(solution, unit * np.sqrt(max(sums.squares - fall, 0.0)))
        return best
