"""What can watch a perceptron train: a trace and a pocket, which read its log, and early stopping on held-out rows."""

from collections import defaultdict

import numpy as np

from nearline.linear.design.design import Design
from nearline.linear.design.plane import Plane
from nearline.linear.perceptron.state import (
    LOG_BIAS,
    LOG_LABEL,
    LOG_ROW,
    LOG_STEP,
    LOG_WEIGHTS,
    LearnerClasses,
    WeightedLabels,
)
from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError, LimitError
from nearline.runtime.parallel import threads as pool

_MOST_TRACE_VALUES = 1 << 26
# Judging a plane for the pocket costs a pass. An epoch may spend this many scores on it, but judges at least a few
# planes. So beyond 1,024 rows, only evenly spaced updates are judged.
_POCKET_SCORES = 1 << 20
_LEAST_JUDGED = 16


class Trace:
    """Keeps every update of the learners with these `labels`, which began at `first_steps`, on so many rows."""

    def __init__(self, labels: Array, first_steps: Array, rows: int) -> None:
        self._first_steps = np.zeros(labels.max() + 1, np.int64)
        self._first_steps[labels] = first_steps
        self._rows = rows
        self._values = 0
        self._logs: list[Array] = []

    def watch(self, log: Array) -> None:
        """Keep a stretch of the log."""
        self._values += log.size
        if self._values > _MOST_TRACE_VALUES:
            raise LimitError(
                f"the trace has passed {_MOST_TRACE_VALUES:,} values; lower max_iter or set trace=False"
            )
        self._logs.append(log.copy())

    def updates(self, classes: Array, width: int) -> dict[str, Array]:
        """The updates in their order, as `Perceptron.trace_` holds them."""
        log = np.concatenate([np.empty((0, LOG_WEIGHTS + width)), *self._logs])
        log = log[np.lexsort((log[:, LOG_LABEL], log[:, LOG_STEP]))]
        labels = log[:, LOG_LABEL].astype(np.int64)
        steps = log[:, LOG_STEP].astype(np.int64)
        return {
            "class": classes[labels],
            "epoch": (steps - self._first_steps[labels]) // self._rows + 1,
            "row": log[:, LOG_ROW].astype(np.int64),
            "coef": log[:, LOG_WEIGHTS:],
            "intercept": log[:, LOG_BIAS],
        }


class EarlyStopping:
    """Stops a learner whose accuracy on held-out rows has not risen by `tolerance` for `patience` epochs.

    The rows stay in the design. They are held out by `training_weights`, in which they weigh nothing.
    """

    def __init__(
        self,
        design: Design,
        labels: Array,
        weights: Array | None,
        held_out: Array,
        *,
        tolerance: float,
        patience: int,
    ) -> None:
        design.check_finite()
        self.training_weights = np.ones(len(labels)) if weights is None else weights.copy()
        self._design = Design(design.X[held_out], design.expansion)
        self._labels = labels[held_out]
        self._weights = self.training_weights[held_out]
        self.training_weights[held_out] = 0
        if not self._weights.any():
            raise DataError(
                "the rows held out for early stopping all have weight 0; raise validation_fraction"
            )
        self._tolerance = tolerance
        self._patience = patience
        self._best_accuracies: dict[int, float] = defaultdict(lambda: -np.inf)
        self._stale_epochs: dict[int, int] = defaultdict(int)

    def __call__(self, labels: Array, planes: Array) -> Array:
        """Score the planes of the learners with these labels, and return a mask of those that must stop."""
        scores = self._design.project(Plane.of_coefficients(planes))
        is_right = (scores >= 0) == (self._labels[:, None] == labels)
        for label, accuracy in zip(labels, np.average(is_right, axis=0, weights=self._weights), strict=True):
            best = self._best_accuracies[label]
            self._stale_epochs[label] = (
                self._stale_epochs[label] + 1 if accuracy < best + self._tolerance else 0
            )
            self._best_accuracies[label] = max(best, accuracy)
        return np.array([self._stale_epochs[label] >= self._patience for label in labels])


class Pocket:
    """Keeps the plane with the least weight of training errors so far, for each learner (Gallant, 1990)."""

    def __init__(self, design: Design, labels: WeightedLabels, classes: LearnerClasses, start: Array) -> None:
        self._design = design
        self._labels = labels
        self._classes = classes
        self.planes = start.copy()
        self._errors = np.full(len(start), np.inf)
        self.stride = max(1, design.count // max(_LEAST_JUDGED, _POCKET_SCORES // design.count))
        self._last_strides = np.full(len(start), -1)
        self.offer_each(start)

    def watch(self, log: Array) -> None:
        """Judge the first update in each stride of a stretch of the log."""
        for learner, label in enumerate(self._classes.labels):
            own = log[log[:, LOG_LABEL] == label]
            strides, firsts = np.unique(own[:, LOG_STEP] // self.stride, return_index=True)
            chosen = own[firsts[strides > self._last_strides[learner]]]
            if len(chosen):
                self._last_strides[learner] = strides[-1]
                self._offer(learner, np.column_stack([chosen[:, LOG_WEIGHTS:], chosen[:, LOG_BIAS]]))

    def offer_each(self, planes: Array) -> None:
        """Judge one plane for each learner."""
        for learner, plane in enumerate(planes):
            self._offer(learner, plane[None])

    def _offer(self, learner: int, planes: Array) -> None:
        classes = self._classes
        is_positive = self._labels.labels == classes.labels[learner]
        signs = np.where(is_positive, 1, -1)
        costs = np.where(is_positive, classes.positive_weights[learner], classes.negative_weights[learner])
        if len(self._labels.weights):
            costs = costs * self._labels.weights
        for span in pool.spans(len(planes), _POCKET_SCORES // len(signs)):
            scores = self._design.project(Plane.of_coefficients(planes[span]))
            errors = costs @ (scores * signs[:, None] <= 0)
            if errors.min() < self._errors[learner]:
                self.planes[learner] = planes[span][errors.argmin()]
                self._errors[learner] = errors.min()
