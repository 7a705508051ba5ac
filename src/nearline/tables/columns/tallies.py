"""What an encoding must know of a column, in a form that can be merged block by block."""

from collections import Counter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.parallel.threads import run, thread_count
from nearline.tables.columns.features import Column, Text

# Beyond this many, the rarest categories are forgotten as blocks are merged, so that memory stays bounded.
_MOST_COUNTED = 20_000
_GLANCE = 100
_FEWEST_SHARED_ROWS = 50_000


class Numbers(NamedTuple):
    """The count, mean, deviation and range of a column's numbers that are not missing.

    For a matrix, each field has an entry for each column. No step overflows, whatever the size of the numbers.
    """

    filled: Any
    mean: Any
    deviation: Any
    least: Any
    most: Any

    @classmethod
    def of(cls, values: Array) -> "Numbers":
        least = np.fmin.reduce(values, initial=np.nan)
        most = np.fmax.reduce(values, initial=np.nan)
        largest = np.fmax(np.fmax(-least, most), 0)
        unit = np.ldexp(0.5, np.frexp(largest)[1])  # a power of two, in which squares stay in range
        missing = np.isnan(values)
        if values.ndim == 1 and len(values) and not missing.any():  # the same steps, without those for gaps
            scaled = values / unit
            mean = scaled.sum() / len(values)
            scaled -= mean
            deviation = np.sqrt(np.square(scaled, out=scaled).sum() / len(values))
            return cls(len(values), mean * unit, deviation * unit, least, most)
        filled = len(values) - np.count_nonzero(missing, axis=0 if values.ndim > 1 else None)
        scaled = values / unit
        scaled[missing] = 0
        mean = scaled.sum(axis=0) / np.maximum(filled, 1)
        scaled -= mean
        scaled[missing] = 0
        deviation = np.sqrt(np.square(scaled, out=scaled).sum(axis=0) / np.maximum(filled, 1))
        return cls(filled, mean * unit, deviation * unit, least, most)

    def merge(self, other: "Numbers") -> "Numbers":
        """The tally of both. Their variance is that within each, plus that between their means."""
        filled = self.filled + other.filled
        share = other.filled / np.maximum(filled, 1)
        half_gap = other.mean / 2 - self.mean / 2  # the whole gap could overflow
        within = np.hypot(np.sqrt(1 - share) * self.deviation, np.sqrt(share) * other.deviation)
        between = 2 * np.sqrt(share * (1 - share)) * half_gap
        return Numbers(
            filled=filled,
            mean=(self.mean / 2 + share * half_gap) * 2,
            deviation=np.hypot(within, between),
            least=np.fmin(self.least, other.least),
            most=np.fmax(self.most, other.most),
        )

    def is_constant(self) -> bool:
        """Whether the column has one value, or none."""
        return not self.least < self.most


class FeatureNumbers(Numbers):
    """The `Numbers` of one feature, with how many of its cells are missing, and whether any number is not whole."""

    missing: int
    has_fractions: bool

    @classmethod
    def of(cls, values: Array) -> "FeatureNumbers":
        tally = cls(*Numbers.of(values))
        tally.missing = len(values) - int(tally.filled)
        tally.has_fractions = has_fractions(values)
        return tally

    def merge(self, other: Numbers) -> "FeatureNumbers":
        assert isinstance(other, FeatureNumbers)
        tally = FeatureNumbers(*super().merge(other))
        tally.missing = self.missing + other.missing
        tally.has_fractions = self.has_fractions or other.has_fractions
        return tally


def has_fractions(values: Array) -> bool:
    """Whether any number is not whole. The first few mostly tell."""
    return any((np.floor(part) < part).any() for part in (values[:_GLANCE], values))


class Categories(NamedTuple):
    """How often each category occurs in a column of text."""

    rows: int
    counts: Counter[str]

    @classmethod
    def of(cls, column: Text) -> "Categories":
        counts = zip(column.categories, np.bincount(column.codes).tolist(), strict=False)
        return cls(len(column.codes), Counter({category: count for category, count in counts if count}))

    def merge(self, other: "Categories") -> "Categories":
        counts = self.counts + other.counts
        if len(counts) > _MOST_COUNTED:
            counts = Counter(dict(counts.most_common(_MOST_COUNTED // 2)))
        return Categories(self.rows + other.rows, counts)

    def is_constant(self) -> bool:
        """Whether the column has one category, or none."""
        return len(self.counts) < 2


Tallies: TypeAlias = dict[str, Any]  # `FeatureNumbers` or `Categories`, by column


def tallied(columns: dict[str, Column]) -> Tallies:
    """The tally of each column. Long ones are tallied side by side."""
    tallies: Tallies = dict.fromkeys(columns)

    def tally(name: str) -> None:
        column = columns[name]
        tallies[name] = Categories.of(column) if isinstance(column, Text) else FeatureNumbers.of(column)

    are_long = any(
        not isinstance(each, Text) and len(each) >= _FEWEST_SHARED_ROWS for each in columns.values()
    )
    run(tally, list(columns), thread_count(None) if are_long else 1)
    return tallies
