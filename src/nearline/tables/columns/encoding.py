"""From columns to the matrix that a model sees: numbers in standard units, and categories as columns of 0 or 1."""

import heapq
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np

from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.errors import ModelFileError
from nearline.runtime.saved import Fields
from nearline.tables.columns.features import Column, Text
from nearline.tables.columns.tallies import Categories, Numbers, Tallies

# Rarer categories than these all encode as zeros, as an unseen one does.
MOST_CATEGORIES = 100
# The places of the categories that have no column.
_REFERENCE = -1
_UNSEEN = -2
# A value is far from the training range if it is out by a deviation, and by the range over this.
_RANGE_PER_MARGIN = 4
# A column is never small if its least value is above its mean over the first. A positive value under its least over
# the second is then probably in another unit.
_MEAN_PER_LEAST = 20
_LEAST_PER_SMALL = 10


class Scaled(NamedTuple):
    """The encoding of a number, in standard deviations from its mean. A missing one is put at the mean."""

    mean: float
    deviation: float
    least: float = 0.0
    most: float = 0.0

    @property
    def width(self) -> int:
        return 1

    @classmethod
    def of(cls, tally: Numbers) -> Self:
        if tally.is_constant():
            only = float(np.nan_to_num(tally.least))
            return cls(mean=only, deviation=1.0, least=only, most=only)
        return cls(float(tally.mean), float(tally.deviation), float(tally.least), float(tally.most))

    def names(self, feature: str) -> list[str]:
        """The name of its one column of the matrix."""
        return [feature]

    def described(self) -> Fields:
        """Its entry in a model's summary."""
        return {"mean": self.mean, "std": self.deviation, "min": self.least, "max": self.most}

    def is_far(self, values: Array) -> Array:
        """A mask of the values that lie well outside the training range, or are tiny in a column that never is."""
        margin = max(self.deviation, self.most / _RANGE_PER_MARGIN - self.least / _RANGE_PER_MARGIN)
        is_far = (values < self.least - margin) | (values > self.most + margin)
        if self.least > self.mean / _MEAN_PER_LEAST:
            is_far |= (values > 0) & (values < self.least / _LEAST_PER_SMALL)
        return is_far

    def write(self, column: Column, block: Array) -> None:
        """Encode a column into its block of the matrix."""
        assert not isinstance(column, Text)
        values = column
        if self.mean != 0 or self.deviation != 1:
            with np.errstate(over="ignore"):  # halved, the difference itself stays in range
                values = (column / 2 - self.mean / 2) / self.deviation * 2
        block[:, 0] = values if np.isfinite(values).all() else np.nan_to_num(values)

    def saved(self) -> Fields:
        return {"mean": self.mean, "deviation": self.deviation, "least": self.least, "most": self.most}

    @classmethod
    def restored(cls, fields: Fields) -> Self:
        def number(name: str, above: float = -np.inf) -> float:
            return arguments.number(name, fields[name], above, ends="()")

        return cls(
            mean=number("mean"),
            deviation=number("deviation", above=0),
            least=number("least"),
            most=number("most"),
        )


