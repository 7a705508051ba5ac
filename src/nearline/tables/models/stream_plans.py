"""The two ways in which a learner can be fitted to a table that is read a block at a time.

Either gives an estimator for each fold, made from its training rows, and then one that is made from all rows. What a
plan does with a block may be sent to other processes and repeated there, so it must change nothing that it is given.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple, Protocol, Self, TypeAlias, TypeVar

from nearline.runtime.arrays import Array
from nearline.runtime.saved import Fields
from nearline.tables.columns.tallies import Numbers
from nearline.tables.scoring.splits import Folds, learns_from

R = TypeVar("R")


class Mergeable(Protocol):
    """A summary of some rows, which can be merged with that of others."""

    def merge(self, other: Self, /) -> Self: ...


class FromSummaries(NamedTuple):
    """The plan of a model that is solved from a summary of its rows. All such models share one pass."""

    summarise: Callable[..., Mergeable]  # of encoded rows, their targets, and their weights if they have any
    solve: Callable[[Any], Any]  # from a merged summary to a fitted estimator

    def summary_of(self, X: Array, y: Array, weights: Array | None) -> Mergeable:
        """The summary of some rows. A learner that takes no weights is never given any."""
        return self.summarise(X, y) if weights is None else self.summarise(X, y, weights)

    def solved(self, summaries: dict[int, Any], fold: int) -> Any:
        """A fold's estimator, from summaries of the rows that have each byte of `Folds.learners`."""
        own = [summaries[byte] for byte in sorted(summaries, reverse=True) if learns_from(byte, fold)]
        return self.solve(reduce(lambda merged, summary: merged.merge(summary), own))


class FoldEstimators(NamedTuple):
    """The estimators of a model on a stream. A learner that has made its own passes returns them as its plan."""

    estimators: list[Any]  # one without each fold, and then the final one
    settings: Fields
    warnings: Sequence[str] = ()  # about the final one


StreamPlan: TypeAlias = FromSummaries | FoldEstimators


class FoldedRun(NamedTuple):
    """A run of a stream's rows, encoded. It is never empty."""

    X: Array
    y: Array
    folds: Folds
    weights: Array | None = None


class Passes(Protocol):
    """A stream, as a learner sees it. Each call of a method is one pass over all rows."""

    def map_reduce(self, work: Callable[[FoldedRun], R], merge: Callable[[R, R], R]) -> R:
        """The merged results of work on each run, which a cluster does side by side."""

    def reduce_in_order(self, step: Callable[[FoldedRun, R], R], state: R) -> R:
        """The state after it has been handed from each run to the next."""


class StreamAccess(NamedTuple):
    """What a learner may use to make its plan, beside the sample on which its settings were chosen."""

    passes: Passes
    n_folds: int
    sample_folds: Folds  # of the rows of that sample
    class_counts: Array  # of all rows; empty for regression
    target: Numbers  # of all rows; of no values for classification
    y_in_file_order: Array  # the targets of a sample, in the order in which the passes will meet them
    progress: Callable[[str], None]
