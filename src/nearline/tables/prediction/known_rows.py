"""Rows whose targets are known, beside what a model made of them: what a report shows, and weighs the columns on."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from nearline.runtime.arrays import Array
from nearline.tables.columns.asides import written_cells
from nearline.tables.columns.cells import ColumnReader
from nearline.tables.columns.features import Column, take
from nearline.tables.columns.rows import read_columns
from nearline.tables.prediction.answers import InputOptions
from nearline.tables.prediction.predictor import Predictor
from nearline.tables.reading.stacking import concatenated
from nearline.tables.reading.table import Table
from nearline.tables.scoring.copies import scrambled
from nearline.tables.scoring.outcomes import Outcomes
from nearline.tables.selection.fitting import FitEvidence

# A sample of a table that is evaluated has at most so many rows, and so many cells.
_MOST_ROWS = 20_000
_MOST_CELLS = 2_000_000


class KnownRows(NamedTuple):
    """Some rows that a model has not learnt from, in the order of their table."""

    columns: dict[str, Column]  # the features
    written: dict[str, pa.Array]  # as in `Problem`
    numbers: Array  # in the table
    y: Array
    outcomes: Outcomes
    labels: list[object]  # of the classes, and then of any that the model does not know

    @classmethod
    def held_out(cls, evidence: FitEvidence) -> Self:
        """Those that a fit has scored, or on a stream those of its sample."""
        problem = evidence.problem
        scored = evidence.scored
        return cls(
            columns={name: take(column, scored) for name, column in problem.columns.items()},
            written={name: cells.take(scored) for name, cells in problem.written.items()},
            numbers=problem.rows[scored],
            y=problem.target.values[scored],
            outcomes=evidence.comparison.outcomes,
            labels=[] if problem.target.classes is None else problem.target.classes.tolist(),
        )


class RowSampler:
    """Keeps a random sample of the rows that it is given, with their targets."""

    def __init__(self) -> None:
        self._tables: list[Table] = []
        self._y: list[Array] = []
        self._priorities = np.empty(0, np.uint64)
        self._count = 0

    def add(self, table: Table, y: Array) -> None:
        own = scrambled(self._count + np.arange(len(y)), salt=0)
        self._count += len(y)
        self._tables.append(table)
        self._y.append(y)
        self._priorities = np.append(self._priorities, own)
        if len(self._priorities) > 2 * self._room():
            self._thin()

    def _room(self) -> int:
        return min(_MOST_ROWS, _MOST_CELLS // len(self._tables[0].columns) + 1)

    def _thin(self) -> None:
        kept = np.sort(np.argsort(self._priorities)[: self._room()])
        self._tables = [concatenated(self._tables).take(kept)]
        self._y = [np.concatenate(self._y)[kept]]
        self._priorities = self._priorities[kept]

    def rows(
        self, predictor: Predictor, given: InputOptions, column_formats: dict[str, str], labels: list[object]
    ) -> KnownRows:
        """The sample, read again in the formats in which its table was read."""
        self._thin()
        (table,) = self._tables
        (y,) = self._y
        cells = ColumnReader(table, given.na, given.reading, predictor.training_formats, column_formats)
        columns = read_columns(cells, predictor.kinds)
        used = table.require_all([predictor.target, *predictor.kinds])
        model = predictor.model
        return KnownRows(
            columns=columns,
            written=written_cells(
                cells, predictor.kinds, (name for name in table.columns if name not in used)
            ),
            numbers=table.rows,
            y=y,
            outcomes=model.outcomes(model.encoding.matrix(columns), y, predictor.decision),
            labels=labels,
        )
