"""What a report has to say, in one form for a fit and for an evaluation."""

from typing import NamedTuple, Self

import numpy as np

from nearline.runtime.saved import Fields
from nearline.tables.access import predictor_of, summary_without_equations
from nearline.tables.model import TableModel
from nearline.tables.models.fitted import FoldModel
from nearline.tables.prediction.evaluation import Evaluation
from nearline.tables.prediction.known_rows import KnownRows
from nearline.tables.prediction.predictor import Predictor
from nearline.tables.reading.budget import Budget
from nearline.tables.selection.diagnostics import NO_BETTER
from nearline.tables.selection.fitting import FitEvidence
from nearline.tables.selection.importance import importances_of


class Findings(NamedTuple):
    """A model, and how it did on rows that it was not fitted to."""

    predictor: Predictor
    summary: Fields
    # The summary again, or the evaluation: both have the scores, the decision and the warnings.
    result: Fields
    n_scored: int  # of which `rows` may be a sample
    is_better_than_guessing: bool
    importances: dict[str, float]
    rows: KnownRows
    evidence: FitEvidence | None  # unless this is an evaluation

    @classmethod
    def of_fit(cls, model: TableModel, evidence: FitEvidence) -> Self:
        summary = summary_without_equations(model)
        return cls(
            predictor=predictor_of(model),
            summary=summary,
            result=summary,
            n_scored=evidence.comparison.results[0].sums.n_rows,
            is_better_than_guessing=NO_BETTER not in evidence.warnings,
            importances=evidence.comparison.importances,
            rows=KnownRows.held_out(evidence),
            evidence=evidence,
        )

    @classmethod
    def of_evaluation(cls, model: TableModel, evaluation: Evaluation) -> Self:
        predictor = predictor_of(model)
        rows = evaluation.rows
        assert rows is not None
        shuffled = np.random.default_rng(0).permutation(len(rows.y))
        return cls(
            predictor=predictor,
            summary=summary_without_equations(model),
            result=evaluation.fields,
            n_scored=evaluation.fields["n_rows"],
            is_better_than_guessing=evaluation.is_better_than_guessing,
            importances=importances_of(
                rows.columns, rows.y, [FoldModel(predictor.model, shuffled)], Budget.of(None).values
            ),
            rows=rows,
            evidence=None,
        )
