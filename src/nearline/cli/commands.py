"""The commands. Each one's docstring is its line in `--help`, and its parameters are its options."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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
    ModelName,
    Output,
    Raw,
    Report,
    TableArgument,
    Target,
    columns_option,
    with_reading,
    with_settings,
)
from nearline.cli.output import check_outputs, keeping_clear_of, progress_line, say, tell, write_json
from nearline.cli.verdicts import describe_verdicts
from nearline.runtime.atomic import replacing
from nearline.runtime.errors import ArgumentError, ModelFileError, NearlineError
from nearline.tables.models.catalogue import AUTO, BasisName, ErrorKind, Task

if TYPE_CHECKING:
    import pyarrow as pa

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
    debug: Annotated[
        bool, typer.Option("--debug", help="Show the traceback of an error, in any command.")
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
        ModelName,
        typer.Option(help="The kind of model; auto compares all that apply."),
    ] = AUTO,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="MODEL", help="Save the best model here.")
    ] = None,
    report: Report = None,
    as_json: AsJson = False,
    task: Annotated[Task | None, typer.Option(help="Inferred by default.")] = None,
    scoring: Annotated[
        str | None,
        typer.Option(
            help="accuracy, balanced_accuracy, f1_macro, roc_auc, average_precision, neg_log_loss; "
            "r2, neg_mean_absolute_error, neg_root_mean_squared_error."
        ),
    ] = None,
    positive: Annotated[
        str | None, typer.Option(metavar="LABEL", help="Of two classes, the one that is sought.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(metavar="P", help="Predict the positive class from this probability up.")
    ] = None,
    group: Annotated[
        str | None, typer.Option(metavar="COL", help="Keep rows with one value here in one fold.")
    ] = None,
    time: Annotated[
        str | None,
        typer.Option(metavar="COL", help="Predict each fold only from rows that are earlier here."),
    ] = None,
    row_weights: Annotated[
        str | None, typer.Option(metavar="COL", help="How much each row counts, in the fit and the scores.")
    ] = None,
    terms: Annotated[
        str | None,
        typer.Option(help='The terms of a linear model, such as "dose * supp + log(age) + poly(x, 2)".'),
    ] = None,
    errors: Annotated[
        ErrorKind | None,
        typer.Option(help="The standard errors. With --group they are clustered, unless plain."),
    ] = None,
    seed: Annotated[int, typer.Option(help="Shuffles the folds.")] = 0,
    features: Features = None,
    drop: Drop = None,
    categorical: Categorical = None,
    na: Missing = None,
    basis: Annotated[
        BasisName | None,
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

    from nearline.tables.access import summary_without_equations
    from nearline.tables.model import TableModel

    fitted = TableModel(
        target,
        model=model,
        terms=terms,
        errors=errors,
        basis=basis,
        settings=settings,
        task=task,
        scoring=scoring,
        positive=positive,
        threshold=threshold,
        group=group,
        time=time,
        row_weights=row_weights,
        features=features,
        drop=drop or (),
        categorical=categorical or (),
        na=na or (),
        seed=seed,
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
            descriptions.describe_fit(summary_without_equations(fitted))
            say(f"Saved to {output}" if output else "Not saved: add -o MODEL to keep it.")


def _load(path: Path) -> "nearline.TableModel":
    """The table's model in a file. Any other kind of model is refused."""
    model = nearline.load(path)
    if not isinstance(model, nearline.TableModel):
        raise ModelFileError(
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
    keep: Annotated[list[str] | None, columns_option("Copy these columns to the output.")] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add the reasons, in words and in figures.")
    ] = False,
    raw: Raw = False,
    na: Missing = None,
    memory: Memory = None,
    cluster: Cluster = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Write a prediction for each row of a table, as CSV."""
    check_csv_output(output, [model, *table])

    from nearline.tables.access import predicted_blocks

    blocks = predicted_blocks(
        _load(model),
        table,
        interval=interval,
        reject=reject,
        keep=keep or (),
        explain=explain,
        na=na,
        memory=memory,
        cluster=cluster,
        **reading,
    )
    write_csv(_as_lists(blocks), output, raw=raw)


def _as_lists(blocks: Iterable["pa.Table"]) -> Iterator[dict[str, list[object]]]:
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
    report: Report = None,
    as_json: AsJson = False,
    na: Missing = None,
    memory: Memory = None,
    cluster: Cluster = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Score a saved model on a table that has the target."""
    check_outputs([report], [model, *table])
    options = {"na": na, "memory": memory, "cluster": cluster, **reading}
    if report:
        from nearline.report.page import write_evaluation

        found = write_evaluation(_load(model), report, table, options)
    else:
        found = _load(model).evaluate(table, **options)
    show = write_json if as_json else descriptions.describe_evaluation
    with keeping_clear_of([report]):
        show(found)


