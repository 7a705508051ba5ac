"""Scoring a fitted model on a table that has the target, a block at a time."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import sparse

from nearline.estimators.measures import ScoreSums
from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array
from nearline.runtime.errors import NearlineError
from nearline.runtime.saved import Fields
from nearline.runtime.text import counted, listed, quoted
from nearline.tables.columns.features import without_zero_fraction
from nearline.tables.columns.target import check_class_count
from nearline.tables.prediction.predictor import Answer, Predictor
from nearline.tables.scoring.scores import SCORINGS


def evaluate(predictor: Predictor, answers: Iterable[Answer], scoring: str, guess: float) -> Fields:
    """`guess` is the baseline's prediction."""
    known = [] if predictor.classes is None else predictor.classes.tolist()
    labels = list(known)
    matrix = sparse.csr_array(
        (len(known), len(known)), dtype=np.int64
    )  # with many classes, most cells stay 0
    count = skipped = 0
    totals: list[ScoreSums] = []
    for answer in answers:
        target, blank, source = answer.target, answer.blank, answer.source
        assert target is not None
        usable = ~blank[target.positions]
        y, predictions = target.values[usable], answer.outputs["prediction"][target.positions[usable]]
        skipped += len(blank) - len(y) - int(blank.sum())
        if not len(y):
            continue
        if target.classes is not None:
            labels, places = _with_new_labels(labels, target.classes.tolist())
            check_class_count(source, predictor.target, len(labels))
            y = places[y]
            matrix.resize(len(labels), len(labels))
            matrix += sparse.csr_array((np.ones(len(y), np.int64), (y, predictions)), matrix.shape)
        own = [
            ScoreSums.of(scoring, y, p, count + np.arange(len(y)))
            for p in (predictions, np.full_like(y, guess))
        ]
        totals, count = list(map(ScoreSums.merge, totals, own)) or own, count + len(y)
    if not count:
        raise NearlineError(f"{source}: the target {quoted(predictor.target)} has no values")
    if skipped:
        warn(f"skipped {counted(skipped, 'row')} without a target")
    if new := labels[len(known) :]:
        warn(f"the model does not know the labels {listed(new)}, so their rows count as wrong")
    scores = {name: totals[0].score(name) for name in SCORINGS[predictor.task]}
    return (
        {"task": predictor.task, "target": predictor.target, "n_rows": count, "scoring": scoring}
        | ({"classes": labels, "confusion": _as_lists(matrix)} if known else {})
        | {
            "score": scores[scoring].value,
            "stderr": scores[scoring].stderr,
            "baseline": totals[1].score(scoring).value,
        }
        | {"scores": {name: score.value for name, score in scores.items()}}
    )


def _as_lists(matrix: sparse.csr_array) -> list[list[int]]:
    return [matrix[row : row + 1].toarray()[0].tolist() for row in range(matrix.shape[0])]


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
    new = [label for label, place in zip(given, places, strict=True) if place is None]
    fresh = iter(range(len(known), len(known) + len(new)))
    return known + new, np.array([next(fresh) if place is None else place for place in places], np.intp)
