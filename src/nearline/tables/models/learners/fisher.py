"""`--model fisher`: Fisher's linear discriminant."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone

from nearline.estimators.linear.classification.fisher import LinearDiscriminantAnalysis
from nearline.linear.fisher.shrinkage_trials import predictions_by_shrinkage
from nearline.runtime.arrays import Array
from nearline.runtime.saved import Fields
from nearline.tables.models.learner import PictureSample, ReportPicture
from nearline.tables.models.planes import PlaneClassificationLearner
from nearline.tables.models.rows import EncodedRows
from nearline.tables.scoring.scores import of_predictions, score

_SOME_SHRINKAGES = (0.01, 0.1, 0.4, 0.8)
_MOST_TRIAL_WORK = (
    1e10  # rows × terms², over all inner folds: about a second. A very wide table gets only one
)
_MOST_PROJECTED_COLUMNS = 1000  # a fit to more would take too long for a picture


class FisherLearner(PlaneClassificationLearner):
    """Fisher's discriminant, with the shrinkage that scores best in inner folds. Its scores are logarithms of odds."""

    title = "Fisher's discriminant"
    estimator_types = (LinearDiscriminantAnalysis,)
    setting_names = ("shrinkage",)
    has_probabilities = True

    def choose(self, rows: EncodedRows) -> Fields:
        needs_some = not self.basis.is_straight or rows.is_wide()
        usual = _SOME_SHRINKAGES if needs_some else (0.0, *_SOME_SHRINKAGES)
        shrinkages = self.values_to_try("shrinkage", usual)
        few = rows.thinned()
        splits = [(train, test) for train, test in few.splits() if _can_be_fitted(few.y[train])]
        best = 0
        if len(shrinkages) > 1 and splits:
            best = int(np.argmax(self._scores(few, splits, shrinkages)))
        return self.fixed | {"shrinkage": shrinkages[best]}

    def _scores(
        self, rows: EncodedRows, splits: list[tuple[Array, Array]], shrinkages: list[float]
    ) -> list[float]:
        """The held-out score of each shrinkage. A basis is expanded once, for all the trials."""
        basis = self.basis.make(self.fixed, rows.encoding)
        features = rows.X if basis is None else basis.fit_transform(rows.X)
        work = features.size * min(features.shape)
        splits = splits[: max(1, int(_MOST_TRIAL_WORK / work))]
        predictions = [
            predictions_by_shrinkage(
                features[train], rows.y[train], features[test], shrinkages, is_balanced=rows.is_balanced()
            )
            for train, test in splits
        ]
        y = np.concatenate([rows.y[test] for _, test in splits])
        return [score(of_predictions(rows.scoring), y, own).value for own in np.hstack(predictions)]

    def make(self, rows: EncodedRows, settings: Fields) -> LinearDiscriminantAnalysis:
        return LinearDiscriminantAnalysis(
            shrinkage=settings["shrinkage"] or None,
            priors=_priors(rows.y) if rows.is_balanced() else None,
            basis=self.basis.make(settings, rows.encoding),
        )

    def pictures_of_sample(self, sample: PictureSample, final: Any) -> Iterator[ReportPicture]:
        X = sample.rows.X
        if (
            sample.classes is None
            or X.shape[1] > _MOST_PROJECTED_COLUMNS
            or not _can_be_fitted(sample.rows.y)
        ):
            return
        estimator = clone(final).set_params(priors=None)  # the sample may lack a class
        labels = sample.classes[sample.rows.y]
        if len(estimator.fit(X, labels).directions_):
            caption = f"The classes along Fisher's best directions{sample.caption_end}"
            yield ReportPicture(caption, "fisher_projection", (estimator, X, labels))


def _can_be_fitted(y: Array) -> bool:
    """Whether rows with these labels have two classes, and some scatter within a class."""
    return 1 < len(np.unique(y)) < len(y)


def _priors(y: Array) -> Array:
    """Equal priors for the classes among these labels."""
    classes = len(np.unique(y))
    return np.full(classes, 1 / classes)
