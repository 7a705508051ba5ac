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
    X: Any
    y: Any = None
    weights: Array | None = None


def checked_rows(
    model: Estimator, X: Any, y: Any, sample_weight: Any, read: TargetReader | None, first: bool = True
) -> Parts[Block]:
    """On the `first` call the model learns its columns. Partitions are checked as they are visited."""
    name = type(model).__name__

    def block(X: Any, y: Any, weights: Any, may_weigh_nothing: bool) -> Block:
        rows = X.shape[0]
        return Block(X, read(name, y, rows) if read else None, row_weights(weights, rows, may_weigh_nothing))

    if not is_dask(X):
        return Parts(block(model._input(X, reset=first), y, sample_weight, not first))
    from nearline.cluster.collections import example_row, side_by_side

    if read and y is None:
        read(name, y, 0)  # raises
    model._input(example_row(X), reset=first)
    blank = model._blank()
    return side_by_side(X, y=y if read else None, sample_weight=sample_weight).map(
        lambda part: block(blank._input(part[0], reset=False), part[1], part[2], True)
    )


def with_class_numbers(rows: Parts[Block]) -> tuple[Array, Parts[Block]]:
    """The sorted classes, and the rows with each label's place among them."""
    if rows.is_local:
        block = rows.whole()
        classes, codes = number_classes(block.y)
        return classes, Parts(block._replace(y=codes))
    return with_known_classes(rows, rows.map_reduce(lambda block: np.unique(block.y), np.union1d), None)


def with_known_classes(rows: Parts[Block], classes: Any, known: Array | None) -> tuple[Array, Parts[Block]]:
    """The same for `partial_fit`, whose `classes` must be those `known` from its first call."""
    known = continued_classes(classes, known)

    def numbered(block: Block) -> Block:
        return block._replace(y=places_among(known, block.y))

    return known, rows.map(numbered)


class Survey:
    """What a basis asks of the rows of positive weight. Each answer takes a pass, so it is remembered."""

    def __init__(self, rows: Parts[Block], columns: int) -> None:
        self._rows, self.columns = rows, columns
        self._samples: dict[bytes, Block] = {}

    @cached_property
    def _firsts(self) -> list[int]:
        return list(accumulate((count or 0 for count in self._rows.each(_checked_count)), initial=0))

    @property
    def count(self) -> int:
        check_some_weight(self._firsts[-1])
        return self._firsts[-1]

    @cached_property
    def extent(self) -> Array:
        """The least and the most of each column."""
        return self._rows.map_reduce(
            _extent, lambda a, b: np.array([np.fmin(a[0], b[0]), np.fmax(a[1], b[1])])
        )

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


def _extent(block: Block) -> Array:
    X, _, weights = block
    if weights is not None and not weights.any():
        return np.full((2, X.shape[1]), np.nan)
    where: Any = True if weights is None else weights > 0
    some = X[0 if weights is None else np.argmax(weights)]
    pairs = [
        (c.min(where=where, initial=v), c.max(where=where, initial=v)) for c, v in zip(X.T, some, strict=True)
    ]
    return np.array(pairs, np.float64).T


def _picked(numbers: Array, block: Block, first: int) -> Block:
    X, _, weights = block
    places = numbers[numbers >= first] - first
    if weights is None:
        return Block(X[places[places < len(X)]].astype(np.float64))
    live = np.flatnonzero(weights)
    rows = live[places[places < len(live)]]
    return Block(X[rows].astype(np.float64), None, weights[rows])


def _stacked(a: Block, b: Block) -> Block:
    weights = None if a.weights is None or b.weights is None else np.concatenate([a.weights, b.weights])
    return Block(np.concatenate([a.X, b.X]), None, weights)
