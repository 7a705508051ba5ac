"""The checked arguments of `fit`: one block of rows in memory, or one for each of Dask's partitions."""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from nearline.estimators.base import Estimator
from nearline.estimators.targets import (
    check_some_weight,
    continued_classes,
    number_classes,
    places_among,
    row_weights,
)
from nearline.runtime.arrays import Array, check_finite
from nearline.runtime.errors import ArgumentError
from nearline.runtime.parallel.parts import Parts, is_dask

TargetReader = Callable[[str, Any, int], Any]  # from the model's name, y and the number of rows


class Block(NamedTuple):
    """Some checked rows, with their targets and sample weights if they have any."""

    X: Any
    y: Any = None
    weights: Array | None = None


def checked_rows(
    model: Estimator, X: Any, y: Any, sample_weight: Any, read: TargetReader | None, first: bool = True
) -> Parts[Block]:
    """The checked rows, in parts. Partitions are checked as they are visited.

    `read` checks the targets, if the model has any. On the `first` call the model learns its columns.
    """
    name = type(model).__name__

    def block(X: Any, y: Any, weights: Any, *, may_all_be_zero: bool) -> Block:
        targets = read(name, y, X.shape[0]) if read else None
        return Block(X, targets, row_weights(weights, X.shape[0], may_all_be_zero=may_all_be_zero))

    if not is_dask(X):
        return Parts(block(model._input(X, reset=first), y, sample_weight, may_all_be_zero=not first))
    from nearline.cluster.collections import example_row, side_by_side

    if read and y is None:
        read(name, y, 0)  # raises
    model._input(example_row(X), reset=first)
    blank = model._blank()

    def checked_partition(part: tuple[Any, ...]) -> Block:
        rows, targets, weights = part
        return block(blank._input(rows, reset=False), targets, weights, may_all_be_zero=True)

    return side_by_side(X, y=y if read else None, sample_weight=sample_weight).map(checked_partition)


def with_class_numbers(rows: Parts[Block]) -> tuple[Array, Parts[Block]]:
    """The sorted classes, and the rows with each label's place among them."""
    if rows.is_local:
        block = rows.whole()
        classes, codes = number_classes(block.y)
        return classes, Parts(block._replace(y=codes))
    classes = rows.map_reduce(lambda block: np.unique(block.y), np.union1d)
    return with_known_classes(rows, classes, known=None)


def with_known_classes(rows: Parts[Block], classes: Any, known: Array | None) -> tuple[Array, Parts[Block]]:
    """The classes for a call of `partial_fit`, and the rows with each label's place among them.

    Its `classes` must be those `known` from its first call, if any.
    """
    known = continued_classes(classes, known)

    def numbered(block: Block) -> Block:
        return block._replace(y=places_among(known, block.y))

    return known, rows.map(numbered)


class Survey:
    """What a basis asks of the rows of positive weight. Each answer takes a pass, so it is remembered."""

    def __init__(self, rows: Parts[Block], columns: int) -> None:
        self._rows = rows
        self.columns = columns
        self._samples: dict[bytes, Block] = {}

    @cached_property
    def _firsts(self) -> list[int]:
        """The number of each part's first row, and last the number of rows."""
        return list(accumulate((count or 0 for count in self._rows.each(_checked_count)), initial=0))

    @property
    def count(self) -> int:
        """The number of rows of positive weight."""
        check_some_weight(self._firsts[-1])
        return self._firsts[-1]

    @cached_property
    def extent(self) -> Array:
        """The least and the most of each column, (2, columns)."""
        return self._rows.map_reduce(extent_of, joined_extent)

    def sample(self, numbers: Array) -> Block:
        """The rows with these rising numbers, as float64."""
        if (key := numbers.tobytes()) not in self._samples:
            picked = self._rows.map(partial(_picked, numbers), self._firsts[:-1])
            self._samples[key] = picked.map_reduce(lambda block: block, _stacked)
        return self._samples[key]


def _checked_count(block: Block) -> int:
    if not isinstance(block.X, np.ndarray):
        raise ArgumentError("a basis needs dense input, not sparse; pass X.toarray()")
    check_finite(block.X, "X")
    return len(block.X) if block.weights is None else int(np.count_nonzero(block.weights))


def extent_of(block: Block) -> Array:
    """The least and the most of each column, among the rows of positive weight. NaN if there are none."""
    weights = block.weights
    if weights is not None and not weights.any():
        return np.full((2, block.X.shape[1]), np.nan)
    counts: Any = True if weights is None else weights > 0
    one_row = block.X[0 if weights is None else np.argmax(weights)]
    pairs = [
        (column.min(where=counts, initial=value), column.max(where=counts, initial=value))
        for column, value in zip(block.X.T, one_row, strict=True)
    ]
    return np.array(pairs, np.float64).T


def joined_extent(one: Array, other: Array) -> Array:
    """The extent of two sets of rows together."""
    least, most = one
    other_least, other_most = other
    return np.array([np.fmin(least, other_least), np.fmax(most, other_most)])


def _picked(numbers: Array, block: Block, first: int) -> Block:
    """Those of the rows with these numbers that are in a block, whose own rows are numbered from `first`."""
    places = numbers[numbers >= first] - first
    if block.weights is None:
        return Block(block.X[places[places < len(block.X)]].astype(np.float64))
    counted = np.flatnonzero(block.weights)
    rows = counted[places[places < len(counted)]]
    return Block(block.X[rows].astype(np.float64), weights=block.weights[rows])


def _stacked(a: Block, b: Block) -> Block:
    weights = None if a.weights is None or b.weights is None else np.concatenate([a.weights, b.weights])
    return Block(np.concatenate([a.X, b.X]), weights=weights)
