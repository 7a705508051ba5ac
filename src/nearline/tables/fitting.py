"""From a problem to its best model, with the evidence for it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.saved import Fields
from nearline.runtime.text import counted
from nearline.tables import doubts
from nearline.tables.calibration import Calibration
from nearline.tables.candidates import CHOOSING_ROWS, Candidate
from nearline.tables.comparison import Comparison, Result
from nearline.tables.features import Text
from nearline.tables.folds import find_copies, joined_groups
from nearline.tables.learner import Learner, Training
from nearline.tables.problem import Problem
from nearline.tables.scores import Score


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


def fit_best(
    problem: Problem,
    entrants: dict[str, tuple[Candidate, Fields]],
    scoring: str,
    seed: int,
    progress: Callable[[str], None],
) -> Outcome:
    y, classes = problem.target.values, problem.target.classes
    copies = find_copies(problem.columns, y)
    groups = copies if problem.groups is None else joined_groups(copies, problem.groups)
    if groups.max() == 0:
        raise ValueError("all rows are in one group, so none can be held out; choose another --group")
    comparison = Comparison(
        Training(problem.columns, y, groups, scoring, classes is not None), seed, progress
    )
    (results, skipped), baseline = comparison.ranking(entrants), comparison.baseline()
    best, (candidate, fixed) = results[0], entrants[results[0].name]
    learner, own_doubts = comparison.final(best.name, candidate, fixed)
    errors = y - best.predictions if classes is None else np.empty(0)
    confidences = comparison.confidences(candidate, learner.settings)
    notes = list(problem.notes)
    if len(y) > 2 * CHOOSING_ROWS and learner.settings != fixed:
        notes.append(f"settings were chosen on samples of some {CHOOSING_ROWS:,} rows")
    warnings = [*_doubts(problem, copies, scoring), *map(str, own_doubts)]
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


def _doubts(problem: Problem, copies: Array, scoring: str) -> Iterator[str]:
    y, classes = problem.target.values, problem.target.classes
    numbers = {
        n: c for n, c in problem.columns.items() if problem.kinds[n] == "number" and not isinstance(c, Text)
    }
    yield from doubts.codes_for_missing(numbers | ({problem.name: y} if classes is None else {}))
    if repeated := len(copies) - 1 - int(copies.max()):
        yield (
            f"the table has {counted(repeated, 'repeated row')}; copies of a row were kept in one fold, "
            "so that they do not flatter the score"
        )
    yield from doubts.giveaways(problem.columns, y, classes is not None, copies)
    if classes is not None and scoring == "accuracy":
        yield from doubts.imbalance(y, classes)
