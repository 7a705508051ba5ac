"""Cross-validation in which nothing is learnt from a row before it is predicted: no encoding, and no setting."""

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.saved import Fields
from nearline.tables.candidates import Candidate, reason_against
from nearline.tables.encoding import Encoding
from nearline.tables.features import take
from nearline.tables.folds import assign_folds
from nearline.tables.learner import Learner, Training, fit_learner
from nearline.tables.scores import Score, score, trivial_guess

MOST_VALUES = 1 << 29  # in the encoded table: 4 GB


class Result(NamedTuple):
    name: str
    score: Score
    seconds: float
    predictions: Array  # of each row, made without its fold


class Comparison:
    """Folds on which candidates are scored. `progress` is told of each step."""

    def __init__(self, rows: Training, seed: int, progress: Callable[[str], None]) -> None:
        self.rows, self._progress = rows, progress
        self.width = Encoding.learn(rows.columns, False).width
        if len(rows.y) * self.width > MOST_VALUES:
            raise ValueError(
                f"{len(rows.y):,} rows of {self.width:,} encoded columns are over the limit of {MOST_VALUES:,} values; "
                "use fewer rows, or --drop columns"
            )
        self.folds = assign_folds(rows.y, rows.are_classes, rows.groups, seed)
        self.n_folds = int(self.folds.max()) + 1
        # Models get the rows shuffled, so that tied neighbours do not follow the order of the file.
        self.order = np.random.default_rng(seed).permutation(len(rows.y))

    def _some(self, positions: Array) -> Training:
        columns = {name: take(column, positions) for name, column in self.rows.columns.items()}
        return self.rows._replace(
            columns=columns, y=self.rows.y[positions], groups=self.rows.groups[positions]
        )

    def _held_out(
        self, task: str, fit: Callable[[Training], Learner]
    ) -> Iterator[tuple[Array, Learner, Array]]:
        for fold in range(self.n_folds):
            self._progress(f"{task}, fold {fold + 1} of {self.n_folds}")
            learner, test = (
                fit(self._some(self.order[self.folds[self.order] != fold])),
                np.flatnonzero(self.folds == fold),
            )
            yield test, learner, learner.encoding.matrix(self._some(test).columns)

    def _scored(self, predictions: Array) -> Score:
        return score(self.rows.scoring, self.rows.y, predictions, self.rows.groups)

    def baseline(self) -> Score:
        """Of always making the trivial guess."""
        guesses = [
            trivial_guess(self.rows.y[self.folds != fold], self.rows.scoring) for fold in range(self.n_folds)
        ]
        return self._scored(np.array(guesses)[self.folds])

    def result(self, name: str, candidate: Candidate, fixed: Fields) -> Result:
        start, predictions = time.perf_counter(), np.empty_like(self.rows.y)
        for test, learner, X in self._held_out(name, lambda rows: fit_learner(candidate, rows, fixed)[0]):
            predictions[test] = learner.estimator.predict(X)
        return Result(name, self._scored(predictions), time.perf_counter() - start, predictions)

    def ranking(self, entrants: dict[str, tuple[Candidate, Fields]]) -> tuple[list[Result], dict[str, str]]:
        """The results, best first, and why other candidates have none. A lone candidate is run whatever it costs."""
        results, skipped = [], {}
        for name, (candidate, fixed) in entrants.items():
            if len(entrants) > 1 and (reason := reason_against(name, fixed, len(self.rows.y), self.width)):
                skipped[name] = reason
                continue
            try:
                results.append(self.result(name, candidate, fixed))
            except ValueError as error:
                if len(entrants) == 1 or fixed:
                    raise
                skipped[name] = str(error)
        if not results:
            raise ValueError(
                "no model applies: " + "; ".join(f"{name}: {why}" for name, why in skipped.items())
            )
        # Scores that differ only by rounding are equal, and the simpler model stays ahead.
        return sorted(
            results, key=lambda r: -float(f"{np.nan_to_num(r.score.value, nan=-np.inf):.9g}")
        ), skipped

    def final(self, name: str, candidate: Candidate, fixed: Fields) -> tuple[Learner, list[Any]]:
        """Fitted on all rows, in `order`."""
        self._progress(f"{name}, on all rows")
        return fit_learner(candidate, self._some(self.order), fixed)

    def confidences(self, candidate: Candidate, settings: Fields) -> Array:
        """Of rows held out, under the final settings, on whose scale a confidence depends."""
        if "n_neighbors" in settings:
            room = len(self.folds) - np.bincount(self.folds).max()
            settings = settings | {"n_neighbors": int(min(settings["n_neighbors"], room))}
        folds = self._held_out(
            "calibrating", lambda rows: fit_learner(candidate, rows, settings, choose=False)[0]
        )
        confidences = np.empty(len(self.folds))
        for test, learner, X in folds:
            confidences[test] = learner.answers(X).confidence
        return confidences
