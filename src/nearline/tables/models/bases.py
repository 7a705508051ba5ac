"""The kinds of terms that a table's linear model can have: the columns themselves, their powers, or Gaussian bumps."""

from abc import ABC, abstractmethod
from types import NoneType
from typing import Any, ClassVar

import numpy as np

from nearline.estimators.linear.bases import GaussianBasis, PolynomialBasis
from nearline.linear.design.powers import term_count
from nearline.runtime.saved import Fields
from nearline.tables.columns.encoding import Encoding
from nearline.tables.models.equations import bump_equations, polynomial_equations

# A classifier's basis is not chosen by trials. It has this degree, or a centre for every so many rows, within limits.
_USUAL_DEGREE = 2
_ROWS_PER_CENTER = 10
_FEWEST_CENTERS = 4
_MOST_CENTERS = 200


class BasisKind(ABC):
    """What a linear model's terms are, and all that follows from that for a table."""

    basis_type: ClassVar[type]  # of what `make` returns
    setting_names: ClassVar[tuple[str, ...]] = ()
    is_straight: ClassVar[bool] = False  # whether the terms are the columns themselves
    # Where terms are products of columns, one category of each text goes without a column: the intercept stands for it.
    with_references: ClassVar[bool] = True

    def usual_settings(self, rows: int) -> Fields:
        """The settings of a classifier's basis for a table of so many rows, unless the user fixes them."""
        return {}

    @abstractmethod
    def make(self, settings: Fields, encoding: Encoding) -> Any:
        """The `basis` argument of an estimator for rows in this encoding."""

    @abstractmethod
    def terms(self, settings: Fields, width: int) -> int:
        """The most terms that so many encoded columns give."""

    def equations(self, estimator: Any, encoding: Encoding, outputs: list[Any]) -> list[Fields]:
        """The equation of each output of a fitted estimator."""
        return polynomial_equations(estimator, encoding, outputs)


class _Straight(BasisKind):
    basis_type = NoneType
    is_straight = True

    def make(self, settings: Fields, encoding: Encoding) -> None:
        return None

    def terms(self, settings: Fields, width: int) -> int:
        return width


class _Powers(BasisKind):
    basis_type = PolynomialBasis
    setting_names = ("degree",)

    def usual_settings(self, rows: int) -> Fields:
        return {"degree": _USUAL_DEGREE}

    def make(self, settings: Fields, encoding: Encoding) -> PolynomialBasis:
        return PolynomialBasis(settings["degree"], indicators=encoding.indicators() or None)

    def terms(self, settings: Fields, width: int) -> int:
        return term_count(width, settings["degree"], True)  # with the products of different columns


class _Bumps(BasisKind):
    basis_type = GaussianBasis
    setting_names = ("n_centers", "width")
    with_references = False  # bumps go by distance, so all categories must be equally far apart

    def usual_settings(self, rows: int) -> Fields:
        return {"n_centers": int(np.clip(rows // _ROWS_PER_CENTER, _FEWEST_CENTERS, _MOST_CENTERS))}

    def make(self, settings: Fields, encoding: Encoding) -> GaussianBasis:
        return GaussianBasis(settings["n_centers"], width=settings.get("width"))

    def terms(self, settings: Fields, width: int) -> int:
        return int(settings["n_centers"])

    def equations(self, estimator: Any, encoding: Encoding, outputs: list[Any]) -> list[Fields]:
        return bump_equations(estimator, outputs)


STRAIGHT: BasisKind = _Straight()
POWERS: BasisKind = _Powers()
BUMPS: BasisKind = _Bumps()
BASIS_KINDS = {"polynomial": POWERS, "gaussian": BUMPS}  # by the value of the option `basis`


def basis_kind(settings: Fields) -> BasisKind:
    """The kind of basis whose settings are among these."""
    for kind in BASIS_KINDS.values():
        if any(name in settings for name in kind.setting_names):
            return kind
    return STRAIGHT
