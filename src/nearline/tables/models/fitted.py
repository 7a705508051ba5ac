"""Fitting a learner to rows, and the care of the warnings that a fit gives."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from nearline.runtime import alerts
from nearline.runtime.arrays import Array
from nearline.runtime.saved import Fields
from nearline.tables.columns.encoding import Encoding
from nearline.tables.columns.tallies import tallied
from nearline.tables.models.learner import Learner, Predictions
from nearline.tables.models.rows import TrainingRows


class FittedModel(NamedTuple):
    """A learner with all that it has learnt from a table's columns."""

    learner: Learner
    encoding: Encoding
    estimator: Any
    settings: Fields

    def predict(self, X: Array) -> Array:
        """The prediction for each encoded row."""
        return self.learner.predict(self.estimator, X)

    def answer(self, X: Array) -> Predictions:
        """The prediction for each encoded row, with its confidence."""
        return self.learner.answer(self.estimator, X)


def fit_model(
    learner: Learner, rows: TrainingRows, settings: Fields | None = None
) -> tuple[FittedModel, list[str]]:
    """Learn the encoding, the settings unless they are given, and the estimator, from these rows alone.

    The warnings that come back are those of the last fit, not of the trials that chose the settings.
    """
    encoding = learner.encoding(tallied(rows.columns), rows.kinds)
    encoded = rows.encoded(encoding)
    if settings is None:
        with dropping_warnings():
            settings = learner.choose(encoded)
    with collecting_warnings(encoding) as warnings:
        estimator = learner.fit(encoded, settings)
    return FittedModel(learner, encoding, estimator, settings), warnings if learner.reports_warnings else []


@contextmanager
def collecting_warnings(encoding: Encoding) -> Iterator[list[str]]:
    """Hold back this thread's warnings from a fit, NumPy's too, and yield their list, in the table's own names."""
    warnings: list[str] = []

    def collect(message: str, category: type[Warning]) -> None:
        if isinstance(message, alerts.ColumnsMessage):
            message = message.with_names(encoding.names())
        warnings.append(message)

    def collect_numpys(fault: str, flags: int) -> None:
        message = f"{fault} encountered in the fit"
        if message not in warnings:
            warnings.append(message)

    with alerts.sent_to(collect), np.errstate(all="call", under="ignore", call=collect_numpys):
        yield warnings


@contextmanager
def dropping_warnings() -> Iterator[None]:
    """Drop this thread's warnings, NumPy's too, from a fit that is only a trial."""
    with alerts.silenced(), np.errstate(all="ignore"):
        yield
