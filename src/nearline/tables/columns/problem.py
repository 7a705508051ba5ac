"""From a table to what can be learnt from it: the target, the columns worth using, and how they were read."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.errors import ArgumentError, DataError
from nearline.runtime.text import quoted
from nearline.tables.columns.cells import ColumnReader
from nearline.tables.columns.features import Column, FeatureChoice, choose_features, read_text
from nearline.tables.columns.rows import RowReader, Skipped
from nearline.tables.columns.target import Target
from nearline.tables.reading.options import Reading
from nearline.tables.reading.table import Table

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # 18 digits always fit in int64
_MOST_REASONS = 5  # in the message that no column is left


class Roles(NamedTuple):
    """What the user has said of a table's columns."""

    target: str
    task: str | None = None
    features: Sequence[str] | None = None
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    na: Sequence[str] = ()
    group: str | None = None


class Problem(NamedTuple):
    """The usable rows of a table or a sample, with every choice that was made in reading them."""

    name: str  # of the target, as the table spells it
    target: Target
    columns: dict[str, Column]  # the features
    kinds: dict[str, str]
    groups: Array | None  # a number for each row, from the group column
    rows: Array  # each row's number in the file
    left_out: dict[str, str]  # the other columns, each with the reason
    remarks: list[str]
    skipped: Skipped
    training_formats: Reading  # the decimal mark and date order that the table showed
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
    if len(np.unique(target.values)) < 2:
        what = "the same value in every row" if len(target.values) else "no values"
        raise DataError(f"{table.source}: the target {quoted(name)} has {what}, so there is nothing to learn")
    cells = reader.with_target
    choice, group = _choose(cells, name, roles, is_sample=is_sample)
    bad = reader.bad_rows()
    if bad.any():  # read again without them, so that they leave no trace
        good = table.take(np.flatnonzero(~bad))
        problem = read_problem(good, roles._replace(task=target.task), reading, is_sample=is_sample)
        return problem._replace(skipped=reader.skipped(len(problem.rows)))
    where = "in the sample, " if is_sample else ""
    remarks = [
        *table.notes,
        *(where + note for note in target.notes),
        *cells.notes,
    ]
    return Problem(
        name=name,
        target=target,
        columns=choice.columns,
        kinds=choice.kinds,
        training_formats=Reading(decimal=reader.all_rows.decimal, dates=cells.date_order),
        groups=None if group is None else _group_numbers(cells, group),
        rows=cells.table.rows,
        left_out=choice.left_out,
        remarks=remarks,
        skipped=Skipped(without_target=len(table) - len(target.positions)),
        column_formats=reader.all_rows.column_formats | cells.column_formats,
        header=list(table.columns),
        is_text=table.lines is not None,
    )


def _group_numbers(cells: ColumnReader, name: str) -> Array:
    """The number of each row's group. A row that names no group is a group by itself."""
    codes = read_text(cells, name).codes
    return np.where(cells.missing(name), codes.max() + 1 + np.arange(len(codes)), codes)


def _choose(
    cells: ColumnReader, target: str, roles: Roles, *, is_sample: bool
) -> tuple[FeatureChoice, str | None]:
    """The features, and the name of the group column as the table spells it."""
    table = cells.table
    asked = set(table.require_all(many(roles.features)))
    dropped = set(table.require_all(many(roles.drop)))
    categorical = set(table.require_all(many(roles.categorical)))
    group = None if roles.group is None else table.require(str(roles.group))
    if target in asked or target == group:
        role = "the group" if target == group else "a feature"
        raise ArgumentError(f"the target {quoted(target)} cannot also be {role}")
    others = [name for name in table.columns if name != target]
    wanted = asked or set(others) - {group}
    names = [name for name in others if name in wanted and name not in dropped]
    choice = choose_features(cells, names, categorical, insist=bool(asked), is_sample=is_sample)
    _check_some_left(table.source, choice.kinds, choice.left_out)
    reasons = {name: "the group" if name == group else "as asked" for name in others} | choice.left_out
    left_out = {name: reason for name, reason in reasons.items() if name not in choice.columns}
    return choice._replace(left_out=left_out), group


def _check_some_left(source: str, kinds: dict[str, str], left_out: dict[str, str]) -> None:
    if not kinds:
        first_few = list(left_out.items())[:_MOST_REASONS]
        reasons = "".join(f"; {quoted(name)} is {reason}" for name, reason in first_few)
        raise DataError(f"{source} has no column to predict from{reasons}")
