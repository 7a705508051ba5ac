"""What became of each test in a run, and how that differs from the list of expected failures."""

import re
import tomllib
from pathlib import Path
from typing import Literal, NamedTuple

LIST = Path(__file__).with_name("expected_failures.toml")


class UpstreamResult(NamedTuple):
    """What became of one test."""

    status: Literal["passed", "skipped", "failed"]
    message: str = ""  # of a failure


class ExpectedFailures(NamedTuple):
    """Tests that fail for one reason. The head of the list describes the fields."""

    reason: str
    difference: str
    message: str
    tests: list[str]


def read_list():
    """The groups of expected failures, by the name of the library."""
    libraries = tomllib.loads(LIST.read_text(encoding="utf-8"))
    return {name: [ExpectedFailures(**group) for group in groups] for name, groups in libraries.items()}


class ResultRecorder:
    """A pytest plugin that keeps each test's result in `results`, under its name and parameters."""

    def __init__(self):
        self.results = {}

    def pytest_collectreport(self, report):
        if report.failed:
            self.results[f"collecting {report.nodeid}"] = UpstreamResult("failed", report.longreprtext)

    def pytest_runtest_logreport(self, report):
        _, _, name = report.nodeid.partition("::")
        if report.failed:  # also in setting up or tearing down
            crash = getattr(report.longrepr, "reprcrash", None)
            self.results[name] = UpstreamResult("failed", crash.message if crash else report.longreprtext)
        elif report.skipped:
            self.results[name] = UpstreamResult("skipped")
        elif report.when == "call":
            self.results[name] = UpstreamResult("passed")


def _matching(pattern, names):
    """The names that fit a pattern, in which only `*` is special."""
    regex = re.compile(".*".join(re.escape(part) for part in pattern.split("*")))
    return [name for name in names if regex.fullmatch(name)]


def surprises(results, groups):
    """Yield a line for each way in which the results differ from the groups of expected failures."""
    listed = set()
    for group in groups:
        for pattern in group.tests:
            names = _matching(pattern, results)
            listed.update(names)
            if not names:
                yield f"{pattern} is listed, but there is no such test"
            for name in names:
                result = results[name]
                if result.status != "failed":
                    yield f"{name} is listed, but now counts as {result.status}"
                elif not re.search(group.message, result.message):
                    yield f"{name} is listed, but fails in another way: {result.message}"
    for name, result in results.items():
        if result.status == "failed" and name not in listed:
            yield f"{name} fails, and is not listed: {result.message}"
