"""Run another library's tests on our classes: `python -m tests.upstream {sklearn,scipy} [PYTEST_OPTIONS]`.

The exit status is 0 only if the whole run ended, and its failures are exactly those of `expected_failures.toml`.
"""

import argparse
import os
import sys

import pytest

from tests.upstream.outcomes import LIST, ResultRecorder, read_list, surprises

TEST_MODULES = {
    "sklearn": "sklearn.neighbors.tests.test_neighbors",
    "scipy": "scipy.spatial.tests.test_kdtree",
}
_WITHOUT_OUR_SETTINGS = ["-c", os.devnull, "-p", "no:cacheprovider"]  # they would turn warnings into errors
_QUIET = ["-q", "--tb=no", "-rN", "--disable-warnings"]  # only the surprises are worth reading


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.upstream", description=__doc__)
    parser.add_argument("library", choices=TEST_MODULES)
    arguments, pytest_options = parser.parse_known_args()
    tests = ["-p", "tests.upstream.swap", "--pyargs", TEST_MODULES[arguments.library]]
    expected_failures = read_list()[arguments.library]
    recorder = ResultRecorder()
    status = pytest.main([*_WITHOUT_OUR_SETTINGS, *_QUIET, *tests, *pytest_options], plugins=[recorder])
    problems = list(surprises(recorder.results, expected_failures))
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        problems.append(f"pytest did not finish its run: {status!r}")
    if problems:
        sys.exit("\n".join(problems))
    print(f"The failures are exactly those of {LIST.name}.")


if __name__ == "__main__":
    main()
