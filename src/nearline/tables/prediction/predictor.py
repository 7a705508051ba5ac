"""A fitted model with all that it needs to read a new table and answer for it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier

from nearline.linear.design.design import TooFar
from nearline.runtime import arguments
from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array
from nearline.runtime.errors import NearlineError
from nearline.runtime.parallel.parts import Parts
from nearline.runtime.parallel.threads import spans
from nearline.runtime.saved import Fields, saved_array, saved_labels
from nearline.runtime.text import quoted
from nearline.tables.columns.cells import ColumnReader
from nearline.tables.columns.encoding import Encoding, OneHot
from nearline.tables.columns.features import Column, read_column, take
from nearline.tables.columns.target import Target, read_target
from nearline.tables.models.learner import Learner, has_intervals
from nearline.tables.prediction import explanations
from nearline.tables.prediction.flags import Flag, FlagCount, column_flags, flag_cells
from nearline.tables.reading.budget import Budget
from nearline.tables.reading.options import Reading
from nearline.tables.reading.pieces import Piece
from nearline.tables.reading.sources import opened
from nearline.tables.reading.table import Table, fold
from nearline.tables.scoring.calibration import Calibration

_USUAL_OUTPUTS = 2  # the prediction and the flags


class OutputOptions(NamedTuple):
    """What is wanted beside the prediction and the flags."""

    probabilities: bool = False
    interval: float | None = None
    reject: float | None = None
    explain: bool = False
    keep: Sequence[str] = ()
    target: bool = False


class Answer(NamedTuple):
    """The outputs for a run of a table's rows."""

    source: str
    outputs: dict[str, Array]
    blank: Array  # the rows that have no prediction
    bad: Array
    kept: dict[str, pa.Array]
    target: Target | None
    flags: dict[tuple[str, str | None], FlagCount]
    notes: list[str]
    column_formats: dict[str, str]


class _Job(NamedTuple):
    output_options: OutputOptions
    na: Sequence[str]
    reading: Reading
    budget: Budget
    source: str

    @property
    def values(self) -> int:
        """The numbers to hold at a time, as outputs and again as the work behind them."""
        return self.budget.values // 2


def _check_read_alike(answer: Answer, training_formats: dict[str, tuple[str, str]]) -> None:
    """`training_formats` has, for each column, the decimal mark or date order of the first file that needed one."""
    for column, habit in answer.column_formats.items():
        first, file = training_formats.setdefault(fold(column), (habit, answer.source))
        if first != habit:
            raise NearlineError(
                f"column {quoted(column)} reads with {quoted(first)} in {file}, but {quoted(habit)} in "
                f"{answer.source}; choose with {'--decimal' if habit in '.,' else '--dates'}, "
                "or give the files one at a time"
            )


