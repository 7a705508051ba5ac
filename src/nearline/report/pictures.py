"""The pictures that fit a table and its best model, as images that need no other file."""

import base64
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from nearline import plots
from nearline.estimators.linear.classification.fisher import LinearDiscriminantAnalysis
from nearline.plots.drawing.lettering import short
from nearline.report.svg import SvgCanvas
from nearline.runtime.alerts import silenced
from nearline.runtime.arrays import Array
from nearline.tables.columns.features import take
from nearline.tables.models.candidates import CHOOSING_ROWS, Sample, knn_chooser
from nearline.tables.models.learner import has_intervals
from nearline.tables.selection.fitting import Outcome

_INCHES = (6.4, 4.0)
_MOST_PROJECTED_COLUMNS = 1000
Drawing = tuple[
    str, Callable[..., Any], dict[str, str]
]  # a caption, what draws on `ax`, and labels for its axes


class _InUserUnits(BaseEstimator):
    """The best model, on a table's number columns as they were given."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome, self.n_features_in_ = outcome, len(outcome.problem.columns)
        if outcome.problem.target.classes is not None:
            self.classes_ = outcome.problem.target.classes

    def fit(self) -> None:
        raise NotImplementedError("it is fitted already")

    def _encoded(self, X: Array) -> Array:
        return self.outcome.learner.encoding.matrix(dict(zip(self.outcome.problem.columns, X.T, strict=True)))

    def predict(self, X: Array) -> Array:
        predictions = self.outcome.learner.estimator.predict(self._encoded(X))
        return self.classes_[predictions] if hasattr(self, "classes_") else predictions

    def predict_interval(self, X: Array, level: float) -> Array:
        if has_intervals(self.outcome.learner.estimator):
            return self.outcome.learner.estimator.predict_interval(self._encoded(X), level)
        return self.predict(X)[:, None] + np.array([-1, 1]) * self.outcome.calibration.half_width(level)


def pictures(outcome: Outcome) -> list[tuple[str, str]]:
    """Each one's caption and `data:` address. Their text stays text, so the browser's own fonts draw it."""
    images = []
    with silenced():  # the page has the warnings of the fit itself
        for caption, draw, labels in (*_of_the_best(outcome), *_of_the_others(outcome)):
            canvas = SvgCanvas(_INCHES)
            ax = draw(ax=canvas.figure.subplots())
            for axis, words in labels.items():
                getattr(ax, axis).label.set_text(short(words, 50))
            for dots in ax.collections:
                dots.set_rasterized(True)
            encoded = base64.b64encode(canvas.svg().encode("utf-8", "replace")).decode()
            images.append((caption, f"data:image/svg+xml;base64,{encoded}"))
    return images


def _of_the_best(outcome: Outcome) -> Iterator[Drawing]:
    problem, estimator = outcome.problem, outcome.learner.estimator
    y, classes, names = problem.target.values, problem.target.classes, list(problem.columns)
    if len(names) == (1 if classes is None else 2) and "text" not in problem.kinds.values():
        X = np.array(list(problem.columns.values())).T
        whole, model = ~np.isnan(X).any(axis=1), _InUserUnits(outcome)
        labels = dict(zip(("xaxis", "yaxis"), [*names, problem.name], strict=False))
        if classes is None:
            yield "The fitted curve.", partial(plots.fitted_curve, model, X[whole], y[whole]), labels
        elif whole.any():
            yield (
                "The class that the model gives to each point.",
                partial(plots.decision_regions, model, X[whole], classes[y[whole]]),
                labels,
            )
    if classes is None:
        caption = "Residuals of the rows held out. A good model leaves an even band around zero."
        yield (
            caption,
            partial(plots.residuals, y, outcome.results[0].predictions),
            {"xaxis": f"predicted {problem.name}"},
        )
    if hasattr(estimator, "loss_curve_"):
        yield "The loss in each epoch of training.", partial(plots.loss_curve, estimator), {}


def _of_the_others(outcome: Outcome) -> Iterator[Drawing]:
    """These are fitted anew, on a sample."""
    rows, some = outcome.comparison.rows, outcome.comparison.order[:CHOOSING_ROWS]
    X = outcome.learner.encoding.matrix({name: take(column, some) for name, column in rows.columns.items()})
    sample, ran = (
        Sample(X, rows.y[some], rows.groups[some], *rows[3:], len(some)),
        [result.name for result in outcome.results],
    )
    source = f", from {len(some):,} of the rows." if len(some) < outcome.comparison.n_rows else "."
    if "knn" in ran and np.ptp(sample.groups) > 0:
        chooser = knn_chooser(sample, {}).fit(X, sample.y, groups=sample.groups)
        yield (
            f"The error of k nearest neighbours against k{source}",
            partial(plots.error_against_k, chooser),
            {},
        )
    classes = outcome.problem.target.classes
    if "fisher" in ran and classes is not None and X.shape[1] <= _MOST_PROJECTED_COLUMNS:
        model = (
            clone(outcome.learner.estimator).set_params(priors=None)
            if ran[0] == "fisher"
            else LinearDiscriminantAnalysis(shrinkage="auto")
        )
        if 1 < len(np.unique(sample.y)) < len(X) and len(model.fit(X, classes[sample.y]).directions_):
            yield (
                f"The classes along Fisher's best directions{source}",
                partial(plots.fisher_projection, model, X, classes[sample.y]),
                {},
            )
