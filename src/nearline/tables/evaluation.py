"""Scoring a fitted model on a table that has the target."""

from collections.abc import Sequence

import numpy as np

from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array
from nearline.runtime.saved import Fields
from nearline.runtime.text import counted, listed, quoted
from nearline.tables.cells import Cells
from nearline.tables.features import without_zero_fraction
from nearline.tables.predictor import Predictor, Wishes
from nearline.tables.scores import SCORINGS, score
from nearline.tables.target import read_target


def evaluate(predictor: Predictor, cells: Cells, scoring: str, guess: float) -> Fields:
    """`guess` is the baseline's prediction."""
    task, name = (
        "regression" if predictor.classes is None else "classification",
        cells.table.require(predictor.target),
    )
    labels = [] if predictor.classes is None else predictor.classes.tolist()
    target = read_target(cells, name, task, known=[str(label) for label in labels])
    outputs, blank = predictor.answer(cells, Wishes())
    usable = ~blank[target.positions]
    y, predictions = target.values[usable], outputs["prediction"][target.positions[usable]]
    if not len(y):
        raise ValueError(f"{cells.table.source}: the target {quoted(name)} has no values")
    if skipped := len(blank) - len(y) - int(blank.sum()):
        warn(f"skipped {counted(skipped, 'row')} without a target")
    found: Fields = {"task": task, "target": name, "n_rows": len(y), "scoring": scoring}
    if target.classes is not None:
        labels, places = _with_new_labels(labels, target.classes.tolist())
        y = places[y]
        found |= {"classes": labels, "confusion": confusion(y, predictions, len(labels)).tolist()}
    value, stderr = score(scoring, y, predictions)
    return found | {
        "score": value,
        "stderr": stderr,
        "baseline": score(scoring, y, np.full(len(y), guess, y.dtype)).value,
        "scores": {other: score(other, y, predictions).value for other in SCORINGS[task]},
    }


def confusion(y: Array, predictions: Array, classes: int) -> Array:
    """How many rows of each true class got each prediction."""
    return np.bincount(y * classes + predictions, minlength=classes * classes).reshape(classes, classes)


def _with_new_labels(known: list[object], given: Sequence[object]) -> tuple[list[object], Array]:
    """All labels, and the place of each given one. A label with a type, such as 1 or True, matches its text."""

    def loosely(label: object) -> str:
        return without_zero_fraction(
            str(label).lower() if str(label).lower() in ("true", "false") else str(label)
        )

    exact, loose = ({form(label): place for place, label in enumerate(known)} for form in (str, loosely))
    places = [exact.get(str(label), loose.get(loosely(label))) for label in given]
    if new := [label for label, place in zip(given, places, strict=True) if place is None]:
        warn(f"the model does not know the labels {listed(new)}, so their rows count as wrong")
    fresh = iter(range(len(known), len(known) + len(new)))
    return known + new, np.array([next(fresh) if place is None else place for place in places], np.intp)
