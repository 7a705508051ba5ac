"""Fitting the winner again, to measure what would make its score too good: a group, a time, or a leak.

The winner keeps its settings and its map to probabilities, since it is this model that the user is about to rely on.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from nearline.estimators.measures import Jackknifed, MeanSums
from nearline.runtime.arrays import Array
from nearline.runtime.errors import NearlineError, option
from nearline.runtime.text import counted, figure, listed, quoted
from nearline.tables.models.fitted import FittedModel, dropping_warnings, fit_model
from nearline.tables.models.rows import CHOOSING_ROWS, TrainingRows, weights_at
from nearline.tables.scoring.copies import group_numbers, scrambled
from nearline.tables.scoring.outcomes import Outcomes, unit_and_spread
from nearline.tables.scoring.scores import BRIER, TITLES
from nearline.tables.scoring.splits import UNSCORED, Folds, FoldSplitter
from nearline.tables.selection.suspects import Suspect, suspected_groups, suspected_times
from nearline.tables.selection.validation import Comparison, Validator
from nearline.tables.streaming.dataset import group_codes, keys_and_timeline

# A larger table is sampled, and the sample is then fitted under the usual folds too, which doubles its cost.
_MOST_ROWS = 40_000
_SAMPLED_ROWS = 20_000
_FEWEST_SAMPLED_GROUPS = 200  # fewer would be too few, so then a sample has some rows of every group
_FEWEST_ROWS = 40

# A fall is measured in the squared error of guessing. It is material if it is so large, or doubles a small error.
_MATERIAL_FALL = 0.05
_LEAST_DOUBLING_FALL = 0.015
_FALSE_ALARMS = 0.025  # the chance that a rise in error which is no more than luck counts as clear
_FEWEST_PARTS = 4  # of the jackknife
_VISIBLE_FALL = 0.02  # in a classifier's score; below it, the Brier scores are given instead

_LEAST_ERROR = 0.005  # is added to both errors of a ratio, to keep it finite


class _LeakLimits(NamedTuple):
    """When a fit is near perfect. A few columns reproduce the target if they leave at most twice that error."""

    error: float  # as a share of that of guessing
    fewest_rows: int
    most_columns: int


# Classes that are far apart, such as species, often leave no mistake in a few hundred rows.
_LEAKS = {"regression": _LeakLimits(0.005, _FEWEST_ROWS, 5), "classification": _LeakLimits(0.02, 500, 3)}


class _Split(NamedTuple):
    """The positions of the rows to learn from, and of those to predict."""

    train: Array
    test: Array


def _splits(chosen: Array, folds: Folds) -> list[_Split]:
    """Those of the rows at some positions, which have these folds."""
    scored = np.unique(folds.scored_in[folds.scored_in != UNSCORED]).tolist()
    return [_Split(chosen[folds.is_training(fold)], chosen[folds.scored_in == fold]) for fold in scored]


class _Answered(NamedTuple):
    """Some of the sample's rows, and what was made of them when they were held out."""

    positions: Array
    outcomes: Outcomes

    def among(self, positions: Array) -> "_Answered":
        """Those that are at these positions too, in order."""
        shared, own, _ = np.intersect1d(self.positions, positions, assume_unique=True, return_indices=True)
        return _Answered(shared, self.outcomes.take(own))


class _Fall(NamedTuple):
    """How much worse the same rows were predicted under stricter folds."""

    size: Jackknifed
    log_ratio: (
        Jackknifed  # of the errors; unlike their difference, it is clear even if one group has most of them
    )

    def is_material(self, margins: int) -> bool:
        """Whether it is large, and so many times what chance allows."""
        is_doubled = self.log_ratio.value >= np.log(2) and self.size.value >= _LEAST_DOUBLING_FALL
        is_clear = self.log_ratio.value > margins * _margin(self.log_ratio)
        return is_clear and (self.size.value >= _MATERIAL_FALL or is_doubled)

    def is_ruled_out(self) -> bool:
        """Whether further rows would hardly make it material."""
        largest = self.size.value + _margin(self.size)
        may_double = self.log_ratio.value + _margin(self.log_ratio) >= np.log(2)
        return largest < (_LEAST_DOUBLING_FALL if may_double else _MATERIAL_FALL)


def _margin(measure: Jackknifed) -> float:
    """How far chance may have moved a measure."""
    parts = len(measure.replicates)
    if parts < _FEWEST_PARTS:
        return np.inf
    return float(special.stdtrit(parts - 1, 1 - _FALSE_ALARMS) * measure.score().stderr)


