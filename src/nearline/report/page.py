"""The report's page: a fit's summary, its pictures, and what the rows held out show."""

from __future__ import annotations

import os
from functools import partial
from importlib import resources
from typing import Any

import jinja2
import numpy as np

from nearline.report.pictures import pictures
from nearline.runtime.arrays import Array
from nearline.runtime.atomic import replacing
from nearline.runtime.errors import ArgumentError
from nearline.runtime.parallel.sharing import snapshot
from nearline.runtime.saved import Fields
from nearline.runtime.text import figure, printable
from nearline.tables.columns.features import Column, Text
from nearline.tables.model import TableModel, evidence_of, summary_without_equations
from nearline.tables.scoring.scores import TITLES, guess_in_words
from nearline.tables.selection.fitting import FitEvidence

# What a page has room for.
_WORST_ROWS = 10
_MOST_COLUMNS = 12
_MOST_CLASSES = 30


def write_report(model: TableModel, path: str | os.PathLike[str]) -> None:
    """Write one self-contained HTML page on a `TableModel` that has just been fitted.

    It has the verdict in words, the warnings, the comparison, the confusion matrix or the residuals, the pictures that
    suit the table, and the worst errors. It needs no other file, and makes no request.

    Parameters
    ----------
    model : TableModel
        A model straight from `fit`. One that was loaded or unpickled no longer holds the training rows.
    path : str or path
        The file to write. It is written whole or not at all.

    Examples
    --------
    >>> import nearline
    >>> nearline.write_report(nearline.TableModel("target").fit("example:wine"), "wine.html")
    """
    if isinstance(model, TableModel):
        model = snapshot(model)
    evidence = evidence_of(model)
    if evidence is None:
        raise ArgumentError(
            "a report needs a TableModel straight from fit: a saved one does not hold the training table"
        )
    scoring = model.scoring_
    page = _template(scoring).render(
        model=summary_without_equations(model),
        names={result.learner.name: result.learner.title for result in evidence.comparison.results},
        measure=TITLES[scoring],
        guess=guess_in_words(scoring),
        pictures=pictures(evidence),
        **_held_out_errors(evidence),
    )
    with replacing(path) as stream:
        stream.write(page.encode("utf-8", "replace"))


def _template(scoring: str) -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "figure": figure,
        "score": partial(figure, has_unit=scoring.startswith("neg_")),
        "shown": _shown,
        "thousands": "{:,}".format,
    }
    return environment.from_string(resources.files(__package__).joinpath("page.html").read_text("utf-8"))


def _shown(value: Any) -> str:
    """A user's text or number as the page shows it. A missing number is blank."""
    if not isinstance(value, float):
        return printable(str(value))
    return "" if np.isnan(value) else f"{value:.6g}"


def _held_out_errors(evidence: FitEvidence) -> Fields:
    """The template's values for what the best model's predictions of the rows held out show."""
    y = evidence.problem.target.values
    classes = evidence.problem.target.classes
    predictions = evidence.comparison.outcomes.predictions
    values: Fields = {"shown_rows": len(y), "confusion": None, "right": None, "typical": None}
    if classes is None:
        badness = np.abs(y - predictions)
        values["typical"] = np.quantile(badness, [0.5, 0.95]).tolist()
    else:  # a mistake is the worse, the further off its probabilities were
        badness = np.where(y != predictions, evidence.comparison.outcomes.losses, 0)
        values["right"] = int(np.sum(y == predictions))
        if len(classes) <= _MOST_CLASSES:
            values["confusion"] = _confusion(y, predictions, len(classes)).tolist()
    return values | _worst_rows(evidence, badness)


def _confusion(y: Array, predictions: Array, classes: int) -> Array:
    """How many rows of each true class got each prediction."""
    return np.bincount(y * classes + predictions, minlength=classes * classes).reshape(classes, classes)


def _worst_rows(evidence: FitEvidence, badness: Array) -> Fields:
    """The names of the columns that are `shown`, and the cells of the `worst` rows."""
    problem = evidence.problem
    truth = problem.target.values
    predictions = evidence.comparison.outcomes.predictions
    if problem.target.classes is not None:
        truth = problem.target.classes[truth]
        predictions = problem.target.classes[predictions]
    # Dates and times are held as numbers that would mean nothing to a reader.
    shown = [name for name, kind in problem.kinds.items() if kind in ("number", "text")][:_MOST_COLUMNS]
    worst = []
    for row in np.argsort(-badness, kind="stable")[:_WORST_ROWS]:
        if badness[row] > 0:
            cells = [_cell(problem.columns[name], row) for name in shown]
            worst.append([int(problem.rows[row]), truth[row], predictions[row], *cells])
    return {"shown": shown, "worst": worst}


def _cell(column: Column, row: int) -> object:
    return column.categories[column.codes[row]] if isinstance(column, Text) else column[row]
