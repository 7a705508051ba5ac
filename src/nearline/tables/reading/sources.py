"""Opening whatever stands for a table: files, standard input, a data frame, or a bundled example."""

import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from nearline.runtime.errors import ArgumentError, NearlineError
from nearline.runtime.parallel.parts import Parts, is_dask
from nearline.runtime.text import listed, quoted
from nearline.tables.reading.budget import Budget
from nearline.tables.reading.files import File, find_files
from nearline.tables.reading.options import Reading
from nearline.tables.reading.pieces import Piece, frame_as_arrow, piece_in_memory, pieces_of
from nearline.tables.reading.stacking import stacked
from nearline.tables.reading.table import Table, from_arrow

_EXAMPLES = ("breast-cancer", "diabetes", "digits", "iris", "wine")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Source(NamedTuple):
    name: str
    parts: Parts[Piece]  # visited here, or on a cluster
    pieces: list[Piece]  # the same, unless only a cluster has them
    notes: Sequence[str] = ()

    def whole(self, budget: Budget | None = None) -> Table | None:
        """All of it, unless that would exceed the budget."""
        known = sum(piece.cells for piece in self.pieces)
        if not self.pieces or (budget and not budget.holds_cells(known, 8 * known)):
            return None
        blocks, cells, size = [], 0, 0
        for piece in self.pieces:
            for block in piece.blocks((budget or Budget.of(None)).block):
                blocks.append((piece.file, block))
                cells, size = cells + len(block) * len(block.columns), size + block.size
                if budget and not budget.holds_cells(cells, size):
                    return None
        return stacked(self.name, blocks, self.notes)


@contextmanager
def opened(source: Any, wanted: Sequence[str], reading: Reading, cluster: Any = None) -> Iterator[Source]:
    """A table in which the columns `wanted` are expected, to be read here or on a `cluster`."""
    with ExitStack() as stack:
        if is_dask(source):
            yield _of_dask(source, _client(cluster, stack))
            return
        found = _found(source, wanted, reading, stack)
        if (client := _client(cluster, stack)) is not None:
            from nearline.cluster.partitions import spread

            found = found._replace(parts=spread(found.pieces, client))
        yield found


def _client(cluster: Any, stack: ExitStack) -> Any:
    if cluster is None:
        return None
    from nearline.cluster.connection import connected

    return stack.enter_context(connected(cluster))


def read_table(source: Any, wanted: Sequence[str], reading: Reading) -> Table:
    """All of a table, whatever its size."""
    with opened(source, wanted, reading) as found:
        table = found.whole()
    assert table is not None
    return table


def _found(source: Any, wanted: Sequence[str], reading: Reading, stack: ExitStack) -> Source:
    names = source if isinstance(source, list | tuple) and source else [source]
    if not all(isinstance(name, str | os.PathLike) for name in names):
        return _in_memory(_of_frame("the table", source))
    names = list(map(os.fspath, names))
    if len(names) == 1 and names[0].startswith("example:"):
        return _in_memory(_example(names[0]))
    files, notes = find_files(names)
    pieces = []
    for number, file in enumerate(files):
        path = file.name if file.name != "-" and Path(file.name).is_file() else _spooled(file.name, stack)
        pieces += pieces_of(
            number, File("standard input", {}) if file.name == "-" else file, path, wanted, reading
        )
    name = "standard input" if names == ["-"] else names[0] + " and others" * (len(names) > 1)
    return Source(name, Parts(*pieces), pieces, notes)


def _spooled(name: str, stack: ExitStack) -> str:
    """A pipe can be read only once, so it is copied to a file."""
    with nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb") as pipe:
        try:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "table"
            with path.open("wb") as copy:
                shutil.copyfileobj(pipe, copy)
        except OSError as error:
            if error.errno not in _NO_ROOM:
                raise
            raise OSError(
                error.errno,
                f"the temporary folder has no room for a copy of {'standard input' if name == '-' else name} "
                f"({error.strerror}); set TMPDIR to a folder that has, or give the table as a file",
                tempfile.gettempdir(),
            ) from error
    return str(path)


def _in_memory(table: Table) -> Source:
    piece = piece_in_memory(table)
    return Source(table.source, Parts(piece), [piece])


def _of_frame(name: str, frame: Any) -> Table:
    if (table := frame_as_arrow(frame)) is None:
        raise ArgumentError(
            "a table is a path, a dict of columns, or a pandas, Polars, Arrow or Dask table, even if it has only one "
            f"row; got {'a dict with a single value for a column' if isinstance(frame, dict) else type(frame).__name__}"
        )
    return from_arrow(name, table)


def _of_dask(frame: Any, client: Any) -> Source:
    from nearline.cluster.collections import Split
    from nearline.cluster.partitions import Partitions

    delayed = Split.of(frame, "the table").delayed
    parts = Partitions(delayed, client=client).map(
        lambda part, n: piece_in_memory(_of_frame(f"partition {n}", part), n), range(len(delayed))
    )
    return Source("the table", parts, [])


def _example(source: str) -> Table:
    from sklearn import datasets

    name = source.removeprefix("example:")
    if name not in _EXAMPLES:
        raise NearlineError(f"there is no example {quoted(name)}; choose from {listed(_EXAMPLES)}")
    bunch = getattr(datasets, f"load_{name.replace('-', '_')}")()
    return from_arrow(
        source, pa.table([*bunch.data.T, bunch.target], [*map(str, bunch.feature_names), "target"])
    )
