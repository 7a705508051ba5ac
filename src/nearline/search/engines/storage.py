"""The forms in which rows and queries reach an engine: dense in one of four types, or sparse."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from nearline.runtime.arrays import Array, frozen
from nearline.search.metrics.protocol import MetricTraits

# A 2-D array of real numbers, or a float64 CSR array of SciPy's with each row's columns in order and none twice.
DenseOrSparse: TypeAlias = Any


def is_sparse(values: DenseOrSparse) -> bool:
    """Whether the rows are sparse. This does not load SciPy."""
    return not isinstance(values, np.ndarray)


def storage_type(dtype: np.dtype[Any]) -> type:
    """The narrowest of the kernels' four types that holds every value of `dtype`."""
    if dtype.itemsize == 1:
        return np.int8 if dtype.kind == "i" else np.uint8
    return np.float32 if dtype.itemsize <= (4 if dtype.kind == "f" else 2) else np.float64


def for_kernels(values: Array) -> Array:
    """Dense rows, frozen and in their storage type. They are copied only if need be."""
    return frozen(values, storage_type(values.dtype))


def in_stored_form(rows: DenseOrSparse, traits: MetricTraits) -> DenseOrSparse:
    """The rows as an engine holds them. Those that no kernel will read keep their type."""
    if is_sparse(rows):
        return rows
    return for_kernels(rows) if traits.is_measured else frozen(rows)


def selected(values: DenseOrSparse, selection: slice | Array) -> DenseOrSparse:
    """Some of the rows, in the same form."""
    return values[selection] if is_sparse(values) else frozen(values[selection])


def as_sparse(values: DenseOrSparse) -> DenseOrSparse:
    """The rows as float64 CSR."""
    if is_sparse(values):
        return values
    from scipy import sparse

    return sparse.csr_array(np.asarray(values, np.float64))


def stacked(blocks: Sequence[DenseOrSparse]) -> DenseOrSparse:
    """The rows of one block after another. The blocks are all dense or all sparse."""
    if not is_sparse(blocks[0]):
        return np.concatenate(blocks)
    from scipy import sparse

    return sparse.vstack(blocks, "csr")
