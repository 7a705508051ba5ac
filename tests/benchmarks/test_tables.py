"""The benchmark of tables holds rows out, measures error by its definition, and claims only what it measured."""

import math
import signal
import time
from functools import partial

import numba
import numpy as np
import pandas as pd
import pytest

from benchmarks.harness import timing
from benchmarks.harness.contestant import Work
from benchmarks.harness.libraries import SCIPY
from benchmarks.tables import fits
from benchmarks.tables.measuring import (
    ADDITIVE,
    BOOSTING,
    DEFAULT,
    EBM_DEFAULT,
    EBM_TWO_BAGS,
    ESTIMATOR,
    Contest,
    Result,
    best_round,
)
from benchmarks.tables.report import print_targets, print_times
from benchmarks.tables.splits import Split, Table, split_rows


def test_no_test_row_repeats_a_training_row_once_the_identifier_is_dropped():
    frame = pd.DataFrame({"id": range(80), "x": np.arange(80) % 40, "y": np.arange(80) % 40 * 2.0})
    table = Table("", "y", dropped=("id",))
    split = split_rows(table, frame, seed=0)
    assert list(split.train) == ["x", "y"]
    assert len(split.test) == 10
    assert sorted([*split.train["x"], *split.test["x"]]) == list(range(40))
    assert split.test.equals(split_rows(table, frame, seed=0).test)
    assert not split.test.equals(split_rows(table, frame, seed=1).test)


def _tested_on(targets, **description):
    rows = pd.DataFrame({"y": targets})
    return Split(Table("", "y", **description), rows, rows)


def test_the_error_of_numbers_is_their_root_mean_square():
    assert _tested_on([1, 2]).error([4.0, 6.0]) == math.sqrt((9 + 16) / 2)


def test_probabilities_are_matched_to_labels_by_the_order_of_the_classes():
    split = _tested_on(["no", "yes"], is_classification=True)
    assert split.error([[0.0, 1.0], [0.5, 0.5]], ["yes", "no"]) == math.sqrt(0.5 / 4)


def test_a_prediction_that_does_not_match_the_truth_is_refused():
    with pytest.raises(ValueError, match="shape"):
        _tested_on([1, 2]).error([[1.0], [2.0]])
    with pytest.raises(ValueError, match="not among the classes"):
        _tested_on([0, 1], is_classification=True).error(np.eye(2), [False, True])


def test_boosting_learns_a_category_and_takes_one_that_is_new():
    train = pd.DataFrame({"kind": ["a", "b", None] * 100, "y": [0.0, 10.0, 5.0] * 100})
    test = pd.DataFrame({"kind": ["b", "new"], "y": [10.0, 5.0]})
    work = fits.boosting(Split(Table("", "y"), train, test))
    assert work.reduce(work.run()).error < 0.01  # a new category counts as a missing one


@pytest.mark.skipif(not hasattr(signal, "SIGALRM"), reason="there is no alarm to interrupt a call")
def test_only_a_call_that_outlasts_its_limit_is_stopped():
    assert fits.stopped_after(0.01, lambda: time.sleep(60) or "finished") is None
    assert fits.stopped_after(60, lambda: "finished") == "finished"
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)


def test_only_the_run_that_compiles_a_kernel_is_marked():
    work = fits.noting_compilation(numba.njit(lambda: 1.0), fits.Outcome)
    assert work.reduce(work.run()).has_compiled
    assert not work.reduce(work.run()).has_compiled


class _Scripted:
    """A contestant whose runs report the given seconds."""

    def __init__(self, outcome, *seconds):
        self._outcome = outcome
        self._seconds = iter(seconds)

    def prepare(self, preparations, files):
        pass

    def time(self, name):
        return next(self._seconds)

    def time_and_answer(self, name):
        return self.time(name), self._outcome


@pytest.mark.parametrize(
    ("outcome", "seconds", "expected"),
    [
        pytest.param(fits.Outcome(1.0), (0.5, 0.2, 0.3, 0.1), 0.2, id="quick"),
        pytest.param(fits.Outcome(1.0), (30, 9), 30, id="slow"),
        pytest.param(fits.Outcome(1.0, has_compiled=True), (30, 9, 8), 9, id="compiling"),
        pytest.param(fits.Outcome(None), (0.5, 0.2), 0.5, id="stopped"),
    ],
)
def test_a_fit_is_repeated_if_it_was_quick_or_compiled(outcome, seconds, expected):
    assert best_round(_Scripted(outcome, *seconds), None).seconds == expected


def _reciprocal(number):
    timing.SECONDS_TO_SETTLE = 0  # in the contestant's process
    return Work(lambda: 1 / number, fits.Outcome)


def test_a_fit_that_fails_costs_no_other_its_result(capsys):
    with Contest() as contest:
        assert contest.time(SCIPY, partial(_reciprocal, 0)) is None
        assert contest.time(SCIPY, partial(_reciprocal, 4)).error == 0.25
    assert "ZeroDivisionError" in capsys.readouterr().err


def _row(default, ebm_default):
    return {
        BOOSTING: Result(1, 2.0),
        DEFAULT: default,
        ADDITIVE: Result(5, 2.2),
        ESTIMATOR: Result(1, 2.4),
        EBM_TWO_BAGS: Result(7, 2.0),
        EBM_DEFAULT: ebm_default,
    }


def _targets(capsys, *rows):
    """The measured value and the verdict of each target."""
    print_targets(dict(enumerate(rows)))
    lines = capsys.readouterr().out.splitlines()[-5:]
    return [tuple(cell.strip() for cell in line.split("|")[2:4]) for line in lines]


def test_the_targets_follow_their_definitions(capsys):
    assert _targets(
        capsys, _row(Result(6, 1.0), Result(10, 2.0)), _row(Result(18, 2.56), Result(20, 2.0))
    ) == [
        ("0.800", "at most 0.97"),
        ("1.280", "at most 1.15 MISSED"),
        ("1.100", "at most 1 MISSED"),
        ("15×", "at least 20× MISSED"),
        ("2.000", "at most 3"),
    ]


@pytest.mark.parametrize(
    ("seconds", "expected"), [(20, ("over 22×", "at least 20×")), (5, ("over 15×", "at least 20× UNDECIDED"))]
)
def test_a_stopped_fit_makes_the_summed_speed_a_lower_bound(capsys, seconds, expected):
    rows = [_row(Result(6, 1.0), Result(25.9, None)), _row(Result(6, 1.0), Result(seconds, 2.0))]
    assert _targets(capsys, *rows)[3] == expected
    print_times(dict(zip(["stopped", "finished"], rows, strict=True)))
    stopped, finished, total = capsys.readouterr().out.splitlines()[-3:]
    assert stopped.endswith("| over 25.90 | over 25× |")
    assert "over" not in finished
    assert total.endswith(f"| **{expected[0]}** |")


def test_a_failed_fit_meets_no_target_that_rests_on_it(capsys):
    targets = _targets(capsys, _row(Result(6, 1.0), Result(30, 2.0)), _row(None, None))
    assert [value for value, _ in targets] == ["FAILED", "FAILED", "1.100", "FAILED", "FAILED"]
    assert all(verdict.endswith("MISSED") for _, verdict in targets)
