"""The command lines in the manual run, and its flags and links exist. Its Python examples are doctests."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import typer

from nearline.cli.commands import app
from tests.tables.streaming.test_streaming import sales

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FLAGS = {
    name: {flag for parameter in command.params for flag in parameter.opts + parameter.secondary_opts}
    for name, command in typer.main.get_command(app).commands.items()
}


def command_lines(page):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    return re.findall(r"^nearline (.*)", "".join(blocks), re.MULTILINE)


def test_the_commands_in_the_readme_run(run, data):
    for name in ("penguins.csv", "new.csv"):
        shutil.copy(data / "tables/penguins.csv", name)
    for line in command_lines("README.md"):
        run(*shlex.split(line))
    assert len(Path("predictions.csv").read_text().splitlines()) == 345
    assert "<img" in Path("penguins.html").read_text()


def test_the_commands_for_large_tables_run(run):
    """The one for a cluster runs in `tests/cluster`."""
    for folder in ("sales", "new"):
        Path(folder).mkdir()
        sales(100).to_parquet(f"{folder}/0.parquet")
    np.save("embeddings.npy", np.eye(8))
    np.save("questions.npy", np.eye(8)[[3]])
    *_, neighbours = (
        run(*shlex.split(line))[0] for line in command_lines("docs/scaling.md") if "--cluster" not in line
    )
    assert len(Path("predictions.csv").read_text().splitlines()) == 101
    assert neighbours.splitlines()[1] == "0,1,3,0.0"


def test_the_synopsis_has_every_command_and_only_their_flags():
    lines = [re.findall(r"[-\w]+", line) for line in command_lines("docs/command-line.md")]
    assert [line[0] for line in lines] == list(FLAGS)
    for name, *words in lines:
        assert {word for word in words if word.startswith("-")} <= FLAGS[name]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_flags_and_links_exist(page):
    text = page.read_text()
    others = {"--help", "--debug", "--host", "--dashboard-address"}
    assert set(re.findall(r"`(--[a-z][-a-z]*)", text)) <= others.union(*FLAGS.values())
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(",", "").replace(" ", "-") for heading in headings]