class Trials:
    """The trials of a comparison's winner."""

    def __init__(self, validator: Validator, comparison: Comparison) -> None:
        self._validator = validator
        self._comparison = comparison
        self._rows = validator.rows
        self._problem = validator.dataset.problem
        self._unit, self._spread = unit_and_spread(self._rows.y, self._rows.weights)

    def warnings_of_dependence(self) -> Iterator[str]:
        """A warning for at most one group and one time, unless the user has named that role's column."""
        dependence = self._problem.dependence
        if len(self._rows.y) < _FEWEST_ROWS:
            return
        for named, suspected in ((dependence.group, suspected_groups), (dependence.time, suspected_times)):
            for suspect in [] if named else suspected(self._problem):
                if suspect.name not in (dependence.group, dependence.time) and (
                    warning := self._tried(suspect)
                ):
                    yield warning
                    break

    def warning_of_leak(self) -> str | None:
        """A warning that names the few columns which are enough for a near-perfect fit, if there are such."""
        validator = self._validator
        errors = self._comparison.outcomes.squared_errors(self._rows.y[validator.scored], self._unit)
        importances = self._comparison.importances
        limits = _LEAKS[self._problem.target.task]
        if len(self._rows.y) < limits.fewest_rows or not errors.mean() < limits.error * self._spread:
            return None
        validator.progress("looking for a leak")
        fold = validator.n_folds - 1
        train = self._rows.take(
            validator.order[validator.folds.is_training(fold)[validator.order]][:CHOOSING_ROWS]
        )
        test = self._rows.take(validator.members(fold)[:CHOOSING_ROWS])
        most = min(limits.most_columns, len(self._rows.columns) - 1, len(importances))
        for count in range(1, most + 1):
            names = list(importances)[:count]
            try:
                outcomes = self._outcomes(train.with_only(names), test)
            except NearlineError:
                continue
            if outcomes.squared_errors(test.y, self._unit).mean() < 2 * limits.error * self._spread:
                return leak_in_words(names)
        return None

    def _tried(self, suspect: Suspect) -> str | None:
        """The warning about a suspect, or None if the score holds or cannot be measured."""
        validator = self._validator
        validator.progress(f"trying {quoted(suspect.name)} as a {suspect.role}")
        chosen = self._chosen_rows(suspect)
        is_sample = len(chosen) < validator.dataset.census.n_rows
        usual = _Answered(validator.scored, self._comparison.outcomes)
        try:
            splits, parts = self._strict_splits(suspect, chosen)
            usual_splits = _splits(chosen, validator.folds.take(chosen))
            if is_sample:
                *_, usual = self._cross_validated(usual_splits)
            for strict in self._cross_validated(splits):
                if suspect.role == "group" and self._fall(usual, strict, parts).is_ruled_out():
                    return None  # the folds of a time are not alike, so all of those are run
            is_material = self._is_material(usual, strict, parts)
            if is_material and suspect.role == "time":
                # Forward folds learn from fewer rows, and that alone costs something.
                count = sum(len(split.train) for split in splits) // len(splits)
                *_, control = self._cross_validated(
                    [each._replace(train=each.train[:count]) for each in usual_splits]
                )
                is_material = self._is_material(control, strict, parts)
        except NearlineError:
            return None
        figures = self._figures(usual, strict) if is_material else None
        if figures is None:
            return None
        where = f"in a sample of {counted(len(chosen), 'row')}, " if is_sample else ""
        return _dependence_in_words(suspect, where + figures)

    def _strict_splits(self, suspect: Suspect, chosen: Array) -> tuple[list[_Split], Array]:
        """The splits of some rows if the user had named the suspect, and the part of the jackknife for every row."""
        groups = suspect.values if suspect.role == "group" else group_codes(self._problem)
        times = suspect.values if suspect.role == "time" else self._problem.times
        keys, timeline = keys_and_timeline(
            self._validator.dataset.copies[chosen],
            None if groups is None else groups[chosen],
            None if times is None else times[chosen],
        )
        parts = np.zeros(len(self._rows.y), np.intp)
        parts[chosen] = np.unique(keys, return_inverse=True)[1]
        y = self._rows.y[chosen]
        splitter = FoldSplitter.of(
            y, keys, timeline, are_classes=self._rows.are_classes, seed=self._validator.seed
        )
        return _splits(chosen, splitter.folds_of(keys, timeline)), parts

    def _is_material(self, usual: _Answered, strict: _Answered, parts: Array) -> bool:
        """Whether the fall is large, and clear among the groups or periods.

        A fall in only a few of those, as after a late step, must be twice as clear among the rows.
        """
        by_rows = self._fall(usual, strict, self._rows.groups)
        return self._fall(usual, strict, parts).is_material(margins=1) or by_rows.is_material(margins=2)

    def _chosen_rows(self, suspect: Suspect) -> Array:
        """The shuffled positions of the rows of a trial. Where groups are many, a sample keeps them whole."""
        order = self._validator.order
        if len(order) <= _MOST_ROWS:
            return order
        if suspect.role == "group":
            groups = group_numbers(suspect.values)[order]
            if groups.max() * _SAMPLED_ROWS >= _FEWEST_SAMPLED_GROUPS * len(order):
                return order[np.sort(np.argsort(scrambled(groups, salt=0), kind="stable")[:_SAMPLED_ROWS])]
        return order[:_SAMPLED_ROWS]

    def _cross_validated(self, splits: list[_Split]) -> Iterator[_Answered]:
        """After each split, all that has been answered so far."""
        runs = []
        for done, split in enumerate(splits, 1):
            runs.append(self._outcomes(self._rows.take(split.train), self._rows.take(split.test)))
            yield _Answered(np.concatenate([each.test for each in splits[:done]]), Outcomes.joined(runs))

    def _outcomes(self, train: TrainingRows, test: TrainingRows) -> Outcomes:
        best = self._comparison.best
        model, _ = fit_model(best.learner, train, best.learner.limited(best.settings, len(train.y)))
        calibrated: FittedModel = model._replace(probability_map=best.probability_map)
        with dropping_warnings():
            return calibrated.outcomes(model.encoding.matrix(test.columns), test.y, self._validator.decision)

    def _fall(self, usual: _Answered, strict: _Answered, parts: Array) -> _Fall:
        usual = usual.among(strict.positions)
        strict = strict.among(usual.positions)
        with np.errstate(all="ignore"):
            before = self._mean_errors(usual, parts)
            after = self._mean_errors(strict, parts)
            size = after - before
            log_ratio = np.log((after + _LEAST_ERROR) / (before + _LEAST_ERROR))  # finite even without errors
        return _Fall(Jackknifed(size[0], size[1:]), Jackknifed(log_ratio[0], log_ratio[1:]))

    def _mean_errors(self, answered: _Answered, parts: Array) -> Array:
        """The mean squared error over that of guessing: of all these rows, and then without each part."""
        positions, outcomes = answered
        errors = outcomes.squared_errors(self._rows.y[positions], self._unit)
        mean = MeanSums.of(errors, parts[positions], weights_at(self._rows.weights, positions)).jackknifed()
        return np.append(mean.value, mean.replicates) / self._spread

    def _figures(self, usual: _Answered, strict: _Answered) -> str | None:
        """The score under both kinds of folds, in words. It is the Brier score, if only the probabilities suffer.

        It is None if the usual score is no better, as where the later rows happen to be easier than the earlier.
        """
        rows = self._rows
        scoring = rows.scoring
        sums = [self._validator.sums_of(*each) for each in (usual, strict)]
        before, after = (each.score(scoring).value for each in sums)
        if rows.are_classes and not before - after >= _VISIBLE_FALL:
            before, after = (-each.merit(BRIER).value for each in sums)
            if not after - before >= _LEAST_DOUBLING_FALL * self._spread:
                return None
            return f"the error of the probabilities (Brier) rises from {figure(before)} to {figure(after)}"
        if not before > after:
            return None
        has_unit = scoring.startswith("neg_")
        return f"{TITLES[scoring]} falls from {figure(before, has_unit)} to {figure(after, has_unit)}"


def _dependence_in_words(suspect: Suspect, figures: str) -> str:
    name = quoted(suspect.name)
    advice = option(suspect.role, suspect.name)
    if suspect.role == "group":
        return (
            f"{name} looks like a group, and the score may flatter: {figures} on values of it that the "
            f"model has not seen; if it is to predict for new ones, use {advice}"
        )
    return (
        f"{name} looks like a time, and the score may flatter: {figures} when later rows are predicted from "
        f"earlier ones; if the model is to predict the future, use {advice}"
    )


def leak_in_words(names: list[str]) -> str:
    """The warning about columns that predict the target almost perfectly."""
    if len(names) == 1:
        return (
            f"column {quoted(names[0])} alone predicts the target almost perfectly, so it may give away the answer; "
            f"if it would not be known in time, leave it out with {option('drop')}"
        )
    return (
        f"columns {listed(names)} together predict the target almost perfectly, so they may give away the answer; "
        f"if they would not be known in time, leave them out with {option('drop')}"
    )
