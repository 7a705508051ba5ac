"""No filter excludes a row that is within reach, and each would if its bound were a little smaller."""

import math
from functools import partial

import numpy as np
import pytest

from nearline.runtime.arrays import frozen
from nearline.search import Index
from nearline.search.engines.scan import ScanEngine
from nearline.search.filters import cascade, frames, projection
from nearline.search.filters.encoding import StoredCodes, stored_codes
from nearline.search.filters.filters import Filter, ScoringRoom, scorer_of
from nearline.search.filters.frames import FramedPoints
from nearline.search.filters.gap_bounds import ByteGaps, FloatGaps, LargestGap
from nearline.search.filters.inner_bounds import place_for_inner_product
from nearline.search.filters.products import ByteProducts, PairProducts, WordProducts
from nearline.search.scan import radius_scan
from tests import reference
from tests.search.datasets import FLOATS, draw, metric_of

PRODUCTS = [ByteProducts(), PairProducts(), WordProducts()]
EUCLIDEAN = [(cascade.euclidean_rule(each), p) for each in PRODUCTS for p in (2, "cosine")]
RULES = [
    *EUCLIDEAN,
    (cascade.euclidean_rule(WordProducts()), "correlation"),
    *((cascade.inner_product_rule(each), "inner_product") for each in PRODUCTS),
    (ByteGaps(), 1),
    (FloatGaps(), 1),
    (LargestGap(), math.inf),
]


def kind_of(rule):
    return type(getattr(rule, "products", rule))


every_rule = pytest.mark.parametrize(
    ("rule", "p"), RULES, ids=[f"{kind_of(rule).__name__}-{p}" for rule, p in RULES]
)

# The kinds of data whose columns can be too narrow or too wide for a byte frame.
OUT_OF_RANGE = ("subnormal", "tiny", "huge", "every scale")
# A share of each rule's radius that is just large enough to lose a row, if it is taken off.
SHRINKAGES = {
    ByteProducts: 0.01,
    PairProducts: 0.02,
    ByteGaps: 0.01,
    WordProducts: 0.003,
    FloatGaps: 1e-5,
    LargestGap: 1e-5,
}


def filter_for(rule, p, data):
    """The rule's filter in its usual frame. Where the data has no byte frame, the bound must hold in any other."""
    frame = frames.byte_frame(data) if isinstance(rule, ByteGaps) else None
    if frame is None:
        has_no_length = p in ("cosine", "correlation")
        frame = frames.centered_frame(data, to_unit_length=has_no_length, takes_off_mean=p == "correlation")
    return Filter(
        metric_of(p, data.shape[1]), rule, FramedPoints(frame, frozen(data)), StoredCodes.none(rule)
    )


def lost_pairs(filter, table, queries, place=None, *, singly=False):
    """Put each row in turn exactly on the boundary of each query, and count those that are excluded."""
    count, rows = table.shape
    in_frame = place_for_inner_product if filter.metric.traits.is_inner_product else cascade.place_in_frame
    points = (place or partial(in_frame, filter.rows.frame))(frozen(queries.repeat(rows, axis=0)))
    pairs = np.empty((2, count * rows * rows), np.int64)
    numbers = frozen(np.arange(rows, dtype=np.int32))
    if singly:
        frame, data, _ = filter.rows
        stored = stored_codes(
            filter.rule, data.shape, lambda span: FramedPoints(frame, data[span]), threads=1
        )
        filter = filter._replace(stored=stored)
    room = ScoringRoom.of_shape(filter.rule, *points.framed.points.shape, singly=singly)
    scorer = scorer_of(filter, points, table.ravel(), room, singly=singly)
    marked = radius_scan._mark(filter, scorer, room, numbers, pairs)
    owners, found = pairs[:, :marked]
    return count * rows - int(np.sum(owners % rows == found))


@every_rule
@pytest.mark.parametrize("kind", FLOATS)
def test_a_row_on_the_boundary_is_never_excluded(kind, rule, p):
    for seed, columns in enumerate([1, 2, 2, 3, 5, 16, 37, 300]):
        rng = np.random.default_rng(seed)
        data, queries = draw(rng, kind, np.float64, 60, 30, columns)
        with np.errstate(over="ignore"):  # far outside the data
            queries[:5] = np.nan_to_num(queries[:5] * 10.0 ** rng.integers(1, 30, (5, 1)))
        queries[5:10] = np.nextafter(data[:5], np.inf)
        if p == "inner_product":
            data = data.clip(-1e150, 1e150)
            queries = queries.clip(-1e150, 1e150)
        assert kind in OUT_OF_RANGE or frames.byte_frame(data) is not None, f"{seed=}"
        table = reference.distances(data, queries, p)
        assert lost_pairs(filter_for(rule, p, data), table, queries) == 0, f"{seed=}"


