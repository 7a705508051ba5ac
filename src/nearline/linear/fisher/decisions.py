"""The steps of Fisher's discriminant that need rows: scores by distance, and the threshold of least error."""

from collections.abc import Iterator

import numpy as np

from nearline.linear.design.design import Design, batches_of_rows
from nearline.linear.design.plane import Plane
from nearline.linear.fisher.fisher import FisherSolution, log_priors
from nearline.runtime.arrays import Array, frozen
from nearline.runtime.kernels.compile import kernel

# Errors that differ by this share of the total weight differ only by the rounding of their running sum.
_SAME_ERROR = 1e-14


def scores_by_distance(design: Design, solution: FisherSolution, priors: Array) -> Iterator[Array]:
    """The log posteriors, less a constant in each row, for one batch of rows at a time: (rows, classes).

    They are measured from the nearest class's, since along a perfect direction, classes that share a mean cancel.
    """
    centers = frozen(solution.centers.T, np.float64)
    logs = log_priors(priors)
    batches = batches_of_rows(design.count, len(priors))
    axes = Plane(solution.plane.origin, solution.scalings.T, np.zeros(len(centers)))
    for batch, places in zip(batches, design.projections(axes, batches), strict=True):
        scores = np.empty((len(places), centers.shape[1]))
        _score_from_nearest(frozen(places), centers, scores)
        scores += logs
        design.check_result(scores, batch)
        yield scores


@kernel
def _score_from_nearest(places: Array, centers: Array, scores: Array) -> None:
    """Write (‖x − nearest‖² − ‖x − center‖²) / 2 for each row x of `places` and each column of `centers`."""
    directions, classes = centers.shape
    for i in range(len(places)):
        row = scores[i]  # it holds the squared distances first
        for c in range(classes):
            row[c] = 0.0
        for j in range(directions):
            place = places[i, j]
            for c in range(classes):
                gap = place - centers[j, c]
                row[c] += gap * gap
        nearest = 0
        least = row[0]
        for c in range(classes):
            if row[c] < least:
                nearest = c
                least = row[c]
            row[c] = 0.0
        for j in range(directions):
            start = centers[j, nearest]
            offset = places[i, j] - start
            for c in range(classes):
                step = centers[j, c] - start
                row[c] += step * (offset - step / 2)


def least_error_cut(scores: Array, is_positive: Array, weights: Array | None) -> float:
    """The cut with the least weight of rows on its wrong side: halfway between two scores, and nearest to 0."""
    rows = np.arange(len(scores)) if weights is None else np.flatnonzero(weights)
    values, places = np.unique(scores[rows], return_inverse=True)
    changes = np.where(is_positive[rows], 1.0, -1.0)  # of the error, as the cut rises past a row
    if weights is not None:
        changes *= weights[rows]
    errors = np.concatenate([[0], np.bincount(places, changes).cumsum()])  # less those of the lowest cut
    beyond = 1 + np.abs(values).max()
    cuts = np.concatenate([[-beyond], values[:-1] / 2 + values[1:] / 2, [beyond]])
    best = cuts[errors <= errors.min() + _SAME_ERROR * np.abs(changes).sum()]
    return float(best[np.argmin(np.abs(best))])