@app.command()
def inspect(model: ModelArgument, as_json: AsJson = False) -> None:
    """Show a saved model's settings, columns and equation."""
    show = write_json if as_json else descriptions.describe_model
    show(_load(model).summary())


@app.command()
@with_reading
def neighbors(
    table: Annotated[str, typer.Argument(metavar="TABLE", help="A table, or a .npy, .fvecs or .bvecs file.")],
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
    keep: Annotated[
        list[str] | None, columns_option("Copy these columns of each row and its neighbours to the output.")
    ] = None,
    raw: Raw = False,
    features: Features = None,
    drop: Drop = None,
    na: Missing = None,
    memory: Memory = None,
    cluster: Cluster = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Write the nearest rows of each row, as CSV or as an .ivecs file."""
    from nearline.tables.reading.budget import Budget
    from nearline.tables.reading.options import Reading
    from nearline.tables.tasks.neighbour_lists import DistanceOptions, neighbour_list
    from nearline.tables.tasks.points import read_data_and_queries

    ivecs = output if output is not None and output.suffix.lower() == ".ivecs" else None
    if ivecs is None:
        check_csv_output(output, [table, query or table])
    else:
        check_outputs([ivecs], [table, query or table])
        if keep or reading.get("skip_bad_rows"):
            raise ArgumentError(
                f"{ivecs} holds just the row numbers for every query, so it cannot go with --keep or --skip-bad-rows"
            )
    budget = Budget.of(memory, wants_all_rows=True)
    data, queries = read_data_and_queries(
        table,
        query,
        Reading.of(reading),
        metric,
        features=features or (),
        drop=drop or (),
        keep=keep or (),
        na=na or (),
    )
    for note in dict.fromkeys([*data.notes, *(queries or data).notes]):
        tell(f"note: {note}")
    options = DistanceOptions(metric=metric, p=p, scale=scale, degrees=degrees)
    parts = neighbour_list(data, queries, k, options, budget, cluster)
    if ivecs is None:
        write_csv((part.columns(data, queries or data) for part in parts), output, raw=raw)
        return
    with replacing(ivecs) as stream:
        stream.writelines(part.as_ivecs(data) for part in parts)


@app.command("warm-up")
def warm_up(model: ModelArgument) -> None:
    """Compile all that a saved model's queries can need, into the kernel cache."""
    from nearline.runtime.kernels.cache import cache_folder, cache_trouble

    cache_trouble.is_told = True  # as an error, below
    nearline.warm_up(nearline.load(model, mmap=True))
    if cache_trouble.reason:
        raise NearlineError(
            f"the kernel cache cannot be used ({cache_trouble.reason}); set NEARLINE_CACHE_DIR"
        )
    say(f"The kernels for {model} are in {cache_folder()}")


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

    roles = Roles(
        target,
        task="classification",
        features=features,
        drop=drop or (),
        categorical=categorical or (),
        na=na or (),
    )
    options = Reading.of(reading)
    problem = read_problem(read_table(table, [target], options), roles, options)
    show = write_json if as_json else describe_verdicts
    show(separability_of(problem, max_margin=max_margin))
