"""Tables and files of arrays as points: a matrix of numbers, with a row for each point."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from nearline.runtime.arrays import Array, check_finite
from nearline.runtime.errors import ArgumentError, DataError, option, option_name
from nearline.runtime.parallel.threads import spans
from nearline.runtime.text import listed, quoted
from nearline.tables.columns.cells import ColumnReader
from nearline.tables.columns.features import is_identifier
from nearline.tables.columns.rows import Skipped
from nearline.tables.reading.options import Reading
from nearline.tables.reading.sources import read_table
from nearline.tables.tasks.vectors import ArrayFile, holds_vectors, is_array_file, read_vectors

_CHUNK_VALUES = 1 << 18  # 2 MB of float64, which is small beside any useful budget
_LATITUDE_WORDS = {"lat", "latitude", "y"}
_LONGITUDE_WORDS = {"lon", "lng", "long", "longitude", "x"}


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
    kept: dict[str, pa.Array]  # columns of a table that go to the output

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


def read_data_and_queries(
    source: str,
    query_source: str | None,
    reading: Reading,
    metric: str,
    *,
    features: Sequence[str],
    drop: Sequence[str],
    keep: Sequence[str],
    na: Sequence[str],
) -> tuple[PointSet, PointSet | None]:
    """The points to search, and any queries, whose columns are matched to theirs by name where both have names."""
    read = partial(read_points, reading=reading, keep=keep, na=na, allows_missing=metric == "nan_euclidean")
    data = read(source, features=features, drop=drop)
    if metric == "haversine":
        data = latitude_first(data)
    queries = None
    if query_source:
        queries = read(query_source, features=() if is_array_file(query_source) else data.names or ())
    found = {*data.kept, *(queries or data).kept}
    for entry in keep:
        if absent := [name for name in entry.split(",") if name not in found and entry not in found]:
            sources = f"neither {source} nor {query_source} has a" if query_source else f"{source} has no"
            raise DataError(f"{sources} column {quoted(absent[0])} to keep")
    return data, queries


def read_points(
    source: str,
    reading: Reading,
    *,
    features: Sequence[str] = (),
    drop: Sequence[str] = (),
    keep: Sequence[str] = (),
    na: Sequence[str] = (),
    allows_missing: bool = False,
) -> PointSet:
    """The points of a file of arrays, or of a table's columns `features`, with those of `keep` that it has.

    By default the features are a table's column of vectors, or all its number columns but IDs and those that are kept.
    """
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
    wanted = [name for entry in keep for name in ([entry] if table.find(entry) else entry.split(","))]
    kept = {name: table.columns[column] for name in wanted if (column := table.find(name))}
    names = [name for name in table.require_all(features) or table.columns if name not in dropped]
    if not features:
        names, more_notes = _usual_features(
            cells, [name for name in names if name not in map(table.find, kept)]
        )
        notes += more_notes
    if not len(table):
        raise DataError(f"{source} has no rows")
    if not names:
        raise DataError(f"{source} has no number column")

    parts = [
        read_vectors(cells, name, reading)
        if holds_vectors(table.columns[name])
        else cells.numbers(name)[:, None]
        for name in names
    ]
    values = parts[0] if len(parts) == 1 else np.hstack(parts)
    if reading.skip_bad_rows:
        if not allows_missing:
            cells.bad |= np.isnan(values).any(axis=1)
        good = np.flatnonzero(~cells.bad)
        notes += Skipped.of(cells, len(good)).notes()
        kept = {name: column.take(good) for name, column in kept.items()}
        return PointSet(values[good], table.rows[good], names, notes, kept)
    for name, part in zip(names, parts, strict=True):
        if not allows_missing and np.isnan(part).any():
            what = "is empty" if part.shape[1] == 1 else "lacks a value"
            raise DataError(
                f"{table.place(int(np.isnan(part).any(axis=1).argmax()), name)} {what}; "
                f"use {option('skip_bad_rows', value=True)} or {option('metric', 'nan_euclidean')}"
            )
    return PointSet(values, table.rows, names, notes, kept)


def _read_array(source: str, *, allows_missing: bool) -> PointSet:
    points = PointSet(ArrayFile.of(source), rows=None, names=None, reading_notes=[], kept={})
    if not allows_missing:
        for chunk in points.chunks():
            check_finite(chunk.values[:], source, chunk.first)
    return points


def _usual_features(cells: ColumnReader, names: list[str]) -> tuple[list[str], list[str]]:
    """The one column of vectors, or if there is none the number columns that are not IDs, with a note of the rest."""
    table = cells.table
    vectors = [name for name in names if holds_vectors(table.columns[name])]
    if len(vectors) > 1:
        raise DataError(
            f"{table.source} has several columns of vectors, {listed(vectors)}; "
            f"choose with {option('features', vectors[:1])}"
        )
    chosen = vectors or [
        name for name in names if cells.holds_numbers(name) and not is_identifier(cells, name)
    ]
    left_out = [name for name in names if name not in chosen]
    what = "all but the vectors" if vectors else "text and IDs"
    return chosen, [f"left out {what}: {listed(left_out)}"] if left_out else []


def latitude_first(points: PointSet) -> PointSet:
    """The points with their two columns swapped, if the names put longitude first, as maps and GeoJSON do."""
    if points.names is None or len(points.names) != 2 or points.values.shape[1] != 2:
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
