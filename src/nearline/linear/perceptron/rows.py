"""The rows as the perceptron sees them: dense, sparse, or through a kernel.

Each form has `score(i, w)`, which is w·x_i; `move(i, step, w)`, which is w += step·x_i; `entries(i)` and `column(i, e)`
to list the columns that row i uses (−1 for a zero); and `fetch(i)`, a hint that row i comes soon.

Dense and sparse scores sum column j in lane j mod LANES, so they agree to the last bit.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from nearline.runtime.arrays import LINE_BYTES, Array, rounded_up
from nearline.runtime.kernels.compile import inline, kernel, methods
from nearline.runtime.simd import (
    Vector,
    fill,
    lane_sum,
    load,
    load_first,
    multiply_add,
    prefetch,
    store,
    to_float,
)

LANES = 16
_MOST_FETCHED = 256  # values of a row; beyond that the processor follows on by itself
_DOUBLES_PER_LINE = LINE_BYTES // 8
_FLOATS_PER_LINE = LINE_BYTES // 4
# The kinds of kernel function.
LINEAR, POLYNOMIAL, GAUSSIAN = range(3)


def padded(length: int) -> int:
    """The length rounded up to whole vectors."""
    return rounded_up(length, LANES)


@methods
class DenseRows(NamedTuple):
    """Rows of float32 or float64 in C order. The weights are `padded` with zeros."""

    values: Array

    def score(self, i: int, w: Array) -> float:
        first = i * self.values.shape[1]
        total = fill(0.0, LANES, 1)
        # The last vector runs on into the next row, where the weights are 0. Only the array's end needs a mask.
        if first + len(w) <= self.values.size:
            for j in range(0, len(w), LANES):
                total = multiply_add(
                    to_float(load(self.values, first + j, LANES), np.float64), load(w, j, LANES), total
                )
        else:
            for j in range(0, len(w), LANES):
                total = multiply_add(_masked(self.values, i, j), load(w, j, LANES), total)
        return lane_sum(total)

    def move(self, i: int, step: float, w: Array) -> None:
        columns = self.values.shape[1]
        for j in range(0, columns - LANES + 1, LANES):
            values = to_float(load(self.values, i * columns + j, LANES), np.float64)
            store(w, j, load(w, j, LANES) + values * step)
        if columns % LANES:
            j = len(w) - LANES
            store(w, j, load(w, j, LANES) + _masked(self.values, i, j) * step)

    def entries(self, i: int) -> int:
        return int(self.values.shape[1])

    def column(self, i: int, entry: int) -> int:
        return entry if self.values[i, entry] else -1

    def fetch(self, i: int) -> None:
        columns = self.values.shape[1]
        at = 0
        while at < min(columns, _MOST_FETCHED):
            prefetch(self.values, i * columns + at)
            at += _DOUBLES_PER_LINE if self.values.itemsize == 8 else _FLOATS_PER_LINE


@inline
def _masked(values: Array, i: int, j: int) -> Vector:
    """A vector of row i from column j on, with zeros beyond the row's end."""
    columns = values.shape[1]
    return to_float(load_first(values, i * columns + j, min(LANES, columns - j), LANES), np.float64)


@methods
class SparseRows(NamedTuple):
    """The rows of a CSR array."""

    starts: Array
    columns: Array
    values: Array
    lanes: Array  # scratch

    def score(self, i: int, w: Array) -> float:
        store(self.lanes, 0, fill(0.0, LANES, 1))
        for at in range(self.starts[i], self.starts[i + 1]):
            j = self.columns[at]
            self.lanes[j % LANES] = multiply_add(self.values[at], w[j], self.lanes[j % LANES])
        return lane_sum(load(self.lanes, 0, LANES))

    def move(self, i: int, step: float, w: Array) -> None:
        for at in range(self.starts[i], self.starts[i + 1]):
            w[self.columns[at]] += self.values[at] * step

    def entries(self, i: int) -> int:
        return self.starts[i + 1] - self.starts[i]

    def column(self, i: int, entry: int) -> int:
        return self.columns[self.starts[i] + entry] if self.values[self.starts[i] + entry] else -1

    def fetch(self, i: int) -> None:
        prefetch(self.values, self.starts[i])
        prefetch(self.columns, self.starts[i])


class KernelFunction(NamedTuple):
    """The function K(x, z): x·z, (gamma x·z + coef0)^degree, or exp(−gamma ‖x − z‖²)."""

    kind: int
    gamma: float
    coef0: float
    degree: int


def by_column(rows: Array) -> Array:
    """The rows as (columns, rows), padded with zeros to whole vectors."""
    columns = np.zeros((rows.shape[1], padded(len(rows))))
    columns[:, : len(rows)] = rows.T
    return columns


@inline
def _kernel_row(function: KernelFunction, columns: Array, point: Array, values: Array) -> None:
    """Write K(x, point) for each of the rows x, which are given `by_column`."""
    for first in range(0, len(values), LANES):
        total = fill(0.0, LANES, 1)
        for j in range(len(point)):
            others = load(columns, j * len(values) + first, LANES)
            if function.kind == GAUSSIAN:
                gap = others - point[j]
                total = multiply_add(gap, gap, total)
            else:
                total = multiply_add(others, point[j], total)
        if function.kind == POLYNOMIAL:
            total = base = total * function.gamma + function.coef0
            for _ in range(function.degree - 1):
                total = total * base
        store(values, first, total)
    if function.kind == GAUSSIAN:
        for i in range(len(values)):
            values[i] = math.exp(-function.gamma * values[i])


@methods
class DualRows(NamedTuple):
    """Rows seen through a kernel function.

    `w` holds the score of every row and then its coefficient, so an update costs one row of the kernel matrix.
    """

    function: KernelFunction
    columns: Array
    values: Array  # scratch, one for each row

    def score(self, i: int, w: Array) -> float:
        return w[i]

    def move(self, i: int, step: float, w: Array) -> None:
        _kernel_row(self.function, self.columns, self.columns[:, i], self.values)
        for first in range(0, len(self.values), LANES):
            store(w, first, load(w, first, LANES) + load(self.values, first, LANES) * step)
        w[len(self.values) + i] += step

    def entries(self, i: int) -> int:
        return 0

    def column(self, i: int, entry: int) -> int:
        return -1

    def fetch(self, i: int) -> None:
        pass


@kernel
def dual_scores(
    function: KernelFunction, support: Array, coefficients: Array, points: Array, values: Array, scores: Array
) -> None:
    """Write Σ_i coefficients[c, i] K(x_i, point), for support vectors and coefficients both given `by_column`."""
    for i in range(len(points)):
        _kernel_row(function, support, points[i], values)
        for learner in range(len(coefficients)):
            scores[i, learner] = DenseRows(coefficients).score(learner, values)


PerceptronRows: TypeAlias = DenseRows | SparseRows | DualRows
