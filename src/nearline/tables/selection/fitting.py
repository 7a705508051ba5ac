"""From an opened table to its best model, with the evidence for it."""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.parallel.threads import spans
from nearline.tables.columns.encoding import Encoding, full_width
from nearline.tables.columns.features import take
from nearline.tables.columns.problem import Problem, Roles, read_problem
from nearline.tables.models.entrants import Entrants
from nearline.tables.models.fitted import FittedModel, dropping_warnings
from nearline.tables.models.footprints import TableSize
from nearline.tables.models.learner import Background
from nearline.tables.models.rows import TrainingRows
from nearline.tables.reading.budget import Budget
from nearline.tables.reading.options import Reading
from nearline.tables.reading.sources import Source
from nearline.tables.scoring.calibration import Calibration, bounds_of
from nearline.tables.scoring.decisions import Decision
from nearline.tables.scoring.error_scale import fitted_scale
from nearline.tables.scoring.fingerprints import TrainingMarks
from nearline.tables.selection.diagnostics import notes_on_filling, warnings_about
from nearline.tables.selection.from_summaries import SummaryValidator
from nearline.tables.selection.inference import TableInference, inference_about
from nearline.tables.selection.refitting import RefittingValidator
from nearline.tables.selection.validation import Comparison, Criteria, Validator
from nearline.tables.streaming.dataset import Census, Dataset, held_dataset
from nearline.tables.streaming.stream import streamed_dataset

# The scale of the errors is fitted on so many rows, and so many of the most important columns.
_SCALING_ROWS = 20_000
_FEWEST_SCALING_ROWS = 1000  # however little memory there is
_SCALING_COLUMNS = 12
_WIDEST_SCALING_COLUMN = 30  # encoded; more categories would each have too few rows
# Contributions that need it are centred on so many rows × columns, each of which takes two predictions.
_CENTRING_VALUES = 200_000
_FEWEST_CENTRING_ROWS = 100


class FitRequest(NamedTuple):
    """How a table is to be read, and its models compared."""

    roles: Roles
    reading: Reading
    entrants: Entrants
    criteria: Criteria
    seed: int
    budget: Budget  # for the table's rows
    limit: Budget  # for one model: the memory that the user gave, or else half the machine's
    progress: Callable[[str], None]


class FitEvidence(NamedTuple):
    """A fit's best model, with its scores, notes and warnings.

    On a stream, whatever has a value for each row covers only the sample. The census and the scores cover all rows.
    """

    problem: Problem
    census: Census
    rows: TrainingRows
    order: Array  # the shuffle in which the models were given those rows
    scored: Array  # the positions of those that were held out
    n_folds: int
    ranked_by: str
    decision: Decision | None
    comparison: Comparison
    calibration: Calibration
    background: Background
    marks: TrainingMarks
    inference: TableInference
    notes: list[str]
    warnings: list[str]


def fit_best(source: Source, request: FitRequest) -> FitEvidence:
    """Compare the models on a table, and fit the best."""
    validator = _validator(source, request)
    dataset = validator.dataset
    problem = dataset.problem
    comparison = validator.compare(request.entrants.learners(problem.target.task, dataset.census.n_rows))
    rows = validator.rows
    inference = inference_about(validator, comparison, request.criteria.errors)
    request.progress("checking the columns")
    return FitEvidence(
        problem=problem,
        census=dataset.census,
        rows=rows,
        order=validator.order,
        scored=validator.scored,
        n_folds=validator.n_folds,
        ranked_by=validator.ranked_by,
        decision=validator.decision,
        comparison=comparison,
        calibration=_calibration(validator, comparison),
        background=_background(validator, comparison.best),
        marks=TrainingMarks.of(problem, dataset.copies, len(rows.y) / dataset.census.n_rows),
        inference=inference,
        notes=[*_notes_on_columns(dataset, comparison.best.encoding), *comparison.notes],
        warnings=[*warnings_about(validator, comparison), *inference.warnings],
    )


