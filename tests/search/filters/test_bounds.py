"""No filter excludes a row that is within reach, and each would if its bound were a little smaller."""

import math

import numpy as np
import pytest

from nearline.runtime.arrays import frozen
from nearline.search.filters import bounds, frames, projection
from nearline.search.filters.filters import NO_DOUBTS, Filter, Workspace
from nearline.search.indexes.index import Index
from nearline.search.metrics.reference import Cosine, Euclidean
from nearline.search.scan import radius_scan
from tests import reference
from tests.search.datasets import FLOATS, draw

RULES = [
    (bounds.ByteProducts(), 2),
    (bounds.ByteProducts(), "cosine"),
    (bounds.WordProducts(), 2),
    (bounds.WordProducts(), "cosine"),
    (bounds.ByteGaps(), 1),
    (bounds.FloatGaps(), 1),
    (bounds.LargestGap(), math.inf),
]
every_rule = pytest.mark.parametrize(("rule", "p"), RULES, ids=lambda value: type(value).__name__)


def passed(filter, points, doubts, radii):
    """Whether each (query, row) gets through, where each query wants the rows within its radius."""
    shape = (len(points), len(filter.points))
    pairs, marks = np.empty((2, math.prod(shape)), np.int64), np.zeros(shape, bool)
    numbers = frozen(np.arange(shape[1], dtype=np.int32))
    marks[
        tuple(
            pairs[:, : radius_scan._mark(filter, Workspace.of(filter, points, doubts, radii), numbers, pairs)]
        )
    ] = True
    return marks


def filter_for(rule, p, data):
    frame = (
        frames.byte_frame(data)
        if isinstance(rule, bounds.ByteGaps)
        else frames.centered_frame(data, p == "cosine")
    )
    return frame and Filter(rule, frame, frozen(data), NO_DOUBTS, frame.scale, p == "cosine")


def lost_pairs(filter, table, points, doubts=NO_DOUBTS):
    """Put each row in turn exactly on the boundary of each query, and count those that are excluded."""
    queries, rows = table.shape
    marks = passed(filter, points.repeat(rows, axis=0), frozen(doubts.repeat(rows)), table.ravel())
    return int(np.sum(~marks.reshape(queries, rows, rows)[:, np.arange(rows), np.arange(rows)]))


@every_rule
@pytest.mark.parametrize("kind", FLOATS)
def test_a_row_on_the_boundary_is_never_excluded(kind, rule, p):
    for seed, columns in enumerate([1, 2, 2, 3, 5, 16, 37, 300]):
        rng = np.random.default_rng(seed)
        data, queries = draw(rng, kind, np.float64, 60, 30, columns)
        with np.errstate(over="ignore"):
            queries[:5] = np.nan_to_num(
                queries[:5] * 10.0 ** rng.integers(1, 30, (5, 1))
            )  # far outside the data
        queries[5:10] = np.nextafter(data[:5], np.inf)
        if filter := filter_for(rule, p, data):
            assert lost_pairs(filter, reference.distances(data, queries, p), queries) == 0, f"{seed=}"


@every_rule
def test_the_bounds_are_tight(rule, p):
    data, queries = draw(np.random.default_rng(0), "uniform", np.float64, 60, 30, 2)
    filter, table = filter_for(rule, p, data), reference.distances(data, queries, p)
    shrinkage = 0.99 if "Byte" in type(rule).__name__ else 0.997 if "Word" in type(rule).__name__ else 0.99999
    assert lost_pairs(filter._replace(stretch=filter.stretch * shrinkage), table, queries) > 0


def flat_data(rng, kind, rows, columns):
    """Near a subspace of few dimensions."""
    inner = FLOATS[kind](rng, (rows, 6))
    return inner @ rng.normal(size=(6, columns)) + 1e-3 * inner[:, :1] * rng.normal(size=(rows, columns))


@pytest.mark.parametrize(("rule", "p"), RULES[:4])
@pytest.mark.parametrize(
    "kind", ["uniform", "offset", "far clusters", "heavy tails", "ulps apart", "outliers", "tiny", "huge"]
)
def test_a_projection_excludes_no_row_on_the_boundary(kind, rule, p):
    data, queries = np.split(flat_data(np.random.default_rng(0), kind, 90, 100), [70])
    queries[:5] = np.nextafter(data[:5], np.inf)
    frame = frames.centered_frame(data, p == "cosine")
    basis = np.linalg.qr(np.pad(data[:32].T / np.abs(data[:32].T).max(axis=0), ((0, 12), (0, 0))))[0]
    found = projection.projection_on(frame, basis.astype(np.float32) * 3)  # any basis must do
    inner = frames.make_frame(np.zeros(32), 1.0, False)
    filter = Filter(rule, inner, *found.points(data), frame.scale * found.stretch, p == "cosine")
    assert lost_pairs(filter, reference.distances(data, queries, p), *found.points(queries)) == 0


@pytest.mark.parametrize(("metric", "p"), [(Euclidean(), 2), (Cosine(), "cosine")])
def test_flat_data_is_projected_once_there_are_enough_queries(metric, p):
    rng = np.random.default_rng(0)
    data, queries = np.split(flat_data(rng, "uniform", 16_000, 200), [6000])
    for rows, count, columns in (
        (data, 100, 200),
        (data, 10_000, 64),
        (rng.normal(size=data.shape), 10_000, 200),
    ):
        index = Index(rows, metric, "scan")
        answer = index.nearest(queries[:count], 5, metric, 2)
        scored = index._scan._rungs(metric, 0, 1)[0].filter.points.shape[1]
        assert scored == 200 if columns == 200 else scored <= columns
        assert (
            scored == 200 or scored * 4 + 8 < 0.6 * 200 * 4
        )  # so a float32 index stays within 1.6 times its data
        reference.assert_same([field[:20] for field in answer], reference.nearest(rows, queries[:20], 5, p))
