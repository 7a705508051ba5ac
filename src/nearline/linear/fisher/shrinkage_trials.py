"""What Fisher's discriminant predicts under each of several shrinkages, for little more than the cost of one.

The scatter within the classes is formed once, and each shrinkage then needs one Cholesky factorisation. That squares
the condition number, which the estimator itself avoids, but these predictions only choose a setting.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import sparse

from nearline.linear.numerics import dense
from nearline.runtime.arrays import Array
from nearline.runtime.parallel.threads import run_interruptibly, spans
from nearline.runtime.progress import tick

_SCORES_AT_ONCE = 1 << 18
_LEAST_SHRINKAGE = 1e-9  # in place of none; it is well above the rounding of a singular scatter


def predictions_by_shrinkage(
    X: Array, y: Array, queries: Array, shrinkages: Sequence[float], *, is_balanced: bool
) -> Array:
    """The class of each query under each shrinkage, of shape (shrinkages, queries), from the rows X of classes y."""
    classes, numbers, counts = np.unique(y, return_inverse=True, return_counts=True)
    origin = X.mean(axis=0)
    unit = np.abs(X - origin).max() or 1.0  # keeps the squares in range
    X = (X - origin) / unit
    queries = (queries - origin) / unit
    width = X.shape[1]
    if width > len(X):  # every discriminant lies in the span of the rows
        span, _ = dense.qr(X.T, mode="economic")
        X = X @ span
        queries = queries @ span
    membership = sparse.csr_array((1 / counts[numbers], (numbers, np.arange(len(y)))))
    means = membership @ X
    X -= means[numbers]
    covariance = run_interruptibly(partial(np.matmul, X.T, X)) / len(X)
    mean_variance = np.trace(covariance) / width or _LEAST_SHRINKAGE
    log_priors = np.zeros(len(counts)) if is_balanced else np.log(counts)

    predictions = np.empty((len(shrinkages), len(queries)), np.intp)
    for own, shrinkage in zip(predictions, shrinkages, strict=True):
        tick()
        shrunk = (1 - shrinkage) * covariance
        shrunk[np.diag_indices_from(shrunk)] += max(shrinkage, _LEAST_SHRINKAGE) * mean_variance
        root = dense.cholesky(shrunk)
        whitened_means = dense.solve_triangular(root, means.T, transposed=True)
        weights = dense.solve_triangular(root, whitened_means)
        levels = log_priors - np.sum(whitened_means**2, axis=0) / 2
        for run in spans(len(queries), _SCORES_AT_ONCE // len(classes)):
            own[run] = classes[np.argmax(queries[run] @ weights + levels, axis=1)]
    return predictions
