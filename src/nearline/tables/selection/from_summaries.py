"""Cross-validation of a table that is read a block at a time, in a few passes whatever the number of folds.

The dataset already has its sample and its census. All folds share a learner's encoding and settings.

1. Each learner takes its encoding from the census, chooses its settings on the sample, and makes its plan (see
   `models.stream_plans`). A learner that cannot be solved from a summary makes its own passes now.
2. One pass makes a summary of each set of rows that the same folds learn from, for all the other learners at once. A
   fold's estimator is solved from the merged summaries of its training rows, and the final one from them all.
3. A last pass scores every row with the estimator that has not seen its fold. A classifier's probabilities for a fold
   are calibrated on those of the sample's held-out rows that it may learn from.

All models share the passes, so none is dropped on the way.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearline.estimators.measures import ScoreSums
from nearline.runtime.arrays import Array
from nearline.runtime.errors import NearlineError, option
from nearline.runtime.progress import tick
from nearline.runtime.saved import Fields
from nearline.runtime.text import counted
from nearline.tables.models.fitted import FittedModel, FoldModel, collecting_warnings, dropping_warnings
from nearline.tables.models.learner import Learner
from nearline.tables.models.rows import FEWEST_CHOOSING_ROWS, weights_at
from nearline.tables.models.stream_plans import FoldEstimators, FromSummaries, StreamAccess, StreamPlan
from nearline.tables.reading.budget import Budget, needed_for
from nearline.tables.scoring.decisions import Decision
from nearline.tables.scoring.outcomes import HeldOutSums, Outcomes
from nearline.tables.scoring.scores import OF_PROBABILITIES, guesses_median, of_predictions, trivial_guess
from nearline.tables.scoring.splits import UNSCORED, FoldSplitter
from nearline.tables.selection.held_out import HeldOutAnswers
from nearline.tables.selection.ranking import HeldOutResult, ranked
from nearline.tables.selection.validation import Comparison, Criteria, Validator, chose_settings
from nearline.tables.streaming.dataset import Dataset, RowBlock
from nearline.tables.streaming.passes import BlockEncoder, EncodedPasses, PassResults

# A model is too slow for a stream if it would be too slow for this many rows: its cost beside that of reading them
# does not depend on their number.
_JUDGED_ROWS = 10**6
# In bytes, at the peak of choosing settings. Placing Gaussians takes the most: about ten copies of the rows.
_PER_CHOOSING_VALUE = 96
_BASELINE = None  # its key among the scores, which no model's name can equal
_REFUSAL = "refusal"  # with a model's name, the key of its refusal among a pass's results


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

    def model(self, number: int) -> FittedModel:
        """The model without the fold of this number, or for −1 the final one."""
        return FittedModel(
            self.learner, self.encoder.encoding, self.fits.estimators[number], self.fits.settings
        )


class _FoldModels(NamedTuple):
    """A learner's calibrated model for each fold, which has not seen that fold."""

    encoder: BlockEncoder
    models: list[FittedModel]

    def outcomes(self, block: RowBlock, decision: Decision | None) -> Outcomes:
        """The outcome of each row of a block that is in a fold, of which there must be some."""
        positions = []
        runs = []
        for fold, members, X in self.encoder.by_fold(block):
            positions.append(members)
            runs.append(self.models[fold].outcomes(X, block.y[members], decision))
        return Outcomes.joined(runs).take(np.argsort(np.concatenate(positions)))


class _LastPass(NamedTuple):
    """Does the last pass, wherever a block is read."""

    folds: dict[str, _FoldModels]
    splitter: FoldSplitter
    scoring: str  # of the baseline
    guesses: Array  # of the baseline, in each fold
    decision: Decision | None

    def sums(self, block: RowBlock) -> PassResults:
        """What the scores need of a block, for each model and for the baseline."""
        found = PassResults({}, dict.fromkeys(self.folds, 0.0))
        scored_in = self.splitter.folds_of(block.keys, block.timeline).scored_in
        scored = np.flatnonzero(scored_in != UNSCORED)
        if not len(scored):
            return found
        y = block.y[scored]
        keys = block.keys[scored]
        weights = weights_at(block.weights, scored)
        found.add(
            _BASELINE,
            ScoreSums.of(self.scoring, y, self.guesses[scored_in[scored]].astype(y.dtype), keys, weights),
        )
        for name, models in self.folds.items():
            with _working_for(name, found):
                found.add(
                    name,
                    HeldOutSums.of(y, models.outcomes(block, self.decision), keys, self.decision, weights),
                )
        return found


class _Calibrated(NamedTuple):
    """A learner that is ready for the last pass, with what its final model needs should it win."""

    folds: _FoldModels
    final: FittedModel
    confidences: Array
    warnings: Sequence[str]
    seconds: float


