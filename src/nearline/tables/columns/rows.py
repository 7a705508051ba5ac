"""Reading the rows that a model can learn from: those that have a target, and no bad cell."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.text import counted
from nearline.tables.columns.cells import ColumnReader
from nearline.tables.columns.features import Column, read_column
from nearline.tables.columns.spellings.formats import TrainingFormats
from nearline.tables.columns.target import read_target
from nearline.tables.reading.options import Reading
from nearline.tables.reading.table import Table


class Skipped(NamedTuple):
    """Counts of the rows that are not used."""

    without_target: int = 0
    bad: int = 0
    first_bad: str = ""  # where the first bad row is, in words
    weightless: int = 0

    @classmethod
    def of(cls, cells: ColumnReader, used: int, *, names_file: bool = False) -> "Skipped":
        """The counts for a table that has been read, and of which `used` rows are left."""
        table = cells.table
        bad = int(cells.bad.sum())
        place = ""
        if bad:
            first = int(np.argmax(cells.bad))
            file, row = table.origin(first)
            place = f"row {row}" if table.lines is None else f"line {table.lines[first]}"
            if names_file or len(table.files) > 1:
                place += f" of {file}"
        return cls(without_target=len(table) - used - bad, bad=bad, first_bad=place)

    def merge(self, later: "Skipped") -> "Skipped":
        return Skipped(
            without_target=self.without_target + later.without_target,
            bad=self.bad + later.bad,
            first_bad=self.first_bad or later.first_bad,
            weightless=self.weightless + later.weightless,
        )

    def with_weightless(self, count: int) -> "Skipped":
        """The counts, if so many of the rows that were taken to lack a target have the weight 0 instead."""
        return self._replace(without_target=self.without_target - count, weightless=count)

    def notes(self) -> list[str]:
        """The counts in words, for the user."""
        notes = []
        if self.without_target:
            notes.append(f"skipped {counted(self.without_target, 'row')} without a target")
        if self.weightless:
            notes.append(f"skipped {counted(self.weightless, 'row')} of weight 0")
        if self.bad:
            notes.append(f"skipped {counted(self.bad, 'bad row')}, first on {self.first_bad}")
        return notes


class RowReader:
    """Reads a table's target, and offers the other cells of only the rows that have one.

    It serves a whole table, a sample, and each block of a stream. For a block, the sample has settled the
    `known_labels`, the `trained` formats and the `column_formats`; see `ColumnReader` for the last two.

    Attributes
    ----------
    target : Target
        Its `positions` are those of the rows that have a target.
    all_rows, with_target : ColumnReader
        The readers of the whole table, and of those rows. Features are read from the second.
    """

    def __init__(
        self,
        table: Table,
        target: str,
        task: str | None,
        na: Sequence[str],
        reading: Reading,
        *,
        known_labels: Sequence[str] | None = None,
        trained: TrainingFormats | None = None,
        column_formats: dict[str, str] | None = None,
    ) -> None:
        self.all_rows = ColumnReader(table, na, reading, trained, column_formats)
        self.all_rows.prepare(
            table.columns if trained is None else filter(None, map(table.find, trained.columns))
        )
        self.target = read_target(self.all_rows, target, task, known=known_labels)
        self.with_target = self.all_rows
        if len(self.target.positions) < len(table):
            self.with_target = ColumnReader(
                table.take(self.target.positions), na, reading, trained, column_formats
            )
            self.with_target.others = (
                self.all_rows
            )  # the rows without a target may be the ones that show the mark

    def reject_other_formats(self) -> None:
        """Take the cells that are not in the sample's formats for bad, as they would be in a table that is held."""
        for cells in (self.all_rows, self.with_target):
            for name, rows in cells.disagreeing.items():
                cells.reject(name, rows, "has another unit or form than the cells of the sample; fix it")

    def bad_rows(self) -> Array:
        """A mask of the whole table's rows in which a bad cell has been read so far."""
        self.all_rows.bad[self.target.positions] |= self.with_target.bad
        return self.all_rows.bad

    def skipped(self, used: int, *, names_file: bool = False) -> Skipped:
        """The counts of the rows that are passed over, if `used` rows are left."""
        self.bad_rows()
        return Skipped.of(self.all_rows, used, names_file=names_file)


def read_columns(cells: ColumnReader, kinds: Mapping[str, str]) -> dict[str, Column]:
    """Read the columns of a model whose features, and the kind of each, are settled."""
    cells.prepare(cells.table.require(name) for name, kind in kinds.items() if kind == "number")
    return {name: read_column(cells, cells.table.require(name), kind) for name, kind in kinds.items()}
