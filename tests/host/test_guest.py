"""Importing or calling nearline leaves the rest of the process as it was."""

import json
from pathlib import Path

import pytest
import typer

import nearline
from nearline.cli.commands import app
from tests.host import walk
from tests.processes import python
from tests.store.specimens import MAKERS

ROOT = Path(__file__).parents[2]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_walk_takes_in_everything_public():
    classes = {type(make()).__name__ for make in MAKERS.values()}
    on_the_way = {"save", "load", "warm_up", "write_report", "NearlineError", "NearlineWarning"}
    assert classes | set(walk.FUNCTIONS) | on_the_way == {
        *nearline.__all__,
        *nearline.spatial.__all__,
        *nearline.neighbors.__all__,
    }
    assert set(walk.PICTURES) == set(nearline.plots.__all__)
    assert {line.split()[0] for line in walk.COMMANDS} == set(typer.main.get_command(app).commands)


def test_the_process_is_as_it_was_after_every_class_and_command_alone_and_on_threads():
    program = f"""
        import sys
        sys.path.insert(0, {str(ROOT)!r})
        from tests.host.watch import main
        main("faults.json")
    """
    python(program, OPENBLAS_NUM_THREADS=2)  # a limit that is lowered to 1 must show
    assert json.loads(Path("faults.json").read_text()) == []


def test_the_users_named_tuples_are_as_numba_makes_them():
    program = """
        from typing import NamedTuple
        import numba
        from numba.extending import overload_method
        import nearline

        nearline.KDTree([[0.0]]).query([1])

        class Grid(NamedTuple):
            step: float
            at: int
            def add(self, total, difference):
                return 1

        def outcome(function):
            try:
                return numba.njit(function)(Grid(0.5, 3))
            except numba.TypingError:
                return "refused"

        print(outcome(lambda grid: grid.step * grid.at))
        print(outcome(lambda grid: grid.add(1, 2)))
        overload_method(numba.types.BaseNamedTuple, "measure")(lambda grid: lambda grid: grid.at + 1)
        print(outcome(lambda grid: grid.measure()))
    """
    assert python(program).split() == ["1.5", "refused", "4"]


@pytest.mark.parametrize("name", ["KDTree", "LinearRegression", "plots"])
def test_numba_without_its_compiler_is_named(name):
    program = f"""
        try:
            from nearline import {name}
        except ImportError as error:
            print(error)
    """
    assert "NUMBA_DISABLE_JIT is set" in python(program, NUMBA_DISABLE_JIT=1)
