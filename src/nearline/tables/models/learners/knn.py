"""`--model knn`: k nearest neighbours, for either task."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from nearline.estimators.neighbors.access import training_targets, vote_details
from nearline.estimators.neighbors.knn import KNeighborsClassifier, KNeighborsRegressor
from nearline.estimators.neighbors.learned_metric import LearnedMetric
from nearline.estimators.neighbors.selection import KNeighborsClassifierCV, KNeighborsRegressorCV
from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError, spells_flags
from nearline.runtime.saved import Fields
from nearline.runtime.text import amount, counted
from nearline.smoothing.descent import outweighs_lightest
from nearline.tables.columns.encoding import Encoding
from nearline.tables.models.catalogue import Task
from nearline.tables.models.learner import (
    Background,
    Learner,
    PictureSample,
    Predictions,
    ReportPicture,
    only,
)
from nearline.tables.models.rows import CHOOSING_ROWS, INNER_FOLDS, EncodedRows

_KS = (*range(1, 11), 12, 15, 20, 25, 30, 40, 50)
_WEIGHTS = ("uniform", "distance")
_LEARNED = "learned"
_LEARNED_WEIGHTS = "weights of the learned metric"  # their key among what learners share
# Under a learned metric, k is chosen on about this many held-out rows. Its error is flat near the best k.
_CHOOSING_QUERIES = 1500
# The lightest columns, up to this share of all the weight, are left out of a learned metric. That speeds the search.
_NEGLIGIBLE_SHARE = 0.005
# What a comparison can afford, in pairs of coordinates: some 15 s of one core. In few columns a tree spares most.
_MOST_PAIRS = 1.5e12
_FEW_COLUMNS = 5
_COLUMNS_PER_ROW = 20  # the fixed cost of a pair of rows, counted as further columns
_MEASURED_ROWS = 30_000  # what it costs a query to measure its shortlist exactly, counted as further rows
# Among equal votes, a row with nearer neighbours counts as surer, by up to this much.
_NEARNESS = 1e-4
_MOST_LISTED = 10  # neighbours whose targets are written out


class NeighborsLearner(Learner):
    """k-NN, whose k and weights are chosen by holding out rows. Agreement gives confidence, and then nearness.

    The metric "learned" becomes a weighted Euclidean one, whose weights `LearnedMetric` finds from the training rows.
    """

    title = "k nearest neighbours"
    estimator_types = (KNeighborsClassifier, KNeighborsRegressor)
    setting_names = ("n_neighbors", "weights", "metric")
    has_probabilities = True
    takes_weights = True
    needs_all_rows = True
    short_title = "k-NN"
    dask_estimator = "KNeighborsClassifier"

    def objection_to_time(self, rows: int, width: int) -> str | None:
        scanned = rows * (width + _COLUMNS_PER_ROW) if width > _FEW_COLUMNS else 0
        if rows * (scanned + _MEASURED_ROWS * width) > _MOST_PAIRS:
            return f"{rows:,} rows of {width:,} columns would take too long to search"
        return None

    def choose(self, rows: EncodedRows) -> Fields:
        count = len(rows.y)
        k = self.fixed.get("n_neighbors")
        if isinstance(k, int) and k > count:
            name = "-k" if spells_flags() else "n_neighbors"
            raise DataError(f"{name} is {k}, but a fold has only {counted(count, 'row')} to learn from")
        given = self._given()
        if "n_neighbors" in given or rows.has_one_group():
            return {"n_neighbors": 1, "weights": "uniform"} | given
        metric = self._arguments(rows, only(given, ["metric"]))
        chooser = self._chooser(rows, self.values_to_try("weights", _WEIGHTS), **metric)
        # Of many rows, one small fold is held out, and searched for among all the others.
        if given.get("metric") == _LEARNED and count > 2 * _CHOOSING_QUERIES:
            train, test = rows.splits(max(INNER_FOLDS, count // _CHOOSING_QUERIES))[0]
            chooser.set_params(cv=[(train, test[: 2 * _CHOOSING_QUERIES])])
        elif count > 2 * CHOOSING_ROWS:
            train, test = rows.splits(count // CHOOSING_ROWS * 2)[0]
            chooser.set_params(cv=[(train, test[: 2 * CHOOSING_ROWS])])
        elif forward := rows.forward_splits():
            chooser.set_params(cv=forward)
        chooser.fit(rows.X, rows.y, rows.weights, groups=rows.groups)
        return {"n_neighbors": chooser.n_neighbors_, "weights": chooser.weights_} | given

    def _given(self) -> Fields:
        """The settings that are not chosen."""
        return self.fixed

    def _arguments(self, rows: EncodedRows, settings: Fields) -> Fields:
        """An estimator's arguments for these settings. A metric is learnt only once for the same rows."""
        if settings.get("metric") != _LEARNED:
            return settings
        if _LEARNED_WEIGHTS not in rows.shared:
            rows.shared[_LEARNED_WEIGHTS] = _learned_weights(rows)
        return settings | {"metric": "minkowski", "metric_params": {"w": rows.shared[_LEARNED_WEIGHTS]}}

    def _chooser(self, rows: EncodedRows, weights: list[Any], **metric: Any) -> Any:
        if self.is_classifier:
            return KNeighborsClassifierCV(_KS, weights=weights, **metric, **_voting(rows))
        return KNeighborsRegressorCV(_KS, weights=weights, **metric)

    def limited(self, settings: Fields, rows: int) -> Fields:
        return settings | {"n_neighbors": int(min(settings["n_neighbors"], rows))}

    def make(self, rows: EncodedRows, settings: Fields) -> KNeighborsClassifier | KNeighborsRegressor:
        if self.is_classifier:
            return KNeighborsClassifier(**self._arguments(rows, settings), **_voting(rows))
        return KNeighborsRegressor(**self._arguments(rows, settings))

    def answer(self, estimator: Any, X: Array) -> Predictions:
        votes = vote_details(estimator, X)
        nearness = _NEARNESS / (1 + votes.total_distance)
        if self.is_classifier:
            confidence = votes.agreement + nearness
        else:  # agreement is in the target's units, so nearness orders only the rows whose neighbours all agree
            confidence = np.where(votes.agreement < 0, votes.agreement, nearness)
        return Predictions(votes.predictions, confidence, votes.is_tied)

    def working_values(self, estimator: Any) -> int:
        return super().working_values(estimator) + estimator.n_neighbors

    def explain(self, estimator: Any, X: Array, background: Background) -> dict[str, Array]:
        """The neighbours' numbers in the training file, their distances, and their targets in words, nearest first."""
        distances, positions = estimator.kneighbors(X)
        numbers = background.row_numbers[positions]
        return {
            "neighbors": np.array([" ".join(map(str, own)) for own in numbers.tolist()], object),
            "distances": np.array([" ".join(f"{d:.4g}" for d in own) for own in distances.tolist()], object),
            "reasons": _targets_in_words(training_targets(estimator, positions), background.classes),
        }

    def explanation_values(self, estimator: Any, encoding: Encoding) -> int:
        return 3 * estimator.n_neighbors

    def kept_rows(self, estimator: Any) -> int:
        return estimator.n_samples_fit_

    def pictures_of_sample(self, sample: PictureSample, final: Any) -> Iterator[ReportPicture]:
        rows = sample.rows
        if not rows.has_one_group():
            metric = {"metric": final.metric, "metric_params": final.metric_params}
            chooser = self._chooser(rows, list(_WEIGHTS), **metric).fit(
                rows.X, rows.y, rows.weights, groups=rows.groups
            )
            caption = f"The error of k nearest neighbours against k{sample.caption_end}"
            yield ReportPicture(caption, "error_against_k", (chooser,))


