"""How much memory it takes to compare a model, beside that of the table's rows.

A learner counts the large arrays that it holds at its peak. The counts are from the peaks of resident memory on tables
of up to 1,000 encoded columns and 2,000 classes, rounded up. They include what the allocator keeps.
"""

from typing import NamedTuple

from nearline.runtime.errors import option
from nearline.tables.models.rows import FEWEST_CHOOSING_ROWS
from nearline.tables.reading.budget import Budget, bytes_for, in_words

# So little counts as a part of the program, or a small budget would admit no model.
_ALWAYS_ALLOWED = 64 * 10**6
_MARGIN = 1.2  # on the budget that is advised
_BYTES_PER_NUMBER = 8
# A direct solver expands a basis for this many rows for each term at a time.
_EXPANDED_ROWS_PER_TERM = 8


class TableSize(NamedTuple):
    """The numbers that the cost of a model depends on."""

    rows: int
    width: int  # encoded columns
    classes: int  # 0 for regression


class ArrayCounts(NamedTuple):
    """How many arrays of each shape a fit holds at its peak."""

    factors: int = 0  # terms × terms, or rows × terms if that is less
    planes: int = 0  # classes × terms
    expansions: int = 0  # a batch of rows × terms, if a basis makes more terms than there are columns


class Footprint(NamedTuple):
    """The memory that a model takes, in memory and on a stream, where all folds are fitted at once."""

    terms: int
    in_memory: ArrayCounts = ArrayCounts()
    streamed: ArrayCounts = ArrayCounts()

    def fits_in_memory(self, size: TableSize, limit: Budget) -> bool:
        """Whether the limit holds the model and all encoded rows."""
        is_small = self._own_bytes(self.in_memory, size) <= _ALWAYS_ALLOWED
        return is_small or self._bytes_in_memory(size) <= limit.size

    def objection_in_memory(self, size: TableSize, limit: Budget) -> str | None:
        """Why a fit in memory is beyond the limit, with a budget that would do; or None."""
        if self.fits_in_memory(size, limit):
            return None
        return self._objection(size, limit, self._bytes_in_memory(size))

    def objection_streamed(self, size: TableSize, limit: Budget) -> str | None:
        """Why a fit to a stream is beyond the limit, with a budget that would do; or None."""
        least_sample = size._replace(rows=min(size.rows, max(FEWEST_CHOOSING_ROWS, size.classes)))
        needed = max(self._bytes_in_memory(least_sample), self._own_bytes(self.streamed, size))
        if needed <= max(limit.size, _ALWAYS_ALLOWED):
            return None
        return self._objection(size, limit, min(needed, self._bytes_in_memory(size)))

    def _objection(self, size: TableSize, limit: Budget, needed: int) -> str:
        classes = f" for {size.classes:,} classes" if size.classes > 2 else ""
        return (
            f"{self.terms:,} terms{classes} do not fit in {limit}; they take about "
            f"{option('memory', in_words(_MARGIN * needed))}, or fewer columns with {option('drop')}"
        )

    def _bytes_in_memory(self, size: TableSize) -> int:
        return bytes_for(size.rows * size.width) + self._own_bytes(self.in_memory, size)

    def _own_bytes(self, counts: ArrayCounts, size: TableSize) -> int:
        """The bytes that a fit takes beside the rows."""
        lines = counts.factors * min(size.rows, self.terms) + counts.planes * size.classes
        if self.terms > size.width:
            lines += counts.expansions * min(size.rows, _EXPANDED_ROWS_PER_TERM * self.terms)
        return _BYTES_PER_NUMBER * lines * self.terms
