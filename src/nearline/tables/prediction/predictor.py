"""A fitted model with all that it needs to read a new table and answer for it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import is_classifier

from nearline.runtime import arguments
from nearline.runtime.alerts import silenced
from nearline.runtime.arrays import Array
from nearline.runtime.errors import ModelFileError
from nearline.runtime.saved import Fields, saved_array, saved_labels
from nearline.tables.columns.asides import Dependence
from nearline.tables.columns.encoding import Encoding
from nearline.tables.columns.spellings.formats import TrainingFormats
from nearline.tables.models.catalogue import MODELS, models_for
from nearline.tables.models.fitted import FittedModel
from nearline.tables.models.learner import Background, Predictions
from nearline.tables.scoring.calibration import Calibration
from nearline.tables.scoring.decisions import Decision
from nearline.tables.scoring.fingerprints import TrainingMarks
from nearline.tables.scoring.probabilities import ProbabilityMap
from nearline.tables.selection.fitting import FitEvidence

_REHEARSED_LEVEL = 0.5
_USUAL_OUTPUTS = 2  # the prediction and the flags
_REASONS_VALUES = 24  # the text of the reasons takes as much memory as so many numbers


class OutputOptions(NamedTuple):
    """What is wanted beside the prediction and the flags."""

    probabilities: bool = False
    interval: float | None = None
    reject: float | None = None
    explain: bool = False
    keep: Sequence[str] = ()
    target: bool = False  # the table's own target, to score the predictions against
    cells: bool = False  # with the target, all the table's cells


class Predictor(NamedTuple):
    """All that a table's model keeps of its fit in order to answer for new rows."""

    model: FittedModel
    kinds: dict[str, str]  # of the features
    target: str
    classes: Array | None
    calibration: Calibration
    background: Background
    training_formats: TrainingFormats
    unnamed_columns: list[str]  # all columns of a training file that had no header
    decision: Decision | None
    dependence: Dependence
    marks: TrainingMarks

    @classmethod
    def of(cls, evidence: FitEvidence, *, is_headerless: bool = False) -> Self:
        problem = evidence.problem
        return cls(
            model=evidence.comparison.best,
            kinds=problem.kinds,
            target=problem.name,
            classes=problem.labels(),
            calibration=evidence.calibration,
            background=evidence.background,
            training_formats=problem.training_formats,
            unnamed_columns=problem.header if is_headerless else [],
            decision=evidence.decision,
            dependence=problem.dependence,
            marks=evidence.marks,
        )

    @property
    def task(self) -> str:
        return "regression" if self.classes is None else "classification"

    @property
    def has_probabilities(self) -> bool:
        """Whether it gives probabilities. Every classifier does, except a perceptron from a file of version 1."""
        model = self.model
        return self.classes is not None and (
            model.probability_map is not None or model.learner.has_probabilities
        )

    def outputs(self, X: Array, wanted: OutputOptions) -> tuple[Predictions, dict[str, Array]]:
        """The predictions for encoded rows, and the further output columns that are wanted."""
        learner = self.model.learner
        estimator = self.model.estimator
        predictions = self.model.answer(X)
        columns: dict[str, Array] = {}
        labels = self._labels_with_probabilities(wanted)
        if len(labels):
            for label, probabilities in zip(labels, self.model.probabilities(X).T, strict=True):
                columns[f"probability_{label}"] = probabilities
        if wanted.interval is not None:
            columns["lower"], columns["upper"] = self.interval(X, predictions.values, wanted.interval).T
        if wanted.explain:
            columns |= learner.explain(estimator, X, self.background)
        return predictions, columns

    def warm_up(self) -> None:
        """Build and compile all that any outputs can need."""
        self.model.estimator.__nearline_warm_up__()
        interval = _REHEARSED_LEVEL if self.classes is None else None
        wanted = OutputOptions(probabilities=True, interval=interval, explain=True)
        for count in (1, 3):
            with silenced():
                self.outputs(np.tile(self.background.average, (count, 1)), wanted)

    def interval(self, X: Array, predictions: Array, level: float) -> Array:
        """The limits of each prediction, of shape (rows, 2): the model's own, or else from its held-out errors."""
        calibration = self.calibration
        limits = None
        if calibration.trusts_textbook(level):
            limits = self.model.learner.interval(self.model.estimator, X, level)
        return calibration.within_bounds(
            calibration.limits(X, predictions, level) if limits is None else limits
        )

    def output_values(self, wanted: OutputOptions) -> int:
        """About how many numbers the outputs for one row hold."""
        model = self.model
        count = _USUAL_OUTPUTS + len(self._labels_with_probabilities(wanted))
        if wanted.explain:
            count += _REASONS_VALUES + model.learner.explanation_values(model.estimator, model.encoding)
        if wanted.cells:
            count += len(self.kinds)
        return count

    def working_values(self) -> int:
        """How many numbers it takes to answer for one row: its encoding, and what the model works on."""
        model = self.model
        return model.encoding.width + model.learner.working_values(model.estimator)

    def _labels_with_probabilities(self, wanted: OutputOptions) -> Sequence[Any] | Array:
        if self.classes is not None and wanted.probabilities and self.has_probabilities:
            return self.classes
        return ()

    def saved(self) -> Fields:
        probability_map = self.model.probability_map
        return {
            "kinds": self.kinds,
            "target": self.target,
            "classes": self.classes,
            "average": self.background.average,
            "numbers": self.background.row_numbers,
            "positions": self.unnamed_columns,
            "encoding": self.model.encoding.saved(),
            "estimator": self.model.estimator,
            "settings": self.model.settings,
            "calibration": self.calibration.saved(),
            "probability_map": None if probability_map is None else probability_map.saved(),
            **self.training_formats.saved(),
            "centres": self.background.centres,
            "rule": self.decision and self.decision.saved(),
            "dependence": self.dependence.saved(),
            "marks": self.marks.saved(),
        }

    @classmethod
    def restored(cls, name: str, state: Fields) -> Self:
        """The inverse of `saved`, for the model of this name in the catalogue. It trusts nothing in the state."""
        model = _restored_model(name, state)
        encoding = model.encoding
        estimator = model.estimator
        classes = None
        decision = None
        if model.learner.is_classifier:
            classes = saved_labels(state["classes"])
            is_numbered = estimator.classes_.dtype.kind == "i"
            if not (is_numbered and np.array_equal(estimator.classes_, np.arange(len(classes)))):
                raise ModelFileError("the classes do not fit the estimator")
            decision = Decision.restored(state["rule"]) if len(classes) == 2 else None
            model = model._replace(probability_map=_restored_map(state["probability_map"], model, decision))
        outputs = 1 if classes is None else len(classes)
        background = Background(
            encoding,
            average=saved_array(state, "average", (encoding.width,)),
            row_numbers=saved_array(state, "numbers", (model.learner.kept_rows(estimator),), "i"),
            probability_map=model.probability_map,
            centres=None
            if state["centres"] is None
            else saved_array(state, "centres", (len(encoding.features), outputs)),
            classes=classes,
        )
        return cls(
            model=model,
            kinds=_restored_kinds(state["kinds"], encoding),
            target=str(state["target"]),
            classes=classes,
            calibration=Calibration.restored(state["calibration"], encoding.width),
            background=background,
            training_formats=TrainingFormats.restored(state),
            unnamed_columns=[str(column) for column in state["positions"]],
            decision=decision,
            dependence=Dependence.restored(state["dependence"]),
            marks=TrainingMarks.restored(state["marks"]),
        )