class ComparedNeighborsLearner(NeighborsLearner):
    """k-NN as "auto" enters it: with the learned metric, unless the user fixes another."""

    def _given(self) -> Fields:
        return {"metric": _LEARNED} | self.fixed


def _targets_in_words(targets: Array, classes: Array | None) -> Array:
    """For each row of neighbours' targets, the first few numbers, or the count of each class."""
    k = targets.shape[1]
    opening = "the nearest row has " if k == 1 else f"the {k} nearest rows have "
    if classes is None:
        more = f" and {k - _MOST_LISTED} more" if k > _MOST_LISTED else ""
        texts = [", ".join(map(amount, own)) + more for own in targets[:, :_MOST_LISTED].tolist()]
    else:
        votes = (Counter(own).most_common() for own in classes[targets].tolist())
        texts = [
            ", ".join(f"{label} ({count})" if k > 1 else str(label) for label, count in own) for own in votes
        ]
    return np.array([opening + text for text in texts], object)


def _learned_weights(rows: EncodedRows) -> Array:
    """The factor on each encoded column's squared difference."""
    task: Task = "classification" if rows.are_classes else "regression"
    metric = LearnedMetric(task=task).fit(rows.X, rows.y, groups=rows.groups)
    is_kept = outweighs_lightest(metric.weights_, _NEGLIGIBLE_SHARE)
    if not is_kept.any():  # no column varies
        return np.ones(len(is_kept))
    return np.divide(metric.weights_, metric.scale_**2, out=np.zeros(len(is_kept)), where=is_kept)


def _voting(rows: EncodedRows) -> Fields:
    """The arguments of a classifier that say how its neighbours vote."""
    return {"tie_break": "nearest", "class_weight": "balanced" if rows.is_balanced() else None}
