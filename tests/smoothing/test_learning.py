"""What the descent is given: folds that keep groups apart, and gradients that are those of the losses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from scipy.spatial.distance import cdist

from nearline.smoothing.column_weights import AverageLoss
from nearline.smoothing.correction_fitting import CorrectionLoss, ScoredRows
from nearline.smoothing.inner_folds import inner_folds, nearest_others
from nearline.smoothing.responses import ClassResponse, IdentityResponse, LogResponse
from tests.smoothing.test_kriging import slopes

ROWS = 150
POINTS = np.random.default_rng(0).normal(size=(ROWS, 4)).astype(np.float32)
OWNERS = np.array([0, 1, 1, 2])
FOLDS = inner_folds(np.arange(ROWS))
BATCH = np.arange(0, ROWS, 3)


def check_gradient(loss, at):
    """The losses are computed in float32, which leaves differences over such a step about three digits."""
    neighbors = loss.neighbors(at)[BATCH]
    _, gradient = loss.loss_and_gradient(at, BATCH, neighbors)
    expected = slopes(lambda vector: loss.loss_and_gradient(vector, BATCH, neighbors)[0], at, step=5e-3)
    assert np.abs(expected).min() > 1e-4
    assert_allclose(gradient, expected, rtol=1e-2, atol=5e-5)


@pytest.mark.parametrize("sizes", [[1] * 40, [30, 1], [500, *[3] * 200], [7] * 3000])
def test_no_query_has_a_neighbour_in_its_own_group(sizes):
    random = np.random.default_rng(0)
    groups = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    points = groups[:, None].astype(np.float32)
    folds = inner_folds(groups)
    queries = np.concatenate([fold.queries for fold in folds])
    assert min(len(groups), 2000) <= len(set(queries)) == len(queries) <= 3000
    neighbors = nearest_others(points, np.ones(1), folds, 5, threads=1)
    assert (groups[neighbors] != groups[queries, None]).all()


def test_the_neighbours_are_the_nearest_under_the_scales():
    scales = np.array([4, 1, 0.25, 0])
    fold = FOLDS[0]
    distances = cdist(POINTS[fold.queries] * scales, POINTS[fold.others] * scales)
    assert_array_equal(
        nearest_others(POINTS, scales, [fold], 6, 1), fold.others[distances.argsort(axis=1)[:, :6]]
    )


@pytest.mark.parametrize("are_classes", [False, True])
def test_the_loss_of_an_average_is_its_squared_error(are_classes):
    y = np.digitize(POINTS[:, 0], [-0.5, 0.5]) if are_classes else POINTS[:, 0] * POINTS[:, 1].astype(float)
    loss = AverageLoss(POINTS, OWNERS, y, FOLDS, are_classes=are_classes, threads=1)
    at = np.array([1.0, 0.5, -0.5])
    queries = np.concatenate([fold.queries for fold in FOLDS])[BATCH]
    neighbors = loss.neighbors(at)[BATCH]
    distances = np.take_along_axis(cdist(POINTS[queries], POINTS, w=np.exp(at)[OWNERS]), neighbors, axis=1)
    targets = np.eye(3)[y] if are_classes else y[:, None]
    averages = np.einsum("qk,qko->qo", special.softmax(-distances, axis=1), targets[neighbors])
    expected = np.sum((averages - targets[queries]) ** 2) / len(BATCH)
    assert loss.loss_and_gradient(at, BATCH, neighbors)[0] == pytest.approx(expected, rel=1e-5)
    check_gradient(loss, at)


SIGNAL = POINTS[:, 0] * POINTS[:, 1].astype(float) + POINTS[:, 3]


@pytest.mark.parametrize(
    ("response", "y", "outputs"),
    [
        (IdentityResponse(1.3), SIGNAL, 1),
        (LogResponse(1.5), np.floor(np.exp(SIGNAL / 2)), 1),
        (ClassResponse(0.4), np.digitize(SIGNAL, [0]), 1),
        (ClassResponse(), np.digitize(SIGNAL, [0, 1]), 3),
    ],
)
def test_the_gradient_of_a_correction_is_that_of_its_loss(response, y, outputs):
    random = np.random.default_rng(1)
    rehearsals = []
    for _ in FOLDS:
        scores = random.normal(size=(ROWS, outputs)) / 2
        residuals = response.residuals(scores, y)
        rehearsals.append(ScoredRows(POINTS, scores, scores, residuals, random.normal(size=ROWS), y))
    loss = CorrectionLoss(rehearsals, FOLDS, OWNERS, response, threads=1)
    check_gradient(loss, np.array([-1, -0.5, -2, -1, 0.3, 0.2, 0.6, 0.3, -0.1]))
