"""Cutting separated text into blocks of whole rows, and those into cells.

Types are never left to the parser, which would turn the labels `01` and `NA` into something else.
"""

import csv
import io
import re
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from nearline.runtime.arrays import Array
from nearline.runtime.errors import NearlineError
from nearline.runtime.text import counted, quoted
from nearline.tables.reading.layout import Layout, first_records, with_tabs

LONGEST_ROW = 1 << 24
# A row that is put after each block. If it does not come back, the block has ended inside quotes.
_END = "\0end"
_QUOTED_CELL = re.compile(r'(?<![^,;|\s])(?:"[^"]*")+')


class TextSource(NamedTuple):
    name: str
    content: str | pa.Buffer  # a path, or the bytes themselves
    compression: str | None
    encoding: str

    def open(self) -> IO[str]:
        # Arrow's own `read` leaks its buffer when it fails, and `BufferedReader` does not call it.
        stream = io.BufferedReader(pa.input_stream(self.content, compression=self.compression))
        return io.TextIOWrapper(stream, self.encoding, newline="")


class Records(NamedTuple):
    """Rows at the header's width, their line numbers, and what is wrong with those of another width."""

    cells: list[pa.Array]
    lines: Array
    ragged: dict[int, str]

    def since(self, position: int) -> "Records":
        ragged = {line: fault for line, fault in self.ragged.items() if line >= self.lines[position]}
        return Records([cells[position:] for cells in self.cells], self.lines[position:], ragged)

    def followed_by(self, other: "Records") -> "Records":
        cells = [pa.concat_arrays(pair) for pair in zip(self.cells, other.cells, strict=True)]
        return Records(cells, np.concatenate([self.lines, other.lines]), self.ragged | other.ragged)


def read_records(source: TextSource, layout: Layout, size: int) -> Iterator[tuple[Records, bool]]:
    """Blocks of about `size` characters, each with whether it is the last."""
    is_blank_separated, done = layout.separator == " ", 0
    layout = layout._replace(separator="\t") if is_blank_separated else layout
    with source.open() as stream:
        text = _whole_lines(source.name, stream, size)
        while text:
            refuse_nul(source, text, done)
            following = _whole_lines(source.name, stream, max(size, len(text) - size))
            block = with_tabs(text) if is_blank_separated else text
            records = _parsed(source.name, block, layout, done)
            if records is None and following and len(text) < size + LONGEST_ROW:
                text += following
                continue
            if records is None or ('"' in block and _has_line_break(records)):
                _check_quotes(source.name, block, layout, done, records is None)
            assert records is not None
            yield records._replace(cells=list(map(_trimmed, records.cells))), not following
            text, done = following, done + len(records.lines)


def refuse_nul(source: TextSource, text: str, done: int = 0) -> None:
    """Refuse `text` if it holds a NUL, which no table of text does. `done` lines came before it."""
    if (place := text.find("\0")) < 0:
        return
    outside_quotes = _QUOTED_CELL.sub("", text[:place])
    line = done + 1 + len(re.findall(r"\r\n?|\n", outside_quotes))
    raise NearlineError(
        f"{source.name}, line {line}: there is a NUL character (a zero byte); if the file is {source.encoding} "
        "text, it is damaged, so remove the NULs; if not, name its encoding with --encoding, such as utf-16-le"
    )


def _whole_lines(name: str, stream: IO[str], size: int) -> str:
    text, rest = stream.read(size), stream.readline(LONGEST_ROW)
    if len(rest) == LONGEST_ROW:
        raise NearlineError(f"{name} has a row of over {LONGEST_ROW:,} characters, which is the limit")
    return (text + rest).replace("\ufeff", "")  # files that are joined keep their byte order marks


def _parsed(name: str, text: str, layout: Layout, done: int) -> Records | None:
    """None if the text ends inside quotes. `done` lines came before it."""
    width, odd_rows = len(layout.names), []
    keys = [str(i) for i in range(width)]

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        odd_rows.append(row)
        return "skip"

    ending = "\n" * (not text.endswith(("\r", "\n"))) + _END + layout.separator * (width - 1) + "\n"
    content = pa.py_buffer((text + ending).encode())
    table = arrow_csv.read_csv(
        content,
        arrow_csv.ReadOptions(column_names=keys, use_threads=False, block_size=content.size + 1),
        arrow_csv.ParseOptions(
            delimiter=layout.separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()), check_utf8=False),
    )
    if not len(table) or table[0][-1].as_py() != _END:
        return None
    table = table[:-1]
    lines = done + np.delete(
        np.arange(1, len(table) + len(odd_rows) + 1), [row.number - 1 for row in odd_rows]
    )
    mended, ragged, named = {}, {}, max(i for i, name in enumerate(layout.names, 1) if name)
    for row in odd_rows:
        # A row may only seem to have another width: blank, padded before a quote, or with a spare separator.
        line, cells = done + row.number, next(iter(first_records(row.text, layout.separator)), ["?"])
        mended[line] = (cells + [""] * width)[:width]
        if any(cells) and (len(cells) < named or any(cells[width:])):
            mended[line][0] = mended[line][0] or "?"  # so that it is not taken for an empty row
            size = f"{counted(len(cells), 'cell')} where the header has {named}"
            ragged[line] = f"{name}, line {line}: {size}: {quoted(row.text)}"
    if mended:
        extra = pa.table(
            [pa.array(column, pa.string()) for column in zip(*mended.values(), strict=True)], keys
        )
        lines = np.concatenate([lines, list(mended)])
        order = np.argsort(lines)
        table, lines = pa.concat_tables([table, extra]).take(order), lines[order]
    return Records([column.combine_chunks() for column in table.columns], lines, ragged)


def _has_line_break(records: Records) -> bool:
    return any(pc.any(pc.match_substring_regex(cells, "[\r\n]")).as_py() for cells in records.cells)


def _check_quotes(name: str, text: str, layout: Layout, done: int, is_open: bool) -> None:
    """A cell holds a line break. If a stray quote is the reason, it has swallowed the rows after it."""
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=layout.separator, skipinitialspace=True, strict=True
    )
    try:
        for _ in reader:
            done += 1
    except csv.Error as error:
        if "field limit" in str(error) and not is_open:
            raise NearlineError(
                f"{name}, line {done + 1}: a quote is not properly closed, or a cell is over the limit of "
                f"{csv.field_size_limit():,} characters for a file with line breaks in its cells"
            ) from None
        is_open = True
    if is_open:
        raise NearlineError(f"{name}, line {done + 1}: a quote is opened and not properly closed")


def _trimmed(cells: pa.Array) -> pa.Array:
    """Without padding, and without the quotes that padding hid from the parser."""
    if pc.any(pc.starts_with(cells, " ")).as_py():
        cells = pc.replace_substring_regex(cells, r'^\s+"(.*)"\s*$', r"\1")
    return pc.utf8_trim_whitespace(cells)
