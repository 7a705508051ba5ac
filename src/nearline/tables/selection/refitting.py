"""Cross-validation of a table in memory, by fitting each model anew without each fold.

A row is scored by a model whose encoding and settings come from its training rows alone. All learners take one fold
before any takes the next, and those that are then clearly behind are dropped. The winner is fitted to all rows. Least
squares needs no refitting: whatever its encoding, it gives what one pass of summaries does.
"""

import time
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from nearline.runtime.progress import tick
from nearline.tables.models.fitted import FittedModel, FoldModel, dropping_warnings, fit_model
from nearline.tables.models.learner import Learner
from nearline.tables.models.rows import CHOOSING_ROWS, TrainingRows, weights_at
from nearline.tables.scoring.outcomes import HeldOutSums
from nearline.tables.scoring.scores import OF_PROBABILITIES, score, trivial_guess
from nearline.tables.selection.held_out import HeldOutAnswers
from nearline.tables.selection.importance import rows_for_importances
from nearline.tables.selection.ranking import HeldOutResult, is_hopeless, ranked
from nearline.tables.selection.validation import Comparison, Exclusions, Validator, chose_settings

_FEWEST_DROPPING_ROWS = 1000  # a smaller table takes little time, and a fold of it says little
_DROPPING_FOLDS = 3  # a model that lasts longer is finished, since little time is left to save
# So many rows of a large first fold are scored before the others, and may be enough to drop a model. It has been fitted
# to all of its training rows, so a model that needs many is at no disadvantage.
_FIRST_ROWS = 4000
# From so many rows, and so many for each encoded column, a model that can is solved from summaries of the folds.
_FEWEST_SUMMED_ROWS = 20_000
_SUMMED_ROWS_PER_COLUMN = 20
_WIDEST_KEPT = 100  # encoded columns; a linear model holds the square of that
_CALIBRATING_ROWS = 2000  # they place the threshold of a share to about a hundredth


class _Runner:
    """A learner in the comparison, with its answers and its seconds so far, and the models of its last folds."""

    def __init__(self, learner: Learner, answers: HeldOutAnswers) -> None:
        self.learner = learner
        self.answers = answers
        self.seconds = 0.0
        self.models: dict[int, FittedModel] = {}
        self.summed: list[FittedModel] = []  # the models of all folds, if one pass has given them