class _Refusal(NamedTuple):
    """A learner's refusal during a pass, which goes on for the others. The first one stands."""

    error: NearlineError

    def merge(self, later: "_Refusal") -> "_Refusal":
        return self


class SummaryValidator(Validator):
    """The validator of a streamed dataset. `budget` is the memory for the rows that are at hand."""

    def __init__(
        self,
        dataset: Dataset,
        criteria: Criteria,
        seed: int,
        limit: Budget,
        progress: Callable[[str], None],
        budget: Budget,
    ) -> None:
        super().__init__(dataset, criteria, seed, limit, progress)
        self._budget = budget

    def objection(self, learner: Learner, *, is_alone: bool) -> str | None:
        size = self.size
        if learner.needs_all_rows:
            needed = option("memory", needed_for(size.rows * size.width))
            return f"it needs all rows in the memory of one machine, which takes about {needed}"
        too_slow = (
            None if is_alone else learner.objection_to_size(size._replace(rows=min(size.rows, _JUDGED_ROWS)))
        )
        return too_slow or learner.footprint(size.width).objection_streamed(size, self.limit)

    def compare(self, learners: list[Learner]) -> Comparison:
        exclusions = self.exclusions(learners)
        planned = []
        for learner in exclusions.left():
            with exclusions.catching(learner):
                planned.append(self._planned(learner))
        summaries = self._summaries(planned)
        calibrated = {}
        for each in planned:
            with exclusions.catching(each.learner):
                calibrated[each.learner.name] = self._calibrated(self._trained(each, summaries))
        left = exclusions.left()

        self.progress("scoring")
        scoring = self.rows.scoring
        guess = self._guess()
        folds = {name: each.folds for name, each in calibrated.items()}
        guesses = self.fold_guesses() if self.splitter.is_forward else np.full(self.n_folds, guess)
        scorer = _LastPass(folds, self.splitter, of_predictions(scoring), guesses, self.decision)
        found = self.dataset.blocks.map_reduce(scorer.sums, PassResults.merge)
        results = []
        for learner in left:
            with exclusions.catching(learner):
                _raise_any_refusal(found, learner.name)
                sums = found.results[learner.name]
                seconds = calibrated[learner.name].seconds + found.seconds[learner.name]
                results.append(HeldOutResult(learner, sums.score(scoring), sums, seconds))
        exclusions.left()  # it is an error if that pass has left none
        ranking = ranked(results, self.ranked_by)
        best = calibrated[ranking.results[0].learner.name]
        if scoring in OF_PROBABILITIES:
            baseline = ranking.results[0].sums.merit_of_shares(scoring, self.decision).value
        else:
            baseline = found.results[_BASELINE].score(scoring).value
        return Comparison(
            results=ranking.results,
            skipped=exclusions.reasons(),
            guess=guess,
            baseline=baseline,
            best=best.final,
            warnings=best.warnings,
            importances=self.importances(
                [FoldModel(model, self.members(fold)) for fold, model in enumerate(best.folds.models)]
            ),
            outcomes=best.folds.outcomes(self.dataset.sample, self.decision),
            confidences=best.confidences,
            notes=[*ranking.notes, self._note(best.final)],
        )

    def _planned(self, learner: Learner) -> _Planned:
        self.progress(f"{learner.name}, choosing settings")
        start = time.perf_counter()
        census = self.dataset.census
        encoding = learner.encoding(census.tallies, self.rows.kinds)
        encoder = BlockEncoder(encoding, self.splitter, self._budget.values)
        positions = self._choosing_rows(learner, encoding.width)
        sample = self.rows.take(positions).encoded(encoding, n_rows=census.n_rows)
        with dropping_warnings():
            settings = learner.choose(sample)
        stream = StreamAccess(
            passes=EncodedPasses(self.dataset.blocks, encoder),
            n_folds=self.n_folds,
            sample_folds=self.folds.take(positions),
            class_counts=census.class_counts,
            target=census.target,
            y_in_file_order=self.rows.y,
            progress=self.progress,
        )
        plan = learner.plan_stream(sample, settings, stream)
        return _Planned(learner, encoder, settings, plan, time.perf_counter() - start)

    def _choosing_rows(self, learner: Learner, width: int) -> Array:
        """The shuffled positions of as many sampled rows as the budget allows, with one of every class and fold."""
        affordable = self._budget.size // _PER_CHOOSING_VALUE // width
        count = max(FEWEST_CHOOSING_ROWS, min(learner.choosing_rows, affordable))
        is_chosen = np.zeros(len(self.order), bool)
        is_chosen[self.order[:count]] = True
        if self.splitter.is_forward:
            _, firsts = np.unique(self.folds.learners, return_index=True)
            is_chosen[firsts] = True
        if self.rows.are_classes:
            _, firsts = np.unique(self.rows.y, return_index=True)
            is_chosen[firsts] = True
        return self.order[is_chosen[self.order]]

    def _summaries(self, planned: list[_Planned]) -> PassResults:
        """The summaries of all rows, for each plan that waits for them."""
        summarisers = {
            each.learner.name: (each.encoder, each.plan.summary_of)
            for each in planned
            if isinstance(each.plan, FromSummaries)
        }
        if not summarisers:
            return PassResults({}, {})
        self.progress("summarising the folds")
        return self.dataset.blocks.map_reduce(partial(_fold_summaries, summarisers), PassResults.merge)

    def _trained(self, planned: _Planned, summaries: PassResults) -> _Trained:
        name = planned.learner.name
        start = time.perf_counter()
        fits = planned.plan
        if isinstance(fits, FromSummaries):
            _raise_any_refusal(summaries, name)
            self.progress(f"{name}, solving")
            own = {byte: summary for (owner, byte), summary in summaries.results.items() if owner == name}
            fits = _solved(planned, fits, own, self.n_folds)
        seconds = planned.seconds + summaries.seconds.get(name, 0.0) + time.perf_counter() - start
        return _Trained(planned.learner, planned.encoder, fits, seconds)

    def _calibrated(self, trained: _Trained) -> _Calibrated:
        start = time.perf_counter()
        counts = self.dataset.census.class_counts
        answers = HeldOutAnswers(self.rows, self.folds, counts, self.decision, trained.encoder.values_at_once)
        models = [trained.model(fold) for fold in range(self.n_folds)]
        for fold, model in enumerate(models):
            answers.add(fold, self.members(fold), model)
        models = [answers.calibrated(fold, model) for fold, model in enumerate(models)]
        final_map = answers.final_map()
        return _Calibrated(
            folds=_FoldModels(trained.encoder, models),
            final=trained.model(-1)._replace(probability_map=final_map),
            confidences=answers.confidences(final_map),
            warnings=trained.fits.warnings,
            seconds=trained.seconds + time.perf_counter() - start,
        )

    def _guess(self) -> float:
        """The trivial guess of all rows. Only a median, or a guess under weights, must come from the sample."""
        census = self.dataset.census
        if guesses_median(self.rows.scoring) or self.rows.weights is not None:
            return float(trivial_guess(self.rows.y, self.rows.scoring, self.rows.weights))
        if self.rows.are_classes:
            return float(census.class_counts.argmax())
        return float(census.target.mean)

    def _note(self, best: FittedModel) -> str:
        how = "streamed on the cluster"
        if self.dataset.blocks.parts.is_local:
            how = f"streamed, with {option('memory', str(self._budget))}"
        chosen = "the columns to use, the settings" if chose_settings(best) else "the columns to use"
        return (
            f"the table was {how}; fits and scores are of all rows, but {chosen} and the calibration come from a "
            f"sample of {counted(len(self.order), 'row')}"
        )


