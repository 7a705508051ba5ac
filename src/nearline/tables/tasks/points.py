"""Tables and `.npy` files as points: a matrix of numbers, with a row for each point."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from nearline.runtime.arrays import Array, check_finite
from nearline.runtime.errors import ArgumentError, DataError, option, option_name
from nearline.runtime.parallel.threads import spans
from nearline.runtime.text import listed
from nearline.tables.columns.cells import ColumnReader
from nearline.tables.columns.features import is_identifier
from nearline.tables.columns.rows import Skipped
from nearline.tables.reading.options import Reading
from nearline.tables.reading.sources import read_table

_CHUNK_VALUES = 1 << 18  # 2 MB of float64, which is small beside any useful budget
_LATITUDE_WORDS = {"lat", "latitude", "y"}
_LONGITUDE_WORDS = {"lon", "lng", "long", "longitude", "x"}


@dataclass(frozen=True)
class ArrayFile:
    """Some rows of a `.npy` file. It is mapped anew for each read, so that no page stays in this process."""

    path: Path
    first: int
    shape: tuple[int, int]

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(self.shape[0])
        return np.asarray(np.lib.format.open_memmap(self.path, "r")[self.first + start : self.first + stop])

    def part(self, rows: slice) -> "ArrayFile":
        """Some of these rows, still unread."""
        return ArrayFile(self.path, self.first + rows.start, (rows.stop - rows.start, self.shape[1]))


Coordinates: TypeAlias = Array | ArrayFile  # a row for each point. Slicing either gives an array


class PointBlock(NamedTuple):
    """Some consecutive points."""

    first: int  # the position of the first among all the points
    values: Coordinates


class PointSet(NamedTuple):
    """The points of a table or of an array file."""

    values: Coordinates
    rows: Array | None  # their numbers in a table. Those of an array are numbered by position, from 0
    names: list[str] | None  # of a table's columns
    reading_notes: list[str]

    @property
    def notes(self) -> list[str]:
        """What was passed over in reading, and which columns are used, in their order."""
        if self.names is None:
            return self.reading_notes
        return [*self.reading_notes, f"columns: {', '.join(self.names)}"]

    def row_numbers(self, positions: Array) -> Array:
        """The numbers by which the user knows the points at these positions."""
        return positions if self.rows is None else self.rows[positions]

    def blocks(self, size: int) -> list[PointBlock]:
        """The points in blocks of at most `size` rows. Those of a file are read only when they are sliced."""
        values = self.values
        return [
            PointBlock(span.start, values.part(span) if isinstance(values, ArrayFile) else values[span])
            for span in spans(values.shape[0], size)
        ]

    def chunks(self) -> Iterator[PointBlock]:
        """The points in memory, a few at a time, in blocks whose size depends on no budget."""
        count, width = self.values.shape
        for span in spans(count, max(_CHUNK_VALUES // width, width)):
            yield PointBlock(span.start, self.values[span])


def is_array_file(source: str) -> bool:
    """Whether a source is a `.npy` file, which has no column names."""
    return source.lower().endswith(".npy")


def read_points(
    source: str,
    reading: Reading,
    *,
    features: Sequence[str] = (),
    drop: Sequence[str] = (),
    na: Sequence[str] = (),
    allows_missing: bool = False,
) -> PointSet:
    """The points of a `.npy` file, or of a table's columns `features`: by default, all number columns but IDs."""
    if source.lower().endswith(".npz"):
        raise DataError(f"{source} is an archive of arrays; save the one to be searched with numpy.save")
    if is_array_file(source):
        if drop or features:
            raise ArgumentError(
                f"{source} has no column names, so {option_name('features')} and {option_name('drop')} do not apply"
            )
        return _read_array(source, allows_missing=allows_missing)

    table = read_table(source, features, reading)
    cells = ColumnReader(table, na, reading)
    notes = list(table.notes)
    dropped = table.require_all(drop)
    names = [name for name in table.require_all(features) or table.columns if name not in dropped]
    if not features:
        left_out = [name for name in names if not cells.holds_numbers(name) or is_identifier(cells, name)]
        names = [name for name in names if name not in left_out]
        if left_out:
            notes.append(f"left out text and IDs: {listed(left_out)}")
    if not len(table):
        raise DataError(f"{source} has no rows")
    if not names:
        raise DataError(f"{source} has no number column")

    values = np.column_stack([cells.numbers(name) for name in names])
    if reading.skip_bad_rows:
        if not allows_missing:
            cells.bad |= np.isnan(values).any(axis=1)
        good = np.flatnonzero(~cells.bad)
        notes += Skipped.of(cells, len(good)).notes()
        return PointSet(values[good], table.rows[good], names, notes)
    if not allows_missing and np.isnan(values).any():
        position, column = np.argwhere(np.isnan(values))[0]
        raise DataError(
            f"{table.place(position, names[column])} is empty; "
            f"use {option('skip_bad_rows', value=True)} or {option('metric', 'nan_euclidean')}"
        )
    return PointSet(values, table.rows, names, notes)


def _read_array(source: str, *, allows_missing: bool) -> PointSet:
    try:
        values = np.lib.format.open_memmap(Path(source), "r")
    except ValueError as error:  # NumPy has no other class for a file that is not in its format
        raise DataError(f"{source} is not a NumPy file of numbers: {error}") from None
    if values.ndim != 2 or values.dtype.kind not in "biuf" or not values.size:
        raise DataError(
            f"{source} must hold rows and columns of numbers; it holds {values.dtype}, {values.shape}"
        )
    file = ArrayFile(Path(source).absolute(), first=0, shape=values.shape)
    points = PointSet(file, rows=None, names=None, reading_notes=[])
    if not allows_missing:
        for chunk in points.chunks():
            check_finite(chunk.values[:], source, chunk.first)
    return points


def latitude_first(points: PointSet) -> PointSet:
    """The points with their two columns swapped, if the names put longitude first, as maps and GeoJSON do."""
    if points.names is None or len(points.names) != 2:
        return points
    first, second = map(_words_of, points.names)
    suggests_longitude_first = first & _LONGITUDE_WORDS or second & _LATITUDE_WORDS
    suggests_latitude_first = first & _LATITUDE_WORDS or second & _LONGITUDE_WORDS
    if suggests_longitude_first and not suggests_latitude_first:
        return points._replace(values=points.values[:][:, ::-1], names=points.names[::-1])
    return points


def _words_of(name: str) -> set[str]:
    """The words in a name such as pickupLon or pickup_lon."""
    return set(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))
