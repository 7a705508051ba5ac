"""The forms in which rows and queries reach an engine: dense in one of five types, sparse, or as bits."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nearline.runtime.arrays import Array, frozen, rounded_up
from nearline.runtime.parallel.threads import spans
from nearline.search.metrics.protocol import MetricTraits

# A 2-D array of real numbers, or a float64 CSR array of SciPy's with each row's columns in order and none twice.
DenseOrSparse: TypeAlias = Any

_VALUES_AT_ONCE = 1 << 20


class PackedBits(NamedTuple):
    """Dense rows of 0 and 1, as bits. An index takes them in this form too, under a metric that counts bits."""

    words: Array  # uint8, by `numpy.packbits`, and padded with zeros to a multiple of 64 bits
    columns: int
    dtype: np.dtype[Any]  # that the rows had

    ndim: int = 2

    @classmethod
    def of(cls, rows: Array) -> "PackedBits":
        count, columns = rows.shape
        words = np.zeros((count, rounded_up(columns, 64) // 8), np.uint8)
        for span in spans(count, _VALUES_AT_ONCE // columns):
            words[span, : -(-columns // 8)] = np.packbits(rows[span].astype(bool, copy=False), axis=1)
        return cls(frozen(words), columns, rows.dtype)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.words), self.columns

    def unpacked(self, numbers: slice | Array) -> Array:
        """Some of the rows, as they were given."""
        bits = np.unpackbits(self.words[numbers], axis=1, count=self.columns)
        return frozen(bits.view(bool), self.dtype)


def are_bits(rows: DenseOrSparse) -> bool:
    """Whether the rows are dense, and hold only 0 and 1."""
    if not isinstance(rows, np.ndarray):
        return isinstance(rows, PackedBits)
    parts = (rows[span] for span in spans(len(rows), _VALUES_AT_ONCE // rows.shape[1]))
    return rows.dtype == bool or all(((part == 0) | (part == 1)).all() for part in parts)


def is_sparse(values: DenseOrSparse) -> bool:
    """Whether the rows are sparse. This does not load SciPy."""
    return not isinstance(values, (np.ndarray, PackedBits))


def storage_type(dtype: np.dtype[Any]) -> type:
    """The narrowest of the kernels' five types that holds every value of `dtype`."""
    if dtype.itemsize == 1:
        return np.int8 if dtype.kind == "i" else np.uint8
    if dtype.kind == "f" and dtype.itemsize == 2:
        return np.float16
    return np.float32 if dtype.itemsize <= (4 if dtype.kind == "f" else 2) else np.float64


def for_kernels(values: Array) -> Array:
    """Dense rows, frozen and in their storage type. They are copied only if need be."""
    return frozen(values, storage_type(values.dtype))


def in_stored_form(rows: DenseOrSparse, traits: MetricTraits) -> DenseOrSparse:
    """The rows as an engine holds them. Those that no kernel will read keep their type."""
    if isinstance(rows, PackedBits):
        return rows._replace(words=frozen(rows.words))
    if is_sparse(rows):
        return rows
    return for_kernels(rows) if traits.is_measured else frozen(rows)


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
