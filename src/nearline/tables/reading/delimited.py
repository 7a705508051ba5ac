"""Reading separated text, a block at a time: every cell as a string, and only the rows that hold data."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearline.runtime.arrays import Array
from nearline.runtime.errors import NearlineError
from nearline.runtime.text import counted
from nearline.tables.reading.layout import Layout, find_layout
from nearline.tables.reading.options import Reading
from nearline.tables.reading.records import Records, TextSource, read_records, refuse_nul
from nearline.tables.reading.table import Table, column_names, fold

_HEAD_CHARACTERS = 1 << 22
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|合计|总计):?")


def read_delimited(source: TextSource, wanted: Sequence[str], reading: Reading, size: int) -> Iterator[Table]:
    """Read text in which the columns `wanted` are expected. The last block has the notes."""
    with source.open() as stream:
        head = stream.read(_HEAD_CHARACTERS).replace("\ufeff", "")
    refuse_nul(source, head)
    layout = find_layout(source.name, head, wanted, reading)
    names, count, held = column_names(source.name, layout.names), 0, None
    nameless = tuple(name for name, given in zip(names, layout.names, strict=True) if not given)
    skipped: dict[str, tuple[int, int]] = {}  # how many of each kind, and the line of the first
    for records, is_last in read_records(source, layout, size):
        records, notes = held.followed_by(records) if held else records, []
        keep, passed_over = _data_rows(records, layout, reading.header is not False)
        # What the last row is depends on what follows it, so it waits for the next block.
        end = keep[-1] if len(keep) else 0
        for what, mask in passed_over.items():
            if len(lines := records.lines[:end][mask[:end]]):
                before, first = skipped.get(what, (0, lines[0]))
                skipped[what] = before + len(lines), first
        if not is_last:
            keep, held = keep[:-1], records.since(end)
        else:
            notes = [
                f"skipped {counted(n, what)}, first on line {first}" for what, (n, first) in skipped.items()
            ]
            if count + len(keep) > 2 and _is_total(records, end, read_records(source, layout, size)):
                notes.append(f"skipped the row of totals on line {records.lines[end]}")
                keep = keep[:-1]
        if len(keep) or is_last:
            columns, broken = _kept(records, keep, reading)
            rows, separator = count + np.arange(1, len(keep) + 1), layout.separator
            named = dict(zip(names, columns, strict=True))
            yield Table(
                source.name, named, rows, broken, records.lines[keep], separator, tuple(notes), nameless
            )
            count += len(keep)


def _kept(records: Records, keep: Array, reading: Reading) -> tuple[list[pa.Array], Array]:
    """The cells of these rows, and which of them are broken."""
    lines = records.lines[keep]
    broken = np.isin(lines, list(records.ragged))
    if broken.any() and not reading.skip_bad_rows:
        raise NearlineError(f"{records.ragged[lines[broken][0]]}; fix it, or use --skip-bad-rows")
    is_run = len(keep) and keep[-1] - keep[0] < len(keep)
    columns = [cells[keep[0] : keep[-1] + 1] if is_run else cells.take(keep) for cells in records.cells]
    return [pc.if_else(broken, "", cells) for cells in columns] if broken.any() else columns, broken


def _data_rows(records: Records, layout: Layout, has_header: bool) -> tuple[Array, dict[str, Array]]:
    """The positions of the rows that hold data, and a mask for each kind of other row below the header."""
    cells, lines, _ = records
    filled = sum(np.minimum(pc.binary_length(column).to_numpy(), 1) for column in cells)
    below, empty = lines > layout.header_line, np.equal(filled, 0)
    repeats = _rows_equal_to(cells, layout.names) & (len(cells) > 1 and has_header)
    titles, used = np.zeros(len(lines), bool), np.flatnonzero(~empty)
    titles[used[:-1]] = repeats[used[1:]] & np.equal(filled, 1)[used[:-1]] & (len(cells) > 2)
    others = {"empty row": empty & below, "title": titles & below, "repeated header": repeats & below}
    return np.flatnonzero(below & ~empty & ~repeats & ~titles), others


def _is_total(records: Records, row: int, whole_file: Iterator[tuple[Records, bool]]) -> bool:
    """Whether the row begins with a word like "Total" that no other row has there."""
    column, word = next((j, word) for j, cells in enumerate(records.cells) if (word := cells[row].as_py()))
    counts = (pc.sum(pc.equal(block.cells[column], word)).as_py() or 0 for block, _ in whole_file)
    return bool(_TOTAL.fullmatch(fold(word))) and sum(counts) == 1


def _rows_equal_to(columns: list[pa.Array], cells: list[str]) -> np.ndarray:
    equal = np.ones(len(columns[0]), bool)
    for column, cell in zip(columns, cells, strict=True):
        if equal.any():
            equal &= pc.equal(column, cell).to_numpy(zero_copy_only=False)
    return equal
