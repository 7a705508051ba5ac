"""Scoring a fitted model on a table that has the target, a block at a time."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import sparse

from nearline.estimators.measures import ScoreSums
from nearline.runtime.alerts import warn
from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError
from nearline.runtime.saved import Fields
from nearline.runtime.text import counted, listed, quoted
from nearline.tables.columns.features import without_zero_fraction
from nearline.tables.columns.target import check_class_count
from nearline.tables.prediction.answers import RunAnswer
from nearline.tables.prediction.predictor import Predictor
from nearline.tables.scoring.scores import SCORINGS


class _Confusion:
    """A confusion matrix that grows as a table shows labels that the model does not know."""

    def __init__(self, known: list[object]) -> None:
        self.labels = list(known)
        # With many classes, most cells stay 0.
        self._counts = sparse.csr_array((len(known), len(known)), dtype=np.int64)

    def numbers_of(self, given: Sequence[object]) -> Array:
        """The place of each label among ours, to which the new ones are added. 1 and True match their text."""
        exact = {str(label): place for place, label in enumerate(self.labels)}
        loose = {_loosely(label): place for place, label in enumerate(self.labels)}
        places = []
        for label in given:
            place = exact.get(str(label), loose.get(_loosely(label)))
            if place is None:
                place = len(self.labels)
                self.labels.append(label)
            places.append(place)
        return np.array(places, np.intp)

    def add(self, y: Array, predictions: Array) -> None:
        self._counts.resize(len(self.labels), len(self.labels))
        self._counts += sparse.csr_array((np.ones(len(y), np.int64), (y, predictions)), self._counts.shape)

    def as_lists(self) -> list[list[int]]:
        """The matrix, true class by predicted. It is never dense as an array too."""
        return [self._counts[row : row + 1].toarray()[0].tolist() for row in range(len(self.labels))]


def _loosely(label: object) -> str:
    text = str(label)
    return without_zero_fraction(text.lower() if text.lower() in ("true", "false") else text)


def evaluation_of(predictor: Predictor, answers: Iterable[RunAnswer], scoring: str, guess: float) -> Fields:
    """The object of `nearline evaluate --json`, for answers that have the target. `guess` is the baseline's."""
    known = [] if predictor.classes is None else predictor.classes.tolist()
    confusion = _Confusion(known)
    n_rows = 0
    without_target = 0
    of_model: ScoreSums | None = None
    of_baseline: ScoreSums | None = None
    source = ""
    for answer in answers:
        source = answer.source
        target = answer.target
        assert target is not None
        is_usable = ~answer.is_blank[target.positions]
        y = target.values[is_usable]
        predictions = answer.outputs["prediction"][target.positions[is_usable]]
        without_target += int(np.count_nonzero(~answer.is_blank)) - len(y)
        if not len(y):
            continue
        if target.classes is not None:
            y = confusion.numbers_of(target.classes.tolist())[y]
            check_class_count(source, predictor.target, len(confusion.labels))
            confusion.add(y, predictions)
        groups = n_rows + np.arange(len(y))
        of_model = _merged(of_model, ScoreSums.of(scoring, y, predictions, groups))
        of_baseline = _merged(of_baseline, ScoreSums.of(scoring, y, np.full_like(y, guess), groups))
        n_rows += len(y)
    if of_model is None or of_baseline is None:
        raise DataError(f"{source}: the target {quoted(predictor.target)} has no values")
    if without_target:
        warn(f"skipped {counted(without_target, 'row')} without a target")
    unknown = confusion.labels[len(known) :]
    if unknown:
        warn(f"the model does not know the labels {listed(unknown)}, so their rows count as wrong")

    scores = {name: of_model.score(name) for name in SCORINGS[predictor.task]}
    found: Fields = {"task": predictor.task, "target": predictor.target, "n_rows": n_rows, "scoring": scoring}
    if known:
        found |= {"classes": confusion.labels, "confusion": confusion.as_lists()}
    return found | {
        "score": scores[scoring].value,
        "stderr": scores[scoring].stderr,
        "baseline": of_baseline.score(scoring).value,
        "scores": {name: score.value for name, score in scores.items()},
    }


def _merged(so_far: ScoreSums | None, more: ScoreSums) -> ScoreSums:
    return more if so_far is None else so_far.merge(more)
