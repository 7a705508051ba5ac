"""The dataset of a table that is too large to hold, and is read again for each pass.

A sample settles what the columns are, and every block is then read in that way. A row's key is a hash of its group, or
else of its content, so that copies stay in one fold. Where most rows are alike, that would make the folds unlike each
other, and the key is a hash of the row's number. Rows that have a time and no group have their period as their key.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nearline.runtime.arrays import Array
from nearline.tables.columns.cells import ColumnReader
from nearline.tables.columns.features import Column, read_text, take, without_zero_fraction
from nearline.tables.columns.problem import Problem, Roles, many, read_problem
from nearline.tables.columns.rows import RowReader, read_columns
from nearline.tables.columns.target import MOST_CLASSES, infer_task
from nearline.tables.reading.budget import Budget
from nearline.tables.reading.options import Reading
from nearline.tables.reading.pieces import Piece
from nearline.tables.reading.sources import Source
from nearline.tables.reading.stacking import as_type
from nearline.tables.reading.table import Table
from nearline.tables.scoring.copies import find_copies, row_hashes, scrambled, value_hashes
from nearline.tables.scoring.splits import Periods, Timeline
from nearline.tables.streaming.dataset import Census, Dataset, RowBlock, RowBlocks
from nearline.tables.streaming.sampling import draw_sample

_UNKNOWN = -1  # in place of the number of a class
_UNKNOWN_LABEL = (
    f"is a label that the sample lacks: there are over {MOST_CLASSES:,}, or most of its rows are bad"
)


class RowBlockReader(NamedTuple):
    """Reads the blocks of a table as its sample was read. It travels to the workers, so it holds no rows."""

    problem: Problem  # the sample's, without its rows
    target_type: pa.DataType
    roles: Roles
    reading: Reading
    rows_before: dict[int, int]  # for each file's number, how many rows the earlier files have
    block_size: int  # in bytes
    seed: int
    keeps_copies_together: bool
    periods: Periods | None  # of the sample's times

    def blocks(self, piece: Piece) -> Iterator[RowBlock]:
        """The blocks of a piece, which must all read a column in one format."""
        column_formats = dict(self.problem.column_formats)
        for table in piece.blocks(self.block_size):
            yield self.block(table, self.rows_before[piece.file], column_formats)

    def block(self, table: Table, rows_before: int, column_formats: dict[str, str]) -> RowBlock:
        """The usable rows of a block, whose file has so many rows before it."""
        problem = self.problem
        name = table.require(problem.name)
        table = replace(table, columns=table.columns | {name: as_type(table.columns[name], self.target_type)})
        labels = [] if problem.target.classes is None else problem.target.classes.tolist()
        reader = RowReader(
            table,
            name,
            problem.target.task,
            many(self.roles.na),
            self.reading,
            known_labels=[str(label) for label in labels],
            trained=problem.training_formats,
            column_formats=column_formats,
        )
        cells = reader.with_target
        columns = read_columns(cells, problem.kinds)
        times = problem.dependence.times(cells)
        weights = problem.dependence.weights(cells)
        reader.reject_other_formats()
        is_good = ~reader.bad_rows()[reader.target.positions]
        is_weightless = is_good & (weights == 0)
        is_good &= ~is_weightless
        y = reader.target.values
        if reader.target.classes is not None:
            y = _class_numbers(reader.target.classes.tolist(), labels)[y]
            cells.refuse(name, (y == _UNKNOWN) & is_good, _UNKNOWN_LABEL)
        keys = self._keys(cells, rows_before, columns, y)
        timeline = None
        if self.periods is not None and times is not None:
            has_groups = problem.dependence.group is not None
            timeline = Timeline(self.periods.numbers(times)[is_good], has_groups)
            if self.periods.are_many and not has_groups:
                keys = self.periods.keys(times)
        if not is_good.all():
            good = np.flatnonzero(is_good)
            columns = {feature: take(column, good) for feature, column in columns.items()}
            y = y[good]
            keys = keys[good]
            weights = None if weights is None else weights[good]
        skipped = reader.skipped(len(y), names_file=len(self.rows_before) > 1)
        skipped = skipped.with_weightless(int(is_weightless.sum()))
        clusters = None if problem.dependence.group is None else keys
        return RowBlock(columns, y, keys, timeline, skipped, weights, clusters)

    def _keys(self, cells: ColumnReader, rows_before: int, columns: dict[str, Column], y: Array) -> Array:
        words = (rows_before + cells.table.rows).astype(np.uint64)
        if self.roles.group is not None:
            name = cells.table.require(str(self.roles.group))
            words = np.where(cells.missing(name), words, value_hashes(read_text(cells, name)))
        elif self.keeps_copies_together:
            words = row_hashes(columns, y)
        return scrambled(words, salt=2 * self.seed + 1)  # the sample was drawn with the even salts


def _class_numbers(labels: list[object], known: list[object]) -> Array:
    """The place of each of a block's labels among the sample's. The label 1.0 matches "1"."""
    places = {label: place for place, label in enumerate(known)}
    return np.array(
        [places.get(label, places.get(without_zero_fraction(str(label)), _UNKNOWN)) for label in labels],
        np.intp,
    )


def streamed_dataset(
    source: Source, roles: Roles, reading: Reading, budget: Budget, seed: int, progress: Callable[[str], None]
) -> Dataset:
    """Open a stream in two passes: a sample shows what the columns are, and a census what they hold."""
    progress("drawing a sample")
    drawn = draw_sample(source, str(roles.target), seed, budget)
    table = drawn.table
    name = table.require(str(roles.target))
    roles = roles._replace(task=roles.task or infer_task(ColumnReader(table, many(roles.na), reading), name))
    # The witnesses would bias a regression's sample, so they stay only if the others all have one target.
    if roles.task == "regression" and len(table.columns[name].filter(drawn.is_random).unique()) > 1:
        table = table.take(np.flatnonzero(drawn.is_random))
    problem = read_problem(table, roles, reading, is_sample=True)
    reader = RowBlockReader(
        problem=problem.without_rows(),
        target_type=table.columns[name].type,
        roles=roles,
        reading=reading,
        rows_before=drawn.rows_before,
        block_size=budget.block,
        seed=seed,
        keeps_copies_together=_can_keep_copies_together(problem),
        periods=None if problem.times is None else Periods.of(problem.times),
    )

    progress("counting")
    census = RowBlocks(source.parts, reader.blocks).map_reduce(Census.of, Census.merge)
    constant = {feature: "constant" for feature, tally in census.tallies.items() if tally.is_constant()}
    problem = problem.without_columns({} if roles.features else constant, source.name)
    problem = problem._replace(skipped=census.skipped)
    reader = reader._replace(problem=problem.without_rows())

    y = problem.target.values
    sample = reader.block(table, 0, dict(problem.column_formats))
    return Dataset(
        blocks=RowBlocks(source.parts, reader.blocks),
        census=census._replace(tallies={feature: census.tallies[feature] for feature in problem.kinds}),
        problem=problem,
        sample=sample._replace(columns=problem.columns, y=y, skipped=census.skipped),
        copies=find_copies(problem.columns, y),
        keeps_copies_together=reader.keeps_copies_together,
    )


def _can_keep_copies_together(sample: Problem) -> bool:
    """Whether keys can come from the rows' content: there are no groups, and most rows are distinct."""
    if sample.groups is not None:
        return False
    words = row_hashes(sample.columns, sample.target.values)
    return 2 * len(np.unique(words)) > len(words)
