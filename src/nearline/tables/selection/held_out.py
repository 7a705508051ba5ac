"""What one learner has answered for the rows that were held out from it, and what those answers calibrate.

A classifier's row is predicted through a map to probabilities that has seen neither it nor its group: the map of the
other folds, or while there is only one fold, that of the other half of its groups. Forward in time it is the map of the
earlier folds, or until those have shown several classes, one that has seen no class at all.

The scores of all rows and classes may be too many to hold. So each fold keeps those of its first rows, and these wait
for the folds to come. Its other rows are settled at once, by the map that can be had by then.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearline.runtime.arrays import Array
from nearline.runtime.parallel.threads import spans
from nearline.runtime.progress import tick
from nearline.runtime.saved import Fields
from nearline.tables.models.fitted import FittedModel, decided
from nearline.tables.models.learner import Predictions
from nearline.tables.models.rows import TrainingRows, weights_at
from nearline.tables.scoring.decisions import Decision
from nearline.tables.scoring.outcomes import Outcomes
from nearline.tables.scoring.probabilities import ProbabilityMap, ScoreTraits, fitted_map, unfitted_map
from nearline.tables.scoring.scores import is_balanced
from nearline.tables.scoring.splits import Folds

# A fold keeps so many scores, half a megabyte, but those of at least so many rows, which are enough to fit a slope.
_KEPT_SCORES = 1 << 16
_FEWEST_KEPT_ROWS = 128
_FEWEST_OTHER_ROWS = 10
_CONFIDENT_ROWS = 4000  # of a classifier's fold; five times that is all that a calibration keeps
_VALUES_AT_ONCE = 1 << 22  # encoded values, unless a budget says otherwise: 32 MB


class _Run(NamedTuple):
    """Some rows of one fold, as the model of the other folds has answered for them."""

    fold: int
    positions: Array
    own: Predictions  # before any calibration; a confidence that was not asked for is NaN
    scores: Array | None  # of each row and class, if they are kept
    settled: Outcomes | None  # if they are not


class HeldOutAnswers:
    """One learner's answers for rows of a dataset's sample, whose `folds` and census `class_counts` are given."""

    def __init__(
        self,
        rows: TrainingRows,
        folds: Folds,
        class_counts: Array,
        decision: Decision | None = None,
        values_at_once: int = _VALUES_AT_ONCE,
    ) -> None:
        self.settings: dict[int, Fields] = {}  # of each fold's model
        self._rows = rows
        self._folds = folds
        self._class_counts = class_counts
        self._decision = decision
        self._values_at_once = values_at_once
        self._traits: ScoreTraits | None = None
        self._runs: list[_Run] = []
        self._maps: dict[tuple[int, int | None], ProbabilityMap] = {}  # from the scores that are kept so far

    @property
    def n_rows(self) -> int:
        """How many rows have been answered for."""
        return sum(len(run.positions) for run in self._runs)

    def add(self, fold: int, positions: Array, model: FittedModel) -> None:
        """Answer for some rows of a fold, in a random order, with a model that has not seen that fold."""
        self.settings[fold] = model.settings
        if not self._rows.are_classes:
            for run, X in self._encoded(positions, model):
                own = model.answer(X)
                self._runs.append(_Run(fold, run, own, None, Outcomes.without_probabilities(own.values)))
            return
        self._traits = model.score_traits(is_balanced=is_balanced(self._rows.scoring))
        n_classes = len(self._class_counts)
        room = max(_FEWEST_KEPT_ROWS, _KEPT_SCORES // n_classes)
        room -= sum(len(run.positions) for run in self._kept() if run.fold == fold)
        for run, X in self._encoded(positions[:room], model):
            self._runs.append(self._classified(fold, run, X, model))
            self._maps.clear()
        for run, X in self._encoded(positions[room:], model):
            answered = self._classified(fold, run, X, model)
            self._runs.append(answered._replace(scores=None, settled=self._outcomes(answered)))

    def _classified(self, fold: int, positions: Array, X: Array, model: FittedModel) -> _Run:
        """A run with its scores. Asking the model again may mean a second search, so that is done only where needed.

        It is needed for the confidences of a fold's first rows, for a tie, and for the choice of a balanced model.
        """
        scores = model.class_scores(X, len(self._class_counts))
        earlier = sum(len(run.positions) for run in self._runs if run.fold == fold)
        is_early = earlier + np.arange(len(X)) < _CONFIDENT_ROWS
        is_tied = np.count_nonzero(scores == scores.max(axis=1, keepdims=True), axis=1) > 1
        own = Predictions(scores.argmax(axis=1), np.full(len(X), np.nan), is_tied)
        is_asked = is_early | is_tied | is_balanced(self._rows.scoring)
        if is_asked.any():
            answer = model.answer(X[is_asked])
            own.values[is_asked] = answer.values
            own.confidence[is_early] = answer.confidence[is_early[is_asked]]
        return _Run(fold, positions, own, scores, None)

    def _encoded(self, positions: Array, model: FittedModel) -> Iterator[tuple[Array, Array]]:
        """Runs of the positions, with their matrices. Neither those nor their classes' scores take much memory."""
        length = self._values_at_once // model.encoding.width
        if self._rows.are_classes:
            length = min(length, _KEPT_SCORES // len(self._class_counts))
        for span in spans(len(positions), length):
            tick()
            yield positions[span], self._rows.matrix(model.encoding, positions[span])

    def of_folds(self, folds: list[int]) -> "HeldOutAnswers":
        """A copy that has only the answers for these folds."""
        copy = HeldOutAnswers(
            self._rows, self._folds, self._class_counts, self._decision, self._values_at_once
        )
        copy.settings = {fold: self.settings[fold] for fold in folds}
        copy._traits = self._traits
        copy._runs = [run for run in self._runs if run.fold in folds]
        return copy

    def outcomes(self) -> Outcomes:
        """The outcomes of all rows so far, in the order in which they were added."""
        return Outcomes.joined(run.settled or self._outcomes(run) for run in self._runs)

    def _outcomes(self, run: _Run) -> Outcomes:
        assert run.scores is not None
        predictions = np.empty_like(run.own.values)
        probabilities = np.empty_like(run.scores)
        for members, probability_map in self._maps_for(run):
            scores = run.scores[members]
            predictions[members] = decided(run.own.take(members), scores, probability_map).values
            probabilities[members] = probability_map.probabilities(scores)
        return Outcomes.of_classes(predictions, probabilities, self._rows.y[run.positions], self._decision)

    def _maps_for(self, run: _Run) -> Iterator[tuple[Array | slice, ProbabilityMap]]:
        """Parts of a run, each with a map that was fitted without the groups of its rows."""
        if self._rows.timeline or any(other.fold != run.fold for other in self._kept()):
            yield slice(None), self.map_without(run.fold)
            return
        for half in (0, 1):
            yield self._halves(run) == half, self.map_without(run.fold, half)

    def map_without(self, fold: int, half: int | None = None) -> ProbabilityMap:
        """The map to probabilities from the rows that a fold's model learns from, and any other half of its groups."""
        if (fold, half) not in self._maps:
            is_training = self._folds.is_training(fold)
            is_used = [is_training[run.positions] for run in self._kept()]
            if half is not None:
                is_used = [self._halves(run) != half for run in self._kept()]
            barred = np.bincount(self._rows.y[~is_training], minlength=len(self._class_counts))
            if self._rows.timeline and self._lack_a_class(is_used):
                self._maps[fold, half] = self._unfitted_map(fold, self._class_counts - barred)
            else:
                self._maps[fold, half] = self._fitted_map(is_used, self._class_counts - barred)
        return self._maps[fold, half]

    def calibrated(self, fold: int, model: FittedModel) -> FittedModel:
        """A fold's model, with the map that has not seen that fold if it is a classifier."""
        return model._replace(probability_map=self.map_without(fold)) if self._rows.are_classes else model

    def final_map(self) -> ProbabilityMap | None:
        """The map to probabilities that is fitted to all folds, or None for regression."""
        if not self._rows.are_classes:
            return None
        return self._fitted_map(
            [np.ones(len(run.positions), bool) for run in self._kept()], self._class_counts
        )

    def _fitted_map(self, is_used: list[Array], class_counts: Array) -> ProbabilityMap:
        """The map of some of the kept rows, which are thinned to about as many as one fold may keep."""
        assert self._traits is not None
        tick()
        most_rows = max(2 * _FEWEST_KEPT_ROWS, _KEPT_SCORES // len(class_counts))
        stride = max(1, round(sum(map(np.count_nonzero, is_used)) / most_rows))
        scores = []
        positions = []
        for run, mask in zip(self._kept(), is_used, strict=True):
            assert run.scores is not None
            members = np.flatnonzero(mask)[::stride]
            scores.append(run.scores[members])
            positions.append(run.positions[members])
        used = np.concatenate(positions)
        weights = weights_at(self._rows.weights, used)
        found = fitted_map(np.concatenate(scores), self._rows.y[used], class_counts, self._traits, weights)
        return found.deciding(self._decision)

    def _lack_a_class(self, is_used: list[Array]) -> bool:
        """Whether some kept rows have few outside their commonest class, as those of a quiet period may."""
        y = [self._rows.y[run.positions[mask]] for run, mask in zip(self._kept(), is_used, strict=True)]
        counts = np.bincount(np.concatenate(y), minlength=1)
        return bool(counts.sum() - counts.max() < _FEWEST_OTHER_ROWS)

    def _unfitted_map(self, fold: int, class_counts: Array) -> ProbabilityMap:
        assert self._traits is not None
        scores = next(run.scores for run in self._runs if run.fold == fold and run.scores is not None)
        return unfitted_map(scores, class_counts, self._traits).deciding(self._decision)

    def confidences(self, final_map: ProbabilityMap | None) -> Array:
        """The confidences in some or all of the rows, on the scale of a model with that map."""
        if final_map is None or not final_map.moves_decisions:
            answers = [run.own for run in self._runs]
        else:
            answers = [
                decided(run.own, run.scores, final_map) for run in self._runs if run.scores is not None
            ]
        confidences = Predictions.joined(answers).confidence
        return confidences[~np.isnan(confidences)]

    def _kept(self) -> list[_Run]:
        return [run for run in self._runs if run.scores is not None]

    def _halves(self, run: _Run) -> Array:
        """0 or 1 for each row, and the same for all of a group."""
        return self._rows.groups[run.positions] % 2
