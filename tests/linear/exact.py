"""Least squares in exact fractions, and NIST's reference files."""

import re
from fractions import Fraction

import numpy as np

NIST = {"Norris": 1, "Pontius": 2, "Filip": 10, "Longley": None, "NoInt1": None, "NoInt2": None}
NIST |= {f"Wampler{i}": 5 for i in range(1, 6)}


def fractions(values):
    return np.frompyfunc(Fraction, 1, 1)(np.asarray(values, object))


def solve(matrix, vector):
    """Solve a positive definite system by Gauss–Jordan elimination."""
    rows = np.column_stack([matrix, vector])
    for i in range(len(rows)):
        rows[i] /= rows[i, i]
        for other in {*range(len(rows))} - {i}:
            rows[other] -= rows[other, i] * rows[i]
    return rows[:, -1]


def ridge(X, y, alpha=0, weights=None):
    """The exact [coefficients, intercept] of ridge regression, rounded to floats."""
    X = fractions(np.column_stack([np.asarray(X, object), [1] * len(X)]))
    weighted = X.T * (1 if weights is None else fractions(weights))
    return solve(
        weighted @ X + np.diag([Fraction(alpha)] * (X.shape[1] - 1) + [0]), weighted @ fractions(y)
    ).astype(float)


def read_nist(folder, name):
    """A NIST file's X, y, and certified coefficients and deviations, the intercept first."""
    lines = (folder / "nist" / f"{name}.dat").read_text().splitlines()
    certified = np.array([line.split()[1:] for line in lines[:60] if re.match(r"\s+B\d+\s", line)], float)
    table = np.loadtxt(lines[60:])
    return table[:, 1:], table[:, 0], *certified.T


def digits(values, certified):
    """The fewest correct digits, up to NIST's 15."""
    return -np.log10(max(np.abs(np.divide(values, certified) - 1).max(initial=0), 1e-15))
