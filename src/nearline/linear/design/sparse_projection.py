"""The values of planes at sparse rows.

Subtracting a plane's origin first would fill every cell. So x·w and origin·w are summed apart, in twice the
precision of float64, which keeps the digits that a large offset cancels.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearline.linear.design.plane import Plane
from nearline.linear.numerics.extended import add_product
from nearline.runtime.arrays import Array, frozen
from nearline.runtime.errors import DataError
from nearline.runtime.kernels.compile import kernel
from nearline.runtime.parallel.threads import spans
from nearline.runtime.simd import fill, lane_sum

_PRODUCTS_PER_CALL = 1 << 25  # about a tenth of a second, after which Ctrl-C is heard


class _Extended(NamedTuple):
    """Numbers as high + low."""

    high: Array
    low: Array


def sparse_projections(X: sparse.csr_array, plane: Plane, batches: list[slice]) -> Iterator[Array]:
    """The plane's values at each batch of the rows of `X`, a checked CSR array. The plane's arrays are `frozen`."""
    origin = plane.origin
    weights = plane.weights
    levels = plane.levels
    if not origin.any():
        by_column = np.ascontiguousarray(weights.T)
        for batch in batches:
            yield (X if len(batches) == 1 else X[batch]) @ by_column + levels
        return
    if weights.shape != (len(levels), X.shape[1]) or len(origin) != X.shape[1]:
        raise DataError("the plane does not fit the columns of X")
    at_zero = _Extended(np.empty(len(levels)), np.empty(len(levels)))
    _values_at_zero(origin, weights, levels, at_zero)
    columns = frozen(X.indices)
    values = frozen(X.data, np.float64)
    rows_per_call = _PRODUCTS_PER_CALL // (len(levels) * (X.nnz // X.shape[0] + 1))
    for batch in batches:
        result = np.empty((batch.stop - batch.start, len(levels)))
        for span in spans(len(result), rows_per_call):
            starts = frozen(X.indptr[batch.start + span.start : batch.start + span.stop + 1])
            _project(starts, columns, values, weights, at_zero, result[span])
        yield result


@kernel
def _values_at_zero(origin: Array, weights: Array, levels: Array, at_zero: _Extended) -> None:
    """Write levels − origin·weights for each output."""
    for output in range(len(weights)):
        total = fill(levels[output], 1, 1)
        low = fill(0.0, 1, 1)
        for j in range(len(origin)):
            total, low = add_product(total, low, fill(-origin[j], 1, 1), weights[output, j], 0.0)
        at_zero.high[output] = lane_sum(total)
        at_zero.low[output] = lane_sum(low)


@kernel
def _project(
    starts: Array, columns: Array, values: Array, weights: Array, at_zero: _Extended, result: Array
) -> None:
    """Write at_zero + x·weights for each row x of a CSR array, and each output."""
    for i in range(len(result)):
        for output in range(len(weights)):
            total = fill(at_zero.high[output], 1, 1)
            low = fill(at_zero.low[output], 1, 1)
            for cell in range(starts[i], starts[i + 1]):
                total, low = add_product(
                    total, low, fill(values[cell], 1, 1), weights[output, columns[cell]], 0.0
                )
            result[i, output] = lane_sum(total + low)
