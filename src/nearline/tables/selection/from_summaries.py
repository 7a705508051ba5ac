"""Cross-validation of a table that is read a block at a time, in a few passes whatever the number of folds.

The dataset already has its sample and its census. All folds share a learner's encoding and settings.

1. Each learner takes its encoding from the census, chooses its settings on the sample, and makes its plan (see
   `models.stream_plans`). A learner that cannot be solved from a summary makes its own passes now.
2. One pass makes a summary of each fold, for all the other learners at once. The estimator without a fold is solved
   from the merged summaries of the other folds, and the final one from them all.
3. A last pass scores every row with the estimator that has not seen its fold.
"""

import time
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from nearline.estimators.measures import ScoreSums
from nearline.runtime.arrays import Array
from nearline.runtime.errors import option
from nearline.runtime.saved import Fields
from nearline.runtime.text import counted
from nearline.tables.models.fitted import FittedModel, collecting_warnings, dropping_warnings
from nearline.tables.models.learner import Learner
from nearline.tables.models.rows import CHOOSING_ROWS, FEWEST_CHOOSING_ROWS
from nearline.tables.models.stream_plans import FoldEstimators, FromSummaries, StreamAccess, StreamPlan
from nearline.tables.reading.budget import Budget, needed_for
from nearline.tables.scoring.scores import guesses_median, trivial_guess
from nearline.tables.selection.validation import Comparison, HeldOutResult, Validator, chose_settings, ranked
from nearline.tables.streaming.dataset import Dataset, RowBlock
from nearline.tables.streaming.passes import BlockEncoder, EncodedPasses, PassResults

# A model is too slow for a stream if it would be too slow for this many rows: its cost beside that of reading them
# does not depend on their number.
_JUDGED_ROWS = 10**6
# In bytes, at the peak of choosing settings. Placing Gaussians takes the most: about ten copies of the rows.
_PER_CHOOSING_VALUE = 96
_BASELINE = None  # its key among the scores, which no model's name can equal


class _Planned(NamedTuple):
    """A learner that has chosen its settings and made its plan."""

    learner: Learner
    encoder: BlockEncoder
    settings: Fields
    plan: StreamPlan
    seconds: float


class _Trained(NamedTuple):
    """A learner whose estimators are all fitted."""

    learner: Learner
    encoder: BlockEncoder
    fits: FoldEstimators
    seconds: float

    def predictions(self, block: RowBlock) -> Array:
        """The prediction of each row by the estimator that has not seen its fold."""
        predictions = np.empty_like(block.y)
        for fold, members, X in self.encoder.by_fold(block):
            predictions[members] = self.learner.predict(self.fits.estimators[fold], X)
        return predictions

    def confidences(self, block: RowBlock) -> Array:
        """The confidence of each of those predictions."""
        confidences = np.empty(len(block.y))
        for fold, members, X in self.encoder.by_fold(block):
            confidences[members] = self.learner.answer(self.fits.estimators[fold], X).confidence
        return confidences

    def final(self) -> FittedModel:
        return FittedModel(self.learner, self.encoder.encoding, self.fits.estimators[-1], self.fits.settings)


