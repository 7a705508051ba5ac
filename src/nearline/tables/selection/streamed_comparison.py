"""Cross-validation on a table that is read a block at a time.

Settings are chosen on the sample. One pass then makes a summary of each fold for all the direct models, and each is
solved from the summaries of the other folds. A last pass scores every row.
"""

import time
from collections.abc import Callable
from copy import copy
from functools import partial, reduce
from typing import Any

import numpy as np

from nearline.estimators.linear.access import fitted_to_summary, join_epochs
from nearline.estimators.measures import Score
from nearline.linear.summary.summary import Summary
from nearline.runtime.arrays import Array
from nearline.runtime.saved import Fields
from nearline.runtime.text import counted
from nearline.tables.columns.encoding import Encoding
from nearline.tables.models.candidates import CHOOSING_ROWS, Candidate, Sample
from nearline.tables.models.footprints import FEWEST_CHOOSING_ROWS
from nearline.tables.models.learner import Learner, Training, doubts_about
from nearline.tables.reading.budget import Budget, needed_for
from nearline.tables.scoring.folds import find_copies
from nearline.tables.scoring.scores import trivial_guess
from nearline.tables.selection.comparison import Comparison, Entrants, Result, ranked
from nearline.tables.streaming.passes import (
    Dealer,
    Plan,
    Timed,
    epoch_step,
    fold_summaries,
    held_out_predictions,
    held_out_scores,
)
from nearline.tables.streaming.stream import Rows, Stream

_EPOCHS = 5
# A model is too slow for a stream if it would be too slow for this many rows: its cost beside that of reading them
# does not depend on their number.
_JUDGED_ROWS = 10**6
# In bytes, at the peak of choosing settings. Placing Gaussians takes the most: about ten copies of the rows.
_PER_CHOOSING_VALUE = 96


