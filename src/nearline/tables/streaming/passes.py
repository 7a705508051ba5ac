"""What a streamed comparison does with each block of rows. It runs wherever the block is read."""

import time
from collections.abc import Iterator
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from nearline.estimators.linear.access import summarise_rows
from nearline.estimators.measures import ScoreSums
from nearline.runtime.arrays import Array
from nearline.runtime.parallel.threads import spans
from nearline.runtime.saved import Fields
from nearline.tables.columns.encoding import Encoding
from nearline.tables.columns.features import take
from nearline.tables.models.candidates import predicted
from nearline.tables.streaming.stream import Rows


class Plan(NamedTuple):
    encoding: Encoding
    settings: Fields
    models: list[Any]  # one made without each fold, and then the final one


class Dealer(NamedTuple):
    """Encodes rows, and deals them into folds: as in the sample if it has their key, and else by the key itself."""

    keys: Array
    folds: Array
    n_folds: int
    values: int  # to encode at a time

    def folds_of(self, keys: Array) -> Array:
        places = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(
            self.keys[places] == keys,
            self.folds[places],
            (keys >> np.uint64(8)).astype(np.intp) % self.n_folds,
        )

    def encoded(self, rows: Rows, encoding: Encoding) -> Iterator[tuple[slice, Array, Array]]:
        """Runs of rows, with their matrix and their folds."""
        for span in spans(len(rows.y), self.values // encoding.width):
            X = encoding.matrix({name: take(column, span) for name, column in rows.columns.items()})
            yield span, X, self.folds_of(rows.keys[span])

    def by_fold(self, rows: Rows, encoding: Encoding) -> Iterator[tuple[int, Array, Array]]:
        """A fold's number, and the positions and matrix of some of its rows."""
        for span, X, folds in self.encoded(rows, encoding):
            for fold in range(self.n_folds):
                if len(members := np.flatnonzero(folds == fold)):
                    yield fold, span.start + members, X.take(members, axis=0)


class Timed(NamedTuple):
    """Results that can be merged, by name, and the seconds that each model took."""

    results: dict[Any, Any]
    seconds: dict[str, float]

    def add(self, key: Any, result: Any) -> None:
        self.results[key] = self.results[key].merge(result) if key in self.results else result

    def merge(self, other: "Timed") -> "Timed":
        both = Timed(dict(self.results), {name: s + other.seconds[name] for name, s in self.seconds.items()})
        for key, result in other.results.items():
            both.add(key, result)
        return both


def fold_summaries(dealer: Dealer, plans: dict[str, Plan], rows: Rows) -> Timed:
    found = Timed({}, {})
    for name, (encoding, _, (model,)) in plans.items():
        start, y = time.perf_counter(), rows.y[:, None] if rows.y.dtype.kind == "f" else rows.y
        for fold, members, X in dealer.by_fold(rows, encoding):
            found.add((name, fold), summarise_rows(model, X, y[members]))
        found.seconds[name] = time.perf_counter() - start
    return found


def held_out_predictions(dealer: Dealer, plan: Plan, rows: Rows) -> Array:
    predictions = np.empty_like(rows.y)
    for fold, members, X in dealer.by_fold(rows, plan.encoding):
        predictions[members] = predicted(plan.models[fold], X)
    return predictions


def held_out_scores(dealer: Dealer, plans: dict[str, Plan], scoring: str, guess: float, rows: Rows) -> Timed:
    found = Timed({}, dict.fromkeys(plans, 0.0))
    if len(rows.y):
        found.add(None, ScoreSums.of(scoring, rows.y, np.full_like(rows.y, guess), rows.keys))
        for name, plan in plans.items():
            start = time.perf_counter()
            found.add(
                name, ScoreSums.of(scoring, rows.y, held_out_predictions(dealer, plan, rows), rows.keys)
            )
            found.seconds[name] = time.perf_counter() - start
    return found


def epoch_step(dealer: Dealer, encoding: Encoding, rows: Rows, models: list[Any]) -> list[Any]:
    """All the perceptrons see a block while it is at hand, each without its own fold."""
    models = list(map(copy, models))
    for span, X, folds in dealer.encoded(rows, encoding):
        for fold, model in enumerate(models):
            model.partial_fit(X, rows.y[span], sample_weight=folds != fold)
    return models
