"""Separability of a table's classes, with witnesses in its own columns, units and row numbers."""

from typing import Any

import numpy as np

from nearline.estimators.linear.classification.separability import Separability, check_separability
from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError, option
from nearline.runtime.text import counted
from nearline.tables.columns.encoding import Encoding, OneHot, Scaled
from nearline.tables.columns.features import Column, Text, take
from nearline.tables.columns.problem import Problem
from nearline.tables.columns.tallies import Categories, tallied


def separability_of(problem: Problem, *, max_margin: bool) -> dict[str, Any]:
    """The object of `nearline separable --json`: a verdict for two classes, or for each class against the rest.

    Numbers are used as they are, since scaling them or filling them in would change the question.
    """
    classes = problem.target.classes
    assert classes is not None
    complete = _complete_rows(problem)
    notes = list(problem.notes)
    if skipped := len(problem.rows) - len(complete):
        notes.append(f"skipped {counted(skipped, 'row')} with a missing number")
    codes = problem.target.values[complete]
    if len(np.unique(codes)) < 2:
        raise DataError(
            f"fewer than two classes have rows without a missing number; use {option('drop')} on such columns"
        )

    columns = {name: take(column, complete) for name, column in problem.columns.items()}
    encoding = Encoding({name: _unscaled_encoder(column) for name, column in columns.items()})
    notes += encoding.notes(tallied(columns))
    found = check_separability(encoding.matrix(columns), codes, max_margin=max_margin)
    rows = problem.rows[complete]
    if isinstance(found, dict):
        verdicts = [_as_data(verdict, rows, codes, classes) for verdict in found.values()]
        overall = {"separable": _are_all_separable(verdicts)}
    else:
        verdicts = [_as_data(found, rows, codes, classes)]
        overall = verdicts[0]
    return overall | {
        "target": problem.name,
        "n_rows": len(rows),
        "features": encoding.names(),
        "left_out": problem.left_out,
        "notes": notes,
        "verdicts": verdicts,
    }


def _complete_rows(problem: Problem) -> Array:
    """The positions of the rows that lack no number. Missing text is a category like any other."""
    is_complete = np.ones(len(problem.rows), bool)
    for column in problem.columns.values():
        if not isinstance(column, Text):
            is_complete &= ~np.isnan(column)
    return np.flatnonzero(is_complete)


def _unscaled_encoder(column: Column) -> OneHot | Scaled:
    if isinstance(column, Text):
        return OneHot.of(Categories.of(column), with_reference=False)
    return Scaled(mean=0.0, deviation=1.0)


def _are_all_separable(verdicts: list[dict[str, Any]]) -> bool | None:
    """False if some class is not separable from the rest. Otherwise None if some class has no verdict."""
    answers = {verdict["separable"] for verdict in verdicts}
    if False in answers:
        return False
    return None if None in answers else True


def _as_data(verdict: Separability, rows: Array, codes: Array, classes: Array) -> dict[str, Any]:
    """A verdict as plain data. Of a witness against separability it keeps only the rows that have weight."""
    fields = {
        "positive_class": classes.tolist()[verdict.positive_class],
        "separable": verdict.separable,
        "coef": None if verdict.coef is None else verdict.coef.tolist(),
        "intercept": verdict.intercept,
        "margin": verdict.margin,
        "mistake_bound": verdict.mistake_bound,
        "weights": None,
        "reason": verdict.reason,
        "rows": None,
        "labels": None,
    }
    if verdict.weights is not None:
        has_weight = verdict.weights > 0
        fields["weights"] = verdict.weights[has_weight].tolist()
        fields["rows"] = rows[has_weight].tolist()
        fields["labels"] = classes[codes[has_weight]].tolist()
    return fields
