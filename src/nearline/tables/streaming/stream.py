"""A table that is read again for each pass, in the way that its sample has settled."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from nearline.runtime.arrays import Array
from nearline.runtime.parallel.parts import Parts
from nearline.tables.columns.cells import ColumnReader
from nearline.tables.columns.features import Column, Text, read_column, read_text, take, without_zero_fraction
from nearline.tables.columns.problem import Problem, Roles, Skipped, many, read_problem
from nearline.tables.columns.tallies import Categories, Numbers, Tallies, tallied
from nearline.tables.columns.target import MOST_CLASSES, infer_task, read_target
from nearline.tables.reading.budget import Budget
from nearline.tables.reading.options import Reading
from nearline.tables.reading.pieces import Piece
from nearline.tables.reading.sources import Source
from nearline.tables.reading.stacking import as_type
from nearline.tables.reading.table import Table
from nearline.tables.streaming.sampling import draw_sample, scrambled

R = TypeVar("R")


class Rows(NamedTuple):
    """Those of a block that have a target. Rows with one key belong in one fold."""

    columns: dict[str, Column]
    y: Array
    keys: Array
    skipped: Skipped


class Reader(NamedTuple):
    """Reads a block as the sample was read."""

    problem: Problem  # without its rows
    target_type: pa.DataType
    roles: Roles
    reading: Reading
    firsts: dict[int, int]
    block: int
    seed: int
    keeps_copies_together: bool

    def blocks(self, piece: Piece) -> Iterator[Rows]:
        column_formats = dict(self.problem.column_formats)
        for table in piece.blocks(self.block):
            yield self.rows(table, self.firsts[piece.file], column_formats)

    def rows(self, table: Table, first: int, column_formats: dict[str, str]) -> Rows:
        problem, name, na = self.problem, table.require(self.problem.name), many(self.roles.na)
        table = replace(table, columns=table.columns | {name: as_type(table.columns[name], self.target_type)})
        cells = usable = ColumnReader(table, na, self.reading, problem.training_formats, column_formats)
        labels = [] if problem.target.classes is None else problem.target.classes.tolist()
        target = read_target(cells, name, problem.target.task, known=[str(label) for label in labels])
        if len(target.positions) < len(table):
            usable = ColumnReader(
                table.take(target.positions), na, self.reading, problem.training_formats, column_formats
            )
        columns = {n: read_column(usable, table.require(n), kind) for n, kind in problem.kinds.items()}
        cells.bad[target.positions] |= usable.bad
        y, good = target.values, np.flatnonzero(~cells.bad[target.positions])
        if target.classes is not None:
            known = {label: place for place, label in enumerate(labels)}
            y = np.array(
                [
                    known.get(label, known.get(without_zero_fraction(str(label)), -1))
                    for label in target.classes.tolist()
                ],
                np.intp,
            )[y]
            advice = f"is a label that the sample lacks: there are over {MOST_CLASSES:,}, or most of its rows are bad"
            usable.refuse(name, (y < 0) & ~cells.bad[target.positions], advice)
        keys = self._keys(usable, first, columns, y)
        if len(good) < len(y):
            columns, y, keys = {n: take(c, good) for n, c in columns.items()}, y[good], keys[good]
        return Rows(columns, y, keys, Skipped.of(cells, len(y), len(self.firsts) > 1))

    def _keys(self, cells: ColumnReader, first: int, columns: dict[str, Column], y: Array) -> Array:
        words = (first + cells.table.rows).astype(np.uint64)
        if self.roles.group is not None:
            name = cells.table.require(str(self.roles.group))
            words = np.where(cells.missing(name), words, _words(read_text(cells, name)))
        elif self.keeps_copies_together:
            words = _content(columns, y)
        return scrambled(words, 2 * self.seed + 1)


def _content(columns: dict[str, Column], y: Array) -> Array:
    """A hash of each row."""
    words = _words(y.astype(np.float64))
    for column in columns.values():
        words ^= words >> np.uint64(29)
        words *= np.uint64(0xBF58476D1CE4E5B9)
        words += _words(column)
    return words


def _words(column: Column) -> Array:
    """Equal values give equal 64-bit words, in whichever block they are."""
    if not isinstance(column, Text):
        return (column + 0.0).view(np.uint64)
    texts = (text.encode(errors="replace") for text in column.categories)
    return np.array([zlib.crc32(text) << 32 | zlib.adler32(text) for text in texts], np.uint64)[column.codes]


class Census(NamedTuple):
    """Of all rows that are used."""

    rows: int
    columns: Tallies
    target: Any  # `Numbers`, or `Categories` of the classes' numbers
    skipped: Skipped

    @classmethod
    def of(cls, rows: Rows) -> "Census":
        is_numeric = rows.y.dtype.kind == "f"
        numbers = list(map(str, range(0 if is_numeric else rows.y.max(initial=0) + 1)))
        target = Numbers.of(rows.y) if is_numeric else Categories.of(Text(rows.y, numbers))
        return cls(len(rows.y), tallied(rows.columns), target, rows.skipped)

    def merge(self, other: "Census") -> "Census":
        columns = {name: tally.merge(other.columns[name]) for name, tally in self.columns.items()}
        return Census(
            self.rows + other.rows,
            columns,
            self.target.merge(other.target),
            self.skipped.merge(other.skipped),
        )


class Stream(NamedTuple):
    parts: Parts[Piece]
    reader: Reader
    sample: Problem
    keys: Array  # of the sample's rows
    census: Census

    def map_reduce(self, work: Callable[[Rows], R], merge: Callable[[R, R], R]) -> R:
        """One pass."""
        return _fold(self.parts, self.reader, work, merge)

    def reduce_in_order(self, step: Callable[[Rows, R], R], state: R) -> R:
        """One pass, in order."""
        reader = self.reader
        return self.parts.reduce_in_order(
            lambda piece, state: reduce(lambda s, rows: step(rows, s), reader.blocks(piece), state), state
        )


def _fold(parts: Parts[Piece], reader: Reader, work: Callable[[Rows], R], merge: Callable[[R, R], R]) -> R:
    return parts.map_reduce(lambda piece: reduce(merge, map(work, reader.blocks(piece))), merge)


def open_stream(
    source: Source, roles: Roles, reading: Reading, budget: Budget, seed: int, progress: Callable[[str], None]
) -> Stream:
    """Two passes: a sample shows what the columns are, and a census what they hold."""
    progress("drawing a sample")
    table, is_random, firsts = draw_sample(source, str(roles.target), seed, budget)
    name = table.require(str(roles.target))
    roles = roles._replace(task=roles.task or infer_task(ColumnReader(table, many(roles.na), reading), name))
    if roles.task == "regression" and len(table.columns[name].filter(is_random).unique()) > 1:
        table = table.take(np.flatnonzero(is_random))
    sample = read_problem(table, roles, reading, is_sample=True)
    target_type, has_copies = table.columns[name].type, _could_be_copies(sample)
    reader = Reader(
        _without_rows(sample), target_type, roles, reading, firsts, budget.block, seed, has_copies
    )
    progress("counting")
    census = _fold(source.parts, reader, Census.of, Census.merge)
    constant = [] if roles.features else [n for n, tally in census.columns.items() if tally.is_constant()]
    sample = sample.without(dict.fromkeys(constant, "constant"), source.name)._replace(skipped=census.skipped)
    reader = reader._replace(problem=_without_rows(sample))
    census = census._replace(columns={name: census.columns[name] for name in sample.kinds})
    return Stream(
        source.parts, reader, sample, reader.rows(table, 0, dict(sample.column_formats)).keys, census
    )


def _could_be_copies(sample: Problem) -> bool:
    """Whether rows are varied enough that equal ones can stay together, and the folds still be alike."""
    words = _content(sample.columns, sample.target.values)
    return sample.groups is None and 2 * len(np.unique(words)) > len(words)


def _without_rows(problem: Problem) -> Problem:
    nothing = np.empty(0)
    target = problem.target._replace(positions=nothing, values=nothing)
    return problem._replace(target=target, columns={}, groups=None, rows=nothing)
