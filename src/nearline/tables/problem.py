"""From a table to what can be learnt from it: the target, the columns worth using, and how they were read."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.text import counted, quoted
from nearline.tables.cells import Cells
from nearline.tables.encoding import MOST_CATEGORIES
from nearline.tables.features import Column, Text, choose_features
from nearline.tables.table import Table
from nearline.tables.target import Target, read_target


class Roles(NamedTuple):
    """What the user has said of the columns."""

    target: str
    task: str | None = None
    features: Sequence[str] | None = None
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    na: Sequence[str] = ()


class Problem(NamedTuple):
    name: str  # of the target, as the table spells it
    target: Target
    columns: dict[str, Column]
    rows: Array  # their numbers in the file
    left_out: dict[str, str]
    notes: list[str]
    decimal: str | None


def many(values: Sequence[str] | None) -> Sequence[str]:
    """One string counts as a list of one, not as its letters."""
    return [values] if isinstance(values, str) else values or ()


def read_problem(whole: Table, roles: Roles, decimal: str | None) -> Problem:
    name, cells = whole.require(roles.target), Cells(whole, many(roles.na), decimal)
    target = read_target(cells, name, roles.task)
    if len(np.unique(target.values)) < 2:
        what = "the same value in every row" if len(target.values) else "no values"
        raise ValueError(
            f"{whole.source}: the target {quoted(name)} has {what}, so there is nothing to learn"
        )
    notes = [*whole.notes, *target.notes]
    if len(target.positions) < len(whole):
        notes.append(f"skipped {counted(len(whole) - len(target.positions), 'row')} without a target")
        cells = Cells(whole.take(target.positions), many(roles.na), decimal, cells.decimal)
    columns, left_out = _choose(cells, name, roles)
    for feature, column in columns.items():
        if isinstance(column, Text) and len(column.categories) > MOST_CATEGORIES:
            notes.append(
                f"column {quoted(feature)}: only the {MOST_CATEGORIES} commonest categories are told apart"
            )
    return Problem(name, target, columns, cells.table.rows, left_out, notes, cells.decimal)


def _choose(cells: Cells, target: str, roles: Roles) -> tuple[dict[str, Column], dict[str, str]]:
    table = cells.table
    asked, dropped, categorical = (
        table.require_all(many(names)) for names in (roles.features, roles.drop, roles.categorical)
    )
    if target in asked:
        raise ValueError(f"the target {quoted(target)} cannot also be a feature")
    others = [name for name in table.columns if name != target]
    names = [name for name in others if name not in dropped and (not asked or name in asked)]
    columns, left_out = choose_features(cells, names, categorical, insist=bool(asked))
    if not columns:
        reasons = "".join(f"; {quoted(name)} is {reason}" for name, reason in list(left_out.items())[:5])
        raise ValueError(f"{table.source} has no column to predict from{reasons}")
    return columns, {name: left_out.get(name, "as asked") for name in others if name not in columns}
