"""The commands."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import nearline
from nearline.cli import descriptions
from nearline.cli.csv_output import check_csv_output, write_csv
from nearline.cli.options import (
    AsJson,
    Categorical,
    Cluster,
    Drop,
    Features,
    Memory,
    Missing,
    ModelArgument,
    Output,
    TableArgument,
    Target,
    names,
    with_reading,
    with_settings,
)
from nearline.cli.output import check_outputs, keeping_clear_of, progress_line, say, tell, write_json
from nearline.cli.verdicts import describe_verdicts
from nearline.runtime.errors import NearlineError

_CELLS_WRITTEN_AT_ONCE = 1 << 16  # as Python's objects and then as text, they take some 6 MB

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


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
    """A table in, an honest model and explained predictions out."""


@app.command()
@with_reading
@with_settings
def fit(
    table: TableArgument,
    target: Target,
    model: Annotated[
        Literal["auto", "knn", "fisher", "perceptron", "linear", "polynomial", "gaussian", "descent"],
        typer.Option(help="The kind of model; auto compares all that apply."),
    ] = "auto",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="MODEL", help="Save the best model here.")
    ] = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write a report here.")] = None,
    as_json: AsJson = False,
    task: Annotated[
        Literal["classification", "regression"] | None, typer.Option(help="Inferred by default.")
    ] = None,
    scoring: Annotated[
        str | None,
        typer.Option(
            help="accuracy, balanced_accuracy, f1_macro; r2, neg_mean_absolute_error, neg_root_mean_squared_error."
        ),
    ] = None,
    group: Annotated[
        str | None, typer.Option(metavar="COL", help="Keep rows with one value here in one fold.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Shuffles the folds.")] = 0,
    features: Features = None,
    drop: Drop = None,
    categorical: Categorical = None,
    na: Missing = None,
    basis: Annotated[
        Literal["polynomial", "gaussian"] | None,
        typer.Option(help="A curved boundary for fisher and perceptron."),
    ] = None,
    memory: Memory = None,
    cluster: Cluster = None,
    *,
    settings: dict[str, Any],
    reading: dict[str, Any],
) -> None:
    """Compare models on a table by cross-validation, and save the best."""
    check_outputs([output, report], table)
    roles: Any = {
        "features": features,
        "drop": drop or (),
        "categorical": categorical or (),
        "na": na or (),
        "group": group,
    }
    fitted = nearline.TableModel(
        target, model=model, basis=basis, settings=settings, task=task, scoring=scoring, seed=seed, **roles
    )
    with progress_line() as progress:
        fitted.fit(table, progress=progress, memory=memory, cluster=cluster, **reading)
    if output:
        nearline.save(fitted, output)
    if report:
        nearline.write_report(fitted, report)
    with keeping_clear_of([output, report]):
        if as_json:
            write_json(fitted.summary())
        else:
            descriptions.describe_fit(fitted._summary_without_equations())
            say(f"Saved to {output}" if output else "Not saved: add -o MODEL to keep it.")


def _load(path: Path) -> "nearline.TableModel":
    model = nearline.load(path)
    if not isinstance(model, nearline.TableModel):
        raise NearlineError(
            f"{path} holds a bare {type(model).__name__}, which knows no columns; use a model from nearline fit"
        )
    return model


@app.command()
@with_reading
def predict(
    model: ModelArgument,
    table: TableArgument,
    output: Output = None,
    interval: Annotated[
        float | None, typer.Option(metavar="LEVEL", help="Add limits for a regression, such as 0.95.")
    ] = None,
    reject: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Give no answer for about this share of rows, the least sure."),
    ] = None,
    keep: Annotated[list[str] | None, names("Copy these columns to the output.")] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add the neighbours, or each column's contribution.")
    ] = False,
    raw: Annotated[
        bool, typer.Option("--raw", help="Do not escape text that a spreadsheet would run as a formula.")
    ] = False,
    na: Missing = None,
    memory: Memory = None,
    cluster: Cluster = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Write a prediction for each row of a table, as CSV."""
    from nearline.tables.prediction.predictor import OutputOptions

    check_csv_output(output, [model, *table])
    output_options = OutputOptions(True, interval, reject, explain, keep or ())
    blocks = _load(model)._predicted_blocks(
        table, output_options, na=na, memory=memory, cluster=cluster, **reading
    )
    write_csv(_as_lists(blocks), output, raw)


def _as_lists(blocks: Iterable[Any]) -> Iterator[dict[str, list[Any]]]:
    """The columns of Arrow tables, a few rows at a time. A table without rows still gives its names."""
    for block in blocks:
        rows = max(1, _CELLS_WRITTEN_AT_ONCE // block.num_columns)
        for start in range(0, max(len(block), 1), rows):
            yield block.slice(start, rows).to_pydict()


@app.command()
@with_reading
def evaluate(
    model: ModelArgument,
    table: TableArgument,
    as_json: AsJson = False,
    na: Missing = None,
    memory: Memory = None,
    cluster: Cluster = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Score a saved model on a table that has the target."""
    found = _load(model).evaluate(table, na=na, memory=memory, cluster=cluster, **reading)
    (write_json if as_json else descriptions.describe_evaluation)(found)


@app.command()
def inspect(model: ModelArgument, as_json: AsJson = False) -> None:
    """Show a saved model's settings, columns and equation."""
    (write_json if as_json else descriptions.describe_model)(_load(model).summary())


@app.command()
@with_reading
def neighbors(
    table: Annotated[str, typer.Argument(metavar="TABLE", help="A table, or a .npy file.")],
    k: Annotated[
        int, typer.Option("-k", "--n-neighbors", min=1, help="How many neighbours for each row.")
    ] = 5,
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
    memory: Memory = None,
    cluster: Cluster = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Write the nearest rows of each row, as CSV."""
    from nearline.tables.reading.budget import Budget
    from nearline.tables.reading.options import Reading
    from nearline.tables.tasks.neighbour_lists import Measure, neighbour_list
    from nearline.tables.tasks.points import latitude_first, read_points

    check_csv_output(output, [table, query or table])
    budget = Budget.of(memory, wants_all_rows=True)
    how = na or (), metric == "nan_euclidean", Reading.of(reading)
    data = read_points(table, features or (), drop or (), *how)
    data = latitude_first(data) if metric == "haversine" else data
    names = () if query is None or query.lower().endswith(".npy") else data.names or ()
    queries = read_points(query, names, (), *how) if query else None
    for note in dict.fromkeys([*data.notes, *(queries.notes if queries else ())]):
        tell(f"note: {note}")
    parts = neighbour_list(data, queries, k, Measure(metric, p, scale, degrees), budget, cluster)
    write_csv(({name: column.tolist() for name, column in part.items()} for part in parts), output, raw=True)


@app.command()
@with_reading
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
    *,
    reading: dict[str, Any],
) -> None:
    """Prove whether a plane separates the classes."""
    from nearline.tables.columns.problem import Roles, read_problem
    from nearline.tables.reading.options import Reading
    from nearline.tables.reading.sources import read_table
    from nearline.tables.tasks.separable import separability_of

    roles, how = (
        Roles(target, "classification", features, drop or (), categorical or (), na or ()),
        Reading.of(reading),
    )
    found = separability_of(read_problem(read_table(table, [target], how), roles, how), max_margin)
    (write_json if as_json else describe_verdicts)(found)
