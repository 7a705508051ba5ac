"""Which rows each fold's model learns from, and on which it is scored.

There are three designs.

- **Shuffled.** Groups of rows are dealt into folds (see `folds`), and each model learns from all the other folds.
- **Forward.** The later half of the rows is cut into folds by time. Each model learns from the rows before its fold.
  The earlier half is never scored, since a model with less to learn from would say little about the final one.
- **Forward, in new groups.** A fold is the late rows of some groups. Its model learns from the others' early rows.

Times are first rounded to *periods*, which have about equally many rows. Rows of one time share a period.
"""

from typing import NamedTuple, Self

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError, option
from nearline.tables.scoring.folds import FOLDS, FoldAssigner

UNSCORED = -1  # in place of a fold
NO_PERIOD = -1  # of a row without a time, from which only the final model learns
# Half of so many periods are scored. They are the parts of the jackknife, so each is long enough to hold most of what
# neighbouring rows have in common.
PERIODS = 40
_FEWEST_PARTS = 10  # with fewer periods, the jackknife leaves out rows instead
_FIRST_SCORED_SHARE = 0.5
_EARLY_SHARE = 0.6  # of the rows, where groups are held out too


class Timeline(NamedTuple):
    """The period of each of some rows, and whether their keys stand for groups that must be new too."""

    periods: Array
    has_groups: bool

    def take(self, positions: Array | slice) -> "Timeline":
        """That of some of the rows."""
        return self._replace(periods=self.periods[positions])


class Periods(NamedTuple):
    """The times at which the periods after the first begin."""

    starts: Array

    @classmethod
    def of(cls, times: Array, count: int = PERIODS) -> Self:
        """At most `count` periods for rows with these times, of which some may be NaN."""
        return cls(_cuts(times[~np.isnan(times)], np.arange(1, count) / count))

    @property
    def are_many(self) -> bool:
        """Whether there are enough to serve as the rows' keys, and so as the parts of the jackknife."""
        return len(self.starts) + 1 >= _FEWEST_PARTS

    def numbers(self, times: Array) -> Array:
        """The period of each time."""
        return np.where(np.isnan(times), NO_PERIOD, np.searchsorted(self.starts, times, side="right"))

    def keys(self, times: Array) -> Array:
        """A key for each time, which the rows of one period share."""
        return (self.numbers(times) - NO_PERIOD).astype(np.uint64)


def _cuts(values: Array, shares: Array) -> Array:
    """The distinct values that have about these shares of all before them. If the values differ, there is one."""
    values = np.sort(values)
    later = values[values > values[:1]]
    if not len(later):
        return later
    cuts = np.unique(values[(shares * len(values)).astype(np.intp)])
    return cuts[cuts >= later[0]] if cuts[-1] >= later[0] else later[:1]


class Folds(NamedTuple):
    """For each of some rows, the fold in which it is scored, and the folds whose models learn from it.

    The final model has the number after the last fold's, and learns from every row.
    """

    scored_in: Array
    learners: Array  # a byte whose bit k is set if model k learns from the row

    @classmethod
    def exclusive(cls, scored_in: Array) -> Self:
        """The folds in which every model learns from all rows but its own."""
        return cls(scored_in, ~(1 << scored_in).astype(np.uint8))

    def take(self, positions: Array | slice) -> "Folds":
        """Those of some of the rows."""
        return Folds(self.scored_in[positions], self.learners[positions])

    def is_training(self, fold: int) -> Array:
        """A mask of the rows that a fold's model learns from."""
        return learns_from(self.learners, fold)


def learns_from(learners: Array | int, fold: int) -> Array:
    """Whether a fold's model learns from rows that have this byte of `Folds.learners`."""
    return np.bitwise_and(learners, 1 << fold) > 0


class FoldSplitter(NamedTuple):
    """Gives the folds of any rows from their keys and periods. It is made from a sample, or from all rows."""

    n_folds: int
    assigner: FoldAssigner | None  # unless time alone decides
    starts: Array | None  # in a forward design, the first period that each fold scores
    hands: Array | None  # where there are both, the assigner's fold that each of ours holds out

    @classmethod
    def of(cls, y: Array, keys: Array, timeline: Timeline | None, *, are_classes: bool, seed: int) -> Self:
        """The splitter of some rows. It is an error if none of them can be held out."""
        if timeline is not None and not timeline.has_groups:
            shares = np.linspace(_FIRST_SCORED_SHARE, 1, FOLDS, endpoint=False)
            starts = _starts(timeline.periods, shares)
            return cls(len(starts), None, starts, None)
        assigner = FoldAssigner.of_sample(y, keys, are_classes=are_classes, seed=seed)
        if assigner.n_folds == 1:
            raise DataError(
                f"all rows are in one group, so none can be held out; choose another {option('group')}"
            )
        if timeline is None:
            return cls(assigner.n_folds, assigner, None, None)
        (start,) = _starts(timeline.periods, np.array([_EARLY_SHARE]))
        dealt = assigner.folds_of(keys)
        of_early_rows = np.unique(dealt[(timeline.periods != NO_PERIOD) & (timeline.periods < start)])
        hands = [
            hand for hand in np.unique(dealt[timeline.periods >= start]) if (of_early_rows != hand).any()
        ]
        if not hands:
            raise DataError(
                f"no group has later rows than another; leave out {option('group')} or {option('time')}"
            )
        return cls(len(hands), assigner, np.full(len(hands), start), np.array(hands))

    @property
    def is_forward(self) -> bool:
        """Whether every model learns only from rows that are earlier than those on which it is scored."""
        return self.starts is not None

    def folds_of(self, keys: Array, timeline: Timeline | None) -> Folds:
        """The folds of rows with these keys, and in a forward design these periods."""
        dealt = None if self.assigner is None else self.assigner.folds_of(keys)
        if self.starts is None or timeline is None:
            assert dealt is not None
            return Folds.exclusive(dealt)
        periods = timeline.periods
        scored_in = np.full(len(keys), UNSCORED)
        learners = np.full(len(keys), 0xFF, np.uint8)
        for fold, start in enumerate(self.starts):
            is_scored = periods >= start  # a later fold takes its own rows back
            is_barred = is_scored | (periods == NO_PERIOD)
            if self.hands is not None:
                is_scored &= dealt == self.hands[fold]
                is_barred |= dealt == self.hands[fold]
            scored_in[is_scored] = fold
            learners[is_barred] -= 1 << fold
        return Folds(scored_in, learners)


def _starts(periods: Array, shares: Array) -> Array:
    starts = _cuts(periods[periods != NO_PERIOD], shares)
    if not len(starts):
        raise DataError(
            f"no row is later than another, so none can be held out; choose another {option('time')}"
        )
    return starts
