"""The encoders of a number: in standard units, or as it is."""

from typing import NamedTuple, Self

import numpy as np

from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.saved import Fields
from nearline.tables.columns.features import Column, Text
from nearline.tables.columns.tallies import FeatureNumbers, Numbers

# A value is far from the training range if it is out by a deviation, and by the range over this.
_RANGE_PER_MARGIN = 4
# A column is never small if its least value is above its mean over the first. A positive value under its least over
# the second is then probably in another unit.
_MEAN_PER_LEAST = 20
_LEAST_PER_SMALL = 10
_ROUNDING = 1e-9


class Scaled(NamedTuple):
    """The encoding of a number, in standard deviations from its mean. A missing one is put at the mean."""

    mean: float
    deviation: float
    least: float = 0.0
    most: float = 0.0

    @property
    def width(self) -> int:
        return 1

    @property
    def kinds(self) -> tuple[str, ...]:
        """The kinds of column that it can encode."""
        return ("number", "date", "time")

    @classmethod
    def of(cls, tally: Numbers) -> Self:
        if tally.is_constant():
            only = float(np.nan_to_num(tally.least))
            return cls(mean=only, deviation=1.0, least=only, most=only)
        return cls(float(tally.mean), float(tally.deviation), float(tally.least), float(tally.most))

    def names(self, feature: str) -> list[str]:
        """The name of its one column of the matrix."""
        return [feature]

    def labels(self) -> list[list[str] | None]:
        """For its one column of the matrix, None: it holds no codes."""
        return [None]

    def average(self, tally: Numbers) -> Array:
        """The mean of the encoded training rows."""
        return np.zeros(1)

    def range_in_words(self) -> str:
        return f"{self.least:g} to {self.most:g}"

    def described(self) -> Fields:
        """Its entry in a model's summary."""
        return {"mean": self.mean, "std": self.deviation, "min": self.least, "max": self.most}

    def has_two_values(self) -> bool:
        """Whether the training rows had just two values. Only then is the variance as large as its bound."""
        below, above = ((self.mean / 2 - end / 2) / self.deviation * 2 for end in (self.least, self.most))
        return abs(below * above + 1) < _ROUNDING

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
                values = column * 0.5
                values -= self.mean / 2
                values /= self.deviation
                values *= 2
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


class Filled(Scaled):
    """The encoding of a number in its own units. A missing one is put at the mean."""

    def average(self, tally: Numbers) -> Array:
        return np.array([self.mean])

    def write(self, column: Column, block: Array) -> None:
        assert not isinstance(column, Text)
        block[:, 0] = np.where(np.isnan(column), self.mean, column)

    def saved(self) -> Fields:
        return {"encoder": "filled", **super().saved()}


class Unscaled(NamedTuple):
    """The encoding of a number as it is, with NaN for a missing one."""

    training: Scaled  # the mean and range of the training rows, which only describe them here
    has_missing: bool  # whether any training row lacked the number

    @property
    def width(self) -> int:
        return 1

    @property
    def kinds(self) -> tuple[str, ...]:
        """The kinds of column that it can encode."""
        return ("number", "time")

    @classmethod
    def of(cls, tally: FeatureNumbers) -> Self:
        return cls(Scaled.of(tally), has_missing=tally.missing > 0)

    def names(self, feature: str) -> list[str]:
        """The name of its one column of the matrix."""
        return [feature]

    def labels(self) -> list[list[str] | None]:
        """For its one column of the matrix, None: it holds no codes."""
        return [None]

    def average(self, tally: Numbers) -> Array:
        """The mean of the training rows that have the number."""
        return np.array([self.training.mean])

    def range_in_words(self) -> str:
        return self.training.range_in_words()

    def described(self) -> Fields:
        """Its entry in a model's summary."""
        return self.training.described()

    def is_far(self, values: Array) -> Array:
        """A mask of the values that are unlike those of the training rows."""
        return self.training.is_far(values)

    def write(self, column: Column, block: Array) -> None:
        """Encode a column into its block of the matrix."""
        assert not isinstance(column, Text)
        block[:, 0] = column

    def saved(self) -> Fields:
        return {"encoder": "unscaled", **self.training.saved(), "has_missing": self.has_missing}

    @classmethod
    def restored(cls, fields: Fields) -> Self:
        return cls(Scaled.restored(fields), arguments.boolean("has_missing", fields["has_missing"]))
