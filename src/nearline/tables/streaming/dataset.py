"""The rows that models are compared on, in one form for memory, files and a cluster."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.parallel.parts import Parts
from nearline.tables.columns.features import Bystander, Column
from nearline.tables.columns.problem import Problem
from nearline.tables.columns.rows import Skipped
from nearline.tables.columns.tallies import Numbers, Tallies, tallied
from nearline.tables.scoring.copies import find_copies, group_numbers, joined_groups
from nearline.tables.scoring.splits import Periods, Timeline

R = TypeVar("R")


class RowBlock(NamedTuple):
    """The usable rows of one block of a table. There may be none."""

    columns: dict[str, Column]
    y: Array  # floats, or for classes their numbers
    keys: Array  # 64-bit words; rows with one key belong in one fold
    timeline: Timeline | None  # if the rows have a time
    skipped: Skipped
    weights: Array | None = None
    clusters: Array | None = (
        None  # a word for each row's group. Unlike a key, it is not shared with the row's copies
    )


class RowBlocks(NamedTuple):
    """All the blocks of a table. Each call of a method is one pass over them."""

    parts: Parts[Any]
    read: Callable[[Any], Iterable[RowBlock]]  # gives the blocks of a part, at least one

    def map_reduce(self, work: Callable[[RowBlock], R], merge: Callable[[R, R], R]) -> R:
        """The merged results of work on each block."""
        read = self.read  # the work may travel to a cluster, and must not take all the parts along
        return self.parts.map_reduce(lambda part: reduce(merge, map(work, read(part))), merge)

    def reduce_in_order(self, step: Callable[[RowBlock, R], R], state: R) -> R:
        """The state after it has been handed from each block to the next."""
        read = self.read

        def through_part(part: Any, state: R) -> R:
            for block in read(part):
                state = step(block, state)
            return state

        return self.parts.reduce_in_order(through_part, state)


class Census(NamedTuple):
    """Counts and tallies of the usable rows of a table."""

    n_rows: int
    tallies: Tallies  # of the features
    class_counts: Array  # empty for regression
    target: Numbers  # of no values for classification
    skipped: Skipped

    @classmethod
    def of(cls, block: RowBlock) -> Self:
        is_numeric = block.y.dtype.kind == "f"
        return cls(
            n_rows=len(block.y),
            tallies=tallied(block.columns),
            class_counts=np.empty(0, np.intp) if is_numeric else np.bincount(block.y),
            target=Numbers.of(block.y if is_numeric else np.empty(0)),
            skipped=block.skipped,
        )

    def merge(self, later: "Census") -> "Census":
        shorter, longer = sorted((self.class_counts, later.class_counts), key=len)
        return Census(
            n_rows=self.n_rows + later.n_rows,
            tallies={name: tally.merge(later.tallies[name]) for name, tally in self.tallies.items()},
            class_counts=longer + np.pad(shorter, (0, len(longer) - len(shorter))),
            target=self.target.merge(later.target),
            skipped=self.skipped.merge(later.skipped),
        )


class Dataset(NamedTuple):
    """A table's usable rows, with a census of them all and a sample that is held. In memory the sample is all."""

    blocks: RowBlocks
    census: Census
    problem: Problem  # the sample, with how the table is read
    sample: RowBlock  # the same rows, with their keys
    copies: Array  # for each row of the sample, a number that its copies share
    keeps_copies_together: bool  # whether copies also share a key


def held_dataset(problem: Problem) -> Dataset:
    """The dataset of a table in memory."""
    y = problem.target.values
    copies = find_copies(problem.columns, y)
    groups = group_codes(problem)
    keys, timeline = keys_and_timeline(copies, groups, problem.times)
    clusters = None if groups is None else group_numbers(groups)
    block = RowBlock(problem.columns, y, keys, timeline, problem.skipped, problem.weights, clusters)
    blocks = RowBlocks(Parts(block), read=lambda part: [part])
    census = blocks.map_reduce(Census.of, Census.merge)
    return Dataset(blocks, census, problem, block, copies, keeps_copies_together=True)


def group_codes(problem: Problem) -> Array | None:
    """A code for each row's group, or NaN if it names none. It is None if the user has named no column."""
    return None if problem.groups is None else Bystander.of(problem.groups, "text").values


def keys_and_timeline(
    copies: Array, groups: Array | None, times: Array | None
) -> tuple[Array, Timeline | None]:
    """The keys and the timeline of rows that are all at hand.

    A key is the number of a row's group, joined with those of its copies. With times and no groups, it is its period.
    """
    numbers = copies if groups is None else joined_groups(copies, group_numbers(groups))
    keys = numbers.astype(np.uint64)
    if times is None:
        return keys, None
    periods = Periods.of(times)
    if groups is None and periods.are_many:
        keys = periods.keys(times)
    return keys, Timeline(periods.numbers(times), has_groups=groups is not None)
