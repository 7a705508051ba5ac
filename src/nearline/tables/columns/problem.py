"""From a table to what can be learnt from it: the target, the columns worth using, and how they were read."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nearline.runtime.arrays import Array
from nearline.runtime.errors import ArgumentError, DataError
from nearline.runtime.text import quoted
from nearline.tables.columns.asides import Dependence, read_bystanders, written_cells
from nearline.tables.columns.cells import ColumnReader, formats_shown
from nearline.tables.columns.features import (
    Bystander,
    Column,
    FeatureChoice,
    Text,
    choose_features,
    read_text,
)
from nearline.tables.columns.rows import RowReader, Skipped
from nearline.tables.columns.spellings.formats import TrainingFormats
from nearline.tables.columns.spellings.reader import split_na
from nearline.tables.columns.target import Target
from nearline.tables.reading.options import Reading
from nearline.tables.reading.table import Table

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # 18 digits always fit in int64
_MOST_REASONS = 5  # in the message that no column is left
_AS_ASKED = "as asked"
_THE_GROUP = "the group"
_THE_TIME = "the time"
_THE_WEIGHTS = "the weights"


class Roles(NamedTuple):
    """What the user has said of a table's columns."""

    target: str
    task: str | None = None
    features: Sequence[str] | None = None
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    na: Sequence[str] = ()
    group: str | None = None
    time: str | None = None
    weight: str | None = None

    def needed_as_text(self) -> list[str]:
        """The columns whose cells count as they are spelt, even if they are numbers."""
        labels = [self.target] if self.task == "classification" else []
        return [*many(self.categorical), *many(self.group), *many(labels)]


class Problem(NamedTuple):
    """The usable rows of a table or a sample, with every choice that was made in reading them."""

    name: str  # of the target, as the table spells it
    target: Target
    columns: dict[str, Column]  # the features
    kinds: dict[str, str]
    dependence: Dependence
    groups: Text | None  # the column of groups
    times: Array | None
    weights: Array | None  # they are positive, and average 1
    bystanders: dict[str, Bystander]  # columns that are no features
    written: dict[str, pa.Array]  # some cells as the user wrote them
    rows: Array  # each row's number in the file
    left_out: dict[str, str]  # the other columns, each with the reason
    remarks: list[str]
    skipped: Skipped
    training_formats: TrainingFormats
    column_formats: dict[str, str]  # the mark or order of each column
    header: list[str]  # all the table's columns
    is_text: bool  # as in a CSV file or a workbook, where no column has a type

    @property
    def notes(self) -> list[str]:
        """What the user is told of how the table was read."""
        return [*self.remarks, *self.skipped.notes()]

    def labels(self) -> Array | None:
        """The classes. In a file without types, they are integers if all are written just as Python would."""
        classes = self.target.classes
        if classes is not None and self.is_text and all(_PLAIN_INTEGER.fullmatch(str(c)) for c in classes):
            return classes.astype(np.int64)
        return classes

    def without_rows(self) -> "Problem":
        """Only the choices that were made in reading."""
        nothing = np.empty(0)
        target = self.target._replace(positions=nothing, values=nothing)
        return self._replace(
            target=target,
            columns={},
            groups=None,
            times=None,
            weights=None,
            bystanders={},
            written={},
            rows=nothing,
        )

    def without_columns(self, reasons: dict[str, str], source: str) -> "Problem":
        """The same problem with further columns left out, each for its reason."""
        kinds = {name: kind for name, kind in self.kinds.items() if name not in reasons}
        _check_some_left(source, kinds, reasons)
        columns = {name: self.columns[name] for name in kinds}
        return self._replace(columns=columns, kinds=kinds, left_out=self.left_out | reasons)


def many(values: Sequence[str] | None) -> Sequence[str]:
    """An argument that lists names, as strings. One string or number counts as a list of one."""
    if values is None:
        return ()
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [str(values)]
    return [str(value) for value in values]


