"""Work on symmetric matrices, of which only the upper triangle is read, with NumPy's BLAS alone.

NumPy and SciPy each bring their own OpenBLAS, whose threads spin for a while after every call. A loop that takes turns
between the two has them fight for the cores, and takes twice as long. These functions are for loops that multiply
matrices with NumPy.
"""

from functools import partial

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.parallel.threads import run_interruptibly, spans

_BLOCK = 64  # lines, below which a product gains nothing from being cut up
_MOST_PROMPT_LINES = 2000  # a larger matrix takes over a few tenths of a second


def inverse_root(matrix: Array) -> Array:
    """The upper triangle U for which U Uᵀ is the inverse of a positive definite matrix."""
    work = partial(_inverse_root, matrix)
    return run_interruptibly(work) if len(matrix) > _MOST_PROMPT_LINES else work()


def _inverse_root(matrix: Array) -> Array:
    triangle = np.linalg.cholesky(matrix.T).T
    _invert(triangle)
    return triangle


def _invert(triangle: Array) -> None:
    """Invert an upper triangle in place, by halves."""
    if len(triangle) <= _BLOCK:
        triangle[:] = np.linalg.inv(triangle)
        return
    half = len(triangle) // 2
    _invert(triangle[:half, :half])
    _invert(triangle[half:, half:])
    triangle[:half, half:] = -(triangle[:half, :half] @ triangle[:half, half:]) @ triangle[half:, half:]


def symmetric_product(matrix: Array, vectors: Array) -> Array:
    """The product of a symmetric matrix and some columns."""
    product = np.zeros(vectors.shape)
    for span in spans(len(matrix), 2 * _BLOCK):
        corner = matrix[span, span]
        beside = matrix[span, span.stop :]
        product[span] += (np.triu(corner) + np.triu(corner, 1).T) @ vectors[span] + beside @ vectors[
            span.stop :
        ]
        product[span.stop :] += beside.T @ vectors[span]
    return product