def _restored_model(name: str, state: Fields) -> FittedModel:
    encoding = Encoding.restored(state["encoding"])
    estimator = state["estimator"]
    settings = dict(state["settings"])
    task = "classification" if is_classifier(estimator) else "regression"
    arguments.choice("the best model", name, models_for(task))
    learner = MODELS[name].load_for(settings)(name, task, settings)
    if not learner.recognises(estimator):
        raise ModelFileError(f"the estimator is not that of {name} with these settings")
    if estimator.n_features_in_ != encoding.width:
        raise ModelFileError("the encoding does not fit the estimator")
    return FittedModel(learner, encoding, estimator, settings)


def _restored_map(
    saved: Fields | None, model: FittedModel, decision: Decision | None
) -> ProbabilityMap | None:
    if saved is None:
        return None
    probability_map = ProbabilityMap.restored(saved, len(model.estimator.classes_))
    if probability_map.moves_decisions and not model.learner.may_be_shifted(model.estimator):
        raise ModelFileError("the offsets of the probabilities do not fit the estimator")
    return probability_map.deciding(decision)


def _restored_kinds(saved: Fields, encoding: Encoding) -> dict[str, str]:
    return {
        name: arguments.choice("a kind", saved[name], feature.kinds)
        for name, feature in encoding.features.items()
    }
