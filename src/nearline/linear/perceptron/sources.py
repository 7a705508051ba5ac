"""Where a perceptron's rows come from: a design, or a kernel function. Each source knows what its rows cost."""

from typing import Protocol

import numpy as np
from scipy import sparse

from nearline.linear.design.design import Design
from nearline.linear.design.expansions import PlainColumns
from nearline.linear.perceptron.rows import (
    LANES,
    DenseRows,
    DualRows,
    KernelFunction,
    PerceptronRows,
    SparseRows,
    by_column,
    padded,
)
from nearline.runtime.arrays import Array, frozen

# Work is counted in values multiplied. Visiting a row costs this much beyond its own values.
_ROW_COST = 8
# What is spent by default before a learner may stall: some milliseconds, which give 40 points in the plane 10,000
# epochs.
_GRACE_WORK = 1 << 22
_MOST_GRACE_EPOCHS = 20_000
_FEW_DUAL_ROWS = 64  # with more, the grace of the dual form shrinks in proportion
# Rows that must be converted are held all at once up to this many values (16 MB), and else in this many chunks of that.
_RESIDENT_VALUES = 1 << 21
_CHUNKS_PER_RESIDENT = 8


class RowSource(Protocol):
    """Rows for the perceptron's kernels."""

    count: int
    width: int  # the number of weights
    row_work: int  # of one row for one learner

    def resident(self) -> PerceptronRows | None:
        """All rows at once, for one thread, or None if they must be converted a chunk at a time."""

    def converted(self, numbers: Array) -> PerceptronRows:
        """The rows with these numbers, if they are not resident."""

    def deciding(self, planes: Array) -> Array:
        """The columns of learners' planes on which their further updates depend."""


def grace_epochs(count: int, width: int) -> int:
    """How many epochs on this many rows are spent before a learner may stall."""
    return min(_MOST_GRACE_EPOCHS, _GRACE_WORK // (count * (_ROW_COST + width)))


def chunk_rows(source: RowSource) -> int:
    """How many rows are converted at a time, if they are not resident."""
    return _RESIDENT_VALUES // _CHUNKS_PER_RESIDENT // source.width


class PrimalSource:
    """The rows of a design. They are read in place where a kernel can, and else converted."""

    def __init__(self, design: Design) -> None:
        X = design.X
        self._design = design
        self.count = design.count
        self.width = design.width
        self.row_work = _ROW_COST + (X.nnz // self.count if sparse.issparse(X) else self.width)
        self._rows: SparseRows | DenseRows | None = None
        is_plain = isinstance(design.expansion, PlainColumns)
        if sparse.issparse(X):
            self._rows = SparseRows(
                frozen(X.indptr, np.int64), frozen(X.indices), frozen(X.data), np.empty(LANES)
            )
        elif is_plain and X.flags.c_contiguous and X.dtype in (np.float32, np.float64):
            self._rows = DenseRows(frozen(X))
        elif self.count * self.width <= _RESIDENT_VALUES:
            self._rows = self.converted(slice(None))

    def resident(self) -> PerceptronRows | None:
        if isinstance(self._rows, SparseRows):  # each thread needs scratch memory of its own
            return self._rows._replace(lanes=np.empty(LANES))
        return self._rows

    def converted(self, numbers: Array | slice) -> DenseRows:
        return DenseRows(frozen(self._design.features(numbers)))

    def deciding(self, planes: Array) -> Array:
        return planes


class DualSource:
    """Rows seen through a kernel function. The weights are a score for each row, and then a coefficient for each."""

    def __init__(self, rows: Array, function: KernelFunction) -> None:
        self._function = function
        self._columns = frozen(by_column(rows))
        self.count = len(rows)
        self.width = 2 * padded(self.count)
        self.row_work = self.count * (_ROW_COST + rows.shape[1])
        grace = _GRACE_WORK // self.row_work
        self.grace_epochs = min(_MOST_GRACE_EPOCHS, grace, _FEW_DUAL_ROWS * grace // self.count)

    def resident(self) -> DualRows:
        return DualRows(self._function, self._columns, np.empty(self._columns.shape[1]))

    def converted(self, numbers: Array) -> DualRows:
        raise NotImplementedError("dual rows are always resident")

    def deciding(self, planes: Array) -> Array:
        """The scores and the bias. The coefficients only ever grow."""
        return np.column_stack([planes[:, : self.count], planes[:, -1]])

    def coefficients(self, planes: Array) -> Array:
        """The coefficient of each row in the planes of learners, (learners, rows)."""
        first = padded(self.count)
        return planes[:, first : first + self.count]
