"""Ids and groups, which are integers or strings, from the forms in which users give them."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import TypeAlias

import numpy as np

from nearline.runtime.arrays import Array, refuse_masked
from nearline.runtime.errors import ArgumentError, DataError
from nearline.runtime.text import quoted

Key: TypeAlias = int | str | np.integer
Keys: TypeAlias = Key | Iterable[Key]

INTEGERS = np.dtype(np.int64)
STRINGS = np.dtype(object)
_RANGE = np.iinfo(INTEGERS)


class UnknownIdError(DataError, KeyError):
    """An id is not in the index. It is a `KeyError` too, as for a dict."""

    __str__ = DataError.__str__  # a `KeyError` would put its message in quotes


def is_one(keys: object) -> bool:
    """Whether this is a single value, and not a collection."""
    return isinstance(keys, str | bytes) or not isinstance(keys, Iterable) or getattr(keys, "ndim", 1) == 0


def read_keys(keys: Keys, name: str, dtype: np.dtype | None) -> Array:
    """One key or several as a vector of INTEGERS or of STRINGS. If `dtype` is not None, they must have that type."""
    array = _as_vector(keys, name)
    if dtype is None or array.dtype == dtype:
        return array
    if not len(array):
        return array.astype(dtype)
    raise ArgumentError(f"{name} must be {_kind(dtype)}, like those in the index; got {shown(array.item(0))}")


def read_keys_in_order(keys: Keys, name: str, dtype: np.dtype | None) -> Array:
    """As `read_keys`, for keys that go with the rows of an array."""
    if isinstance(keys, set | frozenset | Mapping):
        raise ArgumentError(
            f"{name} must be in the order of the vectors, which a {type(keys).__name__} does not give"
        )
    return read_keys(keys, name, dtype)


def shown(key: object) -> str:
    """A key as a message spells it."""
    return quoted(key) if isinstance(key, str) else repr(key)


def _kind(dtype: np.dtype) -> str:
    return "integers" if dtype == INTEGERS else "strings"


def _as_vector(keys: Keys, name: str) -> Array:
    if type(keys) is np.ndarray and keys.dtype == INTEGERS and keys.ndim == 1:
        return keys
    if not hasattr(keys, "__array__"):
        return _of_items([keys] if is_one(keys) else list(keys), name)  # type: ignore[arg-type]
    refuse_masked(keys, name)
    array = np.atleast_1d(np.asarray(keys))
    if array.ndim != 1:
        raise DataError(f"{name} must be one value or a list of them; its shape is {array.shape}")
    if array.dtype.kind in "iu" and np.can_cast(array.dtype, INTEGERS):
        return array.astype(INTEGERS)
    return _of_items(array.tolist() if array.dtype.kind not in "mM" else list(array), name)


def _of_items(items: list[object], name: str) -> Array:
    kinds = set(map(type, items))
    if all(_is_integer(kind) for kind in kinds):
        try:
            return np.array(items if kinds <= {int} else list(map(int, items)), INTEGERS)  # type: ignore[arg-type]
        except OverflowError:
            raise DataError(
                f"{name} must lie between {_RANGE.min} and {_RANGE.max}; give larger ones as strings"
            ) from None
    if all(issubclass(kind, str) for kind in kinds):
        return np.array(items if kinds == {str} else list(map(str.__str__, items)), STRINGS)
    odd = [item for item in items if not (_is_integer(type(item)) or isinstance(item, str))]
    found = f"got {odd[0]!r}" if odd else "got some of each"
    if odd and isinstance(odd[0], bool | np.bool_):
        found += ". For a mask, give the ids that it selects"
    raise ArgumentError(f"{name} must be all integers or all strings; {found}")


def _is_integer(kind: type) -> bool:
    return issubclass(kind, Integral) and not issubclass(kind, bool | np.timedelta64)
