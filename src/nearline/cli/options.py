"""The options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

TableArgument = Annotated[
    list[str],
    typer.Argument(
        metavar="TABLE",
        help="Text, Parquet or Excel files, a folder, a glob, - for standard input, or example:wine.",
    ),
]
ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A file saved by nearline fit.")]


def names(help: str) -> Any:
    return typer.Option(metavar="COLS", help=f"{help} Separate names by commas, or repeat the option.")


Target = Annotated[str, typer.Option(metavar="COL", help="The column to predict.")]
Features = Annotated[list[str] | None, names("Use exactly these columns.")]
Drop = Annotated[list[str] | None, names("Leave these columns out.")]
Categorical = Annotated[list[str] | None, names("Read these columns as text.")]
Missing = Annotated[
    list[str] | None, typer.Option(metavar="TEXT", help="A further spelling of missing. Repeatable.")
]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="OUT", help="Write here, not to standard output.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]

Memory = Annotated[
    str | None,
    typer.Option(metavar="SIZE", help="The memory for data, such as 500MB."),
]
Cluster = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help='Work on Dask: "local", or the address of a scheduler.')
]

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
_SETTINGS = {
    "n_neighbors": Annotated[int | None, typer.Option("-k", "--n-neighbors", min=1, help="For knn.")],
    "weights": Annotated[Literal["uniform", "distance", "gaussian"] | None, typer.Option(help="For knn.")],
    "metric": Annotated[
        Literal["euclidean", "manhattan", "chebyshev", "cosine"] | None, typer.Option(help="For knn.")
    ],
    "shrinkage": Annotated[float | None, typer.Option(min=0, max=1, help="For fisher.")],
    "degree": Annotated[int | None, typer.Option(min=1, help="For a polynomial.")],
    "n_centers": Annotated[int | None, typer.Option(min=1, help="For Gaussians.")],
    "width": Annotated[float | None, typer.Option(help="For Gaussians, in standard deviations.")],
    "alpha": Annotated[
        float | None, typer.Option(min=0, help="The penalty of linear, polynomial or gaussian.")
    ],
    "max_iter": Annotated[int | None, typer.Option(min=1, help="The most epochs of perceptron or descent.")],
    "learning_rate": Annotated[float | None, typer.Option(help="For descent.")],
}


def _bundle(name: str, options: dict[str, Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """A decorator that shows `options` in place of the parameter `name`, which gets a dict of those given."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def wrapped(**given: Any) -> None:
            own = {option: value for option in options if (value := given.pop(option)) is not None}
            command(**given, **{name: own})

        parameters = [p for p in inspect.signature(command).parameters.values() if p.name != name]
        parameters += [
            inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=a)
            for n, a in options.items()
        ]
        wrapped.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapped.__annotations__ = {p.name: p.annotation for p in parameters}
        return wrapped

    return decorate


with_reading, with_settings = _bundle("reading", _READING), _bundle("settings", _SETTINGS)
