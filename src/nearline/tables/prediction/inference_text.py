"""The errors and tests in a model's summary, as the cells of the tables that a terminal and a report show."""

from nearline.estimators.linear.regression_summary import coefficient_rows, formatted
from nearline.runtime.saved import Fields


def coefficient_cells(summary: Fields) -> list[list[str]]:
    """A heading, and a row for each coefficient."""
    return coefficient_rows(summary["coefficients"], summary["inference"]["level"])


def anova_cells(summary: Fields) -> list[list[str]]:
    """A heading, and a row for each term."""
    body = [
        [str(row["term"]), str(row["df"]), formatted(row["f"], ".4g"), formatted(row["p"], ".3g")]
        for row in summary["anova"]
    ]
    return [["test of type II", "df", "F", "p"], *body]


def fit_in_words(summary: Fields) -> str:
    """The figures of the fit as a whole."""
    fit = summary["inference"]
    return (
        f"On the rows of the fit: R² {formatted(fit['r2'], '.4f')}, residual deviation "
        f"{formatted(fit['residual_std'], '.5g')} on {fit['df_resid']:,.0f} degrees of freedom, "
        f"AIC {formatted(fit['aic'], '.2f')}, BIC {formatted(fit['bic'], '.2f')}."
    )