@pytest.mark.parametrize("columns", [1, 63, 64, 65, 200, 1000])
@pytest.mark.parametrize("products", PRODUCTS, ids=lambda products: type(products).__name__)
def test_the_largest_codes_overflow_no_sum_in_a_panel_or_singly(products, columns):
    """Each row is ±1 in some run of columns, so its codes are at their limits. It meets itself and its opposite."""
    rng = np.random.default_rng(0)
    starts = rng.integers(columns, size=(20, 1))
    lengths = rng.choice([1, 2, 4, 8, 64, columns], (20, 1))
    places = (np.arange(columns) - starts) % columns
    rows = (places < lengths) * np.where(
        rng.random((20, 1)) < 0.5, 1.0, rng.choice([-1.0, 1.0], (20, columns))
    )
    rows = np.vstack([rows, -rows])
    filter = filter_for(cascade.euclidean_rule(products), 2, rows)
    filter = filter._replace(rows=filter.rows._replace(frame=frames.identity_frame(columns)))
    table = reference.distances(rows, rows, 2)
    for singly in (False, True):
        assert lost_pairs(filter, table, rows, singly=singly) == 0
        # A sum that came out too large would let through a row that is well beyond the radius.
        assert lost_pairs(filter, table * 0.8, rows, singly=singly) >= np.sum(table > 0.3 * np.sqrt(columns))


@pytest.mark.parametrize("width", [0, 1e-300, 1e300])
def test_columns_whose_width_is_out_of_range_have_no_byte_frame(width):
    assert frames.byte_frame(np.random.default_rng(0).random((60, 3)) * width) is None


@every_rule
def test_the_bounds_are_tight(rule, p):
    data, queries = draw(
        np.random.default_rng(0), "uniform", np.float64, 60, 30, 3 if p == "correlation" else 2
    )
    table = reference.distances(data, queries, p)
    share = SHRINKAGES[kind_of(rule)] * (
        2 if p in ("cosine", "correlation") else 1
    )  # those distances are squares
    assert lost_pairs(filter_for(rule, p, data), table - share * np.abs(table), queries) > 0


def flat_data(rng, kind, rows, columns):
    """Rows near a subspace of few dimensions."""
    inner = FLOATS[kind](rng, (rows, 6))
    return inner @ rng.normal(size=(6, columns)) + 1e-3 * inner[:, :1] * rng.normal(size=(rows, columns))


@pytest.mark.parametrize(("rule", "p"), EUCLIDEAN)
@pytest.mark.parametrize(
    "kind", ["uniform", "offset", "far clusters", "heavy tails", "ulps apart", "outliers", "tiny", "huge"]
)
def test_a_projection_excludes_no_row_on_the_boundary(kind, rule, p):
    data, queries = np.split(flat_data(np.random.default_rng(0), kind, 90, 100), [70])
    queries[:5] = np.nextafter(data[:5], np.inf)
    frame = frames.centered_frame(data, to_unit_length=p == "cosine")
    basis = np.linalg.qr(np.pad(data[:32].T / np.abs(data[:32].T).max(axis=0), ((0, 12), (0, 0))))[0]
    found = projection.projection_on(frame, basis.astype(np.float32) * 3)  # any basis must do
    stored = stored_codes(rule, (70, 32), lambda span: found.points(data[span]), threads=1)
    filter = filter_for(rule, p, data)._replace(stored=stored)
    table = reference.distances(data, queries, p)
    assert lost_pairs(filter, table, queries, partial(cascade.place_in_projection, found)) == 0


@pytest.mark.parametrize("p", [2, "cosine"])
def test_flat_data_is_projected_once_there_are_enough_queries(p):
    rng = np.random.default_rng(0)
    data, queries = np.split(flat_data(rng, "uniform", 16_000, 200), [6000])

    def scored_columns(rows, count):
        index = Index(rows, metric_of(p, 200), "scan")
        answer = index.nearest(queries[:count], 5, threads=2)
        reference.assert_same([field[:20] for field in answer], reference.nearest(rows, queries[:20], 5, p))
        first, *_ = index._searcher.built[ScanEngine].scan._cascade(index.metric).stages
        return first.columns

    assert scored_columns(data, 100) == 200
    assert scored_columns(rng.normal(size=data.shape), 10_000) == 200
    rank = scored_columns(data, 10_000)
    assert rank <= 64
    assert rank * 2 + 8 <= 200 * 4 / 3  # so its codes add at most a third to a float32 index


def test_a_sample_without_spread_gives_no_projection():
    data = np.zeros((20_000, 128), np.float32)
    data[np.setdiff1d(frames.spread_rows(20_000, 48), frames.spread_rows(20_000, 2048))[:14]] = 1
    assert projection.find_projection(frames.centered_frame(data, to_unit_length=False), data, 48) is None


def test_a_thread_that_comes_late_does_not_project_again():
    data = frozen(flat_data(np.random.default_rng(0), "uniform", 3000, 200))
    filters = cascade.FilterCascade(metric_of(2, 200), data)
    filters._project(threads=1)
    stages = filters.stages
    filters._project(threads=1)
    assert stages[0].columns < 200
    assert filters.stages is stages
