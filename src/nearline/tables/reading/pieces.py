"""A piece of a table: a text file, some of a Parquet file's row groups, or a table in memory. One task reads it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from nearline.runtime.alerts import sparing_filters
from nearline.runtime.errors import NearlineError
from nearline.runtime.parallel.threads import spans
from nearline.tables.reading.delimited import read_delimited
from nearline.tables.reading.files import File
from nearline.tables.reading.options import Reading
from nearline.tables.reading.records import TextSource
from nearline.tables.reading.table import Table, from_arrow
from nearline.tables.reading.workbooks import WORKBOOK_MAGICS, read_workbook

_PIECE_BYTES = 1 << 27
# With a buffer, Parquet is read page by page, and a row group may be larger than memory.
_BUFFER_BYTES = 1 << 16


class Piece(NamedTuple):
    file: int  # its file's place among the table's. Rows are numbered within their file
    blocks: Callable[[int], Iterator[Table]]  # at least one, each of about so many bytes
    cells: int = 0  # 0 where only reading can tell
    text_size: int = 0  # of a text file, in bytes


def piece_in_memory(table: Table, file: int = 0) -> Piece:
    return Piece(file, partial(_slices, table), len(table) * len(table.columns))


def _slices(table: Table, size: int) -> Iterator[Table]:
    whole = max(table.size, 8 * len(table) * len(table.columns), 1)
    for span in spans(len(table), size * len(table) // whole) or [slice(0)]:
        yield replace(table.take(span), notes=table.notes * (not span.start))


def pieces_of(number: int, file: File, path: str, wanted: Sequence[str], reading: Reading) -> list[Piece]:
    """`path` is where the file's content is."""
    path = str(Path(path).absolute())  # for workers, which run in other folders
    with Path(path).open("rb") as stream:
        magic = stream.read(4)
    if reading.sheet is not None and magic not in WORKBOOK_MAGICS:
        raise NearlineError(f"{file.name} is not a workbook, so --sheet does not apply")
    readers: list[tuple[Callable[[int], Iterator[Table]], int]]
    if magic in WORKBOOK_MAGICS:
        readers = [(partial(read_workbook, file.name, path, wanted, reading), 0)]
    elif magic == b"PAR1":
        with _explained(file.name, reading):
            readers = list(_row_groups(file.name, path))
    else:
        text = TextSource(
            file.name, path, "gzip" if magic.startswith(b"\x1f\x8b") else "detect", reading.encoding
        )
        read = partial(read_delimited, text, wanted, reading)
        return [Piece(number, partial(_blocks, read, file, reading), text_size=Path(path).stat().st_size)]
    return [Piece(number, partial(_blocks, each, file, reading), cells) for each, cells in readers]


def _blocks(
    read: Callable[[int], Iterator[Table]], file: File, reading: Reading, size: int
) -> Iterator[Table]:
    with _explained(file.name, reading):
        for table in read(size):
            keys = {
                key: pa.repeat(value, len(table))
                for key, value in file.keys.items()
                if key not in table.columns
            }
            yield replace(table, columns=table.columns | keys)


@contextmanager
def _explained(name: str, reading: Reading) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise NearlineError(
            f"{name} is not {reading.encoding} text; name its encoding with --encoding, such as cp1252, gbk or utf-16"
        ) from error
    except MemoryError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise NearlineError(f"{name} cannot be read: {error}") from error


def _row_groups(name: str, path: str) -> Iterator[tuple[Callable[[int], Iterator[Table]], int]]:
    metadata = parquet.read_metadata(path)
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    firsts = np.cumsum([0, *(group.num_rows for group in groups)]).tolist()
    total = max(sum(group.total_byte_size for group in groups), 8 * firsts[-1] * metadata.num_columns, 1)
    row_size = total / max(firsts[-1], 1)
    for span in spans(len(groups), len(groups) * _PIECE_BYTES // total) or [slice(0, 0)]:
        cells = (firsts[span.stop] - firsts[span.start]) * metadata.num_columns
        yield partial(_read_row_groups, name, path, span, firsts[span.start], row_size), cells


def _read_row_groups(
    name: str, path: str, span: slice, first: int, row_size: float, size: int
) -> Iterator[Table]:
    with parquet.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
        start = first
        for group in range(
            span.start, span.stop
        ):  # given several, the reader holds on to those that it has read
            for batch in file.iter_batches(max(1, int(size / row_size)), [group], use_threads=False):
                batch.validate(full=True)  # the reader lets through text that is not UTF-8
                yield from_arrow(name, pa.table(batch), first)
                first += len(batch)
        if first == start:
            yield from_arrow(name, file.schema_arrow.empty_table())


def frame_as_arrow(frame: Any) -> pa.Table | None:
    """A pandas, Polars or Arrow table, or a dict of columns."""
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):  # pandas, whose index is no column
        with sparing_filters():
            columns = [_pandas_column(frame.iloc[:, j]) for j in range(frame.shape[1])]
        return pa.table(columns, [str(name) for name in frame.columns])
    if isinstance(frame, Mapping) and any(map(np.isscalar, frame.values())):
        return None  # a row, whose texts Arrow would cut into letters
    is_series = hasattr(frame, "dtype")
    return (
        pa.table(frame)
        if isinstance(frame, Mapping) or (hasattr(frame, "__arrow_c_stream__") and not is_series)
        else None
    )


def _pandas_column(series: Any) -> pa.Array:
    with suppress(pa.ArrowException, OverflowError):
        return pa.array(series, from_pandas=True)
    # Its types are mixed, as in a text file.
    return pa.array(series.astype(str).to_numpy(object), mask=series.isna().to_numpy())
