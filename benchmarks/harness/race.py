"""Timing ours against the fastest peer: a process for each library, the same data and threads, answers compared.

The rows of a group share one fresh process for each library, and only one process works at a time. Every
entry makes a first, cold call and then takes its turn in each round. Its time is the best of them all.
"""

import sys
import tempfile
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness.contestant import Contestant, ContestantError, Work
from benchmarks.harness.libraries import NEARLINE

HEADER = (
    "| Work | nearline, ms | Fastest peer | ms | Ratio | Target | Answers |\n|---|--:|---|--:|--:|--:|---|"
)

ROUNDS = 5
# Where even the fastest peer needs this many seconds, noise matters less and there are fewer rounds.
SLOW_SECONDS = 3
SLOW_ROUNDS = 2
# After the first round only so many peers go on, and none that took this many times as long as the best.
MOST_RIVALS = 3
OUT_OF_THE_RACE = 1.6
# A cold call is forgiven this many seconds more: several times what starting threads and paging in code take.
COLD_SECONDS = 2


@dataclass
class Entry:
    """A library at one setting. `prepare` runs untimed in that library's process, on the row's arrays.

    It is pickled, so it is a module's function or a `partial` of one.
    """

    library: str
    prepare: Callable[..., Work]


@dataclass
class Row:
    """One line of the table. `ours` is the preparation of nearline's entry, and `arrays` its keyword arguments.

    `compare(ours, theirs)` asserts that two answers agree, and says how close they are.
    """

    name: str
    target: float | None  # None for a row that is only shown
    arrays: dict[str, np.ndarray]
    ours: Callable[..., Work]
    peers: dict[str, Entry]
    compare: Callable[[Any, Any], str]

    @property
    def entries(self):
        return {NEARLINE: Entry(NEARLINE, self.ours)} | self.peers


def race(rows):
    """Print a line for each row of a group, and return the names of those that failed.

    A failure is reported at once, and costs no other row its result.
    """
    failed = []
    with ExitStack() as stack:
        contestants = {}
        for row in rows:
            for entry in row.entries.values():
                if entry.library not in contestants:
                    contestants[entry.library] = stack.enter_context(Contestant(entry.library))
            try:
                _prepare(row, contestants)
                best, answers = _take_turns(row, contestants)
            except ContestantError as error:
                print(f"{row.name}: {error}", file=sys.stderr)
                print(f"| {row.name} | | | | | {_target(row)} | FAILED |", flush=True)
                failed.append(row.name)
                stack.close()  # the next row must not inherit what went wrong
                contestants.clear()
                continue
            if not _report(row, best, answers):
                failed.append(row.name)
    return failed


def _target(row):
    return "" if row.target is None else f"{row.target:g}×"


def _prepare(row, contestants):
    """Hand each library the row's arrays, through files that are gone before anything is timed."""
    with tempfile.TemporaryDirectory() as folder:
        files = {name: Path(folder, f"{name}.npy") for name in row.arrays}
        for name, path in files.items():
            np.save(path, row.arrays[name])
        for library, contestant in contestants.items():
            own = {name: entry.prepare for name, entry in row.entries.items() if entry.library == library}
            contestant.prepare(own, files if own else {})


def _take_turns(row, contestants):
    """The best seconds of every entry, and the answers of those that stayed to the last round."""
    homes = {name: contestants[entry.library] for name, entry in row.entries.items()}
    best = {name: home.time(name) for name, home in homes.items()}

    def play_round(peers):
        for name in (NEARLINE, *peers):
            best[name] = min(best[name], homes[name].time(name))

    def close_to_the_fastest(allowance):
        ranked = sorted(row.peers, key=best.get)
        return [name for name in ranked if best[name] <= OUT_OF_THE_RACE * best[ranked[0]] + allowance]

    play_round(close_to_the_fastest(COLD_SECONDS))
    rivals = close_to_the_fastest(0)[:MOST_RIVALS]
    rounds = ROUNDS if best[rivals[0]] < SLOW_SECONDS else SLOW_ROUNDS
    for _ in range(rounds - 2):  # those between the first and the last
        play_round(rivals)
    answers = {}
    for name in (NEARLINE, *rivals):
        seconds, answers[name] = homes[name].time_and_answer(name)
        best[name] = min(best[name], seconds)
    return best, answers


def _report(row, best, answers):
    """Print the row's line, and return whether every rival's answer agrees with ours."""
    rivals = [name for name in answers if name != NEARLINE]
    verdicts = {}
    for name in rivals:
        try:
            verdicts[name] = row.compare(answers[NEARLINE], answers[name])
        except AssertionError:
            print(f"{row.name}: {name} disagrees:\n{traceback.format_exc()}", file=sys.stderr)
    dissenters = [name for name in rivals if name not in verdicts]
    peer = min(rivals, key=best.get)
    verdict = f"FAILED: differs from {'; '.join(dissenters)}" if dissenters else verdicts[peer]
    ratio = best[peer] / best[NEARLINE]
    print(
        f"| {row.name} | {best[NEARLINE] * 1e3:,.1f} | {peer} | {best[peer] * 1e3:,.1f} | {ratio:.2f}× | "
        f"{_target(row)}{'' if ratio >= (row.target or 0) else ' MISSED'} | {verdict} |",
        flush=True,
    )
    return not dissenters
