"""A correction to a model's scores, from the training rows nearest to each query.

With f the scores less their mean over the training rows, r the residuals, and w the kriging weights of a query's
neighbours i, the correction is

    a Σ wᵢ rᵢ  +  b Σ wᵢ (fᵢ − f)  +  c f.

The first part repairs the model's errors near the query. The second trades the model's local shape for the neighbours',
so that with a = b = 1 and weights that add up to 1, a number's prediction is an average of the neighbours' targets.
The third lets the model count for a little more or less. The *shares* a, b and c are learnt, with the metric.
"""

from typing import NamedTuple, Self

import numpy as np

from nearline.runtime import arguments
from nearline.runtime.arrays import Array
from nearline.runtime.errors import ModelFileError
from nearline.runtime.parallel.threads import run, spans
from nearline.runtime.progress import tick
from nearline.runtime.saved import Fields, saved_array
from nearline.smoothing.inner_folds import euclidean_index
from nearline.smoothing.kriging import LEAST_NUGGET, Kriging
from nearline.smoothing.placements import LARGEST_COORDINATE, Placement, coordinates

NEIGHBORS = 32  # with 16 the error on real tables was half a percent higher, and with 48 hardly lower
_QUERIES_PER_SEARCH = 16_384  # between two ticks of the progress
_QUERIES_PER_KRIGING = 256  # whose matrices stay in the cache
_VALUES_PER_KRIGING = 1 << 21  # of the neighbours' outputs: 8 MB


class RowMap(NamedTuple):
    """What turns a row and its scores into a point, whose Euclidean distances are those of the metric."""

    placements: list[Placement]
    centre: Array  # the mean score for each output
    unit: float  # of the scores
    score_axes: Array  # (outputs, any): the scores along these are the last coordinates

    @property
    def width(self) -> int:
        """The number of coordinates."""
        return sum(placement.width for placement in self.placements) + self.score_axes.shape[1]

    def standard(self, scores: Array) -> Array:
        """Scores less the centre, in the unit."""
        return np.clip((scores - self.centre) / self.unit, -LARGEST_COORDINATE, LARGEST_COORDINATE)

    def points(self, placed: Array, standard_scores: Array) -> Array:
        """The points of rows that have these coordinates under the placements, and these standard scores."""
        along = np.einsum("ro,oa->ra", standard_scores, self.score_axes)
        return np.hstack([placed, np.clip(along, -LARGEST_COORDINATE, LARGEST_COORDINATE)], dtype=np.float32)


class Corrected(NamedTuple):
    """The correction of each of some queries, and where it came from."""

    changes: Array  # to add to the scores, (queries, outputs)
    neighbors: Array  # positions among the training rows, nearest first, (queries, k)
    weights: Array  # (queries, k)

    @classmethod
    def of_nothing(cls, scores: Array) -> Self:
        """No change to these scores, from no neighbours."""
        return cls(np.zeros_like(scores), np.empty((len(scores), 0), np.intp), np.empty((len(scores), 0)))


