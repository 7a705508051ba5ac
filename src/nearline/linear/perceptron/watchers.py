"""What can watch a perceptron train: a trace, a pocket, and held-out rows."""

from collections import defaultdict

import numpy as np

from nearline.linear.design.design import Design
from nearline.linear.perceptron.perceptron import Truth
from nearline.runtime.arrays import Array
from nearline.runtime.errors import NearlineError
from nearline.runtime.parallel import threads as pool

_MOST_TRACE_VALUES = 1 << 26


class Trace:
    """Every update."""

    def __init__(self, labels: Array, first_steps: Array, rows: int) -> None:
        self._first_steps = np.zeros(labels.max() + 1, np.int64)
        self._first_steps[labels], self._rows, self._values = first_steps, rows, 0
        self._logs: list[Array] = []

    def watch(self, log: Array) -> None:
        self._values += log.size
        if self._values > _MOST_TRACE_VALUES:
            raise NearlineError(
                f"the trace has passed {_MOST_TRACE_VALUES:,} values; lower max_iter or set trace=False"
            )
        self._logs.append(log.copy())

    def updates(self, classes: Array, width: int) -> dict[str, Array]:
        log = np.concatenate([np.empty((0, width + 4)), *self._logs])
        log = log[np.lexsort((log[:, 0], log[:, 1]))]
        labels, steps, rows = log[:, :3].T.astype(np.int64)
        epochs = (steps - self._first_steps[labels]) // self._rows + 1
        return {
            "class": classes[labels],
            "epoch": epochs,
            "row": rows,
            "coef": log[:, 4:],
            "intercept": log[:, 3],
        }


class Validation:
    """Stops a learner whose accuracy on held-out rows has not risen by `tolerance` for `patience` epochs."""

    def __init__(
        self,
        design: Design,
        labels: Array,
        weights: Array | None,
        held_out: Array,
        tolerance: float,
        patience: int,
    ) -> None:
        design.check_finite()
        self.training_weights = np.ones(len(labels)) if weights is None else weights.copy()
        self._design, self._labels = Design(design.X[held_out], design.expansion), labels[held_out]
        self._weights, self.training_weights[held_out] = self.training_weights[held_out], 0
        if not self._weights.any():
            raise NearlineError(
                "the rows held out for early stopping all have weight 0; raise validation_fraction"
            )
        self._tolerance, self._patience = tolerance, patience
        self._records: dict[int, tuple[float, int]] = defaultdict(lambda: (-np.inf, 0))

    def __call__(self, labels: Array, planes: Array) -> Array:
        scores = self._design.project(np.zeros(self._design.width), planes[:, :-1], planes[:, -1])
        accuracies = np.average(
            (scores >= 0) == (self._labels[:, None] == labels), axis=0, weights=self._weights
        )
        for label, accuracy in zip(labels, accuracies, strict=True):
            best, stale = self._records[label]
            self._records[label] = max(best, accuracy), stale + 1 if accuracy < best + self._tolerance else 0
        return np.array([self._records[label][1] >= self._patience for label in labels])


class Pocket:
    """The plane with the least weight of training errors so far, for each learner (Gallant, 1990)."""

    def __init__(self, design: Design, truth: Truth, classes: Array, start: Array) -> None:
        self._design, self._truth, self._classes = design, truth, classes
        self.planes, self._errors = start.copy(), np.full(len(start), np.inf)
        # Judging a plane costs a pass, so beyond 1,024 rows only evenly spaced updates are judged.
        self.stride = max(1, design.count // max(16, 2**20 // design.count))
        self._last_slots = np.full(len(start), -1)
        self.offer_each(start)

    def watch(self, log: Array) -> None:
        for learner, (label, _, _) in enumerate(self._classes):
            own = log[log[:, 0] == label]
            slots, firsts = np.unique(own[:, 1] // self.stride, return_index=True)
            if len(chosen := own[firsts[slots > self._last_slots[learner]]]):
                self._last_slots[learner] = slots[-1]
                self._offer(learner, np.column_stack([chosen[:, 4:], chosen[:, 3]]))

    def offer_each(self, planes: Array) -> None:
        for learner, plane in enumerate(planes):
            self._offer(learner, plane[None])

    def _offer(self, learner: int, planes: Array) -> None:
        label, positive_weight, negative_weight = self._classes[learner]
        signs = np.where(self._truth.labels == label, 1, -1)
        costs = np.where(signs > 0, positive_weight, negative_weight) * (
            self._truth.weights if len(self._truth.weights) else 1
        )
        for span in pool.spans(len(planes), 2**20 // len(signs)):
            scores = self._design.project(np.zeros(self._design.width), planes[span, :-1], planes[span, -1])
            errors = costs @ (scores * signs[:, None] <= 0)
            if errors.min() < self._errors[learner]:
                self.planes[learner], self._errors[learner] = planes[span][errors.argmin()], errors.min()
