"""Cutting a table into pieces, each of which one task reads, here or on a worker.

A piece is a text file, a workbook, some of a Parquet file's row groups, or a table in memory. The piece of a file holds
only the way to read it, so it is cheap to send, and can be read again for each pass.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple, TypeAlias

import pyarrow as pa
from pyarrow import parquet

from nearline.runtime.errors import ArgumentError, DataError, option, option_name
from nearline.runtime.parallel.threads import spans
from nearline.tables.reading.files import PARQUET_MAGIC, TableFile, refuse_foreign_bytes
from nearline.tables.reading.grids.delimited import TextFile, read_delimited
from nearline.tables.reading.grids.plain import read_plain
from nearline.tables.reading.grids.workbooks import WORKBOOK_MAGICS, read_workbook
from nearline.tables.reading.options import Reading
from nearline.tables.reading.table import Table
from nearline.tables.reading.typed import from_arrow

NUMBER_BYTES = 8  # however tightly a cell is stored, it takes this much once it is read as a number
_MAGIC_BYTES = 64
_FEWEST_PLAIN_BYTES = 1 << 20  # a smaller file is quickly read either way
_GZIP_MAGIC = b"\x1f\x8b"
# Of Parquet, uncompressed. A task's own cost is then small beside its work, and a large file still makes many tasks.
_PIECE_BYTES = 1 << 27
# With a buffer, Parquet is read page by page, and a row group may be larger than memory.
_BUFFER_BYTES = 1 << 16

# Gives rows in at least one block, each of about so many bytes.
BlockReader: TypeAlias = Callable[[int], Iterator[Table]]


class Piece(NamedTuple):
    """The rows of a table that one task reads. They are numbered within their file."""

    file: int  # its file's place among those of the table
    blocks: BlockReader
    cells: int = 0  # how many it has, or 0 where only reading can tell
    text_size: int = 0  # of a text file, in bytes
    # For a large text file: gives all its rows with their numbers converted, but for some columns; or else None.
    plain: Callable[[Collection[str]], Table | None] | None = None


def piece_in_memory(table: Table, file: int = 0) -> Piece:
    """A table that has been read already, as one piece."""
    return Piece(file, partial(_slices, table), cells=len(table) * len(table.columns))


def _slices(table: Table, size: int) -> Iterator[Table]:
    whole_size = max(table.size, NUMBER_BYTES * len(table) * len(table.columns), 1)
    for span in spans(len(table), size * len(table) // whole_size) or [slice(0, 0)]:
        notes = table.notes if span.start == 0 else ()
        yield replace(table.take(span), notes=notes)


def pieces_of(
    number: int, file: TableFile, path: str, wanted: Sequence[str], reading: Reading
) -> list[Piece]:
    """The pieces of a table's file of this `number`, whose content is at `path`. Its first bytes tell its format."""
    path = str(Path(path).absolute())  # for workers, which run in other folders
    with Path(path).open("rb") as stream:
        magic = stream.read(_MAGIC_BYTES)
    refuse_foreign_bytes(file.name, magic)
    if magic.startswith(WORKBOOK_MAGICS):
        pieces = [Piece(number, partial(read_workbook, file.name, path, wanted, reading))]
    elif reading.sheet is not None:
        raise ArgumentError(f"{file.name} is not a workbook, so {option_name('sheet')} does not apply")
    elif magic.startswith(PARQUET_MAGIC):
        with _naming_file(file.name, reading):
            pieces = list(_parquet_pieces(number, file.name, path))
    else:
        compression = "gzip" if magic.startswith(_GZIP_MAGIC) else "detect"
        text = TextFile(file.name, path, compression, reading.encoding)
        read = partial(read_delimited, text, wanted, reading)
        size = Path(path).stat().st_size
        is_worth_it = (
            size >= _FEWEST_PLAIN_BYTES and not file.folder_columns and _is_uncompressed(path, magic)
        )
        plain = partial(_plain_table, text, wanted, reading) if is_worth_it else None
        pieces = [Piece(number, read, text_size=size, plain=plain)]
    return [piece._replace(blocks=partial(_file_blocks, piece.blocks, file, reading)) for piece in pieces]


def _is_uncompressed(path: str, magic: bytes) -> bool:
    return not magic.startswith(_GZIP_MAGIC) and Path(path).suffix not in (
        ".gz",
        ".bz2",
        ".zst",
        ".lz4",
        ".br",
    )


def _plain_table(
    text: TextFile, wanted: Sequence[str], reading: Reading, as_text: Collection[str]
) -> Table | None:
    with _naming_file(text.name, reading):
        return read_plain(text, wanted, reading, as_text)


def _file_blocks(read: BlockReader, file: TableFile, reading: Reading, size: int) -> Iterator[Table]:
    """The blocks that `read` gives, with the columns that the file's folders name."""
    with _naming_file(file.name, reading):
        for block in read(size):
            added = {
                name: pa.repeat(value, len(block))
                for name, value in file.folder_columns.items()
                if name not in block.columns
            }
            yield replace(block, columns=block.columns | added)


@contextmanager
def _naming_file(name: str, reading: Reading) -> Iterator[None]:
    """Turn what a decoder, Arrow or the system says of a damaged file into a refusal that names the file."""
    try:
        yield
    except UnicodeError as error:
        raise DataError(
            f"{name} is not {reading.encoding} text; name its encoding with {option('encoding')}, "
            "such as cp1252, gbk or utf-16"
        ) from error
    except MemoryError:  # Arrow's is an `ArrowException` too
        raise
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{name} cannot be read: {error}") from error


class _RowGroups(NamedTuple):
    """Some consecutive row groups of a Parquet file."""

    name: str
    path: str
    groups: range
    rows_before: int
    row_size: float  # in bytes

    def blocks(self, size: int) -> Iterator[Table]:
        rows_at_once = max(1, int(size / self.row_size))
        rows_before = self.rows_before
        with parquet.ParquetFile(self.path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
            for group in self.groups:  # given several, the reader holds on to those that it has read
                for batch in file.iter_batches(rows_at_once, [group], use_threads=False):
                    batch.validate(full=True)  # the reader lets through text that is not UTF-8
                    yield from_arrow(self.name, pa.table(batch), rows_before)
                    rows_before += len(batch)
            if rows_before == self.rows_before:
                yield from_arrow(self.name, file.schema_arrow.empty_table())


def _parquet_pieces(number: int, name: str, path: str) -> Iterator[Piece]:
    metadata = parquet.read_metadata(path)
    groups = [metadata.row_group(group) for group in range(metadata.num_row_groups)]
    rows_before = list(accumulate((group.num_rows for group in groups), initial=0))
    rows = rows_before[-1]
    stored_size = sum(group.total_byte_size for group in groups)
    size = max(stored_size, NUMBER_BYTES * rows * metadata.num_columns, 1)
    for span in spans(len(groups), len(groups) * _PIECE_BYTES // size) or [slice(0, 0)]:
        row_groups = _RowGroups(
            name, path, range(span.start, span.stop), rows_before[span.start], row_size=size / max(rows, 1)
        )
        cells = (rows_before[span.stop] - rows_before[span.start]) * metadata.num_columns
        yield Piece(number, row_groups.blocks, cells)
