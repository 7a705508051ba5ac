"""Every remedy that a refusal gives leads to a fit, and no error shows a traceback unless that is asked for."""

import json
import re
import shlex
from pathlib import Path

import pytest

import nearline
from tests.tables.reading.samples import write_workbook

ROWS = 30
# A flag, with its value if the message gives one.
REMEDY = re.compile(
    r"--(?:skip-bad-rows|no-header|header)|(?:--[a-z]+[= ](?:'[^']*'|[,.](?=[ ,]|$)|[^ ,;]+) ?)+"
)


def table(x=str, y=str, name="the x", bad=None):
    """A table whose cells are spelt by these functions of a number. `bad` replaces the seventh x."""
    numbers = [3 + i * 7 % ROWS for i in range(ROWS)]
    cells = [bad if bad and i == 6 else x(number) for i, number in enumerate(numbers)]
    return f"u,{name},y\n" + "".join(
        f'{n / 4},"{cell}","{y(n)}"\n' for n, cell in zip(numbers, cells, strict=True)
    )


# For each refusal: the file, how many remedies it gives, and the values of those flags that it leaves to the user.
REFUSALS = {
    "a word": (table(bad="lost"), 3, {}),
    "a dash and a quote": (table(bad="-5 to 7", name="x (m)"), 3, {}),
    "too large": (table(bad="1e999"), 2, {}),
    "another mark": (table(lambda n: n / 8, bad="2,5"), 3, {"--decimal": None}),
    "thousands": (table(lambda n: f"{n * 100:,}".replace(",", ".")), 2, {}),
    "lists": (table(lambda n: f"{n % 3},{n % 5}"), 2, {}),
    "another unit": (table("{} kg".format, bad="700 g"), 2, {}),
    "a percentage": (table(bad="40%"), 2, {}),
    "no such day": (table(lambda n: f"2021-01-{n % 28 + 1}", bad="2021-02-30"), 3, {}),
    "day or month": (table(lambda n: f"{n % 12 + 1}/{n % 5 + 1}/2021"), 2, {}),
    "no such time": (table(lambda n: f"9:{n + 10}", bad="9:75"), 3, {}),
    "a word in the target": (table(y=lambda n: "lost" if n == 5 else n), 3, {}),
    "a ragged row": (table() + "1,2\n", 1, {}),
    "an encoding": (
        table(lambda n: "Köln" if n % 2 else "Ulm").encode("cp1252"),
        1,
        {"--encoding": "cp1252"},
    ),
    "utf-16": (table().encode("utf-16-le"), 1, {"--encoding": "utf-16-le"}),
    "a separator": (table().replace(",", ":"), 1, {"--sep": ":"}),
    "two separators": (
        "y;a,y\n" + "".join(f"{i % 3};{i % 2},{i * i}\n" for i in range(ROWS)),
        1,
        {"--sep": ","},
    ),
}


@pytest.mark.parametrize("kind", REFUSALS)
def test_each_remedy_gives_a_fit(run, kind):
    content, count, values = REFUSALS[kind]
    Path("t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    command = ["fit", "t.csv", "--target", "y", "--model", "knn", "--json"]
    message = run(*command, status=1)[1].strip()
    for flag, value in values.items():
        message = re.sub(f"{flag}(?=,|$)", "" if value is None else f"{flag} {value} ", message)
        count -= value is None
    remedies = [found.removesuffix("or ") for found in REMEDY.findall(message)]
    assert len(remedies) == count, message
    for remedy in remedies:
        n_rows = json.loads(run(*command, *shlex.split(remedy))[0])["n_rows"]
        if remedy == "--skip-bad-rows":
            discarded, total = map(int, re.search(r"discards (\d+) of (\d+) rows", message).groups())
            assert n_rows == total - discarded


def test_the_remedies_for_a_header_a_sheet_and_a_code(run):
    Path("t.csv").write_text("".join(f"{i * 7 % 30},{i % 4},{i}\n" for i in range(ROWS)))
    assert "--no-header" in run("fit", "t.csv", "--target", 3, status=1)[1]
    run("fit", "t.csv", "--target", 3, "--model", "linear", "--no-header")

    write_workbook("t.xlsx", Data=[["x", "y"], *([3 * i, i] for i in range(ROWS))])
    assert '--sheet can be "Data"' in run("fit", "t.xlsx", "--target", "y", "--sheet", "Date", status=1)[1]
    run("fit", "t.xlsx", "--target", "y", "--model", "linear", "--sheet", "Data")

    Path("t.csv").write_text(table(y=lambda n: 990 + n, bad="999"))
    command = ["fit", "t.csv", "--target", "y", "--model", "linear"]
    (remedy,) = re.findall("--na.*", run(*command)[1])
    assert remedy == "--na='the x=999'"
    assert "--na" not in run(*command, *shlex.split(remedy))[1]


class Panic(BaseException):
    """What a library of Rust raises."""


@pytest.mark.parametrize("fault", [KeyError("k"), RecursionError("deep"), Panic("oops")])
def test_a_fault_is_one_line_and_debug_shows_its_traceback(run, monkeypatch, fault):
    def fail(path):
        raise fault

    monkeypatch.setattr(nearline, "load", fail)
    (line,) = run("inspect", "model", status=1)[1].splitlines()
    assert type(fault).__name__ in line
    assert "--debug" in line
    for command in (["--debug", "inspect", "model"], ["inspect", "model", "--debug"]):
        assert "Traceback" in run(*command, status=1)[1]
