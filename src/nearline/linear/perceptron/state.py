"""What a perceptron's training reads and changes: its settings, its labels, and its learners.

A *learner* is one class against the rest. `Progress` is where the learners stand, as a model keeps it between fits.
`LearnerBatch` is the same as kernels need it, and `perceptron` explains its arrays.
"""

from typing import NamedTuple, Self

import numpy as np

from nearline.linear.perceptron.rows import padded
from nearline.runtime.arrays import LARGEST_EXACT_INTEGER, Array, aligned, frozen
from nearline.runtime.errors import ModelFileError
from nearline.runtime.saved import Fields, saved_array

# The orders in which an epoch can take the rows, and the statuses of a learner.
IN_ORDER, SHUFFLED, RANDOM_MISTAKE = range(3)
LEARNING, CONVERGED, STALLED = range(3)
# The columns of a history, which has a row for each epoch.
MISTAKES, LOSS = range(2)
# The columns of a log, which has a row for each update. The weights take all columns from LOG_WEIGHTS on.
LOG_LABEL, LOG_STEP, LOG_ROW, LOG_BIAS, LOG_WEIGHTS = range(5)

_LOG_VALUES = 1 << 20  # 8 MB
# A run of rows may begin and end inside a stride, and so log this many more updates than it has whole strides.
LOG_MARGIN = 2

LEARNER = np.dtype(
    [
        ("label", np.int64),  # of its positive class
        ("status", np.int64),
        ("steps", np.int64),  # the rows that it has been shown
        ("updates", np.int64),
        ("mistakes", np.int64),  # in this epoch
        ("stale_epochs", np.int64),  # since its loss last fell
        ("logged_stride", np.int64),  # the stride of its last update in the log
        ("bias", np.float64),
        ("bias_sum", np.float64),  # over all steps
        ("scale", np.float64),
        ("scale_sum", np.float64),
        ("l1_total", np.float64),  # the L1 penalty that any weight could have had so far
        ("loss", np.float64),  # in this epoch
        ("best_loss", np.float64),
        ("positive_weight", np.float64),
        ("negative_weight", np.float64),
    ]
)


class PerceptronSettings(NamedTuple):
    """How learners are updated, and when they stop."""

    rate: float
    has_bias: bool
    order: int
    decay: float  # of w at each step, from the L2 penalty
    l1_step: float  # comes off each |w| at each step, from the L1 penalty
    averages: bool
    tolerance: float  # the least fall in an epoch's loss that counts; −inf for no such rule
    stale_epochs: int  # how many epochs without such a fall stop a learner
    grace_epochs: int  # before which none is stopped that way
    log_stride: int  # log the first update in every so many steps; 0 for no log


class WeightedLabels(NamedTuple):
    """The class number and the weight of each row."""

    labels: Array
    weights: Array  # empty where all are 1

    @classmethod
    def of(cls, labels: Array, weights: Array | None = None) -> Self:
        """The labels and weights in the form that kernels take."""
        return cls(frozen(labels, np.int32), frozen(np.empty(0) if weights is None else weights))


class LearnerClasses(NamedTuple):
    """For each learner, the number of its class, and the factors on the weights of rows in and outside that class."""

    labels: Array
    positive_weights: Array
    negative_weights: Array

    def take(self, span: slice) -> "LearnerClasses":
        """The classes of some of the learners."""
        return LearnerClasses(self.labels[span], self.positive_weights[span], self.negative_weights[span])


