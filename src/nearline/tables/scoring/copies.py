"""Finding the rows that must stay in one fold, because a row that is predicted from its copy flatters the score.

Equal rows are not always copies of one record: with a few columns of a few values each, rows match by chance, and
keeping those together would make the folds unlike each other. So `find_copies` asks of each set of equal rows how many
matches it would have if the columns were independent, and calls them copies only if that is far below one.

That needs all the rows at once. A stream can only hash each row by itself, with `row_hashes`.
"""

import zlib
from itertools import islice

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from nearline.runtime.arrays import Array
from nearline.tables.columns.features import Column, Text
from nearline.tables.reading.table import MISSING

_GLANCED_COLUMNS = 3  # with the target, they mostly show at once that no two rows are equal
_MANY_VALUES = 20  # a column of numbers with more is a measurement, on which rows seldom agree by chance
_ROWS_PER_PATTERN = 4  # with more, and under two measurements, rows are alike for want of values
_BY_CHANCE = 0.1  # a row that would have this many matches among independent columns is no copy of them
_PSEUDO_COUNT = 0.05  # stands for the other rows with a value, where there are none
# A set of equal rows is too large to be copies of a record if it has more than this many, and this part of the table.
_FEW_COPIES = 5
_ROWS_PER_COPY = 20
_REPLICATED_SHARE = (
    0.1  # of the rows that agree in all but the target, those that show replicates by differing there
)

# The constants of SplitMix64.
_GAMMA = 0x9E3779B97F4A7C15
_FIRST_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MULTIPLIER = np.uint64(0x94D049BB133111EB)


def find_copies(columns: dict[str, Column], y: Array) -> Array:
    """A number for each row, from 0, shared by copies of one record but not by rows that are alike by chance."""
    count = len(y)
    if len(sorted_counts(row_hashes(dict(islice(columns.items(), _GLANCED_COLUMNS)), y))[0]) == count:
        return np.arange(count)
    patterns = np.zeros(count, np.int64)  # shared by the rows that are equal in the columns so far
    measurements = 0
    frequencies = []  # for each column, how many rows have each row's value
    for column in (*columns.values(), y):
        values = column.codes if isinstance(column, Text) else column
        _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        _, patterns = np.unique(patterns * len(counts) + codes, return_inverse=True)
        if patterns.max() == count - 1:
            return np.arange(count)
        if not isinstance(column, Text) and len(counts) > _MANY_VALUES:
            measurements += 1
        frequencies.append(counts[codes].astype(np.int32))
    if measurements < 2 and patterns.max() < count / _ROWS_PER_PATTERN:
        return np.arange(count)
    sizes = np.bincount(patterns)[patterns]
    log_chance = sum(np.log((frequency - sizes + _PSEUDO_COUNT) / count) for frequency in frequencies)
    is_unlikely = np.log(count) + log_chance < np.log(_BY_CHANCE)
    is_copy = is_unlikely & (sizes <= max(_FEW_COPIES, count / _ROWS_PER_COPY))
    return _numbered(np.where(is_copy, patterns, count + np.arange(count)))


def sorted_counts(values: Array) -> tuple[Array, Array]:
    """The distinct values in order, and how often each occurs. All NaN are one value."""
    return np.unique(
        values, return_counts=True
    )  # which sorts; without the counts it hashes, ten times as slowly


def count_repeats(copies: Array, columns: dict[str, Column], y: Array) -> int:
    """How many rows repeat an earlier record, if `copies` is what `find_copies` gave for some of these columns.

    Rows that differ in any column are two records. So are replicates of an experiment, whose targets only happen to be
    equal: there, many rows that agree in all other columns have different targets.
    """
    if copies.max() == len(y) - 1:
        return 0
    inputs = row_hashes(columns, np.zeros(len(y)))
    twins = len(y) - len(sorted_counts(inputs)[0])
    equal_twins = len(y) - len(sorted_counts(row_hashes(columns, y))[0])
    if twins - equal_twins >= _REPLICATED_SHARE * twins:
        return 0
    return len(y) - len(sorted_counts(inputs + scrambled(copies, salt=0))[0])


def group_numbers(codes: Array) -> Array:
    """A number for each row's group, from values that are NaN where a row names none. It is then a group by itself."""
    _, numbers = np.unique(codes, return_inverse=True, equal_nan=False)
    return numbers


def joined_groups(first: Array, second: Array) -> Array:
    """A group number for each row, such that rows are together if a chain of groups of either kind links them."""
    size = first.max() + second.max() + 2
    links = sparse.coo_array((np.ones(len(first), bool), (first, first.max() + 1 + second)), (size, size))
    _, components = csgraph.connected_components(links, directed=False)
    return _numbered(components[first])


def _numbered(labels: Array) -> Array:
    """Labels as numbers from 0, in order of appearance, so that how the groups are spelt cannot matter."""
    _, firsts, codes = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[codes]


def row_hashes(columns: dict[str, Column], y: Array) -> Array:
    """A 64-bit word for each row, which equal rows share in whichever block they are."""
    words = value_hashes(y.astype(np.float64))
    for column in columns.values():
        words ^= words >> np.uint64(29)
        words *= _FIRST_MULTIPLIER
        words += value_hashes(column)
    return words


def value_hashes(column: Column) -> Array:
    """A 64-bit word for each cell of a column, which equal values share in whichever block they are."""
    if not isinstance(column, Text):
        values = column + 0.0  # the sum makes a copy, and turns −0 into 0
        values[np.isnan(values)] = np.nan  # which has many forms
        return values.view(np.uint64)
    texts = (b"" if text in MISSING else text.encode(errors="replace") for text in column.categories)
    return np.array([zlib.crc32(text) << 32 | zlib.adler32(text) for text in texts], np.uint64)[column.codes]


def scrambled(values: Array, salt: int) -> Array:
    """A pseudo-random 64-bit word for each of some integers, by SplitMix64's finaliser."""
    words = values.astype(np.uint64) + np.uint64((salt + 1) * _GAMMA % 2**64)
    words = (words ^ (words >> np.uint64(30))) * _FIRST_MULTIPLIER
    words = (words ^ (words >> np.uint64(27))) * _SECOND_MULTIPLIER
    return words ^ (words >> np.uint64(31))
