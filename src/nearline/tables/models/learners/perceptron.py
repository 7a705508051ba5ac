"""`--model perceptron`: the averaged perceptron.

It has no summary, so on a stream it makes its own passes, one for each epoch. The perceptrons of all folds see a run of
rows while it is at hand, each with the weight 0 on those that it may not learn from.
"""

from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np

from nearline.estimators.linear.access import join_epochs
from nearline.estimators.linear.classification.perceptron import Perceptron
from nearline.runtime.arrays import Array
from nearline.runtime.errors import option
from nearline.runtime.saved import Fields
from nearline.tables.models.footprints import ArrayCounts
from nearline.tables.models.learner import ReportPicture, only
from nearline.tables.models.planes import PlaneClassificationLearner, loss_picture
from nearline.tables.models.rows import EncodedRows
from nearline.tables.models.stream_plans import FoldedRun, FoldEstimators, StreamAccess

_STREAMED_EPOCHS = 5  # each is a pass, and on so many rows the average settles in a few


class PerceptronLearner(PlaneClassificationLearner):
    """The averaged perceptron, which has no setting to choose."""

    title = "the perceptron"
    estimator_types = (Perceptron,)
    setting_names = ("max_iter",)
    reports_warnings = (
        False  # mistakes are to be expected of an averaged perceptron, and its score tells how many
    )
    arrays_in_memory = ArrayCounts(planes=12)
    arrays_streamed = ArrayCounts(planes=105)

    def objection_to_time(self, rows: int, width: int) -> None:
        """There is none: it solves no system of equations."""

    def make(self, rows: EncodedRows, settings: Fields) -> Perceptron:
        return Perceptron(
            average=True,
            class_weight="balanced" if rows.is_balanced() else None,
            basis=self.basis.make(settings, rows.encoding),
            **only(settings, ["max_iter"]),
        )

    def plan_stream(self, sample: EncodedRows, settings: Fields, stream: StreamAccess) -> FoldEstimators:
        perceptrons = self._started(sample, settings, stream)
        settings = {"max_iter": _STREAMED_EPOCHS} | settings
        epochs = settings["max_iter"]
        for epoch in range(epochs):
            stream.progress(f"{self.name}, epoch {epoch + 1} of {epochs}")
            perceptrons = stream.passes.reduce_in_order(_trained_further, perceptrons)
            for perceptron in perceptrons:
                # The call on the sample is no part of the first epoch.
                join_epochs(perceptron, epoch, skip=1 if epoch == 0 else 0)
            if all(perceptron.converged_ for perceptron in perceptrons):
                break
        warnings = []
        if _is_sorted_by_class(stream.y_in_file_order):
            warnings.append(
                "the rows are sorted by class, and the perceptron took them in that order; "
                f"shuffle them, or use {option('model', 'fisher')}"
            )
        return FoldEstimators(perceptrons, settings, warnings)

    def _started(self, sample: EncodedRows, settings: Fields, stream: StreamAccess) -> list[Perceptron]:
        """A perceptron without each fold and one for all rows, which know the classes and basis from the sample."""
        unfitted = self.make(sample, settings)
        if sample.is_balanced():  # by the counts of all rows, not of each run
            weights = stream.class_counts.mean() / stream.class_counts
            unfitted.set_params(class_weight=dict(enumerate(weights.tolist())))
        classes = np.unique(sample.y)
        return [
            copy(unfitted).partial_fit(
                sample.X,
                sample.y,
                classes,
                sample_weight=_within(stream.sample_folds.is_training(fold), sample.weights),
            )
            for fold in range(stream.n_folds + 1)
        ]

    def score_unit(self, estimator: Any) -> float:
        """The length of the weights, since the perceptron's scores have no unit of their own."""
        return float(np.linalg.norm(estimator.coef_)) or 1

    def pictures_of_fit(self, estimator: Any) -> Iterator[ReportPicture]:
        yield loss_picture(estimator)


def _trained_further(run: FoldedRun, perceptrons: list[Perceptron]) -> list[Perceptron]:
    """Copies of the perceptrons that have also seen a run of rows, each only those that it may learn from."""
    trained = []
    for fold, perceptron in enumerate(perceptrons):
        is_training = run.folds.is_training(fold)
        if is_training.any():
            trained.append(
                copy(perceptron).partial_fit(run.X, run.y, sample_weight=_within(is_training, run.weights))
            )
        else:
            trained.append(perceptron)
    return trained


def _within(is_training: Array, weights: Array | None) -> Array:
    """The weights of some rows for a perceptron that may learn only from those of a mask."""
    return is_training if weights is None else is_training * weights


def _is_sorted_by_class(y: Array) -> bool:
    """Whether the class changes from row to row less than half as often as it would in a random order."""
    shares = np.bincount(y) / len(y)
    return bool(np.mean(y[1:] != y[:-1]) < (1 - shares @ shares) / 2)