class Predictor(NamedTuple):
    learner: Learner
    kinds: dict[str, str]
    target: str
    classes: Array | None
    calibration: Calibration
    average: Array  # the mean encoded row
    numbers: Array  # for k-NN, those of its rows in the training file
    training_formats: Reading
    positions: list[str]  # all columns of a training file that had no header

    @property
    def task(self) -> str:
        return "regression" if self.classes is None else "classification"

    def answers(
        self,
        table: Any,
        output_options: OutputOptions,
        na: Sequence[str],
        options: Fields,
        budget: Budget,
        cluster: Any,
    ) -> Iterator[Answer]:
        """At least one. At the end, each kind of flag is also a warning."""
        reading = Reading.of(options)
        if self.positions and reading.header is None:
            reading = reading._replace(header=False)
        if output_options.interval is not None:
            arguments.number("interval", output_options.interval, 0, 1, "()")
            if self.classes is not None:
                raise NearlineError("--interval is for regression; a classifier has --reject")
        flags: dict[tuple[str, str | None], FlagCount] = {}
        training_formats: dict[str, tuple[str, str]] = {}
        with opened(table, list(self.kinds), reading, cluster) as source:
            notes = dict.fromkeys(f"{source.name}: {note}" for note in source.notes)
            job = _Job(output_options, na, reading, budget, source.name)
            parts = source.parts
            if not parts.is_local and (reason := self._reason_against_tasks(source.pieces, job)):
                parts = Parts(*source.pieces)
                notes[f"the cluster was not used: {reason}"] = None
            for answer in parts.stream(partial(self._of_piece, job)):
                _check_read_alike(answer, training_formats)
                notes |= dict.fromkeys(answer.notes)
                flags |= {
                    key: flags[key].merge(new) if key in flags else new for key, new in answer.flags.items()
                }
                yield answer
        for message in (*notes, *(count.in_words(*key) for key, count in flags.items())):
            warn(message)

    def _reason_against_tasks(self, pieces: list[Piece], job: _Job) -> str | None:
        """Why a task, which returns all the answers for its piece at once, would overrun the budget."""
        if any(piece.text_size > job.budget.size for piece in pieces):
            return "a text file is larger than --memory; split it, or use Parquet"
        growth = self._output_values(job.output_options) / len(self.kinds)
        largest = max((piece.text_size or 8 * piece.cells for piece in pieces), default=0)
        if growth > 1 and growth * largest > job.budget.size:
            return "the output for one file is larger than --memory; split the file, or raise --memory"
        return None

    def _output_values(self, output_options: OutputOptions) -> int:
        """About how many numbers a row's answer holds."""
        count = _USUAL_OUTPUTS
        model = self.learner.estimator
        if self.classes is not None and output_options.probabilities and hasattr(model, "predict_proba"):
            count += len(self.classes)
        if output_options.explain:
            count += 2 * model.n_neighbors if hasattr(model, "kneighbors") else len(self.kinds)
        return count

    def _of_piece(self, job: _Job, piece: Piece) -> Iterator[Answer]:
        column_formats: dict[str, str] = {}
        for table in piece.blocks(job.budget.block):
            if job.reading.header is False and table.lines is not None:
                table = self._by_position(table)
            yield from self._of_block(
                ColumnReader(table, job.na, job.reading, self.training_formats, column_formats), job
            )

    def _by_position(self, table: Table) -> Table:
        """Without names, only the number of columns can tell whether the target is among them."""
        if not self.positions:
            raise NearlineError("the model knows its columns by name, so the table needs a header")
        names = self.positions
        if len(table.columns) != len(names):
            names = [name for name in names if name != self.target]
        if len(table.columns) != len(names):
            raise NearlineError(
                f"{table.source} has {len(table.columns)} columns, not {len(names)}, or one more with the target"
            )
        return replace(table, columns=dict(zip(names, table.columns.values(), strict=True)))

    def _of_block(self, cells: ColumnReader, job: _Job) -> Iterator[Answer]:
        """At least one answer. With many classes, the outputs for a whole block would be far larger than it is."""
        table = cells.table
        output_options = job.output_options
        threshold = (
            -np.inf if output_options.reject is None else self.calibration.threshold(output_options.reject)
        )
        kept = {name: table.columns[name] for name in table.require_all(output_options.keep)}
        target = None
        if output_options.target:
            labels = [] if self.classes is None else list(map(str, self.classes.tolist()))
            target = read_target(cells, table.require(self.target), self.task, known=labels)
        columns = {name: read_column(cells, table.require(name), kind) for name, kind in self.kinds.items()}
        used = ~cells.bad
        if target is not None:
            used &= np.isin(np.arange(len(table)), target.positions)
        of_columns = [flag for flag in column_flags(self.learner.encoding, columns) if flag.rows.any()]
        file = None if table.source == job.source else table.source
        # A target's positions count from the start of the block, and the outputs beside it are few.
        rows_at_once = (
            len(table) if output_options.target else job.values // self._output_values(output_options)
        )
        for run in spans(len(table), rows_at_once) or [slice(0, 0)]:
            outputs = self._of_run(table, columns, run, job)
            rejected = outputs.pop("confidence") < threshold
            bad = cells.bad[run]
            flags = [
                *(flag._replace(rows=flag.rows[run] & used[run]) for flag in of_columns),
                Flag("tied vote", outputs.pop("tied") & used[run]),
                Flag("rejected", rejected & used[run]),
                Flag("skipped as bad", bad),
            ]
            flags = [flag for flag in flags if flag.rows.any()]
            yield Answer(
                table.source,
                outputs | {"flags": flag_cells(flags, len(bad))},
                rejected | bad,
                bad,
                {name: column[run] for name, column in kept.items()},
                target,
                {(flag.what, flag.column): FlagCount.of(flag, table.rows[run], file) for flag in flags},
                [f"{table.source}: {note}" for note in (*table.notes, *cells.notes)],
                dict(cells.column_formats),
            )

    def _of_run(self, table: Table, columns: dict[str, Column], run: slice, job: _Job) -> dict[str, Array]:
        """The outputs for a run of rows, which are encoded and scored a few at a time."""
        if run.start == run.stop:
            return {
                name: values[:0]
                for name, values in self._outputs(self.average[None], job.output_options).items()
            }
        parts = [
            self._part(
                table, columns, slice(run.start + span.start, run.start + span.stop), job.output_options
            )
            for span in spans(run.stop - run.start, job.values // self.learner.row_values)
        ]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _part(
        self, table: Table, columns: dict[str, Column], span: slice, output_options: OutputOptions
    ) -> dict[str, Array]:
        X = self.learner.encoding.matrix({name: take(column, span) for name, column in columns.items()})
        try:
            return self._outputs(X, output_options)
        except TooFar as error:
            row = span.start + error.args[0]
            raise TooFar(row, f"{table.source}, row {table.rows[row]}") from None

    def _outputs(self, X: Array, output_options: OutputOptions) -> dict[str, Array]:
        model, (predictions, confidence, tied) = self.learner.estimator, self.learner.answers(X)
        outputs = {"prediction": predictions, "confidence": confidence, "tied": tied}
        if self.classes is not None and output_options.probabilities and hasattr(model, "predict_proba"):
            outputs |= zip(
                (f"probability_{label}" for label in self.classes), model.predict_proba(X).T, strict=True
            )
        if output_options.interval is not None and has_intervals(model):
            outputs |= zip(
                ("lower", "upper"), model.predict_interval(X, output_options.interval).T, strict=True
            )
        elif output_options.interval is not None:
            half = self.calibration.half_width(output_options.interval)
            outputs |= {"lower": predictions - half, "upper": predictions + half}
        if output_options.explain and hasattr(model, "kneighbors"):
            outputs |= explanations.neighbours(self.learner, X, self.numbers)
        elif output_options.explain:
            outputs |= explanations.contributions(self.learner, X, self.average)
        return outputs

    def saved(self) -> Fields:
        encoding, estimator, settings = self.learner
        plain = {
            name: getattr(self, name)
            for name in ("kinds", "target", "classes", "average", "numbers", "positions")
        }
        return plain | {
            "encoding": encoding.saved(),
            "estimator": estimator,
            "settings": settings,
            "calibration": self.calibration._asdict(),
            "decimal": self.training_formats.decimal,
            "dates": self.training_formats.dates,
        }

    @classmethod
    def restored(cls, state: Fields) -> Self:
        encoding, model = Encoding.restored(state["encoding"]), state["estimator"]
        classes = saved_labels(state["classes"]) if is_classifier(model) else None
        kinds = {
            n: arguments.choice(
                "a kind", state["kinds"][n], ["text"] if isinstance(c, OneHot) else ["number", "date", "time"]
            )
            for n, c in encoding.features.items()
        }
        if model.n_features_in_ != encoding.width:
            raise NearlineError("the encoding does not fit the estimator")
        if classes is not None and not (
            np.array_equal(model.classes_, np.arange(len(classes))) and model.classes_.dtype.kind == "i"
        ):
            raise NearlineError("the classes do not fit the estimator")
        return cls(
            Learner(encoding, model, dict(state["settings"])),
            kinds,
            str(state["target"]),
            classes,
            Calibration.restored(state["calibration"]),
            saved_array(state, "average", (encoding.width,)),
            saved_array(state, "numbers", (getattr(model, "n_samples_fit_", 0),), "i"),
            Reading.of({name: state[name] for name in ("decimal", "dates")}),
            [str(name) for name in state["positions"]],
        )