class Progress(NamedTuple):
    """Where the learners stand."""

    planes: Array  # (learners, width + 1), with the bias last
    sums: Array  # of the planes over all steps; no columns unless they are averaged
    steps: Array

    @classmethod
    def starting_at(cls, planes: Array) -> Self:
        """The progress of learners that have these planes, and have taken no step."""
        return cls(planes, planes[:, :0], np.zeros(len(planes), np.int64))

    @classmethod
    def joined(cls, pieces: list[Self]) -> Self:
        """The progress of several batches of learners together."""
        return cls(
            planes=np.concatenate([piece.planes for piece in pieces]),
            sums=np.concatenate([piece.sums for piece in pieces]),
            steps=np.concatenate([piece.steps for piece in pieces]),
        )

    def take(self, span: slice) -> "Progress":
        """The progress of some of the learners."""
        return Progress(self.planes[span], self.sums[span], self.steps[span])

    def saved(self) -> Fields:
        """The progress as a model file holds it."""
        return {"planes": self.planes, "sums": self.sums, "steps": self.steps}

    @classmethod
    def restored(cls, state: Fields, *, learners: int, width: int) -> Self:
        """The progress that a model file holds, which must have these sizes."""
        is_averaged = saved_array(state, "sums").size > 0
        sums = saved_array(state, "sums", (learners, width + 1 if is_averaged else 0))
        steps = saved_array(state, "steps", (learners,), "i")
        if not 0 <= steps.min() <= steps.max() < LARGEST_EXACT_INTEGER:
            raise ModelFileError("the count of steps is out of range")
        return cls(saved_array(state, "planes", (learners, width + 1)), sums, steps)


class TrainingResult(NamedTuple):
    """How a run of epochs ended."""

    progress: Progress
    learners: Array  # of the type LEARNER
    history: Array  # (epochs, 2): MISTAKES and LOSS, over all learners


class LearnerBatch(NamedTuple):
    """Learners that share a pass over the rows."""

    learners: Array  # of the type LEARNER
    v: Array  # (learners, padded width), as are the next two where they are in use
    lag: Array
    l1_applied: Array  # the signed L1 penalty that each weight has had
    order: Array  # of the rows in this epoch
    random: Array  # the one word of a SplitMix64 generator
    log: Array
    log_length: Array  # one number

    @classmethod
    def starting(
        cls, start: Progress, classes: LearnerClasses, settings: PerceptronSettings, seed: int, rows: int
    ) -> Self:
        """A learner for each of the `classes`, ready to go on from `start` on so many rows."""
        count = len(classes.labels)
        width = start.planes.shape[1] - 1
        learners = np.zeros(count, LEARNER)
        learners["label"] = classes.labels
        learners["positive_weight"] = classes.positive_weights
        learners["negative_weight"] = classes.negative_weights
        learners["steps"] = start.steps
        learners["bias"] = start.planes[:, -1]
        learners["scale"] = 1
        learners["best_loss"] = np.inf
        learners["logged_stride"] = -1
        shape = (count, padded(width))
        v = aligned(shape, np.float64)
        v[:, :width] = start.planes[:, :-1]
        lag = aligned(shape if settings.averages else (0, 0), np.float64)
        if settings.averages:  # steps taken before averaging was asked for count as if at the starting plane
            sums = start.sums if start.sums.size else start.planes * start.steps[:, None]
            lag[:, :width] = -sums[:, :-1]
            learners["bias_sum"] = sums[:, -1]
        log_width = LOG_WEIGHTS + width
        log_rows = max(_LOG_VALUES // log_width, (1 + LOG_MARGIN) * count) if settings.log_stride else 0
        return cls(
            learners=learners,
            v=v,
            lag=lag,
            l1_applied=aligned(shape if settings.l1_step else (0, 0), np.float64),
            order=np.arange(rows, dtype=np.int32),
            random=np.full(1, seed, np.uint64),
            log=np.empty((log_rows, log_width)),
            log_length=np.zeros(1, np.int64),
        )

    def progress(self, settings: PerceptronSettings, width: int) -> Progress:
        """Where these learners stand now, in arrays of its own."""
        learners = self.learners
        v = self.v[:, :width]
        planes = np.column_stack([v * learners["scale"][:, None], learners["bias"]])
        if not settings.averages:
            return Progress(planes, planes[:, :0], learners["steps"].copy())
        with np.errstate(invalid="ignore", over="ignore"):  # the caller names the cause
            sums = learners["scale_sum"][:, None] * v - self.lag[:, :width]
        return Progress(planes, np.column_stack([sums, learners["bias_sum"]]), learners["steps"].copy())

    def is_learning(self) -> bool:
        """Whether any of the learners goes on."""
        return bool((self.learners["status"] == LEARNING).any())
