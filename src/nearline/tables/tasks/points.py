"""Tables and `.npy` files as points."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nearline.runtime.arrays import Array, check_finite
from nearline.runtime.errors import NearlineError
from nearline.runtime.parallel.threads import spans
from nearline.runtime.text import listed
from nearline.tables.columns.cells import ColumnReader
from nearline.tables.columns.features import is_identifier
from nearline.tables.columns.problem import Skipped
from nearline.tables.reading.options import Reading
from nearline.tables.reading.sources import read_table

_CHUNK_VALUES = 1 << 18
_LATITUDE, _LONGITUDE = {"lat", "latitude", "y"}, {"lon", "lng", "long", "longitude", "x"}


@dataclass(frozen=True)
class ArrayFile:
    """Some rows of a `.npy` file. It is mapped anew for each read, so that no page stays in this process."""

    path: Path
    first: int
    shape: tuple[int, int]

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(self.shape[0])
        return np.asarray(np.lib.format.open_memmap(self.path, "r")[self.first + start : self.first + stop])


class Points(NamedTuple):
    values: Any  # an array, or an `ArrayFile`
    rows: Array | None  # from 1 in a table. In an array they count from 0
    names: list[str] | None
    notes: list[str]

    def numbers(self, positions: Array) -> Array:
        return positions if self.rows is None else self.rows[positions]

    def blocks(self, size: int) -> list[tuple[int, Any]]:
        """Each block's first position, and its values, which a file reads only when they are sliced."""
        count, width = self.values.shape
        return [
            (
                span.start,
                self.values[span]
                if self.rows is not None
                else ArrayFile(self.values.path, span.start, (span.stop - span.start, width)),
            )
            for span in spans(count, size)
        ]


def chunks(values: Any) -> Iterator[tuple[int, Array]]:
    """Runs of rows of a fixed size, each with its first position."""
    for span in spans(values.shape[0], max(_CHUNK_VALUES // values.shape[1], values.shape[1])):
        yield span.start, values[span]


def read_points(
    source: str, features: Sequence[str], drop: Sequence[str], na: Sequence[str], gaps: bool, reading: Reading
) -> Points:
    """The columns `features`, or else all number columns but IDs. Missing cells are refused unless `gaps`."""
    if source.lower().endswith(".npz"):
        raise NearlineError(f"{source} is an archive of arrays; save the one to be searched with numpy.save")
    if source.lower().endswith(".npy"):
        if drop or features:
            raise NearlineError(f"{source} has no column names, so --features and --drop do not apply")
        return _read_array(source, gaps)
    table = read_table(source, features, reading)
    cells, dropped, notes = ColumnReader(table, na, reading), table.require_all(drop), list(table.notes)
    names = [name for name in table.require_all(features) or table.columns if name not in dropped]
    if not features:
        passed = [n for n in names if cells.number_share(n) <= 0.5 or is_identifier(cells, n)]
        names = [name for name in names if name not in passed]
        notes += [f"left out text and IDs: {listed(passed)}"] * bool(passed)
    if not (names and len(table)):
        raise NearlineError(f"{source} has no {'number column' if len(table) else 'rows'}")
    values = np.column_stack([cells.numbers(name) for name in names])
    if reading.skip_bad_rows:
        cells.bad |= np.isnan(values).any(axis=1) & (not gaps)
        notes += Skipped.of(cells, int((~cells.bad).sum())).notes()
        values, table = values[~cells.bad], table.take(np.flatnonzero(~cells.bad))
    if not gaps and np.isnan(values).any():
        position, column = np.argwhere(np.isnan(values))[0]
        raise NearlineError(
            f"{table.place(position, names[column])} is empty; use --skip-bad-rows or --metric nan_euclidean"
        )
    return Points(values, table.rows, names, [*notes, _in_order(names)])


def _in_order(names: list[str]) -> str:
    return f"columns: {', '.join(names)}"


def latitude_first(points: Points) -> Points:
    """Maps and GeoJSON put longitude first. Where the names of two columns say so, they are swapped."""
    if not (points.names and len(points.names) == 2):
        return points
    first, second = (
        set(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", n).lower())) for n in points.names
    )
    if not (first & _LONGITUDE or second & _LATITUDE) or first & _LATITUDE or second & _LONGITUDE:
        return points
    names = points.names[::-1]
    return Points(points.values[:, ::-1], points.rows, names, [*points.notes[:-1], _in_order(names)])


def _read_array(source: str, gaps: bool) -> Points:
    try:
        values = np.lib.format.open_memmap(Path(source), "r")
    except ValueError as error:
        raise NearlineError(f"{source} is not a NumPy file of numbers: {error}") from None
    if values.ndim != 2 or values.dtype.kind not in "biuf" or not values.size:
        raise NearlineError(
            f"{source} must hold rows and columns of numbers; it holds {values.dtype}, {values.shape}"
        )
    file = ArrayFile(Path(source).absolute(), 0, values.shape)
    for first, chunk in () if gaps else chunks(file):
        check_finite(chunk, source, first)
    return Points(file, None, None, [])
