"""Opening whatever stands for a table: a file, standard input, a data frame, or a bundled example."""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from nearline.runtime.arguments import ArgumentError
from nearline.runtime.text import listed, quoted
from nearline.tables.delimited import TextSource, read_delimited
from nearline.tables.reading import Reading
from nearline.tables.table import Table, from_arrow
from nearline.tables.workbooks import WORKBOOK_MAGICS, read_workbook

_EXAMPLES = ("breast-cancer", "diabetes", "digits", "iris", "wine")


def read_table(source: Any, wanted: Sequence[str], reading: Reading) -> Table:
    """Read a table in which the columns `wanted` are expected."""
    if not isinstance(source, str | os.PathLike):
        return from_arrow("the table", _in_arrow(source))
    name = os.fspath(source)
    if name.startswith("example:"):
        return _example(name)
    content: Any = name
    if name == "-":
        name, content = "standard input", pa.py_buffer(sys.stdin.buffer.read())
    elif not Path(name).is_file():  # a pipe can be read only once
        content = pa.py_buffer(Path(name).read_bytes())
    try:
        with pa.input_stream(content, compression=None) as stream:
            magic = stream.read(4)
        if magic in WORKBOOK_MAGICS:
            return read_workbook(name, content, wanted, reading)
        if reading.sheet is not None:
            raise ValueError(f"{name} is not a workbook, so --sheet does not apply")
        if magic == b"PAR1":
            from pyarrow import parquet

            return from_arrow(name, parquet.ParquetFile(content).read())
        compression = "gzip" if magic.startswith(b"\x1f\x8b") else "detect" if content is name else None
        return read_delimited(TextSource(name, content, compression, reading.encoding), wanted, reading)
    except (UnicodeError, pa.ArrowException, OSError) as error:
        if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
            raise ValueError(
                f"{name} is not {reading.encoding} text; name its encoding with --encoding"
            ) from error
        raise ValueError(f"{name} cannot be read: {error}") from error


def _in_arrow(frame: Any) -> pa.Table:
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):  # pandas, whose index is no column
        columns = [_pandas_column(frame.iloc[:, j]) for j in range(frame.shape[1])]
        return pa.table(columns, [str(name) for name in frame.columns])
    if isinstance(frame, Mapping) or hasattr(frame, "__arrow_c_stream__"):
        return pa.table(frame)
    raise ArgumentError(f"a table is a path, or a pandas, Polars or Arrow table; got {type(frame).__name__}")


def _pandas_column(series: Any) -> pa.Array:
    with suppress(pa.ArrowException, OverflowError):
        return pa.array(series, from_pandas=True)
    return pa.array(
        series.astype(str).to_numpy(object), mask=series.isna().to_numpy()
    )  # mixed, as in a text file


def _example(source: str) -> Table:
    from sklearn import datasets

    name = source.removeprefix("example:")
    if name not in _EXAMPLES:
        raise ValueError(f"there is no example {quoted(name)}; choose from {listed(_EXAMPLES)}")
    bunch = getattr(datasets, f"load_{name.replace('-', '_')}")()
    return from_arrow(
        source, pa.table([*bunch.data.T, bunch.target], [*map(str, bunch.feature_names), "target"])
    )
