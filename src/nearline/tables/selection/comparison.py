"""Cross-validation in which nothing is learnt from a row before it is predicted: no encoding, and no setting."""

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from nearline.estimators.measures import Score
from nearline.runtime.arrays import Array
from nearline.runtime.errors import NearlineError
from nearline.runtime.saved import Fields
from nearline.tables.columns.encoding import Encoding
from nearline.tables.columns.features import Column, take
from nearline.tables.columns.tallies import tallied
from nearline.tables.models.candidates import CHOOSING_ROWS, Candidate, predicted, reason_against
from nearline.tables.models.footprints import Footprints
from nearline.tables.models.learner import Learner, Training, fit_learner
from nearline.tables.reading.budget import Budget
from nearline.tables.scoring.folds import assign_folds
from nearline.tables.scoring.scores import score, trivial_guess

R = TypeVar("R")
Entrants: TypeAlias = dict[str, tuple[Candidate, Fields]]


class Result(NamedTuple):
    name: str
    score: Score
    seconds: float
    predictions: Array  # of each row, made without its fold


def ranked(results: Iterable[Result]) -> list[Result]:
    """Best first. Scores that differ only by rounding are equal, and the simpler model stays ahead."""
    return sorted(results, key=lambda r: -float(f"{np.nan_to_num(r.score.value, nan=-np.inf):.9g}"))


class Comparison:
    """Folds on which candidates are scored. `copies` is from `find_copies`, and `progress` is told of each step.

    A candidate that would take more memory than `limit` is left out.
    """

    keeps_copies_together = True
    _is_streamed = False

    def __init__(
        self, rows: Training, copies: Array, seed: int, progress: Callable[[str], None], limit: Budget
    ) -> None:
        self._limit = limit
        self.rows, self.copies, self._progress = rows, copies, progress
        if rows.groups.max() == 0:
            raise NearlineError("all rows are in one group, so none can be held out; choose another --group")
        self.n_rows, self.tallies = len(rows.y), tallied(rows.columns)
        self.width, self.guess = (
            Encoding.of(self.tallies, False).width,
            float(trivial_guess(rows.y, rows.scoring)),
        )
        self.class_counts = np.bincount(rows.y) if rows.are_classes else np.empty(0)
        self.folds = assign_folds(rows.y, rows.are_classes, rows.groups, seed)
        self.n_folds = int(self.folds.max()) + 1
        # Models get the rows shuffled, so that tied neighbours do not follow the order of the file.
        self.order = np.random.default_rng(seed).permutation(len(rows.y))

    def _some(self, positions: Array) -> Training:
        columns = {name: take(column, positions) for name, column in self.rows.columns.items()}
        return self.rows._replace(
            columns=columns, y=self.rows.y[positions], groups=self.rows.groups[positions]
        )

    def _held_out(self, task: str, answer: Callable[[Training, dict[str, Column]], Array]) -> Array:
        """A value for each row, which `answer` gives from the rows of the other folds and the columns of its own."""
        answers = []
        for fold in range(self.n_folds):
            self._progress(f"{task}, fold {fold + 1} of {self.n_folds}")
            train = self.order[self.folds[self.order] != fold]
            test = np.flatnonzero(self.folds == fold)
            answers.append(answer(self._some(train), self._some(test).columns))
        by_fold = np.concatenate(answers)
        by_row = np.empty_like(by_fold)
        by_row[np.argsort(self.folds, kind="stable")] = by_fold
        return by_row

    def _scored(self, predictions: Array) -> Score:
        return score(self.rows.scoring, self.rows.y, predictions, self.rows.groups)

    def baseline(self) -> Score:
        """Of always making the trivial guess."""
        guesses = [
            trivial_guess(self.rows.y[self.folds != fold], self.rows.scoring) for fold in range(self.n_folds)
        ]
        return self._scored(np.array(guesses)[self.folds])

    def result(self, name: str, candidate: Candidate, fixed: Fields) -> Result:
        def predict(rows: Training, columns: dict[str, Column]) -> Array:
            learner, _ = fit_learner(candidate, rows, fixed)
            return predicted(learner.estimator, learner.encoding.matrix(columns))

        start = time.perf_counter()
        predictions = self._held_out(name, predict)
        return Result(name, self._scored(predictions), time.perf_counter() - start, predictions)

    def ranking(self, entrants: Entrants) -> tuple[list[Result], dict[str, str]]:
        """The results, best first, and why other candidates have none."""
        results, skipped = self._tried(entrants, self.result)
        return ranked(results.values()), skipped

    def _reason_against(self, name: str, fixed: Fields, is_alone: bool) -> str | None:
        """Why a candidate is too slow or too large. A lone one is run however long it takes."""
        if not is_alone and (reason := reason_against(name, fixed, self._judged_rows(), self.width)):
            return reason
        footprints = Footprints(self.n_rows, self.width, len(self.class_counts), self._limit)
        return footprints.reason_against(name, fixed, self._is_streamed)

    def _judged_rows(self) -> int:
        return self.n_rows

    def _tried(
        self, entrants: Entrants, run: Callable[[str, Candidate, Fields], R]
    ) -> tuple[dict[str, R], dict[str, str]]:
        results, skipped = {}, {}
        for name, (candidate, fixed) in entrants.items():
            if reason := self._reason_against(name, fixed, len(entrants) == 1):
                skipped[name] = reason
                continue
            try:
                results[name] = run(name, candidate, fixed)
            except ValueError as error:
                if len(entrants) == 1 or fixed:
                    raise
                skipped[name] = str(error)
        if not results:
            raise NearlineError(
                "no model applies: " + "; ".join(f"{name}: {why}" for name, why in skipped.items())
            )
        return results, skipped

    def notes(self, chose_settings: bool) -> list[str]:
        is_sampled = chose_settings and self.n_rows > 2 * CHOOSING_ROWS
        return [f"settings were chosen on samples of some {CHOOSING_ROWS:,} rows"] * is_sampled

    def final(self, name: str, candidate: Candidate, fixed: Fields) -> tuple[Learner, list[Warning]]:
        """Fitted on all rows, in `order`."""
        self._progress(f"{name}, on all rows")
        return fit_learner(candidate, self._some(self.order), fixed)

    def confidences(self, name: str, candidate: Candidate, settings: Fields) -> Array:
        """Of rows held out, under the final settings, on whose scale a confidence depends."""
        if "n_neighbors" in settings:
            room = len(self.folds) - np.bincount(self.folds).max()
            settings = settings | {"n_neighbors": int(min(settings["n_neighbors"], room))}

        def confidence(rows: Training, columns: dict[str, Column]) -> Array:
            learner, _ = fit_learner(candidate, rows, settings, choose=False)
            return learner.answers(learner.encoding.matrix(columns)).confidence

        return self._held_out("calibrating", confidence)
