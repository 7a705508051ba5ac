"""Answering for a table of any size within a budget.

The table is read a block at a time. With many classes, the outputs for a block can be far larger than the block, so it
is answered in runs of rows whose outputs fit. A run in turn is encoded and predicted in batches whose work fits.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from nearline.linear.design.design import TooFar
from nearline.runtime import arguments
from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array
from nearline.runtime.errors import ArgumentError, DataError, option, option_name
from nearline.runtime.parallel.parts import Parts
from nearline.runtime.parallel.threads import spans
from nearline.runtime.text import quoted
from nearline.tables.columns.cells import ColumnReader
from nearline.tables.columns.features import Column, Text, read_text, take
from nearline.tables.columns.rows import read_columns
from nearline.tables.columns.target import Target, read_target
from nearline.tables.models.learner import Predictions
from nearline.tables.models.rows import weights_at
from nearline.tables.prediction.flags import Flag, FlagCount, FlagKey, column_flags, flag_cells, format_flags
from nearline.tables.prediction.predictor import OutputOptions, Predictor
from nearline.tables.prediction.reasons import reasons_in_words
from nearline.tables.reading.budget import Budget
from nearline.tables.reading.options import Reading
from nearline.tables.reading.pieces import Piece
from nearline.tables.reading.sources import opened
from nearline.tables.reading.table import Table, canonical
from nearline.tables.scoring.fingerprints import feature_hashes, group_hashes
from nearline.tables.scoring.splits import PERIODS, Periods

_BYTES_PER_CELL = 8  # of a table with types
_TIMES_PER_BLOCK = 1000  # about so many of each block's times stand for them all, when the periods are found
_LONGEST_NUMBER = 10  # characters in a reason; a longer one is rounded


class InputOptions(NamedTuple):
    """How a table that is to be answered for is read."""

    na: Sequence[str]
    reading: Reading
    memory: int | str | None  # as the user gave it: the default depends on the machine that does the work
    cluster: Any


class RunFacts(NamedTuple):
    """What an evaluation needs of a run's rows, beside their outputs."""

    target: Target  # whose positions count from the start of the run
    feature_hashes: Array
    # The rows of one group or period share a key, if the table has the model's column for that.
    keys: Array | None
    group_hashes: Array | None  # 0 for a row that names no group
    cells: Table | None
    weights: Array | None  # if the table has the model's column of them


class RunAnswer(NamedTuple):
    """The outputs for a run of a table's rows."""

    source: str  # the name of their file
    outputs: dict[str, Array]  # in which classes are still numbers
    is_blank: Array  # a mask of the rows that have no prediction, being rejected or bad
    is_bad: Array
    kept: dict[str, pa.Array]
    facts: RunFacts | None
    flags: dict[FlagKey, FlagCount]
    notes: list[str]
    column_formats: dict[str, str]


