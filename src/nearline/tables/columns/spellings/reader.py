"""The base of the reader of a table's columns: their text, the evidence for their formats, and their bad cells."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError, option
from nearline.runtime.parallel.threads import run, thread_count
from nearline.runtime.text import quoted
from nearline.tables.columns.spellings.formats import ColumnFormat, TrainingFormats
from nearline.tables.columns.spellings.numerals import (
    MARKS,
    Numerals,
    plain_numbers,
    shows_point,
)
from nearline.tables.reading.options import DecimalMark, Reading
from nearline.tables.reading.table import MISSING, Table, discarding

MAJORITY = 0.5  # a column is of the kind that more than this share of its filled cells are
MOST_SLIP_SPELLINGS = 5  # cells that are no numbers, and are spelt in only so many ways, are slips
_FEWEST_SHARED_ROWS = 10_000  # with fewer, a second thread costs more than it gains
# A long column is taken for text if so many of its filled cells, evenly spread, have under half a majority of numbers.
_GLANCE = 1000


class CellReader:
    """Reads the columns of one table, and keeps what it finds out on the way.

    Parameters
    ----------
    table : Table
        A whole table, or a block of one.
    na : sequence of str
        The user's own spellings of a missing value. `COLUMN=TEXT` is one for that column alone.
    reading : Reading
        The user's options.
    trained : TrainingFormats, optional
        The formats that a training table, or a stream's sample, has settled. Without them, this table settles its own.
    column_formats : dict, optional
        The decimal mark or date order in which each column has been read. It is filled in, and the blocks of a file
        share it, so that no two of them read a column differently.

    Attributes
    ----------
    bad : array of bool
        The rows to be skipped. With `skip_bad_rows`, a bad cell reads as missing, and its row is marked here.
    formats : dict of str to ColumnFormat
        What the columns that have been read show of their formats.
    disagreeing : dict of str to array of bool
        For a column, the rows that were read although they are not in the training table's format.
    notes : list of str
        The choices made in reading that the user should hear of.
    """

    def __init__(
        self,
        table: Table,
        na: Sequence[str],
        reading: Reading,
        trained: TrainingFormats | None = None,
        column_formats: dict[str, str] | None = None,
    ) -> None:
        self.table = table
        self.na = na
        self.reading = reading
        self.trained = trained
        self.column_formats = {} if column_formats is None else column_formats
        self.bad = table.broken.copy()
        self.formats: dict[str, ColumnFormat] = {}
        self.disagreeing: dict[str, Array] = {}
        self.notes: list[str] = []
        # The reader whose columns are the evidence for a mark that one column does not show.
        self.others = self
        self._known_numerals: dict[str, Numerals] = {}
        self._known_plain: dict[str, Array | None] = {}
        self._columns_by_mark: dict[DecimalMark, list[str]] | None = None

    # Text

    def has_number_type(self, name: str) -> bool:
        """Whether the file itself says that this column holds numbers."""
        kind = self.table.columns[name].type
        return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))

    def was_parsed_with_points(self, name: str) -> bool:
        """Whether a text file's column was converted as it was parsed, for showing plain decimal points."""
        return self.table.separator is not None and pa.types.is_floating(self.table.columns[name].type)

    def has_string_type(self, name: str) -> bool:
        """Whether this column came as text, whatever its cells mean."""
        return bool(pa.types.is_string(self.table.columns[name].type))

    def strings(self, name: str) -> pa.Array:
        """The column as trimmed text, with "" for a null."""
        cells = self.table.columns[name]
        if self.table.lines is not None and self.has_string_type(name):
            return cells
        try:
            return pc.utf8_trim_whitespace(cells.cast(pa.string())).fill_null("")
        except pa.ArrowException:
            remedy = "" if self.trained else f"; leave it out with {option('drop', [name])}"
            raise DataError(
                f"{self.table.source}: column {quoted(name)} holds {cells.type}, which no model can use{remedy}"
            ) from None

    def na_of(self, name: str) -> list[str]:
        """The user's spellings of missing for a column, in lower case."""
        spellings = []
        for entry in map(str, self.na):
            column, spelling = split_na(self.table, entry)
            if column in (None, name):
                spellings.append(spelling.strip().lower())
        return spellings

    def spelt_as(self, name: str, spellings: Sequence[str]) -> Array:
        """Which cells are one of these lower-case spellings."""
        found = pc.is_in(pc.utf8_lower(self.strings(name)), pa.array(spellings, pa.string()))
        return found.to_numpy(zero_copy_only=False)

    def missing(self, name: str) -> Array:
        """Which cells hold nothing, if the column holds numbers or dates."""
        plain = self.plain(name)
        return self.spelt_as(name, [*MISSING, *self.na_of(name)]) if plain is None else np.isnan(plain)

    # Formats

    def trained_format(self, name: str) -> ColumnFormat:
        """What the training table has settled of a column, which may be nothing."""
        return ColumnFormat() if self.trained is None else self.trained.of(name)

    def settle(self, name: str, **shown: object) -> None:
        """Record some fields of a column's format."""
        self.formats[name] = self.formats.get(name, ColumnFormat())._replace(**shown)  # type: ignore[arg-type]

    def fix_format(self, name: str, shown: str, witnesses: Array, *, matter: str, keyword: str) -> str:
        """Fix a column's decimal mark or date order as its `witnesses` show it, and return the format to use.

        If earlier rows were read otherwise, the error names the `matter`, and the option `keyword` that decides it.
        """
        fixed = self.column_formats.setdefault(name, shown)
        if fixed != shown:
            complaint = f"has another {matter} than other rows were read with; choose with {option(keyword)}"
            self.refuse(name, witnesses, complaint)
        return fixed

    @property
    def decimal(self) -> DecimalMark | None:
        """The decimal mark that was given, or the only one that the table's columns of numbers show."""
        shown = [mark for mark in MARKS if self.columns_showing(mark)]
        return self.reading.decimal or (shown[0] if len(shown) == 1 else None)

    def columns_showing(self, mark: DecimalMark) -> list[str]:
        """The columns of numbers that have a witness for a mark."""
        if self._columns_by_mark is None:
            self._columns_by_mark = {each: [] for each in MARKS}
            for name in self.table.columns:
                for shown in self._marks_shown(name):
                    self._columns_by_mark[shown].append(name)
        return self._columns_by_mark[mark]

    def _marks_shown(self, name: str) -> list[DecimalMark]:
        if not self.has_string_type(name):
            return ["."] if self.was_parsed_with_points(name) else []
        if self.plain(name) is not None and (is_shown := shows_point(self.strings(name))) is not None:
            return ["."] if is_shown else []
        if self.number_share(name) < MAJORITY:
            return []
        return [mark for mark in MARKS if self.numerals(name).witnesses(mark).any()]

    # Numbers

    def prepare(self, names: Iterable[str]) -> None:
        """Convert those of some columns that are plain numbers, side by side, since they are about to be read."""

        def convert(name: str) -> None:
            self.plain(name)

        threads = thread_count(None) if len(self.table) >= _FEWEST_SHARED_ROWS else 1
        run(convert, [name for name in names if self.has_string_type(name)], threads)

    def number_share(self, name: str) -> float:
        """The share of the filled cells that are numbers, with a unit or without."""
        if self.has_number_type(name):
            return 1.0
        if not self.has_string_type(name):
            return 0.0
        if (plain := self.plain(name)) is not None:
            return float(not np.isnan(plain).all())
        if len(self.table) > 2 * _GLANCE and name not in self._known_numerals:
            filled = np.flatnonzero(~self.missing(name))
            glance = Numerals(self.strings(name).take(filled[:: len(filled) // _GLANCE + 1]), [""])
            if glance.share() < MAJORITY / 2:
                return glance.share()
        return self.numerals(name).share()

    def numerals(self, name: str) -> Numerals:
        """The column's cells, as far as they are numbers in any spelling."""
        if name not in self._known_numerals:
            self._known_numerals[name] = Numerals(self.strings(name), [*MISSING, *self.na_of(name)])
        return self._known_numerals[name]

    def plain(self, name: str) -> Array | None:
        """The column as it reads with a decimal point, if all its cells are plain numbers or missing."""
        if name not in self._known_plain:
            plain = None
            if self.has_string_type(name):
                plain = plain_numbers(self.strings(name), [*MISSING, *self.na_of(name)])
            self._known_plain[name] = plain
        return self._known_plain[name]

    # Bad cells

    def remedies(self, name: str, bad: Array) -> str:
        """The advice to fix some bad cells, or if they are spelt in few ways, to treat them as missing."""
        spellings = pc.unique(self.strings(name).filter(bad)).to_pylist() if bad.any() else []
        if len(spellings) > MOST_SLIP_SPELLINGS:
            return "fix such cells"
        return f"fix it, or treat it as missing with {option('na', [f'{name}={each}' for each in spellings])}"

    def reject(self, name: str, bad: Array, complaint: str) -> None:
        """Mark the rows of the `bad` cells to be skipped, if the user allows it. If not, refuse them."""
        if not self.reading.skip_bad_rows:
            self.refuse(name, bad, f"{complaint}, or {discarding(bad, are_all=self.table.is_whole)}")
        self.bad |= bad

    def refuse(self, name: str, bad: Array, complaint: str) -> None:
        """Raise an error that names the first of the `bad` cells, if there is one, and ends with the `complaint`."""
        if bad.any():
            position = int(np.argmax(bad))
            value = self.strings(name)[position].as_py()
            raise DataError(f"{self.table.place(position, name)}: {quoted(value)} {complaint}")


def split_na(table: Table, entry: str) -> tuple[str | None, str]:
    """The column that a spelling of missing is for, if it begins with a name and "=", and the spelling itself."""
    for place, character in enumerate(entry):
        if character == "=" and (column := table.find(entry[:place])) is not None:
            return column, entry[place + 1 :]
    return None, entry
