"""What the two ways of cross-validating share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from nearline.estimators.measures import Score
from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError, NearlineError, option
from nearline.tables.columns.encoding import full_width
from nearline.tables.models.fitted import FittedModel
from nearline.tables.models.footprints import TableSize
from nearline.tables.models.learner import Learner
from nearline.tables.models.rows import TrainingRows
from nearline.tables.reading.budget import Budget
from nearline.tables.scoring.folds import FoldAssigner
from nearline.tables.scoring.scores import checked_scoring, ranking_measure
from nearline.tables.selection.held_out import Outcomes
from nearline.tables.selection.ranking import HeldOutResult
from nearline.tables.streaming.dataset import Dataset


class Comparison(NamedTuple):
    """All that a validator has found."""

    results: list[HeldOutResult]  # the winner first
    skipped: dict[str, str]  # the other models, each with the reason
    guess: float  # what the baseline predicts for new rows
    baseline: Score
    best: FittedModel  # fitted to all rows
    warnings: Sequence[str]  # from that fit
    outcomes: Outcomes  # of the winner, for each row of the sample, when it was held out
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
    folds : array
        The fold of each of those rows.
    order : array
        A shuffle of them. Models get the rows in it, so that tied neighbours do not follow the order of the file.
    answering_order : array
        That shuffle, sorted by fold. Every model answers for the rows in it.
    ranked_by : str
        The measure that ranks the models.
    """

    def __init__(
        self, dataset: Dataset, scoring: str | None, seed: int, limit: Budget, progress: Callable[[str], None]
    ) -> None:
        sample = dataset.sample
        census = dataset.census
        are_classes = dataset.problem.target.classes is not None
        task = dataset.problem.target.task
        self.ranked_by = ranking_measure(scoring, task)
        self.assigner = FoldAssigner.of_sample(sample.y, sample.keys, are_classes=are_classes, seed=seed)
        if self.assigner.n_folds == 1:
            raise DataError(
                f"all rows are in one group, so none can be held out; choose another {option('group')}"
            )
        groups = self.assigner.groups_of(sample.keys)
        self.rows = TrainingRows(
            sample.columns,
            dataset.problem.kinds,
            sample.y,
            groups,
            checked_scoring(scoring, task),
            are_classes,
            limit=limit.size,
            shared={},
        )
        self.folds = self.assigner.folds[groups]
        self.n_folds = self.assigner.n_folds
        self.order = np.random.default_rng(seed).permutation(len(sample.y))
        self.answering_order = self.order[np.argsort(self.folds[self.order], kind="stable")]
        self.dataset = dataset
        self.size = TableSize(census.n_rows, full_width(census.tallies), len(census.class_counts))
        self.limit = limit
        self.progress = progress

    @abstractmethod
    def compare(self, learners: list[Learner]) -> Comparison:
        """Score each learner that can be afforded, and fit the best to all rows."""

    @abstractmethod
    def objection(self, learner: Learner, *, is_alone: bool) -> str | None:
        """Why a learner is left out before it is tried, or None. A lone one is run however long it takes."""

    def exclusions(self, learners: list[Learner]) -> Exclusions:
        """The learners, with those left out to which there is an objection."""
        objections = {each.name: self.objection(each, is_alone=len(learners) == 1) for each in learners}
        return Exclusions(learners, {name: reason for name, reason in objections.items() if reason})

    def members(self, fold: int) -> Array:
        """The positions of a fold's rows, shuffled."""
        return self.order[self.folds[self.order] == fold]

    def by_row(self, outcomes: Outcomes) -> Outcomes:
        """Outcomes of all rows, from the order of answering into that of the sample."""
        places = np.argsort(self.answering_order)
        return Outcomes(*(values[places] if len(values) else values for values in outcomes))


def chose_settings(model: FittedModel) -> bool:
    """Whether a model has settings beyond those that were fixed."""
    return model.settings != model.learner.fixed