def answers_for(
    predictor: Predictor, table: Any, wanted: OutputOptions, given: InputOptions
) -> Iterator[RunAnswer]:
    """The answers for a table, of which there is at least one. At the end, each kind of flag is also a warning."""
    budget = Budget.of(given.memory)
    reading = given.reading
    if predictor.unnamed_columns and reading.header is None:
        reading = reading._replace(header=False)
    if wanted.interval is not None:
        arguments.number("interval", wanted.interval, 0, 1, "()")
        if predictor.classes is not None:
            raise ArgumentError(
                f"{option_name('interval')} is for regression; a classifier has {option('reject')}"
            )
    flags: dict[FlagKey, FlagCount] = {}
    first_formats: dict[str, tuple[str, str]] = {}
    with opened(table, list(predictor.kinds), reading, given.cluster) as source:
        notes = dict.fromkeys(f"{source.name}: {note}" for note in source.notes)
        answerer = _Answerer(predictor, wanted, given.na, reading, budget, source.name)
        parts = source.parts
        objection = None if parts.is_local else answerer.objection_to_tasks(source.pieces)
        if objection:
            parts = Parts(*source.pieces)
            notes[f"the cluster was not used: {objection}"] = None
        if wanted.target and predictor.dependence.time and not predictor.dependence.group:
            periods = Periods.of(np.concatenate(list(parts.stream(answerer.some_times))), PERIODS // 2)
            answerer = answerer._replace(periods=periods if periods.are_many else None)
        for answer in parts.stream(answerer.answer_piece):
            _check_read_alike(answer, first_formats)
            notes |= dict.fromkeys(answer.notes)
            for key, count in answer.flags.items():
                flags[key] = flags[key].merge(count) if key in flags else count
            yield answer
    for message in (*notes, *(count.in_words(key) for key, count in flags.items())):
        warn(message)


def _check_read_alike(answer: RunAnswer, first_formats: dict[str, tuple[str, str]]) -> None:
    """Refuse a file that reads a column in another format than the first that needed one, and note new formats.

    `first_formats` has, for each column, that decimal mark or date order and that file's name.
    """
    for column, own_format in answer.column_formats.items():
        first_format, first_file = first_formats.setdefault(canonical(column), (own_format, answer.source))
        if first_format != own_format:
            remedy = option("decimal" if own_format in (".", ",") else "dates")
            raise DataError(
                f"column {quoted(column)} reads with {quoted(first_format)} in {first_file}, but {quoted(own_format)} "
                f"in {answer.source}; choose with {remedy}, or give the files one at a time"
            )


def _facts_of_run(facts: RunFacts, run: slice) -> RunFacts:
    """The facts of some rows, from those of their block."""
    target = facts.target
    inside = slice(*np.searchsorted(target.positions, [run.start, run.stop]))
    return RunFacts(
        target=target._replace(positions=target.positions[inside] - run.start, values=target.values[inside]),
        feature_hashes=facts.feature_hashes[run],
        keys=None if facts.keys is None else facts.keys[run],
        group_hashes=None if facts.group_hashes is None else facts.group_hashes[run],
        cells=None if facts.cells is None else facts.cells.take(run),
        weights=weights_at(facts.weights, run),
    )


class _Answerer(NamedTuple):
    """Answers for the pieces of one table, here or on a cluster."""

    predictor: Predictor
    wanted: OutputOptions
    na: Sequence[str]
    reading: Reading
    budget: Budget
    source: str  # the name of the whole table
    periods: Periods | None = None

    @property
    def values_at_once(self) -> int:
        """The numbers to hold at a time, as outputs and again as the work behind them."""
        return self.budget.values // 2

    def objection_to_tasks(self, pieces: list[Piece]) -> str | None:
        """Why a task, which returns all the answers for its piece at once, would overrun the budget; or None."""
        memory = option("memory")
        if any(piece.text_size > self.budget.size for piece in pieces):
            return f"a text file is larger than {memory}; split it, or use Parquet"
        growth = self.predictor.output_values(self.wanted) / len(self.predictor.kinds)
        largest = max((piece.text_size or _BYTES_PER_CELL * piece.cells for piece in pieces), default=0)
        if growth > 1 and growth * largest > self.budget.size:
            return f"the output for one file is larger than {memory}; split the file, or raise {memory}"
        return None

    def answer_piece(self, piece: Piece) -> Iterator[RunAnswer]:
        for cells in self._readers(piece):
            yield from self._answer_block(cells)

    def some_times(self, piece: Piece) -> Iterator[Array]:
        """Times that are spread evenly over each block's rows. There are none if the table lacks the column."""
        for cells in self._readers(piece):
            times = self._times(cells)
            yield np.empty(0) if times is None else times[:: max(1, len(times) // _TIMES_PER_BLOCK)].copy()

    def _times(self, cells: ColumnReader) -> Array | None:
        dependence = self.predictor.dependence
        return dependence.times(cells) if dependence.time and cells.table.find(dependence.time) else None

    def _readers(self, piece: Piece) -> Iterator[ColumnReader]:
        column_formats: dict[str, str] = {}
        for table in piece.blocks(self.budget.block):
            if self.reading.header is False and table.lines is not None:
                table = self._named_by_position(table)
            formats = self.predictor.training_formats
            yield ColumnReader(table, self.na, self.reading, formats, column_formats)

    def _named_by_position(self, table: Table) -> Table:
        """A table without a header, with the training names. Only their number tells whether the target is there."""
        names = self.predictor.unnamed_columns
        if not names:
            raise DataError("the model knows its columns by name, so the table needs a header")
        if len(table.columns) != len(names):
            names = [name for name in names if name != self.predictor.target]
        if len(table.columns) != len(names):
            raise DataError(
                f"{table.source} has {len(table.columns)} columns, not {len(names)}, or one more with the target"
            )
        return replace(table, columns=dict(zip(names, table.columns.values(), strict=True)))

    def _answer_block(self, cells: ColumnReader) -> Iterator[RunAnswer]:
        """An answer for each run of the block's rows, and one even if it has none."""
        predictor = self.predictor
        wanted = self.wanted
        table = cells.table
        threshold = -np.inf if wanted.reject is None else predictor.calibration.threshold(wanted.reject)
        kept = {name: table.columns[name] for name in table.require_all(wanted.keep)}
        columns = read_columns(cells, predictor.kinds)
        for name, is_bad, complaint in predictor.model.learner.unusable_cells(
            predictor.model.encoding, columns
        ):
            cells.reject(table.require(name), is_bad, complaint)
            columns[name] = np.where(is_bad, np.nan, np.asarray(columns[name]))
        facts = self._facts(cells, columns) if wanted.target else None
        is_used = ~cells.bad
        rows_at_once = self.values_at_once // predictor.output_values(wanted)
        if facts is not None:
            is_used &= np.isin(np.arange(len(table)), facts.target.positions)
        every_flag = (*format_flags(cells), *column_flags(predictor.model.encoding, columns))
        of_columns = [flag for flag in every_flag if flag.rows.any()]
        file = None if table.source == self.source else table.source
        for run in spans(len(table), rows_at_once) or [slice(0, 0)]:
            predictions, further = self._run_outputs(table, columns, run)
            if wanted.explain and "reasons" not in further:
                labels = None if predictor.classes is None else predictor.classes[predictions.values]
                cells_of = partial(self._written, cells, columns, run.start)
                further["reasons"] = reasons_in_words(further, labels, cells_of)
            is_rejected = predictions.confidence < threshold
            is_bad = cells.bad[run]
            flags = [
                *(flag._replace(rows=flag.rows[run] & is_used[run]) for flag in of_columns),
                Flag("tied vote", predictions.is_tied & is_used[run]),
                Flag("rejected", is_rejected & is_used[run]),
                Flag("skipped as bad", is_bad),
            ]
            flags = [flag for flag in flags if flag.rows.any()]
            yield RunAnswer(
                source=table.source,
                outputs={
                    "prediction": predictions.values,
                    **further,
                    "flags": flag_cells(flags, len(is_bad)),
                },
                is_blank=is_rejected | is_bad,
                is_bad=is_bad,
                kept={name: column[run] for name, column in kept.items()},
                facts=facts and _facts_of_run(facts, run),
                flags={flag.key: FlagCount.of(flag, table.rows[run], file) for flag in flags},
                notes=[f"{table.source}: {note}" for note in (*table.notes, *cells.notes)],
                column_formats=dict(cells.column_formats),
            )

    def _facts(self, cells: ColumnReader, columns: dict[str, Column]) -> RunFacts:
        """The facts of a whole block."""
        predictor = self.predictor
        table = cells.table
        labels = [] if predictor.classes is None else [str(label) for label in predictor.classes.tolist()]
        target = read_target(cells, table.require(predictor.target), predictor.task, known=labels)
        keys = None
        groups = None
        if predictor.dependence.group and (name := table.find(predictor.dependence.group)):
            is_named, words = group_hashes(read_text(cells, name))
            groups = np.zeros(len(table), np.uint64)
            groups[is_named] = words
            keys = np.where(is_named, groups, table.rows.astype(np.uint64))
        elif self.periods is not None and (times := self._times(cells)) is not None:
            keys = self.periods.keys(times)
        weights = None
        if predictor.dependence.weight and table.find(predictor.dependence.weight):
            weights = predictor.dependence.weights(cells, np.isin(np.arange(len(table)), target.positions))
        return RunFacts(
            target, feature_hashes(columns), keys, groups, table if self.wanted.cells else None, weights
        )

    def _written(
        self, cells: ColumnReader, columns: dict[str, Column], start: int, name: str, rows: Array
    ) -> list[str]:
        """A feature's cells in some rows of a run, as they were written. A missing number or date is empty."""
        column = columns[name]
        own = cells.table.columns[cells.table.require(name)].take(start + rows)
        texts = [text.strip() for text in own.cast(pa.string()).fill_null("").to_pylist()]
        if isinstance(column, Text):
            return texts
        is_number = self.predictor.kinds[name] == "number"
        return [
            "" if np.isnan(value) else f"{value:.6g}" if is_number and len(text) > _LONGEST_NUMBER else text
            for text, value in zip(texts, column[start + rows].tolist(), strict=True)
        ]

    def _run_outputs(
        self, table: Table, columns: dict[str, Column], run: slice
    ) -> tuple[Predictions, dict[str, Array]]:
        """The outputs for a run of rows. For an empty run, those of the average row give the names and types."""
        count = run.stop - run.start
        if count:
            batches = [
                self._batch_outputs(table, columns, slice(run.start + span.start, run.start + span.stop))
                for span in spans(count, self.values_at_once // self.predictor.working_values())
            ]
        else:
            batches = [self.predictor.outputs(self.predictor.background.average[None], self.wanted)]
        predictions, further = zip(*batches, strict=True)
        return (
            Predictions(*(np.concatenate(field)[:count] for field in zip(*predictions, strict=True))),
            {name: np.concatenate([batch[name] for batch in further])[:count] for name in further[0]},
        )

    def _batch_outputs(
        self, table: Table, columns: dict[str, Column], batch: slice
    ) -> tuple[Predictions, dict[str, Array]]:
        X = self.predictor.model.encoding.matrix(
            {name: take(column, batch) for name, column in columns.items()}
        )
        try:
            return self.predictor.outputs(X, self.wanted)
        except TooFar as error:
            position = batch.start + error.args[0]
            raise type(error)(position, f"{table.source}, row {table.rows[position]}") from None
