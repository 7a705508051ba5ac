"""Which model wins a comparison, and which are too far behind to go on.

Two models are compared on the same rows, so the luck of the rows cancels. What counts is their difference, and its own
standard error from the jackknife over groups.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from nearline.estimators.measures import Jackknifed, Score
from nearline.runtime.saved import Fields
from nearline.tables.models.learner import Learner
from nearline.tables.scoring.outcomes import HeldOutSums

_ROUNDING = 1e-9  # merits that differ by this share of their size are equal
# One wild prediction makes a gap as wide as its own standard error, however wide that is. So a gap of more than so
# many of the best model's standard errors is never put down to chance.
_MOST_FORGIVEN_ERRORS = 2
# A model is hopeless if it trails by what chance does to an equal one so seldom. That is three standard errors, or by
# Student's t more, where the jackknife has few parts.
_HOPELESS_CHANCE = 1 / 700
_FEWEST_PARTS = 4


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
    errors = special.stdtrit(len(merit.replicates) - 1, 1 - _HOPELESS_CHANCE)
    for rival in rivals:
        rival_merit = rival.merit(ranked_by)
        gap = rival_merit.lead_over(merit)
        if gap.value > errors * gap.stderr and not _is_rounding(merit, rival_merit):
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
