"""LAPACK's factorisations, called so that Ctrl-C is heard during a large one.

Some of SciPy's wrappers hold the GIL, and no signal enters any of them. So a large problem is either cut into steps,
or given to a routine that releases the GIL, on a thread that can be left behind.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from nearline.runtime.arrays import Array
from nearline.runtime.threads import aside, spans

# Multiply-adds that take a few tenths of a second at the most.
_STEP = 1 << 31
_PANEL = 32  # columns that LAPACK factorises together


def _work(matrix: Array) -> int:
    return int(matrix.size * min(matrix.shape))


def qr(matrix: Array, **options: Any) -> Any:
    """As `scipy.linalg.qr`."""
    factorise = partial(linalg.qr, matrix, check_finite=False, **options)
    return aside(factorise) if 4 * _work(matrix) > _STEP else factorise()


def svd(matrix: Array, vectors: bool = True) -> Any:
    """The thin singular value decomposition, or only its values."""
    factorise = partial(np.linalg.svd, matrix, full_matrices=False, compute_uv=vectors)
    return aside(factorise) if 16 * _work(matrix) > _STEP else factorise()


def cholesky(matrix: Array) -> Array:
    """The upper factor, from the upper triangle."""
    if _work(matrix) > 4 * _STEP:
        return aside(partial(np.linalg.cholesky, matrix.T)).T
    return linalg.cholesky(matrix, check_finite=False)


def solve_triangular(triangle: Array, sides: Array, trans: str = "N") -> Array:
    """For an upper triangle, and a matrix of right-hand sides."""
    steps = spans(sides.shape[1], _STEP // max(triangle.size, 1)) or [slice(None)]
    solved = [linalg.solve_triangular(triangle, sides[:, span], trans, check_finite=False) for span in steps]
    return solved[0] if len(solved) == 1 else np.hstack(solved)


def reflect(matrix: Array, width: int) -> Array:
    """Householder reflections make the first `width` columns triangular, and leave scraps below it.

    `matrix` must be in Fortran order, and is overwritten.
    """
    rows, depth = len(matrix), min(len(matrix), width)
    for step in spans(depth, max(_PANEL, int(np.sqrt(_STEP / rows)))):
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