class RefittingValidator(Validator):
    """The validator of a dataset whose sample is all its rows."""

    def objection(self, learner: Learner, *, is_alone: bool) -> str | None:
        size = self.size
        too_slow = None if is_alone else learner.objection_to_size(size)
        return too_slow or learner.footprint(size.width).objection_in_memory(size, self.limit)

    def compare(self, learners: list[Learner]) -> Comparison:
        exclusions = self.exclusions(learners)
        finishers: list[_Runner] = []
        while not finishers:  # if the leaders refuse a later fold, those that they beat run again
            finishers, dropped = self._race(exclusions)
        results = [self._result(runner) for runner in finishers]
        ranking = ranked([*results, *dropped], self.ranked_by)
        (winner,) = (runner for runner in finishers if runner.learner is ranking.results[0].learner)
        finishers.clear()  # the others' answers make room for the final fit
        importances = self.importances(
            [
                FoldModel(winner.answers.calibrated(fold, winner.models.pop(fold)), self.members(fold))
                for fold in list(winner.models)
            ]
        )

        self.progress(f"{winner.learner.name}, on all rows")
        in_any_order = self.rows._replace(shared=self.rows.shared | {"tallies": self.dataset.census.tallies})
        self.rows.shared.clear()
        best, warnings = fit_model(
            winner.learner, in_any_order if winner.summed else self.rows.take(self.order)
        )
        calibrating = self._under_final_settings(winner.answers, best)
        probability_map = calibrating.final_map()
        notes = ranking.notes
        if chose_settings(best) and self.size.rows > 2 * CHOOSING_ROWS:
            notes.append(f"settings were chosen on samples of some {CHOOSING_ROWS:,} rows")
        return Comparison(
            results=ranking.results,
            skipped=exclusions.reasons(),
            guess=float(trivial_guess(self.rows.y, self.rows.scoring, self.rows.weights)),
            baseline=self._baseline(ranking.results[0].sums),
            best=best._replace(probability_map=probability_map),
            warnings=warnings,
            importances=importances,
            outcomes=self.by_row(winner.answers.outcomes()),
            confidences=calibrating.confidences(probability_map),
            notes=notes,
        )

    def _race(self, exclusions: Exclusions) -> tuple[list[_Runner], list[HeldOutResult]]:
        """The learners that finish all folds, simplest first, and the results of those that are dropped."""
        counts = self.dataset.census.class_counts
        runners = [
            _Runner(each, HeldOutAnswers(self.rows, self.folds, counts, self.decision))
            for each in exclusions.left()
        ]
        dropped: list[HeldOutResult] = []
        for fold in range(self.n_folds):
            train = cache(partial(self.training_rows, fold))
            done: list[_Runner] = []
            # Those that search all rows are slowest to answer, so they meet the others' results.
            for runner in sorted(runners, key=lambda runner: runner.learner.needs_all_rows):
                with exclusions.catching(runner.learner):
                    if self._runs_fold(runner, fold, train, done):
                        done.append(runner)
                    else:
                        dropped.append(self._result(runner, is_dropped=True))
                if len(runners) > 1:  # the others need the room of any matrix that it has kept
                    self.rows.shared.clear()
            if len(done) > 1 and self._may_drop_after(fold):
                sums = {runner: self._sums(runner) for runner in done}
                behind = [each for each in done if is_hopeless(sums[each], [*sums.values()], self.ranked_by)]
                dropped += [self._result(runner, is_dropped=True) for runner in behind]
                done = [runner for runner in done if runner not in behind]
            runners = [runner for runner in runners if runner in done]
        return runners, dropped

    def _may_drop_after(self, fold: int) -> bool:
        return self.size.rows >= _FEWEST_DROPPING_ROWS and fold < min(_DROPPING_FOLDS, self.n_folds - 1)

    def _keeps_model_of(self, fold: int) -> bool:
        """Whether the importances may need a fold's model: that of the last, or a small one if later rows are few."""
        later_rows = int(np.count_nonzero(self.folds.scored_in > fold))
        is_small = self.size.width <= _WIDEST_KEPT
        return not later_rows or (is_small and later_rows < rows_for_importances(len(self.rows.columns)))

    def _runs_fold(
        self, runner: _Runner, fold: int, train: Callable[[], TrainingRows], rivals: list[_Runner]
    ) -> bool:
        """Fit a learner without a fold and answer for it. False if it is hopeless after only the first rows."""
        self.progress(f"{runner.learner.name}, fold {fold + 1} of {self.n_folds}")
        start = time.perf_counter()
        if fold == 0:
            runner.summed = self._from_one_pass(runner.learner)
        model = runner.summed[fold] if runner.summed else fit_model(runner.learner, train())[0]
        if self._keeps_model_of(fold):
            runner.models[fold] = model
        test = self.members(fold)
        is_behind = False
        if fold == 0 and rivals and len(test) > 2 * _FIRST_ROWS:
            runner.answers.add(fold, test[:_FIRST_ROWS], model)
            test = test[_FIRST_ROWS:]
            rival_sums = [self._sums(rival, _FIRST_ROWS) for rival in rivals]
            is_behind = is_hopeless(self._sums(runner), rival_sums, self.ranked_by)
        if not is_behind:
            runner.answers.add(fold, test, model)
        runner.seconds += time.perf_counter() - start
        return not is_behind

    def _from_one_pass(self, learner: Learner) -> list[FittedModel]:
        """The model of each fold, from summaries under one encoding. There are none unless that is as good."""
        tallies = self.dataset.census.tallies
        is_tall = self.size.rows >= max(_FEWEST_SUMMED_ROWS, _SUMMED_ROWS_PER_COLUMN * self.size.width)
        if not (is_tall and learner.ignores_encoding(tallies)):
            return []
        encoding = learner.encoding(tallies, self.rows.kinds)
        plan = learner.summary_plan(
            self.rows.take(self.order[:CHOOSING_ROWS]).encoded(encoding), learner.fixed
        )
        self.rows.keep_matrix(encoding)
        summaries = {}
        for byte in np.flatnonzero(np.bincount(self.folds.learners)).tolist():
            tick()
            positions = np.flatnonzero(self.folds.learners == byte)
            X = self.rows.matrix(encoding, positions)
            summaries[byte] = plan.summary_of(
                X, self.rows.y[positions], weights_at(self.rows.weights, positions)
            )
        with dropping_warnings():
            estimators = [plan.solved(summaries, fold) for fold in range(self.n_folds)]
        return [FittedModel(learner, encoding, estimator, learner.fixed) for estimator in estimators]

    def _sums(self, runner: _Runner, n_rows: int | None = None) -> HeldOutSums:
        """The sums of a runner's first rows, or of all that it has answered for."""
        first = slice(n_rows or runner.answers.n_rows)
        positions = self.answering_order[first]
        outcomes = runner.answers.outcomes().take(first)
        return self.sums_of(positions, outcomes)

    def _result(self, runner: _Runner, *, is_dropped: bool = False) -> HeldOutResult:
        sums = self._sums(runner)
        return HeldOutResult(runner.learner, sums.score(self.rows.scoring), sums, runner.seconds, is_dropped)

    def _baseline(self, sums: HeldOutSums) -> float:
        """The score of always making the trivial guess of a fold's training rows. The `sums` are any model's."""
        scoring = self.rows.scoring
        if scoring in OF_PROBABILITIES:
            return sums.merit_of_shares(scoring, self.decision).value
        guesses = self.fold_guesses()[self.folds.scored_in[self.scored]]
        return score(
            scoring, self.rows.y[self.scored], guesses, weights=weights_at(self.rows.weights, self.scored)
        ).value

    def _under_final_settings(self, answers: HeldOutAnswers, best: FittedModel) -> HeldOutAnswers:
        """Answers on the scale of the final model. Folds that chose another are fitted again, as far as needed."""
        learner = best.learner
        fewest_training_rows = min(int(self.folds.is_training(fold).sum()) for fold in range(self.n_folds))
        settings = learner.limited(best.settings, fewest_training_rows)
        scale = learner.scale_settings(settings)
        alike = [fold for fold, own in answers.settings.items() if learner.scale_settings(own) == scale]
        calibrating = answers.of_folds(alike)
        for fold in range(self.n_folds):
            if fold not in alike and calibrating.n_rows < _CALIBRATING_ROWS:
                self.progress(f"calibrating, fold {fold + 1} of {self.n_folds}")
                model, _ = fit_model(learner, self.training_rows(fold), settings)
                calibrating.add(fold, self.members(fold)[: 2 * _CALIBRATING_ROWS], model)
        return calibrating
