"""The report's page: how good a model is, what to doubt, what drives it, and where it fails."""

from __future__ import annotations

import html
import os
import re
from functools import partial
from importlib import resources
from typing import Any, Unpack

import jinja2
import numpy as np

from nearline.report.findings import Findings
from nearline.report.pictures import pictures
from nearline.runtime.arrays import Array
from nearline.runtime.atomic import replacing
from nearline.runtime.errors import ArgumentError
from nearline.runtime.parallel.sharing import snapshot
from nearline.runtime.saved import Fields
from nearline.runtime.text import amount, figure, printable
from nearline.tables.access import evaluation_with_rows, evidence_of
from nearline.tables.hints import AnyTable
from nearline.tables.keywords import TableKeywords
from nearline.tables.model import TableModel
from nearline.tables.prediction.inference_text import anova_cells, coefficient_cells, fit_in_words
from nearline.tables.prediction.known_rows import KnownRows
from nearline.tables.scoring.scores import TITLES, guess_in_words
from nearline.tables.selection.importance import NEGLIGIBLE

# What a page has room for.
_WORST_ROWS = 10
_MOST_CELLS = 5  # of each of those
_MOST_IMPORTANT = 10
_MOST_CLASSES = 30
_MOST_COEFFICIENTS = 200
_NEAR_END = 0.02
_FLAG = re.compile("(?<= )--[a-z-]+")
_LEAST_SHOWN = 0.001


def write_report(
    model: TableModel,
    path: str | os.PathLike[str],
    table: AnyTable | None = None,
    **keywords: Unpack[TableKeywords],
) -> None:
    """Write one self-contained HTML page on a `TableModel`: on its fit, or on how it does on a new table.

    It says how good the model is, what should be doubted, what drives it, and where it fails. It needs no other file,
    and makes no request.

    Parameters
    ----------
    model : TableModel
        A fitted model. Without a table it must be straight from `fit`, since one that was loaded or unpickled no longer
        holds the training rows.
    path : str or path
        The file to write. It is written whole or not at all.
    table : str, path, list of paths, dict of columns, or data frame, optional
        New rows that have the target, as for `TableModel.evaluate`.
    **keywords
        How that table is read, as for `TableModel.evaluate`.

    Examples
    --------
    >>> import nearline
    >>> nearline.write_report(nearline.TableModel("target").fit("example:wine"), "wine.html")
    """
    if isinstance(model, TableModel):
        model = snapshot(model)
        if table is not None:
            write_evaluation(model, path, table, dict(keywords))
            return
    evidence = evidence_of(model)
    if evidence is None:
        raise ArgumentError(
            "a report needs a TableModel straight from fit, or one with a table of new rows: "
            "a saved one does not hold the training table"
        )
    if keywords:
        raise ArgumentError(f"{next(iter(keywords))} says how a table is read, and none was given")
    _write(Findings.of_fit(model, evidence), path)


def write_evaluation(
    model: TableModel, path: str | os.PathLike[str], table: AnyTable, keywords: Fields
) -> Fields:
    """Write the page of a model on new rows, and return what `evaluate` would. The table is evaluated once."""
    evaluation = evaluation_with_rows(model, table, **keywords)
    _write(Findings.of_evaluation(model, evaluation), path)
    return evaluation.fields


def _write(findings: Findings, path: str | os.PathLike[str]) -> None:
    scoring = findings.result["scoring"]
    titles = {findings.summary["best"]: findings.predictor.model.learner.title}
    if findings.evidence:
        titles = {
            result.learner.name: result.learner.title for result in findings.evidence.comparison.results
        }
    important = [item for item in findings.importances.items() if item[1] > NEGLIGIBLE]
    page = _template(scoring).render(
        model=findings.summary,
        result=findings.result,
        is_fit=findings.evidence is not None,
        is_better=findings.is_better_than_guessing,
        n_scored=findings.n_scored,
        labels=findings.rows.labels,
        names=titles,
        measure=TITLES[scoring],
        guess=guess_in_words(scoring),
        important=important[:_MOST_IMPORTANT],
        pictures=pictures(findings),
        inference=_inference(findings.summary),
        **_errors(findings),
    )
    with replacing(path) as stream:
        stream.write(page.encode("utf-8", "replace"))


