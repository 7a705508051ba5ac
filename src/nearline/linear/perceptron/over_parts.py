"""Training perceptrons on rows in parts: the learners are handed from each part to the next, epoch after epoch."""

from functools import partial
from typing import NamedTuple

import numpy as np

from nearline.linear.design.design import Design
from nearline.linear.perceptron import perceptron
from nearline.linear.perceptron.sources import PrimalSource
from nearline.linear.perceptron.state import (
    CONVERGED,
    LEARNING,
    RANDOM_MISTAKE,
    LearnerBatch,
    LearnerClasses,
    PerceptronSettings,
    Progress,
    TrainingResult,
    WeightedLabels,
)
from nearline.linear.perceptron.training import Trainer
from nearline.runtime.arrays import Array, aligned
from nearline.runtime.parallel.parts import Parts


class LabelledPart(NamedTuple):
    """One part of the rows, with their labels."""

    design: Design
    labels: WeightedLabels


def train_over_parts(
    parts: Parts[LabelledPart],
    settings: PerceptronSettings,
    start: Progress,
    classes: LearnerClasses,
    *,
    seed: int,
    epochs: int,
    verify: bool,
) -> TrainingResult:
    """Train as `Trainer.run` does, and with the same result if the rows are taken in order."""

    def sweep_all(batch: LearnerBatch, *, learn: bool) -> LearnerBatch:
        batch = _own_copy(batch)
        perceptron.reset_counts(batch)
        return _own_copy(parts.reduce_in_order(partial(_sweep_part, settings, learn=learn), batch))

    batch = LearnerBatch.starting(start, classes, settings, seed, rows=0)
    history: list[Array] = []
    while len(history) < epochs and batch.is_learning():
        batch = sweep_all(batch, learn=True)
        if settings.order == RANDOM_MISTAKE:  # random draws may miss a mistake, so count them afterwards
            batch = sweep_all(batch, learn=False)
        record = np.zeros(2)
        perceptron.close_epoch(settings, batch, len(history), record)
        history.append(record)
    status = batch.learners["status"]
    if verify and (status != CONVERGED).any():
        checking = _own_copy(batch)
        checking.learners["status"][status != CONVERGED] = LEARNING
        status[sweep_all(checking, learn=False).learners["mistakes"] == 0] = CONVERGED
    width = start.planes.shape[1] - 1
    return TrainingResult(batch.progress(settings, width), batch.learners, np.array(history))


def _sweep_part(
    settings: PerceptronSettings, part: LabelledPart, batch: LearnerBatch, *, learn: bool
) -> LearnerBatch:
    """The batch after it has been shown one part. The batch that is given stays as it was."""
    source = PrimalSource(part.design)
    batch = _own_copy(batch, rows=source.count)
    if learn:  # order the rows, but hide the learners, whose counts must run on
        perceptron.open_epoch(settings, batch._replace(learners=batch.learners[:0]))
    for _ in Trainer(source, part.labels, settings).sweep(source.resident(), batch, batch.order, learn=learn):
        pass
    if not np.isfinite(batch.learners["loss"]).all():
        part.design.check_finite()
    return batch._replace(order=np.empty(0, np.int32))


def _own_copy(batch: LearnerBatch, rows: int = 0) -> LearnerBatch:
    """A copy of a batch that may be changed, with an order for this many rows."""
    copy = LearnerBatch._make(aligned(array.shape, array.dtype) for array in batch)
    for ours, theirs in zip(copy, batch, strict=True):
        ours[...] = theirs
    return copy._replace(order=np.arange(rows, dtype=np.int32))
