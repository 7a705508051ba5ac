"""Checks and conversions that every array passes before a kernel sees it."""

import ctypes
import math
from collections import deque
from collections.abc import Iterable
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearline.runtime.alerts import warn
from nearline.runtime.errors import ArgumentError, DataError

Array: TypeAlias = NDArray[Any]

LINE_BYTES = 64
# The golden ratio, less 1. Its multiples, modulo 1, are spread evenly, and keep in step with no grid.
GOLDEN = (math.sqrt(5) - 1) / 2
LARGEST_EXACT_INTEGER = 2**53  # of float64
_CONTAINERS = (list, tuple, deque, np.ndarray)
_FEW_VALUES = 64  # Python checks this many sooner than NumPy finds their least and most
_MOST_DIMENSIONS = 64  # of a NumPy array


def frozen(array: ArrayLike, dtype: Any = None) -> Array:
    """A read-only, C-ordered, aligned view (a copy only if need be).

    Numba compiles a kernel again for each layout and for the read-only flag, so inputs all take this form.
    """
    array = np.ascontiguousarray(array, dtype)
    view = array.view() if array.flags.aligned else array.copy()
    view.setflags(write=False)
    return view


_FEW_NUMBERS = frozen(np.arange(4096, dtype=np.int32))


def first_numbers(count: int) -> Array:
    """0, 1, 2 and so on, as read-only int32."""
    return _FEW_NUMBERS[:count] if count <= len(_FEW_NUMBERS) else frozen(np.arange(count, dtype=np.int32))


def aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    """Zeros that begin on a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + LINE_BYTES, np.uint8)
    skip = -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % LINE_BYTES
    return raw[skip : skip + size].view(dtype).reshape(shape)


def is_plain(values: Any, dimensions: int) -> bool:
    """Whether `values` is a non-empty NumPy array of real numbers, which needs no conversion.

    scikit-learn's checks would pass it as it is, and cost more than the prediction of a row.
    """
    if type(values) is not np.ndarray:
        return False
    return values.ndim == dimensions and values.dtype.kind in "biuf" and values.size > 0


def refuse_masked(values: object, name: str) -> None:
    """Refuse a masked cell, also inside lists, where NumPy would take the value that the mask hides."""
    if type(values) is np.ndarray and values.dtype.kind != "O":
        return
    level = [values]
    for _ in range(_MOST_DIMENSIONS):
        kinds = set(map(type, level))
        if not any(issubclass(kind, _CONTAINERS) for kind in kinds):
            return
        if any(issubclass(kind, np.ma.MaskedArray) for kind in kinds) and any(map(np.ma.is_masked, level)):
            raise DataError(f"{name} has masked cells; fill them or drop their rows")
        level = list(chain.from_iterable(map(_members, level)))


def _members(value: Any) -> Iterable[object]:
    """The Python objects directly inside a container, and none for anything else."""
    if isinstance(value, np.ndarray):
        return value.flat if value.dtype.kind == "O" else ()
    return value if isinstance(value, _CONTAINERS) else ()


def real_array(values: ArrayLike, name: str) -> Array:
    """`values` as an array of booleans, integers or floats."""
    if type(values) is np.ndarray and values.dtype.kind in "biuf":
        return values
    refuse_masked(values, name)
    try:
        array = np.asarray(values)
    except ValueError as error:  # NumPy has no other class for rows of unequal length
        raise DataError(f"{name} must be an array with rows of one length: {error}") from None
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind in "OUS":
        try:
            return array.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise DataError(f"{name} must be a dense array of real numbers: {error}") from None
    is_time = array.dtype.kind in "mM"
    remedy = '; for seconds, subtract a start and divide by numpy.timedelta64(1, "s")' if is_time else ""
    raise ArgumentError(f"{name} must hold real numbers, not {array.dtype}{remedy}")


def check_finite(array: Any, name: str, first_row: int = 0) -> None:
    """Refuse NaN and infinity, naming the cell. Warn of integers that float64 would round."""
    if hasattr(array, "indptr"):
        _check_finite_csr(array, name)
    elif array.size == 0:
        return
    elif array.dtype.kind == "f" and not is_finite(array):
        with np.errstate(over="ignore"):
            cell = _first(~np.isfinite(array.astype(np.float64, copy=False)))
        _refuse(array[cell], (first_row + cell[0], *cell[1:]) if cell else cell, name)
    elif array.dtype.kind in "iu" and array.dtype.itemsize == 8:
        _warn_of_rounding(array, name)


def _check_finite_csr(matrix: Any, name: str) -> None:
    finite = np.isfinite(matrix.data)
    if not finite.all():
        entry = int(np.argmin(finite))
        row = int(np.searchsorted(matrix.indptr, entry, "right")) - 1
        _refuse(matrix.data[entry], (row, matrix.indices[entry]), name)


def _warn_of_rounding(integers: Array, name: str) -> None:
    if max(-int(integers.min()), int(integers.max())) <= LARGEST_EXACT_INTEGER:
        return
    with np.errstate(invalid="ignore"):
        is_rounded = integers.astype(np.float64).astype(integers.dtype) != integers
    if is_rounded.any():
        cell = _first(is_rounded)
        warn(
            f"{name} holds {integers[cell]} at {_place(cell)}, which float64 rounds to "
            f"{int(np.float64(integers[cell]))}; subtract an offset from that column to keep every digit"
        )


def is_finite(array: Array) -> bool:
    """Whether every value of a non-empty array is finite as a float64."""
    values = array.ravel().tolist() if array.size <= _FEW_VALUES else (array.min(), array.max())
    return all(map(math.isfinite, values))


def _refuse(value: float, cell: tuple[int, ...], name: str) -> None:
    what = "NaN" if np.isnan(value) else "infinity"
    raise DataError(f"Input {name} contains {what} at {_place(cell)}; fill that cell or drop the row")


def _first(mask: Array) -> tuple[int, ...]:
    return tuple(int(i) for i in np.unravel_index(np.argmax(mask), mask.shape))


def _place(cell: tuple[int, ...]) -> str:
    return ", ".join(f"{axis} {i}" for axis, i in zip(("row", "column"), cell, strict=False))


def rounded_up(length: int, lanes: int) -> int:
    """`length`, rounded up to a whole number of vectors of `lanes` values."""
    return length + -length % lanes
