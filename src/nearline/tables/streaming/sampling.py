"""The first pass over a table that is too large to hold: counting its rows, and drawing a sample.

Each row gets a pseudo-random priority from its place, and the lowest are kept. So any part can be drawn from by itself,
and the sample does not depend on who read what, or in which blocks. The few lowest of each value of the target are kept
too, as witnesses, so that no rare class is missed.
"""

from collections import Counter
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearline.runtime.arrays import Array
from nearline.tables.columns.target import MOST_CLASSES
from nearline.tables.reading.budget import Budget
from nearline.tables.reading.pieces import Piece
from nearline.tables.reading.sources import Source
from nearline.tables.reading.stacking import concatenated, finished, first_rows
from nearline.tables.reading.table import Table
from nearline.tables.scoring.copies import scrambled

_FILE_SHIFT = 40  # until the files' lengths are known, a row's number has its file in the bits from here
_WITNESSES = 3  # of each value, so that one is likely to be left if bad rows are skipped
# A target with more values cannot be classes, even if each has two spellings.
_MOST_WITNESSED_VALUES = 2 * MOST_CLASSES
_TOP_BIT = np.uint64(2**63)


class DrawnSample(NamedTuple):
    """A sample of a table's rows. They keep their order, and their numbers in the whole table."""

    table: Table
    is_random: Array  # a mask; the other rows are only witnesses
    rows_before: dict[int, int]  # for each file's number, how many rows the earlier files have


class _Pool(NamedTuple):
    """The rows that are kept of some blocks, and what else must be known of those blocks."""

    table: Table
    has_witnesses: bool
    counts: Counter[int]  # of each file's rows
    names: dict[int, str]  # of the files
    notes: list[tuple[str, str]]  # each with its file's name


class _Sampler(NamedTuple):
    """Makes and merges pools."""

    target: str
    seed: int
    budget: Budget

    def pool_of_piece(self, piece: Piece) -> _Pool:
        pools = (self._pool_of_block(piece.file, block) for block in piece.blocks(self.budget.block))
        return reduce(self.merge, pools)

    def _pool_of_block(self, file: int, block: Table) -> _Pool:
        pool = _Pool(
            table=replace(block, rows=block.rows + (file << _FILE_SHIFT)),
            has_witnesses=True,
            counts=Counter({file: len(block)}),
            names={file: block.source},
            notes=[(block.source, note) for note in block.notes],
        )
        return self._thinned(pool)

    def merge(self, left: _Pool, right: _Pool) -> _Pool:
        counts = left.counts.copy()
        counts.update(right.counts)  # unlike a sum, this keeps a file without rows
        pool = _Pool(
            table=concatenated([left.table, right.table]),
            has_witnesses=left.has_witnesses and right.has_witnesses,
            counts=counts,
            names=left.names | right.names,
            notes=left.notes + right.notes,
        )
        return self._thinned(pool)

    def _thinned(self, pool: _Pool) -> _Pool:
        table = pool.table
        priorities = self.priorities(table)
        is_kept = self.is_random(table, priorities)
        is_witness = _witnesses(self._target_of(table), priorities) if pool.has_witnesses else None
        if is_witness is not None:
            is_kept |= is_witness
        return pool._replace(table=table.take(np.flatnonzero(is_kept)), has_witnesses=is_witness is not None)

    def _target_of(self, table: Table) -> pa.Array:
        return table.columns[table.require(self.target)]

    def priorities(self, table: Table) -> Array:
        """A word for each row, of which the lowest are kept. Rows without a target come last."""
        target = self._target_of(table)
        if pa.types.is_string(target.type):
            is_blank = pc.equal(target, "").fill_null(True)
        else:
            is_blank = target.is_null(nan_is_null=True)
        priorities = scrambled(table.rows, salt=2 * self.seed) >> np.uint64(1)
        priorities[is_blank.to_numpy(zero_copy_only=False)] += _TOP_BIT
        return priorities

    def is_random(self, table: Table, priorities: Array) -> Array:
        """A mask of as many rows of the lowest priority as the budget holds."""
        size = self.budget.sample_rows(len(table.columns), table.size / max(len(table), 1))
        if size >= len(table):
            return np.ones(len(table), bool)
        return priorities <= np.partition(priorities, size - 1)[size - 1]


def _witnesses(target: pa.Array, priorities: Array) -> Array | None:
    """A mask of the first few rows of each value, or None if the target has too many values."""
    values = pc.dictionary_encode(target, null_encoding="encode")
    if len(values.dictionary) > _MOST_WITNESSED_VALUES:
        return None
    codes = values.indices.to_numpy()
    is_witness = np.zeros(len(priorities), bool)
    for _ in range(_WITNESSES):
        lowest = np.full(len(values.dictionary), np.iinfo(np.uint64).max, np.uint64)
        np.minimum.at(lowest, codes[~is_witness], priorities[~is_witness])
        is_witness |= priorities == lowest[codes]
    return is_witness


def draw_sample(source: Source, target: str, seed: int, budget: Budget) -> DrawnSample:
    """Draw a sample that the budget holds, in one pass."""
    sampler = _Sampler(target, seed, budget)
    pool = source.parts.map_reduce(sampler.pool_of_piece, sampler.merge)
    rows_before = first_rows(pool.counts)
    files, rows = np.divmod(pool.table.rows, 1 << _FILE_SHIFT)
    table = replace(pool.table, rows=np.array(list(rows_before.values()))[files] + rows)
    names = {rows_before[file]: name for file, name in pool.names.items()}
    return DrawnSample(
        table=finished(table, source.name, names, pool.notes, source.notes),
        is_random=sampler.is_random(pool.table, sampler.priorities(pool.table)),
        rows_before=rows_before,
    )
