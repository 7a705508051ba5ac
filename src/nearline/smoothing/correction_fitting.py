"""Learning a `Correction`: its metric, its kriging and its shares, all at once and by one gradient.

Each inner fold rehearses what will happen to a new row. The model is fitted again without the fold, the fold's rows are
the queries, and the other rows are their neighbours, with the residuals of that same fit. A correction that gains no
more on those queries than its many parameters would gain by chance is dropped.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from nearline.runtime.arrays import Array
from nearline.runtime.parallel.threads import spans
from nearline.runtime.progress import tick
from nearline.smoothing import placements
from nearline.smoothing.correction import NEIGHBORS, Correction, RowMap
from nearline.smoothing.descent import LOG_RATE, descend, outweighs_lightest
from nearline.smoothing.inner_folds import InnerFold, inner_folds, nearest_others
from nearline.smoothing.kriging import LEAST_NUGGET, Kriging
from nearline.smoothing.placements import Placement
from nearline.smoothing.responses import Response

_FEWEST_ROWS = 50  # with fewer, no gain could be told from chance
# Only so many columns have coordinates, the most important first, and only the second number have them by effect.
_MOST_COLUMNS = 64
_MOST_EFFECTS = 16
_SCORE_WIDTH = 3  # coordinates, for the scores of many classes
_AXIS_ROWS = 1000  # from which the directions of those coordinates are found
# Coordinates that together have this share of the metric's weight are left out. That speeds the search.
_NEGLIGIBLE_SHARE = 1e-4
_QUERIES_AT_ONCE = 256

# Where the descent starts. These were chosen on the same tables as its own constants.
_HIDDEN_SHARE = 0.05  # of the residuals' variance, which each column is suspected of explaining
_LEAST_IMPORTANCE = 0.02  # of a column, over the greatest
_LEAST_SCORE_SPREAD = 0.02  # in the scores' unit
_IMPORTANCE_POWER = 1.5  # 2 would weigh columns by the variance of their effects
_FIRST_WEIGHTS = {"order": 1, "identity": 0.5, "effect": 0.5, "presence": 0.25}
_FIRST_SCORE_WEIGHT = 0.2  # beside a total of 1 for the columns
_FIRST_NUGGET = 0.2
_FIRST_SHARES = (0.5, 0, 0)
_SHARE_RATES = (0.05, 0.05, 0.015)
_FARTHEST_NOISE_SIGN = 4  # standard deviations
_LARGEST_LOG_NUGGET = 20  # such a neighbour counts for nothing

# Chance lowers the queries' total loss by the mean loss of about so many rows for each parameter that is learnt. Of 54
# tables of noise, with 100 to 12,000 rows and 8 or 30 columns, one gained more.
_CHANCE_PER_PARAMETER = 2.0
_LEAST_STANDARD_ERRORS = 2.0  # of the gain, so that it is not that of a few rows


class ColumnGuide(NamedTuple):
    """What the model has found of one column."""

    is_categorical: bool
    importance: float  # the size of its effects on the scores, in any unit that all columns share
    # Gives the keys and the effects of `placements.by_effect`, or None. It is called for only a few columns.
    effect: Callable[[], tuple[Array, Array] | None]


class CorrectionParameters(NamedTuple):
    """What the descent learns."""

    log_weights: Array  # of each placement, and last of the scores
    log_nugget: float
    nugget_slope: float  # of its logarithm, along the response's noise signs
    logit_smoothness: float
    shares: Array  # a, b and c of the correction

    @classmethod
    def of_vector(cls, vector: Array) -> Self:
        log_weights, kriging, shares = np.split(vector, [-6, -3])
        log_nugget, nugget_slope, logit_smoothness = kriging
        return cls(log_weights, log_nugget, nugget_slope, logit_smoothness, shares)

    def vector(self) -> Array:
        return np.hstack(self, dtype=np.float64)

    @property
    def smoothness(self) -> float:
        return float(special.expit(self.logit_smoothness))

    def nuggets(self, noise_signs: Array) -> Array:
        logarithms = self.log_nugget + self.nugget_slope * noise_signs
        return LEAST_NUGGET + np.exp(np.minimum(logarithms, _LARGEST_LOG_NUGGET))


class ScoredRows(NamedTuple):
    """The training rows as one fit of the model sees them, or those of several fits one after another."""

    points: Array
    scores: Array
    standard_scores: Array
    residuals: Array  # in the unit of the scores
    noise_signs: Array  # standardised
    y: Array


def fit_correction(
    X: Array,
    y: Array,
    groups: Array,
    *,
    scores: Array,
    scores_without: Callable[[Array], Array],
    guides: list[ColumnGuide],
    response: Response,
    threads: int,
) -> Correction | None:
    """The correction of a model that gives these rows these scores, or None if none helps.

    `scores_without` takes the positions of the rows to keep, and gives the scores of all rows under a fit to those.
    Rows with one number in `groups` are held out together.
    """
    folds = inner_folds(groups)
    if len(y) < _FEWEST_ROWS or not folds or y.min() == y.max():
        return None
    importances = _first_importances(
        guides, scores / response.unit, response.residuals(scores, y) / response.unit
    )
    row_map, first_weights = _first_map(X, scores, guides, importances, response.unit)
    if not row_map.placements:
        return None
    placed = placements.coordinates(row_map.placements, X)
    signs = response.noise_signs(scores)

    def scored(own_scores: Array) -> ScoredRows:
        tick()
        # Each fit has its own centre. A shift from the common one would betray the mean of the rows held out.
        standard = row_map._replace(centre=own_scores.mean(axis=0)).standard(own_scores)
        own_signs = (response.noise_signs(own_scores) - signs.mean()) / (signs.std() or 1)
        return ScoredRows(
            points=row_map.points(placed, standard),
            scores=own_scores,
            standard_scores=standard.astype(np.float32),
            residuals=(response.residuals(own_scores, y) / row_map.unit).astype(np.float32),
            noise_signs=np.clip(own_signs, -_FARTHEST_NOISE_SIGN, _FARTHEST_NOISE_SIGN),
            y=y,
        )

    widths = [*(placement.width for placement in row_map.placements), row_map.score_axes.shape[1]]
    owners = np.repeat(np.arange(len(widths)), widths)
    rehearsals = [scored(scores_without(fold.others)) for fold in folds]
    loss = CorrectionLoss(rehearsals, folds, owners, response, threads)
    start = CorrectionParameters(np.log(first_weights), np.log(_FIRST_NUGGET), 0, 0, np.array(_FIRST_SHARES))
    rates = np.append(np.full(len(widths) + 3, LOG_RATE), _SHARE_RATES)
    learnt = CorrectionParameters.of_vector(descend(loss, start.vector(), rates))
    queries = np.concatenate([fold.queries for fold in folds])
    trust = _trust(*loss.before_and_after(learnt), groups[queries], parameters=len(rates))
    if not trust:
        return None
    return _correction(row_map, scored(scores), learnt._replace(shares=trust * learnt.shares), owners)


def _first_importances(guides: list[ColumnGuide], scores: Array, residuals: Array) -> Array:
    """A guess at how much each column matters, with 1 for the most.

    Columns that act only together show no effect, and the descent finds them only if the first neighbours are somewhat
    near in them. So the more the model leaves unexplained, the more every column is given.
    """
    explained = np.array([guide.importance for guide in guides]) ** 2
    explained *= scores.var(axis=0).sum() / (explained.sum() or 1)
    variances = explained + _HIDDEN_SHARE * residuals.var(axis=0).sum()
    return np.maximum(np.sqrt(variances / (variances.max() or 1)), _LEAST_IMPORTANCE)


def _first_map(
    X: Array, scores: Array, guides: list[ColumnGuide], importances: Array, unit: float
) -> tuple[RowMap, Array]:
    """A map whose placements and scores each have a variance of 1, and the weight with which each of those starts."""
    chosen = []
    weights = []
    for rank, column in enumerate(np.argsort(-importances, kind="stable")[:_MOST_COLUMNS].tolist()):
        values = np.ascontiguousarray(X[:, column])
        for kind, placement in _placements(column, values, guides[column], rank < _MOST_EFFECTS).items():
            if placement is not None and (standardised := placement.standardised(values)) is not None:
                chosen.append(standardised)
                weights.append(_FIRST_WEIGHTS[kind] * importances[column] ** _IMPORTANCE_POWER)

    centre = scores.mean(axis=0)
    standard = (scores[:_AXIS_ROWS] - centre) / unit
    axes = placements.main_axes(standard, min(_SCORE_WIDTH, scores.shape[1] - 1))
    # Scores that hardly vary are not blown up, since those of the inner folds' fits vary in other ways.
    spread = max(np.sqrt(np.einsum("ro,oa->ra", standard, axes).var(axis=0).sum()), _LEAST_SCORE_SPREAD)
    first_weights = np.append(np.divide(weights, sum(weights)), _FIRST_SCORE_WEIGHT)
    return RowMap(chosen, centre, unit, axes / spread), first_weights


def _placements(
    column: int, values: Array, guide: ColumnGuide, with_effect: bool
) -> dict[str, Placement | None]:
    """The placements of one column, by their kinds."""
    known = values[~np.isnan(values)]
    if not len(known):
        return {}
    found: dict[str, Placement | None] = {}
    if guide.is_categorical:
        found["identity"] = placements.by_identity(column, known)
    else:
        found["order"] = placements.by_order(column, known)
        found["presence"] = placements.by_presence(column, values)
    effect = guide.effect() if with_effect else None
    if effect is not None and len(effect[0]) > 2:  # two values are as well placed without it
        found["effect"] = placements.by_effect(column, *effect, is_categorical=guide.is_categorical)
    return found


def _trust(before: Array, after: Array, groups: Array, parameters: int) -> float:
    """The factor, from 0 to 1, on a correction that changes the losses of rows in these groups from before to after.

    It shrinks as that of James and Stein does. Where a group's rows gain alike, chance has more room.
    """
    gain = np.sum(before - after)
    deviations = before - after - gain / len(before)
    variance = np.sum(np.bincount(np.unique(groups, return_inverse=True)[1], deviations) ** 2)
    if not gain > _LEAST_STANDARD_ERRORS * np.sqrt(variance):
        return 0.0
    design_effect = max(1, variance / (np.sum(deviations**2) or 1))
    chance = _CHANCE_PER_PARAMETER * parameters * design_effect * before.mean()
    return float(max(0, 1 - (chance / gain) ** 2))


def _correction(row_map: RowMap, rows: ScoredRows, learnt: CorrectionParameters, owners: Array) -> Correction:
    """The correction with these parameters, whose map has the weights in it."""
    weights = np.exp(learnt.log_weights)
    is_kept = outweighs_lightest(weights, _NEGLIGIBLE_SHARE)
    is_kept[-1] = True
    scales = np.sqrt(weights)
    weighted_map = row_map._replace(
        placements=[
            placement._replace(places=placement.places * scales[number])
            for number, placement in enumerate(row_map.placements)
            if is_kept[number]
        ],
        score_axes=row_map.score_axes * scales[-1],
    )
    residual_share, local_share, model_share = learnt.shares.tolist()
    return Correction(
        weighted_map,
        points=(rows.points * scales[owners])[:, is_kept[owners]],
        values=residual_share * rows.residuals + local_share * rows.standard_scores,
        nuggets=learnt.nuggets(rows.noise_signs),
        smoothness=learnt.smoothness,
        local_share=local_share,
        model_share=model_share,
    )


class CorrectionLoss:
    """The loss of the corrected scores of the inner folds' queries, as a `NeighborLoss`.

    There is a rehearsal for each fold, and `owners` has the number of each coordinate's weight.
    """

    def __init__(
        self,
        rehearsals: list[ScoredRows],
        folds: list[InnerFold],
        owners: Array,
        response: Response,
        threads: int,
    ) -> None:
        count = len(rehearsals[0].y)
        self._rows = ScoredRows(*map(np.concatenate, zip(*rehearsals, strict=True)))
        self._folds = [
            InnerFold(fold.queries + number * count, fold.others + number * count)
            for number, fold in enumerate(folds)
        ]
        self._queries = np.concatenate([fold.queries for fold in self._folds])
        self._owners = owners
        self._response = response
        self._threads = threads
        self._last_neighbors = np.empty((0, 0), np.intp)
        self.n_queries = len(self._queries)
        self.n_weights = int(owners.max()) + 1

    def neighbors(self, parameters: Array) -> Array:
        scales = self._scales(CorrectionParameters.of_vector(parameters))
        self._last_neighbors = nearest_others(
            self._rows.points, scales, self._folds, NEIGHBORS, self._threads
        )
        return self._last_neighbors

    def loss_and_gradient(self, parameters: Array, batch: Array, neighbors: Array) -> tuple[float, Array]:
        rows = self._rows
        now = CorrectionParameters.of_vector(parameters)
        queries = self._queries[batch]
        trial = self._trial(now, queries, neighbors)
        losses, by_scores = self._response.losses(trial.scores, rows.y[queries])
        by_changes = (by_scores * self._response.unit / len(batch)).astype(np.float32)

        by_weights = np.einsum("s,sqko,qo->qk", now.shares[:2].astype(np.float32), trial.offers, by_changes)
        by_kriging = trial.kriging.gradient(by_weights)
        signs = rows.noise_signs[neighbors]
        by_log_nuggets = by_kriging.by_nuggets * (now.nuggets(signs) - LEAST_NUGGET)
        gradient = CorrectionParameters(
            log_weights=np.bincount(self._owners, by_kriging.by_log_weights),
            log_nugget=by_log_nuggets.sum(),
            nugget_slope=np.sum(by_log_nuggets * signs),
            logit_smoothness=by_kriging.by_smoothness * now.smoothness * (1 - now.smoothness),
            shares=np.einsum("sqo,qo->s", trial.parts, by_changes),
        )
        return float(losses.mean()), gradient.vector()

    def before_and_after(self, learnt: CorrectionParameters) -> tuple[Array, Array]:
        """Each query's loss without the correction and with it, from the neighbours that were found last."""
        corrected = [
            self._trial(learnt, self._queries[span], self._last_neighbors[span]).scores
            for span in spans(self.n_queries, _QUERIES_AT_ONCE)
        ]
        y = self._rows.y[self._queries]
        before, _ = self._response.losses(self._rows.scores[self._queries], y)
        after, _ = self._response.losses(np.concatenate(corrected), y)
        return before, after

    def _scales(self, parameters: CorrectionParameters) -> Array:
        return np.exp(parameters.log_weights / 2)[self._owners]

    def _trial(
        self, parameters: CorrectionParameters, queries: Array, neighbors: Array
    ) -> "_CorrectionTrial":
        rows = self._rows
        kriging = Kriging(
            rows.points,
            rows.points[queries],
            neighbors,
            scales=self._scales(parameters),
            nuggets=parameters.nuggets(rows.noise_signs[neighbors]),
            smoothness=parameters.smoothness,
        )
        own = rows.standard_scores[queries]
        offers = np.stack([rows.residuals[neighbors], rows.standard_scores[neighbors] - own[:, None]])
        parts = np.stack([*np.einsum("qk,sqko->sqo", kriging.weights, offers), own])
        changes = np.einsum("s,sqo->qo", parameters.shares, parts)
        return _CorrectionTrial(kriging, offers, parts, rows.scores[queries] + self._response.unit * changes)


class _CorrectionTrial(NamedTuple):
    """The correction of some queries, with the steps that its gradient goes back through."""

    kriging: Kriging
    offers: Array  # rᵢ and fᵢ − f, (2, queries, k, outputs)
    parts: Array  # of the correction, before their shares, (3, queries, outputs)
    scores: Array  # corrected
