"""How large a regression's error tends to be at each row, as the rows held out show.

The scale is a product of a few factors. Each depends on one *variable*, which is the prediction or a column of the
encoded row, and is straight between the middles of that variable's bins. Factors are added one at a time, for as long
as one explains more of the errors' sizes than chance would.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import special

from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.errors import ModelFileError
from nearline.runtime.saved import Fields, saved_array

PREDICTION = -1  # in place of a column
_ROWS_PER_BIN = 20  # a mean size is then right to about a sixth
_MOST_BINS = 16
_MOST_FACTORS = 6
_FALSE_ALARMS = 0.01  # the share of tables with errors of one size that get a factor
_PRIOR_ROWS = 1  # of the usual size, in each bin, so that no scale is 0
_LARGEST_LOG = 100.0  # of a factor in a file


class ScaleFactor(NamedTuple):
    """The logarithm of a factor, at some rising values of its variable."""

    column: int
    knots: Array
    logs: Array

    def at(self, X: Array, predictions: Array) -> Array:
        """The logarithm at each row. A missing value has none."""
        values = predictions if self.column == PREDICTION else X[:, self.column]
        return np.nan_to_num(
            np.interp(values / 2, self.knots / 2, self.logs)
        )  # so that no difference overflows


class ErrorScale(NamedTuple):
    """The factors of the scale. Without any, errors are of one size everywhere."""

    factors: list[ScaleFactor]

    def at(self, X: Array, predictions: Array) -> Array:
        """The scale at each encoded row, in no particular unit."""
        return np.exp(sum((factor.at(X, predictions) for factor in self.factors), np.zeros(len(X))))

    def for_columns(self, columns: list[int]) -> "ErrorScale":
        """The same scale for a wider matrix, of which it was fitted to these columns."""
        places = [*columns, PREDICTION]
        return ErrorScale([factor._replace(column=int(places[factor.column])) for factor in self.factors])

    def saved(self) -> list[Fields]:
        return [{"column": each.column, "knots": each.knots, "logs": each.logs} for each in self.factors]

    @classmethod
    def restored(cls, saved: list[Fields], width: int) -> Self:
        factors = []
        for fields in saved:
            column = arguments.integer("a column", fields["column"], least=PREDICTION)
            knots = saved_array(fields, "knots", (None,))
            logs = saved_array(fields, "logs", knots.shape)
            if column >= width or not len(knots) or not (np.abs(logs) < _LARGEST_LOG).all():
                raise ModelFileError("the scale of the errors does not fit the rest of the model")
            factors.append(ScaleFactor(column, knots, logs))
        return cls(factors)


class _Bins(NamedTuple):
    """The rows of a variable in bins of about equal size. Missing values have the bin after the last."""

    column: int
    codes: Array
    middles: Array

    @classmethod
    def of(cls, column: int, values: Array) -> Self:
        known = np.sort(values[~np.isnan(values)])
        count = min(_MOST_BINS, len(known) // _ROWS_PER_BIN)
        cuts = np.unique(known)
        if len(cuts) > count:
            cuts = np.unique(known[np.arange(count) * len(known) // max(count, 1)])
        firsts = np.searchsorted(known, cuts)
        middles = known[(firsts + np.append(firsts[1:], len(known))[: len(firsts)]) // 2]
        codes = np.where(np.isnan(values), len(cuts), np.searchsorted(cuts, values, side="right") - 1)
        return cls(column, codes, middles)

    def means(self, sizes: Array, rows: Array | slice) -> tuple[Array, Array]:
        """For each bin, how many of these rows it has, and the mean of their sizes over that of all."""
        length = len(self.middles)
        counts = np.bincount(self.codes[rows], None, length)[:length]
        totals = np.bincount(self.codes[rows], sizes[rows], length)[:length] / (sizes[rows].mean() or 1)
        return counts, (totals + _PRIOR_ROWS) / (counts + _PRIOR_ROWS)

    def chance(self, sizes: Array) -> float:
        """How likely bins as unlike as these would be if the variable had no say, by Kruskal and Wallis's test."""
        counts, means = self.means(sizes, slice(None))
        statistic = counts @ (means - 1) ** 2 / (sizes.var() / sizes.mean() ** 2 or 1)
        return float(special.chdtrc(len(counts) - 1, statistic))

    def deviance(self, sizes: Array) -> float:
        """How much of the sizes the bins explain, in the logarithm of a likelihood."""
        counts, means = self.means(sizes, slice(None))
        return float(counts @ (means - 1 - np.log(means)))

    def factor(self, sizes: Array, rows: Array | slice) -> ScaleFactor:
        """The factor that these rows call for."""
        _, means = self.means(sizes, rows)
        return ScaleFactor(self.column, self.middles, np.log(means))


def fitted_scale(X: Array, predictions: Array, errors: Array, folds: Array) -> tuple[ErrorScale, Array]:
    """The scale of some errors, and its value at each of their rows when it is fitted without that row's fold."""
    constant = ErrorScale([]), np.ones(len(errors))
    largest = np.abs(errors).max()
    if not 0 < largest < np.inf or np.ptp(folds) == 0:
        return constant
    sizes = np.abs(errors) / largest
    variables = [_Bins.of(PREDICTION, predictions), *(_Bins.of(j, X[:, j]) for j in range(X.shape[1]))]
    chosen = _chosen([bins for bins in variables if len(bins.middles) > 1], X, predictions, sizes)
    if not chosen:
        return constant
    held_out = np.empty(len(sizes))
    for fold in np.unique(folds):
        scale = _with_variables(chosen, X, predictions, sizes, folds != fold).at(X, predictions)
        held_out[folds == fold] = scale[folds == fold]
    # That is the likelihood of the sizes, if they are exponential about their scale.
    if np.log(np.mean(sizes / held_out)) + np.log(held_out).mean() >= np.log(sizes.mean()):
        return constant
    return _with_variables(chosen, X, predictions, sizes, slice(None)), held_out


def _chosen(variables: list[_Bins], X: Array, predictions: Array, sizes: Array) -> list[_Bins]:
    """The variables that get a factor, in order. One may come again, once others have had their say."""
    chosen: list[_Bins] = []
    while len(chosen) < _MOST_FACTORS:
        ranks = np.searchsorted(np.sort(sizes), sizes) + 1.0
        telling = [bins for bins in variables if bins.chance(ranks) < _FALSE_ALARMS / len(variables)]
        if not telling:
            break
        chosen.append(max(telling, key=lambda bins: bins.deviance(sizes)))
        sizes = sizes / np.exp(chosen[-1].factor(sizes, slice(None)).at(X, predictions))
    return chosen


def _with_variables(
    chosen: list[_Bins], X: Array, predictions: Array, sizes: Array, rows: Array | slice
) -> ErrorScale:
    """The scale with a factor for each of these variables, as some of the rows call for it."""
    factors = []
    for bins in chosen:
        factors.append(bins.factor(sizes, rows))
        sizes = sizes / np.exp(factors[-1].at(X, predictions))
    return ErrorScale(factors)
