"""What the two ways of cross-validating share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from nearline.estimators.measures import Score
from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError, NearlineError, option
from nearline.runtime.saved import Fields
from nearline.tables.columns.encoding import full_width
from nearline.tables.models.fitted import FittedModel
from nearline.tables.models.footprints import TableSize
from nearline.tables.models.learner import Learner
from nearline.tables.models.rows import TrainingRows
from nearline.tables.reading.budget import Budget
from nearline.tables.scoring.folds import FoldAssigner
from nearline.tables.streaming.dataset import Dataset

R = TypeVar("R")

_SIGNIFICANT_DIGITS = 9  # scores that agree in so many differ only by rounding


class HeldOutResult(NamedTuple):
    """How one model did on the rows held out."""

    learner: Learner
    score: Score  # on all rows
    seconds: float
    predictions: Array  # of each row of the sample, made without its fold

    def described(self) -> Fields:
        """Its entry in a model's summary."""
        return {
            "name": self.learner.name,
            "score": self.score.value,
            "stderr": self.score.stderr,
            "seconds": self.seconds,
        }


class Comparison(NamedTuple):
    """All that a validator has found."""

    results: list[HeldOutResult]  # best first
    skipped: dict[str, str]  # the other models, each with the reason
    guess: float  # what the baseline predicts for new rows
    baseline: Score
    best: FittedModel  # fitted to all rows
    warnings: Sequence[str]  # from that fit
    confidences: Array  # of the best model in each row of the sample, when it was held out
    notes: list[str]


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
    """

    def __init__(
        self, dataset: Dataset, scoring: str, seed: int, limit: Budget, progress: Callable[[str], None]
    ) -> None:
        sample = dataset.sample
        census = dataset.census
        are_classes = dataset.problem.target.classes is not None
        self.assigner = FoldAssigner.of_sample(sample.y, sample.keys, are_classes=are_classes, seed=seed)
        if self.assigner.n_folds == 1:
            raise DataError(
                f"all rows are in one group, so none can be held out; choose another {option('group')}"
            )
        groups = self.assigner.groups_of(sample.keys)
        self.rows = TrainingRows(
            sample.columns, dataset.problem.kinds, sample.y, groups, scoring, are_classes, shared={}
        )
        self.folds = self.assigner.folds[groups]
        self.n_folds = self.assigner.n_folds
        self.order = np.random.default_rng(seed).permutation(len(sample.y))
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

    def try_each(
        self, learners: list[Learner], attempt: Callable[[Learner], R]
    ) -> tuple[list[R], dict[str, str]]:
        """The results of the attempts, and the reason for each learner that has none.

        A refusal of ours leaves a model out, unless the user asked for that model or fixed one of its settings. Any
        other error is a fault, and is never taken for a reason.
        """
        is_alone = len(learners) == 1
        results = []
        skipped = {}
        for learner in learners:
            objection = self.objection(learner, is_alone=is_alone)
            if objection:
                skipped[learner.name] = objection
                continue
            try:
                results.append(attempt(learner))
            except NearlineError as refusal:
                if is_alone or learner.fixed:
                    raise
                skipped[learner.name] = str(refusal)
        if not results:
            reasons = "; ".join(f"{name}: {reason}" for name, reason in skipped.items())
            raise DataError(f"no model applies: {reasons}")
        return results, skipped


def ranked(results: Iterable[HeldOutResult]) -> list[HeldOutResult]:
    """The results, best first. Scores that differ only by rounding are equal, and the simpler model stays ahead."""

    def badness(result: HeldOutResult) -> float:
        value = np.nan_to_num(result.score.value, nan=-np.inf)
        return -float(f"{value:.{_SIGNIFICANT_DIGITS}g}")

    return sorted(results, key=badness)


def chose_settings(model: FittedModel) -> bool:
    """Whether a model has settings beyond those that were fixed."""
    return model.settings != model.learner.fixed
