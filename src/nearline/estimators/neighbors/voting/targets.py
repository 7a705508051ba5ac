"""What each training row votes for, and how much it counts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError
from nearline.runtime.saved import Fields

_LARGEST_WEIGHT = 1e290  # so that the weights of as many rows as memory holds have a finite sum


class Holdout(NamedTuple):
    """Group numbers for queries that are training rows. No row votes on a query of its own group."""

    of_queries: Array
    of_rows: Array
    usual_size: int = 1  # of a group: the first search takes this many spare neighbours


@dataclass(frozen=True, eq=False, kw_only=True)
class RowTargets:
    """The targets and weights of the training rows. Adding rows gives a new object, so threads can share one.

    The arrays may run on past `count`, as room for more rows. After a fit on Dask input each shard has the targets of
    its own rows, and the model has none: it keeps only what is true of all, such as the classes.
    """

    values: Array  # (rows, outputs): numbers, or class numbers
    sample_weights: Array | None
    count: int
    has_silent_rows: bool  # whether a row may have weight 0, and so no vote

    def decoded(self, values: Array) -> Array:
        """Some rows of `values`, in the form in which the user gave them."""
        raise NotImplementedError

    def state(self) -> Fields:
        """The fields of a model file."""
        return {"sample_weights": None if self.sample_weights is None else self.sample_weights[: self.count]}

    def weights_of(self, rows: Array, holdout: Holdout | None = None) -> Array | None:
        """How much each of these rows counts, or None if all count 1.

        `holdout.of_queries` gives, for each of the rows, the group that it votes on.
        """
        return None if self.sample_weights is None else self.sample_weights[rows]

    def can_vote(self, rows: Array | None = None) -> Array:
        """Whether each of these rows, or of all, has a vote."""
        rows = np.arange(self.count) if rows is None else rows
        weights = self.weights_of(rows) if self.has_silent_rows else None
        return np.ones(rows.shape, bool) if weights is None else weights != 0

    def total_weight(self) -> float:
        """The sum of the sample weights."""
        return self.count if self.sample_weights is None else float(self.sample_weights[: self.count].sum())

    def subset(self, rows: Array) -> Self:
        """The targets of a fit on only these rows."""
        weights = None if self.sample_weights is None else self.sample_weights[rows]
        return replace(self, **row_fields(self.values[rows], weights))

    def without_rows(self) -> Self:
        """Only what is true of all rows, which is small enough to send."""
        return replace(self, values=self.values[:0].copy(), sample_weights=None, count=0)

    def joined(self, others: Sequence[Self]) -> Self:
        """What is true of all shards, from each one's `without_rows()`."""
        return self

    def as_part_of(self, whole: Self, rows: Array) -> tuple[Array, Array | None]:
        """The values and weights that these rows of a shard have in the `whole` model."""
        return self.values[rows], self.weights_of(rows)

    def _with_more(self, values: Array, weights: Array | None) -> Self:
        _check_summable(weights)
        all_weights = None
        if weights is not None or self.sample_weights is not None:
            known = np.ones(self.count) if self.sample_weights is None else self.sample_weights
            all_weights = _appended(known, self.count, np.ones(len(values)) if weights is None else weights)
        return replace(
            self,
            values=_appended(self.values, self.count, values),
            sample_weights=all_weights,
            count=self.count + len(values),
            has_silent_rows=self.has_silent_rows or has_zero(weights),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class NumericTargets(RowTargets):
    """The targets of a regressor."""

    row_shape: tuple[int, ...]  # of one row of y: () or (outputs,)

    @classmethod
    def of(cls, y: Array, weights: Array | None) -> Self:
        """The targets for checked float64 `y` and checked weights, which are copied."""
        return cls(row_shape=y.shape[1:], **row_fields(y.reshape(len(y), -1), weights))

    def decoded(self, values: Array) -> Array:
        return np.ascontiguousarray(values).reshape(-1, *self.row_shape)

    def state(self) -> Fields:
        return super().state() | {"targets": self.decoded(self.values[: self.count])}

    def extended(self, y: Array, weights: Array | None) -> Self:
        """New targets, with these rows after ours."""
        values = y.reshape(len(y), -1)
        outputs = math.prod(self.row_shape)
        if values.shape[1] != outputs:
            raise DataError(f"y has {values.shape[1]} outputs, but had {outputs} before")
        return self._with_more(values, weights)


def row_fields(values: Array, weights: Array | None) -> Fields:
    """The fields of `RowTargets`, with copies of the arrays."""
    _check_summable(weights)
    return {
        "values": values.copy(),
        "sample_weights": None if weights is None else weights.copy(),
        "count": len(values),
        "has_silent_rows": has_zero(weights),
    }


def has_zero(weights: Array | None) -> bool:
    """Whether any weight is 0. None stands for weights of 1."""
    return weights is not None and not weights.all()


def _check_summable(weights: Array | None) -> None:
    if weights is not None and weights.max() > _LARGEST_WEIGHT:
        raise DataError("sample_weight is too large to be added up; scale it down")


def _appended(room: Array, used: int, more: Array) -> Array:
    """An array with `more` after the first `used` rows of `room`.

    Spare room is filled in place, where no earlier state of the model looks. When it runs out it is doubled.
    """
    if used + len(more) > len(room) or not room.flags.writeable:
        return np.concatenate([room[:used], more, np.zeros_like(room[:used])])
    room[used : used + len(more)] = more
    return room
