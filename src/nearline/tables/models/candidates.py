"""The models that can be fitted to a table: how each chooses its settings, and is made from them."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from nearline.estimators.linear.bases import GaussianBasis, PolynomialBasis
from nearline.estimators.linear.classification.classifiers import Discriminant
from nearline.estimators.linear.classification.fisher import LinearDiscriminantAnalysis
from nearline.estimators.linear.classification.perceptron import Perceptron
from nearline.estimators.linear.regression.basis_regression import BasisRegression, BasisRegressionCV
from nearline.estimators.linear.regression.gradient_descent import GradientDescentRegressor
from nearline.estimators.linear.regression.least_squares import LinearRegression, Ridge
from nearline.estimators.linear.regression.ridge_cv import RidgeCV
from nearline.estimators.neighbors.knn import KNeighborsClassifier, KNeighborsRegressor
from nearline.estimators.neighbors.selection import KNeighborsClassifierCV, KNeighborsRegressorCV
from nearline.linear.design.powers import term_count
from nearline.runtime.arrays import Array
from nearline.runtime.errors import NearlineError
from nearline.runtime.parallel.threads import spans
from nearline.runtime.saved import Fields
from nearline.runtime.text import counted
from nearline.tables.scoring.folds import assign_folds
from nearline.tables.scoring.scores import score

# Settings are chosen on about this many rows at most.
CHOOSING_ROWS = 5000
_KS = (*range(1, 11), 12, 15, 20, 25, 30, 40, 50)
_SHRINKAGES = (0.0, 0.01, 0.1, 0.4, 0.8)
# Powers of a 0/1 column are all alike, so a basis on a table always has some penalty. Columns are in standard units.
_ALPHAS = (1e-6, 1e-4, 1e-2, 1, 100, 1e4)
_CENTERS = (4, 12, 40, 160)
MOST_CHOSEN_TERMS = 400  # of a polynomial whose degree is not fixed
# What a comparison can afford: pairs of coordinates for k-NN, which a tree spares in few columns, and for the
# direct solvers the columns, and rows × columns².
_MOST_PAIRS, _FEW_COLUMNS, _MOST_COLUMNS, _MOST_PRODUCTS = 2e13, 8, 4000, 5e11
# Scores of classes held at a time: 2 MB, which is enough to hide the cost of a call.
_SCORES_AT_ONCE = 1 << 18


class Sample(NamedTuple):
    """Encoded training rows, in a random order."""

    X: Array
    y: Array
    groups: Array
    scoring: str
    are_classes: bool
    n_rows: int  # from which the model will be made

    def is_balanced(self) -> bool:
        """Whether the scoring gives each class the same say."""
        return self.are_classes and self.scoring != "accuracy"

    def splits(self, folds: int) -> list[tuple[Array, Array]]:
        dealt = assign_folds(self.y, self.are_classes, self.groups, 0, folds)
        return [
            (np.flatnonzero(dealt != fold), np.flatnonzero(dealt == fold)) for fold in range(dealt.max() + 1)
        ]

    def thinned(self) -> "Sample":
        return self._replace(
            X=self.X[:CHOOSING_ROWS], y=self.y[:CHOOSING_ROWS], groups=self.groups[:CHOOSING_ROWS]
        )


class Candidate(NamedTuple):
    """`choose` completes the settings that the user has fixed. `make` gives the unfitted estimator for them."""

    settings: tuple[str, ...]
    choose: Callable[[Sample, Fields], Fields]
    make: Callable[[Sample, Fields], Any]
    is_linear: bool = True  # then each text column leaves out one category, which the intercept stands for


def row_spans(estimator: Any, rows: int) -> list[slice]:
    """Runs of rows for which a fitted estimator's scores, one for each row and class, take little memory."""
    has_scores = isinstance(estimator, Discriminant)
    return spans(rows, _SCORES_AT_ONCE // len(estimator.classes_) if has_scores else rows)


def predicted(estimator: Any, X: Array) -> Array:
    """`estimator.predict(X)`, in memory that does not grow with rows × classes."""
    return np.concatenate([estimator.predict(X[span]) for span in row_spans(estimator, len(X))])


def _options(fixed: Mapping[str, Any], name: str, usual: Any) -> list[Any]:
    return [fixed[name]] if name in fixed else list(usual)


def _knn_arguments(sample: Sample) -> Fields:
    return (
        {"tie_break": "nearest", "class_weight": "balanced" if sample.is_balanced() else None}
        if sample.are_classes
        else {}
    )


def knn_chooser(sample: Sample, fixed: Fields) -> Any:
    chooser: Any = KNeighborsClassifierCV if sample.are_classes else KNeighborsRegressorCV
    weights = _options(fixed, "weights", ["uniform", "distance"])
    return chooser(_KS, weights=weights, **_only(fixed, "metric"), **_knn_arguments(sample))


def _choose_knn(sample: Sample, fixed: Fields) -> Fields:
    if isinstance(k := fixed.get("n_neighbors"), int) and k > len(sample.y):
        raise NearlineError(f"-k is {k}, but a fold has only {counted(len(sample.y), 'row')} to learn from")
    if "n_neighbors" in fixed or np.ptp(sample.groups) == 0:
        return {"n_neighbors": 1, "weights": "uniform"} | fixed
    cv = None
    if len(sample.y) > 2 * CHOOSING_ROWS:
        train, test = sample.splits(len(sample.y) // CHOOSING_ROWS * 2)[0]
        cv = [(train, test[: 2 * CHOOSING_ROWS])]
    model = knn_chooser(sample, fixed).set_params(cv=cv).fit(sample.X, sample.y, groups=sample.groups)
    return {"n_neighbors": model.n_neighbors_, "weights": model.weights_} | fixed


def _make_knn(sample: Sample, settings: Fields) -> Any:
    return (KNeighborsClassifier if sample.are_classes else KNeighborsRegressor)(
        **settings, **_knn_arguments(sample)
    )


def _basis(settings: Fields) -> Any:
    if "n_centers" in settings:
        return GaussianBasis(settings["n_centers"], width=settings.get("width"))
    return PolynomialBasis(settings["degree"]) if "degree" in settings else None


def _make_fisher(sample: Sample, settings: Fields) -> Any:
    classes = len(np.unique(sample.y))
    priors = np.full(classes, 1 / classes) if sample.is_balanced() else None
    return LinearDiscriminantAnalysis(
        shrinkage=settings["shrinkage"] or None, priors=priors, basis=_basis(settings)
    )


def _choose_fisher(sample: Sample, fixed: Fields) -> Fields:
    needs_some = _basis(fixed) is not None or sample.n_rows < 2 * sample.X.shape[1]
    few, options = sample.thinned(), _options(fixed, "shrinkage", _SHRINKAGES[needs_some:])
    splits = [(train, test) for train, test in few.splits(4) if len(train) > len(np.unique(few.y[train])) > 1]
    if len(options) == 1 or not splits:
        return fixed | {"shrinkage": options[0]}
    predictions, basis = np.empty((len(options), len(few.y)), np.intp), _basis(fixed)
    features = few.X if basis is None else basis.fit_transform(few.X)
    for train, test in splits:
        for own, shrinkage in zip(predictions, options, strict=True):
            model = _make_fisher(few._replace(y=few.y[train]), {"shrinkage": shrinkage})
            own[test] = predicted(model.fit(features[train], few.y[train]), features[test])
    rows = np.concatenate([test for _, test in splits])
    return fixed | {
        "shrinkage": options[np.argmax([score(few.scoring, few.y[rows], p[rows]).value for p in predictions])]
    }


def _only(settings: Fields, *names: str) -> Fields:
    return {name: settings[name] for name in names if name in settings}


def _make_perceptron(sample: Sample, settings: Fields) -> Any:
    weights = "balanced" if sample.is_balanced() else None
    return Perceptron(
        average=True, class_weight=weights, basis=_basis(settings), **_only(settings, "max_iter")
    )


def _choose_linear(sample: Sample, fixed: Fields) -> Fields:
    if fixed or sample.n_rows >= 2 * sample.X.shape[1] or len(sample.y) < 10:
        return fixed
    return {"alpha": float(RidgeCV(np.logspace(-4, 4, 9)).fit(sample.X, sample.y).alpha_)}


def _choose_on_basis(sample: Sample, fixed: Fields, basis: Any, **grids: Any) -> Any:
    few = sample.thinned()
    cv = few.splits(4) if 1 < len(np.unique(few.groups)) < len(few.groups) else None
    return BasisRegressionCV(basis, alphas=_options(fixed, "alpha", _ALPHAS), cv=cv, **grids).fit(
        few.X, few.y
    )


def _choose_polynomial(sample: Sample, fixed: Fields) -> Fields:
    most = min(MOST_CHOSEN_TERMS, len(sample.y) / 2)
    degrees = [
        degree
        for degree in range(1, 11)
        if degree == 1 or term_count(sample.X.shape[1], degree, True) <= most
    ]
    model = _choose_on_basis(sample, fixed, PolynomialBasis(), degrees=_options(fixed, "degree", degrees))
    return {"degree": model.degree_, "alpha": model.alpha_}


def _choose_gaussian(sample: Sample, fixed: Fields) -> Fields:
    counts = _options(fixed, "n_centers", [n for n in _CENTERS if n <= len(sample.y) / 2] or [2])
    model = _choose_on_basis(sample, fixed, GaussianBasis(width=fixed.get("width")), n_centers=counts)
    return {"n_centers": model.n_centers_, "width": model.width_, "alpha": model.alpha_}


def _make_on_basis(sample: Sample, settings: Fields) -> Any:
    return BasisRegression(_basis(settings), settings["alpha"])


def _as_fixed(sample: Sample, fixed: Fields) -> Fields:
    return fixed


_KNN = Candidate(("n_neighbors", "weights", "metric"), _choose_knn, _make_knn, is_linear=False)
CANDIDATES = {
    "classification": {
        "fisher": Candidate(("shrinkage",), _choose_fisher, _make_fisher),
        "perceptron": Candidate(("max_iter",), _as_fixed, _make_perceptron),
        "knn": _KNN,
    },
    "regression": {
        "linear": Candidate(
            ("alpha",), _choose_linear, lambda _, s: Ridge(**s) if s.get("alpha") else LinearRegression()
        ),
        "polynomial": Candidate(("degree", "alpha"), _choose_polynomial, _make_on_basis),
        "gaussian": Candidate(
            ("n_centers", "width", "alpha"), _choose_gaussian, _make_on_basis, is_linear=False
        ),
        "knn": _KNN,
        "descent": Candidate(
            ("max_iter", "learning_rate"), _as_fixed, lambda _, s: GradientDescentRegressor(**s)
        ),
    },
}
NAMES = list(dict.fromkeys(name for candidates in CANDIDATES.values() for name in candidates))


def sole_task(name: str) -> str | None:
    """The task, where the model's name settles it."""
    tasks = [task for task, candidates in CANDIDATES.items() if name in candidates]
    return tasks[0] if len(tasks) == 1 else None


def entrants(
    model: str, task: str, basis: str | None, settings: Fields, rows: int
) -> dict[str, tuple[Candidate, Fields]]:
    """The candidates to compare, the simplest first, each with its share of the fixed settings."""
    if model != "auto" and model not in CANDIDATES[task]:
        raise NearlineError(
            f"{model} is not a model for {task}; choose from {', '.join(CANDIDATES[task])}, or set --task"
        )
    if basis and (task == "regression" or model == "knn"):
        raise NearlineError(
            f"--basis goes with --model fisher or perceptron; for regression use --model {basis}"
        )
    chosen = {}
    for name in [model] if model != "auto" else [name for name in CANDIDATES[task] if name != "descent"]:
        candidate, usual = CANDIDATES[task][name], {}
        if basis and name != "knn":
            usual = (
                {"degree": 2} if basis == "polynomial" else {"n_centers": int(np.clip(rows // 10, 4, 200))}
            )
            own = (*candidate.settings, *CANDIDATES["regression"][basis].settings[:-1])
            candidate = candidate._replace(settings=own, is_linear=basis == "polynomial")
        chosen[name] = candidate, usual | _only(settings, *candidate.settings)
    for name in settings:
        if not any(name in candidate.settings for candidate, _ in chosen.values()):
            raise NearlineError(f"{name} is not a setting of {' or '.join(chosen)}")
    return chosen


def terms_of(name: str, fixed: Fields, width: int) -> int:
    """How many features a linear candidate has, or a polynomial at least."""
    if name == "gaussian" or "n_centers" in fixed:
        return int(fixed.get("n_centers", max(_CENTERS)))
    return term_count(width, fixed.get("degree", 2 if name == "polynomial" else 1), True)


def reason_against(name: str, fixed: Fields, rows: int, width: int) -> str | None:
    """Why this candidate would be too large for a comparison."""
    if name == "knn":
        is_slow = width > _FEW_COLUMNS and rows * rows * (width + 20) > _MOST_PAIRS
        return f"{rows:,} rows of {width:,} columns would take too long to search" if is_slow else None
    terms = terms_of(name, fixed, width)
    if name == "polynomial" and "degree" not in fixed and terms > min(MOST_CHOSEN_TERMS, rows * 0.4):
        return (
            f"degree 2 already has {terms:,} terms, too many for {rows:,} rows"
            if terms <= MOST_CHOSEN_TERMS
            else f"degree 2 already has {terms:,} terms"
        )
    if name in ("linear", "polynomial", "fisher") and (
        terms > _MOST_COLUMNS or rows * terms**2 > _MOST_PRODUCTS
    ):
        return f"{rows:,} rows of {terms:,} terms would take too long to solve"
    return None
