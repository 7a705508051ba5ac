"""Fixtures for all tests."""

import warnings

import pytest

from nearline.cli import main


@pytest.fixture
def run(capsys):
    """Run a command line that must end with this status. Return its output and its messages."""

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as end, warnings.catch_warnings():
            warnings.simplefilter("default")
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert end.value.code == status, err
        return out, err

    return run