def _template(scoring: str) -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "amount": amount,
        "figure": figure,
        "percent": _percent,
        "sentence": _sentence,
        "share": partial(figure, has_unit=False),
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


def _sentence(message: str) -> str:
    """A note or a warning as the HTML of a sentence, in which no flag is broken across lines."""
    text = html.escape(printable(message[0].upper() + message[1:]), quote=False)
    return _FLAG.sub(r"<code>\g<0></code>", text) + "."


def _percent(share: float) -> str:
    """A share as a whole percentage, or with a decimal near either end, where it must not seem to be none or all."""
    if not np.isfinite(share):
        return "undefined"
    if 0 < share < 1 and not _NEAR_END < share < 1 - _NEAR_END:
        return f"{np.clip(share, _LEAST_SHOWN, 1 - _LEAST_SHOWN):.1%}"
    return f"{share:.0%}"


def _inference(summary: Fields) -> Fields | None:
    """The template's values for the coefficients and their tests, if the model has any."""
    if summary["inference"] is None:
        return None
    tables = [coefficient_cells(summary), anova_cells(summary)]
    return {
        "tables": [cells[: _MOST_COEFFICIENTS + 1] for cells in tables],
        "more": max(0, len(summary["coefficients"]) - _MOST_COEFFICIENTS),
        "notes": [fit_in_words(summary), *summary["inference"]["notes"]],
    }


def _errors(findings: Findings) -> Fields:
    """The template's values for what the rows that the model was not fitted to show."""
    rows = findings.rows
    y = rows.y
    predictions = rows.outcomes.predictions
    values: Fields = {"n_shown": len(y), "confusion": None, "right": None, "typical": None}
    if not rows.labels:
        with np.errstate(over="ignore"):
            badness = np.abs(y - predictions)
        values["typical"] = np.quantile(badness, [0.5, 0.95], method="higher").tolist()
    else:  # a mistake is the worse, the further off its probabilities were
        badness = np.where(y != predictions, rows.outcomes.losses + 1 if len(rows.outcomes.losses) else 1, 0)
        values["right"] = int(np.sum(y == predictions))
        if len(rows.labels) <= _MOST_CLASSES:
            values["confusion"] = _confusion(y, predictions, len(rows.labels)).tolist()
    worst = [row for row in np.argsort(-badness, kind="stable")[:_WORST_ROWS].tolist() if badness[row] > 0]
    return values | {"worst": [_described_row(findings, row) for row in worst]}


def _confusion(y: Array, predictions: Array, classes: int) -> Array:
    """How many rows of each true class got each prediction."""
    return np.bincount(y * classes + predictions, minlength=classes * classes).reshape(classes, classes)


def _described_row(findings: Findings, row: int) -> Fields:
    """A row's number, target and prediction, and its cells in its ID column and in the most important ones."""
    rows = findings.rows
    truth = rows.y[row]
    prediction = rows.outcomes.predictions[row]
    sureness = None
    if rows.labels and len(rows.outcomes.probabilities):
        decision = findings.predictor.decision
        sureness = rows.outcomes.probabilities[row]
        if decision is not None and prediction != decision.positive:
            sureness = 1 - sureness
    identifiers = [name for name in rows.written if name not in rows.columns]
    features = list(dict.fromkeys([*findings.importances, *rows.columns]))[:_MOST_CELLS]
    return {
        "number": int(rows.numbers[row]),
        "true": rows.labels[truth] if rows.labels else amount(truth),
        "predicted": rows.labels[prediction] if rows.labels else amount(prediction),
        "sureness": sureness,
        "cells": [(name, _cell(rows, name, row)) for name in (*identifiers, *features)],
    }


def _cell(rows: KnownRows, name: str, row: int) -> object:
    return rows.written[name][row].as_py() if name in rows.written else rows.columns[name][row]
