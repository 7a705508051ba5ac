"""The design matrix, which is never formed: the user's rows, and the basis to expand them in, chunk by chunk."""

from typing import Any

import numpy as np
from scipy import sparse

from nearline.linear.expansions import BLOCK, LANES, Expansion, Plain, Workspace
from nearline.runtime import threads as pool
from nearline.runtime.arrays import Array, check_finite, frozen
from nearline.runtime.compile import kernel
from nearline.runtime.simd import fill, load, multiply_add, store

# Rows are converted to float64 about this many values (2 MB) at a time.
_CHUNK_VALUES = 1 << 18


class TooFar(ValueError):
    """The result for the row `args[0]` overflows. `args[1]`, if given, says where that row is."""

    def __str__(self) -> str:
        where = self.args[1] if len(self.args) > 1 else f"row {self.args[0]} of X"
        return f"{where} is so far from the training data that the result overflows"


class Design:
    """`X` is dense in any type and layout, or CSR. It is never copied whole."""

    def __init__(self, X: Any, expansion: Expansion | None = None, threads: int = 1) -> None:
        self.X, self.threads = X, threads
        self.expansion = Plain(X.shape[1]) if expansion is None else expansion
        self.count: int = X.shape[0]
        self.width = self.expansion.width

    def chunks(self, least: int = 0, expanded: bool = False) -> list[slice]:
        """Runs of rows that are small as given or, if so asked, once `expanded`; but not much below `least`."""
        size = _CHUNK_VALUES // max(self.width if expanded else self.width // 8, self.X.shape[1])
        if (
            not expanded
            and isinstance(self.X, np.ndarray)
            and self.X.dtype == np.float64
            and self.X.flags.c_contiguous
        ):
            size *= 4  # no copy is made
        return pool.spans(self.count, max(size, least, 1))

    def rows(self, which: slice | Array) -> Array:
        """Some rows as given, as float64."""
        if sparse.issparse(self.X):
            return frozen(self.X[which].toarray(), np.float64)
        by_take = not isinstance(which, slice) and self.X.flags.c_contiguous
        return frozen(self.X.take(which, axis=0) if by_take else self.X[which], np.float64)

    def features(self, which: slice | Array) -> Array:
        """φ of some rows, (rows, width)."""
        rows = self.rows(which)
        if isinstance(self.expansion, Plain):
            return rows
        features = np.empty((len(rows), self.width))
        _expand(self.expansion, rows, Workspace.of(self.expansion), features)
        return features

    def check_finite(self) -> None:
        """Refuse NaN and infinity in `X`, naming the cell."""
        check_finite(self.X, "X")

    def project(self, origin: Array, weights: Array, levels: Array) -> Array:
        """(φ − origin) · weights + levels, of shape (rows, outputs), for `weights` of shape (outputs, width).

        Subtracting first keeps the digits that a large offset would cancel.
        """
        if sparse.issparse(self.X) and isinstance(self.expansion, Plain):
            result = self.X @ weights.T + (levels - weights @ origin)
        else:
            result = np.empty((self.count, len(weights)))
            origin, weights, levels = (frozen(array, np.float64) for array in (origin, weights, levels))

            def work(span: slice) -> None:
                space = Workspace.of(self.expansion, 1)
                _project(self.expansion, self.rows(span), origin, weights, levels, space, result[span])

            pool.run(work, self.chunks(), self.threads)
        if not np.isfinite(result).all() or (
            sparse.issparse(self.X) or not isinstance(self.expansion, Plain)
        ):
            self.check_finite()
            if not np.isfinite(result).all():
                raise TooFar(int(np.argmin(np.isfinite(result).all(axis=1))))
        return result


@kernel
def _expand(expansion: Expansion, rows: Array, space: Workspace, features: Array) -> None:
    for first in range(0, len(rows), BLOCK):
        part = rows[first : first + BLOCK]
        expansion.fill(part, space.block, space.scratch)
        for i in range(len(part)):
            for j in range(expansion.width):
                features[first + i, j] = space.block[j, i]


@kernel
def _project(
    expansion: Expansion,
    rows: Array,
    origin: Array,
    weights: Array,
    levels: Array,
    space: Workspace,
    result: Array,
) -> None:
    for first in range(0, len(rows), BLOCK):
        part = rows[first : first + BLOCK]
        expansion.fill(part, space.block, space.scratch)
        for output in range(len(weights)):
            for i in range(0, len(part), LANES):
                total = fill(0.0, LANES, 1)
                for j in range(expansion.width):
                    total = multiply_add(
                        load(space.block, j * BLOCK + i, LANES) - origin[j], weights[output, j], total
                    )
                store(space.block, expansion.width * BLOCK + i, total + levels[output])
            for i in range(len(part)):
                result[first + i, output] = space.block[expansion.width, i]
