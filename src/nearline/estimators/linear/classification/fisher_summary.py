"""The tests of whether the classes' means differ, and along how many of Fisher's directions."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from nearline.runtime.arrays import Array
from nearline.runtime.hints import Floats
from nearline.runtime.text import columns_of


@dataclass(frozen=True, repr=False)
class DiscriminantSummary:
    """How well Fisher's directions tell the classes apart, as `LinearDiscriminantAnalysis.summary` returns it.

    It prints as a table. The tests take the classes for Gaussian with one covariance, and are NaN if the rows are too
    few for the columns.

    Attributes
    ----------
    wilks_lambda : float
        Wilks' Λ: the determinant of the scatter within the classes, over that of all rows. It is 1 if the means agree.
    f : float
        Rao's F statistic for the test that they do.
    df : tuple of two floats
        Its degrees of freedom.
    p : float
        Its p-value.
    canonical_correlations : array of shape (n_directions,)
        The correlation between the classes and each direction, best first.
    eigenvalues : array of shape (n_directions,)
        The scatter between the classes over that within them, along each direction.
    chi2, chi2_df, chi2_p : arrays of shape (n_directions,)
        Bartlett's test that a direction and all later ones tell nothing apart.
    n_samples : float
        The number of rows, in which each counts as often as its weight says.

    Examples
    --------
    >>> from nearline import LinearDiscriminantAnalysis
    >>> summary = LinearDiscriminantAnalysis().fit([[0], [2], [6], [8]], ["a", "a", "b", "b"]).summary()
    >>> round(summary.wilks_lambda, 9), round(summary.f, 9), summary.df
    (0.1, 18.0, (1.0, 2.0))
    """

    wilks_lambda: float
    f: float
    df: tuple[float, float]
    p: float
    canonical_correlations: Floats
    eigenvalues: Floats
    chi2: Floats
    chi2_df: Floats
    chi2_p: Floats
    n_samples: float

    @classmethod
    def of(cls, eigenvalues: Array, *, rows: float, classes: int, rank: int) -> Self:
        """The summary of so many rows and classes, whose columns have this rank."""
        contrasts = classes - 1
        # −log Λ of each direction with all later ones.
        logs = np.cumsum(np.log1p(eigenvalues)[::-1])[::-1]
        total = logs[0] if len(logs) else 0.0
        size = rows - 1 - (rank + classes) / 2 if rows - classes >= rank > 0 else np.nan
        earlier = np.arange(len(eigenvalues))
        chi2_df = (rank - earlier) * (contrasts - earlier)
        df = rank * contrasts
        power = np.sqrt((df**2 - 4) / (rank**2 + contrasts**2 - 5)) if min(rank, contrasts) > 1 else 1.0
        residual_df = size * power - df / 2 + 1
        f = np.expm1(total / power) * residual_df / max(df, 1)
        with np.errstate(divide="ignore"):
            correlations = 1 / np.sqrt(1 + 1 / eigenvalues)
        return cls(
            wilks_lambda=float(np.exp(-total)),
            f=float(f),
            df=(float(df), float(residual_df)),
            p=0.0 if f == np.inf else float(special.fdtrc(df, residual_df, f)),
            canonical_correlations=correlations,
            eigenvalues=eigenvalues,
            chi2=size * logs,
            chi2_df=chi2_df.astype(np.float64),
            chi2_p=special.chdtrc(chi2_df, size * logs),
            n_samples=float(rows),
        )

    def to_table(self) -> dict[str, Array]:
        """Give the figures of each direction as a table.

        Returns
        -------
        dict of arrays of shape (n_directions,)
            The columns by name, from which pandas, Polars and Arrow each make a table of their own.
        """
        return {
            "direction": np.arange(1, len(self.eigenvalues) + 1),
            "canonical_correlation": self.canonical_correlations,
            "eigenvalue": self.eigenvalues,
            "chi2": self.chi2,
            "df": self.chi2_df,
            "p": self.chi2_p,
        }

    def __repr__(self) -> str:
        head = ["direction", "canonical correlation", "eigenvalue", "χ² from here on", "df", "p"]
        body = [[f"{figure:.4g}" for figure in row] for row in zip(*self.to_table().values(), strict=True)]
        test = f"F {self.f:.4g} on {self.df[0]:g} and {self.df[1]:.5g} degrees of freedom, p {self.p:.3g}"
        if np.isnan(self.p):
            test = "these rows allow no test"
        return "\n".join([*columns_of([head, *body]), "", f"Wilks' Λ {self.wilks_lambda:.4g}; {test}"])