class OneHot(NamedTuple):
    """The encoding of text, as a column of 0 or 1 for each category.

    Two categories are then √2 apart, as two scaled numbers are on average.
    """

    categories: list[str]
    reference: str | None = None  # a category with no column, for which a model's intercept stands

    @property
    def width(self) -> int:
        return len(self.categories)

    @classmethod
    def of(cls, tally: Categories, with_reference: bool) -> Self:
        """The encoding of the commonest categories. `with_reference` makes the very commonest the reference."""
        commonest = heapq.nsmallest(MOST_CATEGORIES, tally.counts, key=lambda c: (-tally.counts[c], c))
        reference = commonest[0] if with_reference and len(commonest) > 1 else None
        return cls(sorted(category for category in commonest if category != reference), reference)

    def names(self, feature: str) -> list[str]:
        """The names of its columns of the matrix, such as "town=ulm"."""
        return [f"{feature}={category or '(missing)'}" for category in self.categories]

    def described(self) -> Fields:
        """Its entry in a model's summary."""
        known = self.categories if self.reference is None else [self.reference, *self.categories]
        return {"categories": sorted(known)}

    def is_unseen(self, column: Text) -> Array:
        """A mask of the rows whose category is not known."""
        return self._places(column) == _UNSEEN

    def _places(self, column: Text) -> Array:
        """The place of each row's category among our columns."""
        known = {self.reference: _REFERENCE} | {category: j for j, category in enumerate(self.categories)}
        places = [known.get(category, _UNSEEN) for category in column.categories]
        return np.array(places, np.intp)[column.codes]

    def write(self, column: Column, block: Array) -> None:
        """Encode a column into its block of the matrix, which holds zeros."""
        assert isinstance(column, Text)
        places = self._places(column)
        rows = np.flatnonzero(places >= 0)
        block[rows, places[rows]] = 1

    def saved(self) -> Fields:
        return {"categories": self.categories, "reference": self.reference}

    @classmethod
    def restored(cls, fields: Fields) -> Self:
        reference = fields["reference"]
        _check_texts([*fields["categories"], reference or ""])
        return cls(list(fields["categories"]), reference if isinstance(reference, str) else None)


class Encoding(NamedTuple):
    """How each feature is encoded, in the order of the matrix."""

    features: dict[str, Scaled | OneHot]

    @property
    def width(self) -> int:
        """The number of columns of the matrix."""
        return sum(feature.width for feature in self.features.values())

    @classmethod
    def of(cls, tallies: Tallies, with_references: bool) -> Self:
        """The encoding of the tallied columns. `with_references` leaves one category of each text without a column."""
        return cls(
            {
                name: OneHot.of(tally, with_references) if isinstance(tally, Categories) else Scaled.of(tally)
                for name, tally in tallies.items()
            }
        )

    def names(self) -> list[str]:
        """A name for each column of the matrix."""
        return [column for name, feature in self.features.items() for column in feature.names(name)]

    def spans(self) -> dict[str, slice]:
        """The columns of the matrix that each feature has."""
        ends = accumulate(feature.width for feature in self.features.values())
        return {
            name: slice(end - feature.width, end)
            for (name, feature), end in zip(self.features.items(), ends, strict=True)
        }

    def matrix(self, columns: dict[str, Column]) -> Array:
        """The encoded rows, in C order."""
        first = next(iter(columns.values()))
        rows = len(first.codes if isinstance(first, Text) else first)
        matrix = np.zeros((rows, self.width), order="F")
        for name, span in self.spans().items():
            self.features[name].write(columns[name], matrix[:, span])
        return np.ascontiguousarray(matrix)

    def average(self, tallies: Tallies) -> Array:
        """The mean row of the matrix of the training rows, whose `tallies` these are."""
        row = np.zeros(self.width)
        for name, span in self.spans().items():
            feature = self.features[name]
            if isinstance(feature, OneHot):
                tally = tallies[name]
                row[span] = [tally.counts[category] / tally.rows for category in feature.categories]
        return row

    def saved(self) -> Fields:
        return {name: feature.saved() for name, feature in self.features.items()}

    @classmethod
    def restored(cls, fields: Fields) -> Self:
        _check_texts(fields)
        return cls(
            {
                name: OneHot.restored(own) if "categories" in own else Scaled.restored(own)
                for name, own in fields.items()
            }
        )


def full_width(tallies: Tallies) -> int:
    """The width of the matrix if every category has a column. No model's matrix is wider."""
    return Encoding.of(tallies, with_references=False).width


def _check_texts(names: Iterable[object]) -> None:
    if not all(isinstance(name, str) for name in names):
        raise ModelFileError("a column or category is not named by text")
