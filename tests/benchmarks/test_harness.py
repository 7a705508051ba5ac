"""The benchmark keeps its contestants apart, and refuses a timing that would be unfair."""

import os
import sys
from functools import partial
from importlib import import_module

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from benchmarks.harness import timing
from benchmarks.harness.contestant import Contestant, ContestantError, Work
from benchmarks.harness.libraries import NEARLINE, SCIPY
from benchmarks.harness.race import Entry, Row, race

needs_threads = pytest.mark.skipif(
    timing.THREADS == 1 or not threadpool_info(), reason="there is no thread count to lower"
)


def _without_pauses():
    timing.SECONDS_TO_SETTLE = 0  # in the contestant's process


def _describe_process(values):
    _without_pauses()
    return Work(lambda: {"id": os.getpid(), "has_nearline": "nearline" in sys.modules, "values": values})


def _lower_threads(**arrays):
    _without_pauses()
    return Work(partial(threadpool_limits, 1), lambda limiter: None)


def _import_nearline():
    import_module("nearline")
    return Work(os.getpid)


def _row(name, compare, ours=_describe_process):
    return Row(name, 1, {"values": np.arange(5)}, ours, {"peer": Entry(SCIPY, _describe_process)}, compare)


def test_each_contestant_has_its_own_process_and_the_same_data(capsys):
    answers = []

    def compare(ours, theirs):
        answers.extend([ours, theirs])
        return "compared"

    assert race([_row("apart", compare)]) == []
    ours, theirs = answers
    assert len({os.getpid(), ours["id"], theirs["id"]}) == 3
    assert ours["has_nearline"]
    assert not theirs["has_nearline"]
    assert ours["values"].tolist() == [0, 1, 2, 3, 4]
    assert theirs["values"].tolist() == [0, 1, 2, 3, 4]
    assert capsys.readouterr().out.endswith("| compared |\n")


@needs_threads
def test_a_lowered_thread_count_fails_its_row_and_no_other(capsys):
    def compare(ours, theirs):
        return "compared"

    assert race([_row("lowered", compare, _lower_threads), _row("next", compare)]) == ["lowered"]
    out, err = capsys.readouterr()
    assert f"in the process of {NEARLINE}" in err
    assert f"is 1, but the benchmark's is {timing.THREADS}" in err
    assert out.startswith("| lowered | | | | | 1× | FAILED |\n| next |")


def test_a_peer_that_has_imported_nearline_is_refused():
    with Contestant(SCIPY) as contestant:
        contestant.prepare({"peer": _import_nearline}, {})
        with pytest.raises(ContestantError, match="the process of SciPy has imported nearline"):
            contestant.time("peer")


def test_answers_that_differ_fail_their_row(capsys):
    def compare(ours, theirs):
        assert ours["id"] == theirs["id"]

    assert race([_row("differing", compare)]) == ["differing"]
    assert capsys.readouterr().out.endswith("| FAILED: differs from peer |\n")
