"""The pictures that suit a table and its models, as images that need no other file."""

import base64
from collections.abc import Iterator

import matplotlib
import numpy as np
from matplotlib.contour import ContourSet
from sklearn.base import BaseEstimator

from nearline import plots
from nearline.plots.drawing.lettering import short
from nearline.report.svg import SvgCanvas
from nearline.runtime.alerts import silenced
from nearline.runtime.arrays import Array
from nearline.runtime.text import printable
from nearline.tables.models.catalogue import model_choices
from nearline.tables.models.learner import PictureSample, ReportPicture
from nearline.tables.models.rows import CHOOSING_ROWS
from nearline.tables.prediction.description import effects_of
from nearline.tables.prediction.predictor import Predictor
from nearline.tables.selection.fitting import FitEvidence

_INCHES = (6.4, 4.0)
_MOST_EFFECTS = 6  # two or three rows of a wide page
_LONGEST_LABEL = 50  # characters, which is what fits along an axis


class _InUserUnits(BaseEstimator):
    """The best model as an estimator for `plots`, on a table's number columns as they were given."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor
        self.n_features_in_ = len(predictor.kinds)
        if predictor.classes is not None:
            self.classes_ = predictor.classes

    def fit(self) -> None:
        raise NotImplementedError("it is fitted already")

    def _encoded(self, X: Array) -> Array:
        return self.predictor.model.encoding.matrix(dict(zip(self.predictor.kinds, X.T, strict=True)))

    def predict(self, X: Array) -> Array:
        predictions = self.predictor.model.predict(self._encoded(X))
        return predictions if self.predictor.classes is None else self.predictor.classes[predictions]

    def predict_interval(self, X: Array, level: float) -> Array:
        return self.predictor.interval(self._encoded(X), self.predict(X), level)


def pictures(evidence: FitEvidence) -> list[tuple[str, str]]:
    """The caption and the `data:` address of each picture."""
    best = evidence.comparison.best
    with silenced():  # the page has the warnings of the fit itself
        chosen = [
            *_of_the_whole_model(evidence),
            *_of_effects(evidence),
            *_of_residuals(evidence),
            *best.learner.pictures_of_fit(best.estimator),
            *_of_a_sample(evidence),
        ]
        return [(picture.caption, _drawn(picture)) for picture in chosen]


def _drawn(picture: ReportPicture) -> str:
    """The address of a picture. Its text stays text, so the browser's own fonts draw it."""
    canvas = SvgCanvas(_INCHES)
    ax = getattr(plots, picture.plot)(*picture.arguments, ax=canvas.figure.subplots())
    for axis, label in ((ax.xaxis, picture.x_label), (ax.yaxis, picture.y_label)):
        if label is not None:
            axis.label.set_text(short(label, _LONGEST_LABEL))
    # An older matplotlib warns when contours are rasterised, so there they stay lines.
    rasterises_contours = matplotlib.__version_info__ >= (3, 11)
    for marks in ax.collections:
        if rasterises_contours or not isinstance(marks, ContourSet):
            marks.set_rasterized(True)
    encoded = base64.b64encode(canvas.svg().encode("utf-8", "replace")).decode()
    return f"data:image/svg+xml;base64,{encoded}"


def _of_the_whole_model(evidence: FitEvidence) -> Iterator[ReportPicture]:
    """The curve of a regression on one column of numbers, or the regions of a classifier on two."""
    problem = evidence.problem
    classes = problem.target.classes
    names = list(problem.columns)
    if len(names) != (1 if classes is None else 2) or "text" in problem.kinds.values():
        return
    X = np.array(list(problem.columns.values())).T
    is_complete = ~np.isnan(X).any(axis=1)
    X = X[is_complete]
    y = problem.target.values[is_complete]
    model = _InUserUnits(Predictor.of(evidence)._replace(classes=classes))
    if classes is None:
        yield ReportPicture(
            "The fitted curve.", "fitted_curve", (model, X, y), x_label=names[0], y_label=problem.name
        )
    elif len(X):
        caption = "The class that the model gives to each point."
        yield ReportPicture(
            caption, "decision_regions", (model, X, classes[y]), x_label=names[0], y_label=names[1]
        )


def _of_effects(evidence: FitEvidence) -> Iterator[ReportPicture]:
    """The most important terms of an additive model."""
    for effect in effects_of(Predictor.of(evidence))[:_MOST_EFFECTS]:
        caption = f"The effect of {printable(effect.name)}."
        yield ReportPicture(caption, "effects", (effect,))


def _of_residuals(evidence: FitEvidence) -> Iterator[ReportPicture]:
    if not evidence.rows.are_classes:
        yield ReportPicture(
            "Residuals of the rows held out. A good model leaves an even band around zero.",
            "residuals",
            (evidence.rows.y, evidence.comparison.outcomes.predictions),
            x_label=f"predicted {evidence.problem.name}",
        )


def _of_a_sample(evidence: FitEvidence) -> Iterator[ReportPicture]:
    """The pictures for which a model that was compared is fitted anew. Their order does not follow the ranking."""
    best = evidence.comparison.best
    rows = evidence.rows.take(evidence.order[:CHOOSING_ROWS])
    n_rows = len(rows.y)
    caption_end = f", from {n_rows:,} of the rows." if n_rows < evidence.census.n_rows else "."
    learners = {result.learner.name: result.learner for result in evidence.comparison.results}
    for name in model_choices():
        if name in learners:
            learner = learners[name]
            encoded = rows.encoded(learner.encoding(evidence.census.tallies, rows.kinds))
            sample = PictureSample(encoded, evidence.problem.target.classes, caption_end)
            yield from learner.pictures_of_sample(sample, best.estimator if learner is best.learner else None)