def _calibration(validator: Validator, comparison: Comparison) -> Calibration:
    """What the held-out rows say of new ones. The size of the errors may depend on the important columns."""
    rows = validator.rows
    if rows.are_classes:
        return Calibration(comparison.confidences).thinned()
    encoding = comparison.best.encoding
    dependence = validator.dataset.problem.dependence
    narrow = (
        name
        for name in comparison.importances
        # New rows have other groups and times, so the errors of the old ones say nothing of theirs.
        if name not in (dependence.group, dependence.time)
        and encoding.features[name].width <= _WIDEST_SCALING_COLUMN
    )
    important = Encoding({name: encoding.features[name] for name in islice(narrow, _SCALING_COLUMNS)})
    count = min(_SCALING_ROWS, max(_FEWEST_SCALING_ROWS, validator.limit.values // max(important.width, 1)))
    chosen = np.random.default_rng(0).choice(
        len(validator.scored), min(count, len(validator.scored)), replace=False
    )
    positions = validator.scored[chosen]
    predictions = comparison.outcomes.predictions[chosen]
    places = [np.arange(encoding.width)[encoding.spans()[name]] for name in important.features]
    X = np.empty((len(chosen), 0))
    if important.features:
        X = important.matrix({name: take(rows.columns[name], positions) for name in important.features})
    with np.errstate(all="ignore"):
        errors = rows.y[positions] - predictions
        scale, held_out_scale = fitted_scale(X, predictions, errors, validator.folds.scored_in[positions])
    return Calibration(
        confidences=comparison.confidences,
        errors=errors / held_out_scale,
        scale=scale.for_columns([column for own in places for column in own]),
        are_independent=dependence.group is None and dependence.time is None,
        bounds=bounds_of(rows.y, validator.dataset.census.target),
    ).thinned()


def _background(validator: Validator, model: FittedModel) -> Background:
    """What the final model's explanations may say of the training table."""
    problem = validator.dataset.problem
    kept = validator.order[: model.learner.kept_rows(model.estimator)]
    average = model.encoding.average(validator.dataset.census.tallies)
    background = Background(
        model.encoding, average, problem.rows[kept], model.probability_map, None, problem.labels()
    )
    if not model.learner.needs_centres():
        return background
    outputs = max(1, validator.size.classes)
    count = max(_FEWEST_CENTRING_ROWS, _CENTRING_VALUES // max(len(problem.columns), outputs))
    positions = validator.order[:count]
    centres = np.zeros((len(problem.columns), outputs))
    with dropping_warnings():
        for run in spans(len(positions), validator.limit.values // max(model.encoding.width, outputs)):
            X = validator.rows.matrix(model.encoding, positions[run])
            centres += len(X) / len(positions) * model.learner.centres(model.estimator, X, background)
    return background._replace(centres=centres)


def _notes_on_columns(dataset: Dataset, encoding: Encoding) -> list[str]:
    """How the table was read, and what the winner's encoding has made of it."""
    tallies = dataset.census.tallies
    return [*dataset.problem.notes, *encoding.notes(tallies), *notes_on_filling(encoding, dataset.census)]


def _validator(source: Source, request: FitRequest) -> Validator:
    """The validator of the table: in memory if it fits, and else on a stream.

    With a cluster the table is streamed, unless it fits in memory and one of the models needs all rows.
    """
    needing_all_rows = request.entrants.needing_all_rows()
    is_local = source.parts.is_local
    dataset = _read_if_it_fits(source, request) if is_local or needing_all_rows else None
    if dataset is None:
        dataset = streamed_dataset(
            source, request.roles, request.reading, request.budget, request.seed, request.progress
        )
        return SummaryValidator(
            dataset, request.criteria, request.seed, request.limit, request.progress, request.budget
        )
    if not is_local:
        models = " and ".join(needing_all_rows)
        remark = f"the cluster was not used: the table fits in memory, where {models} can be fitted"
        dataset = dataset._replace(
            problem=dataset.problem._replace(remarks=[*dataset.problem.remarks, remark])
        )
    return RefittingValidator(dataset, request.criteria, request.seed, request.limit, request.progress)


def _read_if_it_fits(source: Source, request: FitRequest) -> Dataset | None:
    """The whole table, if memory holds its cells, its encoded rows, and at least one of the models."""
    request.progress("reading")
    table = source.whole(request.budget, request.roles.needed_as_text())
    if table is None:
        return None
    dataset = held_dataset(read_problem(table, request.roles, request.reading))
    problem = dataset.problem
    classes = problem.target.classes
    size = TableSize(
        rows=len(problem.rows),
        width=full_width(dataset.census.tallies),
        classes=0 if classes is None else len(classes),
    )
    if not request.budget.holds_values(size.rows * size.width):
        return None
    learners = request.entrants.learners(problem.target.task, size.rows)
    footprints = (learner.footprint(size.width) for learner in learners)
    return dataset if any(footprint.fits_in_memory(size, request.limit) for footprint in footprints) else None
