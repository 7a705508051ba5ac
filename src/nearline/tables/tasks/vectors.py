"""Vectors as they are stored: in a file of NumPy's or of the TEXMEX corpus's formats, or in a column of lists."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError
from nearline.runtime.parallel.threads import spans
from nearline.runtime.text import counted, quoted
from nearline.tables.columns.cells import ColumnReader
from nearline.tables.reading.options import Reading
from nearline.tables.reading.table import discarding

# In these files each vector is its length, as a little-endian int32, and then its values, of this type.
_VECS_TYPES = {".fvecs": "<f4", ".bvecs": "u1", ".ivecs": "<i4"}
_LENGTH = np.dtype("<i4")
_CHECKED_VALUES = 1 << 20  # whose lengths are checked with one mapping


def is_array_file(source: str) -> bool:
    """Whether a source is a file of vectors, which has no column names."""
    return source.lower().endswith((".npy", *_VECS_TYPES))


@dataclass(frozen=True)
class ArrayFile:
    """Some rows of a file of vectors. It is mapped anew for each read, so that no page stays in this process."""

    path: Path
    first: int
    shape: tuple[int, int]

    @classmethod
    def of(cls, source: str) -> "ArrayFile":
        """All rows of a file, once its layout has been checked."""
        path = Path(source)
        values = _mapped(path)
        if values.ndim != 2 or values.dtype.kind not in "biuf" or not values.size:
            raise DataError(
                f"{source} must hold rows and columns of numbers; it holds {values.dtype}, {values.shape}"
            )
        if path.suffix.lower() in _VECS_TYPES:
            _check_lengths(path, values.shape[1])
        return cls(path.absolute(), first=0, shape=(values.shape[0], values.shape[1]))

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(self.shape[0])
        return np.asarray(_mapped(self.path)[self.first + start : self.first + stop])

    def part(self, rows: slice) -> "ArrayFile":
        """Some of these rows, still unread."""
        return ArrayFile(self.path, self.first + rows.start, (rows.stop - rows.start, self.shape[1]))


def _mapped(path: Path) -> Array:
    if path.suffix.lower() in _VECS_TYPES:
        return _records(path)["values"]
    try:
        return np.lib.format.open_memmap(path, "r")
    except ValueError as error:  # NumPy has no other class for a file that is not in its format
        raise DataError(f"{path} is not a NumPy file of numbers: {error}") from None


def _records(path: Path) -> Array:
    """The lengths and values of the vectors, if all are as long as the first."""
    size = path.stat().st_size
    value_type = np.dtype(_VECS_TYPES[path.suffix.lower()])
    length = int(np.fromfile(path, _LENGTH, 1)[0]) if size >= _LENGTH.itemsize else 0
    if length < 1 or size % (_LENGTH.itemsize + length * value_type.itemsize):
        raise DataError(
            f"{path} is not a {path.suffix} file, or is cut short: it begins with a length of {length:,}, "
            f"and its {size:,} bytes are not a whole number of such vectors"
        )
    return np.memmap(path, np.dtype([("length", _LENGTH), ("values", value_type, (length,))]), "r")


def _check_lengths(path: Path, length: int) -> None:
    for span in spans(len(_records(path)), _CHECKED_VALUES // length):
        lengths = _records(path)["length"][span]
        if (lengths != length).any():
            row = int(np.argmax(lengths != length))
            raise DataError(
                f"{path}: vector {span.start + row} has a length of {lengths[row]}, and the first of {length}"
            )


def holds_vectors(cells: pa.Array) -> bool:
    """Whether a column's cells are lists of numbers or of booleans."""
    kind = cells.type
    if not (pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)):
        return False
    return any(
        test(kind.value_type) for test in (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean)
    )


def read_vectors(cells: ColumnReader, name: str, reading: Reading) -> Array:
    """A column of vectors as a matrix, in their own type. A missing value is NaN.

    A cell that is empty, or is not as long as most, is an error or else marks its row as bad.
    """
    column = cells.table.columns[name]
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    if not lengths.any():
        raise DataError(f"{cells.table.source}: the column {quoted(name)} holds only empty vectors")
    usual = int(np.bincount(lengths[lengths > 0]).argmax())
    is_odd = lengths != usual
    if is_odd.any() and not reading.skip_bad_rows:
        position = int(is_odd.argmax())
        raise DataError(
            f"{cells.table.place(position, name)} has {counted(int(lengths[position]), 'value')}, "
            f"where most have {usual:,}; {discarding(is_odd, are_all=True)}"
        )
    cells.bad |= is_odd
    values = (column.filter(~is_odd) if is_odd.any() else column).flatten()
    if values.null_count:
        values = values.cast(pa.float64())
    matrix = values.to_numpy(zero_copy_only=False).reshape(-1, usual)
    if not is_odd.any():
        return matrix
    with_gaps = np.zeros((len(column), usual), matrix.dtype)
    with_gaps[~is_odd] = matrix
    return with_gaps
