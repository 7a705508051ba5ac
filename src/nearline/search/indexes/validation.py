"""The checks that rows, queries and radii pass on their way into an index. `name` is what an error calls an input."""

import math

import numpy as np
from numpy.typing import ArrayLike

from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array, check_finite, frozen, is_finite, real_array
from nearline.runtime.errors import ArgumentError, DataError, LimitError
from nearline.runtime.parallel import threads as pool
from nearline.search.engines.storage import DenseOrSparse, PackedBits, in_stored_form, is_sparse, storage_type
from nearline.search.metrics.protocol import MetricTraits
from nearline.search.results.nearest import NO_ROW

_FEW_VALUES = 64
_WIDE_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_PIECE_BYTES = 1 << 19  # stays in the cache between its check and its copy
_FEWEST_SHARED_BYTES = 8 * _PIECE_BYTES  # a smaller copy is not worth a second thread


def check_size_of_rows(rows: DenseOrSparse, name: str) -> None:
    """Refuse rows whose shape no index can hold."""
    if rows.ndim != 2 or 0 in rows.shape:
        raise DataError(f"{name} must have at least one row and one column; its shape is {rows.shape}")
    if rows.shape[0] >= NO_ROW:
        raise LimitError(f"{name} has {rows.shape[0]:,} rows; an index holds at most {NO_ROW - 1:,}")


def check_columns(values: DenseOrSparse, columns: int, name: str) -> None:
    """Refuse queries or further rows that do not match the rows."""
    if values.ndim != 2 or values.shape[1] != columns:
        raise DataError(f"{name} must have {columns} columns; its shape is {values.shape}")


def check_values(values: DenseOrSparse, traits: MetricTraits, name: str) -> None:
    """Refuse a cell of the rows or queries that the metric cannot measure."""
    check_finite(_without_nan(values) if traits.accepts_nan else values, name)
    if traits.check_domain is not None:
        traits.check_domain(values)


def is_small_and_sound(values: DenseOrSparse, traits: MetricTraits) -> bool:
    """Whether these are a few dense values that need no other check and no conversion, as most single queries are."""
    is_small = type(values) is np.ndarray and values.size <= _FEW_VALUES and values.dtype in _WIDE_FLOATS
    return (
        is_small
        and traits.is_measured
        and not traits.check_domain
        and math.isfinite(sum(values.ravel().tolist()))
    )


def checked_rows(
    rows: DenseOrSparse, traits: MetricTraits, name: str, *, copy: bool, threads: int
) -> DenseOrSparse:
    """The rows in their stored form. Unless `copy`, they may share memory with those that were given."""
    if not copy and is_small_and_sound(rows, traits):
        return frozen(rows)
    if isinstance(rows, PackedBits):
        return in_stored_form(rows, traits)
    if copy and traits.is_measured and not is_sparse(rows):
        stored = _finite_copy(rows, name, threads)
        if traits.check_domain is not None:
            traits.check_domain(stored)
        return stored
    check_values(rows, traits, name)
    if traits.is_precomputed and rows.shape[0] != rows.shape[1]:
        raise DataError(
            f"Precomputed matrix must be square. Input is a {rows.shape[0]}x{rows.shape[1]} matrix."
        )
    return in_stored_form(rows.copy() if copy else rows, traits)


def checked_radii(radii: ArrayLike, queries: int, traits: MetricTraits) -> Array:
    """A float64 radius for each query."""
    if isinstance(radii, float) and radii > 0:
        return frozen(np.full(queries, radii))
    given = real_array(radii, "radius").astype(np.float64) + 0.0  # never −0.0
    if given.shape not in ((), (1,), (queries,)):
        raise ArgumentError(f"give one radius, or one for each of the {queries} queries; got {given.shape}")
    if traits.is_inner_product:
        if np.isnan(given).any():
            raise ArgumentError("a radius must be a number")
    elif not (given >= 0).all():
        raise ArgumentError("a radius must be a number of at least 0")
    return frozen(np.broadcast_to(given, queries))


def warn_of_infinity(distances: Array) -> None:
    """Warn if some query's last neighbour is infinitely far, where no place has been left empty."""
    farthest = distances.item(-1) if len(distances) == 1 else distances[:, -1].max(initial=0)
    if farthest == math.inf:
        warn("some distances exceed the range of float64 and count as tied; scale the data down or raise p")


def _without_nan(values: DenseOrSparse) -> DenseOrSparse:
    if not is_sparse(values):
        return np.where(np.isnan(values), 0, values)
    values = values.copy()
    values.data[np.isnan(values.data)] = 0
    return values


def _finite_copy(rows: Array, name: str, threads: int) -> Array:
    """A copy of dense rows in their storage type, checked piece by piece while each is in the cache."""
    copy: Array = np.empty(rows.shape, storage_type(rows.dtype))
    are_floats = rows.dtype.kind == "f"
    bad_pieces = []

    def work(span: slice) -> None:
        if are_floats and not is_finite(rows[span]):
            bad_pieces.append(span)
        else:
            copy[span] = rows[span]

    pieces = pool.spans(len(rows), _PIECE_BYTES // copy[0].nbytes)
    pool.run(work, pieces, threads if copy.nbytes > _FEWEST_SHARED_BYTES else 1)
    if bad_pieces or not are_floats:  # to name the first bad cell, or to warn of integers that are rounded
        check_finite(rows, name)
    return frozen(copy)
