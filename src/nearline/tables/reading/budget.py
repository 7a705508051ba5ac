"""How much memory the data may take, and the sizes of blocks and samples that follow from that."""

import math
import re
from typing import NamedTuple

from nearline.runtime.errors import ArgumentError, option_name
from nearline.runtime.parallel import machine

_PREFIXES = ("", "k", "m", "g", "t")  # by their power of 1,000
_SIZE = re.compile(r"(?P<amount>\d+\.?\d*|\.\d+) ?(?:(?P<prefix>[kmgt])(?P<binary>i?))?b?")
_USUAL_BUDGET = 10**9
_SMALLEST_BUDGET = 1000

# Reading and encoding a block makes many copies of it, and all of them must fit.
_BLOCKS_IN_BUDGET = 64
_LARGEST_BLOCK = 1 << 24  # larger blocks are no quicker to work on
_SMALLEST_BLOCK = 1 << 12
_BLOCK_BYTES_PER_VALUE = 4
_FEWEST_VALUES = 1 << 16  # with fewer at a time, the cost of each call would show

_MOST_SAMPLED_ROWS = 20_000
_FEWEST_SAMPLED_ROWS = 1000

# The peak of a comparison in memory has these bytes for each cell and each encoded value, and these copies of the
# cells' own bytes.
_BYTES_PER_CELL = 32
_BYTES_PER_VALUE = 48
_COPIES_OF_TABLE = 3
_COPIES_OF_SAMPLE = 6  # two samples are held while they are merged
# A budget that a message suggests is this much larger than the encoded values alone, to leave room for the rest.
_HEADROOM = 1.5


class Budget(NamedTuple):
    """The memory that the data may take."""

    size: int  # in bytes

    @classmethod
    def of(cls, memory: int | str | None, wants_all_rows: bool = False) -> "Budget":
        """The budget for a number of bytes, or for text such as "500MB".

        The default is half the machine's memory, and no more than 1 GB unless the work wants all rows.
        """
        if memory is None:
            half = machine.memory_bytes() / 2
            return cls(int(half if wants_all_rows and half < math.inf else min(half, _USUAL_BUDGET)))
        size = _parsed_size(str(memory))
        if size is None or size < _SMALLEST_BUDGET:
            raise ArgumentError(
                f"{option_name('memory')} must be a size of at least 1KB, such as 500MB or 2GiB; got {memory!r}"
            )
        return cls(size)

    def __str__(self) -> str:
        return in_words(self.size)

    @property
    def block(self) -> int:
        """The bytes to read at a time."""
        return min(_LARGEST_BLOCK, max(_SMALLEST_BLOCK, self.size // _BLOCKS_IN_BUDGET))

    @property
    def values(self) -> int:
        """The numbers to work on at a time: encoded values, and scores of classes. Work makes several copies."""
        return max(_FEWEST_VALUES, self.block // _BLOCK_BYTES_PER_VALUE)

    def holds_cells(self, cells: int, size: int) -> bool:
        """Whether a table with so many cells, which take `size` bytes, can be read whole."""
        return cells * _BYTES_PER_CELL + _COPIES_OF_TABLE * size <= self.size

    def holds_values(self, values: int) -> bool:
        """Whether models can be compared in memory on a table with so many encoded values."""
        return bytes_for(values) <= self.size

    def sample_rows(self, columns: int, row_size: float) -> int:
        """How many rows to draw from a streamed table, whose rows take `row_size` bytes each."""
        bytes_per_row = columns * (_BYTES_PER_CELL + _BYTES_PER_VALUE) + _COPIES_OF_SAMPLE * row_size
        return int(min(_MOST_SAMPLED_ROWS, max(_FEWEST_SAMPLED_ROWS, self.size / bytes_per_row)))


def _parsed_size(text: str) -> int | None:
    """The bytes in a size such as "1.5 GiB", or None if the text is no size."""
    match = _SIZE.fullmatch(text.strip().lower())
    if match is None:
        return None
    base = 1024 if match["binary"] else 1000
    return int(float(match["amount"]) * base ** _PREFIXES.index(match["prefix"] or ""))


def bytes_for(values: int) -> int:
    """The memory that so many encoded values take at the peak of a comparison."""
    return values * _BYTES_PER_VALUE


def needed_for(values: int) -> str:
    """About the budget, in words, with which so many encoded values would be held."""
    return in_words(bytes_for(values) * _HEADROOM)


def in_words(size: float) -> str:
    """A number of bytes as a user would give it, such as "1.25GB"."""
    power = max((power for power in range(len(_PREFIXES)) if size >= 1000**power), default=0)
    return f"{size / 1000**power:.3g}{_PREFIXES[power].upper()}B"