class StreamedComparison(Comparison):
    """`rows`, `folds` and the predictions of a result are those of the sample. Scores and models are of all rows."""

    _is_streamed = True

    def __init__(
        self,
        stream: Stream,
        scoring: str,
        budget: Budget,
        seed: int,
        progress: Callable[[str], None],
        limit: Budget,
    ) -> None:
        sample, census = stream.sample, stream.census
        keys, firsts, groups = np.unique(stream.keys, return_index=True, return_inverse=True)
        are_classes = sample.target.classes is not None
        rows = Training(sample.columns, sample.target.values, groups, scoring, are_classes)
        super().__init__(rows, find_copies(rows.columns, rows.y), seed, progress, limit)
        self._stream, self._budget, self._plans = stream, budget, dict[str, Plan]()
        self._dealer = Dealer(keys, self.folds[firsts], self.n_folds, budget.values)
        self._doubts: dict[str, list[Warning]] = {}
        self.keeps_copies_together = stream.reader.keeps_copies_together
        self.n_rows, self.tallies = census.rows, census.columns
        self.width = Encoding.of(self.tallies, False).width
        if are_classes:
            self.class_counts = np.array([census.target.counts[str(c)] for c in range(self.rows.y.max() + 1)])
            self.guess = float(self.class_counts.argmax())
        else:
            self.guess = float(
                trivial_guess(self.rows.y, scoring) if "absolute" in scoring else census.target.mean
            )

    def _reason_against(self, name: str, fixed: Fields, is_alone: bool) -> str | None:
        if name == "knn":
            needed = needed_for(self.n_rows * self.width)
            return f"it needs all rows in the memory of one machine, which takes about --memory {needed}"
        return super()._reason_against(name, fixed, is_alone)

    def _judged_rows(self) -> int:
        return min(self.n_rows, _JUDGED_ROWS)

    def ranking(self, entrants: Entrants) -> tuple[list[Result], dict[str, str]]:
        seconds: dict[str, float] = {}

        def plan(name: str, candidate: Candidate, fixed: Fields) -> Plan:
            self._progress(f"{name}, choosing settings")
            start, plan = time.perf_counter(), self._plan(name, candidate, fixed)
            seconds[name] = time.perf_counter() - start
            return plan

        plans, skipped = self._tried(entrants, plan)
        if direct := {name: plan for name, plan in plans.items() if name != "perceptron"}:
            self._progress("summarising the folds")
            summaries = self._stream.map_reduce(partial(fold_summaries, self._dealer, direct), Timed.merge)
            for name, own in direct.items():
                plans[name] = self._solved(
                    name, own, [summaries.results[name, f] for f in range(self.n_folds)]
                )
                seconds[name] += summaries.seconds[name]
        self._progress("scoring")
        work = partial(held_out_scores, self._dealer, plans, self.rows.scoring, self.guess)
        scores, self._plans = self._stream.map_reduce(work, Timed.merge), plans
        self._baseline = scores.results[None].score(self.rows.scoring)
        results = [
            Result(
                name,
                scores.results[name].score(self.rows.scoring),
                seconds[name] + scores.seconds[name],
                held_out_predictions(self._dealer, own, self._sampled()),
            )
            for name, own in plans.items()
        ]
        return ranked(results), skipped

    def _sampled(self) -> Rows:
        return Rows(self.rows.columns, self.rows.y, self._stream.keys, self._stream.census.skipped)

    def _plan(self, name: str, candidate: Candidate, fixed: Fields) -> Plan:
        """With a model that knows the columns, classes and basis from the sample; or the trained perceptrons."""
        encoding = Encoding.of(self.tallies, candidate.is_linear)
        is_first = np.zeros(len(self.order), bool)
        is_first[np.unique(self.rows.y, return_index=True)[1]] = (
            self.rows.are_classes
        )  # no class may be missing
        size = max(
            FEWEST_CHOOSING_ROWS,
            min(CHOOSING_ROWS, self._budget.size // _PER_CHOOSING_VALUE // encoding.width),
        )
        some = self.order[is_first[self.order] | (np.arange(len(self.order)) < size)]
        rows = self._some(some)
        sample = Sample(encoding.matrix(rows.columns), *rows[1:], self.n_rows)
        with doubts_about(encoding):
            settings = candidate.choose(sample, fixed)
            model = candidate.make(sample, settings)
            if name == "descent":  # a step that suits all rows is judged on them, not on the sample
                return Plan(
                    encoding,
                    settings,
                    [candidate.make(sample, {}).fit(sample.X, sample.y).set_params(**settings)],
                )
            if name != "perceptron":
                return Plan(encoding, settings, [model.fit(sample.X, sample.y)])
        if model.class_weight:
            model.set_params(
                class_weight=dict(enumerate((self.class_counts.mean() / self.class_counts).tolist()))
            )
        models = [
            copy(model).partial_fit(sample.X, sample.y, np.unique(sample.y), self.folds[some] != fold)
            for fold in range(self.n_folds + 1)
        ]
        settings = {"max_iter": _EPOCHS} | settings
        return Plan(encoding, settings, self._trained(encoding, models, settings["max_iter"]))

    def _trained(self, encoding: Encoding, models: list[Any], epochs: int) -> list[Any]:
        for epoch in range(epochs):
            self._progress(f"perceptron, epoch {epoch + 1} of {epochs}")
            models = self._stream.reduce_in_order(partial(epoch_step, self._dealer, encoding), models)
            for model in models:
                join_epochs(model, epoch, skip=epoch == 0)
            if all(model.converged_ for model in models):
                break
        y, shares = self.rows.y, np.bincount(self.rows.y) / len(self.rows.y)
        if np.mean(y[1:] != y[:-1]) < (1 - shares @ shares) / 2:
            self._doubts["perceptron"] = [
                UserWarning(
                    "the rows are sorted by class, and the perceptron took them in that order; "
                    "shuffle them, or use --model fisher"
                )
            ]
        return models

    def _solved(self, name: str, plan: Plan, summaries: list[Summary]) -> Plan:
        models = []
        for fold in range(self.n_folds + 1):
            with doubts_about(plan.encoding) as self._doubts[name]:
                models.append(
                    fitted_to_summary(
                        plan.models[0], reduce(Summary.merge, summaries[:fold] + summaries[fold + 1 :])
                    )
                )
        return plan._replace(models=models)

    def baseline(self) -> Score:
        return self._baseline

    def final(self, name: str, candidate: Candidate, fixed: Fields) -> tuple[Learner, list[Warning]]:
        encoding, settings, models = self._plans[name]
        return Learner(encoding, models[-1], settings), self._doubts.get(name, [])

    def confidences(self, name: str, candidate: Candidate, settings: Fields) -> Array:
        (encoding, _, models), confidences = self._plans[name], np.empty(len(self.folds))
        for fold, members, X in self._dealer.by_fold(self._sampled(), encoding):
            confidences[members] = Learner(encoding, models[fold], settings).answers(X).confidence
        return confidences

    def notes(self, chose_settings: bool) -> list[str]:
        how = (
            f"streamed, with --memory {self._budget}"
            if self._stream.parts.is_local
            else "streamed on the cluster"
        )
        chosen = "the columns to use, the settings" if chose_settings else "the columns to use"
        return [
            f"the table was {how}; fits and scores are of all rows, but {chosen} and the calibration come from a "
            f"sample of {counted(len(self.folds), 'row')}"
        ]
