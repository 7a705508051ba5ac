"""No filter excludes a row that is within reach, and each would if its bound were a little smaller."""

import math

import numpy as np
import pytest

from nearline.runtime.arrays import frozen
from nearline.search import Index
from nearline.search.engines.scan import ScanEngine
from nearline.search.filters import frames, projection
from nearline.search.filters.filters import NO_ERRORS, Filter, FilterWorkspace
from nearline.search.filters.gap_bounds import ByteGaps, FloatGaps, LargestGap
from nearline.search.filters.product_bounds import ByteProducts, WordProducts
from nearline.search.scan import radius_scan
from tests import reference
from tests.search.datasets import FLOATS, draw, metric_of

RULES = [
    (ByteProducts(), 2),
    (ByteProducts(), "cosine"),
    (WordProducts(), 2),
    (WordProducts(), "cosine"),
    (ByteGaps(), 1),
    (FloatGaps(), 1),
    (LargestGap(), math.inf),
]
every_rule = pytest.mark.parametrize(("rule", "p"), RULES, ids=lambda value: type(value).__name__)


# The kinds of data whose columns can be too narrow or too wide for a byte frame.
OUT_OF_RANGE = ("subnormal", "tiny", "huge", "every scale")
# A factor on each rule's radius that is just small enough to lose a row.
SHRINKAGES = {
    ByteProducts: 0.99,
    ByteGaps: 0.99,
    WordProducts: 0.997,
    FloatGaps: 0.99999,
    LargestGap: 0.99999,
}


def passed(filter, points, error_bounds, radii):
    """Whether each (query, row) gets through, where each query wants the rows within its radius."""
    shape = (len(points), len(filter.points))
    pairs = np.empty((2, math.prod(shape)), np.int64)
    numbers = frozen(np.arange(shape[1], dtype=np.int32))
    count = radius_scan._mark(filter, FilterWorkspace.of(filter, points, error_bounds, radii), numbers, pairs)
    marks = np.zeros(shape, bool)
    marks[tuple(pairs[:, :count])] = True
    return marks


def filter_for(rule, p, data):
    """The rule's filter in its usual frame. Where the data has no byte frame, the bound must hold in any other."""
    frame = frames.byte_frame(data) if isinstance(rule, ByteGaps) else None
    if frame is None:
        frame = frames.centered_frame(data, to_unit_length=p == "cosine")
    return Filter(metric_of(p, data.shape[1]), rule, frame, frozen(data), NO_ERRORS, frame.scale)


def lost_pairs(filter, table, points, error_bounds=NO_ERRORS):
    """Put each row in turn exactly on the boundary of each query, and count those that are excluded."""
    queries, rows = table.shape
    marks = passed(filter, points.repeat(rows, axis=0), frozen(error_bounds.repeat(rows)), table.ravel())
    return int(np.sum(~marks.reshape(queries, rows, rows)[:, np.arange(rows), np.arange(rows)]))


@every_rule
@pytest.mark.parametrize("kind", FLOATS)
def test_a_row_on_the_boundary_is_never_excluded(kind, rule, p):
    for seed, columns in enumerate([1, 2, 2, 3, 5, 16, 37, 300]):
        rng = np.random.default_rng(seed)
        data, queries = draw(rng, kind, np.float64, 60, 30, columns)
        with np.errstate(over="ignore"):  # far outside the data
            queries[:5] = np.nan_to_num(queries[:5] * 10.0 ** rng.integers(1, 30, (5, 1)))
        queries[5:10] = np.nextafter(data[:5], np.inf)
        assert kind in OUT_OF_RANGE or frames.byte_frame(data) is not None, f"{seed=}"
        table = reference.distances(data, queries, p)
        assert lost_pairs(filter_for(rule, p, data), table, queries) == 0, f"{seed=}"


@pytest.mark.parametrize("width", [0, 1e-300, 1e300])
def test_columns_whose_width_is_out_of_range_have_no_byte_frame(width):
    assert frames.byte_frame(np.random.default_rng(0).random((60, 3)) * width) is None


@every_rule
def test_the_bounds_are_tight(rule, p):
    data, queries = draw(np.random.default_rng(0), "uniform", np.float64, 60, 30, 2)
    filter = filter_for(rule, p, data)
    too_small = filter._replace(scale=filter.scale * SHRINKAGES[type(rule)])
    assert lost_pairs(too_small, reference.distances(data, queries, p), queries) > 0


def flat_data(rng, kind, rows, columns):
    """Rows near a subspace of few dimensions."""
    inner = FLOATS[kind](rng, (rows, 6))
    return inner @ rng.normal(size=(6, columns)) + 1e-3 * inner[:, :1] * rng.normal(size=(rows, columns))


@pytest.mark.parametrize(("rule", "p"), RULES[:4])
@pytest.mark.parametrize(
    "kind", ["uniform", "offset", "far clusters", "heavy tails", "ulps apart", "outliers", "tiny", "huge"]
)
def test_a_projection_excludes_no_row_on_the_boundary(kind, rule, p):
    data, queries = np.split(flat_data(np.random.default_rng(0), kind, 90, 100), [70])
    queries[:5] = np.nextafter(data[:5], np.inf)
    frame = frames.centered_frame(data, to_unit_length=p == "cosine")
    basis = np.linalg.qr(np.pad(data[:32].T / np.abs(data[:32].T).max(axis=0), ((0, 12), (0, 0))))[0]
    found = projection.projection_on(frame, basis.astype(np.float32) * 3)  # any basis must do
    inner = frames.make_frame(np.zeros(32), 1.0, to_unit_length=False)
    filter = Filter(metric_of(p, 100), rule, inner, *found.points(data), frame.scale * found.stretch)
    assert lost_pairs(filter, reference.distances(data, queries, p), *found.points(queries)) == 0


@pytest.mark.parametrize("p", [2, "cosine"])
def test_flat_data_is_projected_once_there_are_enough_queries(p):
    rng = np.random.default_rng(0)
    data, queries = np.split(flat_data(rng, "uniform", 16_000, 200), [6000])

    def scored_columns(rows, count):
        index = Index(rows, metric_of(p, 200), "scan")
        answer = index.nearest(queries[:count], 5, threads=2)
        reference.assert_same([field[:20] for field in answer], reference.nearest(rows, queries[:20], 5, p))
        first, *_ = index._searcher.built[ScanEngine].scan._stages(index.metric, queries=0, threads=1)
        return first.filter.points.shape[1]

    assert scored_columns(data, 100) == 200
    assert scored_columns(rng.normal(size=data.shape), 10_000) == 200
    rank = scored_columns(data, 10_000)
    assert rank <= 64
    assert rank * 4 + 8 < 0.6 * 200 * 4  # so a float32 index stays within 1.6 times its data


def test_a_sample_without_spread_gives_no_projection():
    data = np.zeros((20_000, 128), np.float32)
    data[np.setdiff1d(frames.spread_rows(20_000, 48), frames.spread_rows(20_000, 2048))[:14]] = 1
    assert projection.find_projection(frames.centered_frame(data, to_unit_length=False), data, 48) is None
