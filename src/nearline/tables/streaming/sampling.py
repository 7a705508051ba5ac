"""The first pass over a table that is too large to hold: counting its rows, and drawing a sample.

Each row gets a pseudo-random key from its place, and the lowest keys are kept. So any part can be drawn from by
itself, and the sample does not depend on who read what, or in which blocks.
"""

from collections import Counter
from dataclasses import replace
from functools import partial, reduce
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

_FILE_SHIFT = 40  # until the files' lengths are known, a row's number has its file in the bits from here
_WITNESSES = 3


def scrambled(values: Array, salt: int) -> Array:
    """A pseudo-random 64-bit word for each of these (SplitMix64's finaliser)."""
    words = values.astype(np.uint64) + np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))


class Drawn(NamedTuple):
    """Beside the random rows it has a few witnesses of each value of the target, so that no rare class is missed."""

    table: Table
    is_random: Array
    firsts: dict[int, int]  # how many rows come before each file


class _Pool(NamedTuple):
    table: Table
    has_witnesses: bool
    counts: Counter[int]
    names: dict[int, str]
    said: list[tuple[str, str]]


class _Rule(NamedTuple):
    target: str
    seed: int
    budget: Budget

    def chosen(self, table: Table, has_witnesses: bool) -> tuple[Array, Array | None]:
        """Masks of the random rows and, unless the target has too many values, of the witnesses."""
        target = table.columns[table.require(self.target)]
        is_blank = (
            pc.equal(target, "").fill_null(True)
            if pa.types.is_string(target.type)
            else target.is_null(nan_is_null=True)
        )
        keys = scrambled(table.rows, 2 * self.seed) >> np.uint64(1)
        keys[is_blank.to_numpy(zero_copy_only=False)] += np.uint64(2**63)  # rows without a target come last
        size = self.budget.sample_rows(len(table.columns), table.size / max(len(table), 1))
        is_random = (
            keys <= np.partition(keys, size - 1)[size - 1] if size < len(keys) else np.ones(len(keys), bool)
        )
        values = pc.dictionary_encode(target, "encode")
        if not has_witnesses or len(values.dictionary) > 2 * MOST_CLASSES:
            return is_random, None
        codes, is_witness = values.indices.to_numpy(), np.zeros(len(keys), bool)
        for _ in range(_WITNESSES):
            lowest = np.full(len(values.dictionary), 2**64 - 1, np.uint64)
            np.minimum.at(lowest, codes[~is_witness], keys[~is_witness])
            is_witness |= keys == lowest[codes]
        return is_random, is_witness

    def thinned(self, pool: _Pool) -> _Pool:
        is_random, is_witness = self.chosen(pool.table, pool.has_witnesses)
        kept = is_random if is_witness is None else is_random | is_witness
        return pool._replace(
            table=pool.table.take(np.flatnonzero(kept)), has_witnesses=is_witness is not None
        )

    def merge(self, left: _Pool, right: _Pool) -> _Pool:
        table, counts = concatenated([left.table, right.table]), left.counts.copy()
        counts.update(right.counts)
        both = left.has_witnesses and right.has_witnesses
        return self.thinned(_Pool(table, both, counts, left.names | right.names, left.said + right.said))

    def of_block(self, file: int, block: Table) -> _Pool:
        table, said = (
            replace(block, rows=block.rows + (file << _FILE_SHIFT)),
            [(block.source, n) for n in block.notes],
        )
        return self.thinned(_Pool(table, True, Counter({file: len(block)}), {file: block.source}, said))

    def of_piece(self, piece: Piece) -> _Pool:
        return reduce(self.merge, map(partial(self.of_block, piece.file), piece.blocks(self.budget.block)))


def draw_sample(source: Source, target: str, seed: int, budget: Budget) -> Drawn:
    """The rows keep their order, and their numbers in the whole table."""
    rule = _Rule(target, seed, budget)
    pool = source.parts.map_reduce(rule.of_piece, rule.merge)
    firsts, (files, rows) = first_rows(pool.counts), np.divmod(pool.table.rows, 1 << _FILE_SHIFT)
    table = replace(pool.table, rows=np.array(list(firsts.values()))[files] + rows)
    names = {firsts[file]: name for file, name in pool.names.items()}
    return Drawn(
        finished(table, source.name, names, pool.said, source.notes),
        rule.chosen(pool.table, False)[0],
        firsts,
    )
