"""Scoring every candidate on every fold, and laying out the scores as `GridSearchCV` does."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from nearline.estimators.measures import Score
from nearline.estimators.neighbors.validation.folds import (
    HeldOutSearch,
    HeldOutVoters,
    NeighborFold,
    in_fold_order,
)
from nearline.estimators.neighbors.validation.scoring import FoldScoring, FoldVotes, ScoringContext
from nearline.estimators.neighbors.voting.weighting import DistanceWeighting, Weights
from nearline.runtime.arrays import Array
from nearline.runtime.errors import DataError
from nearline.runtime.parallel.threads import run, thread_count
from nearline.runtime.saved import Fields

_MOST_ROWS_FOR_ONE_THREAD = (
    1000  # in a fold. Up to here, handing out the values of k costs more than it saves
)


class CandidateGrid(NamedTuple):
    """The values to try. Each combination is a candidate, and the weights vary fastest."""

    ks: list[int]
    powers: list[Any]
    weights: list[Weights]


class GridScores(NamedTuple):
    """The scores of all candidates."""

    values: Array  # (candidates, folds)
    errors: Array  # the same shape. NaN unless there is only one fold
    copied_share: float  # of the held-out rows, whose nearest voter is a copy of them, target and all


def score_grid(
    grid: CandidateGrid,
    weightings: list[DistanceWeighting],
    folds: list[NeighborFold],
    search: HeldOutSearch,
    context: ScoringContext,
) -> GridScores:
    """Score all candidates, with one search for each power and fold. `weightings` are the grid's checked weights."""
    row_weights = context.row_weights()
    values = np.empty((len(grid.ks), len(grid.powers), len(weightings), len(folds)))
    errors = np.empty_like(values)
    copies = []
    for (power_place, p), (number, fold) in product(enumerate(grid.powers), enumerate(folds)):
        weights = None if row_weights is None else row_weights[fold.test]
        if weights is not None and not weights.any():
            raise DataError(
                f"fold {number} holds out only rows of weight 0; drop such rows, or shuffle the folds"
            )
        batches = search._replace(settings=search.settings._replace(p=p)).voters_of(fold)
        scoring = FoldScoring(context, fold, weights)
        copies.append(_has_copy(batches, scoring.values))
        for weighting_place, weighting in enumerate(weightings):
            # The user's scorer and weights function need not be thread-safe.
            is_own_code = context.scorer is None and not weighting.depends_on_k()
            is_large = len(scoring.values) > _MOST_ROWS_FOR_ONE_THREAD
            threads = thread_count(search.settings.n_jobs) if is_own_code and is_large else 1
            scores = _score_each_k(grid.ks, weighting, batches, scoring, threads)
            values[:, power_place, weighting_place, number] = [score.value for score in scores]
            errors[:, power_place, weighting_place, number] = [score.stderr for score in scores]
    shape = (-1, len(folds))
    return GridScores(values.reshape(shape), errors.reshape(shape), float(np.concatenate(copies).mean()))


def _score_each_k(
    ks: list[int],
    weighting: DistanceWeighting,
    batches: list[HeldOutVoters],
    scoring: FoldScoring,
    threads: int,
) -> list[Score]:
    wholes = [batch.weighted(weighting) for batch in batches]
    scores: dict[int, Score] = {}

    def work(k: int) -> None:
        neighbors = [batch.first(k, weighting, whole) for batch, whole in zip(batches, wholes, strict=True)]
        scores[k] = scoring.score(FoldVotes(batches, neighbors))

    run(work, ks, threads)
    return [scores[k] for k in ks]


def _has_copy(batches: list[HeldOutVoters], values: Array) -> Array:
    """Whether each held-out row's nearest voter is at distance 0 and has its target. `values` are their targets."""
    results = []
    for batch in batches:
        nearest = batch.found.starts[:-1]
        is_alike = (batch.targets.values[batch.found.rows[nearest]] == values[batch.slots]).all(axis=1)
        results.append((batch.found.distances[nearest] == 0) & is_alike)
    return in_fold_order(batches, results)


def cv_results(grid: CandidateGrid, scores: GridScores) -> Fields:
    """The attribute `cv_results_`."""
    means = np.average(scores.values, axis=1)
    if np.isnan(means).all():
        raise DataError("no candidate has a score; give each fold more rows, or set another scoring")
    candidates = [
        {"n_neighbors": k, "p": p, "weights": weights}
        for k, p, weights in product(grid.ks, grid.powers, grid.weights)
    ]
    folds = scores.values.shape[1]
    deviations = scores.values.std(axis=1)
    return {
        "params": candidates,
        "param_n_neighbors": np.array([each["n_neighbors"] for each in candidates]),
        "param_weights": np.array([each["weights"] for each in candidates], object),
        "param_p": np.array([each["p"] for each in candidates]),
        **{f"split{fold}_test_score": scores.values[:, fold].copy() for fold in range(folds)},
        "mean_test_score": means,
        "std_test_score": deviations,
        "stderr_test_score": deviations / np.sqrt(folds - 1) if folds > 1 else scores.errors[:, 0].copy(),
        "rank_test_score": stats.rankdata(np.nan_to_num(-means, nan=np.inf), "min").astype(np.int32),
    }