def read_problem(table: Table, roles: Roles, reading: Reading, *, is_sample: bool = False) -> Problem:
    """Read the target, and choose and read the features. `is_sample` says that the table has more rows than these."""
    name = table.require(str(roles.target))
    reader = RowReader(table, name, roles.task, many(roles.na), reading)
    target = reader.target
    if not (target.values != target.values[:1]).any():
        what = "the same value in every row" if len(target.values) else "no values"
        raise DataError(f"{table.source}: the target {quoted(name)} has {what}, so there is nothing to learn")
    cells = reader.with_target
    dependence = Dependence.of(cells, roles.group, roles.time, roles.weight)
    choice = _choose(cells, name, roles, dependence, is_sample=is_sample)
    times = dependence.times(cells)
    groups = None if dependence.group is None else read_text(cells, dependence.group)
    weights = dependence.weights(cells)
    is_used = ~reader.bad_rows()
    weightless = (
        target.positions[:0]
        if weights is None
        else target.positions[(weights == 0) & is_used[target.positions]]
    )
    if len(weightless) == len(target.positions):
        raise DataError(f"{table.source}: every weight in column {quoted(dependence.weight)} is 0")
    is_used[weightless] = False
    if not is_used.all():  # read again without the others, so that they leave no trace
        good = table.take(np.flatnonzero(is_used))
        problem = read_problem(good, roles._replace(task=target.task), reading, is_sample=is_sample)
        return problem._replace(skipped=reader.skipped(len(problem.rows)).with_weightless(len(weightless)))
    if weights is not None:
        dependence = dependence._replace(mean_weight=float(np.sum(weights / len(weights))))
        weights = weights / dependence.mean_weight
    where = "in the sample, " if is_sample else ""
    remarks = [
        *table.notes,
        *(where + note for note in target.notes),
        *dict.fromkeys([*reader.all_rows.notes, *cells.notes]),
        *_notes_on_na(table, many(roles.na)),
    ]
    unread = [other for other, reason in choice.left_out.items() if reason in (_AS_ASKED, _THE_TIME)]
    return Problem(
        name=name,
        target=target,
        columns=choice.columns,
        kinds=choice.kinds,
        training_formats=formats_shown(reader.all_rows, cells),
        dependence=dependence,
        groups=groups,
        times=times,
        weights=weights,
        bystanders=choice.unused | read_bystanders(cells, unread),
        written=written_cells(cells, choice.kinds, choice.left_out),
        rows=cells.table.rows,
        left_out=choice.left_out,
        remarks=remarks,
        skipped=Skipped(without_target=len(table) - len(target.positions)),
        column_formats=reader.all_rows.column_formats | cells.column_formats,
        header=list(table.columns),
        is_text=table.lines is not None,
    )


def _notes_on_na(table: Table, na: Sequence[str]) -> Iterator[str]:
    """A note for each spelling of missing that seems to name a column, and names none."""
    for entry in na:
        if "=" in entry[1:] and split_na(table, entry)[0] is None:
            yield f"there is no column {quoted(entry.partition('=')[0])}, so all of {quoted(entry)} is read as missing"


def _choose(
    cells: ColumnReader, target: str, roles: Roles, dependence: Dependence, *, is_sample: bool
) -> FeatureChoice:
    """The features. The group and the weights are none unless they are asked for, but the time may be one."""
    table = cells.table
    asked = set(table.require_all(many(roles.features)))
    dropped = set(table.require_all(many(roles.drop)))
    categorical = set(table.require_all(many(roles.categorical)))
    special = {dependence.weight: _THE_WEIGHTS, dependence.time: _THE_TIME, dependence.group: _THE_GROUP}
    if target in asked or target in special:
        raise ArgumentError(f"the target {quoted(target)} cannot also be {special.get(target, 'a feature')}")
    if dependence.time is not None and dependence.time == dependence.group:
        raise ArgumentError(f"column {quoted(dependence.time)} cannot be both the group and the time")
    others = [name for name in table.columns if name != target]
    wanted = asked or set(others) - {dependence.group, dependence.weight}
    names = [name for name in others if name in wanted and name not in dropped]
    choice = choose_features(
        cells, names, categorical, dependence.time, insist=bool(asked), is_sample=is_sample
    )
    _check_some_left(table.source, choice.kinds, choice.left_out)
    reasons = {name: special.get(name, _AS_ASKED) for name in others} | choice.left_out
    left_out = {name: reason for name, reason in reasons.items() if name not in choice.columns}
    return choice._replace(left_out=left_out)


def _check_some_left(source: str, kinds: dict[str, str], left_out: dict[str, str]) -> None:
    if not kinds:
        first_few = list(left_out.items())[:_MOST_REASONS]
        reasons = "".join(f"; {quoted(name)} is {reason}" for name, reason in first_few)
        raise DataError(f"{source} has no column to predict from{reasons}")
