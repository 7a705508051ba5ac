"""What the command line and the report need of a `TableModel`, beyond the methods that users have."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from nearline.runtime.parallel.sharing import snapshot
from nearline.runtime.saved import Fields
from nearline.tables.hints import AnyTable, Cluster, Memory
from nearline.tables.model import TableModel
from nearline.tables.prediction.answer_tables import as_tables
from nearline.tables.prediction.answers import answers_for
from nearline.tables.prediction.evaluation import Evaluation, evaluation_of
from nearline.tables.prediction.predictor import OutputOptions, Predictor
from nearline.tables.reading.options import Reading
from nearline.tables.selection.fitting import FitEvidence


def predicted_blocks(
    model: TableModel,
    table: AnyTable,
    *,
    interval: float | None = None,
    reject: float | None = None,
    keep: Sequence[str] = (),
    explain: bool = False,
    na: Sequence[str] | None = None,
    memory: Memory = None,
    cluster: Cluster = None,
    **reading: Any,
) -> Iterator[pa.Table]:
    """What `predict_table` returns, a block at a time."""
    model = snapshot(model)
    given = model._input_options(na, memory, cluster, Reading.of(reading))
    wanted = OutputOptions(probabilities=True, interval=interval, reject=reject, explain=explain, keep=keep)
    return as_tables(answers_for(model._predictor, table, wanted, given), model.classes_)


def evaluation_with_rows(
    model: TableModel,
    table: AnyTable,
    *,
    na: Sequence[str] | None = None,
    memory: Memory = None,
    cluster: Cluster = None,
    **reading: Any,
) -> Evaluation:
    """What `evaluate` returns, with a sample of the rows."""
    model = snapshot(model)
    given = model._input_options(na, memory, cluster, Reading.of(reading))
    return evaluation_of(model._predictor, table, given, model.scoring_, model._guess, keeps_rows=True)


def predictor_of(model: TableModel) -> Predictor:
    """All that a fitted model needs to answer."""
    return model._predictor


def summary_without_equations(model: TableModel) -> Fields:
    """`model.summary()` without the equations, which can take long to expand."""
    return snapshot(model)._summary_without_equations()


def evidence_of(model: object) -> FitEvidence | None:
    """What the fit of a `TableModel` found. It is None for one that is unfitted or loaded, and for anything else."""
    return model._evidence if isinstance(model, TableModel) else None
