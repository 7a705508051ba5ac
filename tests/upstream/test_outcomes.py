"""The comparison with the list of expected failures misses nothing, and the list agrees with the docs."""

from pathlib import Path

import pytest

from tests.processes import python
from tests.upstream.outcomes import ExpectedFailures, UpstreamResult, read_list, surprises

ROOT = Path(__file__).parents[2]
GROUP = ExpectedFailures(reason="", difference="", message="DID NOT WARN", tests=["test_p[*-0.5]"])
PASSED = UpstreamResult("passed")
AS_LISTED = UpstreamResult("failed", "Failed: DID NOT WARN.")
OTHERWISE = UpstreamResult("failed", "IndexError")


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ({"test_p[a-0.5]": AS_LISTED, "test_p[b-0.5]": AS_LISTED, "test_p[a-005]": PASSED}, []),
        ({"test_p[a-0.5]": AS_LISTED, "test_q": OTHERWISE}, ["test_q fails, and is not listed: IndexError"]),
        (
            {"test_p[a-0.5]": AS_LISTED, "test_p[b-0.5]": PASSED},
            ["test_p[b-0.5] is listed, but now counts as passed"],
        ),
        (
            {"test_p[a-0.5]": UpstreamResult("skipped")},
            ["test_p[a-0.5] is listed, but now counts as skipped"],
        ),
        ({"test_p[a-0.5]": OTHERWISE}, ["test_p[a-0.5] is listed, but fails in another way: IndexError"]),
        ({"test_q": PASSED}, ["test_p[*-0.5] is listed, but there is no such test"]),
    ],
)
def test_every_difference_from_the_list_is_reported(results, expected):
    assert list(surprises(results, [GROUP])) == expected


def test_the_recorder_sees_failures_in_a_test_in_its_fixture_and_in_an_import():
    Path("test_broken.py").write_text("import no_such_module")
    Path("test_toy.py").write_text(
        "import pytest\n"
        "@pytest.fixture\n"
        "def bad_ending(): yield; raise KeyError\n"
        "def test_good(): pass\n"
        "def test_bad(): raise IndexError\n"
        "def test_ending(bad_ending): pass\n"
        "def test_skip(): pytest.skip()\n"
    )
    program = """
        import pytest
        from tests.upstream.outcomes import ResultRecorder
        recorder = ResultRecorder()
        pytest.main(["--continue-on-collection-errors", "--rootdir=."], plugins=[recorder])
        print(*(f"{name}: {result.status}" for name, result in recorder.results.items()), sep=", ")
    """
    last_line = python(program, PYTHONPATH=ROOT, PYTEST_DISABLE_PLUGIN_AUTOLOAD=1).splitlines()[-1]
    assert last_line.split(", ") == [
        "collecting test_broken.py: failed",
        "test_good: passed",
        "test_bad: failed",
        "test_ending: failed",
        "test_skip: skipped",
    ]


def test_every_expected_failure_points_to_a_line_of_the_docs():
    docs = (ROOT / "docs" / "differences.md").read_text(encoding="utf-8")
    differences = [group.difference for groups in read_list().values() for group in groups]
    assert differences
    assert [difference for difference in differences if f"| {difference} |" not in docs] == []
