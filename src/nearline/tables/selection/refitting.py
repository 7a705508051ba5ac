"""Cross-validation of a table in memory, by fitting each model anew without each fold.

A row is scored by a model whose encoding and settings come from the other folds alone. The best learner is then fitted
to all rows, and once more without each fold, under its final settings, to find the confidences for the calibration.
"""

import time
from collections.abc import Callable

import numpy as np

from nearline.estimators.measures import Score
from nearline.runtime.arrays import Array
from nearline.runtime.saved import Fields
from nearline.tables.models.fitted import FittedModel, fit_model
from nearline.tables.models.learner import Learner
from nearline.tables.models.rows import CHOOSING_ROWS
from nearline.tables.scoring.scores import score, trivial_guess
from nearline.tables.selection.validation import Comparison, HeldOutResult, Validator, chose_settings, ranked


class RefittingValidator(Validator):
    """The validator of a dataset whose sample is all its rows."""

    def objection(self, learner: Learner, *, is_alone: bool) -> str | None:
        size = self.size
        too_slow = None if is_alone else learner.objection_to_time(size.rows, size.width)
        return too_slow or learner.footprint(size.width).objection_in_memory(size, self.limit)

    def compare(self, learners: list[Learner]) -> Comparison:
        results, skipped = self.try_each(learners, self._result)
        results = ranked(results)
        learner = results[0].learner
        self.progress(f"{learner.name}, on all rows")
        best, warnings = fit_model(learner, self.rows.take(self.order))
        notes = []
        if chose_settings(best) and self.size.rows > 2 * CHOOSING_ROWS:
            notes.append(f"settings were chosen on samples of some {CHOOSING_ROWS:,} rows")
        return Comparison(
            results=results,
            skipped=skipped,
            guess=float(trivial_guess(self.rows.y, self.rows.scoring)),
            baseline=self._baseline(),
            best=best,
            warnings=warnings,
            confidences=self._confidences(best),
            notes=notes,
        )

    def _result(self, learner: Learner) -> HeldOutResult:
        start = time.perf_counter()
        predictions = self._held_out(learner, FittedModel.predict, step=learner.name)
        return HeldOutResult(learner, self._score(predictions), time.perf_counter() - start, predictions)

    def _baseline(self) -> Score:
        """The score of always making the trivial guess of the other folds."""
        y = self.rows.y
        guesses = [trivial_guess(y[self.folds != fold], self.rows.scoring) for fold in range(self.n_folds)]
        return self._score(np.array(guesses)[self.folds])

    def _confidences(self, best: FittedModel) -> Array:
        """The confidence in each row when it is held out, under the final settings, on which its scale depends."""
        fewest_training_rows = len(self.folds) - int(np.bincount(self.folds).max())
        return self._held_out(
            best.learner,
            lambda model, X: model.answer(X).confidence,
            step="calibrating",
            settings=best.learner.limited(best.settings, fewest_training_rows),
        )

    def _held_out(
        self,
        learner: Learner,
        answer: Callable[[FittedModel, Array], Array],
        step: str,
        settings: Fields | None = None,
    ) -> Array:
        """A value for each row, which `answer` gives from a model of the other folds and the row's encoding."""

        def answers_for(fold: int) -> Array:  # a function, so that one fold's model is freed before the next
            self.progress(f"{step}, fold {fold + 1} of {self.n_folds}")
            train = self.rows.take(self.order[self.folds[self.order] != fold])
            model, _ = fit_model(learner, train, settings)
            test = self.rows.take(np.flatnonzero(self.folds == fold))
            return answer(model, model.encoding.matrix(test.columns))

        by_fold = np.concatenate([answers_for(fold) for fold in range(self.n_folds)])
        by_row = np.empty_like(by_fold)
        by_row[np.argsort(self.folds, kind="stable")] = by_fold
        return by_row

    def _score(self, predictions: Array) -> Score:
        return score(self.rows.scoring, self.rows.y, predictions, self.rows.groups)
