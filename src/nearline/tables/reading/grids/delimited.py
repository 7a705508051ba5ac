"""Reading separated text, such as CSV, a block at a time.

The separator is found by trying each on the first rows, and taking the one that gives the best header. The text is then
cut at line ends into blocks, and Arrow parses each into a `Grid`. A line end may lie inside a quoted cell, so a marker
row is put after each block: if the parser does not give it back, the block has ended inside quotes, and is extended.

Every cell stays a string. Left to itself, the parser would turn the labels `01` and `NA` into something else.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from nearline.runtime.errors import ArgumentError, DataError, LimitError, option, option_name
from nearline.runtime.text import counted, listed, quoted
from nearline.tables.reading.files import refuse_foreign_text
from nearline.tables.reading.grids.grid import Grid, data_blocks, trimmed
from nearline.tables.reading.grids.header import (
    HEAD_ROWS,
    Header,
    check_header,
    find_header,
    with_further_rows,
    with_row_names,
)
from nearline.tables.reading.options import Reading
from nearline.tables.reading.table import Table

LONGEST_ROW = 1 << 24  # in characters
_HEAD_CHARACTERS = 1 << 22  # the most that are read to find the separator and the header
_USUAL_HEAD_CHARACTERS = 1 << 17
_GLANCE = 1 << 14  # characters
_BYTE_ORDER_MARK = "\ufeff"  # it is removed everywhere, since files that are joined keep theirs
BLANKS = " "  # as a separator, it stands for any run of spaces and tabs
_USUAL_SEPARATORS = ",;\t|"
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": BLANKS, "blank": BLANKS}
_END_MARKER = "\0end"  # no cell can equal it, since a NUL is refused
_QUOTED_CELL = re.compile(r'(?<![^,;|\s])(?:"[^"]*")+')
_BLANKS_AT_LINE_ENDS = re.compile(r"(?<![^\r\n])[ \t]+|(?<![ \t])[ \t]+(?![^\r\n])")


class TextFile(NamedTuple):
    """A file of text, which may be compressed."""

    name: str  # what messages call it
    path: str
    compression: str  # "gzip", or "detect" to go by the suffix
    encoding: str

    def open(self) -> IO[str]:
        # Arrow's own `read` leaks its buffer when it fails, and `BufferedReader` does not call it.
        stream = io.BufferedReader(pa.input_stream(self.path, compression=self.compression))
        return io.TextIOWrapper(stream, self.encoding, newline="")


class Dialect(NamedTuple):
    """A separator, and the header that the text has when it is cut there."""

    separator: str
    header: Header
    first_rows: list[list[str]]

    @property
    def fit(self) -> tuple[int, bool]:
        """The wanted names found, and then whether there is more than one column."""
        return self.header.wanted_names, len(self.header.names) > 1

    @property
    def evidence(self) -> tuple[tuple[int, bool], int]:
        """What ranks the separators: their fit, and then how many rows are as wide as the header."""
        return self.fit, self.header.rows_as_wide


def read_delimited(file: TextFile, wanted: Sequence[str], reading: Reading, size: int) -> Iterator[Table]:
    """The rows of a text file in which the columns `wanted` are expected, in blocks of about `size` characters."""
    dialect = find_dialect(file, wanted, reading)
    read_grids = partial(_read_grids, file, dialect, size)
    yield from data_blocks(file.name, dialect.header, read_grids, reading, dialect.separator)


def find_dialect(file: TextFile, wanted: Sequence[str], reading: Reading) -> Dialect:
    """The separator and the header of a file in which the columns `wanted` are expected."""
    with file.open() as stream:
        head = stream.read(_USUAL_HEAD_CHARACTERS)
        if head.count("\n") < 2 * HEAD_ROWS:
            head += stream.read(_HEAD_CHARACTERS - len(head))
    head = head.replace(_BYTE_ORDER_MARK, "")
    if reading.sep is None:
        refuse_foreign_text(file.name, head)
    _refuse_nul(file, head, lines_before=0)
    are_quoted = all(line.startswith('"') for line in head[:_GLANCE].splitlines()[1:-1])

    def dialect_with(separator: str) -> Dialect | None:
        rows = _first_rows(head, separator)
        header = find_header(file.name, rows, wanted, reading)
        if header is not None and reading.header is not False and (are_quoted or separator != ","):
            header = with_row_names(header, rows, are_quoted=are_quoted)
        return None if header is None else Dialect(separator, header, rows)

    separators = _USUAL_SEPARATORS if reading.sep is None else [_checked_separator(reading.sep)]
    dialects = [dialect for dialect in map(dialect_with, separators) if dialect is not None]
    if not dialects:
        raise DataError(f"{file.name} is empty")
    best = max(dialects, key=lambda dialect: dialect.evidence)
    if reading.sep is None and not best.header.wanted_names:
        by_blanks = dialect_with(BLANKS)
        if by_blanks is not None and _do_blanks_separate(by_blanks, best):
            best = by_blanks

    names = best.header.names
    tied = [dialect.separator for dialect in dialects if dialect.evidence == best.evidence]
    if len(tied) > 1 and len(names) > 1:
        raise DataError(
            f"{file.name}: the separator could be any of {listed(tied)}; choose with {option('sep')}"
        )
    check_header(file.name, best.header, reading)
    lacks_wanted_names = wanted and reading.header is not False and not best.header.wanted_names
    if lacks_wanted_names and len(names) == 1 and reading.sep is None:
        raise DataError(
            f"{file.name} reads as the single column {quoted(names[0])}; name its separator with {option('sep')}"
        )
    return best._replace(header=with_further_rows(best.header, best.first_rows, reading))


def _checked_separator(given: str) -> str:
    separator = _SEPARATOR_NAMES.get(given, given)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise ArgumentError(
            f'{option_name("sep")} must be one character, "tab" or "space"; got {quoted(separator)}'
        )
    return separator


def _do_blanks_separate(by_blanks: Dialect, best_other: Dialect) -> bool:
    """Whether blanks are the separator. They also occur inside cells, so they need more than a better rank."""
    is_needed = len(best_other.header.names) == 1 or by_blanks.header.wanted_names > 0
    is_regular = by_blanks.header.rows_as_wide > best_other.header.rows_as_wide / 2
    return is_needed and is_regular and len(by_blanks.header.names) > 1 and by_blanks.fit >= best_other.fit


def _blanks_as_tabs(text: str) -> str:
    """Blank-separated text as tab-separated. Blanks inside quotes stay as they are."""
    stretches = re.split(r'("[^"\r\n]*")', _BLANKS_AT_LINE_ENDS.sub("", text))
    stretches[::2] = [re.sub(r"[ \t]+", "\t", unquoted) for unquoted in stretches[::2]]
    return "".join(stretches)


def _first_rows(text: str, separator: str) -> list[list[str]]:
    """The trimmed cells of the first rows, however many each row has."""
    if separator == BLANKS:
        return _first_rows(_blanks_as_tabs(text), "\t")
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    rows = []
    with suppress(csv.Error):  # an endless cell: what came before it is enough to judge by
        for row in islice(reader, HEAD_ROWS):
            rows.append([cell.strip() for cell in row])
    return rows


def _read_grids(file: TextFile, dialect: Dialect, size: int) -> Iterator[Grid]:
    """All the lines of a file, in blocks of about `size` characters."""
    is_blank_separated = dialect.separator == BLANKS
    if is_blank_separated:
        dialect = dialect._replace(separator="\t")
    lines_before = 0
    with file.open() as stream:
        text = _whole_lines(file.name, stream, size)
        while text:
            _refuse_nul(file, text, lines_before)
            # A block that is extended again and again doubles each time, so that the work stays linear.
            following = _whole_lines(file.name, stream, max(size, len(text) - size))
            block = _blanks_as_tabs(text) if is_blank_separated else text
            grid = _parsed(file.name, block, dialect, lines_before)
            if grid is None:
                if not following or len(text) >= size + LONGEST_ROW:
                    line, _ = _first_bad_quote(block, dialect.separator, lines_before)
                    raise _unclosed_quote(file.name, line)
                text += following
                continue
            if '"' in block and _has_line_break(grid):
                _check_quotes(file.name, block, dialect.separator, lines_before)
                grid = grid._replace(notes=tuple(_notes_on_swallowed_rows(grid, dialect.separator)))
            yield grid._replace(columns=list(map(trimmed, grid.columns)), is_last=not following)
            lines_before += len(grid.lines)
            text = following


def _whole_lines(name: str, stream: IO[str], size: int) -> str:
    """The next `size` characters, and the rest of the line in which they end."""
    text = stream.read(size)
    rest = stream.readline(LONGEST_ROW)
    if len(rest) == LONGEST_ROW:
        raise LimitError(f"{name} has a row of over {LONGEST_ROW:,} characters, which is the limit")
    return (text + rest).replace(_BYTE_ORDER_MARK, "")


def _refuse_nul(file: TextFile, text: str, lines_before: int) -> None:
    """Refuse `text` if it holds a NUL, which no table of text does."""
    if (place := text.find("\0")) < 0:
        return
    outside_quotes = _QUOTED_CELL.sub("", text[:place])
    line = lines_before + 1 + len(re.findall(r"\r\n?|\n", outside_quotes))
    raise DataError(
        f"{file.name}, line {line}: there is a NUL character (a zero byte); if the file is {file.encoding} "
        f"text, it is damaged, so remove the NULs; if not, name its encoding with {option('encoding')}, "
        "such as utf-16-le"
    )


def _parsed(name: str, text: str, dialect: Dialect, lines_before: int) -> Grid | None:
    """The untrimmed cells of a block of text, or None if it ends inside quotes."""
    width = len(dialect.header.names)
    keys = [str(column) for column in range(width)]
    odd_rows: list[arrow_csv.InvalidRow] = []  # those of another width

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        odd_rows.append(row)
        return "skip"

    line_end = "" if text.endswith(("\r", "\n")) else "\n"
    marker_row = _END_MARKER + dialect.separator * (width - 1) + "\n"
    content = pa.py_buffer(f"{text}{line_end}{marker_row}".encode())
    table = arrow_csv.read_csv(
        content,
        arrow_csv.ReadOptions(column_names=keys, use_threads=False, block_size=content.size + 1),
        arrow_csv.ParseOptions(
            delimiter=dialect.separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()), check_utf8=False),
    )
    if not len(table) or table[0][-1].as_py() != _END_MARKER:
        return None
    table = table[:-1]

    lines = lines_before + np.arange(1, len(table) + len(odd_rows) + 1)
    ragged: dict[int, str] = {}
    if odd_rows:  # put them back in their places
        odd_lines = {lines_before + row.number: row.text for row in odd_rows}
        rows, ragged = _at_header_width(name, odd_lines, dialect)
        refitted = pa.table([pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)], keys)
        even_lines = np.delete(lines, [row.number - 1 for row in odd_rows])
        order = np.argsort(np.concatenate([even_lines, list(odd_lines)]))
        table = pa.concat_tables([table, refitted]).take(order)
    return Grid([column.combine_chunks() for column in table.columns], lines, ragged, is_last=False)


def _at_header_width(
    name: str, odd_lines: dict[int, str], dialect: Dialect
) -> tuple[list[list[str]], dict[int, str]]:
    """The cells of lines of another width, cut or padded to the header's, and what is wrong with the ragged ones.

    A row may only seem to have another width: it may be blank, be padded before a quote, or have a spare separator.
    """
    width = len(dialect.header.names)
    named_width = max(number for number, column in enumerate(dialect.header.names, 1) if column)
    rows = []
    ragged = {}
    for line, text in odd_lines.items():
        cells = next(iter(_first_rows(text, dialect.separator)), ["?"])
        row = (cells + [""] * width)[:width]
        if any(cells) and (len(cells) < named_width or any(cells[width:])):
            row[0] = row[0] or "?"  # so that it is not taken for an empty row
            sizes = f"{counted(len(cells), 'cell')} where the header has {named_width}"
            ragged[line] = f"{name}, line {line}: {sizes}: {quoted(text)}"
        rows.append(row)
    return rows, ragged


def _has_line_break(grid: Grid) -> bool:
    return any(pc.any(pc.match_substring_regex(cells, "[\r\n]")).as_py() for cells in grid.columns)


def _notes_on_swallowed_rows(grid: Grid, separator: str) -> Iterator[str]:
    """A note for the first cell of each column that holds whole rows, as it does between two ditto marks."""
    for cells in grid.columns:
        breaks = pc.count_substring_regex(cells, r"\r\n?|\n").to_numpy()
        separators = pc.count_substring(cells, separator).to_numpy()
        is_row_like = (breaks > 0) & (separators > 0) & (separators == breaks * (len(grid.columns) - 1))
        for position in np.flatnonzero(is_row_like)[:1]:
            yield (
                f"one cell on line {grid.lines[position]} spans {breaks[position] + 1:,} lines that look like rows; "
                'if its quotes stand for "ditto" or for inches, replace them'
            )


def _check_quotes(name: str, text: str, separator: str, lines_before: int) -> None:
    """Refuse text in which a stray quote has swallowed the rows after it, which Arrow takes for one long cell."""
    line, error = _first_bad_quote(text, separator, lines_before)
    if error is None:
        return
    if "field limit" in str(error):
        raise LimitError(
            f"{name}, line {line}: a quote is not properly closed, or a cell is over the limit of "
            f"{csv.field_size_limit():,} characters for a file with line breaks in its cells"
        )
    raise _unclosed_quote(name, line)


def _first_bad_quote(text: str, separator: str, lines_before: int) -> tuple[int, csv.Error | None]:
    """The line at which a strict parser stops, and its error. That is None if it reads all the text."""
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True
    )
    line = lines_before + 1
    try:
        for _ in reader:
            line += 1
    except csv.Error as error:
        return line, error
    return line, None


def _unclosed_quote(name: str, line: int) -> DataError:
    return DataError(f"{name}, line {line}: a quote is opened and not properly closed")
