"""What a pass over a stream is made of. It runs wherever a block is read."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.parallel.threads import spans
from nearline.tables.columns.encoding import Encoding
from nearline.tables.columns.features import take
from nearline.tables.models.rows import weights_at
from nearline.tables.models.stream_plans import FoldedRun
from nearline.tables.scoring.splits import UNSCORED, Folds, FoldSplitter
from nearline.tables.streaming.dataset import RowBlock, RowBlocks

R = TypeVar("R")


class BlockEncoder(NamedTuple):
    """Encodes a block for one model, a run of rows at a time, and deals the rows into folds."""

    encoding: Encoding
    splitter: FoldSplitter
    values_at_once: int

    def runs(self, block: RowBlock) -> Iterator[FoldedRun]:
        """The block's rows, in order."""
        for span in spans(len(block.y), self.values_at_once // self.encoding.width):
            X = self.encoding.matrix({name: take(column, span) for name, column in block.columns.items()})
            timeline = block.timeline and block.timeline.take(span)
            folds = self.splitter.folds_of(block.keys[span], timeline)
            yield FoldedRun(X, block.y[span], folds, weights_at(block.weights, span))

    def by_fold(self, block: RowBlock) -> Iterator[tuple[int, Array, Array]]:
        """For the rows that each run has in each fold: the fold, their positions in the block, and their matrix."""
        return self._by(block, lambda folds: folds.scored_in)

    def by_learners(self, block: RowBlock) -> Iterator[tuple[int, Array, Array]]:
        """The same for the rows that the same folds' models learn from, with that byte of `Folds.learners`."""
        return self._by(block, lambda folds: folds.learners)

    def _by(self, block: RowBlock, labels_of: Callable[[Folds], Array]) -> Iterator[tuple[int, Array, Array]]:
        start = 0
        for run in self.runs(block):
            labels = labels_of(run.folds)
            for label in np.unique(labels).tolist():
                if label != UNSCORED:
                    members = np.flatnonzero(labels == label)
                    yield label, start + members, run.X.take(members, axis=0)
            start += len(run.y)


class EncodedPasses(NamedTuple):
    """The `Passes` that a learner is given, in its own encoding."""

    blocks: RowBlocks
    encoder: BlockEncoder

    def map_reduce(self, work: Callable[[FoldedRun], R], merge: Callable[[R, R], R]) -> R:
        encoder = self.encoder
        merge_lists = partial(_merged, merge)

        def on_block(block: RowBlock) -> list[R]:
            result: list[R] = []
            for run in encoder.runs(block):
                result = merge_lists(result, [work(run)])
            return result

        (result,) = self.blocks.map_reduce(on_block, merge_lists)
        return result

    def reduce_in_order(self, step: Callable[[FoldedRun, R], R], state: R) -> R:
        encoder = self.encoder

        def through_block(block: RowBlock, state: R) -> R:
            for run in encoder.runs(block):
                state = step(run, state)
            return state

        return self.blocks.reduce_in_order(through_block, state)


def _merged(merge: Callable[[R, R], R], left: list[R], right: list[R]) -> list[R]:
    """Merge two results. Each is in a list, which is empty if its blocks had no usable row."""
    return [merge(*left, *right)] if left and right else left or right


class PassResults(NamedTuple):
    """What a pass that serves several models has found: results that can be merged, and each model's seconds."""

    results: dict[Any, Any]
    seconds: dict[str, float]

    def add(self, key: Hashable, result: Any) -> None:
        """Merge a result into that of its key, in place."""
        self.results[key] = self.results[key].merge(result) if key in self.results else result

    def merge(self, later: "PassResults") -> "PassResults":
        seconds = {name: own + later.seconds[name] for name, own in self.seconds.items()}
        both = PassResults(dict(self.results), seconds)
        for key, result in later.results.items():
            both.add(key, result)
        return both
