"""Tables whose columns have types: those of Arrow, pandas and Polars, Parquet files, and dicts of columns.

A type is believed. Each column becomes one plain Arrow array, and the table remembers which were declared categorical.
A type that no model can use stays as it is, and is refused only if its column is read.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearline.runtime.alerts import sparing_filters
from nearline.runtime.errors import DataError
from nearline.runtime.text import counted, quoted
from nearline.tables.reading.table import Table, column_names, has_text

_BRACKETS = {"right": ("(", "]"), "left": ("[", ")"), "both": ("[", "]"), "neither": ("(", ")")}


def from_arrow(source: str, table: pa.Table, rows_before: int = 0) -> Table:
    """A `Table` of columns that already have types, without those that have neither a name nor any text."""
    names = column_names(source, table.column_names)
    noted = _noted_as_categorical(table.schema)
    columns = {}
    categorical = set()
    for name, field, chunks in zip(names, table.schema, table.columns, strict=True):
        cells = _plain_array(chunks, field)
        if field.name.strip() or not pa.types.is_string(cells.type) or has_text(cells):
            columns[name] = cells
        if pa.types.is_dictionary(field.type) or field.name in noted:
            categorical.add(name)
    rows = rows_before + np.arange(1, len(table) + 1)
    return Table(source, columns, rows, broken=np.zeros(len(table), bool), categorical=frozenset(categorical))


def _noted_as_categorical(schema: pa.Schema) -> set[str]:
    """The columns that pandas has noted as categorical beside the schema. Parquet keeps a dictionary only for text."""
    with suppress(ValueError, LookupError, TypeError):  # there is no such note, or it is damaged
        return {
            each["field_name"]
            for each in schema.pandas_metadata["columns"]
            if each["pandas_type"] == "categorical"
        }
    return set()


def _plain_array(column: pa.ChunkedArray, field: pa.Field) -> pa.Array:
    """A column as one array that is not encoded."""
    cells = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_run_end_encoded(cells.type):
        cells = pc.run_end_decode(cells)
    if pa.types.is_dictionary(cells.type):
        return _plain_values(cells.dictionary, field).take(cells.indices)
    return _plain_values(cells, field)


def _plain_values(cells: pa.Array, field: pa.Field) -> pa.Array:
    """Values with one type for all of Arrow's kinds of text, with intervals as text, and with no half floats."""
    closed = getattr(cells.type, "closed", None)
    if isinstance(cells, pa.ExtensionArray):
        cells = cells.storage
    kind = cells.type
    if pa.types.is_large_string(kind) or pa.types.is_string_view(kind) or pa.types.is_null(kind):
        return cells.cast(pa.string())
    if pa.types.is_float16(kind):  # each gets the value with which it is written
        values, places = np.unique(cells.to_numpy(zero_copy_only=False), return_inverse=True)
        return pa.array(values.astype(str).astype(np.float64)[places], from_pandas=True)
    if pa.types.is_struct(kind) and [part.name for part in kind] == ["left", "right"]:
        # Until pandas is imported, its note on the type is not parsed.
        noted = (field.metadata or {}).get(b"ARROW:extension:metadata", b"{}")
        opening, closing = _BRACKETS.get(closed or json.loads(noted).get("closed"), _BRACKETS["right"])
        texts = [ends and f"{opening}{ends['left']}, {ends['right']}{closing}" for ends in cells.to_pylist()]
        return pa.array(texts, pa.string())
    return cells


def as_arrow(source: str, frame: Any) -> pa.Table | None:
    """A pandas, Polars or Arrow table, or a dict of columns, as an Arrow table. None for anything else."""
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):  # pandas, whose index is no column
        with sparing_filters():
            return _table_of(source, [(name, column) for name, column in frame.items()])
    if isinstance(frame, Mapping):
        are_columns = all(hasattr(values, "__len__") and not np.isscalar(values) for values in frame.values())
        with sparing_filters():
            return _table_of(source, list(frame.items())) if are_columns else None
    is_series = hasattr(frame, "dtype")
    return pa.table(frame) if hasattr(frame, "__arrow_c_stream__") and not is_series else None


def _table_of(source: str, columns: list[tuple[Any, Any]]) -> pa.Table:
    for name, values in columns:
        first_name, first = columns[0]
        if len(values) != len(first):
            raise DataError(
                f"{source}: column {quoted(name)} has {counted(len(values), 'value')}, "
                f"and column {quoted(first_name)} has {len(first):,}"
            )
    return pa.table([_array_of(values) for _, values in columns], [str(name) for name, _ in columns])


def _array_of(values: Any) -> pa.Array | pa.ChunkedArray:
    """A sequence as an Arrow array. One that mixes types becomes text, as it would be in a file."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if hasattr(values, "to_arrow"):  # Polars
        return values.to_arrow()
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype) and not dtype.isnative:
        values = np.asarray(values).astype(dtype.newbyteorder("="))
    if getattr(values, "ndim", 1) > 1:
        values = values.tolist()
    with suppress(pa.ArrowException, OverflowError, TypeError):
        return pa.array(values, from_pandas=True)
    is_missing = np.asarray(values.isna()) if hasattr(values, "isna") else [value is None for value in values]
    return pa.array(
        [None if is_own else str(value) for value, is_own in zip(values, is_missing, strict=True)]
    )
