"""Separability of a table's classes, with witnesses in its own columns, units and row numbers."""

from typing import Any

import numpy as np

from nearline.estimators.linear.classification.separability import Separability, check_separability
from nearline.runtime.arrays import Array
from nearline.runtime.errors import NearlineError
from nearline.runtime.text import counted
from nearline.tables.columns.encoding import Encoding, OneHot, Scaled
from nearline.tables.columns.features import Text, take
from nearline.tables.columns.problem import Problem
from nearline.tables.columns.tallies import Categories


def separability_of(problem: Problem, max_margin: bool) -> dict[str, Any]:
    """The verdicts as plain data. Numbers are used as they are: scaling or filling in would change the question."""
    assert problem.target.classes is not None
    complete, notes = np.ones(len(problem.rows), bool), list(problem.notes)
    for column in problem.columns.values():
        complete &= isinstance(column, Text) or ~np.isnan(column)
    if not complete.all():
        notes.append(f"skipped {counted(int((~complete).sum()), 'row')} with a missing number")
    columns = {name: take(column, np.flatnonzero(complete)) for name, column in problem.columns.items()}
    if len(np.unique(codes := problem.target.values[complete])) < 2:
        raise NearlineError(
            "fewer than two classes have rows without a missing number; use --drop on such columns"
        )
    encoding = Encoding(
        {
            name: OneHot.of(Categories.of(c), False) if isinstance(c, Text) else Scaled(0.0, 1.0)
            for name, c in columns.items()
        }
    )
    found = check_separability(encoding.matrix(columns), codes, max_margin=max_margin)
    labels, rows = problem.target.classes.tolist(), problem.rows[complete]
    verdicts = [
        {"positive_class": labels[verdict.positive_class]}
        | _plain(verdict, rows, problem.target.classes[codes])
        for verdict in (found.values() if isinstance(found, dict) else [found])
    ]
    answers = {verdict["separable"] for verdict in verdicts}
    whole = {"separable": False if False in answers else None if None in answers else True}
    return (whole if isinstance(found, dict) else verdicts[0]) | {
        "target": problem.name,
        "n_rows": len(rows),
        "features": encoding.names(),
        "left_out": problem.left_out,
        "notes": notes,
        "verdicts": verdicts,
    }


def _plain(verdict: Separability, rows: Array, labels: Array) -> dict[str, Any]:
    fields = {name: value for name, value in vars(verdict).items() if name != "positive_class"} | {
        "rows": None,
        "labels": None,
    }
    if verdict.coef is not None:
        fields["coef"] = verdict.coef.tolist()
    if verdict.weights is not None:
        used = verdict.weights > 0
        fields |= {
            "rows": rows[used].tolist(),
            "labels": labels[used].tolist(),
            "weights": verdict.weights[used].tolist(),
        }
    return fields
