"""Putting blocks of rows, from one file or several, under each other."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearline.runtime.errors import NearlineError
from nearline.runtime.text import quoted
from nearline.tables.reading.table import Table

_MOST_NOTES = 10


def stacked(name: str, blocks: Sequence[tuple[int, Table]], notes: Sequence[str] = ()) -> Table:
    """One table from all its blocks, each with the number of its file."""
    counts, names = (
        dict.fromkeys((file for file, _ in blocks), 0),
        {file: block.source for file, block in blocks},
    )
    for file, block in blocks:
        counts[file] += len(block)
    firsts = first_rows(counts)
    table = concatenated([replace(block, rows=block.rows + firsts[file]) for file, block in blocks])
    said = [(block.source, note) for _, block in blocks for note in block.notes]
    return finished(table, name, {firsts[file]: names[file] for file in names}, said, notes)


def first_rows(counts: Mapping[int, int]) -> dict[int, int]:
    """How many rows come before each file."""
    return dict(zip(counts, accumulate(counts.values(), initial=0), strict=False))


def finished(
    table: Table, name: str, files: dict[int, str], said: Sequence[tuple[str, str]], notes: Sequence[str]
) -> Table:
    """Without its empty nameless columns, and with what was `said` in reading each of its files."""
    columns = {
        column: cells
        for column, cells in table.columns.items()
        if column not in table.nameless or pc.any(pc.not_equal(cells, "")).as_py()
    }
    own = [f"{file}: {note}" if len(files) > 1 else note for file, note in said]
    own[_MOST_NOTES:] = [f"and {len(own) - _MOST_NOTES:,} more such notes"] * (len(own) > _MOST_NOTES)
    return replace(table, source=name, columns=columns, notes=(*notes, *own), files=files, nameless=())


def concatenated(blocks: Sequence[Table]) -> Table:
    """Columns are matched by name. Their types may differ, as they do between CSV and Parquet."""
    if len(blocks) == 1:
        return blocks[0]
    owners = dict.fromkeys(blocks[0].columns, blocks[0])
    for block in blocks[1:]:
        owners |= {
            name: block for name in block.columns if name not in owners and blocks[0].find(name) is None
        }
    columns = {}
    for name, owner in owners.items():
        columns[name] = joined([_column(block, name, owner) for block in blocks])
    rows, broken = (
        np.concatenate([getattr(block, field) for block in blocks]) for field in ("rows", "broken")
    )
    lines = [block.lines for block in blocks if block.lines is not None]
    return replace(
        blocks[0],
        columns=columns,
        rows=rows,
        broken=broken,
        lines=np.concatenate(lines) if len(lines) == len(blocks) else None,
        nameless=tuple(name for name, owner in owners.items() if name in owner.nameless),
    )


def _column(block: Table, name: str, owner: Table) -> pa.Array:
    if (own := block.find(name)) is not None:
        return block.columns[own]
    if name not in owner.nameless:
        raise NearlineError(
            f"{block.source} has no column {quoted(name)}, as {owner.source} has; the files must agree"
        )
    return pa.repeat("", len(block))


def joined(parts: Sequence[pa.Array]) -> pa.Array:
    """In a type that holds them all."""
    shared = _shared_type({cells.type for cells in parts if len(cells)} or {parts[0].type})
    return pa.concat_arrays([as_type(cells, shared) for cells in parts])


def _shared_type(types: set[pa.DataType]) -> pa.DataType:
    if len(types) == 1:
        return types.pop()
    if all(map(pa.types.is_integer, types)):
        return pa.int64()
    return (
        pa.float64() if all(pa.types.is_integer(t) or pa.types.is_floating(t) for t in types) else pa.string()
    )


def as_type(cells: pa.Array, wanted: pa.DataType) -> pa.Array:
    """By way of text, so that a float32 keeps the digits with which it is written."""
    if not len(cells):
        return pa.nulls(0, wanted)
    return cells if cells.type == wanted else cells.cast(pa.string()).cast(wanted)
