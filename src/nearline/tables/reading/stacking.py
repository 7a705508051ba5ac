"""Putting blocks of rows, from one file or several, under each other."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import accumulate

import numpy as np
import pyarrow as pa

from nearline.runtime.errors import DataError
from nearline.runtime.text import quoted
from nearline.tables.reading.table import Table, has_text

_MOST_NOTES = 10  # a thousand files may each have the same one
_FINER_UNITS = ("s", "ms", "us", "ns")


def stacked(name: str, blocks: Sequence[tuple[int, Table]], notes: Sequence[str] = ()) -> Table:
    """One table from all its blocks, each of which comes with the number of its file."""
    row_counts: dict[int, int] = {}
    for file, block in blocks:
        row_counts[file] = row_counts.get(file, 0) + len(block)
    rows_before = first_rows(row_counts)
    table = concatenated([replace(block, rows=block.rows + rows_before[file]) for file, block in blocks])
    files = {rows_before[file]: block.source for file, block in blocks}
    file_notes = [(block.source, note) for _, block in blocks for note in block.notes]
    return replace(finished(table, name, files, file_notes, notes), is_whole=True)


def first_rows(counts: Mapping[int, int]) -> dict[int, int]:
    """How many rows come before each file, given how many each has."""
    return dict(zip(counts, accumulate(counts.values(), initial=0), strict=False))


def finished(
    table: Table,
    name: str,
    files: dict[int, str],
    file_notes: Sequence[tuple[str, str]],
    notes: Sequence[str],
) -> Table:
    """Concatenated blocks as a whole table: named, with all its notes, and without its empty nameless columns.

    `files` is as `Table.files`. Each of `file_notes` is a file's name and a note on it, and `notes` are on the whole.
    """
    columns = {
        column: cells
        for column, cells in table.columns.items()
        if column not in table.nameless or has_text(cells)
    }
    shown = [f"{file}: {note}" if len(files) > 1 else note for file, note in file_notes[:_MOST_NOTES]]
    if len(file_notes) > _MOST_NOTES:
        shown.append(f"and {len(file_notes) - _MOST_NOTES:,} more such notes")
    return replace(table, source=name, columns=columns, notes=(*notes, *shown), files=files, nameless=())


def concatenated(blocks: Sequence[Table]) -> Table:
    """The rows of all the blocks. Columns are matched by name, and their types may differ between blocks."""
    first = blocks[0]
    if len(blocks) == 1:
        return first
    first_with = dict.fromkeys(first.columns, first)  # for each column, the first block that has it
    for block in blocks[1:]:
        for name in block.columns:
            if name not in first_with and first.find(name) is None:
                first_with[name] = block
    columns = {
        name: _joined_or_unusable([_column(block, name, example) for block in blocks])
        for name, example in first_with.items()
    }
    lines = [block.lines for block in blocks if block.lines is not None]
    return replace(
        first,
        columns=columns,
        rows=np.concatenate([block.rows for block in blocks]),
        broken=np.concatenate([block.broken for block in blocks]),
        lines=np.concatenate(lines) if len(lines) == len(blocks) else None,
        categorical=frozenset(name for name in columns if name in first_with[name].categorical),
        nameless=tuple(name for name, example in first_with.items() if name in example.nameless),
    )


def _column(block: Table, name: str, example: Table) -> pa.Array:
    """A block's cells in a column that the `example` has. Only a column without a name may be lacking."""
    if (own_name := block.find(name)) is not None:
        return block.columns[own_name]
    if name not in example.nameless:
        raise DataError(
            f"{block.source} has no column {quoted(name)}, as {example.source} has; the files must agree"
        )
    return pa.repeat("", len(block))


def _joined_or_unusable(parts: Sequence[pa.Array]) -> pa.Array:
    """The arrays end to end. Types that cannot be joined give nulls that are refused only if the column is read."""
    try:
        return joined(parts)
    except pa.ArrowException:
        kinds = " or ".join(dict.fromkeys(str(cells.type) for cells in parts))
        return pa.nulls(sum(map(len, parts)), pa.struct([(kinds, pa.null())]))


def joined(parts: Sequence[pa.Array]) -> pa.Array:
    """The arrays end to end, in a type that holds them all."""
    shared = _shared_type({cells.type for cells in parts if len(cells)} or {parts[0].type})
    return pa.concat_arrays([as_type(cells, shared) for cells in parts])


def _shared_type(types: set[pa.DataType]) -> pa.DataType:
    if len(types) == 1:
        return types.pop()
    if all(map(pa.types.is_integer, types)):
        return pa.int64()
    if all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in types):
        return pa.float64()
    if all(map(pa.types.is_duration, types)):
        return pa.duration(max((kind.unit for kind in types), key=_FINER_UNITS.index))
    return pa.string()


def as_type(cells: pa.Array, wanted: pa.DataType) -> pa.Array:
    """The cells in another type. They go by way of text, so that a float32 keeps the digits it is written with."""
    if not len(cells):
        return pa.nulls(0, wanted)
    if pa.types.is_duration(cells.type) and pa.types.is_duration(wanted):
        return cells.cast(wanted, safe=False)
    if pa.types.is_duration(cells.type):  # as a clock shows it, since a bare count has no unit
        cells = pa.array(
            [None if each is None else _on_a_clock(each) for each in cells.to_pylist()], pa.string()
        )
    return cells if cells.type == wanted else cells.cast(pa.string()).cast(wanted)


def _on_a_clock(duration: timedelta) -> str:
    minutes, seconds = divmod(duration.total_seconds(), 60)
    return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
