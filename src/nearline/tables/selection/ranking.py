"""Which model wins a comparison, and which are too far behind to go on.

Two models are compared on the same rows, so the luck of the rows cancels. What counts is their difference, and its own
standard error from the jackknife over groups.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearline.estimators.measures import Jackknifed, MeanSums, Score, ScoreSums
from nearline.runtime.arrays import Array
from nearline.runtime.saved import Fields
from nearline.tables.models.learner import Learner
from nearline.tables.scoring.scores import BRIER
from nearline.tables.selection.held_out import Outcomes

_ROUNDING = 1e-9  # merits that differ by this share of their size are equal
# One wild prediction makes a gap as wide as its own standard error, however wide that is. So a gap of more than so
# many of the best model's standard errors is never put down to chance.
_MOST_FORGIVEN_ERRORS = 2
# A model is hopeless if it trails by so many standard errors, which chance does to an equal one time in 700. The
# standard error is trusted only if it comes from so many parts of the jackknife.
_HOPELESS_ERRORS = 3
_FEWEST_PARTS = 20


class HeldOutSums(NamedTuple):
    """What the measures of a model need of some rows that were held out. They can be merged."""

    n_rows: int
    scores: ScoreSums
    losses: MeanSums | None  # of a classifier's probabilities

    @classmethod
    def of(cls, scoring: str, y: Array, outcomes: Outcomes, groups: Array) -> "HeldOutSums":
        losses = MeanSums.of(outcomes.losses, groups) if len(outcomes.losses) else None
        return cls(len(y), ScoreSums.of(scoring, y, outcomes.predictions, groups), losses)

    def merge(self, other: "HeldOutSums") -> "HeldOutSums":
        """The sums of both sets of rows together."""
        losses = self.losses.merge(other.losses) if self.losses and other.losses else None
        return HeldOutSums(self.n_rows + other.n_rows, self.scores.merge(other.scores), losses)

    def merit(self, ranked_by: str) -> Jackknifed:
        """The measure that ranks the models, with the sign that makes higher better."""
        if ranked_by != BRIER:
            return self.scores.jackknifed(ranked_by)
        assert self.losses is not None
        brier = self.losses.jackknifed()
        return Jackknifed(-brier.value, -brier.replicates)


class HeldOutResult(NamedTuple):
    """How one model did on the rows held out."""

    learner: Learner
    score: Score
    sums: HeldOutSums  # of all rows, unless it was dropped
    seconds: float
    is_dropped: bool = False

    def described(self) -> Fields:
        """Its entry in a model's summary."""
        losses = self.sums.losses
        return {
            "name": self.learner.name,
            "score": self.score.value,
            "stderr": self.score.stderr,
            "brier": None if losses is None else losses.jackknifed().value,
            "seconds": self.seconds,
            "n_rows": self.sums.n_rows,
            "dropped": self.is_dropped,
        }


class Ranking(NamedTuple):
    """The results with the winner first, and a note if it is not the one with the best measure."""

    results: list[HeldOutResult]
    notes: list[str]


def ranked(results: Sequence[HeldOutResult], ranked_by: str) -> Ranking:
    """Rank results that come simplest first. The winner is the simplest within a standard error of the best.

    The others follow, best first, and those that were dropped come last: the sooner, the lower.
    """
    merits = {result.learner: result.sums.merit(ranked_by) for result in results}
    in_order = sorted(
        results, key=lambda each: (each.is_dropped, -each.sums.n_rows, -_comparable(merits[each.learner]))
    )
    best = in_order[0]
    top = merits[best.learner]
    winner = next(
        result
        for result in results
        if result is best or (not result.is_dropped and _is_close(merits[result.learner], top))
    )
    notes = []
    if not _is_rounding(merits[winner.learner], top) and winner is not best:
        notes.append(
            f"{best.learner.name} did a little better than {winner.learner.name}, but within a standard error of "
            "their difference, so the simpler model was kept"
        )
    return Ranking([winner, *(result for result in in_order if result is not winner)], notes)


def is_hopeless(sums: HeldOutSums, rivals: Sequence[HeldOutSums], ranked_by: str) -> bool:
    """Whether a model is clearly worse than one of its rivals, on the same rows."""
    merit = sums.merit(ranked_by)
    if len(merit.replicates) < _FEWEST_PARTS:
        return False
    for rival in rivals:
        rival_merit = rival.merit(ranked_by)
        gap = rival_merit.lead_over(merit)
        if gap.value > _HOPELESS_ERRORS * gap.stderr and not _is_rounding(merit, rival_merit):
            return True
    return False


def _comparable(merit: Jackknifed) -> float:
    """The value, or the worst possible where it is undefined."""
    return -np.inf if np.isnan(merit.value) else merit.value


def _is_rounding(merit: Jackknifed, top: Jackknifed) -> bool:
    return top.value - merit.value <= _ROUNDING * abs(top.value)


def _is_close(merit: Jackknifed, top: Jackknifed) -> bool:
    gap = top.lead_over(merit)
    is_chance = gap.value <= gap.stderr and gap.value <= _MOST_FORGIVEN_ERRORS * top.score().stderr
    return is_chance or _is_rounding(merit, top)
