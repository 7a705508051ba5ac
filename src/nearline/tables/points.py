"""Tables and `.npy` files as points, and the list of their neighbours."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nearline.estimators.neighbors.unsupervised import NearestNeighbors
from nearline.runtime.arrays import Array, check_finite
from nearline.runtime.text import listed
from nearline.runtime.threads import spans
from nearline.search.searcher import PART_SIZE, without_own
from nearline.tables.cells import Cells
from nearline.tables.features import is_identifier
from nearline.tables.problem import bad_rows_note
from nearline.tables.reading import Reading
from nearline.tables.sources import read_table


class Points(NamedTuple):
    values: Array
    rows: Array  # from 1 in a table, and from 0 in an array
    names: list[str] | None
    notes: list[str]


def read_points(
    source: str, features: Sequence[str], drop: Sequence[str], na: Sequence[str], gaps: bool, reading: Reading
) -> Points:
    """The columns `features`, or else all number columns but IDs. Missing cells are refused unless `gaps`."""
    if source.lower().endswith(".npy"):
        if drop:
            raise ValueError(f"{source} has no column names, so --features and --drop do not apply")
        return _read_array(source, gaps)
    table = read_table(source, features, reading)
    cells, dropped, notes = Cells(table, na, reading), table.require_all(drop), list(table.notes)
    names = [name for name in table.require_all(features) or table.columns if name not in dropped]
    if not features:
        passed = [n for n in names if cells.number_share(n) <= 0.5 or is_identifier(cells, n)]
        names = [name for name in names if name not in passed]
        notes += [f"left out text and IDs: {listed(passed)}"] * bool(passed)
    if not (names and len(table)):
        raise ValueError(f"{source} has no {'number column' if len(table) else 'rows'}")
    values = np.column_stack([cells.numbers(name) for name in names])
    if reading.skip_bad_rows:
        cells.bad |= np.isnan(values).any(axis=1) & (not gaps)
        notes += [bad_rows_note(cells)] * bool(cells.bad.any())
        values, table = values[~cells.bad], table.take(np.flatnonzero(~cells.bad))
    if not gaps and np.isnan(values).any():
        position, column = np.argwhere(np.isnan(values))[0]
        raise ValueError(
            f"{table.place(position, names[column])} is empty; use --skip-bad-rows or --metric nan_euclidean"
        )
    return Points(values, table.rows, names, [*notes, f"columns: {', '.join(names)}"])


def _read_array(source: str, gaps: bool) -> Points:
    try:
        values = np.lib.format.open_memmap(Path(source), "r")
    except ValueError as error:
        raise ValueError(f"{source} is not a NumPy file of numbers: {error}") from None
    if values.ndim != 2 or values.dtype.kind not in "biuf" or not values.size:
        raise ValueError(
            f"{source} must hold rows and columns of numbers; it holds {values.dtype}, {values.shape}"
        )
    if not gaps:
        check_finite(values, source)
    return Points(np.asarray(values), np.arange(len(values)), None, [])


def neighbour_list(
    data: Points, queries: Points | None, k: int, metric: str, p: float, scale: bool, degrees: bool
) -> Iterator[dict[str, Array]]:
    """Columns with one entry for each query and rank, part by part. Without queries, of the data's own rows."""
    own = queries is None
    queries = queries or data
    if queries.values.shape[1] != data.values.shape[1]:
        raise ValueError(
            f"the queries have {queries.values.shape[1]} columns, and the data {data.values.shape[1]}"
        )
    if k > len(data.values) - own:
        raise ValueError(f"-k is {k}, but there are only {len(data.values) - own} rows to choose from")
    if degrees != (metric == "haversine") and (degrees or np.abs(data.values[:, 0]).max() > np.pi / 2 + 1e-6):
        raise ValueError(
            "--metric haversine takes latitude and longitude, in radians unless --degrees is given"
        )
    X, asked = data.values, queries.values
    if degrees:
        X, asked = np.radians(X, dtype=float), np.radians(asked, dtype=float)
    elif scale:
        center, spread = np.nanmean(X, axis=0, dtype=float), np.nanstd(X, axis=0, dtype=float)
        X, asked = ((values - center) / np.where(spread > 0, spread, 1) for values in (X, asked))
    learnt = {
        "seuclidean": lambda: np.var(X, axis=0, ddof=1),
        "mahalanobis": lambda: np.atleast_2d(np.cov(X.T)),
    }
    parameters = {"V": learnt[metric]()} if metric in learnt else None
    model = NearestNeighbors(metric=metric, p=p, metric_params=parameters).fit(X)
    for span in spans(len(asked), PART_SIZE // (8 * k)):
        distances, rows = model.kneighbors(asked[span], k + own)
        if own:
            distances, rows = without_own(distances, rows, span.start)
        yield {
            "row": queries.rows[span].repeat(k),
            "rank": np.tile(np.arange(1, k + 1), len(rows)),
            "neighbor": data.rows[rows.ravel()],
            "distance": distances.ravel(),
        }
