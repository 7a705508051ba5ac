"""Timing every fit of a table, each library in its own process and only one at work at a time."""

import sys
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

from benchmarks.harness.contestant import Contestant, ContestantError
from benchmarks.harness.libraries import INTERPRET, NEARLINE, SKLEARN
from benchmarks.tables import fits

BOOSTING = "boosting"
DEFAULT = "default"
ADDITIVE = "`--model additive`"
ESTIMATOR = "additive estimator"
EBM_TWO_BAGS = "EBM, two bags"
EBM_DEFAULT = "EBM, default"

# A quick fit is repeated, and its time is the best. After so many seconds noise no longer matters.
ROUNDS = 3
ENOUGH_SECONDS = 2
# EBM's default fit can take an hour. It is stopped at this multiple of our time, which is beyond the target of 20.
PATIENCE = 25


@dataclass(frozen=True)
class Result:
    """A fit's seconds, its error, and the model that it chose. A fit that was stopped has no error."""

    seconds: float
    error: float | None
    chosen: str = ""

    @property
    def was_stopped(self):
        return self.error is None


class Contest(ExitStack):
    """The libraries' processes, started as they are needed. Leaving the `with` block ends them."""

    def __init__(self):
        super().__init__()
        self._contestants = {}

    def measure(self, split, *, with_ebm, patience):
        """The `Result` of each fit of a split, by name. One that failed has been reported, and is None.

        EBM's default fit is stopped at `patience` times the additive estimator's time, unless that is None.
        """
        results = {
            BOOSTING: self.time(SKLEARN, partial(fits.boosting, split)),
            DEFAULT: self.time(NEARLINE, partial(fits.table_model, split)),
            ADDITIVE: self.time(NEARLINE, partial(fits.table_model, split, model="additive")),
            ESTIMATOR: self.time(NEARLINE, partial(fits.additive_estimator, split)),
        }
        if with_ebm:
            results[EBM_TWO_BAGS] = self.time(INTERPRET, partial(fits.ebm, split, outer_bags=2))
            results[EBM_DEFAULT] = None
            if ours := results[ESTIMATOR]:
                limit = None if patience is None else patience * ours.seconds
                results[EBM_DEFAULT] = self._time_default_ebm(split, limit)
        return results

    def _time_default_ebm(self, split, limit):
        result = self.time(INTERPRET, partial(fits.ebm, split, limit))
        if result and result.was_stopped:
            return replace(result, seconds=limit)  # without the time that it took to stop
        return result

    def time(self, library, prepare):
        """The `Result` of one fit in a library's process, or None after reporting why it failed."""
        if library not in self._contestants:
            self._contestants[library] = self.enter_context(Contestant(library))
        try:
            return best_round(self._contestants[library], prepare)
        except ContestantError as error:
            print(error, file=sys.stderr)
            self.close()  # the next fit must not inherit what went wrong
            self._contestants.clear()
            return None


def best_round(contestant, prepare):
    """The `Result` of a fit, with the best time of its rounds. A round that compiled a kernel does not count."""
    contestant.prepare({"fit": prepare}, {})
    seconds, outcome = contestant.time_and_answer("fit")
    times = [] if outcome.has_compiled else [seconds]
    while outcome.error is not None and len(times) < ROUNDS and sum(times) < ENOUGH_SECONDS:
        times.append(contestant.time("fit"))
    return Result(min(times), outcome.error, outcome.chosen)
