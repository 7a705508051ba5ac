"""The options that several commands share, and those that are built from the registry of models."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias

import typer

from nearline.tables.models.catalogue import SETTINGS, Setting, model_choices

_Command: TypeAlias = Callable[..., None]

if TYPE_CHECKING:
    ModelName: TypeAlias = str
else:
    ModelName = Literal[tuple(model_choices())]

TableArgument = Annotated[
    list[str],
    typer.Argument(
        metavar="TABLE",
        help="Text, Parquet or Excel files, a folder, a glob, - for standard input, or example:wine.",
    ),
]
ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A file saved by nearline fit.")]


def columns_option(help: str) -> Any:
    """An option that takes the names of columns."""
    return typer.Option(metavar="COLS", help=f"{help} Separate names by commas, or repeat the option.")


Target = Annotated[str, typer.Option(metavar="COL", help="The column to predict.")]
Features = Annotated[list[str] | None, columns_option("Use exactly these columns.")]
Drop = Annotated[list[str] | None, columns_option("Leave these columns out.")]
Categorical = Annotated[list[str] | None, columns_option("Read these columns as text.")]
Missing = Annotated[
    list[str] | None,
    typer.Option(
        metavar="TEXT", help="A further spelling of missing, or COL=TEXT for one column. Repeatable."
    ),
]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="OUT", help="Write here, not to standard output.")
]
Raw = Annotated[
    bool, typer.Option("--raw", help="Do not escape text that a spreadsheet would run as a formula.")
]
Report = Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write a report here.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]

Memory = Annotated[
    str | None,
    typer.Option(metavar="SIZE", help="The memory for data, such as 500MB."),
]
Cluster = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help='Work on Dask: "local", or the address of a scheduler.')
]

# The fields of `Reading`, which cannot be imported without NumPy.
_READING = {
    "sep": Annotated[
        str | None, typer.Option(help='The separator of a text file, such as ";", "tab" or "space".')
    ],
    "decimal": Annotated[str | None, typer.Option(help='The decimal mark: "." or ",".')],
    "encoding": Annotated[str | None, typer.Option(help="The encoding of a text file, if it is not UTF-8.")],
    "sheet": Annotated[str | None, typer.Option(help="The name or number of a workbook's sheet.")],
    "header": Annotated[
        bool | None, typer.Option("--header/--no-header", help="Without one, the columns are 1, 2, …")
    ],
    "dates": Annotated[
        Literal["dmy", "mdy", "ymd"] | None, typer.Option(help="The order in dates such as 03/10/04.")
    ],
    "skip_bad_rows": Annotated[
        bool | None, typer.Option("--skip-bad-rows", help="Pass over rows with a bad cell.")
    ],
}


def _setting_option(name: str, setting: Setting) -> Any:
    """The annotation from which Typer makes a setting's flag."""
    value_type: Any = Literal[setting.choices] if setting.choices else setting.type
    flags = [] if setting.short_flag is None else [setting.short_flag, f"--{name.replace('_', '-')}"]
    return Annotated[
        value_type | None, typer.Option(*flags, min=setting.least, max=setting.most, help=setting.help)
    ]


def _bundled(bundle: str, options: dict[str, Any]) -> Callable[[_Command], _Command]:
    """A decorator that shows `options` in place of the parameter `bundle`, which gets a dict of those given."""

    def decorate(command: _Command) -> _Command:
        @functools.wraps(command)
        def with_options(**arguments: object) -> None:
            values = {name: arguments.pop(name) for name in options}
            arguments[bundle] = {name: value for name, value in values.items() if value is not None}
            command(**arguments)

        parameters = [
            parameter for name, parameter in inspect.signature(command).parameters.items() if name != bundle
        ]
        parameters += [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in options.items()
        ]
        with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return with_options

    return decorate


with_reading = _bundled("reading", _READING)
with_settings = _bundled(
    "settings", {name: _setting_option(name, setting) for name, setting in SETTINGS.items()}
)
