"""Least squares on chosen products of functions of the columns. It is the estimator of a table's model with terms."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from sklearn.base import RegressorMixin

from nearline.estimators.base import Estimator
from nearline.estimators.linear.access import fitted_to_summary, summarise_rows
from nearline.estimators.linear.regression.least_squares import LinearRegression
from nearline.linear.design.design import TooFar
from nearline.linear.design.powers import MOST_DEGREE
from nearline.linear.summary.summary import Summary
from nearline.runtime import alerts, arguments
from nearline.runtime.arrays import Array
from nearline.runtime.errors import ModelFileError
from nearline.runtime.parallel.parts import merge_in_tree
from nearline.runtime.parallel.threads import spans
from nearline.runtime.saved import Fields

FUNCTIONS: dict[str, Callable[..., Array]] = {
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "exp": np.exp,
}
# In place of a function: 1 for a category's code. NaN stands for one that is unseen, and counts as the reference.
LEVEL = "level"
LEVEL_OR_UNSEEN = "level or unseen"
_VALUES_AT_ONCE = 1 << 21  # of the design: 16 MB


class Factor(NamedTuple):
    """A function of one column. Without a function it is the column itself."""

    column: int
    function: str
    number: int  # the power of that, or a category's code

    def values(self, X: Array) -> Array:
        """Its value in each row."""
        cells = X[:, self.column]
        if self.function == LEVEL:
            return cells == self.number
        if self.function == LEVEL_OR_UNSEEN:
            return (cells == self.number) | np.isnan(cells)
        return (FUNCTIONS[self.function](cells) if self.function else cells) ** self.number


Product: TypeAlias = tuple[Factor, ...]


class Undefined(TooFar):
    """A term has no value in a row."""

    complaint = "has a value for which a term is undefined or overflows, such as the logarithm of 0"


class TermsRegression(RegressorMixin, Estimator):
    """`LinearRegression` on a design whose columns are these products. It trusts its rows, which are encoded.

    Attributes
    ----------
    regression_ : LinearRegression
        The fit to the design.
    """

    _fitted_when = "regression_"

    def __init__(self, products: list[Product], fit_intercept: bool) -> None:
        self.products = products
        self.fit_intercept = fit_intercept

    def design(self, X: Array, first_row: int = 0) -> Array:
        """The value of each product in some rows, which an error numbers from `first_row`."""
        design = np.ones((len(X), len(self.products)))
        with np.errstate(all="ignore"):
            for values, factors in zip(design.T, self.products, strict=True):
                for factor in factors:
                    values *= factor.values(X)
        is_finite = np.isfinite(design).all(axis=1)
        if not is_finite.all():
            raise Undefined(first_row + int(np.argmin(is_finite)))
        return design

    def _designs(self, X: Array) -> Iterator[tuple[slice, Array]]:
        for span in spans(len(X), _VALUES_AT_ONCE // len(self.products)):
            yield span, self.design(X[span], span.start)

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        """Fit the coefficients. A design that is too large to hold is summarised, and goes without refinement."""
        self.n_features_in_ = X.shape[1]
        span, design = next(self._designs(X))
        weights = None if sample_weight is None else sample_weight[span]
        regression = LinearRegression(fit_intercept=self.fit_intercept)
        if len(design) == len(X):
            self.regression_ = regression.fit(design, y, weights)
            return self
        with alerts.silenced():
            self.regression_ = regression.fit(design, y[span], weights)
        self.regression_ = self.solved(self.summarise(X, y, sample_weight)).regression_
        return self

    def summarise(self, X: Array, y: Array, weights: Array | None = None) -> Summary:
        """The summary of the design of some rows, for a model that has been fitted to any others."""
        summaries = (
            summarise_rows(
                self.regression_, design, y[span, None], None if weights is None else weights[span]
            )
            for span, design in self._designs(X)
        )
        return merge_in_tree(summaries, Summary.merge)

    def solved(self, summary: Summary) -> Self:
        """A copy that is fitted to such a summary."""
        twin = copy(self)
        twin.regression_ = fitted_to_summary(self.regression_, summary)
        return twin

    def predict(self, X: Array) -> Array:
        """The fitted value of each row."""
        return self.by_design(X, self.regression_.predict)

    def by_design(self, X: Array, work: Callable[[Array], Array]) -> Array:
        """The result for each row of some work on the design."""
        return np.concatenate([work(design) for _, design in self._designs(X)])

    def _prepare_queries(self) -> None:
        self.regression_.__nearline_warm_up__()

    def __nearline_save__(self) -> tuple[Fields, Fields]:
        settings, state = super().__nearline_save__()
        return settings | {"products": [list(map(list, factors)) for factors in self.products]}, state

    def _state(self) -> Fields:
        return {"regression": self.regression_}

    def _restore(self, state: Fields) -> None:
        self.products = [tuple(self._restored_factor(*each) for each in factors) for factors in self.products]
        regression = state["regression"]
        if type(regression) is not LinearRegression or np.shape(regression.coef_) != (len(self.products),):
            raise ModelFileError("the regression does not fit its terms")
        self.regression_ = regression

    def _restored_factor(self, column: int, function: str, number: int) -> Factor:
        factor = Factor(
            arguments.integer("a term's column", column, least=0),
            arguments.choice("a term's function", function, ["", LEVEL, LEVEL_OR_UNSEEN, *FUNCTIONS]),
            arguments.integer("a term's number", number, least=0),
        )
        is_level = function in (LEVEL, LEVEL_OR_UNSEEN)
        if column >= self.n_features_in_ or not (is_level or number <= MOST_DEGREE):
            raise ModelFileError("a term does not fit the columns")
        return factor
