"""From a table to what can be learnt from it: the target, the columns worth using, and how they were read."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.errors import NearlineError
from nearline.runtime.text import counted, quoted
from nearline.tables.columns.cells import ColumnReader
from nearline.tables.columns.encoding import MOST_CATEGORIES
from nearline.tables.columns.features import Choice, Column, Text, choose_features, read_text
from nearline.tables.columns.target import Target, read_target
from nearline.tables.reading.options import Reading
from nearline.tables.reading.table import Table

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


class Roles(NamedTuple):
    """What the user has said of the columns."""

    target: str
    task: str | None = None
    features: Sequence[str] | None = None
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    na: Sequence[str] = ()
    group: str | None = None


class Skipped(NamedTuple):
    """The rows that are not used."""

    without_target: int = 0
    bad: int = 0
    first_bad: str = ""

    @classmethod
    def of(cls, cells: ColumnReader, used: int, names_file: bool = False) -> "Skipped":
        table, bad, place = cells.table, int(cells.bad.sum()), ""
        if bad:
            file, row = table.origin(first := int(np.argmax(cells.bad)))
            place = f"row {row}" if table.lines is None else f"line {table.lines[first]}"
            place += f" of {file}" * (names_file or len(table.files) > 1)
        return cls(len(table) - used - bad, bad, place)

    def merge(self, later: "Skipped") -> "Skipped":
        return Skipped(
            self.without_target + later.without_target,
            self.bad + later.bad,
            self.first_bad or later.first_bad,
        )

    def notes(self) -> list[str]:
        return [f"skipped {counted(self.without_target, 'row')} without a target"] * bool(
            self.without_target
        ) + [f"skipped {counted(self.bad, 'bad row')}, first on {self.first_bad}"] * bool(self.bad)


class Problem(NamedTuple):
    name: str  # of the target, as the table spells it
    target: Target
    columns: dict[str, Column]
    kinds: dict[str, str]
    groups: Array | None
    rows: Array  # their numbers in the file
    left_out: dict[str, str]
    remarks: list[str]
    skipped: Skipped
    training_formats: Reading  # the decimal mark and date order that the table showed
    column_formats: dict[str, str]  # and those of each column
    header: list[str]  # all the table's columns
    is_text: bool  # as in a CSV file or a workbook, where no column has a type

    @property
    def notes(self) -> list[str]:
        return [*self.remarks, *self.skipped.notes()]

    def labels(self) -> Array | None:
        """The classes. In a file without types, they are integers if all are written just as Python would."""
        classes = self.target.classes
        if classes is not None and self.is_text and all(_PLAIN_INTEGER.fullmatch(str(c)) for c in classes):
            return classes.astype(np.int64)
        return classes

    def without(self, reasons: dict[str, str], source: str) -> "Problem":
        """With these columns left out too."""
        kinds = {name: kind for name, kind in self.kinds.items() if name not in reasons}
        _check_some(source, kinds, reasons)
        columns = {name: self.columns[name] for name in kinds}
        return self._replace(columns=columns, kinds=kinds, left_out=self.left_out | reasons)


def _check_some(source: str, kinds: dict[str, str], left_out: dict[str, str]) -> None:
    if not kinds:
        reasons = "".join(f"; {quoted(name)} is {reason}" for name, reason in list(left_out.items())[:5])
        raise NearlineError(f"{source} has no column to predict from{reasons}")


def many(values: Sequence[str] | None) -> Sequence[str]:
    """One string or number counts as a list of one."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        return () if values is None else [str(values)]
    return [str(value) for value in values]


def read_problem(table: Table, roles: Roles, reading: Reading, is_sample: bool = False) -> Problem:
    name, cells = table.require(str(roles.target)), ColumnReader(table, many(roles.na), reading)
    target, notes = read_target(cells, name, roles.task), list(table.notes)
    if len(np.unique(target.values)) < 2:
        what = "the same value in every row" if len(target.values) else "no values"
        raise NearlineError(
            f"{table.source}: the target {quoted(name)} has {what}, so there is nothing to learn"
        )
    usable = ColumnReader(
        table.take(target.positions), many(roles.na), reading, Reading(decimal=cells.decimal)
    )
    usable = cells if len(target.positions) == len(table) else usable
    choice, group = _choose(usable, name, roles, is_sample)
    cells.bad[target.positions] |= usable.bad
    if cells.bad.any():  # read again without them, so that they leave no trace
        problem = read_problem(
            table.take(np.flatnonzero(~cells.bad)), roles._replace(task=target.task), reading, is_sample
        )
        return problem._replace(skipped=Skipped.of(cells, len(problem.rows)))
    notes += [*("in the sample, " * is_sample + note for note in target.notes), *usable.notes]
    for feature, column in choice.columns.items():
        if isinstance(column, Text) and len(column.categories) > MOST_CATEGORIES:
            notes.append(
                f"column {quoted(feature)}: only the {MOST_CATEGORIES} commonest categories are told apart"
            )
    training_formats = Reading(decimal=cells.decimal, dates=usable.date_order)
    groups = None if group is None else _groups(usable, group)
    return Problem(
        name,
        target,
        choice.columns,
        choice.kinds,
        groups,
        usable.table.rows,
        choice.left_out,
        notes,
        Skipped(len(table) - len(target.positions)),
        training_formats,
        cells.column_formats | usable.column_formats,
        list(table.columns),
        table.lines is not None,
    )


def _groups(cells: ColumnReader, name: str) -> Array:
    """A row that names no group is a group by itself."""
    codes = read_text(cells, name).codes
    return np.where(cells.missing(name), codes.max() + 1 + np.arange(len(codes)), codes)


def _choose(cells: ColumnReader, target: str, roles: Roles, is_sample: bool) -> tuple[Choice, str | None]:
    table = cells.table
    asked, dropped, categorical = (
        set(table.require_all(many(names))) for names in (roles.features, roles.drop, roles.categorical)
    )
    group = None if roles.group is None else table.require(str(roles.group))
    if target in asked or target == group:
        raise NearlineError(
            f"the target {quoted(target)} cannot also be {'the group' if target == group else 'a feature'}"
        )
    others = [name for name in table.columns if name != target]
    names = [name for name in others if name not in dropped and (name in asked if asked else name != group)]
    choice = choose_features(cells, names, categorical, bool(asked), is_sample)
    _check_some(table.source, choice.kinds, choice.left_out)
    reasons_by_name = {
        name: "the group" if name == group else "as asked" for name in others
    } | choice.left_out
    return choice._replace(
        left_out={n: why for n, why in reasons_by_name.items() if n not in choice.columns}
    ), group
