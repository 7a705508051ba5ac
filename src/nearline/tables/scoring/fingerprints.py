"""Recognising a model's training rows, or its groups, in another table, without keeping them.

A model keeps a hash of each, or of a random share of them. A new row may also equal a training row by chance, where
the columns have few values. How often it does is estimated from how often the training rows equal each other,
and from how often they would if the columns were independent.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.saved import Fields, saved_array
from nearline.tables.columns.features import Column, Text, take
from nearline.tables.columns.problem import Problem
from nearline.tables.scoring.copies import row_hashes, scrambled, sorted_counts, value_hashes

_MOST_KEPT = 20_000  # which keeps a model file small
_CHANCE_DEVIATIONS = 3
_NEGLIGIBLE_MATCHES = 1e-12
_NEGLIGIBLE_SHARE = 0.05  # of the matches, for those by chance
_ROOM_FOR_RELATED_COLUMNS = 10
_UNLIKELY = 1e-3  # that chance gives any match at all


class Fingerprints(NamedTuple):
    """Hashes of some of a training table's rows."""

    words: Array  # sorted and distinct
    coverage: float  # the share of the training rows that have one of them
    chance: float  # the share of new rows that would

    @classmethod
    def of(cls, hashes: Array, sampled_share: float, chance: float = 0) -> Self:
        """Those of rows with these hashes, which are a share of all, and which a new row has this chance to match."""
        hashes = _mixed(hashes)
        words = sorted_counts(hashes)[0][:_MOST_KEPT]
        kept_share = float(np.mean(hashes <= words[-1]))
        return cls(words, sampled_share * kept_share, chance * kept_share)

    def count_among(self, hashes: Array) -> int:
        """How many of some rows have the hash of a training row."""
        return int(np.isin(_mixed(hashes), self.words).sum())

    def estimate(self, matches: int, n_rows: int) -> int:
        """About how many of some rows are training rows, if so many match. It is 0 where chance explains them."""
        expected = self.chance * n_rows
        # The chance is itself an estimate, from pairs of rows.
        variance = expected * (1 - self.chance) * (1 + 2 * n_rows / max(len(self.words), 1))
        if matches <= expected + _CHANCE_DEVIATIONS * math.sqrt(variance) + (expected > _UNLIKELY):
            return 0
        if self.coverage == 1 and expected < _NEGLIGIBLE_SHARE * matches:
            return matches
        return min(n_rows, round((matches - expected) / self.coverage / (1 - self.chance)))

    def saved(self) -> Fields:
        return {"words": self.words, "coverage": self.coverage, "chance": self.chance}

    @classmethod
    def restored(cls, state: Fields) -> Self:
        return cls(
            words=saved_array(state, "words", (None,), "i"),
            coverage=arguments.number("coverage", state["coverage"], 1e-30, 1, "[]"),
            chance=arguments.number("chance", state["chance"], 0, 1, "[]"),
        )


class TrainingMarks(NamedTuple):
    """The fingerprints of a training table's rows and of its groups. A model from an older file has neither."""

    rows: Fingerprints | None
    groups: Fingerprints | None

    @classmethod
    def of(cls, problem: Problem, copies: Array, sampled_share: float) -> Self:
        """Those of a problem that has this share of its table's rows. A sample is taken to show all the groups."""
        n_rows = len(copies)
        rows = np.random.default_rng(0).choice(n_rows, min(n_rows, _MOST_KEPT), replace=False)
        columns = {name: take(column, rows) for name, column in problem.columns.items()}
        y = problem.target.values[rows]
        hashes = record_hashes(feature_hashes(columns), y)
        chance = _chance_of_match([y, *columns.values()], hashes, copies[rows])
        groups = None
        if problem.groups is not None and len(named := group_hashes(problem.groups)[1]):
            groups = Fingerprints.of(named, sampled_share=1)
        return cls(Fingerprints.of(hashes, sampled_share * len(rows) / n_rows, chance), groups)

    def saved(self) -> Fields:
        return {name: each and each.saved() for name, each in self._asdict().items()}

    @classmethod
    def restored(cls, state: Fields) -> Self:
        return cls(
            *(None if state[name] is None else Fingerprints.restored(state[name]) for name in cls._fields)
        )


def _chance_of_match(columns: list[Column], hashes: Array, copies: Array) -> float:
    """The share of new rows that equal one of these by chance. Copies of one record have one number."""
    n_rows = len(hashes)
    expected = float(n_rows)  # matches of one row, if the columns are independent
    for column in columns:
        if expected > _NEGLIGIBLE_MATCHES:
            _, counts = sorted_counts(column.codes if isinstance(column, Text) else column)
            expected *= float(counts @ (counts - 1)) / (n_rows * (n_rows - 1))
    if_independent = -math.expm1(-expected)
    if not _share_with_twin(hashes):
        return if_independent
    _, firsts = np.unique(copies, return_index=True)
    # Rows that were taken for copies may be chance too, as far as related columns could make it so.
    with_copies = min(_share_with_twin(hashes), _ROOM_FOR_RELATED_COLUMNS * if_independent)
    return max(if_independent, _share_with_twin(hashes[firsts]), with_copies)


def _share_with_twin(hashes: Array) -> float:
    _, counts = sorted_counts(hashes)
    return float(counts[counts > 1].sum() / len(hashes))


def feature_hashes(columns: dict[str, Column]) -> Array:
    """A word for each row, from its features alone."""
    first = next(iter(columns.values()))
    return row_hashes(columns, np.zeros(len(first.codes if isinstance(first, Text) else first)))


def record_hashes(of_features: Array, y: Array) -> Array:
    """A word for each row, from that of its features and from its target."""
    return scrambled(of_features, salt=0) + value_hashes(y.astype(np.float64))


def group_hashes(groups: Text) -> tuple[Array, Array]:
    """A mask of the rows that name a group, and a word for the group of each of those."""
    is_named = groups.is_filled()
    return is_named, value_hashes(groups)[is_named]


def _mixed(hashes: Array) -> Array:
    """Words of which the lowest are a random choice."""
    return scrambled(hashes, salt=0).view(np.int64)
