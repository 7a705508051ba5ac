"""What an encoding must know of a column, in a form that can be merged block by block."""

from collections import Counter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nearline.runtime.arrays import Array
from nearline.tables.columns.features import Column, Text

# Beyond this many, the rarest categories are forgotten as blocks are merged, so that memory stays bounded.
_MOST_COUNTED = 20_000


class Numbers(NamedTuple):
    """Of the values that are not missing. For a matrix, each field has an entry for each column."""

    filled: Any
    mean: Any
    deviation: Any
    least: Any
    most: Any

    @classmethod
    def of(cls, values: Array) -> "Numbers":
        least, most = (end.reduce(values, initial=np.nan) for end in (np.fmin, np.fmax))
        unit = np.ldexp(0.5, np.frexp(np.fmax(np.fmax(-least, most), 0))[1])  # so that squares stay in range
        scaled, missing = values / unit, np.isnan(values)
        filled = len(values) - np.count_nonzero(missing, axis=0 if values.ndim > 1 else None)
        scaled[missing] = 0
        scaled -= (mean := scaled.sum(axis=0) / np.maximum(filled, 1))
        scaled[missing] = 0
        deviation = np.sqrt(np.square(scaled, out=scaled).sum(axis=0) / np.maximum(filled, 1))
        return cls(filled, mean * unit, deviation * unit, least, most)

    def merge(self, other: "Numbers") -> "Numbers":
        filled = self.filled + other.filled
        share, half_gap = other.filled / np.maximum(filled, 1), other.mean / 2 - self.mean / 2
        within = np.hypot(np.sqrt(1 - share) * self.deviation, np.sqrt(share) * other.deviation)
        return Numbers(
            filled,
            (self.mean / 2 + share * half_gap) * 2,
            np.hypot(within, 2 * np.sqrt(share * (1 - share)) * half_gap),
            np.fmin(self.least, other.least),
            np.fmax(self.most, other.most),
        )

    def is_constant(self) -> bool:
        return not self.least < self.most


class Categories(NamedTuple):
    rows: int
    counts: Counter[str]

    @classmethod
    def of(cls, column: Text) -> "Categories":
        counts = zip(column.categories, np.bincount(column.codes).tolist(), strict=False)
        return cls(len(column.codes), +Counter(dict(counts)))

    def merge(self, other: "Categories") -> "Categories":
        counts = self.counts + other.counts
        if len(counts) > _MOST_COUNTED:
            counts = Counter(dict(counts.most_common(_MOST_COUNTED // 2)))
        return Categories(self.rows + other.rows, counts)

    def is_constant(self) -> bool:
        return len(self.counts) < 2


Tallies: TypeAlias = dict[str, Any]  # `Numbers` or `Categories`, by column


def tallied(columns: dict[str, Column]) -> Tallies:
    return {name: Categories.of(c) if isinstance(c, Text) else Numbers.of(c) for name, c in columns.items()}
