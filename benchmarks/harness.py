"""Timing ours against the fastest peer: one process, the same data and threads, and answers compared."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from nearline.runtime.threads import thread_count

THREADS = thread_count(None)
ROUNDS = 5
# A peer that takes this many times as long as the best on its first try is not timed again.
OUT_OF_THE_RACE = 1.6


@dataclass
class Row:
    """`compare(ours, theirs)` raises if the answers disagree, and otherwise says how close they are."""

    name: str
    target: float
    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    compare: Callable[[Any, Any], str]


def timed(action):
    time.sleep(0.15)  # lets the last library's threads stop spinning
    start = time.perf_counter()
    result = action()
    return time.perf_counter() - start, result


def race(row):
    """Print the best of several rounds, in which the contestants take turns."""
    answer = row.ours()  # compiles
    best = {name: timed(peer)[0] for name, peer in row.peers.items()}
    first = sorted(best, key=best.get)
    rivals = [name for name in first[:3] if best[name] < OUT_OF_THE_RACE * best[first[0]]]
    ours = float("inf")
    for _ in range(ROUNDS if best[first[0]] < 3 else 1):
        ours = min(ours, timed(row.ours)[0], timed(row.ours)[0] if best[first[0]] >= 3 else ours)
        for name in rivals:
            seconds, result = timed(row.peers[name])
            best[name], agreement = min(best[name], seconds), row.compare(answer, result)
            if best[name] == min(best.values()):
                verdict = agreement
    peer = min(best, key=best.get)
    ratio = best[peer] / ours
    print(
        f"| {row.name} | {ours * 1e3:,.1f} | {peer} | {best[peer] * 1e3:,.1f} | {ratio:.2f}× | "
        f"{row.target:g}×{'' if ratio >= row.target else ' MISSED'} | {verdict} |",
        flush=True,
    )
