"""The parts of a model's summary that describe its predictor."""

from nearline.estimators.linear.additive.effect import Effect
from nearline.runtime.saved import Fields
from nearline.tables.prediction.predictor import Predictor

USUAL_LEVEL = 0.95  # of an effect's band


def described_columns(predictor: Predictor) -> Fields:
    """For each feature, its kind, and its range or its categories."""
    return {
        name: {"kind": predictor.kinds[name]} | feature.described()
        for name, feature in predictor.model.encoding.features.items()
    }


def effects_of(predictor: Predictor, level: float = USUAL_LEVEL) -> list[Effect]:
    """The effects of an additive model's terms, the most important first, with the table's target and labels."""
    model = predictor.model
    classes = predictor.classes
    effects = []
    for effect in model.learner.effects(model.estimator, model.encoding, level):
        if classes is None:
            unit = effect.unit.replace("the target", "target").replace("target", predictor.target)
            effects.append(effect._replace(unit=unit))
        elif len(classes) == 2:
            effects.append(effect._replace(unit=f"log-odds of {classes[1]}"))
        else:
            effects.append(effect._replace(classes=classes))
    return effects


def equations_of(predictor: Predictor) -> list[Fields]:
    """The equation of the target, or of each class's score. With two classes, only the second has one.

    The intercepts include the calibration's offsets where those decide, so the highest score is the prediction.
    """
    outputs = [predictor.target]
    if predictor.classes is not None:
        labels = predictor.classes.tolist()
        outputs = labels[1:] if len(labels) == 2 else labels
    model = predictor.model
    equations = model.learner.equations(model.estimator, model.encoding, outputs)
    if equations and model.probability_map and model.probability_map.moves_decisions:
        shifts = model.probability_map.shifts()
        if len(shifts) == 2:
            shifts = shifts[1:] - shifts[0]
        for equation, shift in zip(equations, shifts.tolist(), strict=True):
            equation["intercept"] += shift
    return equations
