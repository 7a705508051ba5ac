"""The parts of a model's summary that describe its fit and its predictor."""

from nearline.estimators.linear.additive.effect import Effect
from nearline.runtime.saved import Fields
from nearline.tables.prediction.predictor import Predictor
from nearline.tables.selection.fitting import FitEvidence

USUAL_LEVEL = 0.95  # of an effect's band
# The fields of a summary and of a model file that are attributes too, with "_" after their names.
RECORDED = (
    "task", "n_rows", "left_out", "best", "scoring", "ranked_by", "score", "stderr", "baseline", "scores",
    "decision", "n_folds", "group", "time", "models", "skipped", "importances", "notes", "warnings",
    "row_weights", "coefficients", "anova", "inference",
)  # fmt: skip


def recorded_fields(evidence: FitEvidence) -> Fields:
    """What a model keeps of how its fit went: a value for each name in `RECORDED`."""
    comparison = evidence.comparison
    problem = evidence.problem
    best = comparison.results[0]
    labels = problem.labels()
    decision = None
    if evidence.decision is not None and labels is not None:
        decision = best.sums.described_decision(evidence.decision, labels)
    return {
        "task": problem.target.task,
        "n_rows": evidence.census.n_rows,
        "left_out": problem.left_out,
        "best": best.learner.name,
        "scoring": evidence.rows.scoring,
        "ranked_by": evidence.ranked_by,
        "score": best.score.value,
        "stderr": best.score.stderr,
        "baseline": comparison.baseline,
        "scores": best.sums.all_scores(problem.target.task),
        "decision": decision,
        "n_folds": evidence.n_folds,
        "group": problem.dependence.group,
        "time": problem.dependence.time,
        "models": [result.described() for result in comparison.results],
        "skipped": comparison.skipped,
        "importances": comparison.importances,
        "notes": evidence.notes,
        "warnings": evidence.warnings,
        "row_weights": problem.dependence.weight,
        "coefficients": evidence.inference.coefficients,
        "anova": evidence.inference.anova,
        "inference": evidence.inference.inference,
    }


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
