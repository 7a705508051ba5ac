"""The options are those of the library, and listing them loads nothing heavy."""

from typing import get_args

import pytest
import typer

from nearline.cli.commands import app
from nearline.tables.reading.options import DateOrder, Reading
from tests.processes import python

COMMANDS = typer.main.get_command(app).commands


def test_a_model_and_a_setting_that_are_registered_become_options():
    printed = python("""
        from nearline.tables.models import catalogue
        catalogue.MODELS["stump"] = catalogue.Listing("elsewhere:Stump", ("regression",))
        catalogue.SETTINGS["max_depth"] = catalogue.Setting(int, "For a stump.", least=2, short_flag="-d")
        from nearline.cli import main
        main(["fit", "--help"])
    """)
    text = " ".join(printed.split())
    assert "|stump" in text
    assert "-d, --max-depth" in text
    assert "For a stump. [x>=2]" in text


@pytest.mark.parametrize("command", sorted(set(COMMANDS) - {"inspect", "warm-up"}))
def test_a_command_that_reads_a_table_has_every_reading_option(run, command):
    assert set(Reading._fields) <= {option.name for option in COMMANDS[command].params}
    out, _ = run(command, "--help")
    assert "|".join(get_args(DateOrder)) in out


def test_help_loads_nothing_heavy():
    printed = python(f"""
        import contextlib, sys
        from nearline.cli import main
        for command in [[], *([name] for name in {list(COMMANDS)})]:
            with contextlib.suppress(SystemExit):
                main([*command, "--help"])
        print([name for name in ("numpy", "numba", "sklearn", "pyarrow") if name in sys.modules])
    """)
    assert printed.count("Usage:") == len(COMMANDS) + 1
    assert printed.splitlines()[-1] == "[]"
