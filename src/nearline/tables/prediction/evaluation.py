"""Scoring a fitted model on a table that has the target, a block at a time."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearline.estimators.measures import JACKKNIFE_PARTS, ScoreSums
from nearline.runtime import alerts
from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError
from nearline.runtime.saved import Fields
from nearline.runtime.text import counted, listed, quoted
from nearline.tables.columns.target import check_class_count, loose_label
from nearline.tables.models.rows import weights_at
from nearline.tables.prediction.answers import InputOptions, RunAnswer, answers_for
from nearline.tables.prediction.known_rows import KnownRows, RowSampler
from nearline.tables.prediction.predictor import OutputOptions, Predictor
from nearline.tables.scoring.copies import scrambled
from nearline.tables.scoring.fingerprints import record_hashes
from nearline.tables.scoring.outcomes import HeldOutSums, Outcomes
from nearline.tables.scoring.scores import OF_PROBABILITIES, of_predictions


class Evaluation(NamedTuple):
    """The object of `nearline evaluate --json`, and a sample of the rows if one was wanted."""

    fields: Fields
    is_better_than_guessing: bool
    rows: KnownRows | None


class _Confusion:
    """A confusion matrix that grows as a table shows labels that the model does not know."""

    def __init__(self, known: list[object]) -> None:
        self.labels = list(known)
        # With many classes, most cells stay 0.
        self._counts = sparse.csr_array((len(known), len(known)), dtype=np.int64)

    def numbers_of(self, given: Sequence[object]) -> Array:
        """The place of each label among ours, to which the new ones are added. 1 and True match their text."""
        exact = {str(label): place for place, label in enumerate(self.labels)}
        loose = {loose_label(label): place for place, label in enumerate(self.labels)}
        places = []
        for label in given:
            place = exact.get(str(label), loose.get(loose_label(label)))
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


class _Evaluator:
    """Adds up what a table's answers show. `guess` is what the baseline predicts."""

    def __init__(self, predictor: Predictor, scoring: str, guess: float) -> None:
        self._predictor = predictor
        self._scoring = scoring
        self._guess = guess
        self._known = [] if predictor.classes is None else predictor.classes.tolist()
        self.confusion = _Confusion(self._known)
        self.sampler = RowSampler()
        self.column_formats: dict[str, str] = {}
        self.sums: HeldOutSums | None = None
        self._of_baseline: ScoreSums | None = None
        self._source = ""
        self._without_target = 0
        self._without_keys = 0
        self._lacks_weights = False
        self._trained_rows = 0  # that match a fingerprint
        self._rows_of_trained_groups = 0
        self._group_numbers: dict[int, int] = {}

    def add(self, answer: RunAnswer) -> None:
        facts = answer.facts
        assert facts is not None
        self._source = answer.source
        self.column_formats |= answer.column_formats
        is_usable = ~answer.is_blank[facts.target.positions]
        self._without_target += int(np.count_nonzero(~answer.is_blank) - np.count_nonzero(is_usable))
        if facts.weights is not None:
            is_usable &= facts.weights[facts.target.positions] > 0
        self._lacks_weights |= facts.weights is None
        rows = facts.target.positions[is_usable]
        y = facts.target.values[is_usable]
        if not len(y):
            return
        predictions = answer.outputs["prediction"][rows]
        if facts.target.classes is not None:
            y = self.confusion.numbers_of(facts.target.classes.tolist())[y]
            check_class_count(answer.source, self._predictor.target, len(self.confusion.labels))
            self.confusion.add(y, predictions)
        outcomes = Outcomes.without_probabilities(predictions)
        if self._predictor.has_probabilities:
            probabilities = np.column_stack(
                [answer.outputs[f"probability_{label}"][rows] for label in self._known]
            )
            outcomes = Outcomes.of_classes(predictions, probabilities, y, self._predictor.decision)

        parts = self._parts(facts.keys, rows)
        weights = weights_at(facts.weights, rows)
        sums = HeldOutSums.of(y, outcomes, parts, self._predictor.decision, weights)
        self.sums = sums if self.sums is None else self.sums.merge(sums)
        guessed = ScoreSums.of(of_predictions(self._scoring), y, np.full_like(y, self._guess), parts, weights)
        self._of_baseline = guessed if self._of_baseline is None else self._of_baseline.merge(guessed)
        marks = self._predictor.marks
        if marks.rows is not None:
            self._trained_rows += marks.rows.count_among(record_hashes(facts.feature_hashes[rows], y))
        if marks.groups is not None and facts.group_hashes is not None:
            self._rows_of_trained_groups += marks.groups.count_among(facts.group_hashes[rows])
        if facts.cells is not None:
            self.sampler.add(facts.cells.take(rows), y)

    def _parts(self, keys: Array | None, rows: Array) -> Array:
        """The part of the jackknife for each row. The first keys each get their own, and the others one by chance."""
        if keys is None:
            self._without_keys += len(rows)
            return (0 if self.sums is None else self.sums.n_rows) + np.arange(len(rows))
        distinct, places = np.unique(keys[rows], return_inverse=True)
        numbers = self._group_numbers
        for key in distinct[:JACKKNIFE_PARTS].tolist():
            if len(numbers) < JACKKNIFE_PARTS:
                numbers.setdefault(key, len(numbers))
        by_chance = (scrambled(distinct, salt=0) % JACKKNIFE_PARTS).tolist()
        return np.array(list(map(numbers.get, distinct.tolist(), by_chance)))[places]

    def fields(self) -> Fields:
        """All but the warnings."""
        predictor = self._predictor
        scoring = self._scoring
        sums = self.sums
        if sums is None or self._of_baseline is None:
            where = " in rows whose weight is above 0" if predictor.dependence.weight else ""
            raise DataError(f"{self._source}: the target {quoted(predictor.target)} has no values{where}")
        found: Fields = {
            "task": predictor.task,
            "target": predictor.target,
            "n_rows": sums.n_rows,
            "scoring": scoring,
        }
        decision = None
        if predictor.classes is not None:
            found |= {"classes": self.confusion.labels, "confusion": self.confusion.as_lists()}
            decision = predictor.decision and sums.described_decision(predictor.decision, predictor.classes)
        if scoring in OF_PROBABILITIES:
            baseline = sums.merit_of_shares(scoring, predictor.decision).value
        else:
            baseline = self._of_baseline.score(scoring).value
        score = sums.score(scoring)
        dependence = predictor.dependence
        return found | {
            "score": score.value,
            "stderr": score.stderr,
            "stderr_by": None if self._without_keys else dependence.group or dependence.time,
            "baseline": baseline,
            "scores": sums.all_scores(predictor.task),
            "decision": decision,
        }

    def warnings(self, n_rows: int) -> Iterator[str]:
        """The reasons to doubt the score."""
        if self._without_target:
            yield f"skipped {counted(self._without_target, 'row')} without a target"
        if unknown := self.confusion.labels[len(self._known) :]:
            yield f"the model does not know the labels {listed(unknown)}, so their rows count as wrong"
        marks = self._predictor.marks
        dependence = self._predictor.dependence
        trained = 0
        if marks.rows is not None and (trained := marks.rows.estimate(self._trained_rows, n_rows)):
            about = "" if trained == self._trained_rows else "about "
            yield f"{about}{trained:,} of the {counted(n_rows, 'row')} were in the training set, so the score flatters"
        if marks.groups is not None and self._rows_of_trained_groups > trained:
            count = marks.groups.estimate(self._rows_of_trained_groups, n_rows)
            about = "" if count == self._rows_of_trained_groups else "about "
            yield (
                f"{about}{count:,} of the {counted(n_rows, 'row')} have a {quoted(dependence.group)} that was in the "
                "training set, so the score may flatter new ones"
            )
        if self._lacks_weights and dependence.weight:
            yield f"the table lacks the column {quoted(dependence.weight)}, so its rows all have the same weight"
        if self._without_keys and (column := dependence.group or dependence.time):
            lack = "lacks the column" if dependence.group else "lacks, or has few values of, the column"
            yield f"the table {lack} {quoted(column)}, so the standard error takes the rows for independent"


def evaluation_of(
    predictor: Predictor, table: Any, given: InputOptions, scoring: str, guess: float, *, keeps_rows: bool
) -> Evaluation:
    """Score a model on a table, and give each of the evaluation's warnings. `guess` is what the baseline predicts."""
    evaluator = _Evaluator(predictor, scoring, guess)
    wanted = OutputOptions(probabilities=True, target=True, cells=keeps_rows)
    warnings: list[str] = []
    with alerts.sent_to(lambda message, _: warnings.append(message)):
        for answer in answers_for(predictor, table, wanted, given):
            evaluator.add(answer)
    fields = evaluator.fields()
    warnings += evaluator.warnings(fields["n_rows"])
    for message in warnings:
        alerts.warn(message)
    assert evaluator.sums is not None
    is_better = evaluator.sums.beats_guessing(scoring, fields["baseline"], predictor.decision)
    rows = None
    if keeps_rows:
        rows = evaluator.sampler.rows(predictor, given, evaluator.column_formats, evaluator.confusion.labels)
    return Evaluation(fields | {"warnings": warnings}, is_better, rows)
