"""From a problem to its best model, with the evidence for it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from nearline.estimators.measures import Score
from nearline.runtime.arrays import Array
from nearline.runtime.text import counted, quoted
from nearline.tables.columns.encoding import Encoding
from nearline.tables.columns.features import Text
from nearline.tables.columns.problem import Problem, Roles, read_problem
from nearline.tables.columns.tallies import Numbers, tallied
from nearline.tables.models.footprints import Footprints
from nearline.tables.models.learner import Learner, Training
from nearline.tables.reading.budget import Budget
from nearline.tables.reading.options import Reading
from nearline.tables.reading.sources import Source
from nearline.tables.scoring.calibration import Calibration
from nearline.tables.scoring.folds import find_copies, joined_groups
from nearline.tables.scoring.scores import checked_scoring
from nearline.tables.selection import diagnostics as doubts
from nearline.tables.selection.comparison import Comparison, Entrants, Result
from nearline.tables.selection.streamed_comparison import StreamedComparison
from nearline.tables.streaming.stream import open_stream

_MOST_NAMED = 5


class Outcome(NamedTuple):
    problem: Problem
    comparison: Comparison
    results: list[Result]
    skipped: dict[str, str]
    baseline: Score
    learner: Learner
    calibration: Calibration
    confidences: Array  # of each row when it was held out
    notes: list[str]
    warnings: list[str]


class Setup(NamedTuple):
    """How a table is to be read, and its models compared."""

    roles: Roles
    reading: Reading
    scoring: str | None
    seed: int
    budget: Budget
    limit: Budget  # on a candidate's memory. It is the budget if the user gave one
    entrants: Callable[[str, int], Entrants]  # for a task and a number of rows
    wants_all_rows: bool  # as k-NN does
    progress: Callable[[str], None]


def prepare(source: Source, setup: Setup) -> tuple[Problem, Comparison]:
    """In memory if the table fits, and else as a stream. A cluster is passed over only for the sake of k-NN."""
    roles, reading, scoring, seed, budget, limit, _, wants_all_rows, progress = setup
    if (source.parts.is_local or wants_all_rows) and (problem := _in_memory(source, setup)):
        y, scoring = problem.target.values, checked_scoring(scoring, problem.target.task)
        copies = find_copies(problem.columns, y)
        groups = copies if problem.groups is None else joined_groups(copies, problem.groups)
        if not source.parts.is_local:
            problem.remarks.append(
                "the cluster was not used: the table fits in memory, where k-NN can be fitted"
            )
        rows = Training(problem.columns, y, groups, scoring, problem.target.classes is not None)
        return problem, Comparison(rows, copies, seed, progress, limit)
    stream = open_stream(source, roles, reading, budget, seed, progress)
    scoring = checked_scoring(scoring, stream.sample.target.task)
    return stream.sample, StreamedComparison(stream, scoring, budget, seed, progress, limit)


def _in_memory(source: Source, setup: Setup) -> Problem | None:
    setup.progress("reading")
    if (table := source.whole(setup.budget)) is None:
        return None
    problem = read_problem(table, setup.roles, setup.reading)
    width = Encoding.of(tallied(problem.columns), False).width
    rows = len(problem.rows)
    if not setup.budget.holds_values(rows * width):
        return None
    classes = problem.target.classes
    footprints = Footprints(rows, width, 0 if classes is None else len(classes), setup.limit)
    entrants = setup.entrants(problem.target.task, rows)
    return (
        problem
        if any(footprints.fits_in_memory(name, fixed) for name, (_, fixed) in entrants.items())
        else None
    )


def fit_best(problem: Problem, comparison: Comparison, entrants: Entrants) -> Outcome:
    y, classes = problem.target.values, problem.target.classes
    (results, skipped), baseline = comparison.ranking(entrants), comparison.baseline()
    best, (candidate, fixed) = results[0], entrants[results[0].name]
    learner, own_doubts = comparison.final(best.name, candidate, fixed)
    errors = y - best.predictions if classes is None else np.empty(0)
    confidences = comparison.confidences(best.name, candidate, learner.settings)
    notes = [*problem.notes, *_filling(comparison), *comparison.notes(learner.settings != fixed)]
    where = f"in a sample of {counted(len(y), 'row')}, " * (len(y) < comparison.n_rows)
    warnings = [
        where + doubt for doubt in _doubts(problem, comparison.copies, comparison.keeps_copies_together)
    ]
    if classes is not None and comparison.rows.scoring == "accuracy":
        warnings += doubts.imbalance(comparison.class_counts, classes)
    warnings += map(str, own_doubts)
    if not best.score.value - baseline.value > np.nan_to_num(best.score.stderr):
        warnings.append(
            "the model does no better than guessing; these columns may say nothing about the target"
        )
    return Outcome(
        problem,
        comparison,
        results,
        skipped,
        baseline,
        learner,
        Calibration.of(errors, confidences),
        confidences,
        notes,
        warnings,
    )


def _filling(comparison: Comparison) -> Iterator[str]:
    """The columns with missing numbers, the emptiest first."""
    gaps = {
        n: comparison.n_rows - int(t.filled) for n, t in comparison.tallies.items() if isinstance(t, Numbers)
    }
    names = sorted(filter(gaps.get, gaps), key=lambda name: -gaps[name])
    if names:
        worst = (f"{quoted(name)} ({counted(gaps[name], 'row')})" for name in names[:_MOST_NAMED])
        others = f" and {counted(len(names) - _MOST_NAMED, 'other column')}" * (len(names) > _MOST_NAMED)
        yield f"missing numbers were filled in with the mean: {', '.join(worst)}{others}"


def _doubts(problem: Problem, copies: Array, are_together: bool) -> Iterator[str]:
    y, classes = problem.target.values, problem.target.classes
    numbers = {
        n: c for n, c in problem.columns.items() if problem.kinds[n] == "number" and not isinstance(c, Text)
    }
    yield from doubts.codes_for_missing(numbers | ({problem.name: y} if classes is None else {}))
    if repeated := len(copies) - 1 - int(copies.max()):
        yield f"the table has {counted(repeated, 'repeated row')}; " + (
            "copies of a row were kept in one fold, so that they do not flatter the score"
            if are_together
            else "copies in different folds may flatter the score, so remove them if they are one record"
        )
    yield from doubts.giveaways(problem.columns, y, classes is not None, copies)
