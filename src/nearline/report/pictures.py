"""The pictures that suit a table and its models, as images that need no other file."""

import base64
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.contour import ContourSet
from sklearn.base import BaseEstimator

from nearline import plots
from nearline.plots.drawing.canvas import padded
from nearline.plots.drawing.lettering import short
from nearline.report import charts
from nearline.report.dependence import curve_of
from nearline.report.findings import Findings
from nearline.report.svg import SvgCanvas
from nearline.runtime.arrays import Array
from nearline.runtime.text import printable
from nearline.tables.models.fitted import dropping_warnings
from nearline.tables.models.learner import PictureSample, ReportPicture
from nearline.tables.models.rows import CHOOSING_ROWS
from nearline.tables.prediction.predictor import Predictor
from nearline.tables.selection.fitting import FitEvidence
from nearline.tables.selection.importance import NEGLIGIBLE

_INCHES = (4.6, 3.2)  # small, so that the lettering can still be read on a telephone
_INCHES_WITH_LEGEND = (6.4, 4.0)  # for the pictures of `plots`, which may have one beside them
_MOST_CURVES = 6  # two or three rows of a wide page
_LEAST_SHARE_FOR_CURVE = 0.01  # of the greatest importance
_LONGEST_LABEL = 50  # characters, which is what fits along an axis


class DrawnPicture(NamedTuple):
    """A caption, and the `data:` address of its image."""

    caption: str
    address: str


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


def pictures(findings: Findings) -> dict[str, list[DrawnPicture]]:
    """The pictures of each part of the page: what drives the model, where it fails, and how it was fitted."""
    with dropping_warnings():  # the page has the warnings of the fit itself
        found = {"drivers": list(_of_curves(findings)), "failures": list(_of_failures(findings)), "fit": []}
        if evidence := findings.evidence:
            best = evidence.comparison.best
            found["drivers"] += map(_of_plots, _of_the_whole_model(evidence))
            found["fit"] += map(
                _of_plots, [*best.learner.pictures_of_fit(best.estimator), *_of_a_sample(evidence)]
            )
        return found


def _drawn(
    caption: str, draw: Callable[[Axes], object], inches: tuple[float, float] = _INCHES
) -> DrawnPicture:
    """A picture whose text stays text, so that the browser's own fonts draw it."""
    canvas = SvgCanvas(inches)
    ax = canvas.figure.subplots()
    draw(ax)
    # An older matplotlib warns when contours are rasterised, so there they stay lines.
    rasterises_contours = matplotlib.__version_info__ >= (3, 11)
    for marks in ax.collections:
        if rasterises_contours or not isinstance(marks, ContourSet):
            marks.set_rasterized(True)
    encoded = base64.b64encode(canvas.svg().encode("utf-8", "replace")).decode()
    return DrawnPicture(printable(caption), f"data:image/svg+xml;base64,{encoded}")


def _of_plots(picture: ReportPicture, inches: tuple[float, float] = _INCHES_WITH_LEGEND) -> DrawnPicture:
    def draw(ax: Axes) -> None:
        getattr(plots, picture.plot)(*picture.arguments, ax=ax)
        for axis, label in ((ax.xaxis, picture.x_label), (ax.yaxis, picture.y_label)):
            if label is not None:
                axis.label.set_text(short(label, _LONGEST_LABEL))

    return _drawn(picture.caption, draw, inches)


def _of_curves(findings: Findings) -> Iterator[DrawnPicture]:
    """The curves of the most important columns, on one scale."""
    predictor = findings.predictor
    least = max(NEGLIGIBLE, _LEAST_SHARE_FOR_CURVE * max(findings.importances.values(), default=0))
    names = [name for name, importance in findings.importances.items() if importance > least][:_MOST_CURVES]
    curves = [curve_of(name, predictor, findings.rows) for name in names]
    labels = [] if predictor.classes is None else [str(label) for label in findings.rows.labels]
    unit = "average probability" if labels else f"average predicted {predictor.target}"
    if predictor.decision is not None:
        positive = predictor.decision.positive
        curves = [curve._replace(means=curve.means[:, [positive]]) for curve in curves]
        unit = f"average probability of {labels[positive]}"
    curves = [curve for curve in curves if np.isfinite(curve.means).all()]
    if not curves:
        return
    heights = np.concatenate([curve.means.ravel() for curve in curves])
    limits = padded(np.append(heights, 0) if labels else heights)
    series = labels if predictor.decision is None else []
    for curve in curves:
        draw = partial(
            charts.draw_curve, curve=curve, labels=series, unit=unit, limits=limits, is_share=bool(labels)
        )
        remark = (
            " It depends on other columns, so this average hides much of it."
            if curve.is_mostly_hidden
            else ""
        )
        yield _drawn(f"The effect of {curve.name}.{remark}", draw)


def _of_failures(findings: Findings) -> Iterator[DrawnPicture]:
    """The residuals; or the calibration, and for two classes the precision against the recall."""
    predictor = findings.predictor
    y = findings.rows.y
    outcomes = findings.rows.outcomes
    if predictor.classes is None:
        caption = "The errors, against the predictions. A good model leaves an even band around zero."
        x_label = f"predicted {predictor.target}"
        yield _of_plots(ReportPicture(caption, "residuals", (y, outcomes.predictions), x_label), _INCHES)
    if not len(outcomes.probabilities):
        return
    is_true = y == outcomes.predictions
    labels = ("probability of the predicted class", "share that was right")
    if predictor.decision is not None:
        is_true = y == predictor.decision.positive
        positive = findings.rows.labels[predictor.decision.positive]
        labels = (f"probability given to {positive}", f"share that was {positive}")
        if is_true.any():
            yield _drawn(
                f"Precision against recall. A lower threshold finds more rows of {positive}, with more false alarms.",
                lambda ax: charts.draw_precision_against_recall(
                    ax, outcomes.probabilities, is_true, findings.result["decision"]
                ),
            )
    yield _drawn(
        "Calibration. Probabilities can be believed where the dots are near the line. Bars show what chance allows.",
        lambda ax: charts.draw_calibration(ax, outcomes.probabilities, is_true, *labels),
    )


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


def _of_a_sample(evidence: FitEvidence) -> Iterable[ReportPicture]:
    """The pictures for which the best model is fitted anew."""
    best = evidence.comparison.best
    rows = evidence.rows.take(evidence.order[:CHOOSING_ROWS])
    n_rows = len(rows.y)
    caption_end = f", from {n_rows:,} of the rows." if n_rows < evidence.census.n_rows else "."
    sample = PictureSample(rows.encoded(best.encoding), evidence.problem.target.classes, caption_end)
    return best.learner.pictures_of_sample(sample, best.estimator)
