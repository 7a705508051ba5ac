"""A predictor's answers as the tables that users get."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from nearline.runtime.arrays import Array
from nearline.runtime.errors import NearlineError
from nearline.runtime.text import quoted
from nearline.tables.prediction.predictor import Answer
from nearline.tables.reading.stacking import joined


def as_tables(answers: Iterable[Answer], classes: Array | None) -> Iterator[pa.Table]:
    """One for each answer, all with the same names."""
    names = None
    for answer in answers:
        names = names or list(answer.kept)  # as the first file spells them
        for name in answer.outputs.keys() & names:
            raise NearlineError(f"cannot keep the column {quoted(name)}: the output has its own")
        masks = dict.fromkeys(answer.outputs, answer.bad) | {"prediction": answer.blank, "flags": None}
        columns = {
            name: pa.array(values, pa.string() if values.dtype == object else None, masks[name])
            for name, values in answer.outputs.items()
        }
        for name in columns.keys() & {"prediction", "runner_up"} if classes is not None else ():
            columns[name] = pa.array(classes).take(columns[name])
        yield pa.table(dict(zip(names, answer.kept.values(), strict=True)) | columns)


def as_one_table(tables: Iterable[pa.Table]) -> pa.Table:
    """A kept column may have another type in each file."""
    tables = list(tables)
    return pa.table(
        {name: joined([t[name].combine_chunks() for t in tables]) for name in tables[0].column_names}
    )
