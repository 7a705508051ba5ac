"""Least squares for sparse input that is too wide for a summary."""

import numpy as np
from scipy import optimize, sparse
from scipy.sparse.linalg import LinearOperator, lsmr

from nearline.linear.least_squares import Plane
from nearline.runtime.arrays import Array

_WIDEST = 1000
_MOST_PRODUCTS = 1e11
_TOLERANCE = 1e-12


def is_too_wide(X: object, in_parts: bool = False) -> bool:
    """Whether a summary, which treats every cell as filled, would cost too much."""
    if not isinstance(X, sparse.sparray | sparse.spmatrix):
        return False
    return bool(X.shape[1] > _WIDEST or (not in_parts and X.shape[0] * X.shape[1] ** 2 > _MOST_PRODUCTS))


def solve_sparse(
    X: sparse.csr_array,
    y: Array,
    weights: Array,
    alphas: Array,
    intercept: bool,
    positive: bool,
    max_iter: int | None,
) -> tuple[Plane, Array, bool]:
    """The plane, the iterations for each target, and whether all converged. `X` is centred only implicitly."""
    roots, shares = np.sqrt(weights), weights / weights.sum() * intercept
    origin, levels = X.T @ shares, shares @ y
    centred = LinearOperator(
        X.shape,
        lambda w: roots * (X @ w - origin @ w),
        lambda r: X.T @ (roots * r) - origin * (roots @ r),
        dtype=np.float64,
    )
    limit, solve = max_iter or max(1000, 4 * min(X.shape)), _positive if positive else _free
    results = [solve(centred, roots * (y[:, t] - levels[t]), alpha, limit) for t, alpha in enumerate(alphas)]
    coefficients, iterations, converged = map(np.array, zip(*results, strict=True))
    return Plane(origin, coefficients, levels), iterations, bool(converged.all())


def _free(X: LinearOperator, y: Array, alpha: float, limit: int) -> tuple[Array, int, bool]:
    w, reason, iterations = lsmr(X, y, np.sqrt(alpha), _TOLERANCE, _TOLERANCE, conlim=1e14, maxiter=limit)[:3]
    return w, iterations, reason in (0, 1, 2, 4, 5)


def _positive(X: LinearOperator, y: Array, alpha: float, limit: int) -> tuple[Array, int, bool]:
    unit = np.linalg.norm(y) or 1.0

    def loss(w: Array) -> tuple[float, Array]:
        residuals = X.matvec(w) - y / unit
        return (residuals @ residuals + alpha * w @ w) / 2, X.rmatvec(residuals) + alpha * w

    options = {"maxiter": limit, "maxfun": 10 * limit, "ftol": 1e-16, "gtol": _TOLERANCE}
    result = optimize.minimize(
        loss, np.zeros(X.shape[1]), jac=True, method="L-BFGS-B", bounds=optimize.Bounds(0), options=options
    )
    return result.x * unit, result.nit, result.status != 1