class SummaryValidator(Validator):
    """The validator of a streamed dataset. `budget` is the memory for the rows that are at hand."""

    def __init__(
        self,
        dataset: Dataset,
        scoring: str,
        seed: int,
        limit: Budget,
        progress: Callable[[str], None],
        budget: Budget,
    ) -> None:
        super().__init__(dataset, scoring, seed, limit, progress)
        self._budget = budget

    def objection(self, learner: Learner, *, is_alone: bool) -> str | None:
        size = self.size
        if learner.needs_all_rows:
            needed = option("memory", needed_for(size.rows * size.width))
            return f"it needs all rows in the memory of one machine, which takes about {needed}"
        too_slow = None if is_alone else learner.objection_to_time(min(size.rows, _JUDGED_ROWS), size.width)
        return too_slow or learner.footprint(size.width).objection_streamed(size, self.limit)

    def compare(self, learners: list[Learner]) -> Comparison:
        planned, skipped = self.try_each(learners, self._planned)
        trained = self._trained(planned)
        self.progress("scoring")
        scoring = self.rows.scoring
        guess = self._guess()
        sums = self.dataset.blocks.map_reduce(
            partial(_score_sums, trained, scoring, guess), PassResults.merge
        )
        results = ranked(
            HeldOutResult(
                learner=model.learner,
                score=sums.results[name].score(scoring),
                seconds=model.seconds + sums.seconds[name],
                predictions=model.predictions(self.dataset.sample),
            )
            for name, model in trained.items()
        )
        best = trained[results[0].learner.name]
        return Comparison(
            results=results,
            skipped=skipped,
            guess=guess,
            baseline=sums.results[_BASELINE].score(scoring),
            best=best.final(),
            warnings=best.fits.warnings,
            confidences=best.confidences(self.dataset.sample),
            notes=[self._note(best.final())],
        )

    def _planned(self, learner: Learner) -> _Planned:
        self.progress(f"{learner.name}, choosing settings")
        start = time.perf_counter()
        census = self.dataset.census
        encoding = learner.encoding(census.tallies, self.rows.kinds)
        encoder = BlockEncoder(encoding, self.assigner, self._budget.values)
        positions = self._choosing_rows(encoding.width)
        sample = self.rows.take(positions).encoded(encoding, n_rows=census.n_rows)
        with dropping_warnings():
            settings = learner.choose(sample)
        stream = StreamAccess(
            passes=EncodedPasses(self.dataset.blocks, encoder),
            n_folds=self.n_folds,
            sample_folds=self.folds[positions],
            class_counts=census.class_counts,
            y_in_file_order=self.rows.y,
            progress=self.progress,
        )
        plan = learner.plan_stream(sample, settings, stream)
        return _Planned(learner, encoder, settings, plan, time.perf_counter() - start)

    def _choosing_rows(self, width: int) -> Array:
        """The shuffled positions of as many of the sample's rows as the budget allows, with one of every class."""
        affordable = self._budget.size // _PER_CHOOSING_VALUE // width
        count = max(FEWEST_CHOOSING_ROWS, min(CHOOSING_ROWS, affordable))
        is_chosen = np.zeros(len(self.order), bool)
        is_chosen[self.order[:count]] = True
        if self.rows.are_classes:
            _, firsts = np.unique(self.rows.y, return_index=True)
            is_chosen[firsts] = True
        return self.order[is_chosen[self.order]]

    def _trained(self, planned: list[_Planned]) -> dict[str, _Trained]:
        """Carry out the plans that wait for summaries."""
        summarisers = {
            each.learner.name: (each.encoder, each.plan.summarise)
            for each in planned
            if isinstance(each.plan, FromSummaries)
        }
        summaries = PassResults({}, {})
        if summarisers:
            self.progress("summarising the folds")
            summaries = self.dataset.blocks.map_reduce(
                partial(_fold_summaries, summarisers), PassResults.merge
            )
        trained = {}
        for each in planned:
            name = each.learner.name
            fits = each.plan
            if isinstance(fits, FromSummaries):
                by_fold = [summaries.results[name, fold] for fold in range(self.n_folds)]
                fits = _solved(each, fits.solve, by_fold)
            seconds = each.seconds + summaries.seconds.get(name, 0.0)
            trained[name] = _Trained(each.learner, each.encoder, fits, seconds)
        return trained

    def _guess(self) -> float:
        """The trivial guess of all rows. Only a median must come from the sample."""
        census = self.dataset.census
        if self.rows.are_classes:
            return float(census.class_counts.argmax())
        if guesses_median(self.rows.scoring):
            return float(trivial_guess(self.rows.y, self.rows.scoring))
        return float(census.target.mean)

    def _note(self, best: FittedModel) -> str:
        how = "streamed on the cluster"
        if self.dataset.blocks.parts.is_local:
            how = f"streamed, with {option('memory', str(self._budget))}"
        chosen = "the columns to use, the settings" if chose_settings(best) else "the columns to use"
        return (
            f"the table was {how}; fits and scores are of all rows, but {chosen} and the calibration come from a "
            f"sample of {counted(len(self.folds), 'row')}"
        )


def _fold_summaries(
    summarisers: dict[str, tuple[BlockEncoder, Callable[[Array, Array], Any]]], block: RowBlock
) -> PassResults:
    """A block's summaries, by model and fold."""
    found = PassResults({}, {})
    for name, (encoder, summarise) in summarisers.items():
        start = time.perf_counter()
        for fold, members, X in encoder.by_fold(block):
            found.add((name, fold), summarise(X, block.y[members]))
        found.seconds[name] = time.perf_counter() - start
    return found


def _solved(planned: _Planned, solve: Callable[[Any], Any], by_fold: list[Any]) -> FoldEstimators:
    """The estimator without each fold, and the one of all rows, whose warnings are kept."""

    def solved(summaries: list[Any]) -> Any:
        return solve(reduce(lambda merged, summary: merged.merge(summary), summaries))

    with dropping_warnings():
        estimators = [solved(by_fold[:fold] + by_fold[fold + 1 :]) for fold in range(len(by_fold))]
    with collecting_warnings(planned.encoder.encoding) as warnings:
        estimators.append(solved(by_fold))
    return FoldEstimators(estimators, planned.settings, warnings)


def _score_sums(trained: dict[str, _Trained], scoring: str, guess: float, block: RowBlock) -> PassResults:
    """What the scores need of a block, for each model and for the baseline."""
    found = PassResults({}, dict.fromkeys(trained, 0.0))
    if not len(block.y):
        return found
    found.add(_BASELINE, ScoreSums.of(scoring, block.y, np.full_like(block.y, guess), block.keys))
    for name, model in trained.items():
        start = time.perf_counter()
        found.add(name, ScoreSums.of(scoring, block.y, model.predictions(block), block.keys))
        found.seconds[name] = time.perf_counter() - start
    return found