class Correction:
    """A correction that has been learnt. It never changes.

    Parameters
    ----------
    row_map : RowMap
    points : array of shape (rows, coordinates)
        The training rows.
    values : array of shape (rows, outputs)
        What each passes on to a query, a·r + b·f, in the unit of the scores.
    nuggets : array of shape (rows,)
    smoothness : float
        Of the kriging.
    local_share, model_share : float
        b and c.
    """

    def __init__(
        self,
        row_map: RowMap,
        points: Array,
        values: Array,
        nuggets: Array,
        *,
        smoothness: float,
        local_share: float,
        model_share: float,
    ) -> None:
        self._row_map = row_map
        self._points = np.ascontiguousarray(points, np.float32)
        self._values = np.ascontiguousarray(values, np.float32)
        self._nuggets = nuggets.astype(np.float32)
        self._smoothness = smoothness
        self._local_share = local_share
        self._model_share = model_share
        self._index = euclidean_index(self._points, threads=1)
        self.n_rows = len(points)
        self.n_neighbors = min(NEIGHBORS, len(points))

    def prepare(self, threads: int) -> None:
        """Build and compile all that the search for any rows' neighbours can need."""
        self._index.prepare(threads=threads)

    def of_rows(self, X: Array, scores: Array, threads: int) -> Corrected:
        """The correction of rows to which the model gives these scores."""
        k = self.n_neighbors
        found = Corrected(
            np.empty(scores.shape), np.empty((len(X), k), np.intp), np.empty((len(X), k), np.float32)
        )
        for span in spans(len(X), _QUERIES_PER_SEARCH):
            tick()
            self._write(X[span], scores[span], Corrected(*(field[span] for field in found)), threads)
        return found

    def _write(self, X: Array, scores: Array, found: Corrected, threads: int) -> None:
        row_map = self._row_map
        standard = row_map.standard(scores)
        queries = row_map.points(coordinates(row_map.placements, X), standard)
        _, found.neighbors[:] = self._index.nearest(queries, self.n_neighbors, threads=threads)

        def krige(span: slice) -> None:
            neighbors = found.neighbors[span]
            weights = Kriging(
                self._points,
                queries[span],
                neighbors,
                scales=np.ones(row_map.width),
                nuggets=self._nuggets[neighbors],
                smoothness=self._smoothness,
            ).weights
            found.weights[span] = weights
            weights = found.weights[span].astype(np.float64)
            own_share = self._model_share - self._local_share * weights.sum(axis=1, keepdims=True)
            passed_on = np.sum(weights[:, :, None] * self._values[neighbors], axis=1)
            found.changes[span] = (passed_on + own_share * standard[span]) * row_map.unit

        size = min(_QUERIES_PER_KRIGING, _VALUES_PER_KRIGING // (self.n_neighbors * scores.shape[1]))
        run(krige, spans(len(X), size), threads)

    def saved(self) -> Fields:
        row_map = self._row_map
        return {
            "placements": [placement.saved() for placement in row_map.placements],
            "centre": row_map.centre,
            "unit": row_map.unit,
            "score_axes": row_map.score_axes,
            "points": self._points,
            "values": self._values,
            "nuggets": self._nuggets,
            "smoothness": self._smoothness,
            "local_share": self._local_share,
            "model_share": self._model_share,
        }

    @classmethod
    def restored(cls, fields: Fields, columns: int, outputs: int) -> Self:
        """The inverse of `saved`, for a model of so many columns and outputs. It trusts nothing in the fields."""
        row_map = RowMap(
            placements=[Placement.restored(own, columns) for own in fields["placements"]],
            centre=_bounded_array(fields, "centre", (outputs,), most=np.finfo(float).max),
            unit=arguments.number("unit", fields["unit"], ends="()"),
            score_axes=_bounded_array(fields, "score_axes", (outputs, None)),
        )
        points = _bounded_array(fields, "points", (None, row_map.width))
        nuggets = _bounded_array(fields, "nuggets", (len(points),))
        if not points.size or nuggets.min() < np.float32(LEAST_NUGGET):
            raise ModelFileError("the correction has no rows, or a nugget that is too small")
        shares = {
            name: arguments.number(name, fields[name], -LARGEST_COORDINATE, LARGEST_COORDINATE)
            for name in ("local_share", "model_share")
        }
        return cls(
            row_map,
            points,
            _bounded_array(fields, "values", (len(points), outputs)),
            nuggets,
            smoothness=arguments.number("smoothness", fields["smoothness"], 0, 1, "[]"),
            **shares,
        )


def _bounded_array(
    fields: Fields, name: str, shape: tuple[int | None, ...], most: float = LARGEST_COORDINATE
) -> Array:
    array = saved_array(fields, name, shape)
    if not (np.abs(array) <= np.float64(most)).all():
        raise ModelFileError(f"{name} holds a number that is not finite, or too large")
    return array
