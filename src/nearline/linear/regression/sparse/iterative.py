"""Least squares for sparse input that is too wide for a summary."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearline.linear.design.plane import Plane
from nearline.linear.numerics.extended import power_of_two_below
from nearline.linear.regression.sparse.columns import StandardColumns
from nearline.linear.regression.sparse.minimum_norm import MinimumNorm
from nearline.linear.regression.sparse.problem import SparseProblem
from nearline.runtime.arrays import Array

# A summary costs rows × columns² products, however few cells are filled. These keep that to some seconds.
_WIDEST = 1000
_MOST_PRODUCTS = 1e11
# Exact arithmetic would need min(rows, columns) iterations. Rounding delays LSMR, and so does a change of the bounds.
_ITERATIONS_PER_COLUMN = 4
_LEAST_LIMIT = 1000


class SparseFit(NamedTuple):
    """A plane found by iterations, and how far it can be trusted."""

    plane: Plane
    iterations: Array  # (targets,)
    is_optimal: bool  # for all targets
    is_minimum_norm: bool  # in the user's units, for all targets; not asked of non-negative coefficients


def is_too_wide(X: object, *, in_parts: bool = False) -> bool:
    """Whether a summary, which treats every cell as filled, would cost too much."""
    if not isinstance(X, sparse.sparray | sparse.spmatrix):
        return False
    rows, columns = X.shape
    return bool(columns > _WIDEST or (not in_parts and rows * columns**2 > _MOST_PRODUCTS))


@np.errstate(all="ignore")  # an overflow fails the check of optimality, or shows in the coefficients
def solve_sparse(
    X: sparse.csr_array,
    y: Array,
    weights: Array,
    alphas: Array,
    *,
    intercept: bool,
    positive: bool,
    max_iter: int | None,
) -> SparseFit:
    """Minimise Σ ω (y − f(x))² + alpha·‖coefficients‖² for each column of `y` and its alpha."""
    relative = weights / weights.max()
    shares = relative / relative.sum()
    root_weight = np.sqrt(weights.max()) * np.sqrt(relative.sum())
    if not shares.all():
        kept = np.flatnonzero(shares)
        X = X[kept]
        y = y[kept]
        shares = shares[kept]
    columns = StandardColumns.of(X, shares, centre=intercept)
    limit = max_iter or max(_LEAST_LIMIT, _ITERATIONS_PER_COLUMN * min(X.shape))
    coefficients = np.zeros((len(alphas), X.shape[1]))
    levels = np.zeros(len(alphas))
    iterations = np.zeros(len(alphas), np.intp)
    is_optimal = is_minimum_norm = True
    for alpha in np.unique(alphas):
        problem = SparseProblem(columns, np.sqrt(alpha) / root_weight, limit)
        minimum_norm = None if positive else MinimumNorm(problem)
        for number in np.flatnonzero(alphas == alpha):
            centred, mean, unit = _standard_target(y[:, number], shares, centre=intercept)
            target = problem.stacked(columns.roots * centred)
            if minimum_norm is None:
                solution = problem.solve_positive(target)
            else:
                solution, is_minimum = minimum_norm.solve(target)
                is_minimum_norm &= is_minimum
            is_optimal &= solution.is_optimal
            iterations[number] = solution.iterations
            coefficients[number] = solution.coefficients * unit / problem.lengths
            levels[number] = mean - coefficients[number] @ columns.rest
    return SparseFit(Plane(columns.origin, coefficients, levels), iterations, is_optimal, is_minimum_norm)


def _standard_target(y: Array, shares: Array, *, centre: bool) -> tuple[Array, float, float]:
    """(y − mean) / unit, with that mean and that unit, which is a power of two near the largest value."""
    unit = float(power_of_two_below(np.abs(y).max()))
    scaled = y / unit
    if not centre:
        return scaled, 0.0, unit
    origin = scaled[np.argmax(shares)]  # a constant target becomes exactly 0
    shifted = scaled - origin
    offset = shares @ shifted
    return shifted - offset, float(origin + offset) * unit, unit
