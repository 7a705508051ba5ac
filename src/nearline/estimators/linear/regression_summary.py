"""The table of a regression's coefficients and tests."""

import html
from dataclasses import dataclass

import numpy as np
from scipy import special

from nearline.linear.regression.inference import Uncertainty
from nearline.runtime.arrays import Array
from nearline.runtime.hints import Floats
from nearline.runtime.text import columns_of


@dataclass(frozen=True, repr=False)
class RegressionSummary:
    """The coefficients of a regression with their errors and tests, as a regressor's `summary` returns them.

    It prints as a table, in a terminal or a notebook. A figure that does not apply is NaN, and `notes` says why.

    Attributes
    ----------
    names : list of str
        The name of each term, with "intercept" first if there is one.
    coef : array of shape (n_terms,)
        The coefficient of each term.
    stderr : array of shape (n_terms,)
        The standard error of each coefficient.
    covariance : array of shape (n_terms, n_terms)
        The covariance of the coefficients.
    t : array of shape (n_terms,)
        Each coefficient over its standard error.
    p : array of shape (n_terms,)
        The two-sided p-value of the test that each coefficient is 0.
    conf_int : array of shape (n_terms, 2)
        The lower and upper confidence limits of each coefficient.
    level : float
        The confidence level of those limits.
    n_samples : int
        The number of rows of positive weight.
    df_resid : float
        The residual degrees of freedom: the rows less the parameters, of which a penalty leaves a fraction.
    residual_std : float
        The estimated deviation σ of a row of weight 1.
    r2 : float
        R², the share of the target's variance that the fit explains.
    adjusted_r2 : float
        R² adjusted for the number of parameters.
    f : float
        The F statistic of the test that all coefficients but the intercept are 0.
    f_p : float
        The p-value of that test.
    notes : list of str
        What must be known to read the table.

    Examples
    --------
    >>> from nearline import LinearRegression
    >>> summary = LinearRegression().fit([[0], [1], [2], [3]], [1, 2, 2, 4]).summary()
    >>> summary.names, summary.coef.round(9), summary.df_resid
    (['intercept', 'x0'], array([0.9, 0.9]), 2.0)
    """

    names: list[str]
    coef: Floats
    stderr: Floats
    covariance: Floats
    t: Floats
    p: Floats
    conf_int: Floats
    level: float
    n_samples: int
    df_resid: float
    residual_std: float
    r2: float
    adjusted_r2: float
    f: float
    f_p: float
    notes: list[str]

    def _table(self) -> list[list[str]]:
        head = [
            "",
            "coefficient",
            "std. error",
            "t",
            "p",
            f"{50 - 50 * self.level:g}%",
            f"{50 + 50 * self.level:g}%",
        ]
        numbers = np.column_stack([self.coef, self.stderr, self.t, self.p, self.conf_int])
        formats = [".6g", ".4g", ".3g", ".3g", ".5g", ".5g"]
        body = [[name, *map(_number, row, formats)] for name, row in zip(self.names, numbers, strict=True)]
        return [head, *body]

    def _footer(self) -> list[str]:
        return [
            f"{self.n_samples:,} rows; residual deviation {_number(self.residual_std, '.5g')} "
            f"on {round(self.df_resid, 2):,.12g} degrees of freedom",
            f"R² {_number(self.r2, '.4f')}, adjusted {_number(self.adjusted_r2, '.4f')}; "
            f"F {_number(self.f, '.4g')}, p {_number(self.f_p, '.3g')}",
            *self.notes,
        ]

    def __repr__(self) -> str:
        return "\n".join([*columns_of(self._table()), "", *self._footer()])

    def _repr_html_(self) -> str:
        head, *body = ([html.escape(cell) for cell in row] for row in self._table())
        rows = "".join(f"<tr><th>{name}</th><td>{'</td><td>'.join(cells)}</td></tr>" for name, *cells in body)
        table = (
            f"<table><thead><tr><th>{'</th><th>'.join(head)}</th></tr></thead><tbody>{rows}</tbody></table>"
        )
        # The classes keep a notebook from typesetting a name like $x$.
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}<p>{"<br>".join(self._footer())}</p></div>'


def summary_table(
    names: list[str],
    coefficients: Array,
    covariance: Array,
    uncertainty: Uncertainty,
    *,
    target: int,
    level: float,
) -> RegressionSummary:
    """The summary for one target, from the `names` of its features, and its [coefficients, intercept]."""
    intercepts = 1 if uncertainty.has_intercept else 0
    order = np.arange(-intercepts, len(names))  # the intercept moves from last to first
    coef = coefficients[order]
    stderr = uncertainty.unit_errors[order] * uncertainty.deviations[target]
    freedom = uncertainty.usable_freedom
    model_freedom = uncertainty.parameters - intercepts
    with np.errstate(divide="ignore", invalid="ignore"):
        unexplained = (uncertainty.residual_norms[target] / uncertainty.total_norms[target]) ** 2
        t = coef / stderr
        f = (1 / unexplained - 1) * freedom / model_freedom
    notes = []
    if not uncertainty.has_intercept:
        notes.append("Without an intercept, R² and F compare with predicting 0.")
    if uncertainty.is_penalised:
        t = np.full(len(t), np.nan)
        f = np.nan
        notes.append("Under a penalty the intervals are Bayesian, and the t and F tests do not apply.")
    if np.isnan(freedom):
        notes.append("The fit has as many parameters as rows, so its errors cannot be estimated.")
    elif np.isnan(stderr).any():
        notes.append("A term without an error depends on other terms: the data does not determine it.")
    return RegressionSummary(
        names=["intercept", *names] if uncertainty.has_intercept else list(names),
        coef=coef,
        stderr=stderr,
        covariance=covariance[np.ix_(order, order)],
        t=t,
        p=2 * special.stdtr(freedom, -np.abs(t)),
        conf_int=coef[:, None] + uncertainty.quantile(level) * stderr[:, None] * [-1, 1],
        level=level,
        n_samples=uncertainty.rows,
        df_resid=uncertainty.freedom,
        residual_std=float(uncertainty.deviations[target]),
        r2=float(1 - unexplained),
        adjusted_r2=float(1 - unexplained * (uncertainty.rows - intercepts) / freedom),
        f=float(f),
        f_p=float(special.fdtrc(model_freedom, freedom, f)),
        notes=notes,
    )


def _number(value: float, form: str) -> str:
    return "–" if np.isnan(value) else format(value, form)
