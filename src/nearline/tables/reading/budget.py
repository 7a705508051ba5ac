"""How much memory the data may take, and what follows from that."""

import math
import re
from typing import NamedTuple

from nearline.runtime.errors import ArgumentError
from nearline.runtime.parallel import machine

_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}
_USUAL = 10**9
# Larger blocks are no quicker to work on.
_LARGEST_BLOCK, _SMALLEST_BLOCK = 1 << 24, 1 << 12
# With fewer values at a time, the cost of each call would show.
_FEWEST_VALUES = 1 << 16
_MOST_SAMPLED, _FEWEST_SAMPLED = 20_000, 1000
# At the peak of a comparison in memory, in bytes: for each cell beside its own text, and for each encoded value.
_PER_CELL, _PER_VALUE = 32, 48


class Budget(NamedTuple):
    size: int

    @classmethod
    def of(cls, memory: int | str | None, wants_all_rows: bool = False) -> "Budget":
        """From bytes, or text such as "500MB".

        The default is half the machine's memory, and no more than 1 GB unless the work wants all rows.
        """
        if memory is None:
            half = machine.memory_bytes() / 2
            return cls(int(half if wants_all_rows and half < math.inf else min(half, _USUAL)))
        match = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(?:([kmgt])(i?))?b?", str(memory).strip().lower())
        size = int(float(match[1]) * (1024 if match[3] else 1000) ** _UNITS[match[2] or ""]) if match else 0
        if size < 1000:
            raise ArgumentError(
                f"--memory must be a size of at least 1KB, such as 500MB or 2GiB; got {memory!r}"
            )
        return cls(size)

    def __str__(self) -> str:
        return in_words(self.size)

    @property
    def block(self) -> int:
        """The bytes to read at a time."""
        return min(_LARGEST_BLOCK, max(_SMALLEST_BLOCK, self.size // 64))

    @property
    def values(self) -> int:
        """The numbers to work on at a time: encoded values, and scores of classes. Work makes several copies."""
        return max(_FEWEST_VALUES, self.block // 4)

    def holds_cells(self, cells: int, size: int) -> bool:
        """Whether a table of `size` bytes can be read whole."""
        return cells * _PER_CELL + 3 * size <= self.size

    def holds_values(self, values: int) -> bool:
        """Whether models can be compared on an encoded table in memory."""
        return bytes_for(values) <= self.size

    def sample_rows(self, columns: int, row_size: float) -> int:
        affordable = self.size / (columns * (_PER_CELL + _PER_VALUE) + 6 * row_size)
        return int(min(_MOST_SAMPLED, max(_FEWEST_SAMPLED, affordable)))


def bytes_for(values: int) -> int:
    """The memory that so many encoded values take at the peak of a comparison."""
    return values * _PER_VALUE


def needed_for(values: int) -> str:
    """About the budget with which so many encoded values would be held."""
    return in_words(bytes_for(values) * 1.5)


def in_words(size: float) -> str:
    power = max(power for power in _UNITS.values() if size >= 1000**power or not power)
    return f"{size / 1000**power:.3g}{list(_UNITS)[power].upper()}B"
