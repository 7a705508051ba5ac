"""Opening whatever stands for a table: files, standard input, a data frame, or a bundled example."""

import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from nearline.runtime.errors import ArgumentError
from nearline.runtime.parallel.parts import Parts, is_dask
from nearline.runtime.text import listed, quoted
from nearline.tables.reading.budget import Budget
from nearline.tables.reading.files import find_files
from nearline.tables.reading.options import Reading
from nearline.tables.reading.pieces import NUMBER_BYTES, Piece, piece_in_memory, pieces_of
from nearline.tables.reading.stacking import stacked
from nearline.tables.reading.table import Table
from nearline.tables.reading.typed import as_arrow, from_arrow

if TYPE_CHECKING:
    import distributed

_EXAMPLE_PREFIX = "example:"
_EXAMPLES = ("breast-cancer", "diabetes", "digits", "iris", "wine")
_STANDARD_INPUT = "-"
_FRAME_NAME = "the table"
_BYTES_PER_CHARACTER = (
    8  # at the peak of reading plain numbers: two copies of 8 bytes for a digit and a separator
)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Source(NamedTuple):
    """A table that is open, and can be read any number of times."""

    name: str
    parts: Parts[Piece]  # its pieces, to be visited here or on a cluster
    pieces: list[Piece]  # the same, to be read here. There are none of a Dask frame
    notes: Sequence[str] = ()

    def whole(self, budget: Budget | None = None, as_text: Collection[str] | None = None) -> Table | None:
        """All the rows as one table, or None if they would exceed the budget or only a cluster has them.

        If the columns are named that are needed `as_text`, a text file's other numbers may come converted.
        """
        if not self.pieces:
            return None
        if as_text is not None and (table := self._plain(budget or Budget.of(None), as_text)) is not None:
            return table
        known_cells = sum(piece.cells for piece in self.pieces)
        if budget is not None and not budget.holds_cells(known_cells, NUMBER_BYTES * known_cells):
            return None
        block_size = (budget or Budget.of(None)).block
        blocks = []
        cells = 0
        size = 0
        for piece in self.pieces:
            for block in piece.blocks(block_size):
                blocks.append((piece.file, block))
                cells += len(block) * len(block.columns)
                size += block.size
                if budget is not None and not budget.holds_cells(cells, size):
                    return None
        return stacked(self.name, blocks, self.notes)

    def _plain(self, budget: Budget, as_text: Collection[str]) -> Table | None:
        """The table of a single tidy text file, if the budget holds it."""
        piece, *others = self.pieces
        if others or piece.plain is None or _BYTES_PER_CHARACTER * piece.text_size > budget.size:
            return None
        table = piece.plain(as_text)
        if table is None or not budget.holds_cells(len(table) * len(table.columns), table.size):
            return None
        return stacked(self.name, [(piece.file, table)], self.notes)


@contextmanager
def opened(
    source: object, wanted: Sequence[str], reading: Reading, cluster: "str | distributed.Client | None" = None
) -> Iterator[Source]:
    """Open a table in which the columns `wanted` are expected, to be read here or on a `cluster`."""
    with ExitStack() as stack:
        if is_dask(source):
            yield _open_dask_frame(source, _client(cluster, stack))
            return
        found = _open_here(source, wanted, reading, stack)
        if (client := _client(cluster, stack)) is not None:
            from nearline.cluster.partitions import spread

            found = found._replace(parts=spread(found.pieces, client))
        yield found


def read_table(source: object, wanted: Sequence[str], reading: Reading) -> Table:
    """All of a table, whatever its size. It may not be a Dask frame."""
    with opened(source, wanted, reading) as found:
        table = found.whole()
    assert table is not None
    return table


def _client(cluster: "str | distributed.Client | None", stack: ExitStack) -> "distributed.Client | None":
    if cluster is None:
        return None
    from nearline.cluster.connection import connected

    return stack.enter_context(connected(cluster))


def _open_here(source: object, wanted: Sequence[str], reading: Reading, stack: ExitStack) -> Source:
    given: Sequence[Any] = source if isinstance(source, list | tuple) and source else [source]
    if not all(isinstance(name, str | os.PathLike) for name in given):
        return _open_in_memory(_table_of_frame(_FRAME_NAME, source))
    names = list(map(os.fspath, given))
    if len(names) == 1 and names[0].startswith(_EXAMPLE_PREFIX):
        return _open_in_memory(_example(names[0]))
    return _open_files(names, wanted, reading, stack)


def _open_files(names: list[str], wanted: Sequence[str], reading: Reading, stack: ExitStack) -> Source:
    listing = find_files(names, wanted)
    pieces = []
    for number, file in enumerate(listing.files):
        is_pipe = file.name == _STANDARD_INPUT or not Path(file.name).is_file()
        path = _temporary_copy(file.name, stack) if is_pipe else file.name
        pieces += pieces_of(number, file._replace(name=_in_messages(file.name)), path, wanted, reading)
    name = _in_messages(names[0]) if len(names) == 1 else f"{names[0]} and others"
    return Source(name, Parts(*pieces), pieces, listing.notes)


def _in_messages(name: str) -> str:
    return "standard input" if name == _STANDARD_INPUT else name


def _temporary_copy(name: str, stack: ExitStack) -> str:
    """The path of a copy of a pipe, which itself can be read only once."""
    with nullcontext(sys.stdin.buffer) if name == _STANDARD_INPUT else Path(name).open("rb") as pipe:
        try:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "table"
            with path.open("wb") as copy:
                shutil.copyfileobj(pipe, copy)
        except OSError as error:
            if error.errno not in _NO_ROOM:
                raise
            raise OSError(
                error.errno,
                f"the temporary folder has no room for a copy of {_in_messages(name)} "
                f"({error.strerror}); set TMPDIR to a folder that has, or give the table as a file",
                tempfile.gettempdir(),
            ) from error
    return str(path)


def _open_in_memory(table: Table) -> Source:
    piece = piece_in_memory(table)
    return Source(table.source, Parts(piece), [piece])


def _open_dask_frame(frame: object, client: "distributed.Client | None") -> Source:
    from nearline.cluster.collections import RowPartitions
    from nearline.cluster.partitions import Partitions

    delayed = RowPartitions.of(frame, _FRAME_NAME).delayed
    parts = Partitions(delayed, client=client).map(_piece_of_partition, range(len(delayed)))
    return Source(_FRAME_NAME, parts, pieces=[])


def _piece_of_partition(partition: object, number: int) -> Piece:
    return piece_in_memory(_table_of_frame(f"partition {number}", partition), number)


def _table_of_frame(name: str, frame: object) -> Table:
    if (table := as_arrow(name, frame)) is None:
        got = "a dict with a single value for a column" if isinstance(frame, dict) else type(frame).__name__
        raise ArgumentError(
            "a table is a path, a dict of columns, or a pandas, Polars, Arrow or Dask table, even if it has only one "
            f"row; got {got}"
        )
    return from_arrow(name, table)


def _example(source: str) -> Table:
    from sklearn import datasets

    name = source.removeprefix(_EXAMPLE_PREFIX)
    if name not in _EXAMPLES:
        raise ArgumentError(f"there is no example {quoted(name)}; choose from {listed(_EXAMPLES)}")
    bunch = getattr(datasets, f"load_{name.replace('-', '_')}")()
    names = [*map(str, bunch.feature_names), "target"]
    return from_arrow(source, pa.table([*bunch.data.T, bunch.target], names))
