"""The table of a regression's coefficients and tests."""

import html
from dataclasses import dataclass

import numpy as np
from scipy import special

from nearline.linear.regression.inference import Uncertainty
from nearline.runtime.arrays import Array
from nearline.runtime.text import columns_of


@dataclass(frozen=True, repr=False)
class RegressionSummary:
    """What `summary()` returns. Arrays have one entry for each of `names`, the intercept first."""

    names: list[str]
    coef: Array
    stderr: Array
    covariance: Array  # (terms, terms)
    t: Array
    p: Array
    conf_int: Array  # (terms, 2)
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
    names: list[str], user: Array, covariance: Array, known: Uncertainty, target: int, level: float
) -> RegressionSummary:
    """`user` is [coefficients, intercept], and `covariance` is theirs."""
    intercept = known.mean_variance > 0
    order = np.arange(-1 if intercept else 0, len(names))
    coef, stderr = user[order], known.unit_errors[order] * known.deviations[target]
    freedom, model_freedom = (
        known.freedom if known.freedom > 1e-9 else np.nan,
        known.parameters - intercept,
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        unexplained = (known.residual_norms[target] / known.total_norms[target]) ** 2
        t, f = coef / stderr, (1 / unexplained - 1) * freedom / model_freedom
    notes = [] if intercept else ["Without an intercept, R² and F compare with predicting 0."]
    if known.penalised:
        t, f = t * np.nan, np.nan
        notes.append("Under a penalty the intervals are Bayesian, and the t and F tests do not apply.")
    if np.isnan(freedom):
        notes.append("The fit has as many parameters as rows, so its errors cannot be estimated.")
    elif np.isnan(stderr).any():
        notes.append("A term without an error depends on other terms: the data does not determine it.")
    return RegressionSummary(
        ["intercept"] * intercept + names,
        coef,
        stderr,
        covariance[np.ix_(order, order)],
        t,
        2 * special.stdtr(freedom, -np.abs(t)),
        coef[:, None] + known.quantile(level) * stderr[:, None] * [-1, 1],
        level,
        known.rows,
        known.freedom,
        float(known.deviations[target]),
        float(1 - unexplained),
        float(1 - unexplained * (known.rows - intercept) / freedom),
        float(f),
        float(special.fdtrc(model_freedom, freedom, f)),
        notes,
    )


def _number(value: float, form: str) -> str:
    return "–" if np.isnan(value) else format(value, form)
