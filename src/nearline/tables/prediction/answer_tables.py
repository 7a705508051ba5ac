"""A predictor's answers as the arrays and tables that users get."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from nearline.runtime.alerts import sparing_filters
from nearline.runtime.arrays import Array
from nearline.runtime.errors import ArgumentError, option
from nearline.runtime.parallel.parts import is_dask
from nearline.runtime.text import quoted
from nearline.tables.prediction.answers import InputOptions, RunAnswer, answers_for
from nearline.tables.prediction.predictor import OutputOptions, Predictor
from nearline.tables.reading.stacking import joined

_OUTPUTS_OF_CLASSES = ("prediction", "runner_up")


def predicted_array(predictor: Predictor, table: Any, given: InputOptions) -> Any:
    """The predictions alone, masked if a row has none. For a Dask data frame they are a Dask array."""
    classes = predictor.classes
    if is_dask(table):
        from nearline.cluster.collections import map_rows

        _check_lazy(given)
        example = np.empty(1) if classes is None else classes
        return map_rows(partial(predicted_array, predictor, given=given), table, example)
    runs = []
    masks = []
    for answer in answers_for(predictor, table, OutputOptions(), given):
        runs.append(answer.outputs["prediction"])
        masks.append(answer.is_blank)
    predictions = np.concatenate(runs)
    if classes is not None:
        predictions = classes[predictions]
    is_blank = np.concatenate(masks)
    return np.ma.MaskedArray(predictions, is_blank) if is_blank.any() else predictions


def predicted_probabilities(predictor: Predictor, table: Any, given: InputOptions) -> Any:
    """The probabilities, of shape (rows, classes), masked in a bad row. For a Dask data frame they are a Dask array."""
    classes = predictor.classes
    if classes is None:
        raise ArgumentError(f"a regression has no probabilities; predict_table has {option('interval')}")
    if not predictor.has_probabilities:
        raise ArgumentError("this model was saved before the perceptron had probabilities; fit it again")
    if is_dask(table):
        from nearline.cluster.collections import map_rows

        _check_lazy(given)
        example = np.empty((1, len(classes)))
        return map_rows(partial(predicted_probabilities, predictor, given=given), table, example)
    runs = []
    masks = []
    for answer in answers_for(predictor, table, OutputOptions(probabilities=True), given):
        runs.append(np.column_stack([answer.outputs[f"probability_{label}"] for label in classes]))
        masks.append(answer.is_bad)
    probabilities = np.concatenate(runs)
    is_bad = np.concatenate(masks)
    if not is_bad.any():
        return probabilities
    return np.ma.MaskedArray(probabilities, np.repeat(is_bad[:, None], len(classes), axis=1))


def predicted_table(predictor: Predictor, table: Any, wanted: OutputOptions, given: InputOptions) -> Any:
    """All the outputs as one Arrow table. For a Dask data frame they are another."""
    if is_dask(table):
        from nearline.cluster.collections import map_frames

        _check_lazy(given)
        return map_frames(partial(_predicted_frame, predictor, wanted, given), table)
    return _as_one_table(as_tables(answers_for(predictor, table, wanted, given), predictor.classes))


def _check_lazy(given: InputOptions) -> None:
    if given.cluster is not None:
        raise ArgumentError("a lazy result runs where it is computed, so cluster does not apply")


def _predicted_frame(predictor: Predictor, wanted: OutputOptions, given: InputOptions, frame: Any) -> Any:
    """The outputs for one partition of a Dask data frame, with its index."""
    import pandas as pd

    table = predicted_table(predictor, frame, wanted, given)
    with sparing_filters():
        return table.to_pandas(types_mapper=pd.ArrowDtype).set_axis(frame.index)


def as_tables(answers: Iterable[RunAnswer], classes: Array | None) -> Iterator[pa.Table]:
    """A table for each answer, all with the same names."""
    kept_names: list[str] = []
    for answer in answers:
        kept_names = kept_names or list(answer.kept)  # as the first file spells them
        for name in kept_names:
            if name in answer.outputs:
                raise ArgumentError(f"cannot keep the column {quoted(name)}: the output has its own")
        columns = dict(zip(kept_names, answer.kept.values(), strict=True))
        masks = {"prediction": answer.is_blank, "flags": None}
        for name, values in answer.outputs.items():
            column_type = pa.string() if values.dtype == object else None
            columns[name] = pa.array(values, column_type, mask=masks.get(name, answer.is_bad))
            if classes is not None and name in _OUTPUTS_OF_CLASSES:
                columns[name] = pa.array(classes).take(columns[name])
        yield pa.table(columns)


def _as_one_table(tables: Iterable[pa.Table]) -> pa.Table:
    """The tables one below another, although a kept column may have another type in each file."""
    tables = list(tables)
    names = tables[0].column_names
    return pa.table({name: joined([table[name].combine_chunks() for table in tables]) for name in names})
