"""The table of a regression's coefficients and tests."""

import html
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from nearline.linear.regression.anova import Estimates
from nearline.linear.regression.inference import Uncertainty
from nearline.linear.regression.residual_checks import Sandwich
from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.hints import Floats
from nearline.runtime.saved import Fields
from nearline.runtime.text import columns_of

_FEW_CLUSTERS = 20
_FORMATS = {"coef": ".6g", "stderr": ".4g", "t": ".3g", "p": ".3g", "lower": ".5g", "upper": ".5g"}


class Inference(NamedTuple):
    """A fit's estimates for one target."""

    estimates: Estimates  # of the user's [coefficients, intercept]
    of_features: Estimates  # of the plane's own weights, which are the better conditioned
    uncertainty: Uncertainty
    log_weight: float  # the sum of the logarithms of the weights, or NaN if that is unknown

    def with_sandwich(self, sandwich: Sandwich) -> "Inference":
        """The same estimates, with robust covariances."""
        return self._replace(
            estimates=self.estimates._replace(sandwich=sandwich),
            of_features=self.of_features._replace(sandwich=sandwich),
        )

    def deviance(self) -> float:
        """−2 times the logarithm of the likelihood, for normal errors of the likeliest variance."""
        rows = self.uncertainty.rows
        with np.errstate(divide="ignore"):
            log_variance = 2 * np.log(self.uncertainty.residual_norms[0]) - np.log(rows)
        return float(rows * (np.log(2 * np.pi) + log_variance + 1) - self.log_weight)

    def notes(self) -> list[str]:
        """What must be known to read a summary of it."""
        uncertainty = self.uncertainty
        sandwich = self.estimates.sandwich
        notes = []
        if sandwich is not None and not sandwich.clusters:
            notes.append("The errors are robust to unequal variances (HC3).")
        elif sandwich is not None:
            few = " With so few, they may be too small." if sandwich.clusters < _FEW_CLUSTERS else ""
            notes.append(f"The errors are clustered in {sandwich.clusters:,} groups.{few}")
        if not uncertainty.has_intercept:
            notes.append("Without an intercept, R² and F compare with predicting 0.")
        if uncertainty.is_penalised:
            notes.append("Under a penalty the intervals are Bayesian, and the t and F tests do not apply.")
        if np.isnan(uncertainty.usable_freedom):
            notes.append("The fit has as many parameters as rows, so its errors cannot be estimated.")
        elif np.isnan(uncertainty.unit_errors).any():
            notes.append("A term without an error depends on other terms: the data does not determine it.")
        if np.isnan(self.log_weight):
            notes.append("AIC and BIC need the weights of the rows, which this fit has not kept.")
        return notes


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
    aic : float
        Akaike's criterion. As in statsmodels, σ does not count as a parameter, so R's figure is 2 higher.
    bic : float
        Schwarz's criterion, likewise.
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
    aic: float = np.nan
    bic: float = np.nan

    @classmethod
    def of(cls, inference: Inference, names: list[str], level: float) -> Self:
        """The summary of coefficients with these `names`, which leave out the intercept."""
        level = arguments.number("level", level, 0, 1, "()")
        estimates, of_features, uncertainty, _ = inference
        intercepts = 1 if uncertainty.has_intercept else 0
        order = np.arange(-intercepts, len(names))  # the intercept moves from last to first
        coef = estimates.values[order]
        stderr = estimates.standard_errors()[order]
        freedom = uncertainty.usable_freedom
        model_freedom = uncertainty.parameters - intercepts
        with np.errstate(divide="ignore", invalid="ignore"):
            unexplained = (uncertainty.residual_norms[0] / uncertainty.total_norms[0]) ** 2
            t = coef / stderr
            f = (1 / unexplained - 1) * freedom / model_freedom
        if estimates.sandwich is not None and np.isnan(uncertainty.unit_errors[:-1]).any():
            f = np.nan
        elif estimates.sandwich is not None:
            f = of_features.f_test(np.arange(len(of_features.values)), relatives=np.arange(0)).statistic
        if uncertainty.is_penalised:
            t = np.full(len(t), np.nan)
            f = np.nan
        reach = -special.stdtrit(estimates.freedom, (1 - level) / 2) * stderr
        return cls(
            names=["intercept", *names] if uncertainty.has_intercept else list(names),
            coef=coef,
            stderr=stderr,
            covariance=estimates.covariance()[np.ix_(order, order)],
            t=t,
            p=2 * special.stdtr(estimates.freedom, -np.abs(t)),
            conf_int=coef[:, None] + reach[:, None] * [-1, 1],
            level=level,
            n_samples=uncertainty.rows,
            df_resid=uncertainty.freedom,
            residual_std=float(uncertainty.deviations[0]),
            r2=float(1 - unexplained),
            adjusted_r2=float(1 - unexplained * (uncertainty.rows - intercepts) / freedom),
            f=float(f),
            f_p=float(special.fdtrc(model_freedom, estimates.freedom, f)),
            notes=inference.notes(),
            aic=inference.deviance() + 2 * uncertainty.parameters,
            bic=inference.deviance() + float(np.log(uncertainty.rows)) * uncertainty.parameters,
        )

    def to_table(self) -> dict[str, Array]:
        """Give the figures of each term as a table.

        Returns
        -------
        dict of arrays of shape (n_terms,)
            The columns `term`, `coef`, `stderr`, `t`, `p`, `lower` and `upper`, from which pandas, Polars and Arrow
            each make a table of their own.
        """
        lower, upper = self.conf_int.T
        figures = {"coef": self.coef, "stderr": self.stderr, "t": self.t, "p": self.p}
        return {"term": np.array(self.names), **figures, "lower": lower, "upper": upper}

    def to_records(self) -> list[Fields]:
        """Give the same table row by row.

        Returns
        -------
        list of dict
            For each term, its figures under the names of those columns, as plain numbers.
        """
        table = {name: values.tolist() for name, values in self.to_table().items()}
        return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]

    def _table(self) -> list[list[str]]:
        return coefficient_rows(self.to_records(), self.level)

    def _footer(self) -> list[str]:
        return [
            f"{self.n_samples:,} rows; residual deviation {formatted(self.residual_std, '.5g')} "
            f"on {round(self.df_resid, 2):,.12g} degrees of freedom",
            f"R² {formatted(self.r2, '.4f')}, adjusted {formatted(self.adjusted_r2, '.4f')}; "
            f"F {formatted(self.f, '.4g')}, p {formatted(self.f_p, '.3g')}",
            f"AIC {formatted(self.aic, '.2f')}, BIC {formatted(self.bic, '.2f')}",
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


def coefficient_rows(records: list[Fields], level: float) -> list[list[str]]:
    """The cells of a printed table of coefficients, with its heading."""
    head = ["", "coefficient", "std. error", "t", "p", f"{50 - 50 * level:g}%", f"{50 + 50 * level:g}%"]
    body = [
        [str(row["term"]), *(formatted(row[name], form) for name, form in _FORMATS.items())]
        for row in records
    ]
    return [head, *body]


def formatted(value: float, form: str) -> str:
    """A figure for a table, with a dash for NaN."""
    return "–" if np.isnan(value) else format(value, form)
