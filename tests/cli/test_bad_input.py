"""Every command gives one line that names the cause, or the right answer."""

from pathlib import Path

import pytest

ROWS = "".join(f"{i / 10},{i * 7 % 5 / 10},{'no' if i < 6 else 'yes'}\n" for i in range(12))
TABLES = {
    "good": "a,b,y\n" + ROWS,
    "nothing": "",
    "header": "a,b,y\n",
    "row": "a,b,y\n1.05,0.2,yes\n",
    "class": "a,b,y\n" + ROWS.replace("yes", "no"),
    "nan": "a,b,y\n" + ROWS + "nan,0.1,no\n",
    "infinity": "a,b,y\n" + ROWS + "inf,0.1,no\n",
    "overflow": "a,b,y\n" + ROWS + "1e999,0.1,no\n",
    "largest": "a,b,y\n" + ROWS + "1.7e308,0.1,no\n",
    "ragged": "a,b,y\n" + ROWS + "0.1,0.1,no,7\n",
    "renamed": "a,c,y\n" + ROWS,
}
LEARNERS = ("fit {} --target y", "separable {} --target y")
EVALUATE = "evaluate model {}"
USERS = ("predict model {}", EVALUATE)
AS_DATA = "neighbors {} -k 1"
AS_QUERY = "neighbors good --query {}"
SEARCHERS = (AS_DATA, AS_QUERY)
ALL = (*LEARNERS, *USERS, *SEARCHERS)
REFUSALS = [
    ("nothing", ALL, "is empty"),
    ("header", (*LEARNERS, EVALUATE), "has no values"),
    ("header", SEARCHERS, "has no rows"),
    ("row", LEARNERS, "same value in every row"),
    ("row", (AS_DATA,), "-k is 1, but there are only 0 rows"),
    ("class", LEARNERS, "same value in every row"),
    ("nan", SEARCHERS, 'column "a", row 13 (line 14) is empty'),
    ("infinity", ALL, 'column "a", row 13 (line 14): "inf" is not a number'),
    ("overflow", ALL, "not a finite number"),
    ("largest", USERS, "largest, row 13 is so far"),
    ("ragged", ALL, "line 14"),
    ("renamed", (*USERS, AS_QUERY), 'no column "b"'),
    ("good", ("fit {} --target y -k 99", "neighbors {} -k 99"), "-k is 99, but"),
    ("good", ("inspect {}",), "not a nearline model"),
    ("good", ("neighbors {} --degrees",), "goes with --metric haversine"),
]


@pytest.fixture(autouse=True)
def _files(run):
    for name, text in TABLES.items():
        Path(name).write_text(text)
    run("fit", "good", "--target", "y", "--model", "fisher", "--shrinkage", 0, "-o", "model")


@pytest.mark.parametrize(("table", "commands", "message"), REFUSALS, ids=[case[0] for case in REFUSALS])
def test_a_refusal_names_its_cause(run, table, commands, message):
    for command in commands:
        out, err = run(*command.format(table).split(), status=1)
        assert out == ""
        assert message in err.splitlines()[-1], command


def test_no_row_one_row_and_a_missing_number_are_answered(run):
    assert run("predict", "model", "header")[0] == "prediction,probability_no,probability_yes,flags\n"
    assert run("predict", "model", "row")[0].splitlines()[1].startswith("yes,")
    assert run("predict", "model", "nan")[0].splitlines()[-1].endswith("filled in: a")
    assert run("neighbors", "good", "--query", "row", "-k", 1)[0].splitlines()[1].startswith("1,1,12,0.05")
