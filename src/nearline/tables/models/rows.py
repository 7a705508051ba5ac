"""Training rows, as columns and as the matrix that a learner is given."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError
from nearline.tables.columns.encoding import Encoding
from nearline.tables.columns.features import Column, take
from nearline.tables.columns.tallies import Tallies, tallied
from nearline.tables.scoring.folds import assign_folds
from nearline.tables.scoring.scores import is_balanced
from nearline.tables.scoring.splits import FoldSplitter, Timeline

# Settings are chosen on about this many rows at most, and on a stream on at least the second number.
CHOOSING_ROWS = 5000
FEWEST_CHOOSING_ROWS = CHOOSING_ROWS // 5
# The folds in which settings are chosen, inside one fold's training rows.
INNER_FOLDS = 4
_FEWEST_FORWARD_ROWS = 4  # on either side of a split in time


def weights_at(weights: Array | None, positions: Array | slice) -> Array | None:
    """The weights of some rows, if the rows have any."""
    return None if weights is None else weights[positions]


class Splits:
    """For each fold, the positions of the rows to train on and of those to test on, made only when they are wanted."""

    def __init__(self, folds: Array) -> None:
        self._folds = folds

    def __getitem__(self, fold: int) -> tuple[Array, Array]:
        return np.flatnonzero(self._folds != fold), np.flatnonzero(self._folds == fold)

    def __len__(self) -> int:
        return int(self._folds.max()) + 1

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        return (self[fold] for fold in range(len(self)))


class EncodedRows(NamedTuple):
    """Encoded training rows, in a random order."""

    encoding: Encoding
    X: Array
    y: Array  # numbers, or the numbers of classes
    groups: Array  # rows with one number must be held out together
    scoring: str
    are_classes: bool
    n_rows: int  # how many rows the model will be fitted to; more than `len(y)` if these are a sample
    limit: int  # the bytes that one model may take
    shared: dict[str, Any]  # where learners that get these same rows leave work for each other
    timeline: Timeline | None = None
    weights: Array | None = None

    def weighting(self) -> dict[str, Array]:
        """The keyword of an estimator's `fit` for the weights, if the rows have any."""
        return {} if self.weights is None else {"sample_weight": self.weights}

    def is_balanced(self) -> bool:
        """Whether the scoring gives each class the same say."""
        return is_balanced(self.scoring)

    def has_one_group(self) -> bool:
        """Whether no row can be held out from the others."""
        return bool(np.ptp(self.groups) == 0)

    def is_wide(self) -> bool:
        """Whether the model will have under two rows for each column, so that it needs a penalty."""
        return self.n_rows < 2 * self.X.shape[1]

    def forward_splits(self) -> list[tuple[Array, Array]]:
        """The splits forward in time, the latest first. There are none without a time, or if it cannot be cut."""
        splits = []
        if self.timeline is not None:
            with suppress(DataError):
                keys = self.groups.astype(np.uint64)
                splitter = FoldSplitter.of(self.y, keys, self.timeline, are_classes=self.are_classes, seed=0)
                folds = splitter.folds_of(keys, self.timeline)
                splits = [
                    (np.flatnonzero(folds.is_training(fold)), np.flatnonzero(folds.scored_in == fold))
                    for fold in reversed(range(splitter.n_folds))
                ]
        return [split for split in splits if min(map(len, split)) >= _FEWEST_FORWARD_ROWS][:INNER_FOLDS]

    def splits(self, n_folds: int = INNER_FOLDS) -> Splits | list[tuple[Array, Array]]:
        """The forward splits if there are any, and else those of some stratified folds."""
        return self.forward_splits() or Splits(
            assign_folds(self.y, self.groups, are_classes=self.are_classes, seed=0, n_folds=n_folds)
        )

    def thinned(self) -> "EncodedRows":
        """The first rows, which are enough to choose settings on."""
        first = slice(CHOOSING_ROWS)
        timeline = self.timeline and self.timeline.take(first)
        return self._replace(
            X=self.X[first],
            y=self.y[first],
            groups=self.groups[first],
            shared={},
            timeline=timeline,
            weights=weights_at(self.weights, first),
        )


class TrainingRows(NamedTuple):
    """Training rows that are not encoded yet, since each learner has its own encoding."""

    columns: dict[str, Column]
    kinds: dict[str, str]  # of each column
    y: Array
    groups: Array
    scoring: str
    are_classes: bool
    limit: int
    shared: dict[str, Any]  # it goes with every encoding of these rows
    timeline: Timeline | None = None
    weights: Array | None = None

    def take(self, positions: Array) -> "TrainingRows":
        """The rows at these positions, which share nothing with these."""
        columns = {name: take(column, positions) for name, column in self.columns.items()}
        return self._replace(
            columns=columns,
            y=self.y[positions],
            groups=self.groups[positions],
            shared={},
            timeline=self.timeline and self.timeline.take(positions),
            weights=weights_at(self.weights, positions),
        )

    def with_only(self, names: Iterable[str]) -> "TrainingRows":
        """The same rows with only some columns."""
        columns = {name: self.columns[name] for name in names}
        return self._replace(columns=columns, kinds={name: self.kinds[name] for name in columns}, shared={})

    def tallies(self) -> Tallies:
        """The tally of each column, which is made once for all learners."""
        if "tallies" not in self.shared:
            self.shared["tallies"] = tallied(self.columns)
        return self.shared["tallies"]

    def keep_matrix(self, encoding: Encoding) -> None:
        """Encode all these rows now, for `matrix` to answer from."""
        self.shared["matrix"] = (encoding, self.matrix(encoding))

    def matrix(self, encoding: Encoding, positions: Array | None = None) -> Array:
        """The encoded rows at some positions, or all."""
        kept_encoding, kept = self.shared.get("matrix", (None, None))
        if kept_encoding == encoding:
            return kept if positions is None else kept.take(positions, axis=0)
        return encoding.matrix((self if positions is None else self.take(positions)).columns)

    def encoded(self, encoding: Encoding, n_rows: int | None = None) -> EncodedRows:
        """The rows as a matrix. `n_rows` is the size of the table, if they are a sample that stands for it."""
        return EncodedRows(
            encoding=encoding,
            X=self.matrix(encoding),
            y=self.y,
            groups=self.groups,
            scoring=self.scoring,
            are_classes=self.are_classes,
            n_rows=len(self.y) if n_rows is None else n_rows,
            limit=self.limit,
            shared=self.shared,
            timeline=self.timeline,
            weights=self.weights,
        )
