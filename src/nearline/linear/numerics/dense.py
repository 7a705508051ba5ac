"""LAPACK's factorisations, called so that Ctrl-C is heard during a large one.

Some of SciPy's wrappers hold the GIL, and no signal enters any of them. So a large problem is either cut into steps,
or given to a routine that releases the GIL, on a thread that can be left behind.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from nearline.runtime.arrays import Array
from nearline.runtime.parallel.threads import run_interruptibly, spans

# Multiply-adds that take a few tenths of a second at the most.
_STEP = 1 << 31
_PANEL = 32  # columns that LAPACK factorises together
# With fewer multiply-adds, SciPy's wrapper takes longer than the factorisation.
_TINY = 1 << 15


def _work(matrix: Array) -> int:
    return int(matrix.size * min(matrix.shape))


def qr(matrix: Array, mode: str, pivoting: bool = False) -> Any:
    """As `scipy.linalg.qr`, whose `mode` is "economic" or "r"."""
    if mode == "economic" and 0 < matrix.shape[1] <= min(len(matrix), _PANEL) and _work(matrix) <= _TINY:
        return _tiny_qr(matrix, pivoting)
    factorise = partial(linalg.qr, matrix, mode=mode, pivoting=pivoting, check_finite=False)
    return run_interruptibly(factorise) if 4 * _work(matrix) > _STEP else factorise()


def _tiny_qr(matrix: Array, pivoting: bool) -> tuple[Array, ...]:
    """The thin factors of a tall matrix, straight from LAPACK."""
    if pivoting:
        reflectors, order, scales = linalg.lapack.dgeqp3(matrix)[:3]
    else:
        reflectors, scales = linalg.lapack.dgeqrf(matrix)[:2]
    triangle = upper(reflectors[: matrix.shape[1]])
    rotation = linalg.lapack.dorgqr(reflectors, scales)[0]
    return (rotation, triangle, order - 1) if pivoting else (rotation, triangle)


def upper(matrix: Array) -> Array:
    """As `numpy.triu`, with a third of its overhead."""
    return np.where(np.arange(len(matrix))[:, None] > np.arange(matrix.shape[1]), 0.0, matrix)


def svd(matrix: Array, vectors: bool = True) -> Any:
    """The thin singular value decomposition, or only its values."""
    factorise = partial(np.linalg.svd, matrix, full_matrices=False, compute_uv=vectors)
    return run_interruptibly(factorise) if 16 * _work(matrix) > _STEP else factorise()


def cholesky(matrix: Array) -> Array:
    """The upper factor, from the upper triangle."""
    if _work(matrix) > 4 * _STEP:
        return run_interruptibly(partial(np.linalg.cholesky, matrix.T)).T
    return linalg.cholesky(matrix, check_finite=False)


def solve_triangular(triangle: Array, sides: Array, trans: str = "N") -> Array:
    """For an upper triangle with no 0 on its diagonal, and a matrix of right-hand sides.

    It calls BLAS, because OpenBLAS's version of LAPACK's routine wakes all its threads for the smallest problem.
    """
    if not sides.size:
        return np.zeros(sides.shape)
    solve = partial(linalg.blas.dtrsm, 1.0, np.asfortranarray(triangle), trans_a=trans == "T")
    if triangle.size * sides.shape[1] <= _STEP:
        return solve(sides)
    return np.hstack([solve(sides[:, span]) for span in spans(sides.shape[1], _STEP // triangle.size)])


def reflect(matrix: Array, width: int) -> Array:
    """Householder reflections make the first `width` columns triangular, and leave scraps below it.

    `matrix` must be in Fortran order, and is overwritten.
    """
    rows, depth = len(matrix), min(len(matrix), width)
    if width == matrix.shape[1] and _work(matrix) <= _TINY:
        return linalg.lapack.dgeqrf(matrix, overwrite_a=True)[0]
    for step in spans(depth, max(_PANEL, math.isqrt(_STEP // rows))):
        below = matrix[step.start :]
        reflectors, blocks, _ = linalg.lapack.dgeqrt(
            min(_PANEL, step.stop - step.start), below[:, step], overwrite_a=True
        )
        below[:, step], rest = reflectors, below[:, step.stop :]
        for span in spans(rest.shape[1], _STEP // reflectors.size):
            rest[:, span] = linalg.lapack.dgemqrt(
                reflectors, blocks, rest[:, span], trans="T", overwrite_c=True
            )[0]
    return matrix
