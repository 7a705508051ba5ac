"""LAPACK's factorisations, called so that Ctrl-C is heard during a large one.

Some of SciPy's wrappers hold the GIL, and no signal enters any of them. So a large problem is either cut into steps,
or given to a routine that releases the GIL, on a thread that can be left behind.
"""

import math
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import linalg

from nearline.linear.numerics.extended import norms
from nearline.runtime.arrays import Array
from nearline.runtime.parallel.threads import run_interruptibly, spans

# Multiply-adds that take a few tenths of a second at the most.
_STEP = 1 << 31
_PANEL = 32  # columns that LAPACK factorises together
# With fewer multiply-adds, SciPy's wrapper takes longer than the factorisation.
_TINY = 1 << 15
# How long each factorisation takes, roughly, in units of `_work`.
_QR_COST = 4
_SVD_COST = 16
_CHOLESKY_COST = 1 / 4


class Triangularised(NamedTuple):
    """What a QR factorisation leaves of [features | targets]."""

    factor: Array  # R, down to the last feature's row
    remainder: Array  # the length of each target below that row


def _work(matrix: Array) -> int:
    """About the number of multiply-adds in a factorisation of the matrix."""
    return int(matrix.size * min(matrix.shape))


def qr(matrix: Array, mode: Literal["economic", "r"], *, pivoting: bool = False) -> tuple[Array, ...]:
    """The QR factorisation, with the arguments and results of `scipy.linalg.qr`."""
    if mode == "economic" and 0 < matrix.shape[1] <= min(len(matrix), _PANEL) and _work(matrix) <= _TINY:
        return _tiny_qr(matrix, pivoting=pivoting)
    factorise = partial(linalg.qr, matrix, mode=mode, pivoting=pivoting, check_finite=False)
    return run_interruptibly(factorise) if _QR_COST * _work(matrix) > _STEP else factorise()


def _tiny_qr(matrix: Array, *, pivoting: bool) -> tuple[Array, ...]:
    """The thin factors of a tall matrix, straight from LAPACK."""
    if pivoting:
        reflectors, order, scales = linalg.lapack.dgeqp3(matrix)[:3]
    else:
        reflectors, scales = linalg.lapack.dgeqrf(matrix)[:2]
    triangle = upper(reflectors[: matrix.shape[1]])
    rotation = linalg.lapack.dorgqr(reflectors, scales)[0]
    return (rotation, triangle, order - 1) if pivoting else (rotation, triangle)


def upper(matrix: Array) -> Array:
    """The upper triangle of a matrix, with a third of the overhead of `numpy.triu`."""
    return np.where(np.arange(len(matrix))[:, None] > np.arange(matrix.shape[1]), 0.0, matrix)


def svd(matrix: Array, *, vectors: bool = True) -> Any:
    """The thin singular value decomposition, or only its values."""
    factorise = partial(np.linalg.svd, matrix, full_matrices=False, compute_uv=vectors)
    return run_interruptibly(factorise) if _SVD_COST * _work(matrix) > _STEP else factorise()


def cholesky(matrix: Array) -> Array:
    """The upper Cholesky factor of a symmetric matrix, of which only the upper triangle is read."""
    if _CHOLESKY_COST * _work(matrix) > _STEP:
        return run_interruptibly(partial(np.linalg.cholesky, matrix.T)).T
    return linalg.cholesky(matrix, check_finite=False)


def solve_triangular(triangle: Array, sides: Array, *, transposed: bool = False) -> Array:
    """Solve with an upper triangle that has no 0 on its diagonal, or its transpose, for each column of `sides`.

    It calls BLAS, because OpenBLAS's version of LAPACK's routine wakes all its threads for the smallest problem.
    """
    if not sides.size:
        return np.zeros(sides.shape)
    solve = partial(linalg.blas.dtrsm, 1.0, np.asfortranarray(triangle), trans_a=transposed)
    if triangle.size * sides.shape[1] <= _STEP:
        return solve(sides)
    return np.hstack([solve(sides[:, span]) for span in spans(sides.shape[1], _STEP // triangle.size)])


def inverse_triangle(triangle: Array) -> Array:
    """The inverse of an upper triangle that has no 0 on its diagonal."""
    return solve_triangular(triangle, np.eye(len(triangle)))


def triangularise(matrix: Array, targets: int = 0) -> Triangularised:
    """Factorise [features | targets] as far as the features go. The matrix may be overwritten."""
    width = matrix.shape[1] - targets
    matrix = np.asfortranarray(matrix)
    depth = min(len(matrix), width)
    if depth == 0:
        return Triangularised(matrix[:0], norms(matrix[:, width:]))
    matrix = _reflect(matrix, width)
    return Triangularised(upper(matrix[:depth]), norms(matrix[depth:, width:]))


def _reflect(matrix: Array, width: int) -> Array:
    """Make the first `width` columns triangular by Householder reflections, which are left below the diagonal.

    `matrix` must be in Fortran order, and is overwritten.
    """
    rows = len(matrix)
    depth = min(rows, width)
    if width == matrix.shape[1] and _work(matrix) <= _TINY:
        return linalg.lapack.dgeqrf(matrix, overwrite_a=True)[0]
    for step in spans(depth, max(_PANEL, math.isqrt(_STEP // rows))):
        below = matrix[step.start :]
        reflectors, blocks, _ = linalg.lapack.dgeqrt(
            min(_PANEL, step.stop - step.start), below[:, step], overwrite_a=True
        )
        below[:, step] = reflectors
        rest = below[:, step.stop :]
        for span in spans(rest.shape[1], _STEP // reflectors.size):
            rest[:, span] = linalg.lapack.dgemqrt(
                reflectors, blocks, rest[:, span], trans="T", overwrite_c=True
            )[0]
    return matrix
