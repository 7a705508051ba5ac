"""Correct digits on NIST's problems, and published figures, beside the peers. Run `python -m benchmarks.accuracy`."""

import warnings

import numpy as np
import statsmodels.api as sm
from sklearn import linear_model, neighbors

import nearline
from benchmarks import data
from tests.linear import exact

OPTDIGITS = "98.00 97.38 97.83 97.61 97.89 97.77 97.66 97.66 97.72 97.55 97.89"


def _coefficients(model, intercept):
    return np.append([model.intercept_][:intercept], model.coef_)


def nist(folder):
    print("| Problem | nearline | scikit-learn | statsmodels | statsmodels, QR | `numpy.linalg.lstsq` |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, degree in exact.NIST.items():
        X, y, certified, _ = exact.read_nist(folder, name)
        intercept = not name.startswith("NoInt")
        powers = X ** np.arange(1, degree + 1) if degree else X
        design = np.column_stack([np.ones(len(X)), powers]) if intercept else powers
        ours = nearline.LinearRegression(fit_intercept=intercept)
        ours = nearline.BasisRegression(nearline.PolynomialBasis(degree)) if degree else ours
        answers = [
            _coefficients(ours.fit(X, y), intercept),
            _coefficients(linear_model.LinearRegression(fit_intercept=intercept).fit(powers, y), intercept),
            sm.OLS(y, design).fit().params,
            sm.OLS(y, design).fit(method="qr").params,
            np.linalg.lstsq(design, y)[0],
        ]
        print(f"| {name} |", *(f"{max(0.0, exact.digits(each, certified)):.1f} |" for each in answers))


def optdigits(folder):
    train, test = (np.loadtxt(folder / f"optdigits.{part}", delimiter=",") for part in ("tra", "tes"))
    print("\n| k |", *(f"{k} |" for k in range(1, 12)), "\n|---|" + "--:|" * 11)
    print("| Published |", *(f"{figure} |" for figure in OPTDIGITS.split()))
    for name, kind, algorithm in (
        ("nearline", nearline, "auto"),
        ("scikit-learn, scan", neighbors, "brute"),
        ("scikit-learn, tree", neighbors, "kd_tree"),
    ):
        models = (kind.KNeighborsClassifier(k, algorithm=algorithm) for k in range(1, 12))
        scores = (model.fit(train[:, :-1], train[:, -1]).score(test[:, :-1], test[:, -1]) for model in models)
        print(f"| {name} |", *(f"{100 * score:.2f} |" for score in scores))


if __name__ == "__main__" and (found := data.shared("nist")):
    warnings.simplefilter("ignore")
    nist(found.parent)
    optdigits(found.parent)
