"""`write_report`."""

import os
from functools import partial
from importlib import resources
from typing import Any

import jinja2
import numpy as np

from nearline.report.pictures import pictures
from nearline.runtime.atomic import replacing
from nearline.runtime.errors import NearlineError
from nearline.runtime.text import figure, printable
from nearline.tables.columns.features import Text
from nearline.tables.model import TableModel
from nearline.tables.prediction.evaluation import confusion
from nearline.tables.scoring.scores import TITLES, guess_in_words
from nearline.tables.selection.fitting import Outcome

_WORST_ROWS, _MOST_COLUMNS, _MOST_CLASSES = 10, 12, 30
_MODELS = {
    "knn": "k nearest neighbours",
    "fisher": "Fisher's discriminant",
    "perceptron": "the perceptron",
    "linear": "linear regression",
    "polynomial": "polynomial regression",
    "gaussian": "regression on Gaussian bumps",
    "descent": "linear regression by gradient descent",
}


def write_report(model: TableModel, path: str | os.PathLike[str]) -> None:
    """Write one self-contained HTML page on a `TableModel` that has just been fitted.

    Examples
    --------
    >>> import nearline
    >>> nearline.write_report(nearline.TableModel("target").fit("example:wine"), "wine.html")
    """
    outcome = getattr(model, "_outcome", None)
    if outcome is None:
        raise NearlineError(
            "a report needs a TableModel straight from fit: a saved one does not hold the training table"
        )
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "figure": figure,
        "score": partial(figure, has_unit=model.scoring_.startswith("neg_")),
        "shown": _shown,
        "thousands": "{:,}".format,
    }
    page = environment.from_string(
        resources.files(__package__).joinpath("page.html").read_text("utf-8")
    ).render(
        model=model.summary(),
        names=_MODELS,
        measure=TITLES[model.scoring_],
        guess=guess_in_words(model.scoring_),
        pictures=pictures(outcome),
        **_errors(outcome),
    )
    with replacing(path) as stream:
        stream.write(page.encode("utf-8", "replace"))


def _shown(value: Any) -> str:
    return (
        printable(str(value)) if not isinstance(value, float) else "" if np.isnan(value) else f"{value:.6g}"
    )


def _errors(outcome: Outcome) -> dict[str, Any]:
    """What the predictions of the rows held out show."""
    problem, predictions = outcome.problem, outcome.results[0].predictions
    y, classes = problem.target.values, problem.target.classes
    if classes is None:
        sizes, matrix = np.abs(y - predictions), None
    else:
        sizes = (y != predictions) * (1 + np.argsort(np.argsort(outcome.confidences)))
        matrix = confusion(y, predictions, len(classes)).tolist() if len(classes) <= _MOST_CLASSES else None
    worst = [i for i in np.argsort(-sizes, kind="stable")[:_WORST_ROWS] if sizes[i] > 0]
    shown = {name: c for name, c in problem.columns.items() if problem.kinds[name] in ("number", "text")}
    shown = dict(list(shown.items())[:_MOST_COLUMNS])
    return {
        "shown_rows": len(y),
        "confusion": matrix,
        "right": None if classes is None else int(np.sum(y == predictions)),
        "typical": None if classes is not None else np.quantile(sizes, [0.5, 0.95]).tolist(),
        "shown": list(shown),
        "worst": [
            [int(problem.rows[i]), *(v[i] if classes is None else classes[v[i]] for v in (y, predictions))]
            + [c.categories[c.codes[i]] if isinstance(c, Text) else c[i] for c in shown.values()]
            for i in worst
        ],
    }
