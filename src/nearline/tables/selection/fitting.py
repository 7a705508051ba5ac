"""From an opened table to its best model, with the evidence for it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.tables.columns.encoding import Encoding, full_width
from nearline.tables.columns.problem import Problem, Roles, read_problem
from nearline.tables.columns.tallies import tallied
from nearline.tables.models.entrants import Entrants
from nearline.tables.models.footprints import TableSize
from nearline.tables.models.rows import TrainingRows
from nearline.tables.reading.budget import Budget
from nearline.tables.reading.options import Reading
from nearline.tables.reading.sources import Source
from nearline.tables.scoring.calibration import Calibration
from nearline.tables.selection.diagnostics import notes_on_filling, warnings_about
from nearline.tables.selection.from_summaries import SummaryValidator
from nearline.tables.selection.refitting import RefittingValidator
from nearline.tables.selection.validation import Comparison, Validator
from nearline.tables.streaming.dataset import Census, Dataset, held_dataset
from nearline.tables.streaming.stream import streamed_dataset


class FitRequest(NamedTuple):
    """How a table is to be read, and its models compared."""

    roles: Roles
    reading: Reading
    entrants: Entrants
    scoring: str | None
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
    n_folds: int
    ranked_by: str
    comparison: Comparison
    calibration: Calibration
    notes: list[str]
    warnings: list[str]


def fit_best(source: Source, request: FitRequest) -> FitEvidence:
    """Compare the models on a table, and fit the best."""
    validator = _validator(source, request)
    dataset = validator.dataset
    problem = dataset.problem
    comparison = validator.compare(request.entrants.learners(problem.target.task, dataset.census.n_rows))
    request.progress("checking the columns")
    rows = validator.rows
    errors = np.empty(0) if rows.are_classes else rows.y - comparison.outcomes.predictions
    return FitEvidence(
        problem=problem,
        census=dataset.census,
        rows=rows,
        order=validator.order,
        n_folds=validator.n_folds,
        ranked_by=validator.ranked_by,
        comparison=comparison,
        calibration=Calibration.of(errors, comparison.confidences),
        notes=[*_notes_on_columns(dataset, comparison.best.encoding), *comparison.notes],
        warnings=list(warnings_about(dataset, comparison, rows.scoring)),
    )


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
    problem = _read_if_it_fits(source, request) if is_local or needing_all_rows else None
    if problem is None:
        dataset = streamed_dataset(
            source, request.roles, request.reading, request.budget, request.seed, request.progress
        )
        return SummaryValidator(
            dataset, request.scoring, request.seed, request.limit, request.progress, request.budget
        )
    if not is_local:
        models = " and ".join(needing_all_rows)
        remark = f"the cluster was not used: the table fits in memory, where {models} can be fitted"
        problem = problem._replace(remarks=[*problem.remarks, remark])
    return RefittingValidator(
        held_dataset(problem), request.scoring, request.seed, request.limit, request.progress
    )


def _read_if_it_fits(source: Source, request: FitRequest) -> Problem | None:
    """The whole table, if memory holds its cells, its encoded rows, and at least one of the models."""
    request.progress("reading")
    table = source.whole(request.budget)
    if table is None:
        return None
    problem = read_problem(table, request.roles, request.reading)
    classes = problem.target.classes
    size = TableSize(
        rows=len(problem.rows),
        width=full_width(tallied(problem.columns)),
        classes=0 if classes is None else len(classes),
    )
    if not request.budget.holds_values(size.rows * size.width):
        return None
    learners = request.entrants.learners(problem.target.task, size.rows)
    footprints = (learner.footprint(size.width) for learner in learners)
    return problem if any(footprint.fits_in_memory(size, request.limit) for footprint in footprints) else None
