"""The commands and their options."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import nearline
from nearline.cli.output import check_output, say, tell, write_csv, write_json
from nearline.cli.verdicts import describe_verdicts

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)

TableArgument = Annotated[
    str,
    typer.Argument(
        metavar="TABLE",
        help="A CSV or Parquet file, or example:wine (iris, digits, breast-cancer, diabetes).",
    ),
]
Separator = Annotated[str | None, typer.Option(help='The separator of a text file, such as ";" or "tab".')]
Decimal = Annotated[str | None, typer.Option(help='The decimal mark: "." or ",".')]
Encoding = Annotated[str, typer.Option(help="The encoding of a text file.")]


def _names(help: str) -> Any:
    return typer.Option(metavar="COLS", help=f"{help} Separate names by commas, or repeat the option.")


Target = Annotated[str, typer.Option(metavar="COL", help="The column to predict.")]
Features = Annotated[list[str] | None, _names("Use exactly these columns.")]
Drop = Annotated[list[str] | None, _names("Leave these columns out.")]
Categorical = Annotated[list[str] | None, _names("Read these columns as text.")]
Missing = Annotated[
    list[str] | None, typer.Option(metavar="TEXT", help="A further spelling of missing. Repeatable.")
]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="OUT", help="Write here, not to standard output.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"nearline {nearline.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """A table in, an honest model and its predictions out."""


@app.command()
def fit(
    table: TableArgument,
    target: Target,
    model: Annotated[
        Literal["knn", "fisher", "perceptron", "linear", "polynomial", "gaussian", "descent"],
        typer.Option(help="The kind of model."),
    ] = "knn",
    basis: Annotated[
        Literal["polynomial", "gaussian"] | None,
        typer.Option(help="A curved boundary for fisher or perceptron."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="MODEL", help="Save the model here.")
    ] = None,
    as_json: AsJson = False,
    task: Annotated[
        Literal["classification", "regression"] | None, typer.Option(help="Inferred by default.")
    ] = None,
    features: Features = None,
    drop: Drop = None,
    categorical: Categorical = None,
    na: Missing = None,
    seed: Annotated[int, typer.Option(help="Shuffles the folds.")] = 0,
    sep: Separator = None,
    decimal: Decimal = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Cross-validate a model on a table, and save it."""
    check_output(output, table)
    fitted = nearline.TableModel(
        target,
        model=model,
        basis=basis,
        task=task,
        features=features,
        drop=drop or (),
        categorical=categorical or (),
        na=na or (),
        seed=seed,
    ).fit(table, sep=sep, decimal=decimal, encoding=encoding)
    if output:
        nearline.save(fitted, output)
    if as_json:
        write_json(_summary(fitted))
    else:
        _describe(fitted)
        say(f"Saved to {output}" if output else "Not saved: add -o MODEL to keep it.")


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file saved by nearline fit.")],
    table: TableArgument,
    output: Output = None,
    raw: Annotated[
        bool, typer.Option("--raw", help="Do not escape text that a spreadsheet would run as a formula.")
    ] = False,
    sep: Separator = None,
    decimal: Decimal = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Write a prediction for each row of a table, as CSV."""
    check_output(output, model, table)
    fitted = nearline.load(model)
    if not isinstance(fitted, nearline.TableModel):
        raise ValueError(
            f"{model} holds a bare {type(fitted).__name__}, which knows no columns; use a model from nearline fit"
        )
    write_csv(
        [{"prediction": fitted.predict(table, sep=sep, decimal=decimal, encoding=encoding)}],
        output,
        raw,
    )


@app.command()
def neighbors(
    table: Annotated[str, typer.Argument(metavar="TABLE", help="A table, or a .npy file.")],
    k: Annotated[int, typer.Option("-k", min=1, help="How many neighbours for each row.")] = 5,
    query: Annotated[
        str | None,
        typer.Option(metavar="TABLE", help="Find neighbours for these rows, not for the table's own."),
    ] = None,
    metric: Annotated[
        str, typer.Option(help="Such as euclidean, manhattan, cosine or haversine.")
    ] = "minkowski",
    p: Annotated[float, typer.Option("-p", help="The power of the minkowski metric.")] = 2,
    scale: Annotated[
        bool, typer.Option("--scale", help="Bring each column to mean 0 and deviation 1.")
    ] = False,
    degrees: Annotated[
        bool, typer.Option("--degrees", help="Latitude and longitude are in degrees.")
    ] = False,
    output: Output = None,
    features: Features = None,
    drop: Drop = None,
    na: Missing = None,
    sep: Separator = None,
    decimal: Decimal = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Write the nearest rows of each row, as CSV."""
    from nearline.tables.points import neighbour_list, read_points

    check_output(output, table, query or table)
    read = partial(
        read_points, na=na or (), gaps=metric == "nan_euclidean", sep=sep, decimal=decimal, encoding=encoding
    )
    data = read(table, features or (), drop or ())
    if data.names is None and features:
        raise ValueError(f"{table} has no column names, so --features and --drop do not apply")
    queries = read(query, data.names or (), ()) if query else None
    for note in dict.fromkeys([*data.notes, *(queries.notes if queries else ())]):
        tell(f"note: {note}")
    write_csv(neighbour_list(data, queries, k, metric, p, scale, degrees), output, raw=True)


