"""The design matrix, which is never formed: the user's rows, and the basis to expand them in, chunk by chunk."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from nearline.linear.design.expansions import BLOCK, LANES, Expansion, ExpansionBuffers, PlainColumns
from nearline.linear.design.plane import Plane
from nearline.linear.design.sparse_projection import sparse_projections
from nearline.runtime.arrays import Array, check_finite, frozen
from nearline.runtime.errors import DataError
from nearline.runtime.kernels.compile import kernel
from nearline.runtime.parallel import threads as pool
from nearline.runtime.simd import fill, load, multiply_add, store

# Rows are converted to float64 about this many values (2 MB) at a time.
_CHUNK_VALUES = 1 << 18
# Results are held this many values (16 MB) at a time, which is several chunks, so that threads can share a batch.
_BATCH_VALUES = 1 << 21
# However many outputs there are, a chunk has enough rows to fill a few vectors.
_LEAST_ROWS = 4 * LANES
# Features that stay in a kernel's block take no memory, only time. So many of them count as one value of a chunk.
_FEATURES_PER_VALUE = 8
# Rows that are read in place take no memory either, so their chunks are this many times longer.
_IN_PLACE_FACTOR = 4


class TooFar(DataError):
    """The result for the row `args[0]` overflows. `args[1]`, if given, says where that row is."""

    complaint = "is so far from the training data that the result overflows"

    def __str__(self) -> str:
        where = self.args[1] if len(self.args) > 1 else f"row {self.args[0]} of X"
        return f"{where} {self.complaint}"


class Design:
    """The rows `X` with the basis to expand them in. `X` is CSR, or dense in any type and layout, and never copied."""

    def __init__(
        self, X: Array | sparse.csr_array, expansion: Expansion | None = None, threads: int = 1
    ) -> None:
        self.X: Any = X
        self.threads = threads
        self.expansion = PlainColumns(X.shape[1]) if expansion is None else expansion
        self.count: int = X.shape[0]
        self.width = self.expansion.width

    def chunks(self, least: int = 0, *, expanded: bool = False) -> list[slice]:
        """Runs of rows that are small as given or, if so asked, once `expanded`; but not much below `least`."""
        return pool.spans(self.count, max(self._chunk_rows(expanded=expanded), least))

    def _chunk_rows(self, *, expanded: bool) -> int:
        X = self.X
        features = self.width if expanded else self.width // _FEATURES_PER_VALUE
        size = _CHUNK_VALUES // max(features, X.shape[1])
        if not expanded and isinstance(X, np.ndarray) and X.dtype == np.float64 and X.flags.c_contiguous:
            size *= _IN_PLACE_FACTOR
        return max(size, 1)

    def rows(self, which: slice | Array) -> Array:
        """Some rows as given, as float64."""
        if sparse.issparse(self.X):
            return frozen(self.X[which].toarray(), np.float64)
        by_take = not isinstance(which, slice) and self.X.flags.c_contiguous
        return frozen(self.X.take(which, axis=0) if by_take else self.X[which], np.float64)

    def features(self, which: slice | Array) -> Array:
        """The features φ of some rows, (rows, width)."""
        rows = self.rows(which)
        if isinstance(self.expansion, PlainColumns):
            return rows
        features = np.empty((len(rows), self.width))
        _expand(self.expansion, rows, ExpansionBuffers.of(self.expansion), features)
        return features

    def check_finite(self) -> None:
        """Refuse NaN and infinity in `X`, naming the cell."""
        check_finite(self.X, "X")

    def project(self, plane: Plane) -> Array:
        """The plane's values at all rows, (rows, outputs)."""
        (result,) = self.projections(plane, [slice(0, self.count)])
        return result

    def projections(self, plane: Plane, batches: list[slice]) -> Iterator[Array]:
        """The plane's values at one batch of rows at a time. Errors count rows from the start of `X`."""
        is_plain = isinstance(self.expansion, PlainColumns)
        is_sparse = sparse.issparse(self.X)
        if is_sparse or not is_plain:
            self.check_finite()  # otherwise a bad cell shows in the result, at no cost
        plane = plane.for_kernels()
        if is_sparse and is_plain:
            results = sparse_projections(self.X, plane, batches)
        else:
            results = (self._project_batch(plane, batch) for batch in batches)
        for batch, result in zip(batches, results, strict=True):
            self.check_result(result, batch)
            yield result

    def check_result(self, result: Array, batch: slice) -> None:
        """Refuse a result for a batch of rows, (rows, outputs), that is not finite, and name the cause."""
        if not np.isfinite(result).all():
            self.check_finite()
            raise TooFar(batch.start + int(np.argmin(np.isfinite(result).all(axis=1))))

    def _project_batch(self, plane: Plane, batch: slice) -> Array:
        outputs = len(plane.weights)
        result = np.empty((batch.stop - batch.start, outputs))

        def work(span: slice) -> None:
            rows = self.rows(slice(batch.start + span.start, batch.start + span.stop))
            buffers = ExpansionBuffers.of(self.expansion, extra=1)
            _project(self.expansion, rows, plane.origin, plane.weights, plane.levels, buffers, result[span])

        size = min(self._chunk_rows(expanded=False), max(_LEAST_ROWS, _CHUNK_VALUES // max(outputs, 1)))
        pool.run(work, pool.spans(len(result), size), self.threads)
        return result


def batches_of_rows(count: int, outputs: int) -> list[slice]:
    """Runs of rows whose results, of `outputs` values each, fit in a bounded memory."""
    return pool.spans(count, _BATCH_VALUES // outputs)


@kernel
def _expand(expansion: Expansion, rows: Array, buffers: ExpansionBuffers, features: Array) -> None:
    for first in range(0, len(rows), BLOCK):
        part = rows[first : first + BLOCK]
        expansion.fill(part, buffers.block, buffers.scratch)
        for i in range(len(part)):
            for j in range(expansion.width):
                features[first + i, j] = buffers.block[j, i]


@kernel
def _project(
    expansion: Expansion,
    rows: Array,
    origin: Array,
    weights: Array,
    levels: Array,
    buffers: ExpansionBuffers,
    result: Array,
) -> None:
    """Write a plane's values at the rows. They are gathered in the block's one extra feature."""
    for first in range(0, len(rows), BLOCK):
        part = rows[first : first + BLOCK]
        expansion.fill(part, buffers.block, buffers.scratch)
        for output in range(len(weights)):
            for i in range(0, len(part), LANES):
                total = fill(0.0, LANES, 1)
                for j in range(expansion.width):
                    total = multiply_add(
                        load(buffers.block, j * BLOCK + i, LANES) - origin[j], weights[output, j], total
                    )
                store(buffers.block, expansion.width * BLOCK + i, total + levels[output])
            for i in range(len(part)):
                result[first + i, output] = buffers.block[expansion.width, i]
