"""The fits that are compared. Each function prepares one in its library's own process, and returns the `Work`."""

import signal
import warnings
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.harness.contestant import Work
from benchmarks.harness.timing import THREADS

# Enough rows for a fit to take its usual path, and so few that it takes no time to speak of.
WARM_UP_ROWS = 300
_warmed_up = set()


@dataclass(frozen=True)
class Outcome:
    """What a fit leaves: its error on the test rows, which is None if it was stopped, and the model that it chose.

    The time of a fit that `has_compiled` a kernel is that of the compiler.
    """

    error: float | None
    chosen: str = ""
    has_compiled: bool = False


def table_model(split, **settings):
    """nearline's `TableModel`, from the data frame to the chosen model, with all its cross-validation."""
    from nearline import TableModel

    warnings.simplefilter("ignore")  # of test rows beyond the training range, for instance
    table = split.table

    def fit(rows):
        return TableModel(table.target, task=table.task, **settings).fit(rows)

    def outcome(model):
        return Outcome(_error(split, model, split.test.drop(columns=table.target)), model.best_)

    if table.is_classification not in _warmed_up:  # load the modules and the cached kernels
        fit(split.train.head(WARM_UP_ROWS))
        _warmed_up.add(table.is_classification)
    return noting_compilation(partial(fit, split.train), outcome)


def additive_estimator(split):
    """One fit of nearline's additive estimator."""
    import nearline

    X, y, asked = _with_categories(split)
    categorical = [place for place, name in enumerate(X) if X[name].dtype == "category"]
    if split.table.is_classification:
        model = nearline.AdditiveClassifier(categorical=categorical)
    else:
        model = nearline.AdditiveRegressor(categorical=categorical, link="auto")
    return noting_compilation(
        lambda: model.fit(_as_codes(X), y), lambda fitted: Outcome(_error(split, fitted, _as_codes(asked)))
    )


def boosting(split):
    """One fit of scikit-learn's gradient boosting, with its own treatment of categories and missing values."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    X, y, asked = _with_categories(split)
    kind = HistGradientBoostingClassifier if split.table.is_classification else HistGradientBoostingRegressor
    model = kind(max_iter=1000, early_stopping=True, random_state=0)
    return Work(partial(model.fit, X, y), lambda fitted: Outcome(_error(split, fitted, asked)))


def ebm(split, limit=None, **settings):
    """One fit of EBM, with a worker for each of the benchmark's threads. It is stopped after `limit` seconds."""
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    warnings.simplefilter("ignore")  # of missing values, which its plots do not show
    X, y, asked = _with_categories(split)
    kind = ExplainableBoostingClassifier if split.table.is_classification else ExplainableBoostingRegressor
    # A stopped fit takes its workers with it. Start them again before the clock runs.
    kind(n_jobs=THREADS, max_rounds=1, interactions=0).fit(X, y)
    fit = partial(kind(n_jobs=THREADS, **settings).fit, X, y)
    return Work(
        fit if limit is None else partial(stopped_after, limit, fit),
        lambda fitted: Outcome(None if fitted is None else _error(split, fitted, asked)),
    )


class _TimeIsUp(BaseException):
    """The interruption of a call that has run too long. No library's `except Exception` holds it back."""


def stopped_after(seconds, action):
    """The result of a call, or None if it was still running after so many seconds and has been interrupted."""

    def interrupt(number, frame):
        raise _TimeIsUp

    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        return action()
    except _TimeIsUp:
        return None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def noting_compilation(fit, outcome):
    """The `Work` of one of nearline's fits, whose `Outcome` says whether Numba compiled anything during it."""
    from numba.core.event import install_recorder

    def run():
        with install_recorder("numba:compile") as recorder:
            model = fit()
        return model, bool(recorder.buffer)

    def reduce(result):
        model, has_compiled = result
        return replace(outcome(model), has_compiled=has_compiled)

    return Work(run, reduce)


def _error(split, model, asked):
    if split.table.is_classification:
        return split.error(model.predict_proba(asked), model.classes_)
    return split.error(model.predict(asked))


def _with_categories(split):
    """The training features, their targets, and the test features. Text has the categories of the training rows."""
    target = split.table.target
    X = split.train.drop(columns=target)
    asked = split.test.drop(columns=target)
    for name in X.select_dtypes(exclude="number"):
        categories = pd.CategoricalDtype(sorted(X[name].dropna().unique()))
        X[name] = X[name].astype(categories)
        asked[name] = asked[name].where(asked[name].isin(categories.categories)).astype(categories)
    return X, split.train[target].to_numpy(), asked


def _as_codes(frame):
    """A frame as a matrix of floats, with a code for each category and NaN for what is missing."""
    columns = [
        column.cat.codes.where(column.notna()) if column.dtype == "category" else column
        for _, column in frame.items()
    ]
    return np.column_stack(columns).astype(float)