@app.command()
def separable(
    table: TableArgument,
    target: Target,
    as_json: AsJson = False,
    max_margin: Annotated[
        bool, typer.Option("--max-margin", help="Find the plane furthest from the rows.")
    ] = False,
    features: Features = None,
    drop: Drop = None,
    categorical: Categorical = None,
    na: Missing = None,
    sep: Separator = None,
    decimal: Decimal = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Prove whether a plane separates the classes."""
    from nearline.tables.problem import Roles, read_problem
    from nearline.tables.separable import separability_of
    from nearline.tables.sources import read_table

    roles = Roles(target, "classification", features, drop or (), categorical or (), na or ())
    found = separability_of(
        read_problem(read_table(table, [target], sep, encoding), roles, decimal), max_margin
    )
    (write_json if as_json else describe_verdicts)(found)


def _summary(model: "nearline.TableModel") -> dict[str, Any]:
    return {
        "task": model.task_,
        "target": model.target_,
        "n_rows": model.n_rows_,
        "features": list(model.features_),
        "left_out": model.left_out_,
        "best": model.best_,
        "settings": model.settings_,
        "scoring": "r2" if model.classes_ is None else "accuracy",
        "score": model.score_,
        "baseline": model.baseline_,
        "n_folds": model.n_folds_,
        "notes": model.notes_,
    }


def _describe(model: "nearline.TableModel") -> None:
    classes = "" if model.classes_ is None else f" into {len(model.classes_):,} classes"
    say(f'{model.task_.capitalize()} of "{model.target_}"{classes}, from {model.n_rows_:,} rows')
    for kind, title in (("number", "numbers"), ("text", "text")):
        if names := [name for name, read_as in model.features_.items() if read_as == kind]:
            say(f"  {title + ':':<10}{', '.join(names)}")
    if model.left_out_:
        say(f"  left out: {', '.join(f'{name} ({reason})' for name, reason in model.left_out_.items())}")
    for note in model.notes_:
        say(f"  note:     {note}")
    measure, guess = ("R²", "the mean") if model.classes_ is None else ("Accuracy", "the commonest class")
    say()
    say(f"{measure} in {model.n_folds_}-fold cross-validation")
    say(
        f"  {model.score_:6.3f}  {model.best_}"
        + "".join(f", {name} = {value}" for name, value in model.settings_.items())
    )
    say(f"  {model.baseline_:6.3f}  baseline: always {guess}")
    say()
