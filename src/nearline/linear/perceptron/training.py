"""Training perceptrons on rows in memory: sharing the classes among threads, and cutting the epochs into steps.

Each thread trains a batch of learners. All batches draw the same order of rows, so no result depends on the threads.
A kernel cannot be interrupted, so the work is a generator that yields after each bounded call. Small data runs many
epochs in one call, and large data takes many calls for one epoch.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from nearline.linear.perceptron import perceptron
from nearline.linear.perceptron.rows import PerceptronRows
from nearline.linear.perceptron.sources import RowSource, chunk_rows
from nearline.linear.perceptron.state import (
    CONVERGED,
    LEARNING,
    LOG_MARGIN,
    RANDOM_MISTAKE,
    STALLED,
    LearnerBatch,
    LearnerClasses,
    PerceptronSettings,
    Progress,
    TrainingResult,
    WeightedLabels,
)
from nearline.runtime.arrays import Array
from nearline.runtime.parallel import threads as pool

# In values multiplied: the work of one call of a kernel, and the least in an epoch for which threads pay.
_WORK_PER_CALL = 1 << 25
_LEAST_THREADED_WORK = 1 << 22
# A call may run this many epochs more than all calls before it, so that a short fit allocates a short history.
_FIRST_EPOCHS = 64
# The search for a last mistake looks at this many rows, and then at ever more, by this factor.
_FIRST_CHECKED_ROWS = 256
_CHECK_GROWTH = 4

Watcher: TypeAlias = Callable[[Array], None]  # is shown each new stretch of the log
StoppingTest: TypeAlias = Callable[
    [Array, Array], Array
]  # from labels and planes to which learners must stop


class Trainer:
    """Runs epochs on one source of rows. The `watchers` see the log, and `must_stop` is asked after each epoch."""

    def __init__(
        self,
        source: RowSource,
        labels: WeightedLabels,
        settings: PerceptronSettings,
        *,
        watchers: Sequence[Watcher] = (),
        must_stop: StoppingTest | None = None,
    ) -> None:
        self._source = source
        self._labels = labels
        self._settings = settings
        self._watchers = watchers
        self._must_stop = must_stop

    def run(
        self, start: Progress, classes: LearnerClasses, *, seed: int, epochs: int, threads: int, verify: bool
    ) -> TrainingResult:
        """Train for up to `epochs`. To `verify` is to count a learner as converged if no mistake is left."""
        source = self._source
        count = len(classes.labels)
        if source.count * source.row_work * count < _LEAST_THREADED_WORK:
            threads = 1
        batches = [
            LearnerBatch.starting(start.take(span), classes.take(span), self._settings, seed, source.count)
            for span in pool.spans(count, -(-count // threads))
        ]
        histories: list[list[Array]] = [[] for _ in batches]

        def work(number: int) -> Iterator[None]:
            return self._train(batches[number], epochs, histories[number], verify=verify)

        pool.run(work, range(len(batches)), threads)
        return TrainingResult(
            progress=Progress.joined([batch.progress(self._settings, source.width) for batch in batches]),
            learners=np.concatenate([batch.learners for batch in batches]),
            history=_summed([np.concatenate(pieces) for pieces in histories]),
        )

    def _rows_per_call(self, batch: LearnerBatch) -> int:
        rows = _WORK_PER_CALL // (self._source.row_work * len(batch.learners))
        if self._settings.log_stride:  # the log must not overflow
            rows = min(rows, (len(batch.log) // len(batch.learners) - LOG_MARGIN) * self._settings.log_stride)
        return max(1, rows)

    def _train(
        self, batch: LearnerBatch, epochs: int, histories: list[Array], *, verify: bool
    ) -> Iterator[None]:
        """Train one batch, and add the records of its epochs to `histories`."""
        rows = self._source.resident()
        every_row = batch.order.copy()
        epochs_per_call = self._rows_per_call(batch) // len(every_row)
        done = 0
        while done < epochs and batch.is_learning():
            if rows is not None and epochs_per_call:
                most = 1 if self._must_stop else min(epochs_per_call, epochs - done, _FIRST_EPOCHS + done)
                history = np.zeros((most, 2))
                count = perceptron.run_epochs(
                    rows, every_row, self._labels, self._settings, batch, done, history
                )
                history = history[:count]
                self._empty_log(batch)
                yield
            else:
                history = np.zeros((1, 2))
                yield from self._epoch_in_steps(rows, batch, every_row)
                perceptron.close_epoch(self._settings, batch, done, history[0])
            histories.append(history)
            done += len(history)
            if self._must_stop:
                planes = batch.progress(self._settings, self._source.width).planes
                status = batch.learners["status"]
                status[self._must_stop(batch.learners["label"], planes) & (status == LEARNING)] = STALLED
        if verify:
            yield from self._verify(rows, batch, every_row)

    def _epoch_in_steps(
        self, rows: PerceptronRows | None, batch: LearnerBatch, every_row: Array
    ) -> Iterator[None]:
        perceptron.open_epoch(self._settings, batch)
        yield from self.sweep(rows, batch, batch.order, learn=True)
        if (
            self._settings.order == RANDOM_MISTAKE
        ):  # random draws may miss a mistake, so count them afterwards
            perceptron.reset_counts(batch)
            yield from self.sweep(rows, batch, every_row, learn=False)

    def _verify(self, rows: PerceptronRows | None, batch: LearnerBatch, every_row: Array) -> Iterator[None]:
        """Mark as converged the learners whose last updates mended every mistake. A few rows usually show otherwise."""
        learners = batch.learners
        before = learners["status"].copy()
        learners["status"] = np.where(before == CONVERGED, CONVERGED, LEARNING)
        learners["mistakes"] = 0
        start = 0
        while start < len(every_row) and batch.is_learning():
            stop = _CHECK_GROWTH * start + _FIRST_CHECKED_ROWS
            yield from self.sweep(rows, batch, every_row[start:stop], learn=False)
            learners["status"][learners["mistakes"] > 0] = STALLED
            start = stop
        learners["status"] = np.where(learners["status"] == STALLED, before, CONVERGED)

    def sweep(
        self, rows: PerceptronRows | None, batch: LearnerBatch, numbers: Array, *, learn: bool
    ) -> Iterator[None]:
        """Show a batch the rows with these numbers, in bounded steps. `rows` are the source's resident ones."""
        size = self._rows_per_call(batch)
        if rows is None:
            size = min(size, chunk_rows(self._source))
        for span in pool.spans(len(numbers), size):
            chosen = numbers[span]
            if rows is None:
                at_hand = self._source.converted(chosen)
                places = np.arange(len(chosen), dtype=np.int32)
            else:
                at_hand = rows
                places = chosen
            perceptron.sweep(at_hand, places, chosen, self._labels, self._settings, batch, learn)
            self._empty_log(batch)
            yield

    def _empty_log(self, batch: LearnerBatch) -> None:
        if length := batch.log_length[0]:
            for watcher in self._watchers:
                watcher(batch.log[:length])
            batch.log_length[0] = 0


def _summed(histories: list[Array]) -> Array:
    """The sum of the batches' histories. A batch that stopped early adds nothing to later epochs."""
    longest = max(map(len, histories))
    return np.sum([np.pad(history, ((0, longest - len(history)), (0, 0))) for history in histories], axis=0)
