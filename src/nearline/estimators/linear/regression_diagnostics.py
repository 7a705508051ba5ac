"""What a regression's residuals say of its rows and its assumptions."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearline.linear.regression.residual_checks import HypothesisTest
from nearline.runtime.arrays import Array
from nearline.runtime.hints import Floats
from nearline.runtime.text import columns_of

_ROWS_SHOWN = 5


@dataclass(frozen=True, repr=False)
class RegressionDiagnostics:
    """The influence of each row of a regression, and two checks of its form, as `diagnostics` returns them.

    It prints the checks and the most influential rows. A row of leverage 1 determines a parameter alone, and has NaN
    for the last two of its figures.

    Attributes
    ----------
    fitted : array of shape (n_samples,)
        The fitted values.
    residuals : array of shape (n_samples,)
        The targets less those.
    leverage : array of shape (n_samples,)
        The diagonal of the hat matrix: each row's share in its own fitted value.
    studentized_residuals : array of shape (n_samples,)
        Each residual over its deviation, with σ estimated from the other rows.
    cooks_distance : array of shape (n_samples,)
        How far the coefficients move without each row. Above 1, that row carries the result.
    unequal_variance : tuple of `statistic`, `df` and `p`
        The χ² test of Breusch and Pagan, in Koenker's form, of a variance that changes with the features.
    curvature : tuple of `statistic`, `df` and `p`
        Ramsey's RESET: the F test of adding the square and the cube of the fitted values.

    Examples
    --------
    >>> from nearline import LinearRegression
    >>> X, y = [[0], [1], [2], [3], [9]], [1, 2, 2, 4, 0]
    >>> LinearRegression().fit(X, y).diagnostics(X, y).leverage.round(2)
    array([0.38, 0.28, 0.22, 0.2 , 0.92])
    """

    fitted: Floats
    residuals: Floats
    leverage: Floats
    studentized_residuals: Floats
    cooks_distance: Floats
    unequal_variance: HypothesisTest
    curvature: HypothesisTest

    def to_table(self) -> dict[str, Array]:
        """Give the figures of each row as a table.

        Returns
        -------
        dict of arrays of shape (n_samples,)
            The columns by name, from which pandas, Polars and Arrow each make a table of their own.
        """
        return {name: values for name, values in vars(self).items() if isinstance(values, np.ndarray)}

    def __repr__(self) -> str:
        figures = np.column_stack([self.leverage, self.studentized_residuals, self.cooks_distance])
        rows = np.argsort(-np.nan_to_num(self.cooks_distance, nan=np.inf), kind="stable")[:_ROWS_SHOWN]
        body = [[str(row), *(f"{figure:.3g}" for figure in figures[row])] for row in rows]
        return "\n".join(
            [
                *columns_of([["row", "leverage", "studentized residual", "Cook's distance"], *body]),
                "",
                f"Unequal variance (Breusch–Pagan): {_in_words('χ²', self.unequal_variance)}",
                f"Curvature (RESET): {_in_words('F', self.curvature)}",
            ]
        )


def _in_words(symbol: str, test: HypothesisTest) -> str:
    return "cannot be tested" if np.isnan(test.p) else f"{symbol} {test.statistic:.4g}, p {test.p:.3g}"


class InversePrediction(NamedTuple):
    """For each reading, the x at which a calibration curve has it, and the limits of its interval."""

    x: Floats
    lower: Floats
    upper: Floats
