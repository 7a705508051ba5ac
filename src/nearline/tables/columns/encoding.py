"""From columns to the matrix that a model sees."""

import heapq
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np

from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.errors import NearlineError
from nearline.runtime.saved import Fields
from nearline.tables.columns.features import Column, Text
from nearline.tables.columns.tallies import Categories, Numbers, Tallies

# Rarer categories than these all encode as zeros, as an unseen one does.
MOST_CATEGORIES = 100


class Scaled(NamedTuple):
    """A number, in standard deviations from its mean. A missing one is put at the mean."""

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
            return cls(only, 1.0, only, only)
        return cls(*map(float, tally[1:]))

    def described(self) -> Fields:
        return {"mean": self.mean, "std": self.deviation, "min": self.least, "max": self.most}

    def is_far(self, values: Array) -> Array:
        """Beyond the training range by a deviation and by a quarter of it, or a tenth of a size that is never small."""
        margin = max(self.deviation, self.most / 4 - self.least / 4)
        is_small = (values > 0) & (values < self.least / 10) & (self.least > self.mean / 20)
        return (values < self.least - margin) | (values > self.most + margin) | is_small

    def write(self, column: Column, block: Array) -> None:
        assert not isinstance(column, Text)
        with np.errstate(over="ignore"):
            values = column if self[:2] == (0, 1) else (column / 2 - self.mean / 2) / self.deviation * 2
        block[:, 0] = values if np.isfinite(values).all() else np.nan_to_num(values)


class OneHot(NamedTuple):
    """A column of 0 or 1 for each category. Two categories are then √2 apart, as two scaled numbers are on average."""

    categories: list[str]
    reference: str | None = None  # a category with no column, for which a model's intercept stands

    @property
    def width(self) -> int:
        return len(self.categories)

    @classmethod
    def of(cls, tally: Categories, with_reference: bool) -> Self:
        commonest = heapq.nsmallest(MOST_CATEGORIES, tally.counts, key=lambda c: (-tally.counts[c], c))
        reference = commonest[0] if with_reference and len(commonest) > 1 else None
        return cls(sorted(category for category in commonest if category != reference), reference)

    def known(self) -> list[str]:
        return sorted(self.categories if self.reference is None else [self.reference, *self.categories])

    def places(self, column: Text) -> Array:
        """Each row's place among our categories; −1 for the reference, and −2 for an unknown one."""
        known = {category: place for place, category in enumerate([self.reference, *self.categories], -1)}
        return np.array([known.get(category, -2) for category in column.categories], np.intp)[column.codes]

    def write(self, column: Column, block: Array) -> None:
        assert isinstance(column, Text)
        places = self.places(column)
        rows = np.flatnonzero(places >= 0)
        block[rows, places[rows]] = 1


class Encoding(NamedTuple):
    """How each feature is encoded, in the order of the matrix."""

    features: dict[str, Scaled | OneHot]

    @property
    def width(self) -> int:
        return sum(feature.width for feature in self.features.values())

    @classmethod
    def of(cls, tallies: Tallies, with_references: bool) -> Self:
        return cls(
            {
                name: OneHot.of(t, with_references) if isinstance(t, Categories) else Scaled.of(t)
                for name, t in tallies.items()
            }
        )

    def names(self) -> list[str]:
        """A name for each column of the matrix."""
        suffixes = (
            [f"={c or '(missing)'}" for c in f.categories] if isinstance(f, OneHot) else [""]
            for f in self.features.values()
        )
        return [name + suffix for name, own in zip(self.features, suffixes, strict=True) for suffix in own]

    def spans(self) -> dict[str, slice]:
        """The columns of the matrix that each feature has."""
        ends = accumulate(feature.width for feature in self.features.values())
        return {
            name: slice(end - f.width, end)
            for (name, f), end in zip(self.features.items(), ends, strict=True)
        }

    def matrix(self, columns: dict[str, Column]) -> Array:
        first = next(iter(columns.values()))
        matrix = np.zeros((len(first.codes if isinstance(first, Text) else first), self.width), order="F")
        for name, span in self.spans().items():
            self.features[name].write(columns[name], matrix[:, span])
        return np.ascontiguousarray(matrix)

    def average(self, tallies: Tallies) -> Array:
        """The mean row of the matrix of the training rows."""
        row = np.zeros(self.width)
        for name, span in self.spans().items():
            if isinstance(feature := self.features[name], OneHot):
                row[span] = [
                    tallies[name].counts[category] / tallies[name].rows for category in feature.categories
                ]
        return row

    def saved(self) -> Fields:
        return {name: feature._asdict() for name, feature in self.features.items()}

    @classmethod
    def restored(cls, fields: Fields) -> Self:
        features: dict[str, Scaled | OneHot] = {}
        for name, field in fields.items():
            if not all(
                isinstance(text, str)
                for text in (name, *field.get("categories", ()), field.get("reference") or "")
            ):
                raise NearlineError("a column or category is not named by text")
            if "categories" in field:
                features[name] = OneHot(
                    list(field["categories"]),
                    field["reference"] if isinstance(field["reference"], str) else None,
                )
            else:
                features[name] = Scaled(
                    *(
                        arguments.number(n, field[n], 0 if n == "deviation" else -np.inf, ends="()")
                        for n in Scaled._fields
                    )
                )
        return cls(features)