def _fold_summaries(
    summarisers: dict[str, tuple[BlockEncoder, Callable[..., Any]]], block: RowBlock
) -> PassResults:
    """A block's summaries, by model and by the folds that learn from their rows."""
    found = PassResults({}, {})
    for name, (encoder, summarise) in summarisers.items():
        with _working_for(name, found):
            for learners, members, X in encoder.by_learners(block):
                found.add(
                    (name, learners), summarise(X, block.y[members], weights_at(block.weights, members))
                )
    return found


@contextmanager
def _working_for(name: str, found: PassResults) -> Iterator[None]:
    """Record the seconds of a model's work on a block, and its refusal if there is one."""
    tick()
    start = time.perf_counter()
    try:
        yield
    except NearlineError as error:
        found.add((name, _REFUSAL), _Refusal(error.with_traceback(None)))
    found.seconds[name] = time.perf_counter() - start


def _raise_any_refusal(found: PassResults, name: str) -> None:
    if (name, _REFUSAL) in found.results:
        raise found.results[name, _REFUSAL].error


def _solved(
    planned: _Planned, plan: FromSummaries, summaries: dict[int, Any], n_folds: int
) -> FoldEstimators:
    """The estimator of each fold, and the one of all rows, whose warnings are kept."""
    with dropping_warnings():
        estimators = [plan.solved(summaries, fold) for fold in range(n_folds)]
    with collecting_warnings(planned.encoder.encoding) as warnings:
        estimators.append(plan.solved(summaries, n_folds))
    return FoldEstimators(estimators, planned.settings, warnings)
