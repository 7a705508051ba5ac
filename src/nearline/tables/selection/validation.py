"""What the two ways of cross-validating share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError, NearlineError, option_name
from nearline.runtime.text import quoted
from nearline.tables.columns.encoding import full_width
from nearline.tables.models.fitted import FittedModel, FoldModel
from nearline.tables.models.footprints import TableSize
from nearline.tables.models.learner import Learner
from nearline.tables.models.rows import TrainingRows, weights_at
from nearline.tables.reading.budget import Budget
from nearline.tables.scoring.decisions import Decision
from nearline.tables.scoring.folds import distinct_keys
from nearline.tables.scoring.outcomes import HeldOutSums, Outcomes
from nearline.tables.scoring.scores import BRIER, checked_scoring, of_predictions, trivial_guess
from nearline.tables.scoring.splits import UNSCORED, FoldSplitter
from nearline.tables.selection.importance import importances_of
from nearline.tables.selection.ranking import HeldOutResult
from nearline.tables.streaming.dataset import Dataset


class Criteria(NamedTuple):
    """What the user has said of how models are to be judged."""

    scoring: str | None = None
    positive: Any = None  # a label
    threshold: float | None = None
    errors: str | None = None  # the kind of standard errors


class Comparison(NamedTuple):
    """All that a validator has found."""

    results: list[HeldOutResult]  # the winner first
    skipped: dict[str, str]  # the other models, each with the reason
    guess: float  # what the baseline predicts for new rows
    baseline: float
    best: FittedModel  # fitted to all rows
    warnings: Sequence[str]  # from that fit
    importances: dict[str, float]  # of the columns, to the winner
    outcomes: Outcomes  # of the winner, for each of the validator's `scored` rows, when it was held out
    confidences: Array  # of the winner in some or all of those rows, in no order
    notes: list[str]


class Exclusions:
    """Which learners of a comparison are left out, and why."""

    def __init__(self, learners: list[Learner], objections: dict[str, str]) -> None:
        self._learners = learners
        self._reasons = dict(objections)

    @contextmanager
    def catching(self, learner: Learner) -> Iterator[None]:
        """Leave a learner out if it refuses, unless the user asked for that model or fixed one of its settings.

        Any other error is a fault, and is never taken for a reason.
        """
        try:
            yield
        except NearlineError as refusal:
            if len(self._learners) == 1 or learner.fixed:
                raise
            self._reasons[learner.name] = str(refusal)

    def left(self) -> list[Learner]:
        """The learners that are still in, the simplest first. If there are none, that is an error."""
        left = [learner for learner in self._learners if learner.name not in self._reasons]
        if not left:
            reasons = "; ".join(f"{name}: {reason}" for name, reason in self.reasons().items())
            raise DataError(f"no model applies: {reasons}")
        return left

    def reasons(self) -> dict[str, str]:
        """The reason for each learner that is out, the simplest first."""
        return {each.name: self._reasons[each.name] for each in self._learners if each.name in self._reasons}


class Validator(ABC):
    """Compares learners on a dataset, and fits the best. A model that would take more memory than `limit` is left out.

    Attributes
    ----------
    rows : TrainingRows
        The dataset's sample.
    folds : Folds
        The folds of those rows.
    scored : array
        The positions of those that are in a fold, in order.
    order : array
        A shuffle of them. Models get the rows in it, so that tied neighbours do not follow the order of the file.
    answering_order : array
        That shuffle of the scored rows, sorted by fold. Every model answers for the rows in it.
    ranked_by : str
        The measure that ranks the models.
    decision : Decision or None
        That between two classes.
    """

    def __init__(
        self, dataset: Dataset, criteria: Criteria, seed: int, limit: Budget, progress: Callable[[str], None]
    ) -> None:
        sample = dataset.sample
        census = dataset.census
        target = dataset.problem.target
        are_classes = target.classes is not None
        scoring = checked_scoring(criteria.scoring, target.task, len(census.class_counts))
        self.ranked_by = BRIER if are_classes and criteria.scoring is None else scoring
        self.decision = Decision.chosen(
            criteria.positive, criteria.threshold, target.classes, census.class_counts
        )
        self.splitter = FoldSplitter.of(
            sample.y, sample.keys, sample.timeline, are_classes=are_classes, seed=seed
        )
        self.rows = TrainingRows(
            columns=sample.columns,
            kinds=dataset.problem.kinds,
            y=sample.y,
            groups=distinct_keys(sample.keys)[2],
            scoring=scoring,
            are_classes=are_classes,
            limit=limit.size,
            shared={},
            timeline=sample.timeline,
            weights=sample.weights,
        )
        self.folds = self.splitter.folds_of(sample.keys, sample.timeline)
        self.n_folds = self.splitter.n_folds
        self.scored = np.flatnonzero(self.folds.scored_in != UNSCORED)
        if self.splitter.is_forward and target.classes is not None:
            self._check_classes_in_time(target.classes)
        self.order = np.random.default_rng(seed).permutation(len(sample.y))
        shuffled_folds = self.folds.scored_in.astype(np.int8)[self.order]
        self._members = [self.order.compress(shuffled_folds == fold) for fold in range(self.n_folds)]
        self.answering_order = np.concatenate(self._members)
        self.seed = seed
        self.dataset = dataset
        self.size = TableSize(census.n_rows, full_width(census.tallies), len(census.class_counts))
        self.limit = limit
        self.progress = progress

    def _check_classes_in_time(self, classes: Array) -> None:
        """Refuse forward folds that score a single class, or of which one has a single class to learn from."""
        for fold in range(self.n_folds):
            early = np.unique(self.rows.y[self.folds.is_training(fold)])
            if len(early) == 1:
                raise DataError(
                    f"the earlier rows are all of the class {quoted(classes[early[0]])}, so the later ones cannot be "
                    f"learnt from them; leave out {option_name('time')}, or the rows before another class appears"
                )
        if len(late := np.unique(self.rows.y[self.scored])) == 1:
            raise DataError(
                f"the later rows are all of the class {quoted(classes[late[0]])}, so they cannot test a model; "
                f"leave out {option_name('time')}, or the rows after the last of another class"
            )

    @abstractmethod
    def compare(self, learners: list[Learner]) -> Comparison:
        """Score each learner that can be afforded, and fit the best to all rows."""

    @abstractmethod
    def objection(self, learner: Learner, *, is_alone: bool) -> str | None:
        """Why a learner is left out before it is tried, or None. A lone one is run however long it takes."""

    def exclusions(self, learners: list[Learner]) -> Exclusions:
        """The learners, with those left out to which there is an objection."""
        objections = {each.name: self.objection(each, is_alone=len(learners) == 1) for each in learners}
        if self.rows.weights is not None:
            objections |= {each.name: "it takes no weights" for each in learners if not each.takes_weights}
        for learner in learners:
            learner.check_columns(self.dataset.census.tallies)
        return Exclusions(learners, {name: reason for name, reason in objections.items() if reason})

    def members(self, fold: int) -> Array:
        """The positions of a fold's rows, shuffled."""
        return self._members[fold]

    def training_rows(self, fold: int) -> TrainingRows:
        """The rows of the sample that a fold's model learns from, shuffled."""
        return self.rows.take(self.order[self.folds.is_training(fold)[self.order]])

    def fold_guesses(self) -> Array:
        """For each fold, the trivial guess of the sample's rows that its model learns from."""
        y = self.rows.y
        scoring = of_predictions(self.rows.scoring)
        masks = map(self.folds.is_training, range(self.n_folds))
        return np.array(
            [trivial_guess(y.compress(mask), scoring, weights_at(self.rows.weights, mask)) for mask in masks]
        )

    def importances(self, folds: list[FoldModel]) -> dict[str, float]:
        """The importance of each column to the models of some folds."""
        self.progress("weighing the columns")
        return importances_of(self.rows.columns, self.rows.y, folds, self.limit.values, self.rows.weights)

    def sums_of(self, positions: Array, outcomes: Outcomes) -> HeldOutSums:
        """What the measures need of the outcomes of the sample's rows at these positions."""
        rows = self.rows
        weights = weights_at(rows.weights, positions)
        return HeldOutSums.of(rows.y[positions], outcomes, rows.groups[positions], self.decision, weights)

    def by_row(self, outcomes: Outcomes) -> Outcomes:
        """Outcomes of all scored rows, from the order of answering into that of the sample."""
        places = np.empty(len(self.order), np.intp)
        places[self.answering_order] = np.arange(len(self.answering_order))
        return outcomes.take(places[self.scored])


def chose_settings(model: FittedModel) -> bool:
    """Whether a model has settings beyond those that were fixed."""
    return model.settings != model.learner.fixed
