"""How much memory it takes to compare a candidate, beside that of the table's rows.

The numbers of copies are the peaks of resident memory on tables of up to 1,000 encoded columns and 2,000 classes,
rounded up. They count what the allocator keeps, too.
"""

from typing import NamedTuple

from nearline.linear.design.powers import MOST_TERMS
from nearline.runtime.saved import Fields
from nearline.tables.models.candidates import CHOOSING_ROWS, MOST_CHOSEN_TERMS, terms_of
from nearline.tables.reading.budget import Budget, bytes_for, in_words

# Settings are chosen on at least this many rows of a stream.
FEWEST_CHOOSING_ROWS = CHOOSING_ROWS // 5
# So little counts as a part of the program, or a small budget would admit no model.
_ALWAYS_ALLOWED = 64 * 10**6
_MARGIN = 1.2  # on the budget that is advised
_BYTES_PER_NUMBER = 8
# A direct solver expands a basis for this many rows for each term at a time, and holds so many copies of those.
_EXPANDED_ROWS_PER_TERM = 8
_EXPANDED_COPIES = 4


class _Copies(NamedTuple):
    """How many arrays of each shape are held at the peak."""

    factors: int  # terms × terms, or rows × terms if that is less
    planes: int  # classes × terms


# A stream holds a summary and a model for every fold at once.
_DIRECT_IN_MEMORY = _Copies(factors=10, planes=20)
_DIRECT_STREAMED = _Copies(factors=32, planes=70)
_PERCEPTRON_IN_MEMORY = _Copies(factors=0, planes=12)
_PERCEPTRON_STREAMED = _Copies(factors=0, planes=105)


class Footprints(NamedTuple):
    """The memory that candidates take on a table of this size. `width` is its number of encoded columns."""

    rows: int
    width: int
    classes: int
    limit: Budget

    def fits_in_memory(self, name: str, fixed: Fields) -> bool:
        """Whether the limit holds the candidate and all encoded rows."""
        own = self._own(name, fixed, self.rows)
        return own <= _ALWAYS_ALLOWED or self._in_memory(name, fixed, self.rows) <= self.limit.size

    def reason_against(self, name: str, fixed: Fields, is_streamed: bool) -> str | None:
        """Why the candidate is beyond the limit, with a budget that would do."""
        needed = self._in_memory(name, fixed, self.rows)
        if is_streamed:
            streamed = self._streamed(name, fixed)
            fits = streamed <= max(self.limit.size, _ALWAYS_ALLOWED)
            needed = min(needed, streamed)
        else:
            fits = self.fits_in_memory(name, fixed)
        if fits:
            return None
        classes = f" for {self.classes:,} classes" if self.classes > 2 else ""
        return (
            f"{self._terms(name, fixed):,} terms{classes} do not fit in {self.limit}; they take about "
            f"--memory {in_words(_MARGIN * needed)}, or fewer columns with --drop"
        )

    def _in_memory(self, name: str, fixed: Fields, rows: int) -> int:
        return bytes_for(rows * self.width) + self._own(name, fixed, rows)

    def _streamed(self, name: str, fixed: Fields) -> int:
        """The larger of the two stages: choosing settings on the least sample, and the passes."""
        choosing = self._in_memory(name, fixed, min(self.rows, max(FEWEST_CHOOSING_ROWS, self.classes)))
        copies = _PERCEPTRON_STREAMED if name == "perceptron" else _DIRECT_STREAMED
        return max(choosing, self._held(copies, self._terms(name, fixed), self.rows))

    def _own(self, name: str, fixed: Fields, rows: int) -> int:
        """The bytes that a fit to so many rows in memory takes beside them."""
        if name == "knn":
            return 0
        terms = self._terms(name, fixed)
        if name == "perceptron":
            return self._held(_PERCEPTRON_IN_MEMORY, terms, rows)
        expanded = min(rows, _EXPANDED_ROWS_PER_TERM * terms) * terms if terms > self.width else 0
        return self._held(_DIRECT_IN_MEMORY, terms, rows) + _BYTES_PER_NUMBER * _EXPANDED_COPIES * expanded

    def _held(self, copies: _Copies, terms: int, rows: int) -> int:
        return _BYTES_PER_NUMBER * terms * (copies.factors * min(rows, terms) + copies.planes * self.classes)

    def _terms(self, name: str, fixed: Fields) -> int:
        """The candidate's features, but no more than a basis allows: past that, it has an error of its own."""
        chooses_degree = name == "polynomial" and "degree" not in fixed
        most = MOST_CHOSEN_TERMS if chooses_degree else MOST_TERMS
        return min(terms_of(name, fixed, self.width), max(self.width, most))
